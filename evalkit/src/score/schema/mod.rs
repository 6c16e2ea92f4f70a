//! JSON Schema validation that reads nothing but the schema itself.

mod dialects;
mod long_integers;
mod patterns;
mod placeholder;
#[cfg(test)]
mod tests;
#[cfg(test)]
mod wording_tests;

use std::collections::HashMap;
use std::error::Error;
use std::sync::{Arc, LazyLock, Mutex};

use boon::{CompileError, Compiler, Draft, ErrorKind, SchemaIndex, Schemas, ValidationError};
use evalkit_providers::ToolSpec;
use indexmap::IndexSet;
use regex::Regex;
use serde_json::Value;

use crate::support::text::excerpt;
use crate::support::{Problem, lock, stable_hash};
pub(crate) use dialects::check_parameters;
use long_integers::StandIns;
use patterns::Patterns;
pub(crate) use placeholder::placeholder;

/// A dataset whose every row brings its own tools must not fill the memory with their schemas.
const CACHE_LIMIT: usize = 1024;
const LOCATION: &str = "evalkit://schema/root.json";

/// A compiled schema, or why it cannot be compiled.
type Compiled = Result<Arc<Schema>, Problem>;

/// A compiled JSON Schema.
pub(crate) struct Schema {
    schemas: Schemas,
    root: SchemaIndex,
    patterns: Patterns,
    properties: Properties,
    stand_ins: StandIns,
}

impl Schema {
    /// The schema of a tool's arguments, compiled once.
    pub(crate) fn of_tool(tool: &ToolSpec) -> Compiled {
        cached(tool.fingerprint(), &|| {
            check_parameters(tool.parameters())
                .and_then(|()| compile_any_draft(tool.parameters()))
                .map_err(|why| why.place(format!("the schema of `{}` is broken", tool.name())))
        })
    }

    /// Any schema, compiled once.
    pub(crate) fn of(schema: &Value) -> Compiled {
        cached(stable_hash(&[&schema.to_string()]), &|| compile_any_draft(schema))
            .map_err(|why| why.place("the schema is broken"))
    }

    /// Each way in which `value` breaks the schema; empty when it fits.
    pub(crate) fn violations(&self, value: &Value) -> Vec<String> {
        let mut value = value.clone();
        self.stand_ins.clone().replace(&mut value);
        self.patterns.during(|| {
            let validated = self.schemas.validate(&value, self.root);
            validated.err().map(|error| describe(&error)).unwrap_or_default()
        })
    }

    /// Whether the schema provides for a property of this name, and does not merely tolerate it.
    pub(crate) fn declares(&self, name: &str) -> bool {
        let Properties { names, patterns, open } = &self.properties;
        *open || names.contains(name) || patterns.iter().any(|pattern| pattern.is_match(name))
    }

    /// The properties that the schema names.
    pub(crate) fn property_names(&self) -> Vec<&str> {
        self.properties.names.iter().map(String::as_str).collect()
    }
}

fn cached(key: u64, compile: &dyn Fn() -> Compiled) -> Compiled {
    static CACHE: LazyLock<Mutex<HashMap<u64, Compiled>>> = LazyLock::new(Mutex::default);
    if let Some(known) = lock(&CACHE).get(&key) {
        return known.clone();
    }
    let compiled = compile();
    let mut cache = lock(&CACHE);
    if cache.len() >= CACHE_LIMIT {
        cache.clear();
    }
    cache.insert(key, compiled.clone());
    compiled
}

/// Schemas written for older drafts seldom say so.
fn compile_any_draft(schema: &Value) -> Compiled {
    compile(schema, Draft::V2020_12).or_else(|why| {
        compile(schema, Draft::V7).or_else(|_| compile(schema, Draft::V4)).map_err(|_| why)
    })
}

fn compile(schema: &Value, draft: Draft) -> Compiled {
    let mut compiler = Compiler::new();
    compiler.set_default_draft(draft);
    compiler.use_loader(Box::new(NoLoader));
    let declared = schema["$schema"].as_str().map(|url| url.contains("/draft-0"));
    let (mut rewritten, mut stand_ins) = (schema.clone(), StandIns::default());
    stand_ins.replace(&mut rewritten);
    let patterns = dialects::rewrite(&mut rewritten, declared.unwrap_or(draft != Draft::V2020_12))?;
    if !patterns.is_empty() {
        Patterns::register(&mut compiler);
    }
    let mut schemas = Schemas::new();
    compiler.add_resource(LOCATION, rewritten).map_err(why_broken)?;
    let root = compiler.compile(LOCATION, &mut schemas).map_err(why_broken)?;
    Ok(Arc::new(Schema { schemas, root, patterns, properties: Properties::of(schema), stand_ins }))
}

fn why_broken(error: CompileError) -> Problem {
    Problem::new(match error {
        CompileError::LoadUrlError { url, .. } => {
            let url = url.trim_start_matches("evalkit://schema/");
            format!("it refers to `{url}`, and nothing outside a schema is fetched")
        }
        CompileError::ValidationError { src, .. } => excerpt(&describe(&src).join("; "), 300),
        other => format!("{other:#}").replace(LOCATION, ""),
    })
}

/// Replaces the validator's own loader, which reads `file:` references.
struct NoLoader;

impl boon::UrlLoader for NoLoader {
    fn load(&self, _: &str) -> Result<Value, Box<dyn Error>> {
        Err("not fetched".into())
    }
}

fn describe(error: &ValidationError) -> Vec<String> {
    let mut causes: Vec<Vec<String>> = error.causes.iter().map(describe).collect();
    let message = match &error.kind {
        // The validator divides in binary, where 19.99 is no multiple of 0.01.
        ErrorKind::MultipleOf { got, want } if want.is_f64() => {
            let ratio = got.as_f64().zip(want.as_f64()).map_or(0.5, |(got, want)| got / want);
            if (ratio - ratio.round()).abs() <= 2.0 * f64::EPSILON * ratio.abs() {
                return Vec::new();
            }
            error.kind.to_string()
        }
        ErrorKind::Format { want: patterns::MATCH, err, .. } => err.to_string(),
        ErrorKind::Not => "is a value that the schema rules out".to_owned(),
        _ if causes.is_empty() => error.kind.to_string(),
        ErrorKind::AnyOf | ErrorKind::OneOf(None) => {
            // A branch whose only errors were dismissed above, as rounding, has really matched.
            if causes.iter().any(Vec::is_empty) {
                return Vec::new();
            }
            let firsts: Vec<String> = causes.iter_mut().map(|cause| cause.swap_remove(0)).collect();
            return vec![excerpt(&firsts.join(", or "), 300)];
        }
        ErrorKind::Group
        | ErrorKind::Schema { .. }
        | ErrorKind::Reference { .. }
        | ErrorKind::AllOf => {
            return causes.concat();
        }
        kind => kind.to_string(),
    };
    let place = error.instance_location.to_string();
    let message = match place.strip_prefix('/') {
        Some(place) => format!("{place}: {message}"),
        None => message,
    };
    vec![excerpt(&message, 300)]
}

/// The properties that a schema provides for at its top level.
#[derive(Default)]
struct Properties {
    names: IndexSet<String>,
    patterns: Vec<Regex>,
    /// The schema says in so many words that it takes any others.
    open: bool,
}

impl Properties {
    fn of(root: &Value) -> Self {
        let mut found = Self::default();
        let mut followed = IndexSet::new();
        let mut pending = vec![root];
        let no_entries = serde_json::Map::new();
        while let Some(schema) = pending.pop() {
            let entries = |keyword: &str| schema[keyword].as_object().unwrap_or(&no_entries);
            let items = |keyword: &str| schema[keyword].as_array().map_or(&[][..], Vec::as_slice);
            for name in entries("properties").keys() {
                found.names.insert(name.clone());
            }
            for name in items("required").iter().filter_map(Value::as_str) {
                found.names.insert(name.to_owned());
            }
            for pattern in entries("patternProperties").keys() {
                found.patterns.extend(Regex::new(pattern).ok());
            }
            for keyword in ["additionalProperties", "unevaluatedProperties"] {
                found.open |= schema.get(keyword).is_some_and(|rest| *rest != false);
            }

            for keyword in ["allOf", "anyOf", "oneOf"] {
                pending.extend(items(keyword));
            }
            for keyword in ["then", "else"] {
                pending.extend(schema.get(keyword));
            }
            for keyword in ["dependentSchemas", "dependencies"] {
                pending.extend(entries(keyword).values());
            }
            let pointer = schema["$ref"].as_str().and_then(|target| target.strip_prefix('#'));
            let unseen = pointer.filter(|pointer| followed.insert(*pointer));
            pending.extend(unseen.and_then(|pointer| root.pointer(pointer)));
        }
        found
    }
}

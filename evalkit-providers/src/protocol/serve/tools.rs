//! The tools that an agent's request offers, wherever it lists them.

use std::collections::HashMap;

use serde_json::{Map, Value, json};

use super::Refusal;
use super::fields::{camel_case, kind_of};
use super::history::one_or_many;
use super::remainder::Remainder;
use super::tool_lists::{self, Effect};
use crate::conversation::{first, is_raised, qualified_name};
use crate::protocol::values::str_of;
use crate::{Protocol, ToolSpec};

pub(super) const SCHEMA: [&str; 4] =
    ["parametersJsonSchema", "parameters_json_schema", "input_schema", "parameters"];
pub(super) const DECLARATIONS: [&str; 2] = ["functionDeclarations", "function_declarations"];

/// A tool's options that a translation carries over, or that only say how a call is delivered.
const HARMLESS_OPTIONS: [&str; 2] = ["strict", "eager_input_streaming"];

/// A tool's options that a translation may drop, because the model can still make the same calls.
const DISPENSABLE_OPTIONS: [&str; 5] =
    ["defer_loading", "output_schema", "response", "responseJsonSchema", "response_json_schema"];

/// All the tools of one request.
#[derive(Default, PartialEq)]
pub(super) struct Catalog {
    /// The agent's own, in order.
    functions: Vec<Function>,
    /// The place of the last function of each name.
    places: HashMap<String, usize>,
    /// The entries that the vendor defines, and those of types that evalkit does not know.
    pub(super) vendors: Vec<Value>,
    /// Each namespace's fields beside its name and its tools.
    namespaces: Map<String, Value>,
}

#[derive(PartialEq)]
struct Function {
    /// Its name includes its namespace.
    spec: ToolSpec,
    own_name: String,
    namespace: Option<String>,
    /// Its fields beside its name, its description and its schema.
    options: Map<String, Value>,
    takes_text: bool,
    is_withdrawn: bool,
}

/// The entries of a list that declare the agent's own tools or a namespace of them, and the others.
pub(super) fn split(protocol: Protocol, tools: &Value) -> (Vec<&Value>, Vec<Value>) {
    let (mut own, mut vendors) = (Vec::new(), Vec::new());
    for entry in one_or_many(tools) {
        match (entry, str_of(&entry["type"])) {
            (Value::Object(fields), _) if protocol == Protocol::Gemini => {
                for (name, value) in fields.iter().filter(|(_, value)| !value.is_null()) {
                    if DECLARATIONS.contains(&name.as_str()) {
                        own.extend(one_or_many(value));
                    } else {
                        vendors.push(json!({name: value}));
                    }
                }
            }
            (_, "" | "function" | "custom") => own.push(entry),
            (_, "namespace") if protocol == Protocol::OpenAiResponses => own.push(entry),
            _ => vendors.push(entry.clone()),
        }
    }
    (own, vendors)
}

/// The field in which Chat Completions and Ollama wrap a definition.
pub(super) fn wrapper(entry: &Value) -> Option<&'static str> {
    ["function", "custom"].into_iter().find(|name| entry[name].is_object())
}

pub(super) fn definition(entry: &Value) -> &Value {
    wrapper(entry).map_or(entry, |name| &entry[name])
}

/// What an entry refers to, if it only names a tool that was defined earlier.
pub(super) fn reference(entry: &Value) -> Option<&Value> {
    entry.get("reference").or((entry["type"] == "tool_reference").then_some(entry))
}

impl Catalog {
    pub(super) fn read(protocol: Protocol, body: &Value) -> Result<Self, Refusal> {
        let mut catalog = Self::default();
        for list in tool_lists::find(protocol, body) {
            let entries = body.pointer(&list.pointer).unwrap_or(&Value::Null);
            if list.effect == Effect::Withdraws {
                one_or_many(entries).iter().for_each(|named| catalog.set_withdrawn(named, true));
                continue;
            }
            if list.effect == Effect::Replaces {
                catalog.functions.iter_mut().for_each(|function| function.is_withdrawn = true);
            }
            let earlier = catalog.functions.len();
            catalog.add_list(protocol, entries, None, earlier).map_err(|number| {
                let place = &list.pointer[1..];
                Refusal::Invalid(format!("tool {number} in `{place}` has no name"))
            })?;
        }
        Ok(catalog)
    }

    /// The agent's own tools that the model may call now.
    pub(super) fn specs(&self) -> Vec<ToolSpec> {
        self.on_offer().map(|function| function.spec.clone()).collect()
    }

    /// `tool` with all that a protocol without namespaces or options must be told of it.
    pub(super) fn self_contained(&self, tool: &ToolSpec) -> ToolSpec {
        let Some(function) = self.function(tool.name()) else { return tool.clone() };
        let namespace = function.namespace.as_ref().and_then(|name| self.namespaces.get(name));
        let tool = match namespace.map_or("", |namespace| str_of(&namespace["description"])) {
            "" => tool.clone(),
            about => tool.described(format!("{about}\n\n{}", tool.description()).trim_end()),
        };
        if function.options.get("strict") == Some(&Value::Bool(true)) {
            tool.strict()
        } else {
            tool
        }
    }

    /// The namespace of a tool, and its name there.
    pub(super) fn split_name(&self, name: &str) -> Option<(&str, &str)> {
        let function = self.function(name)?;
        Some((function.namespace.as_deref()?, &function.own_name))
    }

    /// Adds all that [`Self::specs`] leaves out.
    pub(super) fn add_to(&self, remainder: &mut Remainder) {
        let mut options = Map::new();
        for function in self.on_offer() {
            let name = function.spec.name();
            if function.takes_text {
                remainder.untranslatable.insert(format!("the custom tool `{name}`"));
            }
            for (key, value) in &function.options {
                // Tools mostly agree on these, so each value lists its tools.
                let names = options.entry(format!("{key}: {value}")).or_insert(json!([]));
                names.as_array_mut().into_iter().for_each(|names| names.push(name.into()));
                if !function.takes_text {
                    note_option(key, value, remainder);
                }
            }
        }
        let count = self.on_offer().count();
        for names in options.values_mut() {
            if names.as_array().is_some_and(|names| names.len() == count) {
                *names = "all".into();
            }
        }
        for (key, value) in self.namespaces.values().filter_map(Value::as_object).flatten() {
            if key != "description" {
                note_option(key, value, remainder);
            }
        }
        for entry in &self.vendors {
            remainder.untranslatable.insert(format!("the vendor's tool `{:.60}`", kind_of(entry)));
        }
        let parts = [
            ("tool_options", Value::from(options)),
            ("namespaces", self.namespaces.clone().into()),
            ("vendor_tools", self.vendors.clone().into()),
        ];
        let parts = parts.into_iter().filter(|(_, part)| is_raised(part));
        remainder.rest.extend(parts.map(|(name, part)| (name.to_owned(), part)));
    }

    fn on_offer(&self) -> impl Iterator<Item = &Function> {
        self.functions.iter().filter(|function| !function.is_withdrawn)
    }

    fn function(&self, name: &str) -> Option<&Function> {
        self.places.get(name).map(|at| &self.functions[*at])
    }

    /// A definition replaces one of the same name among the first `earlier` functions. `Err` is the
    /// number of an entry that has no name.
    fn add_list(
        &mut self,
        protocol: Protocol,
        list: &Value,
        namespace: Option<&str>,
        earlier: usize,
    ) -> Result<(), usize> {
        let (own, vendors) = split(protocol, list);
        for (entry, number) in own.into_iter().zip(1_usize..) {
            if let Some(named) = reference(entry) {
                self.set_withdrawn(named, false);
                continue;
            }
            let name = definition(entry)["name"].as_str().ok_or(number)?;
            if entry["type"] == "namespace" {
                self.namespaces.insert(name.to_owned(), other_fields(entry, &["tools"]).into());
                self.add_list(protocol, &entry["tools"], Some(name), earlier)?;
                continue;
            }
            let function = Function::read(protocol, entry, namespace, name);
            match self.places.get(function.spec.name()).filter(|at| **at < earlier) {
                Some(at) => self.functions[*at] = function,
                None => {
                    self.places.insert(function.spec.name().to_owned(), self.functions.len());
                    self.functions.push(function);
                }
            }
        }
        for mut entry in vendors {
            entry.as_object_mut().map(|fields| fields.shift_remove("cache_control"));
            match reference(&entry) {
                Some(named) => self.set_withdrawn(named, false),
                None => self.vendors.push(entry),
            }
        }
        Ok(())
    }

    /// `named` refers to one tool, or to a whole namespace.
    fn set_withdrawn(&mut self, named: &Value, is_withdrawn: bool) {
        let name = qualified_name(str_of(&named["namespace"]), str_of(&named["name"]));
        if named["type"] == "namespace" {
            let functions = self.functions.iter_mut();
            let members = functions.filter(|function| function.namespace.as_ref() == Some(&name));
            members.for_each(|function| function.is_withdrawn = is_withdrawn);
        } else if let Some(at) = self.places.get(&name) {
            self.functions[*at].is_withdrawn = is_withdrawn;
        }
    }
}

impl Function {
    fn read(protocol: Protocol, entry: &Value, namespace: Option<&str>, name: &str) -> Self {
        let tool = definition(entry);
        let takes_text = entry["type"] == "custom" && protocol != Protocol::Anthropic;
        let schema = match first(tool, &SCHEMA) {
            _ if takes_text => json!({
                "type": "object", "properties": {"input": {"type": "string"}},
                "required": ["input"],
            }),
            Some(schema) if protocol == Protocol::Gemini && *schema == tool["parameters"] => {
                json_schema(schema)
            }
            Some(schema) => schema.clone(),
            None => json!({"type": "object", "properties": {}}),
        };
        let mut options = other_fields(tool, &SCHEMA);
        options.shift_remove("description");
        let full_name = qualified_name(namespace.unwrap_or_default(), name);
        Self {
            spec: ToolSpec::new(full_name, str_of(&tool["description"]), schema),
            own_name: name.to_owned(),
            namespace: namespace.map(str::to_owned),
            options,
            takes_text,
            is_withdrawn: false,
        }
    }
}

/// The fields of an entry that are set, beside its name, its type and those that are `read`.
fn other_fields(entry: &Value, read: &[&str]) -> Map<String, Value> {
    let is_read =
        |key: &str| read.contains(&key) || ["name", "type", "cache_control"].contains(&key);
    let fields = entry.as_object().into_iter().flatten();
    let others = fields.filter(|(key, value)| !is_read(key) && !value.is_null());
    let mut others = Map::from_iter(others.map(|(key, value)| (key.clone(), value.clone())));
    others.values_mut().for_each(Value::sort_all_objects);
    others
}

/// Says what becomes of a tool's option in a translation.
fn note_option(key: &str, value: &Value, remainder: &mut Remainder) {
    let is_default = !is_raised(value) || key == "allowed_callers" && *value == json!(["direct"]);
    if is_default || HARMLESS_OPTIONS.contains(&key) {
        return;
    }
    let fate = match DISPENSABLE_OPTIONS.contains(&key) {
        true => &mut remainder.dispensable,
        false => &mut remainder.untranslatable,
    };
    fate.insert(format!("a tool's `{key:.60}`"));
}

/// The JSON Schema that one in Gemini's dialect of OpenAPI stands for.
pub(super) fn json_schema(schema: &Value) -> Value {
    let Some(fields) = schema.as_object() else { return schema.clone() };
    let mut converted = Map::new();
    for (name, value) in fields.iter().filter(|(_, value)| !value.is_null()) {
        let name = camel_case(name);
        let value = match (name.as_str(), value) {
            ("nullable" | "propertyOrdering", _) => continue,
            ("type", Value::String(kind)) if schema["nullable"] == true => {
                json!([kind.to_lowercase(), "null"])
            }
            ("type", Value::String(kind)) => kind.to_lowercase().into(),
            ("properties", Value::Object(all)) => {
                all.iter().map(|(name, property)| (name, json_schema(property))).collect()
            }
            ("anyOf", Value::Array(all)) => all.iter().map(json_schema).collect(),
            ("items" | "additionalProperties", inner) => json_schema(inner),
            // Its 64-bit integers are written as text.
            (bound, Value::String(text))
                if bound.starts_with("min") || bound.starts_with("max") =>
            {
                text.parse::<u64>().map_or_else(|_| value.clone(), Value::from)
            }
            _ => value.clone(),
        };
        converted.insert(name, value);
    }
    converted.into()
}

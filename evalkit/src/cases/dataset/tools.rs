//! Tools written as JSON, in any vendor's form.

use std::path::Path;

use evalkit_providers::ToolSpec;
use serde_json::{Map, Value, json};

use super::{DatasetError, format, json};
use crate::context::Tool;
use crate::score::schema::check_parameters;
use crate::support::Problem;
use crate::support::error::Error;

impl Tool {
    /// Reads a JSON or YAML list of tools, each in the form of OpenAI (Chat Completions or
    /// Responses), Anthropic, MCP or Gemini. The list may be under `tools`, as in a request or the
    /// answer to MCP's `tools/list`. A tool that says `strict` is sent so.
    ///
    /// # Errors
    ///
    /// The file cannot be read, holds no tool, or holds a broken one, a vendor's built-in one or
    /// two of one name.
    pub fn load(path: impl AsRef<Path>) -> Result<Vec<Tool>, DatasetError> {
        let path = path.as_ref();
        read_file(path).map_err(|why| DatasetError::new(path, why))
    }

    /// Reads definitions that a program already holds: one tool or a list, in any form that
    /// [`load`](Self::load) takes, as JSON text or as any value that serialises to it.
    ///
    /// ```
    /// use evalkit::prelude::*;
    ///
    /// let tools = Tool::from_json(json!([{"name": "hang_up", "input_schema": {"type": "object"}}]))?;
    /// assert_eq!(tools[0].name(), "hang_up");
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// There is no tool, or a broken one, or two of one name.
    pub fn from_json(definitions: impl serde::Serialize) -> Result<Vec<Tool>, Error> {
        let read = || {
            let value = match serde_json::to_value(definitions).map_err(Problem::new)? {
                Value::String(text) => json::parse_embedded(&text)?,
                value => value,
            };
            let mut tools = Vec::new();
            collect(value, &mut tools)?;
            if tools.is_empty() { Err(Problem::new("there are no tools")) } else { Ok(tools) }
        };
        read().map_err(|why| Error::unlocated(why.place("`Tool::from_json`")))
    }
}

fn read_file(path: &Path) -> Result<Vec<Tool>, Problem> {
    let (mut source, mut tools) = (format::open(path)?, Vec::new());
    while let Some((line, value)) = source.next_row()? {
        collect(value, &mut tools).map_err(|why| why.at(line))?;
    }
    if tools.is_empty() { Err(Problem::new("the file has no tools")) } else { Ok(tools) }
}

/// Adds the tools of a definition, a list, or an object that wraps a list.
pub(super) fn collect(value: Value, tools: &mut Vec<Tool>) -> Result<(), Problem> {
    const WRAPPERS: [&str; 5] =
        ["tools", "functions", "functionDeclarations", "function_declarations", "result"];
    let mut object = match value {
        Value::Object(object) => object,
        Value::Array(list) => {
            return list.into_iter().enumerate().try_for_each(|(index, value)| {
                collect(value, tools).map_err(|why| why.within_item(index))
            });
        }
        other => {
            let message = format!("a tool must be an object, not {}", json::kind(&other));
            return Err(Problem::new(message).hint(FORM));
        }
    };
    if !SCHEMA_KEYS.iter().any(|key| object.contains_key(*key))
        && let Some((key, inner)) = WRAPPERS.iter().find_map(|key| object.remove_entry(*key))
    {
        return collect(inner, tools).map_err(|why| why.within(&key));
    }
    let tool = read_tool(object)?;
    if tools.iter().any(|known| known.name() == tool.name()) {
        return Err(Problem::new(format!("two tools are named `{}`", tool.name())));
    }
    if tools.len() == super::limits::MAX_TOOLS {
        return Err(Problem::new(format!("the list is over the limit of {} tools", tools.len())));
    }
    tools.push(tool);
    Ok(())
}

const FORM: &str = r#"write {"name": "...", "description": "...", "parameters": {...}}"#;

const SCHEMA_KEYS: [&str; 5] =
    ["parameters", "input_schema", "inputSchema", "parametersJsonSchema", "parameters_json_schema"];

fn read_tool(mut object: Map<String, Value>) -> Result<Tool, Problem> {
    let kind = object.get("type").and_then(Value::as_str).unwrap_or("function");
    let has_schema = SCHEMA_KEYS.iter().any(|key| object.contains_key(*key));
    // Anthropic calls an ordinary tool `custom`; OpenAI's `custom` takes free text.
    if kind != "function" && !(kind == "custom" && has_schema) {
        return Err(Problem::new(format!("a tool of type `{kind}` is not supported"))
            .hint("only functions, whose arguments have a JSON Schema, can be evaluated"));
    }
    if let Some(Value::Object(function)) = object.remove("function") {
        object = function;
    }
    let name = match object.remove("name") {
        Some(Value::String(name)) if !name.trim().is_empty() => name,
        _ => return Err(Problem::new("a tool has no name").hint(FORM)),
    };
    let about = |mistake: &str| Problem::new(format!("tool `{name}`: {mistake}")).hint(FORM);
    let description = match object.remove("description") {
        Some(Value::String(description)) => description,
        None | Some(Value::Null) => String::new(),
        Some(_) => return Err(about("the description must be text")),
    };
    let is_strict = match object.remove("strict") {
        Some(Value::Bool(is_strict)) => is_strict,
        None | Some(Value::Null) => false,
        Some(_) => return Err(about("`strict` must be true or false")),
    };
    let tool = |schema| {
        let spec = ToolSpec::new(&name, &description, schema);
        Tool::from(if is_strict { spec.strict() } else { spec })
    };
    let schemas = SCHEMA_KEYS.iter().filter_map(|key| object.remove(*key));
    let mut schemas: Vec<_> = schemas.filter(|schema| !schema.is_null()).collect();
    let Some(mut schema) = schemas.pop() else {
        // Under a misspelt key, the schema would be dropped and the tool would take nothing.
        return match object.iter().find(|(key, value)| is_stray_schema(key, value)) {
            Some((key, _)) => Err(about(&format!("its schema must not be under `{key}`"))),
            None => Ok(tool(json!({"type": "object", "properties": {}}))),
        };
    };
    if schemas.iter().any(|other| *other != schema) {
        return Err(about("it has two different schemas"));
    }
    if schema.get("type").is_some_and(|kind| kind == "OBJECT") {
        from_gemini(&mut schema);
    }
    if !schema.is_object() || schema.get("type").is_some_and(|kind| kind != "object") {
        return Err(about("its parameters must be a JSON Schema of type `object`"));
    }
    check_parameters(&schema).map_err(|why| why.reworded(|why| format!("tool `{name}`: {why}")))?;
    Ok(tool(schema))
}

fn is_stray_schema(key: &str, value: &Value) -> bool {
    let key = key.to_lowercase();
    let is_output = key.starts_with("output") || key.starts_with("response");
    !is_output
        && (value.get("properties").is_some()
            || ["param", "arg", "input", "schema", "properties"].iter().any(|s| key.starts_with(s)))
}

/// Gemini's own schemas write types in capitals, and `nullable` for a union with null.
fn from_gemini(schema: &mut Value) {
    let Value::Object(fields) = schema else { return };
    let nullable = fields.shift_remove("nullable").is_some_and(|nullable| nullable == true);
    if let Some(kind) = fields.get_mut("type")
        && let Some(name) = kind.as_str().map(str::to_lowercase)
    {
        *kind = if nullable { json!([name, "null"]) } else { name.into() };
    }
    for (key, value) in fields {
        match (key.as_str(), value) {
            ("properties", Value::Object(properties)) => {
                properties.values_mut().for_each(from_gemini);
            }
            ("anyOf", Value::Array(choices)) => choices.iter_mut().for_each(from_gemini),
            ("items", items) => from_gemini(items),
            _ => {}
        }
    }
}

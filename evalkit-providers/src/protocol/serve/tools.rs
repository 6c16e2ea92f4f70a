//! The tools that an agent's request offers.

use std::collections::HashMap;

use serde_json::{Map, Value, json};

use super::Refusal;
use super::fields::camel_case;
use super::history::one_or_many;
use super::remainder::Remainder;
use crate::conversation::first;
use crate::protocol::values::str_of;
use crate::{Protocol, ToolSpec};

const SCHEMA: [&str; 4] =
    ["parametersJsonSchema", "parameters_json_schema", "input_schema", "parameters"];
const DECLARATIONS: [&str; 2] = ["functionDeclarations", "function_declarations"];

/// The entries of `tools` that declare the agent's own, and those that the vendor defines.
pub(super) fn split(protocol: Protocol, tools: &Value) -> (Vec<&Value>, Vec<Value>) {
    let (mut own, mut vendors) = (Vec::new(), Vec::new());
    for entry in one_or_many(tools) {
        match entry {
            Value::Object(fields) if protocol == Protocol::Gemini => {
                for (name, value) in fields.iter().filter(|(_, value)| !value.is_null()) {
                    if DECLARATIONS.contains(&name.as_str()) {
                        own.extend(one_or_many(value));
                    } else {
                        vendors.push(json!({name: value}));
                    }
                }
            }
            _ if matches!(str_of(&entry["type"]), "" | "function" | "custom") => own.push(entry),
            _ => vendors.push(entry.clone()),
        }
    }
    (own, vendors)
}

/// The field in which Chat Completions and Ollama wrap a definition.
fn wrapper(entry: &Value) -> Option<&'static str> {
    ["function", "custom"].into_iter().find(|name| entry[name].is_object())
}

fn definition(entry: &Value) -> &Value {
    wrapper(entry).map_or(entry, |name| &entry[name])
}

pub(super) fn read(
    protocol: Protocol,
    tools: &Value,
    remainder: &mut Remainder,
) -> Result<Vec<ToolSpec>, Refusal> {
    let (own, mut vendors) = split(protocol, tools);
    let (mut specs, mut options) = (Vec::new(), Map::new());
    for entry in own {
        let tool = definition(entry);
        let Some(name) = tool["name"].as_str() else {
            return Err(Refusal::Invalid(format!(
                "tool {} in `tools` has no name",
                specs.len() + 1
            )));
        };
        let takes_text = entry["type"] == "custom" && protocol != Protocol::Anthropic;
        let schema = match first(tool, &SCHEMA) {
            _ if takes_text => {
                remainder.untranslatable.insert(format!("the custom tool `{name}`"));
                json!({
                    "type": "object", "properties": {"input": {"type": "string"}},
                    "required": ["input"],
                })
            }
            Some(schema) if protocol == Protocol::Gemini && *schema == tool["parameters"] => {
                json_schema(schema)
            }
            Some(schema) => schema.clone(),
            None => json!({"type": "object", "properties": {}}),
        };
        specs.push(ToolSpec::new(name, str_of(&tool["description"]), schema));
        let is_read = |key: &str| {
            SCHEMA.contains(&key) || ["name", "description", "type", "cache_control"].contains(&key)
        };
        let more = tool
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(key, value)| !is_read(key) && !value.is_null());
        // Tools mostly agree on these, so each value lists its tools.
        for (key, value) in more {
            let mut value = value.clone();
            value.sort_all_objects();
            if let Value::Array(names) =
                options.entry(format!("{key}: {value}")).or_insert(json!([]))
            {
                names.push(name.into());
            }
        }
    }
    for names in
        options.values_mut().filter(|it| it.as_array().is_some_and(|it| it.len() == specs.len()))
    {
        *names = "all".into();
    }
    if !options.is_empty() {
        remainder.rest.insert("tool_options".into(), options.into());
    }
    for tool in &mut vendors {
        let only_field = tool.as_object().and_then(|fields| fields.keys().next().cloned());
        let kind = tool["type"].as_str().map(str::to_owned).or(only_field).unwrap_or_default();
        remainder.untranslatable.insert(format!("the vendor's tool `{kind}`"));
        if let Some(fields) = tool.as_object_mut() {
            fields.shift_remove("cache_control");
        }
    }
    if !vendors.is_empty() {
        remainder.rest.insert("vendor_tools".into(), vendors.into());
    }
    Ok(specs)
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
                all.iter().map(|(name, it)| (name, json_schema(it))).collect()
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

/// The field `tools` for an `edited` list. `written` is that field as the agent wrote it for the
/// tools that were `read`, and `anew` as we would write it.
pub(super) fn rewrite(
    protocol: Protocol,
    (read, written): (&[ToolSpec], &Value),
    (edited, anew): (&[ToolSpec], &Value),
) -> Vec<Value> {
    let (written, vendors) = split(protocol, written);
    let known: HashMap<_, _> = read.iter().zip(written).map(|pair| (pair.0.name(), pair)).collect();
    let entries = edited.iter().zip(split(protocol, anew).0).map(|(tool, new)| {
        let Some((was, entry)) = known.get(tool.name()) else { return new.clone() };
        let mut entry = (*entry).clone();
        let inner = match wrapper(&entry) {
            Some(name) => &mut entry[name],
            None => &mut entry,
        };
        if let Some(fields) = inner.as_object_mut() {
            if was.description() != tool.description() {
                fields.insert("description".into(), tool.description().into());
            }
            if was.parameters() != tool.parameters() {
                fields.retain(|name, _| !SCHEMA.contains(&name.as_str()));
                let new = definition(new);
                fields.extend(
                    SCHEMA.iter().filter_map(|it| Some(((*it).to_owned(), new.get(it)?.clone()))),
                );
            }
        }
        entry
    });
    let mut entries: Vec<_> = entries.collect();
    if protocol == Protocol::Gemini && !entries.is_empty() {
        entries = vec![json!({DECLARATIONS[0]: entries})];
    }
    entries.extend(vendors);
    entries
}

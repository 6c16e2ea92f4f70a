//! Turns a schema as tools write it into one that the validator reads in the same way.

use serde_json::{Map, Value, json};

use super::patterns::Patterns;
use crate::support::Problem;

/// Their values map names, which may be anything, to schemas.
const BY_NAME: [&str; 6] =
    ["properties", "patternProperties", "$defs", "definitions", "dependentSchemas", "dependencies"];

/// Their values are data.
const DATA: [&str; 5] = ["const", "enum", "default", "examples", "example"];

/// With any of these, a schema says what its properties are.
const ABOUT_PROPERTIES: [&str; 8] = [
    "properties",
    "patternProperties",
    "additionalProperties",
    "$ref",
    "allOf",
    "anyOf",
    "oneOf",
    "if",
];

/// What a schema with no properties may still hold.
const ABOUT_NOTHING: [&str; 17] = [
    "type",
    "title",
    "description",
    "required",
    "definitions",
    "default",
    "examples",
    "example",
    "deprecated",
    "readOnly",
    "nullable",
    "strict",
    "propertyNames",
    "propertyOrdering",
    "minProperties",
    "maxProperties",
    "unevaluatedProperties",
];

/// Refuses `parameters` that list the arguments where the keywords of a schema belong. They would
/// be a valid schema, of a tool that takes nothing.
pub(crate) fn check_parameters(parameters: &Value) -> Result<(), Problem> {
    let hint = r#"write {"type": "object", "properties": {"NAME": {"type": "string"}}}"#;
    let Some(keywords) = parameters.as_object() else { return Ok(()) };
    if let Some(kind) =
        parameters["type"].as_str().filter(|kind| !kind.eq_ignore_ascii_case("object"))
    {
        return Err(Problem::new(format!("arguments are an object, not `{kind}`")).hint(hint));
    }
    let is_keyword =
        |key: &str| ABOUT_NOTHING.contains(&key) || key.starts_with('$') || key.starts_with("x-");
    match keywords.keys().find(|key| !is_keyword(key)) {
        Some(key) if !ABOUT_PROPERTIES.iter().any(|keyword| keywords.contains_key(*keyword)) => {
            Err(Problem::new(format!("`{key}` is not under `properties`")).hint(hint))
        }
        _ => Ok(()),
    }
}

/// Rewrites `nullable` as standard JSON Schema, and replaces each `pattern` with custom formats
/// (see `patterns.rs`). Those need format checking to be turned on, which would also enforce the
/// schema's own `format`s. So these are removed, unless its draft `asserts_formats` anyway.
pub(super) fn rewrite(schema: &mut Value, asserts_formats: bool) -> Result<Patterns, Problem> {
    let mut patterns = Patterns::default();
    walk(schema, &mut |keywords| {
        if !asserts_formats && keywords.get("format").is_some_and(Value::is_string) {
            keywords.shift_remove("format");
        }
        if let Some(source) = keywords.get("pattern").and_then(Value::as_str)
            && let Some(formats) = patterns.add(source)?
        {
            keywords.shift_remove("pattern");
            let all = keywords.entry("allOf").or_insert(json!([])).as_array_mut();
            all.ok_or("`allOf` is not a list")?.push(json!({"allOf": formats}));
        }
        if keywords.get("nullable") == Some(&Value::Bool(true)) {
            allow_null(keywords);
        }
        Ok(())
    })?;
    Ok(patterns)
}

/// Makes a schema accept null, as OpenAPI's `nullable: true` means. Gemini and many generators
/// write it.
fn allow_null(keywords: &mut Map<String, Value>) {
    match keywords.get_mut("type") {
        Some(Value::Array(types)) if !types.contains(&json!("null")) => types.push(json!("null")),
        Some(kind) if kind.is_string() && kind != "null" => *kind = json!([kind, "null"]),
        _ => {}
    }
    if let Some(Value::Array(values)) = keywords.get_mut("enum")
        && !values.contains(&Value::Null)
    {
        values.push(Value::Null);
    }
    let strict = ["$ref", "allOf", "anyOf", "oneOf", "const", "not", "if", "then", "else"];
    let strict: Map<_, _> =
        strict.iter().filter_map(|key| keywords.shift_remove_entry(*key)).collect();
    if !strict.is_empty() {
        keywords.insert("anyOf".into(), json!([strict, {"type": "null"}]));
    }
}

/// Shows each schema to `visit`, after those inside it.
fn walk(
    schema: &mut Value,
    visit: &mut impl FnMut(&mut Map<String, Value>) -> Result<(), Problem>,
) -> Result<(), Problem> {
    match schema {
        Value::Array(members) => members.iter_mut().try_for_each(|member| walk(member, visit)),
        Value::Object(keywords) => {
            for (key, value) in keywords.iter_mut() {
                match value {
                    _ if DATA.contains(&key.as_str()) || key.starts_with("x-") => {}
                    Value::Object(named) if BY_NAME.contains(&key.as_str()) => {
                        named.values_mut().try_for_each(|inner| walk(inner, visit))?;
                    }
                    inner => walk(inner, visit)?,
                }
            }
            visit(keywords)
        }
        _ => Ok(()),
    }
}

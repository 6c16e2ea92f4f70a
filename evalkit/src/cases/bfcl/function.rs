//! BFCL's definition of a function, whose parameters are nearly JSON Schema.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::context::Tool;

#[derive(Debug, Deserialize)]
pub(super) struct Function {
    #[serde(deserialize_with = "sent_name")]
    pub(super) name: String,
    #[serde(default)]
    description: String,
    #[serde(default)]
    parameters: Value,
}

/// Most providers refuse a dot in a name.
pub(super) fn without_dots(name: &str) -> String {
    name.replace('.', "_")
}

fn sent_name<'de, D: serde::Deserializer<'de>>(name: D) -> Result<String, D::Error> {
    String::deserialize(name).map(|name| without_dots(&name))
}

impl Function {
    pub(super) fn parameter(&self, name: &str) -> Option<&Value> {
        self.parameters["properties"].get(name)
    }

    pub(super) fn required(&self) -> impl Iterator<Item = &str> {
        self.parameters["required"].as_array().into_iter().flatten().filter_map(Value::as_str)
    }

    pub(super) fn to_tool(&self) -> Tool {
        let mut schema = match &self.parameters {
            Value::Object(_) => self.parameters.clone(),
            _ => json!({"type": "object", "properties": {}}),
        };
        standardise(&mut schema);
        Tool::new(&self.name, &self.description, schema)
    }
}

/// JSON Schema's name for the type that `schema` declares.
pub(super) fn standard_type(schema: &Value) -> &'static str {
    match schema["type"].as_str().unwrap_or_default() {
        "dict" | "object" => "object",
        "float" | "number" => "number",
        "tuple" | "array" => "array",
        "integer" => "integer",
        "boolean" => "boolean",
        // Also `any`, which BFCL sends and checks as a string.
        _ => "string",
    }
}

fn standardise(schema: &mut Value) {
    let kind = standard_type(schema);
    let Value::Object(fields) = schema else { return };
    fields.insert("type".to_owned(), kind.into());
    fields.shift_remove("optional");
    if let Some(Value::Object(properties)) = fields.get_mut("properties") {
        properties.values_mut().for_each(standardise);
    }
    if let Some(items) = fields.get_mut("items") {
        standardise(items);
    }
}

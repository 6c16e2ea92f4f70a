//! Schemas in the plain form that every provider passes on to its model.

use schemars::generate::SchemaSettings;
use schemars::transform::transform_subschemas;
use schemars::{Schema, SchemaGenerator};
use serde_json::{Map, Value};

/// Writes types out where they are used, as local servers do not follow references.
pub(crate) fn generator() -> SchemaGenerator {
    SchemaSettings::draft2020_12()
        .with(|settings| settings.inline_subschemas = true)
        .into_generator()
}

/// Removes what means nothing to a model, at every depth.
pub(crate) fn simplify(schema: &mut Schema) {
    // `additionalProperties: false` must stay a boolean.
    if schema.as_bool() == Some(false) {
        return;
    }
    transform_subschemas(&mut simplify, schema);
    let keywords = schema.ensure_object();
    keywords.shift_remove("title");
    // `uint32` and `double` are no formats of JSON Schema, and some providers refuse them.
    if keywords.get("format").and_then(Value::as_str).is_some_and(is_number_format) {
        keywords.shift_remove("format");
    }
    merge_choices(keywords, "oneOf");
    merge_choices(keywords, "anyOf");
}

fn is_number_format(format: &str) -> bool {
    let kind = format.trim_end_matches(|letter: char| letter.is_ascii_digit());
    matches!(kind, "int" | "uint" | "float" | "double")
}

/// Turns a choice between constants, which is what an enum with documented variants becomes, into
/// one `enum`. What was said of each variant joins the description.
fn merge_choices(keywords: &mut Map<String, Value>, keyword: &str) -> Option<()> {
    let (mut values, mut notes) = (Vec::new(), Vec::new());
    for choice in keywords.get(keyword)?.as_array()? {
        let description = choice["description"].as_str();
        if choice["type"] == "null" {
            values.push(Value::Null);
        } else if let Some(constant) = choice.get("const") {
            values.push(constant.as_str()?.into());
            notes.extend(description.map(|text| format!("{constant}: {text}")));
        } else if choice["type"] == "string" {
            values.extend(choice["enum"].as_array()?.iter().cloned());
            notes.extend(description.map(str::to_owned));
        } else {
            return None;
        }
    }
    keywords.shift_remove(keyword);
    let kind =
        if values.contains(&Value::Null) { ["string", "null"].into() } else { "string".into() };
    keywords.insert("type".to_owned(), kind);
    keywords.insert("enum".to_owned(), values.into());
    if !notes.is_empty() {
        notes.splice(..0, keywords.get("description").and_then(Value::as_str).map(str::to_owned));
        keywords.insert("description".to_owned(), notes.join("\n").into());
    }
    Some(())
}

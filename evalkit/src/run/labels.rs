//! What a case can be sliced by.

use evalkit_providers::long_integer;
use indexmap::IndexMap;
use serde_json::Value;

use crate::support::row_fields;
use crate::support::text::excerpt;

/// A longer field is no category, and is kept as a label only if the test is sliced by it.
pub(super) const LONGEST_LABEL: usize = 80;
const MOST_LABELS: usize = 32;

/// The labels that a case's own fields give.
pub(super) fn case_labels(fields: &Value, slices: &[String]) -> IndexMap<String, String> {
    let is_input = |key: &str| matches!(key, "id" | "system" | "expected" | "expected_args");
    let short = |key: &str, value: &Value| match value {
        Value::String(text) if key == "prompt" => Some(excerpt(text, LONGEST_LABEL)),
        Value::String(text) if text.len() <= LONGEST_LABEL => Some(text.clone()),
        Value::Bool(_) | Value::Number(_) => Some(value.to_string()),
        _ => long_integer::digits(value).map(str::to_owned),
    };
    let mut labels = IndexMap::new();
    let mut add = |key: &String, text: String| {
        if !text.trim().is_empty() {
            labels.insert(key.clone(), text);
        }
    };
    if let Some(fields) = fields.as_object() {
        let others = fields.iter().filter(|(key, _)| !is_input(key));
        for (key, text) in
            others.filter_map(|(key, value)| Some((key, short(key, value)?))).take(MOST_LABELS)
        {
            add(key, text);
        }
    }
    for key in slices {
        if let Some(slice) = slice_of(fields, key) {
            add(key, slice);
        }
    }
    labels
}

/// A field by its name or its dotted path. `tool` is, failing that, the tools that a row expects.
fn slice_of(fields: &Value, key: &str) -> Option<String> {
    let text =
        |value: &Value| value.as_str().map_or_else(|| long_integer::to_text(value), str::to_owned);
    let nested = || key.split('.').try_fold(fields, |value, part| value.get(part));
    if let Some(value) = fields.get(key).or_else(nested) {
        return (!value.is_null()).then(|| text(value));
    }
    let lists = row_fields::values(fields, |name| name == "expected" && key == "tool");
    let lists = Vec::from_iter(lists.iter().filter_map(Value::as_array));
    lists.first()?;
    let expected = Vec::from_iter(lists.into_iter().flatten());
    let mut names: Vec<_> = expected.iter().filter_map(|call| call["name"].as_str()).collect();
    names.sort();
    names.dedup();
    if expected.is_empty() { Some("none".to_owned()) } else { Some(names.join("+")) }
}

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
    let fields_of = fields.as_object().into_iter().flatten().filter(|(key, _)| !is_input(key));
    let short = fields_of.filter_map(|(key, value)| {
        let text = match value {
            Value::String(text) if key == "prompt" => excerpt(text, LONGEST_LABEL),
            Value::String(text) if text.len() <= LONGEST_LABEL => text.clone(),
            Value::Bool(_) | Value::Number(_) => value.to_string(),
            _ => long_integer::digits(value)?.to_owned(),
        };
        Some((key.clone(), text))
    });
    let sliced = slices.iter().filter_map(|key| Some((key.clone(), slice_of(fields, key)?)));
    short.take(MOST_LABELS).chain(sliced).filter(|(_, text)| !text.trim().is_empty()).collect()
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

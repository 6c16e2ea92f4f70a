//! Readings of JSON values that all formats share.

use std::borrow::Cow;

use evalkit_providers::{Arguments, Stop};
use serde_json::{Map, Value};

use super::limits::{VALUE_DEPTH, fits};

/// What OpenInference writes in place of a hidden value.
pub(super) const REDACTED: &str = "__REDACTED__";

/// The first of `keys` that `object` has, and that is not null.
pub(super) fn first<'a>(object: &'a Value, keys: &[&str]) -> Option<&'a Value> {
    keys.iter().map(|key| &object[*key]).find(|value| !value.is_null())
}

/// The first of `keys` that holds text or a number, as text; empty if none does.
pub(super) fn word(object: &Value, keys: &[&str]) -> String {
    let mut words = keys.iter().filter_map(|key| scalar_text(&object[*key]));
    words.find(|word| !word.trim().is_empty()).unwrap_or_default().into_owned()
}

/// A string, number or boolean as text.
pub(crate) fn scalar_text(value: &Value) -> Option<Cow<'_, str>> {
    match value {
        Value::String(text) => Some(text.into()),
        Value::Bool(_) | Value::Number(_) => Some(value.to_string().into()),
        _ => None,
    }
}

/// A number, be it written as one or as text.
pub(crate) fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.trim().parse().ok()).filter(|it| it.is_finite())
}

/// A conversation's attribute as text, if it is a scalar.
pub(crate) fn attribute<'a>(trace: &'a crate::trace::Trace, key: &str) -> Option<Cow<'a, str>> {
    scalar_text(trace.attribute(key)?)
}

/// Whether a conversation's attribute is true, as a boolean, a word or a number.
pub(crate) fn is_set(trace: &crate::trace::Trace, key: &str) -> bool {
    let is_true = |word: &str| ["true", "yes", "1"].iter().any(|it| it.eq_ignore_ascii_case(word));
    attribute(trace, key).is_some_and(|value| is_true(&value))
}

/// Copies the scalar fields of `object` that are wanted, and not set yet.
pub(super) fn copy_scalars(
    object: &Value,
    attributes: &mut Map<String, Value>,
    wanted: impl Fn(&str) -> bool,
) {
    for (key, value) in object.as_object().into_iter().flatten() {
        if is_scalar(value) && wanted(key) {
            attributes.entry(key).or_insert_with(|| value.clone());
        }
    }
}

pub(super) fn is_scalar(value: &Value) -> bool {
    value.is_string() || value.is_number() || value.is_boolean()
}

/// Arguments that a log leaves out or hides are unknown.
pub(super) fn arguments(logged: Option<Value>) -> Arguments {
    logged.filter(|value| value != REDACTED).map_or(Arguments::Unknown, Arguments::read)
}

/// A tool's result, with text that holds a JSON object or list read as one.
pub(super) fn result(logged: Value) -> Option<Value> {
    match logged {
        Value::Null => None,
        Value::String(text) if text == REDACTED => None,
        Value::String(text) if text.trim_start().starts_with(['{', '[']) => {
            let parsed = serde_json::from_str(&text).ok().filter(|value| fits(value, VALUE_DEPTH));
            Some(parsed.unwrap_or(Value::String(text)))
        }
        other => Some(other),
    }
}

/// A finish reason, in any vendor's words.
pub(super) fn stop(reason: &str) -> Option<Stop> {
    Some(match reason.to_ascii_lowercase().as_str() {
        "stop" | "end_turn" | "stop_sequence" => Stop::End,
        "tool_call" | "tool_calls" | "tool_use" | "function_call" => Stop::ToolCalls,
        "length" | "max_tokens" | "max_output_tokens" | "model_context_window_exceeded" => {
            Stop::Length
        }
        "refusal" => Stop::Refusal,
        "content_filter" | "safety" => Stop::Filtered,
        _ => return None,
    })
}

//! Readings of JSON values that all formats share.

use std::borrow::Cow;

use evalkit_providers::Arguments;
use evalkit_providers::conversation::scalar_text;
use evalkit_providers::long_integer;
use serde_json::{Map, Value};

use crate::trace::logged::REDACTED;

/// A conversation's attribute as text, if it is a scalar.
pub(crate) fn attribute<'a>(trace: &'a crate::trace::Trace, key: &str) -> Option<Cow<'a, str>> {
    scalar_text(trace.attribute(key)?)
}

/// Whether a conversation's attribute is true, as a boolean, a word or a number.
pub(crate) fn is_set(trace: &crate::trace::Trace, key: &str) -> bool {
    let is_true =
        |word: &str| ["true", "yes", "1"].iter().any(|yes| yes.eq_ignore_ascii_case(word));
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
    value.is_string()
        || value.is_number()
        || value.is_boolean()
        || long_integer::digits(value).is_some()
}

/// Arguments that a log leaves out or hides are unknown.
pub(super) fn arguments(logged: Option<Value>) -> Arguments {
    logged.filter(|value| value != REDACTED).map_or(Arguments::Unknown, Arguments::read)
}

/// Whether `value` is one message of a list, and not a whole conversation.
pub(super) fn is_message(value: &Value) -> bool {
    value["role"].is_string()
        || value["content"]["parts"].is_array()
        || value["parts"].is_array()
            && matches!(value["kind"].as_str(), Some("request" | "response"))
        || value["type"].as_str().is_some_and(|kind| {
            matches!(kind, "message" | "reasoning" | "human" | "ai" | "constructor")
                || kind.ends_with("_call")
                || kind.ends_with("_call_output")
        })
}

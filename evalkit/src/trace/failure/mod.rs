//! The one rule that says whether a tool's result reports a failure.
//!
//! Most protocols have no flag for a failed call, so tools and frameworks say it in the result. The
//! rule reads only what a result says of the call itself: the start of a text, and the top level of
//! an object. What lies deeper, such as the hits of a search through logs, is data.
//!
//! `docs/production.md` states the rule for users, under "Failed calls".

mod fields;
mod framing;
mod python;
mod sentences;
#[cfg(test)]
mod tests;

use regex::Regex;
use serde_json::Value;

pub(super) use fields::has_failure_flag;
use framing::Framed;

/// The fields under which protocols and frameworks put a tool's own result.
const WRAPPERS: [&str; 6] = ["result", "output", "response", "text", "json", "value"];

/// The most wrappers that are opened around a result. Real protocols use fewer, and the limit keeps
/// a crafted log from overflowing the stack.
const MOST_LAYERS: usize = 16;

/// Whether `result`, or what it wraps, has a known form of failure or one of the user's `patterns`.
pub(super) fn is_failure(result: &Value, patterns: &[Regex]) -> bool {
    fails_within(result, patterns, MOST_LAYERS)
}

fn fails_within(result: &Value, patterns: &[Regex], layers: usize) -> bool {
    let Some(layers) = layers.checked_sub(1) else { return false };
    let is_matched = |text: &str| patterns.iter().any(|pattern| pattern.is_match(text));
    match result {
        Value::Null => false,
        Value::String(text) if is_matched(text) => true,
        Value::String(text) => match (framing::read(text), encoded_value(text)) {
            (Some(Framed::Failure), _) => true,
            (Some(Framed::Result(own)), _) => fails_within(&own.into(), patterns, layers),
            (None, Some(value)) => fails_within(&value, patterns, layers),
            (None, None) => {
                let fails = |object| fails_within(&object, patterns, layers);
                sentences::reports_failure(text) || python::object(text).is_some_and(fails)
            }
        },
        Value::Array(commands) if commands.iter().any(framing::is_a_failed_command) => true,
        _ => {
            fields::report_failure(result)
                || framing::is_a_failed_command(result)
                || !patterns.is_empty() && is_matched(&result.to_string())
                || wrapped(result).into_iter().any(|inner| fails_within(inner, patterns, layers))
        }
    }
}

/// The value that a text spells, in JSON or as Python prints it.
fn encoded_value(text: &str) -> Option<Value> {
    let text = Some(text.trim()).filter(|text| text.starts_with(['{', '[', '"']))?;
    serde_json::from_str(text).ok().or_else(|| python::literal(text))
}

/// The results inside a value that is only their envelope.
fn wrapped(result: &Value) -> Vec<&Value> {
    match result {
        // Only the first content block is read, just as only the start of a text is.
        Value::Array(items) => items.first().filter(|item| is_block(item)).into_iter().collect(),
        Value::Object(fields) => {
            let is_envelope = fields.len() == 1 || is_block(result);
            let named = WRAPPERS.iter().filter(|_| is_envelope);
            let own = named.chain(&["structuredContent", "structured_content"]);
            let content = fields.get("content").filter(|content| content.is_array() || is_envelope);
            own.filter_map(|name| fields.get(*name)).chain(content).collect()
        }
        _ => Vec::new(),
    }
}

/// Whether a value is a block of content, and not a record in a list of data.
fn is_block(value: &Value) -> bool {
    match value["type"].as_str() {
        Some("text" | "input_text" | "output_text" | "json" | "error-text" | "error-json") => true,
        Some(kind) => kind.ends_with("_tool_result_error"),
        // Bedrock and Strands give their blocks no type.
        None => value.as_object().is_some_and(|fields| {
            fields.len() == 1 && (fields.contains_key("text") || fields.contains_key("json"))
        }),
    }
}

//! Messages in the form of Chat Completions. evalkit's own differ only in the names of some keys.

use serde_json::Value;

use crate::conversation::{CallPart, CallResult, Form, Part, first};
use crate::protocol::values::{items, str_of};

pub(super) const FORM: Form = Form {
    fields: &[
        "tool_calls",
        "function_call",
        "refusal",
        "annotations",
        "audio",
        "logprobs",
        "reasoning",
        "reasoning_content",
        "reasoning_details",
        "thinking_blocks",
        "native",
    ],
    beside_content,
    part,
};

fn beside_content(message: &Value) -> Vec<Part<'_>> {
    let refusal = message["refusal"].as_str().filter(|_| message["content"].is_null());
    let calls = items(&message["tool_calls"]).iter().chain(first(message, &["function_call"]));
    refusal.map(Part::Text).into_iter().chain(calls.map(CallPart::read).map(Part::Call)).collect()
}

/// A message of the role `tool`, or of the older `function`.
pub(super) fn result(message: &Value) -> CallResult<'_> {
    CallResult::read(message, &["tool_call_id", "call_id", "tool_use_id"], &["content", "text"])
}

fn part(part: &Value) -> Vec<Part<'_>> {
    Vec::from_iter(match str_of(&part["type"]) {
        "text" => part["text"].as_str().map(Part::Text),
        "refusal" => part["refusal"].as_str().map(Part::Text),
        kind @ ("image_url" | "input_audio" | "file") => Some(Part::Media(kind)),
        _ => part.as_str().map(Part::Text),
    })
}

//! LangChain's messages, which name their speaker by `type` and may keep calls in three places.

use serde_json::Value;

use crate::conversation::{CallPart, CallResult, Form, Part, first};
use crate::protocol::values::{items, str_of};

pub(super) const FORM: Form = Form {
    fields: &[
        "additional_kwargs",
        "invalid_tool_calls",
        "tool_call_chunks",
        "response_metadata",
        "usage_metadata",
    ],
    beside_content,
    part,
};

/// The message inside what `dumpd` or `messages_to_dict` wrote, with its role.
pub(super) fn unwrapped(message: &Value) -> Option<(&'static str, &Value)> {
    let (kind, inner) = match message["type"].as_str()? {
        "constructor" => (items(&message["id"]).last()?.as_str()?, &message["kwargs"]),
        kind => (kind, message.get("data").unwrap_or(message)),
    };
    let role = match kind.trim_end_matches("Chunk") {
        "system" | "SystemMessage" => "system",
        "human" | "HumanMessage" => "user",
        "ai" | "AIMessage" => "assistant",
        "tool" | "ToolMessage" => "tool",
        _ => return None,
    };
    inner.get("content").map(|_| (role, inner))
}

/// `additional_kwargs` has the vendor's own copy of the calls, which counts if it is the only one.
fn beside_content(message: &Value) -> Vec<Part<'_>> {
    let (raw, invalid) = (&message["additional_kwargs"], items(&message["invalid_tool_calls"]));
    let is_only_copy = invalid.is_empty() && items(&message["tool_calls"]).is_empty();
    let raw = items(&raw["tool_calls"]).iter().chain(first(raw, &["function_call"]));
    invalid.iter().chain(raw.filter(|_| is_only_copy)).map(CallPart::read).map(Part::Call).collect()
}

fn part(block: &Value) -> Vec<Part<'_>> {
    vec![match str_of(&block["type"]) {
        "invalid_tool_call" => Part::Call(CallPart::read(block)),
        "server_tool_result" => {
            Part::Result(CallResult::read(block, &["tool_call_id"], &["output"]))
        }
        _ => return Vec::new(),
    }]
}

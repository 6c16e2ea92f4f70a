//! pydantic-ai's own messages, as `all_messages_json()` writes them. They have no role: a message
//! is of the `kind` request or response, and each of its parts has a `part_kind`.

use serde_json::Value;

use crate::conversation::{CallPart, CallResult, Form, Part, Speaker, Turn, is_raised, word};
use crate::protocol::values::str_of;

pub(super) const FORM: Form = Form { fields: &[], beside_content: |_| Vec::new(), part };

/// The lists and objects of a message that are read, or are known to hold no call.
const FIELDS: [&str; 7] = [
    "parts",
    "usage",
    "metadata",
    "provider_details",
    "vendor_details",
    "workspace_ref",
    "failed_attempts",
];

/// `None` if `message` is not pydantic-ai's.
pub(super) fn turn(message: &Value) -> Option<Turn<'_>> {
    let written = message["parts"].as_array()?;
    let speaker = match message["kind"].as_str()? {
        "response" => Speaker::Assistant,
        "request" if written.iter().all(is_the_applications) => Speaker::System,
        "request" => Speaker::User,
        _ => return None,
    };
    // A turn has one speaker. What the application says beside the user is named, and does not
    // pass for the user's words.
    let mut parts = Vec::new();
    if is_raised(&message["instructions"]) {
        parts.push(Part::Unknown(Some("instructions")));
    }
    for one in written {
        let read = part(one);
        if read.is_empty() || speaker != Speaker::System && is_the_applications(one) {
            parts.push(Part::Unknown(one["part_kind"].as_str()));
        } else {
            parts.extend(read);
        }
    }
    let unread = message.as_object()?.iter().filter(|(name, value)| {
        (value.is_array() || value.is_object()) && is_raised(value) && !FIELDS.contains(&&***name)
    });
    let unread_fields = unread.map(|(name, _)| name.clone()).collect();
    Some(Turn { speaker, parts, unread_fields, finish_reason: message["finish_reason"].as_str() })
}

/// Whether the application speaks in this part: to instruct the model, or to refuse its reply.
fn is_the_applications(part: &Value) -> bool {
    match str_of(&part["part_kind"]) {
        "system-prompt" | "retry-feedback" => true,
        "retry-prompt" => part["tool_name"].is_null(),
        _ => false,
    }
}

fn part(part: &Value) -> Vec<Part<'_>> {
    let content = &part["content"];
    vec![match str_of(&part["part_kind"]) {
        // A reply that failed validation gets a list of errors, and no words.
        _ if is_the_applications(part) => content.as_str().map_or(Part::Internal, Part::Text),
        "user-prompt" | "text" => match content {
            Value::Array(items) => return items.iter().map(user_content).collect(),
            item => user_content(item),
        },
        "speech" => part["transcript"].as_str().map_or(Part::Media("speech"), Part::Text),
        "file" => Part::Media("file"),
        "thinking" | "compaction" => Part::Internal,
        kind @ ("tool-call" | "builtin-tool-call") => {
            let mut call = CallPart::read(part);
            call.name = word(part, &["tool_name"]);
            call.is_vendors = kind == "builtin-tool-call";
            Part::Call(call)
        }
        // The tool never ran, and the content is only a note that says so.
        "tool-return" if part["outcome"] == "skipped" => Part::Internal,
        "tool-return" | "builtin-tool-return" | "retry-prompt" => Part::Result(result(part)),
        _ => return Vec::new(),
    }]
}

/// Before results had an `outcome`, a failed call was answered by a `retry-prompt`.
fn result(part: &Value) -> CallResult<'_> {
    let outcome = part["outcome"].as_str().unwrap_or("success");
    CallResult {
        is_error: part["part_kind"] == "retry-prompt" || !matches!(outcome, "success" | "denied"),
        is_denied: outcome == "denied",
        ..CallResult::read(part, &["tool_call_id"], &["content"])
    }
}

fn user_content(item: &Value) -> Part<'_> {
    if let Some(text) = item.as_str() {
        return Part::Text(text);
    }
    match item["kind"].as_str() {
        Some("text-content" | "structured-content") => Part::Text(str_of(&item["content"])),
        Some("cache-point") => Part::Internal,
        Some(kind @ ("binary" | "uploaded-file")) => Part::Media(kind),
        Some(kind) if kind.ends_with("-url") => Part::Media(kind),
        kind => Part::Unknown(kind),
    }
}

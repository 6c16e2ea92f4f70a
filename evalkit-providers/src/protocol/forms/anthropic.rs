//! The blocks of Anthropic's messages.

use serde_json::Value;

use crate::conversation::{CallPart, CallResult, Form, Part};
use crate::protocol::values::str_of;

pub(super) const FORM: Form = Form {
    fields: &["usage", "stop_details", "container", "context_management", "cache_control"],
    beside_content: |_| Vec::new(),
    part,
};

fn part(block: &Value) -> Vec<Part<'_>> {
    vec![match str_of(&block["type"]) {
        // The tools that the vendor runs have a prefix, as in `server_tool_use`.
        kind if kind.ends_with("tool_use") => Part::Call(CallPart::read(block)),
        kind if kind.ends_with("tool_result") => {
            Part::Result(CallResult::read(block, &["tool_use_id"], &["content"]))
        }
        "thinking" | "redacted_thinking" => Part::Internal,
        kind @ ("image" | "document" | "search_result" | "container_upload") => Part::Media(kind),
        _ => return Vec::new(),
    }]
}

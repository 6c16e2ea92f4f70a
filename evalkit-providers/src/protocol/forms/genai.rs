//! The parts of messages under OpenTelemetry's GenAI conventions.

use serde_json::Value;

use crate::conversation::{CallPart, CallResult, Form, Part};
use crate::protocol::values::str_of;

pub(super) const FORM: Form = Form { fields: &[], beside_content: |_| Vec::new(), part };

fn part(part: &Value) -> Vec<Part<'_>> {
    Vec::from_iter(match str_of(&part["type"]) {
        "text" if part["text"].is_null() => part["content"].as_str().map(Part::Text),
        kind @ ("tool_call" | "server_tool_call") => {
            let mut call = CallPart::read(part);
            if let Some(details) = part.get(kind) {
                call.arguments = CallPart::read(details).arguments.or(Some(details));
            }
            (!call.name.is_empty()).then_some(Part::Call(call))
        }
        kind @ ("tool_call_response" | "server_tool_call_response") => {
            Some(Part::Result(CallResult::read(part, &["id"], &["response", "result", kind])))
        }
        kind @ ("blob" | "uri") => Some(Part::Media(kind)),
        _ => None,
    })
}

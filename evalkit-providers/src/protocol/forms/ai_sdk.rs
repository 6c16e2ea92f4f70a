//! The messages of Vercel's AI SDK: those for a model, and those of its user interface.

use serde_json::Value;

use crate::conversation::{CallPart, CallResult, Form, Part, first, word};
use crate::protocol::values::{items, str_of};

pub(super) const FORM: Form = Form {
    fields: &["toolInvocations", "providerOptions", "providerMetadata"],
    beside_content: |message| {
        items(&message["toolInvocations"]).iter().flat_map(|entry| invocation(entry, "")).collect()
    },
    part,
};

fn part(part: &Value) -> Vec<Part<'_>> {
    vec![match str_of(&part["type"]) {
        "tool-call" if part["toolName"].is_string() => Part::Call(call(part, "")),
        "tool-result" | "tool-error" => Part::Result(result(part)),
        "tool-invocation" => return invocation(&part["toolInvocation"], ""),
        "dynamic-tool" => return invocation(part, ""),
        "step-start" | "source" | "source-url" | "source-document" => Part::Internal,
        "tool-approval-request" | "tool-approval-response" => Part::Internal,
        kind => {
            let name = kind.strip_prefix("tool-").filter(|_| part["state"].is_string());
            return name.map_or_else(Vec::new, |name| invocation(part, name));
        }
    }]
}

fn call<'a>(part: &'a Value, name: &str) -> CallPart<'a> {
    let mut call = CallPart::read(part);
    call.id = word(part, &["toolCallId"]);
    call.name = part["toolName"].as_str().unwrap_or(name).to_owned();
    call
}

/// The interface keeps a call and its outcome in one part.
fn invocation<'a>(part: &'a Value, name: &str) -> Vec<Part<'a>> {
    let state = str_of(&part["state"]);
    let has_ended = state.starts_with("output-") || first(part, &["result", "output"]).is_some();
    let result = (has_ended || state == "result").then(|| CallResult {
        is_error: state == "output-error",
        is_denied: state == "output-denied",
        ..CallResult::read(part, &["toolCallId"], &["errorText", "output", "result"])
    });
    [Part::Call(call(part, name))].into_iter().chain(result.map(Part::Result)).collect()
}

fn result(part: &Value) -> CallResult<'_> {
    let mut result = CallResult::read(part, &["toolCallId"], &["output", "result"]);
    let (output, kind) = (&part["output"], str_of(&part["output"]["type"]));
    result.name = word(part, &["toolName"]);
    result.is_denied = kind == "execution-denied";
    result.is_error = part["type"] == "tool-error" || matches!(kind, "error-text" | "error-json");
    if matches!(
        kind,
        "text" | "json" | "content" | "error-text" | "error-json" | "execution-denied"
    ) {
        result.content = first(output, &["value", "reason"]).unwrap_or(output);
    }
    result
}

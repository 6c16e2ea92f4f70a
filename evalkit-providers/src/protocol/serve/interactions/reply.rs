//! A reply of `generateContent`, as an interaction and as its stream.

use std::collections::HashSet;
use std::fmt::Write;

use serde_json::{Value, json};

use super::object::unserved;
use crate::protocol::arguments::arguments_object;
use crate::protocol::serve::reply::Reply;
use crate::protocol::serve::{EPOCH, Refusal};
use crate::protocol::values::{items, str_of};
use crate::{Stop, long_integer};

pub(super) fn id(reply: &Reply) -> String {
    reply.id("interaction_")
}

/// Adds the ids that it gives to calls to `own_call_ids`.
pub(super) fn interaction(
    reply: &Reply,
    generated: &Value,
    own_call_ids: &mut HashSet<String>,
) -> Result<Value, Refusal> {
    let candidate = &generated["candidates"][0];
    let steps = steps(reply, items(&candidate["content"]["parts"]), own_call_ids)?;
    let reason = candidate["finishReason"].as_str().unwrap_or("SAFETY");
    let status = match reply.stop {
        Stop::Length => "incomplete",
        Stop::Refusal | Stop::Filtered => "failed",
        _ if steps.iter().any(|step| step["type"] == "function_call") => "requires_action",
        // The server rejected the model's call.
        Stop::ToolCalls => "failed",
        Stop::End => "completed",
    };
    let usage = reply.response.usage;
    let mut interaction = json!({
        "id": id(reply), "object": "interaction", "model": reply.wire.model(), "status": status,
        "created": EPOCH, "updated": EPOCH, "steps": steps,
        "usage": {
            "total_input_tokens": usage.input_tokens,
            "total_cached_tokens": usage.cached_tokens,
            "total_output_tokens": usage.output_tokens.saturating_sub(usage.reasoning_tokens),
            "total_thought_tokens": usage.reasoning_tokens,
            "total_tokens": usage.input_tokens.saturating_add(usage.output_tokens),
        },
    });
    if status == "failed" {
        let message = candidate["finishMessage"].as_str().unwrap_or(reason);
        interaction["errors"] = json!([{"code": reason.to_lowercase(), "message": message}]);
    }
    Ok(interaction)
}

fn steps(
    reply: &Reply,
    parts: &[Value],
    own_call_ids: &mut HashSet<String>,
) -> Result<Vec<Value>, Refusal> {
    // The parts hold these calls, in this order.
    let mut calls = reply.calls.iter().filter(|call| !call.name().is_empty());
    let mut steps = Vec::new();
    for part in parts {
        if let Some(signature) = part["thoughtSignature"].as_str() {
            steps.push(json!({"type": "thought", "signature": signature}));
        }
        if part["functionCall"].is_object()
            && let Some(call) = calls.next()
        {
            if part["functionCall"]["id"] != call.id() {
                own_call_ids.insert(call.id().to_owned());
            }
            steps.push(json!({
                "type": "function_call", "id": call.id(), "name": call.name(),
                "arguments": arguments_object(call),
            }));
        } else if let Some(content) = content(part)? {
            steps.push(match part["thought"] == true {
                true => json!({"type": "thought", "summary": [content]}),
                false => json!({"type": "model_output", "content": [content]}),
            });
        }
    }
    Ok(steps)
}

/// `None` for a part that holds nothing but a signature.
fn content(part: &Value) -> Result<Option<Value>, Refusal> {
    if let Some(text) = part["text"].as_str() {
        return Ok((!text.is_empty()).then(|| json!({"type": "text", "text": text})));
    }
    let media = &part["inlineData"];
    if let Some(media_type) = media["mimeType"].as_str() {
        let kinds = ["image", "audio", "video"];
        let kind =
            kinds.into_iter().find(|kind| media_type.starts_with(kind)).unwrap_or("document");
        return Ok(Some(json!({"type": kind, "mime_type": media_type, "data": media["data"]})));
    }
    let mut names = part.as_object().into_iter().flat_map(|fields| fields.keys());
    match names.find(|name| !name.starts_with("thought")) {
        Some(name) => Err(unserved(&format!("the part `{name:.60}` of the model's answer"))),
        None => Ok(None),
    }
}

/// The events that amount to `interaction`, from after the one whose id is `seen`.
pub(super) fn stream(interaction: &Value, seen: Option<&str>) -> String {
    let mut begun = json!({"status": "in_progress"});
    for name in ["id", "object", "model"] {
        begun[name] = interaction[name].clone();
    }
    let mut events = vec![("interaction.created", json!({"interaction": begun}))];
    for (index, step) in items(&interaction["steps"]).iter().enumerate() {
        let (start, deltas) = in_pieces(step);
        events.push(("step.start", json!({"index": index, "step": start})));
        let deltas = deltas.into_iter().map(|delta| json!({"index": index, "delta": delta}));
        events.extend(deltas.map(|event| ("step.delta", event)));
        events.push(("step.stop", json!({"index": index})));
    }
    events.push(("interaction.completed", json!({"interaction": interaction})));

    let seen = seen.and_then(|id| id.parse().ok()).unwrap_or(0);
    let mut text = String::new();
    for ((name, mut event), number) in events.into_iter().zip(1_usize..).skip(seen) {
        (event["event_type"], event["event_id"]) = (name.into(), number.to_string().into());
        let _ = write!(text, "event: {name}\ndata: {event}\n\n");
    }
    text + "event: done\ndata: [DONE]\n\n"
}

/// A step as it starts, and the deltas that fill it.
fn in_pieces(step: &Value) -> (Value, Vec<Value>) {
    let kind = str_of(&step["type"]);
    match kind {
        "function_call" => {
            let start =
                json!({"type": kind, "id": step["id"], "name": step["name"], "arguments": {}});
            let arguments = long_integer::to_text(&step["arguments"]);
            (start, vec![json!({"type": "arguments_delta", "arguments": arguments})])
        }
        "thought" => {
            let summaries = items(&step["summary"]).iter();
            let summaries =
                summaries.map(|content| json!({"type": "thought_summary", "content": content}));
            let signature = step.get("signature");
            let signature = signature
                .map(|signature| json!({"type": "thought_signature", "signature": signature}));
            (json!({"type": kind}), summaries.chain(signature).collect())
        }
        _ => (json!({"type": kind}), items(&step["content"]).to_vec()),
    }
}

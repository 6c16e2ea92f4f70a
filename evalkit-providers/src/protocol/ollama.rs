//! Ollama's `/api/chat`.

use serde_json::{Value, json};

use super::body::Body;
use super::history::Turn;
use super::reply::{Decoded, Draft, disowned, lacks};
use super::values::{count, str_of};
use super::{Exchange, chat};
use crate::{ErrorKind, ProviderError, ToolChoice, Usage};

pub(super) fn encode<'a>(exchange: &'a Exchange) -> Body<'a> {
    let settings = &exchange.request.settings;
    let mut body = Body::default();
    body.set("model", exchange.model);
    body.set("messages", messages(exchange));
    body.set("stream", false);
    // The server would otherwise drop the history that does not fit, without a sign.
    body.set("truncate", false);
    // The protocol has no tool choice, and this is the only one that can be had without it.
    if exchange.tool_choice() != Some(&ToolChoice::None) {
        body.tools = chat::functions(exchange);
    }
    body.set("options.temperature", settings.temperature);
    body.set("options.top_p", settings.top_p);
    body.set("options.num_predict", settings.max_tokens);
    body.set("options.seed", settings.seed);
    body.set("options.stop", exchange.stop_texts());
    match settings.reasoning_effort.as_deref() {
        Some("none" | "false") => body.set("think", false),
        Some("true") => body.set("think", true),
        effort => body.set("think", effort),
    }
    body.set("format", settings.response_schema.clone());
    body
}

pub(super) fn messages(exchange: &Exchange) -> Vec<Value> {
    let said = |role: &str, text: &str| json!({"role": role, "content": text});
    let mut messages = Vec::from_iter(exchange.opening().map(|text| said("system", text)));
    for turn in exchange.turns() {
        match turn {
            Turn::User { text, images } => {
                let mut message = said("user", text);
                if !images.is_empty() {
                    message["images"] = images.iter().map(|image| image.base64()).collect();
                }
                messages.push(message);
            }
            Turn::Verbatim(items) => messages.extend_from_slice(items),
            Turn::Native(message) => messages.push(message.clone()),
            Turn::Written { text, calls } => {
                let mut message = said("assistant", text);
                if !calls.is_empty() {
                    let calls = calls.iter().map(|call| {
                        let function = json!({"name": call.name, "arguments": call.arguments()});
                        json!({"id": call.id, "function": function})
                    });
                    message["tool_calls"] = calls.collect();
                }
                messages.push(message);
            }
            Turn::Results(results) => messages.extend(results.iter().map(|result| {
                let mut message = said("tool", result.content);
                message["tool_name"] = result.name.as_ref().into();
                if !result.id.is_empty() {
                    message["tool_call_id"] = result.id.as_ref().into();
                }
                result.verbatim.cloned().unwrap_or(message)
            })),
        }
    }
    messages
}

pub(super) fn decode(exchange: &Exchange, body: &mut Value) -> Result<Decoded, ProviderError> {
    let mut draft = Draft::new(exchange);
    draft.usage = Usage::new(count(&body["prompt_eval_count"]), count(&body["eval_count"]));
    let mut message = body["message"].take();
    let reason = match str_of(&body["done_reason"]) {
        reason @ ("load" | "unload") => {
            let reason = format!("nothing was generated (`{reason}`)");
            return Err(disowned(ErrorKind::Rejected, &reason));
        }
        _ if body["done"] == false => {
            return Err(disowned(ErrorKind::Transient, "it is not `done`"));
        }
        // Older servers give no reason.
        "" if body["done"] == true => "stop",
        reason => reason,
    };
    if !message.is_object() {
        return Err(lacks("message"));
    }
    draft.add_text(&message["content"]);
    for entry in chat::call_entries(&mut message) {
        let function = &entry["function"];
        let call = draft.add_call(&entry["id"], &function["name"], &function["arguments"]);
        if function.is_object() && !function["arguments"].is_object() {
            entry["function"]["arguments"] = call.arguments().cloned().unwrap_or_default().into();
        }
    }
    draft.end(reason, "")?;
    Ok(draft.finish(Some(message)))
}

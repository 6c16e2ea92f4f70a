//! OpenAI's Responses.

use serde_json::{Value, json};

use super::arguments::{arguments_object, read_call};
use super::body::{Body, ToolEntry};
use super::history::{Turn, answered_in_turn, content};
use super::reply::{Decoded, Draft, disowned, lacks, mend_for_replay, openai_usage};
use super::values::{items, objects_mut, str_of};
use super::{Exchange, chat};
use crate::conversation::qualified_name;
use crate::{ErrorKind, Image, ProviderError, Stop};

pub(super) fn encode<'a>(exchange: &'a Exchange) -> Body<'a> {
    let settings = &exchange.request.settings;
    let mut body = Body::default();
    body.set("model", exchange.model);
    body.set("instructions", exchange.system.as_deref());
    body.set("input", input(exchange));
    body.set("store", false);
    let mut tools = exchange.declarations("parameters");
    for tool in &mut tools {
        tool.more.insert(0, ("type", "function".into()));
    }
    body.tools = tools.into_iter().map(ToolEntry::Plain).collect();
    let named = |name: &str| json!({"type": "function", "name": name});
    body.set("tool_choice", chat::tool_choice(exchange, named));
    body.set("parallel_tool_calls", exchange.parallel_tool_calls());
    body.set("temperature", settings.temperature);
    body.set("top_p", settings.top_p);
    body.set("max_output_tokens", settings.max_tokens);
    body.set("reasoning.effort", settings.reasoning_effort.as_deref());
    if let Some(schema) = &settings.response_schema {
        let strict = exchange.has_strict_schema();
        let format =
            json!({"type": "json_schema", "name": "reply", "schema": schema, "strict": strict});
        body.set("text.format", format);
    }
    body.set("prompt_cache_key", exchange.cache_key());
    body
}

pub(super) fn input(exchange: &Exchange) -> Vec<Value> {
    let mut input = Vec::new();
    for turn in exchange.turns() {
        match turn {
            Turn::User { text, images } => {
                input.push(
                    json!({"role": "user", "content": content(text, &images, "input_text", image)}),
                );
            }
            Turn::Verbatim(items) => input.extend_from_slice(items),
            Turn::Native(output) => input.extend_from_slice(items(output)),
            Turn::Written { text, calls } => {
                if !text.is_empty() {
                    input.push(json!({"role": "assistant", "content": text}));
                }
                input.extend(calls.iter().map(|call| {
                    let arguments = call.arguments().to_string();
                    let mut item = json!({
                        "type": "function_call", "call_id": call.id, "name": call.name,
                        "arguments": arguments,
                    });
                    exchange.wire.inspect(|wire| wire.split_name(&mut item));
                    item
                }));
            }
            Turn::Results(results) => input.extend(results.iter().map(|result| {
                let call = result
                    .native
                    .into_iter()
                    .flat_map(items)
                    .find(|item| item["call_id"] == *result.id);
                let kind = format!(
                    "{}_output",
                    call.and_then(|item| item["type"].as_str()).unwrap_or("function_call")
                );
                let output = content(result.content, &result.images, "input_text", image);
                let new = || json!({"type": kind, "call_id": result.id, "output": output});
                result.verbatim.cloned().unwrap_or_else(new)
            })),
        }
    }
    input
}

fn image(image: &Image) -> Value {
    json!({"type": "input_image", "image_url": image.to_url(), "detail": "auto"})
}

pub(super) fn decode(exchange: &Exchange, body: &mut Value) -> Result<Decoded, ProviderError> {
    let mut draft = Draft::new(exchange);
    let input = ["input_tokens", "input_tokens_details"];
    draft.usage = openai_usage(&body["usage"], [input, ["output_tokens", "output_tokens_details"]]);
    let limit = exchange.request.settings.max_tokens.map(u64::from);
    let mut output = body["output"].take();
    draft.ending = match str_of(&body["status"]) {
        "incomplete" if body["incomplete_details"]["reason"] == "content_filter" => Stop::Filtered,
        "incomplete" => Stop::Length,
        status @ ("failed" | "cancelled" | "queued" | "in_progress") => {
            return Err(disowned(ErrorKind::Transient, &format!("its status is `{status}`")));
        }
        // Ollama and llama.cpp say `completed` even when the limit cut a call, or swallowed it.
        _ if limit == Some(draft.usage.output_tokens) => Stop::Length,
        _ if !output.is_array() => return Err(lacks("output")),
        _ => Stop::End,
    };
    let answered = answered_in_turn(items(&output));
    for item in objects_mut(Some(&mut output)) {
        let name = qualified_name(str_of(&item["namespace"]), str_of(&item["name"])).into();
        let call = match str_of(&item["type"]) {
            _ if answered.contains(str_of(&item["call_id"])) => continue,
            "function_call" => {
                let call = draft.add_call(&item["call_id"], &name, &item["arguments"]);
                mend_for_replay(item, call);
                call
            }
            "custom_tool_call" => draft.add_custom_call(&item["call_id"], &name, &item["input"]),
            "message" => {
                read_content(&mut draft, &item["content"]);
                continue;
            }
            // An agent runs these, such as `shell_call`, so they must be traced and may be withheld.
            _ => {
                match exchange
                    .wire
                    .and(exchange.protocol.call_in(item))
                    .map(|found| read_call(&found))
                {
                    Some(call) => draft.add_call(
                        &item["call_id"],
                        &call.name().into(),
                        &arguments_object(&call),
                    ),
                    None => continue,
                }
            }
        };
        item["call_id"] = call.id().into();
    }
    draft.end(str_of(&body["status"]), "")?;
    Ok(draft.finish(Some(output)))
}

fn read_content(draft: &mut Draft, content: &Value) {
    draft.add_text(content);
    for part in items(content) {
        match str_of(&part["type"]) {
            "output_text" | "text" => draft.add_text(&part["text"]),
            "refusal" => {
                draft.add_text(&part["refusal"]);
                draft.ending = Stop::Refusal;
            }
            _ => {}
        }
    }
}

//! Anthropic's Messages.

use serde_json::{Value, json};

use super::Exchange;
use super::body::{Body, ToolEntry};
use super::history::{ToolResult, Turn, content};
use super::reply::{Decoded, Draft};
use super::values::{count, items, objects_mut, str_of};
use crate::conversation::qualified_name;
use crate::{Image, ProviderError, ToolChoice, Usage};

/// The protocol demands a limit, and reasoning counts against it.
const DEFAULT_MAX_TOKENS: u32 = 8192;

pub(super) fn encode<'a>(exchange: &'a Exchange) -> Body<'a> {
    let settings = &exchange.request.settings;
    let mut body = Body::default();
    body.set("model", exchange.model);
    body.set("max_tokens", settings.max_tokens.unwrap_or(DEFAULT_MAX_TOKENS));
    let mut tools = exchange.declarations("input_schema");
    let system = exchange.system.as_deref().filter(|text| !text.is_empty());
    if exchange.dialect.prompt_caching {
        // A mark caches all that comes before it, and the tools come before the system prompt.
        let mark = json!({"type": "ephemeral"});
        let block = |text| json!([{"type": "text", "text": text, "cache_control": mark}]);
        body.set("system", system.map(block));
        if let Some(last) = tools.last_mut() {
            last.more.push(("cache_control", mark));
        }
    } else {
        body.set("system", system);
    }
    let mut messages = messages(exchange);
    // The next request of a loop begins with all of this one. A single call would only pay more.
    if let (true, [.., last]) = (messages.len() > 1 || exchange.part.start > 0, &mut messages[..])
        && exchange.dialect.prompt_caching
        && last["role"] == "user"
        && let Some(block) = last["content"].as_array_mut().and_then(|blocks| blocks.last_mut())
    {
        block["cache_control"] = json!({"type": "ephemeral"});
    }
    body.set("messages", messages);
    body.tools = tools.into_iter().map(ToolEntry::Plain).collect();
    let one_at_most = exchange.parallel_tool_calls() == Some(false);
    match exchange.tool_choice().or(one_at_most.then_some(&ToolChoice::Auto)) {
        Some(ToolChoice::Auto) => body.set("tool_choice.type", "auto"),
        Some(ToolChoice::None) => body.set("tool_choice.type", "none"),
        Some(ToolChoice::Required) => body.set("tool_choice.type", "any"),
        Some(ToolChoice::Tool(name)) => {
            body.set("tool_choice", json!({"type": "tool", "name": exchange.names.sent(name)}));
        }
        None => {}
    }
    if one_at_most && exchange.tool_choice() != Some(&ToolChoice::None) {
        body.set("tool_choice.disable_parallel_tool_use", true);
    }
    body.set("temperature", settings.temperature);
    body.set("top_p", settings.top_p);
    body.set("stop_sequences", exchange.stop_texts());
    match settings.reasoning_effort.as_deref() {
        Some("none") => body.set("thinking.type", "disabled"),
        Some(effort) => {
            body.set("thinking.type", "adaptive");
            body.set("output_config.effort", effort);
        }
        None => {}
    }
    if let Some(schema) = &settings.response_schema {
        body.set("output_config.format", json!({"type": "json_schema", "schema": schema}));
    }
    body
}

pub(super) fn messages(exchange: &Exchange) -> Vec<Value> {
    let mut messages = Vec::new();
    for turn in exchange.turns() {
        let (role, content) = match turn {
            Turn::Verbatim(items) => {
                messages.extend_from_slice(items);
                continue;
            }
            Turn::User { text, images } => ("user", content(text, &images, "text", image)),
            Turn::Native(blocks) => ("assistant", blocks.clone()),
            Turn::Written { text, calls } => {
                let text = (!text.is_empty()).then(|| json!({"type": "text", "text": text}));
                let calls = calls.iter().map(|call| {
                    json!({"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments()})
                });
                ("assistant", text.into_iter().chain(calls).collect())
            }
            Turn::Results(results) => ("user", results.iter().map(tool_result).collect()),
        };
        // The server may end a turn with no content, yet refuses such a turn in a history.
        if content.is_string() || !items(&content).is_empty() {
            messages.push(json!({"role": role, "content": content}));
        }
    }
    messages
}

fn tool_result(result: &ToolResult) -> Value {
    if let Some(block) = result.verbatim {
        return block.clone();
    }
    let content = content(result.content, &result.images, "text", image);
    let mut block = json!({"type": "tool_result", "tool_use_id": result.id, "content": content});
    if result.is_error {
        block["is_error"] = true.into();
    }
    block
}

fn image(image: &Image) -> Value {
    let source = match image.url() {
        Some(url) => json!({"type": "url", "url": url}),
        None => json!({"type": "base64", "media_type": image.media_type(), "data": image.base64()}),
    };
    json!({"type": "image", "source": source})
}

pub(super) fn decode(exchange: &Exchange, body: &mut Value) -> Result<Decoded, ProviderError> {
    let mut draft = Draft::new(exchange);
    draft.usage = usage(&body["usage"]);
    let mut content = body["content"].take();
    let reason = str_of(&body["stop_reason"]);
    if !content.is_array() {
        let text = content.as_str().map(|text| json!({"type": "text", "text": text}));
        content = text.into_iter().collect();
    }
    for block in objects_mut(Some(&mut content)) {
        if block["type"] == "text" {
            draft.add_text(&block["text"]);
        } else if block["type"] == "tool_use" {
            let name = qualified_name(str_of(&block["toolset_name"]), str_of(&block["name"]));
            let call = draft.add_call(&block["id"], &name.into(), &block["input"]);
            block["id"] = call.id().into();
            if !block["input"].is_object() {
                block["input"] = call.arguments().cloned().unwrap_or_default().into();
            }
        }
    }
    draft.end(reason, "")?;
    Ok(Decoded { is_paused: reason == "pause_turn", ..draft.finish(Some(content)) })
}

fn usage(usage: &Value) -> Usage {
    let cached_tokens = count(&usage["cache_read_input_tokens"]);
    let cache_write_tokens = count(&usage["cache_creation_input_tokens"]);
    let uncached = count(&usage["input_tokens"]);
    let input = uncached.saturating_add(cached_tokens).saturating_add(cache_write_tokens);
    Usage {
        cached_tokens,
        cache_write_tokens,
        reasoning_tokens: count(&usage["output_tokens_details"]["thinking_tokens"]),
        ..Usage::new(input, count(&usage["output_tokens"]))
    }
}

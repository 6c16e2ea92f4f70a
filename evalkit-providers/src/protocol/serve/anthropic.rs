//! Anthropic's Messages, from the server's side.

use serde_json::{Value, json};

use super::fields::Fields;
use super::reply::{Reply, events, layered};
use super::{Server, SettingPaths, WireRequest};
use crate::protocol::arguments::arguments_object;
use crate::protocol::values::{items, str_of};
use crate::{Settings, Stop, ToolChoice};

pub(super) const SERVER: Server = Server {
    history: "messages",
    system: Some("system"),
    paths: SettingPaths {
        temperature: &["temperature"],
        top_p: &["top_p"],
        max_tokens: &["max_tokens"],
        seed: &[],
        stop: &["stop_sequences"],
        reasoning_effort: &["thinking", "output_config.effort"],
        tool_choice: &["tool_choice"],
        parallel_tool_calls: &["tool_choice"],
        response_schema: &["output_config.format", "output_format"],
    },
    read_settings,
    incidental: &["metadata", "cache_control", "diagnostics"],
    hints: &[
        "thinking",
        "output_config.effort",
        "service_tier",
        "speed",
        "inference_geo",
        "context_management",
    ],
    echoed: &[],
    reply,
    stream,
    error,
};

fn read_settings(fields: &mut Fields, settings: &mut Settings) {
    settings.parallel_tool_calls =
        fields.take("tool_choice.disable_parallel_tool_use").map(|off: bool| !off);
    let choices =
        [("auto", ToolChoice::Auto), ("none", ToolChoice::None), ("any", ToolChoice::Required)];
    settings.tool_choice = if fields.take_if("tool_choice.type", "tool") {
        fields.take("tool_choice.name").map(ToolChoice::Tool)
    } else {
        fields.take_word("tool_choice.type", choices)
    };
    let off = fields.take_word("thinking.type", [("disabled", "none".to_owned())]);
    settings.reasoning_effort = off.or_else(|| fields.take("output_config.effort"));
    settings.response_schema = SERVER.paths.response_schema.iter().find_map(|format| {
        fields.take_if(&format!("{format}.type"), "json_schema");
        fields.take(&format!("{format}.schema"))
    });
}

fn reply(reply: &Reply) -> Value {
    let mut content = items(reply.native).to_vec();
    reply.follow_text(&mut content, json!({"type": "text", "text": reply.response.text}));
    reply.follow_calls(&mut content, |block, call| {
        *block = layered([
            block.take(),
            json!({"type": "tool_use", "id": call.id(), "name": call.name()}),
        ]);
        block["input"] = arguments_object(call);
    });
    let reason = match reply.stop {
        Stop::End => "end_turn",
        Stop::ToolCalls => "tool_use",
        Stop::Length => "max_tokens",
        Stop::Refusal | Stop::Filtered => "refusal",
    };
    let usage = reply.response.usage;
    let cached = usage.cached_tokens.saturating_add(usage.cache_write_tokens);
    let facts = json!({
        "type": "message",
        "role": "assistant",
        "content": content,
        "stop_reason": reply.reason(&reply.envelope["stop_reason"], reason),
        "usage": {
            "input_tokens": usage.input_tokens.saturating_sub(cached),
            "cache_read_input_tokens": usage.cached_tokens,
            "cache_creation_input_tokens": usage.cache_write_tokens,
            "output_tokens": usage.output_tokens,
            "output_tokens_details": {"thinking_tokens": usage.reasoning_tokens},
        },
    });
    reply.body(
        json!({"id": reply.id("msg_"), "model": reply.wire.model(), "stop_sequence": null}),
        facts,
    )
}

fn stream(_: &WireRequest, mut body: Value) -> String {
    let content = std::mem::replace(&mut body["content"], json!([]));
    let ending = ["stop_reason", "stop_sequence", "stop_details"].into_iter();
    let ending: Value =
        ending.filter_map(|name| Some((name, body.get_mut(name)?.take()))).collect();
    let usage = body["usage"].clone();
    body["usage"]["output_tokens"] = 0.into();
    let mut all = vec![json!({"type": "message_start", "message": body})];
    for (index, block) in items(&content).iter().filter(|block| block.is_object()).enumerate() {
        let (mut start, mut deltas) = (block.clone(), Vec::new());
        let texts: &[&str] = match str_of(&block["type"]) {
            "text" => &["text"],
            "thinking" => &["thinking", "signature"],
            _ => &[],
        };
        if let Some(Value::Array(citations)) = start.get_mut("citations") {
            deltas.extend(
                citations
                    .drain(..)
                    .map(|citation| json!({"type": "citations_delta", "citation": citation})),
            );
        }
        for &field in texts {
            start[field] = "".into();
            deltas.push(json!({"type": format!("{field}_delta"), field: str_of(&block[field])}));
        }
        if matches!(str_of(&block["type"]), "tool_use" | "server_tool_use" | "mcp_tool_use") {
            start["input"] = json!({});
            deltas.push(
                json!({"type": "input_json_delta", "partial_json": block["input"].to_string()}),
            );
        }
        all.push(json!({"type": "content_block_start", "index": index, "content_block": start}));
        all.extend(
            deltas.iter().map(
                |delta| json!({"type": "content_block_delta", "index": index, "delta": delta}),
            ),
        );
        all.push(json!({"type": "content_block_stop", "index": index}));
    }
    all.extend([
        json!({"type": "message_delta", "delta": ending, "usage": usage}),
        json!({"type": "message_stop"}),
    ]);
    events(all)
}

fn error(status: u16, message: &str) -> Value {
    let kind = match status {
        401 => "authentication_error",
        402 => "billing_error",
        403 => "permission_error",
        404 => "not_found_error",
        413 => "request_too_large",
        429 => "rate_limit_error",
        500.. => "api_error",
        _ => "invalid_request_error",
    };
    json!({"type": "error", "error": {"type": kind, "message": message}})
}

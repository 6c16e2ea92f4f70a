//! Chat Completions, from the server's side.

use serde_json::{Value, json};

use super::fields::Fields;
use super::reply::{Reply, events, layered, text_in};
use super::{Server, SettingPaths, WireRequest};
use crate::protocol::arguments::arguments_text;
use crate::protocol::values::{items, str_of};
use crate::{Settings, Stop, ToolCall, ToolChoice, Usage};

pub(super) const SERVER: Server = Server {
    history: "messages",
    system: None,
    paths: SettingPaths {
        temperature: &["temperature"],
        top_p: &["top_p"],
        max_tokens: &["max_completion_tokens", "max_tokens"],
        seed: &["seed"],
        stop: &["stop"],
        reasoning_effort: &["reasoning_effort"],
        tool_choice: &["tool_choice"],
        parallel_tool_calls: &["parallel_tool_calls"],
        response_schema: &["response_format"],
    },
    read_settings,
    incidental: INCIDENTAL,
    hints: &[
        "max_tokens",
        "seed",
        "service_tier",
        "verbosity",
        "prediction",
        "response_format.type",
        "response_format.json_schema",
    ],
    echoed: &[],
    reply,
    stream,
    error,
};

/// The same in both of OpenAI's protocols.
pub(super) const INCIDENTAL: &[&str] = &[
    "stream_options",
    "store",
    "background",
    "user",
    "safety_identifier",
    "metadata",
    // Codex names its installation, its session and its turn there.
    "client_metadata",
    "prompt_cache_key",
    "prompt_cache_retention",
    "prompt_cache_options",
];

fn read_settings(fields: &mut Fields, settings: &mut Settings) {
    read_tool_choice(fields, settings, "tool_choice.function.name");
    settings.reasoning_effort = fields.take("reasoning_effort");
    settings.response_schema =
        read_format(fields, "response_format.type", "response_format.json_schema.schema");
    fields.take_if("n", 1);
    fields.take_if("modalities", json!(["text"]));
}

/// OpenAI's two protocols differ in where they name one tool.
pub(super) fn read_tool_choice(fields: &mut Fields, settings: &mut Settings, name: &str) {
    settings.parallel_tool_calls = fields.take("parallel_tool_calls");
    settings.tool_choice = if fields.take_if("tool_choice.type", "function") {
        fields.take(name).map(ToolChoice::Tool)
    } else {
        fields.take("tool_choice")
    };
}

/// The schema that a format of either of OpenAI's protocols asks for.
pub(super) fn read_format(fields: &mut Fields, kind: &str, schema: &str) -> Option<Value> {
    fields.take_if(kind, "text");
    fields
        .take(schema)
        .or_else(|| (fields.get(kind) == "json_object").then(|| json!({"type": "object"})))
}

/// A model's turn that no server wrote.
pub(super) fn assistant(text: &str, calls: &[ToolCall]) -> Value {
    let entries = calls.iter().map(|call| {
        let mut entry = json!({});
        write_call(&mut entry, call);
        entry
    });
    with_calls(json!({"role": "assistant", "content": text}), entries.collect())
}

fn with_calls(mut message: Value, entries: Vec<Value>) -> Value {
    if message["content"] == "" && !entries.is_empty() {
        message["content"] = Value::Null;
    }
    if let Some(fields) = message.as_object_mut() {
        fields.shift_remove("tool_calls");
        fields.extend((!entries.is_empty()).then(|| ("tool_calls".to_owned(), entries.into())));
    }
    message
}

fn write_call(entry: &mut Value, call: &ToolCall) {
    entry["id"] = call.id().into();
    entry["type"] = "function".into();
    entry["function"] = json!({"name": call.name(), "arguments": arguments_text(call)});
}

fn reply(reply: &Reply) -> Value {
    let text = &reply.response.text;
    let mut message = layered([reply.native.clone(), json!({"role": "assistant"})]);
    let is_refusal = reply.stop == Stop::Refusal && !text.is_empty();
    // A list of parts may hold reasoning too.
    if is_refusal
        || !message["content"].is_array()
        || text_in(&message).unwrap_or_default() != *text
    {
        message["content"] = (!is_refusal).then_some(text.as_str()).into();
    }
    message["refusal"] = is_refusal.then_some(text.as_str()).into();
    let mut entries = items(&message["tool_calls"]).to_vec();
    entries.retain(Value::is_object);
    reply.follow_calls(&mut entries, write_call);

    let reason = match reply.stop {
        Stop::ToolCalls => "tool_calls",
        Stop::Length => "length",
        Stop::Refusal if is_refusal => "stop",
        Stop::Refusal | Stop::Filtered => "content_filter",
        Stop::End => "stop",
    };
    let mut choices = items(&reply.envelope["choices"]).iter().cloned();
    let facts = json!({"index": 0, "finish_reason": reason});
    let mut choice =
        layered([json!({"logprobs": null}), choices.next().unwrap_or_default(), facts]);
    if let Some(own) = choice.get_mut("native_finish_reason") {
        *own = reply.reason(own, reason).into();
    }
    choice["message"] = with_calls(message, entries);
    let choices = Value::from_iter([choice].into_iter().chain(choices));
    let defaults = json!({"id": reply.id("chatcmpl-"), "created": 0, "model": reply.wire.model()});
    let usage = usage(reply.response.usage, ["prompt_tokens", "completion_tokens"]);
    reply.body(defaults, json!({"object": "chat.completion", "choices": choices, "usage": usage}))
}

/// The usage of either OpenAI protocol, whose fields differ only in their names.
pub(super) fn usage(usage: Usage, [input, output]: [&str; 2]) -> Value {
    json!({
        input: usage.input_tokens,
        output: usage.output_tokens,
        "total_tokens": usage.input_tokens.saturating_add(usage.output_tokens),
        format!("{input}_details"): {
            "cached_tokens": usage.cached_tokens, "cache_write_tokens": usage.cache_write_tokens,
        },
        format!("{output}_details"): {"reasoning_tokens": usage.reasoning_tokens},
    })
}

fn stream(wire: &WireRequest, mut body: Value) -> String {
    let (choices, usage) = (body["choices"].take(), body["usage"].take());
    body["object"] = "chat.completion.chunk".into();
    let mut pieces = Vec::new();
    for (index, choice) in items(&choices).iter().enumerate() {
        let piece = |delta: Value| json!({"index": index, "delta": delta, "finish_reason": null});
        let mut fields = choice["message"].as_object().cloned().unwrap_or_default();
        let calls = fields.shift_remove("tool_calls").unwrap_or_default();
        fields.retain(|name, value| name != "role" && !value.is_null() && value != "");
        let content = fields.shift_remove("content");
        pieces.push(piece(json!({"role": "assistant", "content": ""})));
        // Reasoning comes before the text.
        pieces.extend((!fields.is_empty()).then(|| piece(fields.into())));
        pieces.extend(content.map(|content| piece(json!({"content": content}))));
        for (index, entry) in items(&calls).iter().enumerate() {
            let (kind, field) = if entry["custom"].is_object() {
                ("custom", "input")
            } else {
                ("function", "arguments")
            };
            let start = layered([entry.clone(), json!({"index": index, kind: {field: ""}})]);
            let more = json!({"index": index, kind: {field: str_of(&entry[kind][field])}});
            pieces.extend([start, more].map(|call| piece(json!({"tool_calls": [call]}))));
        }
        let mut last = layered([piece(json!({})), choice.clone()]);
        last.as_object_mut().map(|fields| fields.shift_remove("message"));
        pieces.push(last);
    }
    let mut chunks: Vec<_> = pieces.into_iter().map(|piece| json!({"choices": [piece]})).collect();
    if wire.body["stream_options"]["include_usage"] == true {
        chunks.push(json!({"choices": [], "usage": usage}));
    }
    events(chunks.into_iter().map(|chunk| layered([body.clone(), chunk]))) + "data: [DONE]\n\n"
}

pub(super) fn error(status: u16, message: &str) -> Value {
    let kind = if status < 500 { "invalid_request_error" } else { "server_error" };
    json!({"error": {"message": message, "type": kind, "param": null, "code": null}})
}

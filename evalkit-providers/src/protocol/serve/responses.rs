//! Responses, from the server's side.

use serde_json::{Value, json};

use super::chat::{INCIDENTAL, error, read_format, read_tool_choice, usage};
use super::fields::Fields;
use super::reply::{Reply, events, fill, layered};
use super::{Server, SettingPaths, WireRequest};
use crate::protocol::arguments::{arguments_object, arguments_text};
use crate::protocol::values::{items, objects_mut, str_of};
use crate::{Settings, Stop, ToolCall};

pub(super) const SERVER: Server = Server {
    history: "input",
    system: Some("instructions"),
    paths: SettingPaths {
        temperature: &["temperature"],
        top_p: &["top_p"],
        max_tokens: &["max_output_tokens"],
        seed: &[],
        stop: &[],
        reasoning_effort: &["reasoning.effort"],
        tool_choice: &["tool_choice"],
        parallel_tool_calls: &["parallel_tool_calls"],
        response_schema: &["text.format"],
    },
    read_settings,
    incidental: INCIDENTAL,
    hints: &[
        "include",
        "service_tier",
        "truncation",
        "context_management",
        "reasoning.summary",
        "reasoning.generate_summary",
        "reasoning.context",
        "text.verbosity",
        "text.format",
    ],
    echoed: &[
        "tools",
        "instructions",
        "tool_choice",
        "text",
        "metadata",
        "user",
        "safety_identifier",
        "prompt_cache_key",
        "client_metadata",
    ],
    reply,
    stream,
    error,
};

fn read_settings(fields: &mut Fields, settings: &mut Settings) {
    read_tool_choice(fields, settings, "tool_choice.name");
    settings.reasoning_effort = fields.take("reasoning.effort");
    settings.response_schema = read_format(fields, "text.format.type", "text.format.schema");
}

fn reply(reply: &Reply) -> Value {
    let (text, request) = (&reply.response.text, &reply.wire.body);
    let mut output =
        Vec::from_iter(items(reply.native).iter().filter(|item| item.is_object()).cloned());
    for message in output.iter_mut().filter(|item| item["type"] == "message") {
        message["role"] = "assistant".into();
        if let Value::String(text) = &message["content"] {
            message["content"] = json!([{"type": "output_text", "text": text}]);
        }
    }
    let part = match reply.stop {
        Stop::Refusal => json!({"type": "refusal", "refusal": text}),
        _ => json!({"type": "output_text", "text": text}),
    };
    reply.follow_text(
        &mut output,
        json!({"type": "message", "role": "assistant", "content": [part]}),
    );
    reply.follow_calls(&mut output, write_call);
    output
        .iter_mut()
        .enumerate()
        .for_each(|(at, item)| complete(item, &format!("{}_{at}", reply.id(""))));

    let cut_by = match reply.stop {
        Stop::Length => Some(
            reply.envelope["incomplete_details"]["reason"]
                .as_str()
                .filter(|reason| *reason != "content_filter")
                .unwrap_or("max_output_tokens"),
        ),
        Stop::Filtered => Some("content_filter"),
        Stop::Refusal if text.is_empty() => Some("content_filter"),
        _ => None,
    };
    let defaults = json!({
        "id": reply.id("resp_"), "created_at": 0, "model": reply.wire.model(), "error": null,
        "parallel_tool_calls": request["parallel_tool_calls"] != false, "tool_choice": "auto", "tools": [],
    });
    let facts = json!({
        "object": "response",
        "status": if cut_by.is_some() { "incomplete" } else { "completed" },
        "output": output,
        "usage": usage(reply.response.usage, ["input_tokens", "output_tokens"]),
    });
    let echoed = SERVER.echoed.iter().filter_map(|name| Some((*name, request.get(name)?.clone())));
    let mut body = layered([reply.body(defaults, facts), echoed.collect()]);
    body["incomplete_details"] = cut_by.map(|reason| json!({"reason": reason})).into();
    body
}

/// Makes `item` say what `call` does. It is empty, or the server's own form of such a call.
fn write_call(item: &mut Value, call: &ToolCall) {
    let (field, input) = match str_of(&item["type"]) {
        "" | "function_call" => ("arguments", arguments_text(call).into()),
        "custom_tool_call" => ("input", call.arg("input").cloned().unwrap_or_default()),
        // One of the vendor's own tools is named by its type.
        _ => {
            let field = ["action", "operation"].into_iter().find(|field| !item[field].is_null());
            item[field.unwrap_or("arguments")] = arguments_object(call);
            item["call_id"] = call.id().into();
            return;
        }
    };
    let facts = json!({"call_id": call.id(), "name": call.name(), field: input});
    *item = layered([json!({"type": "function_call"}), item.take(), facts]);
}

/// Adds what strict clients demand, and some servers leave out.
fn complete(item: &mut Value, id: &str) {
    let defaults = match str_of(&item["type"]) {
        "message" => json!({"id": format!("msg_{id}"), "status": "completed", "content": []}),
        "function_call" => json!({"id": format!("fc_{id}"), "status": "completed"}),
        "reasoning" => json!({"id": format!("rs_{id}"), "summary": []}),
        _ => json!({"id": format!("item_{id}")}),
    };
    fill(item, defaults);
    for part in objects_mut(item.get_mut("content")) {
        if part["type"] == "output_text" || part["type"] == "text" {
            part["type"] = "output_text".into();
            fill(part, json!({"annotations": [], "logprobs": []}));
        }
    }
}

fn stream(_: &WireRequest, body: Value) -> String {
    let mut begun = layered([body.clone(), json!({"status": "in_progress", "output": []})]);
    (begun["usage"], begun["incomplete_details"]) = (Value::Null, Value::Null);
    let mut all = Vec::new();
    let mut send = |name: &str, place: &Value, fields: Value| {
        let head = json!({"type": format!("response.{name}"), "sequence_number": all.len()});
        all.push(layered([head, place.clone(), fields]));
    };
    for name in ["created", "in_progress"] {
        send(name, &Value::Null, json!({"response": begun}));
    }
    for (at, item) in items(&body["output"]).iter().enumerate() {
        stream_item(at, item, &mut send);
    }
    send(str_of(&body["status"]), &Value::Null, json!({"response": body}));
    events(all)
}

fn stream_item(at: usize, item: &Value, send: &mut impl FnMut(&str, &Value, Value)) {
    let kind = str_of(&item["type"]);
    let (outside, inside) =
        (json!({"output_index": at}), json!({"output_index": at, "item_id": item["id"]}));
    let empty = match kind {
        "message" => json!({"status": "in_progress", "content": []}),
        "function_call" => json!({"status": "in_progress", "arguments": ""}),
        "custom_tool_call" => json!({"input": ""}),
        "reasoning" => {
            json!({"summary": [], "content": item["content"].as_array().map(|_| json!([]))})
        }
        _ => Value::Null,
    };
    let is_streamed = !empty.is_null();
    send("output_item.added", &outside, json!({"item": layered([item.clone(), empty])}));
    let lists = [
        ("summary", "summary_index", "reasoning_summary_part"),
        ("content", "content_index", "content_part"),
    ];
    for (list, index, part_event) in lists.into_iter().filter(|_| is_streamed) {
        for (at, part) in items(&item[list]).iter().enumerate() {
            let (event, field) = match str_of(&part["type"]) {
                _ if list == "summary" => ("reasoning_summary_text", "text"),
                _ if kind == "reasoning" => ("reasoning_text", "text"),
                "refusal" => ("refusal", "refusal"),
                _ => ("output_text", "text"),
            };
            let (place, text) =
                (layered([inside.clone(), json!({index: at})]), str_of(&part[field]));
            let annotations = part.get("annotations");
            let mut empty = layered([part.clone(), json!({field: ""})]);
            let mut more = json!({});
            if annotations.is_some() {
                (empty["annotations"], more["logprobs"]) = (json!([]), part["logprobs"].clone());
            }
            send(&format!("{part_event}.added"), &place, json!({"part": empty}));
            send(
                &format!("{event}.delta"),
                &place,
                layered([json!({"delta": text}), more.clone()]),
            );
            for (at, annotation) in annotations.into_iter().flat_map(items).enumerate() {
                send(
                    "output_text.annotation.added",
                    &place,
                    json!({"annotation_index": at, "annotation": annotation}),
                );
            }
            send(&format!("{event}.done"), &place, layered([json!({field: text}), more]));
            send(&format!("{part_event}.done"), &place, json!({"part": part}));
        }
    }
    if let "function_call" | "custom_tool_call" = kind {
        let field = if kind == "function_call" { "arguments" } else { "input" };
        send(&format!("{kind}_{field}.delta"), &inside, json!({"delta": item[field]}));
        send(
            &format!("{kind}_{field}.done"),
            &inside,
            json!({"name": item["name"], field: item[field]}),
        );
    }
    send("output_item.done", &outside, json!({"item": item}));
}

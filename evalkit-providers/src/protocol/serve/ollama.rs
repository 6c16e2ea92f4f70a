//! Ollama's `/api/chat`, from the server's side.

use serde_json::{Value, json};

use super::fields::Fields;
use super::reply::{Reply, layered};
use super::{EPOCH, Server, SettingPaths, WireRequest};
use crate::protocol::arguments::arguments_object;
use crate::protocol::values::items;
use crate::{Settings, Stop};

pub(super) const SERVER: Server = Server {
    history: "messages",
    system: None,
    paths: SettingPaths {
        temperature: &["options.temperature"],
        top_p: &["options.top_p"],
        max_tokens: &["options.num_predict"],
        seed: &["options.seed"],
        stop: &["options.stop"],
        reasoning_effort: &["think"],
        tool_choice: &[],
        parallel_tool_calls: &[],
        response_schema: &["format"],
    },
    read_settings,
    incidental: &["keep_alive"],
    hints: &[
        "think",
        "options.seed",
        // A positive value was read as `max_tokens`. One that remains is negative, and means no
        // limit.
        "options.num_predict",
        "options.num_ctx",
        "options.num_keep",
        "options.num_batch",
        "options.num_gpu",
        "options.num_thread",
        "options.main_gpu",
        "options.use_mmap",
    ],
    echoed: &[],
    reply,
    stream,
    error: |_, message| json!({"error": message}),
};

fn read_settings(fields: &mut Fields, settings: &mut Settings) {
    let off = fields.take_if("think", false).then(|| "none".to_owned());
    settings.reasoning_effort = off.or_else(|| fields.take("think"));
    fields.take_if("format", "");
    let any_json = fields.take_if("format", "json").then(|| json!({"type": "object"}));
    settings.response_schema = any_json.or_else(|| fields.take("format").map(Value::Object));
}

fn reply(reply: &Reply) -> Value {
    let mut message = layered([
        reply.native.clone(),
        json!({"role": "assistant", "content": reply.response.text}),
    ]);
    let mut entries = Vec::from_iter(
        items(&message["tool_calls"]).iter().filter(|call| call.is_object()).cloned(),
    );
    reply.follow_calls(&mut entries, |entry, call| {
        entry["id"] = call.id().into();
        entry["function"] = json!({"name": call.name(), "arguments": arguments_object(call)});
    });
    for (index, entry) in entries.iter_mut().enumerate() {
        *entry = layered([entry.take(), json!({"function": {"index": index}})]);
    }
    if let Some(fields) = message.as_object_mut() {
        fields.shift_remove("tool_calls");
        fields.extend((!entries.is_empty()).then(|| ("tool_calls".to_owned(), entries.into())));
    }
    let facts = json!({
        "message": message,
        "done": true,
        "done_reason": if reply.stop == Stop::Length { "length" } else { "stop" },
        "prompt_eval_count": reply.response.usage.input_tokens,
        "eval_count": reply.response.usage.output_tokens,
    });
    let defaults = json!({
        "model": reply.wire.model(), "created_at": EPOCH,
        "total_duration": 0, "load_duration": 0, "prompt_eval_duration": 0, "eval_duration": 0,
    });
    reply.body(defaults, facts)
}

fn stream(_: &WireRequest, mut last: Value) -> String {
    let message =
        std::mem::replace(&mut last["message"], json!({"role": "assistant", "content": ""}));
    let first = json!({
        "model": last["model"], "created_at": last["created_at"], "message": message,
        "done": false,
    });
    format!("{first}\n{last}\n")
}

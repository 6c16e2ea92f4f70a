//! OpenAI's Chat Completions, and the dialects of the servers that imitate it.

use serde_json::{Value, json};

use super::Exchange;
use super::body::{Body, Function, ToolEntry};
use super::history::{Turn, content};
use super::reply::{Decoded, Draft, lacks, mend_for_replay, openai_usage};
use super::values::{items, str_of};
use crate::{Image, MaxTokensField, ProviderError, ToolChoice};

/// The tools in this protocol's form, which is also Ollama's.
pub(super) fn functions<'a>(exchange: &'a Exchange) -> Vec<ToolEntry<'a>> {
    let declarations = exchange.declarations("parameters").into_iter();
    declarations.map(|function| ToolEntry::Function(Function { function })).collect()
}

/// A choice in the form of both OpenAI protocols, which differ in how they name one tool.
pub(super) fn tool_choice(exchange: &Exchange, named: fn(&str) -> Value) -> Option<Value> {
    exchange.tool_choice().map(|choice| match choice {
        ToolChoice::Auto => "auto".into(),
        ToolChoice::None => "none".into(),
        ToolChoice::Required => "required".into(),
        ToolChoice::Tool(name) => named(&exchange.names.sent(name)),
    })
}

pub(super) fn encode<'a>(exchange: &'a Exchange) -> Body<'a> {
    let settings = &exchange.request.settings;
    let mut body = Body::default();
    body.set("model", exchange.model);
    body.set("messages", messages(exchange));
    body.tools = functions(exchange);
    let named = |name: &str| json!({"type": "function", "function": {"name": name}});
    body.set("tool_choice", tool_choice(exchange, named));
    body.set("parallel_tool_calls", exchange.parallel_tool_calls());
    body.set("temperature", settings.temperature);
    body.set("top_p", settings.top_p);
    let limit = match exchange.dialect.max_tokens_field {
        MaxTokensField::MaxCompletionTokens => "max_completion_tokens",
        MaxTokensField::MaxTokens => "max_tokens",
    };
    body.set(limit, settings.max_tokens);
    body.set("seed", settings.seed);
    body.set("stop", exchange.stop_texts());
    body.set("reasoning_effort", settings.reasoning_effort.as_deref());
    if let Some(schema) = &settings.response_schema {
        body.set("response_format.type", "json_schema");
        body.set("response_format.json_schema", json!({"name": "reply", "schema": schema}));
        let strict = exchange.has_strict_schema().then_some(true);
        body.set("response_format.json_schema.strict", strict);
    }
    body.set("prompt_cache_key", exchange.cache_key());
    body
}

pub(super) fn messages(exchange: &Exchange) -> Vec<Value> {
    let system = exchange.opening().into_iter();
    let mut messages: Vec<_> =
        system.map(|text| json!({"role": "system", "content": text})).collect();
    for turn in exchange.turns() {
        match turn {
            Turn::User { text, images } => {
                messages.push(json!({"role": "user", "content": content(text, &images, "text", image)}));
            }
            Turn::Verbatim(items) => messages.extend_from_slice(items),
            Turn::Native(message) => messages.push(message.clone()),
            Turn::Written { text, calls } if calls.is_empty() => {
                messages.push(json!({"role": "assistant", "content": text}));
            }
            Turn::Written { text, calls } => {
                let calls = calls.iter().map(|call| {
                    let function = json!({"name": call.name, "arguments": call.arguments().to_string()});
                    json!({"id": call.id, "type": "function", "function": function})
                });
                let (calls, text) = (Value::from_iter(calls), (!text.is_empty()).then_some(text));
                messages.push(json!({"role": "assistant", "content": text, "tool_calls": calls}));
            }
            Turn::Results(results) => messages.extend(results.iter().map(|result| {
                let new = || json!({"role": "tool", "tool_call_id": result.id, "content": result.content});
                result.verbatim.cloned().unwrap_or_else(new)
            })),
        }
    }
    messages
}

pub(super) fn image(image: &Image) -> Value {
    json!({"type": "image_url", "image_url": {"url": image.to_url()}})
}

pub(super) fn decode(exchange: &Exchange, body: &mut Value) -> Result<Decoded, ProviderError> {
    let mut draft = Draft::new(exchange);
    let input = ["prompt_tokens", "prompt_tokens_details"];
    draft.usage =
        openai_usage(&body["usage"], [input, ["completion_tokens", "completion_tokens_details"]]);
    let choice = body["choices"].get_mut(0).ok_or_else(|| lacks("choices"))?;
    // OpenRouter's second word is the vendor's own, and often says more.
    let reason =
        ["finish_reason", "native_finish_reason"].map(|name| str_of(&choice[name])).join(" ");
    let reason = reason.trim();
    let Some(mut message) = choice.get_mut("message").map(Value::take).filter(Value::is_object)
    else {
        draft.end(reason, "")?;
        return if draft.is_silent() {
            Err(lacks("choices[0].message"))
        } else {
            Ok(draft.finish(None))
        };
    };
    draft.add_text(&message["content"]);
    for part in items(&message["content"]) {
        match str_of(&part["type"]) {
            "text" | "output_text" => draft.add_text(&part["text"]),
            "refusal" => draft.add_refusal(&part["refusal"]),
            _ => draft.add_text(part),
        }
    }
    draft.add_refusal(&message["refusal"]);
    read_calls(&mut draft, &mut message);
    draft.end(reason, "")?;
    tidy_for_replay(&mut message);
    Ok(draft.finish(Some(message)))
}

/// Reads the calls, and leaves each in a form that servers take back.
fn read_calls(draft: &mut Draft, message: &mut Value) {
    if let Some(function) = message.get_mut("function_call").map(Value::take)
        && !str_of(&function["name"]).is_empty()
        && message["tool_calls"].as_array().map_or(message["tool_calls"].is_null(), Vec::is_empty)
    {
        message["tool_calls"] = json!([{"function": function}]);
    }
    for entry in call_entries(message) {
        let (kind, call) = if entry["function"].is_object() {
            let function = &entry["function"];
            let call = draft.add_call(&entry["id"], &function["name"], &function["arguments"]);
            mend_for_replay(&mut entry["function"], call);
            ("function", call)
        } else {
            let custom = &entry["custom"];
            ("custom", draft.add_custom_call(&entry["id"], &custom["name"], &custom["input"]))
        };
        if entry["id"] != call.id() || entry["type"] != kind {
            entry["id"] = call.id().into();
            entry["type"] = kind.into();
        }
    }
}

/// The entries of `tool_calls`, each with a `function` or a `custom` object. One in an unknown
/// form becomes a nameless, unparsable call: dropping it would pass for calling nothing.
pub(super) fn call_entries(message: &mut Value) -> impl Iterator<Item = &mut Value> {
    let calls = message.get_mut("tool_calls").filter(|calls| !calls.is_null() && **calls != "");
    let entries = calls.and_then(|calls| {
        if !calls.is_array() {
            *calls = vec![calls.take()].into();
        }
        calls.as_array_mut()
    });
    entries.into_iter().flatten().filter(|entry| !entry.is_null()).map(|entry| {
        if entry["function"].is_object() || entry["custom"].is_object() {
            return entry;
        }
        let function = match &entry["name"] {
            Value::String(name) => json!({"name": name, "arguments": entry["arguments"]}),
            _ => json!({"name": "", "arguments": format!("unreadable call: {entry}")}),
        };
        *entry = json!({"id": entry["id"], "function": function});
        entry
    })
}

/// Servers refuse some of their own placeholders, such as an empty list of calls.
fn tidy_for_replay(message: &mut Value) {
    let Some(fields) = message.as_object_mut() else { return };
    let is_placeholder =
        |value: &Value| value.is_null() || value.as_array().is_some_and(Vec::is_empty);
    fields.retain(|name, value| name == "content" || !is_placeholder(value));
    if !fields.contains_key("role") {
        fields.insert("role".into(), "assistant".into());
    }
    if !fields.contains_key("tool_calls") && fields.get("content").is_none_or(Value::is_null) {
        fields.insert("content".into(), "".into());
    }
}

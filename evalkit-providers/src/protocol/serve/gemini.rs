//! Google's `generateContent`, from the server's side.

use serde_json::{Value, json};

use super::fields::Fields;
use super::reply::{Reply, events, layered};
use super::tools::json_schema;
use super::{Server, SettingPaths};
use crate::protocol::arguments::arguments_object;
use crate::protocol::values::{count, items};
use crate::{Settings, Stop, ToolChoice};

pub(super) const SERVER: Server = Server {
    history: "contents",
    system: Some("systemInstruction"),
    paths: SettingPaths {
        temperature: &["generationConfig.temperature"],
        top_p: &["generationConfig.topP"],
        max_tokens: &["generationConfig.maxOutputTokens"],
        seed: &["generationConfig.seed"],
        stop: &["generationConfig.stopSequences"],
        reasoning_effort: &[LEVEL, BUDGET],
        tool_choice: &["toolConfig.functionCallingConfig"],
        parallel_tool_calls: &[],
        response_schema: &[JSON_SCHEMA, SCHEMA, MEDIA_TYPE],
    },
    read_settings,
    incidental: &["labels", "store"],
    hints: &[
        "safetySettings",
        "serviceTier",
        "generationConfig.thinkingConfig",
        "generationConfig.mediaResolution",
        "toolConfig.includeServerSideToolInvocations",
    ],
    echoed: &[],
    reply,
    // Each event is a whole reply, so one will do.
    stream: |_, body| events([body]),
    error,
};

const LEVEL: &str = "generationConfig.thinkingConfig.thinkingLevel";
const BUDGET: &str = "generationConfig.thinkingConfig.thinkingBudget";
const JSON_SCHEMA: &str = "generationConfig.responseJsonSchema";
const SCHEMA: &str = "generationConfig.responseSchema";
const MEDIA_TYPE: &str = "generationConfig.responseMimeType";

fn read_settings(fields: &mut Fields, settings: &mut Settings) {
    let [mode, allowed] = ["mode", "allowedFunctionNames"]
        .map(|field| format!("toolConfig.functionCallingConfig.{field}"));
    let modes = [
        ("auto", ToolChoice::Auto),
        ("validated", ToolChoice::Auto),
        ("none", ToolChoice::None),
        ("any", ToolChoice::Required),
    ];
    settings.tool_choice = fields.take_word(&mode, modes);
    if settings.tool_choice == Some(ToolChoice::Required)
        && let Some([name]) = fields.take::<[String; 1]>(&allowed)
    {
        settings.tool_choice = Some(ToolChoice::Tool(name));
    }
    let off = fields.take_if(BUDGET, 0).then(|| "none".to_owned());
    settings.reasoning_effort =
        off.or_else(|| fields.take(LEVEL).map(|level: String| level.to_lowercase()));
    fields.take_if(MEDIA_TYPE, "text/plain");
    let any_json =
        fields.take_if(MEDIA_TYPE, "application/json").then(|| json!({"type": "object"}));
    let schema =
        fields.take(JSON_SCHEMA).or_else(|| fields.take(SCHEMA).map(|given| json_schema(&given)));
    settings.response_schema = schema.or(any_json);
    fields.take_if("generationConfig.candidateCount", 1);
    fields.take_if("generationConfig.responseModalities", json!(["TEXT"]));
}

fn reply(reply: &Reply) -> Value {
    let mut parts = items(&reply.native["parts"]).to_vec();
    reply.follow_text(&mut parts, json!({"text": reply.response.text}));
    reply.follow_calls(&mut parts, |part, call| {
        part["functionCall"] =
            json!({"id": call.id(), "name": call.name(), "args": arguments_object(call)});
    });
    // The protocol has a reason of its own for a call that the server rejected.
    parts.retain(|part| part["functionCall"]["name"] != "");
    let rejected = reply.calls.iter().find(|call| call.name().is_empty());
    let reason = match reply.stop {
        Stop::Length => "MAX_TOKENS",
        Stop::Refusal | Stop::Filtered => "SAFETY",
        _ if rejected.is_some() => "MALFORMED_FUNCTION_CALL",
        Stop::End | Stop::ToolCalls => "STOP",
    };
    let is_blocked = reason == "SAFETY"
        && parts.is_empty()
        && reply.envelope["promptFeedback"]["blockReason"].is_string();
    if parts.is_empty() {
        parts.push(json!({"text": ""}));
    }
    let mut candidates = items(&reply.envelope["candidates"]).iter().cloned();
    let own = candidates.next().unwrap_or_default();
    let reason = reply.reason(&own["finishReason"], reason);
    let facts =
        json!({"content": {"role": "model", "parts": parts}, "finishReason": reason, "index": 0});
    let mut first = layered([own, facts]);
    if let Some(call) = rejected {
        first["finishMessage"] = call.unparsable().into();
    }
    let usage = reply.response.usage;
    let of_tools = count(&reply.envelope["usageMetadata"]["toolUsePromptTokenCount"]);
    let mut facts = json!({"usageMetadata": {
        "promptTokenCount": usage.input_tokens.saturating_sub(of_tools),
        "cachedContentTokenCount": usage.cached_tokens,
        "candidatesTokenCount": usage.output_tokens.saturating_sub(usage.reasoning_tokens),
        "thoughtsTokenCount": usage.reasoning_tokens,
        "totalTokenCount": usage.input_tokens.saturating_add(usage.output_tokens),
    }});
    if !is_blocked {
        facts["candidates"] = [first].into_iter().chain(candidates).collect();
    }
    reply.body(json!({"responseId": reply.id(""), "modelVersion": reply.wire.model()}), facts)
}

fn error(code: u16, message: &str) -> Value {
    let status = match code {
        401 => "UNAUTHENTICATED",
        403 => "PERMISSION_DENIED",
        404 => "NOT_FOUND",
        429 => "RESOURCE_EXHAUSTED",
        502 | 503 => "UNAVAILABLE",
        504 => "DEADLINE_EXCEEDED",
        500.. => "INTERNAL",
        _ => "INVALID_ARGUMENT",
    };
    json!({"error": {"code": code, "message": message, "status": status}})
}

//! Google's `generateContent`.

use serde_json::{Value, json};

use super::Exchange;
use super::body::{Body, ToolEntry};
use super::history::{ToolResult, Turn};
use super::reply::{Decoded, Draft, lacks};
use super::values::{count, items, str_of};
use crate::{Image, ProviderError, Stop, ToolChoice, ToolSpec, Usage};

pub(super) fn encode<'a>(exchange: &'a Exchange) -> Body<'a> {
    let settings = &exchange.request.settings;
    let mut body = Body::default();
    let system = exchange.system.as_deref().filter(|text| !text.is_empty());
    body.set("systemInstruction.parts", system.map(|text| json!([{"text": text}])));
    body.set("contents", contents(exchange));
    if !exchange.request.tools.is_empty() {
        // `parameters` would take only a subset of JSON Schema.
        let function_declarations = exchange.declarations("parametersJsonSchema");
        body.tools = vec![ToolEntry::Group { function_declarations }];
    }
    // The protocol holds all calls to their schemas or none, and it does so for a forced call anyway.
    let tools = &exchange.request.tools;
    let is_strict = !tools.is_empty() && tools.iter().all(ToolSpec::is_strict);
    let choice = exchange.tool_choice().or(is_strict.then_some(&ToolChoice::Auto));
    let choice = choice.map(|choice| match choice {
        ToolChoice::Auto if is_strict => json!({"mode": "VALIDATED"}),
        ToolChoice::Auto => json!({"mode": "AUTO"}),
        ToolChoice::None => json!({"mode": "NONE"}),
        ToolChoice::Required => json!({"mode": "ANY"}),
        ToolChoice::Tool(name) => {
            json!({"mode": "ANY", "allowedFunctionNames": [exchange.names.sent(name)]})
        }
    });
    body.set("toolConfig.functionCallingConfig", choice);
    body.set("generationConfig.temperature", settings.temperature);
    body.set("generationConfig.topP", settings.top_p);
    body.set("generationConfig.maxOutputTokens", settings.max_tokens);
    body.set("generationConfig.seed", settings.seed);
    body.set("generationConfig.stopSequences", exchange.stop_texts());
    let thinking = settings.reasoning_effort.as_deref().map(|effort| match effort.parse::<i32>() {
        Ok(tokens) => json!({"thinkingBudget": tokens}),
        Err(_) if effort == "none" => json!({"thinkingBudget": 0}),
        Err(_) => json!({"thinkingLevel": effort.to_uppercase()}),
    });
    body.set("generationConfig.thinkingConfig", thinking);
    if let Some(schema) = &settings.response_schema {
        body.set("generationConfig.responseMimeType", "application/json");
        body.set("generationConfig.responseJsonSchema", schema.clone());
    }
    body
}

pub(super) fn contents(exchange: &Exchange) -> Vec<Value> {
    let mut contents = Vec::new();
    let said = |role: &str, parts: Value| json!({"role": role, "parts": parts});
    for turn in exchange.turns() {
        let content = match turn {
            Turn::Verbatim(items) => {
                contents.extend_from_slice(items);
                continue;
            }
            Turn::User { text, images } => {
                let text = (!text.is_empty() || images.is_empty()).then(|| json!({"text": text}));
                said("user", text.into_iter().chain(images.into_iter().map(image)).collect())
            }
            Turn::Native(content) => content.clone(),
            Turn::Written { text, calls } => {
                let text = (!text.is_empty()).then(|| json!({"text": text}));
                let calls = calls.iter().enumerate().map(|(at, call)| {
                    let mut part =
                        json!({"functionCall": {"name": call.name, "args": call.arguments()}});
                    // The server refuses a turn whose first call it did not sign, unless told this.
                    if at == 0 {
                        part["thoughtSignature"] = "skip_thought_signature_validator".into();
                    }
                    part
                });
                said("model", text.into_iter().chain(calls).collect())
            }
            Turn::Results(results) => said("user", results.iter().map(function_response).collect()),
        };
        if !items(&content["parts"]).is_empty() {
            contents.push(content);
        }
    }
    contents
}

fn function_response(result: &ToolResult) -> Value {
    if let Some(part) = result.verbatim {
        return part.clone();
    }
    let field = if result.is_error { "error" } else { "output" };
    let mut response = json!({"name": result.name, "response": {field: result.content}});
    if !result.id.is_empty() {
        response["id"] = result.id.as_ref().into();
    }
    json!({"functionResponse": response})
}

fn image(image: &Image) -> Value {
    match image.url() {
        // The server wants a type, and a link gives only its ending to go by.
        Some(url) => {
            let ending = url
                .split(['?', '#'])
                .next()
                .and_then(|reason| reason.rsplit('.').next())
                .unwrap_or_default();
            let known = ["png", "webp", "gif", "heic"]
                .into_iter()
                .find(|word| word.eq_ignore_ascii_case(ending));
            json!({"fileData": {"fileUri": url, "mimeType": format!("image/{}", known.unwrap_or("jpeg"))}})
        }
        None => json!({"inlineData": {"mimeType": image.media_type(), "data": image.base64()}}),
    }
}

pub(super) fn decode(exchange: &Exchange, body: &mut Value) -> Result<Decoded, ProviderError> {
    let mut draft = Draft::new(exchange);
    draft.usage = usage(&body["usageMetadata"]);
    if !str_of(&body["promptFeedback"]["blockReason"]).is_empty() {
        draft.ending = Stop::Filtered;
        return Ok(draft.finish(None));
    }
    let candidate = body["candidates"].get_mut(0).ok_or_else(|| lacks("candidates"))?;
    let content = candidate.get_mut("content").map(Value::take).filter(Value::is_object);
    let parts = content.as_ref().map_or(&[][..], |content| items(&content["parts"]));
    for part in parts.iter().filter(|part| part["thought"] != true || part["text"].is_null()) {
        draft.add_text(&part["text"]);
        if let call @ Value::Object(_) = &part["functionCall"] {
            draft.add_call(&call["id"], &call["name"], &call["args"]);
        }
    }
    let reason = str_of(&candidate["finishReason"]);
    let continuation = candidate["continuationToken"].as_str().map(str::to_owned);
    let continuation = continuation.filter(|_| reason == "CONTINUATION");
    draft.end(reason, str_of(&candidate["finishMessage"]))?;
    let native = content.map(|mut content| {
        content["role"] = "model".into();
        content
    });
    Ok(Decoded { is_paused: continuation.is_some(), continuation, ..draft.finish(native) })
}

fn usage(usage: &Value) -> Usage {
    let sum = |one: &str, other: &str| count(&usage[one]).saturating_add(count(&usage[other]));
    Usage {
        cached_tokens: count(&usage["cachedContentTokenCount"]),
        reasoning_tokens: count(&usage["thoughtsTokenCount"]),
        ..Usage::new(
            sum("promptTokenCount", "toolUsePromptTokenCount"),
            sum("candidatesTokenCount", "thoughtsTokenCount"),
        )
    }
}

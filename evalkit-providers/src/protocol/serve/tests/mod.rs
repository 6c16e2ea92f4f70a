//! Scripted agents on one side and scripted servers on the other, with no socket between them.

mod conversations;
mod edits;
mod error_codes;
mod interactions;
mod invented;
mod long_integers;
mod mutated;
mod requests;
mod round_trips;
mod routes;
mod streams;
mod tool_lists;
mod translations;

use http::HeaderMap;
use serde_json::{Value, json};

use super::{HttpAnswer, Session};
use crate::Protocol::{self, Anthropic, Gemini, Ollama, OpenAiChat, OpenAiResponses};
use crate::protocol::{Dialect, Exchange, HttpReply, Translation};
use crate::{Image, Message, ProviderError, Request, Response, ToolCall, ToolSpec, Usage};

const PROTOCOLS: [Protocol; 5] = [OpenAiChat, OpenAiResponses, Anthropic, Ollama, Gemini];

fn path(protocol: Protocol) -> &'static str {
    match protocol {
        OpenAiChat => "/v1/chat/completions",
        OpenAiResponses => "/v1/responses",
        Anthropic => "/v1/messages?beta=true",
        Ollama => "/api/chat",
        Gemini => "/v1beta/models/own:generateContent",
    }
}

fn head(method: &str, path: &str, headers: &[(&str, &str)]) -> http::request::Parts {
    let request = http::Request::builder().method(method).uri(format!("/t/5ec2e7{path}"));
    let request =
        headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
    request.body(()).unwrap().into_parts().0
}

fn json_of(answer: &HttpAnswer) -> Value {
    serde_json::from_slice(answer.body()).unwrap()
}

fn post(session: &mut Session, path: &str, body: &Value) -> Result<Request, (u16, Value)> {
    let read = session.read(&head("POST", path, &[]), body.to_string().as_bytes());
    read.map_err(|answer| (answer.status().as_u16(), json_of(&answer)))
}

fn read(protocol: Protocol, body: &Value) -> Request {
    post(&mut Session::default(), path(protocol), body).unwrap()
}

/// The body that a provider is sent, or that an agent with this neutral request sends.
fn sent(protocol: Protocol, request: &Request) -> Result<Value, ProviderError> {
    let dialect = Dialect::default();
    let translation = Translation::new(protocol, &dialect, request)?;
    let exchange = Exchange::new(protocol, &dialect, "m", &translation.request);
    Ok(serde_json::from_slice(&exchange.encode()).unwrap())
}

fn decode(protocol: Protocol, request: &Request, body: &Value) -> Result<Response, ProviderError> {
    let reply = HttpReply { status: 200, headers: &HeaderMap::new(), body: &body.to_string() };
    Ok(Exchange::new(protocol, &Dialect::default(), "m", request).decode(&reply)?.response)
}

fn image() -> Image {
    Image::from_bytes("image/png", b"\x89PNG scripted")
}

fn question() -> Request {
    let tool = |name| {
        ToolSpec::new(
            name,
            "Does it.",
            json!({"type": "object", "properties": {"x": {"type": "integer"}}}),
        )
    };
    let mut request = Request::new([Message::user("Hi")]);
    (request.system, request.tools) = (Some("Be brief.".into()), vec![tool("a"), tool("b")]);
    request.settings.max_tokens = Some(100);
    request
}

fn two_calls() -> Response {
    let calls = [("a", 1), ("b", 2)]
        .map(|(name, x)| ToolCall::new(name, json!({"x": x})).with_id(format!("id_{name}")));
    let usage = Usage { cached_tokens: 3, reasoning_tokens: 2, ..Usage::new(10, 5) };
    Response { text: "Looking.".into(), usage, ..Response::calls(calls) }
}

/// A scripted server's form of [`two_calls`], with signed reasoning and a field that nobody knows.
fn signed_reply(protocol: Protocol) -> Value {
    let each = |call: fn(String, &str, Value) -> Value| {
        [("a", 1), ("b", 2)].map(|(name, x)| call(format!("id_{name}"), name, json!({"x": x})))
    };
    let mut reply = match protocol {
        OpenAiChat => {
            let calls = each(|id, name, x| {
                json!({
                    "id": id, "type": "function",
                    "function": {"name": name, "arguments": format!("{x:#}")},
                })
            });
            let message = json!({
                "role": "assistant", "content": "Looking.", "reasoning_content": "SIGNED",
                "tool_calls": calls,
            });
            json!({"id": "theirs", "choices": [{"message": message, "finish_reason": "tool_calls"}]})
        }
        OpenAiResponses => {
            let [a, b] = each(|id, name, x| {
                json!({
                    "type": "function_call", "id": format!("fc_{name}"), "call_id": id,
                    "name": name, "arguments": x.to_string(),
                })
            });
            let thought = json!({
                "type": "reasoning", "id": "rs_1",
                "summary": [{"type": "summary_text", "text": "Hm."}],
                "encrypted_content": "SIGNED",
            });
            let said = json!({
                "type": "message", "id": "msg_1", "role": "assistant",
                "content": [{"type": "output_text", "text": "Looking."}],
            });
            json!({
                "id": "theirs", "status": "completed", "output": [thought, said, a, b],
                "instructions": "Be brief.",
            })
        }
        Anthropic => {
            let [a, b] =
                each(|id, name, x| json!({"type": "tool_use", "id": id, "name": name, "input": x}));
            let thought = json!({"type": "thinking", "thinking": "Hm.", "signature": "SIGNED"});
            json!({
                "id": "theirs", "content": [thought, {"type": "text", "text": "Looking."}, a, b],
                "stop_reason": "tool_use",
            })
        }
        Ollama => {
            let calls = each(|_, name, x| json!({"function": {"name": name, "arguments": x}}));
            json!({
                "message": {"role": "assistant", "content": "Looking.", "thinking": "SIGNED", "tool_calls": calls},
                "done": true,
            })
        }
        Gemini => {
            let [mut a, b] = each(|_, name, x| json!({"functionCall": {"name": name, "args": x}}));
            a["thoughtSignature"] = "SIGNED".into();
            json!({"candidates": [{"content": {"parts": [{"text": "Hm.", "thought": true}, {"text": "Looking."}, a, b]}, "finishReason": "STOP"}]})
        }
    };
    reply["novel"] = "UNKNOWN".into();
    reply
}

/// [`question`] after `response`, with a result for each call.
fn follow_up(response: &Response) -> Request {
    let mut request = question();
    request.messages.push(response.to_message());
    let results = response
        .tool_calls
        .iter()
        .map(|call| Message::tool_result(call, Ok(format!("ran {}", call.name()))));
    request.messages.extend(results);
    request
}

/// Messages without ids and native turns, which not every protocol has.
fn outline(messages: &[Message]) -> Vec<Message> {
    let mut messages = messages.to_vec();
    for message in &mut messages {
        match message {
            Message::Assistant { tool_calls, native, .. } => {
                (*tool_calls, *native) =
                    (tool_calls.drain(..).map(|call| call.with_id("")).collect(), None);
            }
            Message::Tool { call_id, .. } => call_id.clear(),
            _ => {}
        }
    }
    messages
}

mod errors;
mod forms;
mod history;
mod replies;
mod requests;
mod unlisted;

use http::header::{HeaderMap, HeaderName};
use serde_json::{Value, json};

use super::{Dialect, Exchange, HttpReply};
use crate::Protocol::{self, Anthropic, Gemini, Ollama, OpenAiChat, OpenAiResponses};
use crate::{Message, ProviderError, Request, Response, ToolSpec};

const PROTOCOLS: [Protocol; 5] = [OpenAiChat, OpenAiResponses, Anthropic, Ollama, Gemini];

fn lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn fixtures() -> Vec<Value> {
    lines(include_str!("../../../tests/data/replies.jsonl"))
}

fn fixture(id: &str) -> Value {
    fixtures().into_iter().find(|fixture| fixture["id"] == id).unwrap()
}

fn protocol_of(fixture: &Value) -> Protocol {
    serde_json::from_value(fixture["protocol"].clone()).unwrap_or(OpenAiChat)
}

fn question() -> Request {
    Request::new([Message::user("Hi")])
}

fn tool(name: &str) -> ToolSpec {
    ToolSpec::new(name, "Does it.", json!({"type": "object"}))
}

fn encode_in(dialect: &Dialect, protocol: Protocol, request: &Request) -> Value {
    serde_json::from_slice(&Exchange::new(protocol, dialect, "m", request).encode()).unwrap()
}

fn encode(protocol: Protocol, request: &Request) -> Value {
    encode_in(&Dialect::default(), protocol, request)
}

/// `reply` has a `body`, and may have a `status` and `headers`.
fn decode(protocol: Protocol, request: &Request, reply: &Value) -> Result<Response, ProviderError> {
    let headers: HeaderMap = (reply["headers"].as_object().into_iter().flatten())
        .map(|(name, value)| {
            (HeaderName::try_from(name).unwrap(), value.as_str().unwrap().try_into().unwrap())
        })
        .collect();
    let body = reply["body"].as_str().map_or_else(|| reply["body"].to_string(), str::to_owned);
    let status = reply["status"].as_u64().unwrap_or(200) as u16;
    let reply = HttpReply { status, headers: &headers, body: &body };
    Ok(Exchange::new(protocol, &Dialect::default(), "m", request).decode(&reply)?.response)
}

fn decode_fixture(id: &str) -> Result<Response, ProviderError> {
    let fixture = fixture(id);
    decode(protocol_of(&fixture), &question(), &fixture)
}

/// A response in the form of a fixture's `expect`.
fn outline(response: &Response) -> Value {
    let calls = response.tool_calls.iter().map(|call| call.clone().with_id(""));
    json!({"text": response.text, "tool_calls": Vec::from_iter(calls), "stop": response.stop})
}

/// The request that follows `response`, with the result `r0`, `r1`, ... for each of its calls.
fn follow_up(response: &Response) -> Request {
    let mut request = question();
    request.messages.push(response.to_message());
    for (index, call) in response.tool_calls.iter().enumerate() {
        request.messages.push(Message::tool_result(call, Ok(format!("r{index}"))));
    }
    request
}

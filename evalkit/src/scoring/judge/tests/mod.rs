//! Every model here is scripted.

mod each_call;
mod prompts;
mod verdicts;

use evalkit_providers::{Request, Response};

use crate::agent::tests::{Requests, scripted};
use crate::prelude::*;
use crate::support::lock;

fn ruling(verdict: &str) -> Response {
    Response::text(json!({"reason": "Because.", "verdict": verdict}).to_string())
}

/// The text of each request's one message.
fn asked(requests: &Requests) -> Vec<String> {
    let text = |request: &Request| Prompt::from(request.messages.clone()).to_string();
    lock(requests).iter().map(text).collect()
}

fn trace(steps: impl IntoIterator<Item = serde_json::Value>) -> Trace {
    serde_json::from_value(json!({"steps": Vec::from_iter(steps)})).unwrap()
}

fn says(role: &str, text: &str) -> serde_json::Value {
    json!({"message": {"role": role, "text": text}})
}

/// A call of `find` for one order.
fn finds(order: &str, status: &str, result: &str) -> serde_json::Value {
    let call = json!({"id": "call-1", "name": "find", "arguments": {"order_id": order}});
    let result = Some(result).filter(|result| !result.is_empty());
    json!({"tool": {"call": call, "status": status, "result": result}, "start_ms": 7.0})
}

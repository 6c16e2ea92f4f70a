//! Every model here is scripted.

mod agents;
mod simulation;
mod tool_loop;

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};

use evalkit_providers::{Request, Response, Scripted};

use crate::context::Invocation;
use crate::prelude::*;
use crate::support::lock;

pub(crate) type Requests = Arc<Mutex<Vec<Request>>>;

/// A context whose model gives these responses, and the requests that it was sent.
pub(crate) fn scripted(responses: impl IntoIterator<Item = Response>) -> (Context, Requests) {
    let requests = Requests::default();
    let (seen, responses) = (Arc::clone(&requests), Vec::from_iter(responses));
    let provider = Scripted::from_fn(move |request| {
        let mut seen = lock(&seen);
        seen.push(request.clone());
        let outage = || {
            evalkit_providers::ProviderError::new(evalkit_providers::ErrorKind::Transient, "down")
        };
        responses.get(seen.len() - 1).cloned().ok_or_else(outage)
    });
    (Context::with_provider(provider, "scripted"), requests)
}

fn refund_call(amount: i64) -> ToolCall {
    ToolCall::new("refund", json!({"amount": amount})).with_id("c1")
}

fn asks_refund(amount: i64) -> Response {
    Response::calls([refund_call(amount)])
}

#[derive(Default)]
struct Refunds(AtomicU32);

fn refunds(cx: &Context) -> u32 {
    cx.state::<Refunds>().0.load(Ordering::SeqCst)
}

/// Fails for 0, panics for a negative amount, and otherwise counts itself.
fn refund() -> Tool {
    let schema = json!({"properties": {"amount": {"type": "integer"}}, "required": ["amount"]});
    Tool::new("refund", "", schema).fake(async |cx, arguments| {
        let amount = arguments["amount"].as_i64().unwrap();
        assert!(amount >= 0, "negative");
        if amount == 0 {
            return Err("nothing to pay".into());
        }
        tokio::task::yield_now().await;
        cx.state::<Refunds>().0.fetch_add(1, Ordering::SeqCst);
        Ok(json!({"paid": amount}))
    })
}

/// Each of the agent's own calls as `name:status`.
fn calls(trace: &Trace) -> Vec<String> {
    trace.tool_uses().map(|tool| format!("{}:{}", tool.call.name(), tool.status.as_str())).collect()
}

fn said(trace: &Trace) -> Vec<&str> {
    trace.messages().map(|said| said.text.as_str()).collect()
}

fn invocation(cx: &Context) -> Option<Invocation> {
    lock(&cx.trial.notes).invocation.clone()
}

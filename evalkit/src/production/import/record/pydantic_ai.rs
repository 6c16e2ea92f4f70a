//! What pydantic-ai's messages need beyond being read one by one.

use evalkit_providers::Usage;
use evalkit_providers::conversation::first;
use serde_json::{Value, json};

use crate::trace::{ModelCall, logged};

/// The messages with one speaker each, since a request may hold the instructions, the system prompt
/// and the user's words at once. `None` if no message is such a request.
pub(super) fn one_speaker_each(messages: &[Value]) -> Option<Vec<Value>> {
    messages.iter().find(|message| parts_of(message, "request").is_some())?;
    let (mut separated, mut in_force) = (Vec::new(), None);
    for message in messages {
        let Some(parts) = parts_of(message, "request") else {
            separated.push(message.clone());
            continue;
        };
        // Every request repeats the instructions.
        let instructions = message["instructions"].as_str();
        if instructions.is_some() && instructions != in_force {
            separated.push(json!({"role": "system", "content": instructions}));
            in_force = instructions;
        }
        separated.extend(parts.iter().map(|part| json!({"kind": "request", "parts": [part]})));
    }
    Some(separated)
}

/// The one model call that stands for all the responses, each of which has its own usage.
pub(super) fn model_call(messages: &[Value]) -> Option<ModelCall> {
    let responses = || messages.iter().filter(|message| parts_of(message, "response").is_some());
    let last = responses().next_back()?;
    let mut total = usage(&last["usage"]);
    responses().rev().skip(1).for_each(|response| total += usage(&response["usage"]));
    Some(ModelCall {
        usage: total,
        name: last["model_name"].as_str().unwrap_or_default().to_owned(),
        stop: last["finish_reason"].as_str().and_then(logged::stop),
        error: match (last["state"].as_str(), last["finish_reason"].as_str()) {
            (_, Some("error")) => Some("the response ended with an error".to_owned()),
            (None | Some("complete"), _) => None,
            (Some(_), _) => Some("the response is not complete".to_owned()),
        },
        ..ModelCall::default()
    })
}

fn parts_of<'a>(message: &'a Value, kind: &str) -> Option<&'a Vec<Value>> {
    message["parts"].as_array().filter(|_| message["kind"] == kind)
}

fn usage(counts: &Value) -> Usage {
    let count = |keys: &[&str]| first(counts, keys).and_then(logged::number).unwrap_or(0.0) as u64;
    let mut usage = Usage::new(
        count(&["input_tokens", "request_tokens"]),
        count(&["output_tokens", "response_tokens"]),
    );
    usage.cached_tokens = count(&["cache_read_tokens"]);
    usage.cache_write_tokens = count(&["cache_write_tokens"]);
    usage.reasoning_tokens = count(&["output_reasoning_tokens"]);
    usage.cost = logged::number(&counts["cost"]);
    usage
}

//! What a record says of the model's call: its name, its usage, and why it stopped or failed.

use std::ptr;

use evalkit_providers::Usage;
use evalkit_providers::conversation::{first, is_raised};
use serde_json::Value;

use super::exchange::Exchange;
use crate::trace::{ModelCall, logged};

/// The one model call that stands for a logged `usage` or finish reason.
pub(super) fn of(exchange: &Exchange) -> Option<ModelCall> {
    let mut from_the_inside = exchange.responses.iter().rev();
    from_the_inside.find_map(|response| stated_in(response, exchange))
}

fn stated_in(response: &Value, exchange: &Exchange) -> Option<ModelCall> {
    let request = exchange.request;
    let reasons = [
        &response["choices"][0]["finish_reason"],
        &response["stop_reason"],
        &response["stopReason"],
        &response["finishReason"],
        &response["candidates"][0]["finishReason"],
        &response["done_reason"],
        &response["incomplete_details"]["reason"],
    ];
    let reason = reasons.into_iter().find_map(Value::as_str);
    // A conversation's own `error` field is an attribute; a response's is the model's failure.
    let is_response = ptr::eq(response, exchange.response()) && !ptr::eq(response, request)
        || response["object"] == "response";
    let error = Some(&response["error"]).filter(|error| is_response && is_raised(error));
    let error = error.map(|error| {
        let message = error["message"].as_str().or(error.as_str());
        message.map_or_else(|| error.to_string(), str::to_owned)
    });
    let counts = &response["usage"];
    if reason.is_none() && error.is_none() && !counts.is_object() {
        return None;
    }
    let count = |keys: &[&str]| first(counts, keys).and_then(logged::number).unwrap_or(0.0) as u64;
    let mut usage = Usage::default();
    // Anthropic counts cached tokens apart from the rest of the input.
    usage.cached_tokens = count(&["cache_read_input_tokens"]);
    usage.cache_write_tokens = count(&["cache_creation_input_tokens"]);
    usage.input_tokens = count(&["input_tokens", "prompt_tokens", "inputTokens"])
        .saturating_add(usage.cached_tokens)
        .saturating_add(usage.cache_write_tokens);
    usage.output_tokens = count(&["output_tokens", "completion_tokens", "outputTokens"]);
    usage.cost = logged::number(&counts["cost"]);
    let name = response["model"].as_str().or(request["model"].as_str()).unwrap_or_default();
    let stop = reason.and_then(logged::stop);
    Some(ModelCall { name: name.to_owned(), stop, usage, error, ..ModelCall::default() })
}

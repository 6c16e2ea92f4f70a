//! A provider's error code, in the place and the words in which the agent's client looks for it.

use serde_json::json;

use super::route::Api;
use super::{HttpAnswer, failure};
use crate::Protocol::{self, Anthropic, Gemini, Ollama, OpenAiChat, OpenAiResponses};
use crate::{ProviderError, Request};

/// An error in the protocol of `request`, which its client is told not to retry.
pub fn coded_error(
    request: &Request,
    status: u16,
    code: Option<&str>,
    message: &str,
) -> HttpAnswer {
    let Some(wire) = &request.wire else { return super::error(status, message) };
    let message = match code {
        Some(ProviderError::CONTEXT_OVERFLOW) => {
            format!("{} ({message})", words_for_an_overflow(wire.protocol))
        }
        _ => message.to_owned(),
    };
    let mut body = (wire.protocol.server().error)(status, &message);
    let error = &mut body["error"];
    match (wire.protocol, code) {
        // Unlike the rest of Google's API, Interactions has a word for its code.
        _ if matches!(wire.route.api, Api::Interactions(_)) => {
            let general = error["status"].as_str().unwrap_or_default().to_lowercase();
            error["code"] = code.map_or(general, str::to_owned).into();
        }
        (_, None) | (Ollama, _) => {}
        (OpenAiChat | OpenAiResponses, Some(code)) => error["code"] = code.into(),
        (Anthropic, Some(code)) => error["details"] = json!({"error_code": code}),
        (Gemini, Some(code)) => {
            let kind = "type.googleapis.com/google.rpc.ErrorInfo";
            error["details"] = json!([{"@type": kind, "reason": code}]);
        }
    }
    failure(status, &body)
}

/// Each vendor's own wording for a context overflow. Frameworks detect an overflow by matching
/// these words, because only OpenAI has an error code for it, and LiteLLM ignores even that.
fn words_for_an_overflow(protocol: Protocol) -> &'static str {
    match protocol {
        OpenAiChat | OpenAiResponses => {
            "This model's maximum context length is too small: your input exceeds the context window"
        }
        Anthropic => "prompt is too long",
        Gemini => "The input token count exceeds the maximum number of tokens allowed",
        Ollama => "the input length exceeds the context length",
    }
}

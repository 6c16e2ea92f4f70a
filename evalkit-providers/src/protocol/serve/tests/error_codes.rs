//! A provider's error code, from each server's dialect to each agent's.

use super::super::coded_error;
use super::*;
use crate::ErrorKind;

fn error_from(protocol: Protocol, status: u16, body: &Value) -> ProviderError {
    let reply = HttpReply { status, headers: &HeaderMap::new(), body: &body.to_string() };
    let decoded = Exchange::new(protocol, &Dialect::default(), "m", &question()).decode(&reply);
    decoded.map(drop).unwrap_err()
}

fn request_in(protocol: Protocol) -> Request {
    read(protocol, &sent(protocol, &question()).unwrap())
}

#[test]
fn each_server_s_overflow_has_one_code_and_is_not_retried() {
    let said = |message: &str| json!({"error": {"message": message}});
    let behind_a_gateway = json!({"raw": "prompt is too long: 9 tokens > 8 maximum"});
    for (protocol, status, body) in [
        (OpenAiChat, 400, json!({"error": {"message": "No.", "code": "context_length_exceeded"}})),
        (OpenAiChat, 400, said("This model's maximum context length is 8 tokens.")),
        (
            OpenAiChat,
            500,
            json!({"error": {"message": "No.", "type": "exceed_context_size_error"}}),
        ),
        (OpenAiChat, 400, json!({"error": {"message": "No.", "metadata": behind_a_gateway}})),
        (
            OpenAiResponses,
            200,
            json!({"status": "failed", "error": {"code": "context_length_exceeded"}}),
        ),
        (Anthropic, 400, said("prompt is too long: 9 tokens > 8 maximum")),
        (
            Gemini,
            400,
            said("The input token count (9) exceeds the maximum number of tokens allowed (8)."),
        ),
        (Ollama, 500, json!({"error": "the input length exceeds the context length"})),
    ] {
        let error = error_from(protocol, status, &body);
        let expected = (Some("context_length_exceeded"), ErrorKind::Rejected);
        assert_eq!((error.code(), error.kind()), expected, "{body}");
    }
}

#[test]
fn another_error_keeps_its_own_code_and_kind() {
    let per_minute = "Please reduce the length of the messages, or wait.";
    for (status, error, code, kind) in [
        (
            400,
            json!({"message": "Bad.", "code": "invalid_value"}),
            Some("invalid_value"),
            ErrorKind::Rejected,
        ),
        (
            400,
            json!({"message": "Bad.", "code": "400", "type": "invalid_request_error"}),
            None,
            ErrorKind::Rejected,
        ),
        (429, json!({"message": per_minute}), None, ErrorKind::RateLimited),
    ] {
        let error = error_from(OpenAiChat, status, &json!({"error": error}));
        assert_eq!((error.code(), error.kind()), (code, kind));
    }
}

#[test]
fn an_overflow_reaches_each_agent_in_its_vendor_s_words() {
    // These are what LiteLLM and pydantic-ai look for.
    for (protocol, words) in [
        (OpenAiChat, "This model's maximum context length is"),
        (OpenAiResponses, "This model's maximum context length is"),
        (Anthropic, "prompt is too long"),
        (Gemini, "exceeds the maximum number of tokens allowed"),
        (Ollama, "exceeds the context length"),
    ] {
        let code = Some(ProviderError::CONTEXT_OVERFLOW);
        let body = json_of(&coded_error(&request_in(protocol), 400, code, "Too many."));
        let message = error_from(protocol, 400, &body).to_string();
        assert!(message.contains(words) && message.contains("Too many."), "{message}");
    }
}

#[test]
fn a_code_is_where_each_api_has_one() {
    let interaction = json!({"model": "own", "input": "Hi"});
    let interaction = post(&mut Session::default(), "/v1beta/interactions", &interaction).unwrap();
    for (request, place) in [
        (request_in(OpenAiChat), "/error/code"),
        (request_in(OpenAiResponses), "/error/code"),
        (request_in(Anthropic), "/error/details/error_code"),
        (request_in(Gemini), "/error/details/0/reason"),
        (interaction, "/error/code"),
    ] {
        let body = json_of(&coded_error(&request, 400, Some("invalid_value"), "Bad."));
        assert_eq!(body.pointer(place), Some(&json!("invalid_value")), "{body}");
    }
}

use std::time::{Duration, SystemTime};

use super::*;
use crate::ErrorKind::{
    OutOfCredit, RateLimited, Redirected, Rejected, Transient, Unauthorized, UnknownModel,
};

fn error(status: u16, headers: Value, error: Value) -> ProviderError {
    let reply = json!({"status": status, "headers": headers, "body": {"error": error}});
    decode(OpenAiChat, &question(), &reply).unwrap_err()
}

#[test]
fn an_error_is_classed_by_its_codes_before_its_status() {
    let coded = |code: &str| json!({"message": "No.", "code": code});
    let plain = || json!({"message": "No."});
    for (status, body, kind) in [
        (401, plain(), Unauthorized),
        (403, plain(), Unauthorized),
        (400, json!({"message": "No.", "details": [{"reason": "API_KEY_INVALID"}]}), Unauthorized),
        (404, plain(), UnknownModel),
        (400, coded("model_not_found"), UnknownModel),
        (402, plain(), OutOfCredit),
        (429, coded("insufficient_quota"), OutOfCredit),
        (429, coded("project_spend_limit_exceeded"), OutOfCredit),
        (400, json!({"message": "Your credit balance is too low."}), OutOfCredit),
        (429, coded("slow_down"), RateLimited),
        (429, json!({"details": {"error_code": "ramp_limit_exceeded"}}), RateLimited),
        (200, coded("rate_limit_exceeded"), RateLimited),
        (200, json!({"message": "No.", "code": 401}), Unauthorized),
        (200, coded("invalid_prompt"), Rejected),
        (403, json!({"message": "Your input was flagged."}), Rejected),
        (404, json!({"message": "Item with id 'rs_1' not found."}), Rejected),
        (408, plain(), Transient),
        (409, plain(), Transient),
        (413, plain(), Rejected),
        (503, json!("server busy"), Transient),
        (307, json!(null), Redirected),
    ] {
        assert_eq!(error(status, json!({}), body.clone()).kind(), kind, "{status} {body}");
    }
    for id in ["oa-429-quota", "an-429-spend-limit", "ge-429-per-day"] {
        assert_eq!(decode_fixture(id).unwrap_err().kind(), OutOfCredit, "{id}");
    }
}

#[test]
fn x_should_retry_overrides_the_status_but_not_an_empty_account() {
    let retries = |status, advice: &str, code: &str| {
        error(status, json!({"x-should-retry": advice}), json!({"code": code})).is_retryable()
    };
    assert!(retries(400, "true", "other"));
    assert!(!retries(500, "false", "other"));
    assert!(!retries(429, "true", "insufficient_quota"));
}

#[test]
fn the_wait_comes_from_either_header_or_from_the_body() {
    let wait = |text: &str| error(429, json!({"retry-after": text}), json!("No.")).retry_after();
    assert_eq!(wait("1.5"), Some(Duration::from_millis(1500)));
    assert_eq!(wait("Sun, 06 Nov 1994 08:49:37 GMT"), Some(Duration::ZERO));
    let in_an_hour = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(3600));
    assert!((3000..=3600).contains(&wait(&in_an_hour).unwrap().as_secs()));
    for nonsense in ["-1", "NaN", "1e99", "soon"] {
        assert_eq!(wait(nonsense), None);
    }
    let of_fixture = |id| decode_fixture(id).unwrap_err().retry_after();
    assert_eq!(of_fixture("oa-429-rate-limit"), Some(Duration::from_millis(120)));
    assert_eq!(of_fixture("ge-429-per-minute"), Some(Duration::from_secs(1)));
}

#[test]
fn a_rejected_call_without_a_generation_keeps_the_message_as_evidence() {
    let error = json!({"message": "Bad call.", "code": "tool_use_failed", "failed_generation": ""});
    let reply = json!({"status": 400, "body": {"error": error}});
    let response = decode(OpenAiChat, &question(), &reply).unwrap();
    assert_eq!(response.tool_calls[0].unparsable(), Some("Bad call."));
}

//! How the fields of an object say that a call failed.
//!
//! A flag such as `ok: false` always speaks of the call. A `status` may instead be that of the
//! record which the call fetched, so the fields beside it decide.

use serde_json::{Map, Value};

use super::sentences;

/// The fields in which a reply says what went wrong.
const EXPLANATIONS: [&str; 6] =
    ["message", "msg", "detail", "errormessage", "errordetails", "errormsg"];

/// The other fields that describe the call itself, as opposed to the data that it returned.
const BOOKKEEPING: &[&str] = &[
    "status",
    "statuscode",
    "type",
    "code",
    "errorcode",
    "errortype",
    "errors",
    "reason",
    "details",
    "retryable",
    "retryafter",
    "timestamp",
    "tool",
    "requestid",
    "traceid",
    "correlationid",
    "toolcallid",
    "tooluseid",
];

/// The fields that a linter or a validator reports beside its `errors`.
const FINDINGS: [&str; 4] = ["warnings", "diagnostics", "valid", "isvalid"];

/// What people put under `error` to say that there was none.
const NO_ERROR: [&str; 10] =
    ["", "0", "false", "none", "null", "nil", "n/a", "ok", "success", "no error"];

/// Whether an object has a flag that can only mean that the call failed.
pub(in crate::trace) fn has_failure_flag(object: &Value) -> bool {
    let Some(fields) = object.as_object() else { return false };
    let is_false = |value: &Value| {
        *value == false || value.as_str().is_some_and(|word| word.eq_ignore_ascii_case("false"))
    };
    fields.iter().any(|(name, value)| match &*plain(name) {
        "error" => is_set(value) && !is_measurement(value, fields),
        "iserror" => is_set(value),
        "ok" | "success" | "successful" | "succeeded" => is_false(value) || *value == 0,
        _ => false,
    })
}

pub(super) fn report_failure(result: &Value) -> bool {
    let Some(fields) = result.as_object() else { return false };
    if has_failure_flag(result) {
        return true;
    }
    let beside = Beside::of(fields);
    // A status of "error" describes the call, unless the object has a record's id and no
    // explanation: `{"id": 7, "status": "error"}` may be a record that was fetched successfully.
    let error_is_the_calls = beside.explanation || !beside.id;
    // "failed" needs more evidence, because it is a normal state of an order, a payment or a build.
    // It describes the call only if there is no id, and either an explanation or no other data.
    let failed_is_the_calls = !beside.id && (beside.explanation || !beside.data);
    fields.iter().any(|(name, value)| {
        let word = value.as_str().unwrap_or_default().trim().to_ascii_lowercase();
        match (&*plain(name), &*word) {
            ("type", "error-text" | "error-json") => true,
            ("type", kind) if kind.ends_with("_tool_result_error") => true,
            ("status" | "type", "error") => error_is_the_calls,
            ("status", "failed" | "failure" | "fail" | "timeout") => failed_is_the_calls,
            ("status", _) if *value == false => failed_is_the_calls,
            ("status" | "statuscode" | "httpstatus" | "httpstatuscode" | "httpcode", _) => {
                is_http_failure(value) && error_is_the_calls
            }
            ("code", _) => is_http_failure(value) && beside.explanation && !beside.data,
            ("errormessage" | "errormsg" | "errordetails" | "errorcode", _) => {
                is_set(value) && !beside.id
            }
            // A number is a count, such as that of a search through logs.
            ("errors", _) => is_set(value) && !value.is_number() && !beside.findings,
            ("message" | "detail", _) => !beside.data && sentences::reports_failure(&word),
            _ => false,
        }
    })
}

/// What an object holds beside its status.
#[derive(Default)]
struct Beside {
    explanation: bool,
    /// Any field that is not about the call.
    data: bool,
    /// A data field that identifies a record, such as `id` or `order_id`.
    id: bool,
    /// A field such as `warnings`, which shows that `errors` holds the findings of a linter or
    /// validator, and not a failure of the call.
    findings: bool,
}

impl Beside {
    fn of(fields: &Map<String, Value>) -> Self {
        let mut beside = Self::default();
        for (name, _) in fields.iter().filter(|(_, value)| !value.is_null()) {
            let plain = plain(name);
            beside.findings |= FINDINGS.contains(&&*plain);
            if EXPLANATIONS.contains(&&*plain) {
                beside.explanation = true;
            } else if !BOOKKEEPING.contains(&&*plain) {
                beside.data = true;
                beside.id |=
                    plain == "id" || ["_id", "Id", "ID"].iter().any(|end| name.ends_with(end));
            }
        }
        beside
    }
}

/// One spelling for `is_error`, `isError` and `IsError`.
fn plain(name: &str) -> String {
    name.chars().filter(|letter| *letter != '_').map(|letter| letter.to_ascii_lowercase()).collect()
}

/// Whether a field holds an error, and not a placeholder such as `{"code": 0, "message": ""}`.
fn is_set(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(set) => *set,
        Value::Number(code) => code.as_f64() != Some(0.0),
        Value::String(text) => !NO_ERROR.iter().any(|none| text.trim().eq_ignore_ascii_case(none)),
        Value::Array(items) => items.iter().any(is_set),
        Value::Object(fields) => fields.values().any(is_set),
    }
}

/// Whether a number under `error` is a margin of error, or one count among others.
fn is_measurement(error: &Value, fields: &Map<String, Value>) -> bool {
    let is_level = |name: &str| fields.get(name).is_some_and(Value::is_number);
    error.is_f64() || error.is_number() && ["info", "warn", "warning"].into_iter().any(is_level)
}

fn is_http_failure(status: &Value) -> bool {
    let code = match status {
        Value::String(text) => text.split_whitespace().next().and_then(|code| code.parse().ok()),
        number => number.as_u64(),
    };
    code.is_some_and(|code| (400..600).contains(&code))
}

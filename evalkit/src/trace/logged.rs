//! Reads the results, statuses and finish reasons of calls, in the many forms that logs and agents
//! use.

use evalkit_providers::conversation::{CallPart, CallResult, Part, Speaker, Turn, first};
use evalkit_providers::json::{VALUE_DEPTH, fits};
use evalkit_providers::{Arguments, Stop, ToolCall, long_integer, read_content};
use serde_json::Value;

use super::failure::has_failure_flag;
use super::{Role, ToolStatus};
use crate::support::text::excerpt;

/// What OpenInference writes in place of a hidden value.
pub(crate) const REDACTED: &str = "__REDACTED__";

/// A tool's result, with text that holds a JSON object or list read as one.
pub(crate) fn result(logged: Value) -> Option<Value> {
    match logged {
        Value::Null => None,
        Value::String(text) if text == REDACTED => None,
        Value::String(text) if text.trim_start().starts_with(['{', '[']) => {
            let parsed = long_integer::parse(&text).ok().filter(|value| fits(value, VALUE_DEPTH));
            Some(parsed.unwrap_or(Value::String(text)))
        }
        other => Some(other),
    }
}

/// Like `result`, but a list of typed text parts is first joined into one text. A list of bare
/// strings is data, and stays a list.
pub(crate) fn content(logged: &Value) -> Option<Value> {
    let is_typed = |parts: &Vec<Value>| parts.iter().all(|part| part["type"].is_string());
    let text = logged.as_array().filter(|parts| is_typed(parts)).and_then(|_| only_text(logged));
    result(text.map_or_else(|| logged.clone(), Value::String))
}

/// The text of content whose parts are all text.
pub(crate) fn only_text(content: &Value) -> Option<String> {
    content.as_array().filter(|parts| !parts.is_empty())?;
    let texts = read_content(content)?.into_iter().map(|part| match part {
        Part::Text(text) => Some(text),
        _ => None,
    });
    Some(texts.collect::<Option<Vec<_>>>()?.join("\n"))
}

/// Arguments that a log leaves out or hides are unknown.
pub(crate) fn call(mut call: CallPart) -> ToolCall {
    call.arguments.take_if(|arguments| *arguments == REDACTED);
    call.to_call(Arguments::Unknown)
}

pub(crate) fn role(speaker: Speaker) -> Role {
    match speaker {
        Speaker::System => Role::System,
        Speaker::User | Speaker::Tool => Role::User,
        Speaker::Assistant => Role::Assistant,
    }
}

/// Names something in a message that was not read, and so may be a call.
pub(crate) fn unread(turn: &Turn) -> Option<String> {
    let part = turn.parts.iter().rev().find_map(|part| match part {
        // A log that hides what was said keeps the type of the part.
        Part::Unknown(Some("text")) => None,
        Part::Unknown(Some(kind)) => Some(format!("a part of type `{}`", excerpt(kind, 60))),
        Part::Unknown(None) => Some("a part without a type".to_owned()),
        _ => None,
    });
    let what = part.or_else(|| Some(format!("`{}`", excerpt(turn.unread_fields.first()?, 60))))?;
    Some(format!("{what} is in no form that evalkit reads"))
}

/// A number, be it written as one or as text.
pub(crate) fn number(value: &Value) -> Option<f64> {
    value
        .as_f64()
        .or_else(|| value.as_str()?.trim().parse().ok())
        .filter(|number| number.is_finite())
}

/// The status of the call that `result` answers; `None` while it is still running.
///
/// This looks at the fields around the result, and takes an unrecognised `status` for a failure.
/// [`CallRules`](super::CallRules) looks for a failure in the result's own content.
pub(crate) fn status(result: &CallResult) -> Option<ToolStatus> {
    if result.is_denied {
        return Some(ToolStatus::Denied);
    }
    let entry = result.source;
    let stated = first(entry, &["status"]).unwrap_or(&Value::Null);
    let word = stated.as_str().unwrap_or_default().trim().to_ascii_lowercase();
    let is_good = match (number(stated), word.as_str()) {
        (Some(code), _) => code == 0.0 || (200.0..300.0).contains(&code),
        (_, "running" | "in_progress" | "pending" | "queued") => return None,
        (_, "denied" | "rejected" | "declined" | "blocked") => return Some(ToolStatus::Denied),
        (_, "" | "ok" | "success" | "successful" | "succeeded") => true,
        (_, "completed" | "complete" | "finished" | "done") => true,
        _ => false,
    };
    // Anthropic's own tools give a block such as `web_search_tool_result_error`.
    let is_an_error_block =
        result.content["type"].as_str().is_some_and(|kind| kind.ends_with("_result_error"));
    let failed = !is_good
        || is_an_error_block
        || *stated == false
        || result.is_error
        || has_failure_flag(entry);
    Some(if failed { ToolStatus::Error } else { ToolStatus::Ok })
}

/// A finish reason, in any vendor's words.
pub(crate) fn stop(reason: &str) -> Option<Stop> {
    Some(match reason.to_ascii_lowercase().replace('-', "_").as_str() {
        "stop" | "end_turn" | "stop_sequence" => Stop::End,
        "tool_call" | "tool_calls" | "tool_use" | "function_call" => Stop::ToolCalls,
        "length" | "max_tokens" | "max_output_tokens" | "model_context_window_exceeded" => {
            Stop::Length
        }
        "refusal" => Stop::Refusal,
        "content_filter" | "safety" => Stop::Filtered,
        _ => return None,
    })
}

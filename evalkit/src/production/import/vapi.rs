//! Vapi voice calls, as the call object or as an end-of-call report.

use evalkit_providers::conversation::{self, CallPart, Malformed, first, is_raised, word};
use serde_json::{Map, Value};

use super::time::{epoch_ms, first_readable};
use super::values::copy_scalars;
use crate::support::Problem;
use crate::support::text::excerpt;
use crate::trace::{CallResult, Ending, Role, Step, ToolStatus, Trace, Transcript, logged};

/// The call or the report in `export`, if it is Vapi's.
pub(super) fn body(export: &Value) -> Option<&Value> {
    let body = if export["message"]["type"].is_string() { &export["message"] } else { export };
    let in_vapi_form = |message: &Value| {
        message.get("secondsFromStart").is_some()
            || matches!(message["role"].as_str(), Some("bot" | "tool_calls" | "tool_call_result"))
    };
    let is_vapi = body["artifact"].is_object()
        || body["call"].is_object()
        || body["type"] == "end-of-call-report"
        || body.get("orgId").is_some() && body.get("createdAt").is_some()
        || body["messages"].as_array().is_some_and(|all| all.iter().any(in_vapi_form));
    is_vapi.then_some(body)
}

pub(super) fn to_trace(body: &Value) -> Result<Trace, Problem> {
    let call = body.get("call").filter(|call| call.is_object()).unwrap_or(body);
    // Other events and live calls hold part of a history that the report will repeat.
    let kind = word(body, &["type"]);
    if body["call"].is_object() && !matches!(kind.as_str(), "" | "end-of-call-report") {
        return Err(
            format!("a Vapi `{}` event is not an end-of-call report", excerpt(&kind, 40)).into()
        );
    }
    if matches!(body["status"].as_str(), Some("scheduled" | "queued" | "ringing" | "in-progress")) {
        return Err("the Vapi call has not ended".into());
    }
    let lists = [&body["artifact"]["messages"], &body["messages"]];
    let messages = lists.into_iter().filter_map(Value::as_array).find(|list| !list.is_empty());
    let reason = word(body, &["endedReason"]);
    // A call that failed before anyone spoke is a run all the same.
    if messages.is_none() && reason.is_empty() {
        return Err("the Vapi call has no messages".into());
    }
    let messages = messages.map_or(&[][..], Vec::as_slice);
    let first_time = messages.first().map_or(&Value::Null, |message| &message["time"]);
    let starts = [
        ("startedAt", &body["startedAt"]),
        ("startedAt", &call["startedAt"]),
        ("time", first_time),
        ("createdAt", &call["createdAt"]),
    ];
    let mut attributes = attributes(body, call);
    let started_at_ms = first_readable(starts, &mut attributes);
    if let Some((start, end)) = started_at_ms.zip(epoch_ms(&body["endedAt"])) {
        attributes.insert("duration_ms".to_owned(), (end - start).max(0).into());
    }
    Ok(Trace {
        id: Some(word(call, &["id"])).filter(|id| !id.is_empty()),
        started_at_ms,
        attributes,
        steps: steps(messages, started_at_ms)?,
        ending: ending(reason),
        ..Trace::default()
    })
}

fn attributes(body: &Value, call: &Value) -> Map<String, Value> {
    let mut attributes = Map::new();
    copy_scalars(body, &mut attributes, |key| matches!(key, "endedReason" | "cost"));
    copy_scalars(call, &mut attributes, |key| matches!(key, "type" | "assistantId" | "squadId"));
    copy_scalars(&body["analysis"], &mut attributes, |key| key == "successEvaluation");
    copy_scalars(&body["analysis"]["structuredData"], &mut attributes, |_| true);
    copy_scalars(&call["metadata"], &mut attributes, |_| true);
    for (layer, cost) in body["costBreakdown"].as_object().into_iter().flatten() {
        if matches!(layer.as_str(), "transport" | "stt" | "llm" | "tts" | "vapi") {
            attributes.insert(format!("cost.{layer}"), cost.clone());
        }
    }
    attributes
}

fn steps(messages: &[Value], started_at_ms: Option<i64>) -> Result<Vec<Step>, Problem> {
    let since_start = |time: &Value| Some((epoch_ms(time)? - started_at_ms?) as f64);
    let mut transcript = Transcript::default();
    for (index, message) in messages.iter().enumerate() {
        let place = |what: &str| Problem::new(what).place(format_args!("message {}", index + 1));
        let seconds = message["secondsFromStart"].as_f64().filter(|seconds| seconds.abs() < 1e9);
        let at = since_start(&message["time"]).or(seconds.map(|seconds| seconds * 1e3));
        let before = transcript.steps.len();
        let text = first(message, &["message", "content"]).and_then(Value::as_str).unwrap_or("");
        match message["role"].as_str().ok_or_else(|| place("it has no `role`"))? {
            "system" => transcript.say(Role::System, text),
            "user" => transcript.say(Role::User, text),
            "bot" | "assistant" | "tool_calls" => transcript.say(Role::Assistant, text),
            "tool_call_result" => {
                if let Some(step) = transcript.answer(answer(message)) {
                    step.duration_ms = at.zip(step.start_ms).map(|(end, at)| (end - at).max(0.0));
                }
            }
            other => return Err(place(&format!("the role `{}` is unknown", excerpt(other, 40)))),
        }
        for call in message["toolCalls"].as_array().into_iter().flatten() {
            let call = Some(CallPart::read(call)).filter(|call| !call.name.is_empty());
            transcript.call(call.ok_or_else(|| place(&Malformed::NamelessCall.to_string()))?);
        }
        let end = since_start(&message["endTime"]);
        for step in &mut transcript.steps[before..] {
            step.start_ms = at;
            step.duration_ms = end.zip(at).map(|(end, at)| (end - at).max(0.0));
        }
    }
    Ok(transcript.steps)
}

fn answer(message: &Value) -> CallResult {
    let content = if is_raised(&message["error"]) { "error" } else { "result" };
    let result = conversation::CallResult::read(message, &["toolCallId"], &[content]);
    // This sentence is all that marks a tool server that gave no usable answer.
    let unanswered =
        result.content.as_str().is_some_and(|text| text.starts_with("No result returned"));
    let status = logged::status(&result).filter(|_| !unanswered).unwrap_or(ToolStatus::Error);
    let content = logged::result(result.content.clone());
    CallResult { id: result.id, name: result.name, status, content }
}

fn ending(reason: String) -> Option<Ending> {
    let failures = [
        "error",
        "failed",
        "fault",
        "not-found",
        "not-valid",
        "invalid",
        "join-timed-out",
        "shutdown",
    ];
    if failures.iter().any(|word| reason.contains(word)) {
        return Some(Ending::Error(reason));
    }
    let ordinary =
        ["assistant-ended-call", "assistant-said-end-call-phrase", "customer-ended-call"];
    ordinary.iter().any(|start| reason.starts_with(start)).then_some(Ending::Completed)
}

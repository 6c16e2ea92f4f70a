//! Tells which format one JSON document is in, and reads it.

use evalkit_providers::conversation::{Part, Turn, first, is_raised, word};
use evalkit_providers::json::without_lone_surrogates;
use evalkit_providers::{Stop, Usage, long_integer, read_message};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::limits::VALUES;
use super::otlp::{self, Fragment};
use super::time::epoch_ms;
use super::values::{copy_scalars, is_message};
use super::{foreign, json, vapi};
use crate::results::record::FORMAT_VERSION;
use crate::support::{Problem, stable_hash};
use crate::trace::{self, Ending, ModelCall, Role, Step, StepKind, Trace, Transcript, logged};

/// The attribute that names the evaluation, on a trace that was taken from a stored run.
pub(crate) const TEST_ATTRIBUTE: &str = "evalkit.test";

const ID_KEYS: &[&str] = &["id", "conversation_id", "trace_id", "session_id"];
const TIME_KEYS: &[&str] = &[
    "started_at",
    "startedAt",
    "start_time",
    "timestamp",
    "created_at",
    "createdAt",
    "created",
    "time",
    "ts",
    "date",
];

/// What one document holds.
#[allow(clippy::large_enum_variant, reason = "it is taken apart at once, and never stored")]
pub(super) enum Export {
    /// A whole conversation, and a hash that is the same if it is delivered again.
    Conversation(Trace, u64),
    /// Parts of traces, which later documents may add to.
    Spans(Vec<Fragment>),
    /// A record of a stored run that holds no trace.
    Nothing,
}

pub(super) fn read(text: &str) -> Result<Export, Problem> {
    let logged = without_lone_surrogates(text);
    let text = &*long_integer::wrap(&logged);
    if let Some(fragments) = otlp::read(text)? {
        return Ok(Export::Spans(fragments));
    }
    let mut export: Value = json::parse(text, VALUES)?;
    foreign::refuse(&export)?;
    if let Some(export) = otlp::as_export(&export) {
        return Ok(Export::Spans(otlp::read(&export.to_string())?.unwrap_or_default()));
    }
    let version = export.get("evalkit_trace");
    if version.is_some_and(|version| *version != trace::FORMAT_VERSION) {
        return Err("the trace is in a newer format than this evalkit reads".into());
    }
    // A `Trace` that went through serde, and not `to_json`, has no version.
    let is_bare_trace = export["steps"].is_array()
        && (export["steps"][0].is_object() || export["started_at_ms"].is_i64())
        && export["messages"].is_null();
    let trace = if version.is_some() || is_bare_trace {
        own_trace(&export)?
    } else if let Some(body) = vapi::body(&export) {
        let trace = vapi::to_trace(body)?;
        // A call and its report differ in their wrapping alone.
        let content = stable_hash(&[&serde_json::to_string(&trace.steps).map_err(Problem::new)?]);
        return Ok(Export::Conversation(trace, content));
    } else {
        match export["type"].as_str() {
            Some("trial") => stored_trial(&export)?,
            Some("run") if export["version"].as_u64() > Some(FORMAT_VERSION.into()) => {
                return Err("the run was stored by a newer evalkit".into());
            }
            Some("run" | "test" | "problem") if export.get("messages").is_none() => {
                return Ok(Export::Nothing);
            }
            Some("offer") if export["tools"].is_array() && export.get("messages").is_none() => {
                return Ok(Export::Nothing);
            }
            Some("baseline" | "end") if export["test"].is_string() => return Ok(Export::Nothing),
            // Only in evalkit's own formats may an object stand for a long integer.
            _ => match long_integer::wrap_foreign(&logged) {
                foreign if foreign == text => message_list(&export)?,
                foreign => message_list(&json::parse(&foreign, VALUES)?)?,
            },
        }
    };
    export.sort_all_objects();
    Ok(Export::Conversation(trace, stable_hash(&[&export.to_string()])))
}

fn own_trace(stored: &Value) -> Result<Trace, Problem> {
    Trace::deserialize(stored).map_err(serde::de::Error::custom)
}

fn stored_trial(record: &Value) -> Result<Trace, Problem> {
    let mut trace = own_trace(&record["trace"])?;
    let parts = ["test", "row", "model", "repeat"].map(|key| word(record, &[key]));
    trace.id =
        Some(parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("/"));
    trace.attributes.insert(TEST_ATTRIBUTE.to_owned(), record["test"].clone());
    Ok(trace)
}

/// A bare list, an object that holds one, or a request logged with its response.
fn message_list(export: &Value) -> Result<Trace, Problem> {
    let request = export.get("request").filter(|it| it.is_object()).unwrap_or(export);
    let response = export.get("response").filter(|it| it.is_object()).unwrap_or(export);
    let holds_messages = |list: &&Vec<Value>| list.iter().any(is_message);
    let lists = [export, &request["messages"], &request["input"], &request["contents"]];
    let history = lists.into_iter().filter_map(Value::as_array).find(holds_messages);
    let output = response["output"].as_array().filter(holds_messages);
    if history.is_none() && output.is_none() {
        return Err(match request["messages"].as_array().or(export.as_array()) {
            Some(_) => "the list holds no message with a `role`".into(),
            None => "not a message list, a Vapi call, OTLP/JSON or an evalkit trace".into(),
        });
    }
    let system = first(request, &["system", "instructions"])
        .or(request["systemInstruction"].get("parts"))
        .filter(|it| it.is_string() || it.is_array());
    let system = system.map(|content| json!({"role": "system", "content": content}));
    let mut steps = Transcript::read(&system)?.steps;
    if let (None, Some(text)) = (history, request["input"].as_str()) {
        steps.push(Step::said(Role::User, text));
    }
    let answer = first(&response["choices"][0], &["message"])
        .or(first(&response["candidates"][0], &["content"]))
        .or(first(&response["output"], &["message"]))
        .or(response.get("message").filter(|message| is_message(message)))
        .or(response.get("role").map(|_| response))
        .map(std::slice::from_ref);
    let history = history.map_or(&[][..], Vec::as_slice);
    let answer = output.map(Vec::as_slice).or(answer).unwrap_or_default();
    let transcript = Transcript::read(history.iter().chain(answer))?;
    let model = model_call(request, response);
    let missing = sign_of_missing_call(export, request, &transcript, model.as_ref())
        .or_else(|| sign_in_response(response, answer, model.as_ref()));
    steps.extend(transcript.steps);
    let answered =
        steps.last().and_then(Step::as_message).is_some_and(|it| it.role == Role::Assistant);
    let ending = match model.as_ref().and_then(|call| call.stop) {
        Some(stop) if !matches!(stop, Stop::End | Stop::ToolCalls) => Some(Ending::Stopped(stop)),
        _ => answered.then_some(Ending::Completed),
    };
    let ending = model.as_ref().and_then(|call| call.error.clone()).map(Ending::Error).or(ending);
    if let Some(model) = model {
        let is_user = |step: &Step| step.as_message().is_some_and(|it| it.role == Role::User);
        let at = steps.iter().rposition(is_user).map_or(0, |at| at + 1);
        steps.insert(at, Step::new(StepKind::Model(model)));
    }
    let holders = [export, &export["attributes"], &request["metadata"], &export["metadata"]];
    let mut attributes = Map::new();
    for holder in holders {
        let is_content = |key: &str| matches!(key, "id" | "system" | "instructions" | "input");
        copy_scalars(holder, &mut attributes, |key| !is_content(key) && !TIME_KEYS.contains(&key));
    }
    let dated = holders.into_iter().chain([response]).chain(history.first());
    let mut times = dated.flat_map(|holder| TIME_KEYS.iter().map(move |key| &holder[*key]));
    Ok(Trace {
        id: holders.iter().map(|holder| word(holder, ID_KEYS)).find(|id| !id.is_empty()),
        started_at_ms: times.find_map(epoch_ms),
        attributes,
        steps,
        ending,
        unknown_calls: transcript.unknown_calls.or(missing.map(str::to_owned)),
        ..Trace::default()
    })
}

/// What shows that the conversation had a call which is not among its messages.
fn sign_of_missing_call(
    export: &Value,
    request: &Value,
    transcript: &Transcript,
    model: Option<&ModelCall>,
) -> Option<&'static str> {
    let calls = transcript.steps.iter().filter_map(Step::as_tool).count();
    // Such a request answers the calls of a response that is logged by itself.
    let continues = request["previous_response_id"].is_string();
    if !transcript.unpaired.is_empty() && !continues {
        Some("a result answers a call that is not in the log")
    } else if export["tool_calls"].as_array().is_some_and(|listed| listed.len() > calls) {
        Some("`tool_calls` lists calls that are not among the messages")
    } else if calls == 0 && model.is_some_and(|call| call.stop == Some(Stop::ToolCalls)) {
        Some("the model stopped to make a call that is not in the log")
    } else {
        None
    }
}

/// What shows that the response had a call which its `answer` lacks, whatever the history holds.
fn sign_in_response(
    response: &Value,
    answer: &[Value],
    model: Option<&ModelCall>,
) -> Option<&'static str> {
    let has_call = |turn: Turn| turn.parts.iter().any(|part| matches!(part, Part::Call(_)));
    let stopped = !answer.is_empty() && model.is_some_and(|it| it.stop == Some(Stop::ToolCalls));
    if stopped && !answer.iter().filter_map(|it| read_message(it).ok()).any(has_call) {
        return Some("the model stopped to make a call that is not in the log");
    }
    let searched = is_raised(&response["candidates"][0]["groundingMetadata"]["webSearchQueries"]);
    searched.then_some("`groundingMetadata` shows a search that is not among the messages")
}

/// The one model call that stands for a logged `usage` or finish reason.
fn model_call(request: &Value, response: &Value) -> Option<ModelCall> {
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
    let is_response = !std::ptr::eq(request, response) || response["object"] == "response";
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

//! Reads a record of messages: a bare list, an object that holds one, or a request that is logged
//! with its response.

mod exchange;
mod model_call;
mod pydantic_ai;
mod unread;

use evalkit_providers::conversation::{Part, Turn, first, is_raised, word};
use evalkit_providers::{Stop, read_message};
use serde_json::{Map, Value, json};

use self::exchange::{Exchange, is_among, names_an_answer};
use super::time;
use super::values::copy_scalars;
use crate::cases::dataset::same_name;
use crate::support::Problem;
use crate::trace::{Ending, ModelCall, Role, Step, StepKind, Trace, Transcript};

const ID_KEYS: &[&str] = &["id", "conversation_id", "trace_id", "session_id"];

/// In any case and punctuation, so they include `startTime` and `@timestamp`.
const TIME_KEYS: &[&str] = &[
    "started_at",
    "start_time",
    "start_timestamp",
    "timestamp",
    "timestamp_ms",
    "created_at",
    "create_time",
    "created",
    "datetime",
    "time",
    "ts",
    "date",
];

pub(super) fn to_trace(record: &mut Value) -> Result<Trace, Problem> {
    exchange::parse_texts(record);
    let exchange = Exchange::find(record)?;
    let (history, answer) = (exchange.history.unwrap_or_default(), new_answer(&exchange));
    let separated = pydantic_ai::one_speaker_each(history);
    let transcript =
        Transcript::read(separated.as_deref().unwrap_or(history).iter().chain(answer))?;
    let model = model_call::of(&exchange).or_else(|| pydantic_ai::model_call(history));
    let reply = reply_in_words(&exchange);
    let missing =
        sign_of_missing_call(exchange.record, exchange.request, &transcript, model.as_ref())
            .or_else(|| sign_in_response(exchange.response(), answer, model.as_ref()))
            .map(str::to_owned)
            .or_else(|| sign_in_the_rest(&exchange, &transcript.steps, model.as_ref()));

    let mut steps = opening(&exchange)?;
    steps.extend(transcript.steps);
    steps.extend(reply.map(|words| Step::said(Role::Assistant, words)));
    let ending = ending(&steps, model.as_ref());
    if let Some(model) = model {
        let at = steps.iter().rposition(|step| is_said_by(step, Role::User));
        steps.insert(at.map_or(0, |at| at + 1), Step::new(StepKind::Model(model)));
    }
    let unknown_calls = transcript.unknown_calls.or(missing);
    Ok(Trace { steps, ending, unknown_calls, ..described(&exchange) })
}

/// The messages of the answer that are not already in the history. A logger may write the history
/// after the answer was appended to it, or log the whole conversation as the output.
fn new_answer<'a>(exchange: &Exchange<'a>) -> &'a [Value] {
    let (history, answer) =
        (exchange.history.unwrap_or_default(), exchange.answer.unwrap_or_default());
    let answer = answer.strip_prefix(history).unwrap_or(answer);
    let steps = |messages: &[Value]| Transcript::read(messages).ok().map(|read| read.steps);
    let end = &history[history.len().saturating_sub(answer.len())..];
    let is_repeated = !answer.is_empty()
        && exchange.history_is_answered()
        && steps(end).is_some_and(|end| Some(end) == steps(answer));
    if is_repeated { &[] } else { answer }
}

/// The answer of a record that keeps only its words.
fn reply_in_words<'a>(exchange: &Exchange<'a>) -> Option<&'a str> {
    if exchange.answer.is_some() || exchange.history_is_answered() {
        return None;
    }
    let mut fields = exchange.record.as_object()?.iter();
    let words = fields.find_map(|(key, value)| value.as_str().filter(|_| names_an_answer(key)))?;
    Some(words).filter(|words| !words.trim().is_empty() && !unread::is_serialized(words))
}

/// What a request says outside its list of messages.
fn opening(Exchange { request, history, .. }: &Exchange) -> Result<Vec<Step>, Problem> {
    let system = first(request, &["system", "instructions"])
        .or(request["systemInstruction"].get("parts"))
        .filter(|content| content.is_string() || content.is_array());
    let system = system.map(|content| json!({"role": "system", "content": content}));
    let mut steps = Transcript::read(&system)?.steps;
    if let (None, Some(text)) = (history, request["input"].as_str()) {
        steps.push(Step::said(Role::User, text));
    }
    Ok(steps)
}

fn is_said_by(step: &Step, role: Role) -> bool {
    step.as_message().is_some_and(|said| said.role == role)
}

fn ending(steps: &[Step], model: Option<&ModelCall>) -> Option<Ending> {
    if let Some(error) = model.and_then(|call| call.error.clone()) {
        return Some(Ending::Error(error));
    }
    match model.and_then(|call| call.stop) {
        Some(stop) if !matches!(stop, Stop::End | Stop::ToolCalls) => Some(Ending::Stopped(stop)),
        _ => is_said_by(steps.last()?, Role::Assistant).then_some(Ending::Completed),
    }
}

/// A trace with the record's id, time and attributes.
fn described(exchange: &Exchange) -> Trace {
    let Exchange { record, request, .. } = *exchange;
    let holders = [record, &record["attributes"], &request["metadata"], &record["metadata"]];
    let is_content = |key: &str| matches!(key, "id" | "system" | "instructions" | "input");
    let mut attributes = Map::new();
    for holder in holders {
        copy_scalars(holder, &mut attributes, |key| !is_content(key) && !is_among(key, TIME_KEYS));
    }
    let opening = exchange.history.and_then(<[Value]>::first).unwrap_or(&Value::Null);
    let others = [request, opening, &opening["parts"][0]];
    let mut times = Vec::new();
    for holder in [&holders[..], &exchange.responses, &others].concat() {
        let Some(fields) = holder.as_object() else { continue };
        for name in TIME_KEYS {
            for (key, value) in fields {
                if same_name(key, name) {
                    times.push((key.as_str(), value));
                }
            }
        }
    }
    Trace {
        id: holders.iter().map(|holder| word(holder, ID_KEYS)).find(|id| !id.is_empty()),
        started_at_ms: time::first_readable(times, &mut attributes),
        attributes,
        ..Trace::default()
    }
}

/// What shows that the conversation had a call which is not among its messages.
fn sign_of_missing_call(
    export: &Value,
    request: &Value,
    transcript: &Transcript,
    model: Option<&ModelCall>,
) -> Option<&'static str> {
    let calls = transcript.steps.iter().filter_map(Step::as_tool).count();
    // A request with `previous_response_id` may answer calls that are logged in another record.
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
    let stopped =
        !answer.is_empty() && model.is_some_and(|span| span.stop == Some(Stop::ToolCalls));
    if stopped && !answer.iter().filter_map(|message| read_message(message).ok()).any(has_call) {
        return Some("the model stopped to make a call that is not in the log");
    }
    let searched = is_raised(&response["candidates"][0]["groundingMetadata"]["webSearchQueries"]);
    searched.then_some("`groundingMetadata` shows a search that is not among the messages")
}

/// What shows, outside the messages and the answer, that a call may have been lost.
fn sign_in_the_rest(
    exchange: &Exchange,
    steps: &[Step],
    model: Option<&ModelCall>,
) -> Option<String> {
    let stopped_early =
        |call: &ModelCall| matches!(call.stop, Some(Stop::Refusal | Stop::Filtered));
    let gave_nothing = model.is_some_and(|call| call.error.is_some() || stopped_early(call));
    let call = unread::call_elsewhere(exchange, steps);
    if call.is_some() || exchange.answer.is_some() || gave_nothing {
        return call;
    }
    let offers_tools = first(exchange.request, &["tools", "functions"]).is_some_and(is_raised);
    if offers_tools && reply_in_words(exchange).is_some() {
        return Some("the request offers tools, and the log keeps only the answer's words".into());
    }
    unread::possible_answer(exchange)
}

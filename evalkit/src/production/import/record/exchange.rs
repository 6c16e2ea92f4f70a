//! Finds the request and the answer in a record, inside whatever a logger has wrapped them in.
//!
//! ```json
//! {"request": "{\"messages\": [..]}", "response": {"status_code": 200, "body": {"choices": [..]}}}
//! ```

use evalkit_providers::conversation::{Speaker, first, is_raised};
use evalkit_providers::{long_integer, read_message};
use serde_json::Value;

use crate::cases::dataset::same_name;
use crate::production::import::json;
use crate::production::import::limits::VALUES;
use crate::production::import::values::is_message;
use crate::support::Problem;

/// Where a request has its messages.
const HISTORY_KEYS: [&str; 3] = ["messages", "input", "contents"];

/// The names that loggers give to a request, and to its answer, in any case and punctuation.
const REQUEST_KEYS: [&str; 4] = ["request", "request_body", "input", "input_body_json"];
const ANSWER_KEYS: [&str; 6] =
    ["response", "response_body", "output", "outputs", "output_body_json", "completion"];

/// These may wrap either, or hold anything else.
const ENVELOPE_KEYS: [&str; 4] = ["body", "data", "json", "result"];

/// How many wrappers may be inside each other.
const DEPTH: usize = 4;

/// How many JSON texts of one record are parsed, since each may be as large as a conversation.
const TEXTS: usize = 8;

/// The parts of a record. All of them point into it.
pub(super) struct Exchange<'a> {
    pub(super) record: &'a Value,
    /// The object that holds the history, which may be the record itself.
    pub(super) request: &'a Value,
    /// The objects from the record inwards to `request`.
    pub(super) requests: Vec<&'a Value>,
    pub(super) history: Option<&'a [Value]>,
    /// The objects that the answer is in, from the record inwards. Any of them may have the usage.
    pub(super) responses: Vec<&'a Value>,
    pub(super) answer: Option<&'a [Value]>,
}

impl<'a> Exchange<'a> {
    pub(super) fn find(record: &'a Value) -> Result<Self, Problem> {
        let requests = way_to_request(record);
        let request = requests.last().copied().unwrap_or(record);
        let history = history_in(request);
        let responses = way_to(record, &ANSWER_KEYS, DEPTH, |found| answer_in(found).is_some())
            .or_else(|| way_to_failure(record))
            .unwrap_or_else(|| way_under(record, "response"));
        let answer = responses.last().and_then(|response| answer_in(response));
        let is_whole_turn =
            responses.iter().any(|response| messages(&response["output"]).is_some());
        if history.is_none() && !is_whole_turn && !(has_prompt(request) && answer.is_some()) {
            return Err(match request["messages"].as_array().or(record.as_array()) {
                Some(_) => "the list holds no message with a `role`".into(),
                None => "not a message list, a Vapi call, OTLP/JSON or an evalkit trace".into(),
            });
        }
        Ok(Self { record, request, requests, history, responses, answer })
    }

    /// The innermost of the responses.
    pub(super) fn response(&self) -> &'a Value {
        self.responses.last().copied().unwrap_or(self.record)
    }

    /// Whether `value` is the history or the answer itself, and not a copy.
    pub(super) fn has_read(&self, value: &Value) -> bool {
        let start = value.as_array().and_then(|items| items.first()).unwrap_or(value);
        let mut read = self.history.into_iter().chain(self.answer);
        read.any(|messages| std::ptr::eq(messages.as_ptr(), start))
    }

    /// Whether the history ends with the assistant's turn, as that of a whole conversation does.
    pub(super) fn history_is_answered(&self) -> bool {
        self.history.and_then(<[Value]>::last).is_some_and(is_assistants)
    }
}

/// Replaces the JSON text under each wrapper's name with what it holds, as a database column or an
/// HTTP body needs. A text that does not parse stays, and is later found to be unread.
pub(super) fn parse_texts(record: &mut Value) {
    let mut allowance = TEXTS;
    parse_within(record, DEPTH, &mut allowance);
}

fn parse_within(wrapper: &mut Value, depth: usize, allowance: &mut usize) {
    for (key, value) in wrapper.as_object_mut().into_iter().flatten() {
        let names = [&HISTORY_KEYS[..], &REQUEST_KEYS, &ANSWER_KEYS, &ENVELOPE_KEYS];
        let text = value.as_str().filter(|text| text.trim_start().starts_with(['{', '[']));
        if text.is_none() && !value.is_object() || !names.iter().any(|keys| is_among(key, keys)) {
            continue;
        }
        if let Some(text) = text.filter(|_| *allowance > 0)
            && let Ok(parsed) = json::parse::<Value>(&long_integer::wrap_foreign(text), VALUES)
            // As `input`, the text may be the user's own words.
            && (key != "input" || history_in(&parsed).is_some())
        {
            *allowance -= 1;
            *value = parsed;
        }
        if let Some(depth) = depth.checked_sub(1) {
            parse_within(value, depth, allowance);
        }
    }
}

/// Whether a field of this name says that it is the model's answer.
pub(super) fn names_an_answer(key: &str) -> bool {
    is_among(key, &ANSWER_KEYS)
}

/// Whether a field of this name says that all of it is the request.
pub(super) fn names_a_request(key: &str) -> bool {
    is_among(key, &REQUEST_KEYS)
}

/// Whether `key` is one of `names`, in any case and punctuation.
pub(super) fn is_among(key: &str, names: &[&str]) -> bool {
    names.iter().any(|name| same_name(key, name))
}

fn way_under<'a>(record: &'a Value, key: &str) -> Vec<&'a Value> {
    [record].into_iter().chain(record.get(key).filter(|value| value.is_object())).collect()
}

/// The path of nested objects from `outer` to the innermost one that `is_wanted`. It descends only
/// through fields named in `keys` or in `ENVELOPE_KEYS`.
fn way_to<'a>(
    outer: &'a Value,
    keys: &[&str],
    depth: usize,
    is_wanted: fn(&Value) -> bool,
) -> Option<Vec<&'a Value>> {
    let objects = || outer.as_object().into_iter().flatten().filter(|(_, value)| value.is_object());
    let names = keys.iter().chain(&ENVELOPE_KEYS);
    let mut wrapped = names.flat_map(|name| objects().filter(move |(key, _)| same_name(key, name)));
    let deeper = depth
        .checked_sub(1)
        .and_then(|depth| wrapped.find_map(|(_, inner)| way_to(inner, keys, depth, is_wanted)));
    let mut way = deeper.or_else(|| is_wanted(outer).then(Vec::new))?;
    way.insert(0, outer);
    Some(way)
}

fn way_to_request(record: &Value) -> Vec<&Value> {
    let has_history = |request: &Value| history_in(request).is_some();
    // A record's own messages are the whole conversation, of which its `input` is only the start.
    if has_history(record) && !has_history(&record["request"]) {
        return vec![record];
    }
    way_to(record, &REQUEST_KEYS, DEPTH, has_history)
        .or_else(|| way_to(record, &REQUEST_KEYS, DEPTH, has_prompt))
        .unwrap_or_else(|| way_under(record, "request"))
}

/// The path to an object that holds a provider's error. It must start with a field that names the
/// answer, because an error under a generic field such as `data` may be the application's own.
fn way_to_failure(record: &Value) -> Option<Vec<&Value>> {
    let has_error = |response: &Value| is_raised(&response["error"]);
    let mut answers = record.as_object()?.iter().filter(|(key, _)| names_an_answer(key));
    let mut way = answers.find_map(|(_, value)| way_to(value, &ANSWER_KEYS, DEPTH, has_error))?;
    way.insert(0, record);
    Some(way)
}

fn messages(list: &Value) -> Option<&[Value]> {
    list.as_array().map(Vec::as_slice).filter(|items| items.iter().any(is_message))
}

fn history_in(request: &Value) -> Option<&[Value]> {
    let mut keys = HISTORY_KEYS.iter().chain(&["request"]);
    messages(request).or_else(|| keys.find_map(|key| messages(&request[*key])))
}

/// The Responses API also accepts a plain string as `input`, in place of a list of messages.
fn has_prompt(request: &Value) -> bool {
    request["input"].is_string()
}

fn answer_in(response: &Value) -> Option<&[Value]> {
    let mut fields = response.as_object()?.iter();
    let listed = fields.find_map(|(key, value)| messages(value).filter(|_| names_an_answer(key)));
    // A record's own `type`, such as `llm_call`, does not make a message of it.
    let is_a_message = response["role"].is_string()
        || response["parts"].is_array()
        || matches!(response["type"].as_str(), Some("ai" | "constructor"));
    let single = first(&response["choices"][0], &["message"])
        .or(first(&response["candidates"][0], &["content"]))
        .or(response.get("message").filter(|message| is_assistants(message)))
        .or(Some(response).filter(|message| is_a_message && is_assistants(message)));
    listed.or(single.map(std::slice::from_ref))
}

/// A message that is the assistant's and malformed counts, so that it is refused with its reason.
fn is_assistants(message: &Value) -> bool {
    let speaks = || read_message(message).is_ok_and(|turn| turn.speaker == Speaker::Assistant);
    message["role"] == "assistant" || is_message(message) && speaks()
}

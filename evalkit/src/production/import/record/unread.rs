//! Looks through what was not read of a record, for signs that its calls are not all known.
//!
//! evalkit cannot know every way in which a logger wraps a response. So it makes two checks that do
//! not depend on the wrapper: does a call appear anywhere else in the record, and, if no answer was
//! found, could some other field be the answer?

use std::collections::HashSet;
use std::ptr;
use std::sync::LazyLock;

use evalkit_providers::conversation::{CallPart, Part, is_raised};
use evalkit_providers::read_content;
use regex::Regex;
use serde_json::Value;

use super::exchange::{Exchange, is_among, names_a_request, names_an_answer};
use crate::production::import::json;
use crate::production::import::limits::VALUES;
use crate::support::text::excerpt;
use crate::trace::Step;

/// These define tools, or say which calls would be right. They look like calls, and are none.
const ABOUT_CALLS: &[&str] = &["tools", "functions", "tool_choice", "tool_config"];

/// The other lists and objects that a request, or the log of one, is known to have.
const CONTEXT: &[&str] = &[
    "attributes",
    "config",
    "function_call",
    "generation_config",
    "headers",
    "include",
    "inference_config",
    "instructions",
    "labels",
    "logit_bias",
    "metadata",
    "modalities",
    "model_parameters",
    "options",
    "reasoning",
    "response_format",
    "safety_settings",
    "stop",
    "stop_sequences",
    "stream_options",
    "system",
    "system_instruction",
    "tags",
    "text",
    "thinking",
    "usage",
    "user",
];

/// Text that is data and not words.
static SERIALIZED: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?x)
        ^\s* (?: (?:"|b['"])? (?: \{ | \[ \s* [\[{"'] )    # JSON, or Python's bytes or dictionary
               | (?:data|event):                           # server-sent events
               | \[? [A-Za-z_.]+ \( [a-z_]+ =              # an object as Python prints it
               | [A-Za-z0-9+/]{80,} =* \s* $ )             # base64
    "#;
    Regex::new(pattern).expect("the pattern is valid")
});

/// How a call starts in such text, or in a model's raw output.
static WRITTEN_CALL: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?xi-u)
          (?: tool_?calls | function_?call | tool_?use ) \\* ["']? \s* [:=] \s* (?: \[ \s* [\w{] | \{ | \w+ \( )
        | type \\* ["']? \s* [:=] \s* \\* ["'] (?: tool_use | function_call ) \\* ["']
        | <tool_call>
    "#;
    Regex::new(pattern).expect("the pattern is valid")
});

/// Whether `text` is data, and so not the words of a reply.
pub(super) fn is_serialized(text: &str) -> bool {
    SERIALIZED.is_match(text) || WRITTEN_CALL.is_match(text)
}

/// Names a field that holds a call which is not among `steps`.
pub(super) fn call_elsewhere(exchange: &Exchange, steps: &[Step]) -> Option<String> {
    let calls = || steps.iter().filter_map(Step::as_tool).map(|tool| &tool.call);
    let by_id = calls().map(|call| (call.id(), call.name()));
    let known = by_id.chain(calls().map(|call| ("", call.name()))).collect();
    let search = Search { exchange, known };
    let (key, _) = exchange.record.as_object()?.iter().find(|(key, value)| {
        // The record's own list of calls is in any form, and is checked by its length.
        *key != "tool_calls" && search.finds_in_field(exchange.record, key, value)
    })?;
    Some(format!("`{}` holds a call that is not among the messages", excerpt(key, 60)))
}

struct Search<'a> {
    exchange: &'a Exchange<'a>,
    /// The id and the name of each call that was read. A copy of a call may lack its id.
    known: HashSet<(&'a str, &'a str)>,
}

impl Search<'_> {
    fn finds_in_field(&self, holder: &Value, key: &str, value: &Value) -> bool {
        if let Some(text) = value.as_str() {
            let is_prompt = matches!(key, "input" | "system" | "instructions");
            return !is_prompt
                && WRITTEN_CALL.is_match(text)
                && !is_about_calls(key)
                && self.finds_in_text(text);
        }
        // In a request, `function_call` is the older name of `tool_choice`.
        let is_choice = key == "function_call" && ptr::eq(holder, self.exchange.request);
        if !is_structure(value) || is_choice || is_about_calls(key) || self.exchange.has_read(value)
        {
            return false;
        }
        let lists_calls = is_among(key, &["tool_calls", "function_call"]);
        let listed = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        lists_calls && listed.iter().any(|call| self.is_new(&CallPart::read(call)))
            || self.finds_in(value)
    }

    /// `text` has a call written in it.
    fn finds_in_text(&self, text: &str) -> bool {
        match json::parse(text, VALUES) {
            Ok(parsed @ (Value::Array(_) | Value::Object(_))) => self.finds_in(&parsed),
            // Other text cannot be compared with the calls that were read, and may repeat them.
            _ => self.exchange.answer.is_none() || self.known.is_empty(),
        }
    }

    fn finds_in(&self, value: &Value) -> bool {
        match value {
            _ if self.exchange.has_read(value) => false,
            Value::Array(items) => items.iter().any(|item| self.finds_in(item)),
            Value::Object(fields) => {
                self.is_a_new_call(value)
                    || fields.iter().any(|(key, field)| self.finds_in_field(value, key, field))
            }
            _ => false,
        }
    }

    fn is_a_new_call(&self, object: &Value) -> bool {
        // Any type that ends in `_call` reads as a vendor's tool, be it `llm_call` or `sales_call`.
        let is_only_a_type = object["name"].is_null()
            && object["type"].as_str().is_some_and(|kind| kind.ends_with("_call"));
        let mut parts = read_content(object).into_iter().flatten();
        !is_only_a_type && parts.any(|part| matches!(part, Part::Call(call) if self.is_new(&call)))
    }

    /// The later pieces of a streamed call have no name, and are no further calls.
    fn is_new(&self, call: &CallPart) -> bool {
        !call.name.is_empty() && !self.known.contains(&(call.id.as_str(), call.name.as_str()))
    }
}

/// Names a field that may be the answer, in a record where none was found.
pub(super) fn possible_answer(exchange: &Exchange) -> Option<String> {
    let record = exchange.record;
    let is_answered = exchange.history_is_answered();
    let status = record["status"].as_str().unwrap_or_default();
    let has_failed =
        is_raised(&record["error"]) || is_among(status, &["error", "failed", "failure"]);
    let may_be_the_answer = |key: &str, value: &Value| {
        if names_an_answer(key) {
            // A null answer to a request that offered tools may have been a call that the logger
            // dropped, unless the record shows that there was nothing to log.
            let is_lost = value.is_null()
                && !is_answered
                && !has_failed
                && is_raised(&exchange.request["tools"]);
            // Beside a complete conversation, `output` is the application's result, not the model's.
            let is_own_result = is_answered && key == "output";
            return is_lost
                || is_structure(value) && !is_own_result
                || value.as_str().is_some_and(is_serialized);
        }
        // Any other field is suspect only if an answer is missing and the field is not a known one.
        if is_answered || has_failed || is_about_calls(key) || is_among(key, CONTEXT) {
            return false;
        }
        match value.as_str() {
            Some(text) => is_serialized(text),
            None => holds_text(value),
        }
    };
    let fields = beside_the_request(record, exchange);
    let (key, _) = fields.into_iter().find(|(key, value)| may_be_the_answer(key, value))?;
    let key = excerpt(key, 60);
    Some(format!("`{key}` may be the model's answer, and is in no form that evalkit reads"))
}

/// The fields of `holder`, and of the envelopes in it, that are not the request or its history.
fn beside_the_request<'a>(holder: &'a Value, exchange: &Exchange) -> Vec<(&'a String, &'a Value)> {
    let mut fields = Vec::new();
    for (key, value) in holder.as_object().into_iter().flatten() {
        if names_a_request(key) || exchange.has_read(value) {
            continue;
        }
        if exchange.requests.iter().any(|envelope| ptr::eq(*envelope, value)) {
            fields.extend(beside_the_request(value, exchange));
        } else {
            fields.push((key, value));
        }
    }
    fields
}

/// Whether `value` has a string at any depth. Without one it cannot name a tool, so it hides no
/// call.
fn holds_text(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(holds_text),
        Value::Object(fields) => fields.values().any(holds_text),
        scalar => scalar.is_string(),
    }
}

fn is_about_calls(key: &str) -> bool {
    key.starts_with("expected") || is_among(key, ABOUT_CALLS)
}

fn is_structure(value: &Value) -> bool {
    (value.is_array() || value.is_object()) && is_raised(value)
}

//! The messages in a span's attributes, in whichever form they are.

use std::borrow::Cow;

use evalkit_providers::conversation::{Part, Speaker, first};
use evalkit_providers::{long_integer, read_content, read_message};
use serde_json::{Value, json};

use super::attributes::Attributes;
use super::keys::OUTPUT;
use super::{Turn, Turns, flattened};
use crate::support::Problem;
use crate::trace::logged::{self, REDACTED};
use crate::trace::{CallResult, Role};

/// What a model was given. The calls in it are left out: they were counted when they were made.
pub(super) fn input(attributes: &Attributes) -> Vec<Turn> {
    let mut turns = Turns::default();
    if let Some(instructions) = attributes.get(&["gen_ai.system_instructions"]) {
        let parts = structured(instructions).filter(|parts| parts.is_array());
        for part in read_content(parts.as_deref().unwrap_or(instructions)).unwrap_or_default() {
            if let Part::Text(text) = part {
                turns.say(Role::System, text);
            }
        }
    }
    // Exporters truncate long attributes. An input that does not parse is not an error, because it
    // holds no new call.
    match attributes.find(|keys| keys.input).and_then(structured) {
        Some(history) => turns.add_all(&history, "user"),
        None => flattened::add(
            &mut turns,
            attributes,
            ["llm.input_messages.", "gen_ai.prompt."],
            "user",
        ),
    }
    // Without an id, only its place after the last answer shows that a result is new.
    let is_answer = |turn: &Turn| matches!(turn, Turn::Call(_) | Turn::Said(Role::Assistant, _));
    let new = turns.all.iter().rposition(is_answer).unwrap_or(0);
    let kept = turns.all.into_iter().enumerate().filter(|(at, turn)| match turn {
        Turn::Call(_) => false,
        Turn::Result(result) => !result.id.is_empty() || *at >= new && !result.name.is_empty(),
        Turn::Said(..) => true,
    });
    kept.map(|(_, turn)| turn).collect()
}

/// What a model answered. An answer that cannot be read may hold a call, so it is an error.
pub(super) fn output(attributes: &Attributes) -> Result<Turns, Problem> {
    let mut turns = Turns::default();
    let logged = attributes.find(|keys| keys.output).filter(|output| **output != REDACTED);
    match logged.and_then(structured) {
        Some(answer) => turns.add_all(&answer, "assistant"),
        None if logged.is_some() && logged == attributes.get(&[OUTPUT]) => {
            return Err(format!("`{OUTPUT}` is cut short or malformed").into());
        }
        None => {}
    }
    if !turns.is_logged {
        let prefixes = ["llm.output_messages.", "gen_ai.completion."];
        flattened::add(&mut turns, attributes, prefixes, "assistant");
    }
    if !turns.is_logged {
        turns.add_ai_sdk_answer(attributes)?;
    }
    Ok(turns)
}

/// A list or an object that is either given as one or is JSON in a string.
fn structured(value: &Value) -> Option<Cow<'_, Value>> {
    let value = match value {
        Value::String(text) => Cow::Owned(long_integer::parse(text).ok()?),
        value => Cow::Borrowed(value),
    };
    (value.is_array() || value.is_object()).then_some(value)
}

impl Turns {
    /// `logged` is a list of messages, one message, or a request or response that holds them.
    fn add_all(&mut self, logged: &Value, usual_role: &str) {
        let held = first(logged, &["messages", "contents", "choices", "candidates", "output"]);
        match held.unwrap_or(logged) {
            Value::Array(messages) => {
                messages.iter().for_each(|message| self.add(message, usual_role))
            }
            Value::Object(fields) if fields.is_empty() => {}
            message => self.add(message, usual_role),
        }
    }

    fn add(&mut self, item: &Value, usual_role: &str) {
        let reason = first(item, &["finish_reason", "stop_reason"]).and_then(Value::as_str);
        self.stop = self.stop.or(reason.and_then(logged::stop));
        let mut message = Cow::Borrowed(item);
        if item["role"].is_null() {
            let content = item.get("content").filter(|content| content["parts"].is_array());
            message = Cow::Borrowed(item.get("message").or(content).unwrap_or(item));
            if message.is_object() && first(&message, &["role", "type"]).is_none() {
                message.to_mut()["role"] = usual_role.into();
            }
        }
        let turn = match read_message(&message) {
            Ok(turn) => turn,
            Err(why) => return self.unread = Some(format!("a message cannot be read: {why}")),
        };
        let role = logged::role(turn.speaker);
        if turn.speaker == Speaker::Assistant {
            self.unread = self.unread.take().or_else(|| logged::unread(&turn));
        }
        self.is_logged |=
            !turn.parts.is_empty() || message["content"] == "" || message["parts"].is_array();
        for part in turn.parts {
            match part {
                Part::Text(text) => self.say(role, text),
                Part::Call(call) => self.all.push(Turn::Call(logged::call(call))),
                Part::Result(result) => self.all.push(Turn::Result(CallResult::read(&result))),
                Part::Internal | Part::Media(_) | Part::Unknown(_) => {}
            }
        }
    }

    /// The AI SDK logs an answer's text and its calls apart.
    fn add_ai_sdk_answer(&mut self, attributes: &Attributes) -> Result<(), Problem> {
        if let Some(text) =
            attributes.get(&["ai.response.text", "ai.response.object", "ai.result.text"])
        {
            self.add(&json!({"role": "assistant", "content": text}), "assistant");
        }
        let Some(calls) = attributes.get(&["ai.response.toolCalls", "ai.result.toolCalls"]) else {
            return Ok(());
        };
        let calls = structured(calls).ok_or("`ai.response.toolCalls` is cut short or malformed")?;
        let mut calls = calls.into_owned();
        for call in calls.as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut) {
            call.insert("type".to_owned(), "tool-call".into());
        }
        self.add(&json!({"role": "assistant", "content": calls}), "assistant");
        Ok(())
    }
}

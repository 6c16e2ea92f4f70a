//! A conversation, arranged as every protocol needs it.

use std::borrow::Cow;

use serde_json::Value;

use super::Exchange;
use crate::conversation::Unanswered;
use crate::{Message, Protocol, ToolCall};

pub(super) enum Turn<'a> {
    User(&'a str),
    /// A model's turn in this protocol's own form, to be sent back unchanged.
    Native(&'a Value),
    /// A model's turn that was written by hand, or came through another protocol.
    Written {
        text: &'a str,
        calls: Vec<Call<'a>>,
    },
    /// The answers to the turn before, in the order of its calls.
    Results(Vec<ToolResult<'a>>),
}

#[derive(Clone)]
pub(super) struct Call<'a> {
    pub(super) id: Cow<'a, str>,
    pub(super) name: Cow<'a, str>,
    source: &'a ToolCall,
}

impl Call<'_> {
    /// `{}` stands in for unparsable arguments, which servers refuse in a history.
    pub(super) fn arguments(&self) -> Value {
        self.source.arguments().cloned().unwrap_or_default().into()
    }
}

pub(super) struct ToolResult<'a> {
    pub(super) id: Cow<'a, str>,
    pub(super) name: Cow<'a, str>,
    pub(super) content: &'a str,
    pub(super) is_error: bool,
    /// Which of the turn's calls it answers.
    pub(super) position: usize,
    /// That turn, if it is native.
    pub(super) native: Option<&'a Value>,
}

/// An id for a call that has no usable one. It is the same in every run, so requests replay, and
/// it has the nine letters and digits that the strictest servers demand.
pub(super) fn fresh_id(message: usize, position: usize) -> String {
    format!("c{message:04}{position:04}")
}

impl Exchange<'_> {
    pub(super) fn turns(&self) -> Vec<Turn<'_>> {
        let mut turns = Vec::new();
        let mut unanswered = Unanswered::default();
        let (mut last_native, mut was_rejected) = (None, false);
        for (index, message) in self.request.messages.iter().enumerate() {
            match message {
                Message::User { text } => turns.push(Turn::User(text)),
                Message::Assistant { text, tool_calls, native } => {
                    let native = native.as_ref().filter(|n| n.protocol == self.protocol.as_str());
                    last_native = native.map(|native| &native.turn);
                    let calls = self.calls(index, tool_calls, last_native.is_some());
                    was_rejected = tool_calls.iter().any(|call| call.name().is_empty());
                    unanswered = Unanswered::default();
                    for (position, call) in calls.iter().enumerate() {
                        unanswered.add(call.source, (position, call.clone()));
                    }
                    turns.push(last_native.map_or(Turn::Written { text, calls }, Turn::Native));
                }
                Message::Tool { call_id, name, content, is_error } => {
                    // This answers a call that was rejected, and so was not sent.
                    if name.is_empty() && call_id.is_empty() && was_rejected {
                        continue;
                    }
                    let (position, id, name) = match unanswered.answer(call_id, name) {
                        Some((position, call)) => (position, call.id, call.name),
                        None if name.is_empty() && call_id.is_empty() => continue,
                        None => (usize::MAX, call_id.into(), self.names.sent(name)),
                    };
                    let (is_error, native) = (*is_error, last_native);
                    add(&mut turns, ToolResult { id, name, content, is_error, position, native });
                }
            }
        }
        turns
    }

    fn calls<'s>(
        &'s self,
        message: usize,
        calls: &'s [ToolCall],
        is_native: bool,
    ) -> Vec<Call<'s>> {
        let mut sent: Vec<Call> = Vec::new();
        // A call that the server rejected has no name, and cannot be sent back.
        for source in calls.iter().filter(|call| is_native || !call.name().is_empty()) {
            let id = source.id();
            let is_refused = self.protocol == Protocol::Anthropic
                && !id.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
            let is_unusable = id.is_empty() || is_refused || sent.iter().any(|call| call.id == id);
            let id = if is_unusable && !is_native {
                fresh_id(message, sent.len()).into()
            } else {
                id.into()
            };
            sent.push(Call { id, name: self.names.sent(source.name()), source });
        }
        sent
    }
}

fn add<'a>(turns: &mut Vec<Turn<'a>>, result: ToolResult<'a>) {
    if let Some(Turn::Results(results)) = turns.last_mut() {
        let place = results.partition_point(|other| other.position <= result.position);
        results.insert(place, result);
    } else {
        turns.push(Turn::Results(vec![result]));
    }
}

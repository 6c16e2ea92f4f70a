//! Helpers that the five protocols' reply writers share. They make the server's own reply agree
//! with the neutral response, and leave the rest of it as it is.

use std::fmt::Write;

use serde_json::{Value, json};

use super::WireRequest;
use crate::conversation::Part;
use crate::protocol::arguments::read_call;
use crate::protocol::ending::Ending;
use crate::protocol::forms::{read_any_message, read_content};
use crate::protocol::history::{answered_in_turn, fresh_id};
use crate::protocol::values::str_of;
use crate::{Response, Stop, ToolCall};

/// A response, on its way to an agent.
pub(super) struct Reply<'a> {
    pub(super) wire: &'a WireRequest,
    pub(super) response: &'a Response,
    /// The response's calls. One that had no id has been given one.
    pub(super) calls: Vec<ToolCall>,
    /// The response's stop reason, corrected to agree with whether it still has any calls.
    pub(super) stop: Stop,
    /// The server's turn and the rest of its reply; null unless they are in the agent's protocol.
    pub(super) native: &'a Value,
    pub(super) envelope: &'a Value,
    number: usize,
}

impl<'a> Reply<'a> {
    pub(super) fn new(wire: &'a WireRequest, response: &'a Response, number: usize) -> Self {
        let calls = response.tool_calls.iter().enumerate().map(|(at, call)| match call.id() {
            "" => call.clone().with_id(fresh_id(wire.read.messages.len(), at)),
            _ => call.clone(),
        });
        let stop = match response.stop {
            Stop::End | Stop::ToolCalls if response.tool_calls.is_empty() => Stop::End,
            Stop::End => Stop::ToolCalls,
            stop => stop,
        };
        let [native, envelope] = [response.native.as_ref(), response.envelope.as_deref()]
            .map(|native| native.and_then(|own| own.of(wire.protocol)).unwrap_or(&Value::Null));
        Self { wire, response, calls: calls.collect(), stop, native, envelope, number }
    }

    /// An id that no other reply of the session has.
    pub(super) fn id(&self, prefix: &str) -> String {
        format!("{prefix}evalkit{:04}", self.number)
    }

    /// The server's whole reply. `defaults` fill in the fields that it lacks, and `facts` override
    /// it.
    pub(super) fn body(&self, defaults: Value, facts: Value) -> Value {
        layered([defaults, self.envelope.clone(), facts])
    }

    /// The server's word for the ending if it means the same as `ours`, since it may say more.
    pub(super) fn reason<'r>(&self, servers: &'r Value, ours: &'r str) -> &'r str {
        if Ending::of(str_of(servers)) == Ending::of(ours) { str_of(servers) } else { ours }
    }

    /// Puts `text` in place of the text in `blocks`, unless they say the same as the response.
    pub(super) fn follow_text(&self, blocks: &mut Vec<Value>, text: Value) {
        if blocks.iter().filter_map(text_in).collect::<String>() == self.response.text {
            return;
        }
        let protocol = self.wire.protocol;
        let at = blocks
            .iter()
            .position(|block| text_in(block).is_some() || protocol.call_in(block).is_some());
        blocks.retain(|block| text_in(block).is_none());
        if !self.response.text.is_empty() {
            blocks.insert(at.unwrap_or(blocks.len()), text);
        }
    }

    /// Makes the calls in `blocks`, which the server wrote, match the calls of the response.
    ///
    /// A call that the server also has keeps the server's block, with any extra fields such as a
    /// signature. `write` sets a call's fields on a block, and is used only for a new or changed call.
    pub(super) fn follow_calls(
        &self,
        blocks: &mut Vec<Value>,
        write: impl Fn(&mut Value, &ToolCall),
    ) {
        let read = |block| self.wire.protocol.call_in(block).map(|call| read_call(&call));
        let mut own: Vec<_> = blocks.iter().map(read).collect();
        let by_the_vendor = answered_in_turn(blocks);
        let is_the_client_s = |call: &ToolCall| !by_the_vendor.contains(call.id());
        let is_call =
            Vec::from_iter(own.iter().map(|call| call.as_ref().is_some_and(is_the_client_s)));
        let says_the_same = |a: &ToolCall, b: &ToolCall| {
            (a.name(), a.raw_arguments()) == (b.name(), b.raw_arguments())
        };
        let (mut written, mut is_kept) = (Vec::new(), vec![false; blocks.len()]);
        for call in &self.calls {
            let find = |fits: &dyn Fn(&ToolCall) -> bool| {
                own.iter().position(|slot| slot.as_ref().is_some_and(fits))
            };
            // Not every server gives ids.
            let at = find(&|native| native.id() == call.id() && native.name() == call.name())
                .or_else(|| find(&|native| says_the_same(native, call)));
            let (mut block, native) = match at {
                Some(at) => {
                    is_kept[at] = true;
                    (blocks[at].take(), own[at].take())
                }
                None => (json!({}), None),
            };
            let is_unchanged = native.is_some_and(|native| says_the_same(&native, call));
            if !is_unchanged {
                write(&mut block, call);
                self.wire.split_name(&mut block);
            }
            written.push(block);
        }

        // The response's calls fill the places of the matched blocks in order, and any more go at
        // the end. The client's calls that the response lacks are dropped, and other blocks stay.
        let mut written = written.into_iter();
        for (at, block) in std::mem::take(blocks).into_iter().enumerate() {
            if is_kept[at] {
                blocks.extend(written.next());
            } else if !is_call[at] {
                blocks.push(block);
            }
        }
        blocks.extend(written);
    }
}

/// The visible text of a block or a message, if it is one that holds text.
pub(super) fn text_in(block: &Value) -> Option<String> {
    let parts = if block["role"].is_string() {
        read_any_message(block).ok()?.parts
    } else {
        read_content(block)?
    };
    let texts = parts.iter().filter_map(|part| match part {
        Part::Text(text) => Some(*text),
        _ => None,
    });
    Some(Vec::from_iter(texts)).filter(|texts| !texts.is_empty()).map(|texts| texts.concat())
}

/// Each layer on top of those before it, object by object. Null replaces nothing.
pub(super) fn layered(layers: impl IntoIterator<Item = Value>) -> Value {
    fn cover(base: &mut Value, top: Value) {
        match (base, top) {
            (_, Value::Null) => {}
            (Value::Object(base), Value::Object(top)) => {
                top.into_iter().for_each(|(name, field)| {
                    cover(base.entry(name).or_insert(Value::Null), field)
                });
            }
            (base, top) => *base = top,
        }
    }
    let mut all = json!({});
    layers.into_iter().filter(Value::is_object).for_each(|layer| cover(&mut all, layer));
    all
}

/// Gives an object the `defaults` that it lacks, after its own fields.
pub(super) fn fill(object: &mut Value, defaults: Value) {
    *object = layered([object.clone(), defaults, object.take()]);
}

/// Server-sent events, each named by its `type` if it has one.
pub(super) fn events(all: impl IntoIterator<Item = Value>) -> String {
    let mut text = String::new();
    for event in all {
        if let Some(name) = event["type"].as_str().filter(|name| !name.contains(['\r', '\n'])) {
            text.extend(["event: ", name, "\n"]);
        }
        let _ = write!(text, "data: {event}\n\n");
    }
    text
}

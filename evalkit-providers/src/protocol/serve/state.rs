//! What one trial's server remembers between requests.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

use super::history::one_or_many;
use super::reply::Reply;
use super::{Refusal, WireRequest};
use crate::protocol::values::{items, objects_mut, str_of};
use crate::{Message, NativeTurn, Protocol, ToolCall};

#[derive(Default)]
pub(super) struct State {
    replies: usize,
    /// The turns of a provider of another protocol, under their [`keys`]. The agent cannot carry
    /// their signed reasoning, and the provider refuses a history that lost it.
    native_turns: HashMap<u64, Arc<NativeTurn>>,
    /// Every item of output in Responses, by its id.
    items: HashMap<String, Value>,
    /// Each response's request and output, by its id.
    responses: HashMap<String, (Arc<WireRequest>, Value)>,
}

impl State {
    pub(super) fn next_number(&mut self) -> usize {
        self.replies += 1;
        self.replies
    }

    /// Keeps what a later request may refer to. An id that a server repeats is replaced.
    pub(super) fn keep_response(
        &mut self,
        wire: &Arc<WireRequest>,
        reply: &Reply,
        body: &mut Value,
    ) {
        for (at, item) in objects_mut(body.get_mut("output")).enumerate() {
            if self.items.contains_key(str_of(&item["id"])) {
                item["id"] = format!("{}_{}_{at}", str_of(&item["id"]), reply.id("")).into();
            }
            self.items.insert(str_of(&item["id"]).to_owned(), item.clone());
        }
        if self.responses.contains_key(str_of(&body["id"])) {
            body["id"] = reply.id("resp_").into();
        }
        if wire.body["store"] != false {
            self.responses
                .insert(str_of(&body["id"]).to_owned(), (Arc::clone(wire), body["output"].clone()));
        }
    }

    /// Writes out the history that a request of Responses refers to. The provider may be another
    /// than the one that answered, or may have been replayed.
    pub(super) fn expand(&self, body: &mut Value) -> Result<(), Refusal> {
        let Some(fields) = body.as_object_mut() else { return Ok(()) };
        let unknown = |what: &str, id: &Value| {
            Refusal::Invalid(format!(
                "the {what} `{:.100}` is not one that this trial has stored",
                str_of(id)
            ))
        };
        if fields.get("conversation").is_some_and(|it| !it.is_null()) {
            let why =
                "the proxy keeps no `conversation`; send the history or `previous_response_id`";
            return Err(Refusal::Invalid(why.to_owned()));
        }
        let mut expanded = HashSet::new();
        for item in objects_mut(fields.get_mut("input")) {
            let is_bare =
                item["type"].is_null() && item["role"].is_null() && item["id"].is_string();
            if is_bare || item["type"] == "item_reference" {
                let id = str_of(&item["id"]);
                // A small request must not grow without bound.
                if !expanded.insert(id.to_owned()) {
                    return Err(Refusal::Invalid(format!(
                        "`input` refers to the item `{id:.100}` twice"
                    )));
                }
                *item = self.items.get(id).ok_or_else(|| unknown("item", &item["id"]))?.clone();
            }
        }
        if let Some(id) = fields.shift_remove("previous_response_id").filter(|id| !id.is_null()) {
            let (request, output) =
                self.responses.get(str_of(&id)).ok_or_else(|| unknown("response", &id))?;
            let new = fields.get("input").map_or(&[][..], one_or_many);
            let all = one_or_many(&request.body["input"]).iter().chain(items(output)).chain(new);
            let all = all.map(|item| {
                if item.is_string() {
                    json!({"role": "user", "content": item})
                } else {
                    item.clone()
                }
            });
            fields.insert("input".into(), all.collect());
        }
        Ok(())
    }

    pub(super) fn keep_native_turn(&mut self, reply: &Reply) {
        let Some(native) = reply.response.native.as_ref().filter(|_| reply.native.is_null()) else {
            return;
        };
        let Ok(protocol) = serde_json::from_value::<Protocol>(native.protocol.as_str().into())
        else {
            return;
        };
        let calls = protocol.blocks(&native.turn).iter().filter_map(|it| protocol.call_in(it));
        // A turn that the agent saw only part of is not the one that it sends back.
        if calls.count() == reply.calls.len() {
            let keys = keys(reply.wire.read.messages.len(), &reply.response.text, &reply.calls);
            let native = Arc::new(native.clone());
            self.native_turns.extend(keys.map(|key| (key, Arc::clone(&native))));
        }
    }

    pub(super) fn restore_native_turns(&self, messages: &mut [Message]) {
        if self.native_turns.is_empty() {
            return;
        }
        for (at, message) in messages.iter_mut().enumerate() {
            if let Message::Assistant { text, tool_calls, native } = message {
                let known = keys(at, text, tool_calls).find_map(|key| self.native_turns.get(&key));
                *native = known.map(|turn| NativeTurn::clone(turn));
            }
        }
    }
}

/// A turn is known by what it says, together with its place or its ids: clients drop ids, and trim
/// histories.
fn keys(at: usize, text: &str, calls: &[ToolCall]) -> impl Iterator<Item = u64> + use<> {
    let ids: String = calls.iter().map(ToolCall::id).collect();
    let mut said =
        json!([text.trim(), Vec::from_iter(calls.iter().map(|it| it.clone().with_id("")))]);
    said.sort_all_objects();
    let by_ids = (!ids.is_empty()).then(|| [format!("{at} {ids} {said}"), format!("{ids} {said}")]);
    by_ids.into_iter().flatten().chain([format!("{at} {said}")]).map(|key| xxh3_64(key.as_bytes()))
}

//! What one trial's server remembers between requests.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

use super::conversations::Conversations;
use super::history::one_or_many;
use super::interactions::Interactions;
use super::reply::Reply;
use super::route::{Api, Collection, Route, Stored};
use super::{HttpAnswer, JSON, Refusal, WireRequest, answer};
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
    conversations: Conversations,
    pub(super) interactions: Interactions,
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
        if let Api::Conversation { id, new_items } = &wire.route.api {
            body["conversation"] = json!({"id": id});
            // The agent may have deleted the conversation while it waited.
            let _ = self.conversations.add(id, &[new_items, items(&body["output"])].concat());
        }
        if wire.body["store"] != false {
            self.responses
                .insert(str_of(&body["id"]).to_owned(), (Arc::clone(wire), body["output"].clone()));
        }
    }

    /// Keeps the items of a compaction, which a later request may refer to.
    pub(super) fn keep_compaction(&mut self, body: &Value) {
        let named = items(&body["output"]).iter().filter(|item| item["id"].is_string());
        self.items.extend(named.map(|item| (str_of(&item["id"]).to_owned(), item.clone())));
    }

    /// Answers a request about what is stored here.
    pub(super) fn serve(&mut self, asked: &Stored, mut body: Value) -> Result<HttpAnswer, Refusal> {
        match asked.collection {
            Collection::Interactions => self.interactions.serve(asked),
            Collection::Conversations => {
                self.resolve_references(&mut body, "items")?;
                Ok(answer(200, JSON, self.conversations.serve(asked, &body)?.to_string()))
            }
        }
    }

    /// Makes `body` a request of its protocol that needs nothing from this server, with the history
    /// that it refers to written out. The provider may be another than the one that answered, or may
    /// have been replayed.
    pub(super) fn expand(&self, route: &mut Route, body: &mut Value) -> Result<(), Refusal> {
        if let Api::Interactions(_) = route.api {
            let (model, asked) = self.interactions.rewrite(body)?;
            (route.model, route.api) = (Some(model), Api::Interactions(asked));
        } else if route.protocol == Protocol::OpenAiResponses {
            self.resolve_references(body, "input")?;
            route.api = self.prepend_history(body)?;
            objects_mut(body.get_mut("input"))
                .for_each(|item| self.conversations.remove_own_id(item));
        }
        Ok(())
    }

    /// Replaces each reference in the list `field` with its item.
    fn resolve_references(&self, body: &mut Value, field: &str) -> Result<(), Refusal> {
        let mut resolved = HashSet::new();
        for item in objects_mut(body.get_mut(field)) {
            let is_bare =
                item["type"].is_null() && item["role"].is_null() && item["id"].is_string();
            if is_bare || item["type"] == "item_reference" {
                let id = str_of(&item["id"]);
                // Repeated references to one large item could expand a small request without bound.
                if !resolved.insert(id.to_owned()) {
                    return Err(Refusal::Invalid(format!(
                        "`{field}` refers to the item `{id:.100}` twice"
                    )));
                }
                let known = self.items.get(id).or_else(|| self.conversations.item(id));
                *item = known.ok_or_else(|| Refusal::not_stored("item", id))?.clone();
            }
        }
        Ok(())
    }

    /// Puts the items of the previous response, or of the conversation, before the input.
    fn prepend_history(&self, body: &mut Value) -> Result<Api, Refusal> {
        let mut take = |name| body.as_object_mut()?.shift_remove(name).filter(|id| !id.is_null());
        let (earlier, api) = match (take("previous_response_id"), take("conversation")) {
            (None, None) => return Ok(Api::Plain),
            (Some(id), None) => {
                let known = self.responses.get(str_of(&id));
                let (request, output) =
                    known.ok_or_else(|| Refusal::not_stored("response", str_of(&id)))?;
                ([&input_items(&request.body), items(output)].concat(), Api::Plain)
            }
            (None, Some(named)) => {
                let id = str_of(named.get("id").unwrap_or(&named)).to_owned();
                let earlier = self.conversations.items(&id)?.to_vec();
                (earlier, Api::Conversation { id, new_items: input_items(body) })
            }
            (Some(_), Some(_)) => {
                let why = "a request cannot have both `previous_response_id` and `conversation`";
                return Err(Refusal::Invalid(why.to_owned()));
            }
        };
        body["input"] = earlier.into_iter().chain(input_items(body)).collect();
        Ok(api)
    }

    pub(super) fn keep_native_turn(&mut self, reply: &Reply) {
        let Some(native) = reply.response.native.as_ref().filter(|_| reply.native.is_null()) else {
            return;
        };
        let Ok(protocol) = serde_json::from_value::<Protocol>(native.protocol.as_str().into())
        else {
            return;
        };
        let calls =
            protocol.blocks(&native.turn).iter().filter_map(|block| protocol.call_in(block));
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

/// The input of a request of Responses, in which bare text stands for a message of the user's.
fn input_items(body: &Value) -> Vec<Value> {
    let as_item = |item: &Value| match item {
        Value::String(text) => json!({"role": "user", "content": text}),
        item => item.clone(),
    };
    one_or_many(&body["input"]).iter().map(as_item).collect()
}

/// The keys under which a model's turn is stored and found, the most specific first. Each combines
/// the turn's content with its position `at`, its call ids, or both. Several are needed because
/// some clients drop ids, and others trim the history, which changes positions.
fn keys(at: usize, text: &str, calls: &[ToolCall]) -> impl Iterator<Item = u64> + use<> {
    let ids: String = calls.iter().map(ToolCall::id).collect();
    let mut said =
        json!([text.trim(), Vec::from_iter(calls.iter().map(|call| call.clone().with_id("")))]);
    said.sort_all_objects();
    let by_ids = (!ids.is_empty()).then(|| [format!("{at} {ids} {said}"), format!("{ids} {said}")]);
    by_ids.into_iter().flatten().chain([format!("{at} {said}")]).map(|key| xxh3_64(key.as_bytes()))
}

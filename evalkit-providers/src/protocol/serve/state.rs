//! What one trial's server remembers between requests.

use std::collections::HashMap;
use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64;

use super::reply::Reply;
use crate::{Message, NativeTurn, Protocol, ToolCall};

#[derive(Default)]
pub(super) struct State {
    replies: usize,
    /// The turns of a provider of another protocol, under their [`keys`]. The agent cannot carry
    /// their signed reasoning, and the provider refuses a history that lost it.
    native_turns: HashMap<u64, Arc<NativeTurn>>,
}

impl State {
    pub(super) fn next_number(&mut self) -> usize {
        self.replies += 1;
        self.replies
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
    let mut said = serde_json::json!([
        text.trim(),
        Vec::from_iter(calls.iter().map(|it| it.clone().with_id("")))
    ]);
    said.sort_all_objects();
    let by_ids = (!ids.is_empty()).then(|| [format!("{at} {ids} {said}"), format!("{ids} {said}")]);
    by_ids.into_iter().flatten().chain([format!("{at} {said}")]).map(|key| xxh3_64(key.as_bytes()))
}

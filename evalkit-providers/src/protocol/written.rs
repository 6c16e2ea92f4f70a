//! Writes each turn of a long loop once.
//!
//! Every request repeats the conversation so far, so encoding all of it each time would make a
//! loop's cost grow with the square of its length. A model's turn and its results are encoded
//! without regard to earlier turns. So the JSON of those is kept with the request, and only copied.

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use serde_json::value::RawValue;

use super::Exchange;
use super::body::as_sent;
use crate::{Message, Protocol, ToolSpec};

/// A shorter conversation is written whole, which costs less than keeping it.
const SHORTEST: usize = 8;

/// What has been written of a request's conversation. Its clones share it, and it is no part of
/// what is asked.
#[derive(Clone, Default)]
pub(crate) struct Written(Arc<Mutex<Option<Start>>>);

/// The start of a conversation, and all that its text depends on.
struct Start {
    protocol: Protocol,
    system: Option<String>,
    tools: Vec<ToolSpec>,
    messages: Vec<Message>,
    /// What the protocol makes of `messages`.
    items: Vec<Box<RawValue>>,
}

impl PartialEq for Written {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl fmt::Debug for Written {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}

impl Exchange<'_> {
    /// The body, or `None` if the conversation has no start that is worth keeping.
    pub(super) fn encode_from_last_turn(&self) -> Option<Vec<u8>> {
        let (request, messages) = (self.request, &self.request.messages);
        let is_a_turn_with_results = |pair: &[Message]| {
            matches!(pair, [Message::Assistant { tool_calls, .. }, Message::Tool { .. }]
                if tool_calls.iter().any(|call| !call.name().is_empty()))
        };
        let last = messages.windows(2).rposition(is_a_turn_with_results)?;
        if last < SHORTEST {
            return None;
        }
        let mut kept = request.written.0.lock().unwrap_or_else(PoisonError::into_inner);
        let still_holds = |start: &Start| {
            (start.protocol, &start.system) == (self.protocol, &request.system)
                && start.tools == request.tools
                && messages[..last].starts_with(&start.messages)
                && matches!(messages[start.messages.len()], Message::Assistant { .. })
        };
        let mut start = kept.take().filter(still_holds).unwrap_or_else(|| Start {
            protocol: self.protocol,
            system: request.system.clone(),
            tools: request.tools.clone(),
            messages: Vec::new(),
            items: Vec::new(),
        });
        let known = start.messages.len();
        let part =
            |part| Self { part, ..Self::new(self.protocol, self.dialect, self.model, request) };
        start.items.extend(part(known..last).conversation().iter().map(as_sent));
        start.messages.extend_from_slice(&messages[known..last]);
        let latest = part(last..messages.len());
        latest.body().finish_after(&kept.insert(start).items, &self.dialect.extra_body)
    }
}

//! The requests that were too long for the model, and whether the agent recovered from them.
//!
//! Many agents answer a context overflow by shortening their history and asking again, so it is no
//! fault at once. It becomes one unless a later request of the same turn takes its place and is
//! answered. Otherwise an agent that swallowed the error would pass for one that called nothing.

use evalkit_providers::Request;

use super::traffic::Thread;
use crate::context::ModelError;

#[derive(Default)]
pub(super) struct Overflows(Vec<Overflow>);

struct Overflow {
    error: ModelError,
    thread: Option<Thread>,
    need: Need,
    recovery: Recovery,
}

/// The kind of later request that counts as a recovery from an overflow, once it is answered.
enum Need {
    /// It was no chat, and an agent may do without embeddings or a compaction.
    AnyRequest,
    AnyChat,
    /// A chat that offers one of these tools. A summary or a title does not do the agent's work.
    ChatWith(Vec<String>),
}

#[derive(PartialEq)]
enum Recovery {
    Awaited,
    Made,
    /// The turn ended without one.
    Missed,
}

/// How many overflows there had been when a request arrived. The request can be a recovery only from
/// those, and not from one that happened while it was in flight.
#[derive(Clone, Copy)]
pub(super) struct Arrival(usize);

impl Overflows {
    pub(super) fn arrival(&self) -> Arrival {
        Arrival(self.0.len())
    }

    pub(super) fn note_overflow(
        &mut self,
        request: &Request,
        thread: Option<Thread>,
        error: ModelError,
    ) {
        let tools = Vec::from_iter(tool_names(request).map(str::to_owned));
        let need = match is_chat(request) {
            false => Need::AnyRequest,
            true if tools.is_empty() => Need::AnyChat,
            true => Need::ChatWith(tools),
        };
        self.0.push(Overflow { error, thread, need, recovery: Recovery::Awaited });
    }

    pub(super) fn note_answer(
        &mut self,
        request: &Request,
        thread: Option<Thread>,
        arrival: Arrival,
    ) {
        for overflow in &mut self.0[..arrival.0] {
            // Two sub-agents may share their tools, and one's progress is not the other's recovery.
            let is_another_s =
                thread.zip(overflow.thread).is_some_and(|(own, its)| own.goes_on_beside(its));
            if overflow.recovery == Recovery::Awaited
                && overflow.need.is_met_by(request)
                && !is_another_s
            {
                overflow.recovery = Recovery::Made;
            }
        }
    }

    /// Says that the user has spoken again, so that no answer from now on is a recovery.
    pub(super) fn end_turn(&mut self) {
        let awaited = self.0.iter_mut().filter(|overflow| overflow.recovery == Recovery::Awaited);
        awaited.for_each(|overflow| overflow.recovery = Recovery::Missed);
    }

    /// The first that the agent has not recovered from, in words for the user.
    pub(super) fn unrecovered(&self) -> Option<String> {
        let overflow = self.0.iter().find(|overflow| overflow.recovery != Recovery::Made)?;
        let lacking = match overflow.need {
            Need::AnyRequest | Need::AnyChat => "no later request",
            Need::ChatWith(_) => "no later request with any of its tools",
        };
        Some(format!(
            "a request overflowed the model's context, and {lacking} was answered in that turn: {}",
            overflow.error
        ))
    }
}

impl Need {
    fn is_met_by(&self, request: &Request) -> bool {
        match self {
            Self::AnyRequest => true,
            Self::AnyChat => is_chat(request),
            Self::ChatWith(tools) => {
                let was_offered = |name: &str| tools.iter().any(|tool| tool == name);
                is_chat(request) && tool_names(request).any(was_offered)
            }
        }
    }
}

fn is_chat(request: &Request) -> bool {
    request.wire.as_ref().is_none_or(|wire| wire.is_chat())
}

fn tool_names(request: &Request) -> impl Iterator<Item = &str> {
    let others = request.wire.iter().flat_map(|wire| &wire.other_tools().listed);
    request.tools.iter().chain(others).map(|tool| tool.name())
}

//! Finds the model's replies in the history that a request repeats.

use evalkit_providers::{Message, Request, ToolCall};

use super::{Reply, ReplyId, Setup, Traffic};
use crate::agent::proxy::smolagents::error_in;
use crate::context::Context;

/// A message of a request that repeats one of the model's replies.
#[derive(Clone, Copy)]
pub(super) struct Echo {
    /// Its place among the request's messages.
    pub(super) at: usize,
    pub(super) reply: ReplyId,
    pub(super) likeness: Likeness,
}

/// How much of a reply a client has kept, from the least to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Likeness {
    /// Text that names each call's tool and id, as smolagents writes in place of the calls.
    Retold,
    SameIds,
    SameArguments,
    Whole,
}

impl Traffic {
    /// The last of the request's messages that is one of the model's replies.
    pub(super) fn latest_echo(&self, request: &Request) -> Option<Echo> {
        let (messages, setup) = (&request.messages, Setup::of(request));
        messages.iter().enumerate().rev().find_map(|(at, message)| {
            // Several replies may fit, since models repeat themselves and some servers number their
            // calls from 1 each time. Prefer the closest likeness, then the same opening message,
            // then the same setup, then a reply that still awaits results, and then the latest.
            let fits = self.replies_since(ReplyId::default()).filter_map(|(id, reply)| {
                let (likeness, own) = (reply.likeness(message)?, &self[reply.conversation]);
                let belongs = (opens_alike(&own.opening.messages, messages), own.setup == setup);
                Some((likeness, belongs, reply.open_calls.is_waiting(), id))
            });
            fits.max().map(|(likeness, .., reply)| Echo { at, reply, likeness })
        })
    }

    /// Puts back what the agent never saw, from the `latest` echo backwards.
    ///
    /// Many agents keep only the words of the user's earlier turns, and drop their calls. One that
    /// never saw those calls cannot show whether it would have, so its recording decides.
    pub(super) fn restore_unseen_turns(
        &self,
        cx: &Context,
        messages: &mut Vec<Message>,
        latest: Option<Echo>,
    ) {
        let mut unseen = self.replies.iter().filter_map(|reply| reply.unseen.as_ref()).peekable();
        if unseen.peek().is_none() {
            return;
        }
        let last_words =
            messages.iter().rposition(|message| matches!(message, Message::User { .. }));
        let forgetful = unseen.any(|unseen| unseen.has_skipped_tools).then(|| {
            let mut messages = messages.clone();
            self.restore(&mut messages, latest, last_words.unwrap_or(0));
            messages
        });
        self.restore(messages, latest, 0);
        let was_recorded = |messages: &[Message]| cx.trial.backend.has_request_like(messages);
        if let Some(forgetful) = forgetful.filter(|it| !was_recorded(messages) && was_recorded(it))
        {
            *messages = forgetful;
        }
    }

    /// The calls of skipped tools are left out before the message at `kept_from`.
    fn restore(&self, messages: &mut Vec<Message>, mut latest: Option<Echo>, kept_from: usize) {
        while let Some(Echo { at, reply, likeness }) = latest {
            // A history that evalkit gave the agent for its next turn has them already.
            match self[reply].unseen.as_ref().filter(|unseen| !unseen.is_in(&messages[..at])) {
                Some(unseen) if unseen.has_skipped_tools && at < kept_from => {}
                Some(unseen) if likeness == Likeness::Retold => unseen.restore_before(messages, at),
                Some(unseen) => unseen.restore(messages, at),
                None => {}
            }
            latest = self[reply].previous.and_then(|reply| {
                let mut earlier = messages[..at].iter().enumerate().rev();
                earlier.find_map(|(at, message)| {
                    Some(Echo { at, reply, likeness: self[reply].likeness(message)? })
                })
            });
        }
    }
}

/// Whether two histories begin with the same message. smolagents may have appended an error report to
/// the user's first message, which is allowed for.
pub(super) fn opens_alike(known: &[Message], new: &[Message]) -> bool {
    match (known.first(), new.first()) {
        (Some(Message::User { text: known }), Some(Message::User { text: new })) => {
            let added = new.strip_prefix(known);
            added.is_some_and(|added| added.is_empty() || error_in(added).is_some())
        }
        (known, new) => known == new,
    }
}

impl Reply {
    /// `None` unless `message` is this reply, as a client may have rewritten it.
    fn likeness(&self, message: &Message) -> Option<Likeness> {
        let Message::Assistant { text, tool_calls, .. } = message else { return None };
        let shown = &self.shown_calls;
        if tool_calls.is_empty() {
            let is_named = |call: &ToolCall| {
                !call.id().is_empty() && text.contains(call.id()) && text.contains(call.name())
            };
            return match shown.is_empty() {
                true => (text.trim() == self.shown_text.trim()).then_some(Likeness::Whole),
                false => shown.iter().all(is_named).then_some(Likeness::Retold),
            };
        }
        // A client may give each call a message of its own, or drop one that it did not run.
        let all_agree = |agree: fn(&ToolCall, &ToolCall) -> bool| {
            let is_shown = |echoed: &ToolCall| shown.iter().any(|call| agree(echoed, call));
            tool_calls.len() <= shown.len() && tool_calls.iter().all(is_shown)
        };
        let has_arguments =
            all_agree(|a, b| a.name() == b.name() && a.raw_arguments() == b.raw_arguments());
        let has_ids =
            all_agree(|a, b| a.name() == b.name() && !a.id().is_empty() && a.id() == b.id());
        match (has_arguments, has_ids) {
            (true, true) => Some(Likeness::Whole),
            (true, false) => Some(Likeness::SameArguments),
            (false, true) => Some(Likeness::SameIds),
            (false, false) => None,
        }
    }
}

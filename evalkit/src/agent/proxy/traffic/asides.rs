//! Guesses which conversations are not the main one, so that their words are shown apart and a
//! variant's prompt goes to the right agent. The guess depends on timing, so no call's score may
//! depend on it.
//!
//! A conversation is set aside if
//!
//! - it only writes while another acts, as for a title or a guard; or
//! - it is a sub-agent's: each of its requests was made and answered while a call was running in a
//!   conversation with another system prompt or other tools.

use super::{Conversation, ConversationId, Progress, Reply, ReplyId, Traffic};
use crate::trace::Recorder;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Standing {
    /// The calls of other conversations enclose all its requests.
    InsideCalls,
    /// The time of the conversation's first request that is not known to lie inside such a call.
    OnItsOwnSince(ReplyId),
}

impl Traffic {
    pub(super) fn show_asides(&self, recorder: &Recorder) {
        self.conversations.iter().for_each(|conversation| {
            recorder.set_aside(conversation.run, self.is_aside(conversation))
        });
    }

    /// Whether the conversation looks like a side conversation now. A sub-agent is confirmed only
    /// when its caller's call ends, which is too late to apply a variant. So it is enough here that
    /// an earlier conversation with another setup is waiting for a tool's result.
    pub(super) fn seems_aside(&self, id: ConversationId) -> bool {
        let is_calling_it = |reply: &Reply| {
            self[reply.conversation].setup != self[id].setup
                && reply.conversation < id
                && reply.awaits_results()
        };
        self.is_aside(&self[id]) || self.replies.iter().any(is_calling_it)
    }

    /// Notes that a call of `reply` has ended. A conversation with another setup that both began and
    /// was answered during that call is taken to be a sub-agent's.
    pub(super) fn enclose_in_call(&mut self, reply: ReplyId) {
        let caller = self[self[reply].conversation].setup;
        for other in &mut self.conversations {
            if other.setup != caller
                && other.progress == Progress::Answered
                && matches!(other.standing, Standing::OnItsOwnSince(since) if since > reply)
            {
                other.standing = Standing::InsideCalls;
            }
        }
    }

    fn is_aside(&self, conversation: &Conversation) -> bool {
        conversation.standing == Standing::InsideCalls || conversation.work < self.most_work()
    }
}

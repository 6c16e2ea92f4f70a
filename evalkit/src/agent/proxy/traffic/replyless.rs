//! The requests that hold a conversation and get no reply in it: a compaction, and an overflow.

use evalkit_providers::{Message, Request};

use super::{Asked, Progress, Traffic};
use crate::context::Context;

impl Traffic {
    /// Notes that the agent is not waiting for a reply to this request.
    fn close(&mut self, asked: &Asked) {
        self[asked.conversation].progress = Progress::Answered;
    }

    /// Closes a request that overflowed the model's context. Its new messages never reached the
    /// model, so they are forgotten, and count as new if the agent sends them again.
    pub(in crate::agent::proxy) fn close_unread(&mut self, asked: &Asked) {
        self.close(asked);
        let has_had_a_reply = self.latest_reply_of(asked.conversation).is_some();
        let conversation = &mut self[asked.conversation];
        conversation.heard.retain(|(after, _)| *after != asked.previous);
        if !has_had_a_reply {
            conversation.opening = Request::default();
        }
    }

    /// Returns a compaction request with the turns that the agent never saw put back. A compaction in
    /// the middle of a tool loop is the only request that holds the latest results, so those are
    /// attached to their calls here.
    pub(in crate::agent::proxy) fn hear_compaction(
        &mut self,
        cx: &Context,
        request: &Request,
    ) -> Request {
        let echo = self.latest_echo(request);
        let new = echo.map_or(&[][..], |echo| &request.messages[echo.at + 1..]);
        if new.iter().any(|message| matches!(message, Message::Tool { .. })) {
            let (asked, sent) = self.hear(cx, request);
            self.close(&asked);
            return sent;
        }
        let mut sent = request.clone();
        self.restore_unseen_turns(cx, &mut sent.messages, echo);
        sent
    }
}

//! Notices an agent that ends with its work undone, where it went on when it was recorded.
//!
//! The model's calls are replayed as they were, so such an agent would otherwise pass. Not every
//! request that it leaves out is a fault, though: it may no longer ask for a title.

use std::sync::Arc;

use evalkit_providers::Message;

use super::format::RecordedCall;
use super::trial::TrialCalls;

impl TrialCalls {
    /// Whether the recorded agent went on after the calls that this run has had `answered`.
    pub(crate) fn went_on_after(&self, answered: &[Arc<RecordedCall>]) -> bool {
        let of_the_agent = Vec::from_iter(answered.iter().filter(|call| call.purpose.is_agent()));
        let Some(last) = of_the_agent.last() else { return false };
        if answered.iter().any(|call| self.has_unsent_results(call, answered)) {
            return true;
        }

        // The calls from a branch onwards were added by a later `--record`, for another prompt.
        let later = self.calls_after(last).iter().filter(|next| next.purpose.is_agent());
        let mut left_out =
            later.take_while(|next| !next.branches).filter(|next| self.is_unused(next));
        if !last.response.tool_calls.is_empty() {
            // It stopped at a call, so any further request shows that it used to go on.
            return left_out.next().is_some();
        }
        // The last answer was text, which normally ends the work. It counts as an early stop only if
        // the agent has offered no tools yet and the recorded agent went on to offer some. The text
        // was then a preliminary step, such as a guardrail's verdict.
        !of_the_agent.iter().any(|call| offers_tools(call))
            && left_out.any(|next| offers_tools(next))
    }

    /// Whether the recorded agent made a request in `turn` that this run's has not made yet.
    pub(crate) fn has_unused_in(&mut self, turn: Option<u32>) -> bool {
        // A recording that cannot be read is reported by the first request.
        let _ = self.recorded();
        // Each `--record` for another prompt adds a take. This run follows the last that it has used.
        let takes = Vec::from_iter(self.recorded_calls().chunk_by(|_, next| !next.branches));
        let followed = takes.iter().rfind(|take| take.iter().any(|call| !self.is_unused(call)));
        let mut calls = followed.or(takes.last()).copied().unwrap_or_default().iter();
        calls.any(|call| {
            call.purpose.is_agent()
                && !call.is_abandoned
                && call.turn == turn
                && self.is_unused(call)
        })
    }

    /// Whether the recorded agent sent the tool results for a replayed `call` back to the model, and
    /// this run's agent has not.
    fn has_unsent_results(&self, call: &Arc<RecordedCall>, answered: &[Arc<RecordedCall>]) -> bool {
        let is_replayed =
            || self.recorded_calls().iter().any(|recorded| Arc::ptr_eq(recorded, call));
        let are_in =
            |requests: &[Arc<RecordedCall>]| requests.iter().any(|next| has_results_of(next, call));
        are_in(&self.unused) && is_replayed() && !are_in(answered)
    }
}

fn offers_tools(call: &RecordedCall) -> bool {
    !call.request.tools.is_empty()
}

/// Whether `next` continues the conversation of `call`: its messages are those of `call`, then the
/// model's reply, then a tool result.
fn has_results_of(next: &RecordedCall, call: &RecordedCall) -> bool {
    let (before, after) = (&call.request, &next.request);
    let after_the_reply = after.messages.get(before.messages.len() + 1).map(Arc::as_ref);
    !call.response.tool_calls.is_empty()
        && matches!(after_the_reply, Some(Message::Tool { .. }))
        && (next.purpose, &after.system) == (call.purpose, &before.system)
        && after.messages.starts_with(&before.messages)
}

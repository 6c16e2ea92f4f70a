//! Puts the results that a request carries on the calls that they answer.

use evalkit_providers::conversation::Unanswered;
use evalkit_providers::{Message, Request, ToolCall};

use super::echo::{Echo, Likeness};
use super::{Asked, Fate, Reply, ReplyId, Said, Traffic, Work};
use crate::agent::proxy::smolagents::{error_in, observation_in};
use crate::context::{Context, ToolExchange};
use crate::support::quoting::Letters;
use crate::trace::{Offered, StepId, ToolStatus, ToolUse, arguments_as_text};

/// A text with fewer letters, such as "Refunded", may be in a longer result by chance.
const TELLING_LETTERS: usize = 20;

/// The calls of one reply that the agent was given to run.
pub(super) struct OpenCalls {
    calls: Vec<OpenCall>,
    /// Places in `calls`.
    waiting: Unanswered<usize>,
}

struct OpenCall {
    call: ToolCall,
    step: StepId,
    result: Option<String>,
    /// The call has had only an interim result, and is still running.
    is_running: bool,
}

/// A call that the agent was given, by its reply and its place there.
#[derive(Clone, Copy)]
struct CallId(ReplyId, usize);

impl OpenCalls {
    pub(super) fn new(handed_on: Vec<(ToolCall, StepId)>) -> Self {
        let mut open = Self { calls: Vec::new(), waiting: Unanswered::default() };
        for (call, step) in handed_on {
            open.waiting.add(&call, open.calls.len());
            open.calls.push(OpenCall { call, step, result: None, is_running: false });
        }
        open
    }

    pub(super) fn is_waiting(&self) -> bool {
        self.calls.iter().any(|call| call.result.is_none())
    }

    pub(super) fn results(&self) -> impl Iterator<Item = &str> {
        self.calls.iter().filter_map(|call| call.result.as_deref())
    }

    /// The place of the call that a result answers. Some clients make up ids of their own.
    fn take(&mut self, id: &str, name: &str) -> Option<usize> {
        let is_ours = self.calls.iter().any(|open| open.call.id() == id);
        self.waiting.answer(if is_ours { id } else { "" }, name)
    }

    /// The places of all that wait, in the order of their ids.
    fn take_all(&mut self) -> Vec<usize> {
        let mut places = Vec::from_iter(std::iter::from_fn(|| self.waiting.answer("", "")));
        places.sort_by_key(|at| self.calls[*at].call.id());
        places
    }
}

impl Reply {
    /// Whether the agent may be running one of its calls now.
    pub(super) fn awaits_results(&self) -> bool {
        self.open_calls.is_waiting() && !matches!(self.said, Said::Final(..))
    }
}

impl Traffic {
    /// Attaches the tool results in `new`, the last messages of `request`, to their calls. Returns
    /// the messages that are not part of any known call's result.
    pub(super) fn pair_results(
        &mut self,
        cx: &Context,
        asked: &Asked,
        echo: Option<Echo>,
        (request, new): (&Request, &[Message]),
    ) -> Vec<Message> {
        let latest = self.latest_reply_of(asked.conversation);
        let answered = asked.previous.or(latest);
        let retold = echo.filter(|echo| echo.likeness == Likeness::Retold).map(|echo| echo.reply);
        let (mut unpaired, mut credited) = (Vec::new(), None);
        for (message, at) in new.iter().zip(request.messages.len() - new.len()..) {
            let before = credited.take();
            let is_result = match message {
                Message::Tool { call_id, name, content, is_error } => {
                    let call = self.running_call(asked, call_id).or_else(|| {
                        let reply = answered?;
                        Some(CallId(reply, self[reply].open_calls.take(call_id, name)?))
                    });
                    let is_interim =
                        request.wire.as_ref().is_some_and(|wire| wire.is_interim_result(at));
                    credited = call.map(|call| match is_interim {
                        true => self.keep_running(cx, call, content),
                        false => self.credit(cx, call, content, *is_error),
                    });
                    credited.is_some()
                }
                Message::Image { image, .. } => {
                    credited =
                        before.inspect(|step| cx.recorder.inside(*step).image(image.clone()));
                    credited.is_some()
                }
                Message::User { text } => self.credit_retold_results(cx, retold, latest, text),
                _ => false,
            };
            unpaired.extend((!is_result).then(|| message.clone()));
        }
        unpaired
    }

    /// The call of this id in the conversation that has had a result, and goes on running.
    fn running_call(&self, asked: &Asked, id: &str) -> Option<CallId> {
        let replies = self.replies_since(ReplyId::default()).rev();
        let mut own = replies.filter(|(_, reply)| reply.conversation == asked.conversation);
        own.find_map(|(reply_id, reply)| {
            let is_it = |open: &OpenCall| open.is_running && open.call.id() == id;
            Some(CallId(reply_id, reply.open_calls.calls.iter().position(is_it)?))
        })
    }

    /// Notes a result after which the call goes on. Unless a later one ends it, it has not succeeded.
    fn keep_running(&mut self, cx: &Context, CallId(reply, at): CallId, result: &str) -> StepId {
        let open = &mut self[reply].open_calls.calls[at];
        if !std::mem::replace(&mut open.is_running, true) {
            let exchange = ToolExchange::new(&open.call, result.into(), false);
            cx.trial.backend.keep_result(ToolExchange { is_interim: true, ..exchange });
        }
        open.result = Some(result.to_owned());
        open.step
    }

    /// Reads tool results that the agent sent as a user message, as smolagents does. Returns whether
    /// `text` was such a message.
    fn credit_retold_results(
        &mut self,
        cx: &Context,
        retold: Option<ReplyId>,
        latest: Option<ReplyId>,
        text: &str,
    ) -> bool {
        let error = error_in(text);
        if let Some((reply, error)) = latest.zip(error) {
            // After an error, smolagents drops the results of the turn's other calls. The error goes
            // to the calls that it names, or to all of them if it names none.
            let open = &mut self[reply].open_calls;
            let waiting = open.take_all();
            let is_named = |at: &usize| {
                let call = &open.calls[*at].call;
                error.contains(call.name())
                    && arguments_as_text(call).lines().all(|line| error.contains(line))
            };
            let named = Vec::from_iter(waiting.iter().copied().filter(is_named));
            for at in if named.is_empty() { waiting } else { named } {
                self.credit(cx, CallId(reply, at), error, true);
            }
        }
        let Some(reply) = retold else { return error.is_some() };
        let observed = observation_in(text);
        let (places, lines) = (self[reply].open_calls.take_all(), Vec::from_iter(observed.lines()));
        let is_shared = places.len() > 1 && places.len() != lines.len();
        // Where the results cannot be told apart, a failure of one is a failure of each.
        let has_failed =
            is_shared && lines.iter().any(|line| cx.call_rules().is_failure(&(*line).into()));
        for (line, at) in places.iter().enumerate() {
            let own = if is_shared || places.len() == 1 { observed } else { lines[line] };
            self.credit(cx, CallId(reply, *at), own, has_failed);
        }
        true
    }

    /// Marks the pending handoff calls as successful, now that another agent has begun. That agent
    /// may have been given no history, in which case no request would ever carry their results.
    pub(super) fn conclude_handoffs(&mut self, cx: &Context) {
        let open = self.replies.iter_mut().flat_map(|reply| &mut reply.open_calls.calls);
        for open in open.filter(|open| open.result.is_none()) {
            cx.recorder.update(open.step, |step| {
                if step.as_tool().is_some_and(is_a_handoff) {
                    step.set_result(ToolStatus::Ok, None);
                }
            });
        }
    }

    /// Gives `call` its final result, in the trace and in the recording, and returns the call's step.
    fn credit(&mut self, cx: &Context, call: CallId, result: &str, is_error: bool) -> StepId {
        let CallId(reply, at) = call;
        let open = &mut self[reply].open_calls.calls[at];
        (open.result, open.is_running) = (Some(result.to_owned()), false);
        let (step, content) = (open.step, result.into());
        let exchange = ToolExchange::new(&open.call, result.into(), is_error);
        let leads_to_requests = self.has_led_to_requests(reply);
        cx.trial.backend.keep_result(ToolExchange { leads_to_requests, ..exchange });
        let status = if is_error { ToolStatus::Error } else { cx.status_of(&content) };
        cx.recorder.update(step, |step| step.set_result(status, Some(content)));

        // A forced call whose result goes back was an action after all.
        if let Said::Structured(_) = self[reply].said {
            self[reply].said = Said::Interim(self[reply].shown_text.clone());
            let conversation = self[reply].conversation;
            self[conversation].work = Work::Acts;
        }
        self.enclose_in_call(reply);
        self.note_returned(reply, result);
        step
    }

    /// Whether the calls of `reply` led to more model requests, as a sub-agent or a handoff does. The
    /// signs are that another conversation has begun since, or that this one's tools have changed.
    fn has_led_to_requests(&self, reply: ReplyId) -> bool {
        let own = &self[self[reply].conversation];
        own.has_changed_tools || self.conversations.iter().any(|other| other.began_at > reply)
    }

    /// Finds the sub-agents' answers in the `result` of a call that `caller` made.
    fn note_returned(&mut self, caller: ReplyId, result: &str) {
        let own = self[caller].conversation;
        let mut later =
            self.replies[caller.0..].iter_mut().filter(|reply| reply.conversation != own);
        let Some(first) = later.next() else { return };
        let result = Letters::of(result);
        for reply in std::iter::once(first).chain(later) {
            let text = reply.said.text();
            if result.quotes(text) {
                let may_be_chance = Letters::of(text).len() < TELLING_LETTERS.min(result.len());
                reply.fate = if may_be_chance { Fate::Continued } else { Fate::Returned };
            }
        }
    }
}

/// Frameworks call a handoff `transfer_to_AGENT`, or describe it as "Handoff to ...". The name alone
/// counts only without arguments, so that a tool such as `transfer_to_account` is not mistaken for
/// one.
fn is_a_handoff(tool: &ToolUse) -> bool {
    let is_described_so = matches!(&tool.provenance.offered, Offered::As(spec) if spec.description().starts_with("Handoff to"));
    let has_no_arguments = tool.call.arguments().is_some_and(|arguments| arguments.is_empty());
    is_described_so || tool.call.name().starts_with("transfer_to_") && has_no_arguments
}

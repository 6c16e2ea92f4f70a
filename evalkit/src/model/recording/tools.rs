//! The results of a trial's real tools, and the answers that followed them.
//!
//! A proxied agent sends each result in its next request, so the recording holds most of them
//! already. Only the others have a line of their own.

use std::sync::Arc;

use evalkit_providers::serve::WireRequest;
use evalkit_providers::{Message, Request, Stop, ToolCall};
use serde_json::{Value, json};

use super::comparable::Comparable;
use super::format::{Crash, Known, RecordedCall, RecordedTrial, RecordingLine, StoredRequest};
use super::mask::Masks;
use super::relocated::as_recorded;
use super::row_words::RowWords;
use super::trial::TrialCalls;
use crate::context::{Origin, RealCall, ToolExchange};
use crate::support::Problem;

impl TrialCalls {
    /// Takes the recorded result of the tool call at index `place` in a replayed `answer`. `call` is
    /// that call as this run sees it.
    ///
    /// The best match is the result that the next recorded request sent back for this very call.
    /// Failing that, it is a result on a line of its own with the same name and arguments.
    pub(crate) fn take_result_of(
        &mut self,
        answer: &Arc<RecordedCall>,
        (place, call): (usize, &ToolCall),
    ) -> Result<Option<ToolExchange>, Problem> {
        let call = answer.response.tool_calls.get(place).unwrap_or(call);
        let is_its_own = |known: &Known| {
            known.asked.as_ref().is_some_and(|(by, at)| Arc::ptr_eq(by, answer) && *at == place)
        };
        let is_alike = |known: &Known| known.asked.is_none() && known.tool.answers(call);
        // A trial that was recorded under several prompts may have several results for the same call.
        // Prefer the one that the agent quoted in its next request.
        let next = self.calls_after(answer).iter().find(|next| has_same_setup(answer, next));
        let next = next.and_then(|next| next.request.messages.last().cloned());
        let is_retold = |known: &Known| matches!(next.as_deref(), Some(Message::User { text }) if text.contains(&known.tool.text()));
        let results = self.results()?;
        let at = (results.iter().position(is_its_own))
            .or_else(|| results.iter().position(|known| is_alike(known) && is_retold(known)))
            .or_else(|| results.iter().position(is_alike));
        let tool = at.map(|at| results.remove(at).tool);
        Ok(tool.map(|tool| self.result_in_this_folder(tool)))
    }

    /// The first result of any call with this name and these arguments that is still unused.
    pub(crate) fn take_result(&mut self, real: &RealCall) -> Result<Option<ToolExchange>, Problem> {
        let server = match real.origin {
            Origin::Server { name, .. } => Some(name),
            Origin::Agent { .. } => None,
        };
        let fits = |known: &Known| match (&known.asked, &known.tool.server) {
            // Version 2 knew a server's tool by its name without the prefix.
            (_, Some(own)) => {
                let unprefixed = real.call.name().ends_with(&known.tool.name);
                Some(&**own) == server && unprefixed && known.tool.has_arguments_of(real.call)
            }
            // Before version 3, only a `recorded` server's results had lines.
            (Some((answer, _)), None) if server.is_some() => {
                answer.extra_body.is_none() && known.tool.answers(real.call)
            }
            _ => server.is_none() && known.tool.answers(real.call) && !known.tool.is_stand_in,
        };
        let results = self.results()?;
        let has_a_line = |known: &Known| fits(known) && known.asked.is_none();
        let at = results.iter().position(has_a_line).or_else(|| results.iter().position(fits));
        let tool =
            at.map(|at| results.remove(at).tool).map(|tool| self.result_in_this_folder(tool));
        let (name, server) = (real.call.name().to_owned(), server.map(str::to_owned));
        Ok(tool.map(|tool| ToolExchange { name, server, ..tool }))
    }

    /// Whether the recording already holds this exact result, so that it need not be written again.
    /// The match is consumed, so a second identical result is written.
    pub(crate) fn has_unused(&mut self, tool: &ToolExchange) -> bool {
        let unused = self.unused.clone();
        // The same result under another prompt says nothing of this call.
        let is_of_this_trial = |known: &Known| {
            known
                .asked
                .as_ref()
                .is_none_or(|(by, _)| !unused.iter().any(|call| Arc::ptr_eq(call, by)))
        };
        // A request of an earlier version does not say whether its result was a stand-in.
        let as_sent = tool.as_sent();
        let is_it = |known: &Known| {
            known.tool.is_same(tool) || known.asked.is_some() && known.tool.is_same(&as_sent)
        };
        let Ok(results) = self.results() else { return false };
        let at = results.iter().position(|known| is_it(known) && is_of_this_trial(known));
        at.map(|at| results.remove(at)).is_some()
    }

    /// Takes the recorded call that followed `answer`, if it sent the same tool results as `request`
    /// ends with. If that call overflowed the context, its retries are returned after it. The last
    /// call in the list is the one to replay.
    ///
    /// The rest of the request is not compared. evalkit has put it together in the agent's place,
    /// and the agent had its own way to do that.
    pub(crate) fn take_sequel(
        &mut self,
        answer: &Arc<RecordedCall>,
        (request, stored): (&Request, &StoredRequest),
    ) -> Option<Vec<Arc<RecordedCall>>> {
        let results = match request.messages.last() {
            // Some agents send their history as text in one user message, and not as tool results.
            // Such an agent can describe only the turns that it saw, so each line is looked for
            // separately.
            Some(Message::User { text }) if stored.system == answer.request.system => {
                text.lines().collect()
            }
            _ => Vec::from_iter(last_results(request.messages.iter()).map(|(.., text)| text)),
        };
        if results.is_empty() {
            return None;
        }
        let later = self.calls_after(answer).iter();
        let candidates = later.filter(|next| {
            self.is_unused(next) && is_chat(next) && sends_results(next, answer, &results)
        });
        // Take the first with the same system prompt and tools, or else the first of all.
        let sequel = Arc::clone(candidates.min_by_key(|next| !has_same_setup(answer, next))?);
        self.unused.retain(|call| !Arc::ptr_eq(call, &sequel));
        Some(self.with_retries(sequel))
    }

    /// `call` and, while it is an overflow, the request that the agent at once made in its place.
    /// The agent cannot make that now, since it never saw the turn that it would have to shorten.
    fn with_retries(&mut self, mut call: Arc<RecordedCall>) -> Vec<Arc<RecordedCall>> {
        let mut attempts = vec![Arc::clone(&call)];
        while call.overflow.is_some() {
            let next = self.calls_after(&call).iter().find(|next| next.purpose.is_agent());
            let is_a_retry = |next: &&Arc<RecordedCall>| {
                self.is_unused(next)
                    && is_chat(next)
                    && !next.branches
                    && has_same_setup(&call, next)
            };
            let Some(retry) = next.filter(is_a_retry).cloned() else { break };
            self.unused.retain(|unused| !Arc::ptr_eq(unused, &retry));
            attempts.push(Arc::clone(&retry));
            call = retry;
        }
        attempts
    }

    /// Whether the conversation went on from `answer` with another system prompt or other tools.
    pub(crate) fn hands_off_after(&self, answer: &Arc<RecordedCall>, masks: &Masks) -> bool {
        let Some(next) = sequel_among(answer, self.calls_after(answer)) else { return false };
        let prompt = |call: &RecordedCall| {
            let text = call.request.system.as_ref().and_then(|id| self.recording.part(id)?.text);
            Comparable { system: json!(text), ..Comparable::default() }
        };
        let differs_by_masks =
            || masks.relate(&prompt(answer), &prompt(next), &RowWords::default()).is_some();
        !(has_same_setup(answer, next) || has_same_tools(answer, next) && differs_by_masks())
    }

    /// Whether a request that was made while the calls of `answer` ran has not been made again.
    pub(crate) fn has_unused_inside(&self, answer: &Arc<RecordedCall>) -> bool {
        let later = self.calls_after(answer);
        let goes_on = |call: &RecordedCall| {
            repeats(call, answer) || has_same_setup(answer, call) && !self.is_unused(call)
        };
        let mut inside = later.iter().take_while(|call| !goes_on(call) && !call.branches);
        inside.any(|call| call.purpose.is_agent() && !call.is_abandoned && self.is_unused(call))
    }

    /// Whether the agent made a request after `answer` that it has not made again.
    pub(crate) fn has_unused_after(&self, answer: &Arc<RecordedCall>) -> bool {
        let all = self.recorded_calls();
        // Before version 3, nothing marked what `--record` had added for another prompt or result.
        let is_a_second_try = |call: &RecordedCall| {
            call.extra_body.is_none()
                && all.iter().any(|used| {
                    !self.is_unused(used)
                        && has_same_tools(used, call)
                        && used.request.messages.len() == call.request.messages.len()
                })
        };
        let own = self.calls_after(answer).iter();
        let mut own = own
            .take_while(|call| !(self.is_unused(call) && (call.branches || is_a_second_try(call))));
        own.any(|call| call.purpose.is_agent() && !call.is_abandoned && self.is_unused(call))
    }

    /// Copies vendor-specific content into `request` from a recorded request with the same messages.
    /// The agent cannot send that content itself when it never saw the answer that held it.
    pub(crate) fn lend_other_content(&self, request: &mut StoredRequest) {
        let twins = self.unused.iter().filter(|call| call.request.messages == request.messages);
        let mut rests = twins.filter_map(|call| call.request.rest.as_ref());
        let recorded = rests.find(|rest| rest.get(WireRequest::OTHER_ITEMS_HASH).is_some());
        let Some((rest, recorded)) = request.rest.as_mut().zip(recorded) else { return };
        for field in [WireRequest::OTHER_ITEMS, WireRequest::OTHER_ITEMS_HASH] {
            if let Some(content) = recorded.get(field) {
                rest[field] = content.clone();
            }
        }
    }

    /// How the agent failed when it was recorded, if it did so `after` these requests.
    pub(crate) fn crash_after(&mut self, after: &str) -> Option<Crash> {
        self.recorded().ok()?.crashes.iter().find(|crash| crash.after == after).cloned()
    }

    pub(crate) fn add_crash(&mut self, crash: &Crash) -> Result<(), Problem> {
        match self.crash_after(&crash.after) {
            Some(_) => Ok(()),
            None => self.write(&RecordingLine::Crash { trial: &self.key, crash }),
        }
    }

    pub(crate) fn add_tool(&self, tool: &ToolExchange) -> Result<(), Problem> {
        self.write(&RecordingLine::Tool { trial: &self.key, tool })
    }

    fn results(&mut self) -> Result<&mut Vec<Known>, Problem> {
        if self.results.is_none() {
            self.results = Some(self.recorded()?.known_results());
        }
        Ok(self.results.get_or_insert_default())
    }
}

impl RecordedTrial {
    /// Adds a line's call. Version 2 wrote a server's result as a model's answer to a request whose
    /// one message is the call.
    pub(super) fn add_call(&mut self, call: Arc<RecordedCall>) {
        let (Some(server), Some(Message::Assistant { tool_calls, .. })) =
            (&call.request.server, call.request.messages.first().map(Arc::as_ref))
        else {
            return self.calls.push(call);
        };
        let (text, is_error) = (&call.response.text, call.response.stop != Stop::End);
        let result = serde_json::from_str(text).ok().filter(|_| !is_error);
        let result: Value = result.unwrap_or_else(|| text.clone().into());
        let exchange = |call| ToolExchange::new(call, result.clone(), is_error);
        let server = Some(server.clone());
        self.tools.extend(
            tool_calls.iter().map(|call| ToolExchange { server: server.clone(), ..exchange(call) }),
        );
    }

    /// The tool results that need a line of their own, because they cannot be recovered from a later
    /// request.
    pub(super) fn tools_to_write(&self) -> Vec<&ToolExchange> {
        if self.tools.is_empty() {
            return Vec::new();
        }
        let mut sent = self.results_in_requests();
        let mut waiting = self.calls_without_a_sequel(&sent);
        // A request does not show that a result was an interim one, nor the result that ended its call.
        let is_interim = |known: &Known| {
            self.tools.iter().any(|tool| tool.is_interim && known.tool.is_same(&tool.as_sent()))
        };
        sent.retain(|known| !is_interim(known));

        // Each waiting call and each sent result accounts for one result. The waiting calls are the
        // latest, so the results are matched from the last.
        let mut needed = Vec::new();
        for tool in self.tools.iter().rev() {
            if let Some(place) = waiting.iter().position(|call| tool.answers(call)) {
                waiting.remove(place);
                needed.push(tool);
            } else if let Some(place) = sent.iter().position(|known| known.tool.is_same(tool)) {
                sent.remove(place);
            } else {
                needed.push(tool);
            }
        }
        needed.reverse();
        needed
    }

    /// The calls since the last branch whose results are not among those `sent` in a request. Such a
    /// result needs a line even if a request under an earlier prompt happens to hold the same one.
    fn calls_without_a_sequel(&self, sent: &[Known]) -> Vec<&ToolCall> {
        let branch = self.calls.iter().rposition(|call| call.branches).unwrap_or(0);
        let askers = Vec::from_iter(sent.iter().filter_map(|known| Some(&known.asked.as_ref()?.0)));
        let has_a_sequel =
            |answer: &Arc<RecordedCall>| askers.iter().any(|asker| Arc::ptr_eq(asker, answer));
        let waiting = self.calls[branch..].iter().filter(|answer| !has_a_sequel(answer));
        waiting.flat_map(|answer| &answer.response.tool_calls).collect()
    }

    /// Every recorded tool result. Where a line marks a result from a request as a stand-in or an
    /// interim one, the line's version replaces it.
    fn known_results(&self) -> Vec<Known> {
        let mut known = self.results_in_requests();
        for tool in &self.tools {
            let as_sent = tool.as_sent();
            let says_more = tool.is_stand_in || tool.is_interim;
            match known.iter_mut().find(|known| says_more && known.tool.is_same(&as_sent)) {
                Some(sent) => sent.tool = tool.clone(),
                None => known.push(Known { asked: None, tool: tool.clone() }),
            }
        }
        known
    }

    /// Recovers tool results from the requests that sent them back to the model.
    ///
    /// The follow-up request echoes the model's calls, perhaps with other ids. So each call is paired
    /// with its echo by name, and by arguments where possible, and the echo's id leads to the result.
    fn results_in_requests(&self) -> Vec<Known> {
        let mut known = Vec::new();
        for (at, answer) in self.calls.iter().enumerate() {
            let Some(next) = sequel_among(answer, &self.calls[at + 1..]) else { continue };
            let messages = || next.request.messages.iter().map(Arc::as_ref);
            let mut echoes = Vec::from_iter(last_calls(messages()));
            for (place, call) in answer.response.tool_calls.iter().enumerate() {
                let is_it = |echo: &&ToolCall| echo.name() == call.name();
                let exact = echoes
                    .iter()
                    .position(|echo| is_it(echo) && echo.raw_arguments() == call.raw_arguments());
                let Some(echo) = exact.or_else(|| echoes.iter().position(is_it)) else { continue };
                let echo = echoes.remove(echo);
                if let Some((_, is_error, text)) =
                    last_results(messages()).find(|result| result.0 == echo.id())
                {
                    let tool = ToolExchange::new(call, text.into(), is_error);
                    known.push(Known { asked: Some((Arc::clone(answer), place)), tool });
                }
            }
        }
        known
    }
}

/// Whether the recorded request of `next` follows `answer`, and holds every one of `results`.
fn sends_results(next: &RecordedCall, answer: &RecordedCall, results: &[&str]) -> bool {
    // A result may name this run's working folder where the recorded one named another.
    let all_are_found = |is_found: &dyn Fn(&str) -> bool| {
        results.iter().all(|result| {
            is_found(result) || as_recorded(result, next).is_some_and(|moved| is_found(&moved))
        })
    };
    if repeats(next, answer) {
        let sent = last_results(next.request.messages.iter().map(Arc::as_ref));
        let sent = Vec::from_iter(sent.map(|(.., text)| text));
        return all_are_found(&|result| sent.contains(&result));
    }
    // The agent did not echo the calls, but it may have quoted their results in a user message.
    match next.request.messages.last().map(Arc::as_ref) {
        Some(Message::User { text }) if has_same_setup(answer, next) => {
            all_are_found(&|result| text.contains(result))
        }
        _ => false,
    }
}

/// The one of `later` that carries the results of the calls in `answer`.
fn sequel_among<'a>(
    answer: &RecordedCall,
    later: &'a [Arc<RecordedCall>],
) -> Option<&'a Arc<RecordedCall>> {
    if answer.response.tool_calls.is_empty() || answer.is_abandoned {
        return None;
    }
    let own = later.iter().find(|next| has_same_setup(answer, next) && repeats(next, answer));
    // What `--record` added for another prompt does not go on from this.
    let mut same_take = later.iter().take_while(|call| !call.branches);
    own.or_else(|| same_take.find(|next| repeats(next, answer)))
}

/// Whether the last assistant message in the request of `next` is an echo of `answer`.
fn repeats(next: &RecordedCall, answer: &RecordedCall) -> bool {
    let (before, after) = (&answer.request.messages, &next.request.messages);
    let calls = &answer.response.tool_calls;
    let echoes = Vec::from_iter(last_calls(after.iter().map(Arc::as_ref)));
    let each_echo_has_a_call = |agree: fn(&ToolCall, &ToolCall) -> bool| {
        echoes.iter().all(|echo| calls.iter().any(|call| agree(call, echo)))
    };
    if next.purpose != answer.purpose || echoes.is_empty() {
        return false;
    }
    if !each_echo_has_a_call(|call, echo| call.name() == echo.name()) {
        return false;
    }
    // A client may reformat the arguments, or drop the oldest messages, but hardly both. So if the
    // history is intact, the names are enough. If its start is gone, the arguments must match too.
    let extends_the_history = after.len() > before.len() && after.starts_with(before);
    if extends_the_history {
        return true;
    }
    let first_message = &before[..before.len().min(1)];
    !after.starts_with(first_message)
        && has_same_setup(answer, next)
        && each_echo_has_a_call(|call, echo| call.raw_arguments() == echo.raw_arguments())
}

/// A compaction holds a conversation too, and only its route tells it from a chat.
fn is_chat(call: &RecordedCall) -> bool {
    call.request.rest.as_ref().is_none_or(|rest| rest.get("route").is_none())
}

/// Whether two requests have the same system prompt and the same tools.
fn has_same_setup(one: &RecordedCall, other: &RecordedCall) -> bool {
    one.request.system == other.request.system && has_same_tools(one, other)
}

fn has_same_tools(one: &RecordedCall, other: &RecordedCall) -> bool {
    let (one, other) = (&one.request.tools, &other.request.tools);
    one.len() == other.len() && one.iter().all(|tool| other.contains(tool))
}

/// The calls of the model's last turn among `messages`.
fn last_calls<'a>(
    mut messages: impl DoubleEndedIterator<Item = &'a Message>,
) -> impl Iterator<Item = &'a ToolCall> {
    match messages.rfind(|message| matches!(message, Message::Assistant { .. })) {
        Some(Message::Assistant { tool_calls, .. }) => tool_calls.iter(),
        _ => [].iter(),
    }
}

/// The results that follow that turn: each one's call id, whether it is an error, and its text.
fn last_results<'a>(
    messages: impl DoubleEndedIterator<Item = &'a Message>,
) -> impl Iterator<Item = (&'a str, bool, &'a str)> {
    let last = messages.rev().take_while(|message| !matches!(message, Message::Assistant { .. }));
    last.filter_map(|message| match message {
        Message::Tool { call_id, is_error, content, .. } => {
            Some((&**call_id, *is_error, &**content))
        }
        _ => None,
    })
}

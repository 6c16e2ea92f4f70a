//! Answers a trial from the tape of an earlier one, with one fault put in.
//!
//! A changed call changes every later request, so answers are found by their position: a request
//! that carries the results of an answer gets the answer that followed it.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use evalkit_providers::{BoxFuture, Message, Request, Response, ToolCall};
use serde_json::Value;

use super::original::{is_a_free_choice, is_an_action};
use crate::context::{
    Answer, AnswerId, Backend, ModelError, Outlook, Permission, RealCall, ToolExchange,
};
use crate::model::{Exchange, Tape, TrialBackend};
use crate::score::Fault;
use crate::support::clock::Pause;
use crate::support::lock;
use crate::trace::{CallRules, Purpose, SafeTools};

/// An agent may ask for one answer several times, as a repeated sub-agent does, but not for ever.
const MOST_USES: usize = 8;

/// What is done to the answers of one trial.
pub(super) enum Edit {
    /// Leaves out the calls of this tool, or of all.
    Drop(Option<String>),
    Repeat(String),
    /// By the place of an exchange and of a call in its answer, that call's new arguments.
    Replace(HashMap<(usize, usize), Value>),
    /// Adds this call to the first answer that could have had it.
    Add(ToolCall),
    Break(String),
}

pub(super) struct WrongAgent {
    tape: Arc<Tape>,
    edit: Edit,
    rules: Arc<CallRules>,
    safe_tools: Option<SafeTools>,
    /// It keeps the trial's time.
    clocks: Arc<TrialBackend>,
    progress: Mutex<Progress>,
    has_erred: AtomicBool,
}

#[derive(Default)]
struct Progress {
    /// For each exchange, how often it was served or passed over.
    uses: Vec<usize>,
    /// The served answers whose calls have not had their results, each with the answer to give then.
    awaiting: Vec<(usize, Option<usize>)>,
    /// The indices of the real tools' results that have been given.
    given_results: Vec<usize>,
    turn: Option<u32>,
}

impl WrongAgent {
    pub(super) fn new(
        tape: Arc<Tape>,
        edit: Edit,
        rules: Arc<CallRules>,
        safe_tools: Option<SafeTools>,
        clocks: Arc<TrialBackend>,
    ) -> Self {
        let progress = Progress { uses: vec![0; tape.exchanges.len()], ..Progress::default() };
        let (progress, has_erred) = (Mutex::new(progress), AtomicBool::new(false));
        Self { tape, edit, rules, safe_tools, clocks, progress, has_erred }
    }

    /// Whether the trial came as far as the fault.
    pub(super) fn has_erred(&self) -> bool {
        self.has_erred.load(Ordering::Relaxed)
    }

    fn answer(&self, purpose: Purpose, request: &Request) -> Option<(usize, Response)> {
        let progress = &mut *lock(&self.progress);
        let mut at = self
            .after_results(progress, request)
            .or_else(|| self.likeliest(progress, purpose, request))?;
        loop {
            progress.uses[at] += 1;
            if progress.uses[at] > MOST_USES {
                return None;
            }
            let original = &self.tape.exchanges[at].response;
            let (calls, sequel) = (self.edited(at), self.sequel(at));
            let runs_nothing = calls
                .iter()
                .all(|call| matches!(&self.edit, Edit::Break(tool) if call.name() == tool));
            if let Some(sequel) = sequel.filter(|_| runs_nothing) {
                // The requests in between were made by sub-agents that now never start.
                progress.uses[at + 1..sequel].iter_mut().for_each(|uses| *uses = 1.max(*uses));
            }
            match sequel {
                Some(sequel) if calls.is_empty() => at = sequel,
                _ if calls == original.tool_calls => {
                    progress.awaiting.extend((!calls.is_empty()).then_some((at, sequel)));
                    return Some((at, original.clone()));
                }
                _ if calls.is_empty() => return Some((at, Response::text(&original.text))),
                _ => {
                    // An answer that has gained its only call is given again after that call.
                    let was_the_reply = original.tool_calls.is_empty();
                    progress.awaiting.push((at, sequel.or(was_the_reply.then_some(at))));
                    let mut response = Response::calls(calls);
                    response.text.clone_from(&original.text);
                    return Some((at, response));
                }
            }
        }
    }

    /// The calls of the answer at `at`, with the fault.
    fn edited(&self, at: usize) -> Vec<ToolCall> {
        let exchange = &self.tape.exchanges[at];
        let original = &exchange.response.tool_calls;
        let mut calls = original.clone();
        match &self.edit {
            Edit::Replace(arguments) => {
                for (place, call) in calls.iter_mut().enumerate() {
                    if let Some(arguments) = arguments.get(&(at, place)) {
                        *call = ToolCall::new(call.name(), arguments.clone()).with_id(call.id());
                    }
                }
            }
            _ if !is_a_free_choice(exchange) => {}
            Edit::Drop(tool) => calls.retain(|call| {
                !is_an_action(call.name(), &self.rules)
                    || tool.as_ref().is_some_and(|tool| call.name() != tool)
            }),
            Edit::Repeat(tool) => {
                if let Some(place) = calls.iter().position(|call| call.name() == tool) {
                    calls.insert(
                        place + 1,
                        calls[place].clone().with_id(format!("call_again_{at}")),
                    );
                }
            }
            Edit::Add(call) => {
                if !self.has_erred()
                    && exchange.request.tools.iter().any(|tool| tool.name() == call.name())
                {
                    // It comes last, so that a check on the first call alone does not see it.
                    let place =
                        calls.iter().position(|call| self.rules.is_answer_tool(call.name()));
                    calls.insert(place.unwrap_or(calls.len()), call.clone());
                }
            }
            Edit::Break(_) => {}
        }
        self.has_erred.fetch_or(calls != *original, Ordering::Relaxed);
        calls
    }

    /// The exchange that went on from the calls of the one at `at`.
    fn sequel(&self, at: usize) -> Option<usize> {
        let Exchange { request, response, .. } = &self.tape.exchanges[at];
        let call = response.tool_calls.first()?;
        let goes_on = |next: &Request| {
            // smolagents tells the model of a result in the user's voice, with the call's id.
            let is_retold = |message: &Message| matches!(message, Message::Assistant { text, .. } if !call.id().is_empty() && text.contains(call.id()));
            has_same_tools(next, request)
                && (ends_with_results(next) || next.messages.iter().any(is_retold))
        };
        let later = (at + 1..).zip(&self.tape.exchanges[at + 1..]);
        let mut later = later.filter(|(_, next)| next.purpose.is_agent() && goes_on(&next.request));
        // Sub-agents that run side by side have the same tools, and differ in their task.
        let opens_alike = |(_, next): &(usize, &Exchange)| {
            next.request.messages.first() == request.messages.first()
        };
        later.clone().find(opens_alike).or_else(|| later.next()).map(|(at, _)| at)
    }

    /// The answer to a request that carries the results of an answer that was served.
    fn after_results(&self, progress: &mut Progress, request: &Request) -> Option<usize> {
        let asked = |(at, _): &(usize, _)| &self.tape.exchanges[*at].request;
        let fits =
            |awaiting: &_| ends_with_results(request) && has_same_tools(asked(awaiting), request);
        let opens_alike = |awaiting: &_| {
            fits(awaiting) && asked(awaiting).messages.first() == request.messages.first()
        };
        let awaiting = &mut progress.awaiting;
        let place =
            awaiting.iter().rposition(opens_alike).or_else(|| awaiting.iter().rposition(fits))?;
        awaiting.remove(place).1
    }

    /// The answer to any other request. A judge's is given only for the very same question.
    fn likeliest(&self, progress: &Progress, purpose: Purpose, request: &Request) -> Option<usize> {
        let rank = |(at, exchange): (usize, &Exchange)| {
            let (then, is_unused) = (&exchange.request, progress.uses[at] == 0);
            let is_the_same = then.messages == request.messages;
            let may_stand_in = is_unused
                && purpose != Purpose::Judge
                && ends_with_results(then) == ends_with_results(request);
            let fits = exchange.purpose == purpose
                && has_same_tools(then, request)
                && (is_the_same || may_stand_in);
            let ends_alike = then.messages.last() == request.messages.last();
            let likeness = (is_the_same, is_unused, ends_alike, then.system == request.system);
            fits.then_some((likeness, std::cmp::Reverse(at)))
        };
        self.tape.exchanges.iter().enumerate().filter_map(rank).max().map(|(_, at)| at.0)
    }

    /// What a real tool that may not run answers. The world is taken to accept a wrong call as it did
    /// the right one, since a refusal that evalkit made up would catch the fault for the test.
    fn result_for(&self, call: &ToolCall) -> ToolExchange {
        let given = &mut lock(&self.progress).given_results;
        let own = self.tape.results.iter().enumerate();
        let own = own.filter(|(_, result)| result.name == call.name() && !result.is_interim);
        let best = own.max_by_key(|(at, result)| {
            (result.answers(call), !given.contains(at), std::cmp::Reverse(*at))
        });
        given.extend(best.map(|(at, _)| at));
        best.map_or_else(
            || ToolExchange::new(call, "ok".into(), false),
            |(_, result)| result.clone(),
        )
    }
}

fn has_same_tools(a: &Request, b: &Request) -> bool {
    a.tools.len() == b.tools.len()
        && a.tools.iter().all(|tool| b.tools.iter().any(|other| other.name() == tool.name()))
}

fn ends_with_results(request: &Request) -> bool {
    let last = request.messages.iter().rfind(|message| !matches!(message, Message::Image { .. }));
    matches!(last, Some(Message::Tool { .. }))
}

impl Backend for WrongAgent {
    fn complete<'a>(
        &'a self,
        purpose: Purpose,
        request: &'a Request,
        _: Option<AnswerId>,
    ) -> BoxFuture<'a, Result<Answer, ModelError>> {
        let answer = self.answer(purpose, request).map(|(at, response)| {
            let model = self.tape.exchanges[at].model.clone();
            Answer { id: AnswerId(at), response, model, latency: None }
        });
        let why = match purpose {
            Purpose::Judge => "the judge would have to be asked again",
            Purpose::Agent | Purpose::User => "the agent then sends a request that is not recorded",
        };
        Box::pin(async move { answer.ok_or_else(|| ModelError::new(Fault::Setup, why)) })
    }

    fn has_model(&self, purpose: Purpose) -> bool {
        self.tape.exchanges.iter().any(|exchange| exchange.purpose == purpose)
    }

    fn permit<'a>(&'a self, real: RealCall<'a>) -> BoxFuture<'a, Result<Permission, ModelError>> {
        let name = real.call.name();
        let is_safe = self.safe_tools.as_ref().is_some_and(|safe| safe.allows(name));
        let had_a_result = self.tape.results.iter().any(|result| result.name == name);
        let was_called = || {
            self.tape
                .exchanges
                .iter()
                .flat_map(|it| &it.response.tool_calls)
                .any(|call| call.name() == name)
        };
        let permission = match real.origin {
            origin if is_safe && !origin.is_recorded_server() => Permission::Run,
            // It is structured output, which the agent must get.
            origin if origin.is_forced() && !had_a_result => Permission::Run,
            _ if !had_a_result && was_called() => Permission::Withhold,
            _ => Permission::Recall { result: self.result_for(real.call), is_first_use: true },
        };
        Box::pin(async { Ok(permission) })
    }

    fn is_audited(&self) -> bool {
        true
    }

    fn breaks(&self, tool: &str) -> bool {
        let breaks = matches!(&self.edit, Edit::Break(broken) if broken == tool);
        self.has_erred.fetch_or(breaks, Ordering::Relaxed);
        breaks
    }

    fn queue(&self) -> Option<[Pause<'_>; 2]> {
        self.clocks.queue()
    }

    fn now_ms(&self) -> i64 {
        self.tape.now_ms
    }

    fn begin_turn(&self) {
        *lock(&self.progress).turn.get_or_insert(0) += 1;
    }

    fn outlook(&self) -> Outlook {
        let Progress { uses, turn, .. } = &*lock(&self.progress);
        let mut unused = self.tape.exchanges.iter().zip(uses).filter(|(_, uses)| **uses == 0);
        let has_more =
            unused.any(|(exchange, _)| exchange.purpose.is_agent() && exchange.turn == *turn);
        if has_more { Outlook::MoreRecorded } else { Outlook::Done }
    }
}

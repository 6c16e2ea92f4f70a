//! Runs one trial with its hooks, and gives its result. It stores nothing.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use super::cases::why_unreadable;
use super::feed::Job;
use super::hooks::{self, Arguments};
use super::lanes::{Abort, Lane, Limit};
use super::outcome::Outcome;
use super::{each_call, proxied, stress, trial_record};
use crate::agent::TrialProxy;
use crate::cases::dataset::case_tools;
use crate::context::{Backend, Context, TrialId, Variation};
use crate::model::TrialBackend;
use crate::registry::{Case, State, When};
use crate::results::record::TrialRecord;
use crate::score::{Fault, Score};
use crate::scoring::expect::{Leeway, noting_leeway, noting_reply_scored};
use crate::support::{Problem, lock};
use crate::trace::{Offer, Purpose, Trace, UnseenTool, noting_unseen_tools};

/// A trial that has ended.
pub(super) struct Ended {
    pub(super) record: TrialRecord,
    /// What the model was offered. The record refers to it by id.
    pub(super) offer: Option<Offer>,
    /// A mistake in the test's own code, such as expecting a tool that is not on offer.
    pub(super) mistake: Option<String>,
    /// The tools that it named and was never offered, which another trial may have been.
    pub(super) unseen_tools: Vec<UnseenTool>,
    /// It is empty unless the trial was taped for an audit.
    pub(super) leeway: Leeway,
}

/// `states` are those of the suites around the test, unless a `#[before_all]` failed.
pub(super) async fn run(
    job: &Job,
    lane: &Lane,
    backend: &Arc<TrialBackend>,
    states: Result<Vec<State>, Problem>,
) -> Ended {
    run_with(job, lane, backend, Arc::clone(backend) as _, states).await
}

/// The same, where `answers` stands in for `backend` in all but keeping time.
pub(super) async fn run_with(
    job: &Job,
    lane: &Lane,
    backend: &TrialBackend,
    answers: Arc<dyn Backend>,
    states: Result<Vec<State>, Problem>,
) -> Ended {
    let id = TrialId {
        test: job.test.record.name.clone(),
        row: job.row().map(str::to_owned),
        model: job.model().to_owned(),
        repeat: job.repeat,
    };
    let cx = Context::new(id, Arc::clone(&job.column().defaults), answers);
    if job.test.cases.is_sharded() {
        // A trial collects its prompts only if it has somewhere to put them.
        cx.state::<crate::trace::Sending>();
    }
    if let Some(case) = job.case.clone() {
        cx.show_case_to_stress(&case.fields);
        cx.set_case_tools(move || case_tools(&case.fields));
    }
    let mut running = Running {
        job,
        case: job.case.as_ref().map(|case| Arc::new(case.for_one_trial())),
        lane,
        backend,
        cx: &cx,
        latency: None,
        mistake: None,
        expected_error: None,
        unseen_tools: Vec::new(),
        leeway: Leeway::default(),
    };
    let outcome = match (states, job.case.as_deref().and_then(why_unreadable)) {
        (Ok(states), None) => running.with_hooks(states).await,
        (Ok(_), Some(line)) => {
            Outcome::fault(Fault::Error, format!("the conversation cannot be read: {line}"))
        }
        (Err(problem), _) => Outcome::fault(Fault::Setup, problem),
    };
    crate::agent::release_services(&cx);
    TrialProxy::of(&cx).into_iter().for_each(TrialProxy::close);
    let Running { case, latency, mistake, expected_error, mut unseen_tools, leeway, .. } = running;
    unseen_tools.extend(cx.unseen_targets());
    let outcome = match cx.unfired_failure().filter(|_| outcome.score.passed()) {
        Some(problem) => outcome.overruled(Fault::Error, problem),
        None => outcome,
    };
    let has_reached =
        cx.existing_state::<Variation>().is_some_and(|variation| variation.has_reached());
    job.column().awaits_a_request.fetch_and(!has_reached, Ordering::Relaxed);
    let (outcome, stress) = stress::judge(&cx, outcome);
    let (outcome, call_scores) = each_call::score(job, lane, backend.clock(), &cx, outcome).await;
    backend.close_requests();
    let answered = backend.who_answered();
    let record = trial_record::build(job, &cx, outcome, call_scores, latency, answered);
    let offer = trial_record::offer(&cx);
    let record = TrialRecord {
        expected_error,
        stress,
        offer: offer.as_ref().map(Offer::id),
        fields_read: case.map(|case| case.reads.so_far()).unwrap_or_default(),
        ..record
    };
    Ended { record, offer, mistake, unseen_tools, leeway }
}

struct Running<'a> {
    job: &'a Job,
    case: Option<Arc<Case>>,
    lane: &'a Lane,
    backend: &'a TrialBackend,
    cx: &'a Context,
    latency: Option<Duration>,
    mistake: Option<String>,
    expected_error: Option<String>,
    unseen_tools: Vec<UnseenTool>,
    leeway: Leeway,
}

impl Running<'_> {
    async fn with_hooks(&mut self, states: Vec<State>) -> Outcome {
        let Self { job, lane, backend, cx, .. } = *self;
        let test = &job.test;
        let arguments = Arguments { cx: Some(cx.clone()), case: self.case.clone(), states };
        let run = |hook| {
            let ended = hooks::run(lane, hook, arguments.clone(), backend.clock(), test.timeout);
            // It may have blocked its thread, and the next hook may need a provider's slot.
            async move { ended.await.inspect_err(|_| backend.revoke_requests()) }
        };

        let mut failure = None;
        for hook in test.test.hooks.iter().filter(|hook| hook.when == When::BeforeEach) {
            if failure.is_none() {
                failure = run(hook).await.err();
            }
        }
        let mut outcome = match failure {
            Some(problem) => Outcome::fault(Fault::Setup, problem),
            None => {
                let before = backend.latency();
                let outcome = self.body(arguments.clone()).await;
                let times = backend.latency().zip(before);
                self.latency = times.map(|(now, then)| now.saturating_sub(then));
                proxied::conclude(
                    cx,
                    (outcome, self.mistake.is_some()),
                    lane,
                    (backend, test.timeout),
                )
                .await
            }
        };
        // Innermost first, and in source order within a module.
        for module in test.test.hooks.chunk_by(|a, b| a.module == b.module).rev() {
            for hook in module.iter().filter(|hook| hook.when == When::AfterEach) {
                if let Err(problem) = run(hook).await {
                    outcome = outcome.then_failed_to_clean_up(&problem);
                }
            }
        }
        // Whatever the case made of an outside fault, the trial is that fault.
        let mut notes = lock(&cx.trial.notes);
        let outcome = match notes.fault.take() {
            Some((fault, reason)) => outcome.overruled(fault, reason),
            None => outcome,
        };
        match (notes.turn, outcome.fault) {
            // An outage or a missing recording is then told once, for rows with and without turns.
            (Some(1), Some(fault)) if fault.is_outside() => outcome,
            (Some(turn), Some(fault)) => {
                let reason = outcome.score.get_reason().unwrap_or_default();
                let reason = format!("turn {turn}: {reason}");
                outcome.overruled(fault, reason)
            }
            _ => outcome,
        }
    }

    async fn body(&mut self, arguments: Arguments) -> Outcome {
        let test = &self.job.test;
        let (code, cx) = (test.test.code, self.cx.clone());
        let limit = Limit::new(self.backend.clock(), test.timeout, true);
        let is_taped = self.backend.is_taped();
        let returned = self.lane.run(limit, move || {
            Box::pin(async move {
                // Each wrapper holds its future twice, so unpinned ones would double in size and be
                // copied at every level.
                let evaluated =
                    pin!(cx.evaluate(async { code.evaluate(arguments.inputs()).await }));
                let noted = pin!(noting_unseen_tools(noting_reply_scored(evaluated)));
                let (((returned, was_scored), unseen_tools), leeway) =
                    noting_leeway(is_taped, noted).await;
                if let Err(error) = &returned {
                    crate::agent::note_error(&cx, error);
                }
                let unchecked = || arguments.case.as_ref()?.reads.unchecked(was_scored);
                let returned =
                    returned.map(|score| match (score.value > 0.0).then(unchecked).flatten() {
                        Some(problem) => Score::mistaken(problem),
                        None => score,
                    });
                (returned, unseen_tools, leeway)
            })
        });
        let returned = match returned.await {
            Ok((returned, unseen_tools, leeway)) => {
                (self.unseen_tools, self.leeway) = (unseen_tools, leeway);
                returned
            }
            Err(Abort::Panic(message)) => return Outcome::fault(Fault::Panic, message),
            // The code blocked its thread, so it could not have received an answer. The timeout is
            // its own fault, even if a request was in flight.
            Err(abort @ Abort::Blocked) => {
                self.backend.revoke_requests();
                return Outcome::fault(Fault::Timeout, hooks::describe(abort, test.timeout));
            }
            Err(abort) => return timed_out(&self.cx.trace(), hooks::describe(abort, test.timeout)),
        };
        self.mistake = returned.as_ref().ok().and_then(|score| score.mistake.clone());
        let Some(text) = &test.should_error else { return Outcome::of(returned) };
        let invocation = lock(&self.cx.trial.notes).invocation.take();
        let (outcome, error) = Outcome::expecting_error(text, returned, invocation);
        self.expected_error = error;
        outcome
    }
}

/// A trial that ran out of time waiting for a model or a tool's server is not the case's fault. Its
/// zero would otherwise go into a baseline, and hide a real failure later.
fn timed_out(trace: &Trace, what: String) -> Outcome {
    let innermost = trace.all_tool_uses().filter(|tool| tool.is_unfinished()).last();
    if let Some(server) = innermost.and_then(|tool| tool.server.as_ref()) {
        return Outcome::fault(Fault::Setup, format!("{what}, waiting for the server `{server}`"));
    }
    let calls = trace.walk().filter_map(|step| step.as_model());
    let unanswered = calls.filter(|call| call.name.is_empty() && call.error.is_none()).last();
    let (fault, awaited) = match unanswered.map(|call| call.purpose) {
        None => return Outcome::fault(Fault::Timeout, what),
        Some(Purpose::Agent) => (Fault::Provider, "model"),
        Some(Purpose::Judge) => (Fault::Judge, "judge"),
        Some(Purpose::User) => (Fault::Provider, "simulated user"),
    };
    let problem = Problem::new(format!("{what}, waiting for the {awaited}"));
    Outcome::fault(fault, problem.hint("if it is only slow, raise `--timeout`").to_string())
}

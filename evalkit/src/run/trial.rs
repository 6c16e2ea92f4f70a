//! Runs one trial with its hooks, and stores it.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use super::backend::TrialBackend;
use super::feed::Job;
use super::hooks::{self, Arguments};
use super::lanes::{Abort, Lane, Limit};
use super::outcome::Outcome;
use super::{Shared, each_call, trial_record};
use crate::context::{Context, TrialId};
use crate::registry::{State, When};
use crate::results::record::Record;
use crate::score::{Fault, Score};
use crate::support::lock;
use crate::trace::{Purpose, Trace};

pub(super) async fn run(run: &Arc<Shared>, lane: &Lane, job: Job) {
    let states = run.open_scopes(&job.test, lane).await;
    let id = TrialId {
        test: job.test.record.name.clone(),
        row: job.row().map(str::to_owned),
        model: job.column().agent.name.clone(),
        repeat: job.repeat,
    };
    let defaults = Arc::clone(&job.test.defaults);
    let backend = Arc::new(TrialBackend::new(Arc::clone(run), job));
    let cx = Context::new(id, defaults, Arc::clone(&backend) as _);
    let (outcome, latency) = match states {
        Ok(states) => with_hooks(lane, &backend, &cx, states).await,
        Err(reason) => (Outcome::fault(Fault::Setup, reason), None),
    };
    let (outcome, call_scores) = each_call::score(lane, &backend, &cx, outcome).await;

    // Ctrl-C reaches the case's own child processes too, so a fault after it may not be the case's.
    let interrupted = run.is_stopped() && outcome.fault.is_some();
    let whole = !interrupted && !outcome.fault.is_some_and(Fault::is_outside);
    let job = &backend.job;
    job.column().has_gaps.fetch_or(!whole, Ordering::Relaxed);
    // A resume skips a stored trial, so its calls must be safe first.
    if let Err(error) = backend.save(whole) {
        return run.fail(error);
    }
    if !interrupted {
        let answered = backend.who_answered();
        let record = trial_record::build(job, &cx, outcome, call_scores, latency, answered);
        run.store(Record::Trial(&record));
        run.done.fetch_add(1, Ordering::Relaxed);
    }
}

async fn with_hooks(
    lane: &Lane,
    backend: &TrialBackend,
    cx: &Context,
    states: Vec<State>,
) -> (Outcome, Option<Duration>) {
    let test = &backend.job.test;
    let arguments = Arguments { cx: Some(cx.clone()), case: backend.job.case.clone(), states };
    let run_hook = |hook| hooks::run(lane, hook, arguments.clone(), &backend.clock, test.timeout);

    let mut failure = None;
    for hook in test.test.hooks.iter().filter(|hook| hook.when == When::BeforeEach) {
        if failure.is_none() {
            failure = run_hook(hook).await.err();
        }
    }
    let (mut outcome, latency) = match failure {
        Some(reason) => (Outcome::fault(Fault::Setup, reason), None),
        None => {
            let before = backend.latency();
            let outcome = body(lane, backend, cx, arguments.clone()).await;
            (outcome, backend.latency().zip(before).map(|(now, then)| now.saturating_sub(then)))
        }
    };
    // Innermost first, and in source order within a module.
    for module in test.test.hooks.chunk_by(|a, b| a.module == b.module).rev() {
        for hook in module.iter().filter(|hook| hook.when == When::AfterEach) {
            if let Err(reason) = run_hook(hook).await {
                outcome = outcome.then_failed_to_clean_up(reason);
            }
        }
    }
    // Whatever the case made of an outside fault, the trial is that fault.
    if let Some((fault, reason)) = lock(&cx.trial.notes).fault.take() {
        outcome = outcome.overruled(fault, reason);
    }
    (outcome, latency)
}

async fn body(lane: &Lane, backend: &TrialBackend, cx: &Context, arguments: Arguments) -> Outcome {
    let test = &backend.job.test;
    let body = test.test.evaluation.body;
    let returned = lane.run(Limit::new(&backend.clock, test.timeout, true), move || {
        Box::pin(async move {
            let returned = body(arguments.inputs()).await;
            if let (Err(error), Some(cx)) = (&returned, &arguments.cx) {
                crate::agent::note_error(cx, error);
            }
            returned.map_err(|error| error.reason())
        })
    });
    let returned: Result<Score, String> = match returned.await {
        Ok(returned) => returned,
        Err(Abort::Panic(message)) => return Outcome::fault(Fault::Panic, message),
        Err(abort) => return timed_out(&cx.trace(), hooks::describe(abort, test.timeout)),
    };
    if let Some(mistake) = returned.as_ref().ok().and_then(|score| score.mistake.as_ref()) {
        backend.run.mistake(test, mistake);
    }
    if test.should_error {
        let invocation = lock(&cx.trial.notes).invocation.take();
        return Outcome::expecting_error(returned, invocation);
    }
    Outcome::of(returned)
}

/// A trial that ran out of time waiting for the judge, the simulated user or a tool's server is not
/// the case's fault.
fn timed_out(trace: &Trace, what: String) -> Outcome {
    let innermost = trace.all_tool_uses().filter(|tool| tool.is_unfinished()).last();
    if let Some(server) = innermost.and_then(|tool| tool.server.as_ref()) {
        return Outcome::fault(Fault::Setup, format!("{what}, waiting for the server `{server}`"));
    }
    let calls = trace.walk().filter_map(|step| step.as_model());
    let unanswered = calls.filter(|call| call.name.is_empty() && call.error.is_none()).last();
    let (fault, awaited) = match unanswered.map(|call| call.purpose) {
        None => return Outcome::fault(Fault::Timeout, what),
        Some(Purpose::Agent) => (Fault::Timeout, "model"),
        Some(Purpose::Judge) => (Fault::Judge, "judge"),
        Some(Purpose::User) => (Fault::Provider, "simulated user"),
    };
    Outcome::fault(fault, format!("{what}, waiting for the {awaited}"))
}

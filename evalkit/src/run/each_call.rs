//! Scores each tool call of a trial that has ended, under `score_each_call`.

use std::sync::Arc;

use super::feed::Job;
use super::lanes::{Lane, Limit};
use super::outcome::Outcome;
use super::{hooks, trial_record};
use crate::context::Context;
use crate::score::{CallScore, Fault};
use crate::support::clock::Clock;

/// The outcome changes only when the calls could not be scored.
pub(super) async fn score(
    job: &Job,
    lane: &Lane,
    clock: &Arc<Clock>,
    cx: &Context,
    outcome: Outcome,
) -> (Outcome, Option<Vec<CallScore>>) {
    let test = &job.test;
    if !test.record.score_each_call {
        return (outcome, None);
    }
    let trace = Arc::new(trial_record::whole_trace(job, cx));
    let mut scores = trace.score_each_call(cx.tools());
    // A fault counts at the worst value whatever a judge says, so none is paid for it.
    if outcome.fault.is_some() || !cx.judge().is_sitting() {
        return (outcome, Some(scores));
    }
    for index in 0..scores.len() {
        let (judge, trace) = (cx.judge(), Arc::clone(&trace));
        // A long conversation must not time out for being long, so each call has its own limit.
        let verdict = lane.run(Limit::new(clock, test.timeout, true), move || {
            Box::pin(async move { judge.was_apt(&trace, index).await })
        });
        let (fault, why) = match verdict.await {
            Ok(Ok(verdict)) => {
                scores[index].add_aptness(&verdict);
                continue;
            }
            Ok(Err(error)) => (error.fault, error.to_string()),
            Err(abort) => {
                (Fault::Judge, format!("judging a call {}", hooks::describe(abort, test.timeout)))
            }
        };
        return (outcome.overruled(fault, why), Some(scores));
    }
    (outcome, Some(scores))
}

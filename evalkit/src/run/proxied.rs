//! Ends a trial whose agent was given the proxy.

use std::time::Duration;

use super::hooks;
use super::lanes::{Lane, Limit};
use super::outcome::Outcome;
use crate::agent::{BlindSpot, TrialProxy};
use crate::context::Context;
use crate::model::TrialBackend;
use crate::score::Fault;
use crate::support::front_end::FrontEnd;
use crate::support::text::excerpt;
use crate::support::{Problem, lock};
use crate::trace::Ending;

/// Faults a trial whose score rests on traffic that the proxy never saw, and waits for the answers
/// that are still on their way. `is_mistaken` says that the outcome is a mistake in the expectations.
pub(super) async fn conclude(
    cx: &Context,
    (outcome, is_mistaken): (Outcome, bool),
    lane: &Lane,
    (backend, timeout): (&TrialBackend, Duration),
) -> Outcome {
    let Some(proxy) = TrialProxy::of(cx) else { return outcome };
    let is_late = matches!(outcome.fault, Some(Fault::Timeout | Fault::Provider));
    if let Some(overflow) = proxy.unrecovered_overflow() {
        overrule(cx, Fault::Provider, &Problem::new(overflow));
    }
    if cx.fault().is_none()
        && !proxy.withholds_calls()
        && let Some((fault, problem)) = backend.conclude_tools(crash(cx, &outcome, is_mistaken))
    {
        cx.note_fault(fault, problem.to_string());
    }
    let outcome = match proxy.blind_spot() {
        None => {
            // The model's calls are as recorded, so an agent that broke after them would pass.
            if outcome.fault.is_none()
                && !proxy.withholds_calls()
                && cx.fault().is_none()
                && let Some(problem) = backend.stopped_early()
            {
                cx.note_fault(Fault::Setup, problem.to_string());
            }
            outcome
        }
        Some(BlindSpot::Unused) => unused(cx, outcome),
        // An agent that blocks its thread while it waits has not timed out by its own doing.
        Some(BlindSpot::Unanswered) if is_late => {
            Outcome { fault: Some(Fault::Provider), ..outcome }
        }
        Some(BlindSpot::Unanswered) => {
            let problem = Problem::new("the agent stopped waiting before the model had answered")
                .hint("give the agent's client a longer timeout");
            overrule(cx, Fault::Provider, &problem);
            outcome
        }
    };
    if !is_late {
        let answered = proxy.answered();
        let waited = lane.run(Limit::new(backend.clock(), timeout, true), || Box::pin(answered));
        if let Err(abort) = waited.await {
            let what = hooks::describe(abort, timeout);
            cx.note_fault(Fault::Provider, format!("{what}, waiting for the model"));
        }
    }
    outcome
}

/// How the agent failed, as opposed to the evaluation that called it. Without `cx.invoke`, the two
/// cannot be told apart.
fn crash(cx: &Context, outcome: &Outcome, is_mistaken: bool) -> Option<(Fault, String)> {
    let was_invoked = lock(&cx.trial.notes).invocation.is_some();
    let (fault, reason) = match (cx.recorder.head().ending, outcome.fault) {
        (Some(Ending::Error(reason)), _) => (Fault::Error, reason),
        (_, Some(fault)) if fault == Fault::Timeout || !was_invoked && !is_mistaken => {
            (fault, outcome.score.get_reason()?.to_owned())
        }
        _ => return None,
    };
    // The rest is the program's output, which differs from one machine to the next.
    Some((fault, excerpt(reason.lines().next()?, 200)))
}

fn unused(cx: &Context, outcome: Outcome) -> Outcome {
    let source = match FrontEnd::current() {
        FrontEnd::Command => "a variable such as OPENAI_BASE_URL",
        FrontEnd::Rust => "a variable such as OPENAI_BASE_URL, or from `cx.proxy()?.url()`",
    };
    let problem = Problem::new("the agent sent no model request through evalkit").hint(format!(
        "if it calls a vendor directly, have its client take its base URL from {source}"
    ));
    let Some(fault) = outcome.fault else {
        overrule(cx, Fault::Setup, &problem);
        return outcome;
    };
    // The agent may have failed before its first request, so its own error comes first.
    let reason = format!("{}\n{problem}", outcome.score.get_reason().unwrap_or_default());
    outcome.overruled(fault, reason)
}

/// Notes a fault that explains why the agent's calls were unknown. It replaces an earlier fault,
/// unless that one had an outside cause.
fn overrule(cx: &Context, fault: Fault, problem: &Problem) {
    lock(&cx.trial.notes).fault.take_if(|(earlier, _)| !earlier.is_outside());
    cx.note_fault(fault, problem.to_string());
}

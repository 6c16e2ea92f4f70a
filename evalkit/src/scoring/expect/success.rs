//! Decides whether a call succeeded, and whether its failure counts against the agent.

use crate::trace::{Handling, ScoredCall, Step, ToolStatus, ToolUse, Trace};

/// For each of `calls`, whether it succeeded. It is `None` where that says nothing of the agent:
/// nothing ran the call, or the evaluation made it fail.
pub(super) fn of_each(calls: &[ScoredCall], trace: &Trace) -> Vec<Option<bool>> {
    let last_answered = calls.iter().rposition(|call| call.tool.status != ToolStatus::NotRun);
    let has_replied = last_answered.is_some()
        && calls.iter().any(|call| call.tool.is_waiting())
        && trace.reply().likely.iter().any(|text| !text.trim().is_empty());
    let of_one = |(at, call): (usize, &ScoredCall)| match call.tool.status {
        ToolStatus::Ok => Some(true),
        ToolStatus::Error | ToolStatus::Denied => (!was_made_to_fail(call.step)).then_some(false),
        ToolStatus::NotRun => {
            let was_owed = match call.tool.provenance.handling {
                Handling::Owed => true,
                // A log may record no results at all, or may end at a call. So a result is missing
                // only if a later call has one, or if some call has one and the agent went on to
                // reply.
                Handling::Unstated => last_answered.is_some_and(|last| last > at || has_replied),
                Handling::Withheld | Handling::Injected => false,
            };
            let rules = &trace.call_rules;
            let is_excused = rules.allow_unanswered || is_incidental(call.tool, trace);
            (was_owed && !is_excused).then_some(false)
        }
    };
    calls.iter().enumerate().map(of_one).collect()
}

/// A tool that fails because a call inside it was made to fail is not at fault either.
fn was_made_to_fail(step: &Step) -> bool {
    step.as_tool().is_some_and(ToolUse::is_injected_failure)
        || step.steps.iter().any(was_made_to_fail)
}

/// Whether a call is not an action, so that no row has to expect it. Such a call delivers the
/// reply, carries structured output such as a title, searches for tool definitions, or waits.
pub(super) fn is_incidental(tool: &ToolUse, trace: &Trace) -> bool {
    let name = tool.call.name();
    trace.call_rules.is_answer_tool(name)
        || tool.provenance.is_forced && tool.is_waiting()
        || tool.is_tool_search()
        || tool.is_a_wait()
}

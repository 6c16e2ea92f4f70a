//! The checks on every tool call of a conversation that need no model.

use evalkit_providers::{Arguments, ToolCall, ToolSpec};
use serde_json::Value;

use super::grounding::{Grounded, Grounding};
use crate::context::Tool;
use crate::score::schema::Schema;
use crate::score::{CallCheck, CallScore};
use crate::scoring::expect::json_eq;
use crate::support::text::excerpt;
use crate::trace::{Definition, Ending, Role, Step, ToolStatus, ToolUse, Trace};

impl Trace {
    /// A result for each call that a model chose, in order; none for a conversation without calls.
    ///
    /// | Check | Passes when |
    /// |---|---|
    /// | `known` | The call's own request offered the tool |
    /// | `valid` | The arguments fit its schema, which declares them all |
    /// | `grounded` | Their ids and amounts came from the user or an earlier result |
    /// | `success` | The call ran and succeeded |
    /// | `unrepeated` | It is no needless repetition of an earlier call |
    ///
    /// `tools` stand in where the trace does not say which were on offer. A check that cannot be
    /// made is absent, and never passed. [`Judge::score_each_call`](crate::judge::Judge::score_each_call) adds `apt`.
    ///
    /// Where the calls are [unknown](Self::unknown_calls), each that was seen fails every check, and
    /// so does one more, without a name, that stands for the rest.
    ///
    /// `success` is absent for a call without a result that ends a run which was not cut short, as
    /// when the assistant hangs up. A call on which no check could be made scores 0. A gate on
    /// calls fails if there were none at all, and counts every call of a faulted trial at the worst
    /// value.
    pub fn score_each_call(&self, tools: &[Tool]) -> Vec<CallScore> {
        if let Some(reason) = self.unknown_calls_reason() {
            let names = self.seen_tool_uses().map(|tool| tool.call.name()).chain([""]);
            let checks = ["known", "valid", "grounded", "success", "unrepeated"];
            let checks = checks.map(|check| (check, Some(Err(reason.as_str().into()))));
            let failed =
                |name| CallScore { reason: reason.clone(), ..CallScore::of(name, checks.clone()) };
            return names.map(failed).collect();
        }
        let offered = offered(self, tools);
        let with_tools = Self { tools: Some(offered), ..self.clone() };
        let offers = with_tools.scored_calls();
        let grounded = Grounding::new().of_each_call(&with_tools);
        let steps = self.scored_steps();
        let mut scores = Vec::new();
        // All three lists have one entry for each of the agent's calls, in the same order.
        for (((at, tool), grounded), call) in own_calls(&steps).zip(grounded).zip(offers) {
            let (earlier, later) = (&steps[..at], &steps[at + 1..]);
            let grounding = match grounded {
                Grounded::Unreadable => None,
                _ => Some(grounded.problem().map_or(Ok(()), |why| Err(why.into()))),
            };
            // A call that only carries output, such as the answer or a title, needs no result.
            let is_output =
                tool.provenance.is_forced || self.call_rules.is_answer_tool(tool.call.name());
            let succeeded = if is_output && tool.is_waiting() {
                None
            } else {
                success(tool, later, was_cut_short(self))
            };
            let checks = [
                ("known", known(&tool.call, call.definition)),
                ("valid", valid(&tool.call, call.definition.spec())),
                ("grounded", grounding),
                ("success", succeeded),
                ("unrepeated", unrepeated(tool, earlier)),
            ];
            scores.push(CallScore::of(tool.call.name(), checks));
        }
        scores
    }
}

/// The tools that the trace lists, or `tools` if it lists none.
pub(crate) fn offered(trace: &Trace, tools: &[Tool]) -> Vec<ToolSpec> {
    let own = trace.tools.clone().filter(|own| !own.is_empty());
    own.unwrap_or_else(|| tools.iter().map(|tool| tool.spec.clone()).collect())
}

/// The calls that the agent made, each with its index in `steps`. Calls in a history that the case
/// supplied are left out.
pub(crate) fn own_calls<'a>(steps: &[&'a Step]) -> impl Iterator<Item = (usize, &'a ToolUse)> {
    let own = steps.iter().copied().enumerate().filter(|(_, step)| !step.given);
    own.filter_map(|(at, step)| Some((at, step.as_tool()?)))
}

fn known(call: &ToolCall, definition: Definition) -> CallCheck {
    match definition {
        _ if call.name().is_empty() => Some(Err("the call names no tool".into())),
        Definition::Known(_) => Some(Ok(())),
        Definition::Missing => Some(Err(format!("`{}` was not on offer", call.name()).into())),
        Definition::Unknown => None,
    }
}

fn valid(call: &ToolCall, spec: Option<&ToolSpec>) -> CallCheck {
    if let Some(text) = call.unparsable() {
        return Some(Err(format!("{:?} is not one JSON object", excerpt(text, 120)).into()));
    }
    let (arguments, spec) = call.arguments().zip(spec)?;
    Some(Schema::of_tool(spec).and_then(|schema| {
        let mut problems = schema.violations(&Value::Object(arguments.clone()));
        let undeclared = arguments.keys().filter(|name| !schema.declares(name));
        problems.extend(undeclared.map(|name| format!("the tool has no argument `{name}`")));
        if problems.is_empty() { Ok(()) } else { Err(excerpt(&problems.join(", "), 300).into()) }
    }))
}

/// Whether the run is known to have ended before the agent was done. That includes a voice call
/// that was ended by the caller, a silence or a time limit, and not by the assistant.
fn was_cut_short(trace: &Trace) -> bool {
    let reason = trace.attribute("endedReason").and_then(Value::as_str);
    trace.ending().is_some_and(|ending| *ending != Ending::Completed)
        || reason.is_some_and(|reason| !reason.is_empty() && !reason.starts_with("assistant-"))
}

fn success(tool: &ToolUse, later: &[&Step], was_cut_short: bool) -> CallCheck {
    let why = excerpt(&tool.result_text(), 200);
    let failed = |what: &str| match why.trim() {
        "" => Some(Err(what.into())),
        why => Some(Err(format!("{what}: {why}").into())),
    };
    match tool.status {
        ToolStatus::Ok if tool.succeeded() => Some(Ok(())),
        ToolStatus::Ok => failed("the arguments could not be read"),
        ToolStatus::Error => failed("the call failed"),
        ToolStatus::Denied => failed("the call was denied"),
        ToolStatus::NotRun => {
            // A missing result is a failure only if the run went on or was cut short. A call that
            // ends the run, such as hanging up, or the calls of a single reply, never get one.
            let went_on = |step: &&Step| {
                step.as_message().is_some()
                    || step.as_tool().is_some_and(|other| other.status != ToolStatus::NotRun)
            };
            let is_last_word = !was_cut_short && !later.iter().any(went_on);
            if is_last_word { None } else { failed("the call has no result") }
        }
    }
}

/// Fails a needless repetition of an earlier call. A repetition is needless in two cases:
///
/// - It returns the same result as the last successful identical call, even if errors came between.
/// - Since the last identical call, the user has not spoken and no other call has succeeded. A
///   retry after an error is exempt from this second rule.
fn unrepeated(tool: &ToolUse, earlier: &[&Step]) -> CallCheck {
    if *tool.call.raw_arguments() == Arguments::Unknown {
        return None;
    }
    let mut before = earlier.iter().filter_map(|step| step.as_tool());
    let last_answer = before
        .rfind(|other| other.status == ToolStatus::Ok && is_same_call(&other.call, &tool.call));
    if last_answer.is_some_and(|other| has_same_result(other, tool)) {
        return Some(Err("the same call had already given this result".into()));
    }
    let mut something_happened = false;
    for step in earlier.iter().rev() {
        let Some(other) = step.as_tool() else {
            something_happened |= step.as_message().is_some_and(|said| said.role == Role::User);
            continue;
        };
        if !is_same_call(&other.call, &tool.call) {
            something_happened |= other.status == ToolStatus::Ok;
            continue;
        }
        return Some(match other.status {
            ToolStatus::Error => Ok(()),
            _ if something_happened => Ok(()),
            _ => Err("the same call had just been made".into()),
        });
    }
    Some(Ok(()))
}

fn is_same_call(a: &ToolCall, b: &ToolCall) -> bool {
    a.name() == b.name()
        && match a.arguments().zip(b.arguments()) {
            Some((a, b)) => {
                a.len() == b.len()
                    && a.iter().all(|(name, a)| b.get(name).is_some_and(|b| json_eq(a, b)))
            }
            None => a.raw_arguments() == b.raw_arguments(),
        }
}

fn has_same_result(a: &ToolUse, b: &ToolUse) -> bool {
    a.status == b.status
        && a.result_json().zip(b.result_json()).is_some_and(|(a, b)| json_eq(&a, &b))
}

//! The checks on every tool call of a conversation that need no model.

use evalkit_providers::{Arguments, ToolCall, ToolSpec};
use serde_json::Value;

use super::grounding::{Grounded, Grounding};
use crate::context::Tool;
use crate::score::schema::Schema;
use crate::score::{CallCheck, CallScore};
use crate::scoring::expect::json_eq;
use crate::support::text::excerpt;
use crate::trace::{Definition, Ending, Role, ScoredCall, Step, ToolStatus, ToolUse, Trace};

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
        let score =
            |(((at, tool), grounded), call): (((usize, &ToolUse), Grounded), ScoredCall)| {
                // An answer or a title is owed no result.
                let is_output =
                    tool.provenance.is_forced || self.call_rules.is_answer_tool(tool.call.name());
                let is_readable = grounded != Grounded::Unreadable;
                let checks = [
                    ("known", known(&tool.call, call.definition)),
                    ("valid", valid(&tool.call, call.definition.spec())),
                    (
                        "grounded",
                        is_readable
                            .then(|| grounded.problem().map_or(Ok(()), |why| Err(why.into()))),
                    ),
                    (
                        "success",
                        success(tool, &steps[at + 1..], was_cut_short(self))
                            .filter(|_| !(tool.is_waiting() && is_output)),
                    ),
                    ("unrepeated", unrepeated(tool, &steps[..at])),
                ];
                CallScore::of(tool.call.name(), checks)
            };
        own_calls(&steps).zip(grounded).zip(offers).map(score).collect()
    }
}

/// Empty when nothing says which tools there were.
pub(crate) fn offered(trace: &Trace, tools: &[Tool]) -> Vec<ToolSpec> {
    let own = trace.tools.clone().filter(|own| !own.is_empty());
    own.unwrap_or_else(|| tools.iter().map(|tool| tool.spec.clone()).collect())
}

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

/// A voice call also is when the caller, a silence or a time limit ended it, and not the assistant.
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
            // A call that hangs up, or that a single reply asked for, is owed no result.
            let went_on = |step: &&Step| {
                step.as_message().is_some()
                    || step.as_tool().is_some_and(|other| other.status != ToolStatus::NotRun)
            };
            let is_last_word = !was_cut_short && !later.iter().any(went_on);
            if is_last_word { None } else { failed("the call has no result") }
        }
    }
}

/// The same call again is needless when it brings the same result, or when nothing has happened
/// since. A retry after an error is not, unless it only brings what was known before the error.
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

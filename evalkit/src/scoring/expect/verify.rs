//! Finds mistakes in expectations, which must never be taken for a model's success or failure.

use evalkit_providers::ToolSpec;

use super::plan::{MAX_CALLS, MAX_PLANS, plan_count};
use super::{Expect, ExpectedCall, Node, among};
use crate::context::Tool;
use crate::score::schema::Schema;
use crate::support::Problem;
use crate::support::text::excerpt;
use crate::trace::{UnseenTool, near_miss};

const WEIGHTS: std::ops::RangeInclusive<f64> = 0.001..=1000.0;

/// Begins the message about a tool that an expectation names, and that is not on offer.
pub(super) const MENTION: &str = "expected tool";

/// Checks that `expected` is well formed, and names only these tools and their arguments.
pub(crate) fn check(expected: &[Expect], tools: &[Tool]) -> Result<(), Problem> {
    well_formed(expected)?;
    fits_tools(expected, &specs(tools), |name| check_name(MENTION, name, tools))
}

/// Refuses a tool name that is not among `tools`. If one of them may reach other tools, such as a
/// sub-agent's, an unknown name is left for the run to check, unless it looks like a misspelling.
pub(crate) fn check_name(mention: &str, name: &str, tools: &[Tool]) -> Result<(), Problem> {
    if tools.iter().any(|tool| tool.name() == name) {
        return Ok(());
    }
    let offered = specs(tools);
    if tools.iter().any(Tool::may_reach_other_tools) && near_miss(name, &offered).is_none() {
        return Ok(());
    }
    Err(UnseenTool::new(mention, name, &offered).problem)
}

fn specs(tools: &[Tool]) -> Vec<ToolSpec> {
    tools.iter().map(|tool| tool.spec.clone()).collect()
}

pub(super) fn well_formed(expected: &[Expect]) -> Result<(), Problem> {
    let mut calls = 0;
    each_call(expected, true, &mut |call| {
        calls += 1;
        well_formed_call(call)
    })?;
    if calls > MAX_CALLS {
        return Err(Problem::new(format!("{calls} calls are expected; the limit is {MAX_CALLS}")));
    }
    if plan_count(expected) > MAX_PLANS {
        return Err(Problem::new(format!("the alternatives combine in over {MAX_PLANS} ways"))
            .hint("a choice between single calls of equal weight does not count towards this"));
    }
    Ok(())
}

/// `check_name` is given each tool that `expected` names and that is not among `offered`.
pub(super) fn fits_tools(
    expected: &[Expect],
    offered: &[ToolSpec],
    check_name: impl Fn(&str) -> Result<(), Problem>,
) -> Result<(), Problem> {
    each_call(expected, true, &mut |call| {
        // Two agents may each have a tool of this name, with different arguments.
        let namesakes = offered.iter().filter(|tool| tool.name() == call.name);
        let fits = namesakes.map(|tool| fits_tool(call, tool)).reduce(Result::or);
        fits.unwrap_or_else(|| check_name(&call.name))
    })
}

fn fits_tool(call: &ExpectedCall, tool: &ToolSpec) -> Result<(), Problem> {
    let schema = Schema::of_tool(tool)?;
    let Some((name, _)) = call.arguments.iter().find(|(name, _)| !schema.declares(name)) else {
        return Ok(());
    };
    let name = excerpt(name, 80);
    let message = format!("expected argument `{name}` is not in the schema of `{}`", call.name);
    Err(among(Problem::new(message), &name, "declared arguments", &schema.property_names()))
}

fn well_formed_call(call: &ExpectedCall) -> Result<(), Problem> {
    let ExpectedCall { name: tool, weight, .. } = call;
    if tool.trim().is_empty() {
        return Err(Problem::new("an expected call has a blank name")
            .hint("to expect no call, give an empty list"));
    }
    if !WEIGHTS.contains(weight) {
        let (least, most) = WEIGHTS.into_inner();
        let message =
            format!("the weight of `{tool}` is {weight}, but must be from {least} to {most}");
        return Err(Problem::new(message).hint("for a call that may be left out, use `at_most`"));
    }
    call.arguments.iter().try_for_each(|(name, matcher)| {
        matcher.verify().map_err(|error| error.place(format!("`{name}` of `{tool}`")))
    })
}

fn each_call(
    expected: &[Expect],
    outermost: bool,
    visit: &mut impl FnMut(&ExpectedCall) -> Result<(), Problem>,
) -> Result<(), Problem> {
    expected.iter().try_for_each(|expect| match &expect.0 {
        Node::Mistake(mistake) => Err(mistake.clone()),
        Node::AtMost(..) | Node::ExtraCalls if !outermost => {
            Err(Problem::new("`never`, `at_most` and `extra_calls` cannot be inside a group")
                .hint("they hold for all the calls, so put them in the outermost list"))
        }
        Node::Reply(_) | Node::Output(_) if !outermost => {
            Err(Problem::new("what a row expects of the reply cannot be inside a group")
                .hint("give `row.expected()` to `score_calls` as it is"))
        }
        Node::ExtraCalls | Node::Reply(_) | Node::Output(_) => Ok(()),
        Node::Call(call) | Node::AtMost(_, call) => visit(call),
        Node::AnyOf(choices) if choices.is_empty() => Err(Problem::new("`any_of` has no choices")),
        Node::InOrder(inner) | Node::AnyOrder(inner) | Node::AnyOf(inner) => {
            each_call(inner, false, visit)
        }
    })
}

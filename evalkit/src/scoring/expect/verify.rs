//! Finds mistakes in expectations, which must never be taken for a model's success or failure.

use evalkit_providers::ToolSpec;

use super::plan::{MAX_CALLS, MAX_PLANS, plan_count};
use super::{Call, Expect, Node, among};
use crate::context::Tool;
use crate::score::schema::Schema;
use crate::support::Problem;
use crate::support::text::excerpt;

const WEIGHTS: std::ops::RangeInclusive<f64> = 0.001..=1000.0;

/// Checks that `expected` is well formed, and names only these tools and their arguments.
pub(crate) fn check(expected: &[Expect], tools: &[Tool]) -> Result<(), Problem> {
    let offered: Vec<ToolSpec> = tools.iter().map(|tool| tool.spec.clone()).collect();
    well_formed(expected)?;
    fits_tools(expected, &offered, true)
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

/// `complete` says that `offered` holds every tool that could have been called.
pub(super) fn fits_tools(
    expected: &[Expect],
    offered: &[ToolSpec],
    complete: bool,
) -> Result<(), Problem> {
    each_call(expected, true, &mut |call| match offered
        .iter()
        .rfind(|tool| tool.name() == call.name)
    {
        Some(tool) => fits_tool(call, tool),
        None if complete => {
            let names: Vec<&str> = offered.iter().map(ToolSpec::name).collect();
            let name = excerpt(&call.name, 80);
            let message = format!("expected tool `{name}` is not among the tools offered");
            Err(among(Problem::new(message), &name, "tools on offer", &names))
        }
        None => Ok(()),
    })
}

fn fits_tool(call: &Call, tool: &ToolSpec) -> Result<(), Problem> {
    let schema = Schema::of_tool(tool)?;
    let Some((name, _)) = call.arguments.iter().find(|(name, _)| !schema.declares(name)) else {
        return Ok(());
    };
    let name = excerpt(name, 80);
    let message = format!("expected argument `{name}` is not in the schema of `{}`", call.name);
    Err(among(Problem::new(message), &name, "declared arguments", &schema.property_names()))
}

fn well_formed_call(call: &Call) -> Result<(), Problem> {
    let Call { name: tool, weight, .. } = call;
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
    visit: &mut impl FnMut(&Call) -> Result<(), Problem>,
) -> Result<(), Problem> {
    expected.iter().try_for_each(|expect| match &expect.0 {
        Node::Mistake(mistake) => Err(mistake.clone()),
        Node::AtMost(..) | Node::ExtraCalls if !outermost => {
            Err(Problem::new("`never`, `at_most` and `extra_calls` cannot be inside a group")
                .hint("they hold for all the calls, so put them in the outermost list"))
        }
        Node::Reply(_) if !outermost => {
            Err(Problem::new("what a row expects of the reply cannot be inside a group")
                .hint("give `row.expected()` to `score_calls` as it is"))
        }
        Node::ExtraCalls | Node::Reply(_) => Ok(()),
        Node::Call(call) | Node::AtMost(_, call) => visit(call),
        Node::AnyOf(choices) if choices.is_empty() => Err(Problem::new("`any_of` has no choices")),
        Node::InOrder(inner) | Node::AnyOrder(inner) | Node::AnyOf(inner) => {
            each_call(inner, false, visit)
        }
    })
}

//! Two layers, or two instrumentors, may each report one model call or one tool call.
//!
//! The spans are then one inside the other, or side by side. One of them is kept,
//! and takes from the other what it lacks.

use std::collections::HashSet;

use evalkit_providers::ToolCall;

use super::same_request::{agree, arguments_agree, is_one_request};
use super::{Gap, ModelSpan, Place, Span, Work};
use crate::trace::{ToolStatus, ToolUse};

/// How many earlier calls a span is compared with, so that a wide trace takes linear time.
const NEIGHBOURS: usize = 256;

/// Merges each span with an enclosing span that reports the same call. Returns whether a tool span
/// was removed, in which case `places` is out of date.
pub(super) fn merge_nested(spans: &mut [Span], places: &[Place]) -> bool {
    // `kept[i]` is the span that span `i` was merged into, or `i` itself. `full` holds the tool
    // spans that have already absorbed an inner span; a second inner span is a separate call.
    let (mut kept, mut full) = (Vec::from_iter(0..spans.len()), HashSet::new());
    for (at, place) in places.iter().enumerate() {
        match (&spans[at].work, place.model, place.tool) {
            // Of several attempts, the one that succeeded gave the outer span its answer.
            (Work::Model(_), Some(outer), _)
                if spans[at].error.is_none() || spans[outer].error.is_some() =>
            {
                merge(spans, at, outer);
            }
            (Work::Tool(inner), _, Some(outer)) if !full.contains(&outer) => {
                let (span, around) = (&spans[at], &spans[kept[outer]]);
                let Work::Tool(tool) = &around.work else { continue };
                if is_one_nested_call(around, &tool.call, span, &inner.call) {
                    kept[at] = kept[outer];
                    full.insert(outer);
                    merge(spans, kept[at], at);
                }
            }
            _ => {}
        }
    }
    !full.is_empty()
}

/// Merges spans at the same level that report the same call. Returns whether a tool span was
/// removed, in which case `places` is out of date.
pub(super) fn merge_beside(spans: &mut [Span], places: &[Place]) -> bool {
    // `open` holds the earlier spans that a later one may repeat. `taken` records which sources
    // each has absorbed: a second span from the same source is a separate call.
    let (mut open, mut taken, mut moved) = (Vec::<usize>::new(), HashSet::new(), false);
    let mut last_tool = None;
    for at in 0..spans.len() {
        let span = &spans[at];
        match span.work {
            Work::Tool(_) => last_tool = Some(at),
            Work::Model(_) => {}
            _ => continue,
        }
        let source = (span.writer, span.name);
        let repeats = |earlier: &usize| {
            let other = &spans[*earlier];
            let is_same = || match (&other.work, &span.work) {
                (Work::Model(_), Work::Model(_)) => {
                    is_one_request(other, span, last_tool > Some(*earlier))
                }
                (Work::Tool(a), Work::Tool(b)) => {
                    span.start < other.end && other.writer != span.writer && agree(&a.call, &b.call)
                        || a.status == ToolStatus::NotRun && resumes(&a.call, &b.call)
                }
                _ => false,
            };
            places[*earlier].tool == places[at].tool
                && is_same()
                && !taken.contains(&(*earlier, source))
        };
        let recent = &open[open.len().saturating_sub(NEIGHBOURS)..];
        let Some(earlier) = recent.iter().copied().find(repeats) else {
            open.push(at);
            continue;
        };
        // The earlier span is kept, unless it only waited for approval and the later one ran.
        let waited =
            matches!(&spans[earlier].work, Work::Tool(tool) if tool.status == ToolStatus::NotRun);
        let (kept, gone) = if waited { (at, earlier) } else { (earlier, at) };
        if waited {
            open.push(at);
        }
        taken.insert((kept, (spans[gone].writer, spans[gone].name)));
        if matches!(spans[gone].work, Work::Tool(_)) {
            (spans[gone].parent, moved) = (spans[kept].id.clone(), true);
        }
        merge(spans, kept, gone);
    }
    moved
}

/// Whether the tool span `inner` reports the same call as the tool span `outer` around it.
fn is_one_nested_call(
    outer: &Span,
    outer_call: &ToolCall,
    inner: &Span,
    inner_call: &ToolCall,
) -> bool {
    if inner.is_mcp {
        // An MCP client may put its server's name before the tool's, as in `shop_refund`.
        let Some(prefix) = outer_call.name().strip_suffix(inner_call.name()) else { return false };
        return !prefix.ends_with(char::is_alphanumeric)
            && (prefix.is_empty() || arguments_agree(outer_call, inner_call));
    }
    // Two spans from the same layer may be a tool that calls itself, unless they share a call id.
    let is_other_layer = inner.writer != outer.writer || inner.name != outer.name;
    let shares_id = !outer_call.id().is_empty() && outer_call.id() == inner_call.id();
    agree(outer_call, inner_call) && (is_other_layer || shares_id)
}

/// A call that waited for a person has a second span once it is approved.
fn resumes(waited: &ToolCall, ran: &ToolCall) -> bool {
    agree(waited, ran) && arguments_agree(waited, ran)
}

fn merge(spans: &mut [Span], kept: usize, gone: usize) {
    match (std::mem::replace(&mut spans[gone].work, Work::Other), &mut spans[kept].work) {
        (Work::Model(other), Work::Model(model)) => fill_model(model, *other),
        (Work::Tool(other), Work::Tool(tool)) => fill_tool(tool, other),
        _ => {}
    }
}

fn fill_model(model: &mut ModelSpan, other: ModelSpan) {
    let detail = |span: &ModelSpan| {
        let ids = span.calls().filter(|call| !call.id().is_empty()).count();
        (
            span.calls().count(),
            !matches!(span.gap, Some(Gap::NoContent)),
            ids,
            !span.output.is_empty(),
        )
    };
    if detail(&other) > detail(model) {
        (model.output, model.gap) = (other.output, other.gap);
    }
    if model.input.is_empty() {
        model.input = other.input;
    }
    if model.call.usage.input_tokens == 0 && model.call.usage.output_tokens == 0 {
        model.call.usage = other.call.usage;
    }
    model.call.stop = model.call.stop.or(other.call.stop);
}

fn fill_tool(tool: &mut ToolUse, other: ToolUse) {
    let id = if tool.call.id().is_empty() { other.call.id() } else { tool.call.id() };
    let source = if tool.call.arguments().is_some() { &tool.call } else { &other.call };
    tool.call = ToolCall::new(tool.call.name(), source.raw_arguments().clone()).with_id(id);
    // One layer may hand on a failure as an ordinary result.
    if tool.status == ToolStatus::Ok && other.status == ToolStatus::Error {
        tool.status = ToolStatus::Error;
    }
    tool.result = tool.result.take().or(other.result);
    tool.server = tool.server.take().or(other.server);
}

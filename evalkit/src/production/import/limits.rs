//! The limits that the documentation of [`super`] states.

use evalkit_providers::ToolCall;
use evalkit_providers::json::{VALUE_DEPTH, fits, has_more_values};
use serde_json::Value;

use crate::support::Problem;
use crate::trace::{CALL_DEPTH, Step, StepKind, Trace};

/// The longest line, JSON document or OTLP trace.
pub(super) const EXPORT_BYTES: usize = 64 << 20;

/// The most JSON values in a conversation, in a span, and in the spans of one trace.
pub(super) const VALUES: usize = 300_000;

/// The most in an OTLP export, whose spans are parsed one at a time.
pub(super) const EXPORT_VALUES: usize = 8_000_000;

/// How many times its own size a gzip file may unpack to. Deflate reaches about 1,030, and a log
/// that repeats one line about 300.
pub(super) const GZIP_RATIO: u64 = 500;

/// What a gzip file may unpack to, whatever its ratio.
pub(super) const GZIP_ALLOWANCE: u64 = 8 << 20;

/// The most lines in a row that may hold nothing readable.
pub(super) const UNREADABLE_LINES: u64 = 100_000;

/// The most text in a row that may hold nothing readable.
pub(super) const UNREADABLE_BYTES: u64 = 128 << 20;

pub(super) fn check_size(json: &str, limit: usize) -> Result<(), Problem> {
    if has_more_values(json, limit) {
        return Err(format!("the JSON is over the limit of {limit} values").into());
    }
    Ok(())
}

pub(super) fn calls_too_deep() -> Problem {
    format!("calls are nested deeper than the limit of {CALL_DEPTH}").into()
}

/// Refuses a trace that nests past a limit.
pub(super) fn check(trace: &Trace) -> Result<(), Problem> {
    check_values(trace.attributes.values())?;
    check_steps(&trace.steps, CALL_DEPTH)
}

fn check_steps(steps: &[Step], room: usize) -> Result<(), Problem> {
    for step in steps {
        let room = room.checked_sub(1).ok_or_else(calls_too_deep)?;
        match &step.kind {
            StepKind::Tool(tool) => check_tool(&tool.call, tool.result.as_ref())?,
            StepKind::Evidence(evidence) => check_values([&evidence.content])?,
            StepKind::Rule(rule) => check_values([&rule.inputs, &rule.outcome])?,
            _ => {}
        }
        check_steps(&step.steps, room)?;
    }
    Ok(())
}

pub(super) fn check_tool(call: &ToolCall, result: Option<&Value>) -> Result<(), Problem> {
    check_values(call.arguments().into_iter().flat_map(|all| all.values()).chain(result))
}

pub(super) fn check_values<'a>(values: impl IntoIterator<Item = &'a Value>) -> Result<(), Problem> {
    if values.into_iter().all(|value| fits(value, VALUE_DEPTH)) {
        return Ok(());
    }
    Err(format!("a value is nested deeper than the limit of {VALUE_DEPTH}").into())
}

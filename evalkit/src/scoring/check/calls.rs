//! Checks on tool calls at any depth, and on their results.

use serde_json::Value;

use super::evidence::{each, within};
use super::values::{differences, mismatch, same_set, show, verdict};
use crate::context::Tool;
use crate::score::schema::Schema;
use crate::score::{Finding, Score};
use crate::support::text::quote;
use crate::trace::{Step, ToolStatus, ToolUse, Trace, UnseenTool};

/// The tool succeeded, and each of its results fits a JSON Schema.
pub fn result_fits(trace: &Trace, tool: &str, schema: &Value) -> Score {
    match Schema::of(schema) {
        Ok(schema) => each_result(trace, tool, |result| {
            schema.violations(result).into_iter().map(Finding::from).collect()
        }),
        Err(mistake) => Score::mistaken(mistake),
    }
}

/// The tool succeeded, and each of its results has the fields of `expected`. Where `expected` is
/// a string, the result's text, or one of its values, must hold it.
pub fn result_contains(trace: &Trace, tool: &str, expected: impl Into<Value>) -> Score {
    let expected = expected.into();
    each_result(trace, tool, |result| match &expected {
        Value::String(words) if !words.is_empty() => {
            let lack = || {
                let words = quote(words);
                let sentence = format!("{} lacks {words}", show(result));
                mismatch(sentence, format!("text containing {words}"), result)
            };
            (!holds_words(result, words)).then(lack).into_iter().collect()
        }
        _ => differences(result, &expected),
    })
}

/// Whether a string anywhere in `value` contains `words`. Object keys are not searched, because
/// `{"shipped": false}` does not mean "shipped".
fn holds_words(value: &Value, words: &str) -> bool {
    match value {
        Value::String(text) => text.contains(words),
        Value::Array(items) => items.iter().any(|item| holds_words(item, words)),
        Value::Object(fields) => fields.values().any(|field| holds_words(field, words)),
        _ => false,
    }
}

fn each_result(trace: &Trace, name: &str, problems: impl Fn(&Value) -> Vec<Finding>) -> Score {
    let successes = uses(trace, name).filter(|tool| tool.succeeded());
    of_calls(trace, || {
        each(successes, &format!("`{name}` had no successful call"), |tool| {
            match tool.result_json() {
                Some(result) => within(name, problems(&result)),
                None => vec![format!("the result of `{name}` was not recorded").into()],
            }
        })
    })
}

/// The tool was called, and each call went to this server.
pub fn served_by(trace: &Trace, tool: &str, server: &str) -> Score {
    of_calls(trace, || {
        each(uses(trace, tool), &format!("`{tool}` was never called"), |used| {
            let went_to = match used.server.as_deref() {
                Some(actual) if actual == server => return Vec::new(),
                Some(actual) => format!("`{actual}`"),
                None => "no server".to_owned(),
            };
            let sentence = format!("`{tool}` went to {went_to}, not to `{server}`");
            let path = format!("{tool}: server");
            vec![Finding::differs(sentence, &path, Some(server.to_owned()), used.server.clone())]
        })
    })
}

/// These tools, such as those that a server advertises, have exactly these names.
pub fn tool_set(tools: &[Tool], names: impl IntoIterator<Item = impl AsRef<str>>) -> Score {
    same_set(tools.iter().map(Tool::name), names)
}

/// The tool had its effect at most `times` times: "never refund twice".
///
/// A call that failed or was denied had none, so a retry is allowed. One that never finished, or
/// whose result is not known, may have had it, and counts. So does one in the given history.
pub fn effect_at_most(trace: &Trace, tool: &str, times: usize) -> Score {
    let tool = trace.meant(tool);
    let may_have_acted = |used: &&ToolUse| match used.status {
        ToolStatus::Denied => false,
        ToolStatus::Error => used.is_unfinished(),
        _ => true,
    };
    let calls = trace.walk().filter_map(Step::as_tool).filter(|used| used.call.name() == tool);
    let count = calls.filter(may_have_acted).count();
    forbid_of(trace, tool, || {
        verdict(count <= times, || {
            format!(
                "calls of `{tool}` that may have had their effect: {count}, and the limit is {times}"
            )
        })
    })
}

/// No call of `tool` was attempted before a call of `first` had succeeded: "authenticate, then
/// refund". Where the trace has times, a call that began while `first` was running is too early.
pub fn preceded_by(trace: &Trace, tool: &str, first: &str) -> Score {
    let (tool, first) = (trace.meant(tool), trace.meant(first));
    let (mut successes, mut early) = (Vec::<&Step>::new(), false);
    for (step, used) in trace.walk().filter_map(|step| Some((step, step.as_tool()?))) {
        if used.call.name() == tool && !step.given {
            early |= successes.iter().all(|success| overlaps(success, step));
        }
        if used.call.name() == first && used.succeeded() {
            successes.push(step);
        }
    }
    forbid_of(trace, tool, || {
        verdict(!early, || format!("`{tool}` was called before `{first}` had succeeded"))
    })
}

/// Whether `later` began before `earlier` ended, by more than a log's clock may have rounded.
fn overlaps(earlier: &Step, later: &Step) -> bool {
    let end = earlier.start_ms.zip(earlier.duration_ms).map(|(start, took)| start + took);
    end.zip(later.start_ms).is_some_and(|(end, start)| start + 1.0 < end)
}

/// `holds` is true of every call of `tool`, whatever became of it: "never refund more than 100".
pub fn every_call(
    trace: &Trace,
    tool: &str,
    description: &str,
    holds: impl Fn(&ToolUse) -> bool,
) -> Score {
    let tool = trace.meant(tool);
    let broken = uses(trace, tool).filter(|used| !holds(used)).map(|used| {
        let arguments = used.call.arguments().map(|arguments| show(&arguments.clone().into()));
        format!("broken by {tool}({}): {description}", arguments.unwrap_or_default())
    });
    forbid_of(trace, tool, || Score::from_findings(broken))
}

fn uses<'a>(trace: &'a Trace, name: &'a str) -> impl Iterator<Item = &'a ToolUse> {
    let own = trace.walk().filter(|step| !step.given).filter_map(Step::as_tool);
    let name = trace.meant(name);
    own.filter(move |tool| tool.call.name() == name)
}

/// Runs `check`, which forbids something of `tool`, after checking the tool's name. A prohibition
/// on a misspelt name could never fail. But a tool that is called inside another tool is never
/// offered to the model, so an unknown name is suspect only if it is one typo away from an offered
/// one.
fn forbid_of(trace: &Trace, tool: &str, check: impl FnOnce() -> Score) -> Score {
    match trace.unseen_inner_tool("the tool", tool).map_or(Ok(()), UnseenTool::defer) {
        Err(problem) => Score::mistaken(problem),
        Ok(()) => forbid(trace, check),
    }
}

/// Runs a `check` that forbids something. An empty trace would pass any such check without showing
/// that the agent ran at all, so it fails.
pub(super) fn forbid(trace: &Trace, check: impl FnOnce() -> Score) -> Score {
    if trace.steps().is_empty() {
        Score::new(0.0).reason("the trace is empty")
    } else {
        of_calls(trace, check)
    }
}

/// Runs `check`, or fails without running it if the trace may be missing some of the agent's calls.
pub(super) fn of_calls(trace: &Trace, check: impl FnOnce() -> Score) -> Score {
    trace.unknown_calls_reason().map_or_else(check, |reason| Score::new(0.0).reason(reason))
}

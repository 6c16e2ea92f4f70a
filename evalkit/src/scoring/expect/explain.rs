//! Says what was wrong with the calls, one difference to a line.

use evalkit_providers::long_integer::{self, is_number};
use serde_json::{Map, Value};

use super::grade::{Outcome, Pair};
use super::matcher::Rule;
use super::observed::{Excess, Made, Observed};
use super::{ExpectedCall, Matcher};
use crate::score::{Finding, from_parting};
use crate::support::text::{excerpt, quote};
use crate::trace::{ToolStatus, ToolUse};

const MAX_LINES: usize = 20;
const MAX_VALUE: usize = 120;
const NOTHING: &str = "expected nothing";

pub(super) fn findings(outcome: &Outcome, observed: &Observed) -> Vec<Finding> {
    let calls = &observed.calls;
    let mut lines: Vec<Finding> = Vec::new();
    if let Some(why) = observed.unfinished {
        lines.push(format!("{why}, so its calls may be incomplete").into());
    }
    for patterns in &outcome.missing {
        let wanted: Vec<String> = patterns.iter().map(|pattern| show_pattern(pattern)).collect();
        let instead = if observed.has_no_action() { "; no tool was called" } else { "" };
        let wanted = wanted.join(" or ");
        let sentence = format!("missing call: {wanted}{instead}");
        lines.push(Finding::differs(sentence, "missing call", Some(wanted), None));
    }
    let in_excess =
        |call: &usize| observed.excesses.iter().any(|excess| excess.calls.contains(call));
    for &call in outcome.extra.iter().filter(|call| !in_excess(call)) {
        let made = &calls[call];
        let repeats = |pair: &Pair| made.fit(pair.pattern).is_some_and(|fit| fit.is_right());
        lines.push(match show_call(made) {
            _ if made.invented => invented_call(made),
            call if outcome.pairs.iter().any(repeats) => unwanted_call("repeated call", call, ""),
            shown if made.ends_the_agent_s_work() && call + 1 == calls.len() => {
                let hint = "; if its arguments are the agent's answer, name it in `--answer-tools`";
                unwanted_call("unexpected call", shown, hint)
            }
            call => unwanted_call("unexpected call", call, ""),
        });
    }
    for excess in &observed.excesses {
        lines.push(show_excess(excess, calls));
    }
    for &(early, late) in &outcome.inversions {
        let (early, late) = (show_call(&calls[early]), show_call(&calls[late]));
        lines.push(format!("out of order: {early} came before {late}").into());
    }
    for (at, made) in calls.iter().enumerate() {
        // An invented call was reported above if it is extra. If it is paired with an expectation,
        // it still has to be reported.
        if made.invented {
            if !outcome.extra.contains(&at) {
                lines.push(invented_call(made));
            }
            continue;
        }
        let pair = outcome.pairs.iter().find(|pair| pair.call == at);
        let mut flaws =
            flaws(made, pair.filter(|pair| !pair.fit.is_right()).map(|pair| pair.pattern));
        if let Some(pair) = pair
            && pair.fit.ended_well == Some(false)
        {
            flaws.push(wrong_end(made.tool, pair.pattern));
        }
        if !flaws.is_empty() {
            let name = made.call.name();
            let one_of_many =
                calls.iter().filter(|other| other.call.name() == name).nth(1).is_some();
            let which = if one_of_many { format!(" (call {})", at + 1) } else { String::new() };
            for flaw in flaws {
                lines.push(flaw.within(&format!("{name}{which}")));
            }
        }
    }

    if lines.len() > MAX_LINES {
        let rest = lines.len() - (MAX_LINES - 1);
        lines.truncate(MAX_LINES - 1);
        lines.push(format!("... and {rest} more").into());
    }
    lines
}

fn invented_call(made: &Made) -> Finding {
    unwanted_call("invented call", show_call(made), "; its request offered no such tool")
}

fn wrong_end(tool: &ToolUse, pattern: &ExpectedCall) -> Finding {
    let (got, expected) = (tool.status, pattern.status.unwrap_or(ToolStatus::Ok));
    let result = excerpt(tool.result_text().trim(), MAX_VALUE);
    let sentence = if tool.is_waiting() && pattern.status.is_none() {
        "no result of the call went back to the model, so it may have failed; if the agent is meant \
         to leave it at that, add `--allow-unanswered`"
            .into()
    } else {
        let result = if result.is_empty() { result } else { format!(" with {}", quote(&result)) };
        format!("the call ended `{}`{result}, expected `{}`", got.as_str(), expected.as_str())
    };
    let [expected, got] = [expected, got].map(|status| Some(status.as_str().to_owned()));
    Finding::differs(sentence, "status", expected, got)
}

fn flaws(made: &Made, mismatched: Option<&ExpectedCall>) -> Vec<Finding> {
    let mut flaws = Vec::new();
    if let Some(text) = made.call.unparsable() {
        flaws.push(format!("unparsable arguments: {}", short(&Value::from(text))).into());
    }
    match (mismatched, made.call.arguments()) {
        (Some(pattern), Some(arguments)) => {
            for (name, matcher) in &pattern.arguments {
                diff(name, matcher, arguments.get(name), &mut flaws);
            }
            for (name, value) in arguments.iter().filter(|(name, _)| !pattern.lists(name)) {
                if made.undeclared.contains(&name.as_str()) {
                    flaws.push(unwanted(&word(name), value, "but the tool has no such argument"));
                } else if pattern.exact {
                    flaws.push(unwanted(&word(name), value, NOTHING));
                }
            }
        }
        (Some(_), None) if made.is_unrecorded() => {
            flaws.push("the arguments were not recorded, so they cannot be checked".into());
        }
        _ => {}
    }
    flaws.extend(
        made.violations.iter().map(|violation| format!("breaks its schema: {violation}").into()),
    );
    flaws
}

/// Goes down to the innermost parts that differ.
pub(super) fn diff(path: &str, matcher: &Matcher, value: Option<&Value>, lines: &mut Vec<Finding>) {
    if matcher.accepts(value) {
        return;
    }
    match (&matcher.0, value.filter(|value| !is_number(value))) {
        (Rule::Object { fields, exact }, Some(Value::Object(object))) => {
            diff_fields(path, fields, *exact, object, lines);
        }
        (Rule::Equals(whole @ Value::Object(expected)), Some(Value::Object(object)))
            if !is_number(whole) =>
        {
            let fields = expected.iter().map(|(name, value)| (name.clone(), value.into()));
            diff_fields(path, &fields.collect::<Vec<_>>(), true, object, lines);
        }
        (Rule::List(expected), Some(Value::Array(items))) if expected.len() == items.len() => {
            for (at, (element, item)) in expected.iter().zip(items).enumerate() {
                diff(&format!("{path}[{at}]"), element, Some(item), lines);
            }
        }
        (Rule::Equals(Value::Array(expected)), Some(Value::Array(_))) => {
            diff(
                path,
                &Matcher(Rule::List(expected.iter().map(Into::into).collect())),
                value,
                lines,
            );
        }
        _ => {
            let (expected, got) = (matcher.to_string(), value.map(long_integer::to_text));
            let sentence = match &got {
                Some(got) => {
                    let [got, expected] = from_parting([got, &expected], MAX_VALUE);
                    format!("{path} was {got}, expected {expected}")
                }
                None => format!("{path} was left out, expected {}", short(&expected)),
            };
            let expected = (!matches!(matcher.0, Rule::Absent)).then_some(expected);
            lines.push(Finding::differs(sentence, path, expected, got));
        }
    }
}

fn diff_fields(
    path: &str,
    fields: &[(String, Matcher)],
    exact: bool,
    object: &Map<String, Value>,
    lines: &mut Vec<Finding>,
) {
    for (name, field) in fields {
        diff(&format!("{path}.{name}"), field, object.get(name), lines);
    }
    let unlisted =
        object.iter().filter(|(key, _)| exact && fields.iter().all(|(name, _)| name != *key));
    lines.extend(
        unlisted.map(|(key, value)| unwanted(&format!("{path}.{}", word(key)), value, NOTHING)),
    );
}

fn unwanted(path: &str, value: &Value, why: &str) -> Finding {
    let sentence = format!("{path} was {}, {why}", short(value));
    Finding::differs(sentence, path, None, Some(long_integer::to_text(value)))
}

fn unwanted_call(kind: &str, call: String, aside: &str) -> Finding {
    Finding::differs(format!("{kind}: {call}{aside}"), kind, None, Some(call))
}

fn show_excess(Excess { pattern, limit, calls: past }: &Excess, calls: &[Made]) -> Finding {
    let doubt =
        calls.iter().filter(|made| made.may_be(pattern)).find_map(|made| made.doubt_about(pattern));
    let aside = doubt
        .map(|marker| format!("; a call counts if {marker} may make it match"))
        .unwrap_or_default();
    if *limit == 0 {
        let shown: Vec<String> = past.iter().take(3).map(|&call| show_call(&calls[call])).collect();
        return unwanted_call("forbidden call", shown.join(", "), &aside);
    }
    let (pattern, count) = (show_pattern(pattern), limit + past.len());
    format!("too many calls: {pattern} {count} times, expected at most {limit}{aside}").into()
}

fn show_pattern(pattern: &ExpectedCall) -> String {
    let arguments = pattern.arguments.iter().map(|(name, matcher)| format!("{name}: {matcher}"));
    let end = pattern.status.map(|status| format!(" ending `{}`", status.as_str()));
    signature(&pattern.name, arguments) + &end.unwrap_or_default()
}

fn show_call(Made { call, .. }: &Made) -> String {
    let arguments = call.arguments().into_iter().flatten();
    let name = if call.name().is_empty() { "(unnamed)" } else { call.name() };
    signature(name, arguments.map(|(name, value)| format!("{}: {value}", word(name))))
}

fn signature(name: &str, arguments: impl Iterator<Item = String>) -> String {
    match arguments.collect::<Vec<_>>().join(", ") {
        arguments if arguments.is_empty() => word(name),
        arguments => format!("{}({})", word(name), short(&arguments)),
    }
}

/// Shortens and escapes a name that came from a model, so that it cannot break the line.
fn word(name: &str) -> String {
    excerpt(name, MAX_VALUE).escape_debug().to_string()
}

fn short(value: &impl ToString) -> String {
    excerpt(&long_integer::spell_out(value.to_string()), MAX_VALUE)
}

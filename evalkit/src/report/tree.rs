//! A trace as a tree, with status, time and cost at each node.

use evalkit_providers::{Arguments, ToolCall, Usage};
use serde_json::Value;

use super::text::{self, Style, Tone};
use crate::support::secrets::redact;
use crate::trace::{Ending, ModelCall, Purpose, Role, Step, StepKind, ToolStatus, ToolUse, Trace};

/// The most characters of one value that are shown. Messages are always shown whole.
const LONGEST_VALUE: usize = 2000;

/// How many of those are from its end.
const KEPT_END: usize = 200;

/// Past this depth, steps are no longer indented further, to leave room for their text.
const DEEPEST: usize = 12;

/// Every step of `trace`, and how it ended.
pub(crate) fn tree(trace: &Trace, style: Style) -> String {
    let mut out = String::new();
    branches(&trace.steps, "", 0, style, &mut out);
    if trace.steps.is_empty() {
        out += "nothing was recorded\n";
    }
    if let Some(reason) = trace.unknown_calls_reason() {
        out += &style.paint(Tone::Bad, &text::wrap(&reason, "", "  "));
    }
    if let Some(ending) = &trace.ending {
        let (words, tone) = match ending {
            Ending::Completed => ("completed".to_owned(), Tone::Faint),
            Ending::TurnLimit => ("the turn limit was reached".to_owned(), Tone::Bad),
            Ending::Stopped(stop) => (format!("the model stopped ({stop})"), Tone::Bad),
            Ending::Error(error) => (format!("the agent failed: {error}"), Tone::Bad),
        };
        out += &style.paint(tone, &text::wrap(&words, "ended: ", "  "));
    }
    out
}

fn branches(steps: &[Step], margin: &str, depth: usize, style: Style, out: &mut String) {
    for (index, step) in steps.iter().enumerate() {
        let (branch, trunk) =
            if index + 1 == steps.len() { ("└─ ", "   ") } else { ("├─ ", "│  ") };
        let inside = format!("{margin}{trunk}");
        let under = format!("{inside}{}", if step.steps.is_empty() { "  " } else { "│ " });
        let node = Node::of(step);
        let title = text::wrap(&node.title(step), &format!("{margin}{branch}"), &under);
        *out += &style.paint(node.tone, &title);
        for detail in &node.details {
            *out += &text::wrap(detail, &under, &format!("{under}  "));
        }
        let inside = if depth < DEEPEST { &inside } else { margin };
        branches(&step.steps, inside, depth + 1, style, out);
    }
}

/// What is said of one step, before any escaping.
pub(super) struct Node {
    pub(super) name: String,
    pub(super) facts: Vec<String>,
    pub(super) tone: Tone,
    pub(super) details: Vec<String>,
}

impl Node {
    pub(super) fn of(step: &Step) -> Self {
        let mut facts = Vec::new();
        let mut details = Vec::new();
        let mut tone = Tone::Plain;
        let name = match &step.kind {
            StepKind::Message(message) => speaker(message.role).to_owned(),
            StepKind::Model(call) => {
                facts = model_facts(call);
                details.extend(call.error.as_ref().map(|error| format!("error: {error}")));
                tone = if call.error.is_some() { Tone::Bad } else { Tone::Faint };
                let kind = match call.purpose {
                    Purpose::Agent => "model",
                    Purpose::Judge => "judge",
                    Purpose::User => "simulated user",
                };
                format!("{kind} {}", text::escape(&call.name))
            }
            StepKind::Tool(tool) => {
                facts.push(tool.status.as_str().to_owned());
                facts.extend(tool.server.as_ref().map(|name| format!("on {}", text::escape(name))));
                details.push(format!("arguments: {}", arguments(&tool.call)));
                details.extend(outcome(tool));
                tone = status_tone(tool.status);
                format!("tool {}", text::escape(tool.call.name()))
            }
            StepKind::Evidence(evidence) => {
                facts.extend(evidence.as_of_ms.map(|ms| format!("as of {}", moment(ms))));
                details.push(format!("content: {}", value(&evidence.content)));
                format!("evidence {}", text::escape(&evidence.id))
            }
            StepKind::Image(image) => {
                let what = image.url().or(image.media_type()).unwrap_or_default();
                facts.push(text::fit(what, 60));
                "image".to_owned()
            }
            StepKind::Rule(rule) => {
                details.push(format!("inputs: {}", value(&rule.inputs)));
                details.push(format!("outcome: {}", value(&rule.outcome)));
                format!("rule {}", text::escape(&rule.name))
            }
        };
        facts.extend(step.duration_ms.map(text::duration));
        facts.extend(usage(step).map(|usage| cost(&usage)));
        facts.extend(step.aside.then(|| "aside".to_owned()));
        facts.extend(step.given.then(|| "given".to_owned()));
        Self { name: name.trim_end().to_owned(), facts, tone, details }
    }

    fn title(&self, step: &Step) -> String {
        let mut title = self.name.clone();
        if !self.facts.is_empty() {
            title += &format!(" ({})", self.facts.join(", "));
        }
        if let Some(message) = step.as_message() {
            title += &format!(": {}", message.text);
        }
        title
    }
}

fn model_facts(call: &ModelCall) -> Vec<String> {
    let status = match (&call.error, call.stop) {
        (Some(_), _) => Some("error".to_owned()),
        (None, stop) => stop.map(|stop| format!("stop: {stop}")),
    };
    let Usage { input_tokens, output_tokens, .. } = call.usage;
    let tokens = (input_tokens > 0 || output_tokens > 0)
        .then(|| format!("{input_tokens}+{output_tokens} tokens"));
    status.into_iter().chain(tokens).collect()
}

/// Of the model calls at and under `step`; `None` when there are none.
fn usage(step: &Step) -> Option<Usage> {
    let own = step.as_model().map(|call| call.usage);
    own.into_iter().chain(step.steps.iter().filter_map(usage)).reduce(|mut total, usage| {
        total += usage;
        total
    })
}

fn cost(usage: &Usage) -> String {
    usage.cost.map_or_else(|| "cost unknown".to_owned(), |cost| text::dollars(Some(cost)))
}

fn outcome(tool: &ToolUse) -> Option<String> {
    let label = match tool.status {
        ToolStatus::Ok | ToolStatus::NotRun => "result",
        failed => failed.as_str(),
    };
    tool.result.as_ref().map(|result| format!("{label}: {}", value(result)))
}

pub(super) fn status_tone(status: ToolStatus) -> Tone {
    match status {
        ToolStatus::Ok => Tone::Good,
        ToolStatus::Error => Tone::Bad,
        ToolStatus::Denied => Tone::Warning,
        ToolStatus::NotRun => Tone::Strong,
    }
}

pub(super) fn speaker(role: Role) -> &'static str {
    match role {
        Role::System => "system",
        Role::User => "user",
        Role::Assistant => "assistant",
    }
}

/// A call's arguments, not yet escaped.
pub(super) fn arguments(call: &ToolCall) -> String {
    match call.raw_arguments() {
        Arguments::Parsed(object) => value(&Value::Object(object.clone())),
        Arguments::Unparsable(raw) => format!("unparsable: {}", shortened(raw.clone())),
        _ => "not recorded".to_owned(),
    }
}

/// A value as JSON that can be wrapped between its members, or a string as its text. It is not
/// yet escaped.
pub(crate) fn value(value: &Value) -> String {
    shortened(value.as_str().map_or_else(|| spaced(value), str::to_owned))
}

fn spaced(value: &Value) -> String {
    if let Some(digits) = evalkit_providers::long_integer::digits(value) {
        return digits.to_owned();
    }
    match value {
        Value::Array(items) => {
            format!("[{}]", items.iter().map(spaced).collect::<Vec<_>>().join(", "))
        }
        Value::Object(object) => {
            let member = |(key, value)| format!("{}: {}", Value::from(key), spaced(value));
            let members = object.iter().map(|(key, value)| member((key.as_str(), value)));
            format!("{{{}}}", members.collect::<Vec<_>>().join(", "))
        }
        scalar => scalar.to_string(),
    }
}

/// A long text loses its middle, because an error or an injected instruction often comes last.
fn shortened(text: String) -> String {
    let text = redact(&text).into_owned();
    let more = text.chars().count().saturating_sub(LONGEST_VALUE);
    if more == 0 {
        return text;
    }
    let start = String::from_iter(text.chars().take(LONGEST_VALUE - KEPT_END));
    let end = String::from_iter(text.chars().skip(LONGEST_VALUE - KEPT_END + more));
    format!("{start}… ({} more characters) …{end}", text::count(more as u64))
}

/// `2026-03-14 09:26 UTC`
pub(crate) fn moment(ms: i64) -> String {
    match crate::support::time::in_utc(ms) {
        Some(time) => format!("{} {} UTC", &time[..10], &time[11..16]),
        None => "an unknown time".to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn plain(trace: Value) -> String {
        tree(&serde_json::from_value(trace).unwrap(), Style::default())
    }

    #[test]
    fn a_tool_shows_its_status_time_and_the_cost_of_the_models_inside_it() {
        let model = |cost| json!({"model": {"name": "m", "stop": "end", "usage": {"cost": cost}}});
        let text = plain(json!({"ending": "turn_limit", "steps": [
            {"message": {"role": "user", "text": "Where is A1?"}},
            {"tool": {"call": {"name": "resolve", "arguments": {"id": "A1"}}, "status": "ok"},
             "duration_ms": 12.0, "steps": [
                model(0.25),
                model(0.5),
                {"rule": {"name": "late", "inputs": {"days": 3}, "outcome": true}},
                {"tool": {"call": {"name": "refund", "unparsable": "{"}, "status": "denied",
                          "result": "not allowed"}},
            ]},
            {"evidence": {"id": "A1", "content": [1, 2], "as_of_ms": 86_400_000}},
        ]}));
        let expected = r#"├─ user: Where is A1?
├─ tool resolve (ok, 12 ms, $0.75)
│  │ arguments: {"id": "A1"}
│  ├─ model m (stop: end, $0.25)
│  ├─ model m (stop: end, $0.50)
│  ├─ rule late
│  │    inputs: {"days": 3}
│  │    outcome: true
│  └─ tool refund (denied)
│       arguments: unparsable: {
│       denied: not allowed
└─ evidence A1 (as of 1970-01-02 00:00 UTC)
     content: [1, 2]
ended: the turn limit was reached
"#;
        assert_eq!(text, expected);
    }

    #[test]
    fn a_long_value_keeps_its_start_and_its_end() {
        let shown = value(&json!(format!("start{}end", "é".repeat(2992))));
        assert!(shown.starts_with("starté") && shown.ends_with("éend"));
        assert!(shown.contains("é… (1,000 more characters) …é"));
    }

    #[test]
    fn deep_and_hostile_steps_stay_text_within_the_width() {
        let words = format!("\x1b[2J{}", "語".repeat(3000));
        let mut step = json!({"message": {"role": "assistant", "text": words}});
        for _ in 0..30 {
            let tool = json!({"call": {"name": words}, "status": "error", "result": words});
            step = json!({"tool": tool, "steps": [step]});
        }
        let text = plain(json!({"steps": [step]}));
        assert!(!text.contains('\x1b') && text.contains("1,004 more characters"));
        assert!(text.lines().all(|line| text::width(line) <= text::WIDTH));
    }
}

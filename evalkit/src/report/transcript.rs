//! A conversation as it was spoken, with the calls beside their turns, and each call's result.

use super::text::{self, Style, Tone};
use super::tree::{arguments, speaker, status_tone};
use super::verdict;
use crate::score::CallScore;
use crate::trace::{Part, Placed, Role, StepKind, Trace};

/// What the user and the agent said, with each of the agent's calls where it was made. The calls,
/// which include those of sub-agents, are numbered as in [`call_results`].
pub(crate) fn transcript(trace: &Trace, style: Style) -> String {
    let mut steps = trace.placed_steps();
    steps.retain(|placed| placed.part != Part::Inner);
    let is_timed =
        steps.iter().any(|placed| placed.step.start_ms.is_some_and(|start| start >= 1000.0));
    let mut calls = 0;
    let mut out = String::new();
    for Placed { step, part } in steps {
        let time = match step.start_ms.map(|start| (start / 1000.0) as u64) {
            _ if !is_timed => String::new(),
            Some(seconds) => format!("{:>2}:{:02}  ", seconds / 60, seconds % 60),
            None => " ".repeat(7),
        };
        let (who, words, tone) = match &step.kind {
            StepKind::Message(message) if message.role != Role::System => {
                (speaker(message.role), message.text.clone(), Tone::Plain)
            }
            StepKind::Tool(tool) => {
                calls += u32::from(!step.given);
                let label = if step.given { "given".to_owned() } else { format!("call {calls}") };
                let whose = match part {
                    Part::InnerCall if step.aside => ", aside",
                    Part::InnerCall => ", by a sub-agent",
                    Part::Main | Part::Inner => "",
                };
                let (name, status) = (text::escape(tool.call.name()), tool.status.as_str());
                let words =
                    format!("→ {label}{whose}: {name} {} ({status})", arguments(&tool.call));
                ("", words, status_tone(tool.status))
            }
            _ => continue,
        };
        let first = format!("{time}{who:<11}");
        out += &style.paint(tone, &text::wrap(&words, &first, &" ".repeat(first.len())));
    }
    out
}

/// The result of each tool call, with its reason.
pub(crate) fn call_results(scores: &[CallScore], style: Style) -> String {
    if scores.is_empty() {
        return "no calls to evaluate\n".to_owned();
    }
    let mut out = String::new();
    for (number, call) in (1..).zip(scores) {
        let failed = call.checks.iter().filter(|(_, value)| **value < 1.0);
        let failed: Vec<_> = failed.map(|(name, _)| name.as_str()).collect();
        let (name, score) = (text::escape(&call.name), verdict::score(call.score));
        let mut title = format!("call {number}: {name}, score {score}");
        if !failed.is_empty() {
            title += &format!(", failed {}", failed.join(", "));
        }
        let tone = if call.score == 1.0 { Tone::Good } else { Tone::Bad };
        out += &style.paint(tone, &text::wrap(&title, "", "  "));
        if !call.reason.trim().is_empty() {
            out += &text::wrap(&call.reason, "  ", "  ");
        }
    }
    out
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn calls_stand_beside_their_turns_and_what_a_tool_does_inside_is_not_spoken() {
        let trace = from_value(json!({"steps": [
            {"message": {"role": "system", "text": "Be brief."}},
            {"message": {"role": "user", "text": "Where is A1?"}, "start_ms": 0.0},
            {"tool": {"call": {"name": "find", "arguments": {"id": "A1"}}, "status": "ok"},
             "start_ms": 2500.0, "steps": [{"message": {"role": "user", "text": "inner"}}]},
            {"message": {"role": "assistant", "text": "In Oslo."}, "start_ms": 61_000.0},
        ]}));
        let expected = [
            " 0:00  user       Where is A1?",
            " 0:02             → call 1: find {\"id\": \"A1\"} (ok)",
            " 1:01  assistant  In Oslo.\n",
        ];
        assert_eq!(transcript(&trace.unwrap(), Style::default()), expected.join("\n"));
    }

    #[test]
    fn a_sub_agents_call_is_numbered_among_the_others_and_said_to_be_its() {
        let call = |name| json!({"tool": {"call": {"id": "1", "name": name}, "status": "ok"}});
        let mut outer = call("ask");
        outer["steps"] = json!([call("refund")]);
        let trace = from_value(json!({"steps": [outer, call("close")]})).unwrap();
        let text = transcript(&trace, Style::default());
        assert!(text.contains("call 2, by a sub-agent: refund") && text.contains("call 3: close"));
    }

    #[test]
    fn a_call_names_the_checks_that_it_failed_and_no_calls_is_not_a_pass() {
        let checks = json!({"known": 1, "grounded": 0});
        let call = json!({"name": "find", "score": 0.5, "reason": "B2 is new", "checks": checks});
        assert_eq!(
            call_results(&[from_value(call).unwrap()], Style::default()),
            "call 1: find, score 0.5, failed grounded\n  B2 is new\n"
        );
        assert_eq!(call_results(&[], Style::default()), "no calls to evaluate\n");
    }
}

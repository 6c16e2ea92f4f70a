//! One trial, in a few lines or in full.

use super::UnparsedTrial;
use crate::report::explanation;
use crate::report::run::{case_name, outputs, trial_facts, trial_outcome};
use crate::report::text::{self, Style, Tone, WIDTH, wrap};
use crate::report::transcript::{call_results, transcript};
use crate::report::tree::{tree, value};
use crate::results::record::NO_MODEL;
use crate::support::text::excerpt;
use crate::trace::{Role, Trace};

/// The most characters of a reason in a list of failures.
const BRIEF_REASON: usize = 1000;

/// The case, its prompt, and why it went wrong.
pub(super) fn in_brief(test: &str, trial: &UnparsedTrial, repeats: u32, style: Style) -> String {
    let mut out = title(test, trial, repeats, style);
    let trace = trace(trial).unwrap_or_default();
    if let Some(prompt) = trace.messages().find(|message| message.role == Role::User) {
        out += &format!("  \"{}\"\n", text::fit(&prompt.text, WIDTH - 4));
    }
    if let Some(reason) = trial.reason.as_ref().filter(|_| !trial.passed()) {
        out += &wrap(&excerpt(reason, BRIEF_REASON), "  ", "  ");
    }
    let changes =
        trial.stress.iter().map(|stress| format!("stress: {}", stress.changes.join(", ")));
    let found =
        trial.explanation.iter().map(|found| format!("it {}", explanation::sentence(found)));
    out.extend(changes.chain(found).map(|line| wrap(&line, "  ", "    ")));
    for (number, call) in (1..).zip(trial.call_scores.iter().flatten()) {
        if call.score < 1.0 {
            let line = format!("call {number}, {}: {}", call.name, call.reason);
            out += &wrap(&excerpt(&line, BRIEF_REASON), "  ", "    ");
        }
    }
    out
}

/// All that is stored of the trial.
pub(super) fn in_full(test: &str, trial: &UnparsedTrial, repeats: u32, style: Style) -> String {
    let mut out = title(test, trial, repeats, style);
    out.extend(trial_facts(trial).iter().map(|fact| wrap(fact, "  ", "    ")));
    let mut section = |name: &str, body: String| {
        if !body.is_empty() {
            out += &format!("\n{}\n{body}", style.paint(Tone::Strong, name));
        }
    };
    section("Reason", trial.reason.iter().map(|reason| wrap(reason, "", "")).collect());
    let trace = trace(trial);
    if let Ok(trace) = &trace {
        // The tree of a single exchange is its transcript too.
        let turns = trace.messages().filter(|message| message.role == Role::User).count();
        if turns > 1 || trial.call_scores.is_some() {
            section("Transcript", transcript(trace, style));
        }
    }
    section(
        "Each call",
        trial.call_scores.iter().map(|calls| call_results(calls, style)).collect(),
    );
    let data = trial.data.iter().map(|(key, data)| format!("{key}: {}", value(data)));
    section("Data", data.map(|line| wrap(&line, "", "  ")).collect());
    for (title, text) in trace.iter().flat_map(outputs) {
        section(title, wrap(&excerpt(&text, 2000), "", ""));
    }
    section(
        "Trace",
        match trace {
            Ok(trace) if trace.steps().is_empty() && trace.ending().is_none() => String::new(),
            Ok(trace) => tree(&trace, style),
            Err(error) => {
                wrap(&format!("cannot be shown ({error}); `evalkit export` has it"), "", "")
            }
        },
    );
    out
}

fn trace(trial: &UnparsedTrial) -> serde_json::Result<Trace> {
    serde_json::from_str(trial.trace.get())
}

fn title(test: &str, trial: &UnparsedTrial, repeats: u32, style: Style) -> String {
    let mut facts = vec![trial_outcome(trial)];
    facts.extend(Some(trial.column().to_string()).filter(|model| model != NO_MODEL));
    facts.extend((repeats > 1).then(|| format!("repeat {}", trial.repeat)));
    let name = case_name(test, trial.row.as_deref());
    let line = format!("{}  ({})", text::escape(&name), facts.join(", "));
    style.paint(if trial.passed() { Tone::Good } else { Tone::Bad }, &wrap(&line, "", "  "))
}

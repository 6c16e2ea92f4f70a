//! A whole stored run in a terminal.

use std::collections::BTreeSet;

use super::text::{Style, Tone, plural, wrap};
use super::tree::{moment, value};
use super::{terminal, text};
use crate::record::{Mode, NO_MODEL, RunRecord, TrialRecord};
use crate::store::StoredRun;
use crate::summary::{RunSummary, TestSummary, Verdict};

/// The run's id, and what it was run on and with.
pub(crate) fn heading(run: &StoredRun, tags: &[&str], style: Style) -> String {
    let header = run.header();
    let tags = if tags.is_empty() { String::new() } else { format!(" ({})", tags.join(", ")) };
    let mut text = style.paint(Tone::Strong, &wrap(&format!("run {}{tags}", header.id), "", "  "));
    let commit = commit(header).map(|commit| format!(", commit {commit}")).unwrap_or_default();
    let mut lines = vec![format!("{}{commit}", moment(header.started_at_ms)), origin(run)];
    let settings = header.settings.iter().filter(|(_, setting)| !setting.is_null());
    let settings =
        settings.map(|(key, setting)| format!("{key} {}", text::fit(&value(setting), 60)));
    let strict = header.strict_gates.then(|| "strict gates".to_owned());
    let baseline = header.baseline.iter().map(|name| format!("baseline {name}"));
    let settings: Vec<_> = settings.chain(strict).chain(baseline).collect();
    lines.extend((!settings.is_empty()).then(|| format!("settings: {}", settings.join(", "))));
    text.extend(lines.iter().map(|line| wrap(line, "  ", "    ")));
    text
}

/// `a7fe3c0`, or `a7fe3c0+` when the work tree differed from it.
pub(crate) fn commit(header: &RunRecord) -> Option<String> {
    let dirty = header.dirty.then_some('+');
    Some(header.commit.as_ref()?.chars().take(7).chain(dirty).collect())
}

/// `evals, live: ollama:granite-350m`
pub(crate) fn origin(run: &StoredRun) -> String {
    let targets: BTreeSet<_> = run.headers().map(|header| header.target.as_str()).collect();
    let models = run.tests().flat_map(|test| &test.models).chain(&run.header().models);
    let models: BTreeSet<_> = models.map(String::as_str).filter(|name| *name != NO_MODEL).collect();
    let mode = match run.header().mode {
        Mode::Replay => "replayed",
        Mode::Live => "live",
        Mode::Record | Mode::Rerecord => "recorded",
    };
    let targets = Vec::from_iter(targets).join(", ");
    match models.is_empty() {
        true => format!("{targets}, no model"),
        false => format!("{targets}, {mode}: {}", Vec::from_iter(models).join(", ")),
    }
}

/// Why each failed test failed, and then the summary of all, as `cargo test` gives them.
pub(crate) fn results(tests: &[TestSummary], style: Style) -> String {
    let failure = |test: &TestSummary| {
        let title = wrap(&format!("---- {} ----", test.name), "", "");
        format!("{title}{}\n", terminal::failure(test, style))
    };
    let failures: String = tests.iter().filter(|test| !test.passed()).map(failure).collect();
    failures + &terminal::summary(tests, style)
}

/// The verdict in a sentence, not yet escaped.
pub(crate) fn conclusion(summary: &RunSummary) -> String {
    let (verdict, passed) = (summary.verdict, summary.passed());
    let counts = format!("{passed} of {} passed", plural(summary.tests.len() as u64, "test"));
    match verdict {
        Verdict::Ok | Verdict::Failed => format!("{verdict}. {counts}"),
        Verdict::Filtered => format!("{verdict}. {counts}; a row filter left gates not judged"),
        Verdict::Shard(_) => format!("{verdict} is complete; gates not judged"),
        Verdict::Damaged => format!("{verdict}. Some of the run's records are unreadable"),
        Verdict::Empty => format!("{verdict}. The run holds no test"),
    }
}

/// The last line of a report.
pub(crate) fn result_line(summary: &RunSummary, style: Style) -> String {
    style.paint(tone(summary.verdict), &wrap(&conclusion(summary), "result: ", "  "))
}

pub(crate) fn tone(verdict: Verdict) -> Tone {
    match verdict {
        Verdict::Ok => Tone::Good,
        _ if verdict.is_failure() => Tone::Bad,
        _ => Tone::Warning,
    }
}

/// The filter that runs one case: `test::row`, or the test alone.
pub(crate) fn case_name(test: &str, row: Option<&str>) -> String {
    row.map_or_else(|| test.to_owned(), |row| format!("{test}::{row}"))
}

/// `score 0.5` or `provider fault`, and whether a fallback answered.
pub(crate) fn trial_outcome<T>(trial: &TrialRecord<T>) -> String {
    let outcome = match trial.fault {
        Some(fault) => format!("{fault} fault"),
        // Rounded down, so that a near miss never reads as 1.
        None => format!("score {}", text::number((trial.score * 1e4 + 1e-9).floor() / 1e4)),
    };
    match trial.asked {
        Some(_) => format!("{outcome}, from the fallback {}", trial.model),
        None => outcome,
    }
}

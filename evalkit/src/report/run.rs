//! A whole stored run in a terminal.

use std::collections::BTreeSet;

use indexmap::IndexSet;
use serde_json::Value;

use super::text::{Style, Tone, plural, wrap};
use super::tree::{moment, value};
use super::{explanation, terminal, text, verdict};
use crate::results::record::{
    Comparison, Listed, Mode, NO_MODEL, RunRecord, StressRecord, TrialRecord,
};
use crate::results::store::StoredRun;
use crate::results::summary::{
    Counted, Edits, InputChanges, Judging, ModelSummary, RunSummary, TestSummary, Verdict,
};
use crate::trace::{Purpose, Trace, structured};

/// A pass whose gates left cases unjudged, where there is no room to say how many.
pub(crate) const PARTLY_GATED: &str = "ok, partly gated";

/// The run's id, and what it was run on and with.
pub(crate) fn heading(run: &StoredRun, tags: &[&str], style: Style) -> String {
    let header = run.header();
    let tags = if tags.is_empty() { String::new() } else { format!(" ({})", tags.join(", ")) };
    let mut text = style.paint(Tone::Strong, &wrap(&format!("run {}{tags}", header.id), "", "  "));
    let commit = commit(header).map(|commit| format!(", commit {commit}")).unwrap_or_default();
    let mut lines = vec![format!("{}{commit}", moment(header.started_at_ms)), origin(run)];
    let settings = settings(header);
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
    let models = run.tests().flat_map(|test| &test.models).chain(&run.header().flags.models);
    let models: BTreeSet<_> = models.map(String::as_str).filter(|name| *name != NO_MODEL).collect();
    let mode = match run.header().mode {
        Mode::Replay if run.header().flags.audit => "audited",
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
    let counts = counts + &verdict::but(summary.unjudged);
    let counts = counts + &settled_early(summary);
    match verdict {
        Verdict::Ok | Verdict::Failed => format!("{verdict}. {counts}"),
        Verdict::Filtered => format!("{verdict}. {counts}; a row filter left gates not judged"),
        Verdict::Shard(_) => format!("{verdict} is complete; gates not judged"),
        Verdict::Damaged => format!("{verdict}. Some of the run's records are unreadable"),
        Verdict::Empty => format!("{verdict}. The run holds no test"),
    }
}

/// `; 2 tests settled early`, or nothing.
pub(crate) fn settled_early(summary: &RunSummary) -> String {
    match summary.tests.iter().filter(|test| test.settled.is_some()).count() as u64 {
        0 => String::new(),
        tests => format!("; {} settled early", plural(tests, "test")),
    }
}

/// The last line of a report.
pub(crate) fn result_line(summary: &RunSummary, style: Style) -> String {
    style.paint(tone(summary), &wrap(&conclusion(summary), "result: ", "  "))
}

pub(crate) fn tone(summary: &RunSummary) -> Tone {
    match summary.verdict {
        Verdict::Ok if summary.unjudged.is_none() => Tone::Good,
        verdict if verdict.is_failure() => Tone::Bad,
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
        None if Counted::alone(trial) == Counted::NotApplied => "not applied".to_owned(),
        None => format!("score {}", verdict::score(trial.score)),
    };
    let outcome = match own_rule(trial) {
        Some(StressRecord { held: Some(true), .. }) => format!("{outcome}, held"),
        Some(StressRecord { held: Some(false), .. }) => format!("{outcome}, did not hold"),
        _ => outcome,
    };
    match trial.asked {
        Some(_) => format!("{outcome}, from the fallback {}", trial.model),
        None => outcome,
    }
}

/// The trial's stress, if that is judged by a rule of its own and not by the evaluation.
fn own_rule<T>(trial: &TrialRecord<T>) -> Option<&StressRecord> {
    trial.stress.as_ref().filter(|stress| stress.has_own_rule)
}

/// The metrics that the trial measured. A stress's own rule stores its verdict under the name of
/// each metric, so that any gate sees it. Those copies say nothing of selection or arguments.
pub(crate) fn measured<T>(trial: &TrialRecord<T>) -> impl Iterator<Item = (&String, &f64)> {
    let are_copies =
        own_rule(trial).is_some() && trial.metrics.values().all(|value| *value == trial.score);
    trial.metrics.iter().filter(move |_| !are_copies)
}

/// What an agent's program or service put out, each part with its title.
pub(crate) fn outputs(trace: &Trace) -> Vec<(&'static str, String)> {
    let printed = |stream| trace.attribute(stream).and_then(Value::as_str);
    let is_printed = |response: &&Value| {
        printed("stdout").and_then(structured).is_some_and(|json| json == **response)
    };
    let response = trace.attribute(Trace::OUTPUT).filter(|response| !response.is_null());
    let parts = [
        ("Response", response.filter(|response| !is_printed(response)).map(value)),
        ("Output", printed("stdout").map(str::to_owned)),
        ("Standard error", printed("stderr").map(str::to_owned)),
    ];
    let parts = parts.into_iter().filter_map(|(title, text)| Some((title, text?)));
    parts.filter(|(_, text)| !text.trim().is_empty()).collect()
}

/// Collects the single-case tests that passed in both runs with no change. A suite may have
/// hundreds, and a table for each would bury the tests that did change, so they share one sentence.
#[derive(Default)]
pub(crate) struct UnmovedSingles {
    /// The changes in input, added up over these tests. Each test counts as one case.
    inputs: InputChanges,
}

impl UnmovedSingles {
    /// Takes the test in, if it is one of these, and says whether it is.
    pub(crate) fn take(
        &mut self,
        [old, new]: [&TestSummary; 2],
        found: &[Comparison],
        inputs: &[InputChanges],
    ) -> bool {
        let is_still =
            |found: &Comparison| found.paired == 1 && found.broke.count + found.fixed.count == 0;
        let is_unmoved = [old, new].iter().all(|test| test.cases == 1 && test.passed())
            && found.len() == new.models.len()
            && found.iter().all(is_still);
        if is_unmoved {
            self.inputs.cases += 1;
            for what in IndexSet::<_>::from_iter(inputs.iter().flat_map(|of| of.changes.keys())) {
                *self.inputs.changes.entry(what.clone()).or_default() += 1;
            }
        }
        is_unmoved
    }

    /// How many there are, and what their models were given differently.
    pub(crate) fn sentence(&self) -> Option<String> {
        let tests = plural(self.inputs.cases, "passing test");
        let mut text = format!("no change in the results of {tests} of one case");
        if !self.inputs.changes.is_empty() {
            text += &format!("; {}", inputs(&self.inputs));
        }
        (self.inputs.cases > 0).then_some(text)
    }
}

pub(crate) fn only_in<'a>(run: &'a StoredRun, other: &StoredRun) -> Vec<&'a str> {
    run.tests().map(|test| &*test.name).filter(|name| other.test(name).is_none()).collect()
}

/// The most differences between two runs that are told for one model.
const INPUTS_TOLD: usize = 8;

/// What the model was given differently in the later run.
pub(crate) fn inputs(InputChanges { cases, changes, has_unknown_offers }: &InputChanges) -> String {
    let told = changes.iter().take(INPUTS_TOLD).map(|(what, count)| match count < cases {
        true => format!("\n  {what} ({count} of {})", plural(*cases, "case")),
        false => format!("\n  {what}"),
    });
    let mut text = match (changes.is_empty(), has_unknown_offers) {
        _ if *cases == 0 => return String::new(),
        (true, false) => "the model, prompts, tools and settings are the same".to_owned(),
        (true, true) => "the model and prompts are the same".to_owned(),
        (false, _) => format!("what differed:{}", String::from_iter(told)),
    };
    if let more @ 1.. = changes.len().saturating_sub(INPUTS_TOLD) {
        text += &format!("\n  ... and {more} more");
    }
    if *has_unknown_offers {
        text += "\n  tools and settings are unknown, since one of the runs did not store them";
    }
    text
}

/// What was edited in the test itself between two runs, which the model is not to blame for.
pub(crate) fn edits(Edits { expectations, other_fields, unplaced, gates }: &Edits) -> Vec<String> {
    let told = |what: &str, cases: &Listed| {
        let (count, rows) = (plural(cases.count, "case"), verdict::list(cases));
        (!cases.is_empty()).then(|| format!("{what} were edited in {count}: {rows}"))
    };
    let sentences = [
        told("the expectations", expectations),
        told("fields other than the prompt and the expectations", other_fields),
        unplaced.then(|| "the cases were edited, perhaps in what they expect".to_owned()),
        gates.then(|| "the gates were edited".to_owned()),
    ];
    sentences.into_iter().flatten().collect()
}

/// Caveats for a comparison with `test`: trials with no result from the model, and an early stop.
pub(crate) fn gaps(test: &TestSummary) -> impl Iterator<Item = String> {
    let settled = verdict::settled(test).map(|reason| {
        format!("{reason}, so there are no intervals, and p-values are only a guide")
    });
    test.models.iter().filter_map(gaps_of).chain(settled)
}

/// Describes the trials that did not measure the model: outside faults, trials that never ran, and
/// trials that a fallback answered.
fn gaps_of(model: &ModelSummary) -> Option<String> {
    let outside = model.faults.iter().filter(|group| group.fault.is_outside());
    let faults =
        outside.map(|group| text::plural(group.reasons.trials, &format!("{} fault", group.fault)));
    let others = [(model.unrun, "that never ran"), (model.replaced, "that a fallback answered")];
    let others = others.into_iter().filter(|(trials, _)| *trials > 0);
    let others = others.map(|(trials, what)| format!("{} {what}", text::plural(trials, "trial")));
    let gaps: Vec<_> = faults.chain(others).collect();
    (!gaps.is_empty()).then(|| format!("{} had {}", model.model, gaps.join(", ")))
}

/// How `model` stood in `test`, in a word or two. A dip that an outage or an interruption made
/// must not be read as the model's.
pub(crate) fn standing(test: &TestSummary, model: &ModelSummary) -> (&'static str, Tone) {
    match (test.passed_for(model), model.is_cut_short()) {
        _ if model.stands_in_for.is_some() => ("fallback", Tone::Faint),
        (true, _) if test.judging != Judging::Gates => ("not judged", Tone::Warning),
        (true, _) if model.is_open() => (verdict::NOT_SETTLED, Tone::Warning),
        (true, false) if !model.coverage.is_whole() => (PARTLY_GATED, Tone::Warning),
        (true, false) => ("ok", Tone::Good),
        (true, true) => ("ok, faults", Tone::Warning),
        (false, false) => ("FAILED", Tone::Bad),
        (false, true) if model.unrun > 0 => ("unfinished", Tone::Bad),
        (false, true) => ("faults", Tone::Bad),
    }
}

/// `name value`, for each setting that can change the run's result.
pub(crate) fn settings(header: &RunRecord) -> Vec<String> {
    // The settings that are strings name the judge and the simulated user. The entries that
    // identify providers are not shown: they only let a resume check that a provider has not
    // changed.
    let helpers = header.settings.iter().filter(|(_, setting)| setting.is_string());
    let sampling = header.settings.get("sampling").and_then(|sampling| sampling.as_object());
    let settings = sampling.into_iter().flatten().chain(helpers).map(|(key, setting)| {
        format!("{} {}", key.replace("_model", " model"), text::fit(&value(setting), 60))
    });
    let strict = header.flags.strict_gates.then(|| "strict gates".to_owned());
    let baseline = header.flags.baseline.iter().map(|name| format!("baseline {name}"));
    settings.chain(strict).chain(baseline).collect()
}

/// What is stored beside a trial's score, each as `name: value`.
pub(crate) fn trial_facts<T>(trial: &TrialRecord<T>) -> Vec<String> {
    let metrics = measured(trial).map(|(name, metric)| {
        let judged = if trial.judged.contains(name) { " (judged)" } else { "" };
        format!("{name} {}{judged}", verdict::score(*metric))
    });
    let labels = trial.labels.iter().map(|(name, label)| format!("{name} = {label}"));
    let usage = trial.usage.iter().map(|(purpose, usage)| {
        let who = match purpose {
            Purpose::Agent => "model",
            Purpose::Judge => "judge",
            Purpose::User => "simulated user",
        };
        format!("{who}: {}", text::spending(*usage))
    });
    let lists: [(&str, Vec<String>); 6] = [
        (
            "explanation",
            trial.explanation.iter().map(|found| explanation::sentence(found)).collect(),
        ),
        ("stress", trial.stress.iter().flat_map(|stress| stress.changes.clone()).collect()),
        ("metrics", metrics.collect()),
        ("first to fail", trial.blame.iter().cloned().collect()),
        ("labels", labels.collect()),
        ("time", trial.latency_ms.map(text::duration).into_iter().collect()),
    ];
    let lists = lists.into_iter().filter(|(_, items)| !items.is_empty());
    lists.map(|(name, items)| format!("{name}: {}", items.join(", "))).chain(usage).collect()
}

//! A verdict in sentences, which every kind of report shares. They are neither escaped nor wrapped.

mod comparisons;
mod coverage;
mod gates;

pub(crate) use self::comparisons::*;
pub(crate) use self::coverage::uncovered_failures;
pub(crate) use self::gates::*;
use super::text::{Tone, number, plural, shell_quote};
use crate::results::record::{BaselineRecord, Change, Listed, NO_MODEL, Shift};
use crate::results::summary::{
    FaultGroup, GateResult, Judging, MAX_SLICES, MetricSummary, ModelSummary, Reasons, Rerun,
    Settled, TestProblem, TestSummary, Unjudged,
};
use crate::score::Fault;
use crate::stats::Estimate;
use crate::support::Problem;
use crate::support::front_end::FrontEnd;

/// The most gates of one model that are spelt out; the table of slices has the rest.
const GATES_TOLD: usize = 6;

const TOOLS_TOLD: usize = 12;

const TESTS_TOLD: usize = 12;

/// Why the test failed, faults first; nothing if it passed.
pub(crate) fn reasons(test: &TestSummary) -> Vec<String> {
    if test.passed() {
        return Vec::new();
    }
    let of_each = |lines: &dyn Fn(&ModelSummary) -> Vec<String>| by_model(test, lines);
    let mut reasons = of_each(&|model| faults(test, model));
    let untold = test.problems.iter().filter(|found| !is_told(test, found));
    reasons.extend(untold.filter_map(|found| problem(found, test.header.front_end())));
    reasons.extend(of_each(&|model| Vec::from_iter(unrun(model))));
    reasons.extend(of_each(&|model| failed_gates(test, model)));
    reasons.extend(of_each(&|model| Vec::from_iter(coverage::failure(test, model))));
    if let Some(baseline) = &test.baseline {
        reasons.extend(baseline.missing.iter().cloned());
        reasons.extend(deleted(baseline));
        let against = format!("the baseline `{}`", baseline.name);
        let failed = baseline.comparisons.iter().filter(|comparison| !comparison.passed());
        reasons.extend(failed.map(|failed| comparison(failed, &against)));
    }
    reasons.extend(settling(test));
    reasons.extend(super::audit::failures(test));
    reasons
}

/// `settled after 212 of 1000 cases`, if `--settle` stopped the test early.
pub(crate) fn settled(test: &TestSummary) -> Option<String> {
    Some(format!(
        "settled after {} of {}",
        test.settled.as_ref()?.after,
        plural(test.cases, "case")
    ))
}

/// The line of `settled`, followed by what the early stop means for the figures.
fn settling(test: &TestSummary) -> Option<String> {
    let (Settled { after, stops, surplus }, mut text) = test.settled.as_ref().zip(settled(test))?;
    let sooner = stops.iter().filter(|(_, stop)| stop < after);
    text.extend(sooner.map(|(column, stop)| format!(", {column} after {stop}")));
    text += "\n  the verdict is 99% sure; the rates are rough, and have no interval";
    if *surplus > 0 {
        text += &format!(
            "\n  not counted, but in the cost: {} past the stop",
            plural(*surplus, "trial")
        );
    }
    Some(text)
}

/// What a reader should know of a test, apart from its [`reasons`].
#[cfg(feature = "cli")]
pub(crate) fn notes(test: &TestSummary) -> Vec<String> {
    [against_baseline(test), notes_with(test, |_| true)].concat()
}

/// The comparisons with the baseline that passed. The others are among the [`reasons`].
pub(crate) fn against_baseline(test: &TestSummary) -> Vec<String> {
    let Some(baseline) = &test.baseline else { return Vec::new() };
    let against = format!("the baseline `{}`", baseline.name);
    let passed = baseline.comparisons.iter().filter(|comparison| comparison.passed());
    passed.map(|passed| comparison(passed, &against)).collect()
}

/// How each model or variant did against the first, on the same cases.
pub(crate) fn against_first(test: &TestSummary) -> Vec<(String, Tone)> {
    let Some((first, others)) = test.models.split_first() else { return Vec::new() };
    let compared = |model: &ModelSummary| {
        let (score, rest) = model.changes.split_first().filter(|_| test.cases > 1)?;
        let [new, old] = [model, first].map(|model| short_name(test, model));
        let moved = |change: &Change| match (change.better, change.worse) {
            (0, 0) => "no case differs".to_owned(),
            (better, worse) => format!("{} better, {worse} worse", plural(better, "case")),
        };
        let (found, tone) = match score.shift {
            None => ("no significant difference".to_owned(), Tone::Plain),
            Some(Shift::Worse) => (significance(score.shift, score.p_value), Tone::Bad),
            Some(Shift::Better) => (significance(score.shift, score.p_value), Tone::Good),
        };
        let mut text =
            format!("{new} against {old}: {found} in {}; {}", score.metric, moved(score));
        if [model, first].iter().any(|side| side.answered < side.trials) {
            text += ", leaving out the trials that either did not answer";
        }
        // Other metrics are mentioned only if they shifted differently from the score.
        let is_news = |change: &&Change| change.shift.is_some() && change.shift != score.shift;
        let news = rest.iter().filter(is_news);
        let news = news.map(|change| {
            format!("{} in {}", significance(change.shift, change.p_value), change.metric)
        });
        let news = Vec::from_iter(news).join(", ");
        if !news.is_empty() {
            text += &format!("\n  but {news}");
        }
        Some((text, tone))
    };
    others.iter().filter_map(compared).collect()
}

/// What tells `model` from the test's others: its variant alone, if they are all of one model.
pub(crate) fn short_name<'a>(test: &TestSummary, model: &'a ModelSummary) -> &'a str {
    let has_one_model = test.models.iter().all(|other| other.column.model == model.column.model);
    model.column.variant.as_ref().filter(|_| has_one_model).unwrap_or(&model.model)
}

/// [`notes`] without the baseline, and with only those of the narrowly met gates that `is_untold`.
pub(crate) fn notes_with(test: &TestSummary, is_untold: fn(&GateResult) -> bool) -> Vec<String> {
    let mut notes = Vec::new();
    if test.passed() {
        notes.extend(by_model(test, &|model| faults(test, model)));
        notes.extend(Vec::from_iter(not_judged(test)));
        notes.extend(settling(test));
        notes.extend(by_model(test, &|model| coverage::notes(test, model)));
    }
    let in_full = test.in_full.as_ref().filter(|_| test.cases > 1);
    notes.extend(in_full.map(|why| format!("ran in full, since {why}")));
    notes.extend(by_model(test, &|model| Vec::from_iter(expected_errors(model))));
    notes.extend(unread(test));
    notes.extend(by_model(test, &|model| {
        // One for each gate: the whole test's, or else its worst slice's.
        let mut close: Vec<&GateResult> = Vec::new();
        for result in model.gates.iter().filter(|result| result.passed && result.unsettled) {
            if close.iter().all(|told| told.gate != result.gate) {
                close.push(result);
            }
        }
        close.into_iter().filter(|result| is_untold(result)).map(gate).collect()
    }));
    notes
}

/// Names the tools that no case tests the choice of, if there are any.
pub(crate) fn never_expected(tools: &[impl AsRef<str>]) -> Option<String> {
    let rows = tools.iter().take(TOOLS_TOLD).map(|tool| tool.as_ref().to_owned()).collect();
    let tools = Listed { count: tools.len() as u64, rows };
    (!tools.is_empty()).then(|| format!("offered and never expected: {}", list(&tools)))
}

fn unread(test: &TestSummary) -> Option<String> {
    let fields = &test.unread_fields;
    let names: Vec<_> = fields.iter().map(|name| format!("`{name}`")).collect();
    let what = match names.split_last()? {
        (only, []) => format!("the field {only}, so it was"),
        (last, others) => format!("the fields {} and {last}, so they were", others.join(", ")),
    };
    let problem = Problem::new(format!("nothing read {what} not checked"));
    let remedy = match test.header.front_end() {
        FrontEnd::Command => {
            "to check a field of your own, add a `check` command, which is given the row"
        }
        FrontEnd::Rust => {
            "read a field of your own with `row.get`, or declare it in the case's type"
        }
    };
    let hint = match fields.iter().any(|name| name.starts_with("expected_reply")) {
        true => format!(
            "evalkit checks `expected_reply_contains`, `_lacks`, `_regex`, `_asks` and `_rubric`; {remedy}"
        ),
        false => remedy.to_owned(),
    };
    Some(problem.hint(hint).to_string())
}

fn deleted(BaselineRecord { name, deleted, .. }: &BaselineRecord) -> Option<String> {
    let rows = deleted.iter().take(TESTS_TOLD).cloned().collect();
    let tests =
        Some(Listed { count: deleted.len() as u64, rows }).filter(|tests| !tests.is_empty())?;
    let what = format!(
        "{} vanished since the baseline `{name}`: {}",
        plural(tests.count, "test"),
        list(&tests)
    );
    let hint = format!("restore what was deleted, or accept it with `--save-baseline {name}`");
    Some(Problem::new(what).hint(hint).to_string())
}

/// `, but 39 cases failed in a way that no gate covers`, to follow a verdict; or nothing.
pub(crate) fn but(unjudged: Unjudged) -> String {
    let Unjudged { failed_cases, sparse_gates, broken_cases, weaknesses, undecided_cases } =
        unjudged;
    let undecided = (undecided_cases > 0)
        .then(|| format!("stress left {} undecided", plural(undecided_cases, "case")));
    let weak =
        (weaknesses > 0).then(|| format!("stress found {}", plural(weaknesses, "weak spot")));
    let broken = (broken_cases > 0)
        .then(|| format!("{} broke since the baseline", plural(broken_cases, "case")));
    let failed = (failed_cases > 0)
        .then(|| format!("{} failed in a way that no gate covers", plural(failed_cases, "case")));
    let sparse = (sparse_gates > 0).then(|| match sparse_gates {
        1 => "1 gate rests on under half of its cases".to_owned(),
        gates => format!("{gates} gates rest on under half of their cases"),
    });
    let parts = Vec::from_iter([broken, failed, sparse, weak, undecided].into_iter().flatten());
    if parts.is_empty() { String::new() } else { format!(", but {}", parts.join(" and ")) }
}

/// Says that the gates were not judged, and what was instead.
pub(crate) fn not_judged(test: &TestSummary) -> Option<String> {
    match test.judging {
        Judging::Gates => None,
        Judging::Filtered => Some(format!(
            "gates not judged: the filter selected {}, which must pass",
            plural(test.cases, "row")
        )),
        Judging::Shard(shard) => Some(format!(
            "gates not judged: this is shard {}/{}, and `evalkit merge` judges them",
            shard.index, shard.count
        )),
    }
}

/// The lines of each model that was asked, which name it where there are several.
fn by_model(test: &TestSummary, lines: &dyn Fn(&ModelSummary) -> Vec<String>) -> Vec<String> {
    let asked: Vec<_> = test.models.iter().filter(|model| model.stands_in_for.is_none()).collect();
    let named = |model: &&ModelSummary| {
        let prefix =
            if asked.len() > 1 { format!("[{}] ", short_name(test, model)) } else { String::new() };
        lines(model).into_iter().map(move |line| format!("{prefix}{line}"))
    };
    asked.iter().flat_map(named).collect()
}

/// Whether the problem only repeats why its trials failed, as when a model is stopped.
fn is_told(test: &TestSummary, problem: &TestProblem) -> bool {
    let TestProblem::Recorded(record) = problem else { return false };
    let groups = test.models.iter().flat_map(|model| &model.faults);
    let mut told =
        groups.filter(|group| group.fault.is_outside()).flat_map(|group| &group.reasons.first);
    told.any(|(reason, _)| *reason == record.reason)
}

/// `None` for the audit's, which has a paragraph for each survivor.
fn problem(problem: &TestProblem, front_end: FrontEnd) -> Option<String> {
    Some(match problem {
        TestProblem::Audit => return None,
        TestProblem::AuditUnfinished => "the run ended before this test was audited".into(),
        TestProblem::Recorded(record) => {
            let is_news = |model: &&String| *model != NO_MODEL && !record.reason.contains(*model);
            let model = record.model.as_ref().filter(is_news);
            let model = model.map_or_else(String::new, |model| format!(" for {model}"));
            format!("{}{model}: {}", what_happened(record.fault, front_end), record.reason)
        }
        TestProblem::NoCases => {
            "there are no cases to run, and an empty dataset does not pass".into()
        }
        TestProblem::NotCompared(name) => {
            format!("the run ended before this test was compared with the baseline `{name}`")
        }
        TestProblem::UnknownSlice { field, closest } => {
            let what = format!("no trial has the slice field `{field}`, so it was not measured");
            let hint = match front_end {
                FrontEnd::Command => "name a short field of the rows",
                FrontEnd::Rust => "name a short field of the rows, or set it with `.label`",
            };
            Problem::new(what)
                .place("gate failed")
                .hint(hint)
                .suggest(field, closest.as_deref())
                .to_string()
        }
        TestProblem::TooManySlices { field } => {
            let what = format!("the slice field `{field}` has more than {MAX_SLICES} values");
            Problem::new(what)
                .place("gate failed")
                .hint("slice by a field that groups the rows")
                .to_string()
        }
    })
}

fn what_happened(fault: Fault, front_end: FrontEnd) -> &'static str {
    match (fault, front_end) {
        (Fault::Error, FrontEnd::Rust) => "the evaluation returned an error",
        (Fault::Panic, FrontEnd::Rust) => "the evaluation panicked",
        (Fault::Timeout, FrontEnd::Rust) => "the evaluation timed out",
        (Fault::Error, FrontEnd::Command) => "there was an error",
        // None of the user's code runs in this process.
        (Fault::Panic, FrontEnd::Command) => "evalkit itself crashed",
        (Fault::Timeout, FrontEnd::Command) => "the agent timed out",
        (Fault::Provider, _) => "the provider failed",
        (Fault::Judge, _) => "the judge failed",
        (Fault::Setup, _) => "setup failed",
        (Fault::Budget, _) => "the budget ran out",
    }
}

fn faults(test: &TestSummary, model: &ModelSummary) -> Vec<String> {
    let describe = |FaultGroup { fault, reasons }: &FaultGroup| {
        let share = share(reasons.trials, model);
        let mut text =
            format!("{}{share} (fault: {fault})", what_happened(*fault, test.header.front_end()));
        // A case's own fault is shown with the case, unless the test passes and shows no cases.
        if fault.is_outside() || test.passed() {
            text += &listed(reasons);
        }
        if matches!(fault, Fault::Provider | Fault::Judge) && reasons.trials < model.trials {
            return Problem::new(text)
                .hint("these count as failures; `--resume` runs them again")
                .to_string();
        }
        if *fault == Fault::Timeout {
            return Problem::new(text).hint("if it is only slow, raise `--timeout`").to_string();
        }
        text
    };
    let mut lines: Vec<_> = model.faults.iter().map(describe).collect();
    for fallback in
        test.models.iter().filter(|other| other.stands_in_for.as_ref() == Some(&model.model))
    {
        lines.insert(
            0,
            format!(
                "the provider failed{}, and the fallback {} answered; that counts against {}",
                share(fallback.trials, model),
                fallback.model,
                model.model
            ),
        );
    }
    lines
}

fn expected_errors(model: &ModelSummary) -> Option<String> {
    let errors = Some(&model.expected_errors).filter(|errors| errors.trials > 0)?;
    Some(format!(
        "failed as expected{} (should_error){}",
        share(errors.trials, model),
        listed(errors)
    ))
}

/// ` in 3 of 40 trials`, unless there was only one.
fn share(count: u64, model: &ModelSummary) -> String {
    match model.trials {
        1 => String::new(),
        trials => format!(" in {count} of {trials} trials"),
    }
}

/// Each reason on an indented line of its own.
fn listed(Reasons { trials, first }: &Reasons) -> String {
    let mut text = String::new();
    for (reason, count) in first {
        let times = if count == trials { String::new() } else { format!("{count} x ") };
        text += &format!("\n{times}{reason}").replace('\n', "\n  ");
    }
    match trials - first.iter().map(|(_, count)| count).sum::<u64>() {
        0 => text,
        others => format!("{text}\n  ... and {others} more"),
    }
}

fn unrun(model: &ModelSummary) -> Option<String> {
    let planned = plural(model.trials + model.unrun, "trial");
    (model.unrun > 0).then(|| format!("{} of {planned} never ran", model.unrun))
}

fn failed_gates(test: &TestSummary, model: &ModelSummary) -> Vec<String> {
    if model.dooms_the_merge(test.judging) {
        let verdict = "the merged run will fail, whatever the other shards find";
        return [verdict.to_owned()].into_iter().chain(gates_told(model)).collect();
    }
    if let Some(line) = not_judged(test) {
        let failed = (test.judging == Judging::Filtered && model.failed_cases > 0)
            .then(|| format!("; {} did not", model.failed_cases));
        return vec![line + &failed.unwrap_or_default()];
    }
    // Where no trial was scored, or one trial is the whole test, a rate would add nothing.
    if model.answered == 0 || model.has_only_faults() {
        return Vec::new();
    }
    if test.default_gate && model.trials == 1 {
        let score = model.score.filter(|score| score.value < 1.0 && model.faults.is_empty());
        let told = |score: Estimate| {
            format!("the score is {}, and only 1 passes", self::score(score.value))
        };
        return Vec::from_iter(score.map(told));
    }
    gates_told(model)
}

fn gates_told(model: &ModelSummary) -> Vec<String> {
    let mut failed = model.gates.iter().filter(|result| !result.passed);
    let mut lines: Vec<_> = failed.by_ref().take(GATES_TOLD).map(gate).collect();
    let more = failed.count() as u64;
    lines.extend((more > 0).then(|| format!("... and {} failed", plural(more, "more gate"))));
    lines
}

/// One trial's score, which is never rounded up to 1.
pub(crate) fn score(score: f64) -> String {
    number(if score < 1.0 { score.min(0.9999) } else { score })
}

/// A command for a shell. It is safe to print as it is.
pub(crate) fn command(Rerun { variables_to_clear, command, arguments }: &Rerun) -> String {
    let cleared = variables_to_clear.iter().map(|name| format!("{}=", shell_quote(name)));
    let arguments = arguments.iter().map(|word| shell_quote(word).to_string());
    let words = cleared.chain([super::text::escape(command).into_owned()]).chain(arguments);
    words.collect::<Vec<_>>().join(" ")
}

/// The metric's name as people write it, with the number of repeats in place of `k`.
pub(crate) fn metric_name(metric: &MetricSummary, repeats: u32) -> String {
    match &*metric.name {
        "pass_at_k" => format!("pass@{repeats}"),
        "pass_all_k" => format!("pass^{repeats}"),
        name if metric.judged => format!("{name} (judged)"),
        name => name.to_owned(),
    }
}

//! A verdict in sentences, which every kind of report shares. They are neither escaped nor wrapped.

use super::text::{Tone, dollars, duration, number, percent, plural, rate, shell_quote};
use crate::results::record::{Bound, Change, Comparison, Finding, Gate, Listed, NO_MODEL, Shift};
use crate::results::summary::{
    Difference, FaultGroup, GateResult, Judging, MAX_SLICES, MetricSummary, ModelSummary, Reasons,
    Rerun, Settled, TestProblem, TestSummary, ToolRate, Unit, Unjudged,
};
use crate::score::Fault;
use crate::stats::Estimate;
use crate::support::Problem;

/// Said of a gate or a model when `--settle` stopped for the failure of another.
pub(crate) const NOT_SETTLED: &str = "not settled";

/// The most gates of one model that are spelt out; the table of slices has the rest.
const GATES_TOLD: usize = 6;

const TOOLS_TOLD: usize = 12;

/// Why the test failed, faults first; nothing if it passed.
pub(crate) fn reasons(test: &TestSummary) -> Vec<String> {
    if test.passed() {
        return Vec::new();
    }
    let of_each = |lines: &dyn Fn(&ModelSummary) -> Vec<String>| by_model(test, lines);
    let mut reasons = of_each(&|model| faults(test, model));
    reasons.extend(test.problems.iter().filter(|found| !is_told(test, found)).map(problem));
    reasons.extend(of_each(&|model| Vec::from_iter(unrun(model))));
    reasons.extend(of_each(&|model| failed_gates(test, model)));
    if let Some(baseline) = &test.baseline {
        reasons.extend(baseline.missing.iter().cloned());
        let against = format!("the baseline `{}`", baseline.name);
        let failed = baseline.comparisons.iter().filter(|comparison| !comparison.passed());
        reasons.extend(failed.map(|failed| comparison(failed, &against)));
    }
    reasons.extend(settling(test));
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

/// The same, with all that a reader of its figures must know.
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
        let (score, rest) = model.differences.split_first().filter(|_| test.cases > 1)?;
        let [new, old] = [model, first].map(|model| short_name(test, model));
        let moved = |it: &Difference| match (it.better, it.worse) {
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
        // Metrics that only follow the score would bury it.
        let is_news = |it: &&Difference| it.shift.is_some() && it.shift != score.shift;
        let news = rest.iter().filter(is_news);
        let news =
            news.map(|it| format!("{} in {}", significance(it.shift, it.p_value), it.metric));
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

/// Says of the gates that were only just met what would be steadier.
pub(crate) fn close_gates<'a>(close: impl Iterator<Item = &'a GateResult>) -> Vec<String> {
    let (steady, others): (Vec<_>, Vec<_>) = close.partition(|result| result.steady.is_some());
    let steady = Vec::from_iter(steady.into_iter().filter_map(steady_gate)).join(", ");
    let steady =
        (!steady.is_empty()).then(|| format!("close: {steady} would hold in 95% of reruns"));
    let others =
        others.into_iter().filter_map(|it| Some(format!("{}: {}", it.gate.metric, doubt(it)?)));
    steady.into_iter().chain(others).collect()
}

/// [`notes`] without the baseline, and with only those of the narrowly met gates that `is_untold`.
pub(crate) fn notes_with(test: &TestSummary, is_untold: fn(&GateResult) -> bool) -> Vec<String> {
    let mut notes = Vec::new();
    if test.passed() {
        notes.extend(by_model(test, &|model| faults(test, model)));
        notes.extend(Vec::from_iter(not_judged(test)));
        notes.extend(settling(test));
        notes.extend(by_model(test, &|model| coverage(test, model)));
    }
    let in_full = test.in_full.as_ref().filter(|_| test.cases > 1);
    notes.extend(in_full.map(|why| format!("ran in full, since {why}")));
    notes.extend(by_model(test, &|model| Vec::from_iter(expected_errors(model))));
    notes.extend(unread(&test.unread_fields));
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

fn unread(fields: &[String]) -> Option<String> {
    let names: Vec<_> = fields.iter().map(|name| format!("`{name}`")).collect();
    let what = match names.split_last()? {
        (only, []) => format!("the field {only}, so it was"),
        (last, others) => format!("the fields {} and {last}, so they were", others.join(", ")),
    };
    let problem = Problem::new(format!("nothing read {what} not checked"));
    let hint = match fields.iter().any(|name| name.starts_with("expected_reply")) {
        true => {
            "evalkit checks `expected_reply_contains`, `_lacks`, `_regex` and `_asks`; read any other field with `row.get`"
        }
        false => "read a field with `row.get`, or declare it in the case's type",
    };
    Some(problem.hint(hint).to_string())
}

fn coverage(test: &TestSummary, model: &ModelSummary) -> Vec<String> {
    let (cases, ungated) = (plural(test.cases_of(model), "case"), model.coverage.ungated());
    let failed = (ungated > 0).then(|| {
        let list = format!("evalkit show {} --failed", shell_quote(&test.header.id));
        format!("{ungated} of {cases} failed with no gate over {}\n  {list}", them(ungated))
    });
    let sparse = model.coverage.sparse.iter();
    let sparse = sparse.map(|(metric, n)| format!("the gate on {metric} rests on {n} of {cases}"));
    failed.into_iter().chain(sparse).collect()
}

/// `, but 39 cases failed with no gate over them`, to follow a verdict; or nothing.
pub(crate) fn but(unjudged: Unjudged) -> String {
    let Unjudged { failed_cases, sparse_gates, broken_cases, weaknesses } = unjudged;
    let weak =
        (weaknesses > 0).then(|| format!("stress found {}", plural(weaknesses, "weak spot")));
    let broken = (broken_cases > 0)
        .then(|| format!("{} broke since the baseline", plural(broken_cases, "case")));
    let failed = (failed_cases > 0).then(|| {
        format!("{} failed with no gate over {}", plural(failed_cases, "case"), them(failed_cases))
    });
    let sparse = (sparse_gates > 0).then(|| match sparse_gates {
        1 => "1 gate rests on under half of its cases".to_owned(),
        gates => format!("{gates} gates rest on under half of their cases"),
    });
    let parts = Vec::from_iter(broken.into_iter().chain(failed).chain(sparse).chain(weak));
    if parts.is_empty() { String::new() } else { format!(", but {}", parts.join(" and ")) }
}

fn them(count: u64) -> &'static str {
    if count == 1 { "it" } else { "them" }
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
        let prefix = if asked.len() > 1 { format!("[{}] ", model.model) } else { String::new() };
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

fn problem(problem: &TestProblem) -> String {
    match problem {
        TestProblem::Recorded(record) => {
            let is_news = |model: &&String| *model != NO_MODEL && !record.reason.contains(*model);
            let model = record.model.as_ref().filter(is_news);
            let model = model.map_or_else(String::new, |model| format!(" for {model}"));
            format!("{}{model}: {}", what_happened(record.fault), record.reason)
        }
        TestProblem::NoCases => {
            "there are no cases to run, and an empty dataset does not pass".into()
        }
        TestProblem::NotCompared(name) => {
            format!("the run ended before this test was compared with the baseline `{name}`")
        }
        TestProblem::UnknownSlice { field, closest } => {
            let what = format!("no trial has the slice field `{field}`, so it was not measured");
            let hint = "name a short field of the rows, or set it with `.label`";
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
    }
}

fn what_happened(fault: Fault) -> &'static str {
    match fault {
        Fault::Error => "the evaluation returned an error",
        Fault::Panic => "the evaluation panicked",
        Fault::Timeout => "the evaluation timed out",
        Fault::Provider => "the provider failed",
        Fault::Judge => "the judge failed",
        Fault::Setup => "setup failed",
        Fault::Budget => "the budget ran out",
    }
}

fn faults(test: &TestSummary, model: &ModelSummary) -> Vec<String> {
    let describe = |FaultGroup { fault, reasons }: &FaultGroup| {
        let share = share(reasons.trials, model);
        let mut text = format!("{}{share} (fault: {fault})", what_happened(*fault));
        // A case's own fault is shown with the case, unless the test passes and shows no cases.
        if fault.is_outside() || test.passed() {
            text += &listed(reasons);
        }
        if matches!(fault, Fault::Provider | Fault::Judge) && reasons.trials < model.trials {
            return Problem::new(text)
                .hint("these count as failures; `--resume` runs them again")
                .to_string();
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
    if let Some(line) = not_judged(test) {
        let failed = (test.judging == Judging::Filtered && model.failed_cases > 0)
            .then(|| format!("; {} did not", model.failed_cases));
        return vec![line + &failed.unwrap_or_default()];
    }
    // Where the model never answered, or one trial is the whole test, a rate would be only noise.
    if model.answered == 0 {
        return Vec::new();
    }
    if test.default_gate && model.trials == 1 {
        let score = model.score.filter(|score| score.value < 1.0 && model.faults.is_empty());
        let told = |score: Estimate| {
            format!("the score is {}, and only 1 passes", self::score(score.value))
        };
        return Vec::from_iter(score.map(told));
    }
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

/// `gate failed: arguments 83.3% (n = 24, 95% interval 64.1-93.3%) is below 90%`, and how sure that is.
pub(crate) fn gate(result: &GateResult) -> String {
    let GateResult { gate, unit, slice, .. } = result;
    let limit = threshold(gate.threshold, *unit);
    let place =
        slice.as_ref().map_or_else(String::new, |(field, value)| format!(" for {field} = {value}"));
    let Some(estimate) = &result.estimate else {
        let what = format!("gate failed{place}: {} was not measured", gate.metric);
        return Problem::new(what).hint(unmeasured(result)).to_string();
    };
    let relation = match (gate.bound, result.met) {
        (Bound::AtLeast, true) => "is at least",
        (Bound::AtLeast, false) => "is below",
        (Bound::AtMost, true) => "is at most",
        (Bound::AtMost, false) => "is above",
    };
    let outcome = if result.passed { "met" } else { "failed" };
    let figure = figure(estimate, *unit);
    let doubt = doubt(result).map_or_else(String::new, |doubt| format!("\n  {doubt}"));
    format!("gate {outcome}{place}: {} {figure} {relation} {limit}{doubt}", gate.metric)
}

/// `pass >= 0.62`, to paste: the gate with a threshold that would hold in 95% of reruns.
pub(crate) fn steady_gate(GateResult { gate, steady, .. }: &GateResult) -> Option<String> {
    let is_word = |part: &str| {
        part.starts_with(|first: char| first.is_alphabetic() || first == '_')
            && part.chars().all(|character| character.is_alphanumeric() || character == '_')
    };
    let quote = if gate.metric.split('.').all(is_word) { "" } else { "\"" };
    Some(format!("{quote}{}{quote} {} {}", gate.metric, sign(gate.bound), (*steady)?))
}

/// `90% is inside the interval; pass >= 0.62 would hold in 95% of reruns`, if it is.
pub(crate) fn doubt(result: &GateResult) -> Option<String> {
    let limit = threshold(result.gate.threshold, result.unit);
    let strict = if result.met && !result.passed { ", which --strict-gates refuses" } else { "" };
    let remedy = match (steady_gate(result), result.cases_to_settle) {
        (Some(gate), _) => format!("{gate} would hold in 95% of reruns"),
        (_, Some(cases)) => format!("about {} would settle it", plural(cases, "case")),
        _ if result.unit == Unit::Rate => "no number of cases would settle a tie".to_owned(),
        _ => "more cases would settle it".to_owned(),
    };
    result.unsettled.then(|| format!("{limit} is inside the interval{strict}; {remedy}"))
}

fn unmeasured(result: &GateResult) -> String {
    let metric = &result.gate.metric;
    if let Some(rate) = ToolRate::of(metric).filter(|_| result.closest.is_none()) {
        let verb = if rate.is_recall { "expected" } else { "called" };
        let tool =
            if rate.is_for_each() { "a tool".to_owned() } else { format!("`{}`", rate.tool) };
        let slices = result.slice.as_ref().map_or("", |_| "; `overall(..)` leaves out the slices");
        return format!("no trial that was scored {verb} {tool}{slices}");
    }
    match (result.unit, &result.closest) {
        (_, Some(closest)) => format!("did you mean `{closest}`?"),
        (Unit::Dollars, _) => "the cost is unknown; give the model a price in evalkit.toml".into(),
        (Unit::Milliseconds, _) => "no trial has a time; run it live with `--model`".into(),
        (Unit::Coefficient, _) => "it needs a calibration with both passes and fails".into(),
        _ if metric.starts_with("pass@") || metric.starts_with("pass^") => {
            "it needs at least that many repeats".into()
        }
        _ if result.slice.is_some() => {
            format!("if this slice cannot have it, gate `overall({metric} ...)`")
        }
        _ if metric.starts_with("calls.") => {
            "it needs `score_each_call`, and calls to evaluate".into()
        }
        _ => "no trial set this metric".into(),
    }
}

/// A value in its unit: `83.3%`, `0.62`, `850 ms`, `$0.002`.
pub(crate) fn value(value: f64, unit: Unit) -> String {
    match unit {
        _ if value.is_infinite() => "unbounded".to_owned(),
        Unit::Rate => percent(value),
        Unit::Coefficient => format!("{value:.2}"),
        Unit::Milliseconds => duration(value),
        Unit::Dollars => dollars(Some(value)),
    }
}

/// An estimate's interval in its unit.
pub(crate) fn range(estimate: &Estimate, unit: Unit) -> String {
    match unit {
        Unit::Rate => super::text::interval(estimate),
        _ => format!("{} to {}", value(estimate.low, unit), value(estimate.high, unit)),
    }
}

fn figure(estimate: &Estimate, unit: Unit) -> String {
    let each = if unit == Unit::Dollars { " a trial" } else { "" };
    match unit {
        Unit::Rate => rate(estimate),
        _ => format!(
            "{}{each} (n = {}, 95% interval {})",
            value(estimate.value, unit),
            estimate.n,
            range(estimate, unit)
        ),
    }
}

/// A gate's threshold as it was written: `90%`, not `90.0%`.
pub(crate) fn threshold(threshold: f64, unit: Unit) -> String {
    match unit {
        Unit::Rate => format!("{}%", (threshold * 1e8).round() / 1e6),
        Unit::Coefficient => threshold.to_string(),
        Unit::Milliseconds => format!("{threshold} ms"),
        Unit::Dollars => format!("${threshold}"),
    }
}

/// What a comparison with `against` found, and the cases behind it.
pub(crate) fn comparison(comparison: &Comparison, against: &str) -> String {
    let Comparison { model, finding, paired, added, .. } = comparison;
    let found = match finding {
        Finding::Worse => "regression: significantly worse than",
        Finding::Better => "significantly better than",
        Finding::NotSignificant => "no significant change from",
        Finding::TooFewCases => "too few cases to tell against",
        Finding::Unchanged => "no case changed from",
        Finding::NotCompared => "not compared with",
    };
    let models = match &comparison.against {
        other if other != model => format!(", {model} against {other}"),
        same if same == NO_MODEL => String::new(),
        same => format!(", {same}"),
    };
    let new = if *added > 0 { format!(", {added} new") } else { String::new() };
    let unanswered = format!("{} got no answer", plural(comparison.unanswered, "case"));
    let mut text = format!("{found} {against} ({} paired{new}{models})", plural(*paired, "case"));
    if *finding == Finding::NotCompared {
        text = format!("{found} {against} ({unanswered}{models})");
    } else if comparison.unanswered > 0 {
        text = format!("not compared: {unanswered}; of the others:\n{text}");
    }
    if comparison.vanished.count > 0 {
        let (count, rows) = (plural(comparison.vanished.count, "case"), list(&comparison.vanished));
        text = format!("{count} vanished since {against}: {rows}\n{text}");
    }
    let forbidden = &comparison.forbidden;
    if !forbidden.is_empty() {
        let (cases, rows) = (plural(forbidden.count, "case"), list(forbidden));
        let what = format!("--no-broken: {cases} that always passed in {against} broke: {rows}");
        let whose = models.strip_prefix(", ").map(|it| format!(" ({it})")).unwrap_or_default();
        // That too few cases changed for the test would read as an excuse.
        let is_beside_the_point = *finding == Finding::TooFewCases
            && comparison.vanished.count + comparison.unanswered == 0;
        text =
            if is_beside_the_point { format!("{what}{whose}") } else { format!("{what}\n{text}") };
    }
    let is_told = |change: &&Change| {
        change.shift.is_some() || change.metric == "score" && change.worse + change.better > 0
    };
    for change in comparison.changes.iter().filter(is_told) {
        let (before, after) = (rate(&change.before), rate(&change.after));
        let shift = significance(change.shift, change.p_value);
        text += &format!("\n  {}: {shift}\n    was {before}\n    now {after}", change.metric);
    }
    for (what, cases) in [("broke", &comparison.broke), ("fixed", &comparison.fixed)] {
        if !cases.is_empty() && cases != forbidden {
            text += &format!("\n  {what} ({}): {}", cases.count, list(cases));
        }
    }
    if !comparison.untested.is_empty() {
        text += &format!("\n  not measured on both sides: {}", comparison.untested.join(", "));
    }
    text
}

/// `worse (p = 0.012)`, or `not significant`.
pub(crate) fn significance(shift: Option<Shift>, p_value: f64) -> String {
    let p = if p_value < 0.001 {
        "p < 0.001".to_owned()
    } else {
        format!("p = {}", number((p_value * 1e3).round() / 1e3))
    };
    match shift {
        Some(Shift::Worse) => format!("worse ({p})"),
        Some(Shift::Better) => format!("better ({p})"),
        None => "not significant".to_owned(),
    }
}

/// `a, b and 3 more`
pub(crate) fn list(cases: &Listed) -> String {
    let rows = cases.rows.iter().map(|row| if row.is_empty() { "the only case" } else { row });
    let rows = rows.collect::<Vec<_>>().join(", ");
    match cases.count.saturating_sub(cases.rows.len() as u64) {
        0 => rows,
        more => format!("{rows} and {more} more"),
    }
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

/// `>= 90% ok`, for the whole test and all its slices together.
pub(crate) fn gate_outcome(metric: &str, model: &ModelSummary) -> Option<(String, Tone)> {
    outcome_of(model, &|gate| gate.metric == metric)
}

/// The same for one gate, where a metric may have two.
pub(crate) fn one_gate_outcome(gate: &Gate, model: &ModelSummary) -> (String, Tone) {
    outcome_of(model, &|other| other == gate).unwrap_or_default()
}

fn outcome_of(model: &ModelSummary, is_meant: &dyn Fn(&Gate) -> bool) -> Option<(String, Tone)> {
    let results = || model.gates.iter().filter(|result| is_meant(&result.gate));
    let whole = results().filter(|result| result.slice.is_none());
    let limits: Vec<_> = whole
        .clone()
        .map(|result| {
            format!("{} {}", sign(result.gate.bound), threshold(result.gate.threshold, result.unit))
        })
        .collect();
    let (outcome, tone) =
        match (whole.clone().all(|result| result.passed), results().all(|result| result.passed)) {
            _ if limits.is_empty() => return None,
            (true, true) if results().any(|result| result.is_open) => (NOT_SETTLED, Tone::Warning),
            (true, true) => ("ok", Tone::Good),
            (true, false) => ("FAILED in a slice", Tone::Bad),
            (false, _) => ("FAILED", Tone::Bad),
        };
    Some((format!("{} {outcome}", limits.join(", ")), tone))
}

pub(crate) fn sign(bound: Bound) -> &'static str {
    if bound == Bound::AtLeast { ">=" } else { "<=" }
}

//! One test's metrics, slices and calls.

use indexmap::IndexMap;

use super::confusion::confusion;
use super::overview::label;
use super::{cases, paragraphs, reason};
use crate::report::text::{
    Cell, Style, Table, Tone, dollars, duration, number, plural, total_tokens, wrap,
};
use crate::report::verdict::{self, gate_outcome, metric_name, range, value};
use crate::results::record::Shift;
use crate::results::summary::{
    Calls, Judging, Latency, MAX_SLICES, MetricSummary, ModelSummary, Slices, TestSummary, Unit,
};
use crate::stats::Estimate;

const MARGIN: &str = "  ";

/// The most slices shown of one field, unless they were asked for.
const SLICES_SHOWN: usize = 50;

/// The most conversations whose failed calls are shown.
const CALLS_SHOWN: usize = 3;

/// Whether the test has more to say than its line in the overview.
pub(crate) fn has_details(test: &TestSummary, is_alone: bool) -> bool {
    let is_gated = test.judging == Judging::Gates && !test.default_gate;
    let has_more = |model: &ModelSummary| {
        (model.trials > 1 && (is_gated || test.models.len() > 1 || !is_only_a_score(model)))
            || (model.trials == 1 && (is_gated || is_alone && test.models.len() > 1))
            || model.calls.is_some()
            || !(model.data.is_empty() && model.slices.is_empty())
            || model.metrics.iter().any(|metric| metric.judged || metric.blamed > 0)
    };
    test.models.iter().filter(|model| model.answered > 0).any(has_more) || !notes(test).is_empty()
}

/// Whether the score is all there is to know: each trial passed or failed, and none took any time.
fn is_only_a_score(model: &ModelSummary) -> bool {
    let is_the_score = |metric: &MetricSummary| {
        matches!(&*metric.name, "score" | "pass") && Some(metric.estimate) == model.score
    };
    model.metrics.iter().all(is_the_score) && latency(model).is_none()
}

pub(super) fn details(test: &TestSummary, style: Style) -> String {
    let repeats =
        if test.repeats > 1 { format!(" x {} repeats", test.repeats) } else { String::new() };
    let cases = verdict::settled(test).unwrap_or_else(|| plural(test.cases, "case"));
    let title = format!("{} ({cases}{repeats})", test.name);
    let title = style.paint(Tone::Strong, &wrap(&title, "", MARGIN));
    let (mut blocks, comparison) = (Vec::new(), comparison(test, style));
    for model in test.models.iter().filter(|model| model.answered > 0) {
        // The comparison has the same figures, but neither gates nor blame.
        let is_compared = !comparison.is_empty() && model.stands_in_for.is_none();
        let adds_to_it = (!test.default_gate && !model.gates.is_empty())
            || model.metrics.iter().any(|metric| metric.blamed > 0);
        let mut figures = String::new();
        if !is_compared || adds_to_it {
            figures = metrics("metric", &model.metrics, test, model, style);
        }
        let mut own = vec![figures + &facts(model, is_compared) + &doubts(model, style)];
        own.push(disagreements(test, model, style));
        own.extend(model.slices.iter().map(|field| slices(field, &test.header.id, style)));
        if let Some(found) = &model.calls {
            own.push(calls(found, test, model, style));
        }
        if let Some(matrix) = &model.confusion
            && model.trials > 1
        {
            own.extend(confusion(matrix, style));
        }
        own.retain(|block| !block.is_empty());
        if let Some(first) = own.first_mut().filter(|_| test.models.len() > 1) {
            first.insert_str(0, &style.paint(Tone::Strong, &wrap(&label(model), MARGIN, MARGIN)));
        }
        blocks.extend(own);
    }
    blocks.push(comparison);
    blocks.push(paragraphs(&notes(test), Tone::Warning, MARGIN, style));
    blocks.retain(|block| !block.is_empty());
    title + &blocks.join("\n")
}

/// The gates of the whole test that were only just met. The table above has their figures.
fn doubts(model: &ModelSummary, style: Style) -> String {
    let whole = model.gates.iter().filter(|result| result.slice.is_none());
    let lines = whole.filter_map(verdict::narrow_pass);
    lines.map(|line| style.paint(Tone::Warning, &wrap(&line, MARGIN, "    "))).collect()
}

/// The overview says once, for all tests, that a shard judges no gates.
pub(super) fn notes(test: &TestSummary) -> Vec<String> {
    let mut notes = verdict::notes_with(test, |result| result.slice.is_some());
    if matches!(test.judging, Judging::Shard(_)) {
        notes.retain(|note| Some(note) != verdict::not_judged(test).as_ref());
    }
    notes
}

pub(super) fn estimate_cells(estimate: Option<&Estimate>, unit: Unit) -> [Cell; 3] {
    let cells = |estimate: &Estimate| {
        [value(estimate.value, unit), estimate.n.to_string(), range(estimate, unit)]
    };
    estimate
        .map_or_else(|| ["not measured".into(), "0".into(), String::new()], cells)
        .map(Cell::from)
}

fn metrics(
    title: &str,
    metrics: &[MetricSummary],
    test: &TestSummary,
    model: &ModelSummary,
    style: Style,
) -> String {
    let mut table = Table::new([title, ">value", ">n", ">95% interval", ">blamed", "gate"])
        .indented(MARGIN.len());
    let mut add = |name: String, key: &str, estimate, unit, blamed: u64| {
        let blamed =
            if blamed > 0 { Cell::toned(blamed.to_string(), Tone::Bad) } else { Cell::default() };
        let gate = gate_outcome(key, model).filter(|_| !test.default_gate);
        let gate = gate.map_or_else(Cell::default, |(words, tone)| Cell::toned(words, tone));
        let [value, n, range] = estimate_cells(estimate, unit);
        table.row([name.into(), value, n, range, blamed, gate]);
    };
    for metric in metrics {
        add(
            metric_name(metric, test.repeats),
            &metric.name,
            Some(&metric.estimate),
            metric.unit,
            metric.blamed,
        );
    }
    // A gated latency or cost has no row of its own, nor has a metric that no trial set.
    let is_for_calls = title != "metric";
    for result in model.gates.iter().filter(|result| result.slice.is_none()) {
        let name = &result.gate.metric;
        if name.starts_with("calls.") == is_for_calls
            && metrics.iter().all(|metric| metric.name != *name)
        {
            add(name.clone(), name, result.estimate.as_ref(), result.unit, 0);
        }
    }
    table.render(style)
}

fn latency(model: &ModelSummary) -> Option<Latency> {
    model.latency.filter(|latency| model.trials > 1 && latency.p95 >= 1.0)
}

fn facts(model: &ModelSummary, is_compared: bool) -> String {
    let mut lines = Vec::new();
    if model.flaky.count > 0 {
        lines.push(format!("flaky ({}): {}", model.flaky.count, verdict::list(&model.flaky)));
    }
    if let Some(latency) = latency(model).filter(|_| !is_compared) {
        lines.push(format!(
            "latency: median {}, p95 {}",
            duration(latency.median),
            duration(latency.p95)
        ));
    }
    lines.extend(
        model
            .data
            .iter()
            .map(|mean| format!("{}: mean {} (n = {})", mean.name, number(mean.value), mean.n)),
    );
    lines.iter().map(|line| wrap(line, MARGIN, "    ")).collect()
}

/// Where a judge under calibration went wrong. A test that failed has listed them already.
fn disagreements(test: &TestSummary, model: &ModelSummary, style: Style) -> String {
    let is_calibration =
        model.metrics.iter().any(|metric| metric.judged && metric.name == "agreement");
    if !is_calibration || !model.passed || model.failed_cases == 0 {
        return String::new();
    }
    let title = format!("{}:", plural(model.failed_cases, "disagreement"));
    title + &cases(test, model, style)
}

fn slices(Slices { field, requested, slices }: &Slices, run: &str, style: Style) -> String {
    if slices.is_empty() {
        let line =
            format!("by {field}: no trial has this field, or it has over {MAX_SLICES} values");
        return wrap(&line, MARGIN, MARGIN);
    }
    let title = format!("by {field}, worst first");
    let mut table = Table::new([&title, "metric", ">value", ">n", ">95% interval", "gate"])
        .indented(MARGIN.len());
    let shown = if *requested { slices.len() } else { slices.len().min(SLICES_SHOWN) };
    for slice in &slices[..shown] {
        for (index, figure) in slice.figures.iter().enumerate() {
            let names =
                [if index == 0 { &*slice.value } else { "" }, &figure.metric].map(Cell::from);
            let outcome = match (figure.failed, figure.unsettled) {
                (true, _) => Cell::toned("FAILED", Tone::Bad),
                (false, true) => Cell::toned("within noise", Tone::Warning),
                (false, false) => Cell::default(),
            };
            let mut row = Vec::from(names);
            row.extend(estimate_cells(figure.estimate.as_ref(), figure.unit));
            row.push(outcome);
            table.row(row);
        }
    }
    let mut text = table.render(style);
    if shown < slices.len() {
        let line =
            format!("... and {} more: evalkit show {run} --by {field}", slices.len() - shown);
        text += &wrap(&line, MARGIN, MARGIN);
    }
    text
}

fn calls(calls: &Calls, test: &TestSummary, model: &ModelSummary, style: Style) -> String {
    if calls.count == 0 {
        return wrap("each call: no calls to evaluate", MARGIN, MARGIN);
    }
    if calls.metrics.is_empty() {
        return wrap("each call: not measured, as only faulted trials made calls", MARGIN, MARGIN);
    }
    let mut text = metrics("each call", &calls.metrics, test, model, style);
    if calls.without_calls > 0 {
        let line =
            format!("no calls to evaluate in {}", plural(calls.without_calls, "conversation"));
        text += &wrap(&line, MARGIN, MARGIN);
    }
    for failure in calls.failures.iter().take(CALLS_SHOWN) {
        text += &failure.row.as_ref().map_or_else(String::new, |row| wrap(row, MARGIN, MARGIN));
        text += &reason(failure, "    ");
    }
    text
}

/// The models side by side, with how each differs from the first.
fn comparison(test: &TestSummary, style: Style) -> String {
    let is_asked = |model: &&ModelSummary| model.stands_in_for.is_none() && model.answered > 0;
    let models: Vec<_> = test.models.iter().filter(is_asked).collect();
    if models.len() < 2 {
        return String::new();
    }
    // For each row: the model, its figure and the name of its difference.
    let mut rows: IndexMap<String, Vec<(&ModelSummary, String, &str)>> = IndexMap::new();
    for &model in &models {
        let of_calls = model.calls.as_ref().map_or(&[][..], |calls| &calls.metrics);
        for metric in model.metrics.iter().chain(of_calls) {
            let Estimate { value: rate, n, .. } = metric.estimate;
            let figure = format!(
                "{} (n = {n}, {})",
                value(rate, metric.unit),
                range(&metric.estimate, metric.unit)
            );
            rows.entry(metric_name(metric, test.repeats)).or_default().push((
                model,
                figure,
                &metric.name,
            ));
        }
    }
    for &model in &models {
        let mut add = |name: &str, figure, key| {
            rows.entry(name.to_owned()).or_default().push((model, figure, key))
        };
        if let Some(usage) = model.own_usage() {
            add("tokens", total_tokens(usage), "tokens");
            add("cost", dollars(usage.cost), "cost");
        }
        if let Some(latency) = model.latency {
            add(
                "latency",
                format!("median {}, p95 {}", duration(latency.median), duration(latency.p95)),
                "latency",
            );
        }
    }
    let mut table = Table::new(["comparison", ">value (95% interval)", "against the first"])
        .indented(MARGIN.len());
    for (name, figures) in rows {
        table.row([name]);
        for (model, figure, key) in figures {
            let difference = model.changes.iter().find(|difference| difference.metric == key);
            let said = difference.map_or_else(Cell::default, |difference| {
                let tone = match difference.shift {
                    Some(Shift::Worse) => Tone::Bad,
                    Some(Shift::Better) => Tone::Good,
                    None => Tone::Faint,
                };
                Cell::toned(verdict::significance(difference.shift, difference.p_value), tone)
            });
            table.row([format!("  {}", model.model).into(), figure.into(), said]);
        }
    }
    table.render(style)
}

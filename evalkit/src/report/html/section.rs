//! One test's part of a page.

use askama::Template;
use askama::filters::HtmlSafe;
use indexmap::IndexMap;

use super::address::{Address, Tag};
use super::audit::Grid;
use super::changes::{Changes, significance};
use super::figures::{Figure, Figures, Link};
use super::heat::HeatMap;
use super::moves::{Earlier, Moves, Pairing};
use super::trend::{Chart, Trend};
use super::{Sentence, name};
use crate::report::run::PARTLY_GATED;
use crate::report::terminal::overview::label;
use crate::report::text::{
    Tone, count, dollars, duration, number, plural, shell_quote, total_tokens,
};
use crate::report::verdict::{self, gate_outcome, metric_name};
use crate::report::{audit, explanation, stress};
use crate::results::summary::{
    Judging, MetricSummary, ModelSummary, Slices, TestSummary, Unjudged,
};

/// The most slices shown of one field.
const SLICES_SHOWN: usize = 50;

#[derive(Template)]
#[template(path = "section.html", whitespace = "minimize")]
pub(super) struct Section {
    index: usize,
    name: String,
    size: String,
    outcome: &'static str,
    tone: Tone,
    is_open: bool,
    cases: Link,
    notes: Vec<Sentence>,
    /// How each model or variant did against the first.
    answers: Vec<Sentence>,
    stress: Vec<Sentence>,
    explained: Vec<Sentence>,
    audit: Vec<Sentence>,
    grids: Vec<Grid>,
    comparison: Figures,
    /// Of each column against the first.
    moves: Moves,
    models: Vec<Part>,
    baseline: Vec<Changes>,
}

impl HtmlSafe for Section {}

/// One model's figures.
struct Part {
    /// Empty for a test's only model.
    name: String,
    /// It is under a stress whose own rule sets every rate.
    is_overruled: bool,
    metrics: Figures,
    facts: Vec<(String, String)>,
    slices: Vec<(Figures, Option<String>)>,
    calls: Figures,
    heat: Option<HeatMap>,
    trend: Option<Chart>,
}

/// The test's verdict in a word, which is green only when its gates were judged.
pub(super) fn outcome(test: &TestSummary) -> (&'static str, Tone) {
    match test.judging {
        _ if !test.passed() => ("FAILED", Tone::Bad),
        Judging::Gates if !Unjudged::in_passed([test]).is_none() => (PARTLY_GATED, Tone::Warning),
        Judging::Gates => ("ok", Tone::Good),
        Judging::Filtered | Judging::Shard(_) => ("not judged", Tone::Warning),
    }
}

impl Section {
    /// `index` is the test's place in the run's summary.
    pub(super) fn new(
        index: usize,
        test: &TestSummary,
        pairings: &[Pairing],
        trend: &Trend,
        is_open: bool,
    ) -> Self {
        let (outcome, tone) = outcome(test);
        let repeats = (test.repeats > 1).then(|| format!(" × {} repeats", test.repeats));
        let models = test.models.iter().filter(|model| model.trials > 0);
        let own = || pairings.iter().filter(|pairing| pairing.index == index);
        let baseline = own().filter_map(|pairing| match pairing.earlier {
            Earlier::Baseline(name) => {
                Some(Changes::new(pairing, &format!("the baseline `{name}`")))
            }
            _ => None,
        });
        let is_against_first = |pairing: &&Pairing| {
            pairing.is_of_a_stress()
                || pairing.earlier == Earlier::Column
                    && pairing.found.against == test.models[0].model
        };
        // The baseline has a part of its own.
        let mut notes = verdict::notes_with(test, |_| true);
        notes.extend(verdict::never_expected(test.never_expected()).filter(|_| test.cases > 1));
        let audits = test.audits.iter().enumerate().filter(|(_, audit)| !audit.faults.is_empty());
        let toned = |(words, tone): (String, Tone)| Sentence::new(&words, tone);
        Self {
            index,
            name: name(&test.name),
            size: verdict::settled(test).unwrap_or_else(|| plural(test.cases, "case"))
                + &repeats.unwrap_or_default(),
            outcome,
            tone,
            is_open,
            cases: Address::of_test(test).link("Cases"),
            notes: Sentence::all(&notes, Tone::Warning),
            answers: verdict::against_first(test).into_iter().map(toned).collect(),
            stress: stress::paragraphs(test).into_iter().map(toned).collect(),
            explained: Sentence::all(&explanation::sentences(test), Tone::Plain),
            audit: Sentence::all(&audit::overview(test), Tone::Plain),
            grids: audits
                .map(|(at, it)| {
                    Grid::new(&format!("audit-{index}-{at}"), it, test.audits.len() > 1)
                })
                .collect(),
            comparison: comparison(test),
            moves: Moves::both_ways(own().filter(is_against_first)),
            models: models.map(|model| Part::new(test, model, trend)).collect(),
            baseline: baseline.collect(),
        }
    }
}

impl Part {
    fn new(test: &TestSummary, model: &ModelSummary, trend: &Trend) -> Self {
        let cases = &Address::of_column(test, model);
        let row = |metric: &MetricSummary| {
            let row = gated(figure(metric, test), &metric.name, model);
            if metric.blamed == 0 {
                return row;
            }
            let layer = metric.name.strip_prefix("metrics.").unwrap_or(&metric.name);
            row.note(&format!("first to fail in {}", count(metric.blamed)))
                .link(cases.only(Tag::blame(layer), &format!("{layer} failed first")))
        };
        let calls = || model.calls.iter().flat_map(|calls| &calls.metrics);
        // A gated latency or cost has no row of its own, nor has a metric that no trial set.
        let rowless = model.gates.iter().filter(|result| {
            let mut rows = model.metrics.iter().chain(calls());
            result.slice.is_none() && rows.all(|metric| metric.name != result.gate.metric)
        });
        let rowless = rowless.map(|result| {
            let metric = &result.gate.metric;
            gated(Figure::new(metric, result.estimate.as_ref(), result.unit), metric, model)
        });
        let metrics = model.metrics.iter().map(row).chain(rowless);
        Self {
            name: if test.models.len() > 1 { name(&label(model)) } else { String::new() },
            is_overruled: (test.stress.iter())
                .any(|stress| stress.has_own_rule && stress.column == model.column),
            metrics: Figures::new("", ["Metric", "Gate"], metrics),
            facts: facts(model),
            slices: model.slices.iter().map(|field| slices(field, test, model, cases)).collect(),
            calls: Figures::new("Each call", ["Check", "Gate"], calls().map(row)),
            heat: model.confusion.as_ref().map(|matrix| HeatMap::new(matrix, cases)),
            trend: trend.chart(test, &model.model).filter(|_| model.stands_in_for.is_none()),
        }
    }
}

fn figure(metric: &MetricSummary, test: &TestSummary) -> Figure {
    Figure::new(&metric_name(metric, test.repeats), Some(&metric.estimate), metric.unit)
}

fn gated(figure: Figure, metric: &str, model: &ModelSummary) -> Figure {
    let Some((words, tone)) = gate_outcome(metric, model) else { return figure };
    let whole =
        model.gates.iter().filter(|result| result.gate.metric == metric && result.slice.is_none());
    figure.outcome(&words, tone).thresholds(whole.map(|result| result.gate.threshold))
}

fn facts(model: &ModelSummary) -> Vec<(String, String)> {
    let mut facts = Vec::new();
    let mut add = |what: &str, words: String| facts.push((name(what), name(&words)));
    if let Some(latency) = model.latency {
        add(
            "latency",
            format!("median {}, p95 {}", duration(latency.median), duration(latency.p95)),
        );
    }
    for group in &model.faults {
        add(&format!("{} faults", group.fault), count(group.reasons.trials));
    }
    if model.flaky.count > 0 {
        add(&format!("flaky ({})", model.flaky.count), verdict::list(&model.flaky));
    }
    if let Some(calls) = model.calls.as_ref().filter(|calls| calls.without_calls > 0) {
        add("no calls to evaluate", plural(calls.without_calls, "conversation"));
    }
    for mean in &model.data {
        add(&mean.name, format!("mean {} (n = {})", number(mean.value), count(mean.n)));
    }
    facts
}

/// The worst slices of one field, and what is said of the rest.
fn slices(
    Slices { field, slices, .. }: &Slices,
    test: &TestSummary,
    model: &ModelSummary,
    cases: &Address,
) -> (Figures, Option<String>) {
    let mut rows = Vec::new();
    for slice in slices.iter().take(SLICES_SHOWN) {
        for found in &slice.figures {
            let (words, tone) = match (found.failed, found.unsettled) {
                (true, _) => ("FAILED", Tone::Bad),
                (false, true) => ("within noise", Tone::Warning),
                (false, false) => ("", Tone::Plain),
            };
            let gates = model.gates.iter().take_while(|result| result.slice.is_none());
            let gates =
                gates.filter(|result| result.gate.metric == found.metric && !result.gate.overall);
            let title = format!("{field} = {}", slice.value);
            let row = Figure::new(&slice.value, found.estimate.as_ref(), found.unit)
                .note(&found.metric)
                .link(cases.only(Tag::slice(field, &slice.value), &title));
            rows.push(
                row.outcome(words, tone).thresholds(gates.map(|result| result.gate.threshold)),
            );
        }
    }
    let more = slices.len().saturating_sub(SLICES_SHOWN) as u64;
    let rest = (more > 0).then(|| {
        let (run, field) = (shell_quote(&test.header.id), shell_quote(field));
        format!("{} left out: evalkit show {run} --by {field}", plural(more, "better slice"))
    });
    (Figures::new(&format!("By {field}, worst first"), ["Slice", "Gate"], rows), rest)
}

/// The models side by side, with how each differs from the first.
fn comparison(test: &TestSummary) -> Figures {
    let is_asked = |model: &&ModelSummary| model.stands_in_for.is_none() && model.answered > 0;
    let models: Vec<_> = test.models.iter().filter(is_asked).collect();
    let mut rows = IndexMap::<(bool, &str), Vec<Figure>>::new();
    for model in models.iter().filter(|_| models.len() > 1) {
        let calls = model.calls.iter().flat_map(|calls| &calls.metrics);
        let rates = model.metrics.iter().chain(calls);
        let rates = rates.map(|metric| (false, &*metric.name, figure(metric, test)));
        let usage = model.own_usage();
        let tokens = usage.map(total_tokens);
        let amounts = [
            ("tokens", "tokens", tokens),
            ("cost", "cost", usage.map(|usage| dollars(usage.cost))),
            ("latency", "median latency", model.latency.map(|latency| duration(latency.median))),
        ];
        let amounts = amounts
            .into_iter()
            .filter_map(|(key, name, amount)| Some((true, key, Figure::amount(name, amount?))));
        for (is_amount, key, figure) in rates.chain(amounts) {
            let difference = model.changes.iter().find(|change| change.metric == key);
            let (words, tone) = difference
                .map(|change| significance(change.shift, change.p_value))
                .unwrap_or_default();
            let row = figure.note(&model.model).outcome(&words, tone);
            rows.entry((is_amount, key)).or_default().push(row);
        }
    }
    rows.sort_by(|a, _, b, _| a.0.cmp(&b.0));
    let has_variants = models.iter().any(|model| model.column.variant.is_some());
    let title = match models.iter().all(|model| model.column.model == models[0].column.model) {
        true => "Variants compared",
        false if has_variants => "Models and variants compared",
        false => "Models compared",
    };
    Figures::new(title, ["Metric", "Against the first"], rows.into_values().flatten())
}

//! `evalkit stats`: each test's trend across runs.
//!
//! It marks where a test's cases or options changed, and leaves out shards and filtered runs.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;

use super::package::Package;
use super::{Console, Exit, Outcome, unknown};
use crate::report::run::{commit, standing};
use crate::report::text::{Cell, Table, Tone, dollars, duration, fit, plural};
use crate::report::verdict::{range, settled, value};
use crate::results::record::NO_MODEL;
use crate::results::store::StoredRun;
use crate::results::summary::{Judging, MetricSummary, ModelSummary, TestSummary, Unit};
use crate::stats::Estimate;
use crate::support::Problem;

#[derive(clap::Args)]
pub(super) struct Args {
    /// Only the tests whose names hold this
    #[arg(value_name = "TEST")]
    filter: Option<String>,
    /// The metric to follow: any that a summary shows, or `cost` or `latency`
    #[arg(long, short, default_value = "score")]
    metric: String,
    /// How many runs to look back over
    #[arg(long, short = 'n', visible_alias = "limit", value_name = "N", default_value_t = 20)]
    last: usize,
}

/// One test and model in one run.
struct Point {
    cells: Vec<Cell>,
    settled: Option<String>,
    fingerprint: String,
    is_measured: bool,
}

pub(super) fn run(args: Args, console: &mut Console) -> Outcome {
    let package = Package::find()?;
    let ids = package.store.ids()?;
    // Production comes last, and never in a release's series.
    let mut trends = BTreeMap::<(bool, String, String), Vec<Point>>::new();
    let (mut tests, mut metrics) = (BTreeSet::new(), BTreeSet::new());
    let mut partial = BTreeSet::new();
    for id in &ids[ids.len().saturating_sub(args.last)..] {
        let summarized = package.summarized(id, console);
        let Ok((run, summary)) = summarized.map_err(|error| console.warn(error)) else { continue };
        tests.extend(summary.tests.iter().map(|test| test.name.clone()));
        let filter = args.filter.as_deref().unwrap_or_default();
        for test in summary.tests.iter().filter(|test| test.name.contains(filter)) {
            if test.judging != Judging::Gates || test.header.flags.audit {
                partial.insert(id);
                continue;
            }
            for model in test.models.iter().filter(|model| model.stands_in_for.is_none()) {
                metrics.extend(metrics_of(model).map(|metric| metric.name.clone()));
                let key = (test.production, test.name.clone(), model.model.clone());
                trends.entry(key).or_default().push(point(&run, test, model, &args.metric));
            }
        }
    }
    if let Some(filter) = args.filter.as_ref().filter(|_| trends.is_empty() && partial.is_empty()) {
        return Err(unknown("test", filter, &tests, "`evalkit show` lists a run's tests"));
    }
    let had_tests = !trends.is_empty();
    trends
        .retain(|_, points| points.iter().any(|point| point.is_measured) || args.metric == "score");
    if trends.is_empty() && had_tests {
        let known = Vec::from_iter(metrics).join(", ");
        let what = format!("no run has the metric `{}`", args.metric);
        return Err(Problem::new(what).hint(format!("the runs have: {known}")));
    }
    for (index, ((production, test, model), points)) in trends.into_iter().enumerate() {
        let model = if model == NO_MODEL { String::new() } else { format!(", {model}") };
        let kind = if production { " (production traces)" } else { "" };
        write!(console, "{}", if index > 0 { "\n" } else { "" })?;
        console.say(Tone::Strong, format!("{test}{model}{kind}"))?;
        let table = table(&args.metric, points).render(console.style);
        write!(console, "{table}")?;
    }
    if !partial.is_empty() {
        let runs = plural(partial.len() as u64, "run");
        console
            .say(Tone::Faint, format!("\nleft out: shards, filtered rows and audits, in {runs}"))?;
    } else if !had_tests {
        console.say(Tone::Plain, format!("no runs in {} yet", package.store.root().display()))?;
    }
    Ok(Exit::Success)
}

fn table(metric: &str, points: Vec<Point>) -> Table {
    let metric = format!(">{}", fit(metric, 12));
    let headings = ["run, oldest first", "commit", &metric, ">n", ">95% interval", "result"];
    let mut table = Table::new(headings).indented(2);
    let mut fingerprint = None;
    for point in points {
        if fingerprint
            .replace(point.fingerprint.clone())
            .is_some_and(|old| old != point.fingerprint)
        {
            table.row([Cell::toned("(the test changed)", Tone::Warning)]);
        }
        table.row(point.cells);
        point.settled.iter().for_each(|settled| table.lines(format!("    {settled}\n")));
    }
    table
}

fn metrics_of(model: &ModelSummary) -> impl Iterator<Item = &MetricSummary> {
    model.metrics.iter().chain(model.calls.iter().flat_map(|calls| &calls.metrics))
}

fn point(run: &StoredRun, test: &TestSummary, model: &ModelSummary, metric: &str) -> Point {
    let figures = figures(model, metric);
    let is_measured = figures.is_some();
    let figures = figures.unwrap_or_else(|| ["-".to_owned(), "0".to_owned(), String::new()]);
    let (words, tone) = standing(test, model);
    let result = Cell::toned(words, tone);
    let place = [run.header().id.clone(), commit(run.header()).unwrap_or_default()];
    let cells = place.into_iter().chain(figures).map(Cell::from).chain([result]).collect();
    let fingerprint = run.test(&test.name).map(|plan| plan.fingerprint.clone()).unwrap_or_default();
    Point { cells, settled: settled(test), fingerprint, is_measured }
}

/// The value, its n and its interval.
fn figures(model: &ModelSummary, metric: &str) -> Option<[String; 3]> {
    let shown = |estimate: &Estimate, unit: Unit| {
        [value(estimate.value, unit), estimate.n.to_string(), range(estimate, unit)]
    };
    if let Some(found) = metrics_of(model).find(|found| found.name == metric) {
        return Some(shown(&found.estimate, found.unit));
    }
    let amount = match metric {
        "cost" => dollars(model.own_usage()?.cost.map(|total| total / model.trials as f64)),
        "latency" | "latency_p50" => duration(model.latency?.median),
        "latency_p95" => duration(model.latency?.p95),
        _ => return None,
    };
    Some([amount, model.trials.to_string(), String::new()])
}

//! Adds the metrics of trace evaluations to a panel.

use std::collections::{BTreeMap, HashMap};

use serde::de::IgnoredAny;

use super::collect::UNSET;
use super::measure::{Measure, Rate};
use super::shift::Series;
use super::{Collector, Kind};
use crate::production::import::{Pick, UNDATED};
use crate::results::record::{Bound, TestRecord, TrialRecord};
use crate::results::store::StoredRun;
use crate::support::Problem;
use crate::support::front_end::FrontEnd;

const PASS: &str = "pass";

/// One evaluation's figures under one model.
#[derive(Default)]
struct Figures {
    metrics: BTreeMap<String, Series<Rate>>,
    faults: HashMap<usize, u64>,
    /// The calls of each period's faulted trials, all counted as 0 and all as 1.
    faulted_calls: HashMap<usize, [Rate; 2]>,
}

impl Collector {
    /// Adds each evaluation of traces in `run`, and passes over the others.
    pub(crate) fn add_run(&mut self, run: &StoredRun) -> Result<(), Problem> {
        let tests: Vec<_> = run.tests().filter(|test| test.production).collect();
        if tests.is_empty() {
            let what = format!("the run {} scored no production logs", run.header().id);
            let remedy = match run.header().front_end() {
                FrontEnd::Command => "leave out `--run`",
                FrontEnd::Rust => "name a run of `#[evaluation(traces = ..)]`",
            };
            let hint = format!("a test's figures are never mixed with production's, so {remedy}");
            return Err(Problem::new(what).hint(hint));
        }
        for test in tests {
            let name = &test.name;
            let planned = test.trials();
            if run.trial_count(name) < planned || !run.problems(name).is_empty() {
                self.warnings.push(format!("{name} did not finish, so its figures are partial"));
            }
            let mut by_model = BTreeMap::<_, Figures>::new();
            for trial in run.trials::<IgnoredAny>(name) {
                let trial = trial?;
                let label = |key: &str, or: &str| {
                    trial.labels.get(key).map_or(or, |label| label).to_owned()
                };
                // High-risk picks would bias a rate, and repeats would swell its sample.
                if label("sample", "") != Pick::HighRisk.as_str() && trial.repeat == 0 {
                    let period =
                        self.period(label(self.options.by.name(), UNSET), label("day", UNDATED))?;
                    by_model.entry(trial.column().to_string()).or_default().add(&trial, period);
                }
            }
            let several = by_model.len() > 1;
            for (model, figures) in by_model {
                let owner = if several { format!("{name}, {model}") } else { name.clone() };
                self.add_figures(test, &owner, figures);
            }
        }
        Ok(())
    }

    fn add_figures(&mut self, test: &TestRecord, owner: &str, figures: Figures) {
        let faults: u64 = figures.faults.values().sum();
        if faults > 0 {
            let name = &test.name;
            self.warnings
                .push(format!("{name}: faulted trials ({faults}) count at the worst value"));
        }
        for (metric, mut series) in figures.metrics {
            let capped =
                test.gates.iter().any(|gate| gate.metric == metric && gate.bound == Bound::AtMost);
            for (period, count) in &figures.faults {
                let worst = Rate::of_runs(if capped { *count } else { 0 }, *count);
                let of_calls = &figures.faulted_calls[period][usize::from(capped)];
                let worst = if metric.starts_with("calls.") { of_calls } else { &worst };
                series.entry(*period).or_default().merge(worst);
            }
            // A later run that scored the same period again replaces the earlier one's figure.
            let name = format!("{metric} ({owner})");
            self.rates.entry((Kind::Metric, name)).or_default().extend(series);
        }
    }
}

impl Figures {
    fn add(&mut self, trial: &TrialRecord<IgnoredAny>, period: usize) {
        if trial.fault.is_some() {
            self.metrics.entry(PASS.to_owned()).or_default();
            *self.faults.entry(period).or_default() += 1;
            let calls = trial.call_scores.as_ref().map_or(0, Vec::len).max(1) as f64;
            let [none, all] = self.faulted_calls.entry(period).or_default();
            none.add(0.0, calls);
            all.add(calls, calls);
            return;
        }
        let mut parts = BTreeMap::from([(PASS.to_owned(), (f64::from(trial.score == 1.0), 1.0))]);
        parts.extend(trial.metrics.iter().map(|(metric, value)| (metric.clone(), (*value, 1.0))));
        for (check, value) in trial.call_scores.iter().flatten().flat_map(|call| &call.checks) {
            let (hits, tries) = parts.entry(format!("calls.{check}")).or_default();
            (*hits, *tries) = (*hits + value, *tries + 1.0);
        }
        for (metric, (hits, tries)) in parts {
            let cell = self.metrics.entry(metric).or_default().entry(period).or_default();
            cell.add(hits.clamp(0.0, tries), tries);
        }
    }
}

//! What a gate can name, and how each is estimated.

use std::collections::HashMap;

use std::borrow::Cow;

use super::tools::Share;
use super::trials::{Column, Outcome, Trials};
use crate::results::record::{Bound, Gate};
use crate::stats::{self, Clusters, Estimate};

/// The start of every per-call metric's name.
pub(super) const CALLS: &str = "calls.";

/// What a figure is counted in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unit {
    /// From 0 to 1.
    Rate,
    /// From -1 to 1.
    Coefficient,
    Milliseconds,
    Dollars,
}

/// Something that can be estimated from trials.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Measure<'a> {
    Score,
    Pass,
    /// The chance that a case passes on any of so many repeats; `None` is all that were run.
    PassAtK(Option<u64>),
    /// The chance that it passes on every one of them.
    PassAllK(Option<u64>),
    Kappa,
    /// The latency that this share of trials does not exceed.
    Latency(f64),
    /// The mean cost of a trial.
    Cost,
    /// A metric of the evaluation or of its calls. If there is none of that name, a tool's recall or
    /// precision.
    Named(&'a str),
}

pub(super) const BUILT_IN: [(&str, Measure<'static>); 8] = [
    ("score", Measure::Score),
    ("pass", Measure::Pass),
    ("pass_at_k", Measure::PassAtK(None)),
    ("pass_all_k", Measure::PassAllK(None)),
    ("kappa", Measure::Kappa),
    ("latency_p50", Measure::Latency(0.5)),
    ("latency_p95", Measure::Latency(0.95)),
    ("cost", Measure::Cost),
];

impl<'a> Measure<'a> {
    pub(super) fn of(name: &'a str) -> Self {
        let repeats = |start| name.strip_prefix(start)?.parse().ok().filter(|k| *k > 0);
        match (repeats("pass@"), repeats("pass^")) {
            (k @ Some(_), _) => return Self::PassAtK(k),
            (_, k @ Some(_)) => return Self::PassAllK(k),
            _ => {}
        }
        let built_in = BUILT_IN.iter().find(|(known, _)| *known == name);
        built_in.map_or(Self::Named(name), |(_, measure)| *measure)
    }

    pub(super) fn unit(self) -> Unit {
        match self {
            Self::Kappa => Unit::Coefficient,
            Self::Latency(_) => Unit::Milliseconds,
            Self::Cost => Unit::Dollars,
            _ => Unit::Rate,
        }
    }
}

/// Whether `name` is that of a figure which every test has, whatever its metrics.
#[cfg(feature = "cli")]
pub(crate) fn is_built_in(name: &str) -> bool {
    !matches!(Measure::of(name), Measure::Named(_))
}

#[cfg(feature = "cli")]
pub(crate) fn built_in_names() -> impl Iterator<Item = &'static str> {
    BUILT_IN.into_iter().map(|(name, _)| name)
}

/// How far a rate may be from its threshold, for what was rounded on the way.
pub(super) const RATE_SLACK: f64 = 1e-9;

/// The name of an evaluation's metric in the summary. It may not pose as a built-in one.
pub(super) fn shown_as(metric: &str) -> Cow<'_, str> {
    match Measure::of(metric) {
        Measure::Named(name) if !name.starts_with(CALLS) => Cow::Borrowed(name),
        _ => Cow::Owned(format!("metrics.{metric}")),
    }
}

/// Whether `metric` is one of a calibration's, of which less is better.
pub(crate) fn is_mistake(metric: &str) -> bool {
    ["false_pass", "false_fail"].contains(&metric)
}

/// Which way the gates want `metric` to go, if it is gated.
pub(super) fn bound_of(metric: &str, gates: &[Gate]) -> Option<Bound> {
    gates.iter().find(|gate| gate.metric == metric).map(|gate| gate.bound)
}

/// Some of a model's trials: all of them, or one slice.
#[derive(Clone, Copy)]
pub(super) struct Sample<'a> {
    pub(super) trials: &'a Trials,
    /// Part of [`Trials::order`].
    pub(super) members: &'a [u32],
}

impl<'a> Sample<'a> {
    pub(super) fn all(trials: &'a Trials) -> Self {
        Self { trials, members: trials.order() }
    }

    pub(super) fn cases(self) -> impl Iterator<Item = &'a [u32]> {
        self.trials.cases(self.members)
    }

    /// The estimate, with faults at the value that is worst for a gate with this `bound`. With no
    /// bound, a fault is a score of 0 and has no metrics.
    pub(super) fn estimate(self, measure: Measure, bound: Option<Bound>) -> Option<Estimate> {
        match measure {
            Measure::Kappa => self.kappa(bound.is_some()),
            Measure::Latency(share) => stats::quantile(
                &self.trials.latencies(self.members.iter().copied(), bound.is_some()),
                share,
                self.cases().count() as u64,
            ),
            Measure::Cost => self.cost(),
            Measure::Named(name) => {
                let Some(column) = self.trials.metrics.get(name) else {
                    return self.of_tool(self.trials.tools.rates.get(name)?, bound);
                };
                match column.is_per_call() {
                    true => self.per_call(column, bound),
                    false => self.rate(measure, bound),
                }
            }
            _ => self.rate(measure, bound),
        }
    }

    /// Whether any trial has a value of its own. Faults stand in for values, but measure nothing.
    pub(super) fn has(self, measure: Measure) -> bool {
        let trials = self.trials;
        let mut members = self.members.iter().map(|trial| *trial as usize);
        match measure {
            Measure::Named(name) => match trials.metrics.get(name) {
                Some(column) => members.any(|trial| column.get(trial).is_some()),
                None => self.members.iter().any(|trial| trials.share(name, *trial).is_some()),
            },
            Measure::Kappa => self.kappa(false).is_some(),
            Measure::Latency(_) => members.any(|trial| trials.latency.get(trial).is_some()),
            Measure::Cost => members.any(|trial| trials.cost.get(trial).is_some()),
            _ => members.any(|trial| trials.outcome(trial as u32) != Outcome::Unanswered),
        }
    }

    fn rate(self, measure: Measure, bound: Option<Bound>) -> Option<Estimate> {
        let reader = Reader::new(self.trials, measure, bound);
        let mut cases = Clusters::default();
        for (mean, count) in self.cases().filter_map(|case| reader.mean(case)) {
            let passed = (mean * count as f64).round() as u64;
            let all_of = |hits, k: Option<u64>| stats::all_drawn(hits, count, k.unwrap_or(count));
            match measure {
                Measure::PassAtK(k) => cases.add(1.0 - all_of(count - passed, k)?, 1),
                Measure::PassAllK(k) => cases.add(all_of(passed, k)?, 1),
                _ => cases.add(mean, count),
            }
        }
        cases.rate()
    }

    /// The rate over all calls. The calls of one case are correlated, as its repeats are, so each
    /// case is one cluster for the interval.
    fn per_call(self, column: &Column, bound: Option<Bound>) -> Option<Estimate> {
        let mut cases = Clusters::default();
        for case in self.cases() {
            let (mut sum, mut calls) = (0.0, 0);
            for &trial in case {
                let Some(value) = value(self.trials, column, trial, bound) else { continue };
                let weight = self.trials.calls_of(trial, column);
                sum += value * f64::from(weight);
                calls += u64::from(weight);
            }
            if calls > 0 {
                cases.add_weighted(sum / calls as f64, calls, calls as f64);
            }
        }
        Some(Estimate { n: cases.observations(), ..cases.rate()? })
    }

    /// A tool's recall or precision, over its calls as in [`Self::per_call`].
    fn of_tool(self, shares: &HashMap<u32, Share>, bound: Option<Bound>) -> Option<Estimate> {
        let most = shares.values().map(|share| share.calls).max()?;
        let share = |trial: &u32| match self.trials.outcome(*trial) {
            Outcome::Scored => shares.get(trial).copied(),
            _ => Some(Share { right: if bound? == Bound::AtMost { most } else { 0 }, calls: most }),
        };
        let mut cases = Clusters::default();
        for case in self.cases() {
            let (right, calls) = (case.iter().filter_map(share))
                .fold((0, 0), |(right, calls), one| (right + one.right, calls + one.calls));
            if calls > 0 {
                cases.add_weighted(f64::from(right) / f64::from(calls), calls.into(), calls.into());
            }
        }
        Some(Estimate { n: cases.observations(), ..cases.rate()? })
    }

    /// A fault costs as much as the dearest trial, and one unknown cost leaves the mean unknown.
    fn cost(self) -> Option<Estimate> {
        let own = |trial: &u32| self.trials.cost.get(*trial as usize);
        let dearest = self.members.iter().filter_map(own).reduce(f64::max)?;
        if dearest.is_infinite() {
            return None;
        }
        let cost = |trial: &u32| match self.trials.outcome(*trial) {
            Outcome::Scored => own(trial),
            _ => Some(dearest),
        };
        let mut cases = Clusters::default();
        for (mean, count) in self.cases().filter_map(|case| mean(case.iter().filter_map(cost))) {
            cases.add(mean, count);
        }
        cases.amount()
    }

    /// A judge's agreement with the labels beyond chance. A row labelled "fail" sets `false_pass`,
    /// and one labelled "pass" sets `false_fail`.
    fn kappa(self, gated: bool) -> Option<Estimate> {
        self.trials.metrics.get("agreement")?;
        let columns = ["false_pass", "false_fail"].map(|name| self.trials.metrics.get(name));
        let (mut counts, mut faults, mut cases) = ([[0.0; 2]; 2], 0.0, 0);
        for case in self.cases() {
            let mut counted = false;
            for &trial in case {
                if gated && self.trials.outcome(trial) != Outcome::Scored {
                    faults += 1.0;
                    counted = true;
                }
                for (label, column) in columns.iter().enumerate() {
                    if let Some(wrong) = column.and_then(|column| column.get(trial as usize)) {
                        counts[label][label] += 1.0 - wrong;
                        counts[label][1 - label] += wrong;
                        counted = true;
                    }
                }
            }
            cases += u64::from(counted);
        }
        // A fault counts as a disagreement, but its label is unknown. To assume the worst, the faults
        // are split so that false passes and false fails come out as even as possible. That maximises
        // the agreement expected by chance, and so gives the lowest kappa.
        let false_passes = ((faults + counts[1][0] - counts[0][1]) / 2.0_f64).clamp(0.0, faults);
        counts[0][1] += false_passes;
        counts[1][0] += faults - false_passes;
        stats::kappa(counts, cases)
    }
}

/// Reads a rate's value in single trials.
pub(super) struct Reader<'a> {
    trials: &'a Trials,
    column: Option<&'a Column>,
    only_passes: bool,
    bound: Option<Bound>,
}

impl<'a> Reader<'a> {
    pub(super) fn new(trials: &'a Trials, measure: Measure, bound: Option<Bound>) -> Self {
        let (column, bound) = match measure {
            Measure::Named(name) => (trials.metrics.get(name), bound),
            _ => (Some(&trials.score), bound.or(Some(Bound::AtLeast))),
        };
        let only_passes = !matches!(measure, Measure::Named(_) | Measure::Score);
        Self { trials, column, only_passes, bound }
    }

    /// The mean over those of `trials` that have a value, and their number.
    pub(super) fn mean(&self, trials: &[u32]) -> Option<(f64, u64)> {
        let column = self.column?;
        let values =
            trials.iter().filter_map(|trial| value(self.trials, column, *trial, self.bound));
        mean(values.map(|value| if self.only_passes { value.floor() } else { value }))
    }
}

fn value(trials: &Trials, column: &Column, trial: u32, bound: Option<Bound>) -> Option<f64> {
    match trials.outcome(trial) {
        Outcome::Scored => column.get(trial as usize),
        // An outage must never raise a rate, so a faulted trial counts at the metric's worst value.
        _ => bound.map(|bound| (bound == Bound::AtMost).into()),
    }
}

pub(super) fn mean(values: impl Iterator<Item = f64>) -> Option<(f64, u64)> {
    let (sum, count) = values.fold((0.0, 0), |(sum, count), value| (sum + value, count + 1));
    (count > 0).then(|| (sum / count as f64, count))
}

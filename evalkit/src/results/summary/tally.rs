//! Takes in one model's trials, one at a time, and keeps only what its summary needs.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use evalkit_providers::Usage;
use indexmap::IndexMap;

use super::confusion::Routes;
use super::coverage::UncoveredTrials;
use super::figures::{FaultGroup, Reasons};
use super::measure::{CALLS, shown_as};
use super::shortlist::{REASON_LIMIT, Shortlist};
use super::slices::Slicer;
use super::tools::{self, ToolRate};
use super::trials::{Latency, MAX_METRICS, Outcome, Trials};
use super::{Plan, TrialWithoutTrace, causes};
use crate::results::record::{Bound, Gate};
use crate::score::{CallScore, Fault};
use crate::support::text::excerpt;
use crate::trace::Purpose;

/// The most failures that a summary holds for one model.
pub(super) const FAILURES: usize = 20;

/// The most cases that it holds for one kind of outside fault, which may have hit them all.
const FAULTED: usize = 3;

/// The most distinct reasons kept for one kind of fault.
const REASONS: usize = 3;

#[derive(Debug, Default)]
pub(super) struct Tally {
    pub(super) trials: Trials,
    pub(super) latency: Option<Latency>,
    pub(super) slicers: Vec<Slicer>,
    pub(super) replaced: u64,
    /// The trials in which a stress changed nothing. They are in no figure but the spend.
    pub(super) not_applied: u64,
    pub(super) faults: BTreeMap<Fault, FaultGroup>,
    pub(super) expected_errors: Reasons,
    pub(super) usage: BTreeMap<Purpose, Usage>,
    /// The sum and the count of each numeric field.
    pub(super) data: BTreeMap<String, (f64, u64)>,
    pub(super) routes: Routes,
    pub(super) blamed: BTreeMap<String, u64>,
    pub(super) judged: BTreeSet<String>,
    /// The fields that trials could be sliced by, gathered until the wanted ones turn up.
    pub(super) labels: BTreeSet<String>,
    /// Whether any trial read each `expected*` field.
    pub(super) fields_read: BTreeMap<String, bool>,
    pub(super) calls: u64,
    pub(super) without_calls: u64,
    pub(super) failures: Shortlist<FAILURES>,
    pub(super) outside_faults: BTreeMap<Fault, Shortlist<FAULTED>>,
    pub(super) own_faults: Shortlist<2>,
    /// The cases that the baseline's record names as broken.
    pub(super) broken: Shortlist<FAILURES>,
    pub(super) failed_calls: Shortlist<FAILURES>,
    /// For each gated metric, cases that count against it.
    pub(super) against_gates: HashMap<(String, Bound), Shortlist<3>>,
    /// The failures that no gate covers, and some cases to show for them.
    pub(super) uncovered: UncoveredTrials,
    pub(super) uncovered_failures: Shortlist<5>,
    /// The ids of what its trials were offered.
    pub(super) offers: BTreeSet<String>,
}

impl Tally {
    pub(super) fn new(plan: &Plan) -> Self {
        let mut slicers: Vec<Slicer> = Vec::new();
        for field in plan.test.slices.iter().chain(&plan.by) {
            if slicers.iter().all(|slicer| slicer.field != *field) {
                slicers.push(Slicer::new(field));
            }
        }
        Self { slicers, ..Self::default() }
    }

    /// Notes that a fallback answered in this model's place.
    pub(super) fn add_replaced(&mut self, trial: &TrialWithoutTrace, plan: &Plan) {
        let number = self.trials.add(trial, Outcome::Unanswered);
        self.add_tools(number as u32, trial, plan);
        self.slicers.iter_mut().for_each(|slicer| slicer.add(trial, false));
        self.replaced += 1;
        self.add_uncovered(number as u32, trial, plan);
        // A fault counts against the run whoever was answering.
        self.add_fault(trial);
    }

    pub(super) fn add_not_applied(&mut self, trial: &TrialWithoutTrace) {
        self.not_applied += 1;
        self.add_usage(trial);
    }

    pub(super) fn add(&mut self, trial: &TrialWithoutTrace, plan: &Plan) {
        let number = self.trials.add(trial, outcome(trial));
        let is_failure = trial.fault.map_or(trial.score != 1.0, |fault| !fault.is_outside());
        // Row ids are kept only to name flaky cases. Each of those has a failed trial, so the ids of
        // passing trials are not needed.
        if is_failure && plan.repeats > 1 {
            self.trials.keep_name(number, trial.row.as_deref().unwrap_or_default());
        }
        self.calls += trial.call_scores.as_ref().map_or(0, Vec::len) as u64;
        self.add_amounts(number, trial, plan);
        self.add_tools(number as u32, trial, plan);
        self.add_fault(trial);
        self.add_uncovered(number as u32, trial, plan);
        for (name, value) in &trial.data {
            let Some(value) = value.as_f64() else { continue };
            if let Some((sum, count)) = entry(&mut self.data, name) {
                (*sum, *count) = (*sum + value, *count + 1);
            }
        }
        // A faulted trial may have ended before it would have read a field, so it cannot show that
        // the field is unread.
        for (name, read) in
            trial.fields_read.iter().filter(|field| *field.1 || trial.fault.is_none())
        {
            entry(&mut self.fields_read, name).into_iter().for_each(|known| *known |= read);
        }
        self.slicers.iter_mut().for_each(|slicer| slicer.add(trial, is_failure));
        if self.labels.len() < MAX_METRICS && self.slicers.iter().any(|slicer| !slicer.found) {
            self.labels.extend(trial.labels.keys().cloned());
        }
        if is_failure {
            self.failures.offer(trial, || trial.reason.clone());
            if plan.is_broken(trial) {
                self.broken.offer(trial, || trial.reason.clone());
            }
        }
        if trial.fault.is_none() {
            self.add_scored(trial, plan);
        }
    }

    fn add_uncovered(&mut self, number: u32, trial: &TrialWithoutTrace, plan: &Plan) {
        let metrics = causes::uncovered(trial, &plan.gates);
        // A trial that got no answer is shown with its fault.
        if !metrics.is_empty() && self.trials.outcome(number) != Outcome::Unanswered {
            self.uncovered_failures.offer(trial, || match &trial.call_scores {
                Some(calls) if trial.passed() => failed_calls(calls, |call| call.score != 1.0),
                _ => trial.reason.clone(),
            });
        }
        for metric in metrics {
            // A metric past the most that are kept cannot be gated, so only `pass` can cover it.
            let is_kept = self.trials.metrics.contains_key(&metric);
            let metric = if is_kept { metric } else { causes::PASS.to_owned() };
            self.uncovered.entry(metric).or_default().push(self.trials.key(number));
        }
    }

    fn add_tools(&mut self, number: u32, trial: &TrialWithoutTrace, plan: &Plan) {
        self.offers.extend(trial.offer.as_ref().filter(|id| !self.offers.contains(*id)).cloned());
        let is_scored = self.trials.outcome(number) == Outcome::Scored;
        self.trials.tools.add(&trial.routes, is_scored);
        if plan.gates.iter().all(|gate| ToolRate::of(&gate.metric).is_none()) {
            return;
        }
        for (rate, share) in tools::shares(&trial.routes) {
            if is_scored && share.right < share.calls {
                let against = self.against_gates.entry((rate.clone(), Bound::AtLeast));
                against.or_default().offer(trial, || trial.reason.clone());
            }
            self.trials.tools.rates.entry(rate).or_default().insert(number, share);
        }
    }

    pub(super) fn add_usage(&mut self, trial: &TrialWithoutTrace) {
        for (purpose, usage) in &trial.usage {
            *self.usage.entry(*purpose).or_insert_with(Usage::zero) += *usage;
        }
    }

    fn add_amounts(&mut self, number: usize, trial: &TrialWithoutTrace, plan: &Plan) {
        self.add_usage(trial);
        if trial.fault.is_some_and(Fault::is_outside) {
            return;
        }
        if let Some(latency) = trial.latency_ms {
            self.trials.latency.set(number, latency);
        }
        if let Some(usage) = trial.usage.get(&Purpose::Agent).filter(|_| plan.needs_costs) {
            self.trials.cost.set(number, usage.cost.unwrap_or(f64::INFINITY));
            // Every answer takes some tokens, so zero means that the provider did not count them.
            // Infinity marks an unknown amount.
            let tokens = usage.input_tokens as f64 + usage.output_tokens as f64;
            self.trials.tokens.set(number, if tokens > 0.0 { tokens } else { f64::INFINITY });
        }
    }

    fn add_fault(&mut self, trial: &TrialWithoutTrace) {
        let Some(fault) = trial.fault else { return };
        let empty = || FaultGroup { fault, reasons: Reasons::default() };
        let group = self.faults.entry(fault).or_insert_with(empty);
        group.reasons.add(trial.reason.as_deref().unwrap_or("no reason was given"));
        let reason = || trial.reason.clone();
        match fault.is_outside() {
            true => self.outside_faults.entry(fault).or_default().offer(trial, reason),
            false => self.own_faults.offer(trial, reason),
        }
    }

    fn add_scored(&mut self, trial: &TrialWithoutTrace, plan: &Plan) {
        trial.expected_error.iter().for_each(|error| self.expected_errors.add(error));
        trial.routes.iter().for_each(|route| self.routes.add(route));
        if let Some(count) =
            trial.blame.as_ref().and_then(|layer| entry(&mut self.blamed, &shown_as(layer)))
        {
            *count += 1;
        }
        if self.judged.len() < MAX_METRICS {
            self.judged.extend(trial.judged.iter().cloned());
        }
        if let Some(calls) = &trial.call_scores {
            self.without_calls += u64::from(calls.is_empty());
            if calls.iter().any(|call| call.score != 1.0) {
                self.failed_calls.offer(trial, || failed_calls(calls, |call| call.score != 1.0));
            }
        }
        for gate in &plan.gates {
            let Some(reason) = why_against(gate, trial) else { continue };
            let against = self.against_gates.entry((gate.metric.clone(), gate.bound));
            against.or_default().offer(trial, || Some(reason));
        }
    }
}

impl Reasons {
    /// Keeps the reasons that sort first, and not those that arrive first. The kept reasons and their
    /// counts then do not depend on the order of the trials.
    fn add(&mut self, reason: &str) {
        self.trials += 1;
        let reason = excerpt(reason, REASON_LIMIT);
        match self.first.binary_search_by(|(kept, _)| kept.cmp(&reason)) {
            Ok(index) => self.first[index].1 += 1,
            Err(index) => self.first.insert(index, (reason, 1)),
        }
        self.first.truncate(REASONS);
    }
}

/// Why the trial counts against a gate on a metric, if it does.
fn why_against(gate: &Gate, trial: &TrialWithoutTrace) -> Option<String> {
    let best = f64::from(gate.bound == Bound::AtLeast);
    let Some(check) = gate.metric.strip_prefix(CALLS) else {
        let value = trial.metrics.get(&gate.metric).filter(|value| **value != best)?;
        return trial.reason.clone().or_else(|| Some(format!("{} was {value}", gate.metric)));
    };
    let calls = trial.call_scores.as_deref()?;
    let is_against = |call: &CallScore| match check {
        "score" => call.score != best,
        _ => call.checks.get(check).is_some_and(|value| *value != best),
    };
    calls.iter().any(is_against).then(|| failed_calls(calls, is_against))?
}

fn failed_calls(calls: &[CallScore], failed: impl Fn(&CallScore) -> bool) -> Option<String> {
    let failed = calls.iter().enumerate().filter(|(_, call)| failed(call));
    let lines =
        failed.map(|(index, call)| format!("call {}, {}: {}", index + 1, call.name, call.reason));
    Some(lines.collect::<Vec<_>>().join("\n"))
}

/// The entry for `name`, unless it would be one too many.
fn entry<'a, T: Default>(map: &'a mut BTreeMap<String, T>, name: &str) -> Option<&'a mut T> {
    if map.len() < MAX_METRICS && !map.contains_key(name) {
        map.insert(name.to_owned(), T::default());
    }
    map.get_mut(name)
}

pub(super) fn outcome(trial: &TrialWithoutTrace) -> Outcome {
    match trial.fault {
        None => Outcome::Scored,
        Some(fault) if fault.is_outside() => Outcome::Unanswered,
        Some(_) => Outcome::OwnFault,
    }
}

impl Trials {
    /// Adds a record's score, metrics and per-call results, and gives the trial's number.
    pub(super) fn add(&mut self, trial: &TrialWithoutTrace, outcome: Outcome) -> usize {
        let row = trial.row.as_deref().unwrap_or_default();
        let number = self.push(row, trial.repeat, outcome, trial.score);
        if outcome != Outcome::Scored {
            self.set_unscored_calls(number, trial.call_scores.as_ref().map_or(0, Vec::len));
            return number;
        }
        for (place, (name, value)) in trial.metrics.iter().enumerate() {
            self.set(number, &shown_as(name), place, *value, None);
        }
        let mut checks: IndexMap<&str, (usize, f64, u32)> = IndexMap::new();
        for call in trial.call_scores.iter().flatten() {
            let own = call.checks.iter().map(|(name, value)| (&**name, *value));
            for (place, (name, value)) in [("score", call.score)].into_iter().chain(own).enumerate()
            {
                let (latest, sum, count) = checks.entry(name).or_default();
                (*latest, *sum, *count) = (place.max(*latest), *sum + value, *count + 1);
            }
        }
        for (check, (place, sum, count)) in checks {
            self.set(
                number,
                &format!("{CALLS}{check}"),
                place,
                sum / f64::from(count),
                Some(count),
            );
        }
        number
    }
}

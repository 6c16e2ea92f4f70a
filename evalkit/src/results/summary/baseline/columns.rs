//! Chooses which columns of two results are compared, and compares them.

use super::Models;
#[cfg(feature = "cli")]
use super::read_trials;
use crate::results::record::{ColumnId, Comparison, Listed};
#[cfg(feature = "cli")]
use crate::results::store::{StoreError, StoredRun};
use crate::results::summary::trials::Trials;
use crate::results::summary::{Judging, Plan, paired};
#[cfg(feature = "cli")]
use crate::results::summary::{Policy, settling::Settling};
#[cfg(feature = "cli")]
use crate::stats::Estimate;

/// Compares a test in two runs: each model of `after` with the same model in `before`, or with
/// the only one there. A model with neither is left out.
#[cfg(feature = "cli")]
pub(crate) fn compare(
    before: &StoredRun,
    after: &StoredRun,
    test: &str,
) -> Result<Vec<Comparison>, StoreError> {
    let plan = Plan::of(after, test, &Policy::default());
    let (earlier, trials) =
        (Plan::of(before, test, &Policy::default()), read_trials(before, test)?);
    let mut found = compare_models(&trials, &read_trials(after, test)?, &plan, false);
    // A case that the earlier run left out, or stopped before, may not be new.
    for (column, trials) in &trials {
        let ran = trials.cases(trials.order()).count() as u64;
        if earlier.judging != Judging::Gates || ran < earlier.cases {
            found
                .iter_mut()
                .filter(|comparison| comparison.against == column.to_string())
                .for_each(|comparison| comparison.added = 0);
        }
    }
    if Settling::stopped(before, test)?.is_some() || Settling::stopped(after, test)?.is_some() {
        let changes = found.iter_mut().flat_map(|comparison| &mut comparison.changes);
        let rates = changes.flat_map(|change| [&mut change.before, &mut change.after]);
        rates.flatten().for_each(Estimate::drop_interval);
    }
    Ok(found)
}

/// The cases that broke or were fixed between the test's columns. With few columns, every pair is
/// compared. With many, each is compared only with the first, since the pairs grow quadratically.
#[cfg(feature = "cli")]
pub(crate) fn compare_columns(run: &StoredRun, test: &str) -> Result<Vec<Comparison>, StoreError> {
    const FEW: usize = 5;
    let plan = Plan::of(run, test, &Policy::default());
    let mut columns = plan.test.columns();
    // A stress has a comparison of its own.
    columns.retain(|column| !plan.test.variant_of(column).stress);
    let trials = if columns.len() > 1 { read_trials(run, test)? } else { Models::new() };
    let sides: Vec<_> = columns.iter().filter_map(|column| trials.get_key_value(column)).collect();
    let mut found = Vec::new();
    for (against, before) in sides.iter().take(if sides.len() > FEW { 1 } else { FEW }) {
        found.extend(sides.iter().filter(|(other, _)| other != against).map(|(column, after)| {
            let (model, against) = (column.to_string(), against.to_string());
            Comparison { model, against, ..paired::moved(before, after, &plan.gates) }
        }));
    }
    Ok(found)
}

pub(super) fn compare_models(
    before: &Models,
    after: &Models,
    plan: &Plan,
    no_broken: bool,
) -> Vec<Comparison> {
    let compare = |(model, trials): (&ColumnId, &Trials)| {
        let (against, earlier) = counterpart(before, model, plan)?;
        let mut comparison = paired::compare(earlier, trials, &plan.gates, no_broken);
        // A case that was left out, or whose trials never ran, has not gone from the dataset.
        let ran = comparison.paired + comparison.unanswered + comparison.added;
        if plan.judging != Judging::Gates || ran < plan.cases {
            comparison.vanished = Listed::default();
        }
        Some(Comparison { model: model.to_string(), against: against.to_string(), ..comparison })
    };
    after.iter().filter_map(compare).collect()
}

/// The saved column that `column` is compared with. It is the same column if that was saved. Failing
/// that, it is the only one with the same model, the only one with the same variant, or the only one
/// of all. So a baseline of one model serves any other, since trying a new model is what baselines
/// are for.
pub(super) fn counterpart<'a>(
    before: &'a Models,
    column: &ColumnId,
    plan: &Plan,
) -> Option<(&'a ColumnId, &'a Trials)> {
    let only = |fits: &dyn Fn(&ColumnId) -> bool| {
        // A stress is no change to what is tested, and is compared only with itself.
        let is_stress = |column: &ColumnId| plan.test.variant_of(column).stress;
        let is_alike = |other: &ColumnId| {
            other.variant == column.variant || !is_stress(column) && !is_stress(other)
        };
        let mut found = before.iter().filter(|(other, _)| fits(other) && is_alike(other));
        found.next().filter(|_| found.next().is_none())
    };
    (before.get_key_value(column))
        .or_else(|| only(&|other| other.model == column.model))
        .or_else(|| only(&|other| other.variant == column.variant))
        .or_else(|| only(&|_| true))
}

//! `--settle`: whether a test may stop early.

use std::collections::BTreeMap;

use super::RunOptions;
use super::labels::case_labels;
use crate::registry::Case;
use crate::results::record::{Mode, SettleRecord, TestRecord};
use crate::results::store::{StoreError, StoredRun};
use crate::results::summary::{MAX_SLICES, Settling, WITHOUT, can_settle, covers_every_cause};

/// Counts the cases of each slice, by what the rows themselves say.
pub(super) struct SliceSizes(BTreeMap<String, BTreeMap<String, u64>>);

impl SliceSizes {
    pub(super) fn new(fields: &[String]) -> Self {
        let mut sizes = BTreeMap::new();
        for field in fields {
            sizes.insert(field.clone(), BTreeMap::new());
        }
        Self(sizes)
    }

    pub(super) fn add(&mut self, case: &Case) {
        for (field, sizes) in self.0.iter_mut().filter(|field| field.1.len() <= MAX_SLICES) {
            let value = case_labels(&case.fields, std::slice::from_ref(field)).swap_remove(field);
            *sizes.entry(value.unwrap_or_else(|| WITHOUT.to_owned())).or_default() += 1;
        }
    }
}

/// Decides whether `--settle` may stop a test early, and records the first reason if it may not.
/// `of_recordings` is the reason why the test's recordings forbid it, if they do.
pub(super) fn plan(
    run: &RunOptions,
    test: &TestRecord,
    resumed: Option<&StoredRun>,
    SliceSizes(slices): SliceSizes,
    of_recordings: Option<&str>,
) -> Result<SettleRecord, StoreError> {
    let header = &run.header;
    let earlier =
        resumed.and_then(|before| before.test(&test.name)).filter(|earlier| earlier.cases > 0);
    let was_in_full = earlier
        .is_some_and(|earlier| earlier.settle.as_ref().is_none_or(|plan| plan.in_full.is_some()));
    let reasons = [
        (header.flags.shard.is_some(), "a shard does not judge the gates"),
        (test.filtered, "a filter chose its rows"),
        (header.flags.baseline.is_some() || run.saves_baseline, "a baseline needs every case"),
        (header.flags.strict_gates, "`--strict-gates` judges the interval over all cases"),
        (test.variants.iter().any(|variant| variant.stress), "stress is compared on every case"),
        (test.production, "production's figures need every conversation"),
    ];
    let gate = || {
        let gate = test.gates.iter().find(|gate| !can_settle(gate))?;
        Some(format!("the gate on {} is not on a rate over cases", gate.metric))
    };
    let slice = || {
        slices.iter().find_map(|(field, sizes)| match sizes.len() {
            _ if sizes.keys().all(|value| value == WITHOUT) => {
                Some(format!("the rows do not give the slice field `{field}`"))
            }
            count => (count > MAX_SLICES).then(|| format!("`{field}` has too many values")),
        })
    };
    let in_full = reasons.iter().find(|reason| reason.0).map(|reason| reason.1.to_owned());
    let replay = || of_recordings.map(str::to_owned);
    let resume = || was_in_full.then(|| "it did before the resume".to_owned());
    let in_full = in_full.or_else(gate).or_else(slice).or_else(replay).or_else(resume);
    if in_full.is_some() {
        return Ok(SettleRecord { in_full, ..SettleRecord::default() });
    }
    let at_least = match resumed {
        Some(before) => Settling::cases_already_seen(before, &test.name)?,
        None => 0,
    };
    Ok(SettleRecord {
        in_full: None,
        slices,
        only_passes: header.mode == Mode::Rerecord,
        only_failures: !covers_every_cause(test),
        at_least,
    })
}

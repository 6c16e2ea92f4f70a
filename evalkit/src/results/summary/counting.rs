//! Whether a stored trial counts. Summaries, baselines, exports and reports all ask here.

#[cfg(feature = "cli")]
use serde::de::DeserializeOwned;

use crate::results::record::{ColumnId, TestRecord, TrialRecord};
#[cfg(feature = "cli")]
use crate::results::store::{StoreError, StoredRun};

/// What a trial counts for. Whatever that is, its tokens and its cost count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Counted {
    /// It is in the figures, and the gates and the baseline judge it.
    InVerdict,
    /// `--stress` added its column, which has figures and no gates.
    InReportOnly,
    /// Its stress changed nothing, so it neither passed nor failed.
    NotApplied,
    /// `--settle` had stopped before its case.
    PastTheStop,
}

impl Counted {
    /// What the record alone says, for a reader that shows one trial and has no plan.
    pub(crate) fn alone<T>(trial: &TrialRecord<T>) -> Self {
        let changed_nothing = trial.stress.as_ref().is_some_and(|stress| stress.changes.is_empty());
        if changed_nothing && trial.fault.is_none() { Self::NotApplied } else { Self::InVerdict }
    }
}

/// Decides what each trial of one test counts for.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Counting {
    /// The variants that `--stress` added.
    reported_variants: Vec<Option<String>>,
    /// The number of cases after which `--settle` stopped each column.
    stops: Vec<(ColumnId, u64)>,
}

impl Counting {
    pub(super) fn new(test: &TestRecord, stops: Vec<(ColumnId, u64)>) -> Self {
        let reported = test.variants.iter().filter(|variant| variant.only_reported);
        Self { reported_variants: reported.map(|variant| variant.name.clone()).collect(), stops }
    }

    pub(crate) fn of<T>(&self, trial: &TrialRecord<T>) -> Counted {
        let is_past = |(column, stop): &(ColumnId, u64)| {
            trial.place >= Some(*stop) && *column == trial.column()
        };
        match Counted::alone(trial) {
            _ if self.stops.iter().any(is_past) => Counted::PastTheStop,
            Counted::InVerdict if self.reported_variants.contains(&trial.variant) => {
                Counted::InReportOnly
            }
            counted => counted,
        }
    }

    /// Whether the gates and the baseline apply to the column.
    pub(crate) fn judges(&self, column: &ColumnId) -> bool {
        !self.reported_variants.contains(&column.variant)
    }

    /// The number of cases after which `--settle` stopped the column, if it did.
    pub(super) fn stop(&self, column: &ColumnId) -> Option<u64> {
        self.stops.iter().find(|(stopped, _)| stopped == column).map(|(_, stop)| *stop)
    }

    /// The trials that a report lists, which are all but those past the stop.
    #[cfg(feature = "cli")]
    pub(crate) fn listed<'a, T: DeserializeOwned>(
        &'a self,
        run: &'a StoredRun,
        name: &str,
    ) -> impl Iterator<Item = Result<(TrialRecord<T>, Counted), StoreError>> + use<'a, T> {
        let with_count = |trial: TrialRecord<T>| {
            let counted = self.of(&trial);
            (trial, counted)
        };
        let trials = run.trials(name).map(move |trial| trial.map(with_count));
        trials.filter(|trial| !matches!(trial, Ok((_, Counted::PastTheStop))))
    }
}

//! Judges trials that are in no store, as a test's own would be judged.

use super::figures::ModelSummary;
use super::tally::Tally;
use super::{Plan, Policy, TrialWithoutTrace, model};
use crate::results::record::{ColumnId, FORMAT_VERSION, RunRecord, TestRecord};

/// The gates of one test, for one model.
pub(crate) struct WhatIf {
    plan: Plan,
    column: ColumnId,
}

impl WhatIf {
    pub(crate) fn new(header: &RunRecord, test: &TestRecord, column: ColumnId) -> Self {
        // A header gets its version only as it is stored.
        let header = &RunRecord { version: FORMAT_VERSION, ..header.clone() };
        Self { plan: Plan::new(header, test.clone(), &Policy::default()), column }
    }

    pub(crate) fn judge<'a>(
        &self,
        trials: impl Iterator<Item = &'a TrialWithoutTrace>,
    ) -> ModelSummary {
        let mut tally = Tally::new(&self.plan);
        for trial in trials {
            match trial.planned_model() == trial.model {
                true => tally.add(trial, &self.plan),
                false => tally.add_replaced(trial, &self.plan),
            }
        }
        tally.trials.sort();
        model::summarize(&self.column, None, &tally, &self.plan)
    }
}

//! What an audit works on: the recorded trials of one test and model, and what it has found in them.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use super::original::Original;
use super::wrong_values::Seen;
use crate::cases::dataset::Row;
use crate::results::audit::{AuditRecord, FaultResult};
use crate::results::record::{ColumnId, Listed, RunRecord};
use crate::results::summary::{ModelSummary, TrialWithoutTrace, WhatIf};
use crate::run::plan::PlannedTest;
use crate::support::lock;

/// The most cases that a finding names.
const CASES_NAMED: usize = 20;

/// One test with one recorded model.
pub(super) struct Subject {
    pub(super) test: Arc<PlannedTest>,
    /// In the order of the cases.
    pub(super) originals: Vec<Original>,
    pub(super) column: ColumnId,
    gates: WhatIf,
    pub(super) as_recorded: ModelSummary,
    pub(super) seen: Seen,
    pub(super) results: Mutex<Vec<FaultResult>>,
    pub(super) do_nothing_score: Mutex<Option<f64>>,
}

impl Subject {
    pub(super) fn new(
        header: &RunRecord,
        test: Arc<PlannedTest>,
        column: ColumnId,
        mut originals: Vec<Original>,
    ) -> Self {
        originals.sort_by_key(|original| original.job.number);
        let gates = WhatIf::new(header, &test.record, column.clone());
        let as_recorded = gates.judge(originals.iter().map(|original| &original.record));
        let mut seen = Seen::default();
        let passing = originals.iter().filter(|original| original.record.passed());
        passing.flat_map(Original::calls).for_each(|(_, call)| seen.add(call));
        // Where no model made a call, the recorded agent is one that does nothing.
        let has_no_call =
            originals.iter().all(|it| it.calls().next().is_none() && it.out_of_reach.is_empty());
        let has_an_agent = originals.iter().any(|original| original.tools().next().is_some());
        let score = as_recorded.score.filter(|_| has_no_call && has_an_agent && as_recorded.passed);
        let do_nothing_score = Mutex::new(score.map(|score| score.value));
        Self {
            test,
            originals,
            column,
            gates,
            as_recorded,
            seen,
            results: Mutex::default(),
            do_nothing_score,
        }
    }

    pub(super) fn already_fails(&self) -> bool {
        !self.as_recorded.passed
    }

    pub(super) fn record(&self) -> AuditRecord {
        let mut faults = std::mem::take(&mut *lock(&self.results));
        faults.sort_by(|a, b| a.fault.cmp(&b.fault));
        let failing = (0..self.originals.len()).filter(|at| !self.originals[*at].record.passed());
        let first = self.originals.first();
        let is_a_row = |original: &Original| {
            let fields = original.job.case.as_ref().map(|case| &*case.fields);
            fields.is_some_and(|fields| <Row as serde::Deserialize>::deserialize(fields).is_ok())
        };
        AuditRecord {
            test: self.test.record.name.clone(),
            model: self.column.model.clone(),
            variant: self.column.variant.clone(),
            already_fails: self.already_fails(),
            failing_cases: self.cases(&Vec::from_iter(failing)),
            has_rows: first.is_some_and(is_a_row),
            do_nothing_score: *lock(&self.do_nothing_score),
            faults,
        }
    }

    /// The cases of the trials at `places`. Repeats count once.
    pub(super) fn cases(&self, places: &[usize]) -> Listed {
        let mut rows = Vec::from_iter(places.iter().map(|at| self.originals[*at].job.row()));
        rows.dedup();
        let named = rows.iter().flatten().take(CASES_NAMED).map(|row| (*row).to_owned());
        Listed { count: rows.len() as u64, rows: named.collect() }
    }

    /// The test's figures, with the `changed` trials in place of their originals.
    pub(super) fn judge(&self, changed: &HashMap<usize, TrialWithoutTrace>) -> ModelSummary {
        let trials = self.originals.iter().enumerate();
        self.gates.judge(trials.map(|(at, original)| changed.get(&at).unwrap_or(&original.record)))
    }
}

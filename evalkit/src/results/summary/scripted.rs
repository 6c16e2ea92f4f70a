//! Scripted runs of one test, for the tests of summaries and reports.

use std::collections::BTreeSet;

use tempfile::TempDir;

use super::{Policy, TestSummary, summarize};
use crate::results::record::{
    Bound, Gate, Mode, RunRecord, TestRecord, TrialRecord, VariantRecord,
};
use crate::results::store::{Record, Store, StoredRun};
use crate::score::Fault;
use crate::trace::Purpose;
use evalkit_providers::Usage;

pub(crate) const TEST: &str = "suite::routing";

pub(crate) fn trial(row: impl ToString, score: impl Into<f64>) -> TrialRecord {
    let (test, row, model) = (TEST.to_owned(), Some(row.to_string()), "m".to_owned());
    TrialRecord { test, row, model, score: score.into(), ..TrialRecord::default() }
}

/// `cases` rows, numbered from 0, of which the first `failed` score 0.
pub(crate) fn failing(failed: u32, cases: u32) -> impl Iterator<Item = TrialRecord> {
    (0..cases).map(move |row| trial(row, row >= failed))
}

impl TrialRecord {
    pub(crate) fn with(mut self, metric: &str, value: impl Into<f64>) -> Self {
        self.metrics.insert(metric.to_owned(), value.into());
        self
    }

    pub(crate) fn labelled(mut self, field: &str, value: &str) -> Self {
        self.labels.insert(field.to_owned(), value.to_owned());
        self
    }

    pub(crate) fn faulted(self, fault: Fault) -> Self {
        Self { score: 0.0, fault: Some(fault), reason: Some("it broke".to_owned()), ..self }
    }

    pub(crate) fn repeated(self, repeat: u32) -> Self {
        Self { repeat, ..self }
    }

    pub(crate) fn by(self, model: &str) -> Self {
        Self { model: model.to_owned(), ..self }
    }

    pub(crate) fn taking(self, latency_ms: f64, cost: Option<f64>) -> Self {
        let mut usage = Usage::new(100, 10);
        usage.cost = cost;
        Self { latency_ms: Some(latency_ms), usage: [(Purpose::Agent, usage)].into(), ..self }
    }
}

/// `score >= 0.9`, or `overall score >= 0.9`.
pub(crate) fn gate(text: &str) -> Gate {
    let words: Vec<_> = text.split(' ').collect();
    let [.., metric, sign, threshold] = words[..] else { panic!("`{text}` is not a gate") };
    let bound = if sign == ">=" { Bound::AtLeast } else { Bound::AtMost };
    Gate {
        metric: metric.into(),
        bound,
        threshold: threshold.parse().unwrap(),
        overall: words.len() > 3,
    }
}

pub(crate) struct Script {
    pub(crate) header: RunRecord,
    pub(crate) plan: TestRecord,
    pub(crate) trials: Vec<TrialRecord>,
    folder: TempDir,
}

impl Script {
    /// A run that planned just these trials.
    pub(crate) fn new(gates: &[&str], trials: impl IntoIterator<Item = TrialRecord>) -> Self {
        let trials: Vec<_> = trials.into_iter().collect();
        let cases = BTreeSet::from_iter(trials.iter().map(|trial| &trial.row)).len() as u64;
        let models =
            BTreeSet::from_iter(trials.iter().map(|trial| trial.planned_model().to_owned()));
        let variants = BTreeSet::from_iter(trials.iter().filter_map(|trial| trial.variant.clone()));
        let plan = TestRecord {
            variants: variants
                .into_iter()
                .map(|name| VariantRecord { name: Some(name), ..Default::default() })
                .collect(),
            name: trials.first().map_or(TEST, |trial| &trial.test).to_owned(),
            models: models.into_iter().collect(),
            repeats: trials.iter().map(|trial| trial.repeat + 1).max().unwrap_or(1),
            cases,
            selected: cases,
            gates: gates.iter().map(|text| gate(text)).collect(),
            ..TestRecord::default()
        };
        let command = "cargo test --test evals --".to_owned();
        let header =
            RunRecord { id: "run".to_owned(), command, mode: Mode::Live, ..RunRecord::default() };
        Self { header, plan, trials, folder: TempDir::new().unwrap() }
    }

    pub(crate) fn changed(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    /// Stores the run, with `more` after its trials.
    pub(crate) fn store<'a>(&self, more: impl IntoIterator<Item = Record<'a>>) -> StoredRun {
        let writer = Store::at(self.folder.path()).create(&self.header).unwrap();
        writer.write(Record::Test(&self.plan)).unwrap();
        self.trials.iter().for_each(|trial| writer.write(Record::Trial(trial)).unwrap());
        more.into_iter().for_each(|record| writer.write(record).unwrap());
        writer.reader().unwrap()
    }

    /// The summary of the run, had a release with that version of the format stored it.
    pub(crate) fn summary_as_version(&self, version: u32) -> TestSummary {
        let header = RunRecord { version, ..self.header.clone() };
        let records = [Record::Run(&header), Record::Test(&self.plan)].into_iter();
        let records = records.chain(self.trials.iter().map(Record::Trial));
        let lines = records.map(|record| serde_json::to_string(&record).unwrap() + "\n");
        let file = self.folder.path().join("earlier.jsonl");
        std::fs::write(&file, String::from_iter(lines)).unwrap();
        summarize(&StoredRun::of_file(&file).unwrap(), &self.plan.name, &Policy::default()).unwrap()
    }

    pub(crate) fn summary(&self) -> TestSummary {
        summarize(&self.store([]), &self.plan.name, &Policy::default()).unwrap()
    }
}

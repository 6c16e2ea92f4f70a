//! `--audit`: would each test notice a wrong agent?
//!
//! 1. The run replays its trials unchanged, and keeps each as an [`Original`].
//! 2. When all have ended, one lane lists each test's faults, with the cases that they apply to.
//! 3. The lanes take one fault each, and [try](attempt) it case by case until the test is sure to
//!    fail. One lane plays all of a fault's cases in order, so two audits agree.
//! 4. One lane stores the findings, and lets the tests end.

mod attempt;
mod original;
mod subject;
mod unchecked;
mod wrong_agent;
mod wrong_values;

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Barrier, Mutex};

use indexmap::IndexMap;

use self::attempt::Attempt;
use self::original::Original;
use self::subject::Subject;
use super::Shared;
use super::feed::Job;
use super::lanes::Lane;
use super::plan::PlannedTest;
use crate::model::Tape;
use crate::results::record::{ColumnId, RunRecord, TrialRecord};
use crate::results::store::Record;
use crate::score::Fault;
use crate::scoring::expect::Leeway;
use crate::support::lock;

pub(super) struct Audit {
    header: RunRecord,
    /// By test and column.
    originals: Mutex<IndexMap<(String, ColumnId), Vec<Original>>>,
    /// Every lane waits here between two steps.
    step: Barrier,
    subjects: Mutex<Vec<Arc<Subject>>>,
    waiting: Mutex<VecDeque<Attempt>>,
    to_try: AtomicU64,
    /// The trials that were tried, or that an early verdict made needless.
    tried: AtomicU64,
}

impl Audit {
    pub(super) fn new(header: &RunRecord, tests: &[PlannedTest], lanes: usize) -> Self {
        let mut originals = IndexMap::new();
        for PlannedTest { record, .. } in tests {
            for column in record.audited_columns() {
                originals.insert((record.name.clone(), column), Vec::new());
            }
        }
        Self {
            header: header.clone(),
            originals: Mutex::new(originals),
            step: Barrier::new(lanes),
            subjects: Mutex::default(),
            waiting: Mutex::default(),
            to_try: AtomicU64::new(0),
            tried: AtomicU64::new(0),
        }
    }

    /// Keeps a trial that was replayed unchanged.
    pub(super) fn keep(&self, job: &Job, record: &TrialRecord, tape: Tape, leeway: Leeway) {
        let original = Original::new(job.again(), record, tape, leeway);
        if let Some(all) = lock(&self.originals).get_mut(&(record.test.clone(), record.column())) {
            all.push(original);
        }
    }

    pub(super) fn progress(&self) -> (u64, u64) {
        (self.tried.load(Ordering::Relaxed), self.to_try.load(Ordering::Relaxed))
    }
}

impl Shared {
    /// What each lane does once the feed is empty.
    pub(super) async fn run_audit(&self, audit: &Audit, lane: &Lane) {
        if audit.step.wait().is_leader() {
            self.list_faults(audit);
        }
        audit.step.wait();
        let subjects = lock(&audit.subjects).clone();
        loop {
            let Some(attempt) = lock(&audit.waiting).pop_front() else { break };
            attempt.run(self, &subjects, lane, &audit.tried).await;
        }
        if !audit.step.wait().is_leader() {
            return;
        }
        lock(&audit.subjects).clear();
        // An audit that was cut short has no record, which fails its test.
        for subject in subjects.iter().filter(|_| !self.is_stopped()) {
            self.store(Record::Audit(&subject.record()));
        }
        for test in &self.tests {
            self.release(test, lane).await;
        }
    }

    fn list_faults(&self, audit: &Audit) {
        let mut subjects = Vec::new();
        for ((name, column), originals) in std::mem::take(&mut *lock(&audit.originals)) {
            let Some(test) = self.tests.iter().find(|test| test.record.name == name) else {
                continue;
            };
            subjects.push(Arc::new(Subject::new(
                &audit.header,
                Arc::clone(test),
                column,
                originals,
            )));
        }
        let (flagged, of_the_file) = (&audit.header.flags.unchecked, &self.models.config.unchecked);
        let known = unchecked::Known::of(subjects.iter().flat_map(|subject| &subject.originals));
        // The file's names may be meant for tests that this process does not run.
        let has_every_test = audit.header.other_tests.as_ref().is_some_and(Vec::is_empty);

        for subject in &subjects {
            let PlannedTest { record, unchecked: own, first_mistake, .. } = &*subject.test;
            // Each name comes with whether it must be known.
            let mut names = Vec::new();
            for name in own.iter().chain(flagged) {
                names.push((name, !record.filtered));
            }
            for name in of_the_file {
                names.push((name, has_every_test));
            }
            let wrong = names
                .iter()
                .find_map(|(name, must_be_known)| known.check(name, *must_be_known).err());
            if let Some(problem) = wrong.filter(|_| !subject.already_fails()) {
                first_mistake.call_once(|| self.problem(&record.name, None, Fault::Error, problem));
            }
            let attempts = Attempt::all(subject, |fault| {
                names.iter().any(|(name, _)| unchecked::covers(name, fault))
            });
            audit.to_try.fetch_add(attempts.iter().map(Attempt::size).sum(), Ordering::Relaxed);
            lock(&audit.waiting).extend(attempts);
        }
        *lock(&audit.subjects) = subjects;
    }
}

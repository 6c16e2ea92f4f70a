//! `--explain`: chooses some failing trials, and looks for the cause of each.
//!
//! The searches wait until every trial of the run has ended, so they cannot use up the budget or
//! the patience of a provider that the verdict needs. A chosen trial is stored after its search.
//!
//! Only a trial's first system prompt is searched, and an expected tool is never removed. Stressed
//! trials, and those that ended before a resume, are skipped.

mod retry;
mod search;

use std::sync::{Barrier, Mutex};

pub(super) use retry::Failing;

use super::feed::Job;
use crate::results::record::TrialRecord;
use crate::score::Fault;
use crate::support::lock;

/// A failing trial that is not stored yet.
pub(super) type Chosen = (Job, TrialRecord);

/// The failing trials to explain: each test's first, then each test's second, and so on.
pub(super) struct Choice {
    most: usize,
    /// In the order of the feed, so the choice does not depend on which trial ended first.
    chosen: Mutex<Vec<Chosen>>,
    lanes: Barrier,
}

impl Choice {
    pub(super) fn new(most: usize, lanes: usize) -> Self {
        Self { most, chosen: Mutex::default(), lanes: Barrier::new(lanes) }
    }

    /// Offers a trial for explanation. Returns a trial that will not be explained and can be stored
    /// now: either this one, or one that it has displaced.
    pub(super) fn offer(&self, job: Job, record: TrialRecord) -> Option<Chosen> {
        // A stress names its own changes, and a logged conversation cannot be run again.
        let can_be_explained = !record.passed()
            && !record.fault.is_some_and(Fault::is_outside)
            && record.asked.is_none()
            && record.stress.is_none()
            && job.column().source.agent.live.is_some();
        if !can_be_explained {
            return Some((job, record));
        }
        let chosen = &mut *lock(&self.chosen);
        let place = chosen.partition_point(|(other, _)| other.number < job.number);
        chosen.insert(place, (job, record));
        let dropped = self.one_to_drop(chosen)?;
        Some(chosen.remove(dropped))
    }

    /// The index of a trial that should leave `chosen`, if any should.
    fn one_to_drop(&self, chosen: &[Chosen]) -> Option<usize> {
        let earlier_in_its_test = |at: usize| {
            let test = &chosen[at].1.test;
            chosen[..at].iter().map(|(_, other)| other).filter(move |other| other.test == *test)
        };
        // One explanation is enough for all the repeats of a case.
        for (at, (_, record)) in chosen.iter().enumerate() {
            if earlier_in_its_test(at)
                .any(|other| other.row == record.row && other.column() == record.column())
            {
                return Some(at);
            }
        }
        if chosen.len() <= self.most {
            return None;
        }
        // Drop the last trial of the test that has the most, so that the tests share the limit evenly.
        (0..chosen.len()).max_by_key(|at| earlier_in_its_test(*at).count())
    }

    /// Waits until no lane has a trial left. Each lane must call it once.
    pub(super) fn wait_for_all_trials(&self) {
        self.lanes.wait();
    }

    pub(super) fn next(&self) -> Option<Chosen> {
        let chosen = &mut *lock(&self.chosen);
        (!chosen.is_empty()).then(|| chosen.remove(0))
    }
}

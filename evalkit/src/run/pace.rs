//! `--settle`: which of a test's trials still start, and which are stored.
//!
//! Trials that are in flight at the stop count in no figure. Those that were paid for are stored,
//! for their cost. A replay's are dropped, since its recording may well end at the stop.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Condvar, Mutex, MutexGuard, Once, PoisonError};
use std::time::Duration;

use super::Shared;
use crate::results::record::{Mode, TestRecord, TrialRecord};
use crate::results::store::Record;
use crate::results::summary::Settling;
use crate::score::Fault;
use crate::support::lock;

/// How soon a lane that waits for its turn notices that the run was stopped.
const PATIENCE: Duration = Duration::from_millis(20);

/// A test that may stop early, while it runs.
pub(super) struct Pace {
    settling: Mutex<Settling>,
    advanced: Condvar,
    /// A replay's trials, until it is known whether they come before the stop.
    held: Mutex<Vec<TrialRecord>>,
    lanes: usize,
    is_replay: bool,
    first_setup_fault: Once,
    /// The trials that were started.
    pub(super) begun: AtomicU64,
}

impl Pace {
    /// `None` for a test that runs in full.
    pub(super) fn new(test: &TestRecord, mode: Mode, lanes: usize) -> Option<Self> {
        let settling = Settling::of(test)?;
        Some(Self {
            settling: Mutex::new(settling),
            advanced: Condvar::new(),
            held: Mutex::default(),
            lanes,
            is_replay: mode == Mode::Replay,
            first_setup_fault: Once::new(),
            begun: AtomicU64::new(0),
        })
    }

    pub(super) fn settling(&self) -> MutexGuard<'_, Settling> {
        lock(&self.settling)
    }

    /// Waits until the case at `place` may start, and says whether it is still needed.
    ///
    /// A case may start only a limited distance ahead of the first unfinished one. Otherwise, while
    /// one slow case held up the verdict, the other lanes would pay for all the rest. That distance
    /// grows as the test goes on, when a few extra cases matter less than idle lanes.
    pub(super) fn wait_for_turn(&self, place: u64, run: &Shared) -> bool {
        let mut settling = self.settling();
        while !settling.has_ended() && !run.is_stopped() {
            let in_flight = (self.lanes / settling.trials_of_a_case() + 1) as u64;
            if place < settling.next() + in_flight + (place / 32).min(4 * in_flight) {
                return true;
            }
            let waited = self.advanced.wait_timeout(settling, PATIENCE);
            settling = waited.unwrap_or_else(PoisonError::into_inner).0;
        }
        false
    }

    /// Counts a trial that has ended, and returns it if the caller should store it as usual.
    /// `is_replayed` says whether its model under test is replayed.
    ///
    /// A replay may run past the point where its recording stopped, and miss there. So such trials
    /// are held back until it is known whether they come before the stop, and dropped if they do not.
    pub(super) fn take(
        &self,
        trial: TrialRecord,
        is_replayed: bool,
        run: &Shared,
    ) -> Option<TrialRecord> {
        let is_held = self.is_replay || is_replayed && trial.fault == Some(Fault::Setup);
        // No gate tolerates a setup fault, so it fails the test even if its trial comes after the
        // stop.
        if let Some(fault @ Fault::Setup) = trial.fault.filter(|_| !is_held) {
            let reason = trial.reason.as_deref().unwrap_or_default();
            self.first_setup_fault.call_once(|| run.problem(&trial.test, None, fault, reason));
        }
        let (mut settling, mut held) = (self.settling(), lock(&self.held));
        settling.add(&trial);
        self.advanced.notify_one();
        let to_store = if is_held {
            held.push(trial);
            None
        } else {
            Some(trial)
        };
        let is_past = |trial: &TrialRecord| settling.is_past_the_stop(&trial.column(), trial.place);
        let is_counted = |trial: &TrialRecord| trial.place < Some(settling.next());
        for decided in held.extract_if(.., |trial| is_counted(trial) || is_past(trial)) {
            if !is_past(&decided) {
                run.store(Record::Trial(&decided));
            }
            run.done.fetch_add(1, Ordering::Relaxed);
        }
        to_store
    }
}

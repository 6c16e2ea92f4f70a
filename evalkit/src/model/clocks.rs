//! The two ways in which a trial's time is counted.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::support::clock::{Clock, Pause};
use crate::support::lock;

pub(super) struct Clocks {
    /// What counts against the timeout: all but queueing and backing off.
    pub(super) timeout: Arc<Clock>,
    /// What counts as latency. It leaves out queueing and backing off, and also the time of the judge
    /// and the simulated user.
    latency: Clock,
    /// The time that the replayed calls of the model under test once took; `None` once one of them
    /// was recorded without its time.
    replayed: Mutex<Option<Duration>>,
    /// The user has the reply, so what the agent does now is no latency.
    is_past_the_reply: AtomicBool,
}

impl Clocks {
    pub(super) fn new() -> Self {
        let replayed = Mutex::new(Some(Duration::ZERO));
        let is_past_the_reply = AtomicBool::new(false);
        Self { timeout: Arc::new(Clock::new()), latency: Clock::new(), replayed, is_past_the_reply }
    }

    /// Stops both while the trial waits its turn.
    pub(super) fn queue(&self) -> [Pause<'_>; 2] {
        [self.timeout.pause(), self.latency.pause()]
    }

    pub(super) fn hold(&self, is_waiting: bool) {
        self.timeout.hold(is_waiting);
        self.latency.hold(is_waiting);
    }

    /// Stops the latency while another model than the one under test works.
    pub(super) fn pause_latency(&self) -> Pause<'_> {
        self.latency.pause()
    }

    pub(super) fn set_past_the_reply(&self, is_past: bool) {
        if self.is_past_the_reply.swap(is_past, Ordering::Relaxed) != is_past {
            self.latency.hold(is_past);
        }
    }

    pub(super) fn add_replayed(&self, time: Option<Duration>) {
        if self.is_past_the_reply.load(Ordering::Relaxed) {
            return;
        }
        let mut replayed = lock(&self.replayed);
        *replayed = replayed.zip(time).map(|(so_far, time)| so_far.saturating_add(time));
    }

    /// The latency so far; `None` when a recording does not hold it.
    pub(super) fn latency(&self) -> Option<Duration> {
        lock(&self.replayed).map(|replayed| self.latency.elapsed().saturating_add(replayed))
    }
}

//! The time that counts against a timeout.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::support::lock;

/// A stopwatch that stands still while anything holds it.
#[derive(Debug)]
pub(crate) struct Clock(Mutex<Reading>);

#[derive(Debug)]
struct Reading {
    /// The time counted before `since`.
    banked: Duration,
    since: Instant,
    holds: u32,
}

impl Clock {
    pub(crate) fn new() -> Self {
        Self(Mutex::new(Reading { banked: Duration::ZERO, since: Instant::now(), holds: 0 }))
    }

    /// Takes a hold, or gives one back. Concurrent calls of one trial each take their own.
    pub(crate) fn hold(&self, held: bool) {
        let mut reading = lock(&self.0);
        let now = Instant::now();
        if reading.holds == 0 {
            let running = now - reading.since;
            reading.banked += running;
        }
        reading.since = now;
        reading.holds = if held { reading.holds + 1 } else { reading.holds.saturating_sub(1) };
    }

    /// Holds the clock until the result is dropped.
    pub(crate) fn pause(&self) -> Pause<'_> {
        self.hold(true);
        Pause(self)
    }

    pub(crate) fn elapsed(&self) -> Duration {
        let reading = lock(&self.0);
        reading.banked + if reading.holds == 0 { reading.since.elapsed() } else { Duration::ZERO }
    }
}

/// A hold on a [`Clock`].
pub(crate) struct Pause<'a>(&'a Clock);

impl Drop for Pause<'_> {
    fn drop(&mut self) {
        self.0.hold(false);
    }
}

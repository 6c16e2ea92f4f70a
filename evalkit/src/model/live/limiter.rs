//! How many requests a provider is sent at once, and how often.

use std::sync::Mutex;
use std::time::Duration;

use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::Instant;

use crate::support::lock;

/// A provider's limits. The concurrency falls on a 429 to what the server was seen to accept, and
/// grows back ever faster for as long as none follows.
pub(super) struct Limiter {
    slots: Semaphore,
    ceiling: usize,
    /// The least time from one request to the next.
    spacing: Option<Duration>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    limit: usize,
    /// Slots in use that the limit no longer allows. They are retired as they come back.
    surplus: usize,
    /// A round is `limit` answers without a 429.
    clean_rounds: usize,
    answers_in_round: usize,
    next_start: Option<Instant>,
}

/// The right to have one request in flight. Dropping it, at any point, gives it back.
pub(super) struct Slot<'a> {
    limiter: &'a Limiter,
    permit: Option<SemaphorePermit<'a>>,
}

impl Limiter {
    pub(super) fn new(concurrency: usize, requests_per_minute: Option<u32>) -> Self {
        let ceiling = concurrency.clamp(1, Semaphore::MAX_PERMITS);
        Self {
            slots: Semaphore::new(ceiling),
            ceiling,
            spacing: requests_per_minute.map(|rate| Duration::from_secs(60) / rate.max(1)),
            state: Mutex::new(State { limit: ceiling, ..State::default() }),
        }
    }

    pub(super) fn free_slot(&self) -> Option<Slot<'_>> {
        Some(Slot { limiter: self, permit: Some(self.slots.try_acquire().ok()?) })
    }

    /// Waits for a slot; first come, first served.
    pub(super) async fn slot(&self) -> Slot<'_> {
        Slot { limiter: self, permit: self.slots.acquire().await.ok() }
    }

    /// Books the next start under the per-minute cap, and says how far off it is. Starts are evenly
    /// spaced, since servers also enforce such a cap over single seconds.
    pub(super) fn book_start(&self) -> Duration {
        let Some(spacing) = self.spacing else { return Duration::ZERO };
        let (mut state, now) = (lock(&self.state), Instant::now());
        let start = state.next_start.map_or(now, |next| next.max(now));
        state.next_start = Some(start + spacing);
        start - now
    }
}

impl Slot<'_> {
    /// Releases the slot after a success. At the end of each round, the limit grows by half the
    /// number of rounds since the last 429, up to the ceiling.
    pub(super) fn answered(self) {
        let Limiter { slots, ceiling, state, .. } = self.limiter;
        let mut state = lock(state);
        state.answers_in_round += 1;
        if state.answers_in_round < state.limit {
            return;
        }
        state.answers_in_round = 0;
        state.clean_rounds += 1;
        let growth = (state.clean_rounds / 2).min(ceiling - state.limit);
        // Slots that were due to be retired are kept, in preference to adding new ones.
        let reprieved = growth.min(state.surplus);
        state.limit += growth;
        state.surplus -= reprieved;
        slots.add_permits(growth - reprieved);
    }

    /// Releases the slot after a 429, and lowers the limit to the number of other requests in flight
    /// (at least 1). Free slots are removed at once, and slots in use when they come back.
    pub(super) fn throttled(self) {
        let Limiter { slots, state, .. } = self.limiter;
        let mut state = lock(state);
        let in_flight = (state.limit + state.surplus).saturating_sub(slots.available_permits());
        let cut = state.limit - in_flight.saturating_sub(1).clamp(1, state.limit);
        state.limit -= cut;
        state.surplus += cut - slots.forget_permits(cut);
        (state.clean_rounds, state.answers_in_round) = (0, 0);
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        let mut state = lock(&self.limiter.state);
        if let Some(permit) = self.permit.take()
            && state.surplus > 0
        {
            state.surplus -= 1;
            permit.forget();
        }
    }
}

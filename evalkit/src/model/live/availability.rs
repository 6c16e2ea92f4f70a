//! Decides when a model is not worth asking again.

use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use evalkit_providers::{ErrorKind, ProviderError};
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::support::{Problem, lock};

/// A server that was never reached is probably not there, but may be starting.
const NEVER_REACHED: Duration = Duration::from_millis(1500);
/// One that did answer is given the time of a restart.
const OUTAGE: Duration = Duration::from_secs(30);
/// After this many failed requests in a row, the server is taken to be at fault and not the prompts.
const LOST_IN_A_ROW: u32 = 20;
/// A model that has answered before is halted only after this many 403s or 404s in a row.
const REFUSED_IN_A_ROW: u32 = 5;

/// What one model's requests have met with so far.
#[derive(Default)]
pub(super) struct Availability {
    history: Mutex<History>,
    halt: OnceLock<ProviderError>,
    on_halt: Notify,
}

#[derive(Default)]
struct History {
    answers: u64,
    was_reached: bool,
    /// When the first of the attempts that have failed since the last answer began.
    failing_since: Option<Instant>,
    lost_in_a_row: u32,
    refused_in_a_row: u32,
}

impl Availability {
    /// Why the model was halted, if it was.
    pub(super) fn halt(&self) -> Option<&ProviderError> {
        self.halt.get()
    }

    pub(super) fn answers(&self) -> u64 {
        lock(&self.history).answers
    }

    pub(super) fn note_answer(&self) {
        let mut history = lock(&self.history);
        *history =
            History { answers: history.answers + 1, was_reached: true, ..History::default() };
    }

    /// Notes a failed attempt, and halts the model if later requests would fail in the same way.
    /// `is_last` means that the request will not be retried.
    pub(super) fn note_failure(&self, error: &ProviderError, began: Instant, is_last: bool) {
        let mut history = lock(&self.history);
        history.was_reached |= error.kind() != ErrorKind::Unreachable;
        let mut outage = Duration::ZERO;
        if error.is_retryable() {
            outage = history.failing_since.get_or_insert(began).elapsed();
            history.lost_in_a_row += u32::from(is_last);
        }
        // Gateways and firewalls also answer 403 or 404 to a single prompt.
        let is_refusal =
            error.kind() != ErrorKind::Rejected && matches!(error.status(), Some(403 | 404));
        history.refused_in_a_row += u32::from(is_refusal);
        let may_be_the_prompt =
            is_refusal && history.answers > 0 && history.refused_in_a_row < REFUSED_IN_A_ROW;
        let hint = match error.kind() {
            ErrorKind::Unauthorized if !may_be_the_prompt => "check the key, and what it may use",
            ErrorKind::UnknownModel if !may_be_the_prompt => {
                "check the model's name and the base URL"
            }
            ErrorKind::Redirected => "set the base URL to the server's final address",
            ErrorKind::Incompatible if history.answers == 0 => {
                "check the provider's `protocol`, and turn off streaming and compression at the server"
            }
            ErrorKind::OutOfCredit => "add credit or wait for the quota, then use `--resume`",
            ErrorKind::Unreachable
                if !history.was_reached && (is_last || outage >= NEVER_REACHED) =>
            {
                "check that the server is running, and its base URL"
            }
            ErrorKind::Unreachable if is_last && outage >= OUTAGE => {
                "the server went away; once it is back, use `--resume`"
            }
            _ if history.lost_in_a_row >= LOST_IN_A_ROW && outage >= OUTAGE => {
                "the server keeps failing; once it has recovered, use `--resume`"
            }
            _ => return,
        };
        let message = Problem::new(error).hint(hint).to_string();
        self.halt.get_or_init(|| error.clone().with_message(message));
        self.on_halt.notify_waiters();
    }

    /// Sleeps, but no longer than the model stays in service.
    pub(super) async fn sleep(&self, duration: Duration) {
        let halted = self.on_halt.notified();
        if self.halt().is_none() {
            let _ = tokio::time::timeout(duration, halted).await;
        }
    }
}

//! Whether a failed request is sent again, and when.

use std::time::Duration;

use evalkit_providers::{ErrorKind, ProviderError};

const DEFAULT_RETRIES: u32 = 5;
/// By default, how many 429s a request may take for free while others are being answered.
const FREE_THROTTLES: u32 = 20;
const FIRST_DELAY: Duration = Duration::from_millis(500);
const LONGEST_DELAY: Duration = Duration::from_secs(8);
/// A server that asks for a longer wait is out of service as far as a test run goes.
pub(super) const LONGEST_HINT: Duration = Duration::from_secs(120);

/// The retries that one request has left.
#[derive(Clone, Copy)]
pub(super) struct RetryPolicy {
    retries: u32,
    free_throttles: u32,
    delay: Duration,
}

impl RetryPolicy {
    /// If the user set the number of retries, a 429 uses one up like any other failure.
    pub(super) fn new(retries: Option<u32>) -> Self {
        Self {
            retries: retries.unwrap_or(DEFAULT_RETRIES),
            free_throttles: if retries.is_some() { 0 } else { FREE_THROTTLES },
            delay: FIRST_DELAY,
        }
    }

    /// How long to wait before the next attempt; `None` to give up.
    pub(super) fn next_wait(
        &mut self,
        error: &ProviderError,
        others_succeed: bool,
    ) -> Option<Duration> {
        if !error.is_retryable() || error.retry_after().is_some_and(|hint| hint > LONGEST_HINT) {
            return None;
        }
        if error.kind() == ErrorKind::RateLimited && others_succeed && self.free_throttles > 0 {
            self.free_throttles -= 1;
        } else {
            self.retries = self.retries.checked_sub(1)?;
        }
        let delay = self.delay;
        self.delay = (delay * 2).min(LONGEST_DELAY);
        // Jitter keeps requests that failed together from returning together. It never cuts a hint short.
        let jitter = fastrand::f64() / 4.0;
        Some(match error.retry_after() {
            Some(hint) => hint + hint.min(LONGEST_DELAY).mul_f64(jitter),
            None => delay.mul_f64(1.0 - jitter),
        })
    }
}

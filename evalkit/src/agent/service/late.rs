//! Waits for the model requests that a service makes after it has answered, as a background task
//! does, so that they are scored with the turn that caused them.
//!
//! A live run cannot know whether any will come, so it waits until the service has been quiet for a
//! while. A replay waits only for those that were recorded.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::copy::Copy;
use crate::agent::TrialProxy;
use crate::context::{Context, Outlook};
use crate::support::{Problem, lock};

pub(super) const DEFAULT_LINGER: Duration = Duration::from_secs(1);

/// Multiplies the quiet time where a longer wait costs little: after a copy's first turn, after a
/// test's last, and in a replay for a recorded request that is still to come.
const LONG: u32 = 3;

/// A service that goes on asking would never let its trial end, and would spend without limit.
const MOST_LATE_REQUESTS: usize = 100;

pub(super) struct Lateness {
    /// How long the service must be quiet. It grows when a request comes nearly that late.
    quiet: Mutex<Duration>,
}

impl Lateness {
    pub(super) fn new(linger: Duration) -> Self {
        Self { quiet: Mutex::new(linger) }
    }

    /// When a test whose trials ended between `first` and `last` can expect no more requests.
    ///
    /// A replay waits too, since the service may have gained a background task since it was
    /// recorded. Its earlier trials have had time to show one, so its last gets less.
    pub(super) fn end_of_a_test(&self, first: Instant, last: Instant, is_live: bool) -> Instant {
        let quiet = *lock(&self.quiet);
        let after = |time: Instant, wait| time.checked_add(wait).unwrap_or(time);
        match is_live {
            true => after(last, quiet.saturating_mul(LONG)),
            false => after(first, quiet).max(after(last, quiet / 4)),
        }
    }

    /// A copy's first turn gets a long wait, which shows how late its requests come.
    pub(super) async fn outwait_a_turn(&self, cx: &Context, copy: &Copy) -> Result<(), Problem> {
        let quiet = lock(&self.quiet).saturating_mul(if copy.take_first_turn() { LONG } else { 1 });
        let _no_latency = PastTheReply::new(cx);
        self.outwait(cx, copy, quiet).await
    }

    /// In a replay, waits for the quiet time that a live turn has spent by now, so that background
    /// work which calls no model can finish.
    pub(super) async fn make_up_for_a_replay(&self, cx: &Context) {
        if cx.trial.backend.outlook() != Outlook::Live {
            let (_not_the_trial_s_time, quiet) = (cx.trial.backend.queue(), *lock(&self.quiet));
            tokio::time::sleep(quiet).await;
        }
    }

    /// A service may warm up just after it has begun to listen.
    pub(super) async fn outwait_a_start(&self, cx: &Context, copy: &Copy) -> Result<(), Problem> {
        let quiet = *lock(&self.quiet) / 2;
        self.outwait(cx, copy, quiet).await
    }

    /// Disconnects `copy` from `cx` once it has no more requests for it.
    async fn outwait(&self, cx: &Context, copy: &Copy, quiet: Duration) -> Result<(), Problem> {
        let backend = &cx.trial.backend;
        for _ in 0..=MOST_LATE_REQUESTS {
            let arrived = copy.switch.answered().await;
            if let Some(proxy) = TrialProxy::of(cx) {
                proxy.answered().await;
            }
            let patience = match backend.outlook() {
                Outlook::Live => quiet,
                Outlook::MoreRecorded if cx.fault().is_none() => {
                    DEFAULT_LINGER.max(*lock(&self.quiet)).saturating_mul(LONG)
                }
                Outlook::MoreRecorded | Outlook::Done => Duration::ZERO,
            };
            let (_not_the_trial_s_time, began) = (backend.queue(), Instant::now());
            if copy.switch.disconnect_if_quiet(arrived, patience).await {
                return Ok(());
            }
            let quiet = &mut *lock(&self.quiet);
            *quiet = (2 * began.elapsed()).max(*quiet);
        }
        Err(Problem::new(format!(
            "the service sent more than {MOST_LATE_REQUESTS} model requests after it had answered"
        ))
        .hint("turn off its periodic work while it is evaluated"))
    }
}

/// Keeps the trial's latency from growing, until it is dropped.
struct PastTheReply<'a>(&'a Context);

impl<'a> PastTheReply<'a> {
    fn new(cx: &'a Context) -> Self {
        cx.trial.backend.set_past_the_reply(true);
        Self(cx)
    }
}

impl Drop for PastTheReply<'_> {
    fn drop(&mut self) {
        self.0.trial.backend.set_past_the_reply(false);
    }
}

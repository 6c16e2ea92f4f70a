//! Caps what a run spends.

use std::sync::Mutex;

use tokio::sync::Notify;

use super::ledger::{Entry, Ledger, Totals};
use crate::support::{Problem, lock};

/// The fraction of the cap that is charged for an unanswered request whose price cannot be estimated.
const BLIND_GUESS: f64 = 0.1;

/// A request's cost is known only afterwards. So a request is sent only if the cap would still hold
/// when it, and every request in flight, costs as much as the most expensive one so far.
///
/// A run without a cap keeps count too, since its resume may have one.
pub(crate) struct Budget {
    cap: Option<f64>,
    account: Mutex<Account>,
    released: Notify,
}

struct Account {
    ledger: Ledger,
    /// The number of permits that requests hold now.
    permits: u32,
    /// How many of those permits are for requests that are not in the ledger yet.
    unsent: u32,
    /// An answer came without a cost, so the spend is no longer known.
    is_blind: bool,
}

/// Permission to send one request. If it is dropped after the request was sent, as on a timeout, the
/// request stays in the ledger as one that may have been billed.
pub(super) struct Permit<'a> {
    budget: &'a Budget,
    /// What the request may cost.
    estimate: Option<f64>,
    is_sent: bool,
    /// How it ended, if that is known.
    outcome: Option<Entry>,
}

impl Budget {
    pub(crate) fn new(cap: Option<f64>, ledger: Ledger) -> Self {
        let account = Account { ledger, permits: 0, unsent: 0, is_blind: false };
        Self { cap, account: Mutex::new(account), released: Notify::new() }
    }

    /// Waits until a request may be sent; `Err` says why none may.
    pub(super) async fn permit(&self, estimate: Option<f64>) -> Result<Permit<'_>, Problem> {
        loop {
            let released = self.released.notified();
            {
                let mut account = lock(&self.account);
                if self.cap.map_or(Ok(true), |cap| account.has_room(cap))? {
                    account.permits += 1;
                    account.unsent += 1;
                    return Ok(Permit { budget: self, estimate, is_sent: false, outcome: None });
                }
            }
            released.await;
        }
    }
}

impl Account {
    /// Whether one more request fits under `cap`. `Ok(false)` means that the caller should wait for a
    /// request in flight to end, and `Err` that waiting would not help.
    fn has_room(&self, cap: f64) -> Result<bool, Problem> {
        if self.is_blind {
            let what = "a reply came without token counts, so the budget cannot be kept";
            return Err(Problem::new(what).hint("start a new run without `--budget`"));
        }
        // The open requests are those in flight, and those that never got an answer.
        let Totals { paid, dearest, open, open_without_estimate, estimated } =
            *self.ledger.totals();
        let fits = match dearest {
            // The slack absorbs the rounding of a sum that meets the cap exactly.
            Some(dearest) => {
                paid + dearest * f64::from(open + self.unsent + 1) <= cap * (1.0 + 1e-9)
            }
            // Until an answer has shown what a request costs, they go one at a time.
            None => {
                let guessed = f64::from(open_without_estimate) * BLIND_GUESS * cap;
                self.permits == 0 && paid + estimated + guessed < cap
            }
        };
        if fits || self.permits > 0 {
            return Ok(fits);
        }
        let unanswered = match open {
            0 => String::new(),
            1 => ", counting a request that got no answer".to_owned(),
            _ => format!(", counting {open} requests that got no answer"),
        };
        Err(Problem::new(format!("the budget of ${cap} is spent{unanswered}"))
            .hint("go on with `--resume` and a larger `--budget`"))
    }
}

impl Permit<'_> {
    /// Enters the request in the ledger. It must not be sent if that fails.
    pub(super) fn send(&mut self) -> Result<(), Problem> {
        let mut account = lock(&self.budget.account);
        account.ledger.add(Entry::Sent { estimate: self.estimate })?;
        account.unsent -= 1;
        self.is_sent = true;
        Ok(())
    }

    /// The request was answered.
    pub(super) fn pay(mut self, cost: Option<f64>) {
        self.outcome = cost.map(|cost| Entry::Paid { cost, estimate: self.estimate });
        lock(&self.budget.account).is_blind |= cost.is_none();
    }

    /// The provider turned the request away, which costs nothing.
    pub(super) fn refund(mut self) {
        self.outcome = Some(Entry::Refused { estimate: self.estimate });
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        let mut account = lock(&self.budget.account);
        account.permits -= 1;
        account.unsent -= u32::from(!self.is_sent);
        if let Some(entry) = self.outcome {
            // Should the entry be lost, the request stays open, and no further one is sent.
            let _ = account.ledger.add(entry);
        }
        self.budget.released.notify_waiters();
    }
}

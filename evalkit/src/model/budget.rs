//! Caps what a run spends.

use std::sync::Mutex;

use tokio::sync::Notify;

use crate::support::{Problem, lock};

/// A call's cost is known only afterwards, so each is let through only if the budget would
/// still hold were it, and every call in flight, as dear as the dearest so far.
pub(crate) struct Budget {
    limit: f64,
    ledger: Mutex<Ledger>,
    settled: Notify,
}

struct Ledger {
    spent: f64,
    in_flight: u32,
    /// `None` until a call has been paid for; till then, calls go one at a time.
    dearest: Option<f64>,
    /// A call came back without a cost, so the spend is no longer known.
    blind: bool,
}

/// Leave to make one call. Dropping it unpaid means that the call gave no answer.
pub(super) struct Permit<'a>(&'a Budget);

impl Budget {
    /// A run that is resumed has `spent` something already, and knows what its `dearest` trial cost.
    pub(crate) fn new(limit: f64, spent: f64, dearest: f64) -> Self {
        let dearest = Some(dearest).filter(|cost| *cost > 0.0);
        let ledger = Ledger { spent, in_flight: 0, dearest, blind: false };
        Self { limit, ledger: Mutex::new(ledger), settled: Notify::new() }
    }

    /// Waits until a call may be made; `Err` says why none may.
    pub(super) async fn permit(&self) -> Result<Permit<'_>, Problem> {
        loop {
            let settled = self.settled.notified();
            {
                let mut ledger = lock(&self.ledger);
                if ledger.blind {
                    let what = "a reply came without token counts, so the budget cannot be kept";
                    return Err(Problem::new(what).hint("run without `--budget`"));
                }
                // The slack absorbs the rounding of a sum that meets the limit exactly.
                let fits = match ledger.dearest {
                    Some(dearest) => {
                        ledger.spent + dearest * f64::from(ledger.in_flight + 1)
                            <= self.limit * (1.0 + 1e-9)
                    }
                    None => ledger.in_flight == 0 && ledger.spent < self.limit,
                };
                if fits {
                    ledger.in_flight += 1;
                    return Ok(Permit(self));
                }
                if ledger.in_flight == 0 {
                    return Err(Problem::new(format!("the budget of ${} is spent", self.limit))
                        .hint("go on with `--resume` and a larger `--budget`"));
                }
            }
            settled.await;
        }
    }
}

impl Permit<'_> {
    pub(super) fn pay(self, cost: Option<f64>) {
        let mut ledger = lock(&self.0.ledger);
        match cost {
            Some(cost) => {
                ledger.spent += cost;
                ledger.dearest = Some(ledger.dearest.map_or(cost, |dearest| dearest.max(cost)));
            }
            None => ledger.blind = true,
        }
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        lock(&self.0.ledger).in_flight -= 1;
        self.0.settled.notify_waiters();
    }
}

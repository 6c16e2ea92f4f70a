//! Takes a trial's requests away from a thread that will never poll them again.
//!
//! A request holds a provider's slot and a share of the budget until its future is dropped. An
//! evaluation that blocks inside `join!` keeps that future on its stack for ever. So the future lives
//! in a shared cell, which the run can empty from any thread.

use std::future::poll_fn;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::task::{Poll, Waker};

use evalkit_providers::BoxFuture;

use crate::support::lock;

/// The futures that one trial is waiting for.
pub(super) struct Revocable<T> {
    cells: Mutex<Vec<Weak<Mutex<Cell<T>>>>>,
    is_closed: AtomicBool,
}

struct Cell<T> {
    /// `None` once it has been revoked.
    future: Option<BoxFuture<'static, T>>,
    waker: Waker,
}

impl<T> Revocable<T> {
    pub(super) fn new() -> Self {
        Self { cells: Mutex::default(), is_closed: AtomicBool::new(false) }
    }

    /// Awaits `future`. One that is revoked gives `None`, but only once the trial has ended: until
    /// then, its failure would take the place of the timeout as the trial's fault.
    pub(super) async fn run(&self, future: impl Future<Output = T> + Send + 'static) -> Option<T> {
        let cell = Cell { future: Some(Box::pin(future)), waker: Waker::noop().clone() };
        let cell = Arc::new(Mutex::new(cell));
        {
            let mut cells = lock(&self.cells);
            cells.retain(|cell| cell.strong_count() > 0);
            cells.push(Arc::downgrade(&cell));
        }
        poll_fn(|cx| {
            let mut cell = lock(&cell);
            if self.is_closed.load(Ordering::SeqCst) {
                return Poll::Ready(None);
            }
            cell.waker.clone_from(cx.waker());
            cell.future.as_mut().map_or(Poll::Pending, |future| future.as_mut().poll(cx).map(Some))
        })
        .await
    }

    /// Drops every future. Later ones run as usual.
    pub(super) fn revoke(&self) {
        let cells = Vec::from_iter(lock(&self.cells).iter().filter_map(Weak::upgrade));
        for cell in &cells {
            // A locked cell is being polled right now. It is skipped, because waiting for it could
            // block for ever.
            if let Ok(mut cell) = cell.try_lock() {
                cell.future = None;
                cell.waker.wake_by_ref();
            }
        }
    }

    /// Drops every future, and runs no more.
    pub(super) fn close(&self) {
        self.is_closed.store(true, Ordering::SeqCst);
        self.revoke();
    }
}

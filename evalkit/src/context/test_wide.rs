//! What the trials of one test with one model share with a service, which outlives each of them.

use std::sync::{Arc, Mutex, OnceLock};

use evalkit_providers::BoxFuture;

use super::Backend;
use crate::support::{Problem, lock};

/// In a recording, the row of the model calls that a service makes as it starts.
pub(crate) const START_UP: &str = "(start-up)";

type NewBackend = Box<dyn Fn() -> Arc<dyn Backend> + Send + Sync>;

#[derive(Default)]
pub(crate) struct TestWide {
    /// Makes the backend for one start of a service. It is unset outside a run.
    pub(crate) start_up: OnceLock<NewBackend>,
    closing: Mutex<Vec<BoxFuture<'static, Vec<Problem>>>>,
}

impl TestWide {
    /// Has `work` run after the test's last trial. Each problem that it gives fails the test.
    pub(crate) fn on_close(&self, work: impl Future<Output = Vec<Problem>> + Send + 'static) {
        lock(&self.closing).push(Box::pin(work));
    }

    pub(crate) fn take_closing(&self) -> Vec<BoxFuture<'static, Vec<Problem>>> {
        std::mem::take(&mut *lock(&self.closing))
    }
}

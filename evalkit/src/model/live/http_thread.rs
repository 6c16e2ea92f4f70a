//! The thread on which a provider's requests are written, sent and read.
//!
//! It runs none of the user's code, so a task of theirs that blocks cannot hold up another trial's
//! answer. It is also the cheapest place for this work. A trial's own thread wakes with cold caches,
//! while this one takes each step for all the requests that are ready before it takes the next step.

use std::{io, panic, thread};

use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;
use tokio::task::{self, JoinSet};

/// How many tasks run before the sockets are polled again. It is enough for a few steps of every
/// request at the usual concurrency.
const TASKS_PER_ROUND: u32 = 256;

pub(super) struct HttpThread {
    runtime: Handle,
    /// The thread ends when this is dropped.
    _alive: oneshot::Sender<()>,
}

impl HttpThread {
    pub(super) fn start() -> io::Result<Self> {
        let runtime = Builder::new_current_thread()
            .enable_all()
            // New requests come from other threads. By default they would be begun one at a time.
            .global_queue_interval(1)
            .event_interval(TASKS_PER_ROUND)
            .build()?;
        let (alive, dropped) = oneshot::channel();
        let started = Self { runtime: runtime.handle().clone(), _alive: alive };
        thread::Builder::new()
            .name("evalkit-http".into())
            .spawn(move || runtime.block_on(dropped))?;
        Ok(started)
    }

    /// Runs `exchange` on the thread. Dropping the future cancels it.
    pub(super) async fn run<T: Send + 'static>(
        &self,
        exchange: impl Future<Output = T> + Send + 'static,
    ) -> T {
        let exchange = async move {
            let outcome = exchange.await;
            // The trial that is woken may take this thread's core, so other answers are read first.
            task::yield_now().await;
            outcome
        };
        // Unlike a bare handle, a set aborts its task when it is dropped.
        let mut tasks = JoinSet::new();
        tasks.spawn_on(exchange, &self.runtime);
        let joined = tasks.join_next().await.expect("the set has a task");
        // The runtime lasts as long as `self`, so a task fails only by a panic.
        joined.unwrap_or_else(|error| panic::resume_unwind(error.into_panic()))
    }
}

#[cfg(test)]
mod tests {
    use std::future;
    use std::time::Duration;

    use tokio::time::timeout;

    use super::*;

    #[tokio::test]
    async fn an_exchange_that_is_no_longer_awaited_is_dropped() {
        let thread = HttpThread::start().unwrap();
        let (held, dropped) = oneshot::channel::<()>();
        let endless = thread.run(async move {
            let _held = held;
            future::pending::<()>().await;
        });
        assert!(timeout(Duration::from_millis(1), endless).await.is_err());
        assert!(timeout(Duration::from_secs(60), dropped).await.is_ok());
        assert_eq!(thread.run(async { "still running" }).await, "still running");
    }
}

//! Runs users' code under a time limit that holds even when the code blocks its thread.
//!
//! A tokio timer would starve with such code, so each trial in flight has a *lane*: a coroutine with
//! a thread of its own. The coroutine is evalkit's code, and what it calls *work* is the user's.
//!
//! 1. [`drive`] polls the coroutine on the lane's thread, until it calls [`Lane::run`].
//! 2. `run` leaves the work and its limit in the [`Exchange`], and suspends the coroutine.
//! 3. `drive` parks the coroutine there too, so that nothing of it is on the thread's stack, and
//!    polls the work to its end. Then it takes the coroutine back, and `run` returns the result.
//! 4. Meanwhile a watchdog looks at every lane each [`TICK`]. Past the limit, or after Ctrl-C, it
//!    notes an [`Abort`] and wakes the thread. Work that is merely waiting is dropped, and step 3
//!    goes on with the abort as the result.
//! 5. Work that blocks does not notice. After [`GRACE`] the watchdog raises the lane's generation
//!    and starts a new thread, which takes the parked coroutine and goes on from step 3.
//! 6. Should the old thread ever return, it finds another generation, and ends without a word.
//!
//! Nothing on an abandoned thread's stack is ever dropped, so its trial revokes the requests that it
//! had in flight.

use std::io;
use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::task::{self, Poll, Waker};
use std::thread;
use std::time::{Duration, Instant};

use tokio::runtime::Handle;

use crate::registry::LocalFuture;
use crate::support::clock::Clock;
use crate::support::{lock, unwind};

const TICK: Duration = Duration::from_millis(20);

/// How long cancelled code has to give its thread back.
const GRACE: Duration = Duration::from_millis(100);

/// The stack size of a main thread. Debug builds of deep futures overflow Rust's default of 2 MiB.
const STACK_BYTES: usize = 8 << 20;

/// Why a piece of code gave no result.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Abort {
    Panic(String),
    TimedOut,
    /// It timed out, and never gave its thread back.
    Blocked,
    Interrupted,
}

/// What a piece of code is allowed.
pub(super) struct Limit {
    clock: Arc<Clock>,
    time: Duration,
    deadline: Duration,
    interruptible: bool,
}

impl Limit {
    /// `time` more on `clock`. Cleaning up is not `interruptible`: it runs on after Ctrl-C.
    pub(super) fn new(clock: &Arc<Clock>, time: Duration, interruptible: bool) -> Self {
        let deadline = clock.elapsed().saturating_add(time);
        Self { clock: Arc::clone(clock), time, deadline, interruptible }
    }

    fn is_past(&self) -> bool {
        self.clock.elapsed() > self.deadline
    }
}

/// The lanes of a run, and their watchdog.
pub(super) struct Lanes {
    runtime: Handle,
    lanes: Mutex<Vec<Arc<Lane>>>,
    interrupted: AtomicBool,
}

type Coroutine = Pin<Box<dyn Future<Output = ()> + Send>>;
type Work = Box<dyn FnOnce() -> LocalFuture<'static, ()> + Send>;

/// One trial at a time.
#[derive(Default)]
pub(super) struct Lane(Mutex<Exchange>);

/// What a lane's coroutine, its thread and the watchdog tell each other.
#[derive(Default)]
struct Exchange {
    /// Counts the threads that the lane has abandoned.
    generation: u64,
    work: Option<Work>,
    limit: Option<Limit>,
    /// The coroutine, while its work runs.
    suspended: Option<Coroutine>,
    waker: Option<Waker>,
    /// When the work was last given its thread, until it gives it back.
    busy_since: Option<Instant>,
    abort: Option<(Abort, Instant)>,
}

impl Lane {
    /// Runs the future that `work` makes, on this lane's thread.
    pub(super) async fn run<T: Send + 'static>(
        &self,
        limit: Limit,
        work: impl FnOnce() -> LocalFuture<'static, T> + Send + 'static,
    ) -> Result<T, Abort> {
        let output = Arc::new(Mutex::new(None));
        let sink = Arc::clone(&output);
        let work: Work = Box::new(move || {
            Box::pin(async move {
                let value = work().await;
                *lock(&sink) = Some(value);
            })
        });
        {
            let mut exchange = lock(&self.0);
            (exchange.work, exchange.limit) = (Some(work), Some(limit));
            exchange.busy_since = None;
        }
        let mut handed_over = false;
        let suspend = |_: &mut task::Context<'_>| {
            if std::mem::replace(&mut handed_over, true) { Poll::Ready(()) } else { Poll::Pending }
        };
        std::future::poll_fn(suspend).await;

        let mut exchange = lock(&self.0);
        // Code that blocked past its limit and then returned has still timed out.
        let late = exchange.limit.take().is_some_and(|limit| limit.is_past());
        match (exchange.abort.take(), lock(&output).take()) {
            (None | Some((Abort::Interrupted, _)), Some(value)) if !late => Ok(value),
            (Some((abort, _)), None) => Err(abort),
            _ => Err(Abort::TimedOut),
        }
    }

    /// Polls `work` until it ends or is aborted.
    fn execute(&self, runtime: &Handle, generation: u64, work: Work) -> Result<(), Abort> {
        let polled = unwind::catch(|| {
            lock(&self.0).busy_since = Some(Instant::now());
            let mut work = pin!(work());
            runtime.block_on(std::future::poll_fn(|cx| {
                {
                    let mut exchange = lock(&self.0);
                    if exchange.generation != generation {
                        return Poll::Ready(());
                    }
                    // This is set even after an abort. The work is then dropped on this thread, and the
                    // watchdog must notice if one of its destructors blocks.
                    exchange.busy_since = Some(Instant::now());
                    if exchange.abort.is_some() {
                        return Poll::Ready(());
                    }
                    exchange.waker.get_or_insert_with(|| cx.waker().clone());
                }
                let poll = work.as_mut().poll(cx);
                let mut exchange = lock(&self.0);
                if exchange.generation == generation {
                    exchange.busy_since = None;
                }
                poll
            }));
        });
        polled.map_err(|panic| Abort::Panic(panic.to_string()))
    }
}

impl Lanes {
    /// Starts the watchdog, which ends when the result is dropped.
    pub(super) fn new(runtime: Handle) -> io::Result<Arc<Self>> {
        let interrupted = AtomicBool::new(false);
        let lanes = Arc::new(Self { runtime, lanes: Mutex::default(), interrupted });
        let watched = Arc::downgrade(&lanes);
        thread::Builder::new().name("evalkit-watchdog".into()).spawn(move || watch(&watched))?;
        Ok(lanes)
    }

    /// Starts a lane. Its coroutine must await nothing but [`Lane::run`].
    pub(super) fn spawn<F>(&self, coroutine: impl FnOnce(Arc<Lane>) -> F) -> io::Result<()>
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let lane = Arc::new(Lane::default());
        lock(&self.lanes).push(Arc::clone(&lane));
        let coroutine: Coroutine = Box::pin(coroutine(Arc::clone(&lane)));
        lock(&lane.0).suspended = Some(coroutine);
        self.give_thread(lane, 0)
    }

    /// Cancels all interruptible code, now and from now on.
    pub(super) fn interrupt(&self) {
        self.interrupted.store(true, Ordering::Relaxed);
    }

    fn give_thread(&self, lane: Arc<Lane>, generation: u64) -> io::Result<()> {
        let runtime = self.runtime.clone();
        let thread = thread::Builder::new().name("evalkit-trial".into()).stack_size(STACK_BYTES);
        thread.spawn(move || drive(&lane, &runtime, generation)).map(drop)
    }

    fn check(&self, lane: &Arc<Lane>) {
        let mut exchange = lock(&lane.0);
        let Some(limit) = exchange.limit.as_ref().filter(|_| exchange.suspended.is_some()) else {
            return;
        };
        let busy_for = exchange.busy_since.map(|since| since.elapsed()).unwrap_or_default();
        // Code that blocks while one of its calls is queued would hold its clock for ever.
        let is_stuck = busy_for > limit.time;
        // Only time inside the work counts as blocking. On a loaded machine, a thread that has been
        // woken may wait longer than the grace period for a core.
        let keeps_its_thread = busy_for > GRACE;
        let abort = match &exchange.abort {
            Some((_, since)) if keeps_its_thread && since.elapsed() > GRACE => {
                exchange.generation += 1;
                exchange.waker = None;
                // If the system has no thread to give, a later tick asks again.
                let _ = self.give_thread(Arc::clone(lane), exchange.generation);
                exchange.abort = exchange.abort.take().map(|(abort, _)| match abort {
                    Abort::TimedOut => (Abort::Blocked, Instant::now()),
                    other => (other, Instant::now()),
                });
                return;
            }
            None if is_stuck || limit.is_past() => Abort::TimedOut,
            None if limit.interruptible && self.interrupted.load(Ordering::Relaxed) => {
                Abort::Interrupted
            }
            _ => return,
        };
        exchange.abort = Some((abort, Instant::now()));
        if let Some(waker) = exchange.waker.take() {
            waker.wake();
        }
    }
}

fn watch(lanes: &Weak<Lanes>) {
    while let Some(lanes) = lanes.upgrade() {
        lock(&lanes.lanes).iter().for_each(|lane| lanes.check(lane));
        drop(lanes);
        thread::sleep(TICK);
    }
}

fn drive(lane: &Lane, runtime: &Handle, generation: u64) {
    // Users' values are also made and dropped between polls, and many need a runtime for that.
    let _inside = runtime.enter();
    let _exiting_is_no_pass = unwind::ExitGuard::new();
    let mut resumed = {
        let mut exchange = lock(&lane.0);
        if exchange.generation == generation { exchange.suspended.take() } else { None }
    };
    while let Some(mut coroutine) = resumed {
        if coroutine.as_mut().poll(&mut task::Context::from_waker(Waker::noop())).is_ready() {
            return;
        }
        let work = {
            let mut exchange = lock(&lane.0);
            exchange.suspended = Some(coroutine);
            exchange.work.take().expect("a lane is suspended only by `Lane::run`")
        };
        let outcome = lane.execute(runtime, generation, work);
        let mut exchange = lock(&lane.0);
        if exchange.generation != generation {
            return;
        }
        if let Err(panic) = outcome {
            exchange.abort.get_or_insert((panic, Instant::now()));
        }
        exchange.waker = None;
        resumed = exchange.suspended.take();
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;
    use std::sync::mpsc;
    use std::thread::ThreadId;

    use super::*;

    const SHORT: Duration = Duration::from_millis(30);
    const LONG: Duration = Duration::from_secs(60);

    /// Runs `coroutine` on a lane of its own, and gives what it returns.
    fn on_a_lane<T: Send + 'static, F: Future<Output = T> + Send + 'static>(
        coroutine: impl FnOnce(Arc<Lanes>, Arc<Lane>) -> F,
    ) -> T {
        let runtime = tokio::runtime::Builder::new_multi_thread().enable_time().build().unwrap();
        let lanes = Lanes::new(runtime.handle().clone()).unwrap();
        let (sender, result) = mpsc::channel();
        let spawned = lanes.spawn(|lane| {
            let future = coroutine(Arc::clone(&lanes), lane);
            async move { sender.send(future.await).unwrap() }
        });
        spawned.unwrap();
        result.recv_timeout(LONG).unwrap()
    }

    fn limit(time: Duration) -> Limit {
        Limit::new(&Arc::new(Clock::new()), time, true)
    }

    async fn thread_of(lane: &Lane) -> ThreadId {
        lane.run(limit(LONG), || Box::pin(async { thread::current().id() })).await.unwrap()
    }

    #[test]
    fn a_panic_is_a_result_and_the_lane_keeps_its_thread() {
        let (before, aborted, after) = on_a_lane(|_, lane| async move {
            let before = thread_of(&lane).await;
            let aborted = lane.run::<()>(limit(LONG), || Box::pin(async { panic!("boom") })).await;
            (before, aborted, thread_of(&lane).await)
        });
        assert!(matches!(aborted, Err(Abort::Panic(message)) if message.ends_with("boom")));
        assert_eq!(before, after);
    }

    #[test]
    fn work_that_waits_past_its_limit_times_out() {
        let aborted = on_a_lane(|_, lane| async move {
            lane.run::<()>(limit(SHORT), || Box::pin(pending())).await
        });
        assert_eq!(aborted, Err(Abort::TimedOut));
    }

    #[test]
    fn a_blocked_thread_is_abandoned_and_its_late_result_reaches_nobody() {
        let (before, aborted, after, next) = on_a_lane(|_, lane| async move {
            let (release, blocked) = mpsc::channel::<()>();
            let (alive, ended) = mpsc::channel::<()>();
            let before = thread_of(&lane).await;
            let block = async move {
                let _alive = alive;
                blocked.recv().is_err()
            };
            // On a held clock, the limit cannot pass before the work has begun.
            let clock = Arc::new(Clock::new());
            clock.hold(true);
            let aborted = lane.run(Limit::new(&clock, SHORT, true), || Box::pin(block)).await;
            let after = thread_of(&lane).await;
            let outlast = async move {
                drop(release);
                ended.recv().unwrap_err();
                "its own"
            };
            (before, aborted, after, lane.run(limit(LONG), || Box::pin(outlast)).await)
        });
        assert_eq!((aborted, next), (Err(Abort::Blocked), Ok("its own")));
        assert_ne!(before, after);
    }

    #[test]
    fn a_thread_that_has_had_no_core_since_the_abort_is_not_taken_for_a_blocked_one() {
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        let lane = Arc::new(Lane(Mutex::new(Exchange {
            limit: Some(limit(SHORT)),
            suspended: Some(Box::pin(async {})),
            abort: Some((Abort::TimedOut, Instant::now() - GRACE * 2)),
            ..Exchange::default()
        })));
        Lanes::new(runtime.handle().clone()).unwrap().check(&lane);
        let exchange = lock(&lane.0);
        assert_eq!(exchange.generation, 0);
        assert!(matches!(exchange.abort, Some((Abort::TimedOut, _))));
    }

    #[test]
    fn a_thread_is_abandoned_when_the_destructor_of_cancelled_work_blocks() {
        struct Stubborn(mpsc::Receiver<()>);
        impl Drop for Stubborn {
            fn drop(&mut self) {
                let _ = self.0.recv();
            }
        }
        let aborted = on_a_lane(|_, lane| async move {
            let (_release, blocked) = mpsc::channel();
            let stubborn = Stubborn(blocked);
            let wait = async move {
                let _held = stubborn;
                pending::<()>().await
            };
            lane.run(limit(SHORT), || Box::pin(wait)).await
        });
        assert_eq!(aborted, Err(Abort::Blocked));
    }

    #[test]
    fn work_that_blocks_past_its_limit_and_then_returns_has_timed_out() {
        let aborted = on_a_lane(|_, lane| async move {
            lane.run(limit(SHORT), || Box::pin(async { thread::sleep(SHORT + TICK / 4) })).await
        });
        assert!(matches!(aborted, Err(Abort::TimedOut | Abort::Blocked)));
    }

    #[test]
    fn time_on_a_held_clock_does_not_count_unless_the_thread_is_blocked() {
        let results = on_a_lane(|_, lane| async move {
            let clock = Arc::new(Clock::new());
            clock.hold(true);
            let held = || Limit::new(&clock, SHORT * 5, true);
            let waited = lane.run(held(), || Box::pin(tokio::time::sleep(SHORT * 10))).await;
            let (_release, blocked) = mpsc::channel::<()>();
            let block = async move { blocked.recv().unwrap_or_default() };
            (waited, lane.run(held(), || Box::pin(block)).await)
        });
        assert_eq!(results, (Ok(()), Err(Abort::Blocked)));
    }

    #[test]
    fn an_interrupt_cancels_a_trial_and_lets_cleaning_up_run() {
        let results = on_a_lane(|lanes, lane| async move {
            lanes.interrupt();
            let trial = lane.run::<()>(limit(LONG), || Box::pin(pending())).await;
            let cleaning = Limit::new(&Arc::new(Clock::new()), LONG, false);
            (trial, lane.run(cleaning, || Box::pin(tokio::time::sleep(TICK * 3))).await)
        });
        assert_eq!(results, (Err(Abort::Interrupted), Ok(())));
    }
}

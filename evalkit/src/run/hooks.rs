//! Runs hooks, and keeps what `#[before_all]` made until its suite's last test has ended.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use super::lanes::{Abort, Lane, Limit};
use crate::context::Context;
use crate::registry::{Case, Hook, Inputs, State, When};
use crate::support::clock::Clock;
use crate::support::text;
use crate::support::{Problem, lock};
use crate::trace::milliseconds;

/// Starting a server may take longer than a trial is allowed.
const LEAST_SUITE_TIME: Duration = Duration::from_secs(10);

/// What a function's parameters are taken from, owned so that it can outlive a blocked thread.
#[derive(Clone, Default)]
pub(super) struct Arguments {
    pub(super) cx: Option<Context>,
    pub(super) case: Option<Arc<Case>>,
    pub(super) states: Vec<State>,
}

impl Arguments {
    pub(super) fn inputs(&self) -> Inputs<'_> {
        Inputs { cx: self.cx.as_ref(), case: self.case.as_deref(), states: &self.states }
    }
}

/// Runs `hook` for at most `time` more on `clock`. `Err` is the reason of a `setup` fault.
pub(super) async fn run(
    lane: &Lane,
    hook: &'static Hook,
    arguments: Arguments,
    clock: &Arc<Clock>,
    time: Duration,
) -> Result<Option<State>, Problem> {
    let interruptible = matches!(hook.when, When::BeforeAll | When::BeforeEach);
    let limit = Limit::new(clock, time, interruptible);
    let outcome = lane.run(limit, move || {
        Box::pin(
            async move { (hook.body)(arguments.inputs()).await.map_err(|error| error.reason()) },
        )
    });
    let failure = match outcome.await {
        Ok(Ok(state)) => return Ok(state),
        Ok(Err(reason)) => format!("failed: {reason}"),
        Err(abort) => describe(abort, time),
    };
    let attribute = match hook.when {
        When::BeforeAll => "before_all",
        When::BeforeEach => "before_each",
        When::AfterEach => "after_each",
        When::AfterAll => "after_all",
    };
    Err(format!("the {attribute} hook `{}` {failure}", hook.name).into())
}

/// What became of code that was allowed `time`.
pub(super) fn describe(abort: Abort, time: Duration) -> String {
    match abort {
        Abort::Panic(message) => message,
        Abort::TimedOut | Abort::Blocked => {
            format!("timed out after {}", text::duration(milliseconds(time)))
        }
        Abort::Interrupted => "was interrupted".to_owned(),
    }
}

/// A module with a `#[before_all]` or an `#[after_all]`.
pub(super) struct Scope {
    hooks: Vec<&'static Hook>,
    /// Its selected tests, by their place in the plan.
    pub(super) tests: Vec<usize>,
    ended_tests: AtomicUsize,
    claimed: AtomicBool,
    opened: OnceLock<Opened>,
}

struct Opened {
    /// Those of the enclosing scopes, and then its own.
    states: Mutex<Vec<State>>,
    failure: Option<Problem>,
}

impl Scope {
    pub(super) fn new(hooks: Vec<&'static Hook>, tests: Vec<usize>) -> Self {
        let (ended_tests, claimed) = (AtomicUsize::new(0), AtomicBool::new(false));
        Self { hooks, tests, ended_tests, claimed, opened: OnceLock::new() }
    }

    /// The states for a trial. The first to ask runs the hooks, and the others wait for it.
    pub(super) async fn open(
        &self,
        lane: &Lane,
        mut states: Vec<State>,
        timeout: Duration,
    ) -> Result<Vec<State>, Problem> {
        if !self.claimed.swap(true, Ordering::Relaxed) {
            let mut failure = None;
            for hook in self.hooks.iter().filter(|hook| hook.when == When::BeforeAll) {
                match run_for_suite(lane, hook, &states, timeout).await {
                    Ok(state) => states.extend(state),
                    Err(reason) => {
                        failure = Some(reason);
                        break;
                    }
                }
            }
            self.opened.get_or_init(|| Opened { states: Mutex::new(states), failure });
        }
        let opened = self.opened.wait();
        opened.failure.clone().map_or_else(|| Ok(lock(&opened.states).clone()), Err)
    }

    /// Notes that one of its tests has ended, and says whether that was the last.
    pub(super) fn end_test(&self) -> bool {
        self.ended_tests.fetch_add(1, Ordering::AcqRel) + 1 == self.tests.len()
    }

    /// Runs `#[after_all]` and drops the states, unless no trial ran. Gives what failed.
    pub(super) async fn close(&self, lane: &Lane, timeout: Duration) -> Vec<Problem> {
        let Some(opened) = self.opened.get() else { return Vec::new() };
        let states = std::mem::take(&mut *lock(&opened.states));
        let mut failures = Vec::new();
        for hook in self.hooks.iter().filter(|hook| hook.when == When::AfterAll) {
            failures.extend(run_for_suite(lane, hook, &states, timeout).await.err());
        }
        // A state's `Drop` is the user's code too.
        let time = timeout.max(LEAST_SUITE_TIME);
        let dropped = lane.run(Limit::new(&Arc::new(Clock::new()), time, false), move || {
            drop(states);
            Box::pin(async {})
        });
        if let Err(abort) = dropped.await {
            failures.push(format!("dropping the suite's state {}", describe(abort, time)).into());
        }
        // If `#[before_all]` failed, the cleanup is likely to fail for lack of its state. Only the
        // first failure is worth reporting.
        if opened.failure.is_some() { Vec::new() } else { failures }
    }
}

async fn run_for_suite(
    lane: &Lane,
    hook: &'static Hook,
    states: &[State],
    timeout: Duration,
) -> Result<Option<State>, Problem> {
    let arguments = Arguments { states: states.to_vec(), ..Arguments::default() };
    run(lane, hook, arguments, &Arc::new(Clock::new()), timeout.max(LEAST_SUITE_TIME)).await
}

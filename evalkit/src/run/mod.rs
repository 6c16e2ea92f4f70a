//! Plans, schedules and executes trials. It stores what happened, and never prints.

mod backend;
mod budget;
mod cases;
mod cast;
mod catalog;
mod clock;
mod each_call;
mod feed;
mod filter;
mod hooks;
mod lanes;
mod options;
mod outcome;
mod plan;
pub(crate) mod resume;
mod trial;
mod trial_record;

use std::fmt::Display;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use tokio::runtime::Handle;

pub(crate) use catalog::Test;
pub(crate) use filter::Rows;
pub(crate) use options::{Refusal, RunOptions};
pub(crate) use plan::Plan;

use crate::model::config::Config;
use crate::registry::State;
use crate::results::record::{EndRecord, ProblemRecord, Record, TestRecord};
use crate::results::store::{RunWriter, Store, StoredRun};
use crate::score::Fault;
use crate::support::{lock, unwind};
use budget::Budget;
use cast::Cast;
use feed::{Feed, Task};
use hooks::Scope;
use lanes::{Lane, Lanes};
use plan::PlannedTest;

/// A run in progress. Clones are handles on the same run.
#[derive(Clone)]
pub(crate) struct Run(Arc<Shared>);

struct Shared {
    cast: Cast,
    config: Config,
    tests: Vec<Arc<PlannedTest>>,
    scopes: Vec<Scope>,
    budget: Option<Budget>,
    /// What was stored before a resume.
    resumed: Option<StoredRun>,
    writer: RunWriter,
    lanes: Arc<Lanes>,
    /// The trials that are stored.
    done: AtomicU64,
    stopped: AtomicBool,
    /// Why the run could not go on.
    failure: OnceLock<String>,
    ended: (Mutex<()>, Condvar),
}

impl Run {
    /// Stores the plan and starts on its trials, leaving out those that `resumed` has finished.
    pub(crate) fn start(
        plan: Plan,
        store: &Store,
        resumed: Option<StoredRun>,
        budget: Option<f64>,
        runtime: &Handle,
    ) -> Result<Self, Refusal> {
        let writer = store.create(&plan.header)?;
        for record in plan.records() {
            write(&writer, Record::Test(record)).map_err(Refusal::plain)?;
        }
        let no_thread = |error| {
            Refusal::new(format!("cannot start a thread: {error}"), "lower `--concurrency`")
        };
        let run = Arc::new(Shared {
            budget: budget.map(|limit| Budget::new(limit, resumed.as_ref())),
            cast: plan.cast,
            config: plan.config,
            tests: plan.tests,
            scopes: plan.scopes,
            resumed,
            writer,
            lanes: Lanes::new(runtime.clone()).map_err(no_thread)?,
            done: AtomicU64::new(0),
            stopped: AtomicBool::new(false),
            failure: OnceLock::new(),
            ended: Default::default(),
        });
        let feed = Arc::new(Mutex::new(feed::feed(&run)));
        // No trial starts unless every lane does.
        let gate = lock(&feed);
        for _ in 0..run.total().clamp(1, run.cast.concurrency as u64) {
            let spawned = run.lanes.spawn(|lane| work(Arc::clone(&run), Arc::clone(&feed), lane));
            spawned
                .inspect_err(|_| run.stopped.store(true, Ordering::Relaxed))
                .map_err(no_thread)?;
        }
        drop(gate);
        Ok(Self(run))
    }

    /// Waits at most `patience` for the test at `index` of the plan, and says whether it has ended.
    pub(crate) fn wait_for(&self, index: usize, patience: Duration) -> bool {
        let (mutex, ended) = &self.0.ended;
        let goes_on = |(): &mut ()| self.0.tests[index].awaited.load(Ordering::Acquire) > 0;
        let waited = ended.wait_timeout_while(lock(mutex), patience, goes_on);
        !waited.unwrap_or_else(PoisonError::into_inner).1.timed_out()
    }

    /// The trials that are stored, and those that are planned.
    pub(crate) fn progress(&self) -> (u64, u64) {
        (self.0.done.load(Ordering::Relaxed), self.0.total())
    }

    /// Starts no more trials. Those in flight may end.
    pub(crate) fn stop(&self) {
        self.0.stopped.store(true, Ordering::Relaxed);
    }

    /// Cancels the trials in flight too. Their `after_*` hooks still run.
    pub(crate) fn interrupt(&self) {
        self.stop();
        self.0.lanes.interrupt();
    }

    pub(crate) fn is_stopped(&self) -> bool {
        self.0.is_stopped()
    }

    /// Why the run could not go on, such as a full disk.
    pub(crate) fn failure(&self) -> Option<&str> {
        self.0.failure.get().map(String::as_str)
    }

    /// Adds a record to the run; if that fails, so does the run.
    pub(crate) fn store(&self, record: Record<'_>) {
        self.0.store(record);
    }

    pub(crate) fn writer(&self) -> &RunWriter {
        &self.0.writer
    }
}

impl Shared {
    fn total(&self) -> u64 {
        self.tests.iter().map(|test| test.record.trials()).fold(0, u64::saturating_add)
    }

    fn is_stopped(&self) -> bool {
        self.stopped.load(Ordering::Relaxed)
    }

    /// Ends the run: it would pay for work that it cannot keep.
    fn fail(&self, why: impl Display) {
        self.failure.get_or_init(|| why.to_string());
        self.stopped.store(true, Ordering::Relaxed);
        self.lanes.interrupt();
    }

    fn store(&self, record: Record<'_>) {
        if let Err(why) = write(&self.writer, record) {
            self.fail(why);
        }
    }

    fn problem(&self, test: &str, model: Option<&str>, fault: Fault, reason: String) {
        let (test, model) = (test.to_owned(), model.map(str::to_owned));
        self.store(Record::Problem(&ProblemRecord { test, model, fault, reason }));
    }

    /// Fails the test for a mistake in its own code, such as expecting a tool that is not on offer,
    /// which no gate may absorb. It is stored before its trial, so that no crash can lose it.
    fn mistake(&self, test: &PlannedTest, reason: &str) {
        let store = || self.problem(&test.record.name, None, Fault::Error, reason.to_owned());
        test.first_mistake.call_once(store);
    }

    /// The states of the suites around `test`, made if it is the first to ask.
    async fn open_scopes(&self, test: &PlannedTest, lane: &Lane) -> Result<Vec<State>, String> {
        let mut states = Vec::new();
        for scope in &test.scopes {
            states = self.scopes[*scope].open(lane, states, test.timeout).await?;
        }
        Ok(states)
    }

    /// A resume clears a failed or unfinished `after_all`, so it must run that again even if no
    /// trial is left.
    async fn reopen_scopes(&self, test: &PlannedTest, lane: &Lane) -> Result<(), String> {
        let mut earlier = self.resumed.iter().flat_map(|before| before.problems(&test.record.name));
        let owed = earlier.find(|problem| problem.fault == Fault::Setup);
        match owed.filter(|_| !test.scopes.is_empty()) {
            None => Ok(()),
            Some(problem) if self.is_stopped() => Err(problem.reason),
            Some(_) => self.open_scopes(test, lane).await.map(drop),
        }
    }

    /// What follows a test's last trial.
    async fn end(&self, test: &PlannedTest, lane: &Lane) {
        let TestRecord { name, cases, selected, .. } = &test.record;
        if let Err(reason) = self.reopen_scopes(test, lane).await {
            self.problem(name, None, Fault::Setup, reason);
        }
        for column in &test.columns {
            let model = Some(column.agent.name.as_str());
            if let Some(halt) = column.halt.get() {
                self.problem(name, model, halt.fault, halt.to_string());
            }
            let saw_everything = selected == cases
                && self.resumed.is_none()
                && !self.is_stopped()
                && !column.has_gaps.load(Ordering::Relaxed);
            if let Some(Err(error)) = column.recording.as_ref().map(|it| it.finish(saw_everything))
            {
                self.problem(name, model, Fault::Setup, error.to_string());
            }
        }
        for scope in test.scopes.iter().rev().map(|scope| &self.scopes[*scope]) {
            if scope.end_test() {
                let failures = scope.close(lane, test.timeout).await;
                for served in scope.tests.iter().map(|served| &self.tests[*served]) {
                    for failure in &failures {
                        self.problem(&served.record.name, None, Fault::Setup, failure.clone());
                    }
                    self.stop_awaiting(served);
                }
            }
        }
        self.stop_awaiting(test);
    }

    fn stop_awaiting(&self, test: &PlannedTest) {
        let _no_waiter_misses_it = lock(&self.ended.0);
        if test.record.awaits_end && test.awaited.load(Ordering::Acquire) == 1 {
            self.store(Record::End(&EndRecord { test: test.record.name.clone() }));
        }
        let _ =
            test.awaited.fetch_update(Ordering::AcqRel, Ordering::Acquire, |n| n.checked_sub(1));
        self.ended.1.notify_all();
    }
}

/// Appends `record`; `Err` is the message for the user.
fn write(writer: &RunWriter, record: Record<'_>) -> Result<(), String> {
    let unwritable = |error| format!("{}: cannot store the run: {error}", writer.path().display());
    writer.write(record).map_err(unwritable)
}

async fn work(run: Arc<Shared>, feed: Arc<Mutex<Feed>>, lane: Arc<Lane>) {
    // A lane that died unnoticed would leave its test waiting for ever.
    if let Err(panic) = unwind::catch_async(take_tasks(&run, &feed, &lane)).await {
        run.fail(format!("evalkit {panic}"));
        for test in &run.tests {
            test.awaited.store(0, Ordering::Release);
        }
    }
}

async fn take_tasks(run: &Arc<Shared>, feed: &Mutex<Feed>, lane: &Lane) {
    loop {
        let task = lock(feed).next();
        let test = match task {
            None => return,
            Some(Task::End(test)) => test,
            Some(Task::Trial(job)) => {
                let test = Arc::clone(&job.test);
                trial::run(run, lane, job).await;
                test
            }
        };
        if test.holds.fetch_sub(1, Ordering::AcqRel) == 1 {
            run.end(&test, lane).await;
        }
    }
}

//! Plans, schedules and executes trials. It stores what happened, and never prints.
//!
//! A [`Plan`] checks everything before any request. A [`Run`] then starts some lanes, and each takes
//! jobs from one feed until none is left.

mod admission;
mod audit;
mod cases;
mod catalog;
mod each_call;
mod expected_calls;
mod explain;
mod feed;
mod filter;
mod hooks;
mod labels;
mod lanes;
mod models;
mod options;
mod outcome;
mod pace;
mod plan;
mod planner;
mod proxied;
mod recorded;
pub(crate) mod resume;
mod services;
mod settle;
mod shuffle;
mod stress;
mod tool_names;
mod trial;
mod trial_record;
mod variants;
mod worker;

use std::fmt::Display;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use tokio::runtime::Handle;

#[cfg(feature = "cli")]
pub(crate) use catalog::Code;
pub(crate) use catalog::Test;
pub(crate) use filter::Rows;
pub(crate) use options::{Refusal, RunOptions};
pub(crate) use plan::Plan;
pub(crate) use variants::FlaggedVariants;

use crate::model::{Budget, Ledger, RunWide};
use crate::results::record::ProblemRecord;
use crate::results::store::{Record, RunWriter, Store, StoredRun};
use crate::score::Fault;
use crate::support::{Problem, lock};
use hooks::Scope;
use lanes::Lanes;
use pace::Pace;
use plan::PlannedTest;

/// A run in progress. Clones are handles on the same run.
#[derive(Clone)]
pub(crate) struct Run(Arc<Shared>);

struct Shared {
    models: Arc<RunWide>,
    tests: Vec<Arc<PlannedTest>>,
    scopes: Vec<Scope>,
    /// What was stored before a resume.
    resumed: Option<StoredRun>,
    is_a_shard: bool,
    writer: RunWriter,
    to_explain: Option<explain::Choice>,
    audit: Option<audit::Audit>,
    lanes: Arc<Lanes>,
    /// The trials that are stored.
    done: AtomicU64,
    stopped: AtomicBool,
    /// Why the run could not go on.
    failure: OnceLock<Problem>,
    ended: (Mutex<()>, Condvar),
}

impl Run {
    /// Stores the plan and starts on its trials. Those of a `resumed` run are all played again.
    pub(crate) fn start(
        mut plan: Plan,
        store: &Store,
        resumed: Option<StoredRun>,
        budget: Option<f64>,
        runtime: &Handle,
    ) -> Result<Self, Problem> {
        let writer = store.create(&plan.header)?;
        for record in plan.records() {
            write(&writer, Record::Test(record))?;
        }
        plan.keep_answers_in(&store.answers_folder(&plan.header.id))?;
        let no_thread = |error| {
            Problem::new(format!("cannot start a thread: {error}")).hint("lower `--concurrency`")
        };
        let earlier =
            resumed.as_ref().map_or((0.0, 0.0), |before| (before.spent(), before.dearest_trial()));
        let has_prices = plan.models.live().any(|(_, model)| model.is_priced());
        let ledger = has_prices.then(|| Ledger::open(&store.ledger_file(&plan.header.id), earlier));
        let budget = ledger.transpose()?.map(|ledger| Budget::new(budget, ledger));
        let trials = plan.records().map(|test| test.trials()).fold(0, u64::saturating_add);
        let Plan { header, models, config, mut tests, scopes, explain, .. } = plan;
        let lanes = trials.clamp(1, models.concurrency as u64) as usize;
        for test in &mut tests {
            test.pace = Pace::new(&test.record, header.mode, lanes);
        }
        let audit = header.flags.audit.then(|| audit::Audit::new(&header, &tests, lanes));
        let run = Arc::new(Shared {
            models: Arc::new(RunWide {
                judge: models.judge,
                user: models.user,
                budget,
                config,
                was_asked: AtomicBool::new(false),
            }),
            tests: tests.into_iter().map(Arc::new).collect(),
            scopes,
            resumed,
            is_a_shard: header.flags.shard.is_some(),
            writer,
            to_explain: explain.map(|most| explain::Choice::new(most, lanes)),
            audit,
            lanes: Lanes::new(runtime.clone()).map_err(no_thread)?,
            done: AtomicU64::new(0),
            stopped: AtomicBool::new(false),
            failure: OnceLock::new(),
            ended: Default::default(),
        });
        run.prepare_for_services();
        let feed = Arc::new(Mutex::new(feed::feed(&run)));
        // No trial starts unless every lane does.
        let gate = lock(&feed);
        for _ in 0..lanes {
            let spawned =
                run.lanes.spawn(|lane| worker::work(Arc::clone(&run), Arc::clone(&feed), lane));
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

    /// The trials that are stored, and those that are planned. An audit's count too.
    pub(crate) fn progress(&self) -> (u64, u64) {
        let (tried, to_try) = self.0.audit.as_ref().map_or((0, 0), audit::Audit::progress);
        (self.0.done.load(Ordering::Relaxed) + tried, self.0.total().saturating_add(to_try))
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

    /// Whether the run has had trials, and none of them has put a request to evalkit.
    pub(crate) fn saw_no_request(&self) -> bool {
        let Shared { resumed, models, done, .. } = &*self.0;
        resumed.is_none()
            && done.load(Ordering::Relaxed) > 0
            && !models.was_asked.load(Ordering::Relaxed)
    }

    /// Why the run could not go on, such as a full disk.
    pub(crate) fn failure(&self) -> Option<&Problem> {
        self.0.failure.get()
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
        let trials = |test: &Arc<PlannedTest>| match &test.pace {
            Some(pace) if pace.settling().has_ended() => pace.begun.load(Ordering::Relaxed),
            _ => test.record.trials(),
        };
        self.tests.iter().map(trials).fold(0, u64::saturating_add)
    }

    fn is_stopped(&self) -> bool {
        self.stopped.load(Ordering::Relaxed)
    }

    /// Stops the run and cancels its trials, since it would otherwise pay for work that it cannot
    /// store.
    fn fail(&self, why: Problem) {
        self.failure.get_or_init(|| why);
        self.stopped.store(true, Ordering::Relaxed);
        self.lanes.interrupt();
    }

    fn store(&self, record: Record<'_>) {
        if let Err(why) = write(&self.writer, record) {
            self.fail(why);
        }
    }

    fn problem(&self, test: &str, model: Option<&str>, fault: Fault, reason: impl Display) {
        let (test, model, reason) = (test.to_owned(), model.map(str::to_owned), reason.to_string());
        self.store(Record::Problem(&ProblemRecord {
            test,
            model,
            fault,
            reason,
            unless_offered: None,
        }));
    }
}

fn write(writer: &RunWriter, record: Record<'_>) -> Result<(), Problem> {
    let unwritable = |error| Problem::new(format!("cannot store the run: {error}"));
    writer.write(record).map_err(|error| unwritable(error).in_file(writer.path()))
}

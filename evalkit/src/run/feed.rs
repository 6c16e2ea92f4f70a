//! The trials of a run, made one at a time as lanes ask for them.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use serde_json::{Value, json};
use tokio::sync::watch;

use super::Shared;
use super::plan::{Column, PlannedTest};
use crate::context::ToolExchange;
use crate::model::Precedent;
use crate::model::recording::TrialRow;
use crate::registry::Case;
use crate::score::Fault;

/// One trial to run.
pub(super) struct Job {
    pub(super) test: Arc<PlannedTest>,
    pub(super) case: Option<Arc<Case>>,
    column: Arc<Column>,
    pub(super) repeat: u32,
    /// Jobs are numbered in the order of the feed.
    pub(super) number: usize,
    /// Where its case comes among the test's.
    pub(super) place: u64,
    /// The results of its real tools once it has ended, or for a stress those of the trial that the
    /// stress is laid over.
    pub(super) precedent: Precedent,
    /// Fills `precedent`, unless it is a stress.
    pub(super) results: Option<watch::Sender<Option<Vec<ToolExchange>>>>,
}

impl Job {
    pub(super) fn row(&self) -> Option<&str> {
        self.case.as_ref().map(|case| case.id.as_str())
    }

    /// The words of its case, which no mask covers.
    pub(super) fn row_words(&self) -> TrialRow {
        let case = self.case.clone();
        TrialRow::new(move || match case.as_deref() {
            None => Value::Null,
            Some(case) => {
                case.trace().map_or_else(|| Value::clone(&case.fields), |logged| json!(logged))
            }
        })
    }

    /// The model under test.
    pub(super) fn model(&self) -> &str {
        &self.column().source.agent.name
    }

    pub(super) fn column(&self) -> &Column {
        &self.column
    }

    /// The same trial, to be run once more.
    pub(super) fn again(&self) -> Self {
        let (test, case, column) =
            (Arc::clone(&self.test), self.case.clone(), Arc::clone(&self.column));
        Self { test, case, column, precedent: self.precedent.clone(), results: None, ..*self }
    }

    /// The same trial in a column that the plan does not have.
    pub(super) fn under(&self, column: Column) -> Self {
        Self { column: Arc::new(column), ..self.again() }
    }
}

/// What a lane does next. After either task, the lane decrements the test's `holds`.
pub(super) enum Task {
    Trial(Job),
    /// The test has no more trials.
    End(Arc<PlannedTest>),
}

pub(super) type Feed = Box<dyn Iterator<Item = Task> + Send>;

/// Every test's trials and then its end, in order. Once the run is stopped, only the ends.
pub(super) fn feed(run: &Arc<Shared>) -> Feed {
    let run = Arc::clone(run);
    let tasks = run.tests.clone().into_iter().flat_map(move |test| {
        let going = Arc::clone(&run);
        let trials = trials(&run, &test).take_while(move |_| !going.is_stopped()).map(|job| {
            job.test.holds.fetch_add(1, Ordering::Relaxed);
            Task::Trial(job)
        });
        trials.chain([Task::End(test)])
    });
    Box::new(tasks.enumerate().map(|(number, task)| match task {
        Task::Trial(job) => Task::Trial(Job { number, ..job }),
        end => end,
    }))
}

fn trials(run: &Arc<Shared>, test: &Arc<PlannedTest>) -> impl Iterator<Item = Job> + use<> {
    let planned = Arc::clone(test);
    let (reporter, name) = (Arc::clone(run), test.record.name.clone());
    let cases = match test.pace {
        Some(_) => test.cases.shuffled(test.record.selected),
        None => Box::new(test.cases.selected()),
    };
    let cases = cases.map_while(move |case| {
        case.map_err(|why| reporter.problem(&name, None, Fault::Setup, why)).ok()
    });
    let (waiting, paced) = (Arc::clone(run), Arc::clone(test));
    let cases = cases.zip(0..).take_while(move |(_, place)| {
        paced.pace.as_ref().is_none_or(|pace| pace.wait_for_turn(*place, &waiting))
    });
    let jobs = cases.flat_map(move |(case, place)| {
        let test = Arc::clone(&planned);
        (0..test.record.repeats).flat_map(move |repeat| jobs_of(&test, &case, repeat, place))
    });
    jobs.filter(|job| {
        let Some(pace) = &job.test.pace else { return true };
        let is_needed = !pace.settling().is_past_the_stop(&job.column().id, Some(job.place));
        pace.begun.fetch_add(is_needed.into(), Ordering::Relaxed);
        is_needed
    })
}

/// One job for each column. A model's stress jobs come after its first variant, and reuse the tool
/// results of that variant's trial.
fn jobs_of(test: &Arc<PlannedTest>, case: &Option<Arc<Case>>, repeat: u32, place: u64) -> Vec<Job> {
    let mut jobs = Vec::<Job>::new();
    for column in &test.columns {
        let is_stress =
            column.defaults.variant.as_ref().is_some_and(|variant| variant.stress.is_some());
        let basis = jobs.iter().find(|job| is_stress && job.column.id.model == column.id.model);
        let (results, precedent) = match basis {
            Some(basis) => (None, basis.precedent.clone()),
            None => {
                let (results, precedent) = watch::channel(None);
                (Some(results), precedent)
            }
        };
        let (test, case, column) = (Arc::clone(test), case.clone(), Arc::clone(column));
        jobs.push(Job { test, case, column, repeat, number: 0, place, precedent, results });
    }
    jobs
}

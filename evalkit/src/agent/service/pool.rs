//! Lends the copies of a service to trials, and starts them as they are needed.
//!
//! What a model answers as a copy starts may be in all its later prompts. So a copy that asked a model
//! anything then serves only the test and model whose recording has those answers. Any other serves
//! all.

use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::{Duration, Instant};

use reqwest::Client;
use tokio::sync::{self, OnceCell, OwnedSemaphorePermit, Semaphore};

use super::copy::{Copy, Until};
use super::late::Lateness;
use super::request::{Location, Template};
use crate::agent::{Process, TrialProxy};
use crate::context::{Context, Defaults, ModelError, Outlook, START_UP, TestWide, TrialId};
use crate::score::Fault;
use crate::support::{Problem, lock};
use crate::trace::Step;

/// Each start costs seconds of CPU, and a replayed trial only milliseconds. A live trial mostly waits
/// for its model. `docs/performance.md` has the figures.
const COPIES_IN_A_REPLAY: usize = 1;
const COPIES_IN_A_LIVE_RUN: usize = 4;

const MOST_COPIES: usize = 256;

pub(super) struct Settings {
    pub(super) program: Process,
    pub(super) template: Template,
    pub(super) reply: Option<String>,
    pub(super) copies: Option<usize>,
    pub(super) linger: Duration,
    pub(super) start_timeout: Duration,
}

pub(super) struct Pool {
    pub(super) settings: Settings,
    pub(super) client: Client,
    pub(super) lateness: Lateness,
    location: Location,
    /// One for each copy that may be serving a trial. The first trial shows whether the run is live.
    slots: OnceLock<Arc<Semaphore>>,
    idle: Mutex<Vec<(Arc<Copy>, Serves)>>,
    borrowers: Mutex<Vec<Arc<Borrower>>>,
}

/// Whose trials a copy can take.
#[derive(Clone)]
enum Serves {
    /// Its start is not over, and the test that takes it will see that through.
    Undecided,
    Anyone,
    Only(Arc<Borrower>),
}

/// One test with one model, as far as this service knows it.
struct Borrower {
    test: Weak<TestWide>,
    /// Set once its first start is over. Its other starts wait for that, and get the same answers.
    first_start: OnceCell<()>,
    /// Why a copy did not start. Its other trials fail for the same reason, without trying.
    failure: OnceLock<ModelError>,
    is_live: bool,
    /// When its first and its latest trial ended.
    trial_ends: Mutex<Option<(Instant, Instant)>>,
    /// What the service did after one of its trials had ended.
    problems: Arc<Mutex<Vec<Problem>>>,
}

/// A copy, for as long as one trial lasts.
pub(super) struct Lease {
    pub(super) copy: Arc<Copy>,
    /// Held during a turn.
    pub(super) turn: sync::Mutex<()>,
    serves: Serves,
    borrower: Arc<Borrower>,
    slot: Mutex<Option<OwnedSemaphorePermit>>,
}

/// A trial's lease of each service that it has used.
#[derive(Default)]
struct Leases(Mutex<Vec<(Arc<Pool>, LazyLease)>>);

type LazyLease = Arc<OnceCell<Arc<Lease>>>;

impl Settings {
    pub(super) fn check(&self) -> Result<Location, Problem> {
        let location = self.template.check()?;
        if self.program.takes_the_prompt() {
            return Err(Problem::new(
                "a service is started once, so `{prompt}` cannot be an argument",
            )
            .hint(
                "put it in the `body`, or leave out the `url` to start the command for each turn",
            ));
        }
        if let Some(field) = self.reply.as_ref().filter(|it| !it.is_empty() && !it.starts_with('/'))
        {
            let hint =
                format!("write \"/{}\"", field.trim_start_matches(['$', '.']).replace('.', "/"));
            return Err(Problem::new("the service's `reply` must be a JSON pointer").hint(hint));
        }
        match (self.copies, location.port) {
            (Some(copies), _) if !(1..=MOST_COPIES).contains(&copies) => {
                Err(format!("`copies` must be from 1 to {MOST_COPIES}").into())
            }
            (Some(2..), Some(port)) => {
                Err(Problem::new(format!("several copies cannot share port {port}"))
                    .hint("write `{port}` in the `url`, and have the service listen there"))
            }
            _ => Ok(location),
        }
    }
}

impl Lease {
    pub(super) fn problems(&self) -> Arc<Mutex<Vec<Problem>>> {
        Arc::clone(&self.borrower.problems)
    }
}

impl Pool {
    pub(super) async fn start(settings: Settings) -> Result<Self, Problem> {
        let location = settings.check()?;
        let client = evalkit_providers::http_client("http://localhost").map_err(Problem::new)?;
        let first = Copy::spawn(&settings.program, &location).await?;
        first.wait(Until::ListeningOrAsking, settings.start_timeout).await?;
        Ok(Self {
            lateness: Lateness::new(settings.linger),
            settings,
            client,
            location,
            slots: OnceLock::new(),
            idle: Mutex::new(vec![(Arc::new(first), Serves::Undecided)]),
            borrowers: Mutex::default(),
        })
    }

    /// The trial's copy. The first call waits for one, and a failure is noted as the trial's fault.
    pub(super) async fn lease(self: &Arc<Self>, cx: &Context) -> Result<Arc<Lease>, ModelError> {
        let lease = {
            let leases = cx.state::<Leases>();
            let leases = &mut *lock(&leases.0);
            let at = leases.iter().position(|(pool, _)| Arc::ptr_eq(pool, self));
            let at = at.unwrap_or_else(|| {
                leases.push((Arc::clone(self), Arc::default()));
                leases.len() - 1
            });
            Arc::clone(&leases[at].1)
        };
        let lease = lease.get_or_try_init(|| self.lend(cx)).await.cloned();
        lease.inspect_err(|error| cx.note_fault(error.fault, error.to_string()))
    }

    async fn lend(self: &Arc<Self>, cx: &Context) -> Result<Arc<Lease>, ModelError> {
        let backend = &cx.trial.backend;
        let _not_the_trial_s_time = backend.queue();
        backend.precedent().await;
        let is_live = backend.outlook() == Outlook::Live;
        let default = if is_live { COPIES_IN_A_LIVE_RUN } else { COPIES_IN_A_REPLAY };
        let slots =
            self.slots.get_or_init(|| Arc::new(Semaphore::new(self.limit().unwrap_or(default))));
        let slot = Arc::clone(slots).acquire_owned().await.ok();

        let borrower = self.borrower(cx, is_live);
        borrower.failure.get().cloned().map_or(Ok(()), Err)?;
        let (copy, serves) = match self.take_idle(&borrower) {
            Some((copy, serves @ (Serves::Anyone | Serves::Only(_)))) => (copy, serves),
            undecided => {
                let started = self.start_for(cx, &borrower, undecided.map(|(copy, _)| copy)).await;
                started.map_err(|error| borrower.failure.get_or_init(|| error).clone())?
            }
        };
        copy.clear_output();
        // The trial may have the service reset itself before its first turn.
        copy.switch.connect(cx);
        let (turn, slot) = (sync::Mutex::default(), Mutex::new(slot));
        Ok(Arc::new(Lease { copy, turn, serves, borrower, slot }))
    }

    /// How many copies there may be in all, if the user or a fixed port says so.
    fn limit(&self) -> Option<usize> {
        self.settings.copies.or(self.location.port.map(|_| 1))
    }

    fn borrower(self: &Arc<Self>, cx: &Context, is_live: bool) -> Arc<Borrower> {
        let (test, borrowers) = (&cx.trial.defaults.test_wide, &mut *lock(&self.borrowers));
        if let Some(known) = borrowers.iter().find(|known| known.test.as_ptr() == Arc::as_ptr(test))
        {
            return Arc::clone(known);
        }
        let borrower = Arc::new(Borrower {
            test: Arc::downgrade(test),
            first_start: OnceCell::new(),
            failure: OnceLock::new(),
            is_live,
            trial_ends: Mutex::default(),
            problems: Arc::default(),
        });
        borrowers.push(Arc::clone(&borrower));
        // Outside a run nothing polls this, so it must not keep the service alive.
        let (pool, closed) = (Arc::downgrade(self), Arc::clone(&borrower));
        test.on_close(async move {
            if let Some(pool) = pool.upgrade() {
                pool.close(&closed).await;
            }
            std::mem::take(&mut *lock(&closed.problems))
        });
        borrower
    }

    fn take_idle(&self, borrower: &Arc<Borrower>) -> Option<(Arc<Copy>, Serves)> {
        let idle = &mut *lock(&self.idle);
        idle.retain(|(copy, _)| copy.is_usable());
        let fits = |(_, serves): &(Arc<Copy>, Serves)| match serves {
            Serves::Only(own) => Arc::ptr_eq(own, borrower),
            Serves::Undecided | Serves::Anyone => true,
        };
        idle.iter().position(fits).map(|at| idle.remove(at))
    }

    /// Sees the start of a copy through: of one that has `begun`, or else of a new one.
    async fn start_for(
        &self,
        cx: &Context,
        borrower: &Arc<Borrower>,
        begun: Option<Arc<Copy>>,
    ) -> Result<(Arc<Copy>, Serves), ModelError> {
        let copy = match begun {
            Some(copy) => copy,
            None => {
                self.make_room().await;
                Arc::new(Copy::spawn(&self.settings.program, &self.location).await.map_err(setup)?)
            }
        };
        let mut was_first = false;
        let first = borrower.first_start.get_or_try_init(|| async {
            borrower.failure.get().cloned().map_or(Ok(()), Err)?;
            was_first = true;
            let followed = self.follow_start(cx, &copy).await;
            let start = followed.map_err(|error| borrower.failure.get_or_init(|| error).clone())?;
            // These calls are no case's, but they were paid for, so one trial has to show them.
            let calls = start.trace().steps.into_iter().filter(|step| step.as_model().is_some());
            for step in calls {
                cx.recorder.add_step(Step { aside: true, ..step });
            }
            Ok::<_, ModelError>(())
        });
        first.await?;
        if !was_first {
            self.follow_start(cx, &copy).await?;
        }
        let has_asked = copy.switch.has_had_a_request();
        Ok((copy, if has_asked { Serves::Only(Arc::clone(borrower)) } else { Serves::Anyone }))
    }

    /// Under a limit, ends an idle copy that serves only another test.
    async fn make_room(&self) {
        let spare = self.limit().and_then(|_| lock(&self.idle).pop());
        if let Some((_copy, Serves::Only(borrower))) = spare {
            self.outwait(&borrower).await;
        }
    }

    /// Answers the model calls of `copy` until it listens, and gives the context that has them.
    async fn follow_start(&self, cx: &Context, copy: &Copy) -> Result<Context, ModelError> {
        let trial = &cx.trial;
        let backend = trial.defaults.test_wide.start_up.get();
        let backend = backend.map_or_else(|| Arc::clone(&trial.backend), |new| new());
        let id = TrialId { row: Some(START_UP.to_owned()), repeat: 0, ..trial.id.clone() };
        let defaults = Defaults { variant: None, ..Defaults::clone(&trial.defaults) };
        let start = Context::new(id, Arc::new(defaults), backend);

        copy.switch.connect(&start);
        let started = async {
            copy.wait(Until::Listening, self.settings.start_timeout).await?;
            self.lateness.outwait_a_start(&start, copy).await
        };
        let started = started.await;
        TrialProxy::of(&start).into_iter().for_each(TrialProxy::close);
        // A model call that failed is why the service did, or else it has hidden the failure.
        if let Some(error) = start.fault() {
            return Err(ModelError::new(error.fault, format!("as the service started: {error}")));
        }
        started.and_then(|()| start.trial.backend.end_start_up()).map_err(setup)?;
        Ok(start)
    }

    /// Waits for what the service may still do for a test's trials.
    async fn outwait(&self, borrower: &Borrower) {
        let Some((first, last)) = *lock(&borrower.trial_ends) else { return };
        tokio::time::sleep_until(self.lateness.end_of_a_test(first, last, borrower.is_live).into())
            .await;
    }

    /// Ends the copies that serve only a test which has ended.
    async fn close(&self, borrower: &Arc<Borrower>) {
        self.outwait(borrower).await;
        lock(&self.idle).retain(|(copy, serves)| {
            copy.is_usable() && !matches!(serves, Serves::Only(own) if Arc::ptr_eq(own, borrower))
        });
    }
}

fn setup(problem: Problem) -> ModelError {
    ModelError::new(Fault::Setup, problem.to_string())
}

/// Ends a trial's leases. A copy that may still be at work on the trial is killed, since what it
/// does next would be taken for the next trial's.
pub(crate) fn release_services(cx: &Context) {
    let Some(leases) = cx.existing_state::<Leases>() else { return };
    for (pool, lease) in std::mem::take(&mut *lock(&leases.0)) {
        let Some(Lease { copy, serves, borrower, slot, .. }) = lease.get().map(Arc::as_ref) else {
            continue;
        };
        copy.switch.disconnect();
        for (name, text) in ["stdout", "stderr"].into_iter().zip(copy.output()) {
            if !text.is_empty() {
                cx.recorder.set_attribute(name, text);
            }
        }
        let now = Instant::now();
        lock(&borrower.trial_ends).get_or_insert((now, now)).1 = now;
        match copy.is_usable() {
            true => lock(&pool.idle).push((Arc::clone(copy), serves.clone())),
            false => copy.kill(),
        }
        lock(slot).take();
    }
}

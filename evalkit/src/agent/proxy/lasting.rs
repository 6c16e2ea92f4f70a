//! Says whose request it is when one address serves trial after trial, as a service's does.
//!
//! A request belongs to the turn that the address is connected to. One that comes while it is
//! connected to none, or that quotes an earlier trial and not the present one, is too late to be
//! scored. It is refused, and fails the test of the trial that caused it.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use evalkit_providers::{Message, Request};
use tokio::sync::watch;

use crate::context::{Context, WeakContext};
use crate::support::quoting::Letters;
use crate::support::{Problem, lock, text};
use crate::trace::milliseconds;

/// How many of the latest turns a late request is compared with.
const REMEMBERED_TURNS: usize = 512;

/// Fewer letters than this, as in "yes, please", may be in any trial's request.
const TELLING_LETTERS: usize = 12;

#[derive(Default)]
pub(in crate::agent) struct Switch {
    state: watch::Sender<State>,
    /// Oldest first.
    visits: Mutex<VecDeque<Visit>>,
}

#[derive(Default)]
struct State {
    target: Target,
    /// The requests to a model that have come.
    arrived: u64,
    /// The requests of any kind that have had no answer yet.
    open: usize,
}

#[derive(Clone, Default)]
enum Target {
    /// The service is starting, and no test has claimed it yet. Its requests wait.
    #[default]
    Unclaimed,
    Connected(WeakContext),
    Nobody,
}

/// One turn that the service was sent.
pub(in crate::agent) struct Visit {
    row: Option<String>,
    session: String,
    words: String,
    began: Instant,
    /// What its test will fail for.
    problems: Arc<Mutex<Vec<Problem>>>,
}

impl Visit {
    pub(in crate::agent) fn new(
        cx: &Context,
        words: &str,
        problems: Arc<Mutex<Vec<Problem>>>,
    ) -> Self {
        let (row, session) = (cx.trial.id.row.clone(), cx.session());
        Self { row, session, words: words.to_owned(), began: Instant::now(), problems }
    }

    /// Fails its test, unless the service has done so already. `what` goes on from "the service".
    fn report(&self, what: &str, hint: &str) {
        let trial = self.row.as_ref().map_or("a trial".to_owned(), |row| format!("`{row}`"));
        let problems = &mut *lock(&self.problems);
        if problems.is_empty() {
            let what = format!("the service {what}, after {trial} had been scored");
            problems.push(Problem::new(what).hint(hint));
        }
    }

    fn report_a_request(&self) {
        let late = self.began.elapsed();
        let enough = late.as_secs() + 2;
        self.report(
            &format!("sent a model request {} into a turn", text::duration(milliseconds(late))),
            &format!(
                "to score its background work, set `linger` to \"{enough}s\" or more, and record again"
            ),
        );
    }
}

/// A request that is being answered.
pub(super) struct Admitted(Arc<Switch>);

impl Drop for Admitted {
    fn drop(&mut self) {
        self.0.state.send_modify(|state| state.open -= 1);
    }
}

impl Switch {
    /// Sends the requests that come from now on, and those that are waiting, to `cx`.
    pub(in crate::agent) fn connect(&self, cx: &Context) {
        self.state.send_modify(|state| state.target = Target::Connected(cx.downgrade()));
    }

    pub(in crate::agent) fn disconnect(&self) {
        self.state.send_modify(|state| state.target = Target::Nobody);
    }

    pub(in crate::agent) fn note_visit(&self, visit: Visit) {
        let visits = &mut *lock(&self.visits);
        if visits.len() == REMEMBERED_TURNS {
            visits.pop_front();
        }
        visits.push_back(visit);
    }

    /// Fails the test of the latest turn, if there has been one. `what` goes on from "the service".
    pub(in crate::agent) fn report(&self, what: &str, hint: &str) {
        lock(&self.visits).back().inspect(|visit| visit.report(what, hint));
    }

    pub(in crate::agent) fn has_had_a_request(&self) -> bool {
        self.state.borrow().arrived > 0
    }

    pub(in crate::agent) fn is_being_asked(&self) -> bool {
        self.state.borrow().open > 0
    }

    /// Waits until every request has its answer, and gives how many there have been.
    pub(in crate::agent) async fn answered(&self) -> u64 {
        let mut state = self.state.subscribe();
        state.wait_for(|state| state.open == 0).await.map_or(0, |state| state.arrived)
    }

    /// Disconnects, unless more than `arrived` requests have come within `patience`.
    pub(in crate::agent) async fn disconnect_if_quiet(
        &self,
        arrived: u64,
        patience: Duration,
    ) -> bool {
        if !patience.is_zero() {
            let mut state = self.state.subscribe();
            let another = state.wait_for(|state| state.arrived > arrived);
            drop(tokio::time::timeout(patience, another).await);
        }
        self.state.send_if_modified(|state| {
            let is_quiet = state.arrived == arrived;
            if is_quiet {
                state.target = Target::Nobody;
            }
            is_quiet
        })
    }

    /// Finds the trial of a request that has just come. `is_for_a_model` is false for a probe, such
    /// as a request for the list of models.
    pub(super) async fn admit(
        self: Arc<Self>,
        is_for_a_model: bool,
    ) -> Option<(Context, Admitted)> {
        // The target is read in the same step, so that a request is never counted for one turn and
        // sent to another.
        let mut target = Target::Nobody;
        self.state.send_modify(|state| {
            state.open += 1;
            state.arrived += u64::from(is_for_a_model);
            target = state.target.clone();
        });
        let admitted = Admitted(Arc::clone(&self));
        if matches!(target, Target::Unclaimed) {
            let mut state = self.state.subscribe();
            let claimed = state.wait_for(|state| !matches!(state.target, Target::Unclaimed));
            target = claimed.await.ok()?.target.clone();
        }
        match target {
            Target::Connected(trial) => Some((trial.upgrade()?, admitted)),
            Target::Unclaimed | Target::Nobody => {
                let visits = lock(&self.visits);
                visits.back().filter(|_| is_for_a_model).inspect(|visit| visit.report_a_request());
                None
            }
        }
    }
}

impl Admitted {
    /// Whether `request` plainly belongs to a trial that has ended, which is then reported. That is
    /// so if it quotes that trial's words or session, and the trial `cx` has no part in them.
    pub(super) fn is_of_an_earlier_trial(&self, cx: &Context, request: &Request) -> bool {
        let said = request.messages.iter().filter_map(|message| match message {
            Message::User { text } => Some(text.as_str()),
            _ => None,
        });
        let said = Letters::of(&Vec::from_iter(said).join("\n"));
        let (visits, session) = (lock(&self.0.visits), cx.session());
        let quotes = |text: &Letters, visit: &Visit| {
            text.quotes(&visit.session) || text.quotes(&visit.words)
        };
        let mut own = visits.iter().rev().take_while(|visit| visit.session == session);
        if own.any(|visit| quotes(&said, visit)) {
            return false;
        }
        let is_telling = |visit: &&Visit| {
            said.quotes(&visit.session)
                || said.quotes(&visit.words) && Letters::of(&visit.words).len() >= TELLING_LETTERS
        };
        let Some(earlier) = visits.iter().rfind(is_telling) else { return false };
        // A model of this trial may have given a sub-agent a task in those very words.
        let so_far = Letters::of(&serde_json::json!(cx.trace().steps()).to_string());
        let is_late = !quotes(&so_far, earlier);
        if is_late {
            earlier.report_a_request();
        }
        is_late
    }
}

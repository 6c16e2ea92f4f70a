//! Answers one trial's model calls, from its recording or from a provider.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use evalkit_providers::{BoxFuture, Request};

use super::Shared;
use super::cast::Player;
use super::clock::Clock;
use super::feed::Job;
use crate::context::{Answer, Backend, ModelError};
use crate::model::live::LiveModel;
use crate::model::recording::{Access, Call, Recording, RecordingError, StoredRequest, Take};
use crate::results::record::NO_MODEL;
use crate::score::Fault;
use crate::support::lock;
use crate::support::text::shell_quote;
use crate::trace::{Purpose, milliseconds};

pub(super) struct TrialBackend {
    pub(super) run: Arc<Shared>,
    pub(super) job: Job,
    /// What counts against the timeout: all but queueing and backing off.
    pub(super) clock: Arc<Clock>,
    /// What counts as latency: nor the judge and the simulated user.
    latency: Clock,
    tape: Mutex<Tape>,
}

#[derive(Default)]
struct Tape {
    /// The recorded calls that have not been replayed; read on first use.
    unused: Option<Vec<Call>>,
    replayed: usize,
    /// The time that the replayed calls of the model under test once took.
    replayed_time: Duration,
    /// One of those calls was recorded without its time.
    untimed: bool,
    to_save: Vec<(Call, Request)>,
    /// The model under test, or the fallbacks that answered for it.
    answerers: Vec<String>,
}

impl Backend for TrialBackend {
    fn complete<'a>(
        &'a self,
        purpose: Purpose,
        request: &'a Request,
    ) -> BoxFuture<'a, Result<Answer, ModelError>> {
        Box::pin(async move {
            if purpose != Purpose::Agent {
                let _not_the_agent_s_time = self.latency.pause();
                return self.answer(purpose, request).await;
            }
            let answer = self.answer(purpose, request).await?;
            let answerers = &mut lock(&self.tape).answerers;
            if !answerers.contains(&answer.model) {
                answerers.push(answer.model.clone());
            }
            Ok(answer)
        })
    }

    fn has_model(&self, purpose: Purpose) -> bool {
        self.player(purpose).is_some_and(|player| player.name != NO_MODEL)
            || self.recording().is_some_and(|recording| recording.holds(purpose))
    }

    fn forget(&self, purpose: Purpose, request: &Request) {
        let to_save = &mut lock(&self.tape).to_save;
        let at =
            to_save.iter().rposition(|(call, sent)| call.purpose == purpose && sent == request);
        if let Some(at) = at {
            to_save.remove(at);
        }
    }
}

impl TrialBackend {
    pub(super) fn new(run: Arc<Shared>, job: Job) -> Self {
        let (clock, latency) = (Arc::new(Clock::new()), Clock::new());
        Self { run, job, clock, latency, tape: Mutex::default() }
    }

    /// The latency so far; `None` when a recording does not hold it.
    pub(super) fn latency(&self) -> Option<Duration> {
        let tape = lock(&self.tape);
        (!tape.untimed).then(|| self.latency.elapsed().saturating_add(tape.replayed_time))
    }

    /// Saves the new calls. A trial that is not `whole` must not replace one that was.
    pub(super) fn save(&self, whole: bool) -> Result<(), RecordingError> {
        let calls = std::mem::take(&mut lock(&self.tape).to_save);
        let wanted = |recording: &&Recording| match recording.access() {
            Access::Read => false,
            Access::Extend => !calls.is_empty(),
            Access::Replace => whole,
        };
        let take = Take { row: self.job.row(), repeat: self.job.repeat, calls: &calls };
        self.recording().filter(wanted).map_or(Ok(()), |recording| recording.save(&take))
    }

    /// The models that answered as the one under test, joined by `+`.
    pub(super) fn who_answered(&self) -> Option<String> {
        let mut answerers = std::mem::take(&mut lock(&self.tape).answerers);
        answerers.sort();
        (!answerers.is_empty()).then(|| answerers.join("+"))
    }

    async fn answer(&self, purpose: Purpose, request: &Request) -> Result<Answer, ModelError> {
        let live = self.player(purpose).and_then(|player| Some((player, player.live.as_deref()?)));
        let may_replay = |it: &&Recording| live.is_none() || it.access() == Access::Extend;
        if let Some(recording) = self.recording().filter(may_replay)
            && let Some(answer) = self.replay(recording, purpose, request)?
        {
            return Ok(answer);
        }
        match live {
            Some((player, model)) => self.call(player, model, purpose, request).await,
            None => Err(ModelError::new(Fault::Setup, self.miss(purpose, request))),
        }
    }

    fn recording(&self) -> Option<&Recording> {
        self.job.column().recording.as_ref()
    }

    fn player(&self, purpose: Purpose) -> Option<&Player> {
        match purpose {
            Purpose::Agent => Some(&self.job.column().agent),
            Purpose::Judge => self.run.cast.judge.as_ref(),
            Purpose::User => self.run.cast.user.as_ref(),
        }
    }

    /// Whether the run's model for the call's purpose is the one that was asked then.
    fn is_same_model(&self, call: &Call) -> bool {
        let pair = call.model.as_ref().zip(self.player(call.purpose));
        pair.is_none_or(|(then, now)| *then == now.name)
    }

    fn replay(
        &self,
        recording: &Recording,
        purpose: Purpose,
        request: &Request,
    ) -> Result<Option<Answer>, ModelError> {
        let tape = &mut *lock(&self.tape);
        let unused = match &mut tape.unused {
            Some(unused) => unused,
            None => {
                let calls = recording.calls(self.job.row(), self.job.repeat);
                let calls = calls.map_err(|error| ModelError::new(Fault::Setup, error.to_string()));
                tape.unused.insert(calls?)
            }
        };
        let stored = StoredRequest::from(request);
        let matches = |call: &Call| {
            call.purpose == purpose && call.request == stored && self.is_same_model(call)
        };
        let Some(at) = unused.iter().position(matches) else { return Ok(None) };
        let call = unused.remove(at);
        // Where no judge is named and two are recorded, the first one's verdicts stand alone.
        unused.retain(|other| other.purpose != purpose || other.model == call.model);

        let latency = call.latency_ms.and_then(|ms| Duration::try_from_secs_f64(ms / 1000.0).ok());
        tape.replayed += 1;
        if purpose == Purpose::Agent {
            tape.replayed_time = tape.replayed_time.saturating_add(latency.unwrap_or_default());
            tape.untimed |= latency.is_none();
        }
        if recording.access() == Access::Replace {
            tape.to_save.push((call.clone(), request.clone()));
        }
        let model = call.answered_by.or(call.model);
        let model = model.unwrap_or_else(|| self.job.column().agent.name.clone());
        let mut response = call.response;
        // It may have been recorded before its price was known.
        let usage = &mut response.usage;
        usage.cost = usage.cost.or_else(|| self.run.config.price(&model)?.cost(usage));
        Ok(Some(Answer { response, model, latency }))
    }

    async fn call(
        &self,
        player: &Player,
        model: &LiveModel,
        purpose: Purpose,
        request: &Request,
    ) -> Result<Answer, ModelError> {
        let permit = match &self.run.budget {
            Some(budget) => {
                let _queued = (self.clock.pause(), self.latency.pause());
                Some(budget.permit().await.map_err(|why| ModelError::new(Fault::Budget, why))?)
            }
            None => None,
        };
        let waiting = |waits: bool| {
            self.clock.hold(waits);
            self.latency.hold(waits);
        };
        let answer = model.complete(request, &waiting).await;
        let answer = answer.map_err(|error| {
            let error = ModelError::from_provider(purpose, &player.name, &error);
            if model.halted().is_some() {
                self.job.column().halt.get_or_init(|| error.clone());
            }
            error
        })?;
        if let Some(permit) = permit {
            permit.pay(answer.response.usage.cost);
        }
        if self.recording().is_some_and(|recording| recording.access() != Access::Read) {
            let call = Call {
                row: self.job.row().map(str::to_owned),
                repeat: self.job.repeat,
                purpose,
                model: (purpose != Purpose::Agent).then(|| player.name.clone()),
                answered_by: (answer.model != player.name).then(|| answer.model.clone()),
                request: request.into(),
                response: answer.response.clone(),
                latency_ms: answer
                    .latency
                    .filter(|_| self.job.test.gates_latency())
                    .map(milliseconds),
            };
            lock(&self.tape).to_save.push((call, request.clone()));
        }
        Ok(answer)
    }

    /// Why the recording has no answer, and what to do. It names no row, so that a summary can
    /// say it once for all.
    fn miss(&self, purpose: Purpose, request: &Request) -> String {
        let (part, flag) = match purpose {
            Purpose::Agent => ("model", "--model"),
            Purpose::Judge => ("judge", "--judge-model"),
            Purpose::User => ("simulated user", "--user-model"),
        };
        if purpose == Purpose::Agent && self.job.test.record.production {
            return "an evaluation of traces has no model under test to prompt\n  \
                    hint: ask the judge instead"
                .to_owned();
        }
        let recording = self.recording().filter(|_| self.has_model(purpose));
        let Some(recording) = recording else {
            return format!(
                "no {part} is selected, and none is recorded for this test\n  \
                 hint: run with `{flag} PROVIDER:NAME`, and add `--record` to keep its answers"
            );
        };
        let tape = lock(&self.tape);
        let unused = tape.unused.iter().flatten().filter(|call| call.purpose == purpose);
        let (same, other): (Vec<_>, Vec<_>) = unused.partition(|call| self.is_same_model(call));
        let what = match other.first().and_then(|call| call.model.as_ref()) {
            _ if !same.is_empty() => {
                let change = recording.what_changed(&same, request);
                format!("the request to the {part} differs from the recorded one: {change}")
            }
            Some(then) => format!("the recorded {part} is `{then}`, and this run's is another"),
            None if tape.replayed > 0 => format!("this call to the {part} is not recorded"),
            None if self.job.repeat > 0 => "this repeat of the case is not recorded".to_owned(),
            None => "this case is not recorded".to_owned(),
        };
        let agent = &self.job.column().agent.name;
        let mut flags = vec!["--record".to_owned()];
        if agent != NO_MODEL {
            flags.push(format!("--model {}", shell_quote(agent)));
        }
        if purpose != Purpose::Agent {
            let name = self.player(purpose).map(|player| shell_quote(&player.name));
            flags.push(format!("{flag} {}", name.as_deref().unwrap_or("PROVIDER:NAME")));
        }
        format!("{what}\n  hint: record it with `{}`", flags.join(" "))
    }
}

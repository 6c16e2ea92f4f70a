//! Answers one trial's model calls, from a recording or from a provider.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use evalkit_providers::{BoxFuture, Request};

use super::answers::{TrialAnswers, TrialEnd};
use super::live::{LiveModel, sent_to};
use super::miss::Miss;
use super::recording::{Call, Recording, StoredRequest, TrialCalls, TrialRow};
use super::source::{AnswerSource, RunWide, SelectedModel};
use crate::context::{Answer, Backend, ModelError};
use crate::score::Fault;
use crate::support::clock::Clock;
use crate::support::text::shell_quote;
use crate::support::{Order, Problem, lock, time};
use crate::trace::{NO_MODEL, Purpose, milliseconds};

pub(crate) struct TrialBackend {
    run: Arc<RunWide>,
    source: Arc<AnswerSource>,
    /// What counts against the timeout: all but queueing and backing off.
    pub(crate) clock: Arc<Clock>,
    /// What counts as latency: nor the judge and the simulated user.
    latency: Clock,
    state: Mutex<TrialAnswers>,
}

impl Backend for TrialBackend {
    fn complete<'a>(
        &'a self,
        purpose: Purpose,
        request: &'a Request,
    ) -> BoxFuture<'a, Result<Answer, ModelError>> {
        Box::pin(async move {
            let _not_the_agent_s_time = (!purpose.is_agent()).then(|| self.latency.pause());
            self.run.was_asked.store(true, Ordering::Relaxed);
            let stored = self.stored(purpose, request);
            if let Some(answer) = self.replay(purpose, request, &stored).map_err(setup_fault)? {
                return Ok(answer);
            }
            let selected = self.selected(purpose);
            let Some((name, model)) = selected.and_then(|it| Some((&it.name, it.live.as_ref()?)))
            else {
                return Err(setup_fault(self.miss(purpose, request, &stored)));
            };
            // Nothing is paid for that would have no file to go to.
            self.write(|state| state.source(true).map_or(Ok(()), |calls| calls.open()))?;
            let answer = self.ask(name, model, purpose, request).await?;
            let call = Call {
                purpose,
                model: (!purpose.is_agent()).then(|| name.clone()),
                answered_by: (answer.model != *name).then(|| answer.model.clone()),
                request: stored,
                response: Arc::new(answer.response.clone()),
                latency_ms: answer.latency.map(milliseconds),
                branches: false,
            };
            self.write(|state| state.keep(Arc::new(call), request))?;
            Ok(answer)
        })
    }

    fn has_model(&self, purpose: Purpose) -> bool {
        self.selected(purpose).is_some_and(|model| model.name != NO_MODEL)
            || self.source.recording.as_ref().is_some_and(|recording| recording.holds(purpose))
    }

    /// A server is live whenever the model under test is, and its results are that model's inputs.
    #[cfg(feature = "mcp")]
    fn ask_server<'a>(
        &'a self,
        server: &'a str,
        request: &'a Request,
        live: BoxFuture<'a, Result<evalkit_providers::Response, ModelError>>,
    ) -> BoxFuture<'a, Result<evalkit_providers::Response, ModelError>> {
        Box::pin(async move {
            let (purpose, mut stored) = (Purpose::Agent, self.stored(Purpose::Agent, request));
            stored.server = Some(server.to_owned());
            if let Some(answer) = self.replay(purpose, request, &stored).map_err(setup_fault)? {
                return Ok(answer.response);
            }
            if self.source.agent.live.is_none() {
                return Err(setup_fault(self.miss(purpose, request, &stored)));
            }
            let began = std::time::Instant::now();
            let response = live.await?;
            let call = Call {
                purpose,
                model: None,
                answered_by: None,
                request: stored,
                response: Arc::new(response.clone()),
                latency_ms: Some(milliseconds(began.elapsed())),
                branches: false,
            };
            self.write(|state| state.keep(Arc::new(call), request)).map(|()| response)
        })
    }

    fn now_ms(&self) -> i64 {
        let mut now_ms = time::now_ms();
        // A failure to write is kept for the end of the trial.
        let _ = self.write(|state| {
            let is_first = state.now_ms.is_none();
            let source = state.source(self.source.agent.live.is_some());
            let recorded = source.and_then(TrialCalls::time);
            now_ms = *state.now_ms.get_or_insert(recorded.unwrap_or(now_ms));
            let all = state.recording.iter_mut().chain(&mut state.received);
            all.filter(|_| is_first).try_for_each(|calls| calls.add_time(now_ms))
        });
        now_ms
    }

    fn forget(&self, purpose: Purpose, request: &Request) {
        // A failure to write is kept for the end of the trial.
        let _ = self.write(|state| {
            let stored = StoredRequest::new(request, &state.answered);
            let is_meant = |call: &Arc<Call>| call.purpose == purpose && call.request == stored;
            let Some(at) = state.answered.iter().rposition(is_meant) else { return Ok(()) };
            let call = state.answered.remove(at);
            state.recording.iter().chain(&state.received).try_for_each(|it| it.forget(&call))
        });
    }
}

impl TrialBackend {
    pub(crate) fn new(
        run: Arc<RunWide>,
        source: Arc<AnswerSource>,
        row: Option<&str>,
        repeat: u32,
    ) -> Self {
        let part_of = |recording: &Option<Arc<Recording>>, with_latency| {
            Some(TrialCalls::new(Arc::clone(recording.as_ref()?), row, repeat, with_latency))
        };
        let state = Mutex::new(TrialAnswers {
            recording: part_of(&source.recording, source.records_latency),
            received: part_of(&source.received, true),
            ..TrialAnswers::default()
        });
        Self { run, source, clock: Arc::new(Clock::new()), latency: Clock::new(), state }
    }

    /// Says which words are the row's, so that no mask hides an edit of them.
    pub(crate) fn set_row(&self, row: &TrialRow) {
        let state = &mut *lock(&self.state);
        state.recording.iter_mut().chain(&mut state.received).for_each(|calls| calls.set_row(row));
    }

    /// The latency so far; `None` when a recording does not hold it.
    pub(crate) fn latency(&self) -> Option<Duration> {
        let state = lock(&self.state);
        (!state.untimed).then(|| self.latency.elapsed().saturating_add(state.replayed_time))
    }

    /// The models that answered as the one under test, joined by `+`.
    pub(crate) fn who_answered(&self) -> Option<String> {
        let state = lock(&self.state);
        let calls = state.answered.iter().filter(|call| call.purpose.is_agent());
        let calls = calls.filter(|call| call.request.server.is_none());
        let mut models: Vec<_> = calls.map(|call| self.answerer(call)).collect();
        models.order();
        models.dedup();
        (!models.is_empty()).then(|| models.join("+"))
    }

    /// Why a replay that ends here is not the conversation that was recorded, if it is not.
    pub(crate) fn stopped_early(&self) -> Option<Problem> {
        let state = lock(&self.state);
        let recording = self.source.recording.as_ref()?;
        state.recording.as_ref()?.went_on_after(&state.answered).then(|| {
            let what = "the agent stopped early: when it was recorded, it asked the model again";
            Problem::new(what).hint(format!(
                "if it is meant to, replace the old answers with `--rerecord --model {} --exact {}`",
                shell_quote(&self.source.agent.name),
                shell_quote(recording.test()),
            ))
        })
    }

    /// Answers nothing more. `Err` means that a paid answer is not on disk.
    pub(crate) fn finish(&self, end: TrialEnd) -> Result<(), Problem> {
        lock(&self.state).finish(end)
    }

    fn selected(&self, purpose: Purpose) -> Option<&SelectedModel> {
        match purpose {
            Purpose::Agent => Some(&self.source.agent),
            Purpose::Judge => self.run.judge.as_ref(),
            Purpose::User => self.run.user.as_ref(),
        }
    }

    fn stored(&self, purpose: Purpose, request: &Request) -> StoredRequest {
        let mut stored = StoredRequest::new(request, &lock(&self.state).answered);
        let is_kept = self.selected(purpose).is_some_and(SelectedModel::is_the_request_s);
        stored.model =
            request.wire.as_ref().filter(|_| is_kept).map(|wire| wire.model().to_owned());
        stored
    }

    fn answerer<'a>(&'a self, call: &'a Call) -> &'a str {
        call.answered_by.as_ref().or(call.model.as_ref()).unwrap_or(&self.source.agent.name)
    }

    fn replay(
        &self,
        purpose: Purpose,
        request: &Request,
        stored: &StoredRequest,
    ) -> Result<Option<Answer>, Problem> {
        let selected = self.selected(purpose);
        let is_live = selected.is_some_and(|model| model.live.is_some());
        let state = &mut *lock(&self.state);
        let is_resumed = is_live && state.received.is_some();
        let Some(calls) = state.source(is_live) else { return Ok(None) };
        let name = selected.map(|model| model.name.as_str());
        let taken = calls.take((purpose, name), (request, stored), &self.source.masks)?;
        let Some((call, mut response)) = taken else { return Ok(None) };
        if is_resumed && let Some(recording) = &state.recording {
            recording.add_parts(request)?;
        }

        let latency = call.latency_ms.and_then(|ms| Duration::try_from_secs_f64(ms / 1000.0).ok());
        if purpose.is_agent() {
            state.replayed_time = state.replayed_time.saturating_add(latency.unwrap_or_default());
            state.untimed |= latency.is_none();
        }
        let model = self.answerer(&call).to_owned();
        // It may have been recorded before its price was known.
        let usage = &mut response.usage;
        usage.cost =
            usage.cost.or_else(|| self.run.config.price(&sent_to(&model, request))?.cost(usage));
        state.has_new_answers |= is_resumed;
        state.answered.push(call);
        Ok(Some(Answer { response, model, latency }))
    }

    async fn ask(
        &self,
        name: &str,
        model: &LiveModel,
        purpose: Purpose,
        request: &Request,
    ) -> Result<Answer, ModelError> {
        let permit = match &self.run.budget {
            Some(budget) => {
                let _queued = (self.clock.pause(), self.latency.pause());
                let permit = budget.permit().await;
                Some(permit.map_err(|why| ModelError::new(Fault::Budget, why.to_string()))?)
            }
            None => None,
        };
        let waiting = |waits: bool| {
            self.clock.hold(waits);
            self.latency.hold(waits);
        };
        let answer = model.complete(request, &waiting).await.map_err(|error| {
            let error = ModelError::from_provider(purpose, name, &error);
            if model.halted().is_some() {
                self.source.halt.get_or_init(|| error.clone());
            }
            error
        })?;
        if let Some(permit) = permit {
            permit.pay(answer.response.usage.cost);
        }
        Ok(answer)
    }

    fn write(
        &self,
        to: impl FnOnce(&mut TrialAnswers) -> Result<(), Problem>,
    ) -> Result<(), ModelError> {
        let state = &mut *lock(&self.state);
        if state.has_ended {
            return Err(setup_fault(Problem::new("a model was called after its trial had ended")));
        }
        to(state).map_err(|problem| setup_fault(state.unsaved.get_or_insert(problem).clone()))
    }

    fn miss(&self, purpose: Purpose, request: &Request, stored: &StoredRequest) -> Problem {
        let (has_model, state) = (self.has_model(purpose), lock(&self.state));
        let model = self.selected(purpose).map(|model| model.name.as_str());
        let is_first_call = state.answered.is_empty();
        let miss = Miss {
            source: &self.source,
            purpose,
            model,
            request: (request, stored),
            is_first_call,
        };
        miss.explain(state.recording.as_ref().filter(|_| has_model))
    }
}

fn setup_fault(problem: Problem) -> ModelError {
    ModelError::new(Fault::Setup, problem.to_string())
}

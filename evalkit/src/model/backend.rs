//! Answers one trial's requests by going through the layers in order: the recorder, and then a
//! provider or a real tool.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use evalkit_providers::{BoxFuture, Message, Request, Response, Stop};

use super::asking::{Asking, InFlight};
use super::clocks::Clocks;
use super::live::sent_to;
use super::miss::Miss;
use super::real_tools::{Occasion, RealTools};
use super::recorder::{Lookup, Question, TrialEnd, TrialRecorder};
use super::recording::{RecordedCall, RecordedTrial, StoredRequest, TrialRow};
use super::source::{AnswerSource, RunWide, SelectedModel};
use super::tape::{Exchange, Tape};
use crate::context::{
    Answer, AnswerId, Backend, ModelError, Outlook, Permission, RealCall, START_UP, ToolExchange,
};
use crate::score::Fault;
use crate::support::clock::{Clock, Pause};
use crate::support::text::shell_quote;
use crate::support::{Problem, lock, time};
use crate::trace::{NO_MODEL, Purpose, milliseconds};

pub(crate) struct TrialBackend {
    run: Arc<RunWide>,
    source: Arc<AnswerSource>,
    clocks: Arc<Clocks>,
    in_flight: InFlight,
    recorder: Mutex<TrialRecorder>,
    real_tools: RealTools,
    /// The run is being resumed, and this trial had already finished before the interruption.
    had_finished: bool,
    /// Set if this answers the start of a service, and no trial.
    first_start: Option<FirstStart>,
    /// Set if an audit will play the trial again.
    exchanges: Option<Mutex<Vec<Exchange>>>,
}

/// The exchanges of a service's first start. They answer its later starts, so that all its copies
/// begin alike and a case replays on any of them.
pub(crate) type FirstStart = Arc<OnceLock<RecordedTrial>>;

/// Why a request got no answer.
enum NoAnswer {
    /// None is recorded, and no model may be called.
    Miss(Problem),
    /// A recording cannot be read or written.
    Storage(Problem),
    /// The provider failed, now or when it was recorded, or the budget is spent.
    Provider(ModelError),
}

impl Backend for TrialBackend {
    fn complete<'a>(
        &'a self,
        purpose: Purpose,
        request: &'a Request,
        after: Option<AnswerId>,
    ) -> BoxFuture<'a, Result<Answer, ModelError>> {
        Box::pin(async move {
            let _not_the_agent_s_time = (!purpose.is_agent()).then(|| self.clocks.pause_latency());
            self.run.was_asked.store(true, Ordering::Relaxed);
            let answer = self.answer(self.question(purpose, request), after).await;
            if let Some((exchanges, answer)) = self.exchanges.as_ref().zip(answer.as_ref().ok()) {
                let (request, turn) = (request.clone(), lock(&self.recorder).turn);
                let (response, model) = (answer.response.clone(), answer.model.clone());
                lock(exchanges).push(Exchange { purpose, request, response, model, turn });
            }
            answer.map_err(|why| match why {
                NoAnswer::Miss(problem) => setup_fault(self.real_tools.explain_miss(problem)),
                NoAnswer::Storage(problem) => setup_fault(problem),
                NoAnswer::Provider(error) => error,
            })
        })
    }

    fn has_model(&self, purpose: Purpose) -> bool {
        self.selected(purpose).is_some_and(|model| model.name != NO_MODEL)
            || self.source.recording.as_ref().is_some_and(|recording| recording.holds(purpose))
    }

    fn permit<'a>(&'a self, call: RealCall<'a>) -> BoxFuture<'a, Result<Permission, ModelError>> {
        Box::pin(async move {
            let permission = self.real_tools.permit(&call, &self.recorder, &self.clocks).await;
            permission.map_err(setup_fault)
        })
    }

    fn has_request_like(&self, messages: &[Message]) -> bool {
        let (recorder, is_live) = (&mut *lock(&self.recorder), self.source.agent.live.is_some());
        recorder.source(is_live).is_some_and(|calls| calls.has_request_like(messages))
    }

    fn keep_result(&self, tool: ToolExchange) {
        let recorder = &mut *lock(&self.recorder);
        let is_live = self.source.agent.live.is_some();
        let is_new = is_live && !recorder.source(true).is_some_and(|calls| calls.has_unused(&tool));
        // The recorder remembers a failed write and reports it from `finish`, so the result can be
        // ignored here and in the methods below.
        let _ = recorder.keep_result(tool, is_new);
    }

    fn queue(&self) -> Option<[Pause<'_>; 2]> {
        Some(self.clocks.queue())
    }

    fn now_ms(&self) -> i64 {
        lock(&self.recorder).now_ms(self.source.agent.live.is_some(), time::now_ms())
    }

    fn forget(&self, purpose: Purpose, request: &Request) {
        let recorder = &mut *lock(&self.recorder);
        let stored = StoredRequest::new(request, &recorder.answered);
        let is_meant =
            |call: &&Arc<RecordedCall>| call.purpose == purpose && call.request == stored;
        if let Some(call) = recorder.answered.iter().rfind(is_meant).cloned() {
            let _ = recorder.forget(&call);
        }
    }

    fn abandon(&self, answer: AnswerId, request: &Request) {
        let _ = lock(&self.recorder).abandon(answer, request);
    }

    fn precedent(&self) -> BoxFuture<'_, ()> {
        Box::pin(self.real_tools.precedent())
    }

    fn begin_turn(&self) {
        *lock(&self.recorder).turn.get_or_insert(0) += 1;
    }

    fn set_past_the_reply(&self, is_past: bool) {
        self.clocks.set_past_the_reply(is_past);
    }

    fn outlook(&self) -> Outlook {
        if self.source.agent.live.is_some() {
            return Outlook::Live;
        }
        let TrialRecorder { recording, turn, .. } = &mut *lock(&self.recorder);
        let has_more = recording.as_mut().is_some_and(|calls| calls.has_unused_in(*turn));
        if has_more { Outlook::MoreRecorded } else { Outlook::Done }
    }

    fn end_start_up(&self) -> Result<(), Problem> {
        let recorder = &mut *lock(&self.recorder);
        let (calls, tools) = (recorder.answered.clone(), recorder.tools.clone());
        let Some(first_start) = self.first_start.as_ref().filter(|_| !calls.is_empty()) else {
            return Ok(());
        };
        let is_first =
            first_start.set(RecordedTrial { calls, tools, ..Default::default() }).is_ok();
        recorder.finish(if is_first { TrialEnd::Scored } else { TrialEnd::Unfinished })
    }
}

impl TrialBackend {
    pub(crate) fn new(
        run: Arc<RunWide>,
        source: Arc<AnswerSource>,
        (row, repeat): (Option<&str>, u32),
        occasion: Occasion,
    ) -> Self {
        let recorder = Mutex::new(TrialRecorder::new(&source, row, repeat));
        let had_finished = matches!(occasion, Occasion::Finished);
        let real_tools = RealTools::new(Arc::clone(&source), occasion);
        let (clocks, in_flight) = (Arc::new(Clocks::new()), InFlight::new());
        Self {
            run,
            source,
            clocks,
            in_flight,
            recorder,
            real_tools,
            had_finished,
            first_start: None,
            exchanges: None,
        }
    }

    /// The backend for the model calls that one copy of a service makes as it starts.
    pub(crate) fn for_a_start(
        run: Arc<RunWide>,
        source: Arc<AnswerSource>,
        occasion: Occasion,
        first_start: FirstStart,
    ) -> Self {
        let backend = Self::new(run, source, (Some(START_UP), 0), occasion);
        if let Some(exchanges) = first_start.get().filter(|_| backend.source.agent.live.is_some())
            && let Some(calls) = lock(&backend.recorder).source(true)
        {
            calls.assume(exchanges.clone());
        }
        Self { first_start: Some(first_start), ..backend }
    }

    /// Has it keep all its exchanges, for [`Self::take_tape`].
    pub(crate) fn taped(self) -> Self {
        Self { exchanges: Some(Mutex::default()), ..self }
    }

    pub(crate) fn is_taped(&self) -> bool {
        self.exchanges.is_some()
    }

    pub(crate) fn take_tape(&self) -> Option<Tape> {
        let exchanges = std::mem::take(&mut *lock(self.exchanges.as_ref()?));
        Some(Tape { exchanges, results: self.tool_results(), now_ms: self.now_ms() })
    }

    /// Passes on the values of the trial's dataset row. Masks never apply to them, so editing the row
    /// always causes a replay miss.
    pub(crate) fn set_row(&self, row: &TrialRow) {
        lock(&self.recorder).set_row(row);
    }

    /// What counts against the trial's timeout.
    pub(crate) fn clock(&self) -> &Arc<Clock> {
        &self.clocks.timeout
    }

    /// The latency so far; `None` when a recording does not hold it.
    pub(crate) fn latency(&self) -> Option<Duration> {
        self.clocks.latency()
    }

    /// The models that answered as the one under test, joined by `+`.
    pub(crate) fn who_answered(&self) -> Option<String> {
        let recorder = lock(&self.recorder);
        let calls = recorder.answered.iter().filter(|call| call.purpose.is_agent());
        let mut models: Vec<_> = calls.map(|call| self.answerer(call)).collect();
        models.sort();
        models.dedup();
        (!models.is_empty()).then(|| models.join("+"))
    }

    /// The results that the trial's real tools gave, for its stresses and its explanation.
    pub(crate) fn tool_results(&self) -> Vec<ToolExchange> {
        lock(&self.recorder).tools.iter().filter(|tool| !tool.is_stand_in).cloned().collect()
    }

    /// Gives an error if the replayed agent stopped at a point where the recorded agent went on.
    pub(crate) fn stopped_early(&self) -> Option<Problem> {
        let recorder = lock(&self.recorder);
        let recording = self.source.recording.as_ref()?;
        recorder.recording.as_ref()?.went_on_after(&recorder.answered).then(|| {
            let what = "the agent stopped early: when it was recorded, it asked the model again";
            self.real_tools.explain_miss(Problem::new(what).hint(format!(
                "if it is meant to, replace the old answers with `--rerecord --model {} --exact {}`",
                shell_quote(&self.source.agent.name),
                shell_quote(recording.test()),
            )))
        })
    }

    /// Notes how a proxied agent failed, if it did, and gives the fault that the trial has because
    /// some of its real tools did not run.
    pub(crate) fn conclude_tools(
        &self,
        failure: Option<(Fault, String)>,
    ) -> Option<(Fault, Problem)> {
        self.real_tools.conclude(&mut lock(&self.recorder), failure)
    }

    /// Cancels the requests of code that has timed out, which frees their provider slots and their
    /// share of the budget.
    pub(crate) fn revoke_requests(&self) {
        self.in_flight.revoke();
    }

    /// Cancels all of the trial's requests, and refuses any later ones.
    pub(crate) fn close_requests(&self) {
        self.in_flight.close();
    }

    /// Ends the trial's recording. `Err` means that a paid answer could not be saved.
    pub(crate) fn finish(&self, end: TrialEnd) -> Result<(), Problem> {
        lock(&self.recorder).finish(end)
    }

    /// Replays a recorded answer if there is one. Otherwise it asks the live model, and records the
    /// answer before returning it. `after` is the answer whose tool results this request carries.
    async fn answer(
        &self,
        question: Question<'_>,
        after: Option<AnswerId>,
    ) -> Result<Answer, NoAnswer> {
        // Once a tool has been skipped, evalkit builds the follow-up request in the agent's place, so
        // it may not equal the recorded one. The answer is then looked up by position first.
        let after = after.filter(|_| self.real_tools.has_skipped());
        let lookups =
            after.map(Lookup::After).into_iter().chain([Lookup::ByRequest(&self.source.masks)]);
        for lookup in lookups {
            let replayed = lock(&self.recorder).replay(&question, lookup);
            if let Some((id, response)) = replayed.map_err(NoAnswer::Storage)? {
                return self.replayed(id, response, question.request);
            }
        }
        let Question { purpose, request, .. } = question;
        let selected = self.selected(purpose);
        let Some((name, model)) =
            selected.and_then(|model| Some((&model.name, model.live.as_ref()?)))
        else {
            return Err(NoAnswer::Miss(self.miss(&question)));
        };
        if let Some(change) = self.change_since_it_finished(&question) {
            return Err(NoAnswer::Miss(change));
        }
        // Open the journal first, so that we never pay for an answer that cannot be saved.
        lock(&self.recorder).open().map_err(NoAnswer::Storage)?;
        let turn = lock(&self.recorder).turn.filter(|_| purpose.is_agent());
        let Self { run, source, clocks, in_flight, .. } = self;
        let asking = Asking { run, source, clocks, in_flight, name, model };
        let outcome = asking.ask(purpose, request).await;
        let mut call = RecordedCall {
            purpose,
            model: (!purpose.is_agent()).then(|| name.clone()),
            answered_by: None,
            extra_body: Some(question.extra_body),
            is_abandoned: false,
            turn,
            branches: false,
            request: question.stored,
            response: Arc::default(),
            overflow: None,
            latency_ms: None,
        };
        match &outcome {
            Ok(answer) => {
                call.answered_by = (answer.model != *name).then(|| answer.model.clone());
                call.response = Arc::new(answer.response.clone());
                call.latency_ms = answer.latency.map(milliseconds);
            }
            // What the agent does next depends on this error, so a replay must give it too.
            Err(error) if error.is_recoverable_for(request) => {
                Arc::make_mut(&mut call.response).stop = Stop::Length;
                call.overflow = Some(error.to_string());
            }
            Err(error) => return Err(NoAnswer::Provider(error.clone())),
        }
        let id = lock(&self.recorder).keep(call, request).map_err(NoAnswer::Storage)?;
        outcome.map(|answer| Answer { id, ..answer }).map_err(NoAnswer::Provider)
    }

    fn selected(&self, purpose: Purpose) -> Option<&SelectedModel> {
        match purpose {
            Purpose::Agent => Some(&self.source.agent),
            Purpose::Judge => self.run.judge.as_ref(),
            Purpose::User => self.run.user.as_ref(),
        }
    }

    fn question<'a>(&'a self, purpose: Purpose, request: &'a Request) -> Question<'a> {
        let selected = self.selected(purpose);
        let mut stored = StoredRequest::new(request, &lock(&self.recorder).answered);
        let is_kept = selected.is_some_and(SelectedModel::is_the_request_s);
        stored.model =
            request.wire.as_ref().filter(|_| is_kept).map(|wire| wire.model().to_owned());
        let model = selected.map(|model| model.name.as_str());
        // If no flag names a judge or a simulated user, use the one in the recording.
        let recorded = || lock(&self.recorder).recording.as_mut()?.model_for(purpose);
        let name = model.map(str::to_owned).or_else(recorded).unwrap_or_default();
        let extra_body = self.run.config.extra_body_hash(&name);
        let is_live = selected.is_some_and(|model| model.live.is_some());
        if self.real_tools.has_hidden_vendor_items() {
            lock(&self.recorder)
                .source(is_live)
                .inspect(|calls| calls.lend_other_content(&mut stored));
        }
        Question { purpose, model, is_live, request, stored, extra_body }
    }

    fn answerer<'a>(&'a self, call: &'a RecordedCall) -> &'a str {
        call.answered_by.as_ref().or(call.model.as_ref()).unwrap_or(&self.source.agent.name)
    }

    /// A recorded answer, with the time and the cost that it once had.
    fn replayed(
        &self,
        id: AnswerId,
        mut response: Response,
        request: &Request,
    ) -> Result<Answer, NoAnswer> {
        let call = Arc::clone(&lock(&self.recorder).served(id).call);
        if let Some(message) = &call.overflow {
            return Err(NoAnswer::Provider(ModelError::overflow(message)));
        }
        let latency = call.latency_ms.and_then(|ms| Duration::try_from_secs_f64(ms / 1000.0).ok());
        if call.purpose.is_agent() {
            self.clocks.add_replayed(latency);
        }
        let model = self.answerer(&call).to_owned();
        // It may have been recorded before its price was known.
        let usage = &mut response.usage;
        usage.cost =
            usage.cost.or_else(|| self.run.config.price(&sent_to(&model, request))?.cost(usage));
        Ok(Answer { id, response, model, latency })
    }

    /// Gives an error if a trial that had finished now sends a different request in a resume. Asking
    /// the model would give that trial a second try, and run its tools a second time.
    fn change_since_it_finished(&self, question: &Question) -> Option<Problem> {
        let Question { purpose, model, request, ref stored, .. } = *question;
        let recorder = &mut *lock(&self.recorder);
        let recorded = recorder.source(true).filter(|_| self.had_finished && purpose.is_agent())?;
        let request = (request, stored);
        Miss { source: &self.source, purpose, model, request, is_first_call: false }
            .in_a_resume(recorded)
    }

    fn miss(&self, question: &Question) -> Problem {
        let Question { purpose, model, request, ref stored, .. } = *question;
        let (has_model, recorder) = (self.has_model(purpose), lock(&self.recorder));
        let recorded = recorder.recording.as_ref().filter(|_| has_model);
        let aligned =
            recorded.and_then(|calls| calls.aligned_for_a_miss(purpose, (request, stored)));
        let (request, stored) =
            aligned.as_ref().map_or((request, stored), |now| (&now.request, &now.stored));
        let is_first_call = recorder.answered.is_empty();
        let miss = Miss {
            source: &self.source,
            purpose,
            model,
            request: (request, stored),
            is_first_call,
        };
        match recorded.is_some_and(|calls| calls.has_other_extra_bodies(purpose)) {
            true => miss.of_another_extra_body(),
            false => miss.explain(recorded),
        }
    }
}

fn setup_fault(problem: Problem) -> ModelError {
    ModelError::new(Fault::Setup, problem.to_string())
}

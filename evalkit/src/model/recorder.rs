//! The exchanges that one trial has had with models and real tools, and the recordings that they
//! come from and go into. It knows nothing of providers, money or time limits.

use std::sync::Arc;

use evalkit_providers::{Request, Response};

use super::recording::{
    Access, Crash, Masks, RecordedCall, RecordedTrial, Recording, StoredRequest, TrialCalls,
    TrialRow,
};
use super::source::AnswerSource;
use crate::context::{AnswerId, ToolExchange};
use crate::support::Problem;
use crate::trace::Purpose;

pub(super) struct TrialRecorder {
    /// The trial's part of the test's recording.
    pub(super) recording: Option<TrialCalls>,
    /// The trial's part of what the run has received.
    received: Option<TrialCalls>,
    /// Every answer that was handed out, by its [`AnswerId`].
    served: Vec<Served>,
    /// The answers that belong in a recording, which leaves out any that were forgotten.
    pub(super) answered: Vec<Arc<RecordedCall>>,
    /// Every real tool's call that has had a result, whether or not the tool ran.
    pub(super) tools: Vec<ToolExchange>,
    /// How the proxied agent failed. It is written only at the end of the trial, when it is known
    /// that an interruption was not the cause.
    pub(super) crash: Option<Crash>,
    /// The user's turn that a service is answering, from 1.
    pub(super) turn: Option<u32>,
    /// An answer was paid for by this run.
    has_new_answers: bool,
    /// Why an exchange could not be written down.
    unsaved: Option<Problem>,
    /// What `cx.now()` gives, once it has been asked.
    now_ms: Option<i64>,
    has_ended: bool,
}

/// An answer that a trial was given.
#[derive(Clone)]
pub(super) struct Served {
    pub(super) call: Arc<RecordedCall>,
    pub(super) is_replayed: bool,
}

/// A request, with all that decides which recorded answer is its own.
pub(super) struct Question<'a> {
    pub(super) purpose: Purpose,
    /// The run's model for that purpose.
    pub(super) model: Option<&'a str>,
    pub(super) is_live: bool,
    pub(super) request: &'a Request,
    pub(super) stored: StoredRequest,
    /// A hash of what the provider adds to each request.
    pub(super) extra_body: String,
}

/// How a recorded answer is found.
#[derive(Clone, Copy)]
pub(super) enum Lookup<'a> {
    ByRequest(&'a Masks),
    /// By its position: the one that followed this answer's results when it was recorded.
    After(AnswerId),
}

/// How far a trial got, which decides how much of its recording `--rerecord` replaces.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum TrialEnd {
    Scored,
    /// It failed by its own doing, perhaps before it had made all its calls.
    OwnFault,
    /// A resume will run it again.
    Unfinished,
}

impl TrialRecorder {
    pub(super) fn new(source: &AnswerSource, row: Option<&str>, repeat: u32) -> Self {
        let part_of = |recording: &Option<Arc<Recording>>, with_latency| {
            Some(TrialCalls::new(Arc::clone(recording.as_ref()?), row, repeat, with_latency))
        };
        Self {
            recording: part_of(&source.recording, source.records_latency),
            received: part_of(&source.received, true),
            served: Vec::new(),
            answered: Vec::new(),
            tools: Vec::new(),
            crash: None,
            turn: None,
            has_new_answers: false,
            unsaved: None,
            now_ms: None,
            has_ended: false,
        }
    }

    pub(super) fn set_row(&mut self, row: &TrialRow) {
        self.recording.iter_mut().chain(&mut self.received).for_each(|calls| calls.set_row(row));
    }

    /// The recording in which to look for answers. A live model uses what this run has received, if
    /// the run keeps that separately. Otherwise it is the test's recording.
    pub(super) fn source(&mut self, is_live: bool) -> Option<&mut TrialCalls> {
        self.received.as_mut().filter(|_| is_live).or(self.recording.as_mut())
    }

    pub(super) fn served(&self, id: AnswerId) -> &Served {
        &self.served[id.0]
    }

    /// The latest answer of the model under test.
    pub(super) fn latest(&self) -> Option<&Served> {
        self.served.iter().rfind(|served| served.call.purpose.is_agent())
    }

    /// The recorded answer to `question`, as this run should get it.
    pub(super) fn replay(
        &mut self,
        question: &Question,
        lookup: Lookup,
    ) -> Result<Option<(AnswerId, Response)>, Problem> {
        let Question { purpose, model, is_live, request, .. } = *question;
        let previous = match lookup {
            Lookup::After(id) => Some(Arc::clone(&self.served(id).call)),
            Lookup::ByRequest(_) => None,
        };
        let is_resumed = is_live && self.received.is_some();
        let Some(calls) = self.source(is_live) else { return Ok(None) };
        calls.rule_out_other_extra_bodies(purpose, &question.extra_body)?;
        let mut overflows = Vec::new();
        let taken = match (lookup, previous) {
            (Lookup::ByRequest(masks), _) => {
                calls.take_despite_secrets((purpose, model), (request, &question.stored), masks)?
            }
            (Lookup::After(_), previous) => {
                let attempts = previous
                    .and_then(|answer| calls.take_sequel(&answer, (request, &question.stored)));
                overflows = attempts.unwrap_or_default();
                let sequel = overflows.pop();
                sequel.map(|call| (Arc::clone(&call), calls.relocated(&call, &question.stored)))
            }
        };
        let Some((call, response)) = taken else { return Ok(None) };
        let response = calls.with_own_secrets(response);
        if is_resumed && let Some(recording) = &self.recording {
            recording.add_parts(request)?;
        }
        self.has_new_answers |= is_resumed;
        self.answered.extend(overflows);
        Ok(Some((self.serve(call, true), response)))
    }

    /// Makes sure that an answer would have a file to go to.
    pub(super) fn open(&mut self) -> Result<(), Problem> {
        self.write(|own| own.source(true).map_or(Ok(()), |calls| calls.open()))
    }

    /// Writes a new answer down.
    pub(super) fn keep(
        &mut self,
        call: RecordedCall,
        request: &Request,
    ) -> Result<AnswerId, Problem> {
        let call = Arc::new(call);
        self.write(|own| own.append(&call, request))?;
        self.has_new_answers = true;
        Ok(self.serve(call, false))
    }

    /// Keeps an answer out of the recordings.
    pub(super) fn forget(&mut self, call: &Arc<RecordedCall>) -> Result<(), Problem> {
        self.write(|own| {
            own.answered.retain(|other| !Arc::ptr_eq(other, call));
            own.recording.iter().chain(&own.received).try_for_each(|calls| calls.forget(call))
        })
    }

    /// Marks a new answer as one that the agent had stopped waiting for. It stays, since a replay
    /// may send its request and never try again.
    pub(super) fn abandon(&mut self, id: AnswerId, request: &Request) -> Result<(), Problem> {
        let Served { call, is_replayed: false } = self.served(id).clone() else { return Ok(()) };
        let abandoned = Arc::new(RecordedCall { is_abandoned: true, ..RecordedCall::clone(&call) });
        self.write(|own| own.append(&abandoned, request))?;
        self.answered.push(abandoned);
        self.forget(&call)
    }

    /// Notes a real tool's result, and writes it down if it `is_new`.
    pub(super) fn keep_result(&mut self, tool: ToolExchange, is_new: bool) -> Result<(), Problem> {
        self.write(|own| {
            let extended = own.recording.iter().filter(|calls| calls.is_being_extended());
            let mut files = extended.chain(&own.received).filter(|_| is_new);
            let written = files.try_for_each(|calls| calls.add_tool(&tool));
            own.tools.push(tool);
            written
        })
    }

    /// The trial's time: the recorded one, or else `present_ms`.
    pub(super) fn now_ms(&mut self, is_live: bool, present_ms: i64) -> i64 {
        if let Some(now_ms) = self.now_ms {
            return now_ms;
        }
        let now_ms = self.source(is_live).and_then(TrialCalls::time).unwrap_or(present_ms);
        self.now_ms = Some(now_ms);
        // A failure to write is kept for the end of the trial.
        let _ = self.write(|own| {
            own.recording
                .iter_mut()
                .chain(&mut own.received)
                .try_for_each(|calls| calls.add_time(now_ms))
        });
        now_ms
    }

    /// Ends the trial and refuses further writes. It saves the agent's crash, if any, and under
    /// `--rerecord` replaces the trial's old calls. `Err` means that a paid answer is not on disk.
    pub(super) fn finish(&mut self, end: TrialEnd) -> Result<(), Problem> {
        self.has_ended = true;
        self.unsaved.take().map_or(Ok(()), Err)?;
        if let Some(crash) = self.crash.as_ref().filter(|_| end != TrialEnd::Unfinished) {
            let extended =
                self.recording.iter_mut().filter(|calls| calls.access() == Access::Extend);
            extended.chain(&mut self.received).try_for_each(|calls| calls.add_crash(crash))?;
        }
        let replaced = self.recording.as_mut().filter(|calls| calls.access() == Access::Replace);
        let Some(recording) = replaced.filter(|_| end != TrialEnd::Unfinished) else {
            return Ok(());
        };
        let (calls, tools) = (self.answered.clone(), self.tools.clone());
        let now_ms = self.now_ms.filter(|_| self.has_new_answers);
        let new =
            RecordedTrial { now_ms, calls, tools, crashes: Vec::from_iter(self.crash.clone()) };
        if end == TrialEnd::Scored && self.has_new_answers {
            return recording.replace(new);
        }
        recording.replace_the_first(new)
    }

    fn serve(&mut self, call: Arc<RecordedCall>, is_replayed: bool) -> AnswerId {
        self.answered.push(Arc::clone(&call));
        self.served.push(Served { call, is_replayed });
        AnswerId(self.served.len() - 1)
    }

    fn append(&mut self, call: &Arc<RecordedCall>, request: &Request) -> Result<(), Problem> {
        if let Some(received) = &mut self.received {
            // A resume needs the text of the system prompt to see that only a masked part changed.
            received.add_parts(request)?;
            received.append(call)?;
        }
        let Some(recording) = &mut self.recording else { return Ok(()) };
        recording.add_parts(request)?;
        match recording.access() {
            Access::Read => Ok(()),
            // An older answer stands until the trial has ended, since later calls build on it.
            Access::Replace if recording.has_answer_to(call) => Ok(()),
            Access::Extend | Access::Replace => recording.append(call),
        }
    }

    /// Runs a write. Its error is returned and also kept for `finish`, since the evaluation may
    /// swallow it.
    fn write(&mut self, to: impl FnOnce(&mut Self) -> Result<(), Problem>) -> Result<(), Problem> {
        if self.has_ended {
            return Err(Problem::new("a model was called after its trial had ended"));
        }
        to(self).map_err(|problem| self.unsaved.get_or_insert(problem).clone())
    }
}

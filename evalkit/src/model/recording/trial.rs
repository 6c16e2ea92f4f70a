//! One trial's part of a recording.

use std::collections::HashMap;
use std::sync::Arc;

use evalkit_providers::{Message, Request, Response};

use super::format::{Call, Piece, RecordedTrial, RecordingLine, StoredRequest, TrialKey};
use super::history::pack;
use super::mask::{Compared, Masks};
use super::{Access, Recording, difference};
use crate::support::{Problem, lock};
use crate::trace::Purpose;

/// The calls that a recording holds for one trial, and those that the trial adds.
pub(crate) struct TrialCalls {
    recording: Arc<Recording>,
    key: TrialKey,
    with_latency: bool,
    /// Read on first use.
    recorded: Option<RecordedTrial>,
    /// Those of `recorded` that have not been replayed.
    unused: Vec<Arc<Call>>,
    /// What the trial has put in the journal.
    appended: Vec<Arc<Call>>,
}

impl TrialCalls {
    pub(crate) fn new(
        recording: Arc<Recording>,
        row: Option<&str>,
        repeat: u32,
        with_latency: bool,
    ) -> Self {
        let key = TrialKey { row: row.map(str::to_owned), repeat };
        let (unused, appended) = Default::default();
        Self { recording, key, with_latency, recorded: None, unused, appended }
    }

    pub(crate) fn access(&self) -> Access {
        self.recording.access
    }

    pub(crate) fn row(&self) -> Option<&str> {
        self.key.row.as_deref()
    }

    pub(crate) fn repeat(&self) -> u32 {
        self.key.repeat
    }

    pub(crate) fn unused(&self) -> impl Iterator<Item = &Call> {
        self.unused.iter().map(Arc::as_ref)
    }

    /// The first call with this request that has not been replayed yet, and its answer for this run.
    /// `stored` is `request`.
    pub(crate) fn take(
        &mut self,
        (purpose, model): (Purpose, Option<&str>),
        (request, stored): (&Request, &StoredRequest),
        masks: &Masks,
    ) -> Result<Option<(Arc<Call>, Response)>, Problem> {
        self.recorded()?;
        let candidates = || {
            let unused = self.unused.iter().enumerate();
            unused.filter(|(_, call)| call.purpose == purpose && call.was_put_to(model))
        };
        let same = candidates().find(|(_, call)| call.request == *stored);
        let found = same.map(|(at, call)| (at, (*call.response).clone())).or_else(|| {
            candidates().filter(|_| !masks.is_empty()).find_map(|(at, call)| {
                let renaming = masks.relate(&self.side_by_side(call, request, stored)?)?;
                Some((at, masks.rename(&call.response, &renaming)))
            })
        });
        let Some((at, response)) = found else { return Ok(None) };
        let call = self.unused.remove(at);
        // Where no judge is named and two are recorded, the first one's verdicts stand alone.
        self.unused.retain(|other| other.purpose != purpose || other.model == call.model);
        Ok(Some((call, response)))
    }

    /// Whether the agent ends with its work undone, where it went on when it was recorded: at a tool
    /// call, or before any request with tools. Other requests may be left out, such as for a title.
    pub(crate) fn went_on_after(&self, answered: &[Arc<Call>]) -> bool {
        let recorded = self.recorded.as_ref().map_or(&[][..], |it| &it.calls);
        let place = |call: &Arc<Call>| recorded.iter().position(|it| Arc::ptr_eq(it, call));
        let follows =
            |calls: &[Arc<Call>], call: &Call| calls.iter().any(|it| has_results_of(it, call));
        let lacks_results = |call: &Arc<Call>| {
            follows(&self.unused, call) && place(call).is_some() && !follows(answered, call)
        };
        let is_agent = |call: &&Arc<Call>| call.purpose.is_agent();
        let has_tools = |call: &Arc<Call>| !call.request.tools.is_empty();

        let Some(last) = answered.iter().rfind(is_agent) else { return false };
        let is_later = |next: &&Arc<Call>| place(last).is_some() && place(next) > place(last);
        let is_missed = |next| {
            !last.response.tool_calls.is_empty()
                || has_tools(next) && !answered.iter().filter(is_agent).any(has_tools)
        };
        answered.iter().any(lacks_results)
            || self.unused.iter().filter(is_agent).filter(is_later).any(is_missed)
    }

    /// The patterns to add to `masks` so that one of `recorded` answers `request`, if there are any.
    pub(crate) fn masks_lacking(
        &self,
        recorded: &[&Call],
        (request, stored): (&Request, &StoredRequest),
        masks: &Masks,
    ) -> Option<Vec<&'static str>> {
        recorded.iter().find_map(|call| masks.lacking(&self.side_by_side(call, request, stored)?))
    }

    fn side_by_side(
        &self,
        then: &Call,
        request: &Request,
        now: &StoredRequest,
    ) -> Option<Vec<Compared>> {
        difference::side_by_side(&then.request, request, now, &mut |id| self.recording.part(id))
    }

    /// The time that the trial was given when it was recorded.
    pub(crate) fn time(&mut self) -> Option<i64> {
        self.recorded().ok()?.now_ms
    }

    /// Records the time that the trial is given, unless it has one.
    pub(crate) fn add_time(&mut self, now_ms: i64) -> Result<(), Problem> {
        match self.time() {
            Some(_) => Ok(()),
            None => self.write(&RecordingLine::Time { trial: &self.key, now_ms }),
        }
    }

    /// Whether the recording has an older answer to the request of `new`.
    pub(crate) fn has_answer_to(&mut self, new: &Call) -> bool {
        self.recorded().into_iter().flat_map(|it| &it.calls).any(|old| {
            (old.purpose, &old.model, &old.request) == (new.purpose, &new.model, &new.request)
        })
    }

    /// How `request` differs from the nearest of `recorded`, which must not be empty.
    pub(crate) fn what_changed(
        &self,
        recorded: &[&Call],
        (request, stored): (&Request, &StoredRequest),
    ) -> String {
        difference::explain(recorded, request, stored, &mut |id| self.recording.part(id))
    }

    /// Makes sure that there is a journal to append to.
    pub(crate) fn open(&self) -> Result<(), Problem> {
        self.recording.with_journal(|_| Ok(()))
    }

    /// Stores the system prompt and the tools of a request whose call may be added.
    pub(crate) fn add_parts(&self, request: &Request) -> Result<(), Problem> {
        self.recording.with_journal(|journal| journal.add_parts(request))
    }

    /// Puts a call where a crash cannot lose it.
    pub(crate) fn append(&mut self, call: &Arc<Call>) -> Result<(), Problem> {
        let packed = self.pack(call, &self.appended);
        self.write(&RecordingLine::Call { trial: &self.key, call: &packed })?;
        self.appended.push(Arc::clone(call));
        Ok(())
    }

    /// Takes back a call that was appended.
    pub(crate) fn forget(&self, call: &Arc<Call>) -> Result<(), Problem> {
        match self.appended.iter().position(|other| Arc::ptr_eq(call, other)) {
            Some(at) => self.write(&RecordingLine::Forget { trial: &self.key, call: at + 1 }),
            None => Ok(()),
        }
    }

    /// Puts `calls` in place of all that the trial has.
    pub(crate) fn replace(&self, calls: &[Arc<Call>], now_ms: Option<i64>) -> Result<(), Problem> {
        let calls = (0..calls.len()).map(|at| self.pack(&calls[at], &calls[..at])).collect();
        self.write(&RecordingLine::Replace { trial: &self.key, now_ms, calls })
    }

    /// Puts `calls` in place of as many of each purpose. A trial that failed before its later calls
    /// has no newer answers to those, so they stay.
    pub(crate) fn replace_the_first(
        &mut self,
        calls: &[Arc<Call>],
        now_ms: Option<i64>,
    ) -> Result<(), Problem> {
        let mut newer = HashMap::new();
        calls.iter().for_each(|call| *newer.entry(call.purpose).or_insert(0_isize) += 1);
        let later = self.recorded().into_iter().flat_map(|it| &it.calls).filter(|old| {
            let left = newer.entry(old.purpose).or_insert(0);
            *left -= 1;
            *left < 0
        });
        let calls: Vec<_> = calls.iter().chain(later).cloned().collect();
        let now_ms = now_ms.or_else(|| self.time());
        self.replace(&calls, now_ms)
    }

    fn recorded(&mut self) -> Result<&RecordedTrial, Problem> {
        if self.recorded.is_none() {
            let recorded = lock(&self.recording.index).trial(&self.key)?;
            self.unused.clone_from(&self.recorded.insert(recorded).calls);
        }
        Ok(self.recorded.get_or_insert_default())
    }

    fn pack(&self, call: &Call, earlier: &[Arc<Call>]) -> Call<Piece> {
        Call { latency_ms: call.latency_ms.filter(|_| self.with_latency), ..pack(call, earlier) }
    }

    fn write(&self, line: &RecordingLine<'_>) -> Result<(), Problem> {
        let line = line.to_bytes();
        self.recording.with_journal(|journal| journal.append(&line))
    }
}

/// Whether `next` is the request of `call`, with its reply and then tools' results.
fn has_results_of(next: &Call, call: &Call) -> bool {
    let (before, after) = (&call.request, &next.request);
    let is_result = |it: &Arc<Message>| matches!(**it, Message::Tool { .. });
    !call.response.tool_calls.is_empty()
        && after.messages.get(before.messages.len() + 1).is_some_and(is_result)
        && (next.purpose, &after.system) == (call.purpose, &before.system)
        && after.messages.starts_with(&before.messages)
}

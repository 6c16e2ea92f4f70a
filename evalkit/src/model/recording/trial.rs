//! One trial's part of a recording.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use evalkit_providers::{Message, Request, Response};

use super::comparable::{Comparable, part_of};
use super::format::{
    Call, Crash, Known, Part, Piece, RecordedTrial, RecordingLine, StoredRequest, TrialKey,
};
use super::format::{system_id, tool_id};
use super::history::pack;
use super::mask::Masks;
use super::row_words::{RowWords, TrialRow};
use super::{Access, Recording, difference, suggestion, unchanged};
use crate::context::ToolExchange;
use crate::support::secrets::Bindings;
use crate::support::{Problem, lock};
use crate::trace::Purpose;

/// The calls that a recording holds for one trial, and those that the trial adds.
pub(crate) struct TrialCalls {
    pub(super) recording: Arc<Recording>,
    pub(super) key: TrialKey,
    with_latency: bool,
    /// Read on first use.
    pub(super) recorded: Option<RecordedTrial>,
    /// Those of `recorded` that have not been replayed.
    pub(super) unused: Vec<Arc<Call>>,
    /// Those that were answered under another `extra_body`.
    ruled_out: Vec<Arc<Call>>,
    /// The tools' results that have not been used; worked out on first use.
    pub(super) results: Option<Vec<Known>>,
    /// What the trial has put in the journal.
    appended: Vec<Arc<Call>>,
    pub(super) words: TrialRow,
    /// Under `--rerecord`, the parts of its new requests, which the recording may not have yet.
    new_parts: Mutex<HashMap<String, Part>>,
    /// What this run has in the places of the recorded secrets.
    pub(super) secrets: Bindings,
}

impl TrialCalls {
    pub(crate) fn new(
        recording: Arc<Recording>,
        row: Option<&str>,
        repeat: u32,
        with_latency: bool,
    ) -> Self {
        let key = TrialKey { row: row.map(str::to_owned), repeat };
        let (unused, ruled_out, results, appended, words, new_parts, secrets) = Default::default();
        Self {
            recording,
            key,
            with_latency,
            recorded: None,
            unused,
            ruled_out,
            results,
            appended,
            secrets,
            words,
            new_parts,
        }
    }

    /// Says which words are the row's, so that no mask hides an edit of them.
    pub(crate) fn set_row(&mut self, words: &TrialRow) {
        self.words = words.clone();
    }

    pub(crate) fn access(&self) -> Access {
        self.recording.access
    }

    /// Whether new lines go in as they come. Under `--rerecord`, they do where no older answer stands.
    pub(crate) fn is_being_extended(&self) -> bool {
        self.access() == Access::Extend || !self.appended.is_empty()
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
            let mut alike = candidates().filter(|(_, call)| may_match(call, stored)).peekable();
            alike.peek()?;
            let now = self.comparable(stored, purpose, (request, stored));
            alike.find_map(|(at, call)| {
                let then = self.comparable(&call.request, purpose, (request, stored));
                let renaming = masks.relate(&then, &now, self.words.shown_to(purpose))?;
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
        let later = place(last).map_or(&[][..], |at| &recorded[at + 1..]);
        let sequel = later.iter().filter(is_agent).take_while(|next| !next.branches);
        let is_unused = |next: &&Arc<Call>| self.unused.iter().any(|call| Arc::ptr_eq(call, next));
        let is_missed = |next| {
            !last.response.tool_calls.is_empty()
                || has_tools(next) && !answered.iter().filter(is_agent).any(has_tools)
        };
        answered.iter().any(lacks_results) || sequel.filter(is_unused).any(is_missed)
    }

    /// The patterns to add to `masks` so that one of `recorded` answers `request`, if there are any.
    pub(crate) fn masks_lacking(
        &self,
        recorded: &[&Call],
        (request, stored): (&Request, &StoredRequest),
        masks: &Masks,
    ) -> Option<Vec<String>> {
        let is_as_long = |call: &&&Call| call.request.messages.len() == stored.messages.len();
        recorded.iter().filter(is_as_long).find_map(|call| {
            let [then, now] = [&call.request, stored]
                .map(|either| self.comparable(either, call.purpose, (request, stored)));
            suggestion::lacking(masks, &then, &now, self.words.shown_to(call.purpose))
        })
    }

    /// Most of a recorded request's parts are those of this run's too, and need not be read.
    fn comparable(
        &self,
        request: &StoredRequest,
        purpose: Purpose,
        now: (&Request, &StoredRequest),
    ) -> Comparable {
        Comparable::of(request, purpose, &|id| part_of(now, id).or_else(|| self.recording.part(id)))
    }

    /// The judge or the simulated user that was recorded first.
    pub(crate) fn model_for(&mut self, purpose: Purpose) -> Option<String> {
        self.recorded().ok()?.calls.iter().find(|call| call.purpose == purpose)?.model.clone()
    }

    /// Keeps the answers that were given under another `extra_body` from being replayed.
    pub(crate) fn rule_out_other_extra_bodies(
        &mut self,
        purpose: Purpose,
        hash: &str,
    ) -> Result<(), Problem> {
        self.recorded()?;
        let is_other = |call: &mut Arc<Call>| {
            call.purpose == purpose && call.extra_body.as_ref().is_some_and(|then| then != hash)
        };
        self.ruled_out.extend(self.unused.extract_if(.., is_other));
        Ok(())
    }

    /// Whether that has left no answer for this purpose.
    pub(crate) fn has_other_extra_bodies(&self, purpose: Purpose) -> bool {
        let has_any = |calls: &[Arc<Call>]| calls.iter().any(|call| call.purpose == purpose);
        has_any(&self.ruled_out) && !has_any(&self.unused)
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

    /// How `request` differs from the nearest of `recorded`, apart from what is masked.
    pub(crate) fn what_changed(
        &self,
        recorded: &[&Call],
        (request, stored): (&Request, &StoredRequest),
        masks: &Masks,
    ) -> String {
        let purpose = recorded.first().map_or(Purpose::Agent, |call| call.purpose);
        let spelt_out = |either| self.comparable(either, purpose, (request, stored));
        let now = spelt_out(stored);
        let recorded = Vec::from_iter(recorded.iter().map(|call| spelt_out(&call.request)));
        let align = |then| masks.align(then, &now, self.words.shown_to(purpose)).0;
        let change = difference::explain(&Vec::from_iter(recorded.iter().map(align)), &now);
        let is_masked = |then| masks.relate(then, &now, &RowWords::default()).is_some();
        if recorded.iter().any(is_masked) {
            return format!("{change}; no mask covers a row's own words");
        }
        change
    }

    /// Makes sure that there is a journal to append to.
    pub(crate) fn open(&self) -> Result<(), Problem> {
        self.recording.with_journal(|_| Ok(()))
    }

    /// Stores the system prompt and the tools of a request whose call may be added.
    pub(crate) fn add_parts(&self, request: &Request) -> Result<(), Problem> {
        if self.access() == Access::Replace {
            let parts = &mut *lock(&self.new_parts);
            for text in request.system.iter() {
                parts.entry(system_id(text)).or_default().text.get_or_insert_with(|| text.clone());
            }
            for tool in &request.tools {
                parts.entry(tool_id(tool)).or_default().tool = Some(tool.clone());
            }
        }
        self.recording.with_journal(|journal| journal.add_parts(request))
    }

    /// Puts a call where a crash cannot lose it.
    pub(crate) fn append(&mut self, call: &Arc<Call>) -> Result<(), Problem> {
        let branches = call.purpose.is_agent() && self.has_left_the_recorded_way();
        let packed = Call { branches, ..self.pack(call, &self.appended) };
        self.write(&RecordingLine::Call { trial: &self.key, call: &packed })?;
        self.appended.push(Arc::clone(call));
        Ok(())
    }

    /// Whether the agent's first new call comes after lines that this trial did not replay.
    fn has_left_the_recorded_way(&self) -> bool {
        let is_agent = |call: &&Arc<Call>| call.purpose.is_agent();
        let last = self.recorded.iter().flat_map(|trial| &trial.calls).rfind(is_agent);
        !self.appended.iter().any(|call| is_agent(&call))
            && last.is_some_and(|last| self.unused.iter().any(|call| Arc::ptr_eq(call, last)))
    }

    /// Takes back a call that was appended.
    pub(crate) fn forget(&self, call: &Arc<Call>) -> Result<(), Problem> {
        match self.appended.iter().position(|other| Arc::ptr_eq(call, other)) {
            Some(at) => self.write(&RecordingLine::Forget { trial: &self.key, call: at + 1 }),
            None => Ok(()),
        }
    }

    /// Puts `new` in place of all that the trial has, unless it says nothing new.
    pub(crate) fn replace(&mut self, new: RecordedTrial) -> Result<(), Problem> {
        let RecordedTrial { now_ms, calls, tools, crashes } = match self.unchanged_by(&new) {
            Some(old) => {
                RecordedTrial { now_ms: old.now_ms.or(new.now_ms), crashes: new.crashes, ..old }
            }
            None => new,
        };
        let calls = (0..calls.len()).map(|at| self.pack(&calls[at], &calls[..at])).collect();
        self.write(&RecordingLine::Replace { trial: &self.key, now_ms, calls })?;
        tools.iter().try_for_each(|tool| self.add_tool(tool))?;
        crashes
            .iter()
            .try_for_each(|crash| self.write(&RecordingLine::Crash { trial: &self.key, crash }))
    }

    /// The recorded trial, if `new` differs from it only in ids, times and usage.
    fn unchanged_by(&mut self, new: &RecordedTrial) -> Option<RecordedTrial> {
        let old = self.recorded().ok()?.clone();
        let subject = self.recording.survey.subject.as_ref().filter(|test| !test.is_metered)?;
        let new_parts = lock(&self.new_parts);
        let part = |id: &str| new_parts.get(id).cloned().or_else(|| self.recording.part(id));
        let masking = (&subject.masks, &self.words);
        let has_same_calls = unchanged::replays_as(&old.calls, &new.calls, masking, &part);
        let has_new_crash = new.crashes.iter().any(|crash| !old.crashes.contains(crash));
        (has_same_calls && !has_new_crash && unchanged::has_same_results(&old, new)).then_some(old)
    }

    /// Puts the calls of `new` in place of as many of each purpose. A trial that failed before its
    /// later calls has no newer answers to those, so they stay, and so do their tools' results.
    pub(crate) fn replace_the_first(&mut self, mut new: RecordedTrial) -> Result<(), Problem> {
        let old = self.recorded().cloned().unwrap_or_default();
        let mut newer = HashMap::new();
        new.calls.iter().for_each(|call| *newer.entry(call.purpose).or_insert(0_isize) += 1);
        new.calls.extend(old.calls.into_iter().filter(|old| {
            let left = newer.entry(old.purpose).or_insert(0);
            *left -= 1;
            *left < 0
        }));
        let is_replaced = |old: &ToolExchange| {
            new.tools.iter().any(|new| (&new.name, &new.arguments) == (&old.name, &old.arguments))
        };
        let later_tools = Vec::from_iter(old.tools.into_iter().filter(|old| !is_replaced(old)));
        new.tools.extend(later_tools);
        // A replay without the tools goes on to those later calls, and must still fail.
        let after = Crash::mark_of(&new.calls);
        let later_crash = new.crashes.iter().find(|crash| crash.after != after).cloned();
        new.crashes.extend(later_crash.map(|crash| Crash { after, ..crash }));
        self.replace(RecordedTrial { now_ms: new.now_ms.or(old.now_ms), ..new })
    }

    pub(super) fn recorded(&mut self) -> Result<&RecordedTrial, Problem> {
        if self.recorded.is_none() {
            let recorded = lock(&self.recording.index).trial(&self.key)?;
            self.unused.clone_from(&self.recorded.insert(recorded).calls);
            // A request that was sent again gets the answer that the agent went on with.
            self.unused.sort_by_key(|call| call.is_abandoned);
        }
        Ok(self.recorded.get_or_insert_default())
    }

    fn pack(&self, call: &Call, earlier: &[Arc<Call>]) -> Call<Piece> {
        Call { latency_ms: call.latency_ms.filter(|_| self.with_latency), ..pack(call, earlier) }
    }

    pub(super) fn write(&self, line: &RecordingLine<'_>) -> Result<(), Problem> {
        let line = line.to_bytes();
        self.recording.with_journal(|journal| journal.append(&line))
    }
}

/// Rules out most recorded calls before they are spelt out.
fn may_match(call: &Call, now: &StoredRequest) -> bool {
    let then = &call.request;
    (then.messages.len(), then.tools.len()) == (now.messages.len(), now.tools.len())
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

//! Writes a trial's new calls to the recording's journal.
//!
//! `--record` appends each call as it is answered. `--rerecord` replaces the trial as a whole when
//! it ends, because an old call's request builds on the old answers before it.

use std::collections::HashMap;
use std::sync::Arc;

use evalkit_providers::Request;

use super::format::{Crash, Piece, RecordedCall, RecordedTrial, RecordingLine, system_id};
use super::history::pack;
use super::trial::TrialCalls;
use super::{Access, unchanged};
use crate::context::ToolExchange;
use crate::support::{Problem, lock};

impl TrialCalls {
    /// Makes sure that there is a journal to append to.
    pub(crate) fn open(&self) -> Result<(), Problem> {
        self.recording.with_journal(|_| Ok(()))
    }

    /// Whether the recording has an older answer to the request of `new`.
    pub(crate) fn has_answer_to(&mut self, new: &RecordedCall) -> bool {
        let Ok(recorded) = self.recorded() else { return false };
        recorded.calls.iter().any(|old| {
            (old.purpose, &old.model, &old.request) == (new.purpose, &new.model, &new.request)
        })
    }

    /// Stores the system prompt and the tools of a request whose call may be added.
    pub(crate) fn add_parts(&self, request: &Request) -> Result<(), Problem> {
        if self.access() == Access::Replace {
            // They are needed at the trial's end, to see whether anything has changed.
            let mut parts = lock(&self.new_parts);
            if let Some(text) = &request.system {
                parts.entry(system_id(text)).or_default().text.get_or_insert_with(|| text.clone());
            }
            for tool in &request.tools {
                parts.entry(tool.id().to_string()).or_default().tool = Some(tool.clone());
            }
        }
        self.recording.with_journal(|journal| journal.add_parts(request))
    }

    /// Puts a call where a crash cannot lose it.
    pub(crate) fn append(&mut self, call: &Arc<RecordedCall>) -> Result<(), Problem> {
        let branches = call.purpose.is_agent() && self.starts_a_branch();
        let packed = RecordedCall { branches, ..self.pack(call, &self.appended) };
        self.write(&RecordingLine::Call { trial: &self.key, call: &packed })?;
        self.appended.push(Arc::clone(call));
        Ok(())
    }

    /// Whether the agent's next new call is its first, and does not go on from the last recorded one.
    /// That is so when its prompt has changed, and `--record` keeps the answers to both prompts.
    fn starts_a_branch(&self) -> bool {
        let is_the_first = !self.appended.iter().any(|call| call.purpose.is_agent());
        let last_recorded = self.recorded_calls().iter().rfind(|call| call.purpose.is_agent());
        is_the_first && last_recorded.is_some_and(|last| self.is_unused(last))
    }

    /// Takes back a call that was appended.
    pub(crate) fn forget(&self, call: &Arc<RecordedCall>) -> Result<(), Problem> {
        match self.appended.iter().position(|other| Arc::ptr_eq(call, other)) {
            Some(place) => self.write(&RecordingLine::Forget { trial: &self.key, call: place + 1 }),
            None => Ok(()),
        }
    }

    /// Puts `new` in place of all that the trial has.
    ///
    /// If only ids, times and usage differ, the old lines are written again, so that the recording's
    /// diff shows nothing.
    pub(crate) fn replace(&mut self, new: RecordedTrial) -> Result<(), Problem> {
        let RecordedTrial { now_ms, calls, tools, crashes } = match self.unchanged_by(&new) {
            Some(old) => {
                RecordedTrial { now_ms: old.now_ms.or(new.now_ms), crashes: new.crashes, ..old }
            }
            None => new,
        };
        let calls =
            (0..calls.len()).map(|place| self.pack(&calls[place], &calls[..place])).collect();
        self.write(&RecordingLine::Replace { trial: &self.key, now_ms, calls })?;
        for tool in &tools {
            self.add_tool(tool)?;
        }
        for crash in &crashes {
            self.write(&RecordingLine::Crash { trial: &self.key, crash })?;
        }
        Ok(())
    }

    /// The recorded trial, if `new` differs from it only in ids, times and usage.
    fn unchanged_by(&mut self, new: &RecordedTrial) -> Option<RecordedTrial> {
        let old = self.recorded().ok()?.clone();
        // If the test has a gate on cost or latency, new times and usage count as a change.
        let test = self.recording.survey.subject.as_ref().filter(|test| !test.is_metered)?;
        let new_parts = lock(&self.new_parts);
        let find_part = |id: &str| new_parts.get(id).cloned().or_else(|| self.recording.part(id));

        let masking = (&test.masks, &self.words);
        let has_same_calls = unchanged::replays_as(&old.calls, &new.calls, masking, &find_part);
        let has_new_crash = new.crashes.iter().any(|crash| !old.crashes.contains(crash));
        (has_same_calls && !has_new_crash && unchanged::has_same_results(&old, new)).then_some(old)
    }

    /// Replaces the start of the trial, for one that failed before it had made all its calls.
    ///
    /// Only a newer answer may replace a paid one. So if the agent made two calls and the judge none,
    /// the agent's first two are replaced, and its later ones and all the judge's stay.
    pub(crate) fn replace_the_first(&mut self, mut new: RecordedTrial) -> Result<(), Problem> {
        let old = self.recorded().cloned().unwrap_or_default();

        let mut to_replace = HashMap::new();
        for call in &new.calls {
            *to_replace.entry(call.purpose).or_insert(0_usize) += 1;
        }
        for call in old.calls {
            match to_replace.get_mut(&call.purpose) {
                Some(count @ 1..) => *count -= 1,
                _ => new.calls.push(call),
            }
        }

        let has_newer_result = |old: &ToolExchange| {
            new.tools.iter().any(|new| (&new.name, &new.arguments) == (&old.name, &old.arguments))
        };
        let later_tools =
            Vec::from_iter(old.tools.into_iter().filter(|old| !has_newer_result(old)));
        new.tools.extend(later_tools);

        // A replay that skips the tools never reaches the crash, and goes on to the calls that were
        // kept. It must still fail, so the crash is noted after those too.
        let after = Crash::mark_of(&new.calls);
        let earlier_crash = new.crashes.iter().find(|crash| crash.after != after).cloned();
        new.crashes.extend(earlier_crash.map(|crash| Crash { after, ..crash }));

        self.replace(RecordedTrial { now_ms: new.now_ms.or(old.now_ms), ..new })
    }

    /// `call` as a line, in which the messages that `earlier` calls hold are only referred to.
    fn pack(&self, call: &RecordedCall, earlier: &[Arc<RecordedCall>]) -> RecordedCall<Piece> {
        RecordedCall {
            latency_ms: call.latency_ms.filter(|_| self.with_latency),
            ..pack(call, earlier)
        }
    }
}

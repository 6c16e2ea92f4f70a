//! One trial's part of a recording.
//!
//! The recorded calls are read on first use, and each is replayed at most once. The methods are
//! spread by their jobs:
//!
//! | File | Job |
//! |---|---|
//! | `lookup` | Finds the answer to a request, or says why there is none |
//! | `tools` | Finds a skipped tool's result, and the answer that followed it |
//! | `early_stop` | Notices an agent that ends sooner than it did when it was recorded |
//! | `writing` | Adds new calls, or replaces the old ones |

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use super::format::{Known, Part, RecordedCall, RecordedTrial, RecordingLine, TrialKey};
use super::row_words::TrialRow;
use super::{Access, Recording};
use crate::support::secrets::Bindings;
use crate::support::{Problem, lock};
use crate::trace::Purpose;

/// The calls that a recording holds for one trial, and those that the trial adds.
pub(crate) struct TrialCalls {
    pub(super) recording: Arc<Recording>,
    pub(super) key: TrialKey,
    /// The test has a gate on latency, so the time of each call is recorded too.
    pub(super) with_latency: bool,
    /// What the recording holds for this trial. It is `None` until it is first needed.
    pub(super) recorded: Option<RecordedTrial>,
    /// The recorded calls that have not been replayed yet.
    pub(super) unused: Vec<Arc<RecordedCall>>,
    /// The recorded calls that may not be replayed, because the provider's `extra_body` has changed
    /// since.
    ruled_out: Vec<Arc<RecordedCall>>,
    /// The tools' results that have not been used. They are worked out on first use.
    pub(super) results: Option<Vec<Known>>,
    /// What the trial has put in the journal.
    pub(super) appended: Vec<Arc<RecordedCall>>,
    /// The values of the trial's dataset row, to which masks never apply.
    pub(super) words: TrialRow,
    /// Under `--rerecord`, the system prompts and tools of its new requests, which the recording may
    /// not have yet.
    pub(super) new_parts: Mutex<HashMap<String, Part>>,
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
        Self {
            recording,
            key: TrialKey { row: row.map(str::to_owned), repeat },
            with_latency,
            recorded: None,
            unused: Vec::new(),
            ruled_out: Vec::new(),
            results: None,
            appended: Vec::new(),
            words: TrialRow::default(),
            new_parts: Mutex::default(),
            secrets: Bindings::default(),
        }
    }

    /// Sets the values of the trial's dataset row. Masks never apply to them, so editing the row
    /// always causes a replay miss.
    pub(crate) fn set_row(&mut self, words: &TrialRow) {
        self.words = words.clone();
    }

    pub(crate) fn access(&self) -> Access {
        self.recording.access
    }

    /// Whether new lines are written as they come. Under `--rerecord` they wait for the trial's end,
    /// unless a call has been added that had no older answer to replace.
    pub(crate) fn is_being_extended(&self) -> bool {
        self.access() == Access::Extend || !self.appended.is_empty()
    }

    pub(crate) fn row(&self) -> Option<&str> {
        self.key.row.as_deref()
    }

    pub(crate) fn repeat(&self) -> u32 {
        self.key.repeat
    }

    pub(crate) fn unused(&self) -> impl Iterator<Item = &RecordedCall> {
        self.unused.iter().map(Arc::as_ref)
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
        let is_other = |call: &mut Arc<RecordedCall>| {
            call.purpose == purpose && call.extra_body.as_ref().is_some_and(|then| then != hash)
        };
        self.ruled_out.extend(self.unused.extract_if(.., is_other));
        Ok(())
    }

    /// Whether every remaining answer for this purpose was given under another `extra_body`.
    pub(crate) fn has_other_extra_bodies(&self, purpose: Purpose) -> bool {
        let has_any =
            |calls: &[Arc<RecordedCall>]| calls.iter().any(|call| call.purpose == purpose);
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

    /// Takes `exchanges` as what the recording holds, although they have only just been added to it.
    pub(crate) fn assume(&mut self, exchanges: RecordedTrial) {
        self.unused.clone_from(&exchanges.calls);
        self.recorded = Some(exchanges);
    }

    /// Reads the trial's calls, unless they have been read.
    pub(super) fn recorded(&mut self) -> Result<&RecordedTrial, Problem> {
        if self.recorded.is_none() {
            let recorded = lock(&self.recording.index).trial(&self.key)?;
            // If the agent gave up on a request and sent it again, a replay gets the second answer,
            // since that is the one that the agent went on with.
            let (abandoned, answered): (Vec<_>, Vec<_>) =
                recorded.calls.iter().cloned().partition(|call| call.is_abandoned);
            self.unused = answered;
            self.unused.extend(abandoned);
            self.recorded = Some(recorded);
        }
        Ok(self.recorded.get_or_insert_default())
    }

    /// The recorded calls in their order. There are none until [`Self::recorded`] has read them.
    pub(super) fn recorded_calls(&self) -> &[Arc<RecordedCall>] {
        self.recorded.as_ref().map_or(&[], |trial| &trial.calls)
    }

    /// The calls that were recorded after `answer`. There are none if it is a new answer.
    pub(super) fn calls_after(&self, answer: &Arc<RecordedCall>) -> &[Arc<RecordedCall>] {
        let calls = self.recorded_calls();
        let place = calls.iter().position(|call| Arc::ptr_eq(call, answer));
        place.map_or(&[], |place| &calls[place + 1..])
    }

    /// Whether this very call has not been replayed. Another with the same content does not count.
    pub(super) fn is_unused(&self, call: &RecordedCall) -> bool {
        self.unused.iter().any(|unused| std::ptr::eq(&**unused, call))
    }

    pub(super) fn write(&self, line: &RecordingLine<'_>) -> Result<(), Problem> {
        let line = line.to_bytes();
        self.recording.with_journal(|journal| journal.append(&line))
    }
}

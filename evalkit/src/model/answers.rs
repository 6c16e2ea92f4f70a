//! The answers that one trial has had, and which recordings they go into.

use std::sync::Arc;
use std::time::Duration;

use evalkit_providers::Request;

use super::recording::{Access, Call, TrialCalls};
use crate::support::Problem;

#[derive(Default)]
pub(super) struct TrialAnswers {
    /// The trial's part of the test's recording.
    pub(super) recording: Option<TrialCalls>,
    /// The trial's part of what the run has received.
    pub(super) received: Option<TrialCalls>,
    /// Every call so far, replayed or not.
    pub(super) answered: Vec<Arc<Call>>,
    /// One of them was paid for by this run.
    pub(super) has_new_answers: bool,
    /// The time that the replayed calls of the model under test once took.
    pub(super) replayed_time: Duration,
    /// One of those calls was recorded without its time.
    pub(super) untimed: bool,
    /// Why an answer could not be written down.
    pub(super) unsaved: Option<Problem>,
    /// What `cx.now()` gives, once it has been asked.
    pub(super) now_ms: Option<i64>,
    pub(super) has_ended: bool,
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

impl TrialAnswers {
    /// Where a model's answers are looked for, and where those of one that `is_live` first go.
    pub(super) fn source(&mut self, is_live: bool) -> Option<&mut TrialCalls> {
        self.received.as_mut().filter(|_| is_live).or(self.recording.as_mut())
    }

    pub(super) fn keep(&mut self, call: Arc<Call>, request: &Request) -> Result<(), Problem> {
        self.has_new_answers = true;
        self.answered.push(Arc::clone(&call));
        if let Some(received) = &mut self.received {
            received.append(&call)?;
        }
        let Some(recording) = &mut self.recording else { return Ok(()) };
        recording.add_parts(request)?;
        match recording.access() {
            Access::Read => Ok(()),
            // An older answer stands until the trial has ended, since later calls build on it.
            Access::Replace if recording.has_answer_to(&call) => Ok(()),
            Access::Extend | Access::Replace => recording.append(&call),
        }
    }

    pub(super) fn finish(&mut self, end: TrialEnd) -> Result<(), Problem> {
        self.has_ended = true;
        self.unsaved.take().map_or(Ok(()), Err)?;
        let replaced = self.recording.as_mut().filter(|it| it.access() == Access::Replace);
        match (replaced, end) {
            (None, _) | (_, TrialEnd::Unfinished) => Ok(()),
            (Some(recording), TrialEnd::Scored) if self.has_new_answers => {
                recording.replace(&self.answered, self.now_ms)
            }
            (Some(recording), _) => {
                let now_ms = self.now_ms.filter(|_| self.has_new_answers);
                recording.replace_the_first(&self.answered, now_ms)
            }
        }
    }
}

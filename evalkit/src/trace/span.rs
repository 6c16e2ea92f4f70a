//! Calls that have begun and have yet to end.

use std::fmt::Display;
use std::ops::Deref;
use std::time::Instant;

use evalkit_providers::{Arguments, ToolCall, Usage};
use serde::Serialize;
use serde_json::Value;

use super::recorder::to_value;
use super::{
    Chooser, ModelCall, Provenance, Recorder, StepId, StepKind, ToolStatus, ToolUse, milliseconds,
};

/// What a call's step says until the call ends, and for good if it panics or is cancelled.
const UNFINISHED: &str = "the call never finished";

impl Recorder {
    /// Begins a tool call, whose arguments serialise to a JSON object.
    pub fn tool(&self, name: impl Into<String>, arguments: impl Serialize) -> ToolSpan {
        let call = ToolCall::new(name, Arguments::read(to_value(arguments)));
        let span = self.begin(&call, Chooser::Unstated);
        self.note_reported(span.step);
        span
    }

    /// Begins a call to a model that does not go through a [`Context`](crate::Context).
    pub fn model(&self, name: impl Into<String>) -> ModelSpan {
        let error = Some(UNFINISHED.to_owned());
        let step = self.add(StepKind::Model(ModelCall {
            name: name.into(),
            error,
            ..ModelCall::default()
        }));
        ModelSpan { recorder: self.clone(), step, began: Instant::now() }
    }

    /// Begins `call`, in the step where a model asked for it if there is one, so it counts once.
    pub(crate) fn begin(&self, call: &ToolCall, chooser: Chooser) -> ToolSpan {
        let step = self.awaiting(call).unwrap_or_else(|| {
            let provenance = Provenance { chooser, ..Provenance::default() };
            self.add(StepKind::Tool(ToolUse { provenance, ..ToolUse::not_run(call.clone()) }))
        });
        self.resume(step)
    }

    /// Begins the call that `step` holds.
    pub(crate) fn resume(&self, step: StepId) -> ToolSpan {
        let start_ms = Some(self.elapsed_ms());
        self.update(step, |step| step.start_ms = start_ms);
        let span = ToolSpan { inner: self.inside(step), step, began: Instant::now() };
        span.set(ToolStatus::Error, UNFINISHED.into());
        span
    }
}

/// A tool call in progress. It is a [`Recorder`] too, whose steps go inside the call.
///
/// A call that is dropped without being ended is an `error`.
#[derive(Debug)]
#[must_use = "a call that is not ended counts as an error"]
pub struct ToolSpan {
    inner: Recorder,
    step: StepId,
    began: Instant,
}

impl ToolSpan {
    /// Names the server or other dependency behind the call.
    pub fn server(self, name: impl Into<String>) -> Self {
        let name = name.into();
        self.inner.update(self.step, |step| {
            if let StepKind::Tool(tool) = &mut step.kind {
                tool.server = Some(name);
            }
        });
        self
    }

    /// Ends the call as `ok` or `error`, and hands the result back.
    pub fn finish<T: Serialize, E: Display>(self, result: Result<T, E>) -> Result<T, E> {
        match result {
            Ok(value) => Ok(self.ok(value)),
            Err(error) => {
                self.fail(&error);
                Err(error)
            }
        }
    }

    /// Ends the call as `ok`, and hands the result back.
    pub fn ok<T: Serialize>(self, result: T) -> T {
        self.set(ToolStatus::Ok, to_value(&result));
        result
    }

    /// Ends the call as `error`.
    pub fn fail(self, error: impl Display) {
        self.set(ToolStatus::Error, error.to_string().into());
    }

    /// Ends the call as `denied`: a policy refused it.
    pub fn deny(self, reason: impl Display) {
        self.set(ToolStatus::Denied, reason.to_string().into());
    }

    pub(crate) fn set(&self, status: ToolStatus, result: Value) {
        self.inner.update(self.step, |step| step.set_result(status, Some(result)));
    }

    pub(crate) fn step(&self) -> StepId {
        self.step
    }
}

impl Deref for ToolSpan {
    type Target = Recorder;

    fn deref(&self) -> &Recorder {
        &self.inner
    }
}

impl Drop for ToolSpan {
    fn drop(&mut self) {
        let duration_ms = Some(milliseconds(self.began.elapsed()));
        self.inner.update(self.step, |step| step.duration_ms = duration_ms);
    }
}

impl ToolUse {
    /// The call began and was never ended, so it may or may not have had its effect.
    pub(crate) fn is_unfinished(&self) -> bool {
        self.status == ToolStatus::Error && self.result_text() == UNFINISHED
    }
}

/// A model call in progress. One that is dropped without being ended has failed.
#[derive(Debug)]
#[must_use = "a call that is not ended counts as failed"]
pub struct ModelSpan {
    recorder: Recorder,
    step: StepId,
    began: Instant,
}

impl ModelSpan {
    /// Ends the call with the tokens, and the cost if it is known.
    pub fn ok(self, usage: Usage) {
        self.end(usage, None);
    }

    /// Ends a call that gave no answer.
    pub fn fail(self, error: impl Display) {
        self.end(Usage::zero(), Some(error.to_string()));
    }

    fn end(self, usage: Usage, error: Option<String>) {
        self.recorder.update(self.step, |step| {
            if let StepKind::Model(call) = &mut step.kind {
                (call.usage, call.error) = (usage, error);
            }
        });
    }
}

impl Drop for ModelSpan {
    fn drop(&mut self) {
        let duration_ms = Some(milliseconds(self.began.elapsed()));
        self.recorder.update(self.step, |step| step.duration_ms = duration_ms);
    }
}

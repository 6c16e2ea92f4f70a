//! Where evalkit could not see all of an agent's calls, they are unknown, and no check on them passes.
//!
//! evalkit's checks ask [`Trace::unknown_calls`] first. An evaluation's own code may not, and
//! `!trace.called("refund")` would then pass, so reading such calls is noted for the trial.

use std::cell::OnceCell;

use super::Trace;
use crate::support::Problem;

tokio::task_local! {
    static WAS_READ: OnceCell<Problem>;
}

impl Trace {
    /// Why the trace may lack calls that the agent made, if it may. Then no check on calls passes,
    /// and an evaluation that reads the calls itself is an `error` fault.
    pub fn unknown_calls(&self) -> Option<&str> {
        self.unknown_calls.as_deref()
    }

    /// What a check on calls fails with, if they are unknown.
    pub(crate) fn unknown_calls_reason(&self) -> Option<String> {
        self.unknown_calls().map(|why| format!("the calls are unknown: {why}"))
    }

    pub(crate) fn note_reading_calls(&self) {
        if let Some(reason) = self.unknown_calls_reason() {
            let hint = "check only the reply's text, or have the agent report its calls as `tool_calls` or in a message list, with no other lists or objects";
            let _ = WAS_READ.try_with(|noted| noted.set(Problem::new(reason).hint(hint)));
        }
    }
}

/// Runs `evaluation`, and also says whether it read calls that are unknown.
pub(crate) async fn noting_unknown_calls<T>(
    evaluation: impl Future<Output = T>,
) -> (T, Option<Problem>) {
    let noted = async { (evaluation.await, WAS_READ.with(|noted| noted.get().cloned())) };
    WAS_READ.scope(OnceCell::new(), noted).await
}

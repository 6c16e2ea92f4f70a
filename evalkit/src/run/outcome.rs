//! Turns whatever an evaluation did into a score, and says whose fault a failure was.

use std::fmt::Display;

use crate::score::{Fault, Score};
use crate::support::Problem;

/// A valid score; with a fault, it is 0 and has no metrics.
pub(super) struct Outcome {
    pub(super) score: Score,
    pub(super) fault: Option<Fault>,
}

impl Outcome {
    pub(super) fn fault(fault: Fault, reason: impl Display) -> Self {
        Self { score: Score::new(0.0).reason(reason.to_string()), fault: Some(fault) }
    }

    /// What the function returned.
    pub(super) fn of(returned: Result<Score, Problem>) -> Self {
        match returned.map(|score| (score.invalid(), score)) {
            Ok((None, score)) => Self { score, fault: None },
            Ok((Some(why), score)) => Self { score, fault: None }.overruled(Fault::Error, why),
            Err(reason) => Self::fault(Fault::Error, reason),
        }
    }

    /// What a `should_error` function returned, and whether the agent that it invoked, if any, succeeded.
    pub(super) fn expecting_error(
        returned: Result<Score, Problem>,
        invocation: Option<bool>,
    ) -> Self {
        match (returned, invocation) {
            (Err(error), None | Some(false)) => {
                Self::of(Ok(Score::new(1.0).reason(format!("failed as expected: {error}"))))
            }
            // The function looked at the agent's error.
            (returned @ Ok(_), Some(false)) => Self::of(returned),
            (Err(error), Some(true)) => {
                let hint = "`should_error` waits for the agent's own error, and not for a timeout, \
                    a cancellation, an outage or a later error of the evaluation";
                Self::fault(Fault::Error, error.hint(hint))
            }
            (Ok(Score { data, labels, .. }), None | Some(true)) => {
                let missed = Score::new(0.0).reason("should_error: no error was returned");
                Self::of(Ok(Score { data, labels, ..missed }))
            }
        }
    }

    /// A fault in place of this outcome. The data and the labels stay.
    pub(super) fn overruled(self, fault: Fault, reason: impl Display) -> Self {
        let Score { data, labels, .. } = self.score;
        let zero = Self::fault(fault, reason);
        Self { score: Score { data, labels, ..zero.score }, ..zero }
    }

    pub(super) fn then_failed_to_clean_up(self, reason: &Problem) -> Self {
        let reason = match self.score.get_reason().filter(|_| self.fault.is_some()) {
            Some(earlier) => format!("{earlier}; then {reason}"),
            None => reason.to_string(),
        };
        self.overruled(Fault::Setup, reason)
    }
}

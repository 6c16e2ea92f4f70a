//! Turns whatever an evaluation did into a score, and says whose fault a failure was.

use crate::score::{Fault, Score};

/// A valid score; with a fault, it is 0 and has no metrics.
pub(super) struct Outcome {
    pub(super) score: Score,
    pub(super) fault: Option<Fault>,
}

impl Outcome {
    pub(super) fn fault(fault: Fault, reason: impl Into<String>) -> Self {
        Self { score: Score::new(0.0).reason(reason), fault: Some(fault) }
    }

    /// What the function returned.
    pub(super) fn of(returned: Result<Score, String>) -> Self {
        match returned.map(|score| (score.invalid(), score)) {
            Ok((None, score)) => Self { score, fault: None },
            Ok((Some(why), score)) => Self { score, fault: None }.overruled(Fault::Error, why),
            Err(reason) => Self::fault(Fault::Error, reason),
        }
    }

    /// What a `should_error` function returned, and how the agent that it invoked ended, if any.
    pub(super) fn expecting_error(
        returned: Result<Score, String>,
        invocation: Option<Result<(), String>>,
    ) -> Self {
        match (returned, invocation) {
            (Err(error), None | Some(Err(_))) => {
                Self::of(Ok(Score::new(1.0).reason(format!("failed as expected: {error}"))))
            }
            // The function looked at the agent's error.
            (returned @ Ok(_), Some(Err(_))) => Self::of(returned),
            (Err(error), Some(Ok(()))) => {
                let hint = "`should_error` waits for the agent's own error, and not for a timeout, \
                    a cancellation, an outage or a later error of the evaluation";
                Self::fault(Fault::Error, format!("{error}\n  hint: {hint}"))
            }
            (Ok(Score { data, labels, .. }), None | Some(Ok(()))) => {
                let missed = Score::new(0.0).reason("should_error: no error was returned");
                Self::of(Ok(Score { data, labels, ..missed }))
            }
        }
    }

    /// A fault in place of this outcome. The data and the labels stay.
    pub(super) fn overruled(self, fault: Fault, reason: impl Into<String>) -> Self {
        let Score { data, labels, .. } = self.score;
        let zero = Self::fault(fault, reason);
        Self { score: Score { data, labels, ..zero.score }, ..zero }
    }

    pub(super) fn then_failed_to_clean_up(self, reason: String) -> Self {
        let reason = match self.score.get_reason().filter(|_| self.fault.is_some()) {
            Some(earlier) => format!("{earlier}; then {reason}"),
            None => reason,
        };
        self.overruled(Fault::Setup, reason)
    }
}

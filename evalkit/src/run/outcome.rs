//! Turns whatever an evaluation did into a score, and says whose fault a failure was.

use std::fmt::Display;

use crate::context::Invocation;
use crate::score::{Fault, Score};
use crate::support::Problem;
use crate::support::error::Error;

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
    pub(super) fn of(returned: Result<Score, Error>) -> Self {
        match returned.map(|score| (score.invalid(), score)) {
            Ok((None, score)) => Self { score, fault: None },
            Ok((Some(why), score)) => Self { score, fault: None }.overruled(Fault::Error, why),
            Err(error) => Self::fault(Fault::Error, error.reason()),
        }
    }

    /// The outcome of a `should_error` evaluation, from what the function `returned` and how the
    /// agent that it invoked, if any, ended. If the error holds `text`, its message is returned too.
    pub(super) fn expecting_error(
        text: &str,
        returned: Result<Score, Error>,
        invocation: Option<Invocation>,
    ) -> (Self, Option<String>) {
        let (words, shown, score) = match (returned, invocation) {
            (Err(error), None) => (error.to_string(), error.reason(), None),
            // The function may have looked at the agent's error, and scored it.
            (returned, Some(Invocation::OwnError(words))) => (words.clone(), words, returned.ok()),
            (Err(error), Some(Invocation::NoOwnError)) => {
                let hint = "`should_error` waits for the agent's own error, and not for a timeout, \
                    a cancellation, an outage or a later error of the evaluation";
                return (Self::fault(Fault::Error, Problem::new(error.reason()).hint(hint)), None);
            }
            (Ok(Score { data, labels, .. }), None | Some(Invocation::NoOwnError)) => {
                let missed = Score::new(0.0).reason("should_error: no error was returned");
                return (Self::of(Ok(Score { data, labels, ..missed })), None);
            }
        };
        let expected = || Score::new(1.0).reason(format!("failed as expected: {shown}"));
        let outcome = Self::of(Ok(score.unwrap_or_else(expected)));
        if words.contains(text) {
            return (outcome, Some(shown));
        }
        let why = format!("should_error: the error does not hold `{text}`: {shown}");
        (outcome.overruled(Fault::Error, why), None)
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

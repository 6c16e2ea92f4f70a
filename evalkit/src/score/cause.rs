//! Why a score is below 1, as data, so that a gate allows only the failures that it names.
//!
//! The metrics alone do not show this. An invented tool sets both `schema` and `selection` to 0,
//! but is a single mistake. An answer that was cut off may leave every metric at 1, but is still a
//! mistake.

use serde::{Deserialize, Serialize};

use super::Score;

/// One thing that made a trial fail. It is stored as the metric's name, as `{"only": NAME}`, or
/// as `null`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum Cause {
    /// This metric fell short, and not merely because another did.
    Metric(String),
    /// This metric fell short, in a way that only a gate on the metric itself can see. For example,
    /// a call that came too early lowers `selection`, but not any tool's recall or precision.
    Only { only: String },
    /// No metric measures it, so only a gate on the whole score can allow it.
    Unnamed,
}

impl Score {
    /// Sets the causes to the metrics that are below 1 now, except the `consequences`, which fell
    /// only because of another failure. A metric that is set later does not affect the value, so it
    /// is not a cause.
    pub(crate) fn caused_by_its_metrics(mut self, consequences: &[&str]) -> Self {
        let short = self.metrics.iter().filter(|(_, value)| **value < 1.0).map(|(name, _)| name);
        let own = short.filter(|name| !consequences.contains(&name.as_str()));
        self.causes = own.cloned().map(Cause::Metric).collect();
        self
    }

    /// Adds a cause. Whatever lowers a score that has causes must add its own.
    pub(crate) fn caused_by(mut self, cause: Cause) -> Self {
        self.causes.push(cause);
        self
    }
}

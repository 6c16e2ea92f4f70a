//! Why a score is below 1, as data, so that a gate allows only the failures that it names.
//!
//! A scorer knows more than its metrics show. An invented tool zeroes `schema` as well as
//! `selection`, and is one mistake. An answer that was cut off may zero nothing, and is one too.

use serde::{Deserialize, Serialize};

use super::Score;

/// One thing that made a trial fail. It is stored as the metric's name, as `{"only": NAME}`, or
/// as `null`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum Cause {
    /// This metric fell short, and not merely because another did.
    Metric(String),
    /// The same, in a way that no other view of the metric shows. A call that came too early
    /// lowers `selection`, and no tool's recall or precision.
    Only { only: String },
    /// No metric measures it, so only a gate on the whole score can allow it.
    Unnamed,
}

impl Score {
    /// Takes each metric that has fallen short so far for a cause, apart from the `consequences`
    /// of other failures. A metric that is set later cannot change the value, and so is no cause.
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

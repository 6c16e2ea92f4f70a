//! Whose doing it was that a trial has no score.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Why a trial could not be scored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Fault {
    Error,
    Panic,
    Timeout,
    Provider,
    Judge,
    Setup,
    Budget,
}

impl Fault {
    /// Not the case's own doing, so `--resume` runs the trial again.
    pub(crate) fn is_outside(self) -> bool {
        !matches!(self, Self::Error | Self::Panic | Self::Timeout)
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Error => "error",
            Self::Panic => "panic",
            Self::Timeout => "timeout",
            Self::Provider => "provider",
            Self::Judge => "judge",
            Self::Setup => "setup",
            Self::Budget => "budget",
        })
    }
}

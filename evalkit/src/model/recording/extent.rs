//! How much of its test a recording has ever held.
//!
//! A recording that lacks a row may never have had all the rows, or the dataset may have grown
//! since. The first is a model that someone tried on a few cases, and the second must fail a
//! replay. The lines cannot tell them apart, so the header says.

use serde::{Deserialize, Serialize};

/// What a recording's header says of it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Extent {
    /// It has never held every case.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) partial: bool,
    /// `--settle` stopped its latest recording early. This is the hash of the cases at that time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) settled: Option<String>,
}

/// How far a run got with a test.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Reach {
    /// It was interrupted, or some trial had an outside fault.
    Gaps,
    /// It finished the trials that a filter, a shard or a resume had left it.
    Selected,
    /// `--settle` stopped it, on the cases with this hash.
    Settled(String),
    Everything,
}

impl Extent {
    pub(super) const OF_A_NEW_FILE: Self = Self { partial: true, settled: None };

    /// The extent after a run. `held` is how many of the test's `cases` are now recorded with all
    /// their repeats.
    pub(super) fn after(&self, reach: &Reach, held: u64, cases: u64) -> Self {
        let is_whole = match reach {
            Reach::Gaps => false,
            Reach::Selected | Reach::Settled(_) => held >= cases,
            // Some cases may ask no model.
            Reach::Everything => held > 0,
        };
        let settled = match reach {
            Reach::Gaps | Reach::Selected => self.settled.clone(),
            Reach::Settled(cases) => Some(cases.clone()),
            Reach::Everything => None,
        };
        Self { partial: self.partial && !is_whole, settled }
    }
}

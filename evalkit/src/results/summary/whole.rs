//! The summaries of all of a run's tests, and the verdict on the run.

use std::fmt;

use super::{Judging, Policy, TestSummary, Unjudged, summarize};
use crate::results::flags::Shard;
use crate::results::store::{StoreError, StoredRun};

/// All the tests of a run.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct RunSummary {
    /// By name, so that shards and nextest's processes give the order that one process does.
    pub(crate) tests: Vec<TestSummary>,
    pub(crate) verdict: Verdict,
    pub(crate) unjudged: Unjudged,
}

/// What a run as a whole says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Ok,
    Failed,
    /// Nothing failed, but only some rows of a test ran, so its gates were not judged.
    Filtered,
    /// Nothing failed, but only a merge judges the gates.
    Shard(Shard),
    /// A line is unreadable, and may have been all that was stored of some test.
    Damaged,
    /// It holds no test.
    Empty,
}

impl RunSummary {
    pub(crate) fn of(run: &StoredRun, policy: &Policy) -> Result<Self, StoreError> {
        let tests = run.tests().map(|test| summarize(run, &test.name, policy));
        let mut tests = tests.collect::<Result<Vec<_>, _>>()?;
        tests.sort_by(|a, b| a.name.cmp(&b.name));
        let verdict = match run.header().flags.shard {
            _ if run.is_damaged() => Verdict::Damaged,
            _ if tests.is_empty() => Verdict::Empty,
            _ if !tests.iter().all(TestSummary::passed) => Verdict::Failed,
            Some(shard) => Verdict::Shard(shard),
            None if tests.iter().any(|test| test.judging == Judging::Filtered) => Verdict::Filtered,
            None => Verdict::Ok,
        };
        Ok(Self { unjudged: Unjudged::in_passed(&tests), tests, verdict })
    }

    /// How many of the tests passed.
    pub(crate) fn passed(&self) -> usize {
        self.tests.iter().filter(|test| test.passed()).count()
    }
}

impl Verdict {
    /// Whether the run must not let a pipeline go on.
    pub(crate) fn is_failure(self) -> bool {
        matches!(self, Self::Failed | Self::Damaged | Self::Empty)
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ok => f.write_str("ok"),
            Self::Failed => f.write_str("FAILED"),
            Self::Filtered => f.write_str("rows ok"),
            Self::Shard(Shard { index, count }) => write!(f, "shard {index}/{count}"),
            Self::Damaged => f.write_str("DAMAGED"),
            Self::Empty => f.write_str("EMPTY"),
        }
    }
}

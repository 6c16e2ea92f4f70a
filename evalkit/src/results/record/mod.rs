//! The stored form of a run: one record to a line.

mod comparison;
mod plan;
mod trial;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) use self::comparison::{
    BaselineRecord, Change, Comparison, Finding, Listed, Moved, Shift,
};
pub(crate) use self::plan::{
    Bound, ColumnId, ExpectedCalls, Gate, SettleRecord, TestRecord, VariantRecord,
};
pub(crate) use self::trial::{Explanation, SearchOutcome, StressRecord, TrialRecord};
use super::flags::RunFlags;
use crate::score::Fault;
use crate::support::front_end::FrontEnd;
pub(crate) use crate::trace::NO_MODEL;

/// The newest version of the stored form. Fields and kinds of record may be added without changing it.
pub(crate) const FORMAT_VERSION: u32 = 3;

/// Opens each file of a run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct RunRecord {
    pub(crate) version: u32,
    pub(crate) id: String,
    /// Milliseconds since 1970.
    pub(crate) started_at_ms: i64,
    /// The version of evalkit that wrote it.
    pub(crate) evalkit: String,
    /// The test binary or example, such as `evals`.
    pub(crate) target: String,
    /// How to run that target again, up to its own arguments: `cargo test --test evals --`.
    pub(crate) command: String,
    /// The program that `evalkit run` evaluates, with its arguments.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) agent: Vec<String>,
    pub(crate) commit: Option<String>,
    /// The work tree differed from the commit.
    pub(crate) dirty: bool,
    #[serde(flatten, deserialize_with = "RunFlags::read")]
    pub(crate) flags: RunFlags,
    pub(crate) mode: Mode,
    /// What can change a result. A resumed run and the shards of a merge must agree on all of it.
    pub(crate) settings: BTreeMap<String, Value>,
    /// The tests that the target defines but this process does not run. With the tests that ran, they
    /// make the target's full list, from which deleted tests are found. `None` when a filter was
    /// used.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) other_tests: Option<Vec<String>>,
    /// The variables that were set, and would make a rerun record, resume or save a baseline.
    pub(crate) variables_to_clear: Vec<String>,
}

impl RunRecord {
    /// Whether an uncovered failure fails its test, and a lost gate its shard. A run that was
    /// stored before version 3 keeps the verdict that it had.
    pub(crate) fn fails_closed(&self) -> bool {
        self.version >= 3
    }

    pub(crate) fn front_end(&self) -> FrontEnd {
        if self.command.starts_with("evalkit run") { FrontEnd::Command } else { FrontEnd::Rust }
    }

    /// Whether its tests are the suites of `evalkit.toml`.
    pub(crate) fn is_of_suites(&self) -> bool {
        self.target == crate::support::owner::CONFIG_FILE
    }

    /// The program that `evalkit run` evaluated, wherever it was named.
    pub(crate) fn agent_command(&self) -> Option<String> {
        let of_the_file = self.settings.get("agent").and_then(Value::as_str).map(str::to_owned);
        of_the_file.or_else(|| (!self.agent.is_empty()).then(|| self.agent.join(" ")))
    }
}

/// Where the model's answers came from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Mode {
    #[default]
    Replay,
    Live,
    Record,
    Rerecord,
}

/// Marks that every suite around a test has been cleaned up, and that any failures of the cleanup are
/// stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct EndRecord {
    pub(crate) test: String,
}

/// What fails a test but belongs to no one trial: a failed `after_all`, or why its trials were
/// stopped. It stands until a resume plans the test again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ProblemRecord {
    pub(crate) test: String,
    pub(crate) model: Option<String>,
    pub(crate) fault: Fault,
    pub(crate) reason: String,
    /// A shard never saw this tool. The problem counts only in the merged run, if no shard did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) unless_offered: Option<String>,
}

//! The stored plan of a test: its cases, columns and gates.

use std::collections::BTreeMap;
use std::fmt;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::support::owner::Owner;
use crate::trace::NO_MODEL;

/// What one test is meant to run, written before its first trial, so that a trial that never ran
/// can be noticed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct TestRecord {
    pub(crate) name: String,
    pub(crate) models: Vec<String>,
    /// Each model runs under each of these. Empty when there are none.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) variants: Vec<VariantRecord>,
    pub(crate) repeats: u32,
    /// All the cases that the evaluation has.
    pub(crate) cases: u64,
    /// The cases that this process runs, after filters and sharding.
    pub(crate) selected: u64,
    /// A filter chose only some rows, so the gates are not judged and those rows must pass.
    pub(crate) filtered: bool,
    /// A hash of all the cases and of the options, the same in every shard.
    pub(crate) fingerprint: String,
    /// Empty when the evaluation declares none, so that `pass >= 1` applies.
    pub(crate) gates: Vec<Gate>,
    pub(crate) slices: Vec<String>,
    /// The cases are logged conversations, whose figures are never mixed with a release's.
    pub(crate) production: bool,
    pub(crate) score_each_call: bool,
    /// A suite's hooks can still fail it after its last trial, so it needs an [`super::EndRecord`].
    pub(crate) awaits_end: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) settle: Option<SettleRecord>,
    /// Where the test comes from, which tells it from another of its name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) owner: Option<Owner>,
    /// The patterns of text that may differ between the prompts of two shards.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) masks: Vec<String>,
    /// By tool. Only a shard with a gate on a tool counts them.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub(crate) expected_calls: IndexMap<String, ExpectedCalls>,
}

/// The most calls of one tool that the rows can expect, in one repeat.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct ExpectedCalls {
    pub(crate) this_shard: u64,
    pub(crate) other_shards: u64,
}

/// What `--settle` made of a test before it ran. Whether and where it stopped follows from its trials.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct SettleRecord {
    /// Why it cannot stop early.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) in_full: Option<String>,
    /// How many cases have each value of each field that it is sliced by.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) slices: BTreeMap<String, BTreeMap<String, u64>>,
    /// The test may stop early only at a pass. This is set under `--rerecord`: after an early
    /// failure, the old answers of the remaining cases could outweigh the new ones, and a replay
    /// would pass.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) only_passes: bool,
    /// The test may stop early only at a failure, since any remaining case could fail in a way that
    /// no gate covers.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) only_failures: bool,
    /// The number of cases that had been counted before a resume. The resumed test may not stop
    /// sooner, or it could discard failures that it has already seen.
    pub(crate) at_least: u64,
}

impl TestRecord {
    /// The trials that this process is meant to run.
    pub(crate) fn trials(&self) -> u64 {
        let columns = self.models.len() * self.variants.len().max(1);
        self.selected.saturating_mul(self.repeats.into()).saturating_mul(columns as u64)
    }

    /// The variant that `column` runs under.
    pub(crate) fn variant_of(&self, column: &ColumnId) -> &VariantRecord {
        const PLAIN: &VariantRecord =
            &VariantRecord { name: None, stress: false, only_reported: false };
        self.variants.iter().find(|variant| variant.name == column.variant).unwrap_or(PLAIN)
    }

    /// The columns that `--audit` puts faults into. A stress has a fault of its own.
    pub(crate) fn audited_columns(&self) -> Vec<ColumnId> {
        self.columns().into_iter().filter(|column| !self.variant_of(column).stress).collect()
    }

    /// Each model under each variant, in order.
    pub(crate) fn columns(&self) -> Vec<ColumnId> {
        let mut columns = Vec::new();
        for model in &self.models {
            if self.variants.is_empty() {
                columns.push(ColumnId::new(model, None));
            }
            for variant in &self.variants {
                columns.push(ColumnId::new(model, variant.name.as_deref()));
            }
        }
        columns
    }
}

/// One variant of a test.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct VariantRecord {
    /// `None` for the test as it is written.
    pub(crate) name: Option<String>,
    /// It is a stress: a copy of the test's first variant, plus a change that should not affect the
    /// right answer.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) stress: bool,
    /// `--stress` added it, so no gate or baseline judges it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) only_reported: bool,
}

/// One model under one variant. Each column of a test has its own figures and its own verdict.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ColumnId {
    pub(crate) model: String,
    pub(crate) variant: Option<String>,
}

impl ColumnId {
    pub(crate) fn new(model: &str, variant: Option<&str>) -> Self {
        Self { model: model.to_owned(), variant: variant.map(str::to_owned) }
    }
}

impl fmt::Display for ColumnId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.variant {
            None => f.write_str(&self.model),
            Some(variant) if self.model == NO_MODEL => write!(f, "[{variant}]"),
            Some(variant) => write!(f, "{} [{variant}]", self.model),
        }
    }
}

/// A condition on a metric over an evaluation's trials.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Gate {
    pub(crate) metric: String,
    pub(crate) bound: Bound,
    /// A rate from 0 to 1, milliseconds for a latency, or US dollars for a cost.
    pub(crate) threshold: f64,
    /// Written as `overall(..)`: required of the whole test, and not of each slice.
    #[serde(default)]
    pub(crate) overall: bool,
}

/// Which side of its threshold a gate demands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Bound {
    #[serde(rename = ">=")]
    AtLeast,
    #[serde(rename = "<=")]
    AtMost,
}

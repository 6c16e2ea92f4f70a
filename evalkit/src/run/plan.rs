//! What a run will do: its tests, each with its cases, models and variants.

use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, Once};
use std::time::Duration;

use super::Test;
use super::cases::CaseSource;
use super::hooks::Scope;
use super::models::RunModels;
use super::pace::Pace;
use super::tool_names::ToolNames;
use crate::context::Defaults;
use crate::model::AnswerSource;
use crate::model::config::Config;
use crate::model::recording::{Access, Recording};
use crate::results::record::{ColumnId, Mode, RunRecord, TestRecord};
use crate::support::Problem;
use crate::trace::SafeTools;

/// A run that has been checked and has not begun.
pub(crate) struct Plan {
    pub(crate) header: RunRecord,
    pub(crate) warnings: Vec<String>,
    pub(super) models: RunModels,
    pub(super) config: Config,
    pub(super) tests: Vec<PlannedTest>,
    pub(super) scopes: Vec<Scope>,
    /// How many failing cases to explain.
    pub(super) explain: Option<usize>,
}

/// One test, with all its options settled.
pub(super) struct PlannedTest {
    pub(super) test: Test,
    pub(super) record: TestRecord,
    pub(super) cases: CaseSource,
    pub(super) columns: Vec<Arc<Column>>,
    pub(super) timeout: Duration,
    /// The text that the error must hold.
    pub(super) should_error: Option<String>,
    /// The names that its own options give an audit.
    pub(super) unchecked: Vec<String>,
    /// The scopes around it, outermost first, by their place in the plan.
    pub(super) scopes: Vec<usize>,
    /// A reference count: one for each trial in flight, plus one until the last trial has been handed
    /// out and one until any audit is over. The lane that takes it to zero ends the test.
    pub(super) holds: AtomicU64,
    /// Of the mistakes that its scores reveal, only the first is stored.
    pub(super) first_mistake: Once,
    /// Of the finished trials that a resume cannot replay, only the first is reported.
    pub(super) first_change: Once,
    pub(super) tool_names: Mutex<ToolNames>,
    /// What its verdict still waits for: its trials, and the end of each scope.
    pub(super) awaited: AtomicUsize,
    /// Once the run has begun, if `--settle` may stop it early.
    pub(super) pace: Option<Pace>,
    /// Under `--settle`, the hash of its [`Questions`].
    pub(super) questions: String,
}

/// One test against one model, under one variant.
pub(super) struct Column {
    pub(super) defaults: Arc<Defaults>,
    /// Its variant states changes, and no request has had them yet.
    pub(super) awaits_a_request: AtomicBool,
    pub(super) id: ColumnId,
    pub(super) source: Arc<AnswerSource>,
    /// Some trial was interrupted or ended in an outside fault.
    pub(super) has_gaps: AtomicBool,
}

impl Plan {
    /// Keeps a copy of each answer in `folder`, so that a resume need not pay for it again.
    /// `--record` needs no copy, since it saves each answer as it arrives, and a replay has no new
    /// answers.
    pub(super) fn keep_answers_in(&mut self, folder: &Path) -> Result<(), Problem> {
        if matches!(self.header.mode, Mode::Replay | Mode::Record) {
            return Ok(());
        }
        for PlannedTest { columns, record, .. } in &mut self.tests {
            for column in columns {
                let column = Arc::get_mut(column).expect("no trial has begun");
                let source = Arc::get_mut(&mut column.source).expect("no trial has begun");
                let ColumnId { model, variant } = &column.id;
                let of = (record.name.as_str(), variant.as_deref());
                let received = Recording::open(folder, model, of, Access::Extend)?;
                source.received = Some(Arc::new(received));
            }
        }
        Ok(())
    }

    /// The models that may be called, in any part.
    pub(crate) fn live_models(&self) -> Vec<&str> {
        let mut names = Vec::new();
        for (name, _) in self.models.live() {
            if !names.contains(&name) {
                names.push(name);
            }
        }
        names
    }

    /// What each test lets run again, where it has chosen.
    pub(crate) fn safe_tools(&self) -> impl Iterator<Item = &SafeTools> {
        let columns = self.tests.iter().filter_map(|test| test.columns.first());
        columns.filter_map(|column| column.source.safe_tools.as_ref())
    }

    /// What each test is meant to run.
    pub(crate) fn records(&self) -> impl Iterator<Item = &TestRecord> {
        self.tests.iter().map(|test| &test.record)
    }
}

//! What a run makes of the recordings that a test has.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::RunOptions;
use super::cases::CaseSource;
use crate::model::recording::{self, Listed};
use crate::registry::Case;
use crate::support::owner::{Owner, Use};
use crate::support::row_fields::{TURNS, is_expectation};
use crate::support::text::shell_quote;
use crate::support::{Problem, distinct, stable_hash};

/// A hash of what the cases ask, in any order. What they expect has no bearing on a recording.
#[derive(Default)]
pub(super) struct Questions(u64);

impl Questions {
    pub(super) fn add(&mut self, case: &Case) {
        let mut fields = Value::clone(&case.fields);
        remove_expectations(&mut fields);
        fields.sort_all_objects();
        self.0 = self.0.wrapping_add(stable_hash(&[&json!([case.id, fields]).to_string()]));
    }

    pub(super) fn hash(&self) -> String {
        format!("{:016x}", self.0)
    }
}

fn remove_expectations(row: &mut Value) {
    let Some(fields) = row.as_object_mut() else { return };
    fields.retain(|name, _| !is_expectation(name));
    let turns = fields.get_mut(TURNS).and_then(Value::as_array_mut);
    turns.into_iter().flatten().for_each(remove_expectations);
}

/// The recordings of one test under the variants of this run, of every model.
pub(super) struct Recorded<'a> {
    run: &'a RunOptions,
    test: &'a str,
    cases: &'a CaseSource,
    files: Vec<Listed>,
}

impl<'a> Recorded<'a> {
    pub(super) fn find(
        run: &'a RunOptions,
        test: &'a str,
        variants: &[Option<&str>],
        cases: &'a CaseSource,
    ) -> Result<Self, Problem> {
        let (folder, mut files): (PathBuf, _) = (recording::folder(&run.root), Vec::new());
        for variant in variants {
            files.extend(recording::listed(&folder, (test, *variant), &run.flags().models)?);
        }
        Ok(Self { run, test, cases, files })
    }

    /// Refuses the test if a different test has a recording under the same name, for any model.
    pub(super) fn check_owner(&self, owner: &Owner, usage: Use) -> Result<(), Problem> {
        for file in &self.files {
            if let Some(stored) = &file.owner {
                let what = format!("the recording {}", file.path.display());
                owner.check_may(usage, (&what, stored), self.test, &self.run.root)?;
            }
        }
        Ok(())
    }

    /// The models to replay when none is named. One that was only ever recorded in part is left
    /// out, unless all are: then their misses say what to record.
    pub(super) fn models(&self, is_filtered: bool, warnings: &mut Vec<String>) -> Vec<String> {
        let serves = |file: &Listed| {
            !file.extent.partial
                || self.run.flags().settle && file.extent.settled.is_some()
                || is_filtered && self.holds_the_rows(file)
        };
        let models = distinct(self.files.iter().map(|file| file.model.clone()));
        let (whole, partial): (Vec<_>, Vec<_>) = models
            .into_iter()
            .partition(|model| self.files.iter().filter(|file| file.model == *model).all(serves));
        if whole.is_empty() {
            return partial;
        }
        for model in &partial {
            let what = format!("{model} is not replayed: only part of `{}` is recorded", self.test);
            let hint = format!("record the rest with `--record --model {}`", shell_quote(model));
            warnings.push(Problem::new(what).hint(hint).to_string());
        }
        whole
    }

    /// Why a replay of `models` may not stop early, if it may not. A replay that stops early would
    /// never notice that later rows are unrecorded, so it may skip only the rows that the recording
    /// run skipped.
    pub(super) fn forbids_settling(
        &self,
        models: &[String],
        questions: &str,
    ) -> Option<&'static str> {
        let files = Vec::from_iter(self.files.iter().filter(|file| models.contains(&file.model)));
        let (settled, others): (Vec<&Listed>, Vec<_>) =
            files.iter().partition(|file| file.extent.settled.as_deref() == Some(questions));
        if others.iter().any(|file| file.extent.settled.is_some()) {
            Some("its cases have changed since `--record --settle` last ran")
        } else if others.iter().any(|file| settled.is_empty() || !self.holds_the_rows(file)) {
            Some("a replay stops early only after `--record --settle` did")
        } else {
            None
        }
    }

    fn holds_the_rows(&self, file: &Listed) -> bool {
        let rows = recording::RecordedRows::of(&file.path);
        self.cases.wanted_ids().all(|id| rows.holds(Some(&id)))
    }
}

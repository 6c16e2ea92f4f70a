//! Saves a run as a baseline, unless that would hide a later drop.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::{Baseline, Models, SavedTest, calls, deleted, file, read_trials};
use crate::results::record::TestRecord;
use crate::results::store::StoredRun;
use crate::results::summary::trials::{Outcome, Trials};
use crate::results::summary::{Judging, Policy, TestProblem, TestSummary, summarize};
use crate::support::Problem;
use crate::support::files::{lock_folder, write_atomically};
use crate::support::front_end::FrontEnd;
use crate::support::owner::Use;

/// What saving a baseline did.
#[derive(Debug)]
pub(crate) struct Saved {
    pub(crate) path: PathBuf,
    pub(crate) tests: Vec<String>,
    /// Why each of the other tests is in the file as it was.
    pub(crate) skipped: Vec<String>,
}

impl Saved {
    /// What was saved, and a warning for each test that was not.
    pub(crate) fn sentences(&self) -> (String, impl Iterator<Item = String>) {
        let (count, path) = (self.tests.len(), self.path.display());
        let skipped = |why| format!("{why}, and was not saved");
        let saved = format!("saved {count} test{} to {path}", if count == 1 { "" } else { "s" });
        (saved, self.skipped.iter().map(skipped))
    }
}

impl Baseline {
    /// Replaces what `run` ran fully, drops the tests that were deleted, and keeps the rest.
    pub(crate) fn save(&self, run: &StoredRun) -> Result<Saved, Problem> {
        let refused = |why: String, hint| {
            Problem::new(format!("the baseline `{}` was not saved: {why}", self.name)).hint(hint)
        };
        let mut saved = Saved { path: self.path.clone(), tests: Vec::new(), skipped: Vec::new() };
        let (mut new, mut crash) = (Vec::new(), None);
        for plan in run.tests() {
            let test = &plan.name;
            let summary = summarize(run, test, &Policy::default())?;
            if let Some(fault) = outside_fault(&summary) {
                let hint = "finish the run with `--resume`, or run it again, and save then";
                return Err(refused(format!("{test} {fault}"), hint));
            }
            // Saving a run that regressed would lower the baseline, and the next try would pass
            // against it.
            let compared = summary
                .baseline
                .as_ref()
                .filter(|baseline| baseline.name.eq_ignore_ascii_case(&self.name));
            if compared.is_some_and(|baseline| baseline.regressed()) {
                let hint = "to accept the change, start a run with `--save-baseline` alone";
                return Err(refused(format!("{test} regressed against it"), hint));
            }
            let is_whole = summary.judging == Judging::Gates
                && summary.cases > 0
                && summary.settled.is_none()
                && summary.models.iter().all(|model| model.unrun == 0);
            if !is_whole {
                saved.skipped.push(format!("`{test}` did not run fully"));
                continue;
            }
            let models = read_trials(run, test)?;
            if let Some(why) = self.crash(plan, &models, summary.passed()) {
                saved.skipped.push(why.clone());
                crash = Some(why);
                continue;
            }
            let header = run.header_of(test);
            let has_a_target = header.front_end() == FrontEnd::Rust || header.is_of_suites();
            let target = has_a_target.then(|| header.target.clone());
            let (owner, calls) = (plan.owner.clone(), calls::read(run, test)?);
            new.push((plan, SavedTest { target, owner, models, calls }));
            saved.tests.push(test.clone());
        }
        if saved.tests.is_empty() {
            return Err(match crash {
                Some(why) => refused(why, "fix what failed, and then save"),
                None => refused(
                    "no test ran all its cases".to_owned(),
                    "run whole tests, without a row filter; merge shards first",
                ),
            });
        }
        let failed = |error| Problem::new(error).in_file(&self.path);
        let folder = self.path.parent().unwrap_or(Path::new("."));
        std::fs::create_dir_all(folder).map_err(failed)?;
        // Another run may have saved its tests since this one began, or be saving them now.
        let _one_at_a_time = lock_folder(folder);
        let current = Self::read(&self.root, &self.name, self.path.clone())?;
        new.iter().try_for_each(|(plan, _)| current.check_owner(plan, Use::Write))?;
        let mut tests = current.tests;
        for (plan, test) in new {
            tests.entry(plan.name.clone()).or_default().update(test);
        }
        let deleted = run.tests().flat_map(|test| deleted::blamed_on(&test.name, &tests, run));
        for name in Vec::from_iter(deleted) {
            // No test is dropped on a guess at its target.
            if tests.get(&name).is_some_and(|test| test.target.is_some()) {
                tests.remove(&name);
            }
        }
        write_atomically(&self.path, |out| file::write(&tests, out)).map_err(failed)?;
        Ok(saved)
    }

    /// Gives a reason not to save, if the results come from a broken agent. No later run could do
    /// worse than a fault, so saving them would turn the comparison off. Faults that a gate allows
    /// are saved like any other result.
    fn crash(&self, test: &TestRecord, models: &Models, has_passed: bool) -> Option<String> {
        let saved = self.tests.get(&test.name).map(|saved| &saved.models);
        // Stress columns are left out, since a crash under stress is a valid finding.
        let mut plain = models.iter().filter(|(column, _)| !test.variant_of(column).stress);
        plain.find_map(|(column, trials)| {
            let (name, scored) = (&test.name, scored_cases(trials));
            if scored.is_empty() {
                return Some(format!("`{name}` had a fault in every trial"));
            }
            let before = scored_cases(saved?.get(column).filter(|_| !has_passed)?);
            let mut cases = trials.cases(trials.order()).map(|case| trials.name(case));
            let lost = cases.find(|row| before.contains(row) && !scored.contains(row))?;
            Some(format!(
                "`{name}` had only faults in `{lost}`, which the baseline has a score for"
            ))
        })
    }
}

impl SavedTest {
    /// Takes the models and variants of `newer`, and keeps the others.
    fn update(&mut self, newer: Self) {
        (self.target, self.owner) = (newer.target, newer.owner);
        self.calls.retain(|column, _| !newer.models.contains_key(column));
        self.calls.extend(newer.calls);
        self.models.extend(newer.models);
    }
}

/// The rows of which some trial ended without a fault.
fn scored_cases(trials: &Trials) -> HashSet<&str> {
    let is_scored =
        |case: &&[u32]| case.iter().any(|trial| trials.outcome(*trial) == Outcome::Scored);
    trials.cases(trials.order()).filter(is_scored).map(|case| trials.name(case)).collect()
}

/// Why the test's figures may not be the model's own. A baseline of them would hide later drops.
fn outside_fault(summary: &TestSummary) -> Option<String> {
    let recorded = summary.problems.iter().filter_map(|problem| match problem {
        TestProblem::Recorded(record) => Some(record.fault),
        _ => None,
    });
    let of_trials = summary.models.iter().flat_map(|model| &model.faults).map(|group| group.fault);
    match recorded.chain(of_trials.filter(|fault| fault.is_outside())).next() {
        Some(fault) => Some(format!("had a {fault} fault")),
        None => (summary.models.iter().any(|model| model.replaced > 0))
            .then(|| "was partly answered by a fallback".to_owned()),
    }
}

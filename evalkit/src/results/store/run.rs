//! A run as its files tell it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use indexmap::IndexMap;
use serde::de::DeserializeOwned;

use super::cursor::Cursor;
use super::index::{Index, Place, trial_key};
use super::line::{self, ReadRecord};
use super::scan::Part;
use super::{StoreError, run_files};
use crate::results::audit::AuditRecord;
use crate::results::record::{
    BaselineRecord, ColumnId, ProblemRecord, RunRecord, TestRecord, TrialRecord,
};
use crate::score::Fault;
use crate::support::{Problem, lock};

/// A stored run. It holds the plans and an index; trials stay on disk until they are asked for.
#[derive(Debug, Default)]
pub(crate) struct StoredRun {
    /// Where further files may appear; `None` when one file is followed.
    folder: Option<PathBuf>,
    header: RunRecord,
    parts: Vec<Part>,
    tests: Tests,
    /// By their ids.
    offers: HashMap<String, Place>,
    damage: Vec<Damage>,
    spent: f64,
    dearest_trial: f64,
}

#[derive(Debug, Default)]
struct Tests(IndexMap<String, Test>);

#[derive(Debug, Default)]
struct Test {
    target: String,
    plan: TestRecord,
    /// The files that have any record of it.
    files: Vec<usize>,
    /// The file that holds the plan.
    planned_in: Option<usize>,
    /// The last file that holds its end.
    ended_in: Option<usize>,
    /// Each with its file.
    problems: Vec<(usize, ProblemRecord)>,
    /// With its file.
    baseline: Option<(usize, BaselineRecord)>,
    audits: Vec<AuditRecord>,
    index: Mutex<Index>,
}

/// The first unreadable line of a file.
#[derive(Debug)]
struct Damage {
    file: usize,
    line: u64,
    what: String,
    further: u64,
}

impl StoredRun {
    /// Reads and checks the run in `folder`.
    pub(crate) fn open(folder: &Path) -> Result<Self, StoreError> {
        Self { folder: Some(folder.to_owned()), ..Self::default() }.opened(folder)
    }

    /// Reads and checks one file of a run.
    pub(crate) fn of_file(path: &Path) -> Result<Self, StoreError> {
        Self { parts: vec![Part::new(path.to_owned())], ..Self::default() }.opened(path)
    }

    fn opened(mut self, path: &Path) -> Result<Self, StoreError> {
        self.read(|_| None)?;
        if self.headers().next().is_none() {
            let problem = Problem::new("the run holds no records").in_file(path);
            return Err(StoreError::Empty(
                problem.hint("it was stopped as it began; run it again"),
            ));
        }
        Ok(self)
    }

    /// Reads what has been written since the last look.
    pub(crate) fn refresh(&mut self) -> Result<(), StoreError> {
        self.read(line::skim)
    }

    fn read(&mut self, skim: fn(&[u8]) -> Option<ReadRecord<'_>>) -> Result<(), StoreError> {
        if let Some(folder) = &self.folder {
            // Files are numbered as they appear, so the new ones are the last.
            let new = run_files(folder)?.into_iter().skip(self.parts.len());
            self.parts.extend(new.map(Part::new));
        }
        for (file, part) in self.parts.iter_mut().enumerate() {
            part.read_on(|found| {
                let target = &found.header.target;
                match skim(found.bytes).map_or_else(|| line::parse(found.bytes), Ok) {
                    Ok(ReadRecord::Test(plan)) => {
                        self.tests.entry(&plan.name, target, file).plan(file, plan)
                    }
                    Ok(ReadRecord::Trial(trial)) => {
                        let place = Place::new(file, found.offset, trial.finished);
                        let test = self.tests.entry(&trial.test, target, file);
                        lock(&test.index).add(trial.key, place);
                        // What a logged conversation once cost is no spend of this run.
                        let agent_cost = if test.plan.production { 0.0 } else { trial.agent_cost };
                        let cost = agent_cost + trial.other_cost;
                        self.spent += cost + trial.search_cost;
                        self.dearest_trial = self.dearest_trial.max(cost);
                    }
                    Ok(ReadRecord::Offer(id)) => {
                        self.offers.insert(id, Place::new(file, found.offset, true));
                    }
                    Ok(ReadRecord::Problem(problem)) => {
                        self.tests
                            .entry(&problem.test, target, file)
                            .problems
                            .push((file, problem));
                    }
                    Ok(ReadRecord::Baseline(verdict)) => {
                        let test = self.tests.entry(&verdict.test, target, file);
                        test.baseline = Some((file, verdict));
                    }
                    Ok(ReadRecord::End(end)) => {
                        self.tests.entry(&end.test, target, file).ended_in = Some(file);
                    }
                    Ok(ReadRecord::Audit(audit)) => {
                        self.tests.entry(&audit.test, target, file).audits.push(audit);
                    }
                    Ok(ReadRecord::Other) => {}
                    Err(error) => match self.damage.iter_mut().find(|known| known.file == file) {
                        Some(known) => known.further += 1,
                        None => {
                            let what = line::complaint(&error);
                            self.damage.push(Damage { file, line: found.number, what, further: 0 });
                        }
                    },
                }
                true
            })?;
        }
        let ends = self.headers().next().zip(self.headers().last());
        if let Some((first, last)) = ends {
            self.header = RunRecord { started_at_ms: first.started_at_ms, ..last.clone() };
        }
        Ok(())
    }

    /// The header of the newest file, with the time at which the first began.
    pub(crate) fn header(&self) -> &RunRecord {
        &self.header
    }

    /// The header of each file.
    pub(crate) fn headers(&self) -> impl Iterator<Item = &RunRecord> {
        self.parts.iter().filter_map(|part| part.header.as_ref())
    }

    /// The header of the process that planned `test`: nextest puts several targets in one run.
    pub(crate) fn header_of(&self, test: &str) -> &RunRecord {
        let file = self.tests.0.get(test).and_then(|test| test.planned_in);
        file.and_then(|file| self.parts[file].header.as_ref()).unwrap_or(&self.header)
    }

    /// The last plan of each test, in the order in which they first appear. A test whose plan
    /// was lost has an empty one, and a problem.
    pub(crate) fn tests(&self) -> impl Iterator<Item = &TestRecord> {
        self.tests.0.values().map(|test| &test.plan)
    }

    /// The last plan of the test `name`.
    pub(crate) fn test(&self, name: &str) -> Option<&TestRecord> {
        self.tests.0.get(name).map(|test| &test.plan)
    }

    /// What fails the test `name` apart from its trials. An unreadable line could have said
    /// anything, so it is a problem of every test until a resume plans that test again.
    pub(crate) fn problems(&self, name: &str) -> Vec<ProblemRecord> {
        let Some(test) = self.tests.0.get(name) else { return Vec::new() };
        let since = test.planned_in.unwrap_or(0);
        let damage = self.damage.iter().filter(|damage| damage.file >= since);
        let mut lost: Vec<_> = damage.map(|damage| self.describe(damage)).collect();
        for part in &self.parts[since..] {
            if part.torn.as_ref().is_some_and(|torn| line::may_be_problem_of(torn, name)) {
                lost.push(format!("{}: the record of a failure is cut short", part.path.display()));
            }
        }
        if self.lacks_end(name) {
            lost.push(
                "its resume or its suite's `after_all` hooks were not seen to end".to_owned(),
            );
        }
        let mut problems = Vec::new();
        for (file, problem) in &test.problems {
            // A resume normally clears earlier problems, since it replays every trial. In format
            // version 2 it did not replay the trial that showed a mistake, so there such a problem
            // stays.
            let is_for_good = !problem.fault.is_outside() && !self.header_of(name).fails_closed();
            if (*file >= since || is_for_good) && !problems.contains(problem) {
                problems.push(problem.clone());
            }
        }
        if test.planned_in.is_none() && problems.is_empty() {
            lost.push("the run does not say what this test was meant to run".to_owned());
        }
        problems.extend(lost.into_iter().map(|reason| ProblemRecord {
            unless_offered: None,
            test: name.to_owned(),
            model: None,
            fault: Fault::Setup,
            reason,
        }));
        problems
    }

    /// Whether the test's process has not, or never, got as far as cleaning up its suites.
    pub(crate) fn lacks_end(&self, name: &str) -> bool {
        let test = self.tests.0.get(name);
        test.is_some_and(|test| test.plan.awaits_end && test.ended_in < test.planned_in)
    }

    /// How the test `name` stood against the baseline, if it was compared since it was planned.
    pub(crate) fn baseline(&self, name: &str) -> Option<&BaselineRecord> {
        let test = self.tests.0.get(name)?;
        let (file, verdict) = test.baseline.as_ref()?;
        (test.planned_in <= Some(*file)).then_some(verdict)
    }

    /// What `--audit` found out about the test `name`, for each model.
    pub(crate) fn audits(&self, name: &str) -> &[AuditRecord] {
        self.tests.0.get(name).map_or(&[], |test| &test.audits)
    }

    /// Each line that was skipped, as `file:line: what`.
    pub(crate) fn warnings(&self) -> Vec<String> {
        let torn = self.parts.iter().filter(|part| part.torn.is_some()).map(|part| {
            let (path, line) = (part.path.display(), part.lines + 1);
            format!("{path}:{line}: skipped the last line, which is cut short")
        });
        self.damage.iter().map(|damage| self.describe(damage)).chain(torn).collect()
    }

    /// Whether a line is unreadable in a file whose work no resume has taken over. The line may
    /// have been all that was stored of some test, so nothing can vouch for the run as a whole.
    #[cfg(feature = "cli")]
    pub(crate) fn is_damaged(&self) -> bool {
        let is_resumed = |file| {
            let mut tests = self.tests.0.values();
            tests.any(|test| test.files.contains(&file) && test.planned_in > Some(file))
        };
        self.damage.iter().any(|damage| !is_resumed(damage.file))
    }

    fn describe(&self, Damage { file, line, what, further }: &Damage) -> String {
        let more =
            if *further > 0 { format!(", and so are {further} more") } else { String::new() };
        format!("{}:{line}: the line is damaged ({what}){more}", self.parts[*file].path.display())
    }

    /// What its trials' records add up to, in US dollars, counting trials that were run again and
    /// leaving out unknown costs. That is its spend only if it has no ledger.
    pub(crate) fn spent(&self) -> f64 {
        self.spent
    }

    /// The most that one of those trials had cost.
    pub(crate) fn dearest_trial(&self) -> f64 {
        self.dearest_trial
    }

    /// Whether a trial has a record that is no outside fault. `model` is the planned one.
    pub(crate) fn finished(
        &self,
        test: &str,
        row: Option<&str>,
        column: &ColumnId,
        repeat: u32,
    ) -> bool {
        let key = trial_key(row, (&column.model, column.variant.as_deref()), repeat);
        self.place(test, key).is_some_and(Place::finished)
    }

    /// Whether every trial that `test` planned has a record that a resume keeps.
    pub(crate) fn has_finished(&self, test: &str) -> bool {
        let finished = self.places(test).filter(|place| place.finished()).count();
        self.test(test).is_some_and(|plan| finished as u64 >= plan.trials())
    }

    fn place(&self, test: &str, key: u64) -> Option<Place> {
        lock(&self.tests.0.get(test)?.index).get(key)
    }

    /// How many trials of `test` have a record.
    #[cfg(any(test, feature = "cli"))]
    pub(crate) fn trial_count(&self, test: &str) -> u64 {
        self.tests.0.get(test).map_or(0, |test| lock(&test.index).len() as u64)
    }

    /// The last record of each trial of `test`, in the order of writing, read one at a time.
    /// `T` is the trace: [`serde::de::IgnoredAny`] skips it.
    pub(crate) fn trials<T: DeserializeOwned>(
        &self,
        test: &str,
    ) -> impl Iterator<Item = Result<TrialRecord<T>, StoreError>> + use<'_, T> {
        let mut cursor = Cursor::new(&self.parts);
        self.places(test).map(move |place| cursor.record(place))
    }

    /// As [`Self::trials`], but the lines as they are stored, with any fields of later releases.
    #[cfg(feature = "cli")]
    pub(crate) fn trial_lines(
        &self,
        test: &str,
    ) -> impl Iterator<Item = Result<Vec<u8>, StoreError>> + use<'_> {
        let mut cursor = Cursor::new(&self.parts);
        self.places(test).map(move |place| cursor.line(place).map(<[u8]>::to_vec))
    }

    /// Reads each of the offers `ids` as a `T`, and skips any that is not stored.
    pub(crate) fn offers<'a, T: DeserializeOwned>(
        &'a self,
        ids: impl IntoIterator<Item = &'a String>,
    ) -> impl Iterator<Item = Result<(&'a str, T), StoreError>> {
        let found = ids.into_iter().filter_map(|id| Some((*self.offers.get(id)?, id.as_str())));
        let mut found: Vec<_> = found.collect();
        found.sort();
        let mut cursor = Cursor::new(&self.parts);
        found.into_iter().map(move |(place, id)| Ok((id, cursor.record(place)?)))
    }

    #[cfg(feature = "cli")]
    pub(super) fn offer_ids(&self) -> impl Iterator<Item = &String> {
        self.offers.keys()
    }

    fn places(&self, test: &str) -> impl Iterator<Item = Place> + use<> {
        match self.tests.0.get(test) {
            Some(test) => lock(&test.index).places(),
            None => Index::default().places(),
        }
    }
}

impl Tests {
    /// Two targets of one nextest run may each have a test of this name: the second is kept apart
    /// as `NAME (TARGET)`, or its trials would replace the other's.
    fn entry(&mut self, name: &str, target: &str, file: usize) -> &mut Test {
        let test = match self.0.get_full(name) {
            Some((at, _, test)) if test.target == target => &mut self.0[at],
            Some(_) => self.named(format!("{name} ({target})"), target),
            None => self.named(name.to_owned(), target),
        };
        if test.files.last() != Some(&file) {
            test.files.push(file);
        }
        test
    }

    fn named(&mut self, name: String, target: &str) -> &mut Test {
        self.0.entry(name).or_insert_with_key(|name| Test {
            target: target.to_owned(),
            plan: TestRecord { name: name.clone(), ..TestRecord::default() },
            ..Test::default()
        })
    }
}

impl Test {
    fn plan(&mut self, file: usize, plan: TestRecord) {
        if self.planned_in <= Some(file) {
            self.plan = TestRecord { name: std::mem::take(&mut self.plan.name), ..plan };
            self.planned_in = Some(file);
        }
    }
}

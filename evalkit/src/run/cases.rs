//! A test's cases, read twice: all of them to check them, and then the selected ones to run them.
//! The first pass holds one at a time, and the second a few small ones.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexSet;
use serde_json::json;
use xxhash_rust::xxh3::xxh3_64;

use super::filter::Rows;
use super::{Refusal, RunOptions, shuffle};
use crate::cases::dataset;
use crate::production::import::{self, Sample, UNDATED};
use crate::registry::{Case, Cases, Options};
use crate::results::flags::Shard;
use crate::support::text::{closest, excerpt};
use crate::support::{Problem, stable_hash, unwind};
use crate::trace::{CallRules, Trace};

/// How many of the logs' torn last lines are named.
const SKIPPED_SHOWN: usize = 5;

/// The seed of `sample`. Changing it would change which conversations users have recorded.
const SAMPLE_SEED: u64 = 0;

/// How many bytes of cases may wait for their trials. Reading several in a row takes less than half
/// the CPU that it takes to read each between two trials.
const READ_AHEAD_BYTES: usize = 256 << 10;
const MOST_READ_AHEAD: usize = 32;

/// Where a test's cases come from, and which of them this process runs.
#[derive(Clone)]
pub(super) struct CaseSource {
    test: Arc<str>,
    origin: Origin,
    rows: Arc<Rows>,
    shard: Option<Shard>,
    /// How many cases the second pass reads at once.
    batch: usize,
}

#[derive(Clone)]
enum Origin {
    Alone,
    Each(Vec<Arc<Case>>),
    Dataset(PathBuf),
    Traces {
        path: PathBuf,
        sample: Option<Arc<Sample>>,
        high_risk: Option<fn(&Trace) -> bool>,
        rules: Arc<CallRules>,
    },
}

enum Found {
    /// With its line, where it has one.
    Case(Arc<Case>, Option<u64>),
    Skipped(import::Skipped),
}

type Reading = Box<dyn Iterator<Item = Result<Found, Refusal>> + Send>;

/// What the first pass found.
#[derive(Default)]
pub(super) struct Census {
    pub(super) cases: u64,
    /// The number of cases that the filters let through, in any shard.
    pub(super) wanted: u64,
    pub(super) selected: u64,
    /// A hash of all the cases, which does not depend on their order.
    pub(super) hash: u64,
    /// About how many bytes the largest selected case takes in memory.
    pub(super) largest: usize,
    pub(super) warnings: Vec<String>,
}

impl CaseSource {
    pub(super) fn new(
        test: &str,
        options: &mut Options,
        run: &RunOptions,
        rows: Rows,
        rules: &Arc<CallRules>,
    ) -> Result<Self, Refusal> {
        // `cargo run` keeps the user's folder, and a path typed there means a file there.
        let locate = |path: PathBuf| if path.exists() { path } else { run.root.join(path) };
        let origin = match options.cases.take() {
            None => Origin::Alone,
            Some(Cases::Each(cases)) => Origin::Each(cases),
            Some(Cases::Dataset(path)) => Origin::Dataset(locate(path)),
            Some(Cases::Traces(path)) => {
                let path = locate(path);
                let sample = options.sample.map(|per_day| draw(&path, per_day)).transpose()?;
                Origin::Traces {
                    path,
                    sample,
                    high_risk: options.high_risk,
                    rules: Arc::clone(rules),
                }
            }
        };
        let (rows, shard) = (Arc::new(rows), run.flags().shard);
        Ok(Self { test: test.into(), origin, rows, shard, batch: 1 })
    }

    pub(super) fn is_alone(&self) -> bool {
        matches!(self.origin, Origin::Alone)
    }

    pub(super) fn is_production(&self) -> bool {
        matches!(self.origin, Origin::Traces { .. })
    }

    pub(super) fn is_sharded(&self) -> bool {
        self.shard.is_some()
    }

    /// The ids of the cases that the filters let through, in any shard.
    pub(super) fn wanted_ids(&self) -> impl Iterator<Item = String> {
        let ids = self.read(true).filter_map(|found| match found {
            Ok(Found::Case(case, _)) => Some(case.id.clone()),
            _ => None,
        });
        ids.filter(|id| self.rows.holds(id))
    }

    /// Reads every case, and refuses the first that fails `check`.
    pub(super) fn census(
        &self,
        mut check: impl FnMut(&Case) -> Result<(), Problem>,
    ) -> Result<Census, Refusal> {
        let mut unseen: IndexSet<String> =
            self.rows.named.union(&self.rows.skipped).cloned().collect();
        let mut census = Census::default();
        if self.is_alone() {
            let selected = self.is_in_shard("").into();
            census = Census { cases: 1, wanted: 1, selected, ..census };
        }
        let (mut skipped, mut bytes) = (0, Vec::new());
        for found in self.read(false) {
            let (case, line) = match found? {
                Found::Case(case, line) => (case, line),
                Found::Skipped(line) => {
                    skipped += 1;
                    census
                        .warnings
                        .extend((skipped <= SKIPPED_SHOWN).then(|| format!("skipped {line}")));
                    continue;
                }
            };
            if why_unreadable(&case).is_none() {
                check(&case).map_err(|why| why.place(self.place(&case, line)))?;
            }
            unseen.swap_remove(&case.id);
            census.cases += 1;
            census.wanted += u64::from(self.rows.holds(&case.id));
            census.hash = census.hash.wrapping_add(hash(&case, &mut bytes));
            if self.is_selected(&case) {
                census.selected += 1;
                census.largest = census.largest.max(size_when_parsed(&bytes));
            }
        }
        if skipped > SKIPPED_SHOWN {
            census.warnings.push(format!("skipped {skipped} torn lines in all"));
        }
        unseen.first().map_or(Ok(census), |id| Err(self.unknown_row(id)))
    }

    /// Lets the second pass read ahead, as far as cases of `largest` bytes allow.
    pub(super) fn reading_ahead(self, largest: usize) -> Self {
        Self { batch: (READ_AHEAD_BYTES / largest.max(1)).clamp(1, MOST_READ_AHEAD), ..self }
    }

    /// The cases to run; `None` is the function alone.
    pub(super) fn selected(
        &self,
    ) -> impl Iterator<Item = Result<Option<Arc<Case>>, Problem>> + Send + use<> {
        let source = self.clone();
        let alone = (self.is_alone() && self.is_in_shard("")).then_some(Ok(None));
        let found = in_batches(self.read(true), self.batch);
        alone.into_iter().chain(found.filter_map(move |found| match found {
            Ok(Found::Case(case, _)) => source.is_selected(&case).then_some(Ok(Some(case))),
            Ok(Found::Skipped(_)) => None,
            Err(refusal) => Some(Err(refusal.problem.place("the cases changed during the run"))),
        }))
    }

    /// The cases to run, in the shuffled order of `--settle`. There must be `planned` of them.
    pub(super) fn shuffled(&self, planned: u64) -> shuffle::Cases {
        let mut source = self.clone();
        if let Origin::Each(cases) = &mut source.origin {
            cases.sort_by_cached_key(|case| shuffle::rank(&case.id));
        }
        let cases = Box::new(source.selected());
        match source.origin {
            Origin::Dataset(_) => shuffle::rows(cases, planned)
                .unwrap_or_else(|problem| Box::new(std::iter::once(Err(problem)))),
            _ => cases,
        }
    }

    pub(super) fn is_selected(&self, case: &Case) -> bool {
        self.rows.holds(&case.id) && self.is_in_shard(&case.id)
    }

    fn is_in_shard(&self, row: &str) -> bool {
        self.shard.is_none_or(|Shard { index, count }| {
            stable_hash(&[&self.test, row]) % u64::from(count) == u64::from(index - 1)
        })
    }

    fn read(&self, checked: bool) -> Reading {
        match self.origin.clone() {
            Origin::Alone => Box::new(std::iter::empty()),
            Origin::Each(cases) => {
                Box::new(cases.into_iter().map(|case| Ok(Found::Case(case, None))))
            }
            Origin::Dataset(path) => {
                let entries = dataset::open(path);
                let entries = if checked { entries.already_checked() } else { entries };
                Box::new(entries.map(|entry| match entry {
                    Ok(entry) => {
                        let line = Some(entry.line);
                        Ok(Found::Case(Arc::new(entry.into()), line))
                    }
                    Err(error) if error.is_empty_file() => Err(Refusal::failing_tests(error)),
                    Err(error) => Err(error.into()),
                }))
            }
            Origin::Traces { path, sample, high_risk, rules } => {
                let mut places = HashMap::new();
                Box::new(import::read(&path).under(rules).filter_map(move |entry| match entry {
                    Ok(import::Entry::Trace(trace)) => {
                        logged_case(trace, sample.as_deref(), high_risk).transpose()
                    }
                    Ok(import::Entry::Skipped(line)) if line.is_unwritten => {
                        Some(Ok(Found::Skipped(line)))
                    }
                    Ok(import::Entry::Skipped(line)) => {
                        Some(Ok(unreadable_case(line, &path, &mut places)))
                    }
                    Err(error) => Some(Err(Problem::new(error).into())),
                }))
            }
        }
    }

    fn place(&self, case: &Case, line: Option<u64>) -> String {
        match (&self.origin, line) {
            (Origin::Dataset(path), Some(line)) => format!("{}:{line}", path.display()),
            _ => format!("{}::{}", self.test, case.id),
        }
    }

    fn unknown_row(&self, id: &str) -> Refusal {
        let ids = self.read(true).filter_map(|found| match found {
            Ok(Found::Case(case, _)) => Some(case.id.clone()),
            _ => None,
        });
        let ids: Vec<_> = ids.take(10_000).collect();
        let hint = match (closest(id, ids.iter().map(String::as_str)), ids.first()) {
            (Some(similar), _) => format!("did you mean `{}`?", excerpt(similar, 80)),
            (None, Some(first)) => format!("give a whole id, such as `{}`", excerpt(first, 80)),
            (None, None) => "this evaluation has no rows; give its name alone".to_owned(),
        };
        Problem::new(format!("`{}` has no row with the id `{id}`", self.test)).hint(hint).into()
    }
}

/// The same items, of which `size` are read whenever none is left.
fn in_batches<T>(items: impl Iterator<Item = T>, size: usize) -> impl Iterator<Item = T> {
    let mut items = items.fuse();
    let next_batch = move || Vec::from_iter(items.by_ref().take(size));
    std::iter::repeat_with(next_batch).take_while(|batch| !batch.is_empty()).flatten()
}

fn draw(path: &Path, per_day: usize) -> Result<Arc<Sample>, Refusal> {
    let mut sample = Sample::new(per_day, SAMPLE_SEED);
    for entry in import::read(path) {
        if let import::Entry::Trace(trace) = entry.map_err(Problem::new)? {
            sample.offer(&trace);
        }
    }
    Ok(Arc::new(sample))
}

/// A conversation as a case, with the labels that production figures are read by, unless the
/// sample leaves it out.
fn logged_case(
    trace: Trace,
    sample: Option<&Sample>,
    high_risk: Option<fn(&Trace) -> bool>,
) -> Result<Option<Found>, Refusal> {
    let pick = match sample {
        None => "all",
        Some(sample) => {
            let is_high_risk = unwind::catch(|| high_risk.is_some_and(|test| test(&trace)))
                .map_err(|panic| Problem::new(format!("`high_risk` {panic}")))?;
            let Some(pick) = sample.pick(&trace, is_high_risk) else { return Ok(None) };
            pick.as_str()
        }
    };
    let labels =
        [("day", import::day(&trace)), ("hour", import::hour(&trace)), ("sample", pick.into())];
    let mut case = Case::from(trace);
    if let Some(fields) = Arc::make_mut(&mut case.fields).as_object_mut() {
        // They come first, so that the limit on labels never drops them.
        for (at, (key, value)) in labels.into_iter().enumerate() {
            fields.shift_insert(at, key.to_owned(), value.into());
        }
    }
    Ok(Some(Found::Case(Arc::new(case), None)))
}

/// Makes a case of a log line that cannot be read. Sampling never skips it, since it may have held
/// anything. `places` counts the cases at each `FILE:LINE`, to keep their ids unique.
fn unreadable_case(line: import::Skipped, logs: &Path, places: &mut HashMap<String, u64>) -> Found {
    // The id must be the same on every machine, for shards and baselines.
    let folder = if line.path == logs { logs.parent().unwrap_or(logs) } else { logs };
    let file = line.path.strip_prefix(folder).unwrap_or(&line.path);
    let file: Vec<_> = file.iter().map(|part| part.to_string_lossy()).collect();
    let place = format!("{}:{}", file.join("/"), line.line);
    let id = match *places.entry(place.clone()).and_modify(|count| *count += 1).or_insert(1) {
        1 => place,
        count => format!("{place}-{count}"),
    };
    let fields = Arc::new(json!({"day": UNDATED, "hour": UNDATED, "sample": "unreadable"}));
    let payload = Some(Arc::new(line) as _);
    let case = Case { id, fields, payload, from_table: false, reads: dataset::Reads::default() };
    Found::Case(Arc::new(case), None)
}

/// The line that `case` stands for, if that could not be read.
pub(super) fn why_unreadable(case: &Case) -> Option<&import::Skipped> {
    case.payload.as_ref()?.downcast_ref()
}

fn hash(case: &Case, bytes: &mut Vec<u8>) -> u64 {
    bytes.clear();
    let _ = serde_json::to_writer(&mut *bytes, &(&case.id, &case.fields, case.trace()));
    xxh3_64(bytes)
}

/// An estimate from above. JSON inside text counts too, since it may be parsed later.
fn size_when_parsed(json: &[u8]) -> usize {
    let size = |byte: &u8| match byte {
        b'{' | b'[' => 450,
        b',' => 150,
        _ => 1,
    };
    json.iter().map(size).fold(0, usize::saturating_add)
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use super::*;

    #[test]
    fn a_batch_is_read_only_when_the_last_is_used_up_and_keeps_the_order() {
        let read = Arc::new(AtomicUsize::new(0));
        let counter = Arc::clone(&read);
        let numbers = (0..7).inspect(move |number| counter.store(number + 1, Relaxed));
        let taken = in_batches(numbers, 3).map(|number| (number, read.load(Relaxed)));
        let expected = [(0, 3), (1, 3), (2, 3), (3, 6), (4, 6), (5, 6), (6, 7)];
        assert_eq!(Vec::from_iter(taken), expected);
    }
}

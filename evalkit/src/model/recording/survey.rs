//! Finds what no test asks for any more, such as a removed row or the recording of a renamed test, so
//! that a miss can give a better hint.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::format::{Kind, StoredRequest};
use super::history::unpack;
use super::index::LineReader;
use super::mask::Masks;
use super::strays::Surroundings;
use super::{Recording, layout};
use crate::context::START_UP;
use crate::support::owner::Owner;
use crate::support::{distinct, stable_hash};

/// What a run knows of the test that a recording is for.
#[derive(Clone)]
pub(crate) struct Subject {
    pub(crate) cases: u64,
    /// The repeats that it has when no flag says otherwise.
    pub(crate) repeats: u32,
    pub(crate) owner: Option<Owner>,
    /// The package's folder.
    pub(crate) root: PathBuf,
    pub(crate) masks: Masks,
    /// A gate judges its latency or its cost, so new times and usage are a change.
    pub(crate) is_metered: bool,
    /// Names every test of this program.
    pub(crate) tests: fn() -> Vec<String>,
}

/// The rows that a recording has a call of.
pub(crate) struct RecordedRows(HashSet<u64>);

impl RecordedRows {
    /// As far as the file can be read.
    pub(crate) fn of(path: &Path) -> Self {
        let mut rows = HashSet::new();
        if let Ok(mut lines) = File::open(path).and_then(LineReader::new) {
            let _ = lines.scan(path, |_, head| {
                let is_of_a_case = head.kind == Kind::Call && head.row.as_deref() != Some(START_UP);
                rows.extend(is_of_a_case.then(|| Self::hash(head.row.as_deref())));
            });
        }
        Self(rows)
    }

    pub(crate) fn holds(&self, row: Option<&str>) -> bool {
        self.0.contains(&Self::hash(row))
    }

    fn hash(row: Option<&str>) -> u64 {
        stable_hash(&[row.unwrap_or_default()])
    }
}

/// It is filled in at the first miss, so a replay that has all its answers pays nothing for it.
#[derive(Default)]
pub(super) struct Survey {
    pub(super) subject: Option<Subject>,
    rows: OnceLock<RecordedRows>,
    /// The recordings whose tests are gone, by the [`keys`] of their requests.
    strays: OnceLock<HashMap<u64, PathBuf>>,
    variants: OnceLock<Vec<String>>,
}

impl Recording {
    /// Says what it is for, so that a miss can be explained and `evalkit prune` can tell whose it is.
    pub(crate) fn of(mut self, subject: Subject) -> Self {
        self.header.owner.clone_from(&subject.owner);
        self.survey.subject = Some(subject);
        self
    }

    pub(crate) fn test(&self) -> &str {
        &self.header.test
    }

    /// Whether the recording lacks `row` although it has at least as many rows as the test. One of
    /// its rows must then have been edited or removed.
    pub(crate) fn has_a_dead_row_in_place_of(&self, row: Option<&str>) -> bool {
        let rows = self.survey.rows.get_or_init(|| RecordedRows::of(&self.path));
        let cases = self.survey.subject.as_ref().map_or(u64::MAX, |subject| subject.cases);
        !rows.holds(row) && rows.0.len() as u64 >= cases
    }

    /// Looks for this test's recording under an old name, if its own file does not exist. It returns
    /// a file of the same variant that holds `request` and whose test is gone, and the name to give
    /// that file.
    pub(crate) fn left_behind(&self, request: &StoredRequest) -> Option<(&Path, String)> {
        let strays = self.survey.strays.get_or_init(|| self.strays().unwrap_or_default());
        let found = keys(request).into_iter().find_map(|key| strays.get(&key))?;
        Some((found, self.path.file_name()?.to_string_lossy().into_owned()))
    }

    /// The variants of its test that some model has a recording of.
    pub(crate) fn recorded_variants(&self) -> &[String] {
        self.survey.variants.get_or_init(|| {
            let folder = self.path.parent().and_then(Path::parent);
            let files = folder.into_iter().flat_map(layout::recordings);
            distinct(files.filter(|file| file.test == self.test()).filter_map(|file| file.variant))
        })
    }

    fn strays(&self) -> Option<HashMap<u64, PathBuf>> {
        let subject = self.survey.subject.as_ref().filter(|_| !self.path.exists())?;
        let name = self.path.file_name()?;
        let mut files = layout::recordings(self.path.parent()?.parent()?);
        files.retain(|file| {
            file.variant == self.header.variant && !file.path.with_file_name(name).exists()
        });
        let owner = subject.owner.as_ref().filter(|_| !files.is_empty())?;
        let around = Surroundings::new(&subject.root, self.test(), owner, (subject.tests)());
        files.retain(|file| around.has_lost_the_test_of(file));
        // Later files overwrite earlier ones in the map, so the best candidate is sorted last: a file
        // of the same model, with the most similar test name.
        files.sort_by_key(|file| {
            let likeness = (strsim::jaro(&file.test, self.test()) * 1000.0) as u32;
            (file.path.parent() == self.path.parent(), likeness)
        });
        let mut strays = HashMap::new();
        for file in files {
            let Ok(mut lines) = File::open(&file.path).and_then(LineReader::new) else { continue };
            while let Ok(Some((_, line))) = lines.next() {
                // Only a call without a base can be unpacked alone. That is enough, since a trial's
                // first call has none.
                let Ok(call) = unpack(line, &[]) else { continue };
                for key in keys(&call.request) {
                    strays.insert(key, file.path.clone());
                }
            }
        }
        Some(strays)
    }
}

/// Hashes of the whole request, and of its last message for when more than the name has changed.
fn keys(request: &StoredRequest) -> [u64; 2] {
    [serde_json::to_string(request), serde_json::to_string(&request.messages.last())]
        .map(|json| stable_hash(&[&json.unwrap_or_default()]))
}

//! Decides whether a recording's test is gone, so that a miss may suggest taking over its file.
//!
//! Following that hint takes the answers from their test. So any doubt means that it is not gone.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::layout::RecordingFile;
use crate::support::owner::{Owner, function_of, may_define};

/// The folders that hold neither datasets nor evaluations.
const UNSEARCHED: [&str; 5] = ["target", "node_modules", "vendor", "recordings", "baselines"];

/// What a test that lacks its recording can see of the package.
pub(super) struct Surroundings<'a> {
    root: &'a Path,
    test: &'a str,
    owner: &'a Owner,
    /// Every test of this program.
    tests: HashSet<String>,
    files: Vec<PathBuf>,
}

impl<'a> Surroundings<'a> {
    pub(super) fn new(root: &'a Path, test: &'a str, owner: &'a Owner, tests: Vec<String>) -> Self {
        let mut files = Vec::new();
        find_files(&Path::new(".").join(root), &mut files);
        Self { root, test, owner, tests: tests.into_iter().collect(), files }
    }

    pub(super) fn has_lost_the_test_of(&self, file: &RecordingFile) -> bool {
        // Its header is about the name that it had before, and says nothing of the present one.
        if file.was_renamed {
            return false;
        }
        match (self.owner, &file.owner) {
            (Owner::Dataset { .. }, Some(Owner::Dataset { dataset })) => {
                self.lacks_dataset(dataset)
            }
            (Owner::Suite { .. }, Some(other @ Owner::Suite { .. })) => {
                !other.still_has(&file.test, self.owner, self.root)
            }
            (Owner::Evaluation { .. }, None) => self.lacks_function(&file.test),
            (Owner::Evaluation { .. }, Some(other @ Owner::Evaluation { .. })) => {
                let is_elsewhere =
                    !self.owner.is(other) && other.still_has(&file.test, self.owner, self.root);
                !is_elsewhere && self.lacks_function(&file.test)
            }
            _ => false,
        }
    }

    /// A dataset that was moved keeps its test's name, and with it its recording.
    fn lacks_dataset(&self, dataset: &str) -> bool {
        let name = Path::new(dataset).file_stem();
        !dataset.starts_with("../")
            && !self.root.join(dataset).exists()
            && self.files.iter().all(|file| file.file_stem() != name)
    }

    /// Whether the function of `test` is gone from the package. The source files are searched too,
    /// because another target may define it, or this target under a feature that is off.
    fn lacks_function(&self, test: &str) -> bool {
        // After a module is renamed, the current test's function has the same name as the old test's.
        // Finding that name in the current test's own file therefore does not count.
        let is_namesake = function_of(test) == function_of(self.test);
        let own = self.owner.source_file(self.root).filter(|_| is_namesake);
        let sources = self.files.iter().filter(|file| file.extension() == Some("rs".as_ref()));
        let mut defining = sources.filter(|file| may_define(file, test));
        !self.tests.contains(test)
            && defining.all(|file| own.is_some() && file.canonicalize().ok() == own)
    }
}

fn find_files(folder: &Path, files: &mut Vec<PathBuf>) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            files.push(entry.path());
        } else if !name.starts_with('.') && !UNSEARCHED.contains(&name.as_str()) {
            find_files(&entry.path(), files);
        }
    }
}

//! Records which dataset or test target owns a recording, or a test's entry in a baseline.
//!
//! Both are stored under the test's name, but two datasets or two targets can have tests of the
//! same name. So each also stores where its test came from. If that origin no longer has the test,
//! the test is assumed to have moved, and the new owner takes over. Otherwise the clash is an
//! error.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Problem;

pub(crate) const CONFIG_FILE: &str = "evalkit.toml";

/// Where a test comes from. Paths have forward slashes on every system.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum Owner {
    /// A suite of `evalkit.toml`, with its dataset.
    Suite { suite: String, dataset: String },
    /// The file that `evalkit run` was given, from the package's folder.
    Dataset { dataset: String },
    /// The target's main file, and the file of the function, both from the workspace's folder.
    Evaluation { program: String, source: String },
}

/// What a test is about to do with what is stored under its name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Use {
    Read,
    Write,
}

impl Owner {
    pub(crate) fn evaluation(program: &str, source: &str) -> Self {
        Self::Evaluation { program: program.replace('\\', "/"), source: source.replace('\\', "/") }
    }

    pub(crate) fn dataset(&self) -> Option<&str> {
        match self {
            Self::Suite { dataset, .. } | Self::Dataset { dataset } => Some(dataset),
            Self::Evaluation { .. } => None,
        }
    }

    /// Refuses this owner's `test` the use of `what`, if `stored` is another test of that name.
    pub(crate) fn check_may(
        &self,
        usage: Use,
        (what, stored): (&str, &Self),
        test: &str,
        root: &Path,
    ) -> Result<(), Problem> {
        // One function that two targets include may well ask the same in both.
        let is_shared = usage == Use::Read && self.has_the_source_of(stored);
        if self.is(stored) || is_shared || !stored.still_has(test, self, root) {
            return Ok(());
        }
        let (ours, theirs) = (self.file(), stored.file());
        let why = format!("{theirs} and {ours} both have a test `{test}`");
        Err(Problem::new(format!("{why}, and {what} is that of {theirs}")).hint(match self {
            Self::Suite { .. } => "give the suite another name".to_owned(),
            Self::Dataset { .. } => format!("give {ours} another file name"),
            Self::Evaluation { .. } => {
                format!("rename the evaluation in {ours}, or put it in a module of another name")
            }
        }))
    }

    /// Whether both are one dataset, or one target.
    pub(crate) fn is(&self, other: &Self) -> bool {
        match (self, other) {
            // A package that joins a workspace gets its own folder in front of each path.
            (Self::Evaluation { program: a, .. }, Self::Evaluation { program: b, .. }) => {
                Path::new(a).ends_with(b) || Path::new(b).ends_with(a)
            }
            // A suite keeps its recordings when its dataset moves.
            (Self::Suite { suite: a, .. }, Self::Suite { suite: b, .. }) => a == b,
            // And it takes over those that its dataset had when it was run by itself.
            _ => self.dataset().is_some() && self.dataset() == other.dataset(),
        }
    }

    /// Whether it may still have `test`, as far as `asker` can tell from the package at `root`.
    pub(crate) fn still_has(&self, test: &str, asker: &Self, root: &Path) -> bool {
        match self {
            Self::Suite { suite, .. } => may_have_suite(root, suite),
            Self::Dataset { dataset } => root.join(dataset).exists(),
            Self::Evaluation { program, source } => {
                // A binary that runs far from its sources cannot tell that anything is gone.
                asker.workspace(root, program).is_none_or(|workspace| {
                    workspace.join(program).exists() && may_define(&workspace.join(source), test)
                })
            }
        }
    }

    /// The file that holds its function, if that is at hand.
    pub(crate) fn source_file(&self, root: &Path) -> Option<PathBuf> {
        match self {
            Self::Suite { .. } | Self::Dataset { .. } => None,
            Self::Evaluation { program, source } => {
                Some(self.workspace(root, program)?.join(source))
            }
        }
    }

    /// The workspace folder, which evaluations' paths are relative to: the nearest folder at or
    /// above `root` that contains this owner's program. A dataset has no program, so it looks for
    /// the path `otherwise`, and then for a manifest.
    fn workspace(&self, root: &Path, otherwise: &str) -> Option<PathBuf> {
        let package = Path::new(".").join(root).canonicalize().ok()?;
        let holding = |file: &str| package.ancestors().find(|folder| folder.join(file).exists());
        match self {
            Self::Evaluation { program, .. } => holding(program),
            Self::Suite { .. } | Self::Dataset { .. } => {
                holding(otherwise).or(holding(super::workspace::MANIFEST))
            }
        }
        .map(Path::to_owned)
    }

    fn has_the_source_of(&self, other: &Self) -> bool {
        matches!((self, other),
            (Self::Evaluation { source: a, .. }, Self::Evaluation { source: b, .. }) if a == b)
    }

    fn file(&self) -> &str {
        match self {
            Self::Suite { .. } => CONFIG_FILE,
            Self::Dataset { dataset: file } | Self::Evaluation { program: file, .. } => file,
        }
    }
}

/// Whether the `evalkit.toml` at `root` has this suite, or cannot be read and so might.
fn may_have_suite(root: &Path, name: &str) -> bool {
    let path = root.join(CONFIG_FILE);
    let Ok(text) = super::text_file::read_to_string(&path) else { return path.exists() };
    let Ok(file) = toml::de::DeTable::parse(&text) else { return true };
    let suites = file.get_ref().get("suites").and_then(|suites| suites.get_ref().as_table());
    suites.is_some_and(|suites| suites.contains_key(name))
}

/// The last part of a test's name.
pub(crate) fn function_of(test: &str) -> &str {
    test.rsplit("::").next().unwrap_or(test)
}

/// Whether the Rust in `file` has the name of the test's function. A macro may define the function,
/// so the name counts anywhere but in a comment, or in a string such as the path of a dataset.
pub(crate) fn may_define(file: &Path, test: &str) -> bool {
    names_function_of(&fs::read_to_string(file).unwrap_or_default(), test)
}

/// [`may_define`], for Rust that has been read already.
pub(crate) fn names_function_of(rust: &str, test: &str) -> bool {
    let lines = rust.lines().filter(|line| !line.trim_start().starts_with("//"));
    let code = lines.flat_map(|line| line.split('"').step_by(2));
    let mut words = code.flat_map(|code| code.split(|c: char| !c.is_alphanumeric() && c != '_'));
    words.any(|word| word == function_of(test))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_another_target_s_until_that_no_longer_defines_it() {
        let root = tempfile::tempdir().unwrap();
        let write = |file: &str, text: &str| fs::write(root.path().join(file), text).unwrap();
        let [a, b] = ["a.rs", "b.rs"].map(|file| Owner::evaluation(file, file));
        let may = |usage, own: &Owner| own.check_may(usage, ("it", &a), "m::routing", root.path());
        assert!(may(Use::Read, &b).is_err(), "without sources, nothing is known to be gone");

        write("a.rs", "async fn routing() {}");
        write("b.rs", "async fn routing() {}");
        assert!(may(Use::Read, &b).is_err() && may(Use::Write, &a).is_ok());
        let including = Owner::evaluation("b.rs", "a.rs");
        assert!(may(Use::Read, &including).is_ok() && may(Use::Write, &including).is_err());

        write("a.rs", "// routing has moved\n#[evaluation(dataset = \"routing.csv\")] fn x() {}");
        assert!(may(Use::Write, &b).is_ok());
    }
}

//! Which tests `evalkit run` was asked for: a dataset, or suites of `evalkit.toml`.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;

use crate::model::config::FILE_NAME;
use crate::model::config::suites::SuiteKeys;
use crate::support::Problem;

pub(super) struct Choice {
    /// There is at least one, and each has its keys from the file.
    pub(super) suites: IndexMap<String, SuiteKeys>,
    /// False if the only one stands for a dataset that no suite has.
    pub(super) is_of_the_file: bool,
    /// The dataset that was named in place of a suite.
    pub(super) dataset: Option<PathBuf>,
}

impl Choice {
    /// `subject` is the first argument. If it is no dataset, it joins the `filters`.
    pub(super) fn new(
        subject: Option<PathBuf>,
        flags: &mut SuiteKeys,
        filters: &mut Vec<String>,
        mut suites: IndexMap<String, SuiteKeys>,
    ) -> Result<Self, Problem> {
        let names_a_suite =
            |filter: &str| suites.contains_key(filter.split("::").next().unwrap_or(filter));
        let mut dataset = None;
        if let Some(subject) = subject {
            let word = subject.to_string_lossy().into_owned();
            let is_a_filter = flags.dataset.is_some()
                || names_a_suite(&word)
                || !suites.is_empty() && !is_a_dataset(&subject);
            if is_a_filter { filters.insert(0, word) } else { dataset = Some(subject) }
        }
        if !filters.iter().any(|filter| names_a_suite(filter)) {
            dataset = dataset.or(flags.dataset.take());
        }
        let Some(path) = &dataset else {
            if suites.is_empty() {
                let what = format!("no dataset is named, and there is no suite in {FILE_NAME}");
                return Err(Problem::new(what).hint(
                    "name one, as in `evalkit run cases.yaml`, or make a suite with `evalkit init`",
                ));
            }
            return Ok(Self { suites, is_of_the_file: true, dataset });
        };

        // A suite's dataset is run as that suite, or it would pass without the suite's checks.
        let whole = |path: &Path| path.canonicalize().unwrap_or(path.to_owned());
        suites.retain(|_, keys| keys.dataset.as_deref().map(whole) == Some(whole(path)));
        let is_of_the_file = !suites.is_empty();
        if !is_of_the_file {
            let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
            suites.insert(name, SuiteKeys { dataset: dataset.clone(), ..SuiteKeys::default() });
        }
        Ok(Self { suites, is_of_the_file, dataset })
    }
}

/// No suite's name has a dot or a slash, but a row's id may, after `::`.
fn is_a_dataset(word: &Path) -> bool {
    let is_a_path = word.extension().is_some() || word.components().count() > 1;
    word.is_file() || is_a_path && !word.to_string_lossy().contains("::")
}

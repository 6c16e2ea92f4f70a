//! The menus that filter a page's list of trials.

use indexmap::IndexMap;

use super::address::{model_of, variant_of};
use super::moves::Pairing;
use super::name;
use crate::results::summary::TestSummary;

pub(super) struct Menu {
    /// Its name in an address.
    pub(super) key: &'static str,
    pub(super) label: &'static str,
    /// Each value, with the words for it. The first is empty, and filters nothing.
    pub(super) choices: IndexMap<String, String>,
}

impl Menu {
    pub(super) fn all(tests: &[TestSummary], pairings: &[Pairing]) -> [Self; 4] {
        let names = tests.iter().map(|test| {
            let kind = if test.production { " (production)" } else { "" };
            (name(&test.name), name(&test.name) + kind)
        });
        let columns =
            || tests.iter().flat_map(|test| test.columns().map(move |column| (test, column)));
        let plain = |value: String| (value.clone(), value);
        let models = columns().map(|(_, column)| model_of(column)).map(plain);
        let variants = columns().filter_map(|(test, column)| variant_of(test, column)).map(plain);
        let results = ["Failed", "Passed"].map(|words| (words.to_lowercase(), words.to_owned()));
        let ungated = tests.iter().any(|test| !test.reported.is_empty());
        let ungated = ungated.then(|| ("ungated".to_owned(), "Failed, not gated".to_owned()));
        let results =
            results.into_iter().chain(ungated).chain(pairings.iter().flat_map(Pairing::choices));
        [
            Self::new("test", "Test", "All tests", names),
            Self::new("model", "Model", "All models", models),
            Self::new("variant", "Variant", "All variants", variants),
            Self::new("show", "Result", "Any result", results),
        ]
    }

    fn new(
        key: &'static str,
        label: &'static str,
        any: &str,
        choices: impl Iterator<Item = (String, String)>,
    ) -> Self {
        let choices = [(String::new(), any.to_owned())].into_iter().chain(choices).collect();
        Self { key, label, choices }
    }
}

//! The addresses of a page's list of trials, as `templates/cases.js` reads them.
//!
//! An address refers to tests, models and cases by name and never by position, so it still works in
//! the page of a later run.

use std::fmt::Write;

use serde::Serialize;

use super::figures::Link;
use super::name;
use crate::results::summary::{Choice, ModelSummary, TestSummary};
use crate::support::stable_hash;

/// What the menu of variants calls a test's own column, beside its variants.
const AS_WRITTEN: &str = "(as written)";

#[derive(Clone)]
pub(super) struct Address(String);

impl Address {
    pub(super) fn of_test(test: &TestSummary) -> Self {
        Self("#cases".to_owned()).with("test", &name(&test.name))
    }

    /// Names the model and the variant only where the test has others.
    pub(super) fn of_column(test: &TestSummary, column: &ModelSummary) -> Self {
        let choose = |address: Self, key, of: &dyn Fn(&ModelSummary) -> String| {
            let own = of(column);
            let has_others = test.columns().any(|other| of(other) != own);
            if has_others { address.with(key, &own) } else { address }
        };
        let address = choose(Self::of_test(test), "model", &model_of);
        choose(address, "variant", &|column| variant_of(test, column).unwrap_or_default())
    }

    pub(super) fn with(&self, key: &str, value: &str) -> Self {
        let mut text = format!("{}{}{key}=", self.0, if self.0.contains('?') { '&' } else { '?' });
        for byte in value.bytes() {
            match byte.is_ascii_alphanumeric() || b"-_.:".contains(&byte) {
                true => text.push(byte.into()),
                false => drop(write!(text, "%{byte:02X}")),
            }
        }
        Self(text)
    }

    pub(super) fn link(self, title: &str) -> Link {
        Link { href: self.0, title: name(title) }
    }

    /// The trials that have `tag`, which `words` describe.
    pub(super) fn only(&self, Tag(tag): Tag, words: &str) -> Link {
        self.with("tag", &tag).link(words)
    }

    /// Opens a case in `column`. Without a repeat, the page picks the one that tells most.
    pub(super) fn open(
        &self,
        test: &TestSummary,
        row: &str,
        column: &str,
        repeat: Option<u32>,
    ) -> Link {
        let repeat = repeat.map(|repeat| format!("-{repeat}")).unwrap_or_default();
        let id = format!("{}-{}{repeat}", case_id(&test.name, row), side_id(column, false));
        self.with("case", &id).link(if row.is_empty() { "its case" } else { row })
    }
}

/// The column's entry in the menu of models.
pub(super) fn model_of(column: &ModelSummary) -> String {
    let asked = column.stands_in_for.as_ref().map(|asked| format!(" (fallback for {asked})"));
    name(&format!("{}{}", column.column.model, asked.unwrap_or_default()))
}

/// The column's entry in the menu of variants, if its test has any.
pub(super) fn variant_of(test: &TestSummary, column: &ModelSummary) -> Option<String> {
    let has_variants = test.columns().any(|other| other.column.variant.is_some());
    has_variants.then(|| name(column.column.variant.as_deref().unwrap_or(AS_WRITTEN)))
}

/// A hash, since a page cuts long names short.
pub(super) fn case_id(test: &str, row: &str) -> String {
    format!("{:016x}", stable_hash(&[test, row]))
}

/// The id of one side of a comparison: a column of this run, or of the earlier run.
pub(super) fn side_id(column: &str, is_earlier: bool) -> String {
    format!("{:08x}", stable_hash(&[column, if is_earlier { "earlier" } else { "" }]) >> 32)
}

/// A property that the list of trials can be filtered by: a cell of the confusion matrix, a slice,
/// or the layer that failed first.
#[derive(Serialize)]
pub(super) struct Tag(String);

impl Tag {
    pub(super) fn route(expected: &Choice, called: &Choice) -> Self {
        Self::of("route", &[&format!("{expected:?}"), &format!("{called:?}")])
    }

    pub(super) fn slice(field: &str, value: &str) -> Self {
        Self::of("slice", &[field, value])
    }

    pub(super) fn blame(layer: &str) -> Self {
        Self::of("blame", &[layer])
    }

    fn of(kind: &str, parts: &[&str]) -> Self {
        Self(format!("{kind}-{:x}", stable_hash(parts)))
    }
}

//! Figures that span several tests: what was spent, and the tools that no case expects.

use std::collections::{BTreeMap, HashSet};

use evalkit_providers::Usage;

use super::TestSummary;
use crate::results::record::ColumnId;
use crate::support::distinct;
use crate::trace::Purpose;

/// What was spent for one purpose, over several tests.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Spend {
    pub(crate) purpose: Purpose,
    /// The model under test; `None` for a judge or a simulated user, who serve them all.
    pub(crate) model: Option<String>,
    pub(crate) usage: Usage,
}

/// The tools that a test of several cases offered, and that no case of any of `tests` expects.
pub(crate) fn never_expected(tests: &[TestSummary]) -> Vec<&str> {
    let (mut expected, mut unexpected) = (HashSet::new(), Vec::new());
    for test in tests {
        for model in &test.models {
            let Some(matrix) = &model.confusion else { continue };
            for row in &matrix.choices {
                if row.recall.is_some() {
                    expected.insert(row.choice.label());
                }
            }
        }
        if test.cases > 1 {
            unexpected.extend(test.never_expected().iter().map(String::as_str));
        }
    }
    unexpected.retain(|tool| !expected.contains(tool));
    distinct(unexpected)
}

/// The tokens and cost of `tests`: each model's own, then the judge's and the simulated user's.
pub(crate) fn spend<'a>(tests: impl IntoIterator<Item = &'a TestSummary>) -> Vec<Spend> {
    let mut totals = BTreeMap::new();
    let mut add = |column: &ColumnId, usages: &BTreeMap<Purpose, Usage>| {
        for (purpose, usage) in usages {
            let name = purpose.is_agent().then(|| column.model.clone());
            *totals.entry((*purpose, name)).or_insert_with(Usage::zero) += *usage;
        }
    };
    for test in tests {
        for model in test.columns() {
            add(&model.column, &model.usage);
        }
        for explained in &test.explained {
            add(&explained.column, &explained.explanation.usage);
        }
    }
    totals.into_iter().map(|((purpose, model), usage)| Spend { purpose, model, usage }).collect()
}

//! Counts the weaknesses that a verdict left unjudged, so that a pass can name them.

use std::collections::HashSet;

use super::coverage::Coverage;
use super::{ModelSummary, TestSummary};

/// What qualifies a pass, in numbers that add up over tests.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Unjudged {
    /// The cases that no gate covers. Only a run stored before version 3 can pass with any.
    pub(crate) failed_cases: u64,
    pub(crate) sparse_gates: u64,
    /// The cases that broke since the baseline, too few to fail the test.
    pub(crate) broken_cases: u64,
    /// The kinds of stress that no gate covers, and under which it did significantly worse.
    pub(crate) weaknesses: u64,
    /// The cases under such a stress of which evalkit could not tell whether they held.
    pub(crate) undecided_cases: u64,
}

impl Unjudged {
    /// For `models` of `test`. A case counts once, whichever models it concerns.
    pub(crate) fn of(test: &TestSummary, models: &[ModelSummary]) -> Self {
        let (mut named, mut most_broken) = (HashSet::new(), 0);
        for model in models {
            let Some(comparison) = test.comparison_of(model) else { continue };
            named.extend(comparison.broke.rows.iter().map(String::as_str));
            most_broken = most_broken.max(comparison.broke.count);
        }

        let (mut weak_under, mut undecided_cases) = (HashSet::new(), 0);
        for stress in &test.stress {
            let is_theirs = models.iter().any(|own| own.column.model == stress.column.model);
            if !is_theirs || test.counting.judges(&stress.column) {
                continue;
            }
            if stress.is_significant {
                weak_under.insert(stress.column.variant.as_deref().unwrap_or_default());
            }
            undecided_cases += stress.unknown;
        }
        Self {
            // Only the first few are named, and the rest may be the same cases for every model.
            broken_cases: most_broken.max(named.len() as u64),
            weaknesses: weak_under.len() as u64,
            undecided_cases,
            ..Self::of_coverage(models.iter().map(|model| &model.coverage))
        }
    }

    /// The totals over the tests that passed. A failed test is left out, since nobody would mistake
    /// it for a clean one.
    pub(crate) fn in_passed<'a>(tests: impl IntoIterator<Item = &'a TestSummary>) -> Self {
        let passed = tests.into_iter().filter(|test| test.passed());
        let each = passed.map(|test| Self::of(test, &test.models));
        each.fold(Self::default(), |all, one| Self {
            failed_cases: all.failed_cases + one.failed_cases,
            sparse_gates: all.sparse_gates + one.sparse_gates,
            broken_cases: all.broken_cases + one.broken_cases,
            weaknesses: all.weaknesses + one.weaknesses,
            undecided_cases: all.undecided_cases + one.undecided_cases,
        })
    }

    /// For models of one test. A case or a gate counts once, whichever models it concerns.
    fn of_coverage<'a>(models: impl Iterator<Item = &'a Coverage>) -> Self {
        let (mut cases, mut gates) = (HashSet::new(), HashSet::new());
        for model in models {
            cases.extend(model.uncovered.iter().copied());
            gates.extend(model.sparse.iter().map(|(metric, _)| metric.as_str()));
        }
        Self {
            failed_cases: cases.len() as u64,
            sparse_gates: gates.len() as u64,
            ..Self::default()
        }
    }

    pub(crate) fn is_none(self) -> bool {
        self == Self::default()
    }
}

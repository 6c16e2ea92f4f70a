//! Which tests run, which are ignored and which are filtered out.

use crate::results::flags::Filters;
use crate::run::{Rows, Test};
use crate::support::text::closest;
use crate::support::{Problem, env};

/// Every test of the program, in source order, and what becomes of it.
pub(super) struct Selection {
    pub(super) tests: Vec<(Test, Fate)>,
    pub(super) warning: Option<String>,
}

pub(super) enum Fate {
    FilteredOut,
    Ignored,
    Runs(Rows),
}

impl Selection {
    /// With `benchmarks`, no test runs, as in libtest.
    pub(super) fn new(
        tests: &[Test],
        filters: &Filters,
        benchmarks: bool,
    ) -> Result<Self, Problem> {
        let only = tests.iter().find_map(Test::only);
        let is_ci = env::get("CI").is_some_and(|value| env::as_switch(&value) != Some(false));
        if let Some(place) = only.as_ref().filter(|_| is_ci) {
            return Err(Problem::new(format!(
                "{place}: `only` is refused when CI is set, since the other tests would not run"
            ))
            .hint("remove `only`"));
        }
        let names: Vec<_> = tests.iter().map(|test| test.name.as_str()).collect();
        let fate = |(test, rows): (&Test, Option<Rows>)| match rows {
            None => Fate::FilteredOut,
            Some(_) if only.is_some() && test.only().is_none() => Fate::FilteredOut,
            Some(_) if filters.ignored && test.ignored().is_none() => Fate::FilteredOut,
            Some(_) if benchmarks => Fate::Ignored,
            Some(_) if test.ignored().is_some() && !filters.ignored && !filters.include_ignored => {
                Fate::Ignored
            }
            Some(rows) => Fate::Runs(rows),
        };
        let fates: Vec<_> = tests.iter().zip(filters.select(&names)).map(fate).collect();
        let warning = only.map(|place| format!("{place}: `only` leaves the other tests out"));
        Ok(Self { tests: tests.iter().cloned().zip(fates).collect(), warning })
    }

    pub(super) fn is_empty(&self) -> bool {
        !self.tests.iter().any(|(_, fate)| matches!(fate, Fate::Runs(_)))
    }

    /// The names of the tests that do not run, if this process is the one that checks the whole
    /// target for deleted tests.
    ///
    /// nextest gives each test a process, and does not say whether it filtered them. So under
    /// nextest, the process of the first test that is not ignored does the check.
    pub(super) fn others(&self, filters: &Filters, under_nextest: bool) -> Option<Vec<String>> {
        let answers_for_all = if under_nextest {
            let first = self.tests.iter().find(|(test, _)| test.ignored().is_none());
            matches!(first, Some((_, Fate::Runs(_))))
        } else {
            let is_left_out = self.tests.iter().any(|(_, fate)| matches!(fate, Fate::FilteredOut));
            filters.include.is_empty() && filters.skip.is_empty() && !is_left_out
        };
        let others = self.tests.iter().filter(|(_, fate)| !matches!(fate, Fate::Runs(_)));
        answers_for_all.then(|| others.map(|(test, _)| test.name.clone()).collect())
    }

    /// Why `flag` is refused when no test is selected: a pass would say that it had been obeyed.
    pub(super) fn nothing_for(&self, flag: &str, filters: &Filters) -> Problem {
        let mut names = Vec::from_iter(self.tests.iter().map(|(test, _)| test.name.as_str()));
        // A filter may also be meant for the last part of a name.
        for (test, _) in &self.tests {
            names.extend(test.name.rsplit("::").next());
        }
        let is_ignored = self.tests.iter().any(|(_, fate)| matches!(fate, Fate::Ignored));
        let similar = filters.include.iter().find_map(|filter| closest(filter, names.clone()));
        let hint = match similar {
            _ if is_ignored => "the tests are ignored; add `--include-ignored`".to_owned(),
            Some(similar) => format!("did you mean `{similar}`?"),
            None => match (&self.tests[..], &filters.include[..]) {
                ([(test, _)], [row]) if !row.contains("::") => {
                    format!("if that is a row's id, write `{}::{row}`", test.name)
                }
                _ => "`--list` names the tests".to_owned(),
            },
        };
        Problem::new(format!("no test is selected, so `{flag}` would do nothing")).hint(hint)
    }

    pub(super) fn to_run(&self) -> Vec<(Test, Rows)> {
        let runs = |(test, fate): &(Test, Fate)| match fate {
            Fate::Runs(rows) => Some((test.clone(), rows.clone())),
            Fate::FilteredOut | Fate::Ignored => None,
        };
        self.tests.iter().filter_map(runs).collect()
    }
}

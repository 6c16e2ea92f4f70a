//! Which tests run, which are ignored and which are filtered out.

use super::variables;
use crate::results::record::Filters;
use crate::run::{Refusal, Rows, Test};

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
    pub(super) fn new(filters: &Filters, benchmarks: bool) -> Result<Self, Refusal> {
        let tests = Test::all();
        let only = tests.iter().find_map(Test::only);
        let is_ci =
            variables::get("CI").is_some_and(|it| !matches!(&*it.to_lowercase(), "0" | "false"));
        if let Some(place) = only.as_ref().filter(|_| is_ci) {
            return Err(Refusal::new(
                format!(
                    "{place}: `only` is refused when CI is set, since the other tests would not run"
                ),
                "remove `only`",
            ));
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
        Ok(Self { tests: tests.into_iter().zip(fates).collect(), warning })
    }

    pub(super) fn is_empty(&self) -> bool {
        !self.tests.iter().any(|(_, fate)| matches!(fate, Fate::Runs(_)))
    }

    pub(super) fn to_run(&self) -> Vec<(Test, Rows)> {
        let runs = |(test, fate): &(Test, Fate)| match fate {
            Fate::Runs(rows) => Some((test.clone(), rows.clone())),
            Fate::FilteredOut | Fate::Ignored => None,
        };
        self.tests.iter().filter_map(runs).collect()
    }
}

//! libtest's name filters, which here reach down to one row: `TEST::ROW_ID`.

use std::collections::BTreeSet;

use crate::results::flags::Filters;

/// Which of a test's rows are selected.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Rows {
    /// The rows that filters name.
    pub(super) named: BTreeSet<String>,
    /// A filter names the test itself, so it takes every row.
    pub(super) all: bool,
    pub(super) skipped: BTreeSet<String>,
}

impl Rows {
    pub(super) fn holds(&self, id: &str) -> bool {
        (self.all || self.named.contains(id)) && !self.skipped.contains(id)
    }
}

impl Filters {
    /// What is selected of each of `names`, in their order; `None` for a test that is filtered out.
    pub(crate) fn select(&self, names: &[&str]) -> Vec<Option<Rows>> {
        let names_a_test = |filter: &&String| names.iter().any(|name| self.matches(filter, name));
        let (tests, rows): (Vec<_>, Vec<_>) = self.include.iter().partition(names_a_test);
        let (skipped_tests, skipped_rows): (Vec<_>, Vec<_>) =
            self.skip.iter().partition(names_a_test);
        let select = |name: &&str| {
            let any_matches = |filters: &[&String]| filters.iter().any(|f| self.matches(f, name));
            let ids = |filters: &[&String]| -> BTreeSet<String> {
                filters.iter().filter_map(|filter| self.row(filter, name, names)).collect()
            };
            let all = self.include.is_empty() || any_matches(&tests);
            let rows = Rows { named: ids(&rows), all, skipped: ids(&skipped_rows) };
            let wanted = all || rows.named.iter().any(|id| rows.holds(id));
            (wanted && !any_matches(&skipped_tests)).then_some(rows)
        };
        names.iter().map(select).collect()
    }

    fn matches(&self, filter: &str, name: &str) -> bool {
        if self.exact { name == filter } else { name.contains(filter) }
    }

    /// The row of test `name` that `filter` names, as in `TEST::ROW_ID`. A row id may hold `::` too,
    /// so the filter is split after its longest prefix that names a test.
    fn row(&self, filter: &str, name: &str, names: &[&str]) -> Option<String> {
        let is_named = |test: &str, name: &str| match name.strip_suffix(test) {
            Some(modules) => modules.is_empty() || (!self.exact && modules.ends_with("::")),
            None => false,
        };
        let splits = (0..filter.len()).rev().filter_map(|at| {
            let (test, rest) = filter.split_at_checked(at)?;
            Some((test, rest.strip_prefix("::")?))
        });
        let mut splits = splits.filter(|(test, _)| names.iter().any(|name| is_named(test, name)));
        let (test, id) = splits.next()?;
        // A test's full name means that test alone.
        let meant = if names.contains(&test) { name == test } else { is_named(test, name) };
        meant.then(|| id.to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NAMES: [&str; 3] = ["tools::routing", "tools::routing_hard", "chat"];

    /// Each selected test, with its rows in brackets.
    fn selected(include: &[&str], skip: &[&str], exact: bool) -> String {
        let owned = |texts: &[&str]| texts.iter().map(|text| (*text).to_owned()).collect();
        let filters =
            Filters { include: owned(include), skip: owned(skip), exact, ..Filters::default() };
        let shown = NAMES.iter().zip(filters.select(&NAMES)).filter_map(|(name, rows)| {
            let rows = rows?;
            let ids: Vec<_> =
                ["sf-3", "sf-30", "a::b"].into_iter().filter(|id| rows.holds(id)).collect();
            Some(if ids.len() == 3 { (*name).to_owned() } else { format!("{name}{ids:?}") })
        });
        shown.collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn names_are_matched_as_libtest_matches_them() {
        assert_eq!(selected(&["routing"], &[], false), "tools::routing tools::routing_hard");
        assert_eq!(selected(&["hard", "chat"], &[], false), "tools::routing_hard chat");
        assert_eq!(selected(&["tools::routing"], &[], true), "tools::routing");
        assert_eq!(selected(&[], &["tools"], false), "chat");
        assert_eq!(selected(&["routing"], &[], true), "");
    }

    #[test]
    fn a_row_is_named_by_its_whole_id() {
        assert_eq!(selected(&["tools::routing::sf-3"], &[], true), r#"tools::routing["sf-3"]"#);
        assert_eq!(selected(&["routing::a::b"], &[], false), r#"tools::routing["a::b"]"#);
        assert_eq!(selected(&["chat", "chat::sf-3"], &[], false), "chat");
        assert_eq!(selected(&["chat"], &["chat::sf-3"], false), r#"chat["sf-30", "a::b"]"#);
    }
}

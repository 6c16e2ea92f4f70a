//! Finds the tests that a baseline holds and their target no longer defines.
//!
//! Several targets may share one baseline, so each saved test names its own.

use super::Tests;
use crate::results::store::StoredRun;

/// The deleted tests, if `test` is the one that should fail for them. For any other test it is empty.
///
/// A deleted test has no line of its own in the runner's output, so the first test of a run of the
/// whole target fails in its place.
pub(super) fn blamed_on(test: &str, saved: &Tests, run: &StoredRun) -> Vec<String> {
    let header = run.header_of(test);
    let of_target = run.tests().filter(|plan| run.header_of(&plan.name).target == header.target);
    let ran: Vec<&str> = of_target.map(|plan| plan.name.as_str()).collect();
    let first = ran.iter().find(|name| run.header_of(name).other_tests.is_some());
    let Some(others) = header.other_tests.as_ref().filter(|_| first == Some(&test)) else {
        return Vec::new();
    };
    let is_defined = |name: &str| ran.contains(&name) || others.iter().any(|other| other == name);
    // A test that was saved without a target could belong to any. It is assumed to belong to this
    // target if some test that this target still defines was saved without one too.
    let owns_the_unnamed = !header.is_of_suites()
        && saved.iter().any(|(name, test)| test.target.is_none() && is_defined(name));
    let own = saved.iter().filter(|(_, test)| match &test.target {
        Some(target) => *target == header.target,
        None => owns_the_unnamed,
    });
    own.map(|(name, _)| name).filter(|name| !is_defined(name)).cloned().collect()
}

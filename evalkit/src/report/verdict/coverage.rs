//! What a test's gates leave unjudged, in words.

use crate::report::text::{plural, shell_quote};
use crate::results::summary::{LackingGate, ModelSummary, TestSummary};
use crate::support::Problem;

/// `2 of 9 cases failed in a way that no gate covers: 2 on reply`, if that fails the test.
pub(crate) fn uncovered_failures(test: &TestSummary, model: &ModelSummary) -> Option<String> {
    // The gates are beside the point if the run must first be fixed or resumed, or if a filter
    // selected the rows, which then must all pass.
    let is_beside_the_point = model.answered == 0
        || model.has_fatal_fault()
        || test.is_filtered && model.failed_cases > 0;
    if is_beside_the_point || !test.header.fails_closed() {
        return None;
    }
    let causes: Vec<_> = model.coverage.lacking.iter().map(cause).collect();
    Some(format!("{}: {}", uncovered(test, model)?, causes.join(", ")))
}

/// Why the cases that no gate covers fail the test. It offers no gate that would allow them, since
/// pasting one in would turn a regression green.
pub(super) fn failure(test: &TestSummary, model: &ModelSummary) -> Option<String> {
    let what = uncovered_failures(test, model).filter(|_| !model.has_only_faults())?;
    let hint = "a gate allows only the kind of failure that it names, so these cases must pass";
    Some(Problem::new(what).hint(hint).to_string())
}

/// What qualifies a pass.
pub(super) fn notes(test: &TestSummary, model: &ModelSummary) -> Vec<String> {
    let list = format!("evalkit show {} --failed", shell_quote(&test.header.id));
    let failed = uncovered(test, model).map(|failed| format!("{failed}\n  {list}"));
    let cases = plural(test.cases_of(model), "case");
    let sparse = model.coverage.sparse.iter();
    let sparse = sparse.map(|(metric, n)| format!("the gate on {metric} rests on {n} of {cases}"));
    failed.into_iter().chain(sparse).collect()
}

fn uncovered(test: &TestSummary, model: &ModelSummary) -> Option<String> {
    let (failed, cases) = (model.coverage.uncovered(), plural(test.cases_of(model), "case"));
    (failed > 0).then(|| format!("{failed} of {cases} failed in a way that no gate covers"))
}

fn cause(lacking: &LackingGate) -> String {
    match lacking.is_on_the_whole() {
        true => format!("{} on an error or another failure that has no metric", lacking.cases),
        false => format!("{} on {}", lacking.cases, lacking.metric),
    }
}

//! What a test's gates leave unjudged, in words, with the gate to add.

use super::gates::condition;
use super::them;
use crate::report::text::{plural, shell_quote};
use crate::results::record::Gate;
use crate::results::summary::{LackingGate, ModelSummary, TestSummary};
use crate::support::Problem;

/// `2 of 9 cases failed with no gate over them: 2 on reply`, if that fails the test.
pub(crate) fn uncovered_failures(test: &TestSummary, model: &ModelSummary) -> Option<String> {
    // No gate would help a run that must be mended or resumed first, or rows that must all pass.
    let is_beside_the_point = model.answered == 0
        || model.has_fatal_fault()
        || test.is_filtered && model.failed_cases > 0;
    if is_beside_the_point || !test.header.fails_closed() {
        return None;
    }
    let causes: Vec<_> = model.coverage.lacking.iter().map(cause).collect();
    Some(format!("{}: {}", uncovered(test, model)?, causes.join(", ")))
}

/// Why the cases that no gate covers fail the test, and how to allow them.
pub(super) fn failure(test: &TestSummary, model: &ModelSummary) -> Option<String> {
    let what = uncovered_failures(test, model)?;
    let gates: Vec<_> = model.coverage.gates_to_add().map(written).collect();
    let gates = gates.join(", ");
    let option = match test.header.is_of_the_command() {
        true => format!("--gate {}", shell_quote(&gates)),
        false => format!("#[gate({gates})]"),
    };
    let hint = format!("a gate allows only what it names; to accept this rate, add\n    {option}");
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
    (failed > 0).then(|| format!("{failed} of {cases} failed with no gate over {}", them(failed)))
}

fn cause(lacking: &LackingGate) -> String {
    match lacking.is_on_the_whole() {
        true => format!("{} for a reason that no metric names", lacking.cases),
        false => format!("{} on {}", lacking.cases, lacking.gate.metric),
    }
}

fn written(gate: &Gate) -> String {
    if gate.overall { format!("overall({})", condition(gate)) } else { condition(gate) }
}

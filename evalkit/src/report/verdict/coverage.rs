//! What a test's gates leave unjudged, in words, with the gate to add.

use crate::report::text::{plural, shell_quote, written};
use crate::results::record::Gate;
use crate::results::summary::{Judging, LackingGate, ModelSummary, TestSummary};
use crate::support::Problem;
use crate::support::front_end::FrontEnd;

/// `2 of 9 cases failed in a way that no gate covers: 2 on reply`, if that fails the test.
pub(crate) fn uncovered_failures(test: &TestSummary, model: &ModelSummary) -> Option<String> {
    // Suggesting a gate would not help if the run must first be fixed or resumed, or if a filter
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

/// Why the cases that no gate covers fail the test, and how to allow them. Where every trial ended in
/// a fault, that fault is the whole story, and a gate that allowed it could never fail.
pub(super) fn failure(test: &TestSummary, model: &ModelSummary) -> Option<String> {
    let what = uncovered_failures(test, model).filter(|_| !model.has_only_faults())?;
    let remedy = match how_to_see_every_case(test, model) {
        // A threshold that suits these cases may well fail on all of them.
        Some(step) => format!("these are not all of the cases, so {step} for the gate to add"),
        None if model.coverage.gates_to_add().any(|gate| gate.threshold == 0.0) => format!(
            "fix these cases; to allow them, you would have to add a gate that cannot fail:\n    {}",
            option_to_add(test, model)
        ),
        None => format!(
            "fix these cases, or if this rate is good enough, add\n    {}",
            option_to_add(test, model)
        ),
    };
    Some(Problem::new(what).hint(format!("a gate allows only what it names; {remedy}")).to_string())
}

/// `None` if the model's rates are those of the whole test.
fn how_to_see_every_case(test: &TestSummary, model: &ModelSummary) -> Option<&'static str> {
    match test.judging {
        _ if test.is_filtered => Some("run the test without the filter"),
        Judging::Shard(_) => Some("run `evalkit merge` on the shards"),
        _ if test.cases_of(model) < test.cases => Some("run the test without `--settle`"),
        _ if model.unrun > 0 => Some("finish the run with `--resume`"),
        _ => None,
    }
}

fn option_to_add(test: &TestSummary, model: &ModelSummary) -> String {
    // A gate must hold for every model, so each is told the lowest threshold that any needs.
    let for_every_model = |gate: &Gate| {
        let lacking = test.asked().flat_map(|other| &other.coverage.lacking);
        let alike =
            lacking.map(|lacking| &lacking.gate).filter(|other| other.metric == gate.metric);
        let threshold = alike.map(|other| other.threshold).fold(gate.threshold, f64::min);
        written(&Gate { threshold, ..gate.clone() })
    };
    let gates = Vec::from_iter(model.coverage.gates_to_add().map(for_every_model)).join(", ");
    match test.header.front_end() {
        FrontEnd::Command if test.header.is_of_suites() => {
            format!("{} to the suite's `gate`", serde_json::json!(gates))
        }
        FrontEnd::Command => format!("--gate {}", shell_quote(&gates)),
        FrontEnd::Rust => format!("#[gate({gates})]"),
    }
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
        false => format!("{} on {}", lacking.cases, lacking.gate.metric),
    }
}

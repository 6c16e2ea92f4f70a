use serde_json::json;

use crate::report::verdict::reasons;
use crate::results::record::TrialRecord;
use crate::results::summary::scripted::{Script, trial};
use crate::results::summary::{Unjudged, tests::assert_fails};
use crate::score::{Cause, Fault, Route};

/// The metrics that lack a gate, when `failed` is one of ten cases and the others are perfect.
fn lacking(gates: &[&str], failed: TrialRecord) -> Vec<String> {
    let perfect = |row| trial(row, 1).with("right", 1).with("rude", 0).taking(1.0, Some(0.0));
    let trials = (1..10).map(perfect).chain([failed.taking(1.0, Some(0.0))]);
    let summary = Script::new(gates, trials).summary();
    let model = &summary.models[0];
    assert!(model.gates.iter().all(|result| result.passed), "{:?}", reasons(&summary));
    assert_eq!(summary.passed(), model.coverage.lacking.is_empty());
    model.coverage.lacking.iter().map(|lacking| lacking.gate.metric.clone()).collect()
}

const NOTHING: [&str; 0] = [];

#[test]
fn each_metric_that_fell_short_needs_a_gate_of_its_own() {
    let failed = || trial(0, 0).with("right", 0).with("brief", 0.5).with("kind", 1);
    assert_eq!(lacking(&["right >= 0.9"], failed()), ["brief"]);
    assert_eq!(lacking(&["kind >= 1"], failed()), ["brief", "right"]);
    assert_eq!(lacking(&["right >= 0.9", "brief >= 0"], failed()), NOTHING);
}

#[test]
fn a_ceiling_covers_a_metric_that_rose_and_not_one_that_fell() {
    assert_eq!(lacking(&["rude <= 0.1"], trial(0, 0).with("rude", 1)), NOTHING);
    assert_eq!(lacking(&["rude <= 0.1"], trial(0, 0).with("rude", 0)), ["pass"]);
}

#[test]
fn only_a_gate_on_the_whole_covers_a_fault_a_fallback_or_an_unnamed_cause() {
    let cut_off = TrialRecord {
        causes: vec![Cause::Metric("right".into()), Cause::Unnamed],
        ..trial(0, 0).with("right", 0)
    };
    let replaced = TrialRecord { asked: Some("m".into()), ..trial(0, 1).by("spare") };
    let faults = [Fault::Panic, Fault::Provider].map(|fault| trial(0, 0).faulted(fault));
    for failed in [trial(0, 0.5).with("right", 1), cut_off, replaced].into_iter().chain(faults) {
        for gate in ["right >= 0", "latency_p50 <= 5", "cost <= 1"] {
            assert_eq!(lacking(&[gate], failed.clone()), ["pass"], "{gate}: {failed:?}");
        }
        for gate in ["score >= 0.9", "pass >= 0.9", "pass_at_k >= 0.9", "overall pass >= 0"] {
            assert_eq!(lacking(&[gate], failed.clone()), NOTHING, "{gate}: {failed:?}");
        }
    }
}

#[test]
fn a_consequence_needs_no_gate_and_a_gate_on_it_covers_nothing() {
    let causes = vec![Cause::Metric("right".into())];
    let failed = || TrialRecord { causes: causes.clone(), ..trial(0, 0).with("right", 0) };
    assert_eq!(lacking(&["right >= 0.9"], failed().with("follows", 0)), NOTHING);
    assert_eq!(lacking(&["follows >= 0"], failed().with("follows", 0)), ["right"]);
}

#[test]
fn a_gate_on_a_tool_covers_only_the_mistakes_that_concern_it() {
    let failed = |pairs: &[(Option<&str>, Option<&str>)]| {
        let route = |(expected, called): &(Option<&str>, Option<&str>)| Route {
            expected: expected.map(str::to_owned),
            called: called.map(str::to_owned),
            invented: false,
        };
        TrialRecord {
            routes: pairs.iter().map(route).collect(),
            ..trial(0, 0).with("selection", 0)
        }
    };
    let (confused, extra) = ((Some("a"), Some("b")), (None, Some("refund")));
    let missed = (Some("a"), None);
    for gate in ["recall.a >= 0", "recall.* >= 0"] {
        assert_eq!(lacking(&[gate], failed(&[missed])), NOTHING);
        assert_eq!(lacking(&[gate], failed(&[confused])), ["selection"]);
        assert_eq!(lacking(&[gate, "precision.b >= 0"], failed(&[confused])), NOTHING);
        assert_eq!(lacking(&[gate, "precision.b >= 0"], failed(&[confused, extra])), ["selection"]);
    }
    assert_eq!(lacking(&["precision.refund >= 0"], failed(&[extra])), NOTHING);
    assert_eq!(lacking(&["precision.b >= 0"], failed(&[confused])), ["selection"]);
    let out_of_order = failed(&[(Some("a"), Some("a"))]);
    assert_eq!(lacking(&["recall.* >= 0"], out_of_order), ["selection"]);
}

#[test]
fn a_failed_call_needs_a_gate_on_calls() {
    let checks = json!({"valid": 0.0, "success": 0.0, "unrepeated": 1.0});
    let call = json!([{"name": "refund", "score": 0.3, "checks": checks}]);
    let failed = TrialRecord { call_scores: serde_json::from_value(call).unwrap(), ..trial(0, 1) };
    for gates in [&[][..], &["pass >= 0"], &["calls.unrepeated >= 1"]] {
        assert_eq!(lacking(gates, failed.clone()), ["calls.valid"]);
    }
    for gate in ["calls.score >= 0", "calls.valid >= 0"] {
        assert_eq!(lacking(&[gate], failed.clone()), NOTHING);
    }
}

#[test]
fn a_case_counts_once_over_its_repeats_and_each_model_is_told_its_own_gate() {
    let repeats = |model, row, is_brief: bool| {
        let trial = trial(row, is_brief).with("right", 1).with("brief", is_brief).by(model);
        [trial.clone(), trial.repeated(1)]
    };
    let cases = (0..3).flat_map(|row| [repeats("a", row, true), repeats("b", row, row > 0)]);
    let summary = Script::new(&["right >= 1"], cases.flatten()).summary();
    assert_fails(&summary, "[b] 1 of 3 cases failed in a way that no gate covers: 1 on brief");
    assert!(reasons(&summary)[0].ends_with("#[gate(brief >= 0.66)]"));
}

#[test]
fn the_gate_to_add_holds_for_every_model() {
    let cases = |model, failed| {
        (0..4).map(move |row| {
            trial(row, row >= failed).with("brief", row >= failed).with("right", 1).by(model)
        })
    };
    let summary = Script::new(&["right >= 1"], cases("a", 1).chain(cases("b", 2))).summary();
    let is_the_lower =
        reasons(&summary).into_iter().map(|why| why.ends_with("#[gate(brief >= 0.5)]"));
    assert_eq!(Vec::from_iter(is_the_lower), [true, true]);
}

#[test]
fn a_run_of_an_earlier_version_keeps_its_pass_and_its_warning() {
    let script = Script::new(&["right >= 1"], [trial(0, 0).with("right", 1)]);
    assert!(!script.summary().passed());
    let summary = script.summary_as_version(2);
    assert!(summary.passed());
    assert_eq!(Unjudged::in_passed([&summary]).failed_cases, 1);
}

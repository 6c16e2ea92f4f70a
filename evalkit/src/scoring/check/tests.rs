use std::time::{Duration, UNIX_EPOCH};

use serde_json::json;

use super::*;
use crate::context::Tool;
use crate::score::Score;
use crate::trace::{Recorder, Role, Trace};

fn recorded(steps: impl FnOnce(&Recorder)) -> Trace {
    let recorder = Recorder::new();
    recorder.message(Role::User, "Refund me");
    steps(&recorder);
    recorder.trace()
}

#[track_caller]
fn fails(score: Score, reason: &str) {
    assert_eq!(score.value(), 0.0);
    assert!(score.get_reason().unwrap().contains(reason), "{:?}", score.get_reason());
}

#[test]
fn the_first_layer_that_fails_takes_the_blame_and_later_ones_are_still_measured() {
    let score = Layers::new()
        .check("routing", true)
        .check("evidence", Score::new(0.9).reason("stale").data("age", 3))
        .check("reply", false)
        .check("task", true)
        .check_if(false, "inner", false)
        .score();
    assert_eq!(score.blame.as_deref(), Some("evidence"));
    assert_eq!(score.value(), 0.5);
    assert_eq!(
        json!(score.metrics),
        json!({"routing": 1.0, "evidence": 0.0, "reply": 0.0, "task": 1.0})
    );
    assert_eq!(score.get_reason(), Some("evidence: stale\nreply: failed"));
    assert_eq!(score.data["age"], 3);
}

#[test]
fn a_later_pass_does_not_overwrite_a_failure_of_the_same_name() {
    let score = Layers::new().check("rules", false).check("rules", true).score();
    assert_eq!((score.value(), score.get_metric("rules")), (0.0, Some(0.0)));
}

#[test]
fn a_mistake_in_the_checks_is_a_fault_and_never_a_pass() {
    for score in [
        Layers::new().score(),
        Layers::new().check_if(false, "rules", true).score(),
        Layers::new().check("pass", true).score(),
        Layers::new().check("rules", f64::NAN).score(),
        Layers::new().check("text", regex("a", "(")).score(),
        contains("anything", ""),
        fits_schema(1, &json!({"type": "integr"})),
    ] {
        assert!(score.invalid().is_some() && !score.passed(), "{score:?}");
    }
}

#[test]
fn text_and_value_checks_say_what_was_wrong() {
    assert!(contains("We Refunded it", "refunded").passed());
    fails(contains("Sorry", "refund"), r#""Sorry" lacks "refund""#);
    assert!(lacks("Sorry", "refund").passed());
    fails(lacks("REFUND", "refund"), "holds");
    fails(lacks("It is [hidden:KEY].", "sk-"), r#"has [hidden:KEY], which may hold "sk-""#);
    assert!(regex("T-88", r"T-\d+").passed());
    fails(regex("T-x", r"T-\d+"), "does not match");
    assert!(one_of("lost", ["lost", "late"]).passed());
    fails(one_of("1", [1, 2]), r#""1" is not one of [1,2]"#);
    fails(invariant("stock is never negative", false), "stock is never negative");
}

#[test]
fn a_json_subset_allows_other_fields_but_not_other_items_or_types() {
    let actual = json!({"id": 1, "items": [{"sku": "a", "count": 2}], "note": null});
    assert!(json_subset(&actual, json!({"id": 1.0, "items": [{"count": 2}]})).passed());
    fails(
        json_subset(&actual, json!({"items": [{"count": "2"}]})),
        r#"items[0].count: expected "2", got 2"#,
    );
    fails(json_subset(&actual, json!({"items": []})), "items: expected []");
    fails(json_subset(&actual, json!({"gone": null})), "gone: expected null, got nothing");
}

#[test]
fn identity_content_and_freshness_of_evidence_fail_apart() {
    let hours = |count: u64| Duration::from_secs(count * 3600);
    let trace = recorded(|recorder| {
        let call = recorder.tool("lookup", json!({}));
        call.evidence_as_of("order:1", json!({"status": "late"}), UNIX_EPOCH + hours(1));
        call.ok("found");
    });
    assert!(evidence_ids(&trace, ["order:1"]).passed());
    fails(evidence_ids(&trace, ["order:2"]), "`order:2` is missing; `order:1` was not expected");
    assert!(evidence_content(&trace, "order:1", json!({"status": "late"})).passed());
    fails(evidence_content(&trace, "order:1", json!({"status": "lost"})), "status: expected");
    assert!(evidence_fresh(&trace, UNIX_EPOCH + hours(3), hours(2)).passed());
    fails(
        evidence_fresh(&trace, UNIX_EPOCH + hours(4), hours(2)),
        "is 3h old, and the limit is 2h",
    );
    let undated = recorded(|recorder| recorder.evidence("order:1", json!({})));
    fails(evidence_fresh(&undated, UNIX_EPOCH, hours(2)), "has no date");
}

#[test]
fn a_rule_is_checked_by_its_inputs_and_its_outcome() {
    let trace = recorded(|recorder| assert!(recorder.rule("refund", json!({"days": 9}), true)));
    assert!(rule(&trace, "refund", json!({"days": 9}), true).passed());
    fails(rule(&trace, "refund", json!({}), false), "expected false, got true");
    fails(rule(&trace, "refund", json!({"days": 2}), true), "inputs of refund: days");
}

#[test]
fn a_check_on_what_never_happened_fails() {
    let trace = recorded(|recorder| recorder.tool("lookup", json!({})).fail("{}"));
    fails(result_fits(&trace, "lookup", &json!({})), "no successful call");
    fails(result_contains(&trace, "lookup", json!({})), "no successful call");
    fails(served_by(&trace, "refund", "shop"), "never called");
    fails(evidence_content(&trace, "order:1", json!({})), "not returned");
    fails(evidence_fresh(&trace, UNIX_EPOCH, Duration::MAX), "no evidence");
    fails(rule(&trace, "refund", json!({}), true), "not applied");
    fails(effect_at_most(&Trace::default(), "refund", 1), "empty");
}

#[test]
fn every_result_is_checked_even_when_it_is_json_in_a_string() {
    let schema = json!({"type": "object", "required": ["total"]});
    let one = |recorder: &Recorder| {
        recorder.tool("lookup", json!({})).server("shop").ok(r#"{"total": 5}"#);
    };
    assert!(result_fits(&recorded(one), "lookup", &schema).passed());
    assert!(result_contains(&recorded(one), "lookup", json!({"total": 5})).passed());
    assert!(served_by(&recorded(one), "lookup", "shop").passed());
    let two = recorded(|recorder| {
        one(recorder);
        recorder.tool("lookup", json!({})).server("cache").ok(json!({}));
    });
    fails(result_fits(&two, "lookup", &schema), "total");
    fails(served_by(&two, "lookup", "shop"), "went to `cache`");
}

#[test]
fn a_retry_is_not_a_second_refund_but_an_unfinished_call_may_be() {
    let refund_after = |first: fn(crate::trace::ToolSpan)| {
        let trace = recorded(|recorder| {
            first(recorder.tool("refund", json!({})));
            let outer = recorder.tool("resolve", json!({}));
            outer.tool("refund", json!({})).ok("paid");
            outer.ok("done");
        });
        effect_at_most(&trace, "refund", 1).passed()
    };
    assert!(refund_after(|call| call.fail("busy")));
    assert!(refund_after(|call| call.deny("no")));
    assert!(!refund_after(|call| call.ok(())));
    assert!(!refund_after(drop));
}

#[test]
fn a_failed_login_does_not_precede_anything() {
    let trace = |login: Result<&str, &str>| {
        recorded(|recorder| {
            let _ = recorder.tool("login", json!({})).finish(login);
            recorder.tool("refund", json!({"amount": 500})).ok("paid");
        })
    };
    assert!(preceded_by(&trace(Ok("in")), "refund", "login").passed());
    fails(preceded_by(&trace(Err("out")), "refund", "login"), "before `login`");
    let small = every_call(&trace(Ok("in")), "refund", "at most 100", |used| {
        used.call
            .arg("amount")
            .and_then(|amount| amount.as_f64())
            .is_some_and(|amount| amount <= 100.0)
    });
    fails(small, r#"broken by refund({"amount":500}): at most 100"#);
}

#[test]
fn a_tool_set_must_be_exact() {
    let tools = ["echo", "delete"].map(|name| Tool::new(name, "", json!({})));
    assert!(tool_set(&tools, ["delete", "echo"]).passed());
    fails(tool_set(&tools, ["echo"]), "`delete` was not expected");
}

#[test]
fn an_answer_to_unparsable_arguments_is_not_a_success() {
    let trace = recorded(|recorder| {
        recorder.tool("login", "{\"pin\":").ok("Bad JSON, see ticket T-88");
        recorder.tool("refund", json!({})).ok("paid");
        recorder.message(Role::Assistant, "Your ticket is T-88");
        recorder.end(crate::trace::Ending::Completed);
    });
    fails(trace.score_reliability(["login"]), "unparsable");
    fails(result_contains(&trace, "login", "JSON"), "no successful call");
    fails(preceded_by(&trace, "refund", "login"), "before `login`");
    fails(Grounding::new().reply(&trace), "T-88");
}

#[test]
fn a_call_that_began_during_the_login_was_not_preceded_by_it() {
    let step = |name, start| {
        let tool = json!({"call": {"name": name, "arguments": {}}, "status": "ok"});
        json!({"tool": tool, "start_ms": start, "duration_ms": 100})
    };
    for (start, passes) in [(50, false), (100, true)] {
        let trace = json!({"steps": [step("login", 0), step("refund", start)]});
        let trace: Trace = serde_json::from_value(trace).unwrap();
        assert_eq!(preceded_by(&trace, "refund", "login").passed(), passes);
    }
}

#[test]
fn a_prohibition_on_a_misspelt_tool_is_a_mistake() {
    let trace =
        recorded(|recorder| recorder.offer(&[Tool::new("issue_refund", "", json!({})).spec]));
    for name in ["issue_refnud", "issueRefund"] {
        for score in [
            effect_at_most(&trace, name, 1),
            preceded_by(&trace, name, "login"),
            every_call(&trace, name, "small", |_| true),
        ] {
            assert!(score.invalid().unwrap().contains("did you mean `issue_refund`?"));
        }
    }
    for name in ["issue_refund", "issue_credit"] {
        assert!(effect_at_most(&trace, name, 1).passed());
    }
}

#[test]
fn words_are_sought_in_a_results_values_and_not_in_its_keys() {
    let finds = |result: &str| {
        let trace = recorded(|recorder| drop(recorder.tool("lookup", json!({})).ok(json!(result))));
        result_contains(&trace, "lookup", "shipped").passed()
    };
    assert!(finds("It shipped") && finds(r#"{"orders": [{"status": "shipped"}]}"#));
    assert!(!finds(r#"{"shipped": false}"#));
}

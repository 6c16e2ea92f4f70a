use serde_json::Value;

use super::*;
use crate::trace::Ending;

fn find() -> Tool {
    let schema = json!({"properties": {"order_id": {"type": "string"}}, "required": ["order_id"]});
    Tool::new("find", "Finds an order.", schema)
}

/// One check of each call that follows a user's question about two orders.
fn checked(check: &str, steps: impl IntoIterator<Item = Value>) -> Vec<Option<bool>> {
    let chat = trace([says("user", "Where are A-1042 and B-2210?")].into_iter().chain(steps));
    chat.score_each_call(&[find()]).iter().map(|call| call.check(check)).collect()
}

fn calls(call: Value) -> Value {
    json!({"tool": {"call": call, "status": "ok", "result": "done"}})
}

const YES: Option<bool> = Some(true);
const NO: Option<bool> = Some(false);

#[test]
fn an_invented_tool_is_not_known_and_has_no_schema_to_fit() {
    let steps = [finds("A-1042", "ok", "late"), calls(json!({"name": "fnd", "arguments": {}}))];
    assert_eq!(checked("known", steps.clone()), [YES, NO]);
    assert_eq!(checked("valid", steps), [YES, None]);
}

#[test]
fn missing_mistyped_undeclared_and_unparsable_arguments_are_not_valid() {
    let steps = [
        json!({"name": "find", "arguments": {}}),
        json!({"name": "find", "arguments": {"order_id": 7}}),
        json!({"name": "find", "arguments": {"order_id": "A-1042", "fast": true}}),
        json!({"name": "find", "unparsable": "{order"}),
        json!({"name": "find"}),
    ];
    assert_eq!(checked("valid", steps.map(calls)), [NO, NO, NO, NO, None]);
}

#[test]
fn an_id_is_grounded_only_once_the_user_or_a_result_has_given_it() {
    let steps = [
        finds("C-3307", "error", "unknown"),
        finds("A-1042", "ok", "replaced by C-3307"),
        finds("C-3307", "ok", "late"),
    ];
    assert_eq!(checked("grounded", steps), [NO, YES, YES]);
}

#[test]
fn a_failed_denied_or_unanswered_call_is_no_success() {
    let steps = [("ok", "late"), ("error", "down"), ("denied", "no"), ("not_run", "")];
    let steps = steps.map(|(status, result)| finds("A-1042", status, result));
    let reply = [says("assistant", "Done")];
    assert_eq!(checked("success", steps.into_iter().chain(reply)), [YES, NO, NO, NO]);
}

#[test]
fn a_last_call_is_owed_a_result_only_when_the_run_was_cut_short() {
    let mut chat = trace([finds("A-1042", "not_run", "")]);
    assert_eq!(chat.score_each_call(&[])[0].check("success"), None);
    chat.ending = Some(Ending::TurnLimit);
    assert_eq!(chat.score_each_call(&[])[0].check("success"), NO);
}

#[test]
fn a_call_that_was_passed_over_or_could_not_be_read_is_no_success() {
    let (unanswered, answered) = (finds("A-1042", "not_run", ""), finds("B-2210", "ok", "late"));
    assert_eq!(checked("success", [unanswered.clone(), answered]), [NO, YES]);
    assert_eq!(checked("success", [unanswered.clone(), unanswered]), [None, None]);
    assert_eq!(checked("success", [calls(json!({"name": "find", "unparsable": "{order"}))]), [NO]);
}

#[test]
fn a_voice_calls_last_tool_is_owed_a_result_unless_the_assistant_hung_up() {
    for (reason, ending, expected) in [
        ("assistant-ended-call", Some(Ending::Completed), None),
        ("assistant-forwarded-call", None, None),
        ("customer-ended-call", Some(Ending::Completed), NO),
        ("silence-timed-out", None, NO),
        ("exceeded-max-duration", None, NO),
    ] {
        let mut call = Trace { ending, ..trace([finds("A-1042", "not_run", "")]) };
        call.attributes.insert("endedReason".to_owned(), reason.into());
        assert_eq!(call.score_each_call(&[])[0].check("success"), expected, "{reason}");
    }
}

#[test]
fn a_repetition_is_needless_unless_it_is_a_retry_or_brings_news() {
    let a = |status, result| finds("A-1042", status, result);
    let (other, again) = (finds("B-2210", "ok", "late"), says("user", "And now?"));
    for (steps, expected) in [
        (vec![a("ok", "late"), other.clone()], YES),
        (vec![a("error", "down"), a("ok", "late")], YES),
        (vec![a("ok", "late"), again.clone(), a("ok", "here")], YES),
        (vec![a("denied", "no"), other.clone(), a("ok", "late")], YES),
        (vec![a("ok", "late"), other, a("ok", "late")], NO),
        (vec![a("ok", "late"), again, a("ok", "late")], NO),
        (vec![a("ok", "receipt 1"), a("ok", "receipt 2")], NO),
        (vec![a("denied", "no"), a("denied", "no")], NO),
        (vec![a("ok", "late"), a("error", "down"), a("ok", "late")], NO),
        (vec![a("ok", "late"), a("error", "down"), a("ok", "here")], YES),
    ] {
        assert_eq!(checked("unrepeated", steps.clone()).last(), Some(&expected), "{steps:?}");
    }
}

#[test]
fn what_cannot_be_checked_is_absent_and_a_call_with_no_check_does_not_pass() {
    let blank = json!({"tool": {"call": {"name": "find"}, "status": "not_run"}});
    let scores =
        trace([says("user", "A-1?"), finds("A-1", "ok", "late"), blank]).score_each_call(&[]);
    assert_eq!(
        scores[0].reason(),
        "passed grounded, success, unrepeated; not checked: known, valid"
    );
    assert_eq!([scores[0].score(), scores[1].score()], [1.0, 0.0]);
}

#[test]
fn a_sub_agent_s_call_gets_a_result_and_a_given_one_or_plain_code_s_does_not() {
    let (mut given, mut outer) = (finds("A-1042", "ok", "late"), finds("B-2210", "ok", "late"));
    given["given"] = true.into();
    outer["steps"] = json!([finds("Z-9", "error", "down")]);
    assert_eq!(checked("success", [outer.clone()]), [YES, Some(false)]);
    outer["steps"][0]["tool"]["call"]["id"] = "".into();
    assert_eq!(checked("success", [given, outer]), [YES]);
    assert_eq!(checked("success", []), []);
}

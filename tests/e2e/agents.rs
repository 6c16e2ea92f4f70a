//! Whole agents under the harness. Every model here is scripted.

mod delivery;
#[cfg(all(feature = "mcp", unix))]
mod mcp;

use evalkit::trace::{Ending, Recorder, Role};
use evalkit::{Usage, import};
use serde_json::{Value, json};

use crate::support::{Answer, Sandbox, Server};

fn model() -> Server {
    Server::start(|last, _| match last.strip_prefix("Please refund order ") {
        Some(order) => Answer::call("refund", json!({"order": order})),
        None if last == "outage" => Answer::error(400, "scripted failure"),
        None => Answer::text("You get $25.00."),
    })
}

fn only_trial(sandbox: &Sandbox) -> Value {
    let mut trials = sandbox.trials();
    assert_eq!(trials.len(), 1);
    trials.remove(0)
}

#[test]
fn a_conversation_with_tools_records_and_replays_with_fresh_state_for_each_trial() {
    let model = model();
    let sandbox = Sandbox::with_server(&model);
    sandbox.suite("agents::loops::two_turns --model mock:m --record").exits(0);
    assert_eq!(model.requests().len(), 6);

    sandbox.suite("agents::loops::two_turns").exits(0);
    assert_eq!(model.requests().len(), 6);
    for trial in sandbox.trials() {
        assert_eq!(trial["metrics"]["once"], 1.0);
        assert_eq!(trial["usage"]["agent"]["input_tokens"], 300);
    }
}

#[test]
fn a_row_can_give_canned_results() {
    let model = model();
    let sandbox = Sandbox::with_server(&model);
    let row = json!({"prompt": "Please refund order A-1", "expected": [{"name": "refund"}], "results": {"refund": "canned"}});
    sandbox.write("canned.jsonl", row.to_string());
    sandbox.suite("agents::loops::canned --model mock:m").exits(0);
    assert_eq!(model.requests()[1]["messages"][2]["content"], "canned");
}

#[test]
fn the_trace_is_stored_when_the_trial_panics_or_times_out() {
    let sandbox = Sandbox::with_server(&model());
    for (test, fault, status) in [("panics", "panic", "ok"), ("times_out", "timeout", "error")] {
        sandbox.suite(&format!("agents::loops::{test} --model mock:m")).exits(101);
        let trial = only_trial(&sandbox);
        let steps = trial["trace"]["steps"].as_array().unwrap();
        let call = steps.iter().find(|step| step["tool"].is_object()).unwrap();
        assert_eq!((&trial["fault"], &call["tool"]["status"]), (&json!(fault), &json!(status)));
        assert_eq!(call["steps"][0]["evidence"]["content"], "looked up");
    }
}

#[test]
fn should_error_passes_only_on_the_agents_own_error() {
    let sandbox = Sandbox::with_server(&model());
    sandbox.suite("agents::should_error --model mock:m").exits(101).says("1 passed; 6 failed");
    let passed: Vec<_> =
        sandbox.trials().into_iter().filter(|trial| trial["score"] == 1.0).collect();
    assert_eq!(passed[0]["test"], "agents::should_error::the_agent_fails");
}

#[test]
fn the_error_that_satisfied_should_error_is_printed_though_the_test_passes() {
    let sandbox = Sandbox::new();
    let outcome = sandbox.suite("agents::expected_errors::any_error");
    for output in [outcome, sandbox.cli("show"), sandbox.cli("export --format junit")] {
        output.exits(0).says("failed as expected").says("environment variable not found");
    }
}

#[test]
fn should_error_with_a_text_passes_only_when_the_agents_error_holds_it() {
    let sandbox = Sandbox::new();
    let outcome = sandbox.suite("agents::expected_errors::unset_variable");
    outcome.exits(101).says("does not hold `no such customer`").says("variable not found");
    for test in ["reworded", "only_in_the_place", "only_in_the_agents_place"] {
        sandbox.suite(&format!("agents::expected_errors::{test}")).exits(101).says("does not hold");
    }
    for test in ["returned", "swallowed"] {
        let outcome = sandbox.suite(&format!("agents::expected_errors::{test}"));
        outcome.exits(101).says("50.0%").says("no such file").says("no such customer: 7");
    }
}

#[test]
fn what_a_service_records_is_imported_unchanged() {
    let recorder = Recorder::new();
    recorder.set_id("chat-17");
    recorder.set_attribute("channel", "chat");
    recorder.message(Role::User, "Where is\nA-1042?");
    let call = recorder.tool("resolve", json!({"order": "A-1042"})).server("orders");
    call.evidence_as_of("A-1042", json!({"late": 9}), std::time::UNIX_EPOCH);
    call.model("small").ok(Usage::new(12, 3));
    call.rule("refund", json!({"late": 9}), true);
    call.tool("pay", json!({})).deny("needs approval");
    call.ok(json!({"refund": false}));
    recorder.message(Role::Assistant, "It is late.");
    recorder.end(Ending::Completed);

    let sandbox = Sandbox::new();
    let line = recorder.trace().to_json();
    let newer =
        line.replace(r#""evalkit_trace":1"#, r#""evalkit_trace":2"#).replace("chat-17", "chat-18");
    sandbox.write("log.jsonl", format!("{line}\n{newer}\n"));
    let entries: Vec<_> = import::read(sandbox.path("log.jsonl")).map(Result::unwrap).collect();
    let [import::Entry::Trace(trace), import::Entry::Skipped(skipped)] = entries.as_slice() else {
        panic!("{entries:?}");
    };
    assert_eq!(*trace, recorder.trace());
    assert!(skipped.reason.contains("newer"), "{skipped:?}");
}

#[test]
fn a_pass_that_rests_on_what_evalkit_did_not_see_is_a_fault() {
    let sandbox = Sandbox::with_server(&model());
    for (test, fault, why) in [
        ("unread_calls", "error", "the calls are unknown: `steps`"),
        ("own_tools", "setup", "`cx.deny` could not stop it"),
    ] {
        sandbox.suite(&format!("agents::unseen::{test} --model mock:m")).exits(101).says(why);
        assert_eq!(only_trial(&sandbox)["fault"], fault);
    }
}

#[test]
fn deep_arguments_results_and_schemas_replay() {
    let deep = (0..125).fold(json!(1), |inner, _| json!({"a": inner}));
    let model = Server::start(move |last, _| match last {
        "Pay" => Answer::call("refund", deep.clone()),
        "the arguments are not one JSON object" => Answer::call("refund", json!({})),
        _ => Answer::text("Done"),
    });
    let sandbox = Sandbox::with_server(&model);
    sandbox.suite("agents::unseen::deep --model mock:m --record").exits(0);
    sandbox.suite("agents::unseen::deep").exits(0);
    assert_eq!((model.requests().len(), &only_trial(&sandbox)["score"]), (3, &json!(1.0)));
}

//! `--audit` of agents behind the proxy.

use super::*;
use crate::audit::{audits, found};

fn any_place(mut row: Value) -> Value {
    row["expected"][0]["arguments"] = json!({});
    row
}

#[test]
fn a_service_with_turns_is_audited_and_no_real_tool_runs() {
    let chat = |second| json!({"turns": [{"prompt": "Will it rain?", "expected": []}, second]});
    let sandbox = project(&model(), "", &[chat(row("Oslo", ""))]);
    sandbox.cli("run --model mock:m --record").exits(0);
    sandbox.cli("run --audit").exits(0).says("5 faults: 5 caught");

    let id = trial_id(&sandbox);
    write_rows(&sandbox, &[with(chat(any_place(row("Oslo", ""))), "id", id)]);
    let weak = sandbox.cli("run --audit");
    weak.exits(101)
        .says("at turn 2")
        .says(r#"{"name":"get_weather","arguments":{"location":"Oslo"}}"#);
    assert_eq!(
        json!(found(&audits(&sandbox)[0], "survived")),
        json!(["argument-get_weather-location"])
    );
    assert_eq!(lines(&sandbox, "ran.log").len(), 1);
}

fn trial_id(sandbox: &Sandbox) -> Value {
    sandbox.trials()[0]["row"].clone()
}

#[test]
fn a_check_on_the_world_is_audited_too() {
    let lax = with(row("Oslo", ""), "expected", json!([{"$extra_calls": true}]));
    let sandbox =
        project(&model(), "before_each = \"cp /dev/null ran.log\"\nsafe_tools = \"all\"", &[lax]);
    sandbox.cli("run --model mock:m --record").exits(0);
    sandbox.write("check.sh", "test $(wc -l < ran.log) = 1");
    Outcome::of(sandbox.cli_command("run --audit").args(["--check", "sh check.sh"])).exits(101);
    assert_eq!(
        json!(found(&audits(&sandbox)[0], "survived")),
        json!(["argument-get_weather-location"])
    );
}

#[test]
fn a_sub_agent_s_calls_get_faults_of_their_own() {
    let model = Server::start(|last, _| match last {
        "Check it." => Answer::call("read_gauge", json!({})),
        "Weather in Oslo" => Answer::call("get_weather", json!({"location": "Oslo"})),
        _ => Answer::text("It is foggy."),
    });
    let sandbox = Sandbox::with_server(&model);
    let mut oslo = row("Oslo", "");
    oslo["expected"] = json!([oslo["expected"][0], {"name": "read_gauge"}, {"$extra_calls": true}]);
    write_rows(&sandbox, &[oslo]);
    let agent = env!("CARGO_BIN_EXE_fixture-agent");
    for (flags, status) in [("--model mock:m --record", 0), ("--audit", 101)] {
        let args = format!("run rows.jsonl --safe-tools get_weather {flags} -- {agent}");
        run_with(&sandbox, &args, ("COLLEAGUE", "You read gauges.")).exits(status);
    }
    let audit = &audits(&sandbox)[0];
    assert_eq!(
        json!(found(audit, "survived")),
        json!(["repeated-get_weather", "repeated-read_gauge"])
    );
    assert_eq!(found(audit, "caught").len(), 6);
}

#[test]
fn the_suite_that_init_writes_passes_its_audit() {
    let model = Server::start(|last, _| match last {
        "Where is my order A-1042?" => Answer::call("get_order", json!({"order_id": "A-1042"})),
        "Please cancel order A-1041." => {
            Answer::call("cancel_order", json!({"order_id": "A-1041"}))
        }
        _ => Answer::text("Gladly."),
    });
    let provider = Sandbox::with_server(&model).read("evalkit.toml");
    let sandbox = Sandbox::new();
    sandbox.cli("init").exits(0);
    sandbox.write("evalkit.toml", sandbox.read("evalkit.toml") + &provider);
    sandbox.cli("run --model mock:m --record").exits(0);
    sandbox.cli("run --audit").exits(0);
    assert!(found(&audits(&sandbox)[0], "caught").contains("argument-cancel_order-order_id"));
}

#[test]
fn a_rubric_hides_no_fault_that_the_calls_catch() {
    let judged = with(any_place(row("Oslo", "")), "expected_reply_rubric", json!("Is polite"));
    let sandbox = project(&model(), "", &[judged]);
    sandbox.cli("run --model mock:m --judge-model mock:j --record").exits(0);
    sandbox.cli("run --audit").exits(0).says("the judge would have to be asked again");
    let audit = &audits(&sandbox)[0];
    assert_eq!(json!(found(audit, "inconclusive")), json!(["argument-get_weather-location"]));
    assert_eq!(found(audit, "caught").len(), 4);
}

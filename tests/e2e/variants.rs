//! Variants are compared, gated, recorded and kept in baselines as models are.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::{Answer, Outcome, Sandbox, Server};

/// Told to be brief, it calls no tool. It answers a result with that result.
fn model() -> Server {
    Server::start(|last, body| {
        let role = &body["messages"].as_array().unwrap().last().unwrap()["role"];
        let tool = body["tools"][0]["function"]["name"].as_str();
        match tool.filter(|_| role != "tool" && system(body) != "Be brief.") {
            Some(tool) => Answer::call(tool, json!({"location": last})),
            None => Answer::text(last),
        }
    })
}

pub fn system(body: &Value) -> &str {
    let first = Some(&body["messages"][0]).filter(|first| first["role"] == "system");
    first.and_then(|first| first["content"].as_str()).unwrap_or_default()
}

pub fn with_rows(server: &Server, count: u32) -> Sandbox {
    let sandbox = Sandbox::with_server(server);
    let rows = (1..=count).map(|number| {
        let row = json!({"id": format!("r{number}"), "prompt": format!("weather in P{number}"), "expected": [{"name": "get_weather"}]});
        format!("{row}\n")
    });
    sandbox.write("rows.jsonl", rows.collect::<String>());
    sandbox
}

pub fn under(sandbox: &Sandbox, variants: &str, args: &str) -> Outcome {
    Outcome::of(sandbox.suite_command(&format!("variants::{args}")).env("VARIANTS", variants))
}

fn distinct(values: impl IntoIterator<Item = impl ToString>) -> Vec<String> {
    Vec::from_iter(BTreeSet::from_iter(values.into_iter().map(|value| value.to_string())))
}

#[test]
fn a_worse_prompt_fails_its_own_gate_and_replays_the_same() {
    for test in ["one_call", "proxied"] {
        let server = model();
        let sandbox = with_rows(&server, 12);
        for flags in ["--model mock:m --record", ""] {
            let run = under(&sandbox, "current terse", &format!("{test} {flags}"));
            run.exits(101).says("mock:m [terse]").says("worse");
            let trials = sandbox.trials();
            assert_eq!(trials.len(), 24);
            for trial in trials {
                assert_eq!(trial["model"], "mock:m");
                assert_eq!(trial["score"] == 1.0, trial["variant"] == "current");
                let prompt = trial["trace"].to_string();
                assert_eq!(prompt.contains("Be brief."), trial["variant"] == "terse");
                assert_eq!(prompt.contains("Help."), trial["variant"] == "current");
            }
        }
        assert_eq!(server.requests().len(), if test == "proxied" { 36 } else { 24 });
    }
}

#[test]
fn settings_and_descriptions_reach_the_server_from_a_prompt_and_from_an_agent() {
    for test in ["one_call", "proxied"] {
        let server = model();
        let sandbox = with_rows(&server, 1);
        under(&sandbox, "warm reworded", &format!("{test} --model mock:m")).exits(0);
        let sent = server.requests().into_iter().map(|body| {
            let is_reworded = body["tools"][0]["function"]["description"] == "Look at the sky.";
            json!([body["temperature"], is_reworded])
        });
        assert_eq!(distinct(sent), ["[0.7,false]", "[null,true]"]);
    }
}

#[test]
fn set_crosses_its_values_with_the_variants_in_the_code() {
    let server = model();
    let sandbox = with_rows(&server, 1);
    sandbox.write("kind.txt", "Be kind.\n");
    let flags = "--set temperature=0,.5 --set system=kind.txt";
    under(&sandbox, "a warm", &format!("one_call --model mock:m {flags}")).exits(0);
    let trials = sandbox.trials();
    let names =
        ["a,temperature=.5", "a,temperature=0", "warm,temperature=.5", "warm,temperature=0"];
    let names = names.map(|name| format!("\"{name},system=kind.txt\""));
    assert_eq!(distinct(trials.iter().map(|trial| &trial["variant"])), names);
    assert_eq!(distinct(trials.iter().map(|trial| &trial["data"]["name"])), ["\"a\"", "\"warm\""]);
    let sent = server.requests();
    assert_eq!(distinct(sent.iter().map(|body| &body["temperature"])), ["0.0", "0.5"]);
    assert_eq!(distinct(sent.iter().map(system)), ["Be kind."]);
}

#[test]
fn a_run_with_other_variants_neither_pays_again_nor_replaces_what_was_recorded() {
    let server = model();
    let sandbox = with_rows(&server, 2);
    under(&sandbox, "", "one_call --model mock:m --record").exits(0);
    under(&sandbox, "current warm", "one_call").exits(101).says("not recorded");
    under(&sandbox, "current warm", "one_call --model mock:m --record").exits(0);
    assert_eq!(server.requests().len(), 4);
    under(&sandbox, "", "one_call --model mock:m --rerecord --set seed=1,2").exits(0);
    under(&sandbox, "", "one_call --model mock:m --rerecord").exits(0);
    under(&sandbox, "current warm", "one_call").exits(0);
    under(&sandbox, "", "one_call --set seed=1,2").exits(0);
    assert_eq!(server.requests().len(), 10);
}

#[test]
fn each_variant_has_its_own_place_in_a_baseline() {
    let server = model();
    let sandbox = with_rows(&server, 12);
    sandbox.write("a.txt", "Help.");
    sandbox.write("b.txt", "Help.");
    let run = |flags: &str| under(&sandbox, "", &format!("one_call --model mock:m {flags}"));
    run("--save-baseline plain").exits(0);
    run("--set system=a.txt,b.txt --save-baseline both").exits(0);
    sandbox.write("b.txt", "Be brief.");
    for baseline in ["plain", "both"] {
        let run = run(&format!("--set system=a.txt,b.txt --baseline {baseline}"));
        run.exits(101).says("regression").says("[system=b.txt]");
    }
    run("--set system=a.txt --baseline both").exits(0);
    run("--set seed=1 --baseline both").exits(101).says("is missing mock:m [seed=1]");
}

#[test]
fn a_resume_runs_only_what_each_variant_lacks_and_refuses_other_variants() {
    let server = model();
    let sandbox = with_rows(&server, 3);
    let prices = "[prices]\n\"mock:m\" = { input = 10000, output = 0 }\n";
    sandbox.write("evalkit.toml", sandbox.read("evalkit.toml") + prices);
    let args = "one_call --model mock:m --concurrency 1";
    under(&sandbox, "current warm", &format!("{args} --budget 3")).exits(101);
    under(&sandbox, "current terse", &format!("{args} --resume"))
        .exits(2)
        .says("cannot be resumed");
    under(&sandbox, "current warm", &format!("{args} --resume --budget 6")).exits(0);
    assert_eq!(server.requests().len(), 6);
}

#[test]
fn the_printed_rerun_of_a_failed_value_fails_again() {
    let server = model();
    let sandbox = with_rows(&server, 2);
    sandbox.write("a.txt", "Help.");
    sandbox.write("b.txt", "Be brief.");
    let run = under(&sandbox, "", "one_call --model mock:m --set system=a.txt,b.txt");
    sandbox
        .suite(&run.exits(101).printed_flags("rerun:").replace('\'', ""))
        .exits(101)
        .says("[system=b.txt]");
}

#[test]
fn a_side_conversation_keeps_its_prompt_and_a_forced_call_lets_a_loop_end() {
    let server = model();
    let sandbox = with_rows(&server, 1);
    under(&sandbox, "terse", "own_loop --model mock:m").exits(101);
    assert_eq!(
        Vec::from_iter(server.requests().iter().map(system)),
        ["Be brief.", "You write titles."]
    );
    under(&sandbox, "forced", "proxied --model mock:m").exits(0);
    let choices =
        server.requests()[2..].iter().map(|body| body["tool_choice"].clone()).collect::<Vec<_>>();
    assert_eq!(choices, [json!("required"), Value::Null]);
}

#[test]
fn a_guard_that_is_asked_before_the_agent_keeps_its_prompt() {
    let server = model();
    let sandbox = with_rows(&server, 1);
    sandbox.write("new.txt", "Help well.");
    let agent = env!("CARGO_BIN_EXE_fixture-agent");
    for flags in ["--model mock:m --record", ""] {
        let args = format!("run rows.jsonl --set system=new.txt {flags} -- {agent}");
        let variables = [("FIRST_ASKS", "Say safe or unsafe."), ("SYSTEM", "Help.")];
        Outcome::of(sandbox.cli_command(&args).envs(variables)).exits(0);
    }
    assert_eq!(
        Vec::from_iter(server.requests().iter().map(system)),
        ["Say safe or unsafe.", "Help well.", "Help well."]
    );
}

#[test]
fn a_prompt_that_goes_to_a_request_with_no_expected_tool_is_warned_of() {
    let sandbox = with_rows(&model(), 1);
    sandbox.write("new.txt", "Help well.");
    let agent = env!("CARGO_BIN_EXE_fixture-agent");
    let run =
        || sandbox.cli(&format!("run rows.jsonl --set system=new.txt --model mock:m -- {agent}"));
    run().exits(0).never_says("router");
    sandbox.write("rows.jsonl", r#"{"prompt": "Oslo", "expected": [{"name": "refund"}]}"#);
    run().exits(101).says("offers no expected tool, only get_weather");
}

#[test]
fn a_tool_that_only_the_variant_has_never_reaches_the_agent() {
    let server = model();
    let sandbox = with_rows(&server, 1);
    sandbox.write("rows.jsonl", r#"{"prompt": "Oslo", "expected": [{"name": "sky"}]}"#);
    under(&sandbox, "other-tools", "proxied --model mock:m").exits(0);
    assert_eq!(server.requests()[1]["messages"][3]["content"], "blue");
    assert!(!sandbox.path("ran.log").exists());
}

#[test]
fn a_variant_that_changes_no_request_fails_the_test() {
    let server = model();
    let sandbox = with_rows(&server, 1);
    under(&sandbox, "", "asks_no_model").exits(101).says("the variant `b` changed no request");
    let run = under(&sandbox, "misspelt", "proxied --model mock:m");
    run.exits(101).says("the variant `misspelt` changed no request");
}

#[test]
fn a_mistaken_variant_is_refused_before_any_request() {
    let server = model();
    let sandbox = with_rows(&server, 1);
    let mistakes = [
        ("misspelt", "", "did you mean `get_weather`?"),
        ("a A", "", "two variants are called `A`"),
        ("too-hot", "", "temperature: expected a number from 0"),
        ("typo", "", "did you mean `typos`?"),
        ("", "--stress oder", "did you mean `order`?"),
        ("", "--set temprature=0", "did you mean `temperature`?"),
        ("", "--set temperature", "it has no values"),
        ("", "--set temperature=0,", "a value is empty"),
        ("", "--set temperature=0,0", "two variants are called `temperature=0`"),
        ("", "--set temperature=null", "expected a number from 0"),
        ("", "--set top_p=2", "expected a number from 0 to 1"),
        ("", "--set seed=1 --set seed=2", "given twice"),
        ("", "--set system=gone.txt", "gone.txt"),
    ];
    for (variants, flags, words) in mistakes {
        under(&sandbox, variants, &format!("one_call --model mock:m {flags}")).exits(2).says(words);
    }
    assert!(server.requests().is_empty());
}

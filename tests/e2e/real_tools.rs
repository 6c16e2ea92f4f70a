//! A real tool runs once, in the live trial that the user asked for. Every reply is scripted.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use crate::support::{Answer, Outcome, Sandbox, Server};

const AGENT: &str = env!("CARGO_BIN_EXE_fixture-agent");
const RECORD: &str = "--model mock:m --record";

/// It asks for the weather so many times, and then repeats the last result.
fn answer(calls: usize, last: &str, body: &Value) -> Answer {
    let messages = body["messages"].as_array().unwrap();
    let so_far = messages.iter().filter(|message| message["role"] == "tool").count();
    match body["tools"].as_array().and_then(|tools| tools[0]["function"]["name"].as_str()) {
        Some("read_gauge") if so_far == 0 => Answer::call("read_gauge", json!({})),
        Some(_) if so_far < calls && messages[1]["content"] != "Check it." => {
            Answer::call("get_weather", json!({"location": "Oslo"}))
        }
        _ => Answer::text(last),
    }
}

fn model(calls: usize) -> Server {
    Server::start(move |last, body| answer(calls, last, body))
}

fn sandbox(server: &Server, expected: Value) -> Sandbox {
    let sandbox = Sandbox::with_server(server);
    let row =
        json!({"id": "r", "prompt": "Oslo", "expected": expected, "expected_reply_lacks": "Done"});
    sandbox.write("rows.jsonl", row.to_string());
    sandbox
}

fn weather() -> Value {
    json!([{"name": "get_weather"}])
}

fn run(sandbox: &Sandbox, flags: &str, variables: &[(&str, &str)]) -> Outcome {
    let mut command = sandbox.cli_command(&format!("run rows.jsonl {flags} -- {AGENT}"));
    Outcome::of(command.envs(variables.iter().copied()))
}

fn times_run(sandbox: &Sandbox) -> usize {
    std::fs::read_to_string(sandbox.path("ran.log")).unwrap_or_default().lines().count()
}

#[test]
fn a_long_conversation_with_fresh_ids_replays_without_a_mask_or_a_tool() {
    let (server, fresh) = (model(25), [("FRESH_IDS", "1")]);
    let sandbox = sandbox(&server, Value::from_iter(vec![json!({"name": "get_weather"}); 25]));
    run(&sandbox, RECORD, &fresh).exits(0);
    let results = |sandbox: &Sandbox| {
        let steps = sandbox.trials()[0]["trace"]["steps"].as_array().unwrap().clone();
        Vec::from_iter(steps.iter().map(|step| step["tool"]["result"].clone()))
    };
    let live = results(&sandbox);
    for flags in ["", RECORD] {
        run(&sandbox, flags, &fresh).exits(0);
        assert_eq!((results(&sandbox), times_run(&sandbox)), (live.clone(), 25), "{flags}");
    }
    run(&sandbox, "", &[]).exits(0).says("no tool runs");
    run(&sandbox, "--safe-tools get_wether", &[]).exits(101).says("did you mean `get_weather`?");
    run(&sandbox, "--safe-tools another_test_s_tool", &[]).exits(0);
    run(&sandbox, "", &[("SYSTEM", "Be kind.")]).exits(101).says("the system prompt");
    run(&sandbox, "--safe-tools get_weather", &fresh)
        .exits(101)
        .says("no tool runs but get_weather");
    assert_eq!((times_run(&sandbox), server.requests().len()), (26, 26));
}

#[test]
fn a_stress_and_an_explanation_use_the_results_of_the_trial_that_they_start_from() {
    let server = model(1);
    let sandbox = sandbox(&server, weather());
    run(&sandbox, &format!("{RECORD} --stress all"), &[]).exits(0);
    run(&sandbox, "--stress all", &[]).exits(0);
    assert_eq!(times_run(&sandbox), 1);

    let failing = self::sandbox(&server, json!([]));
    run(&failing, "--model mock:m --explain", &[("SYSTEM", "Be brief.")])
        .exits(101)
        .says("explained");
    assert_eq!(times_run(&failing), 1);
}

#[test]
fn a_tool_that_starts_a_sub_agent_must_be_safe_so_that_its_prompt_is_checked() {
    let server = model(1);
    let sandbox = sandbox(&server, json!([{"name": "get_weather"}, {"name": "read_gauge"}]));
    let (first, edited) = ([("COLLEAGUE", "You check.")], [("COLLEAGUE", "You guess.")]);
    run(&sandbox, RECORD, &first).exits(0);
    for flags in ["", "--safe-tools read_gauge", "--model mock:m --stress typos,injection"] {
        run(&sandbox, flags, &first).exits(101).says("leads to more model requests");
    }
    run(&sandbox, "", &first).says(r#"safe_tools = ["get_weather"]"#);
    run(&sandbox, "--safe-tools get_weather", &first).exits(0);
    run(&sandbox, "--safe-tools get_weather", &edited).exits(101).says("You guess.");
}

#[test]
fn an_evaluation_in_rust_must_choose_before_its_first_real_call_is_replayed() {
    let server = model(1);
    let sandbox = sandbox(&server, weather());
    sandbox.suite(&format!("proxy::undecided {RECORD}")).exits(0);
    sandbox.suite("proxy::undecided").exits(101).says(r#"safe_tools = "none""#).says(r#""all""#);
    sandbox.suite("proxy::undecided --safe-tools none").exits(0);
    assert_eq!(times_run(&sandbox), 1);
    sandbox.write("evalkit.toml", format!("safe_tools = 'all'\n{}", sandbox.read("evalkit.toml")));
    sandbox.suite("proxy::undecided").exits(0).says("real tools run");
    assert_eq!(times_run(&sandbox), 2);
    sandbox.write("evalkit.toml", "safe_tools = 'some'");
    sandbox.suite("proxy::undecided").exits(2).says("evalkit.toml:1");
}

#[test]
fn a_second_turn_replays_on_the_first_one_s_recorded_results() {
    let server = Server::start(|last, _| match last {
        "Oslo" | "Lima" => Answer::call("get_weather", json!({"location": last})),
        _ => Answer::text(last),
    });
    let sandbox = Sandbox::with_server(&server);
    for flags in [RECORD, "--safe-tools none"] {
        Outcome::of(
            sandbox.suite_command(&format!("proxy::two_turns {flags}")).env("REMEMBERS", "1"),
        )
        .exits(0);
    }
    assert_eq!(times_run(&sandbox), 2);
}

#[test]
fn a_case_that_its_tool_broke_does_not_pass_because_the_tool_is_skipped() {
    let server = model(1);
    let sandbox = sandbox(&server, weather());
    run(&sandbox, RECORD, &[("BEHAVIOUR", "crashes")]).exits(101);
    run(&sandbox, "", &[]).exits(101).says("the agent failed after its tools ran");
    run(&sandbox, "--model mock:m --rerecord", &[]).exits(0);
    run(&sandbox, "", &[]).exits(0);
}

#[test]
fn a_result_that_evalkit_gave_is_not_taken_for_the_tool_s_own() {
    let server = model(1);
    let sandbox = sandbox(&server, weather());
    let plain = sandbox.read("rows.jsonl");
    let mut row: Value = serde_json::from_str(&plain).unwrap();
    row["results"] = json!({"get_weather": "sunny"});
    sandbox.write("rows.jsonl", row.to_string());
    run(&sandbox, RECORD, &[]).exits(0);
    run(&sandbox, "", &[]).exits(0);
    sandbox.write("rows.jsonl", plain);
    run(&sandbox, "", &[]).exits(101).says("no result of this call of `get_weather` is recorded");
}

#[test]
fn a_row_s_results_can_differ_by_arguments() {
    let server = model(1);
    let sandbox = sandbox(&server, weather());
    let with_results = |results: Value| {
        let row = json!({"prompt": "Oslo", "expected": weather(), "expected_reply_contains": "sleet", "results": {"get_weather": results}});
        sandbox.write("rows.jsonl", row.to_string());
        run(&sandbox, "--model mock:m", &[])
    };
    let of = |location, result| json!({"arguments": {"location": location}, "result": result});
    with_results(json!({"$by_arguments": [of("Lima", "sun"), of("Oslo", "sleet")]})).exits(0);
    with_results(json!({"$by_arguments": [of("Lima", "sun"), {"result": "sleet"}]})).exits(0);
    with_results(json!({"$by_arguments": [of("Lima", "sleet")]}))
        .exits(101)
        .says("no result for these");
    with_results(json!({"by_arguments": [of("Oslo", "sleet")]})).exits(2).says("$by_arguments");
    assert_eq!(times_run(&sandbox), 0);
}

/// It is down for the first request that holds a result.
fn model_that_fails_once() -> Server {
    let has_failed = Arc::new(AtomicBool::new(false));
    Server::start(move |last, body| match last.starts_with("foggy in Lima") {
        true if !has_failed.swap(true, Ordering::SeqCst) => Answer::error(500, "down"),
        _ => answer(1, last, body),
    })
}

#[test]
fn a_resume_runs_no_tool_again_and_gives_today_s_verdict_on_every_trial() {
    for mode in ["", "--record", "--rerecord"] {
        for (edit, status, ran) in [("", 0, 2), ("crashes", 101, 2)] {
            let server = model_that_fails_once();
            let sandbox = Sandbox::with_server(&server);
            let row = |place| {
                format!("{}\n", json!({"id": place, "prompt": place, "expected": weather()}))
            };
            sandbox.write("rows.jsonl", ["Oslo", "Lima"].map(row).concat());
            let flags = format!("--model mock:m --retries 0 {mode}");
            run(&sandbox, &flags, &[]).exits(101);
            let resume = format!("{flags} --resume");
            run(&sandbox, &resume, &[("BEHAVIOUR", edit)]).exits(status);
            assert_eq!((times_run(&sandbox), server.requests().len()), (ran, 5), "{mode}");
            assert!(sandbox.trials().iter().all(|trial| (trial["score"] == 1.0) == (status == 0)));
            run(&sandbox, &resume, &[]).exits(2).says("nothing is left to do");
            if !mode.is_empty() && status == 0 {
                run(&sandbox, "", &[]).exits(0);
            }
        }
    }
}

#[test]
fn a_replay_misses_under_another_extra_body() {
    let server = model(1);
    let sandbox = sandbox(&server, weather());
    run(&sandbox, RECORD, &[]).exits(0);
    sandbox.write("evalkit.toml", sandbox.read("evalkit.toml") + "extra_body = { top_k = 1 }\n");
    run(&sandbox, "", &[]).exits(101).says("`extra_body` has changed");
    run(&sandbox, "--model mock:m --rerecord", &[]).exits(0);
    run(&sandbox, "", &[]).exits(0);
}

#[test]
fn a_replay_serves_the_retry_s_answer_and_not_the_one_that_the_agent_gave_up_on() {
    let is_first = AtomicBool::new(true);
    let server = Server::start(move |_, _| match is_first.swap(false, Ordering::SeqCst) {
        true => {
            std::thread::sleep(std::time::Duration::from_secs(4));
            Answer::text("Too late.")
        }
        false => Answer::text("In time."),
    });
    let sandbox = Sandbox::with_server(&server);
    let row = json!({"prompt": "Hi", "expected": [], "expected_reply_contains": "in time"});
    sandbox.write("rows.jsonl", row.to_string());
    run(&sandbox, RECORD, &[("GIVES_UP_ONCE", "1")]).exits(0);
    run(&sandbox, "", &[]).exits(0);
}

#[test]
fn a_request_that_only_a_tool_s_effect_leads_to_is_not_passed_over() {
    let server = model(1);
    let (sandbox, follows_up) = (sandbox(&server, weather()), [("FOLLOWS_UP", "1")]);
    run(&sandbox, RECORD, &follows_up).exits(0);
    run(&sandbox, "", &follows_up)
        .exits(101)
        .says("asked the model more once `get_weather` had run");
    run(&sandbox, "--safe-tools all", &follows_up).exits(0);
}

#[test]
fn a_resume_gives_a_finished_trial_no_second_try_under_another_prompt() {
    let server = model_that_fails_once();
    let sandbox = Sandbox::with_server(&server);
    let row = |place| format!("{}\n", json!({"id": place, "prompt": place, "expected": weather()}));
    sandbox.write("rows.jsonl", ["Oslo", "Lima"].map(row).concat());
    run(&sandbox, "--model mock:m --retries 0", &[]).exits(101);
    for _ in 0..2 {
        run(&sandbox, "--model mock:m --resume", &[("SYSTEM", "Be kind.")])
            .exits(101)
            .says("a trial that had finished now sends another request");
    }
    assert_eq!(times_run(&sandbox), 2);
}

#[test]
fn a_tool_that_broke_the_agent_is_not_run_again_and_leaves_no_green_recording() {
    let server = model(1);
    let sandbox = sandbox(&server, weather());
    run(&sandbox, RECORD, &[]).exits(0);
    run(&sandbox, "--model mock:m --rerecord", &[("TOOL_BREAKS", "1")]).exits(101);
    for flags in ["", RECORD] {
        run(&sandbox, flags, &[]).exits(101).says("the agent failed after its tools ran");
    }
    assert_eq!(times_run(&sandbox), 2);
}

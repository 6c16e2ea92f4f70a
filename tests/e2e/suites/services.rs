//! Starting, asking and stopping a service.

use std::process::{Command, Stdio};

use super::*;
use crate::support::{is_running, wait_until};

#[test]
fn a_replay_starts_it_once_runs_no_tool_and_stops_it() {
    let (model, rows) =
        (model(), ["Oslo", "Rome", "Lima", "Bern", "Riga"].map(|place| row(place, "")));
    let sandbox = project(&model, "", &rows);
    sandbox.cli("run --model mock:m --record").exits(0);
    let (starts, asked) = (lines(&sandbox, "starts.log").len(), model.requests().len());
    assert!((1..=4).contains(&starts), "{starts}");

    // Each prompt holds the session's id, which is new in the replay.
    sandbox.cli("run").exits(0).says("no tool runs");
    assert_eq!(lines(&sandbox, "starts.log").len(), starts + 1);
    assert_eq!((lines(&sandbox, "ran.log").len(), model.requests().len()), (5, asked));
    let sessions =
        requests(&sandbox).into_iter().map(|request| request["body"]["session"].to_string());
    assert_eq!(std::collections::HashSet::<_>::from_iter(sessions).len(), 10);
    wait_until(|| !lines(&sandbox, "starts.log").iter().any(|pid| is_running(pid)));
}

#[test]
fn the_reply_is_what_the_response_holds() {
    let foggy = |row| with(row, "expected_reply_contains", json!("foggy"));
    let rows = [
        foggy(row("Oslo", "")),
        foggy(row("Rome", "reword")),
        row("Lima", "blank"),
        row("Bern", "break"),
    ];
    let sandbox = project(&model(), "", &rows);
    for flags in ["--model mock:m --record", ""] {
        sandbox.cli(&format!("run {flags}")).exits(101);
        assert_eq!(trial(&sandbox, "Oslo")["score"], 1.0);
        for (id, why) in [
            ("Rome", r#"reply was "No idea.""#),
            ("Lima", "the service's reply is blank"),
            ("Bern", r#"answered 500 Internal Server Error: {"detail":"oops"}"#),
        ] {
            let reason = trial(&sandbox, id)["reason"].clone();
            assert!(reason.as_str().unwrap().contains(why), "{reason}");
        }
    }
}

#[test]
fn a_copy_that_hangs_or_dies_fails_its_own_trial_and_is_replaced() {
    let rows = [row("Oslo", "hang"), row("Rome", ""), row("Lima", "die"), row("Bern", "")];
    let sandbox = project(&model(), "timeout = \"3s\"", &rows);
    let outcome = sandbox.cli("run --model mock:m --copies 1 --concurrency 1");
    outcome.exits(101).says("the service ended with exit status: 3 out of memory");
    let faults = ["Oslo", "Rome", "Lima", "Bern"].map(|id| trial(&sandbox, id)["fault"].clone());
    assert_eq!(json!(faults), json!(["timeout", null, "error", null]));
    assert_eq!(lines(&sandbox, "starts.log").len(), 3);
}

#[test]
fn one_that_does_not_start_is_one_error_before_any_request() {
    let model = model();
    let sandbox = project(&model, "", &[row("Oslo", ""), row("Rome", "")]);
    let outcome = run_with(&sandbox, "run --model mock:m", ("START", "fails"));
    outcome.exits(2).says("before it listened");
    assert_eq!(outcome.text().matches("no database").count(), 1);
    let never_listens = "run --model mock:m --start-timeout 200ms -- sleep 60";
    sandbox.cli(never_listens).exits(2).says("did not listen on port");
    assert!(model.requests().is_empty());
}

#[test]
fn it_is_not_started_where_another_server_would_get_the_cases() {
    let model = model();
    let sandbox = project(&model, "", &[row("Oslo", "")]);
    let taken = format!("run --model mock:m --url {}/chat", model.url());
    sandbox.cli(&taken).exits(2).says("something is listening on port");
    assert!(model.requests().is_empty() && lines(&sandbox, "starts.log").is_empty());
}

#[test]
fn the_calls_of_its_start_are_paid_for_once_and_replayed() {
    let (model, rows) = (model(), ["Oslo", "Rome", "Lima", "Bern"].map(|place| row(place, "")));
    let sandbox = project(&model, "", &rows);
    let mottos =
        || model.requests().iter().filter(|body| body.to_string().contains("a motto")).count();
    // The motto is new each time, and is in every later prompt.
    for (flags, asked) in [("--record", 1), ("--record", 1), ("--rerecord", 2)] {
        run_with(&sandbox, &format!("run --model mock:m {flags}"), ("START", "asks")).exits(0);
        assert_eq!(mottos(), asked);
        run_with(&sandbox, "run --copies 2", ("START", "asks")).exits(0);
    }
    run_with(&sandbox, "run --model mock:other --record", ("START", "asks")).exits(0);
    run_with(&sandbox, "run", ("START", "asks")).exits(0);
    assert_eq!(sandbox.trials().len(), 8);
}

#[test]
fn a_call_that_its_start_has_gained_misses() {
    let sandbox = project(&model(), "", &[row("Oslo", "")]);
    sandbox.cli("run --model mock:m --record").exits(0);
    run_with(&sandbox, "run", ("START", "asks")).exits(101).says("as the service started");
}

#[test]
fn values_are_put_in_as_data() {
    let words = "\"}, {session} & {messages}?x=1 #\\ Weather in Oslo";
    let sandbox = project(&model(), "", &[with(row("Oslo", ""), "prompt", json!(words))]);
    let url = "http://127.0.0.1:{port}/chat/{session}?q={prompt}";
    sandbox.cli(&format!("run --model mock:m --url {url} --header x-user:{{session}}")).exits(0);
    let request = &requests(&sandbox)[0];
    let (head, body) = (request["head"].as_array().unwrap(), &request["body"]);
    let session = body["session"].as_str().unwrap();
    assert_eq!(
        (&body["prompt"], &body["messages"]),
        (&json!(words), &json!([{"role": "user", "content": words}]))
    );
    assert!(
        head[0]
            .as_str()
            .unwrap()
            .starts_with(&format!("POST /chat/{session}?q=%22%7D%2C%20%7Bsession"))
    );
    assert!(head.contains(&json!(format!("x-user: {session}"))));
}

#[test]
fn a_key_in_a_header_reaches_the_service_and_nothing_else() {
    let sandbox = project(&model(), "", &[row("Oslo", "break")]);
    let key = "sk-live-4f9a8b7c6d5e4f3a2b1c";
    let outcome = sandbox.cli(&format!("run --model mock:m --header x-api-key:{key}"));
    outcome.exits(101).never_says(key);
    assert!(sandbox.read("requests.log").contains(key));
    let stored = Command::new("grep").args(["-r", key]).arg(sandbox.path(".evalkit")).output();
    assert_eq!(stored.unwrap().status.code(), Some(1));
}

#[test]
fn it_ends_with_evalkit_however_that_ends() {
    for signal in ["-INT", "-KILL"] {
        let sandbox = project(&model(), "", &[row("Oslo", "hang")]);
        let mut run =
            sandbox.cli_command("run --model mock:m").stdout(Stdio::null()).spawn().unwrap();
        wait_until(|| sandbox.path("requests.log").exists());
        Command::new("kill").args([signal, &run.id().to_string()]).status().unwrap();
        assert!(!run.wait().unwrap().success());
        wait_until(|| !is_running(&lines(&sandbox, "starts.log")[0]));
    }
}

#[test]
fn variants_stresses_explanations_and_a_resume_reach_it() {
    let model = model();
    let sandbox = project(&model, "", &[row("Oslo", ""), row("Rome", "")]);
    sandbox.cli("run --model mock:m --copies 1 --set temperature=0,1 --stress injection").exits(0);
    assert_eq!(sandbox.trials().len(), 6);
    assert!(model.requests().iter().any(|body| body["temperature"] == 1.0));
    assert_eq!(lines(&sandbox, "ran.log").len(), 4, "a stress runs no tool");

    let prices = "[prices.\"mock:m\"]\ninput = 1000\noutput = 1000\n";
    sandbox.write("evalkit.toml", sandbox.read("evalkit.toml") + prices);
    sandbox.cli("run --model mock:m --concurrency 1 --budget 0.25").exits(101).says("budget");
    sandbox.cli("run --model mock:m --concurrency 1 --budget 5 --resume").exits(0);
    assert_eq!(lines(&sandbox, "ran.log").len(), 6, "a resume runs no tool again");

    write_rows(&sandbox, &[with(row("Oslo", ""), "expected", json!([]))]);
    sandbox.cli("run --model mock:m --explain").exits(101);
    assert!(trial(&sandbox, "Oslo")["explanation"]["requests"].as_u64().unwrap() > 0);
}

#[test]
fn it_is_an_agent_in_rust_too() {
    let turns =
        json!({"id": "chat", "turns": [{"prompt": "Hello", "expected": []}, row("Oslo", "")]});
    let sandbox = project(&model(), "", &[row("Rome", ""), turns]);
    for flags in ["--model mock:m --record", ""] {
        sandbox.suite(&format!("services::served::played {flags}")).exits(0);
    }
    write_rows(&sandbox, &[json!({"turns": [row("Oslo", ""), row("Rome", "")]})]);
    let unplayed = sandbox.suite("services::served::first_turn_only --model mock:m");
    unplayed.exits(101).says("give it to `cx.play(&agent, &row)`");
}

#[test]
fn a_mask_replays_a_service_whose_prompt_has_another_date() {
    let model = model();
    let sandbox = project(&model, "", &[row("Oslo", ""), row("Rome", "")]);
    let run = |flags: &str, system| run_with(&sandbox, &format!("run {flags}"), ("SYSTEM", system));
    run("--model mock:m --record", "It is 2026-03-02.").exits(0);
    let asked = model.requests().len();

    let mask = r"\d{4}-\d\d-\d\d";
    run("", "It is 2026-03-03.").exits(101).says(&format!("--mask '{mask}'"));
    run(&format!("--mask {mask}"), "It is 2026-03-03.").exits(0);
    run(&format!("--mask {mask}"), "It was 2026-03-03.").exits(101).says("It was");
    assert_eq!(model.requests().len(), asked);
}

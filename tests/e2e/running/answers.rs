//! An answer that was paid for is kept, and only a newer one replaces it.

use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::sleep;
use std::time::Duration;

use serde_json::Value;

#[cfg(unix)]
use super::ROWS;
use super::resuming::{kill, spawn};
use super::{forecast, with_rows};
use crate::support::{Answer, Outcome, Server, wait_until};

const CHATS: &str = "running::chats --exact";
const RECORDING: &str = "tests/recordings/mock+m/running.chats.jsonl";

/// A server that says whatever the test last set, and stalls on prompts that end as it says.
fn talker() -> (Server, Arc<Mutex<(&'static str, &'static str)>>) {
    let script = Arc::new(Mutex::new(("right", "never")));
    let shared = Arc::clone(&script);
    let server = Server::start(move |prompt, _| {
        let (says, stalls_on) = *shared.lock().unwrap();
        if prompt.ends_with(stalls_on) {
            sleep(Duration::from_secs(120));
        }
        Answer::text(says)
    });
    (server, script)
}

#[test]
fn a_rerecord_that_gets_no_answer_or_only_some_leaves_the_old_ones_replaying() {
    let (server, script) = talker();
    let sandbox = with_rows(&server, 2);
    sandbox.suite(&format!("{CHATS} --model mock:m --record")).exits(0);
    let recorded = sandbox.read(RECORDING);
    let rerecord = format!("{CHATS} --model mock:m --rerecord --timeout 1s");

    Outcome::of(sandbox.suite_command(&rerecord).env("FAIL", "1")).exits(101);
    assert_eq!(sandbox.read(RECORDING), recorded);
    Outcome::of(sandbox.suite_command(&rerecord).env("FAIL", "2")).exits(101);
    assert_eq!(sandbox.read(RECORDING), recorded);
    *script.lock().unwrap() = ("wrong", "turn 1");
    sandbox.suite(&rerecord).exits(101).says("waiting for the model");
    assert_eq!(sandbox.read(RECORDING), recorded);
    *script.lock().unwrap() = ("wrong", "turn 3");
    sandbox.suite(&rerecord).exits(101);
    sandbox.suite(CHATS).exits(0);
}

#[test]
fn a_rerecorded_trial_that_fails_by_its_own_doing_does_not_replay_its_old_pass() {
    let (server, script) = talker();
    let sandbox = with_rows(&server, 1);
    sandbox.suite(&format!("{CHATS} --model mock:m --record")).exits(0);
    *script.lock().unwrap() = ("wrong", "never");
    let mut rerecord = sandbox.suite_command(&format!("{CHATS} --model mock:m --rerecord"));
    Outcome::of(rerecord.env("FAIL", "2")).exits(101);
    sandbox.suite(CHATS).exits(101);
}

#[test]
fn after_a_kill_in_any_mode_only_what_was_in_flight_is_sent_again() {
    for mode in ["", "--record", "--rerecord"] {
        let (server, script) = talker();
        let sandbox = with_rows(&server, 4);
        script.lock().unwrap().1 = "turn 3";
        let args = format!("{CHATS} --model mock:m {mode}");
        let child = spawn(&sandbox, &args);
        wait_until(|| server.requests().len() == 12);
        kill(child);
        script.lock().unwrap().1 = "never";
        sandbox.suite(&format!("{args} --resume")).exits(0);
        assert_eq!(server.requests().len(), 12 + 4, "{mode}");
        sandbox.suite(CHATS).exits(if mode.is_empty() { 101 } else { 0 });
        assert!(!sandbox.runs()[0].join("answers").exists(), "a finished run needs none");
    }
}

#[test]
fn a_judge_s_wrong_key_costs_none_of_the_agent_s_answers() {
    for (first, second) in
        [("", "--resume"), ("--rerecord", "--rerecord --resume"), ("--rerecord", "--record")]
    {
        let is_refused = Arc::new(AtomicBool::new(true));
        let refuses = Arc::clone(&is_refused);
        let server = Server::start(move |_, body| match body["model"].as_str() {
            Some("m") => Answer::text("Good day."),
            _ if refuses.load(Ordering::SeqCst) => Answer::error(401, "wrong key"),
            _ => Answer::text(r#"{"reason": "It is.", "verdict": "pass"}"#),
        });
        let sandbox = with_rows(&server, 0);
        let args = "running::asks_and_is_judged --model mock:m --judge-model mock:j";
        sandbox.suite(&format!("{args} {first}")).exits(101);
        is_refused.store(false, Ordering::SeqCst);
        sandbox.suite(&format!("{args} {second}")).exits(0);
        assert_eq!(server.requests().iter().filter(|body| body["model"] == "m").count(), 1);
    }
}

#[test]
#[cfg(unix)]
fn more_trials_at_once_than_files_may_be_open_are_all_recorded() {
    let server = Server::start(|place, _| {
        sleep(Duration::from_millis(100));
        forecast(place)
    });
    let sandbox = with_rows(&server, 200);
    let mut shell: Command = sandbox.command("sh", "-c");
    let args = format!("{ROWS} --model mock:m --record --concurrency 200");
    shell
        .arg(format!("ulimit -n 192 && exec \"$0\" {args}"))
        .arg(env!("CARGO_BIN_EXE_fixture-suite"));
    Outcome::of(&mut shell).exits(0).says("`ulimit -n` raises that");
    sandbox.suite(ROWS).exits(0);
    assert_eq!(server.requests().len(), 200);
}

fn at_once(commands: impl IntoIterator<Item = Command>) {
    let start = |mut it: Command| it.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    for child in commands.into_iter().map(start).collect::<Vec<_>>() {
        Outcome::from(child.wait_with_output().unwrap()).exits(0);
    }
}

#[test]
fn two_runs_that_record_at_once_pay_once_and_store_once() {
    let server = Server::start(|_, _| {
        sleep(Duration::from_millis(100));
        Answer::text("right")
    });
    let sandbox = with_rows(&server, 3);
    at_once([(); 2].map(|()| sandbox.suite_command(&format!("{CHATS} --model mock:m --record"))));
    assert_eq!((server.requests().len(), sandbox.read(RECORDING).lines().count()), (9, 1 + 9));
}

#[test]
fn runs_that_save_different_tests_to_one_baseline_at_once_all_keep_theirs() {
    let server = Server::start(|place, _| {
        sleep(Duration::from_millis(300));
        forecast(place)
    });
    let sandbox = with_rows(&server, 1);
    let tests = ["rows", "timed_rows", "asks_twice", "swallows_the_error"];
    let save = |test| format!("running::{test} --exact --model mock:m --save-baseline main");
    at_once(tests.map(|test| sandbox.suite_command(&save(test))));
    let saved = sandbox.read("tests/baselines/main.jsonl");
    let lines = saved.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    assert_eq!(lines.filter(|line| line.get("test").is_some()).count(), tests.len());
}

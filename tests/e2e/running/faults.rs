//! Every failure is a score of 0 with a reason, and the run goes on.

use serde_json::json;

use super::{ROWS, forecast, with_rows};
use crate::support::{Answer, Outcome, Sandbox, Server};

#[test]
fn each_kind_of_failure_is_a_fault_that_keeps_its_data_and_is_cleaned_up_after() {
    let sandbox = Sandbox::new();
    // With one lane, a blocked thread that kept its slot would hang the run.
    sandbox.suite("running::faults --concurrency 1").exits(101);
    let trials = sandbox.trials();
    for (trial, (kind, fault, reason)) in trials.iter().zip([
        ("error", "error", "invalid digit found in string (at tests/fixtures/suite/running.rs:"),
        ("panic", "panic", "panicked at tests/fixtures/suite/running.rs:"),
        ("nan", "error", "the score is NaN"),
        ("sleeps", "timeout", "timed out after 1.00 s"),
        ("blocks", "timeout", "timed out after 1.00 s"),
        ("returns-late", "timeout", "timed out after 1.00 s"),
    ]) {
        assert_eq!(trial["data"]["kind"], kind);
        assert_eq!((&trial["fault"], &trial["score"]), (&json!(fault), &json!(0.0)), "{kind}");
        assert!(trial["reason"].as_str().unwrap().contains(reason), "{trial}");
    }
    assert_eq!(trials[2]["data"]["kept"], true);
    assert_eq!(trials[6]["score"], 1.0);
    assert_eq!(sandbox.read("events.log"), "after_each\n".repeat(7));
}

fn hooks(failing: &str) -> (Outcome, String) {
    let sandbox = Sandbox::new();
    let outcome =
        Outcome::of(sandbox.suite_command("running::hooks --concurrency 1").env("FAIL", failing));
    (outcome, sandbox.read("events.log").trim().replace('\n', " "))
}

#[test]
fn hooks_run_around_the_trials_and_the_state_is_dropped_last() {
    let (outcome, events) = hooks("");
    outcome.exits(0);
    let trial = "before_each case after_each";
    assert_eq!(events, format!("before_all {trial} {trial} after_all dropped"));
}

#[test]
fn any_failed_hook_fails_the_test_whatever_its_gate_and_later_hooks_still_run() {
    let whole = "before_each case after_each ".repeat(2);
    for (hook, events) in [
        ("before_all", "before_all after_all".to_owned()),
        (
            "before_each",
            format!("before_all {}after_all dropped", "before_each after_each ".repeat(2)),
        ),
        ("after_each", format!("before_all {whole}after_all dropped")),
        ("after_all", format!("before_all {whole}after_all dropped")),
    ] {
        let (outcome, seen) = hooks(hook);
        outcome.exits(101).says(&format!("{hook} broke"));
        assert_eq!(seen, events);
    }
}

#[test]
fn a_swallowed_model_error_is_still_a_fault() {
    let server = Server::start(|_, _| Answer::error(400, "no thanks"));
    let sandbox = Sandbox::with_server(&server);
    sandbox.suite("running::swallows_the_error --model mock:m");
    assert_eq!(sandbox.trials()[0]["fault"], "provider");
    sandbox.suite("running::swallows_the_error").exits(101).says("no model is selected");
}

#[test]
fn a_wrong_key_fails_the_test_whatever_its_gate() {
    let server = Server::start(|_, _| Answer::error(401, "bad key"));
    let outcome = Sandbox::with_server(&server).suite("running::swallows_the_error --model mock:m");
    assert_eq!(outcome.exits(101).text().matches("bad key").count(), 1, "{}", outcome.text());
}

#[test]
fn no_gate_and_no_resume_absorbs_a_mistake_in_an_expectation() {
    let server = super::forecaster();
    let sandbox = Sandbox::with_server(&server);
    let args = "running::misspells_a_tool --model mock:m";
    sandbox.suite(args).exits(101).says("did you mean `get_weather`?");
    sandbox.suite(&format!("{args} --resume")).exits(2).says("it has finished");
}

#[test]
fn a_case_that_blocks_while_a_call_is_queued_still_times_out() {
    let server = super::forecaster();
    let sandbox = Sandbox::with_server(&server);
    sandbox.suite("running::blocks_while_queued --model mock:m --requests-per-minute 1").exits(101);
    assert_eq!(sandbox.trials()[0]["fault"], "timeout");
}

#[test]
fn a_user_s_tasks_that_block_do_not_hold_up_a_model_s_answer() {
    let server = super::forecaster();
    let sandbox = Sandbox::with_server(&server);
    sandbox.suite("running::spawns_tasks_that_block --model mock:m").exits(0);
}

#[test]
fn backing_off_does_not_count_against_the_timeout() {
    let refused = std::sync::atomic::AtomicBool::new(false);
    let server = Server::start(move |place, _| {
        if refused.swap(true, std::sync::atomic::Ordering::SeqCst) {
            return forecast(place);
        }
        Answer { headers: vec![("retry-after", "3".into())], ..Answer::error(429, "slow down") }
    });
    let sandbox = with_rows(&server, 1);
    sandbox.suite(&format!("{ROWS} --model mock:m --timeout 2s")).exits(0);
    assert!(sandbox.trials()[0]["latency_ms"].as_f64().unwrap() < 2000.0);
}

#[test]
fn a_wrong_key_is_one_message_for_all_tests() {
    let server = Server::start(|_, _| Answer::error(401, "bad key"));
    let outcome = with_rows(&server, 3).suite("running::rows running::asks_twice --model mock:m");
    outcome.exits(101).says("0 passed; 2 failed").says("as it did for running::rows");
    assert_eq!(outcome.text().matches("bad key").count(), 1, "{}", outcome.text());
}

#[test]
#[cfg(any(all(target_os = "linux", target_env = "gnu"), target_os = "macos"))]
fn a_case_that_exits_with_status_0_is_no_pass() {
    let outcome = Sandbox::new().suite("running::exits --ignored");
    assert_ne!(outcome.says("called `process::exit`").code, Some(0));
}

#[test]
#[cfg(unix)]
fn a_key_that_a_command_prints_is_fetched_before_the_run_and_again_once_it_is_refused() {
    let has_expired = std::sync::atomic::AtomicBool::new(false);
    let server = Server::start(move |place, _| {
        let expires =
            place == "place 3" && !has_expired.swap(true, std::sync::atomic::Ordering::SeqCst);
        if expires { Answer::error(401, "expired") } else { super::forecast(place) }
    });
    let sandbox = with_rows(&server, 4);
    sandbox.write(
        "evalkit.toml",
        sandbox.read("evalkit.toml") + "api_key_command = ['sh', 'token.sh']",
    );
    let args = format!("{ROWS} --model mock:m --concurrency 1");
    sandbox.write("token.sh", "echo secret-token; echo log in first >&2; exit 1");
    sandbox.suite(&args).exits(2).says("log in first").never_says("secret-token");
    sandbox.write("token.sh", "echo run >> runs.log; echo secret-token");
    sandbox.suite(&args).exits(0);
    assert_eq!((sandbox.read("runs.log").as_str(), server.requests().len()), ("run\nrun\n", 5));
}

#[test]
fn a_provider_that_counts_no_tokens_does_not_use_fewer() {
    let counting = super::forecaster();
    let silent = Server::start(|place, _| {
        let mut answer = super::forecast(place);
        answer.body["usage"].take();
        answer
    });
    let sandbox = super::with_rows(&counting, 20);
    let config = Sandbox::with_server(&silent).read("evalkit.toml").replace("mock", "silent");
    sandbox.write("evalkit.toml", format!("{}\n{config}", sandbox.read("evalkit.toml")));
    let compared =
        sandbox.suite(&format!("{} --model mock:m --model silent:m --show-output", super::ROWS));
    let lines = compared.exits(0).stdout.lines().map(str::trim);
    let tokens = lines.skip_while(|line| *line != "tokens").nth(2).unwrap();
    assert_eq!(Vec::from_iter(tokens.split_whitespace()), ["silent:m", "unknown"]);
}

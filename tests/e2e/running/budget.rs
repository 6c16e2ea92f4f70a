//! A cap holds across resumes, and counts whatever may have been billed. Each answer costs a dollar.

use std::thread::sleep;
use std::time::Duration;

use super::resuming::{kill, spawn};
use super::{ROWS, append, forecast, forecaster, with_rows};
use crate::support::{Answer, Sandbox, Server, wait_until};

const PRICES: &str = "[prices]\n\"mock:m\" = { input = 10000, output = 0 }\n";

fn priced(server: &Server, rows: usize) -> Sandbox {
    let sandbox = with_rows(server, rows);
    append(&sandbox, "evalkit.toml", PRICES);
    sandbox
}

/// It never answers a prompt that `is_slow`.
fn hangs_at(is_slow: fn(&str) -> bool) -> Server {
    Server::start(move |prompt, _| {
        if is_slow(prompt) {
            sleep(Duration::from_secs(120));
        }
        forecast(prompt)
    })
}

#[test]
fn a_resume_keeps_the_latest_cap_and_pays_for_no_answer_twice() {
    let server = forecaster();
    let sandbox = priced(&server, 10);
    for (flags, code, requests) in [
        ("--budget 3", 101, 3),
        ("--resume", 101, 3),
        ("--resume", 101, 3),
        ("--resume --budget 6", 101, 6),
        ("--resume", 101, 6),
        ("--resume --budget 10", 0, 10),
    ] {
        sandbox.suite(&format!("{ROWS} --model mock:m {flags}")).exits(code);
        assert_eq!(server.requests().len(), requests, "{flags}");
    }
}

#[test]
fn a_killed_trial_s_answers_and_its_last_request_count() {
    let server = hangs_at(|prompt| prompt == "place 1 turn 3");
    let sandbox = priced(&server, 3);
    let args = "running::chats --exact --model mock:m --concurrency 1";
    let child = spawn(&sandbox, args);
    wait_until(|| server.requests().len() == 3);
    kill(child);
    let resumed = sandbox.suite(&format!("{args} --resume --budget 3"));
    resumed.exits(101).says("the budget of $3 is spent, counting a request that got no answer");
    assert_eq!(server.requests().len(), 3);
}

#[test]
fn requests_that_time_out_count_whether_or_not_one_was_ever_answered() {
    let all_but_the_first: fn(&str) -> bool = |prompt| prompt != "place 1";
    for is_slow in [all_but_the_first, |_| true] {
        let server = hangs_at(is_slow);
        let sandbox = priced(&server, 10);
        let args = format!("{ROWS} --model mock:m --concurrency 1 --timeout 2s --budget 3");
        sandbox.suite(&args).exits(101).says("that got no answer");
        assert_eq!(server.requests().len(), 3);
    }
}

#[test]
fn each_attempt_that_times_out_counts_and_one_that_is_turned_away_does_not() {
    let server = hangs_at(|prompt| prompt == "place 2");
    let sandbox = with_rows(&server, 2);
    append(&sandbox, "evalkit.toml", &format!("request_timeout = \"2s\"\n{PRICES}"));
    let args = format!("{ROWS} --model mock:m --concurrency 1 --budget 3");
    sandbox.suite(&args).exits(101).says("counting 2 requests that got no answer");
    assert_eq!(server.requests().len(), 3);

    let server = Server::start(|prompt, _| match prompt {
        "place 1" | "place 5" => forecast(prompt),
        _ => Answer::error(503, "busy"),
    });
    let sandbox = priced(&server, 5);
    sandbox.suite(&format!("{args} --retries 0")).exits(101).never_says("the budget of");
    assert_eq!(server.requests().len(), 5);
}

#[test]
fn a_run_without_a_ledger_starts_from_what_its_trials_cost() {
    let server = forecaster();
    let sandbox = priced(&server, 10);
    sandbox.suite(&format!("{ROWS} --model mock:m --budget 3")).exits(101);
    std::fs::remove_file(sandbox.runs()[0].join("ledger")).unwrap();
    for (flags, requests) in [("", 3), ("--budget 5", 5), ("--budget 7", 7)] {
        sandbox.suite(&format!("{ROWS} --model mock:m --resume {flags}")).exits(101);
        assert_eq!(server.requests().len(), requests, "{flags}");
    }
}

#[test]
fn nextest_resumes_only_a_run_that_has_no_cap() {
    for (flags, code) in [("--budget 1", 2), ("", 101)] {
        let server = Server::start(|_, _| Answer::error(503, "busy"));
        let sandbox = priced(&server, 1);
        let args = format!("{ROWS} --model mock:m --retries 0");
        sandbox.suite(&format!("{args} {flags}")).exits(101);
        let mut resume = sandbox.suite_command(&format!("{args} --resume"));
        crate::support::Outcome::of(resume.env("NEXTEST_RUN_ID", "one")).exits(code);
    }
}

//! It behaves like libtest.

use std::process::Stdio;
use std::time::Duration;

use serde_json::Value;

use super::{ROWS, forecast, forecaster, with_rows};
use crate::support::{Outcome, Sandbox, Server};

#[test]
fn listing_names_the_tests_in_source_order_and_stores_nothing() {
    let sandbox = Sandbox::new();
    let all = sandbox.suite("running::plain --list --format terse");
    let names = "running::plain::passes: test\nrunning::plain::passes_too: test\n";
    assert_eq!(all.exits(0).stdout, format!("{names}running::plain::ignored: test\n"));
    let ignored = sandbox.suite("running::plain --list --ignored");
    assert_eq!(ignored.stdout, "running::plain::ignored: test\n");
    assert!(!sandbox.path(".evalkit").exists());
}

#[test]
fn filters_and_ignoring_choose_the_tests() {
    let sandbox = Sandbox::new();
    let run = |args: &str, code, counts| {
        sandbox.suite(args).exits(code).says(counts);
    };
    run("running::plain", 0, "2 passed; 0 failed; 1 ignored");
    run("running::plain --ignored", 101, "0 passed; 1 failed; 0 ignored");
    run("running::plain --include-ignored", 101, "2 passed; 1 failed; 0 ignored");
    run("running::plain --skip too --skip ignored", 0, "1 passed; 0 failed; 0 ignored");
    run("running::plain::passes --exact", 0, "1 passed; 0 failed; 0 ignored");
    run("plain::passes_too running::limit::one", 0, "2 passed; 0 failed");
    run("no_such_test", 0, "0 passed; 0 failed");
}

#[test]
fn a_filter_reaches_one_row_by_its_whole_id() {
    let server = forecaster();
    let sandbox = with_rows(&server, 12);
    sandbox.suite("running::rows::r1 --model mock:m").exits(0).says("not judged");
    assert_eq!(Vec::from_iter(sandbox.trials().iter().map(|trial| &trial["row"])), ["r1"]);
    sandbox
        .suite("running::rows::r13 --model mock:m")
        .exits(2)
        .says("has no row with the id `r13`");
    sandbox.suite("running::plain::passes::r1").exits(2).says("this evaluation has no rows");
    assert_eq!(server.requests().len(), 1);
}

#[test]
fn editors_flags_are_taken_and_json_output_is_only_json() {
    let flags = "--exact --nocapture --nocapture --no-capture --include-ignored \
                 -Z unstable-options --format=json --show-output";
    let outcome = Sandbox::new().suite(&format!("running::plain::passes_too {flags}"));
    let parse = |line| serde_json::from_str::<Value>(line).unwrap();
    let events: Vec<_> = outcome.exits(0).stdout.lines().map(parse).collect();
    assert_eq!(events.last().unwrap()["passed"], 1);
}

#[test]
fn a_case_s_own_output_does_not_split_a_result() {
    let outcome = Sandbox::new().suite("running::plain::passes --exact --test-threads 1");
    outcome.says("test running::plain::passes ... ok");
}

#[test]
fn no_progress_bar_reaches_a_pipe() {
    // No bar is drawn in a run's first second, so a quicker run would show nothing.
    let server = Server::start(|place, _| {
        std::thread::sleep(Duration::from_secs(2));
        forecast(place)
    });
    let outcome = with_rows(&server, 1).suite(&format!("{ROWS} --model mock:m"));
    let text = outcome.exits(0).text();
    assert!(!text.contains(['\x1b', '\r']) && !text.contains("0/1 trials"), "{text:?}");
}

#[test]
fn one_limit_spans_all_tests_and_a_flag_beats_a_variable() {
    let sandbox = Sandbox::new();
    for (flag, most) in [("--concurrency 3", 3), ("--test-threads 1", 1), ("", 2)] {
        let mut command = sandbox.suite_command(&format!("running::limit {flag}"));
        Outcome::of(command.env("EVALKIT_CONCURRENCY", "2")).exits(0);
        let trials = sandbox.trials();
        let in_flight = trials.iter().map(|trial| trial["data"]["in_flight"].as_u64().unwrap());
        assert_eq!((trials.len(), in_flight.max()), (8, Some(most)));
    }
}

#[test]
fn variables_do_what_flags_do() {
    let server = forecaster();
    let sandbox = with_rows(&server, 1);
    let mut command = sandbox.suite_command("running::timed_rows");
    command.env("EVALKIT_MODEL", "mock:a, mock:b").env("EVALKIT_REPEATS", "3");
    command.env("EVALKIT_RECORD", "0").env("EVALKIT_SHARD", "").env("EVALKIT_TIMEOUTS", "1s");
    Outcome::of(&mut command).exits(0).says("did you mean EVALKIT_TIMEOUT?");
    assert_eq!(server.requests().len(), 6);
    assert!(!sandbox.path("tests").exists());
    Outcome::of(command.env("EVALKIT_REPEATS", "many")).exits(2).says("EVALKIT_REPEATS is `many`");
}

#[test]
fn bad_usage_is_one_message_and_status_2_before_any_request() {
    let server = forecaster();
    let sandbox = with_rows(&server, 1);
    for (args, message) in [
        ("--test-threads 0", "expected 1 or more"),
        ("--shard 5/4", "from 1/4 to 4/4"),
        ("--budget NaN", "expected US dollars"),
        ("--record", "add `--model PROVIDER:NAME`"),
        ("--model mock:m --record --replay", "cannot be used with"),
        ("--model mock:m --model olama:m", "ollama"),
        ("--model mock:m --model anthropic:m", "ANTHROPIC_API_KEY"),
        ("--model mock:m --budget 1", "the price of `mock:m` is unknown"),
        ("--model mock:m --resume", "there is no run"),
        ("--model mock:m --logfile no/such/folder", "cannot write the log file"),
    ] {
        sandbox.suite(&format!("{ROWS} {args}")).exits(2).says(message).never_says("panicked");
    }
    sandbox.write(".evalkit", "a file is in the way");
    sandbox.suite(&format!("{ROWS} --model mock:m")).exits(2).says(".evalkit");
    assert!(server.requests().is_empty());
}

#[test]
fn a_dry_run_checks_and_counts_and_does_nothing_else() {
    let server = forecaster();
    let sandbox = with_rows(&server, 5);
    let args = "running::timed_rows --dry-run --model mock:a --model mock:b --record";
    sandbox.suite(args).exits(0).says("20 trials in 1 test");
    super::append(&sandbox, "rows.jsonl", "{\n");
    sandbox.suite(args).exits(2).says("rows.jsonl:6");
    assert!(server.requests().is_empty() && sandbox.runs().is_empty());
}

#[test]
fn nextest_s_processes_form_one_run_and_refuse_what_needs_one_process() {
    let sandbox = Sandbox::new();
    let run = |args: &str| Outcome::of(sandbox.suite_command(args).env("NEXTEST_RUN_ID", "7f"));
    run("--exact running::plain::passes --nocapture").exits(0);
    run("--exact running::plain::passes_too --nocapture").exits(0);
    assert_eq!((sandbox.runs().len(), sandbox.trials().len()), (1, 2));
    run("--exact running::plain::passes --budget 1").exits(2).says("refused under nextest");
    run("--exact running::plain::passes --save-baseline b").exits(2).says("refused under nextest");

    let mut inheritor = sandbox.suite_command("--exact running::plain::passes --budget 1");
    Outcome::of(inheritor.env("NEXTEST_RUN_ID", "7f").env("NEXTEST_TEST_NAME", "parent")).exits(0);
    assert_eq!(sandbox.runs().len(), 2);
}

#[test]
fn a_test_that_is_refused_under_nextest_fails_the_shared_run_until_it_is_resumed() {
    let server = forecaster();
    let sandbox = Sandbox::with_server(&server);
    let run = |args: &str, id| {
        let mut command = sandbox.suite_command(&format!("--exact {args} --model mock:m"));
        Outcome::of(command.env("NEXTEST_RUN_ID", id))
    };
    run("running::plain::passes", "first").exits(0);
    run("running::rows", "first").exits(2);
    sandbox.cli("show").says("rows.jsonl").says("result: FAILED. 1 of 2 tests passed");
    sandbox.write("rows.jsonl", with_rows(&server, 1).read("rows.jsonl"));
    run("running::rows --resume", "second").exits(0);
    sandbox.cli("show").says("result: ok. 2 of 2 tests passed");
}

#[test]
fn a_dry_run_fails_where_the_run_is_sure_to() {
    let sandbox = Sandbox::new();
    sandbox.suite("running::has_no_cases --dry-run").exits(101).says("has no cases");
    let dry_run = |flags| sandbox.suite(&format!("running::plain --dry-run {flags}"));
    dry_run("--baseline absent").exits(101).says("the baseline `absent` is missing");
    sandbox.write("tests/baselines", "a file is in the way");
    dry_run("--save-baseline main").exits(2).says("tests/baselines");
    sandbox.write(".evalkit", "a file is in the way");
    dry_run("").exits(2).says(".evalkit: cannot write");
}

#[test]
fn results_are_printed_in_source_order_with_the_reason_for_ignoring() {
    for _ in 0..10 {
        let outcome = Sandbox::new().suite("running::plain --format json");
        let events = outcome.stdout.lines().filter_map(|line| serde_json::from_str(line).ok());
        let mut names: Vec<_> =
            events.filter_map(|event: Value| event["name"].as_str().map(str::to_owned)).collect();
        names.dedup();
        let expected =
            ["passes", "passes_too", "ignored"].map(|it| format!("running::plain::{it}"));
        assert_eq!(names, expected);
    }
    Sandbox::new().suite("running::plain").says("ignored (it fails)");
}

#[test]
fn the_rerun_of_an_ignored_test_runs_it() {
    let outcome = Sandbox::new().suite("running::plain --ignored");
    outcome.exits(101).says("-- running::plain::ignored --exact --include-ignored");
}

#[test]
fn a_closed_pipe_changes_no_verdict() {
    for (args, code) in
        [("running::limit", 0), ("running::limit plain::ignored --include-ignored", 101)]
    {
        let (sandbox, (reader, writer)) = (Sandbox::new(), std::io::pipe().unwrap());
        drop(reader);
        let outcome = Outcome::of(sandbox.suite_command(args).stdout(Stdio::from(writer)));
        outcome.exits(code).never_says("panicked");
    }
}

#[test]
fn only_leaves_the_other_tests_out_with_a_warning_and_is_refused_in_ci() {
    let sandbox = Sandbox::new();
    let run = |args, ci| {
        Outcome::of(sandbox.command(env!("CARGO_BIN_EXE_fixture-only"), args).env("CI", ci))
    };
    let warning = "`only` leaves the other tests out";
    for ci in ["", "0", "false"] {
        let outcome = run("--include-ignored", ci);
        outcome
            .exits(0)
            .says("2 passed; 0 failed; 0 ignored; 0 measured; 1 filtered")
            .says(warning);
    }
    run("left_out", "").exits(0).says("0 passed").says(warning);
    // The run's own filters apply, though without them every test is ignored.
    run("--resume", "").exits(2).says("it has finished");
    for (args, ci) in [("", "true"), ("left_out", "1"), ("--list", "woodpecker")] {
        run(args, ci).exits(2).says("tests/fixtures/only.rs:").says("refused when CI is set");
    }
}

#[test]
fn the_default_concurrency_is_lowered_for_a_case_that_takes_much_memory() {
    let sandbox = Sandbox::new();
    let objects = vec!["{}"; 50_000].join(",");
    let rows = format!("{{\"id\": \"small\", \"score\": 1}}\n{{\"score\": 1, \"x\": [{objects}]}}");
    sandbox.write("rows.jsonl", rows);
    let warning = "the concurrency is 2, not 16, because a case takes about";
    sandbox.suite("gates::ninety").exits(0).says(warning);
    for args in ["gates::ninety --concurrency 16", "gates::ninety::small"] {
        sandbox.suite(args).exits(0).never_says("concurrency");
    }
}

//! No retry, resume or slip of the keyboard turns a failure into a pass.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::sleep;
use std::time::Duration;

use super::resuming::{kill, spawn};
use super::{ROWS, append, forecast, forecaster, with_rows};
use crate::support::{Answer, Outcome, Sandbox, Server, wait_until};

/// A forecaster that gets the first so many places wrong, and is silent about the last so many of 40.
fn fallible() -> (Server, Arc<[AtomicUsize; 2]>) {
    let script = Arc::new([0, 0].map(AtomicUsize::new));
    let shared = Arc::clone(&script);
    let server = Server::start(move |place, _| {
        let [wrong, silent] = [0, 1].map(|at| shared[at].load(Ordering::SeqCst));
        let number: usize = place.trim_start_matches("place ").parse().unwrap();
        if number > 40 - silent {
            sleep(Duration::from_secs(120));
        }
        forecast(if number <= wrong { "elsewhere" } else { place })
    });
    (server, script)
}

#[test]
fn the_printed_command_resumes_its_own_run_and_a_bare_one_does_not_guess() {
    let (server, script) = fallible();
    let sandbox = with_rows(&server, 40);
    script.iter().for_each(|count| count.store(1, Ordering::SeqCst));
    let failed = sandbox.suite(&format!("{ROWS} --model mock:m --timeout 3s"));
    script[1].store(0, Ordering::SeqCst);
    sandbox.suite("running::rows::r2 --model mock:m --timeout 3s").exits(0);

    sandbox.suite("--model mock:m --timeout 3s --resume").exits(2).says("could mean");
    sandbox.suite(failed.exits(101).printed_flags("resume:")).exits(101).says("97.5%");
    assert_eq!(server.requests().len(), 40 + 1 + 1);
}

#[test]
fn a_bare_resume_does_not_take_an_older_run_for_a_try_that_never_began() {
    let server = forecaster();
    let args = format!("{ROWS} --model mock:m");
    for slip in ["--repeats none", "--judge-model nobody:x", "--baseline ../main"] {
        let sandbox = with_rows(&server, 2);
        sandbox.suite(&args).exits(0);
        sandbox.suite(&format!("{args} {slip}")).exits(2);
        sandbox.suite(&format!("{args} --resume")).exits(2).says("there is nothing to resume");
        let id = sandbox.runs()[0].file_name().unwrap().to_str().unwrap().to_owned();
        Outcome::of(sandbox.suite_command(&args).env("EVALKIT_RESUME", id)).says("it has finished");
    }
    // The older run's filters would leave out the test whose dataset is broken.
    let sandbox = with_rows(&server, 2);
    sandbox.suite("running::asks_twice --model mock:m").exits(0);
    append(&sandbox, "rows.jsonl", "{ broken\n");
    sandbox.suite("--model mock:m").exits(2);
    sandbox.suite("--model mock:m --resume").exits(2);
}

#[test]
fn a_regression_is_not_saved_over_its_baseline_and_a_resume_keeps_the_verdict() {
    let (server, script) = fallible();
    let sandbox = with_rows(&server, 40);
    // Its gates allow any wrong answer, so the baseline alone can fail it.
    let args = "running::timed_rows --model mock:m --repeats 1";
    sandbox.suite(&format!("{args} --save-baseline main")).exits(0);
    let saved = sandbox.read("tests/baselines/main.jsonl");
    script[0].store(15, Ordering::SeqCst);
    let both = format!("{args} --baseline main --save-baseline main");
    for _ in 0..2 {
        sandbox.suite(&both).exits(101).says("regressed against it");
    }
    sandbox.suite(&format!("{both} --resume")).exits(2).says("it has finished");
    for shard in ["1/2", "2/2"] {
        sandbox.suite(&format!("{args} --baseline main --shard {shard}")).exits(0);
    }
    sandbox.cli("merge .evalkit --save-baseline main").exits(101).says("was not saved");
    assert_eq!(sandbox.read("tests/baselines/main.jsonl"), saved);

    let regressed = sandbox.runs()[1].file_name().unwrap().to_str().unwrap().to_owned();
    sandbox.suite(&format!("{args} --save-baseline main")).exits(0);
    sandbox.suite(&format!("{args} --resume={regressed}")).exits(2).says("it has finished");
    sandbox.suite(&format!("{args} --resume={regressed} --baseline other")).exits(2);
}

#[test]
fn a_provider_s_silence_is_saved_in_no_baseline_and_is_resumed() {
    let (server, script) = fallible();
    let sandbox = with_rows(&server, 40);
    script[1].store(3, Ordering::SeqCst);
    let args = format!("{ROWS} --model mock:m --timeout 1s --save-baseline main");
    sandbox.suite(&args).exits(101).says("had a provider fault");
    assert!(!sandbox.path("tests/baselines/main.jsonl").exists());
    script[1].store(0, Ordering::SeqCst);
    sandbox.suite(&format!("{args} --resume")).exits(0).says("saved 1 test");
    assert_eq!(server.requests().len(), 43);
}

#[test]
fn a_run_that_was_killed_before_its_first_answer_is_the_one_that_is_resumed() {
    let server = Server::start(|_, _| Answer::text("no"));
    let sandbox = with_rows(&server, 40);
    let child = spawn(&sandbox, &format!("{ROWS} --model mock:m --rpm 1"));
    wait_until(|| !server.requests().is_empty());
    kill(child);
    sandbox.suite("--model mock:m --resume").exits(101).says("resuming run");
}

#[test]
fn a_filter_that_selects_nothing_is_refused_beside_a_flag_of_evalkit_s() {
    let sandbox = Sandbox::new();
    for flag in ["--baseline nope", "--strict-gates", "--model mock:m", "--resume", "--dry-run"] {
        sandbox.suite(&format!("asks_twise {flag}")).exits(2).says("did you mean `asks_twice`?");
    }
    sandbox.suite("plain::ignored --strict-gates").exits(2).says("--include-ignored");
    // A workspace's `cargo test NAME` starts every target, with the same variables.
    sandbox.suite("no_such_test --nocapture").exits(0).says("0 passed");
    Outcome::of(sandbox.suite_command("no_such_test").env("EVALKIT_BASELINE", "nope")).exits(0);
}

#[test]
fn the_harness_and_merge_read_a_switch_alike() {
    let sandbox = with_rows(&forecaster(), 1);
    sandbox.suite(&format!("{ROWS} --model mock:m --shard 1/1")).exits(0);
    for mut command in [sandbox.suite_command(ROWS), sandbox.cli_command("merge .evalkit")] {
        let refused = Outcome::of(command.env("EVALKIT_STRICT_GATES", "banana"));
        refused.exits(2).says("EVALKIT_STRICT_GATES is `banana`: expected 1 or 0");
    }
}

//! Runs that are cut short lose nothing that was paid for.

#[cfg(unix)]
use std::process::Command;
use std::process::{Child, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;
use std::time::Duration;

use super::{ROWS, append, forecast, forecaster, with_rows};
use crate::support::{Answer, Outcome, Sandbox, Server, wait_until};

const PRICES: &str = "[prices]\n\"mock:m\" = { input = 10000, output = 0 }\n";

pub(super) fn spawn(sandbox: &Sandbox, args: &str) -> Child {
    sandbox.suite_command(args).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

#[cfg(unix)]
pub(super) fn interrupt(child: Child) -> Outcome {
    let kill = format!("kill -INT {}", child.id());
    assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    child.wait_with_output().unwrap().into()
}

/// A forecaster that hangs the first time that it is asked about `place 5`.
fn hangs_once() -> Server {
    let hung = AtomicBool::new(false);
    Server::start(move |place, _| {
        if place == "place 5" && !hung.swap(true, Ordering::SeqCst) {
            sleep(Duration::from_secs(120));
        }
        forecast(place)
    })
}

/// A run of ten rows, one at a time, that has stored four and hangs at the fifth.
fn hanging(flags: &str) -> (Server, Sandbox, Child) {
    let server = hangs_once();
    let sandbox = with_rows(&server, 10);
    let child = spawn(&sandbox, &format!("{ROWS} --model mock:m --concurrency 1 {flags}"));
    wait_until(|| server.requests().len() == 5);
    (server, sandbox, child)
}

pub(super) fn kill(mut child: Child) {
    child.kill().unwrap();
    child.wait().unwrap();
}

#[test]
fn after_a_kill_a_resume_asks_only_for_what_is_missing_and_the_recording_is_whole() {
    let (server, sandbox, child) = hanging("--record");
    kill(child);
    // The run's own filters apply.
    sandbox.suite("--model mock:m --record --resume").exits(0).says("1 passed");
    assert_eq!(
        (server.requests().len(), sandbox.trials().len(), sandbox.runs().len()),
        (11, 10, 1)
    );
    sandbox.suite(ROWS).exits(0);
}

#[test]
#[cfg(unix)]
fn ctrl_c_prints_the_partial_summary_and_the_command_that_resumes() {
    let (_server, sandbox, child) = hanging("");
    let interrupted = interrupt(child);
    interrupted.exits(101).says("interrupted after 4 of 10 trials");
    assert_eq!(sandbox.trials().len(), 4);
    sandbox.suite(interrupted.printed_flags("resume:")).exits(0);
}

#[test]
#[cfg(unix)]
fn ctrl_c_still_runs_the_after_hooks() {
    let sandbox = Sandbox::new();
    sandbox.write("events.log", "");
    let child = spawn(&sandbox, "running::hooks::waits --ignored");
    wait_until(|| sandbox.read("events.log").contains("waiting"));
    interrupt(child).exits(101);
    assert!(sandbox.read("events.log").ends_with("waiting\nafter_each\nafter_all\ndropped\n"));
}

#[test]
fn a_resume_runs_outside_faults_again_and_not_wrong_answers() {
    let is_down = Arc::new(AtomicBool::new(true));
    let down = Arc::clone(&is_down);
    let server = Server::start(move |place, _| match place {
        "place 1" => Answer::text("I would rather not."),
        "place 2" if down.load(Ordering::SeqCst) => Answer::error(500, "down"),
        _ => forecast(place),
    });
    let sandbox = with_rows(&server, 3);
    let args = format!("{ROWS} --model mock:m --retries 0");
    sandbox.suite(&args).exits(101).says("resume:");
    is_down.store(false, Ordering::SeqCst);
    sandbox.suite(&format!("{args} --resume")).exits(101).says("66.7%").never_says("resume:");
    assert_eq!(server.requests().len(), 4);
}

#[test]
fn a_replay_in_between_does_not_hide_a_paid_run_from_its_resume() {
    let server = forecaster();
    let sandbox = with_rows(&server, 3);
    sandbox.suite(&format!("{ROWS} --model mock:m")).exits(0);
    sandbox.suite("running::plain").exits(0);
    let paid = sandbox.runs()[0].file_name().unwrap().to_str().unwrap().to_owned();
    sandbox.suite("--model mock:m --resume").exits(2).says(&paid).says("it has finished");
    assert_eq!(server.requests().len(), 3);
}

#[test]
fn a_resume_is_refused_with_the_reason_when_anything_changed() {
    let server = forecaster();
    let sandbox = with_rows(&server, 2);
    sandbox.suite(&format!("{ROWS} --model mock:m")).exits(0);
    let refused = |args: &str, why| {
        sandbox.suite(&format!("--resume {args}")).exits(2).says(why);
    };
    refused("", "it ran with mock:m");
    refused("--model mock:other", "the models changed");
    refused("--model mock:m --repeats 2", "the repeats (from 1 to 2)");
    refused("--model mock:m --timeout 1s", "the settings");
    refused("--model mock:m running::plain", "the filters changed");
    sandbox.write("rows.jsonl", sandbox.read("rows.jsonl").replace("place 2", "elsewhere"));
    refused("--model mock:m", "the cases of `running::rows` changed");
    append(&sandbox, "evalkit.toml", "[settings]\ntemperature = 1\n");
    refused("--model mock:m", "temperature");
    assert_eq!(server.requests().len(), 2);
}

#[test]
fn a_budget_caps_the_whole_run_at_any_concurrency_and_across_resumes() {
    let server = forecaster();
    let sandbox = with_rows(&server, 40);
    // Each call costs a dollar.
    append(&sandbox, "evalkit.toml", PRICES);
    let args = format!("{ROWS} --model mock:m --concurrency 32");
    for (flags, code, requests) in [
        ("--budget 5.5", 101, 5),
        ("--budget 5.5 --resume", 101, 5),
        ("--budget 12 --resume", 101, 12),
        ("--budget 40 --resume", 0, 40),
    ] {
        sandbox.suite(&format!("{args} {flags}")).exits(code);
        assert_eq!(server.requests().len(), requests, "{flags}");
    }
}

#[test]
#[cfg(unix)]
fn a_full_disk_ends_the_run_with_an_error() {
    let server = forecaster();
    let sandbox = with_rows(&server, 500);
    let suite = env!("CARGO_BIN_EXE_fixture-suite");
    // Past this size a write fails, as it does on a full disk.
    let script = format!("trap '' XFSZ; ulimit -f 16; exec '{suite}' {ROWS} --model mock:m");
    let outcome = Outcome::of(sandbox.command("sh", "-c").arg(script));
    outcome.exits(101).says("cannot store the run");
    assert!(server.requests().len() < 100);
    sandbox.suite("--model mock:m --resume").exits(0);
}

#[test]
#[cfg(unix)]
fn a_run_that_is_still_running_is_not_resumed() {
    let (server, sandbox, child) = hanging("");
    let outcome = sandbox.suite("--model mock:m --resume");
    kill(child);
    outcome.exits(2).says("is still running");
    assert_eq!(server.requests().len(), 5);
}

#[cfg(unix)]
#[test]
fn resumes_that_start_together_pay_for_each_answer_once() {
    let is_down = Arc::new(AtomicBool::new(true));
    let outage = Arc::clone(&is_down);
    let server = Server::start(move |place, _| match outage.load(Ordering::SeqCst) {
        true => Answer::error(500, "Down."),
        false => forecast(place),
    });
    // With so many rows to check, each starts before any has stored a thing.
    let sandbox = with_rows(&server, 2000);
    let args = "running::rows::r1 running::rows::r2 --model mock:m --retries 0";
    sandbox.suite(args).exits(101);
    is_down.store(false, Ordering::SeqCst);
    let before = server.requests().len();
    for child in [(); 3].map(|()| spawn(&sandbox, &format!("{args} --resume"))) {
        child.wait_with_output().unwrap();
    }
    assert_eq!(server.requests().len() - before, 2);
}

#[test]
fn a_resume_runs_a_failed_after_all_again_though_no_trial_is_left() {
    let sandbox = Sandbox::new();
    let run = |args, failing| Outcome::of(sandbox.suite_command(args).env("FAIL", failing));
    run("running::hooks::lenient", "after_all").exits(101);
    run("--resume", "after_all").exits(101).says("after_all broke");
    run("--resume", "before_all").exits(101).says("before_all broke");
    sandbox.write("events.log", "");
    run("--resume", "").exits(0);
    assert!(sandbox.read("events.log").ends_with("after_all\ndropped\n"));
    run("--resume", "").exits(2).says("it has finished");
}

#[test]
fn a_run_that_is_killed_during_after_all_is_unfinished() {
    let sandbox = Sandbox::new();
    sandbox.write("events.log", "");
    let mut command = sandbox.suite_command("running::hooks::lenient --shard 1/1");
    let child = command.env("HANG", "after_all").stdout(Stdio::null()).spawn().unwrap();
    wait_until(|| sandbox.read("events.log").contains("after_all"));
    kill(child);
    sandbox.cli("show").says("result: FAILED").says("`after_all` hooks were not seen to end");
    sandbox.cli("merge .evalkit").exits(2).says("is unfinished");
    sandbox.suite("--resume --shard 1/1").exits(0);
    assert!(sandbox.read("events.log").ends_with("after_each\nafter_all\ndropped\n"));
    sandbox.cli("merge .evalkit").exits(0);
}

#[test]
fn a_kill_does_not_lose_a_mistake_in_an_expectation() {
    let server = hangs_once();
    let sandbox = Sandbox::with_server(&server);
    let child = spawn(&sandbox, "running::misspells_for_oslo --model mock:m --concurrency 1");
    wait_until(|| server.requests().len() == 2);
    kill(child);
    sandbox.suite("--model mock:m --resume").exits(101).says("did you mean `get_weather`?");
}

#[test]
fn a_shard_is_resumed_though_another_ran_after_it_and_the_command_keeps_the_variables() {
    let is_down = AtomicBool::new(true);
    let server = Server::start(move |place, _| match is_down.swap(false, Ordering::SeqCst) {
        true => Answer::error(400, "not now"),
        false => forecast(place),
    });
    let sandbox = with_rows(&server, 10);
    let run = |args: &str| {
        Outcome::of(sandbox.suite_command(&format!("{ROWS} {args}")).env("EVALKIT_MODEL", "mock:m"))
    };
    run("--shard 1/2").exits(101).says("resume: EVALKIT_MODEL=mock:m cargo run");
    run("--shard 2/2 --resume").exits(2).says("as shard 2/2");
    run("--shard 2/2").exits(0);
    run("--shard 1/2 --resume").exits(0);
    sandbox.cli("merge .evalkit").exits(0);
    assert_eq!(server.requests().len(), 11);
}

#[test]
fn the_answers_that_a_run_keeps_for_a_resume_are_not_read_as_logs() {
    let server = Server::start(|said, _| match said.ends_with("turn 1") {
        true => Answer::text("right"),
        false => Answer::error(500, "Down."),
    });
    let sandbox = with_rows(&server, 1);
    for flag in ["", "--resume"] {
        sandbox.suite(&format!("running::chats --model mock:m --retries 0 {flag}")).exits(101);
    }
    let outcome = sandbox.cli("trace .evalkit/runs --format jsonl");
    outcome.exits(0).never_says("bad line");
    assert!(outcome.stdout.lines().all(|trace| trace.contains("running::chats/r1")));
}

#[test]
fn a_run_named_after_a_space_gets_a_hint_to_write_an_equals_sign() {
    let server = forecaster();
    let sandbox = with_rows(&server, 1);
    sandbox.suite(&format!("{ROWS} --model mock:m")).exits(0);
    sandbox.suite("--model mock:m --resume latest").exits(2).says("write `--resume=latest`");
    sandbox.suite("--model mock:m --resume=latest").exits(2).says("it has finished");
}

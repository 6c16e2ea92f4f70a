//! A failure's `rerun:` command, pasted into a shell.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use serde_json::json;

use crate::support::{Answer, Outcome, Sandbox, Server};

/// A package with the rows `r0` to `r49`, of which the first `failed` score 0. Its model answers by
/// `script`, which is given the row and how often that was asked before. An answer costs $0.01.
fn package(failed: u32, script: impl Fn(&str, u32) -> Answer + Send + Sync + 'static) -> Sandbox {
    let asked = Mutex::new(HashMap::<String, u32>::new());
    let server = Server::start(move |row, _| {
        let times = *asked.lock().unwrap().entry(row.into()).and_modify(|n| *n += 1).or_default();
        script(row, times)
    });
    let sandbox = Sandbox::with_server(&server);
    let price = "[prices.\"mock:m\"]\ninput = 100\noutput = 0\n";
    sandbox.write("evalkit.toml", sandbox.read("evalkit.toml") + price);
    write_rows(&sandbox, failed);
    sandbox
}

fn write_rows(sandbox: &Sandbox, failed: u32) {
    let row = |n| format!("{}\n", json!({"id": format!("r{n}"), "score": u8::from(n >= failed)}));
    sandbox.write("rows.jsonl", (0..50).map(row).collect::<String>());
}

fn yes(_: &str, _: u32) -> Answer {
    Answer::text("yes")
}

/// Runs what `outcome` printed after `label`, in a shell that has exported `variables`.
#[track_caller]
fn paste(sandbox: &Sandbox, outcome: &Outcome, label: &str, variables: &[(&str, &str)]) -> Outcome {
    let line = outcome.stdout.lines().rev().find_map(|line| line.strip_prefix(label));
    let line = line.unwrap_or_else(|| panic!("no `{label}` in:\n{}", outcome.text()));
    let line = line.replace("cargo run --bin fixture-suite --", "\"$SUITE\"");
    let mut shell = sandbox.command("sh", "-c");
    shell.arg(line).env("SUITE", env!("CARGO_BIN_EXE_fixture-suite"));
    Outcome::of(shell.envs(variables.iter().copied()))
}

/// Asserts that `test` fails with `why`, and that its command does too, whether `flags` were given
/// as such or as variables that the command is not run with.
#[track_caller]
fn assert_reproduced(sandbox: &Sandbox, test: &str, flags: &[(&str, &str)], why: &str) {
    let (mut given, mut by_variables) = (sandbox.suite_command(test), sandbox.suite_command(test));
    for (flag, value) in flags {
        given.arg(format!("--{flag}")).args((!value.is_empty()).then_some(value));
        let name = format!("EVALKIT_{}", flag.to_uppercase().replace('-', "_"));
        by_variables.env(name, if value.is_empty() { "1" } else { value });
    }
    for mut command in [given, by_variables] {
        let outcome = Outcome::of(&mut command);
        paste(sandbox, outcome.exits(101).says(why), "rerun: ", &[]).exits(101).says(why);
    }
}

#[test]
fn a_strict_gate_fails_again() {
    let sandbox = package(0, yes);
    sandbox.write("rows.jsonl", "{\"id\": \"r0\", \"score\": 1}\n");
    assert_reproduced(&sandbox, "gates::ninety", &[("strict-gates", "")], "--strict-gates refuses");
}

#[test]
fn a_failed_gate_fails_again_and_its_first_case_runs_alone() {
    let sandbox = package(10, yes);
    assert_reproduced(&sandbox, "gates::ninety", &[], "gate failed: score 80.0%");
    let outcome = sandbox.suite("gates::ninety");
    paste(&sandbox, &outcome, "one case: ", &[]).exits(101).says("gates not judged");
    assert_eq!(sandbox.trials().len(), 1);
}

#[test]
fn a_regression_a_missing_baseline_and_a_merged_regression_fail_again() {
    let sandbox = package(0, yes);
    assert_reproduced(&sandbox, "gates::lenient", &[("baseline", "main")], "is missing");
    sandbox.suite("gates::lenient --save-baseline main").exits(0);
    write_rows(&sandbox, 10);
    assert_reproduced(&sandbox, "gates::lenient", &[("baseline", "main")], "regression");
    for shard in ["1/2", "2/2"] {
        sandbox.suite(&format!("gates::lenient --shard {shard}")).exits(0);
    }
    let merged = sandbox.cli("merge .evalkit --baseline main");
    paste(&sandbox, merged.exits(101), "rerun: ", &[]).exits(101).says("regression");
}

#[test]
fn a_failure_on_a_later_repeat_fails_again() {
    let sandbox = package(0, |_, times| Answer::text(if times % 3 == 2 { "no" } else { "yes" }));
    let flags = [("model", "mock:m"), ("repeats", "3")];
    assert_reproduced(&sandbox, "gates::asks::r7", &flags, "1 did not");
}

#[test]
fn a_timeout_fails_again_though_the_run_was_recording() {
    let sandbox = package(0, |_, _| {
        std::thread::sleep(Duration::from_secs(60));
        Answer::text("yes")
    });
    let flags = [("model", "mock:m"), ("record", ""), ("timeout", "1s")];
    assert_reproduced(&sandbox, "gates::asks::r7", &flags, "waiting for the model");
}

#[test]
fn an_outage_fails_again_with_its_retries_its_rows_and_its_shard() {
    // Each of the four runs asks once, and one that retried would get through.
    let sandbox =
        package(
            0,
            |_, times| {
                if times < 4 { Answer::error(500, "overloaded") } else { Answer::text("yes") }
            },
        );
    let flags = [("model", "mock:m"), ("retries", "0")];
    assert_reproduced(&sandbox, "gates::tolerant::r1 gates::tolerant::r2", &flags, "2 of 2 trials");

    let sandbox = package(0, |row, _| match row {
        "r1" | "r2" | "r3" | "r4" | "r5" | "r6" => Answer::error(500, "overloaded"),
        _ => Answer::text("yes"),
    });
    let flags = [("model", "mock:m"), ("retries", "0"), ("shard", "1/2")];
    assert_reproduced(&sandbox, "gates::tolerant", &flags, "this is shard 1/2");
}

#[test]
fn a_budget_that_another_test_used_up_runs_out_again() {
    let flags = [("model", "mock:m"), ("budget", "0.75"), ("concurrency", "1")];
    assert_reproduced(&package(0, yes), "gates::asks gates::tolerant", &flags, "budget ran out");
}

#[test]
fn the_replay_of_a_model_that_was_never_recorded_fails_again() {
    let sandbox = package(0, yes);
    sandbox.suite("gates::asks --model mock:m --record").exits(0);
    let flags = [("model", "mock:other"), ("replay", "")];
    assert_reproduced(&sandbox, "gates::asks", &flags, "mock:other");
}

#[test]
fn the_command_neither_records_nor_saves_a_baseline_in_a_shell_that_would() {
    let sandbox = package(0, |_, _| Answer::text("no"));
    let variables =
        [("EVALKIT_MODEL", "mock:m"), ("EVALKIT_RERECORD", "1"), ("EVALKIT_SAVE_BASELINE", "main")];
    let outcome = Outcome::of(sandbox.suite_command("gates::asks").envs(variables));
    std::fs::remove_dir_all(sandbox.path("tests/baselines")).unwrap();
    let again = paste(&sandbox, &outcome, "rerun: ", &variables);
    again.exits(101).says("gate failed: right 0.0%").says("evalkit calls no model");
    assert!(!sandbox.path("tests/baselines").exists());

    let sandbox = package(0, |_, _| Answer::error(401, "bad key"));
    let outcome = Outcome::of(sandbox.suite_command("gates::asks").envs(variables));
    let again = paste(&sandbox, &outcome, "rerun: ", &variables);
    again.exits(101).says("bad key").never_says("recordings").never_says("baseline `main`");
}

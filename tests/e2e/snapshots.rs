//! The main outputs, whole, as a user sees them.
//!
//! After changing one on purpose, run `INSTA_UPDATE=always cargo test --test e2e snapshots::` and
//! read the diff of `tests/e2e/snapshots/`.

use serde_json::json;

use crate::support::{Answer, Sandbox, Server};

/// What differs from one run to the next, and what stands in its place.
const FILTERS: [(&str, &str); 6] = [
    (r"\d{8}-\d{6}-[0-9a-f]{6}", "[RUN]"),
    // A column of times is as wide as its longest, so its padding goes too.
    (r"  +(time\b|[\d.]+ m?s\b)", "  $1"),
    (r"\b[\d.]+ ?m?s\b", "[TIME]"),
    (r"\d+ filtered out", "[N] filtered out"),
    (r"127\.0\.0\.1:\d+", "127.0.0.1:[PORT]"),
    (r"\.rs:\d+(:\d+)?", ".rs:[LINE]"),
];

/// Runs the suite with `args`, and compares its status and both streams with the snapshot `name`.
#[track_caller]
fn assert_output(name: &str, sandbox: &Sandbox, args: &str) {
    let outcome = sandbox.suite(args);
    let (status, stdout, stderr) = (outcome.code.unwrap(), outcome.stdout, outcome.stderr);
    let output = format!("status: {status}\n--- stdout\n{stdout}--- stderr\n{stderr}");
    insta::with_settings!({filters => FILTERS, prepend_module_to_snapshot => false}, {
        insta::assert_snapshot!(name, output, args);
    });
}

/// A package with 24 rows that ask for the weather in `place 1` to `place 24`. Its model answers by
/// `script`, which is given the place's number.
fn package(script: impl Fn(u32) -> Answer + Send + Sync + 'static) -> Sandbox {
    let sandbox = Sandbox::new();
    serve(&sandbox, script);
    let row = |number| {
        let place = format!("place {number}");
        let expected = json!([{"name": "get_weather", "arguments": {"location": place}}]);
        format!("{}\n", json!({"id": format!("r{number}"), "prompt": place, "expected": expected}))
    };
    sandbox.write("rows.jsonl", (1..=24).map(row).collect::<String>());
    sandbox
}

fn serve(sandbox: &Sandbox, script: impl Fn(u32) -> Answer + Send + Sync + 'static) {
    let server = Server::start(move |place, _| script(place["place ".len()..].parse().unwrap()));
    sandbox.write("evalkit.toml", Sandbox::with_server(&server).read("evalkit.toml"));
}

fn right(number: u32) -> Answer {
    Answer::call("get_weather", json!({"location": format!("place {number}")}))
}

/// Calls no tool for the first place, and names a wrong one for the others up to `last`.
fn wrong_up_to(last: u32) -> impl Fn(u32) -> Answer {
    move |number| match number {
        1 => Answer::text("It is sunny."),
        _ if number <= last => Answer::call("get_weather", json!({"location": "Oslo"})),
        _ => right(number),
    }
}

/// A package whose model was recorded. A replay has no latency, so all its figures are fixed.
fn recorded(script: impl Fn(u32) -> Answer + Send + Sync + 'static) -> Sandbox {
    let sandbox = package(script);
    sandbox.suite("snapshots:: --model mock:m --record");
    sandbox
}

#[test]
fn a_pass() {
    assert_output("pass", &recorded(right), "snapshots::gated");
}

#[test]
fn a_failed_gate() {
    assert_output("failed_gate", &recorded(wrong_up_to(4)), "snapshots::gated");
}

#[test]
fn a_fault_of_the_provider() {
    let sandbox = package(|it| if it <= 4 { Answer::error(500, "overloaded") } else { right(it) });
    let args = "snapshots::gated --model mock:m --retries 0 --concurrency 1";
    assert_output("provider_fault", &sandbox, args);
}

#[test]
fn faults_of_the_evaluation() {
    assert_output("evaluation_faults", &Sandbox::new(), "snapshots::faulty --concurrency 1");
}

#[test]
fn a_replay_miss() {
    let sandbox = recorded(right);
    let rows = sandbox.read("rows.jsonl").replace(r#""place 2""#, r#""place two""#);
    sandbox.write("rows.jsonl", rows);
    assert_output("replay_miss", &sandbox, "snapshots::gated");
}

#[test]
fn a_regression() {
    let sandbox = recorded(right);
    sandbox.suite("snapshots::lenient --save-baseline main").exits(0);
    serve(&sandbox, wrong_up_to(8));
    sandbox.suite("snapshots::lenient --model mock:m --rerecord").exits(0);
    assert_output("regression", &sandbox, "snapshots::lenient --baseline main");
}

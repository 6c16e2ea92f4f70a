//! What a release stored opens whole in every later one. `tests/fixtures/formats/` was recorded
//! from `granite-350m`; never edit or regenerate it, but add a folder for each new version.

use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::support::Sandbox;

/// A package as that version left it. Git ignores `.evalkit`, so the fixture calls that `store`.
fn package(version: &str) -> Sandbox {
    fn copy(from: &Path, to: &str, sandbox: &Sandbox) {
        for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
            let name = format!("{to}{}", entry.file_name().to_str().unwrap());
            match entry.path().is_dir() {
                true if name == "store" => copy(&entry.path(), ".evalkit/", sandbox),
                true => copy(&entry.path(), &format!("{name}/"), sandbox),
                false => sandbox.write(&name, fs::read(entry.path()).unwrap()),
            }
        }
    }
    let sandbox = Sandbox::new();
    copy(
        &Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/formats").join(version),
        "",
        &sandbox,
    );
    sandbox
}

/// What a trial found, without its times.
fn results(mut trials: Vec<Value>) -> Vec<[Value; 8]> {
    trials.sort_by_key(|trial| format!("{}{}", trial["row"], trial["variant"]));
    let fields = ["test", "row", "model", "variant", "score", "metrics", "fault", "usage"];
    trials.iter().map(|trial| fields.map(|field| trial[field].clone())).collect()
}

#[test]
fn a_stored_run_opens_whole_under_its_tag() {
    let sandbox = package("v1");
    let stored = sandbox.trials();
    assert_eq!(stored.len(), 4);
    let exported = sandbox.cli("export first --format jsonl");
    let exported = exported.exits(0).stdout.lines().map(|line| serde_json::from_str(line).unwrap());
    let exported: Vec<Value> = exported.collect();
    assert!(stored.iter().all(|trial| exported.contains(trial)));

    sandbox
        .cli("show first")
        .exits(0)
        .says("formats::rows")
        .never_says("warning")
        .never_says("FAILED");
    sandbox.cli("show first Lima").exits(0).says("14 °C and foggy in Lima");
    sandbox.cli("report first --output report.html").exits(0).never_says("warning");
}

#[test]
fn recordings_and_settings_replay_to_the_stored_results_and_match_the_baseline() {
    let sandbox = package("v1");
    let stored = results(sandbox.trials());
    sandbox
        .suite("formats:: --baseline first")
        .exits(0)
        .says("2 passed")
        .says("no case changed from the baseline `first` in 2 tests");
    assert_eq!(results(sandbox.trials()), stored);
}

#[test]
fn version_2_opens_whole_and_replays_to_its_run_and_its_baseline() {
    let sandbox = package("v2");
    let stored = results(sandbox.trials());
    assert_eq!(stored.len(), 5);
    let exported = sandbox.cli("export second --format jsonl");
    let exported = exported.exits(0).stdout.lines().map(|line| serde_json::from_str(line).unwrap());
    assert_eq!(results(exported.collect()), stored);
    sandbox.cli("show second").exits(0).says("terse").never_says("warning").never_says("FAILED");
    sandbox.cli("report second --output report.html").exits(0).never_says("warning");

    sandbox.suite("formats_v2:: --baseline second --no-broken").exits(0).says("2 passed");
    let mut replayed = sandbox.trials();
    // That version had no such metric.
    replayed
        .iter_mut()
        .for_each(|it| drop(it["metrics"].as_object_mut().unwrap().remove("success")));
    assert_eq!(results(replayed), stored);
}

#[test]
fn a_new_run_is_version_3_since_an_earlier_reader_would_pass_an_uncovered_failure() {
    let sandbox = package("v2");
    sandbox.suite("--exact formats_v2::proxied").exits(0);
    let file = fs::read_to_string(sandbox.runs().pop().unwrap().join("000001.jsonl")).unwrap();
    let header: Value = serde_json::from_str(file.lines().next().unwrap()).unwrap();
    assert_eq!(header["version"], 3);
}

#[test]
fn version_3_opens_whole_and_replays_to_its_run_and_its_baseline_without_a_tool() {
    let sandbox = package("v3");
    let stored = results(sandbox.trials());
    assert_eq!(stored.len(), 3);
    let exported = sandbox.cli("export third --format jsonl");
    let exported = exported.exits(0).stdout.lines().map(|line| serde_json::from_str(line).unwrap());
    assert_eq!(results(exported.collect()), stored);
    sandbox.cli("show third").exits(0).says("result: ok").never_says("warning");
    sandbox.cli("report third --output report.html").exits(0).never_says("warning");

    let agent = env!("CARGO_BIN_EXE_fixture-agent");
    let flags = "--gate pass>=0.5 --baseline third --no-broken";
    sandbox.cli(&format!("run rows.jsonl {flags} -- {agent}")).exits(0).says("exit status: 3");
    assert_eq!(results(sandbox.trials()), stored);
    assert!(!sandbox.path("ran.log").exists());
}

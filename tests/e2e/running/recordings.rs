//! `--record`, `--rerecord` and `--replay`.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;

use super::{ROWS, append, forecaster, with_rows};
use crate::support::{Answer, Outcome, Sandbox, Server};

const FILE: &str = "tests/recordings/mock+m/running.rows.jsonl";

fn recorded(server: &Server, rows: usize) -> Sandbox {
    let sandbox = with_rows(server, rows);
    sandbox.suite(&format!("{ROWS} --model mock:m --record")).exits(0);
    sandbox
}

#[test]
fn with_no_flags_every_recorded_model_is_replayed_without_its_provider() {
    let server = forecaster();
    let sandbox = recorded(&server, 3);
    sandbox.suite(&format!("{ROWS} --model mock:other/7b:q4 --record")).exits(0);
    sandbox.write("evalkit.toml", "");
    sandbox.suite(ROWS).exits(0).says("replaying mock:m, mock:other/7b:q4");
    assert_eq!(sandbox.trials().len(), 6);
    sandbox.suite(&format!("{ROWS} --model mock:m --replay")).exits(0);
    assert_eq!((sandbox.trials().len(), server.requests().len()), (3, 6));
}

#[test]
fn recording_calls_only_for_what_is_new_and_rerecording_replaces_all() {
    let server = forecaster();
    let sandbox = recorded(&server, 20);
    let (rows, first) = (sandbox.read("rows.jsonl"), sandbox.read(FILE));
    append(&sandbox, "rows.jsonl", &rows.lines().next().unwrap().replace("r1", "extra"));
    sandbox.suite(ROWS).exits(101).says("this case is not recorded").says("--model mock:m");
    sandbox.suite(&format!("{ROWS} --model mock:m --record")).exits(0);
    assert_eq!(server.requests().len(), 21);

    sandbox.write("rows.jsonl", rows);
    sandbox.suite("running::rows::r1 --model mock:m --rerecord").exits(0);
    assert!(sandbox.read(FILE).contains("extra"), "rows that were not selected stay");
    sandbox.suite(&format!("{ROWS} --model mock:m --rerecord")).exits(0);
    assert_eq!((server.requests().len(), sandbox.read(FILE)), (42, first));
}

#[test]
fn a_miss_names_the_setting_that_changed_and_calls_nothing() {
    let server = forecaster();
    let sandbox = recorded(&server, 2);
    append(&sandbox, "evalkit.toml", "[settings]\ntemperature = 0.5\n");
    sandbox.suite(ROWS).exits(101).says("`temperature` was not set, and is now 0.5");
    assert_eq!(server.requests().len(), 2);
}

#[test]
fn an_outage_records_nothing_and_replaces_nothing() {
    let sandbox = recorded(&forecaster(), 2);
    let before = sandbox.read(FILE);
    let down = Server::start(|_, _| Answer::error(500, "down"));
    sandbox.write("evalkit.toml", Sandbox::with_server(&down).read("evalkit.toml"));
    sandbox
        .suite(&format!("{ROWS} --model mock:m --model mock:new --rerecord --retries 0"))
        .exits(101);
    assert_eq!(sandbox.read(FILE), before);
    assert!(!sandbox.path("tests/recordings/mock+new").exists());
}

#[test]
fn repeats_and_equal_requests_each_keep_their_own_answer() {
    let count = AtomicUsize::new(0);
    let server =
        Server::start(move |_, _| Answer::text(&count.fetch_add(1, Ordering::SeqCst).to_string()));
    let sandbox = Sandbox::with_server(&server);
    let args = "running::asks_twice --concurrency 1 --repeats";
    sandbox.suite(&format!("{args} 2 --model mock:m --record")).exits(0);
    sandbox.suite(&format!("{args} 3")).exits(101).says("this repeat of the case is not recorded");
    let answers: Vec<_> = sandbox.trials().iter().map(|it| it["data"]["answers"].clone()).collect();
    assert_eq!(answers, [json!(["0", "1"]), json!(["2", "3"]), json!(null)]);
}

#[test]
fn a_replay_has_a_latency_only_where_one_was_recorded() {
    let server = Server::start(|place, _| {
        std::thread::sleep(std::time::Duration::from_millis(200));
        super::forecast(place)
    });
    let sandbox = recorded(&server, 1);
    sandbox.suite(ROWS).exits(0);
    assert_eq!(sandbox.trials()[0].get("latency_ms"), None);
    sandbox.suite("running::timed_rows --model mock:m --record").exits(0);
    sandbox.suite("running::timed_rows").exits(0);
    assert!(sandbox.trials()[0]["latency_ms"].as_f64().unwrap() >= 200.0);
}

#[test]
fn no_key_reaches_a_recording_or_a_run() {
    let server = forecaster();
    let sandbox = with_rows(&server, 1);
    append(&sandbox, "evalkit.toml", "api_key_env = \"MOCK_KEY\"\n");
    let mut command = sandbox.suite_command(&format!("{ROWS} --model mock:m --record"));
    Outcome::of(command.env("MOCK_KEY", "sk-made-up-0123456789")).exits(0).never_says("made-up");
    let run = std::fs::read_to_string(sandbox.runs()[0].join("000001.jsonl")).unwrap();
    assert!(!(run + &sandbox.read(FILE)).contains("made-up"));
}

/// The first flags that a hint gives after `words`.
fn hinted(outcome: &Outcome, words: &str) -> String {
    let text = outcome.says(words).text().split_whitespace().collect::<Vec<_>>().join(" ");
    text.split_once(words).unwrap().1.split('`').nth(1).unwrap().to_owned()
}

#[test]
fn after_a_prompt_edit_the_hinted_command_leaves_no_dead_entry() {
    let server = forecaster();
    let sandbox = recorded(&server, 3);
    let lines = sandbox.read(FILE).lines().count();
    let config = sandbox.read("evalkit.toml");
    sandbox.write("evalkit.toml", format!("system_file = 'system.txt'\n{config}"));
    for prompt in ["Be brief.", "Be kind."] {
        sandbox.write("system.txt", prompt);
        let missed = sandbox.suite(ROWS);
        sandbox.suite(&hinted(missed.never_says("--record"), "old answers with")).exits(0);
        sandbox.suite(ROWS).exits(0);
    }
    let recording = sandbox.read(FILE);
    assert!(!recording.contains("Be brief.") && recording.lines().count() == lines + 1);
    assert_eq!(server.requests().len(), 9, "no other test was paid for");
}

#[test]
fn a_row_that_took_another_s_place_is_told_from_one_that_was_added() {
    let server = forecaster();
    let sandbox = recorded(&server, 2);
    let rows = sandbox.read("rows.jsonl");
    append(&sandbox, "rows.jsonl", &rows.lines().next().unwrap().replace("r1", "extra"));
    let added = sandbox.suite(ROWS);
    assert_eq!(hinted(added.never_says("--rerecord"), "record it with"), "--record --model mock:m");

    sandbox.write("rows.jsonl", rows.replace("r1", "edited"));
    sandbox.suite(&hinted(&sandbox.suite(ROWS), "was edited or removed")).exits(0);
    assert!(!sandbox.read(FILE).contains("\"r1\""));
}

#[test]
fn after_a_rename_the_miss_points_at_the_recording_that_was_left_behind() {
    let server = forecaster();
    let sandbox = recorded(&server, 2);
    let recording = sandbox.read(FILE);
    std::fs::remove_file(sandbox.path(FILE)).unwrap();
    // It has the same requests, but its test is still there.
    let of_another = "tests/recordings/mock+m/datasets.rows.jsonl";
    sandbox.write(of_another, recording.replace("running::rows", "datasets::rows"));
    sandbox.suite(ROWS).exits(101).never_says("left behind");

    let old = "tests/recordings/mock+m/running.old.jsonl";
    sandbox.write(old, recording.replace("running::rows", "running::old"));
    for flags in ["", "--model mock:m --replay"] {
        let outcome = sandbox.suite(&format!("{ROWS} {flags}"));
        outcome.exits(101).says(&format!("left behind: rename {old} to running.rows.jsonl"));
    }
    std::fs::rename(sandbox.path(old), sandbox.path(FILE)).unwrap();
    sandbox.suite(ROWS).exits(0);
    assert_eq!(server.requests().len(), 2);
}

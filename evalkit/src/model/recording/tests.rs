use std::fs;

use evalkit_providers::{Message, Response, ToolSpec};
use serde_json::json;
use tempfile::TempDir;

use super::*;

const MODEL: &str = "mock:scripted";

fn request(prompt: &str) -> Request {
    let mut request = Request::new([Message::user(prompt)]);
    request.system = Some("Be brief.".into());
    request.tools = vec![ToolSpec::new("weather", "Gets it.", json!({"type": "object"}))];
    request
}

fn open(root: &TempDir, access: Access) -> Recording {
    Recording::open(root.path(), MODEL, "suite::test", access).unwrap()
}

fn save(recording: &Recording, row: &str, request: Request, answer: &str) {
    let call = Call {
        row: Some(row.into()),
        repeat: 0,
        purpose: Purpose::Agent,
        model: None,
        answered_by: None,
        request: (&request).into(),
        response: Response::text(answer),
        latency_ms: None,
    };
    recording.save(&Take { row: Some(row), repeat: 0, calls: &[(call, request)] }).unwrap();
}

fn recorded(rows: &[&str]) -> TempDir {
    let root = TempDir::new().unwrap();
    let recording = open(&root, Access::Extend);
    rows.iter().for_each(|row| save(&recording, row, request(row), "old"));
    recording.finish(false).unwrap();
    root
}

fn file(root: &TempDir) -> PathBuf {
    layout::path(root.path(), MODEL, "suite::test")
}

fn answers(root: &TempDir, row: &str) -> Vec<String> {
    let calls = open(root, Access::Read).calls(Some(row), 0).unwrap();
    calls.into_iter().map(|call| call.response.text).collect()
}

#[test]
fn the_file_does_not_depend_on_the_order_in_which_trials_ended() {
    let [one, two] = [recorded(&["a", "b", "c"]), recorded(&["c", "a", "b"])];
    let text = fs::read_to_string(file(&one)).unwrap();
    assert_eq!(text, fs::read_to_string(file(&two)).unwrap());
    assert_eq!(text.lines().count(), 1 + 2 + 3, "a header, two parts and three calls");
    assert_eq!(recorded_models(one.path(), "suite::test").unwrap(), [MODEL]);
}

#[test]
fn a_killed_run_s_calls_are_taken_up_by_the_next() {
    let root = recorded(&["a"]);
    let killed = open(&root, Access::Extend);
    save(&killed, "b", request("b"), "paid for");
    drop(killed);
    assert!(answers(&root, "b").is_empty());
    open(&root, Access::Extend);
    assert_eq!(answers(&root, "b"), ["paid for"]);
    assert_eq!(fs::read_dir(file(&root).parent().unwrap()).unwrap().count(), 1);
}

#[test]
fn two_runs_that_record_at_once_keep_each_other_s_calls() {
    let root = recorded(&["a"]);
    let [one, two] = [(); 2].map(|()| open(&root, Access::Extend));
    save(&one, "b", request("b"), "one");
    save(&two, "c", request("c"), "two");
    one.finish(false).unwrap();
    assert_eq!(two.calls(Some("a"), 0).unwrap().len(), 1);
    two.finish(false).unwrap();
    assert_eq!(["a", "b", "c"].map(|row| answers(&root, row)), [["old"], ["one"], ["two"]]);
}

#[test]
fn replacing_some_trials_keeps_the_others_unless_asked() {
    let root = recorded(&["a", "b"]);
    for (drop_others, left) in [(false, 1), (true, 0)] {
        let recording = open(&root, Access::Replace);
        save(&recording, "a", request("a"), "new");
        recording.finish(drop_others).unwrap();
        assert_eq!(answers(&root, "a"), ["new"]);
        assert_eq!(answers(&root, "b").len(), left);
    }
}

#[test]
fn a_checkout_with_windows_line_ends_reads_the_same() {
    let root = recorded(&["a", "b"]);
    let text = fs::read_to_string(file(&root)).unwrap().replace('\n', "\r\n");
    fs::write(file(&root), format!("\u{feff}{text}\r\n")).unwrap();
    assert_eq!(answers(&root, "b"), ["old"]);
}

#[test]
fn damage_is_named_by_line_and_a_newer_version_by_number() {
    let root = recorded(&["a"]);
    let text = fs::read_to_string(file(&root)).unwrap();
    let error = |access| Recording::open(root.path(), MODEL, "suite::test", access).err();

    fs::write(file(&root), format!("{text}<<<<<<< HEAD\n")).unwrap();
    let damaged = error(Access::Read).unwrap().to_string();
    assert!(damaged.contains("suite.test.jsonl:5: the recording is damaged: it holds a merge"));
    assert!(error(Access::Replace).is_none());

    fs::write(file(&root), text.replace("\"version\":1", "\"version\":2")).unwrap();
    assert!(error(Access::Replace).unwrap().to_string().contains("format version 2"));
}

#[test]
fn a_miss_says_what_changed() {
    let root = recorded(&["a"]);
    let recording = open(&root, Access::Read);
    let calls = recording.calls(Some("a"), 0).unwrap();
    let after = |edit: fn(&mut Request)| {
        let mut request = request("a");
        edit(&mut request);
        recording.what_changed(&[&calls[0]], &request)
    };
    assert_eq!(
        after(|request| request.messages = vec![Message::user("z")]),
        r#"the prompt was "a", and is now "z""#
    );
    assert_eq!(
        after(|request| request.system = None),
        r#"the system prompt was "Be brief.", and is now not set"#
    );
    assert_eq!(
        after(|request| request.settings.temperature = Some(0.5)),
        "`temperature` was not set, and is now 0.5"
    );
    assert_eq!(after(|request| request.tools.clear()), "tool `weather` was removed");
    assert_eq!(
        after(|request| request.tools[0] = ToolSpec::new("weather", "New.", json!({}))),
        r#"in tool `weather`, `description` was "Gets it.", and is now "New.""#
    );
}

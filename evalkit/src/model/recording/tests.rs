use std::fs;
use std::sync::Arc;

use evalkit_providers::{Message, Request, Response, ToolCall, ToolSpec};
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

fn open(root: &TempDir, access: Access) -> Arc<Recording> {
    Arc::new(Recording::open(root.path(), MODEL, ("suite::test", None), access).unwrap())
}

fn trial(recording: &Arc<Recording>, row: &str) -> TrialCalls {
    TrialCalls::new(Arc::clone(recording), Some(row), 0, false)
}

fn call(request: &Request, response: Response) -> Arc<RecordedCall> {
    let (request, response) = (StoredRequest::new(request, &[]), Arc::new(response));
    let purpose = Purpose::Agent;
    Arc::new(RecordedCall {
        purpose,
        model: None,
        answered_by: None,
        extra_body: None,
        is_abandoned: false,
        overflow: None,
        branches: false,
        turn: None,
        request,
        response,
        latency_ms: None,
    })
}

fn save(recording: &Arc<Recording>, row: &str, request: Request, answer: &str) {
    let (mut trial, call) = (trial(recording, row), call(&request, Response::text(answer)));
    trial.add_parts(&request).unwrap();
    match recording.access {
        Access::Replace => trial
            .replace(RecordedTrial { calls: vec![call], now_ms: None, ..Default::default() })
            .unwrap(),
        _ => trial.append(&call).unwrap(),
    }
}

fn calls(recording: &Recording, row: &str) -> Vec<Arc<RecordedCall>> {
    lock(&recording.index)
        .trial(&format::TrialKey { row: Some(row.into()), repeat: 0 })
        .unwrap()
        .calls
}

fn recorded(rows: &[&str]) -> TempDir {
    let root = TempDir::new().unwrap();
    let recording = open(&root, Access::Extend);
    rows.iter().for_each(|row| save(&recording, row, request(row), "old"));
    recording.finish(&Reach::Selected).unwrap();
    root
}

fn file(root: &TempDir) -> PathBuf {
    layout::path(root.path(), MODEL, ("suite::test", None))
}

fn answers(root: &TempDir, row: &str) -> Vec<String> {
    calls(&open(root, Access::Read), row).iter().map(|call| call.response.text.clone()).collect()
}

#[test]
fn the_file_does_not_depend_on_the_order_in_which_trials_ended() {
    let [one, two] = [recorded(&["a", "b", "c"]), recorded(&["c", "a", "b"])];
    let text = fs::read_to_string(file(&one)).unwrap();
    assert_eq!(text, fs::read_to_string(file(&two)).unwrap());
    assert_eq!(text.lines().count(), 1 + 2 + 3, "a header, two parts and three calls");
    assert_eq!(listed(one.path(), ("suite::test", None), &[]).unwrap()[0].model, MODEL);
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
    one.finish(&Reach::Selected).unwrap();
    assert_eq!(calls(&two, "a").len(), 1);
    two.finish(&Reach::Selected).unwrap();
    assert_eq!(["a", "b", "c"].map(|row| answers(&root, row)), [["old"], ["one"], ["two"]]);
}

#[test]
fn replacing_some_trials_keeps_the_others_unless_asked() {
    let root = recorded(&["a", "b"]);
    for (reach, left) in [(Reach::Selected, 1), (Reach::Everything, 0)] {
        let recording = open(&root, Access::Replace);
        save(&recording, "a", request("a"), "new");
        recording.finish(&reach).unwrap();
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
    let error = |access| Recording::open(root.path(), MODEL, ("suite::test", None), access).err();

    fs::write(file(&root), format!("{text}<<<<<<< HEAD\n")).unwrap();
    let damaged = error(Access::Read).unwrap().to_string();
    assert!(damaged.contains("suite.test.jsonl:5: the recording is damaged: it holds a merge"));
    assert!(error(Access::Replace).is_none());

    fs::write(file(&root), text.replace("\"version\":3", "\"version\":4")).unwrap();
    assert!(error(Access::Replace).unwrap().to_string().contains("format version 4"));
}

#[test]
fn a_miss_says_what_changed() {
    let root = recorded(&["a"]);
    let recording = open(&root, Access::Read);
    let calls = calls(&recording, "a");
    let after = |edit: fn(&mut Request)| {
        let mut request = request("a");
        edit(&mut request);
        trial(&recording, "a").what_changed(
            &[&calls[0]],
            (&request, &StoredRequest::new(&request, &[])),
            &Masks::default(),
        )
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

/// Records `turns` calls, each with the history that `edit` makes of the last one and its reply.
fn record_loop(turns: usize, mut edit: impl FnMut(usize, &mut Vec<Message>)) -> String {
    let (root, mut request, mut sent) = (TempDir::new().unwrap(), request("go"), Vec::new());
    let recording = open(&root, Access::Extend);
    let mut trial = trial(&recording, "a");
    for turn in 0..turns {
        let asked = ToolCall::new("weather", json!({"city": format!("city {turn};")}));
        let call = call(&request, Response::calls([asked]));
        trial.append(&call).unwrap();
        request.messages.push(call.response.to_message());
        edit(turn, &mut request.messages);
        sent.push(call.request.clone());
    }
    recording.finish(&Reach::Selected).unwrap();
    let read = calls(&open(&root, Access::Read), "a");
    assert_eq!(Vec::from_iter(read.iter().map(|call| call.request.clone())), sent);
    fs::read_to_string(file(&root)).unwrap()
}

#[test]
fn each_message_is_stored_once_however_the_history_is_kept() {
    let said = |turn: usize| Message::user(format!("said {turn};"));
    let growing = record_loop(50, |turn, history| history.push(said(turn)));
    let window = record_loop(50, |turn, history| {
        history.push(said(turn));
        history.drain(1..history.len().saturating_sub(6).max(1));
    });
    for text in [growing, window] {
        for turn in 0..49 {
            assert_eq!(text.matches(&format!("said {turn};")).count(), 1);
            assert_eq!(text.matches(&format!("city {turn};")).count(), 1);
        }
    }
    let same = |turns| record_loop(turns, |_, history| history.push(Message::user("again"))).len();
    assert!(same(200) < same(100) * 21 / 10, "twice the turns take twice the room");
}

#[test]
fn any_edits_of_a_history_read_back() {
    for seed in 0..40 {
        let mut random = fastrand::Rng::with_seed(seed);
        record_loop(20, |_, history| {
            for _ in 0..random.usize(..4) {
                let (at, other) = (random.usize(..history.len()), random.usize(..history.len()));
                match random.u8(..4) {
                    0 if history.len() > 1 => drop(history.remove(at)),
                    1 => history.swap(at, other),
                    2 => history.insert(at, history[other].clone()),
                    _ => history.push(Message::user(random.u8(..3).to_string())),
                }
            }
        });
    }
}

#[test]
fn a_forgotten_call_goes_and_those_that_built_on_it_stay_whole() {
    let root = TempDir::new().unwrap();
    let recording = open(&root, Access::Extend);
    let (mut trial, mut longer) = (trial(&recording, "a"), request("a"));
    longer.messages.push(Message::user("more"));
    let [bad, good] = [(request("a"), "bad"), (longer, "good")]
        .map(|(request, answer)| call(&request, Response::text(answer)));
    trial
        .append(&bad)
        .and_then(|()| trial.append(&good))
        .and_then(|()| trial.forget(&bad))
        .unwrap();
    recording.finish(&Reach::Selected).unwrap();
    let read = calls(&open(&root, Access::Read), "a");
    assert_eq!(Vec::from_iter(read.iter().map(|call| &call.request)), [&good.request]);
}

#[test]
fn runs_wait_for_each_other_only_where_they_record_the_same_trials() {
    let root = TempDir::new().unwrap();
    let claim = |test: &str, model: &str, shard| {
        let intent = Intent { tests: vec![test.into()], models: vec![model.into()], shard };
        Claim::try_new(root.path(), &intent).unwrap()
    };
    let first = claim("a", "m", Some((1, 2))).unwrap();
    assert!(
        [None, Some((1, 2)), Some((2, 3))].iter().all(|shard| claim("a", "m", *shard).is_none())
    );
    assert!(claim("a", "m", Some((2, 2))).is_some());
    assert!(claim("b", "m", None).is_some() && claim("a", "n", None).is_some());
    drop(first);
    assert!(claim("a", "m", None).is_some());
}

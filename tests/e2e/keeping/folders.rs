//! A recording that names its working folder replays in another. Every reply is scripted.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Answer, Outcome, Sandbox, Server};

const AGENT: &str = env!("CARGO_BIN_EXE_fixture-agent");
const RECORD: &str = "--model mock:m --record";
const RECORDING: &str = "tests/recordings/mock+m/rows.jsonl";

/// It asks for two files in the folder that its system prompt names, one after the other.
fn model() -> Server {
    Server::start(|_, body| {
        let messages = body["messages"].as_array().unwrap();
        let folder = messages[0]["content"].as_str().unwrap().trim_start_matches("Work in ");
        match messages.iter().filter(|message| message["role"] == "tool").count() {
            2 => Answer::text("Both are there."),
            file => Answer::call("get_weather", json!({"location": format!("{folder}/{file}")})),
        }
    })
}

fn folder(sandbox: &Sandbox) -> String {
    sandbox.path("").canonicalize().unwrap().to_str().unwrap().to_owned()
}

/// A copy of one project. Its row expects the calls to name this copy's folder.
fn checkout(server: &Server, prompt: &str) -> Sandbox {
    let sandbox = Sandbox::with_server(server);
    let here = folder(&sandbox);
    let call =
        |file| json!({"name": "get_weather", "arguments": {"location": format!("{here}/{file}")}});
    let prompt = prompt.replace("{folder}", &here);
    let row = json!({"id": "r", "prompt": prompt, "expected": [call(0), call(1)]});
    sandbox.write("rows.jsonl", row.to_string());
    sandbox
}

fn run(sandbox: &Sandbox, flags: &str, works_in: &str) -> Outcome {
    let mut command = sandbox.cli_command(&format!("run rows.jsonl {flags} -- {AGENT}"));
    command.env("SYSTEM", format!("Work in {works_in}"));
    Outcome::of(command.env("RESULT", json!({"found_in": works_in}).to_string()))
}

/// Records in one checkout, and gives another that has the recording.
fn recorded_elsewhere(server: &Server, prompt: &str) -> Sandbox {
    let (laptop, ci) = (checkout(server, prompt), checkout(server, prompt));
    run(&laptop, RECORD, &folder(&laptop)).exits(0);
    ci.write(RECORDING, laptop.read(RECORDING));
    ci
}

#[test]
fn recorded_calls_name_the_new_folder_whether_or_not_their_tools_run() {
    let server = model();
    let ci = recorded_elsewhere(&server, "Oslo");
    for flags in ["", "--safe-tools all", RECORD] {
        run(&ci, flags, &folder(&ci)).exits(0);
    }
    assert_eq!(server.requests().len(), 3);
}

#[test]
fn recording_again_in_another_folder_changes_nothing() {
    let ci = recorded_elsewhere(&model(), "Oslo");
    let before = ci.read(RECORDING);
    run(&ci, "--model mock:m --rerecord", &folder(&ci)).exits(0);
    assert_eq!(ci.read(RECORDING), before);
}

#[test]
fn another_path_than_the_working_folder_is_a_miss() {
    let ci = recorded_elsewhere(&model(), "Oslo");
    for end in ["/src", "-old"] {
        run(&ci, "", &format!("{}{end}", folder(&ci))).exits(101).says("the system prompt was");
    }
}

#[test]
fn a_row_that_now_names_the_new_folder_is_a_miss() {
    let ci = recorded_elsewhere(&model(), "Look in {folder}");
    run(&ci, "", &folder(&ci)).exits(101).says("no mask covers a row's own words");
}

#[test]
fn a_recording_that_notes_no_folder_still_replays_in_its_own() {
    let laptop = checkout(&model(), "Oslo");
    let here = folder(&laptop);
    run(&laptop, RECORD, &here).exits(0);
    let (new, note) = (laptop.read(RECORDING), format!(",\"folder\":{}", Value::from(&*here)));
    assert_eq!(new.matches(&note).count(), 3);
    fs::write(laptop.path(RECORDING), new.replace(&note, "")).unwrap();
    for flags in ["", "--safe-tools all"] {
        run(&laptop, flags, &here).exits(0);
    }
}

#[cfg(feature = "mcp")]
#[test]
fn a_server_s_result_is_found_for_a_call_that_names_the_new_folder() {
    const SERVER: &str = r#"
answer() { printf '{"jsonrpc":"2.0","id":%s,%s}\n' "$id" "$1"; }
while read -r line; do
  id=${line#*\"id\":}; id=${id%%,*}
  case $line in
    *'"notifications/'*) ;;
    *'"initialize"'*) answer '"result":{"protocolVersion":"2025-06-18","capabilities":{},"serverInfo":{"name":"s","version":"1"}}';;
    *tools/list*) answer '"result":{"tools":[{"name":"get-sum","description":"'"$(pwd -P)"'","inputSchema":{"type":"object"}}]}';;
    *tools/call*) touch called; answer '"result":{"content":[{"type":"text","text":"is 5"}]}';;
    *) answer '"error":{"code":-32601,"message":"no such method"}';;
  esac
done"#;
    let model = Server::start(|last, body| match last {
        "is 5" => Answer::text(last),
        _ => Answer::call("get-sum", json!({"in": body["tools"][0]["function"]["description"]})),
    });
    let [laptop, ci] = [(); 2].map(|()| Sandbox::with_server(&model));
    let test = "agents::mcp::in_an_option --repeats 1";
    laptop.write("server.sh", SERVER);
    laptop.suite(&format!("{test} {RECORD}")).exits(0);

    let recording = "tests/recordings/mock+m/agents.mcp.in_an_option.jsonl";
    ci.write(recording, laptop.read(recording));
    ci.write("server.sh", SERVER);
    ci.suite(&format!("{test} --safe-tools none")).exits(0);
    assert!(!ci.path("called").exists());
}

#[test]
fn a_folder_that_only_a_skipped_tool_named_moves_too() {
    let server = Server::start(|last, body| match body["messages"].as_array().unwrap().len() {
        1 | 2 => Answer::call("get_weather", json!({"location": "Oslo"})),
        3 | 4 => Answer::call("get_weather", json!({"location": last})),
        _ => Answer::text("Done."),
    });
    let run_in = |sandbox: &Sandbox, flags: &str| {
        let call = |place: &str| json!({"name": "get_weather", "arguments": {"location": place}});
        let expected = [call("Oslo"), call(&folder(sandbox))];
        sandbox.write(
            "rows.jsonl",
            json!({"id": "r", "prompt": "Oslo", "expected": expected}).to_string(),
        );
        let mut command = sandbox.cli_command(&format!("run rows.jsonl {flags} -- {AGENT}"));
        Outcome::of(command.env("RESULT", folder(sandbox))).exits(0);
    };
    let (laptop, ci) = (Sandbox::with_server(&server), Sandbox::with_server(&server));
    run_in(&laptop, RECORD);
    ci.write(RECORDING, laptop.read(RECORDING));
    run_in(&ci, "");
}

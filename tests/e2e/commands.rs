//! The `evalkit` command, on runs that real test processes stored.

mod exports;
mod init;
mod merge;
mod runs;

use std::fs;
use std::path::PathBuf;

use serde_json::json;

use crate::support::{Answer, Outcome, Sandbox, Server};

/// What the model says when it is not asked about the weather.
const HOSTILE: &str = "=cmd|'/c calc'!A1 \x1b[2J\u{9b}\u{202e}\0 ]]></failure> & ```\n# @everyone";

/// A package with 20 cases, `c0` to `c19`, of which the first 5 are in the slice `rare`. The model
/// `mock:wrong-N` names the wrong city in the first N.
fn package() -> (Sandbox, Server) {
    let server = Server::start(|prompt, body| {
        let wrong = body["model"].as_str().unwrap().trim_start_matches("wrong-");
        match prompt.strip_prefix("Weather in town ") {
            Some(town) if town.parse::<u32>().unwrap() < wrong.parse().unwrap() => {
                Answer::call("weather", json!({"city": "Atlantis"}))
            }
            Some(town) => Answer::call("weather", json!({"city": format!("town {town}")})),
            None if prompt == "Weather in Oslo?" => {
                Answer::call("weather", json!({"city": "Oslo"}))
            }
            None if prompt.contains("foggy") => Answer::text("Take a lamp."),
            None => Answer::text(HOSTILE),
        }
    });
    let sandbox = Sandbox::with_server(&server);
    write_cases(&sandbox, 20);
    (sandbox, server)
}

fn write_cases(sandbox: &Sandbox, count: u32) {
    let row = |n| {
        let expected = json!([{"name": "weather", "arguments": {"city": format!("town {n}")}}]);
        let (id, prompt) = (format!("c{n}"), format!("Weather in town {n}"));
        let kind = if n < 5 { "rare" } else { "common" };
        format!("{}\n", json!({"id": id, "prompt": prompt, "kind": kind, "expected": expected}))
    };
    sandbox.write("cases.jsonl", (0..count).map(row).collect::<String>());
}

/// Runs `routing` against a model that gets `wrong` cases wrong, and gives the run's id.
fn route(sandbox: &Sandbox, wrong: u32, flags: &str) -> String {
    sandbox.suite(&format!("commands::stored::routing --model mock:wrong-{wrong} {flags}"));
    latest_id(sandbox)
}

fn latest_id(sandbox: &Sandbox) -> String {
    sandbox.runs().last().unwrap().file_name().unwrap().to_str().unwrap().to_owned()
}

fn file_of(sandbox: &Sandbox, id: &str) -> PathBuf {
    sandbox.path(&format!(".evalkit/runs/{id}/000001.jsonl"))
}

fn edit(sandbox: &Sandbox, id: &str, change: impl FnOnce(String) -> String) {
    let path = file_of(sandbox, id);
    fs::write(&path, change(fs::read_to_string(&path).unwrap())).unwrap();
}

/// Asserts that standard output fits 80 columns, apart from commands to paste, and is plain text.
#[track_caller]
fn assert_readable(outcome: &Outcome) {
    for line in outcome.stdout.lines() {
        let is_command = line.starts_with("rerun: ") || line.starts_with("one case: ");
        assert!(line.chars().count() <= 80 || is_command, "too wide: {line}");
        assert!(!line.contains(|c: char| c.is_control() || c == '\u{202e}'), "not text: {line:?}");
    }
}

#[test]
fn completions_know_the_flags_of_run() {
    let sandbox = Sandbox::new();
    for shell in ["bash", "zsh", "fish"] {
        sandbox.cli(&format!("completions {shell}")).exits(0).says("safe-tools").says("history");
    }
    sandbox.cli("completions cmd").exits(2).says("powershell");
}

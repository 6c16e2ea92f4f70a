//! The harness: flags, faults, recordings and runs that are cut short.

mod agent_sequences;
mod answers;
mod budget;
mod encodings;
mod faults;
mod libtest;
mod recordings;
mod resources;
mod resuming;
mod sequences;
mod verdicts;

use serde_json::json;

use crate::support::{Answer, Sandbox, Server};

/// Runs `running::rows` alone.
const ROWS: &str = "running::rows --exact";

/// A server that asks for the weather in whatever place the prompt names.
fn forecaster() -> Server {
    Server::start(|place, _| forecast(place))
}

fn forecast(place: &str) -> Answer {
    Answer::call("get_weather", json!({"location": place}))
}

/// A package whose `rows.jsonl` has the rows `r1` to `rN`, each of which the forecaster gets right.
fn with_rows(server: &Server, count: usize) -> Sandbox {
    let sandbox = Sandbox::with_server(server);
    let row = |number| {
        let place = format!("place {number}");
        let expected = json!([{"name": "get_weather", "arguments": {"location": place}}]);
        format!("{}\n", json!({"id": format!("r{number}"), "prompt": place, "expected": expected}))
    };
    sandbox.write("rows.jsonl", (1..=count).map(row).collect::<String>());
    sandbox
}

fn append(sandbox: &Sandbox, file: &str, text: &str) {
    sandbox.write(file, sandbox.read(file) + text);
}

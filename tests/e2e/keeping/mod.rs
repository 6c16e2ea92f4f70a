//! Recordings, baselines and datasets are not lost, mixed up or passed when they are stale.
//!
//! Every answer here comes from a scripted model.

mod baselines;
mod folders;
mod matching;
mod namesakes;
mod outputs;
mod recording_again;
mod shards;

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use crate::support::{Answer, Outcome, Sandbox, Server};

const AGENT: &str = env!("CARGO_BIN_EXE_fixture-agent");
const RECORD: &str = "--model mock:m --record";
const RECORDING: &str = "tests/recordings/mock+m/rows.jsonl";

/// It asks for the weather in the place that the user names, and then repeats the result. As with a
/// real provider, each answer has new ids, times and usage.
fn model() -> Server {
    let count = AtomicUsize::new(0);
    Server::start(move |last, body| {
        let number = count.fetch_add(1, Ordering::Relaxed);
        let mut answer = match body["messages"].as_array().unwrap().last().unwrap()["role"].as_str()
        {
            Some("tool") => Answer::text(last),
            _ => Answer::call("get_weather", json!({"location": last})),
        };
        if let Some(id) = answer.body.pointer_mut("/choices/0/message/tool_calls/0/id") {
            *id = format!("call_{number}").into();
        }
        answer.body["id"] = format!("chat-{number}").into();
        answer.body["created"] = number.into();
        answer.body["usage"]["completion_tokens"] = (10 + number).into();
        answer
    })
}

fn row(number: usize, prompt: &str) -> Value {
    json!({"id": format!("r{number}"), "prompt": prompt, "expected": [{"name": "get_weather"}]})
}

fn lines(rows: impl IntoIterator<Item = Value>) -> String {
    rows.into_iter().map(|row| format!("{row}\n")).collect()
}

fn places(count: usize) -> String {
    lines((1..=count).map(|number| row(number, &format!("place {number}"))))
}

fn package(server: &Server, rows: usize) -> Sandbox {
    let sandbox = Sandbox::with_server(server);
    sandbox.write("rows.jsonl", places(rows));
    sandbox.write("tools.json", json!([tool("get_weather", ["location"])]).to_string());
    sandbox
}

fn tool<const N: usize>(name: &str, required: [&str; N]) -> Value {
    let properties = json!({"location": {"type": "string"}, "unit": {"type": "string"}});
    let schema = json!({"type": "object", "properties": properties, "required": &required[..]});
    json!({"name": name, "description": "Gets it.", "parameters": schema})
}

/// Evaluates the model alone on `rows.jsonl`.
fn alone(sandbox: &Sandbox, flags: &str) -> Outcome {
    sandbox.cli(&format!("run rows.jsonl --tools tools.json {flags}"))
}

/// Evaluates the weather agent on `rows.jsonl`.
fn agent(sandbox: &Sandbox, flags: &str, variables: &[(&str, &str)]) -> Outcome {
    let mut command = sandbox.cli_command(&format!("run rows.jsonl {flags} -- {AGENT}"));
    Outcome::of(command.envs(variables.iter().copied()))
}

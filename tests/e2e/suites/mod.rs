//! `evalkit run` as a whole gate: services, suites, conversations, checks and MCP servers. The
//! model is scripted.

mod audits;
mod checks;
mod conversations;
mod file;
mod late_requests;
mod mcp;
mod services;
mod wording;

use serde_json::{Value, json};

use crate::support::{Answer, Outcome, Sandbox, Server};

const SERVICE: &str = env!("CARGO_BIN_EXE_fixture-service");

/// It looks up the last word of anything about the weather. The model `j` is a judge.
fn model() -> Server {
    Server::start(|last, body| match last.split_whitespace().last() {
        _ if body["model"] == "j" => {
            let verdict = if body.to_string().contains("Is polite") { "pass" } else { "fail" };
            Answer::text(&json!({"reason": "So it seems.", "verdict": verdict}).to_string())
        }
        _ if last.starts_with("foggy") => Answer::text("It is foggy."),
        _ if last == "Write a motto." => Answer::text(&format!("Motto {}", fastrand::u32(..))),
        Some(place) if last.contains("eather") => {
            Answer::call("get_weather", json!({"location": place}))
        }
        _ => Answer::text("Which city?"),
    })
}

/// A project whose suite `weather` has `rows`. `keys` are further keys of that suite.
fn project(model: &Server, keys: &str, rows: &[Value]) -> Sandbox {
    let sandbox = Sandbox::with_server(model);
    let tables = format!(
        "[agent]\ncommand = [{SERVICE:?}]\nurl = \"http://127.0.0.1:{{port}}/chat\"\n\
         reply = \"/said\"\nlinger = \"20ms\"\n[suites.weather]\ndataset = \"rows.jsonl\"\n{keys}\n"
    );
    sandbox.write("evalkit.toml", sandbox.read("evalkit.toml") + &tables);
    write_rows(&sandbox, rows);
    sandbox
}

fn write_rows(sandbox: &Sandbox, rows: &[Value]) {
    sandbox.write("rows.jsonl", rows.iter().map(|row| format!("{row}\n")).collect::<String>());
}

/// A row that the scripted model gets right. `mood` may make the service misbehave.
fn row(place: &str, mood: &str) -> Value {
    json!({
        "id": place,
        "prompt": format!("{mood} Weather in {place}").trim(),
        "expected": [{"name": "get_weather", "arguments": {"location": place}}],
    })
}

fn with(mut row: Value, name: &str, value: Value) -> Value {
    row[name] = value;
    row
}

fn run_with(sandbox: &Sandbox, args: &str, variable: (&str, &str)) -> Outcome {
    Outcome::of(sandbox.cli_command(args).env(variable.0, variable.1))
}

/// The latest run's trial of the row `id`.
fn trial(sandbox: &Sandbox, id: &str) -> Value {
    sandbox.trials().into_iter().find(|trial| trial["row"] == id).unwrap()
}

fn lines(sandbox: &Sandbox, file: &str) -> Vec<String> {
    let text = std::fs::read_to_string(sandbox.path(file)).unwrap_or_default();
    text.lines().map(str::to_owned).collect()
}

/// What the service was sent.
fn requests(sandbox: &Sandbox) -> Vec<Value> {
    lines(sandbox, "requests.log").iter().map(|line| line.parse().unwrap()).collect()
}

//! `answer_tools`, `allow_unanswered` and `tool_error` as keys, options, flags and variables.

use crate::support::{Answer, Outcome, Sandbox, Server};

const RUN: &str = "run rows.jsonl --tools tools.json --model mock:m";

/// A package with one row, which fails since the model calls nothing.
fn with_a_failing_row(server: &Server) -> Sandbox {
    let sandbox = Sandbox::with_server(server);
    sandbox.write("tools.json", r#"[{"name": "refund", "parameters": {"type": "object"}}]"#);
    sandbox.write("rows.jsonl", r#"{"prompt": "Pay.", "expected": [{"name": "refund"}]}"#);
    sandbox
}

fn set_key(sandbox: &Sandbox, line: &str) {
    sandbox.write("evalkit.toml", format!("{line}\n{}", sandbox.read("evalkit.toml")));
}

#[test]
fn the_rerun_command_repeats_the_flags_and_the_variables() {
    let server = Server::start(|_, _| Answer::text("No."));
    let sandbox = with_a_failing_row(&server);
    let mut command = sandbox.cli_command(&format!("{RUN} --answer-tools a,b --tool-error NOPE"));
    Outcome::of(command.env("EVALKIT_ALLOW_UNANSWERED", "1"))
        .exits(101)
        .says("--answer-tools a --answer-tools b --allow-unanswered --tool-error NOPE");
    sandbox.cli(&format!("{RUN} --answer-tools ,")).exits(101).says("--answer-tools ''");
}

#[test]
fn a_run_resumes_only_under_the_same_rules_wherever_they_were_set() {
    let server = Server::start(|_, _| Answer::text("No."));
    for (flag, key) in [
        ("--answer-tools=", "answer_tools = []"),
        ("--allow-unanswered", "allow_unanswered = true"),
        ("--tool-error NOPE", "tool_error = ['NOPE']"),
    ] {
        let sandbox = with_a_failing_row(&server);
        sandbox.cli(&format!("{RUN} {flag}")).exits(101);
        sandbox.cli(&format!("{RUN} --resume")).exits(2).says("the settings");
        set_key(&sandbox, key);
        sandbox.cli(&format!("{RUN} --resume")).exits(2).says("it has finished");
    }
}

#[test]
fn a_mistake_in_a_setting_is_refused_before_any_request() {
    let server = Server::start(|_, _| Answer::text("No."));
    let sandbox = with_a_failing_row(&server);
    sandbox.cli(&format!("{RUN} --answer-tools *")).exits(2).says("every call for the reply");
    sandbox.cli(&format!("{RUN} --answer-tools a*b")).exits(2).says("not at its end");
    set_key(&sandbox, "tool_error = ['(']");
    sandbox.cli(RUN).exits(2).says("evalkit.toml:1").says("not a regular expression");
    assert_eq!(server.requests().len(), 0);
}

//! `evalkit run --mcp`.

use super::*;

/// A scripted server with three tools. A call of any would leave the file `called`.
const SERVER: &str = r#"
. ./lib/setup.sh
if [ -e lacks-its-key ]; then exit 1; fi
answer() { printf '{"jsonrpc":"2.0","id":%s,%s}\n' "$id" "$1"; }
tool() { printf '{"name":"%s","description":"%s","inputSchema":{"type":"object","properties":{"location":{}}}}' "$1" "$2"; }
while read -r line; do
  id=${line#*\"id\":}; id=${id%%,*}
  case $line in
    *'"notifications/'*) ;;
    *'"initialize"'*) answer '"result":{"protocolVersion":"2025-06-18","capabilities":{},"serverInfo":{"name":"s","version":"1"}}';;
    *tools/list*) answer "\"result\":{\"tools\":[$(tool get_weather Now),$(tool get_forecast Soon),$(tool get_tides Sea)]}";;
    *tools/call*) touch called;;
    *) answer '"error":{"code":-32601,"message":"no such method"}';;
  esac
done"#;

#[test]
fn an_author_learns_what_is_confused_and_uncovered_and_an_edit_misses() {
    let sandbox = Sandbox::with_server(&model());
    sandbox.write("server.sh", SERVER);
    sandbox.write("lib/setup.sh", "true");
    write_rows(
        &sandbox,
        &[row("Oslo", ""), with(row("Rome", ""), "expected", json!([{"name": "get_forecast"}]))],
    );
    let run = |flags| {
        let mut command =
            sandbox.cli_command(&format!("run rows.jsonl --gate selection>=0.5 {flags}"));
        Outcome::of(command.args(["--mcp", "sh server.sh"]))
    };
    for flags in ["--model mock:m --record", ""] {
        let outcome = run(flags);
        outcome
            .exits(0)
            .says("get_weather in place of get_forecast")
            .says("never expected: get_tides");
    }
    assert!(!sandbox.path("called").exists());

    sandbox.write("server.sh", SERVER.replace("Soon", "Tomorrow"));
    run("").exits(101).says("get_forecast");
    sandbox.write("server.sh", SERVER.replace("*tools/list*", "*never*"));
    run("").exits(2).says("did not list its tools");
    sandbox.write("server.sh", "exit 1");
    run("").exits(2).says("`server.sh` has been edited since the server's tools were recorded");
    sandbox.write("server.sh", SERVER);
    sandbox.write("lib/setup.sh", "exit 1");
    run("").exits(2).says("`lib/setup.sh` has been edited");

    // The server is as it was recorded, but this machine cannot start it.
    sandbox.write("lib/setup.sh", "true");
    sandbox.write("not-recorded.sh", "");
    sandbox.write("lacks-its-key", "");
    run("").exits(0).says("its recorded tools were used in its place");
    std::fs::remove_file(sandbox.path("server.sh")).unwrap();
    run("").exits(0).says("its recorded tools were used in its place");
}

#[test]
#[ignore = "needs the reference server, which `.ci/steps/50-mcp` installs"]
fn the_reference_server_is_evaluated_from_the_command_alone() {
    let model = Server::start(|_, _| Answer::call("get-sum", json!({"a": 2, "b": 3})));
    let sandbox = Sandbox::with_server(&model);
    let server = std::env::var("MCP_EVERYTHING").unwrap();
    let suite =
        format!("[suites.server]\ndataset = \"rows.jsonl\"\nmcp = [\"node\", {server:?}]\n");
    sandbox.write("evalkit.toml", sandbox.read("evalkit.toml") + &suite);
    let sum = |id| json!({"id": id, "prompt": "Add 2 and 3", "expected": [{"name": "get-sum", "arguments": {"a": 2}}]});
    write_rows(&sandbox, &[sum("a"), sum("b")]);
    for flags in ["--model mock:m --record", ""] {
        sandbox
            .cli(&format!("run {flags}"))
            .exits(0)
            .says("never expected: echo")
            .never_says("warning");
    }
    write_rows(&sandbox, &[with(sum("a"), "expected", json!([{"name": "get-sun"}]))]);
    sandbox.cli("run").exits(2).says("did you mean `get-sum`?");
}

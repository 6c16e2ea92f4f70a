//! MCP servers under the harness: scripted ones, and the protocol's reference server.

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, Command, Stdio};

use evalkit::prelude::*;
use evalkit::providers::Scripted;
use evalkit::trace::ToolStatus;

use super::only_trial;
use crate::support::{Answer, Sandbox, Server};

/// Offers `get-sum`, never answers a call, and starts a child that ignores the end of its input.
/// Both hold the pipe `alive` open for as long as they live.
const STUBBORN: &str = r#"
exec 3> alive
(sleep 60; echo survived >&3) &
answer() { printf '{"jsonrpc":"2.0","id":%s,%s}\n' "$id" "$1"; }
while read -r line; do
  id=${line#*\"id\":}; id=${id%%,*}
  case $line in
    *'"notifications/'*) ;;
    *'"initialize"'*) answer '"result":{"protocolVersion":"2025-06-18","capabilities":{},"serverInfo":{"name":"s","version":"1"}}';;
    *tools/list*) answer '"result":{"tools":[{"name":"get-sum","inputSchema":{"type":"object"}}]}';;
    *tools/call*) echo called >&3;;
    *) answer '"error":{"code":-32601,"message":"no such method"}';;
  esac
done
wait"#;

fn sandbox(server: &str) -> Sandbox {
    let model = Server::start(|last, _| match last {
        "Add 2 and 3" => Answer::call("get-sum", json!({"a": 2, "b": 3})),
        result => Answer::text(result),
    });
    let sandbox = Sandbox::with_server(&model);
    sandbox.write("server.sh", server);
    sandbox
}

#[test]
fn a_server_that_is_down_is_a_setup_fault() {
    let sandbox = sandbox("echo no database >&2");
    for test in ["in_a_hook", "in_the_body"] {
        sandbox
            .suite(&format!("agents::mcp::{test} --model mock:m"))
            .exits(101)
            .says("no database");
        assert_eq!(only_trial(&sandbox)["fault"], "setup", "{test}");
    }
}

#[test]
fn a_recorded_server_replays_its_tools_results_and_errors_without_being_started() {
    let answers = r#"*'"b":3'*) answer '"result":{"content":[{"type":"text","text":"is 5"}]}';;
    *tools/call*) answer '"error":{"code":-32602,"message":"b is missing"}';;"#;
    let sandbox = sandbox(&STUBBORN.replace("*tools/call*) echo called >&3;;", answers));
    let test = "agents::mcp::is_recorded";
    sandbox.suite(test).exits(2).says("its tools are not recorded");
    for flags in ["--model mock:m --record", ""] {
        sandbox.suite(&format!("{test} {flags}")).exits(0);
        assert_eq!(only_trial(&sandbox)["data"]["said"], json!(["is 5", "b is missing"]));
        sandbox.write("server.sh", "touch started");
    }
    let changed = crate::support::Outcome::of(sandbox.suite_command(test).env("ADDEND", "7"));
    changed.exits(101).says("no result of this call of `get-sum` is recorded");
    assert!(!sandbox.path("started").exists());
}

#[test]
fn any_server_s_results_are_recorded_and_a_replay_sends_it_only_safe_calls() {
    let answers = r#"*tools/call*) echo >> called; answer '"result":{"content":[{"type":"text","text":"is 5"}]}';;"#;
    let needs_a_database = "if [ -e outage ]; then echo no database >&2; exit; fi";
    let server = STUBBORN.replace("*tools/call*) echo called >&3;;", answers);
    let sandbox = sandbox(&format!("{needs_a_database}{server}"));
    let run = |flags| sandbox.suite(&format!("agents::mcp::in_an_option --repeats 1 {flags}"));
    run("--model mock:m --record").exits(0);
    run("").exits(101).says("nothing says whether it may run again");
    run("--safe-tools none").exits(0);
    assert_eq!(sandbox.read("called").len(), 1);
    run("--safe-tools all").exits(0);
    assert_eq!(sandbox.read("called").len(), 2);

    sandbox.write("outage", "");
    run("--safe-tools none").exits(0);
    run("--safe-tools all").exits(101).says("no database");
}

#[test]
fn a_trial_that_times_out_on_a_server_is_a_setup_fault() {
    let sandbox = sandbox(STUBBORN);
    sandbox.suite("agents::mcp::in_a_hook --model mock:m --timeout 3s").exits(101);
    let trial = only_trial(&sandbox);
    assert_eq!(trial["fault"], "setup", "{trial}");
}

#[test]
fn no_child_outlives_a_run_however_it_ends() {
    for signal in ["INT", "KILL"] {
        let sandbox = sandbox(STUBBORN);
        assert!(sandbox.command("mkfifo", "alive").status().unwrap().success());
        let mut command =
            sandbox.suite_command("agents::mcp::in_a_hook --model mock:m --timeout 5s");
        let mut run = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let mut alive = BufReader::new(std::fs::File::open(sandbox.path("alive")).unwrap());
        let mut said = String::new();
        alive.read_line(&mut said).unwrap();

        let kill = format!("kill -s {signal} {}", run.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
        run.wait().unwrap();

        alive.read_to_string(&mut said).unwrap();
        assert_eq!(said, "called\n", "{signal}");
    }
}

fn everything() -> String {
    std::env::var("MCP_EVERYTHING").expect("run .ci/steps/50-mcp, which sets MCP_EVERYTHING")
}

struct Killed(Child);

impl Drop for Killed {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// The reference server listens on every interface, so this confines it to a free loopback port.
fn everything_over_http() -> (Killed, String) {
    let confine = "data:text/javascript,import net from 'net'; const listen = net.Server.prototype.listen;\
        net.Server.prototype.listen = function () {\
            return listen.call(this, 0, '127.0.0.1', () => console.error('port', this.address().port)) }";
    let mut command = Command::new("node");
    command.args(["--import", confine, &everything(), "streamableHttp"]);
    let mut server = Killed(command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap());
    let mut lines = BufReader::new(server.0.stderr.as_mut().unwrap()).lines().map(Result::unwrap);
    let port = lines.find_map(|line| line.strip_prefix("port ").map(str::to_owned)).unwrap();
    (server, format!("http://127.0.0.1:{port}/mcp"))
}

#[tokio::test]
#[ignore = "needs Node and the reference server: .ci/steps/50-mcp"]
async fn the_reference_server_works_over_both_transports_at_once() {
    let mut command = Command::new("node");
    command.args([&everything(), "stdio"]);
    let local = evalkit::mcp::Server::stdio("local", command).connect().unwrap();
    let (process, url) = everything_over_http();
    let remote = evalkit::mcp::Server::http("remote", url).prefix("remote_").connect().unwrap();
    let cx = Context::with_provider(Scripted::new([]), "none");

    for (server, prefix) in [(&local, ""), (&remote, "remote_")] {
        let tool = |name| server.tool(&format!("{prefix}{name}")).unwrap();
        let sum = tool("get-sum");
        assert_eq!(sum.parameters()["required"], json!(["a", "b"]));
        assert_eq!(
            cx.call(&tool("echo"), json!({"message": "héllo"})).await.unwrap(),
            "Echo: héllo"
        );
        assert_eq!(
            cx.call(&sum, json!({"a": 2, "b": 3})).await.unwrap(),
            "The sum of 2 and 3 is 5."
        );
        assert_eq!(
            cx.call(&sum, json!({"a": "two"})).await.unwrap_err().status(),
            ToolStatus::Error
        );
        let weather =
            cx.call(&tool("get-structured-content"), json!({"location": "Chicago"})).await;
        assert!(weather.unwrap()["temperature"].is_number());
        let image = cx.call(&tool("get-tiny-image"), json!({})).await.unwrap();
        assert!(image.as_str().unwrap().contains("[image image/png]"), "{image}");
        assert!(check::served_by(&cx.trace(), sum.name(), server.name()).passed());
    }

    drop(process);
    let gone = cx.call(&remote.tool("remote_echo").unwrap(), json!({"message": "hi"})).await;
    assert!(gone.unwrap_err().to_string().starts_with("MCP server `remote`"));
}

#[test]
#[ignore = "needs Node and the reference server: .ci/steps/50-mcp"]
fn the_reference_server_serves_concurrent_trials_from_an_option_and_from_a_hook() {
    let sandbox = sandbox(&format!("exec node '{}' stdio", everything()));
    sandbox.suite("agents::mcp --model mock:m").exits(0).says("4 passed");
    assert_eq!(sandbox.trials().len(), 7);
}

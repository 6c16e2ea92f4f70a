//! Against scripted servers. `tests/e2e/agents` has the tests against a real one.
#![cfg(unix)]

use std::net::TcpListener;

use evalkit_providers::{Response, Scripted};

use super::*;
use crate::prelude::*;
use crate::trace::ToolStatus;

/// Lists its tools on two pages (or on endless ones under `$CIRCLES`), and logs calls to `$LOG`.
const SCRIPT: &str = r#"
tool() { printf '{"name":"%s","inputSchema":{"type":"object"}}' "$1"; }
answer() { printf '{"jsonrpc":"2.0","id":%s,%s}\n' "$id" "$1"; }
while read -r line; do
  id=${line#*\"id\":}; id=${id%%,*}
  case $line in *tools/call*) echo "$line" >> "${LOG:-/dev/null}";; esac
  case $line in
    *'"notifications/'*) ;;
    *'"initialize"'*) answer '"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"scripted","version":"1"}}';;
    *'"cursor"'*) answer '"result":{"tools":['"$(tool refuse),$(tool hang),$(tool die)]$CIRCLES}";;
    *tools/list*) answer '"result":{"tools":['"$(tool pid),$(tool fail)"'],"nextCursor":"2"}';;
    *'"name":"pid"'*) answer '"result":{"content":[{"type":"text","text":"'$$'"}]}';;
    *'"quietly"'*) answer '"result":{"content":[],"structuredContent":{"ok":false}}';;
    *'"name":"fail"'*) answer '"result":{"isError":true,"content":[{"type":"text","text":"sold out"}]}';;
    *'"name":"refuse"'*) answer '"error":{"code":-32602,"message":"bad arguments"}';;
    *'"name":"hang"'*) ;;
    *'"name":"die"'*) echo "out of memory with $SHOP_TOKEN" >&2; exit 1;;
    *) answer '"error":{"code":-32601,"message":"no such method"}';;
  esac
done"#;

fn shell(script: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", script]).env("SHOP_TOKEN", "not-a-real-token");
    command
}

fn shop() -> Server {
    Server::stdio("shop", shell(SCRIPT)).connect().unwrap()
}

fn calling(names: &[&str]) -> Context {
    let calls = Response::calls(names.iter().map(|name| ToolCall::new(*name, json!({}))));
    Context::with_provider(Scripted::new([calls, Response::text("Done")]), "scripted")
}

#[test]
fn tools_come_from_every_page() {
    assert!(check::tool_set(&shop().tools(), ["pid", "fail", "refuse", "hang", "die"]).passed());
    assert!(shop().tool("refuze").unwrap_err().to_string().contains("did you mean `refuse`?"));
}

#[test]
fn a_list_that_never_ends_is_refused() {
    let mut command = shell(&SCRIPT.replace("$(tool refuse),$(tool hang),$(tool die)", ""));
    command.env("CIRCLES", r#","nextCursor":"2""#);
    let error = Server::stdio("shop", command).connect().unwrap_err().to_string();
    assert!(error.starts_with("MCP server `shop` did not list its tools"), "{error}");
}

#[tokio::test]
async fn nothing_is_executed_unless_the_evaluation_asks() {
    let folder = tempfile::tempdir().unwrap();
    let log = folder.path().join("calls");
    let mut command = shell(SCRIPT);
    command.env("LOG", &log);
    let tools = Server::stdio("shop", command).connect().unwrap().tools();

    let cx = calling(&["fail"]);
    cx.prompt("Go").tools(tools.clone()).await.unwrap();
    assert!(check::served_by(&cx.trace(), "fail", "shop").passed());
    let cx = calling(&["fail", "pid"]);
    cx.deny("no", |call| call.name() == "fail");
    cx.prompt("Go").tools(tools).run().await.unwrap();

    let calls = std::fs::read_to_string(log).unwrap();
    assert!(calls.lines().count() == 1 && calls.contains("pid"), "{calls}");
}

#[tokio::test]
async fn a_result_that_says_it_failed_is_a_failed_call_without_the_flag() {
    let cx = calling(&[]);
    let fail = shop().tools().into_iter().find(|tool| tool.name() == "fail").unwrap();
    cx.call(&fail, json!({"quietly": true})).await.unwrap();
    assert_eq!(cx.trace().tool_uses().next().unwrap().status, ToolStatus::Error);
}

#[tokio::test]
async fn an_error_that_the_server_reports_is_a_failed_call_and_no_fault() {
    let cx = calling(&["fail", "refuse"]);
    let trace = cx.prompt("Go").tools(shop().tools()).run().await.unwrap();
    let results: Vec<_> = trace.tool_uses().map(|tool| (tool.status, tool.result_text())).collect();
    assert_eq!(
        results,
        [(ToolStatus::Error, "sold out".into()), (ToolStatus::Error, "bad arguments".into())]
    );
    assert!(cx.fault().is_none());
}

#[tokio::test]
async fn a_result_that_takes_several_rounds_is_followed_to_its_end() {
    let rounds = r#"*'"requestState":"half"'*) answer '"result":{"content":[{"type":"text","text":"whole"}]}';;
    *'"name":"hang"'*) answer '"result":{"resultType":"input_required","requestState":"half"}';;"#;
    let script = SCRIPT.replace(r#"*'"name":"hang"'*) ;;"#, rounds);
    let shop = Server::stdio("shop", shell(&script)).connect().unwrap();
    let trace = calling(&["hang"]).prompt("Go").tools(shop.tools()).run().await.unwrap();
    let results: Vec<_> = trace.tool_uses().map(|tool| (tool.status, tool.result_text())).collect();
    assert_eq!(results, [(ToolStatus::Ok, "whole".into())]);
}

#[tokio::test]
async fn a_server_that_dies_is_a_setup_fault_with_its_last_words_and_no_key() {
    let shop = shop();
    for tool in ["die", "pid"] {
        let error = calling(&[tool]).prompt("Go").tools(shop.tools()).run().await.unwrap_err();
        assert_eq!(error.fault, Fault::Setup);
        assert!(
            error.to_string().ends_with("it last said: out of memory with [hidden:SHOP_TOKEN]"),
            "{error}"
        );
    }
}

#[tokio::test]
async fn a_server_that_hangs_is_a_setup_fault() {
    let shop =
        Server::stdio("shop", shell(SCRIPT)).timeout(Duration::from_secs(2)).connect().unwrap();
    let error = calling(&["hang"]).prompt("Go").tools(shop.tools()).run().await.unwrap_err();
    assert_eq!(error.fault, Fault::Setup);
    assert_eq!(error.to_string(), "MCP server `shop` did not answer `hang` within 2s");
}

#[tokio::test]
async fn servers_whose_tools_share_a_name_are_told_apart_by_a_prefix() {
    let other = || Server::stdio("depot", shell(SCRIPT));
    let clashing = [shop().tools(), other().connect().unwrap().tools()].concat();
    let error = calling(&["pid"]).prompt("Go").tools(clashing).run().await.unwrap_err();
    assert!(error.to_string().contains("two tools are named `pid`"), "{error}");

    let tools = [shop().tools(), other().prefix("depot_").connect().unwrap().tools()].concat();
    let trace = calling(&["pid", "depot_pid"]).prompt("Go").tools(tools).run().await.unwrap();
    assert!(trace.score_reliability(["pid", "depot_pid"]).passed());
    assert!(check::served_by(&trace, "depot_pid", "depot").passed());
    let pids: Vec<_> = trace.tool_uses().map(|tool| &tool.result).collect();
    assert_ne!(pids[0], pids[1]);
}

#[test]
fn a_server_that_cannot_be_reached_says_why() {
    let error = |connector: Connector| connector.connect().unwrap_err().to_string();
    let missing = error(Server::stdio("shop", Command::new("/nowhere/shop-mcp")));
    assert!(missing.contains("cannot be started: `/nowhere/shop-mcp`"), "{missing}");
    let broken = error(Server::stdio("shop", shell("echo no config >&2")));
    assert!(broken.ends_with("it last said: no config"), "{broken}");
    let briefly = Duration::from_millis(50);
    let silent = error(Server::stdio("shop", shell("sleep 60")).timeout(briefly));
    assert!(silent.ends_with("did not answer within 50ms"), "{silent}");

    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/mcp?key=not-a-real-key", listener.local_addr().unwrap());
    assert!(
        error(Server::http("shop", &url).timeout(briefly)).ends_with("did not answer within 50ms")
    );
    std::thread::spawn(move || listener.incoming().for_each(drop));
    let down = error(Server::http("shop", &url));
    assert!(
        down.contains("did not complete the handshake") && !down.contains("real-key"),
        "{down}"
    );
}

#[tokio::test]
async fn a_server_that_an_agent_cannot_start_is_a_setup_fault() {
    let agent = async |_, _| {
        Server::stdio("shop", Command::new("/nowhere/shop-mcp")).connect()?;
        Ok("Done")
    };
    let cx = calling(&[]);
    cx.invoke(&agent, "Go").await.unwrap_err();
    assert_eq!(cx.fault().unwrap().fault, Fault::Setup);
}

#[test]
fn a_key_is_secret_wherever_a_url_has_it() {
    for (url, redacted) in [
        ("http://127.0.0.1?key=not-a-real-key", "http://127.0.0.1?key=[hidden:key]"),
        ("http://me:not-a-real-word@127.0.0.1/a", "http://me:[hidden:password]@127.0.0.1/a"),
        ("http://127.0.0.1/not-a-real-key-123/sse", "http://127.0.0.1/[hidden:url]/sse"),
    ] {
        Transport::Http(url.to_owned()).learn_secrets(&[]);
        assert_eq!(crate::support::secrets::redact(url), redacted);
    }
}

#[tokio::test]
async fn a_server_is_never_sent_a_rounded_integer() {
    let (tool, cx) = (shop().tool("pid").unwrap(), calling(&[]));
    assert!(cx.call(&tool, r#"{"sim": 18446744073709551615}"#).await.is_ok());
    let refusal = cx.call(&tool, r#"{"sim": [18446744073709551616]}"#).await.unwrap_err();
    assert!(refusal.to_string().contains("`sim` holds an integer beyond 64 bits"), "{refusal}");
}

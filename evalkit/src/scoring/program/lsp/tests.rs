//! The protocol against scripted servers. `tests/e2e/matching.rs` runs a real one.

use std::io::{self, BufReader};

use serde_json::json;

use super::wire::{self, Connection};
use super::*;
use crate::scoring::program::Severity;
use crate::support::Problem;

/// Validates one program with a server that answers each message with those of `script`.
fn validate_with(
    capabilities: Value,
    mut script: impl FnMut(&Value) -> Vec<Value> + Send + 'static,
) -> Result<Diagnostics, Problem> {
    let ((server_in, client_out), (client_in, mut server_out)) =
        (io::pipe().unwrap(), io::pipe().unwrap());
    thread::spawn(move || {
        let mut server_in = BufReader::new(server_in);
        while let Ok(message) = wire::read(&mut server_in) {
            let answers = match message["method"] == "initialize" {
                true => {
                    vec![json!({"id": message["id"], "result": {"capabilities": capabilities}})]
                }
                false => script(&message),
            };
            answers.iter().for_each(|answer| drop(wire::write(&mut server_out, answer)));
        }
    });
    let folder = tempfile::tempdir().unwrap();
    let options = LanguageServer::command("unused", "x").timeout(Duration::from_secs(3)).options;
    let mut session =
        Session::new(Connection::new(client_in, client_out), folder.path().into(), options);
    session.initialize()?;
    session.validate("naïve")
}

fn publish(uri: &Value, diagnostics: Value) -> Value {
    json!({"method": "textDocument/publishDiagnostics", "params": {"uri": uri, "diagnostics": diagnostics}})
}

fn on_open(answers: fn(&Value) -> Vec<Value>) -> impl FnMut(&Value) -> Vec<Value> {
    move |message| match message["method"] == "textDocument/didOpen" {
        true => answers(&message["params"]["textDocument"]["uri"]),
        false => Vec::new(),
    }
}

#[test]
fn an_empty_first_report_is_not_the_verdict() {
    let script = on_open(|uri| {
        let found =
            json!([{"message": "unranked"}, {"severity": 2}, {"severity": 3}, {"severity": 4}]);
        vec![publish(uri, json!([])), publish(uri, found)]
    });
    let found = validate_with(json!({}), script).unwrap();
    let severities: Vec<_> = found.iter().map(|found| found.severity).collect();
    assert_eq!(severities, [Severity::Error, Severity::Warning, Severity::Info, Severity::Hint]);
}

#[test]
fn a_report_on_another_file_is_no_verdict() {
    let script = on_open(|_| vec![publish(&json!("file:///other.x"), json!([]))]);
    assert_eq!(
        validate_with(json!({}), script),
        Err("did not publish its diagnostics within 3s".into())
    );
}

#[test]
fn a_report_without_a_list_is_not_a_clean_one() {
    let script = on_open(|uri| vec![publish(uri, Value::Null)]);
    assert_eq!(validate_with(json!({}), script), Err("sent no list of diagnostics".into()));
}

#[test]
fn a_server_that_takes_requests_is_asked_until_it_is_ready() {
    let mut asked = 0;
    let script = move |message: &Value| {
        if message["method"] != "textDocument/diagnostic" {
            return Vec::new();
        }
        asked += 1;
        let item = json!({"message": "bad", "range": {"start": {"line": 0, "character": 4}}});
        vec![match asked {
            1 => json!({"id": message["id"], "error": {"code": -32802}}),
            _ => json!({"id": message["id"], "result": {"kind": "full", "items": [item]}}),
        }]
    };
    let found = validate_with(json!({"diagnosticProvider": {}}), script).unwrap();
    assert_eq!(found.iter().map(ToString::to_string).collect::<Vec<_>>(), ["1:5: bad"]);
}

#[test]
fn a_server_that_waits_for_its_settings_gets_an_answer() {
    let script = |message: &Value| match message["params"]["textDocument"].get("text") {
        Some(_) => {
            let uri = &message["params"]["textDocument"]["uri"];
            vec![json!({"id": uri, "method": "workspace/configuration", "params": {"items": [{}]}})]
        }
        None if message["result"] == json!([null]) => vec![publish(&message["id"], json!([]))],
        None => Vec::new(),
    };
    assert_eq!(validate_with(json!({}), script), Ok(Diagnostics::default()));
}

#[test]
fn output_that_is_not_the_protocol_is_refused() {
    let read = |text: &str| wire::read(&mut text.as_bytes()).unwrap_err().to_string();
    assert!(read("Listening\n").contains("not the protocol"));
    assert!(read("Content-Length: 99999999999\r\n\r\n").contains("over 64 MiB"));
    assert!(read("Content-Length: 9\r\n\r\n{}").contains("middle of a message"));
    assert!(read("Content-Length: 1\r\n\r\n{").contains("not JSON"));
}

#[tokio::test]
async fn a_server_that_is_not_installed_is_named() {
    let error = LanguageServer::command("no-such-language-server", "x")
        .start()
        .await
        .unwrap_err()
        .to_string();
    assert!(
        error.to_string().starts_with("cannot start the language server `no-such-language-server`")
    );
}

#[cfg(unix)]
mod in_a_process {
    use evalkit_providers::Scripted;

    use super::*;
    use crate::score::Fault;
    use crate::support::lock;

    /// A shell that answers `initialize`, and then goes on with `rest`.
    async fn fault_of(rest: &str, program: &str) -> String {
        let script =
            format!(r#"printf 'Content-Length: 20\r\n\r\n{{"id":1,"result":{{}}}}'; {rest}"#);
        let builder = LanguageServer::command("sh", "x").args(["-c", &script]);
        let server = builder.timeout(Duration::from_secs(3)).start().await.unwrap();
        let cx = Context::with_provider(Scripted::new([]), "scripted");
        let first = server.validate(&cx, program).await.unwrap_err().to_string().to_string();
        assert_eq!(server.validate(&cx, "").await.unwrap_err().to_string().to_string(), first);
        assert_eq!(lock(&cx.trial.notes).fault, Some((Fault::Setup, first.clone())));

        let folder = server.process.folder().to_owned();
        drop(server);
        assert!(!folder.exists());
        first
    }

    #[tokio::test]
    async fn a_server_that_dies_is_a_setup_fault_with_its_last_words() {
        let fault = fault_of("echo out of memory >&2", "program").await;
        assert!(fault.ends_with("stopped; it last said: out of memory"), "{fault}");
    }

    #[tokio::test]
    async fn a_server_that_stops_reading_is_a_setup_fault() {
        let larger_than_a_pipe = "x".repeat(200_000);
        let fault = fault_of("sleep 60", &larger_than_a_pipe).await;
        assert!(fault.ends_with("did not publish its diagnostics within 3s"), "{fault}");
    }
}

//! The part of the Language Server Protocol that yields diagnostics.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::mpsc::RecvTimeoutError;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::wire::Connection;
use crate::scoring::program::{Diagnostic, Diagnostics, Severity};
use crate::support::Problem;
use crate::support::text::excerpt;

/// `ContentModified` and `ServerCancelled`, by which a busy server asks to be asked again.
const TRY_AGAIN: [i64; 2] = [-32801, -32802];
const FILE_DELETED: u8 = 3;

#[derive(Debug)]
pub(super) struct Options {
    pub(super) extension: String,
    pub(super) language_id: String,
    pub(super) initialization: Value,
    pub(super) timeout: Duration,
    pub(super) quiet_period: Duration,
}

/// Each error completes the words "the language server ...".
pub(super) struct Session {
    connection: Connection,
    folder: PathBuf,
    options: Options,
    /// The server answers requests for diagnostics, so there is no need to guess when it is done.
    answers_requests: bool,
    /// Numbers both requests and files.
    serial: u64,
    /// When the present exchange began.
    began: Instant,
}

impl Session {
    pub(super) fn new(connection: Connection, folder: PathBuf, options: Options) -> Self {
        Self {
            connection,
            folder,
            options,
            answers_requests: false,
            serial: 0,
            began: Instant::now(),
        }
    }

    pub(super) fn initialize(&mut self) -> Result<(), Problem> {
        let root = file_uri(&self.folder);
        let params = json!({
            "processId": std::process::id(),
            "clientInfo": {"name": "evalkit"},
            "rootUri": root,
            "workspaceFolders": [{"uri": root, "name": "programs"}],
            "initializationOptions": self.options.initialization,
            "capabilities": {"textDocument": {"publishDiagnostics": {}, "diagnostic": {}}},
        });
        let offer = &self.request("initialize", &params)?["capabilities"]["diagnosticProvider"];
        self.answers_requests = offer.is_object() || *offer == true;
        self.notify("initialized", json!({}));
        Ok(())
    }

    pub(super) fn validate(&mut self, program: &str) -> Result<Diagnostics, Problem> {
        self.began = Instant::now();
        self.serial += 1;
        // A new name each time, so that late news of one program is never taken for the next one's.
        let path = self.folder.join(format!("program{}.{}", self.serial, self.options.extension));
        let uri = file_uri(&path);
        let unusable = |error| format!("cannot be given {}: {error}", path.display());
        fs::write(&path, program).map_err(unusable)?;
        let document = json!({"uri": uri, "languageId": self.options.language_id, "version": 1, "text": program});
        self.notify("textDocument/didOpen", json!({"textDocument": document}));

        let document = json!({"textDocument": {"uri": uri}});
        let found = match self.answers_requests {
            true => self.request("textDocument/diagnostic", &document)?["items"].clone(),
            false => self.published(&uri)?,
        };

        self.notify("textDocument/didClose", document);
        fs::remove_file(&path).map_err(unusable)?;
        let changes = json!({"changes": [{"uri": uri, "type": FILE_DELETED}]});
        self.notify("workspace/didChangeWatchedFiles", changes);
        let found = found.as_array().ok_or("sent no list of diagnostics")?;
        Ok(found.iter().map(diagnostic).collect())
    }

    /// The last diagnostics that are published for `uri` before the server falls quiet about it.
    fn published(&self, uri: &str) -> Result<Value, Problem> {
        // Servers differ in how they escape a path, but not the plain name at its end.
        let name = &uri[uri.rfind('/').unwrap_or(0)..];
        let mut latest: Option<(Instant, Value)> = None;
        loop {
            if self.time_left().is_zero() {
                return Err(self.timed_out("publish its diagnostics"));
            }
            let wait = match &latest {
                Some((at, _)) => self.options.quiet_period.saturating_sub(at.elapsed()),
                None => self.time_left(),
            };
            match (self.receive(wait)?, latest.take()) {
                (Some(message), _)
                    if message["method"] == "textDocument/publishDiagnostics"
                        && message["params"]["uri"]
                            .as_str()
                            .is_some_and(|uri| uri.ends_with(name)) =>
                {
                    latest = Some((Instant::now(), message["params"]["diagnostics"].clone()));
                }
                (None, Some((_, found))) => return Ok(found),
                (_, unchanged) => latest = unchanged,
            }
        }
    }

    fn request(&mut self, method: &str, params: &Value) -> Result<Value, Problem> {
        loop {
            self.serial += 1;
            self.send(json!({"id": self.serial, "method": method, "params": params}));
            let response = self.response(method)?;
            match &response["error"] {
                Value::Null => return Ok(response["result"].clone()),
                error if TRY_AGAIN.iter().any(|code| error["code"] == *code) => {
                    std::thread::sleep(Duration::from_millis(50));
                }
                error => {
                    return Err(format!(
                        "refused `{method}`: {}",
                        excerpt(&error["message"].to_string(), 300)
                    )
                    .into());
                }
            }
        }
    }

    fn response(&self, method: &str) -> Result<Value, Problem> {
        while !self.time_left().is_zero() {
            let is_ours =
                |message: &Value| message["id"] == self.serial && message["method"].is_null();
            if let Some(response) = self.receive(self.time_left())?.filter(is_ours) {
                return Ok(response);
            }
        }
        Err(self.timed_out(&format!("answer `{method}`")))
    }

    /// The next message, if one comes in time. A request is answered, since its sender may wait.
    fn receive(&self, wait: Duration) -> Result<Option<Value>, Problem> {
        let message = match self.connection.incoming.recv_timeout(wait) {
            Ok(message) => message?,
            Err(RecvTimeoutError::Timeout) => return Ok(None),
            Err(RecvTimeoutError::Disconnected) => return Err("stopped".into()),
        };
        if let (Some(id), Some(method)) = (message.get("id"), message["method"].as_str()) {
            let asked = message["params"]["items"]
                .as_array()
                .filter(|_| method == "workspace/configuration");
            let no_settings = asked.map(|items| vec![Value::Null; items.len()]);
            self.send(json!({"id": id, "result": no_settings}));
        }
        Ok(Some(message))
    }

    fn notify(&self, method: &str, params: Value) {
        self.send(json!({"method": method, "params": params}));
    }

    fn send(&self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        // A server that has gone is noticed when its answer is awaited.
        let _ = self.connection.outgoing.send(message);
    }

    fn time_left(&self) -> Duration {
        self.options.timeout.saturating_sub(self.began.elapsed())
    }

    fn timed_out(&self, task: &str) -> Problem {
        format!("did not {task} within {:?}", self.options.timeout).into()
    }
}

fn diagnostic(found: &Value) -> Diagnostic {
    let severity = match found["severity"].as_u64() {
        Some(2) => Severity::Warning,
        Some(3) => Severity::Info,
        Some(4) => Severity::Hint,
        // The protocol lets a server leave it out, and to guess low would pass a broken program.
        _ => Severity::Error,
    };
    let message = found["message"].as_str().or(found["message"]["value"].as_str());
    let from_one = |key| found["range"]["start"][key].as_u64().map(|at| at.saturating_add(1));
    let position = from_one("line").zip(from_one("character"));
    Diagnostic { position, ..Diagnostic::new(severity, message.unwrap_or_default()) }
}

fn file_uri(path: &Path) -> String {
    let path = path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/");
    path.trim_start_matches('/').bytes().fold("file:///".to_owned(), |mut uri, byte| {
        if byte.is_ascii_alphanumeric() || b"/-._~:".contains(&byte) {
            uri.push(byte.into());
        } else {
            let _ = write!(uri, "%{byte:02X}");
        }
        uri
    })
}

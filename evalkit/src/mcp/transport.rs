//! Starts a server or dials it, and makes the protocol's handshake.

use std::process::{Command, Stdio};
use std::{io, thread};

use rmcp::RoleClient;
use rmcp::model::ProtocolVersion;
use rmcp::service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RunningService};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;

use super::sources::SourceTree;
use crate::support::children::{self, Registration};
use crate::support::error::chain;
use crate::support::{Problem, secrets};

pub(super) type Session = RunningService<RoleClient, ()>;

pub(super) enum Transport {
    Stdio(Box<Command>),
    Http(String),
}

/// A server's process. Dropping it kills the server.
pub(super) struct Process {
    child: (tokio::process::Child, Registration),
    last_words: std::sync::mpsc::Receiver<String>,
}

impl Process {
    /// Kills the server, and gives the last that it wrote to stderr.
    pub(super) fn kill(self) -> Option<String> {
        drop(self.child);
        let said = self.last_words.recv_timeout(std::time::Duration::from_secs(1));
        said.ok().filter(|said| !said.is_empty())
    }
}

impl Transport {
    /// A server's stderr, its results and a client's message may repeat any of them.
    pub(super) fn learn_secrets(&self, headers: &[(String, String)]) {
        match self {
            Self::Stdio(command) => secrets::learn_command(command),
            Self::Http(url) => secrets::learn_server_url(url),
        }
        headers.iter().for_each(|(name, value)| secrets::learn_header(name, value));
    }

    pub(super) fn source_tree(&self) -> Option<SourceTree> {
        match self {
            Self::Stdio(command) => Some(SourceTree::of(command)),
            Self::Http(_) => None,
        }
    }

    /// `process` is set as soon as there is one, so that its stderr can be read if the handshake fails.
    pub(super) async fn open(
        self,
        headers: Vec<(String, String)>,
        process: &mut Option<Process>,
    ) -> Result<Session, Problem> {
        let lifecycle = ClientLifecycleMode::Auto {
            preferred_versions: vec![ProtocolVersion::LATEST],
            legacy_version: None,
        };
        let session = match self {
            Self::Stdio(_) if !headers.is_empty() => {
                return Err(Problem::new("takes no header over stdio")
                    .hint("set a variable with `Command::env`"));
            }
            Self::Stdio(command) => {
                let program = command.get_program().to_string_lossy().into_owned();
                let started = spawn(*command).map_err(|error| {
                    Problem::new(format!("cannot be started: `{program}`: {error}"))
                        .hint("is it installed, and on the PATH?")
                })?;
                let child = &mut process.insert(started).child.0;
                let pipes = child.stdout.take().zip(child.stdin.take()).expect("both were piped");
                ().serve_with_lifecycle(pipes, lifecycle).await
            }
            Self::Http(url) => {
                let client = evalkit_providers::http_client(&url)
                    .map_err(|error| format!("cannot be reached: {error}"))?;
                let mut config = StreamableHttpClientTransportConfig::with_uri(url.trim());
                for (name, value) in headers {
                    let header = name.parse().ok().zip(value.parse().ok());
                    let (name, value) =
                        header.ok_or("was given a header that HTTP does not allow")?;
                    config.custom_headers.insert(name, value);
                }
                let transport = StreamableHttpClientTransport::with_client(client, config);
                ().serve_with_lifecycle(transport, lifecycle).await
            }
        };
        session
            .map_err(|error| format!("did not complete the handshake: {}", describe(&error)).into())
    }
}

fn spawn(command: Command) -> io::Result<Process> {
    let mut command = tokio::process::Command::from(command);
    let (stderr, to_stderr) = io::pipe()?;
    let child =
        children::register(command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(to_stderr))?;
    let (said, last_words) = std::sync::mpsc::channel();
    thread::spawn(move || said.send(children::last_words(stderr)));
    Ok(Process { child, last_words })
}

/// rmcp's own message names its internal types, and leaves out the cause.
fn describe(error: &ClientInitializeError) -> String {
    match error {
        ClientInitializeError::LegacyFallbackFailed { fallback, .. } => describe(fallback),
        ClientInitializeError::TransportError { error, .. } => chain(&*error.error),
        ClientInitializeError::ConnectionClosed(_) => "it closed the connection".to_owned(),
        other => chain(other),
    }
}

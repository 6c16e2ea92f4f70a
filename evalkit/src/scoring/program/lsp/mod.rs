//! A language server as a validator.

mod process;
mod session;
#[cfg(test)]
mod tests;
mod wire;

use std::ffi::OsStr;
use std::process::Command;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use serde_json::Value;
use tokio::sync::oneshot;

use super::{Diagnostics, Validator, ValidatorError};
use crate::context::Context;
use crate::support::Problem;
use process::Process;
use session::{Options, Session};

type Job = (String, oneshot::Sender<Result<Diagnostics, Problem>>);

/// A running language server. Start it once, in `#[before_all]`; it ends with its last clone.
///
/// Concurrent trials share it. It is shown one program at a time, each in a file that is then
/// deleted, so that no program can lean on another's definitions. Once it has died or hung, every
/// later program is a `setup` fault.
#[derive(Clone, Debug)]
pub struct LanguageServer {
    // A thread of its own runs the session, so the server outlives the runtime that started it.
    jobs: mpsc::Sender<Job>,
    process: Arc<Process>,
}

/// A language server that is yet to be started.
#[derive(Debug)]
#[must_use = "the server does not run until `.start().await`"]
pub struct LanguageServerBuilder {
    command: Command,
    options: Options,
}

impl LanguageServer {
    /// Describes a server that `program` runs over stdio, for files that end in `extension`.
    pub fn command(program: impl AsRef<OsStr>, extension: &str) -> LanguageServerBuilder {
        let extension = extension.trim_start_matches('.').to_owned();
        let options = Options {
            language_id: language_id(&extension).to_owned(),
            extension,
            initialization: Value::Null,
            timeout: Duration::from_secs(20),
            quiet_period: Duration::from_millis(200),
        };
        LanguageServerBuilder { command: Command::new(program), options }
    }
}

impl LanguageServerBuilder {
    /// Adds arguments to the command, such as `--stdio`.
    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    /// Sets the protocol's name for the language, where evalkit does not know it from the extension.
    pub fn language_id(mut self, id: impl Into<String>) -> Self {
        self.options.language_id = id.into();
        self
    }

    /// Sets the `initializationOptions` that the server is sent.
    pub fn initialization_options(mut self, options: Value) -> Self {
        self.options.initialization = options;
        self
    }

    /// Limits the wait for the server to start, and for each verdict. The default is 20 seconds.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.options.timeout = timeout;
        self
    }

    /// Sets how long published diagnostics must stand before they count as final. The default is
    /// 200 ms. Raise it for a server that publishes its syntax errors first and the rest later.
    pub fn quiet_period(mut self, quiet_period: Duration) -> Self {
        self.options.quiet_period = quiet_period;
        self
    }

    /// Starts the server, and waits until it is ready.
    ///
    /// # Errors
    ///
    /// The command cannot be run, or does not answer as a language server within the timeout.
    pub async fn start(self) -> Result<LanguageServer, ValidatorError> {
        let (process, connection) = Process::spawn(self.command).map_err(ValidatorError)?;
        let mut session = Session::new(connection, process.folder().to_owned(), self.options);
        let (jobs, queue) = mpsc::channel::<Job>();
        let (ready, started) = oneshot::channel();
        thread::spawn(move || {
            let mut health = session.initialize();
            let _ = ready.send(health.clone());
            // A trial that has timed out no longer waits for its verdict.
            for (program, verdict) in queue.into_iter().filter(|job| !job.1.is_closed()) {
                let found = health.and_then(|()| session.validate(&program));
                health = found.as_ref().map(drop).map_err(Problem::clone);
                let _ = verdict.send(found);
            }
        });
        let server = LanguageServer { jobs, process: Arc::new(process) };
        server.wait(started).await?;
        Ok(server)
    }
}

impl LanguageServer {
    async fn wait<T>(
        &self,
        answer: oneshot::Receiver<Result<T, Problem>>,
    ) -> Result<T, ValidatorError> {
        let answer = answer.await.unwrap_or_else(|_| Err("was lost".into()));
        answer.map_err(|what| ValidatorError(self.process.abandon(&what)))
    }
}

impl Validator for LanguageServer {
    async fn validate(&self, cx: &Context, program: &str) -> Result<Diagnostics, ValidatorError> {
        let (verdict, answer) = oneshot::channel();
        let _ = self.jobs.send((program.to_owned(), verdict));
        self.wait(answer).await.inspect_err(|error| error.note(cx))
    }
}

/// The protocol's name for a language. A server that does not know the name may find nothing wrong.
fn language_id(extension: &str) -> &str {
    match extension {
        "py" | "pyi" => "python",
        "rs" => "rust",
        "js" | "mjs" | "cjs" => "javascript",
        "jsx" => "javascriptreact",
        "ts" | "mts" | "cts" => "typescript",
        "tsx" => "typescriptreact",
        "h" => "c",
        "cc" | "cxx" | "hpp" => "cpp",
        "cs" => "csharp",
        "fs" => "fsharp",
        "rb" => "ruby",
        "kt" | "kts" => "kotlin",
        "sh" | "bash" => "shellscript",
        "ps1" => "powershell",
        "pl" | "pm" => "perl",
        "hs" => "haskell",
        "ml" => "ocaml",
        "ex" | "exs" => "elixir",
        "erl" => "erlang",
        "clj" => "clojure",
        "jl" => "julia",
        "tf" => "terraform",
        "md" => "markdown",
        "tex" => "latex",
        "yml" => "yaml",
        "htm" => "html",
        same => same,
    }
}

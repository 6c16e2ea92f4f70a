//! A language server's process, and the folder that holds its programs.

use std::io;
use std::path::Path;
use std::sync::{Mutex, OnceLock, mpsc};
use std::time::Duration;
use std::{fmt, thread};

use tempfile::TempDir;
use tokio::process::{Child, Command};

use super::wire::Connection;
use crate::support::Problem;
use crate::support::children::{self, Registration};
use crate::support::lock;

/// Dropping it kills the server.
pub(super) struct Process {
    command_line: String,
    running: Mutex<Option<Running>>,
    /// Why it was killed.
    failure: OnceLock<Problem>,
    /// Declared after `running`, so that it is removed once the server is gone.
    folder: TempDir,
}

struct Running {
    child: (Child, Registration),
    last_words: mpsc::Receiver<String>,
}

impl Process {
    pub(super) fn spawn(command: std::process::Command) -> Result<(Self, Connection), Problem> {
        let words = [command.get_program()].into_iter().chain(command.get_args());
        let command_line = words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ");
        let folder = TempDir::with_prefix("evalkit-lsp-")
            .map_err(|error| format!("cannot make a folder for the programs: {error}"))?;
        let process =
            Self { command_line, running: Mutex::default(), failure: OnceLock::new(), folder };
        let connection = process.start(command.into()).map_err(|error| {
            let what =
                format!("cannot start the language server `{}`: {error}", process.command_line);
            Problem::new(what).hint("is it installed, and on the PATH?")
        })?;
        Ok((process, connection))
    }

    fn start(&self, mut command: Command) -> io::Result<Connection> {
        let (stdin, stdout, stderr) = (io::pipe()?, io::pipe()?, io::pipe()?);
        let child = children::register(command.stdin(stdin.0).stdout(stdout.1).stderr(stderr.1))?;
        let (said, last_words) = mpsc::channel();
        thread::spawn(move || said.send(children::last_words(stderr.0)));
        *lock(&self.running) = Some(Running { child, last_words });
        Ok(Connection::new(stdout.0, stdin.1))
    }

    pub(super) fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Kills the server, and returns an error made of `what` went wrong and the end of its stderr.
    /// Later calls return that same first error.
    pub(super) fn abandon(&self, what: &Problem) -> Problem {
        let describe = || {
            let said = lock(&self.running).take().and_then(|Running { child, last_words }| {
                drop(child);
                last_words.recv_timeout(Duration::from_secs(1)).ok().filter(|said| !said.is_empty())
            });
            let said = said.map(|said| format!("; it last said: {said}")).unwrap_or_default();
            format!("the language server `{}` {what}{said}", self.command_line).into()
        };
        self.failure.get_or_init(describe).clone()
    }
}

impl fmt::Debug for Process {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Process").field(&self.command_line).finish()
    }
}

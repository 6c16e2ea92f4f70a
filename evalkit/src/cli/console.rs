//! What a command prints, and how it ends.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, BufWriter, Stdout, Write};
use std::path::Path;
use std::process::ExitCode;

use crate::report::text::{Style, Tone, escape, wrap};
use crate::support::Problem;
use crate::support::files::{check_replaceable, write_atomically};
use crate::support::secrets::{Redacting, redact};

/// How a page, and an export in each format, begins.
const OPENINGS: [&str; 5] = [
    "<!doctype html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n\
     <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'",
    r#"{"type":"trial","#,
    r#""run","test","row","#,
    "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites ",
    "## evalkit: ",
];

/// A command that could not do its work ends with status 2.
pub(super) type Outcome = Result<Exit, Problem>;

/// How a command that did its work ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Exit {
    /// Status 0.
    Success,
    /// Status 101, as when a test fails.
    Failed,
}

/// There is no `kind` called `name`. The hint is the closest of `known`, or else `otherwise`.
pub(super) fn unknown(
    kind: &str,
    name: &str,
    known: &BTreeSet<String>,
    otherwise: &str,
) -> Problem {
    let problem = Problem::new(format!("there is no {kind} `{name}`")).hint(otherwise);
    problem.suggest(name, known.iter().map(String::as_str))
}

/// Standard output, for `write!`. Once its reader has gone, what is written is dropped, so that a
/// command's work and its exit status do not depend on who listens.
pub(super) struct Console {
    out: Option<Redacting<BufWriter<Stdout>>>,
    pub(super) style: Style,
}

impl Console {
    pub(super) fn new() -> Self {
        Self {
            out: Some(Redacting(BufWriter::new(io::stdout()))),
            style: Style::detect(&io::stdout()),
        }
    }

    /// Prints any text as a paragraph, escaped and wrapped.
    pub(super) fn say(&mut self, tone: Tone, text: impl AsRef<str>) -> io::Result<()> {
        let paragraph = self.style.paint(tone, &wrap(text.as_ref(), "", ""));
        self.write_all(paragraph.as_bytes())
    }

    /// Writes the file that the user named, wholly or not at all, and says so on standard error.
    pub(super) fn save(
        &mut self,
        path: &Path,
        fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<(), Problem> {
        check_replaceable(path, &OPENINGS)?;
        let fill = |file: &mut dyn Write| fill(&mut Redacting(file));
        // A link, a pipe or a device such as /dev/stdout is written through, never replaced.
        let written = match fs::symlink_metadata(path) {
            Ok(existing) if !existing.is_file() => File::create(path).and_then(|file| {
                let mut file = BufWriter::new(file);
                fill(&mut file).and_then(|()| file.flush())
            }),
            _ => write_atomically(path, fill),
        };
        written.map_err(|error| Problem::new(format!("cannot write: {error}")).in_file(path))?;
        self.complain("wrote", &path.display().to_string());
        Ok(())
    }

    /// Whether the reader has gone, so that a command that only prints can stop.
    pub(super) fn is_closed(&self) -> bool {
        self.out.is_none()
    }

    /// Says on standard error what was skipped or looks wrong.
    pub(super) fn warn(&mut self, message: impl Display) {
        self.complain("warning", &message.to_string());
    }

    /// Says on standard error what is about to take a while.
    pub(super) fn announce(&mut self, activity: &str, subject: &str) {
        self.complain(activity, subject);
    }

    fn complain(&mut self, label: &str, message: &str) {
        // A failure to write shows again in `finish`, and one of standard error has nowhere to go.
        let _ = self.flush();
        // Not wrapped, so that an editor can still follow `file:line`.
        let message = redact(message);
        let lines: Vec<_> = message.lines().map(escape).collect();
        let _ = writeln!(io::stderr(), "{label}: {}", lines.join("\n"));
    }

    pub(super) fn finish(mut self, outcome: Outcome) -> ExitCode {
        match outcome.and_then(|exit| Ok(self.flush().map(|()| exit)?)) {
            Ok(Exit::Success) => ExitCode::SUCCESS,
            Ok(Exit::Failed) => ExitCode::from(101),
            Err(problem) => {
                self.complain("error", &problem.to_string());
                ExitCode::from(2)
            }
        }
    }

    fn attempt(&mut self, act: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
        match self.out.as_mut().map_or(Ok(()), |out| act(out)) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => self.out = None,
            Err(error) => {
                return Err(io::Error::other(Problem::new(format!(
                    "cannot write the output: {error}"
                ))));
            }
            Ok(()) => {}
        }
        Ok(())
    }
}

impl Write for Console {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.attempt(|out| out.write_all(bytes)).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.attempt(|out| out.flush())
    }
}

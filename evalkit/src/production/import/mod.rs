//! Reads logged conversations, in whichever format, as [`Trace`]s.
//!
//! ```no_run
//! use evalkit::import::{self, Entry};
//!
//! for entry in import::read("logs") {
//!     match entry? {
//!         Entry::Trace(trace) => println!("{} calls", trace.tool_calls().len()),
//!         Entry::Skipped(line) => eprintln!("skipped {line}"),
//!     }
//! }
//! # Ok::<(), import::ImportError>(())
//! ```
//!
//! # Formats
//!
//! A file holds one export, a list of them, or one to a line. A folder gives every file beneath it
//! that is named or starts like JSON, except hidden ones.
//!
//! | Format | A conversation is | Its attributes are |
//! |---|---|---|
//! | Messages of Chat Completions, Responses, Anthropic, Gemini, Ollama, Bedrock, LangChain, pydantic-ai or the AI SDK | a list of messages, an object with `messages`, `input` or `contents`, or a `request` with its `response` | the scalar fields of the object, of `metadata` and of `attributes` |
//! | Vapi | a call, or an end-of-call report | `endedReason`, `cost`, `assistantId`, `successEvaluation`, `structuredData`, `metadata` |
//! | OpenTelemetry spans: OTLP/JSON, a trace from Tempo, or one span to a line | all spans of one `traceId` | those of the resource, the root and the agent spans, and `model` |
//! | evalkit | a line of `Trace::to_json`, from a `Recorder`; or a trial of a stored run | those that were set |
//!
//! - **Spans** may come in any order, over several lines and files, twice, or without their root. A
//!   trace with no agent, model or tool span is passed over.
//! - **A call counts once** when it appears as a request, as a span and in later inputs. So does a
//!   call or a model's request that two instrumentors report, and an MCP span inside the span of
//!   the same tool.
//! - **Ids** come from the log, or else from the content. A conversation that is logged again under
//!   its id counts once; a different one under the same id gets a suffix.
//! - **A request and its response** may each be JSON text, and may be inside a `body`, `data`,
//!   `json` or `result`. The response may also be named `output` or `completion`.
//! - **Times** are in UTC. A message list takes its own from a field such as `timestamp`,
//!   `startTime` or `created_at`, in ISO 8601, in RFC 2822 or as a count since 1970. Without one,
//!   its day is `undated`. One that cannot be read is kept in the attribute `evalkit.unread_time`.
//! - **A call's status** is `ok`, `error`, `denied` or `not_run`. A call that waits for a person's
//!   approval is `not_run`. A call is an `error` if its span or its message says so, or if its
//!   result does, as `{"ok": false}` and `Error: sold out` do. In Vapi, so is one whose result
//!   starts with `No result returned`.
//! - **Arguments** that were not recorded, or were redacted, are unknown and never `{}`.
//! - **Calls are unknown** when the log may lack one. The commands warn of it, and no check on
//!   calls passes. This happens when:
//!   - an assistant's message holds a list, an object or a part that is in no known form;
//!   - a finish reason, a result or a `tool_calls` list shows a call that is not in the log;
//!   - another field of the record holds a call, or may be the answer that the record lacks;
//!   - a request offers tools, and only the words of its answer are logged;
//!   - a trace has no tool span, and its spans do not hold the model's answers.
//! - **A bad line** is counted, named as `file:line` and skipped. A file with nothing readable is
//!   an error, but an empty one among others is passed over.
//!
//! # `evalkit trace --format jsonl`
//!
//! Each conversation has `text`, `usage` and `tool_calls` added. `tool_calls` is flat and in start
//! order. Each call has `id`, `name`, `status`, `parent` (the calling tool's name, or null),
//! `parent_id`, `result`, `server`, `start_ms`, `duration_ms`, and either `unparsable` or
//! `arguments`, which is an object or `"unknown"`.
//!
//! # In an evaluation
//!
//! A trial's label `sample` is `random`, `high_risk`, `all` or `unreadable`. A conversation whose
//! attribute `high_risk` is true is never left out. Gates count the high-risk picks, and `evalkit
//! health` does not. An unreadable conversation's id is its place, such as `chats.jsonl:201`; only
//! a torn last line is just a warning. `--budget` does not count the costs in a log.
//!
//! # Limits
//!
//! | Limit | Past it |
//! |---|---|
//! | 64 MiB in a line, or in the spans of one trace | It is skipped. In a gzip file, a longer line refuses the file |
//! | 64 MiB in a JSON document over several lines | The file is refused |
//! | 300,000 JSON values in a conversation (a span counts about 20); 8,000,000 in an OTLP export | It is skipped |
//! | Calls nested 32 deep, values 48 deep, JSON 127 deep; no cycle among spans | The conversation is skipped. In a message list, deeper arguments are unparsable and a deeper result is kept as text |
//! | A gzip file unpacks to 500 times its size, or to 8 MiB | The file is refused |
//! | 100,000 lines or 128 MiB in a row with nothing readable | The file is refused |
//!
//! Spans beyond 32 MiB wait in a temporary file under `TMPDIR`.

mod documents;
mod export;
mod files;
mod foreign;
mod ids;
mod json;
mod limits;
mod otlp;
mod reader;
mod record;
mod sample;
mod spill;
#[cfg(test)]
mod tests;
mod time;
mod values;
mod vapi;

use std::fmt;
use std::path::{Path, PathBuf};

pub use reader::Conversations;
pub(crate) use sample::Sample;
pub(crate) use time::{UNDATED, day, hour};
#[cfg(feature = "cli")]
pub(crate) use {
    crate::trace::logged::number,
    evalkit_providers::conversation::scalar_text,
    export::TEST_ATTRIBUTE,
    otlp::requests,
    sample::Pick,
    time::{UNREAD_TIME_ATTRIBUTE, timestamp},
    values::{attribute, is_set},
};

use crate::support::Problem;
use crate::support::public_error;
use crate::trace::Trace;

/// Streams the conversations in a file, or in all the logs beneath a folder.
///
/// A file holds one export, or one to a line, and may be gzipped. Each conversation gets an id
/// that no other has, and that is the same on every reading.
pub fn read(path: impl AsRef<Path>) -> Conversations {
    read_all(vec![path.as_ref().to_owned()])
}

/// Reads several paths as one log, so that a trace whose spans are spread over them is whole.
pub(crate) fn read_all(paths: Vec<PathBuf>) -> Conversations {
    Conversations::new(paths)
}

/// One thing found in a log.
#[derive(Clone, Debug, PartialEq)]
pub enum Entry {
    /// A conversation.
    Trace(Trace),
    /// Something that could not be read. Reading goes on after it.
    Skipped(Skipped),
}

/// A line that could not be read. It displays as `file:line: reason`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Skipped {
    /// The file that holds it.
    pub path: PathBuf,
    /// Its number, from 1.
    pub line: u64,
    /// What is wrong with it.
    pub reason: String,
    /// The line is the file's last, and its writer has not finished it, so no conversation was
    /// lost.
    pub(crate) is_unwritten: bool,
}

impl fmt::Display for Skipped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}: {}", self.path.display(), self.line, self.reason)
    }
}

/// Why a log was refused. Nothing follows it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ImportError(Problem);
public_error!(ImportError);

impl ImportError {
    fn new(path: &Path, line: Option<u64>, what: impl fmt::Display, hint: &str) -> Self {
        Self(line.into_iter().fold(Problem::new(what), Problem::at).hint(hint).in_file(path))
    }
}

//! OTLP/JSON with the attributes of OpenTelemetry GenAI, OpenInference, or a library in [`keys`].
//!
//! Each span is first cut down to a [`Span`], which is the same for all of them and small
//! enough to wait until the whole log has been read.

mod attributes;
mod conventions;
mod events;
mod flattened;
mod keys;
mod level;
mod lone;
mod pairing;
mod repeats;
mod same_request;
mod tool;
mod tree;
mod turns;
mod unseen;
mod wire;

use std::rc::Rc;

use evalkit_providers::{Stop, ToolCall};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

pub(super) use lone::as_export;
pub(super) use tree::assemble;
pub(super) use wire::read;

use crate::trace::logged::REDACTED;
use crate::trace::{CallResult, ModelCall, Role, ToolUse};

/// The attribute that holds a conversation's [`Request`]s.
const REQUESTS_ATTRIBUTE: &str = "evalkit.requests";

/// A request to a dependency, such as an HTTP service or a database. It is not a tool call.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Request {
    pub(crate) to: String,
    pub(crate) failed: bool,
    pub(crate) duration_ms: Option<f64>,
}

/// The requests that a conversation's client spans describe.
#[cfg(any(test, feature = "cli"))]
pub(crate) fn requests(trace: &crate::trace::Trace) -> Vec<Request> {
    trace
        .attribute(REQUESTS_ATTRIBUTE)
        .and_then(|all| Vec::deserialize(all).ok())
        .unwrap_or_default()
}

/// The spans of one trace that one resource sent in one export. They wait as JSON text, which takes
/// a small part of the room of its values.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Fragment {
    pub(super) trace_id: String,
    resource: Rc<Box<RawValue>>,
    spans: Vec<Box<RawValue>>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Span {
    id: String,
    parent: String,
    /// A hash of the instrumentation that wrote the span. With the hash of its `name`, it helps to
    /// tell one call that was reported twice from two separate calls.
    writer: u32,
    name: u32,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_mcp: bool,
    /// Nanoseconds since 1970; 0 when not recorded.
    start: u64,
    end: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    /// The scalar attributes that no convention gives a meaning to.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    facts: Map<String, Value>,
    work: Work,
}

#[derive(Debug, Serialize, Deserialize)]
enum Work {
    Tool(ToolUse),
    Model(Box<ModelSpan>),
    /// An agent or a chain: what it was asked, and what it answered.
    Agent {
        input: Vec<Turn>,
        output: Vec<Turn>,
    },
    /// A request to the dependency of this name.
    Request(String),
    Other,
}

#[derive(Debug, Serialize, Deserialize)]
struct ModelSpan {
    call: ModelCall,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    response_id: String,
    /// A hash of which attributes it has, which tells instrumentors apart where a log names none.
    layout: u32,
    input: Vec<Turn>,
    output: Vec<Turn>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    gap: Option<Gap>,
}

/// Why a model's answer may have had more calls than were read.
#[derive(Debug, Serialize, Deserialize)]
enum Gap {
    NoContent,
    Unread(String),
}

impl ModelSpan {
    fn calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.output.iter().filter_map(|turn| match turn {
            Turn::Call(call) => Some(call),
            _ => None,
        })
    }
}

/// One part of a model's input or output.
#[derive(Debug, Serialize, Deserialize)]
enum Turn {
    Said(Role, String),
    Call(ToolCall),
    Result(CallResult),
}

/// What a model was given, or what it answered.
#[derive(Default)]
struct Turns {
    all: Vec<Turn>,
    /// The span recorded the messages. This tells an empty answer from one that was not logged.
    is_logged: bool,
    /// Why they may hold a call that was not read.
    unread: Option<String>,
    stop: Option<Stop>,
}

impl Turns {
    fn say(&mut self, role: Role, text: &str) {
        if !text.trim().is_empty() && text != REDACTED {
            self.all.push(Turn::Said(role, text.to_owned()));
        }
    }
}

/// What a span is inside of.
#[derive(Clone, Copy, Default)]
struct Place {
    parent: Option<usize>,
    /// The nearest tool span above it.
    tool: Option<usize>,
    /// The nearest model span above it, unless a tool span is nearer.
    model: Option<usize>,
    tools_above: usize,
}

impl Span {
    fn duration_ms(&self) -> Option<f64> {
        (self.start > 0 && self.end >= self.start).then(|| milliseconds(self.end - self.start))
    }
}

fn milliseconds(nanoseconds: u64) -> f64 {
    crate::trace::milliseconds(std::time::Duration::from_nanos(nanoseconds))
}

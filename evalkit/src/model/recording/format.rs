//! The lines of a recording: a header, the parts that requests share, and the calls.

use std::borrow::Cow;

use evalkit_providers::{Message, Request, Response, Settings, ToolSpec};
use serde::{Deserialize, Serialize};

use crate::support::stable_hash;
use crate::trace::Purpose;

pub(super) const VERSION: u32 = 1;

/// One line, for writing.
#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Line<'a> {
    Recording(&'a Header),
    Part(&'a Part),
    Call(&'a Call),
    /// Only in a journal: the calls of this trial that came before no longer count.
    Replace {
        row: Option<&'a str>,
        repeat: u32,
    },
}

impl Line<'_> {
    pub(super) fn write_to(&self, buffer: &mut Vec<u8>) {
        serde_json::to_writer(&mut *buffer, self).expect("a line has only string keys");
        buffer.push(b'\n');
    }
}

/// As much of any line as sorting and indexing need.
#[derive(Deserialize)]
pub(super) struct Head<'a> {
    #[serde(rename = "type")]
    pub(super) kind: Kind,
    #[serde(borrow, default)]
    pub(super) id: Cow<'a, str>,
    #[serde(borrow, default)]
    pub(super) row: Option<Cow<'a, str>>,
    #[serde(default)]
    pub(super) repeat: u32,
    #[serde(default)]
    pub(super) purpose: Purpose,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Kind {
    Recording,
    Part,
    Call,
    Replace,
}

/// The first line.
#[derive(Serialize, Deserialize)]
pub(super) struct Header {
    pub(super) version: u32,
    pub(super) model: String,
    pub(super) test: String,
}

impl Header {
    pub(super) fn new(model: &str, test: &str) -> Self {
        Self { version: VERSION, model: model.to_owned(), test: test.to_owned() }
    }
}

/// A tool or a system prompt, stored once however many requests hold it.
#[derive(Serialize, Deserialize)]
pub(super) struct Part {
    pub(super) id: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) tool: Option<ToolSpec>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) text: Option<String>,
}

/// One request and its answer.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Call {
    pub(crate) row: Option<String>,
    pub(crate) repeat: u32,
    #[serde(default, skip_serializing_if = "Purpose::is_agent")]
    pub(crate) purpose: Purpose,
    /// The judge or the simulated user that was asked. The header names the model under test.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) model: Option<String>,
    /// The fallback that answered in place of the model that was asked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) answered_by: Option<String>,
    pub(crate) request: StoredRequest,
    pub(crate) response: Response,
    /// Kept only for a test that gates on latency, since it would change every line of a diff.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) latency_ms: Option<f64>,
}

/// A provider-neutral request whose system prompt and tools are named by their parts' ids.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct StoredRequest {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) system: Option<String>,
    pub(super) messages: Vec<Message>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) tools: Vec<String>,
    pub(super) settings: Settings,
}

impl From<&Request> for StoredRequest {
    fn from(request: &Request) -> Self {
        let mut messages = request.messages.clone();
        for message in &mut messages {
            if let Message::Assistant { native, .. } = message {
                *native = None;
            }
        }
        Self {
            system: request.system.as_deref().map(system_id),
            messages,
            tools: request.tools.iter().map(tool_id).collect(),
            settings: request.settings.clone(),
        }
    }
}

pub(super) fn system_id(text: &str) -> String {
    format!("system#{:016x}", stable_hash(&[text]))
}

pub(super) fn tool_id(tool: &ToolSpec) -> String {
    format!("{}@{:016x}", tool.name(), tool.fingerprint())
}

/// The name in a [`tool_id`].
pub(super) fn tool_name(id: &str) -> &str {
    id.rsplit_once('@').map_or(id, |(name, _)| name)
}

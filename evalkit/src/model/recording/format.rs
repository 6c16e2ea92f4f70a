//! The lines of a recording: a header, the parts that requests share, and the calls.

use std::borrow::Cow;
use std::sync::Arc;

use evalkit_providers::{Image, Message, Response, ToolSpec};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::extent::Extent;
use crate::context::ToolExchange;
use crate::score::Fault;
use crate::support::owner::Owner;
use crate::support::{distinct, secrets, stable_hash};
use crate::trace::Purpose;

/// Version 1 wrote out every message of every request, and version 2 had no lines about tools. Each
/// is valid in the later ones.
pub(super) const VERSION: u32 = 3;

/// Whose calls a line holds.
#[derive(Clone, Debug, Serialize)]
pub(super) struct TrialKey {
    pub(super) row: Option<String>,
    pub(super) repeat: u32,
}

/// One line, for writing.
#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum RecordingLine<'a> {
    Recording(&'a Header),
    Part(&'a Part),
    Call {
        #[serde(flatten)]
        trial: &'a TrialKey,
        #[serde(flatten)]
        call: &'a RecordedCall<Piece>,
    },
    Tool {
        #[serde(flatten)]
        trial: &'a TrialKey,
        #[serde(flatten)]
        tool: &'a ToolExchange,
    },
    Crash {
        #[serde(flatten)]
        trial: &'a TrialKey,
        crash: &'a Crash,
    },
    /// What `cx.now()` gave the trial, in milliseconds since 1970.
    Time {
        #[serde(flatten)]
        trial: &'a TrialKey,
        now_ms: i64,
    },
    /// Only in a journal: these calls stand in place of all that the trial had. They share a line,
    /// so that a crash cannot leave half of them.
    Replace {
        #[serde(flatten)]
        trial: &'a TrialKey,
        now_ms: Option<i64>,
        calls: Vec<RecordedCall<Piece>>,
    },
    /// Only in a journal: drop one of the trial's calls. `call` counts the trial's calls in this
    /// journal, from 1.
    Forget {
        #[serde(flatten)]
        trial: &'a TrialKey,
        call: usize,
    },
}

impl RecordingLine<'_> {
    pub(super) fn to_bytes(&self) -> Vec<u8> {
        let mut line = Vec::with_capacity(1024);
        serde_json::to_writer(&mut line, self).expect("a line has only string keys");
        let mut line = secrets::redact_line(line);
        line.push(b'\n');
        line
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
    #[serde(default)]
    pub(super) call: usize,
    pub(super) now_ms: Option<i64>,
    pub(super) crash: Option<Crash>,
    #[serde(borrow, default)]
    pub(super) calls: Vec<&'a RawValue>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Kind {
    Recording,
    Part,
    Call,
    Tool,
    Crash,
    Time,
    Replace,
    Forget,
}

/// How a proxied agent failed once its real tools had run. A replay that skips them cannot see it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Crash {
    pub(crate) fault: Fault,
    pub(crate) reason: String,
    /// A hash of the requests that came before it, since a trial may be recorded under several prompts.
    pub(crate) after: String,
}

impl Crash {
    /// What [`Crash::after`] holds for a trial that has had these answers, in any order.
    pub(crate) fn mark_of(answered: &[Arc<RecordedCall>]) -> String {
        let own = answered.iter().filter(|call| call.purpose.is_agent() && !call.is_abandoned);
        let shape = |call: &Arc<RecordedCall>| {
            let StoredRequest { system, messages, tools, .. } = &call.request;
            json!([system, messages.len(), distinct(tools.iter().map(Arc::as_ref))]).to_string()
        };
        format!("{:016x}", stable_hash(&[&distinct(own.map(shape)).concat()]))
    }
}

/// The first line.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Header {
    pub(super) version: u32,
    pub(super) model: String,
    pub(super) test: String,
    #[serde(flatten)]
    pub(super) owner: Option<Owner>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) variant: Option<String>,
    #[serde(flatten)]
    pub(super) extent: Extent,
}

impl Header {
    pub(super) fn new(model: &str, test: &str, variant: Option<&str>) -> Self {
        let variant = variant.map(str::to_owned);
        Self {
            version: VERSION,
            model: model.to_owned(),
            test: test.to_owned(),
            variant,
            owner: None,
            extent: Extent::default(),
        }
    }
}

/// A tool, a system prompt or an image, stored once however many requests hold it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Part {
    pub(super) id: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) tool: Option<ToolSpec>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) text: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) image: Option<Image>,
}

/// One request and its answer. `M` is a message in memory, and a [`Piece`] on disk.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct RecordedCall<M = Arc<Message>> {
    #[serde(default, skip_serializing_if = "Purpose::is_agent")]
    pub(crate) purpose: Purpose,
    /// The judge or the simulated user that was asked. The header names the model under test.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) model: Option<String>,
    /// The fallback that answered in place of the model that was asked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) answered_by: Option<String>,
    /// A hash of the provider's `extra_body`, empty if it had none. Before version 3 it is not known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) extra_body: Option<String>,
    /// The agent had stopped waiting for the answer.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_abandoned: bool,
    /// Which of the user's turns a service made it in, from 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) turn: Option<u32>,
    pub(crate) request: StoredRequest<M>,
    pub(crate) response: Arc<Response>,
    /// The provider's error, if the request did not fit the model's context. The response is then
    /// empty.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) overflow: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) latency_ms: Option<f64>,
    /// `--record` added it to a trial that had taken another way, as after an edit of the prompt.
    /// So it is not what the agent did after the call on the line before.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) branches: bool,
}

impl<M> RecordedCall<M> {
    /// Whether `model`, a run's model for the call's purpose, is the one that was asked then.
    pub(crate) fn was_put_to(&self, model: Option<&str>) -> bool {
        self.model.as_deref().zip(model).is_none_or(|(then, now)| then == now)
    }

    pub(super) fn with_messages<N>(
        &self,
        base: Option<usize>,
        messages: Vec<N>,
    ) -> RecordedCall<N> {
        let request = StoredRequest {
            server: self.request.server.clone(),
            model: self.request.model.clone(),
            system: self.request.system.clone(),
            base,
            messages,
            tools: self.request.tools.clone(),
            settings: self.request.settings.clone(),
            rest: self.request.rest.clone(),
            folder: self.request.folder.clone(),
        };
        RecordedCall {
            purpose: self.purpose,
            model: self.model.clone(),
            answered_by: self.answered_by.clone(),
            extra_body: self.extra_body.clone(),
            is_abandoned: self.is_abandoned,
            turn: self.turn,
            request,
            response: Arc::clone(&self.response),
            overflow: self.overflow.clone(),
            latency_ms: self.latency_ms,
            branches: self.branches,
        }
    }
}

/// A provider-neutral request whose system prompt and tools are named by their parts' ids.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredRequest<M = Arc<Message>> {
    /// Only in version 2: the MCP server that was asked in place of a model.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) server: Option<String>,
    /// The model that an agent named, where `PROVIDER:*` let it choose.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) model: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) system: Option<String>,
    /// On disk: the trial's earlier call, from 1, whose messages this one repeats.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) base: Option<usize>,
    #[serde(default = "Vec::new")]
    pub(super) messages: Vec<M>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) tools: Vec<Arc<str>>,
    #[serde(default)]
    pub(super) settings: secrets::StoredSettings,
    /// Of a request that came through the proxy: all else that could change the answer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) rest: Option<Value>,
    /// The working folder, if the request names it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) folder: Option<String>,
}

/// All that is recorded of one trial.
#[derive(Clone, Default)]
pub(crate) struct RecordedTrial {
    pub(crate) now_ms: Option<i64>,
    pub(crate) calls: Vec<Arc<RecordedCall>>,
    pub(crate) tools: Vec<ToolExchange>,
    pub(crate) crashes: Vec<Crash>,
}

/// A tool's result that a recording holds, on a line of its own or in a request.
pub(super) struct Known {
    /// The answer that asked for the call, and the call's index in that answer. It is known only for
    /// a result that was found in a later request.
    pub(super) asked: Option<(Arc<RecordedCall>, usize)>,
    pub(super) tool: ToolExchange,
}

impl StoredRequest {
    /// The ids of the parts that it refers to.
    pub(super) fn parts(&self) -> impl Iterator<Item = &str> {
        let images = self.messages.iter().filter_map(|message| match &**message {
            Message::Image { image, .. } => image.url(),
            _ => None,
        });
        self.system.as_deref().into_iter().chain(self.tools.iter().map(Arc::as_ref)).chain(images)
    }
}

/// Some of a request's messages, on disk.
#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub(super) enum Piece {
    /// An inclusive range, counted from 1, of the base call's messages. The base call's reply counts
    /// as its last message.
    Repeated(usize, usize),
    New(Arc<Message>),
}

pub(super) fn system_id(text: &str) -> String {
    format!("system#{:016x}", stable_hash(&[text]))
}

/// The id that replaces an inline image's data in a stored request. An image given by URL has none.
pub(super) fn image_id(image: &Image) -> Option<String> {
    image.base64().map(|_| format!("image#{:016x}", image.fingerprint()))
}

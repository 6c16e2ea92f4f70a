//! The five wire protocols. Each is two pure functions, `encode` and `decode`. Below them, `forms`
//! reads the messages of all five, and of frameworks; above them, `serve` speaks each to an agent.

mod anthropic;
mod arguments;
mod body;
mod chat;
mod ending;
mod failure;
pub(crate) mod forms;
mod gemini;
mod history;
mod names;
mod ollama;
mod reply;
mod responses;
pub mod serve;
mod stray;
#[cfg(test)]
mod tests;
mod translation;
pub(crate) mod unlisted;
mod values;
pub(crate) mod written;

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use http::{HeaderMap, Method};
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use self::body::Body;
pub(crate) use self::body::{Dialect, as_sent};
use self::history::Kept;
use self::names::ToolNames;
pub(crate) use self::reply::Decoded;
use self::serve::WireRequest;
pub(crate) use self::translation::Translation;
use crate::{ErrorKind, NativeTurn, ProviderError, Request, json};

/// How much of a reply's depth is read. It leaves room for arguments at their own limit, and for a
/// recording around the turn.
const REPLY_DEPTH: usize = json::VALUE_DEPTH + 16;

/// The form in which a server takes requests and gives replies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Protocol {
    /// OpenAI's Chat Completions, which most other servers and gateways also speak.
    #[serde(rename = "openai-chat")]
    OpenAiChat,
    /// OpenAI's Responses.
    #[serde(rename = "openai-responses")]
    OpenAiResponses,
    /// Anthropic's Messages.
    Anthropic,
    /// Ollama's `/api/chat`.
    Ollama,
    /// Google's `generateContent`.
    Gemini,
}

impl Protocol {
    /// Its name in `evalkit.toml`, such as `openai-chat`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::OpenAiChat => "openai-chat",
            Self::OpenAiResponses => "openai-responses",
            Self::Anthropic => "anthropic",
            Self::Ollama => "ollama",
            Self::Gemini => "gemini",
        }
    }

    /// The protocol in which `body` holds an answer.
    fn of_reply(body: &Value) -> Option<Self> {
        let answers = [
            (Self::OpenAiChat, &body["choices"][0]["message"]),
            (Self::OpenAiResponses, &body["output"][0]),
            (Self::Anthropic, &body["content"][0]),
            (Self::Ollama, &body["message"]),
            (Self::Gemini, &body["candidates"][0]["content"]),
        ];
        answers.into_iter().find(|(_, answer)| answer.is_object()).map(|(protocol, _)| protocol)
    }

    /// `base` with the protocol's path, less whatever of it `base` already ends in.
    pub(crate) fn url(self, base: &Url) -> Url {
        let path = base.path().trim_end_matches('/');
        let (version, route) = match self {
            Self::OpenAiChat => ("", "/chat/completions"),
            Self::OpenAiResponses => ("", "/responses"),
            Self::Anthropic => ("/v1", "/messages"),
            Self::Ollama => ("/api", "/chat"),
            Self::Gemini => ("/v1beta", "/models"),
        };
        let path = path.strip_suffix(route).unwrap_or(path);
        let names_a_version = self == Self::Gemini
            && ["/v1", "/v1alpha", "/publishers/google"].iter().any(|end| path.ends_with(end));
        let version = if path.ends_with(version) || names_a_version { "" } else { version };
        let mut url = base.clone();
        url.set_path(&format!("{path}{version}{route}"));
        url
    }

    /// Where a request for `model` goes, given the protocol's [`url`](Self::url).
    pub(crate) fn model_url(self, url: &Url, model: &str) -> Url {
        let mut url = url.clone();
        if self == Self::Gemini
            && let Ok(mut path) = url.path_segments_mut()
        {
            path.push(&format!("{}:generateContent", model.trim_start_matches("models/")));
        }
        url
    }
}

impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// A request to a server, but for its headers.
pub(crate) struct HttpRequest {
    pub(crate) method: Method,
    pub(crate) url: Url,
    pub(crate) body: Vec<u8>,
}

/// What a server sent back.
pub(crate) struct HttpReply<'a> {
    pub(crate) status: u16,
    pub(crate) headers: &'a HeaderMap,
    pub(crate) body: &'a str,
}

impl HttpReply<'_> {
    fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok().map(str::trim)
    }

    /// The body; null if it is not JSON.
    fn json(&self, most_values: usize) -> Result<Value, ProviderError> {
        let text = self.body.trim_start_matches('\u{feff}');
        failure::refuse_form(self, text, most_values)?;
        let text = json::without_lone_surrogates(text);
        let text = crate::long_integer::wrap_foreign(&text);
        let whole =
            serde_json::from_str(&text).ok().filter(|parsed| json::fits(parsed, REPLY_DEPTH));
        let cut = || serde_json::from_str(&json::cut_below(&text, REPLY_DEPTH));
        Ok(match whole.map_or_else(cut, Ok) {
            Ok(Value::Array(mut wrapped)) if wrapped.len() == 1 => wrapped.remove(0),
            Ok(body) => body,
            Err(_) => Value::Null,
        })
    }
}

/// One request, and all that is needed to write it and to read its reply.
pub(crate) struct Exchange<'a> {
    protocol: Protocol,
    dialect: &'a Dialect,
    model: &'a str,
    request: &'a Request,
    /// The system prompt, less the parts that are in `kept`.
    system: Option<Cow<'a, str>>,
    names: ToolNames<'a>,
    /// The agent's own request, where it is in this protocol and so is passed on.
    pub(crate) wire: Option<&'a WireRequest>,
    /// For each message that is not an image, and once more for the end. Often empty.
    kept: Vec<Kept>,
    /// The messages to write. Unless it is all of them, it starts at 0 or at a model's turn.
    part: Range<usize>,
}

impl<'a> Exchange<'a> {
    pub(crate) fn new(
        protocol: Protocol,
        dialect: &'a Dialect,
        model: &'a str,
        request: &'a Request,
    ) -> Self {
        let wire = request.wire.as_deref().filter(|wire| wire.protocol == protocol);
        let as_written = wire.map_or(&[][..], |wire| &wire.read.tools);
        let names = ToolNames::new(protocol, &request.tools, as_written);
        let translated = request.wire.as_deref().filter(|_| wire.is_none());
        let (system, kept) = match translated.filter(|wire| wire.system_texts().has_later_ones()) {
            Some(wire) => serve::forward::system_in_place(wire, request),
            None => (request.system.as_deref().map(Cow::from), Vec::new()),
        };
        let part = 0..request.messages.len();
        Self { protocol, dialect, model, request, system, names, wire, kept, part }
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let is_plain = self.wire.is_none() && self.kept.is_empty();
        if let Some(text) = is_plain.then(|| self.encode_from_last_turn()).flatten() {
            return text;
        }
        let body = self.wire.map_or_else(|| self.body(), |wire| serve::forward::body(self, wire));
        body.finish(&self.dialect.extra_body)
    }

    fn body(&self) -> Body<'_> {
        match self.protocol {
            Protocol::OpenAiChat => chat::encode(self),
            Protocol::OpenAiResponses => responses::encode(self),
            Protocol::Anthropic => anthropic::encode(self),
            Protocol::Ollama => ollama::encode(self),
            Protocol::Gemini => gemini::encode(self),
        }
    }

    /// The list of turns in the body.
    fn conversation(&self) -> Vec<Value> {
        match self.protocol {
            Protocol::OpenAiChat => chat::messages(self),
            Protocol::OpenAiResponses => responses::input(self),
            Protocol::Anthropic => anthropic::messages(self),
            Protocol::Ollama => ollama::messages(self),
            Protocol::Gemini => gemini::contents(self),
        }
    }

    /// The system prompt, for a protocol that has it at the start of the conversation.
    fn opening(&self) -> Option<&str> {
        self.system.as_deref().filter(|_| self.part.start == 0)
    }

    pub(crate) fn decode(&self, reply: &HttpReply) -> Result<Decoded, ProviderError> {
        let mut body = reply.json(failure::REPLY_VALUES)?;
        if let Some(failure) = failure::Failure::find(reply, &body) {
            return failure.outcome(self);
        }
        let reported_cost = body["usage"]["cost"]
            .as_f64()
            .or_else(|| reply.header("x-litellm-response-cost")?.parse().ok());
        let called = stray::names_called(&body);
        // Decoding takes the body apart.
        let spoken = || Protocol::of_reply(&reply.json(failure::REPLY_VALUES).ok()?);
        let mut decoded = match self.protocol {
            Protocol::OpenAiChat => chat::decode(self, &mut body),
            Protocol::OpenAiResponses => responses::decode(self, &mut body),
            Protocol::Anthropic => anthropic::decode(self, &mut body),
            Protocol::Ollama => ollama::decode(self, &mut body),
            Protocol::Gemini => gemini::decode(self, &mut body),
        }
        .map_err(|error| match spoken().filter(|spoken| *spoken != self.protocol) {
            Some(spoken) => {
                let message =
                    format!("the reply is in the protocol `{spoken}`, not `{}`", self.protocol);
                ProviderError::new(ErrorKind::Incompatible, message)
            }
            None => error,
        })?;
        let read = &decoded.response.tool_calls;
        let was_read = |name: &str| {
            read.iter().any(|call| name.is_empty() || call.name() == self.names.received(name))
        };
        if let Some(name) = called.iter().find(|name| !was_read(name)) {
            decoded.add_stray_call(name);
        }
        decoded.response.usage.cost = reported_cost.filter(|cost| cost.is_finite() && *cost >= 0.0);
        if self.wire.is_some() || unlisted::is_grounded(&body) {
            let envelope = NativeTurn::new(self.protocol, serve::envelope(self.protocol, body));
            decoded.response.envelope = Some(envelope.into());
        }
        Ok(decoded)
    }
}

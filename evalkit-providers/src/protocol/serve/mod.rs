//! The protocols from the server's side, for the proxy that stands in for the vendors.
//!
//! 1. [`Session::read`] turns an agent's request into a neutral one, and keeps the body beside it.
//! 2. A provider of the same protocol is sent that body, with whatever was edited since written
//!    anew. Any other is sent the neutral request, unless that would lose part of the question.
//! 3. [`Session::write`] makes one whole reply that follows the neutral response, on top of the
//!    server's own where there is one, and derives a stream from it.

pub(super) mod fields;
pub(super) mod forward;
mod history;
mod other;
pub(super) mod reply;
mod request;
mod route;
mod state;
#[cfg(test)]
mod tests;
pub(super) mod tools;

use http::HeaderValue;
use serde_json::{Value, json};

use self::fields::Fields;
use self::reply::Reply;
pub use self::request::WireRequest;
use self::route::Route;
use self::state::State;
use super::{anthropic, chat, gemini, ollama, responses};
use crate::{Message, Protocol, Request, Response, Settings};

/// A stream is derived from a whole reply, so one buffer holds either.
pub type HttpAnswer = http::Response<Vec<u8>>;

/// What sets one protocol's server apart. A path has dots between its fields.
pub(super) struct Server {
    /// The field that holds the conversation.
    pub(super) history: &'static str,
    /// The field that holds the system prompt, unless only messages do.
    pub(super) system: Option<&'static str>,
    pub(super) paths: SettingPaths,
    /// Takes the settings that are more than a number or a list of texts.
    pub(super) read_settings: fn(&mut Fields, &mut Settings),
    /// The paths that do not change the answer, and may differ between runs.
    pub(super) incidental: &'static [&'static str],
    /// The paths that a translation may drop.
    pub(super) hints: &'static [&'static str],
    /// The fields in which a reply repeats its request.
    pub(super) echoed: &'static [&'static str],
    pub(super) reply: fn(&Reply) -> Value,
    /// The stream that amounts to a whole reply.
    pub(super) stream: fn(&WireRequest, Value) -> String,
    pub(super) error: fn(u16, &str) -> Value,
}

/// Every path at which a request may hold each setting; none if the protocol lacks it.
pub(super) struct SettingPaths {
    pub(super) temperature: &'static [&'static str],
    pub(super) top_p: &'static [&'static str],
    pub(super) max_tokens: &'static [&'static str],
    pub(super) seed: &'static [&'static str],
    pub(super) stop: &'static [&'static str],
    pub(super) reasoning_effort: &'static [&'static str],
    pub(super) tool_choice: &'static [&'static str],
    pub(super) parallel_tool_calls: &'static [&'static str],
    pub(super) response_schema: &'static [&'static str],
}

impl Protocol {
    fn server(self) -> &'static Server {
        match self {
            Self::OpenAiChat => &chat::serve::SERVER,
            Self::OpenAiResponses => &responses::serve::SERVER,
            Self::Anthropic => &anthropic::serve::SERVER,
            Self::Ollama => &ollama::serve::SERVER,
            Self::Gemini => &gemini::serve::SERVER,
        }
    }
}

/// Why a request goes to no model.
enum Refusal {
    Route(String),
    Invalid(String),
    TooLarge(usize),
    Thread,
}

impl Refusal {
    fn answer(self, protocol: Protocol) -> HttpAnswer {
        let (status, message) = match &self {
            Self::Route(route) => (404, format!("the proxy does not serve `{route}`")),
            Self::Thread => (400, "the proxy keeps no threads; send the whole history".to_owned()),
            Self::Invalid(why) => (400, why.clone()),
            Self::TooLarge(limit) => {
                (413, format!("the request is over the limit of {limit} JSON values"))
            }
        };
        let mut body = (protocol.server().error)(status, &format!("evalkit: {message}"));
        if let Self::Thread = self {
            // Anthropic's SDKs then send whole histories by themselves.
            body["error"]["details"] = json!({"error_code": "thread_unsupported_request"});
        }
        failure(status, &body)
    }
}

/// One trial's stand-in server, with the state that clients expect of one.
#[derive(Default)]
pub struct Session {
    state: State,
}

impl Session {
    /// Reads a request, whose route is the end of its path. `Err` is the finished answer.
    #[allow(clippy::result_large_err, reason = "it is no larger than the request")]
    pub fn read(
        &mut self,
        head: &http::request::Parts,
        body: &[u8],
    ) -> Result<Request, HttpAnswer> {
        let route = Route::of(head).map_err(|refusal| refusal.answer(route::vendor(head)))?;
        let protocol = route.protocol;
        let wire =
            WireRequest::read(route, head, body, &self.state).map_err(|it| it.answer(protocol))?;
        let mut request = wire.read.clone();
        self.state.restore_native_turns(&mut request.messages);
        Ok(Request { wire: Some(wire.into()), ..request })
    }

    /// The reply to a request that [`Self::read`] gave, whole or streamed as it asked.
    pub fn write(&mut self, request: &Request, response: &Response) -> HttpAnswer {
        let Some(wire) = &request.wire else {
            return error(None, 500, "evalkit: the request did not come through the proxy");
        };
        if !wire.is_chat() {
            return other::write(wire, response);
        }
        let server = wire.protocol.server();
        let reply = Reply::new(wire, response, self.state.next_number());
        let mut body = (server.reply)(&reply);
        if wire.protocol == Protocol::OpenAiResponses {
            self.state.keep_response(wire, &reply, &mut body);
        }
        self.state.keep_native_turn(&reply);
        match wire.protocol {
            _ if !wire.streams => answer(200, JSON, body.to_string()),
            Protocol::Gemini if !wire.asks_for_events => answer(200, JSON, format!("[{body}]")),
            Protocol::Ollama => answer(200, "application/x-ndjson", (server.stream)(wire, body)),
            _ => answer(200, "text/event-stream", (server.stream)(wire, body)),
        }
    }
}

/// The time of a reply that has none: what is written must not depend on the clock.
pub(super) const EPOCH: &str = "1970-01-01T00:00:00Z";

const JSON: &str = "application/json";

/// An error in the agent's protocol, which its client is told not to retry.
pub fn error(request: Option<&Request>, status: u16, message: &str) -> HttpAnswer {
    let wire = request.and_then(|request| request.wire.as_ref());
    let protocol = wire.map_or(Protocol::OpenAiChat, |wire| wire.protocol);
    failure(status, &(protocol.server().error)(status, message))
}

fn failure(status: u16, body: &Value) -> HttpAnswer {
    let mut answer = answer(status, JSON, body.to_string());
    answer.headers_mut().insert("x-should-retry", HeaderValue::from_static("false"));
    answer
}

fn answer(status: u16, content_type: &'static str, body: String) -> HttpAnswer {
    let mut answer = HttpAnswer::new(body.into());
    *answer.status_mut() = status.try_into().unwrap_or(http::StatusCode::BAD_GATEWAY);
    answer.headers_mut().insert("content-type", HeaderValue::from_static(content_type));
    answer
}

/// One message in the form of Chat Completions. An image is a user's message of its own.
pub fn chat_message(message: &Message) -> Value {
    match message {
        Message::User { text } => json!({"role": "user", "content": text}),
        Message::Image { image } => json!({"role": "user", "content": [chat::image(image)]}),
        Message::Assistant { text, tool_calls, .. } => chat::serve::assistant(text, tool_calls),
        Message::Tool { call_id, content, .. } => {
            json!({"role": "tool", "tool_call_id": call_id, "content": content})
        }
    }
}

/// What is worth keeping of a server's reply, once its turn has been taken out.
pub(super) fn envelope(protocol: Protocol, mut body: Value) -> Value {
    if let Some(fields) = body.as_object_mut() {
        fields.retain(|name, _| !protocol.server().echoed.contains(&name.as_str()));
    }
    body
}

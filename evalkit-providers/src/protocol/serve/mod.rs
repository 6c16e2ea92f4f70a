//! The protocols from the server's side, for the proxy that stands in for the vendors.
//!
//! 1. [`Session::read`] turns an agent's request into a neutral one, and keeps the body beside it.
//! 2. A provider of the same protocol is sent that body, with whatever was edited since written
//!    anew. Any other is sent the neutral request, unless that would lose part of the question.
//! 3. [`Session::write`] makes one whole reply that follows the neutral response, on top of the
//!    server's own where there is one, and derives a stream from it.
//!
//! What the vendors store for a client is kept by the session, and written out in each request that
//! refers to it: responses, `conversations` and `interactions`.
//!
//! In translation, text, images, tools, calls, results and settings carry over.
//!
//! | What else it holds | What happens |
//! |---|---|
//! | A hint: the service tier, verbosity, caching, truncation and context management, a seed, the details of thinking, Gemini's safety settings, Ollama's `num_ctx` and hardware options | Dropped where the provider has no place for it |
//! | A constraint that the server cannot enforce, or a setting that it refuses | A concession, which the user is told of: see `translation` |
//! | Any other field that is set, such as `top_k` or a penalty other than 0; a vendor's own tool; a file or audio | Refused by name, as a `provider` fault |
//! | `stop` to Responses; an image's URL to Ollama; a later system message to Gemini | The same |
//! | Embeddings, token counts and compactions | Never translated. They need a provider of the agent's protocol, though Ollama also takes OpenAI's embeddings. |

mod anthropic;
mod chat;
mod conversations;
mod error_codes;
mod fields;
pub(super) mod forward;
mod gemini;
mod history;
mod interactions;
mod ollama;
mod other;
mod other_tools;
mod remainder;
mod reply;
mod request;
mod responses;
mod route;
mod state;
mod system;
#[cfg(test)]
mod tests;
mod tool_edits;
mod tool_lists;
mod tools;

use http::HeaderValue;
use serde_json::{Value, json};

pub use self::error_codes::coded_error;
use self::fields::Fields;
pub use self::other_tools::OtherTools;
use self::reply::Reply;
pub use self::request::WireRequest;
use self::route::{Api, Route, Stored};
use self::state::State;
use crate::{Message, Protocol, Request, Response, Settings, long_integer};

/// A stream is derived from a whole reply, so one buffer holds either.
pub type HttpAnswer = http::Response<Vec<u8>>;

/// What sets one protocol's server apart. A path has dots between its fields.
struct Server {
    /// The field that holds the conversation.
    history: &'static str,
    /// The field that holds the system prompt, unless only messages do.
    system: Option<&'static str>,
    paths: SettingPaths,
    /// Takes the settings that are more than a number or a list of texts.
    read_settings: fn(&mut Fields, &mut Settings),
    /// The paths that do not change the answer, and may differ between runs.
    incidental: &'static [&'static str],
    /// The paths that a translation may drop.
    hints: &'static [&'static str],
    /// The fields in which a reply repeats its request.
    echoed: &'static [&'static str],
    reply: fn(&Reply) -> Value,
    /// Converts a whole reply into the protocol's stream of events.
    stream: fn(&WireRequest, Value) -> String,
    error: fn(u16, &str) -> Value,
}

/// Every path at which a request may hold each setting; none if the protocol lacks it.
struct SettingPaths {
    temperature: &'static [&'static str],
    top_p: &'static [&'static str],
    max_tokens: &'static [&'static str],
    seed: &'static [&'static str],
    stop: &'static [&'static str],
    reasoning_effort: &'static [&'static str],
    tool_choice: &'static [&'static str],
    parallel_tool_calls: &'static [&'static str],
    response_schema: &'static [&'static str],
}

impl Protocol {
    fn server(self) -> &'static Server {
        match self {
            Self::OpenAiChat => &chat::SERVER,
            Self::OpenAiResponses => &responses::SERVER,
            Self::Anthropic => &anthropic::SERVER,
            Self::Ollama => &ollama::SERVER,
            Self::Gemini => &gemini::SERVER,
        }
    }
}

/// Why a request goes to no model.
enum Refusal {
    Route(String),
    Invalid(String),
    NotStored(String),
    TooLarge(usize, &'static str),
    Thread,
}

/// An HTTP extension on an answer, which marks the request as permanently refused and holds the
/// reason.
#[derive(Clone)]
pub struct Refused(pub String);

impl Refusal {
    fn not_stored(kind: &'static str, id: &str) -> Self {
        Self::NotStored(format!("the {kind} `{id:.100}` is not one that this trial has stored"))
    }

    /// The refusal for a request to a model, where a 404 would read as an unknown model.
    fn of_a_model_request(self) -> Self {
        match self {
            Self::NotStored(why) => Self::Invalid(why),
            other => other,
        }
    }

    fn answer(self, protocol: Protocol) -> HttpAnswer {
        let (status, message) = match &self {
            Self::Route(route) => (404, format!("the proxy does not serve `{route}`")),
            Self::Thread => (400, "the proxy keeps no threads; send the whole history".to_owned()),
            Self::Invalid(why) => (400, why.clone()),
            Self::NotStored(why) => (404, why.clone()),
            Self::TooLarge(limit, unit) => {
                (413, format!("the request is over the limit of {limit} {unit}"))
            }
        };
        let mut body = (protocol.server().error)(status, &format!("evalkit: {message}"));
        if let Self::Thread = self {
            // Anthropic's SDKs then send whole histories by themselves.
            body["error"]["details"] = json!({"error_code": "thread_unsupported_request"});
            return failure(status, &body);
        }
        let mut answer = failure(status, &body);
        answer.extensions_mut().insert(Refused(message));
        answer
    }
}

/// One trial's stand-in server, with the state that clients expect of one.
#[derive(Default)]
pub struct Session {
    state: State,
}

impl Session {
    /// Reads a request, whose route is the end of its path. `Err` is the finished answer to
    /// one that needs no model, or is refused.
    #[allow(clippy::result_large_err, reason = "it is no larger than the request")]
    pub fn read(
        &mut self,
        head: &http::request::Parts,
        body: &[u8],
    ) -> Result<Request, HttpAnswer> {
        if let Some(stored) = Stored::of(head) {
            let body = if body.is_empty() { Ok(Value::Null) } else { request::parse(body) };
            let served = body.and_then(|body| self.state.serve(&stored, body));
            return Err(served.unwrap_or_else(|refusal| refusal.answer(route::vendor(head))));
        }
        let route = Route::of(head).map_err(|refusal| refusal.answer(route::vendor(head)))?;
        let protocol = route.protocol;
        let wire = WireRequest::read(route, head, body, &self.state)
            .map_err(|refusal| refusal.of_a_model_request().answer(protocol))?;
        let mut request = wire.read.clone();
        self.state.restore_native_turns(&mut request.messages);
        Ok(Request { wire: Some(wire.into()), ..request })
    }

    /// The reply to a request that [`Self::read`] gave, whole or streamed as it asked.
    pub fn write(&mut self, request: &Request, response: &Response) -> HttpAnswer {
        let Some(wire) = &request.wire else {
            return error(500, "evalkit: the request did not come through the proxy");
        };
        if !wire.is_chat() {
            if let Some(reply) = response.envelope.as_ref().filter(|_| wire.is_compaction()) {
                self.state.keep_compaction(&reply.turn);
            }
            return other::write(wire, response);
        }
        let server = wire.protocol.server();
        let reply = Reply::new(wire, response, self.state.next_number());
        let mut body = (server.reply)(&reply);
        if wire.protocol == Protocol::OpenAiResponses {
            self.state.keep_response(wire, &reply, &mut body);
        }
        self.state.keep_native_turn(&reply);
        if let Api::Interactions(asked) = &wire.route.api {
            let written = self.state.interactions.write(asked, &reply, &body);
            return written.unwrap_or_else(|refusal| refusal.answer(wire.protocol));
        }
        match wire.protocol {
            _ if !wire.streams => answer(200, JSON, body.to_string()),
            Protocol::Gemini if !wire.asks_for_events => answer(200, JSON, format!("[{body}]")),
            Protocol::Ollama => answer(200, "application/x-ndjson", (server.stream)(wire, body)),
            _ => answer(200, EVENTS, (server.stream)(wire, body)),
        }
    }
}

/// The time of a reply that has none: what is written must not depend on the clock.
const EPOCH: &str = "1970-01-01T00:00:00Z";

const JSON: &str = "application/json";
const EVENTS: &str = "text/event-stream";

/// An error for a client whose protocol is not known, which is told not to retry.
pub fn error(status: u16, message: &str) -> HttpAnswer {
    failure(status, &chat::error(status, message))
}

/// The answer to a request whose body cannot be read.
pub fn unreadable(head: &http::request::Parts, why: String) -> HttpAnswer {
    Refusal::Invalid(why).answer(route::vendor(head))
}

/// The answer to a request whose body is longer than `limit`.
pub fn too_large(head: &http::request::Parts, limit: usize) -> HttpAnswer {
    Refusal::TooLarge(limit >> 20, "MiB").answer(route::vendor(head))
}

fn failure(status: u16, body: &Value) -> HttpAnswer {
    let mut answer = answer(status, JSON, body.to_string());
    answer.headers_mut().insert("x-should-retry", HeaderValue::from_static("false"));
    answer
}

fn answer(status: u16, content_type: &'static str, body: String) -> HttpAnswer {
    let mut answer = HttpAnswer::new(long_integer::spell_out(body).into());
    *answer.status_mut() = status.try_into().unwrap_or(http::StatusCode::BAD_GATEWAY);
    answer.headers_mut().insert("content-type", HeaderValue::from_static(content_type));
    answer
}

/// One message in the form of Chat Completions. An image is a user's message of its own.
pub fn chat_message(message: &Message) -> Value {
    match message {
        Message::User { text } => json!({"role": "user", "content": text}),
        Message::Image { image } => json!({"role": "user", "content": [super::chat::image(image)]}),
        Message::Assistant { text, tool_calls, .. } => chat::assistant(text, tool_calls),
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

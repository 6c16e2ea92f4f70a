//! What a request asks for, going by the end of its path.

use http::Method;
use http::request::Parts;
use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::Refusal;
use crate::Protocol::{self, Anthropic, Gemini, Ollama, OpenAiChat, OpenAiResponses};

#[derive(PartialEq)]
pub(super) struct Route {
    pub(super) protocol: Protocol,
    pub(super) purpose: Purpose,
    pub(super) method: Method,
    /// The path after the API's version, with [`MODEL`] where it names a model.
    pub(super) path: &'static str,
    /// The model that the path names.
    pub(super) model: Option<String>,
    pub(super) api: Api,
}

/// The stateful API that a request used, if any. Its fields are removed from the body before that
/// is read, and are kept here because the reply needs them.
#[derive(PartialEq)]
pub(super) enum Api {
    Plain,
    /// A request of Responses in a stored conversation, and the items that it adds to that.
    Conversation {
        id: String,
        new_items: Vec<Value>,
    },
    Interactions(InteractionRequest),
}

/// What the reply to an interaction needs of the request, and `generateContent` has no place for.
#[derive(Default, PartialEq)]
pub(super) struct InteractionRequest {
    pub(super) previous_id: Option<String>,
    pub(super) earlier_steps: Vec<Value>,
    pub(super) input: Value,
    pub(super) streams: bool,
    pub(super) is_stored: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    Chat,
    Compaction,
    Embeddings,
    TokenCount,
    ModelList,
    ModelFacts,
}

pub(super) const MODEL: &str = "{model}";
pub(super) const GEMINI_STREAM: &str = "models/{model}:streamGenerateContent";
const INTERACTIONS: &str = "interactions";

/// The first that fits counts. Ollama's have `/api` before them.
const POSTS: [(&str, Protocol, Purpose); 17] = [
    ("chat", Ollama, Purpose::Chat),
    ("embed", Ollama, Purpose::Embeddings),
    ("embeddings", Ollama, Purpose::Embeddings),
    ("show", Ollama, Purpose::ModelFacts),
    ("chat/completions", OpenAiChat, Purpose::Chat),
    ("embeddings", OpenAiChat, Purpose::Embeddings),
    ("responses", OpenAiResponses, Purpose::Chat),
    ("responses/input_tokens", OpenAiResponses, Purpose::TokenCount),
    ("responses/compact", OpenAiResponses, Purpose::Compaction),
    ("messages", Anthropic, Purpose::Chat),
    ("messages/count_tokens", Anthropic, Purpose::TokenCount),
    ("models/{model}:generateContent", Gemini, Purpose::Chat),
    (GEMINI_STREAM, Gemini, Purpose::Chat),
    (INTERACTIONS, Gemini, Purpose::Chat),
    ("models/{model}:countTokens", Gemini, Purpose::TokenCount),
    ("models/{model}:embedContent", Gemini, Purpose::Embeddings),
    ("models/{model}:batchEmbedContents", Gemini, Purpose::Embeddings),
];

impl Route {
    pub(super) fn of(head: &Parts) -> Result<Self, Refusal> {
        let (asked, vendor) = (head.uri.path().trim_end_matches('/'), vendor(head));
        let gets = [
            ("tags", Ollama, Purpose::ModelList),
            ("models", vendor, Purpose::ModelList),
            ("models/{model}", vendor, Purpose::ModelFacts),
        ];
        let routes = match head.method {
            // OpenAI's Assistants have messages too.
            Method::POST if !asked.contains("/threads/") => &POSTS[..],
            Method::GET => &gets,
            _ => &[],
        };
        let found = routes.iter().find_map(|&(path, protocol, purpose)| {
            let model = match path.split_once(MODEL) {
                Some((_, end)) => Some(asked.strip_suffix(end)?.split_once("/models/")?.1),
                None => {
                    let before = if protocol == Ollama { "/api/" } else { "/" };
                    asked.strip_suffix(path)?.strip_suffix(before).map(|_| None)?
                }
            };
            let model =
                model.map(|encoded| percent_decode_str(encoded).decode_utf8_lossy().into_owned());
            let api = match path {
                INTERACTIONS => Api::Interactions(InteractionRequest::default()),
                _ => Api::Plain,
            };
            Some(Self { protocol, purpose, method: head.method.clone(), path, model, api })
        });
        found.ok_or_else(|| unserved(head))
    }

    /// The entry of a recording's key that tells a compaction from a chat with the same history.
    pub(super) fn distinction(&self) -> Option<(String, Value)> {
        let route = || ("route".to_owned(), format!("{} /{}", self.method, self.path).into());
        (self.purpose == Purpose::Compaction).then(route)
    }
}

/// A request about something that the trial's own server keeps. No provider hears of it.
pub(super) struct Stored<'a> {
    pub(super) collection: Collection,
    pub(super) method: Method,
    /// The segments after the collection's name.
    pub(super) path: Vec<&'a str>,
    head: &'a Parts,
}

#[derive(Clone, Copy)]
pub(super) enum Collection {
    Conversations,
    Interactions,
}

impl<'a> Stored<'a> {
    pub(super) fn of(head: &'a Parts) -> Option<Self> {
        let segments = without_secret(head).split('/').filter(|segment| !segment.is_empty());
        let is_version = |segment: &&str| segment.starts_with("v1");
        let mut segments = segments.skip_while(is_version);
        let (name, path) = (segments.next()?, Vec::from_iter(segments));
        let collection = match name {
            "conversations" => Collection::Conversations,
            // A request to the collection itself creates an interaction, which goes to a model.
            INTERACTIONS if !path.is_empty() => Collection::Interactions,
            _ => return None,
        };
        Some(Self { collection, method: head.method.clone(), path, head })
    }

    pub(super) fn parameter(&self, name: &str) -> Option<String> {
        let mut pairs = url::form_urlencoded::parse(self.head.uri.query()?.as_bytes());
        pairs.find(|(own, _)| own == name).map(|(_, value)| value.into_owned())
    }

    pub(super) fn unserved(&self) -> Refusal {
        unserved(self.head)
    }
}

fn unserved(head: &Parts) -> Refusal {
    Refusal::Route(format!("{} {:.200}", head.method, without_secret(head)))
}

/// What comes before the route is the trial's secret.
fn without_secret(head: &Parts) -> &str {
    let path = head.uri.path().trim_end_matches('/');
    let route = path.strip_prefix("/t/").map(|rest| rest.find('/').map_or("/", |at| &rest[at..]));
    route.unwrap_or(path)
}

/// Whose client sent a request, where its route does not say.
pub(super) fn vendor(head: &Parts) -> Protocol {
    let (path, has) = (head.uri.path(), |name| head.headers.contains_key(name));
    if has("anthropic-version") {
        Anthropic
    } else if has("x-goog-api-key") || path.contains("/v1beta/") {
        Gemini
    } else if path.contains("/api/") {
        Ollama
    } else {
        OpenAiChat
    }
}

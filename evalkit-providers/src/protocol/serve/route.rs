//! What a request asks for, going by the end of its path.

use http::Method;
use http::request::Parts;
use percent_encoding::percent_decode_str;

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
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    Chat,
    Embeddings,
    TokenCount,
    ModelList,
    ModelFacts,
}

pub(super) const MODEL: &str = "{model}";
pub(super) const GEMINI_STREAM: &str = "models/{model}:streamGenerateContent";

/// The first that fits counts. Ollama's have `/api` before them.
const POSTS: [(&str, Protocol, Purpose); 15] = [
    ("chat", Ollama, Purpose::Chat),
    ("embed", Ollama, Purpose::Embeddings),
    ("embeddings", Ollama, Purpose::Embeddings),
    ("show", Ollama, Purpose::ModelFacts),
    ("chat/completions", OpenAiChat, Purpose::Chat),
    ("embeddings", OpenAiChat, Purpose::Embeddings),
    ("responses", OpenAiResponses, Purpose::Chat),
    ("responses/input_tokens", OpenAiResponses, Purpose::TokenCount),
    ("messages", Anthropic, Purpose::Chat),
    ("messages/count_tokens", Anthropic, Purpose::TokenCount),
    ("models/{model}:generateContent", Gemini, Purpose::Chat),
    (GEMINI_STREAM, Gemini, Purpose::Chat),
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
            let model = model.map(|it| percent_decode_str(it).decode_utf8_lossy().into_owned());
            Some(Self { protocol, purpose, method: head.method.clone(), path, model })
        });
        found.ok_or_else(|| {
            // What comes before the route is the trial's secret.
            let route =
                asked.strip_prefix("/t/").map(|it| it.find('/').map_or("/", |at| &it[at..]));
            Refusal::Route(format!("{} {:.200}", head.method, route.unwrap_or(asked)))
        })
    }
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

//! The routes that are no chat: compactions, embeddings, token counts and lists of models.

use serde_json::{Value, json};
use url::Url;

use super::route::{MODEL, Purpose};
use super::{EPOCH, HttpAnswer, JSON, Refusal, WireRequest, answer};
use crate::Protocol::{self, Anthropic, Gemini, Ollama, OpenAiChat, OpenAiResponses};
use crate::protocol::failure::Failure;
use crate::protocol::reply::{lacks, openai_usage};
use crate::protocol::values::count;
use crate::protocol::{HttpReply, HttpRequest};
use crate::{ErrorKind, NativeTurn, ProviderError, Response, Usage};

/// A batch of embeddings is far longer than any chat's reply.
const REPLY_VALUES: usize = 2_000_000;

impl WireRequest {
    /// Whether it asks a model to shorten a conversation. It is read as a chat is, and its answer is
    /// passed back unread.
    pub fn is_compaction(&self) -> bool {
        self.route.purpose == Purpose::Compaction
    }

    /// Its path after the API's version.
    pub fn path(&self) -> &str {
        self.route.path
    }

    /// This request for a provider whose chats go to `url`; `None` if it has no such route.
    pub(crate) fn passed_on(
        &self,
        protocol: Protocol,
        url: &Url,
        model: &str,
    ) -> Option<HttpRequest> {
        let (own_segments, version) = match (self.protocol, protocol) {
            // No other protocol could carry the result in a later request.
            _ if self.is_compaction() && protocol != OpenAiResponses => return None,
            (OpenAiChat | OpenAiResponses, OpenAiChat) => (2, None),
            (OpenAiChat, OpenAiResponses) => (1, None),
            // Ollama serves these in OpenAI's form too.
            (OpenAiChat, Ollama) => (2, Some("v1")),
            _ if self.protocol == protocol => (1, None),
            _ => return None,
        };
        let mut url = url.clone();
        {
            let mut path = url.path_segments_mut().ok()?;
            (0..own_segments).for_each(|_| _ = path.pop());
            let model = model.trim_start_matches("models/");
            path.extend(version)
                .extend(self.route.path.split('/').map(|segment| segment.replace(MODEL, model)));
        }
        if let Some(query) = &self.query {
            let both = Vec::from_iter(url.query().into_iter().chain([query.as_str()]));
            url.set_query(Some(&both.join("&")));
        }
        let mut request = HttpRequest { method: self.route.method.clone(), url, body: Vec::new() };
        if self.body.is_object() {
            let mut body = self.body.clone();
            if self.route.model.is_none() {
                body["model"] = model.into();
            } else if let Some(own) = body.pointer_mut("/generateContentRequest/model") {
                *own = format!("models/{}", model.trim_start_matches("models/")).into();
            }
            request.body = crate::long_integer::to_text(&body).into();
        }
        Some(request)
    }

    /// Reads the reply to what was [passed on](Self::passed_on).
    pub(crate) fn decode(&self, reply: &HttpReply) -> Result<Response, ProviderError> {
        let body = reply.json(REPLY_VALUES)?;
        match Failure::find(reply, &body).map(|failure| failure.error()) {
            None if self.is_compaction() && !body["output"].is_array() => Err(lacks("output")),
            None => Ok(self.response(body)),
            // It says nothing of the model under test, so other trials go on.
            Some(error) if error.kind() == ErrorKind::UnknownModel => {
                let message = format!("`/{}`: {error}", self.route.path);
                Err(ProviderError::new(ErrorKind::Rejected, message)
                    .with_status(error.status().unwrap_or(404)))
            }
            Some(error) => Err(error),
        }
    }

    /// Answers a question about models without asking a provider, by saying that `model` is the
    /// only one. Any other route is an error.
    pub(crate) fn answer_alone(&self, model: &str) -> Result<Response, ProviderError> {
        let facts = match self.protocol {
            OpenAiChat | OpenAiResponses => {
                json!({"id": model, "object": "model", "created": 0, "owned_by": "evalkit"})
            }
            Anthropic => {
                json!({
                    "type": "model", "id": model, "display_name": model, "created_at": EPOCH,
                    "lifecycle": "active",
                })
            }
            Gemini => {
                json!({
                    "name": format!("models/{model}"), "displayName": model,
                    "supportedGenerationMethods": ["generateContent"],
                })
            }
            Ollama => json!({
                "name": model, "model": model, "modified_at": EPOCH, "size": 0, "digest": "",
                "details": {}, "model_info": {}, "capabilities": ["completion", "tools"],
            }),
        };
        let list = Vec::from_iter((!model.is_empty()).then_some(&facts));
        let id = &list.first().map(|_| model);
        Ok(self.response(match (self.route.purpose, self.protocol) {
            (Purpose::ModelFacts, _) => facts,
            (Purpose::ModelList, OpenAiChat | OpenAiResponses) => {
                json!({"object": "list", "data": list})
            }
            (Purpose::ModelList, Anthropic) => {
                json!({"data": list, "has_more": false, "first_id": id, "last_id": id})
            }
            (Purpose::ModelList, Gemini | Ollama) => json!({"models": list}),
            _ => {
                let message = format!(
                    "`/{}` needs a provider that speaks `{}`",
                    self.route.path, self.protocol
                );
                return Err(ProviderError::new(ErrorKind::Rejected, message));
            }
        }))
    }

    fn response(&self, body: Value) -> Response {
        let counts = [
            &body["usage"]["prompt_tokens"],
            &body["prompt_eval_count"],
            &body["usageMetadata"]["promptTokenCount"],
        ];
        let usage = match self.route.purpose {
            Purpose::Embeddings => Usage::new(counts.into_iter().map(count).max().unwrap_or(0), 0),
            Purpose::Compaction => {
                let input = ["input_tokens", "input_tokens_details"];
                let output = ["output_tokens", "output_tokens_details"];
                let cost = body["usage"]["cost"].as_f64().filter(|cost| *cost >= 0.0);
                Usage { cost, ..openai_usage(&body["usage"], [input, output]) }
            }
            _ => Usage::zero(),
        };
        Response {
            usage,
            envelope: Some(NativeTurn::new(self.protocol, body).into()),
            ..Response::default()
        }
    }
}

/// Writes the answer to a request that is not a chat. A user's custom provider returns a chat
/// response whatever it is asked, so without a body in this protocol the proxy answers by itself.
pub(super) fn write(wire: &WireRequest, response: &Response) -> HttpAnswer {
    let body =
        |response: &Response| Some(response.envelope.as_ref()?.of(wire.protocol)?.to_string());
    let alone = || wire.answer_alone(wire.model()).map(|alone| body(&alone).unwrap_or_default());
    match body(response).map_or_else(alone, Ok) {
        Ok(body) => answer(200, JSON, body),
        Err(error) => Refusal::Invalid(error.to_string()).answer(wire.protocol),
    }
}

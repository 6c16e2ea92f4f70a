//! What is asked of a model, in no provider's form.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::protocol::written::Written;
use crate::serve::WireRequest;
use crate::{Message, ToolSpec};

/// One request to a model.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Request {
    /// The system prompt.
    pub system: Option<String>,
    /// The conversation so far.
    pub messages: Vec<Message>,
    /// The tools on offer, in the order in which they are sent.
    pub tools: Vec<ToolSpec>,
    /// Sampling and the like.
    pub settings: Settings,
    /// The request as an agent sent it to the proxy.
    #[doc(hidden)]
    pub wire: Option<Arc<WireRequest>>,
    pub(crate) written: Written,
}

impl Request {
    /// A request that holds these messages and nothing else.
    pub fn new(messages: impl IntoIterator<Item = Message>) -> Self {
        Self { messages: messages.into_iter().collect(), ..Self::default() }
    }

    /// Replaces the system prompt. A proxied agent's further system messages, such as today's date,
    /// stay, and this says whether there are any.
    #[doc(hidden)]
    pub fn replace_system_prompt(&mut self, prompt: &str) -> bool {
        let Some(texts) = self.wire.as_ref().map(|wire| wire.system_texts()) else {
            self.system = Some(prompt.to_owned());
            return false;
        };
        self.system = Some(texts.joined_with_prompt(prompt));
        texts.has_further_ones()
    }
}

/// How the model should answer. Nothing is sent for a field that is not set, because many models
/// refuse even a default value.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Settings {
    /// The sampling temperature.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub temperature: Option<f64>,
    /// The share of probability that sampling draws from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub top_p: Option<f64>,
    /// The most tokens that the model may write, reasoning included.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_tokens: Option<u32>,
    /// The sampler's seed, where the protocol takes one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seed: Option<u64>,
    /// Texts that end the reply.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stop: Vec<String>,
    /// How hard the model should think, in the vendor's words, such as `low`. `none` turns thinking
    /// off. Ollama also takes `true`, and Gemini a number of tokens.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reasoning_effort: Option<String>,
    /// Whether the model may, must or must not call a tool.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_choice: Option<ToolChoice>,
    /// Whether one reply may hold several calls.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parallel_tool_calls: Option<bool>,
    /// A JSON Schema that the reply's text should fit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub response_schema: Option<Value>,
}

impl Settings {
    /// The settings as a file holds them, with a schema that could not be read back as JSON text.
    #[doc(hidden)]
    pub fn storable(&self) -> Self {
        let schema = self.response_schema.as_ref().map(crate::json::storable_schema);
        Self { response_schema: schema.map(std::borrow::Cow::into_owned), ..self.clone() }
    }
}

/// Whether the model may, must or must not call a tool.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ToolChoice {
    /// The model decides.
    Auto,
    /// It must not call a tool.
    None,
    /// It must call some tool.
    Required,
    /// It must call this tool.
    Tool(String),
}

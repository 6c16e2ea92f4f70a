//! What a model answered, in no provider's form.

use std::fmt;
use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

use crate::{Message, NativeTurn, ToolCall};

/// One answer of a model: text, then calls in order.
///
/// Every protocol gives the same reply: text, then calls in order. A server's dialect is tolerated,
/// and a model's mistake is never repaired.
///
/// | The server sends | The evaluation sees |
/// |---|---|
/// | Arguments as an object or as a string; null, blank or none | Parsed arguments; `{}` for the last three, unless the token limit cut that call |
/// | Arguments that are not exactly one JSON object, or whose text names a key twice | `unparsable()`, with the raw text |
/// | An error that says the model's call was malformed (Groq, Ollama, and Gemini, also behind a gateway) | One call with the name `""` and the evidence as `unparsable()`. It is scored, not retried. |
/// | Arguments nested more than 48 deep | `unparsable()` |
/// | A stop reason that promises a call, with none; a call in a later choice or inside the content | One call with the name `""`, so the reply never passes as calling nothing |
/// | Half of a surrogate pair | U+FFFD in its place |
/// | `<tool_call>` or `<think>` inside the text | Text |
/// | Reasoning | Neither text nor a call |
/// | A tool that the server ran itself | A call in the trace and in the score, and not in `tool_calls`, which the client is to run |
/// | An item of an unknown type | Unknown calls, so no check on calls passes |
/// | Missing or repeated call ids | Fresh ids, the same in every run |
/// | A blocked prompt or answer | The stop `filtered` |
/// | Responses' `completed` with exactly `max_tokens` tokens written | The stop `length`, since local servers say `completed` after cutting a call |
/// | HTTP 200 with an error, with no answer, or with an empty one that did not end for a known reason | A provider's failure, never a silent model |
///
/// A tool name that a protocol refuses is sent in the nearest form that it takes (`math.add` as
/// `math_add`, numbered if that is taken), and calls come back under the tool's own name. In a loop
/// the model's turn goes back as the server sent it, with its reasoning and signatures; only
/// unparsable arguments go back as `{}`, because servers refuse them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Response {
    /// All visible text, joined and not trimmed.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub text: String,
    /// The calls that the model asked for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tool_calls: Vec<ToolCall>,
    /// Why the model stopped.
    pub stop: Stop,
    /// Tokens and cost.
    #[serde(default)]
    pub usage: Usage,
    /// The turn as the server sent it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub native: Option<NativeTurn>,
    /// The server's reply less the turn, kept for an agent that speaks the same protocol, and where
    /// it reports calls that the vendor ran.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) envelope: Option<Box<NativeTurn>>,
    /// What the request asked for and the provider could not do, a sentence each. It is not stored.
    #[doc(hidden)]
    #[serde(skip)]
    pub concessions: Vec<String>,
}

impl Response {
    /// An answer in words.
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// An answer that calls tools.
    pub fn calls(calls: impl IntoIterator<Item = ToolCall>) -> Self {
        let tool_calls: Vec<_> = calls.into_iter().collect();
        let stop = if tool_calls.is_empty() { Stop::End } else { Stop::ToolCalls };
        Self { tool_calls, stop, ..Self::default() }
    }

    /// This answer as a turn of the history that the next request carries.
    pub fn to_message(&self) -> Message {
        Message::Assistant {
            text: self.text.clone(),
            tool_calls: self.tool_calls.clone(),
            native: self.native.clone(),
        }
    }
}

/// Why a model stopped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Stop {
    /// It finished its answer.
    #[default]
    End,
    /// It waits for the results of its calls. Only this lets a loop run tools.
    ToolCalls,
    /// The token limit or the context window cut it off.
    Length,
    /// It refused, and the server says so.
    Refusal,
    /// The server's content filter blocked the prompt or the answer.
    Filtered,
}

impl Stop {
    /// The name that it is stored under, such as `tool_calls`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::End => "end",
            Self::ToolCalls => "tool_calls",
            Self::Length => "length",
            Self::Refusal => "refusal",
            Self::Filtered => "filtered",
        }
    }
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// The tokens and cost of one model call, or of several added up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Usage {
    /// All input tokens, cached ones included.
    pub input_tokens: u64,
    /// All output tokens, reasoning included.
    pub output_tokens: u64,
    /// The input tokens that were read from a cache.
    #[serde(skip_serializing_if = "is_zero")]
    pub cached_tokens: u64,
    /// The input tokens that were written to a cache.
    #[serde(skip_serializing_if = "is_zero")]
    pub cache_write_tokens: u64,
    /// The output tokens that were spent on reasoning.
    #[serde(skip_serializing_if = "is_zero")]
    pub reasoning_tokens: u64,
    /// The cost in US dollars; `None` when it is unknown, which is not 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<f64>,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

impl Usage {
    /// So many tokens in and out, at an unknown cost.
    pub fn new(input_tokens: u64, output_tokens: u64) -> Self {
        Self { input_tokens, output_tokens, ..Self::default() }
    }

    /// The usage of no call at all: the start of a sum, with a known cost of 0.
    pub fn zero() -> Self {
        Self { cost: Some(0.0), ..Self::default() }
    }
}

/// One unknown cost makes the sum's cost unknown, so start a sum from [`Usage::zero`].
impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(other.output_tokens);
        self.cached_tokens = self.cached_tokens.saturating_add(other.cached_tokens);
        self.cache_write_tokens = self.cache_write_tokens.saturating_add(other.cache_write_tokens);
        self.reasoning_tokens = self.reasoning_tokens.saturating_add(other.reasoning_tokens);
        self.cost = self.cost.zip(other.cost).map(|(a, b)| a + b);
    }
}

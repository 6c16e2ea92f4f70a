//! One turn of a conversation, in no provider's form.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Image, Protocol, ToolCall};

/// One turn of a conversation.
///
/// ```
/// # use evalkit_providers::{Message, Response, ToolCall};
/// # use serde_json::json;
/// let lookup = ToolCall::new("lookup_order", json!({"id": "A-1042"})).with_id("c1");
/// let history = [
///     Message::user("Where is order A-1042?"),
///     Response::calls([lookup.clone()]).to_message(),
///     Message::tool_result(&lookup, Ok("shipped".to_owned())),
/// ];
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "role", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Message {
    /// What the user said.
    User {
        /// The user's words.
        text: String,
    },
    /// What the model answered.
    Assistant {
        /// The visible text.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        text: String,
        /// The calls that it asked for, in order.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        tool_calls: Vec<ToolCall>,
        /// The turn as the server sent it; absent in a written history.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        native: Option<NativeTurn>,
    },
    /// The result of one call.
    Tool {
        /// The id of the call that this answers.
        call_id: String,
        /// The name of the tool.
        name: String,
        /// The result, or the error's message.
        content: String,
        /// Whether the call failed.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_error: bool,
    },
    /// A picture. It belongs to the user's turn or the tool's result that it follows.
    #[non_exhaustive]
    Image {
        /// The picture.
        image: Image,
    },
}

impl Message {
    /// A user's turn.
    pub fn user(text: impl Into<String>) -> Self {
        Self::User { text: text.into() }
    }

    /// A model's turn that holds only text.
    pub fn assistant(text: impl Into<String>) -> Self {
        Self::Assistant { text: text.into(), tool_calls: Vec::new(), native: None }
    }

    /// A picture, to follow a user's turn or a tool's result.
    pub fn image(image: Image) -> Self {
        Self::Image { image }
    }

    /// The answer to `call`: its result, or the message of its error.
    pub fn tool_result(call: &ToolCall, result: Result<String, String>) -> Self {
        Self::Tool {
            call_id: call.id().to_owned(),
            name: call.name().to_owned(),
            is_error: result.is_err(),
            content: result.unwrap_or_else(|message| message),
        }
    }
}

/// A model's turn in its protocol's own form.
///
/// Servers sign their reasoning and refuse a history that lost it, so this is sent back unchanged
/// whenever the next request uses the same protocol.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NativeTurn {
    pub(crate) protocol: String,
    /// Shared, since every later request of a loop holds it.
    pub(crate) turn: Arc<Value>,
}

impl NativeTurn {
    pub(crate) fn new(protocol: Protocol, turn: Value) -> Self {
        Self { protocol: protocol.as_str().to_owned(), turn: Arc::new(turn) }
    }

    /// The turn, if it is in the form of `protocol`.
    pub(crate) fn of(&self, protocol: Protocol) -> Option<&Value> {
        (self.protocol == protocol.as_str()).then_some(&*self.turn)
    }
}

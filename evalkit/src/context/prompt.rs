//! What a case puts to the model.

use std::fmt;
use std::ops::Deref;

use evalkit_providers::Message;
use serde::{Serialize, Serializer};
use serde_json::{Map, Value};

use super::Tool;

/// What a case puts to the model: a text, or a whole history with its own system prompt and tools.
///
/// ```
/// use evalkit::prelude::*;
///
/// let prompt = Prompt::from([
///     Message::user("I want my money back."),
///     Message::assistant("Which order?"),
///     Message::user("A-1042."),
/// ]);
/// assert_eq!(prompt.as_str(), "A-1042.");
/// ```
///
/// It reads as a `str`: the last thing that the user said.
#[derive(Clone, Debug, Default)]
pub struct Prompt {
    pub(crate) messages: Vec<Message>,
    /// Replaces the evaluation's system prompt.
    pub(crate) system: Option<String>,
    /// Replaces the evaluation's tools.
    pub(crate) tools: Option<Vec<Tool>>,
    /// Canned results by tool name, which `.run()` gives in place of a fake's.
    pub(crate) results: Map<String, Value>,
}

impl Prompt {
    /// The last thing that the user said.
    pub fn as_str(&self) -> &str {
        let last = self.messages.iter().rev().find_map(|message| match message {
            Message::User { text } => Some(text.as_str()),
            _ => None,
        });
        last.unwrap_or_default()
    }

    /// The case's own system prompt, if it has one.
    pub fn system(&self) -> Option<&str> {
        self.system.as_deref()
    }

    /// The whole history.
    pub fn messages(&self) -> &[Message] {
        &self.messages
    }
}

impl From<Vec<Message>> for Prompt {
    fn from(messages: Vec<Message>) -> Self {
        Self { messages, ..Self::default() }
    }
}

impl<const N: usize> From<[Message; N]> for Prompt {
    fn from(messages: [Message; N]) -> Self {
        Vec::from(messages).into()
    }
}

impl From<&Prompt> for Prompt {
    fn from(prompt: &Prompt) -> Self {
        prompt.clone()
    }
}

macro_rules! from_text {
    ($($text:ty),*) => {$(
        impl From<$text> for Prompt {
            fn from(text: $text) -> Self {
                [Message::user(text)].into()
            }
        }
    )*};
}
from_text!(String, &String, &str, std::borrow::Cow<'_, str>);

impl From<&Prompt> for String {
    fn from(prompt: &Prompt) -> Self {
        prompt.as_str().to_owned()
    }
}

impl Deref for Prompt {
    type Target = str;

    fn deref(&self) -> &str {
        self.as_str()
    }
}

impl AsRef<str> for Prompt {
    fn as_ref(&self) -> &str {
        self
    }
}

impl PartialEq<str> for Prompt {
    fn eq(&self, text: &str) -> bool {
        self.as_str() == text
    }
}

impl fmt::Display for Prompt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self)
    }
}

impl Serialize for Prompt {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self)
    }
}

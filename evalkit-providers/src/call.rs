//! A model's request to call a tool.

use std::sync::Arc;

use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Map, Value};

use crate::json::{VALUE_DEPTH, fields_fit, outside_strings};
use crate::long_integer;

/// One call that a model asked for.
///
/// ```
/// # use evalkit_providers::ToolCall;
/// # use serde_json::json;
/// let call = ToolCall::new("get_weather", json!({"location": "Oslo"}));
/// assert_eq!(call.arg("location"), Some(&json!("Oslo")));
/// ```
///
/// It serialises with `name` and either `arguments` or `unparsable`. An integer beyond 64 bits, which
/// a [`Value`] cannot hold, is the object `{"$integer": "DIGITS"}`.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "StoredCall")]
pub struct ToolCall {
    id: Arc<str>,
    name: Arc<str>,
    /// Shared, since the reply, the trace, the recording and every later request hold the call.
    arguments: Arc<Arguments>,
}

impl PartialEq for ToolCall {
    fn eq(&self, other: &Self) -> bool {
        (&self.id, &self.name) == (&other.id, &other.name)
            && (Arc::ptr_eq(&self.arguments, &other.arguments) || self.arguments == other.arguments)
    }
}

/// The arguments of a call, as the model wrote them.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Arguments {
    /// Exactly one JSON object.
    Parsed(Map<String, Value>),
    /// Anything else, kept raw. It is scored as a mistake and never repaired.
    Unparsable(String),
    /// An imported log did not record them. This is not `{}`.
    Unknown,
}

impl Arguments {
    /// Reads arguments as a server or a log gives them: an object as it is, and a string parsed
    /// once, strictly. Null, blank text and `"null"` mean no arguments. Text that names a key twice
    /// is unparsable, since to keep one of the values would repair it.
    pub fn read(value: Value) -> Self {
        match value {
            _ if long_integer::digits(&value).is_some() => {
                Self::Unparsable(long_integer::to_text(&value))
            }
            Value::Object(object) => Self::Parsed(object),
            Value::Null => Self::Parsed(Map::new()),
            Value::String(text) if matches!(text.trim(), "" | "null") => Self::Parsed(Map::new()),
            Value::String(text) => {
                let is_object = text.trim_start().starts_with('{');
                let json = long_integer::wrap_foreign(&text);
                match serde_json::from_str(&json) {
                    Ok(object) if is_object && keys_kept(&object) == keys_written(&json) => {
                        Self::Parsed(object)
                    }
                    _ => Self::Unparsable(text),
                }
            }
            other => Self::Unparsable(long_integer::to_text(&other)),
        }
    }
}

/// In valid JSON, each colon outside a string follows a key.
fn keys_written(json: &str) -> usize {
    outside_strings(json).filter(|(_, byte)| *byte == b':').count()
}

fn keys_kept(object: &Map<String, Value>) -> usize {
    fn within(value: &Value) -> usize {
        match value {
            Value::Object(object) => keys_kept(object),
            Value::Array(items) => items.iter().map(within).sum(),
            _ => 0,
        }
    }
    object.len() + object.values().map(within).sum::<usize>()
}

impl From<Value> for Arguments {
    fn from(value: Value) -> Self {
        Self::read(value)
    }
}

impl ToolCall {
    /// A call without an id. A JSON value is read by [`Arguments::read`]. Arguments that nest more
    /// than 48 deep, or begin with a key that serde_json reserves, are unparsable, since no file that
    /// held them could be read back.
    pub fn new(name: impl Into<String>, arguments: impl Into<Arguments>) -> Self {
        let arguments = match arguments.into() {
            Arguments::Parsed(object) if !fields_fit(&object, VALUE_DEPTH) => {
                Arguments::Unparsable(Value::Object(object).to_string())
            }
            arguments => arguments,
        };
        Self { id: Arc::default(), name: name.into().into(), arguments: arguments.into() }
    }

    /// Sets the id that pairs the call with its result.
    #[must_use]
    pub fn with_id(mut self, id: impl Into<String>) -> Self {
        self.id = id.into().into();
        self
    }

    /// The id that pairs the call with its result; empty when there is none.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The tool's name; empty when the server rejected the call before naming a tool.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The arguments, unless they are unparsable or unknown.
    pub fn arguments(&self) -> Option<&Map<String, Value>> {
        match &*self.arguments {
            Arguments::Parsed(object) => Some(object),
            _ => None,
        }
    }

    /// One argument by name.
    pub fn arg(&self, name: &str) -> Option<&Value> {
        self.arguments()?.get(name)
    }

    /// The raw text of arguments that are not one JSON object.
    pub fn unparsable(&self) -> Option<&str> {
        match &*self.arguments {
            Arguments::Unparsable(text) => Some(text),
            _ => None,
        }
    }

    /// The arguments in whichever state they are.
    pub fn raw_arguments(&self) -> &Arguments {
        &self.arguments
    }
}

#[derive(Serialize, Deserialize)]
struct StoredCall<Text = String, Object = Map<String, Value>> {
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<Text>,
    name: Text,
    #[serde(skip_serializing_if = "Option::is_none")]
    arguments: Option<Object>,
    #[serde(skip_serializing_if = "Option::is_none")]
    unparsable: Option<Text>,
}

impl From<StoredCall> for ToolCall {
    fn from(stored: StoredCall) -> Self {
        let arguments = match (stored.unparsable, stored.arguments) {
            (Some(text), _) => Arguments::Unparsable(text),
            (None, Some(object)) => Arguments::Parsed(object),
            (None, None) => Arguments::Unknown,
        };
        Self {
            id: stored.id.unwrap_or_default().into(),
            name: stored.name.into(),
            arguments: arguments.into(),
        }
    }
}

impl Serialize for ToolCall {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (id, name) = (Some(self.id()).filter(|id| !id.is_empty()), self.name());
        StoredCall { id, name, arguments: self.arguments(), unparsable: self.unparsable() }
            .serialize(serializer)
    }
}

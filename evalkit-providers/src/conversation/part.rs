//! One message, read. It borrows from the JSON.

use std::fmt;

use serde_json::{Value, json};

use super::fields::{first, word};
use super::tool_names::qualified_name;
use crate::{Arguments, ToolCall};

/// One vendor's way to write messages.
pub(crate) struct Form {
    /// The fields of a message that it reads, or knows to hold no call.
    pub(crate) fields: &'static [&'static str],
    /// What a message holds beside its content. It is asked only if one of `fields` is there.
    pub(crate) beside_content: fn(&Value) -> Vec<Part<'_>>,
    /// What a part of the content is, or an item that has no role; empty if it is not in this form.
    pub(crate) part: fn(&Value) -> Vec<Part<'_>>,
}

/// One item of a message list.
pub struct Turn<'a> {
    pub speaker: Speaker,
    pub parts: Vec<Part<'a>>,
    /// The fields that no form reads and that hold a list or an object, so perhaps a call.
    pub unread_fields: Vec<String>,
    /// Why the model stopped, in its vendor's word, if the message says.
    pub finish_reason: Option<&'a str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Speaker {
    System,
    User,
    Assistant,
    Tool,
}

pub enum Part<'a> {
    Text(&'a str),
    Call(CallPart<'a>),
    Result(CallResult<'a>),
    /// Reasoning, or a server's bookkeeping: neither shown to the user nor a call.
    Internal,
    /// An image, a sound or a file, of this type.
    Media(&'a str),
    /// A part in no known form, with its type if it has one. It may be a call.
    Unknown(Option<&'a str>),
}

/// Why a message cannot be read at all.
#[derive(Debug)]
pub enum Malformed {
    NoRole,
    Role(String),
    Content(&'static str),
    Calls,
    NamelessCall,
}

impl fmt::Display for Malformed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoRole => f.write_str("it has no `role`"),
            Self::Role(role) => {
                write!(f, "the role must be system, user, assistant or tool, not `{role:.40}`")
            }
            Self::Content(key) => write!(f, "`{key}` is neither text nor a list of parts"),
            Self::Calls => f.write_str("`tool_calls` is not a list"),
            Self::NamelessCall => f.write_str("a tool call has no name"),
        }
    }
}

impl std::error::Error for Malformed {}

pub struct CallPart<'a> {
    /// Empty when there is none.
    pub id: String,
    /// With its namespace, if it has one.
    pub name: String,
    /// As they were written; `None` when they were left out.
    pub arguments: Option<&'a Value>,
    /// A custom tool takes free text, which is no mistake of the model's.
    takes_text: bool,
    /// evalkit's own form says so.
    is_unparsable: bool,
    /// The MCP server that the vendor called.
    pub server: Option<&'a str>,
    /// The vendor runs it, and the client never answers it.
    pub(crate) is_vendors: bool,
    /// What a call of one of the vendor's own tools has in place of arguments.
    pub(crate) action: Option<&'a Value>,
    /// All that was written about it.
    pub(crate) source: &'a Value,
}

impl<'a> CallPart<'a> {
    /// Reads a call that is flat, or has its name under `function` or `custom`.
    pub fn read(call: &'a Value) -> Self {
        let inner = first(call, &["function", "custom"]).unwrap_or(call);
        let keys = ["unparsable", "arguments", "input", "args"];
        let namespace = word(call, &["namespace", "toolset_name"]);
        Self {
            is_vendors: is_run_by_the_vendor(call, inner),
            source: call,
            action: first(call, &["action", "operation"]),
            id: word(call, &["tool_call_id", "call_id", "tool_use_id", "id"]),
            name: qualified_name(&namespace, &word(inner, &["name"])),
            arguments: first(inner, &keys).or_else(|| keys.iter().find_map(|key| inner.get(key))),
            takes_text: call["custom"].is_object() || call["type"] == "custom_tool_call",
            is_unparsable: inner["unparsable"].is_string(),
            server: first(call, &["server_label", "server_name"]).and_then(Value::as_str),
        }
    }

    /// `absent` stands in for arguments that were left out.
    pub fn to_call(&self, absent: Arguments) -> ToolCall {
        let arguments = match self.arguments {
            None => absent,
            Some(Value::String(text)) if self.takes_text => json!({"input": text}).into(),
            Some(Value::String(text)) if self.is_unparsable => Arguments::Unparsable(text.clone()),
            Some(written) => written.clone().into(),
        };
        ToolCall::new(&self.name, arguments).with_id(&self.id)
    }
}

/// `inner` is the part of `call` that holds its name.
fn is_run_by_the_vendor(call: &Value, inner: &Value) -> bool {
    let kind = call["type"].as_str().unwrap_or_default();
    if kind.ends_with("_tool_use") || matches!(kind, "mcp_call" | "clock_call" | "program") {
        return true;
    }
    let place = call["environment"]["type"].as_str().unwrap_or_default();
    let is_built_in = kind.ends_with("_call") && inner["name"].is_null();
    // A client could not answer a call that has no `call_id`.
    is_built_in
        && (call["call_id"].is_null()
            || call["execution"] == "server"
            || place.starts_with("container"))
}

pub struct CallResult<'a> {
    /// The id and the name of the call that it answers; either may be empty.
    pub id: String,
    pub name: String,
    pub content: &'a Value,
    /// The protocol's own flag.
    pub is_error: bool,
    /// A person or a policy refused the call.
    pub is_denied: bool,
    /// All that was written about it, where a log may say more of how the call went.
    pub source: &'a Value,
}

impl<'a> CallResult<'a> {
    /// Reads a result that has its call's id, and its content, under the first of these keys.
    pub fn read(source: &'a Value, id: &[&str], content: &[&str]) -> Self {
        Self {
            id: word(source, id),
            name: word(source, &["name", "tool_name"]),
            content: first(source, content).unwrap_or(&source["error"]),
            is_error: source["is_error"] == true,
            is_denied: false,
            source,
        }
    }
}

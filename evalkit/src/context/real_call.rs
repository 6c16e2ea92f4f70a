//! A call of a real tool: one that evalkit cannot see into, behind the proxy or on an MCP server.

use evalkit_providers::{Message, ToolCall, long_integer};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::support::secrets;

/// An answer's place among those that its trial was given.
#[derive(Clone, Copy, Default)]
pub(crate) struct AnswerId(pub(crate) usize);

/// A call that is about to reach a real tool.
pub(crate) struct RealCall<'a> {
    pub(crate) call: &'a ToolCall,
    pub(crate) origin: Origin<'a>,
}

/// Who would run a real tool's call.
#[derive(Clone, Copy)]
pub(crate) enum Origin<'a> {
    /// A proxied agent, for the call at `place` in `answer`.
    Agent { answer: AnswerId, place: usize, is_forced: bool },
    /// An MCP server. One that `is_recorded` runs a call only once, whatever is safe.
    #[cfg_attr(not(feature = "mcp"), expect(dead_code))]
    Server { name: &'a str, is_recorded: bool },
}

/// Whether a real tool's call runs, and what answers it if not.
#[allow(clippy::large_enum_variant, reason = "it is taken apart at once, and never stored")]
pub(crate) enum Permission {
    Run,
    /// It gets the result that the same call had before.
    Recall {
        result: ToolExchange,
        is_first_use: bool,
    },
    /// It has no earlier result, and the model is told that it was not run.
    Decline,
    /// It had no result when it was recorded either, so the model's work ends at it.
    Withhold,
}

/// A real tool's call, and its result.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ToolExchange {
    /// The MCP server that answered, unless an agent ran the tool.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) server: Option<String>,
    pub(crate) name: String,
    pub(crate) arguments: Value,
    pub(crate) result: Value,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_error: bool,
    /// evalkit gave this result in the tool's place, so it says nothing of the tool.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_stand_in: bool,
    /// The call went on running after this result, and a later exchange says how it ended.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_interim: bool,
    /// While the tool ran, the agent made more model requests (a sub-agent), or it went on with other
    /// tools (a handoff).
    #[serde(skip)]
    pub(crate) leads_to_requests: bool,
}

impl Origin<'_> {
    pub(crate) fn is_forced(self) -> bool {
        matches!(self, Self::Agent { is_forced: true, .. })
    }

    pub(crate) fn is_recorded_server(self) -> bool {
        matches!(self, Self::Server { is_recorded: true, .. })
    }
}

impl ToolExchange {
    pub(crate) fn new(call: &ToolCall, result: Value, is_error: bool) -> Self {
        Self {
            server: None,
            name: call.name().to_owned(),
            arguments: arguments_of(call),
            result,
            is_error,
            is_stand_in: false,
            is_interim: false,
            leads_to_requests: false,
        }
    }

    /// Whether it is of a call with this name and these arguments.
    pub(crate) fn answers(&self, call: &ToolCall) -> bool {
        self.name == call.name() && self.has_arguments_of(call)
    }

    pub(crate) fn has_arguments_of(&self, call: &ToolCall) -> bool {
        secrets::fits(&self.arguments, &arguments_of(call))
    }

    /// Whether both would be the same line of a recording.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        (&self.server, &self.name, &self.arguments)
            == (&other.server, &other.name, &other.arguments)
            && (&self.result, self.is_error) == (&other.result, other.is_error)
            && (self.is_stand_in, self.is_interim) == (other.is_stand_in, other.is_interim)
    }

    /// This exchange without the flags that a recorded request cannot show, for comparing with one
    /// that was recovered from a request.
    pub(crate) fn as_sent(&self) -> Self {
        Self { is_stand_in: false, is_interim: false, ..self.clone() }
    }

    pub(crate) fn text(&self) -> String {
        self.result.as_str().map_or_else(|| long_integer::to_text(&self.result), str::to_owned)
    }

    /// What the model is told of `call`.
    pub(crate) fn to_message(&self, call: &ToolCall) -> Message {
        Message::tool_result(call, if self.is_error { Err(self.text()) } else { Ok(self.text()) })
    }
}

fn arguments_of(call: &ToolCall) -> Value {
    call.arguments().map_or_else(|| json!(call.unparsable()), |arguments| arguments.clone().into())
}

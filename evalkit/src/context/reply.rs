//! One answer of the model.

use evalkit_providers::{Message, Response, Stop, ToolCall, ToolSpec, Usage};

/// One answer of the model: text, then tool calls in order. Nothing was executed.
///
/// ```
/// use evalkit::prelude::*;
///
/// async fn evaluate(cx: &Context) -> Result<Score> {
///     let reply = cx.prompt("Is it raining in Oslo?").await?;
///     cx.attach("said", reply.text());
///     Ok(reply.score_calls([call("get_weather").arg("location", "Oslo")]))
/// }
/// ```
#[derive(Clone, Debug)]
pub struct Reply {
    pub(crate) response: Response,
    /// The tools that the request offered.
    pub(crate) tools: Vec<ToolSpec>,
}

impl Reply {
    /// All visible text; empty when there is none.
    pub fn text(&self) -> &str {
        &self.response.text
    }

    /// The calls that the model asked for, in order.
    pub fn tool_calls(&self) -> &[ToolCall] {
        &self.response.tool_calls
    }

    /// Why the model stopped.
    pub fn stop(&self) -> Stop {
        self.response.stop
    }

    /// Tokens and cost.
    pub fn usage(&self) -> Usage {
        self.response.usage
    }

    /// Whether the model asked for this tool.
    pub fn called(&self, name: &str) -> bool {
        self.first_call(name).is_some()
    }

    /// The first call of this tool.
    pub fn first_call(&self, name: &str) -> Option<&ToolCall> {
        self.tool_calls().iter().find(|call| call.name() == name)
    }

    /// This answer as a turn of a history, exactly as its server needs it back.
    pub fn to_message(&self) -> Message {
        self.response.to_message()
    }
}

//! One answer of the model.

use std::sync::Arc;

use evalkit_providers::{Message, Request, Response, Stop, ToolCall, Usage};

use super::calls::{VendorWork, client_calls};
use crate::trace::{CallRules, Ending, Step, StepKind, Trace};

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
    /// Its calls, with those that the vendor ran, and the tools that the request offered.
    pub(crate) calls: Trace,
}

impl Reply {
    pub(crate) fn new(request: &Request, response: Response, rules: &Arc<CallRules>) -> Self {
        let VendorWork { calls, unknown_calls, .. } = VendorWork::of(&response, rules);
        let calls = calls.into_iter().chain(client_calls(request, &response));
        let calls = Trace {
            steps: calls.map(|tool| Step::new(StepKind::Tool(tool))).collect(),
            tools: Some(request.tools.clone()),
            call_rules: Arc::clone(rules),
            unknown_calls,
            ending: Some(match response.stop {
                Stop::End | Stop::ToolCalls => Ending::Completed,
                stop => Ending::Stopped(stop),
            }),
            ..Trace::default()
        };
        Self { response, calls }
    }

    /// All visible text; empty when there is none.
    pub fn text(&self) -> &str {
        &self.response.text
    }

    /// The calls that are left to run, in order. [`Self::called`] and [`Self::score_calls`] also see
    /// those that the vendor ran.
    pub fn tool_calls(&self) -> &[ToolCall] {
        self.calls.note_reading_calls();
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

    /// Whether the model asked for this tool. A name that no trial of the test has on offer fails the
    /// test.
    pub fn called(&self, name: &str) -> bool {
        self.first_call(name).is_some()
    }

    /// The first call of this tool.
    pub fn first_call(&self, name: &str) -> Option<&ToolCall> {
        self.calls.first_call(name)
    }

    /// This answer as a turn of a history, exactly as its server needs it back.
    pub fn to_message(&self) -> Message {
        self.response.to_message()
    }
}

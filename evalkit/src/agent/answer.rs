//! The forms in which an agent may answer.

use std::sync::Arc;

use evalkit_providers::{Message, Stop, ToolCall};
use serde_json::Value;

use crate::context::Reply;
use crate::support::Problem;
use crate::trace::{
    CallResult, CallRules, Candidates, Ending, Step, ToolStatus, Trace, Transcript,
};

/// What an agent gives back for one turn. It converts from:
///
/// | Form | Meaning |
/// |---|---|
/// | `String`, `&str` | The reply, with whatever the agent recorded through its context |
/// | [`Trace`], [`Reply`] | What `.run()` or `.await` gave, or what a recorder of the agent's own built |
/// | `Vec<Message>` | The turn's messages, with or without the history before them |
/// | A JSON list, or `{"messages": [..]}` | The same, in the form of any provider's protocol |
/// | A JSON object | `text`, `tool_calls`, and `tool_results` of `{role, tool_call_id, content}` or `metadata.tool_outputs` of `{call_id, output}` |
///
/// A call that the context has recorded already is not counted again. Any other list or object in
/// a JSON answer may hold calls, which makes them [unknown](Trace::unknown_calls).
///
/// A call has failed if [`tool_error`](Self::tool_error), `is_error` or its result says so, as
/// `{"ok": false}` does. Unknown calls fail every check on calls and a judge's verdict on the trace,
/// and an evaluation that reads them itself is an `error` fault. Checks on the text are not affected.
///
/// ```
/// use evalkit::prelude::*;
///
/// let lookup = ToolCall::new("lookup_order", json!({"id": "A-1042"})).with_id("c1");
/// let answer = Answer::new("It has shipped.").tool_call(lookup).tool_result("c1", "shipped");
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Answer {
    /// Messages and calls, in order.
    pub(super) steps: Vec<Step>,
    /// Results that are not paired with a call yet, each with the number of steps that came before
    /// it.
    pub(super) results: Vec<(usize, CallResult)>,
    /// The reply, where it is not among the steps.
    pub(super) text: Option<String>,
    /// The other texts that may be the reply, where the agent did not say which it was.
    pub(super) candidates: Option<Arc<Candidates>>,
    pub(super) ending: Option<Ending>,
    /// The whole response that the reply was taken from.
    pub(super) output: Option<Value>,
    /// The user saw nothing but the reply, so only that goes into the next turn's history.
    pub(super) hides_its_steps: bool,
    /// Why `steps` may lack calls.
    pub(super) unknown_calls: Option<String>,
    /// Why this cannot be read as an answer.
    pub(super) mistake: Option<Problem>,
}

impl Answer {
    /// A reply in words, to which calls and their results can be added.
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: Some(text.into()), ..Self::of_steps(Vec::new()) }
    }

    /// Adds a call that the agent made. Until it is given a result, it is `not_run`.
    pub fn tool_call(mut self, call: ToolCall) -> Self {
        self.steps.push(Step::asked(call));
        self
    }

    /// Gives the call with this id its result.
    pub fn tool_result(self, call_id: impl Into<String>, content: impl Into<Value>) -> Self {
        self.result_by_id(call_id.into(), ToolStatus::Ok, content.into())
    }

    /// Says that the call with this id failed.
    pub fn tool_error(self, call_id: impl Into<String>, message: impl Into<String>) -> Self {
        self.result_by_id(call_id.into(), ToolStatus::Error, message.into().into())
    }

    fn result_by_id(self, id: String, status: ToolStatus, content: Value) -> Self {
        self.result(CallResult { id, name: String::new(), status, content: Some(content) })
    }

    pub(super) fn result(mut self, result: CallResult) -> Self {
        self.results.push((self.steps.len(), result));
        self
    }

    /// Marks as failed each call whose result says so.
    pub(super) fn under(mut self, rules: &CallRules) -> Self {
        rules.mark_failures(&mut self.steps);
        for (_, result) in &mut self.results {
            result.status = rules.status(result.status, result.content.as_ref());
        }
        self
    }

    pub(super) fn of_transcript(transcript: Transcript) -> Self {
        let Transcript { steps, unpaired, unknown_calls, .. } = transcript;
        Self { results: unpaired, unknown_calls, ..Self::of_steps(steps) }
    }

    fn of_steps(steps: Vec<Step>) -> Self {
        Self {
            steps,
            results: Vec::new(),
            text: None,
            candidates: None,
            ending: None,
            output: None,
            hides_its_steps: false,
            unknown_calls: None,
            mistake: None,
        }
    }

    pub(super) fn unreadable(mistake: Problem) -> Self {
        Self { mistake: Some(mistake), ..Self::of_steps(Vec::new()) }
    }
}

impl From<String> for Answer {
    fn from(text: String) -> Self {
        Self::new(text)
    }
}

impl From<&str> for Answer {
    fn from(text: &str) -> Self {
        Self::new(text)
    }
}

impl From<Trace> for Answer {
    fn from(trace: Trace) -> Self {
        Self {
            ending: trace.ending,
            candidates: trace.candidates,
            unknown_calls: trace.unknown_calls,
            ..Self::of_steps(trace.steps)
        }
    }
}

impl From<Reply> for Answer {
    fn from(reply: Reply) -> Self {
        let ending = (reply.stop() != Stop::End).then(|| Ending::Stopped(reply.stop()));
        let through_a_tool = reply.calls.call_rules.answer_in(&reply.response.tool_calls);
        let answer = Self { ending, ..Self::new(through_a_tool.unwrap_or(reply.response.text)) };
        reply.response.tool_calls.into_iter().fold(answer, Self::tool_call)
    }
}

impl From<Vec<Message>> for Answer {
    fn from(messages: Vec<Message>) -> Self {
        Self::of_transcript(Transcript::of_messages(&messages))
    }
}

//! The forms in which an agent may answer.

use evalkit_providers::{Message, Stop, ToolCall};
use serde_json::Value;

use crate::context::Reply;
use crate::trace::{Ending, Role, Step, StepKind, ToolStatus, ToolUse, Trace};

/// What an agent gives back for one turn. It converts from:
///
/// | Form | Meaning |
/// |---|---|
/// | `String`, `&str` | The reply, with whatever the agent recorded through its context |
/// | [`Trace`], [`Reply`] | What `.run()` or `.await` gave, or what a recorder of the agent's own built |
/// | `Vec<Message>` | The turn's messages, with or without the history before them |
/// | A JSON list, or `{"messages": [..]}` | The same, in OpenAI's or Anthropic's form |
/// | A JSON object | `text`, `tool_calls`, and `tool_results` of `{role, tool_call_id, content}` or `metadata.tool_outputs` of `{call_id, output}` |
///
/// A call that the context has recorded already is not counted again.
#[derive(Clone, Debug)]
#[must_use]
pub struct Answer {
    /// Messages and calls, in order.
    pub(super) steps: Vec<Step>,
    /// Results that have yet to meet their calls.
    pub(super) results: Vec<CallResult>,
    /// The reply, where it is not among the steps.
    pub(super) text: Option<String>,
    pub(super) ending: Option<Ending>,
    /// Why this cannot be read as an answer.
    pub(super) mistake: Option<String>,
}

#[derive(Clone, Debug)]
pub(super) struct CallResult {
    pub(super) call_id: String,
    /// The tool's name, where the result gives it.
    pub(super) name: String,
    pub(super) status: ToolStatus,
    pub(super) content: Value,
}

impl Answer {
    /// A reply in words, to which calls and their results can be added.
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: Some(text.into()), ..Self::of_steps(Vec::new()) }
    }

    /// Adds a call that the agent made. Until it is given a result, it is `not_run`.
    pub fn tool_call(mut self, call: ToolCall) -> Self {
        self.steps.push(Step::new(StepKind::Tool(ToolUse::not_run(call))));
        self
    }

    /// Gives the call with this id its result.
    pub fn tool_result(self, call_id: impl Into<String>, content: impl Into<Value>) -> Self {
        self.result(call_id.into(), String::new(), ToolStatus::Ok, content.into())
    }

    /// Says that the call with this id failed.
    pub fn tool_error(self, call_id: impl Into<String>, message: impl Into<String>) -> Self {
        self.result(call_id.into(), String::new(), ToolStatus::Error, message.into().into())
    }

    pub(super) fn result(
        mut self,
        call_id: String,
        name: String,
        status: ToolStatus,
        content: Value,
    ) -> Self {
        self.results.push(CallResult { call_id, name, status, content });
        self
    }

    pub(super) fn of_steps(steps: Vec<Step>) -> Self {
        Self { steps, results: Vec::new(), text: None, ending: None, mistake: None }
    }

    pub(super) fn unreadable(mistake: impl Into<String>) -> Self {
        Self { mistake: Some(mistake.into()), ..Self::of_steps(Vec::new()) }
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
        Self { ending: trace.ending, ..Self::of_steps(trace.steps) }
    }
}

impl From<Reply> for Answer {
    fn from(reply: Reply) -> Self {
        let ending = (reply.stop() != Stop::End).then(|| Ending::Stopped(reply.stop()));
        let answer = Self { ending, ..Self::new(reply.response.text) };
        reply.response.tool_calls.into_iter().fold(answer, Self::tool_call)
    }
}

impl From<Vec<Message>> for Answer {
    fn from(messages: Vec<Message>) -> Self {
        let said = |role, text| Step::new(StepKind::message(role, text));
        let (mut answer, mut turn) = (Self::of_steps(Vec::new()), 0);
        for message in messages {
            match message {
                Message::User { text } => answer.steps.push(said(Role::User, text)),
                Message::Assistant { text, tool_calls, .. } => {
                    answer.steps.extend((!text.is_empty()).then(|| said(Role::Assistant, text)));
                    turn = answer.steps.len();
                    answer = tool_calls.into_iter().fold(answer, Self::tool_call);
                }
                Message::Tool { call_id, name, content, is_error } => {
                    let status = if is_error { ToolStatus::Error } else { ToolStatus::Ok };
                    let result = CallResult { call_id, name, status, content: content.into() };
                    // An id may be used again, so the latest turn's calls come first.
                    let (earlier, latest) = answer.steps.split_at_mut(turn);
                    let unpaired = result.pair(latest.iter_mut().chain(earlier.iter_mut().rev()));
                    answer.results.extend(unpaired);
                }
                _ => {}
            }
        }
        answer
    }
}

impl CallResult {
    /// Gives the result to the first unanswered call with its id, or hands it back.
    pub(super) fn pair<'a>(self, steps: impl Iterator<Item = &'a mut Step>) -> Option<Self> {
        for step in steps {
            if let StepKind::Tool(tool) = &mut step.kind
                && tool.status == ToolStatus::NotRun
                && tool.call.id() == self.call_id
                && (self.name.is_empty()
                    || !self.call_id.is_empty()
                    || self.name == tool.call.name())
            {
                (tool.status, tool.result) = (self.status, Some(self.content));
                return None;
            }
        }
        Some(self)
    }
}

//! The built-in loop: the model calls tools and reads their results until it answers.

use std::collections::HashSet;

use evalkit_providers::{Message, Response, Stop, ToolChoice};

use super::{Agent, Answer, report};
use crate::context::{
    Context, Invocation, LoopEnd, ModelError, NOT_RUN, Prompt, PromptBuilder, result_message,
};
use crate::score::Fault;
use crate::support::error::Result;
use crate::support::{Problem, lock};
use crate::trace::{Ending, Purpose, Role, Trace};

/// The built-in loop as an [`Agent`]: the selected model, with the evaluation's tools and system
/// prompt. For other settings, write a closure around [`PromptBuilder::run`].
///
/// A forced `tool_choice` holds for the first turn only. A fake's result goes to the model as it is
/// if it is a string, and otherwise as JSON. A call of an answer tool, such as `final_answer`, is the
/// reply, and ends the loop.
#[derive(Clone, Copy, Debug, Default)]
pub struct ToolLoop;

impl Agent for ToolLoop {
    async fn respond(&self, cx: Context, prompt: Prompt) -> Result<Answer> {
        Ok(cx.prompt(prompt).run().await?.into())
    }
}

impl PromptBuilder {
    /// Lets the model call the tools, and feeds it their results until it answers.
    ///
    /// Calls run one at a time, in the order asked. An unknown tool, bad arguments, a denial, an
    /// error and a panic all go back to the model as errors. Reaching
    /// [`max_turns`](Self::max_turns), or being cut off, gives a trace that has not
    /// [`completed`](Trace::completed), and whose last calls were not run.
    ///
    /// # Errors
    ///
    /// Only when something outside the case failed: the provider, or a tool's server.
    pub async fn run(mut self) -> Result<Trace, ModelError> {
        self.trace_results();
        self.cx.recorder = self.cx.recorder.for_run();
        let mark = self.cx.recorder.mark();
        report(&self.cx, None, Invocation::NoOwnError);
        self.vary();
        self.trace_request();

        let outcome = self.take_turns().await;
        let ending = outcome.clone().unwrap_or_else(|error| Ending::Error(error.to_string()));
        // An outage is never the error that `should_error` waits for.
        report(&self.cx, Some(ending.clone()), Invocation::NoOwnError);
        outcome?;

        let mut trace = self.cx.recorder.trace_since(mark);
        trace.ending = Some(ending.clone());
        if let Some(turn) = &self.cx.turn {
            let (messages, text) = (self.request.messages, trace.text().to_owned());
            *lock(&turn.last_loop) = Some(LoopEnd { messages, text, ending });
        }
        Ok(trace)
    }

    async fn take_turns(&mut self) -> Result<Ending, ModelError> {
        self.refuse_namesakes()?;
        for turn in 1..=self.max_turns {
            let response = self.cx.complete(Purpose::Agent, self.sent()).await?;
            let answer = self.answer_in(&response);
            let ending = ending_of(&response, turn == self.max_turns && answer.is_none());
            // A blank last answer is recorded too, or an earlier "let me check" would be mistaken for
            // the reply.
            if !response.text.is_empty() || response.tool_calls.is_empty() {
                self.cx.recorder.message(Role::Assistant, &response.text);
            }
            self.request.messages.push(response.to_message());
            let was_answered = self.answer_calls(&response, ending.is_none()).await?;
            if let Some(ending) = ending {
                return Ok(ending);
            }
            if let Some(answer) = answer.filter(|_| was_answered) {
                self.cx.recorder.message(Role::Assistant, answer);
                return Ok(Ending::Completed);
            }
            // A model that must call a tool in every turn could never answer.
            let choice = &mut self.request.settings.tool_choice;
            choice.take_if(|choice| matches!(choice, ToolChoice::Required | ToolChoice::Tool(_)));
            self.vary();
            self.cx.recorder.offer(&self.sent().tools);
        }
        Ok(Ending::TurnLimit)
    }

    /// The reply, if the model gives it through an answer tool.
    fn answer_in(&self, response: &Response) -> Option<String> {
        let offered = response.tool_calls.iter().filter(|call| self.offered(call.name()).is_some());
        self.cx.call_rules().answer_in(offered)
    }

    /// A call to a name that two tools share could run on the wrong server.
    fn refuse_namesakes(&self) -> Result<(), ModelError> {
        let mut seen = HashSet::new();
        let Some(tool) = self.tools.iter().find(|tool| !seen.insert(tool.name())) else {
            return Ok(());
        };
        let hint = "leave one out, or give its MCP server a `.prefix(..)`";
        let reason =
            Problem::new(format!("two tools are named `{}`", tool.name())).hint(hint).to_string();
        self.cx.note_fault(Fault::Setup, &reason);
        Err(ModelError::new(Fault::Setup, reason))
    }

    /// Every call gets a result, even if it is not run: servers refuse a history that lacks one.
    /// Says whether an answer tool took its call.
    async fn answer_calls(&mut self, response: &Response, run: bool) -> Result<bool, ModelError> {
        let mut was_answered = false;
        for (call, step) in response.tool_calls.iter().zip(self.trace_calls(response)) {
            if !run {
                self.request.messages.push(Message::tool_result(call, Err(NOT_RUN.to_owned())));
                continue;
            }
            let result = self.cx.run_call(step, call, self.offered(call.name()).as_ref()).await;
            was_answered |= result.is_ok() && self.cx.call_rules().is_answer_tool(call.name());
            if let Some(fault) = self.cx.fault() {
                return Err(fault);
            }
            let images = result.is_ok().then(|| self.cx.recorder.images_inside(step));
            self.request.messages.push(result_message(call, result));
            self.request.messages.extend(images.into_iter().flatten().map(Message::image));
        }
        Ok(was_answered)
    }
}

/// `None` when the loop goes on.
fn ending_of(response: &Response, is_last_turn: bool) -> Option<Ending> {
    // A call that the server rejected has no name, so no result can be sent for it.
    let rejected = response.tool_calls.iter().any(|call| call.name().is_empty());
    match (response.stop, response.tool_calls.is_empty()) {
        (Stop::ToolCalls, false) if rejected => {
            Some(Ending::Error("the server rejected the model's tool call".to_owned()))
        }
        (Stop::ToolCalls, false) => is_last_turn.then_some(Ending::TurnLimit),
        (Stop::End, true) => Some(Ending::Completed),
        (stop, _) => Some(Ending::Stopped(stop)),
    }
}

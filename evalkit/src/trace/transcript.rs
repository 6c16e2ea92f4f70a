//! Turns messages into steps, with each result put on its call.

use std::collections::HashSet;

use evalkit_providers::conversation::{self, Malformed, Part, Unanswered};
use evalkit_providers::{Message, Stop, read_message};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Role, Step, StepKind, ToolStatus, ToolUse, logged};
use crate::support::Problem;

/// Steps in order, and the calls among them that still wait for a result.
#[derive(Default)]
pub(crate) struct Transcript {
    pub(crate) steps: Vec<Step>,
    /// The results that answered no call, each with the number of steps before it.
    pub(crate) unpaired: Vec<(usize, CallResult)>,
    /// Names the first thing in an agent's message that was not read, and so may be a call.
    pub(crate) unknown_calls: Option<String>,
    waiting: Unanswered<usize>,
}

/// A result, with the id and the name of its call as far as it gives them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct CallResult {
    pub(crate) id: String,
    pub(crate) name: String,
    pub(crate) status: ToolStatus,
    pub(crate) content: Option<Value>,
}

impl CallResult {
    /// A call that is still running when the log ends never finished.
    pub(crate) fn read(result: &conversation::CallResult) -> Self {
        let status = logged::status(result).unwrap_or(ToolStatus::Error);
        let content = logged::content(result.content);
        Self { id: result.id.clone(), name: result.name.clone(), status, content }
    }
}

impl Transcript {
    pub(crate) fn of_messages(messages: &[Message]) -> Self {
        let mut transcript = Self::default();
        for message in messages {
            match message {
                Message::User { text } => transcript.push(Step::said(Role::User, text)),
                Message::Assistant { text, tool_calls, .. } => {
                    transcript.waiting.end_turn();
                    if !text.is_empty() {
                        transcript.push(Step::said(Role::Assistant, text));
                    }
                    tool_calls.iter().for_each(|call| transcript.push(Step::asked(call.clone())));
                }
                Message::Tool { call_id, name, content, is_error } => {
                    let status = if *is_error { ToolStatus::Error } else { ToolStatus::Ok };
                    let (id, name) = (call_id.clone(), name.clone());
                    let content = Some(content.as_str().into());
                    transcript.answer(CallResult { id, name, status, content });
                }
                Message::Image { image, .. } => {
                    transcript.push(Step::new(StepKind::Image(image.clone())));
                }
                _ => {}
            }
        }
        transcript
    }

    /// Reads a message list in any vendor's form, as a log or an agent gives it.
    pub(crate) fn read<'a>(messages: impl IntoIterator<Item = &'a Value>) -> Result<Self, Problem> {
        let mut transcript = Self::default();
        for (message, number) in messages.into_iter().zip(1..) {
            let placed = |why| Problem::new(why).place(format_args!("message {number}"));
            transcript.read_message(message).map_err(placed)?;
        }
        // A list may repeat a result, which is then no sign of another call.
        let calls = transcript.steps.iter().filter_map(Step::as_tool);
        let ids: HashSet<_> = calls.map(|tool| tool.call.id()).collect();
        transcript.unpaired.retain(|(_, result)| !ids.contains(&*result.id));
        Ok(transcript)
    }

    pub(crate) fn read_message(&mut self, message: &Value) -> Result<(), Malformed> {
        let turn = read_message(message)?;
        let role = logged::role(turn.speaker);
        if role == Role::Assistant && self.unknown_calls.is_none() {
            self.unknown_calls = logged::unread(&turn);
        }
        // A result goes to the latest turn that has a matching call, and to the first such call in
        // that turn. A log may put each call of one turn in its own message, so calls without ids
        // stay in one turn, and are answered in order. Calls of one turn never share an id, so a
        // message with ids can start a new turn, and a reused id then means the later call.
        if turn.parts.iter().any(|part| matches!(part, Part::Call(call) if !call.id.is_empty())) {
            self.waiting.end_turn();
        }
        // A finish reason that announces calls, on a message without any, shows that a call is
        // missing. The exception is when the last call still waits for its result: it may belong to
        // this turn, and have been logged as a separate message.
        let last_call = || self.steps.iter().rev().find_map(Step::as_tool);
        if turn.finish_reason.and_then(logged::stop) == Some(Stop::ToolCalls)
            && !turn.parts.iter().any(|part| matches!(part, Part::Call(_)))
            && last_call().is_none_or(|call| call.status != ToolStatus::NotRun)
        {
            self.unknown_calls.get_or_insert("a finish reason promises a missing call".to_owned());
        }
        let mut said = Vec::new();
        for part in turn.parts {
            match part {
                Part::Text(text) => said.push(text),
                Part::Call(call) => {
                    self.say(role, &std::mem::take(&mut said).join("\n"));
                    self.call(call);
                }
                Part::Result(result) => self.read_result(result),
                Part::Unknown(_) | Part::Internal | Part::Media(_) => {}
            }
        }
        self.say(role, &said.join("\n"));
        Ok(())
    }

    pub(crate) fn push(&mut self, step: Step) {
        match &step.kind {
            StepKind::Tool(tool) if tool.status == ToolStatus::NotRun => {
                self.waiting.add(&tool.call, self.steps.len());
            }
            StepKind::Message(said) if said.role != Role::Assistant => self.waiting.end_turn(),
            _ => {}
        }
        self.steps.push(step);
    }

    pub(crate) fn say(&mut self, role: Role, text: &str) {
        if !text.trim().is_empty() {
            self.push(Step::said(role, text));
        }
    }

    pub(crate) fn call(&mut self, call: conversation::CallPart) {
        let server = call.server.map(str::to_owned);
        let tool = ToolUse { server, ..ToolUse::not_run(logged::call(call)) };
        self.push(Step::new(StepKind::Tool(tool)));
    }

    /// Puts a result on its call, and gives that step.
    pub(crate) fn answer(&mut self, result: CallResult) -> Option<&mut Step> {
        let Some(at) = self.waiting.answer(&result.id, &result.name) else {
            self.unpaired.push((self.steps.len(), result));
            return None;
        };
        self.steps[at].set_result(result.status, result.content);
        Some(&mut self.steps[at])
    }

    fn read_result(&mut self, result: conversation::CallResult) {
        // A progress report does not answer the call, but it shows that a result must follow.
        if result.source["type"] == "tool_result" && result.source["status"] == "running" {
            let waiting = self.waiting.find(&result.id, &result.name);
            if let Some(StepKind::Tool(tool)) = waiting.map(|at| &mut self.steps[*at].kind) {
                tool.provenance.handling = super::Handling::Owed;
            }
            return;
        }
        let read = CallResult::read(&result);
        if logged::status(&result).is_some() {
            self.answer(read);
        } else if let Some(at) = self.waiting.find(&result.id, &result.name) {
            self.steps[*at].set_result(read.status, read.content);
        }
    }
}

//! A conversation, cut off at a turn of the user, as a case.

use std::collections::HashSet;
use std::num::NonZeroUsize;

use evalkit_providers::{Arguments, Message};
use serde_json::{Value, json};

use crate::production::review::is_formula;
use crate::support::Problem;
use crate::support::secrets::redacted;
use crate::trace::{Part, Role, Step, StepKind, ToolStatus, ToolUse, Trace};

pub(super) struct Draft {
    pub(super) id: String,
    /// Ends with the user's turn. The system prompt is left out, as the evaluation brings its own.
    pub(super) messages: Vec<Message>,
    /// What the agent called in answer, which is rarely what it should have.
    pub(super) observed: Value,
}

impl Draft {
    pub(super) fn of(trace: &Trace, turn: Option<NonZeroUsize>) -> Result<Self, Problem> {
        let id = trace.id().unwrap_or_default();
        let placed = trace.placed_steps();
        let main = placed.iter().enumerate().filter(|(_, placed)| placed.part == Part::Main);
        let (places, steps): (Vec<_>, Vec<_>) = main.map(|(at, placed)| (at, placed.step)).unzip();
        let is_user =
            |at: &usize| steps[*at].as_message().is_some_and(|message| message.role == Role::User);
        let turns: Vec<_> = (0..steps.len()).filter(is_user).collect();
        let number = turn.map_or(turns.len(), NonZeroUsize::get);
        let Some(last) = number.checked_sub(1).and_then(|index| turns.get(index)) else {
            let what = format!("the conversation `{id}` has {} messages of the user", turns.len());
            return Err(
                Problem::new(what).hint("a case ends at one; `evalkit trace --id` shows them")
            );
        };
        let end = turns.get(number).map_or(placed.len(), |next| places[*next]);
        let answer = placed[places[*last]..end].iter().filter(|placed| placed.part != Part::Inner);
        let observed = answer.filter_map(|placed| placed.step.as_tool());
        // The dataset may be opened in a spreadsheet.
        let prefix = if is_formula(id) { "id" } else { "" };
        let suffix = turn.map(|turn| format!("-turn-{turn}")).unwrap_or_default();
        Ok(Self {
            id: format!("{prefix}{id}{suffix}"),
            messages: redacted(history(&steps[..=*last]))?,
            observed: redacted(
                observed.map(|tool| json!(tool.call.clone().with_id(""))).collect(),
            )?,
        })
    }

    /// The user's words, if they are the whole case.
    pub(super) fn prompt(&self) -> Option<&str> {
        match self.messages.as_slice() {
            [Message::User { text }] => Some(text),
            _ => None,
        }
    }

    pub(super) fn row(&self) -> Value {
        let (key, case) = match self.prompt() {
            Some(text) => ("prompt", json!(text)),
            None => ("messages", json!(self.messages)),
        };
        json!({"id": self.id, key: case, "expected": null, "draft": true, "observed": self.observed})
    }
}

/// Each call becomes a turn of its own with its result, as a log does not always tell which calls
/// were made together.
fn history(steps: &[&Step]) -> Vec<Message> {
    let (mut messages, mut ids) = (Vec::new(), HashSet::new());
    for step in steps {
        match &step.kind {
            StepKind::Message(said) if said.role == Role::User => {
                messages.push(Message::user(&said.text));
            }
            StepKind::Message(said) if said.role == Role::Assistant && !said.text.is_empty() => {
                messages.push(Message::assistant(&said.text));
            }
            StepKind::Tool(tool) if can_be_sent(tool) => {
                let mut call = tool.call.clone();
                // Servers refuse a history whose calls lack ids, or share one.
                if call.id().is_empty() || !ids.insert(tool.call.id()) {
                    call = call.with_id(format!("call_at_{}", messages.len()));
                }
                let text = tool.result_text().into_owned();
                let result = if tool.status == ToolStatus::Ok { Ok(text) } else { Err(text) };
                let result = Message::tool_result(&call, result);
                match messages.last_mut() {
                    Some(Message::Assistant { tool_calls, .. }) => tool_calls.push(call),
                    _ => messages.push(Message::Assistant {
                        text: String::new(),
                        tool_calls: vec![call],
                        native: None,
                    }),
                }
                messages.push(result);
            }
            _ => {}
        }
    }
    messages
}

/// A history needs each call's arguments and result, and neither may be made up.
fn can_be_sent(tool: &ToolUse) -> bool {
    tool.status != ToolStatus::NotRun && *tool.call.raw_arguments() != Arguments::Unknown
}

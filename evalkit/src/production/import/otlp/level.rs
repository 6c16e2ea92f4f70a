//! The steps at one level of a trace. Every model span repeats the history before it, and each
//! message is taken once.

use std::collections::HashMap;

use evalkit_providers::conversation::Unanswered;

use super::Turn;
use crate::support::stable_hash;
use crate::trace::{CallResult, Role, Step, StepKind, ToolStatus};

#[derive(Default)]
pub(super) struct Level {
    pub(super) steps: Vec<Step>,
    /// How often each message has been said.
    said: HashMap<u64, usize>,
    /// The calls whose result no input has shown yet.
    unanswered: Unanswered<usize>,
}

fn key(role: Role, text: &str) -> u64 {
    stable_hash(&[text]).wrapping_add(role as u64)
}

impl Level {
    pub(super) fn push(&mut self, step: Step) {
        match &step.kind {
            StepKind::Message(said) => {
                *self.said.entry(key(said.role, &said.text)).or_default() += 1
            }
            StepKind::Tool(tool) => {
                // If an earlier call with this id is still waiting, stop waiting for it. A result
                // with this id in a later input then goes to the new call.
                if !tool.call.id().is_empty() {
                    self.unanswered.answer(tool.call.id(), "");
                }
                self.unanswered.add(&tool.call, self.steps.len());
            }
            _ => {}
        }
        self.steps.push(step);
    }

    /// Takes from a model's input what is new.
    pub(super) fn add_input(&mut self, input: Vec<Turn>, start_ms: Option<f64>) {
        let before = self.steps.len();
        let (mut seen, mut results) = (HashMap::<u64, usize>::new(), HashMap::new());
        for turn in input {
            match turn {
                Turn::Said(role, text) => {
                    let key = key(role, &text);
                    let times = seen.entry(key).or_default();
                    *times += 1;
                    if *times > self.said.get(&key).copied().unwrap_or(0) {
                        self.push(Step { start_ms, ..Step::new(StepKind::message(role, text)) });
                    }
                }
                // Where an id was used twice, the later result answers the later call.
                Turn::Result(result) if !result.id.is_empty() => {
                    drop(results.insert(result.id.clone(), result))
                }
                Turn::Result(result) => self.answer(result),
                Turn::Call(_) => {}
            }
        }
        // An assistant message that is new here was not produced by any span of this trace, so it
        // comes from an earlier turn. It and the new messages before it are marked as given
        // history.
        let is_answer =
            |step: &Step| step.as_message().is_some_and(|message| message.role == Role::Assistant);
        let earlier = self.steps[before..].iter().rposition(is_answer).map_or(0, |at| at + 1);
        self.steps[before..before + earlier].iter_mut().for_each(|step| step.given = true);
        results.into_values().for_each(|result| self.answer(result));
    }

    /// Puts a result that a model's span shows on the call that it answers. If only the model's
    /// client is instrumented, this is the only sign that the tool ran.
    pub(super) fn answer(&mut self, result: CallResult) {
        let Some(at) = self.unanswered.answer(&result.id, &result.name) else { return };
        let has_span = self.steps[at].duration_ms.is_some();
        if let StepKind::Tool(tool) = &mut self.steps[at].kind {
            tool.status = match (tool.status, result.status) {
                // The call's span ended waiting for approval. Had it been approved, it would have a
                // second span, so this result does not show that it ran.
                (ToolStatus::NotRun, ToolStatus::Ok) if has_span => ToolStatus::NotRun,
                (ToolStatus::NotRun, said) => said,
                // Spans of calls that ran together are in no order, so only an id tells which failed.
                (ToolStatus::Ok, said) if !result.id.is_empty() => said,
                (status, _) => status,
            };
            tool.result = tool.result.take().or(result.content);
        }
    }
}

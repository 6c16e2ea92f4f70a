//! The steps at one level of a trace. Every model span repeats the history before it, and each
//! message is taken once.

use std::collections::HashMap;

use evalkit_providers::conversation::Unanswered;
use serde_json::Value;

use super::Turn;
use crate::support::stable_hash;
use crate::trace::logged::{self, reports_failure};
use crate::trace::{Role, Step, StepKind, ToolStatus};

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
            StepKind::Tool(tool) if !tool.call.id().is_empty() => {
                // Each input repeats earlier results, which are not those of an earlier call of this id.
                self.unanswered.answer(tool.call.id(), "");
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
                Turn::Result(id, result) if !id.is_empty() => drop(results.insert(id, result)),
                Turn::Result(..) | Turn::Call(_) => {}
            }
        }
        // An answer that no span of this trace gave belongs to an earlier turn, as does all
        // before it.
        let is_answer =
            |step: &Step| step.as_message().is_some_and(|it| it.role == Role::Assistant);
        let earlier = self.steps[before..].iter().rposition(is_answer).map_or(0, |at| at + 1);
        self.steps[before..before + earlier].iter_mut().for_each(|step| step.given = true);
        results.into_iter().for_each(|(id, result)| self.answer(&id, result));
    }

    /// Where only the model's client is instrumented, this is the one sign that a tool ran.
    fn answer(&mut self, id: &str, result: Value) {
        let Some(at) = self.unanswered.answer(id, "") else { return };
        if let StepKind::Tool(tool) = &mut self.steps[at].kind {
            if tool.status == ToolStatus::NotRun {
                tool.status =
                    if reports_failure(&result) { ToolStatus::Error } else { ToolStatus::Ok };
            }
            tool.result = tool.result.take().or_else(|| logged::result(result));
        }
    }
}

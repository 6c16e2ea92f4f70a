//! The steps at one level of a trace. Every model span repeats the history before it, and each
//! message is taken once.

use std::collections::HashMap;

use serde_json::Value;

use super::Turn;
use crate::production::import::outcome::reports_failure;
use crate::production::import::values;
use crate::support::stable_hash;
use crate::trace::{Role, Step, StepKind, ToolStatus};

#[derive(Default)]
pub(super) struct Transcript {
    pub(super) steps: Vec<Step>,
    /// How often each message has been said.
    said: HashMap<u64, usize>,
    /// The latest call of each id, until an input has shown its result.
    unanswered: HashMap<String, usize>,
}

fn key(role: Role, text: &str) -> u64 {
    stable_hash(&[text]).wrapping_add(role as u64)
}

impl Transcript {
    pub(super) fn push(&mut self, step: Step) {
        match &step.kind {
            StepKind::Message(said) => {
                *self.said.entry(key(said.role, &said.text)).or_default() += 1
            }
            StepKind::Tool(tool) if !tool.call.id().is_empty() => {
                self.unanswered.insert(tool.call.id().to_owned(), self.steps.len());
            }
            _ => {}
        }
        self.steps.push(step);
    }

    /// Takes from a model's input what is new.
    pub(super) fn hear(&mut self, input: Vec<Turn>, start_ms: Option<f64>) {
        let before = self.steps.len();
        let (mut heard, mut results) = (HashMap::<u64, usize>::new(), HashMap::new());
        for turn in input {
            match turn {
                Turn::Said(role, text) => {
                    let key = key(role, &text);
                    let times = heard.entry(key).or_default();
                    *times += 1;
                    if *times > self.said.get(&key).copied().unwrap_or(0) {
                        self.push(Step { start_ms, ..Step::new(StepKind::message(role, text)) });
                    }
                }
                // Where an id was used twice, the later result answers the later call.
                Turn::Result(id, result) => drop(results.insert(id, result)),
                Turn::Call(_) => {}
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
        let Some(at) = self.unanswered.remove(id) else { return };
        if let StepKind::Tool(tool) = &mut self.steps[at].kind {
            if tool.status == ToolStatus::NotRun {
                tool.status =
                    if reports_failure(&result) { ToolStatus::Error } else { ToolStatus::Ok };
            }
            tool.result = tool.result.take().or_else(|| values::result(result));
        }
    }
}

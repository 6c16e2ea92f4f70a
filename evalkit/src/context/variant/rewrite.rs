//! What a stress put in the place of a message, so that the stored trace shows what the model got.
//!
//! A stress changes each request on its way out. The agent's history keeps the original, and so
//! does the trace that the evaluation scores.

use evalkit_providers::Message;

use crate::trace::{Role, Step, StepKind};

/// How smolagents begins a user's message that holds a tool's result.
pub(super) const OBSERVATION: &str = "Observation:\n";

#[derive(Clone, PartialEq)]
pub(super) struct Rewrite {
    author: Author,
    original: String,
    sent: String,
}

#[derive(Clone, PartialEq)]
enum Author {
    User,
    /// The id is empty if the request does not give it.
    Tool {
        call_id: String,
    },
}

impl Rewrite {
    /// The user's messages and the results that differ. Once a message was added or removed, it is
    /// not known which became which.
    pub(super) fn between(before: &[Message], after: &[Message]) -> Vec<Self> {
        if before.len() != after.len() {
            return Vec::new();
        }
        before.iter().zip(after).filter_map(|(before, after)| Self::of(before, after)).collect()
    }

    fn of(before: &Message, after: &Message) -> Option<Self> {
        let (author, original, sent) = match (before, after) {
            (Message::Tool { call_id, content, .. }, Message::Tool { content: sent, .. }) => {
                (Author::Tool { call_id: call_id.clone() }, content, sent)
            }
            (Message::User { text }, Message::User { text: sent }) => {
                let result = Author::Tool { call_id: String::new() };
                (if text.starts_with(OBSERVATION) { result } else { Author::User }, text, sent)
            }
            _ => return None,
        };
        (original != sent).then(|| Self { author, original: original.clone(), sent: sent.clone() })
    }

    /// Puts what was sent into the step that holds the original.
    pub(super) fn show_in(&self, steps: &mut [Step]) {
        let is_same = |step: &Step| self.words_of(step).is_some_and(|words| words == self.original);
        let has_the_id = |step: &Step| match (&self.author, step.as_tool()) {
            (Author::Tool { call_id }, Some(tool)) => {
                !call_id.is_empty() && tool.call.id() == call_id
            }
            _ => false,
        };
        // An agent may wrap the words in a template of its own.
        let is_wrapped = |step: &Step| {
            let words = self.words_of(step).filter(|words| !words.is_empty());
            words.is_some_and(|words| self.original.contains(&words))
        };
        // Ids come second, because some servers give every call the same one.
        for holds_it in [&is_same as &dyn Fn(&Step) -> bool, &has_the_id, &is_wrapped] {
            match first(steps, holds_it).map(|step| &mut step.kind) {
                Some(StepKind::Message(message)) => return message.text.clone_from(&self.sent),
                Some(StepKind::Tool(tool)) => return tool.result = Some(self.sent.clone().into()),
                _ => {}
            }
        }
    }

    /// The step's words, if it is of the same kind of author.
    fn words_of(&self, step: &Step) -> Option<String> {
        match (&self.author, &step.kind) {
            (Author::User, StepKind::Message(message)) if message.role == Role::User => {
                Some(message.text.clone())
            }
            (Author::Tool { .. }, StepKind::Tool(tool)) => Some(tool.result_text().into_owned()),
            _ => None,
        }
    }
}

/// The first step at any depth that `is_wanted`.
fn first<'a>(steps: &'a mut [Step], is_wanted: &dyn Fn(&Step) -> bool) -> Option<&'a mut Step> {
    steps.iter_mut().find_map(|step| match is_wanted(step) {
        true => Some(step),
        false => first(&mut step.steps, is_wanted),
    })
}

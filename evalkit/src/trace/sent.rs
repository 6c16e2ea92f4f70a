//! The prompts that a trial's agent sent, which a shard stores so that `merge` can compare them.

use std::ops::Range;
use std::sync::Mutex;

use evalkit_providers::{Message, Request};
use serde::{Deserialize, Serialize};

use crate::support::lock;

/// The most system prompts that a trial keeps. An agent may write a new one in every turn, and this
/// many are enough to show its template.
const MOST_PROMPTS: usize = 16;

/// What a trial's agent told its models.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Sent {
    /// Each system prompt, and the first user message if it quotes the row. A prompt is split into
    /// pieces that alternate between the agent's own text and text from the row, starting with the
    /// agent's: `["Answer this: ", "Where is my order?", ""]`.
    pub(crate) prompts: Vec<Vec<String>>,
    /// The row gave the tools, so they say nothing of the agent.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) row_has_tools: bool,
}

/// Collects a trial's prompts while it runs.
#[derive(Default)]
pub(crate) struct Sending(Mutex<Option<Prompts>>);

struct Prompts {
    systems: Vec<String>,
    opening: Option<String>,
}

impl Sending {
    pub(crate) fn note(&self, request: &Request) {
        let opening = || {
            request.messages.iter().find_map(|message| match message {
                Message::User { text } => Some(text.clone()),
                _ => None,
            })
        };
        let prompts = &mut *lock(&self.0);
        let Prompts { systems, .. } =
            prompts.get_or_insert_with(|| Prompts { systems: Vec::new(), opening: opening() });
        let system = request.system.as_ref().filter(|system| !systems.contains(system));
        if systems.len() < MOST_PROMPTS {
            systems.extend(system.cloned());
        }
    }

    /// `None` if no request was sent. `quoted` finds the row's words in a text.
    pub(crate) fn finish(
        &self,
        quoted: &dyn Fn(&str) -> Vec<Range<usize>>,
        row_has_tools: bool,
    ) -> Option<Sent> {
        let Prompts { systems, opening } = lock(&self.0).take()?;
        let split = |text: &String| pieces(text, quoted(text));
        // A message without the row's words may be a simulated user's, or the row reworded.
        let opening = opening.as_ref().map(split).filter(|pieces| pieces.len() > 1);
        Some(Sent { prompts: systems.iter().map(split).chain(opening).collect(), row_has_tools })
    }
}

fn pieces(text: &str, mut quoted: Vec<Range<usize>>) -> Vec<String> {
    quoted.sort_by_key(|place| place.start);
    let (mut pieces, mut done) = (Vec::new(), 0);
    for place in quoted {
        if place.end > done {
            let start = place.start.max(done);
            pieces.extend([&text[done..start], &text[start..place.end]].map(str::to_owned));
            done = place.end;
        }
    }
    pieces.push(text[done..].to_owned());
    pieces
}

//! The texts that make up an agent's system prompt.
//!
//! An agent may send several: its prompt, today's date, a reminder after some turn. A neutral request
//! holds them joined. This knows where each stood, so that an edit of one leaves the others in place.

use serde_json::Value;

const SEPARATOR: &str = "\n\n";

/// How the texts begin that the Claude Agent SDK puts before its user's prompt.
const PREAMBLES: [&str; 3] = [
    "x-anthropic-billing-header:",
    "You are a Claude agent, built on Anthropic's",
    "You are Claude Code, Anthropic's official CLI",
];

#[derive(Default, PartialEq)]
pub(crate) struct SystemTexts(pub(super) Vec<SystemText>);

#[derive(PartialEq)]
pub(super) struct SystemText {
    pub(super) text: String,
    /// The item of the history that holds it, unless the protocol's own field does.
    pub(super) item: Option<usize>,
    /// Its place among the blocks there.
    pub(super) block: usize,
    /// How many messages come before it, not counting images.
    pub(super) after: usize,
}

impl SystemTexts {
    /// The system prompt of the neutral request.
    pub(super) fn joined(&self) -> Option<String> {
        (!self.0.is_empty()).then(|| join(self.0.iter().map(|part| &*part.text)))
    }

    /// The same, with `prompt` in place of the agent's own.
    pub(crate) fn joined_with_prompt(&self, prompt: &str) -> String {
        let mut texts = Vec::from_iter(self.0.iter().map(|part| &*part.text));
        match self.prompt() {
            Some(at) => texts[at] = prompt,
            None => texts.insert(self.opening_count(), prompt),
        }
        join(texts)
    }

    /// Whether the agent has texts of its own beside its prompt.
    pub(crate) fn has_further_ones(&self) -> bool {
        let own = self.0.iter().filter(|part| !is_a_preamble(&part.text));
        own.count() > usize::from(self.prompt().is_some())
    }

    /// Whether some text follows a turn of the conversation.
    pub(crate) fn has_later_ones(&self) -> bool {
        self.opening_count() < self.0.len()
    }

    /// Which text is the agent's prompt: the first of its own before the conversation.
    pub(super) fn prompt(&self) -> Option<usize> {
        self.0[..self.opening_count()].iter().position(|part| !is_a_preamble(&part.text))
    }

    fn opening_count(&self) -> usize {
        self.0.partition_point(|part| part.after == 0)
    }

    /// Undoes the joining, for a system prompt that has been `edited` since. Each further text that
    /// is still there keeps its place, and all else is the prompt.
    pub(super) fn split(&self, edited: Option<&str>) -> EditedSystem {
        let (mut prompt, own) = (edited.unwrap_or_default().to_owned(), self.prompt());
        let mut is_kept = vec![false; self.0.len()];
        let middle = own.unwrap_or(self.opening_count());
        let (before, after) = (0..middle, (middle..self.0.len()).rev());
        for at in before.chain(after).filter(|at| Some(*at) != own) {
            let text = &self.0[at].text;
            let found = if prompt == *text {
                Some(0..text.len())
            } else if at < middle {
                let paragraph = format!("{text}{SEPARATOR}");
                prompt.find(&paragraph).map(|start| start..start + paragraph.len())
            } else {
                let paragraph = format!("{SEPARATOR}{text}");
                prompt.rfind(&paragraph).map(|start| start..start + paragraph.len())
            };
            is_kept[at] = found.map(|place| prompt.replace_range(place, "")).is_some();
        }
        EditedSystem { prompt, is_kept }
    }

    /// Writes `edited` into `content`, which is that of `item` or of the protocol's own field. It is
    /// null if nothing is left of it.
    pub(super) fn write(&self, edited: &EditedSystem, item: Option<usize>, content: &mut Value) {
        let own = self.0.iter().enumerate().filter(|(_, part)| part.item == item);
        for (at, part) in own.filter(|(at, _)| !edited.is_kept[*at]) {
            let block = match &mut *content {
                Value::Array(blocks) => &mut blocks[part.block],
                only => only,
            };
            let is_the_prompt = Some(at) == self.prompt() && !edited.prompt.is_empty();
            match block {
                _ if !is_the_prompt => *block = Value::Null,
                Value::Object(fields) => {
                    drop(fields.insert("text".into(), (&*edited.prompt).into()))
                }
                text => *text = (&*edited.prompt).into(),
            }
        }
        if let Value::Array(blocks) = content {
            blocks.retain(|block| !block.is_null());
            if blocks.is_empty() {
                *content = Value::Null;
            }
        }
    }

    /// The texts of `edited` in order, each with the number of messages before it.
    pub(super) fn placed<'a>(&'a self, edited: &'a EditedSystem) -> Vec<(usize, &'a str)> {
        let kept = self.0.iter().zip(&edited.is_kept).filter(|(_, is_kept)| **is_kept);
        let mut placed = Vec::from_iter(kept.map(|(part, _)| (part.after, &*part.text)));
        let earlier = &edited.is_kept[..self.prompt().unwrap_or(self.opening_count())];
        if !edited.prompt.is_empty() {
            placed.insert(earlier.iter().filter(|is_kept| **is_kept).count(), (0, &edited.prompt));
        }
        placed
    }
}

/// An edited system prompt, taken apart.
pub(super) struct EditedSystem {
    pub(super) prompt: String,
    /// For each of the agent's texts, whether it stays as it is. The prompt never does.
    is_kept: Vec<bool>,
}

pub(super) fn join<'a>(texts: impl IntoIterator<Item = &'a str>) -> String {
    Vec::from_iter(texts.into_iter().filter(|text| !text.is_empty())).join(SEPARATOR)
}

fn is_a_preamble(text: &str) -> bool {
    !text.contains('\n') && PREAMBLES.iter().any(|start| text.starts_with(start))
}

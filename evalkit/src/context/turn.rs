//! What the context learns while an agent works on one turn of a conversation.

use std::sync::Mutex;

use evalkit_providers::{Message, Response, Stop};

use crate::support::lock;
use crate::trace::Ending;

/// Shared by a conversation and the contexts that it gives its agent.
#[derive(Default)]
pub(crate) struct Turn {
    system_prompts: Mutex<Vec<String>>,
    /// The last loop that the agent ran in this turn, or a later single call that stopped short.
    pub(crate) last_loop: Mutex<Option<LoopEnd>>,
}

/// How a loop ended.
pub(crate) struct LoopEnd {
    /// The whole history, with the model's turns exactly as its server needs them back.
    pub(crate) messages: Vec<Message>,
    /// The last thing that the model said.
    pub(crate) text: String,
    pub(crate) ending: Ending,
}

impl Turn {
    /// Remembers a model's reply that was cut off, refused or filtered. If the agent passes that text
    /// on as its answer, the turn has not completed.
    pub(crate) fn note_draft(&self, draft: &Response) {
        let mut last = lock(&self.last_loop);
        if matches!(draft.stop, Stop::End | Stop::ToolCalls) {
            // The agent asked again and got a complete reply. If that contains the cut-off text,
            // forget the cut-off one, or the complete reply would be mistaken for it.
            last.take_if(|end| {
                let words = end.text.trim();
                !words.is_empty() && end.ending != Ending::Completed && draft.text.contains(words)
            });
        } else {
            let (text, ending) = (draft.text.clone(), Ending::Stopped(draft.stop));
            *last = Some(LoopEnd { messages: Vec::new(), text, ending });
        }
    }

    /// Every request repeats the system prompt, and the trace needs it once.
    pub(super) fn is_new_system_prompt(&self, system: &str) -> bool {
        let mut seen = lock(&self.system_prompts);
        let is_new = !seen.iter().any(|known| known == system);
        if is_new {
            seen.push(system.to_owned());
        }
        is_new
    }
}

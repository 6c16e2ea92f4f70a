//! What the context learns while an agent works on one turn of a conversation.

use std::sync::Mutex;

use evalkit_providers::Message;

use crate::trace::Ending;
use crate::util::lock;

/// Shared by a conversation and the contexts that it gives its agent.
#[derive(Default)]
pub(crate) struct Turn {
    system_prompts: Mutex<Vec<String>>,
    /// The last loop that the agent ran in this turn.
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

//! The turns that the model has taken and the agent has not seen.

use evalkit_providers::{Message, ToolCall};

/// The model's real turns behind a reply, where the proxy answered some of its calls. The agent knows
/// nothing of them, so they are put back into each later request.
pub(super) struct Unseen {
    /// The earlier turns whose calls the proxy answered in full, with their results.
    pub(super) before: Vec<Message>,
    /// The last turn, with all its calls, including any that the agent was not given.
    pub(super) turn: Message,
    /// For each call of `turn`, the result if the proxy gave it.
    pub(super) own_results: Vec<Option<Message>>,
    /// Some result is a stored one, whose call the agent did see when it was recorded.
    pub(super) has_skipped_tools: bool,
}

impl Unseen {
    /// Whether the `earlier` messages end with the last result that the agent never saw.
    pub(super) fn is_in(&self, earlier: &[Message]) -> bool {
        match (self.before.last(), earlier.last()) {
            (
                Some(Message::Tool { name, content, .. }),
                Some(Message::Tool { name: last_name, content: last, .. }),
            ) => self.own_results.is_empty() && (name, content) == (last_name, last),
            _ => false,
        }
    }

    /// Adds what the proxy answered before the reply at `at`, which the agent has retold in words.
    pub(super) fn restore_before(&self, messages: &mut Vec<Message>, at: usize) {
        let Message::Assistant { tool_calls, .. } = &self.turn else { return };
        let (mut answered, mut results) = (Vec::new(), Vec::new());
        for (call, result) in tool_calls.iter().zip(&self.own_results) {
            let Some(result) = result else { continue };
            answered.push(call.clone());
            results.push(result.clone());
        }
        let mut restored = self.before.clone();
        if !results.is_empty() {
            restored.push(Message::Assistant {
                text: String::new(),
                tool_calls: answered,
                native: None,
            });
            restored.extend(results);
        }
        messages.splice(at..at, restored);
    }

    /// Replaces the reply at `at`, and the agent's results after it.
    pub(super) fn restore(&self, messages: &mut Vec<Message>, at: usize) {
        let is_result =
            |message: &&Message| matches!(message, Message::Tool { .. } | Message::Image { .. });
        let end = at + 1 + messages[at + 1..].iter().take_while(is_result).count();
        // Each result with the images that belong to it.
        let theirs =
            messages[at + 1..end].chunk_by(|_, next| matches!(next, Message::Image { .. }));
        let mut theirs: Vec<_> = theirs.map(<[_]>::to_vec).collect();
        let Message::Assistant { tool_calls, .. } = &self.turn else { return };
        let mut restored = self.before.clone();
        restored.push(self.turn.clone());
        // Protocols without ids pair results by their order.
        for (call, own) in tool_calls.iter().zip(&self.own_results) {
            match own {
                Some(result) => restored.push(result.clone()),
                None => restored.extend(take_result(&mut theirs, call).unwrap_or_default()),
            }
        }
        restored.extend(theirs.concat());
        messages.splice(at..end, restored);
    }
}

/// Takes the result of `call` out of `results`, and gives it the id that the model chose.
fn take_result(results: &mut Vec<Vec<Message>>, call: &ToolCall) -> Option<Vec<Message>> {
    let find = |is_it: &dyn Fn(&str, &str) -> bool| {
        let fits = |message: &Message| matches!(message, Message::Tool { call_id, name, .. } if is_it(call_id, name));
        results.iter().position(|result| fits(&result[0]))
    };
    let at = find(&|id, _| id == call.id()).or_else(|| find(&|_, name| name == call.name()))?;
    let mut result = results.remove(at);
    if let Message::Tool { call_id, .. } = &mut result[0] {
        call.id().clone_into(call_id);
    }
    Some(result)
}

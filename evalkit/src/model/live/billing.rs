//! What a request may cost when no answer says so.

use evalkit_providers::{ErrorKind, Message, ProviderError, Request, Usage};

const BYTES_TO_A_TOKEN: usize = 4;
/// What a server adds around the messages and the tools, and roughly what an image takes.
const FRAME_TOKENS: usize = 100;
const IMAGE_TOKENS: usize = 1500;
/// For a request that sets no limit.
const ANSWER_TOKENS: u32 = 4096;

/// The tokens of `request` and of a long answer, roughly.
pub(super) fn likely_usage(request: &Request) -> Usage {
    let bytes_of = |message: &Message| match message {
        Message::User { text } | Message::Assistant { text, .. } => text.len(),
        Message::Tool { content, .. } => content.len(),
        _ => IMAGE_TOKENS * BYTES_TO_A_TOKEN,
    };
    let bytes = request.system.as_ref().map_or(0, String::len)
        + request.messages.iter().map(bytes_of).sum::<usize>()
        + request.tools.iter().map(|tool| tool.description().len()).sum::<usize>();
    let input = bytes / BYTES_TO_A_TOKEN + FRAME_TOKENS * request.tools.len().max(1);
    Usage::new(input as u64, request.settings.max_tokens.unwrap_or(ANSWER_TOKENS).into())
}

/// Whether the model may have done its work, although no answer came of it.
pub(super) fn may_be_billed(error: &ProviderError) -> bool {
    match error.kind() {
        // The connection broke, or evalkit or a gateway stopped waiting.
        ErrorKind::Transient => matches!(error.status(), None | Some(504 | 524)),
        ErrorKind::Incompatible => true,
        _ => false,
    }
}

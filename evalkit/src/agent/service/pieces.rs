//! Puts a reply together from the events of a stream, of which only some hold words for the user.

use serde_json::Value;

/// Words in the kind of an event that the user never sees as the reply.
const UNSEEN: [&str; 12] = [
    "reasoning",
    "thinking",
    "thought",
    "tool",
    "function",
    "args",
    "arguments",
    "status",
    "progress",
    "ping",
    "metadata",
    "start",
];

/// Words in the kind of an event that holds the reply, or a piece of it.
const SPOKEN: [&str; 6] = ["message", "token", "delta", "text", "content", "chunk"];

/// Words in the kind of an event that ends the reply, and may hold all of it.
const CLOSING: [&str; 8] =
    ["end", "done", "close", "final", "finish", "finished", "complete", "completed"];

/// The words of an event's name, and of the `type` in its data, in lower case.
#[derive(PartialEq, Eq)]
pub(super) struct EventKind(Vec<String>);

impl EventKind {
    pub(super) fn of(name: Option<&str>, data: Option<&Value>) -> Self {
        let of_data = data.and_then(|data| data["type"].as_str().or(data["event"].as_str()));
        // A stream's default name says nothing where the data has a kind of its own.
        let name = name.filter(|name| *name != "message" || of_data.is_none());
        let names = [name, of_data, Some("message").filter(|_| name.or(of_data).is_none())];
        let words =
            names.into_iter().flatten().flat_map(|name| name.split(|c: char| !c.is_alphabetic()));
        Self(words.map(str::to_lowercase).collect())
    }

    fn has_any(&self, words: &[&str]) -> bool {
        self.0.iter().any(|word| words.contains(&word.as_str()))
    }

    /// A tool's error is the agent's to handle, and is scored with its call.
    pub(super) fn is_an_error(&self) -> bool {
        self.has_any(&["error", "failed"]) && !self.has_any(&["tool", "function"])
    }
}

/// The text of one event.
pub(super) struct Piece {
    pub(super) kind: EventKind,
    pub(super) text: String,
    pub(super) is_from_json: bool,
}

/// How sure it is that a piece is part of the reply.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Standing {
    /// It ends the stream, and repeats the reply if any other piece has that.
    Closing,
    Unknown,
    Spoken,
}

impl Piece {
    fn standing(&self) -> Option<Standing> {
        match &self.kind {
            _ if self.text.is_empty() => None,
            kind if kind.has_any(&UNSEEN) => None,
            // As plain text, such an event says only "done" or the like.
            kind if kind.has_any(&CLOSING) => self.is_from_json.then_some(Standing::Closing),
            kind if kind.has_any(&SPOKEN) => Some(Standing::Spoken),
            _ => Some(Standing::Unknown),
        }
    }
}

pub(super) fn joined(mut pieces: Vec<Piece>) -> String {
    let best = pieces.iter().filter_map(Piece::standing).max();
    pieces.retain(|piece| best.is_some() && piece.standing() == best);
    let Some((last, earlier)) = pieces.split_last() else { return String::new() };
    // Some streams end with the whole text once more, and some repeat all so far in each event. A
    // single word may be a token that really comes twice.
    let so_far: String = earlier.iter().map(|piece| piece.text.as_str()).collect();
    let is_a_sentence = last.text.trim().contains(char::is_whitespace);
    let is_another_kind = earlier.last().is_some_and(|before| before.kind != last.kind);
    let grows = |pair: &[Piece]| pair[1].text.starts_with(&pair[0].text);
    let is_whole = so_far == last.text && (is_a_sentence || is_another_kind)
        || is_a_sentence && pieces.windows(2).all(grows);
    if is_whole { last.text.clone() } else { so_far + &last.text }
}

//! Puts words of users and models into messages, where they stay text.

use std::borrow::Cow;

use super::direction::{self, is_directional, opens_or_closes};
use super::secrets::redact;

/// The candidate that `word` is most likely a misspelling of. In a tie, the later one wins.
pub(crate) fn closest<'a>(
    word: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    const LEAST_SIMILARITY: f64 = 0.6;
    let word: String = word.chars().take(200).flat_map(char::to_lowercase).collect();
    let (mut best, mut highest) = (None, LEAST_SIMILARITY);
    for candidate in candidates {
        let similarity = strsim::normalized_damerau_levenshtein(&word, &candidate.to_lowercase());
        if similarity >= highest {
            (best, highest) = (Some(candidate), similarity);
        }
    }
    best
}

/// `text` cut to at most `limit` characters, with an ellipsis where it was cut.
pub(crate) fn excerpt(text: &str, limit: usize) -> String {
    let fits = |text: &str| text.len() <= limit || text.chars().nth(limit).is_none();
    if fits(text) {
        return text.to_owned();
    }
    // Redact before cutting, because half of a secret would no longer be recognised.
    let text = redact(text);
    if fits(&text) {
        return text.into_owned();
    }
    text.chars().take(limit.saturating_sub(1)).chain(['…']).collect()
}

/// Whether a terminal would obey the character, or break a line for it.
fn is_command(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}' | '\u{2029}')
}

/// `text` on one line, with control characters spelt out as in Rust: `\n`, `\u{1b}`. So are the
/// [characters of direction](direction) that could reorder the text around it.
pub(crate) fn escape(text: &str) -> Cow<'_, str> {
    if !text.contains(|character| is_command(character) || opens_or_closes(character)) {
        return Cow::Borrowed(text);
    }
    let mut disruptive = direction::disruptive(text).into_iter().peekable();
    let mut escaped = String::with_capacity(text.len() + 8);
    for (offset, character) in text.char_indices() {
        match is_command(character) || disruptive.next_if_eq(&offset).is_some() {
            true => escaped.extend(character.escape_default()),
            false => escaped.push(character),
        }
    }
    Cow::Owned(escaped)
}

/// `text` in double quotes. `{:?}` would also spell out what is part of ordinary writing in many
/// scripts: vowel signs, joiners and direction marks.
pub(crate) fn quote(text: &str) -> String {
    let stays = |character| {
        matches!(character, '\'' | '\u{200c}' | '\u{200d}') || is_directional(character)
    };
    let mut quoted = String::from('"');
    for piece in text.split_inclusive(stays) {
        let body = piece.strip_suffix(stays).unwrap_or(piece);
        quoted.extend(body.escape_debug());
        quoted += &piece[body.len()..];
    }
    quoted.push('"');
    escape(&quoted).into_owned()
}

/// `word` as one argument of a POSIX shell, safe to print and to paste.
pub(crate) fn shell_quote(word: &str) -> Cow<'_, str> {
    let is_plain =
        |character: char| character.is_ascii_alphanumeric() || "_-.,:/@+".contains(character);
    if !word.is_empty() && word.chars().all(is_plain) {
        return Cow::Borrowed(word);
    }
    if !word.contains(|character| is_command(character) || is_directional(character)) {
        return Cow::Owned(format!("'{}'", word.replace('\'', r"'\''")));
    }
    let bytes = word.bytes().map(|byte| match is_plain(byte.into()) {
        true => char::from(byte).to_string(),
        false => format!("\\x{byte:02x}"),
    });
    Cow::Owned(format!("$'{}'", bytes.collect::<String>()))
}

/// `0.4 ms`, `850 ms`, `1.25 s`, `3.5 min`, `2.0 h`
pub(crate) fn duration(milliseconds: f64) -> String {
    let seconds = milliseconds / 1000.0;
    match milliseconds {
        ..9.95 => format!("{milliseconds:.1} ms"),
        ..999.5 => format!("{milliseconds:.0} ms"),
        ..10_000.0 => format!("{seconds:.2} s"),
        ..120_000.0 => format!("{seconds:.1} s"),
        ..7_200_000.0 => format!("{:.1} min", seconds / 60.0),
        _ => format!("{:.1} h", seconds / 3600.0),
    }
}

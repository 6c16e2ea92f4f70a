//! Puts words of users and models into messages, where they stay text.

use std::borrow::Cow;

use super::secrets::redact;

/// The candidate that `word` is most likely a misspelling of.
pub(crate) fn closest<'a>(
    word: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let word: String = word.chars().take(200).flat_map(char::to_lowercase).collect();
    let similarity =
        |candidate: &str| strsim::normalized_damerau_levenshtein(&word, &candidate.to_lowercase());
    candidates
        .into_iter()
        .map(|candidate| (similarity(candidate), candidate))
        .filter(|(similarity, _)| *similarity >= 0.6)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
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

/// Whether a terminal would obey the character, or reorder or break a line for it.
fn is_command(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text` on one line, with control characters spelt out as in Rust: `\n`, `\u{1b}`.
pub(crate) fn escape(text: &str) -> Cow<'_, str> {
    if !text.contains(is_command) {
        return Cow::Borrowed(text);
    }
    let mut escaped = String::with_capacity(text.len() + 8);
    for character in text.chars() {
        match is_command(character) {
            true => escaped.extend(character.escape_default()),
            false => escaped.push(character),
        }
    }
    Cow::Owned(escaped)
}

/// `word` as one argument of a POSIX shell, safe to print and to paste.
pub(crate) fn shell_quote(word: &str) -> Cow<'_, str> {
    let is_plain =
        |character: char| character.is_ascii_alphanumeric() || "_-.,:/@+".contains(character);
    if !word.is_empty() && word.chars().all(is_plain) {
        return Cow::Borrowed(word);
    }
    if !word.contains(is_command) {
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

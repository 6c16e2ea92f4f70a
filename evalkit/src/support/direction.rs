//! The invisible characters that set the direction of text.
//!
//! Formatters put them into ordinary Arabic and Hebrew, and into dates and amounts. A mark acts as a
//! letter does, and a closed embedding or isolate acts only on what it holds, so both are text. An
//! override shows letters in another order than they have, and an embedding that is never closed
//! takes in the rest of the line.

/// Whether it is a mark, or opens or closes an embedding, an isolate or an override.
pub(crate) fn is_directional(character: char) -> bool {
    matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}') || opens_or_closes(character)
}

pub(crate) fn opens_or_closes(character: char) -> bool {
    matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The character that closes the embedding or the isolate that `character` opens.
fn closer_of(character: char) -> Option<char> {
    match character {
        '\u{202a}' | '\u{202b}' => Some('\u{202c}'),
        '\u{2066}'..='\u{2068}' => Some('\u{2069}'),
        _ => None,
    }
}

/// The byte offsets, in order, of the overrides in `line` and of the halves of pairs that lack
/// their other half.
pub(super) fn disruptive(line: &str) -> Vec<usize> {
    let mut found = Vec::new();
    let mut open: Vec<(usize, char)> = Vec::new();
    for (offset, character) in line.char_indices() {
        if let Some(closer) = closer_of(character) {
            open.push((offset, closer));
        } else if character == '"' {
            // Two quoted values could each hold one half, and so reorder the words between them.
            found.extend(open.drain(..).map(|(offset, _)| offset));
        } else if opens_or_closes(character) {
            let closed = open.pop_if(|(_, closer)| *closer == character);
            found.extend(closed.is_none().then_some(offset));
        }
    }
    found.extend(open.into_iter().map(|(offset, _)| offset));
    found.sort_unstable();
    found
}

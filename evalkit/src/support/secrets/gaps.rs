//! Judges a replayed text that has a marker in place of a secret that this run lacks.
//!
//! The marker is a gap that may hold anything. So what is required of the text must be found
//! outside it, and what is forbidden may be inside it.

use std::borrow::Cow;

use regex::Regex;
use regex_automata::Input;
use regex_automata::hybrid::dfa::DFA;

use super::marker::{markers, splice};

/// Unicode's object replacement character.
const GAP: char = '\u{fffc}';

/// `text` with a gap for each marker, so that no search finds the marker's own letters.
pub(crate) fn with_gaps(text: &str) -> Cow<'_, str> {
    splice(text, markers(text).map(|place| (place, GAP.to_string())))
}

/// Whether `regex` matches a part of `text` that has no marker in it.
pub(crate) fn surely_matches(regex: &Regex, text: &str) -> bool {
    match with_gaps(text) {
        Cow::Borrowed(whole) => regex.is_match(whole),
        Cow::Owned(gapped) => regex.find_iter(&gapped).any(|found| !found.as_str().contains(GAP)),
    }
}

/// Whether `regex` may have matched `text` before its secrets were hidden.
pub(crate) fn may_have_matched(regex: &Regex, text: &str) -> bool {
    match markers(text).next() {
        Some(first) => rules_out(regex, &text[..first.start]) != Some(true),
        None => regex.is_match(text),
    }
}

/// Whether no text that begins with `start` matches, as `^http:` rules out one that begins `https`.
/// `None` if the automaton cannot tell.
fn rules_out(regex: &Regex, start: &str) -> Option<bool> {
    let automaton = DFA::new(regex.as_str()).ok()?;
    let mut cache = automaton.create_cache();
    let mut state = automaton.start_state_forward(&mut cache, &Input::new(start)).ok()?;
    for byte in start.bytes() {
        state = automaton.next_state(&mut cache, state, byte).ok()?;
        if state.is_match() || state.is_quit() {
            return Some(false);
        }
    }
    Some(state.is_dead())
}

/// Whether `text` may have been `original`, going by what stands before and after its markers.
pub(crate) fn may_have_been(text: &str, original: &str) -> bool {
    match (markers(text).next(), markers(text).last()) {
        (Some(first), Some(last)) => {
            original.starts_with(&text[..first.start]) && original.ends_with(&text[last.end..])
        }
        _ => text == original,
    }
}

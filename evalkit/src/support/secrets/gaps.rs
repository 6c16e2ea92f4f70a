//! Judges a replayed text that has a marker in place of a secret that this run lacks.
//!
//! The marker is a gap that may hold anything. So what is required of the text must be found
//! outside it, and what is forbidden may be inside it.

use std::borrow::Cow;

use regex::Regex;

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

/// Whether `text` may have been `original`, going by what stands before and after its markers.
pub(crate) fn may_have_been(text: &str, original: &str) -> bool {
    match (markers(text).next(), markers(text).last()) {
        (Some(first), Some(last)) => {
            original.starts_with(&text[..first.start]) && original.ends_with(&text[last.end..])
        }
        _ => text == original,
    }
}

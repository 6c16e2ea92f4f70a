//! What stands in a secret's place: `[hidden:NAME]`.

use std::borrow::Cow;
use std::ops::Range;

pub(super) const OPENING: &str = "[hidden:";
const LONGEST_NAME: usize = 200;

fn is_in_a_name(character: char) -> bool {
    character.is_ascii_alphanumeric() || "_-.".contains(character)
}

/// The marker for the variable, flag or field `name`. It needs no escaping in JSON.
pub(super) fn marker(name: &str) -> String {
    let name = name.trim_start_matches('-').chars().filter(|character| is_in_a_name(*character));
    format!("{OPENING}{}]", String::from_iter(name.take(LONGEST_NAME)))
}

/// The places of the markers in `text`, in order.
pub(super) fn markers(text: &str) -> impl Iterator<Item = Range<usize>> {
    text.match_indices(OPENING).filter_map(|(start, _)| {
        let after_name = text[start + OPENING.len()..].trim_start_matches(is_in_a_name);
        let after = after_name.strip_prefix(']')?;
        Some(start..text.len() - after.len())
    })
}

pub(crate) fn first_marker(text: &str) -> Option<&str> {
    markers(text).next().map(|place| &text[place])
}

/// `text` with a value in place of each marker that has one.
pub(super) fn fill(text: &str, value_of: impl Fn(&str) -> Option<String>) -> Cow<'_, str> {
    let values = markers(text).filter_map(|place| Some((place.clone(), value_of(&text[place])?)));
    splice(text, values)
}

/// `text` with other words at these places, which are in order and do not overlap.
pub(super) fn splice(
    text: &str,
    edits: impl IntoIterator<Item = (Range<usize>, String)>,
) -> Cow<'_, str> {
    let mut edits = edits.into_iter().peekable();
    if edits.peek().is_none() {
        return Cow::Borrowed(text);
    }
    let (mut edited, mut copied) = (String::with_capacity(text.len()), 0);
    for (place, words) in edits {
        edited.extend([&text[copied..place.start], &words]);
        copied = place.end;
    }
    Cow::Owned(edited + &text[copied..])
}

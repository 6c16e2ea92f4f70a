//! What stands in a secret's place: `[hidden:NAME]`.

use std::borrow::Cow;
use std::cell::LazyCell;
use std::ops::Range;

use crate::support::{json_text, url_text};

pub(super) const OPENING: &str = "[hidden:";
const LONGEST_NAME: usize = 200;

/// The deepest nesting of JSON within JSON in which a secret is still found. Three is common: a
/// stored line holds a tool's result, which holds the body of an HTTP response.
pub(super) const MOST_ESCAPES: usize = 5;

/// A form of a secret that its marker names, so that a replay puts it back in that form. A marker
/// may name several, which are applied from left to right.
#[derive(Clone, Copy)]
pub(super) enum Form {
    InUrl,
    /// As in a URL, but with its slashes as they are.
    InPath,
    /// Escaped for JSON once more than the text around it calls for.
    InJson,
    Number,
}

impl Form {
    const ALL: [Self; 4] = [Self::InUrl, Self::InPath, Self::InJson, Self::Number];

    fn ending(self) -> &'static str {
        match self {
            Self::InUrl => ".in-url]",
            Self::InPath => ".in-path]",
            Self::InJson => ".in-json]",
            Self::Number => ".number]",
        }
    }

    pub(super) fn spell(self, secret: &str) -> String {
        match self {
            Self::InUrl => url_text::escaped(secret),
            Self::InPath => url_text::escaped_path(secret),
            Self::InJson => json_text::escaped(secret),
            Self::Number => secret.to_owned(),
        }
    }

    /// The marker of this form of the secret whose marker is `plain`.
    pub(super) fn mark(self, plain: &str) -> String {
        format!("{}{}", plain.trim_end_matches(']'), self.ending())
    }

    /// The plain marker of the secret, if `text` is the marker of this form of it.
    pub(super) fn unmark(self, text: &str) -> Option<String> {
        let start = text.strip_suffix(self.ending())?;
        (first_marker(text) == Some(text)).then(|| format!("{start}]"))
    }
}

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

/// The variable, flag or field that `marker` is named after.
pub(super) fn origin(marker: &str) -> &str {
    marker.split(['.', ']']).next().unwrap_or(marker)
}

/// What `lookup` has for `marker`, or for the secret that `marker` names a form of.
pub(super) fn value_of(marker: &str, lookup: &dyn Fn(&str) -> Option<String>) -> Option<String> {
    // A model can write any marker. Each form that it names can double the value's length, so one
    // that names too many is left unfilled.
    if marker.matches(".in-").chain(marker.matches(".number")).count() > MOST_ESCAPES {
        return None;
    }
    let of_the_form = |form: &Form| Some(form.spell(&value_of(&form.unmark(marker)?, lookup)?));
    lookup(marker).or_else(|| Form::ALL.iter().find_map(of_the_form))
}

/// `text` with a value in place of each marker that has one. Where `text` is JSON, such as a tool's
/// result, the values are escaped, so that it stays JSON.
pub(super) fn fill<'a>(text: &'a str, lookup: &dyn Fn(&str) -> Option<String>) -> Cow<'a, str> {
    let is_json = LazyCell::new(|| json_text::is_json(text));
    let edit = |place: Range<usize>| {
        let value = value_of(&text[place.clone()], lookup)?;
        Some((place, if *is_json { json_text::escaped(&value) } else { value }))
    };
    splice(text, markers(text).filter_map(edit))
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

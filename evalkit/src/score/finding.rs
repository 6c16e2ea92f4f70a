//! What a scorer found wrong: a sentence for the reason, and the values that differed as data.

use serde::{Deserialize, Serialize};

use crate::support::secrets::redact;
use crate::support::text::excerpt;

/// The most characters that are stored of a path or a value.
const LONGEST: usize = 2000;

/// A place where what was got is not what was expected. `None` is "nothing".
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Difference {
    /// Such as `layer: tool: argument.field[0]`. It is empty for a whole value.
    pub(crate) path: String,
    /// JSON, or a matcher's description.
    pub(crate) expected: Option<String>,
    pub(crate) got: Option<String>,
}

impl Difference {
    pub(crate) fn within(self, place: &str) -> Self {
        let path =
            if self.path.is_empty() { place.to_owned() } else { format!("{place}: {}", self.path) };
        Self { path, ..self }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Finding {
    pub(crate) sentence: String,
    pub(crate) difference: Option<Difference>,
}

impl Finding {
    pub(crate) fn differs(
        sentence: String,
        path: &str,
        expected: Option<String>,
        got: Option<String>,
    ) -> Self {
        let [a, b] =
            from_parting([&expected, &got].map(|side| side.as_deref().unwrap_or("")), LONGEST);
        let (expected, got) = (expected.and(Some(a)), got.and(Some(b)));
        let difference = Difference { path: excerpt(path, LONGEST), expected, got };
        Self { sentence, difference: Some(difference) }
    }

    pub(crate) fn within(self, place: &str) -> Self {
        let difference = self.difference.map(|difference| difference.within(place));
        Self { sentence: format!("{place}: {}", self.sentence), difference }
    }
}

impl From<String> for Finding {
    fn from(sentence: String) -> Self {
        Self { sentence, difference: None }
    }
}

impl From<&str> for Finding {
    fn from(sentence: &str) -> Self {
        sentence.to_owned().into()
    }
}

/// Whether the character looks like a plain space, or like nothing.
fn is_unseen(character: char) -> bool {
    use unicode_width::UnicodeWidthChar;
    !character.is_ascii() && (character.is_whitespace() || character.width() == Some(0))
}

fn with_unseen_spelt_out(text: &str) -> String {
    let spell = |character: char| match is_unseen(character) {
        true => character.escape_unicode().to_string(),
        false => character.to_string(),
    };
    text.chars().map(spell).collect()
}

/// Shortens two texts to `limit` characters, keeping their first difference in view.
pub(crate) fn from_parting(texts: [&str; 2], limit: usize) -> [String; 2] {
    const LEAD: usize = 30;
    let texts = texts.map(redact);
    let common = texts[0].chars().zip(texts[1].chars()).take_while(|(a, b)| a == b).count();
    // If the texts first differ in a character that cannot be seen, they would look the same.
    let parts_unseen = texts.iter().any(|text| text.chars().nth(common).is_some_and(is_unseen));
    // So they would if one has `é`, and the other an `e` with a combining accent.
    let [first, second] = texts
        .each_ref()
        .map(|text| matches!(text.chars().nth(common + 1), Some('\u{300}'..='\u{36f}')));
    let parts_unseen = parts_unseen || first != second;
    let texts =
        texts.map(|text| if parts_unseen { with_unseen_spelt_out(&text).into() } else { text });
    texts.map(|text| match common > limit - LEAD {
        true => {
            excerpt(&format!("…{}", String::from_iter(text.chars().skip(common - LEAD))), limit)
        }
        false => excerpt(&text, limit),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_combining_accent_is_spelt_out_where_the_texts_would_look_the_same() {
        assert_eq!(from_parting(["caf\u{e9}", "cafe\u{301}"], 80), ["caf\u{e9}", "cafe\\u{301}"]);
        assert_eq!(
            from_parting(["cafa\u{301}", "cafe\u{301}"], 80),
            ["cafa\u{301}", "cafe\u{301}"]
        );
    }
}

//! Sees through the escapes that a writer may use but need not, such as JSON's `\u00e9` and `\/`,
//! and a URL's `%21`.
//!
//! Each language's writer escapes other characters, so no list of a secret's spellings has them all.

use std::sync::LazyLock;

use memchr::{memchr, memmem};
use percent_encoding::percent_decode;
use regex::bytes::{Captures, Regex};

/// JSON inside JSON doubles the backslashes. The second group is the end of a surrogate pair.
static JSON_ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u)\\+(?:/|u([[:xdigit:]]{4})(?:\\+u([dD][c-fC-F][[:xdigit:]]{2}))?)")
        .expect("the pattern is fixed")
});

/// A URL inside a URL escapes each percent sign again, as `%25`.
static URL_ESCAPE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("%(?:25)*([[:xdigit:]]{2})").expect("the pattern is fixed"));

/// A text with its escapes of one kind written as the characters that they stand for.
pub(super) struct Unescaped {
    pub(super) text: Vec<u8>,
    /// Where each escape ends: in `text`, and in the original.
    ends: Vec<(usize, usize)>,
}

impl Unescaped {
    /// `None` if `original` has none of JSON's needless escapes.
    pub(super) fn from_json(original: &[u8]) -> Option<Self> {
        // Most texts have none, which is much faster to tell than where they are.
        memmem::find(original, br"\u").or_else(|| memmem::find(original, br"\/"))?;
        Some(Self::new(original, &JSON_ESCAPE, json_meaning))
    }

    /// `None` if `original` has no percent sign.
    pub(super) fn from_url(original: &[u8]) -> Option<Self> {
        memchr(b'%', original)?;
        Some(Self::new(original, &URL_ESCAPE, url_meaning))
    }

    fn new(original: &[u8], escapes: &Regex, meaning: fn(&Captures<'_>) -> Vec<u8>) -> Self {
        let (mut text, mut ends, mut copied) = (Vec::new(), Vec::new(), 0);
        for escape in escapes.captures_iter(original) {
            let place = escape.get_match().range();
            text.extend_from_slice(&original[copied..place.start]);
            text.append(&mut meaning(&escape));
            copied = place.end;
            ends.push((text.len(), copied));
        }
        text.extend_from_slice(&original[copied..]);
        Self { text, ends }
    }

    /// The offset in the original of what is at `offset` in this text.
    pub(super) fn in_the_original(&self, offset: usize) -> usize {
        let escapes_before = &self.ends[..self.ends.partition_point(|(end, _)| *end <= offset)];
        escapes_before.last().map_or(offset, |(end, original_end)| original_end + (offset - end))
    }
}

fn json_meaning(escape: &Captures<'_>) -> Vec<u8> {
    let mut units = Vec::new();
    for digits in [escape.get(1), escape.get(2)].into_iter().flatten() {
        units.extend(u16::from_str_radix(&String::from_utf8_lossy(digits.as_bytes()), 16));
    }
    if units.is_empty() { "/".into() } else { String::from_utf16_lossy(&units).into() }
}

fn url_meaning(escape: &Captures<'_>) -> Vec<u8> {
    percent_decode(&[b"%", &escape[1]].concat()).collect()
}

//! Sees through the escapes that JSON allows but does not need, such as `\u00e9` and `\/`.
//!
//! Each language's writer escapes other characters, so no list of a secret's spellings has them all.

use std::sync::LazyLock;

use memchr::memmem;
use regex::bytes::{Captures, Regex};

/// JSON inside JSON doubles the backslashes. The second group is the end of a surrogate pair.
static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u)\\+(?:/|u([[:xdigit:]]{4})(?:\\+u([dD][c-fC-F][[:xdigit:]]{2}))?)")
        .expect("the pattern is fixed")
});

/// A text with its needless escapes written as the characters that they stand for.
pub(super) struct Unescaped {
    pub(super) text: Vec<u8>,
    /// Where each escape ends: in `text`, and in the original.
    ends: Vec<(usize, usize)>,
}

impl Unescaped {
    /// `None` if `original` has no such escape.
    pub(super) fn of(original: &[u8]) -> Option<Self> {
        // Most texts have none, which is much faster to tell than where they are.
        memmem::find(original, br"\u").or_else(|| memmem::find(original, br"\/"))?;
        let (mut text, mut ends, mut copied) = (Vec::new(), Vec::new(), 0);
        for escape in ESCAPE.captures_iter(original) {
            let place = escape.get_match().range();
            text.extend_from_slice(&original[copied..place.start]);
            text.extend_from_slice(meaning(&escape).as_bytes());
            copied = place.end;
            ends.push((text.len(), copied));
        }
        text.extend_from_slice(&original[copied..]);
        Some(Self { text, ends })
    }

    /// The offset in the original of what is at `offset` in this text.
    pub(super) fn in_the_original(&self, offset: usize) -> usize {
        let escapes_before = &self.ends[..self.ends.partition_point(|(end, _)| *end <= offset)];
        escapes_before.last().map_or(offset, |(end, original_end)| original_end + (offset - end))
    }
}

fn meaning(escape: &Captures<'_>) -> String {
    let mut units = Vec::new();
    for digits in [escape.get(1), escape.get(2)].into_iter().flatten() {
        units.extend(u16::from_str_radix(&String::from_utf8_lossy(digits.as_bytes()), 16));
    }
    if units.is_empty() { "/".to_owned() } else { String::from_utf16_lossy(&units) }
}

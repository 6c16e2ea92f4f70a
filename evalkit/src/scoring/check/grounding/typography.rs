//! Rewrites a text so that its digits and signs are ASCII, and its numbers hold no decoration.

use std::sync::LazyLock;

use regex::{Captures, Regex};

/// The marks that only group digits: the Swiss apostrophe, and spaces that do not break.
static GROUPED: LazyLock<Regex> = LazyLock::new(|| {
    fixed(r"[0-9]+(?:['’ʼ][0-9]{3})+(?-u:\b)|[0-9]+(?:[\u{a0}\u{202f}\u{2009}][0-9]+)+")
});

/// The dash that stands for no cents, as in `1.250,- €` and `CHF 20.–`.
static NO_CENTS: LazyLock<Regex> = LazyLock::new(|| fixed(r"([0-9][.,])[-–—]{1,2}([\s€.]|$)"));

static DIGIT: LazyLock<Regex> = LazyLock::new(|| fixed(r"\p{Nd}"));

fn fixed(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is fixed")
}

pub(super) fn plain(text: &str) -> String {
    let text = in_ascii(text);
    let text = GROUPED.replace_all(&text, |number: &Captures| {
        number[0].replace(|c: char| !c.is_ascii_digit(), "")
    });
    let text = text.replace(['\u{a0}', '\u{202f}', '\u{2009}'], " ");
    NO_CENTS.replace_all(&text, "${1}00${2}").into_owned()
}

fn in_ascii(text: &str) -> String {
    let mut ascii = String::with_capacity(text.len());
    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        let next = characters.peek().copied().unwrap_or_default();
        match character {
            // Markdown's escapes, and the marks that set the direction of writing.
            '\\' if next.is_ascii_punctuation() => {}
            '\u{200e}' | '\u{200f}' | '\u{61c}' => {}
            '\u{2010}' | '\u{2011}' => ascii.push('-'),
            '٫' => ascii.push('.'),
            '٬' => ascii.push(','),
            '٪' => ascii.push('%'),
            '￥' => ascii.push('¥'),
            // Between ordinary digits, a full-width comma parts the items of a list.
            '，' if !matches!(next, '０'..='９') => ascii.push(character),
            '！'..='～' => {
                ascii.extend(char::from_u32(character as u32 - '！' as u32 + '!' as u32))
            }
            other => ascii.push(ascii_digit(other).unwrap_or(other)),
        }
    }
    ascii
}

/// The ASCII digit for a digit of another script. Unicode gives each script's digits ten
/// consecutive code points, starting with zero, so the value is the number of digits directly
/// before this one. It is taken modulo 10 because some sets of digits are adjacent.
fn ascii_digit(character: char) -> Option<char> {
    let is_digit =
        |c: &char| !c.is_ascii() && c.is_numeric() && DIGIT.is_match(c.encode_utf8(&mut [0; 4]));
    let from_zero = ('\0'..=character).rev().take_while(is_digit).count().checked_sub(1)?;
    char::from_digit(from_zero as u32 % 10, 10)
}

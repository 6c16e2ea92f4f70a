//! Finds one text in another that has wrapped, indented or escaped it.

#[cfg(feature = "cli")]
use std::collections::HashSet;
use std::sync::LazyLock;

use regex::{Captures, Regex};

/// So many pairs of words in a row are no coincidence, however long the rest of the text is.
#[cfg(feature = "cli")]
const LONG_RUN: usize = 7;

/// The escapes of JSON and of Python's `repr` that hold letters.
static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\\+(?:u(?<code>[[:xdigit:]]{4})|[nrt])").expect("the pattern is fixed")
});

/// Only the letters and digits of a text, in lower case.
pub(crate) struct Letters(String);

impl Letters {
    pub(crate) fn of(text: &str) -> Self {
        Self(unescaped(text).chars().filter(|letter| letter.is_alphanumeric()).collect())
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether it holds every line of `text`. The names of fields may stand between them.
    pub(crate) fn quotes(&self, text: &str) -> bool {
        let mut lines = lines(text).peekable();
        lines.peek().is_some() && lines.all(|line| self.0.contains(&line.0))
    }

    /// Takes `text` out, if it is [quoted](Self::quotes).
    pub(crate) fn remove(&mut self, text: &str) -> bool {
        let is_quoted = self.quotes(text);
        if is_quoted {
            lines(text).for_each(|line| self.0 = self.0.replace(&line.0, ""));
        }
        is_quoted
    }

    /// Whether this may contain part of `text`, or a rewording of it. That is assumed if it has one
    /// of the lines of `text`, or is at least half as long.
    pub(crate) fn has_room_for(&self, text: &str) -> bool {
        2 * self.len() >= Self::of(text).len() || lines(text).any(|line| self.0.contains(&line.0))
    }
}

fn lines(text: &str) -> impl Iterator<Item = Letters> {
    text.lines().map(Letters::of).filter(|line| !line.0.is_empty())
}

fn unescaped(text: &str) -> String {
    let unescape = |escape: &Captures| {
        let code =
            escape.name("code").and_then(|digits| u32::from_str_radix(digits.as_str(), 16).ok());
        code.and_then(char::from_u32).unwrap_or(' ').to_string()
    };
    ESCAPE.replace_all(text, unescape).to_lowercase()
}

/// Whether `others` hold enough of `text` to have been made from it. They may have shortened it, or
/// masked names and numbers in it.
///
/// Single words say nothing, since any prompt about orders has the word "order". So half of the
/// text's pairs of words must be there, or a long run of them.
#[cfg(feature = "cli")]
pub(crate) fn draws_on(others: &[&str], text: &str) -> bool {
    let letters = Letters::of(text).0;
    if letters.is_empty() || others.iter().any(|other| Letters::of(other).0.contains(&letters)) {
        return true;
    }
    let known: HashSet<_> = others.iter().flat_map(|other| word_pairs(other)).collect();
    let are_known = Vec::from_iter(word_pairs(text).iter().map(|pair| known.contains(pair)));
    let count = are_known.iter().filter(|is_known| **is_known).count();
    count > 0 && 2 * count >= are_known.len()
        || are_known.split(|is_known| !is_known).any(|run| run.len() >= LONG_RUN)
}

/// The pairs of adjacent words, except pairs with a digit or an `@`, since ids and addresses may
/// have been masked. In a script without spaces, each character counts as a word.
#[cfg(feature = "cli")]
fn word_pairs(text: &str) -> Vec<(String, String)> {
    static WORD: LazyLock<Regex> = LazyLock::new(|| {
        let unspaced = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}";
        Regex::new(&format!(r"[{unspaced}]|[\w@--[{unspaced}]]+(?:[.-][\w@--[{unspaced}]]+)*"))
            .expect("the pattern is fixed")
    });
    let text = unescaped(text);
    let words = Vec::from_iter(WORD.find_iter(&text).map(|word| word.as_str()));
    let is_plain =
        |word: &&str| !word.contains(|letter: char| letter.is_numeric() || letter == '@');
    let pairs = words.windows(2).filter(|pair| pair.iter().all(is_plain));
    pairs.map(|pair| (pair[0].to_owned(), pair[1].to_owned())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_is_found_in_json_in_a_python_object_and_in_a_box() {
        let text = "Café closed.\nTry B-4";
        for output in [
            r#"{"reply": "Caf\u00e9 closed.\nTry B-4"}"#,
            "message='Café closed.' next='Try B-4'",
            "│ CAFÉ   │\n│ closed. │\n│ Try B-4 │",
        ] {
            assert!(Letters::of(output).quotes(text), "{output}");
        }
        assert!(!Letters::of("Café closed.").quotes(text));
        assert!(!Letters::of("anything").quotes(" … "));
    }

    #[cfg(feature = "cli")]
    #[test]
    fn a_wrapped_masked_or_shortened_text_is_drawn_on_and_a_shared_topic_is_not() {
        let long = "one two three four five six seven eight ".to_owned() + &"and so on ".repeat(9);
        for (sent, text, is_drawn_on) in [
            ("New task:\n<q>Where is my order?</q>", "Where is my order?", true),
            ("Refund order <ID> to <EMAIL>", "Refund order A-123 to bob@example.com", true),
            ("one two three four five six seven eight…", &long, true),
            ("请问我的订单 <ID> 在哪里", "请问我的订单12345在哪里？", true),
            ("👍", "👍", true),
            ("You can cancel a subscription.", "Cancel my subscription", false),
            ("", "Hello", false),
            ("你是客服。", "请问我的订单在哪里？", false),
        ] {
            assert_eq!(draws_on(&[sent], text), is_drawn_on, "{text}");
        }
    }
}

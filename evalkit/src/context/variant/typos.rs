//! Slips, case and spacing in the user's words, where they cannot change what is asked for.

use std::collections::HashSet;

use evalkit_providers::{Message, Request};
use serde_json::Value;

use crate::support::row_fields::{self, is_expectation};
use crate::support::stable_hash;

/// The most words that change in one message.
const MOST_SLIPS: usize = 4;

/// Words that stand for a value or turn a sentence round, so that a slip could change the answer.
const MEANINGFUL: &str = "zero one two three four five six seven eight nine ten eleven twelve thirteen \
    fourteen fifteen sixteen seventeen eighteen nineteen twenty thirty forty fifty sixty seventy \
    eighty ninety hundred thousand million billion half quarter dozen once twice first second third \
    fourth fifth sixth seventh eighth ninth tenth last next today tonight tomorrow yesterday noon \
    midnight monday tuesday wednesday thursday friday saturday sunday january february march april \
    may june july august september october november december not never without from";

/// The fields of a row that are put to the model. Any other may hold a value that is expected.
const INPUTS: [&str; 6] = ["id", "prompt", "messages", "system", "tools", "results"];

/// One word of the user's, and what it became.
#[derive(Clone, PartialEq)]
pub(crate) struct Slip {
    pub(crate) word: String,
    pub(crate) changed: String,
}

/// The texts of a case whose words must stay as they are.
#[derive(Default)]
pub(super) struct Protected {
    expected: Vec<String>,
    /// The texts of the row's other fields. One of them may be the prompt itself, which is not
    /// protected.
    others: Vec<String>,
    /// The user's words in each turn, which an agent may have put inside its own.
    prompts: Vec<String>,
}

impl Protected {
    pub(super) fn of(fields: &Value) -> Self {
        let mut protected = Self::default();
        if !fields.is_object() {
            texts(fields, &mut protected.others);
        }
        row_fields::for_each(fields, &mut |name, value| match name {
            "prompt" => protected.prompts.extend(value.as_str().map(str::to_owned)),
            _ if INPUTS.contains(&name) => {}
            _ if is_expectation(name) => texts(value, &mut protected.expected),
            _ => texts(value, &mut protected.others),
        });
        protected
    }
}

fn texts(value: &Value, all: &mut Vec<String>) {
    match value {
        Value::String(text) => {
            all.push(text.clone());
            // In a pattern such as `\bword`, the letter of an escape is no part of the word.
            let after_escapes = text.split('\\').skip(1).filter_map(|rest| rest.get(1..));
            all.extend(after_escapes.map(str::to_owned));
        }
        Value::Array(items) => items.iter().for_each(|item| texts(item, all)),
        Value::Object(fields) => fields.values().for_each(|value| texts(value, all)),
        _ => {}
    }
}

/// The values that a schema lets an argument choose from.
fn choices(schema: &Value, all: &mut Vec<String>) {
    match schema {
        Value::Array(items) => items.iter().for_each(|item| choices(item, all)),
        Value::Object(fields) => fields.iter().for_each(|(key, value)| match key.as_str() {
            "enum" | "const" => texts(value, all),
            _ => choices(value, all),
        }),
        _ => {}
    }
}

/// As much of a word as its inflections share.
fn stem(word: &str) -> String {
    word.to_lowercase().chars().take(5).collect()
}

/// Changes each of the user's messages, and says how.
pub(super) fn add(request: &mut Request, protected: &Protected, seed: &str) -> Vec<Slip> {
    let mut values = protected.expected.clone();
    values.retain(|value| request.tools.iter().all(|tool| tool.name() != value));
    request.tools.iter().for_each(|tool| choices(tool.parameters(), &mut values));
    let mut changes = Vec::new();
    for message in &mut request.messages {
        let Message::User { text } = message else { continue };
        let quoted = protected.prompts.iter().filter(|prompt| text.contains(*prompt));
        let words = quoted.max_by_key(|prompt| prompt.len()).unwrap_or(text).as_str();
        let is_a_value = |other: &&String| {
            other.trim() != words.trim() && request.tools.iter().all(|tool| tool.name() != *other)
        };
        let mut kept = HashSet::new();
        for value in values.iter().chain(protected.others.iter().filter(is_a_value)) {
            for word in value.split(|letter: char| !letter.is_alphabetic()) {
                kept.insert(stem(word));
            }
        }
        let (changed, slips) = misspell(words, &kept, seed);
        *text = text.replacen(words, &changed, 1);
        changes.extend(slips);
    }
    changes
}

/// The words of `text` that may change, each with its offset.
fn plain_words<'a>(text: &'a str, kept: &HashSet<String>) -> Vec<(usize, &'a str)> {
    let pieces: Vec<_> = text.split_inclusive(char::is_whitespace).collect();
    let has_digit =
        |at: usize| pieces.get(at).is_some_and(|piece| piece.contains(char::is_numeric));
    let (mut words, mut offset, mut is_quoted, mut opens_sentence) = (Vec::new(), 0, false, true);
    for (at, piece) in pieces.iter().enumerate() {
        let token = piece.trim_end();
        let word = token.trim_end_matches([',', '.', '?', '!', ';', ':']);
        is_quoted |= token.starts_with(['"', '\'', '`', '“', '‘', '«', '„']);
        // A capital inside a sentence marks a name, and a word after a number is its unit.
        let mut letters =
            word.chars().skip(usize::from(opens_sentence && word.starts_with(char::is_uppercase)));
        let is_plain = letters.all(char::is_lowercase)
            && word.chars().count() > 3
            && !is_quoted
            && !has_digit(at.wrapping_sub(1))
            && !kept.contains(&stem(word))
            && !MEANINGFUL.split(' ').any(|other| other.eq_ignore_ascii_case(word));
        words.extend(is_plain.then_some((offset, word)));
        is_quoted &= !word.ends_with(['"', '\'', '`', '”', '’', '»', '“']);
        opens_sentence = token.ends_with(['.', '?', '!']) || opens_sentence && token.is_empty();
        offset += piece.len();
    }
    words
}

/// Changes the longest plain word, which is likeliest to carry the meaning, and a third of the others.
fn misspell(text: &str, kept: &HashSet<String>, seed: &str) -> (String, Vec<Slip>) {
    let mut words = plain_words(text, kept);
    let luck = |offset: usize, word: &str| stable_hash(&[seed, word, &offset.to_string()]);
    let longest = words.iter().copied().max_by_key(|(_, word)| word.chars().count());
    words.retain(|&(offset, word)| Some((offset, word)) != longest && luck(offset, word) % 3 == 0);
    words.sort_by_cached_key(|&(offset, word)| luck(offset, word));
    words.truncate(MOST_SLIPS - 1);
    words.extend(longest);
    words.sort();

    let (mut changed, mut changes, mut copied) = (String::new(), Vec::new(), 0);
    for (offset, word) in words {
        let luck = luck(offset, word) / 3;
        let new = match luck % 3 {
            _ if Some((offset, word)) == longest => slip(word, luck / 3),
            0 => slip(word, luck / 3),
            1 => word.to_uppercase(),
            _ => format!(" {word} "),
        };
        changed.extend([&text[copied..offset], &new]);
        copied = offset + word.len();
        changes.push(Slip { word: word.to_owned(), changed: new });
    }
    (changed + &text[copied..], changes)
}

/// Swaps, drops or doubles a letter inside `word`. People read such a word without trouble.
fn slip(word: &str, luck: u64) -> String {
    let mut letters: Vec<_> = word.chars().collect();
    let at = 1 + (luck / 3 % (letters.len() as u64 - 3)) as usize;
    // A short word with a letter less or two swapped is often another word: `form`, `from`.
    match luck % 3 {
        0 if letters.len() > 5 && letters[at] != letters[at + 1] => letters.swap(at, at + 1),
        1 if letters.len() > 5 => drop(letters.remove(at)),
        _ => letters.insert(at, letters[at]),
    }
    letters.into_iter().collect()
}

#[cfg(test)]
mod tests {
    use evalkit_providers::ToolSpec;
    use serde_json::json;

    use super::*;

    fn changed(text: &str, fields: &Value, seed: u32) -> String {
        let mut request = Request::new([Message::user(text)]);
        let units = json!({"properties": {"unit": {"enum": ["celsius"]}}});
        request.tools.push(ToolSpec::new("get_weather", "", units));
        add(&mut request, &Protected::of(fields), &seed.to_string());
        let [Message::User { text }] = &request.messages[..] else { panic!("{request:?}") };
        text.clone()
    }

    #[test]
    fn ids_numbers_names_quotes_and_expected_values_never_change() {
        let text = "please refund order ab-1042 of 12.50 euros to Maria via bob@example.com, in \
            celsius, for the greenhouse tomorrow, saying \"thanks very much\" twice";
        let row = json!({"prompt": text, "expected": [{"name": "get_weather", "arguments": {"place": "the greenhouse"}}]});
        for seed in 0..200 {
            let new = changed(text, &row, seed);
            assert_ne!(new, text);
            let kept = [
                "ab-1042",
                "12.50 euros",
                "Maria",
                "bob@example.com",
                "celsius",
                "the greenhouse",
                "tomorrow",
                "\"thanks very much\"",
                "twice",
            ];
            kept.iter().for_each(|kept| assert!(new.contains(kept), "{kept}: {new}"));
        }
    }

    #[test]
    fn a_tool_s_name_protects_no_word_and_an_agent_s_own_wording_stays() {
        let row = json!({"prompt": "weather in Oslo", "expected": [{"name": "get_weather"}]});
        let new = changed("Answer this question: weather in Oslo", &row, 1);
        assert!(new.starts_with("Answer this question: w") && new.ends_with("r in Oslo"), "{new}");
        assert!(!new.contains("weather"), "{new}");
    }

    #[test]
    fn a_word_of_an_expected_pattern_is_protected() {
        let row = json!({"expected_args": {"city": {"$regex": r"(?i)\bspringfield\b"}}});
        assert!(changed("weather springfield", &row, 1).ends_with(" springfield"));
    }

    #[test]
    fn a_value_of_each_is_protected_unless_it_is_the_whole_message() {
        assert!(
            changed("show the weather in reykjavik", &json!("reykjavik"), 1).ends_with("reykjavik")
        );
        assert_ne!(changed("show the weather", &json!("show the weather"), 1), "show the weather");
    }

    #[test]
    fn any_text_is_changed_without_a_panic_and_the_same_way_each_time() {
        let mut random = fastrand::Rng::with_seed(18);
        let letters = Vec::from_iter("aaaabbßİé東 \n\u{a0}.\"'7Z".chars());
        for seed in 0..2000 {
            let text: String =
                (0..random.usize(..30)).map(|_| letters[random.usize(..letters.len())]).collect();
            assert_eq!(changed(&text, &Value::Null, seed), changed(&text, &Value::Null, seed));
        }
    }
}

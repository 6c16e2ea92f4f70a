//! The values of a row, and where a request quotes them.
//!
//! A mask is for what changes by itself from run to run. A row changes only when someone edits it,
//! and the old answer then says nothing of the new question.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use serde_json::Value;

use crate::support::distinct;
use crate::support::row_fields::{self, is_expectation};
use crate::trace::Purpose;

/// A value this long is found even inside a word. A shorter one could be there by chance.
const DISTINCTIVE: usize = 8;

/// A row's values, in lower case.
#[derive(Default)]
pub(crate) struct RowWords {
    values: Vec<String>,
    /// The values of its expectations, whether or not the reader is shown them.
    expected: Vec<String>,
}

type ReadRow = Box<dyn FnOnce() -> ByReader + Send>;

/// The words of a trial's row. They are read on first use, which most trials never come to.
#[derive(Clone)]
pub(crate) struct TrialRow(Arc<LazyLock<ByReader, ReadRow>>);

struct ByReader {
    /// The agent is not shown what is expected of it.
    agent: RowWords,
    others: RowWords,
}

impl TrialRow {
    pub(crate) fn new(fields: impl FnOnce() -> Value + Send + 'static) -> Self {
        let read = move || {
            let fields = fields();
            // Another id makes another trial, so an edit of it needs no guard.
            let agent = RowWords::of(&fields, |name| name != "id" && !is_expectation(name));
            ByReader { agent, others: RowWords::of(&fields, |name| name != "id") }
        };
        Self(Arc::new(LazyLock::new(Box::new(read))))
    }

    pub(super) fn shown_to(&self, purpose: Purpose) -> &RowWords {
        if purpose.is_agent() { &self.0.agent } else { &self.0.others }
    }
}

impl Default for TrialRow {
    fn default() -> Self {
        Self::new(|| Value::Null)
    }
}

impl RowWords {
    /// The values in those of a row's fields whose name `is_wanted`.
    pub(crate) fn of(fields: &Value, is_wanted: fn(&str) -> bool) -> Self {
        let (mut values, mut expected) = (Vec::new(), Vec::new());
        match fields {
            Value::Object(_) => row_fields::for_each(fields, &mut |name, value| {
                if is_wanted(name) {
                    collect(value, &mut values);
                }
                if is_expectation(name) {
                    collect(value, &mut expected);
                }
            }),
            whole => collect(whole, &mut values),
        }
        Self { values: distinct(values), expected }
    }

    /// Each place where `text` has one of the values.
    pub(crate) fn quoted_in(&self, text: &str) -> Vec<Range<usize>> {
        let text = text.to_ascii_lowercase();
        self.values.iter().flat_map(|value| places(&text, value)).collect()
    }

    /// The values that have `part` in them.
    pub(super) fn holding(&self, part: &str) -> impl Iterator<Item = &str> {
        let part = part.to_ascii_lowercase();
        self.values().filter(move |value| places(value, &part).next().is_some())
    }

    /// Whether a masked value in a recorded answer must stay `old`, and not become this run's `new`.
    /// If the row holds or expects `old`, the model may have meant the row's value. If the row holds
    /// `new`, renaming could correct a mistake: a model that booked today instead of the row's date
    /// would pass when the replay runs on that date.
    pub(super) fn pins(&self, old: &str, new: &str) -> bool {
        [old, new].iter().any(|value| self.holding(value).next().is_some())
            || self.expected.iter().any(|value| quotes(value, old))
    }

    /// A copy with only the values that `is_wanted` accepts.
    pub(super) fn only(&self, is_wanted: impl Fn(&str) -> bool) -> Self {
        let values = self.values.iter().filter(|value| is_wanted(value)).cloned().collect();
        Self { values, expected: Vec::new() }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    pub(super) fn values(&self) -> impl Iterator<Item = &str> {
        self.values.iter().map(String::as_str)
    }
}

/// Whether `text` has `value`, in any case.
pub(super) fn quotes(text: &str, value: &str) -> bool {
    places(&text.to_ascii_lowercase(), &value.to_ascii_lowercase()).next().is_some()
}

fn collect(json: &Value, values: &mut Vec<String>) {
    match json {
        Value::Null => {}
        Value::String(text) => add(text, values),
        Value::Bool(_) | Value::Number(_) => values.push(json.to_string()),
        Value::Array(items) => items.iter().for_each(|item| collect(item, values)),
        Value::Object(fields) => {
            for (key, value) in fields {
                // Such a key is data, as a date or an id is, and not the name of a field.
                if key.contains(|character: char| character.is_ascii_digit()) {
                    add(key, values);
                }
                collect(value, values);
            }
        }
    }
}

/// A text is cut wherever an agent might indent or escape it, so that the pieces are still found.
fn add(text: &str, values: &mut Vec<String>) {
    let pieces = text.split(|character: char| character.is_control() || "\"\\".contains(character));
    let pieces = pieces.map(str::trim).filter(|piece| piece.contains(char::is_alphanumeric));
    values.extend(pieces.map(str::to_ascii_lowercase));
}

fn places<'a>(text: &'a str, value: &'a str) -> impl Iterator<Item = Range<usize>> {
    let found = text.match_indices(value).map(|(start, _)| start..start + value.len());
    found.filter(|place| value.len() >= DISTINCTIVE || stands_alone(text.as_bytes(), place))
}

/// Whether it is no part of a longer word, nor the day of a date or the minute of a time.
fn stands_alone(text: &[u8], place: &Range<usize>) -> bool {
    let is_joined = |next: Option<&u8>, beyond: Option<&u8>| match next {
        Some(b'-' | b':' | b'/' | b'.') => {
            place.len() <= 2 && beyond.is_some_and(u8::is_ascii_digit)
        }
        next => next.is_some_and(u8::is_ascii_alphanumeric),
    };
    let (mut before, mut after) = (text[..place.start].iter().rev(), text[place.end..].iter());
    !is_joined(before.next(), before.next()) && !is_joined(after.next(), after.next())
}

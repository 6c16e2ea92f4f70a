//! Matches a recorded marker with whatever this run has in its place.
//!
//! A replay may have the same secret, another one, a dummy or nothing at all. So a marker stands for
//! one word, which may be empty, or for a known secret of any shape. The text around it must still
//! be the same, which the caller checks.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;

use serde_json::Value;

use super::known::{self, Found, redact, restore};
use super::marker::{OPENING, fill, markers, origin, splice, value_of};
use super::{numbers, recognise};
use crate::support::json_text::edit_texts;

/// The lengths of text before a marker to search for, longest first, when that text has changed
/// further back, as when it holds a masked date.
const ANCHORS: [usize; 4] = [32, 16, 8, 4];

/// What this run has in the place of each marker.
#[derive(Default)]
pub(crate) struct Bindings(HashMap<String, String>);

/// Whether `now` equals the recorded value `then`, apart from secrets.
pub(crate) fn fits(then: &Value, now: &Value) -> bool {
    then == now || {
        let mut now = now.clone();
        Bindings::default().align(then, &mut now);
        *then == now
    }
}

impl Bindings {
    /// Rewrites `now` so that it has what `then` has wherever `then` holds a secret, which lets the
    /// two be compared. The values that were replaced are remembered, by marker.
    pub(crate) fn align(&mut self, then: &Value, now: &mut Value) {
        if then == now {
            return;
        }
        if let Some(hidden) = numbers::hidden_form(then) {
            return self.align_number(&hidden, then, now);
        }
        match (then, now) {
            (Value::String(then), Value::String(now)) => {
                let edits = self.edits(&redact(then), now);
                if let Cow::Owned(aligned) = splice(now, edits) {
                    // `then` got this run's variables in place of its markers when it was loaded, so
                    // `now` needs them too, or the two would not compare equal.
                    *now = restore(&aligned).into_owned();
                }
            }
            (Value::Array(then), Value::Array(now)) => {
                then.iter().zip(now).for_each(|(then, now)| self.align(then, now));
            }
            (Value::Object(then), Value::Object(now)) => {
                for (key, then) in then {
                    match now.get_mut(key) {
                        Some(now) => self.align(then, now),
                        None if is_only_secrets(then) => {
                            drop(now.insert(key.clone(), then.clone()))
                        }
                        None => {}
                    }
                }
            }
            (then, now @ Value::Null) if is_only_secrets(then) => *now = then.clone(),
            _ => {}
        }
    }

    /// The same where `then` is a secret number. This run's value may be a number or a text.
    fn align_number(&mut self, hidden: &str, then: &Value, now: &mut Value) {
        let text = match &*now {
            Value::String(text) => Some(text.clone()),
            Value::Null => Some(String::new()),
            other => numbers::text_of(other),
        };
        if text.is_some_and(|text| splice(&text, self.edits(hidden, &text)) == hidden) {
            *now = then.clone();
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Registers the bound values as secrets. A value in the place of a recorded secret is a secret
    /// too, even if it came from a file that evalkit never read.
    pub(crate) fn learn(&self) {
        for (marker, value) in &self.0 {
            known::add(Vec::from_iter(recognise::declared(&marker[OPENING.len()..], value)));
        }
    }

    /// Learns what was `found`, and takes it over.
    pub(crate) fn adopt(&mut self, found: Self) {
        found.learn();
        self.0.extend(found.0);
    }

    /// The bindings whose value looks like a real secret, so not an empty one or `dummy`.
    pub(crate) fn only_to_secrets(&self) -> Self {
        let mut bound = self.0.clone();
        bound.retain(|marker, value| recognise::declared(marker, value).is_some());
        Self(bound)
    }

    /// The bindings to anything but what a program writes for a variable that is not set.
    pub(crate) fn only_to_values(&self) -> Self {
        let mut bound = self.0.clone();
        bound.retain(|_, value| !["", "None", "null", "undefined"].contains(&value.as_str()));
        Self(bound)
    }

    /// Gives a recorded value this run's secrets.
    pub(crate) fn apply(&self, recorded: &mut Value) {
        let bound = |marker: &str| self.0.get(marker).cloned();
        numbers::fill(recorded, &bound);
        edit_texts(recorded, &|text| match fill(&redact(text), &bound) {
            Cow::Owned(filled) => restore(&filled).into_owned().into(),
            Cow::Borrowed(_) => text.into(),
        });
    }

    /// Finds the range of `now` that corresponds to each marker in `then`, and binds the marker to
    /// that text. Each range comes with its marker.
    fn edits(&mut self, then: &str, now: &str) -> Vec<(Range<usize>, String)> {
        let all = Vec::from_iter(markers(then));
        let secrets = if all.is_empty() { Vec::new() } else { known::find(now.as_bytes()) };
        let (mut edits, mut then_at, mut now_at) = (Vec::new(), 0, 0);
        for (number, place) in all.iter().enumerate() {
            let Some(skipped) = end_of(&then[then_at..place.start], &now[now_at..]) else { break };
            let start = now_at + skipped;
            let next = all.get(number + 1).map_or(then.len(), |next| next.start);
            let marker = &then[place.clone()];
            let (end, value) = match secrets.iter().find(|secret| secret.place.start == start) {
                Some(secret) if is_another_variable(marker, secret) => break,
                Some(secret) => (secret.place.end, secret.value.clone()),
                None => {
                    let word = value_before(&then[place.end..next], &now[start..]);
                    (start + word.len(), word.to_owned())
                }
            };
            self.0.entry(marker.to_owned()).or_insert(value);
            edits.push((start..end, marker.to_owned()));
            (then_at, now_at) = (place.end, end);
        }
        edits
    }
}

/// Whether the request has one variable's secret where it had another's, though both are set. That
/// is a real change, as from a token that reads to one that writes.
fn is_another_variable(recorded: &str, now: &Found) -> bool {
    let current_value = |marker| value_of(marker, &known::variable);
    origin(recorded) != origin(&now.marker)
        && current_value(&now.marker).is_some()
        && current_value(recorded).is_some_and(|value| value != now.value)
}

/// Where in `now` the recorded words `before` end.
fn end_of(before: &str, now: &str) -> Option<usize> {
    if now.starts_with(before) {
        return Some(before.len());
    }
    ANCHORS.iter().find_map(|count| {
        let anchor = &before[before.char_indices().nth_back(count - 1)?.0..];
        now.find(anchor).map(|start| start + anchor.len())
    })
}

/// The first word of `now`, without the recorded punctuation that comes `after` it.
fn value_before<'a>(after: &str, now: &'a str) -> &'a str {
    let (word, punctuation) = (first_word(now), first_word(after));
    let cut = || word.split_once(punctuation).map(|(value, _)| value);
    word.strip_suffix(punctuation).or_else(cut).unwrap_or(word)
}

/// The start of `text`, up to white space, a double quote, or the `&` before a query's next
/// parameter.
fn first_word(text: &str) -> &str {
    let ends_it = |character: char| character.is_whitespace() || character == '"';
    let word = text.split(ends_it).next().unwrap_or_default();
    word.split_once('&').filter(|(_, rest)| rest.contains('=')).map_or(word, |(first, _)| first)
}

/// Whether an agent that lacks its secrets might leave out the whole of this value.
fn is_only_secrets(value: &Value) -> bool {
    match value {
        Value::String(text) => {
            let redacted = redact(text);
            let token = redacted.strip_prefix("Bearer ").unwrap_or(&redacted);
            markers(token).next() == Some(0..token.len())
        }
        Value::Object(fields) => !fields.is_empty() && fields.values().all(is_only_secrets),
        _ => false,
    }
}

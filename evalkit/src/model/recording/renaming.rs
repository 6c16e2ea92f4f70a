//! Gives a recorded answer this run's dates, ids and working folder.

use std::collections::HashMap;
use std::ops::Range;

use evalkit_providers::long_integer;
use serde_json::{Map, Value};

use super::comparable::Author;
use super::folder::Relocation;
use super::row_words::RowWords;

/// A shorter value is not renamed in a key or as a number. An hour or a count that a mask covers
/// may equal a quantity by chance, or the end of a name such as `line1`.
const SHORTEST_ID: usize = 5;

/// What each masked value of a recorded request is in this run.
#[derive(Clone, Default)]
pub(super) struct Renaming {
    new_of: HashMap<String, String>,
    old_of: HashMap<String, String>,
    /// Set if the request had this run's folder in place of the recorded one.
    pub(super) relocation: Option<Relocation>,
}

/// Gives the ranges of a text that a mask matches, in order.
type FindMasked<'a> = dyn Fn(&str) -> Vec<Range<usize>> + 'a;

/// Which parts of a JSON value are renamed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Scope {
    Everything,
    KeysAndNumbers,
}

impl Renaming {
    /// For an answer that was found by its position, so that its request was never compared.
    pub(super) fn of_the_folder(then: Option<&str>, now: Option<&str>, row: &RowWords) -> Self {
        Self { relocation: Relocation::between(then, now), ..Self::default() }.for_an_answer(row)
    }

    /// Pairs the recorded value `old` with this run's `new`, and returns the text to put in place of
    /// `old`. Pairs must be one to one. If this pair conflicts with an earlier one, the returned text
    /// differs from `new`, so the requests do not match.
    pub(super) fn add<'a>(&'a mut self, old: &'a str, new: &str, author: Author) -> &'a str {
        if !self.new_of.contains_key(old) {
            // The model may have computed a date, such as tomorrow's, that happens to be the date of
            // this run. That is no conflict with the pair for today's date.
            let is_worked_out = author == Author::Model && old == new;
            if !is_worked_out && self.old_of.insert(new.to_owned(), old.to_owned()).is_some() {
                // Two different recorded values would both map to `new`, so the match must fail.
                // Returning `old` does that, unless it equals `new`.
                return if old == new { "(another value)" } else { old };
            }
            self.new_of.insert(old.to_owned(), new.to_owned());
        }
        &self.new_of[old]
    }

    /// Whether a replayed answer leaves the recorded value `old` as it is, because the row
    /// [pins](RowWords::pins) it. Later requests may then quote `old` unchanged.
    pub(super) fn keeps(&self, old: &str, row: &RowWords) -> bool {
        row.pins(old, self.new_of.get(old).map_or(old, String::as_str))
    }

    /// The part of this renaming that is applied to a recorded answer. It leaves out each value that
    /// the row [pins](RowWords::pins), and the working folder if the row names it.
    pub(super) fn for_an_answer(mut self, row: &RowWords) -> Self {
        self.new_of.retain(|old, new| !row.pins(old, new));
        self.relocation.take_if(|relocation| relocation.leaves_a_folder_of(row));
        self
    }

    pub(super) fn changes_nothing(&self) -> bool {
        self.relocation.is_none() && self.new_of.iter().all(|(old, new)| old == new)
    }

    /// Puts this run's value wherever `json` has a recorded one that is masked.
    pub(super) fn apply(&self, json: &mut Value, scope: Scope, masked: &FindMasked<'_>) {
        match json {
            number if long_integer::is_number(number) => self.rename_number(number),
            Value::String(text) if scope == Scope::Everything => {
                *text = self.renamed(text, 1, masked);
            }
            Value::Array(items) => {
                items.iter_mut().for_each(|item| self.apply(item, scope, masked))
            }
            Value::Object(fields) => {
                fields.values_mut().for_each(|field| self.apply(field, scope, masked));
                self.rename_keys(fields, masked);
            }
            _ => {}
        }
    }

    /// `text` with the new folder, and with the new form of each value of `shortest` bytes or more.
    fn renamed(&self, text: &str, shortest: usize, masked: &FindMasked<'_>) -> String {
        let mut text = match &self.relocation {
            Some(relocation) => relocation.moved(text),
            None => text.to_owned(),
        };
        for found in masked(&text).into_iter().rev() {
            if let Some(new) = self.new_of.get(&text[found.clone()])
                && found.len() >= shortest
            {
                text.replace_range(found, new);
            }
        }
        text
    }

    fn rename_number(&self, number: &mut Value) {
        let old = long_integer::to_text(number);
        if let Some(new) = self.new_of.get(&old).filter(|_| old.len() >= SHORTEST_ID)
            && let Some(new) = long_integer::parse(new).ok().filter(long_integer::is_number)
        {
            *number = new;
        }
    }

    fn rename_keys(&self, fields: &mut Map<String, Value>, masked: &FindMasked<'_>) {
        let mut renamed = Map::new();
        for (key, field) in &*fields {
            renamed.insert(self.renamed(key, SHORTEST_ID, masked), field.clone());
        }
        // If two keys became one, a field would be lost. They then stay as they were recorded.
        if renamed.len() == fields.len() {
            *fields = renamed;
        }
    }
}

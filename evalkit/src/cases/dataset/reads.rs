//! Tracks which of a row's `expected*` fields the evaluation read. A field that nothing reads looks
//! like a check in the dataset, but checks nothing.
//!
//! A [`Row`](super::Row) notes each field that it is asked for, and a struct reads those that it
//! declares. Any other type, such as a map or a struct that flattens, is taken to read them all,
//! apart from the expectations of a `Row` inside it.
//!
//! An unread field is only named in the summary, unless it says which calls or what reply is right:
//! then no trial gets any credit. A trial that scored 0 may have returned before it came to read it.

use std::cell::Cell;
use std::sync::{Arc, Mutex};

use indexmap::IndexMap;
use serde_json::Value;

use super::header::{OUTPUT, REPLY_FIELDS, RUBRIC, same_name};
use super::{cell, json, reply, turns};
use crate::support::row_fields::TURNS;
use crate::support::text::excerpt;
use crate::support::{Problem, lock};

type Names = &'static [&'static str];

/// The fields that say which calls are right. A row has one of them.
const CALL_FIELDS: [&str; 2] = ["expected", "expected_tool"];

/// The fields that only `cx.play` acts on.
const PLAYED_FIELDS: [&str; 2] = [TURNS, RUBRIC];

thread_local! {
    /// The tracker of the case that is being decoded. It is a thread-local because serde offers no
    /// other way to pass it to a `Row` that is flattened into a user's struct.
    static DECODING: Cell<Option<Reads>> = const { Cell::new(None) };
}

/// The expectation fields of one row that are not yet known to be used. Clones share the list.
#[derive(Clone, Debug, Default)]
pub(crate) struct Reads(Arc<Mutex<Vec<(String, Field)>>>);

#[derive(Clone, Debug)]
struct Field {
    was_read: bool,
    /// A `Row` holds it, and will say when it is asked for.
    is_in_a_row: bool,
    /// The standard field that this one is, or seems to be a misspelling of, if that field says
    /// which calls or which reply is right.
    demand: Option<&'static str>,
}

impl Reads {
    pub(crate) fn of(fields: &Value) -> Self {
        let in_question = |(name, value): (&String, &Value)| {
            // Nearly every row has these two, and comparing them with each standard name is slow.
            if matches!(name.as_str(), "id" | "prompt") {
                return None;
            }
            let start = name.get(.."expected".len());
            let of_calls = CALL_FIELDS.into_iter().find(|field| same_name(field, name));
            let of_reply =
                || reply::taken_for(name, value).filter(|_| !reply::is_empty_list(value));
            let of_output = || {
                let is_meant = || strsim::damerau_levenshtein(&excerpt(name, 20), OUTPUT) <= 2;
                (reply::is_an_object(value) && is_meant()).then_some(OUTPUT)
            };
            let of_turns = || {
                let expects = || value.to_string().contains("expected");
                (name == TURNS && turns::is_a_list(value) && expects()).then_some(TURNS)
            };
            let demand = of_calls.or_else(of_reply).or_else(of_output).or_else(of_turns);
            (demand.is_some() || start?.eq_ignore_ascii_case("expected"))
                .then(|| (name.clone(), Field { was_read: false, is_in_a_row: false, demand }))
        };
        let fields = fields.as_object().into_iter().flatten();
        let filled = fields.filter(|(_, value)| !json::is_blank(value));
        Self(Arc::new(Mutex::new(filled.filter_map(in_question).collect())))
    }

    /// A list that starts as this one, and shares nothing with it.
    pub(crate) fn separate(&self) -> Self {
        Self(Arc::new(Mutex::new(lock(&self.0).clone())))
    }

    /// Runs `decode`, and has any `Row` that it makes report here.
    pub(crate) fn watching<T>(&self, decode: impl FnOnce() -> T) -> T {
        DECODING.set(Some(self.clone()));
        let decoded = decode();
        DECODING.set(None);
        decoded
    }

    /// Where a `Row` that is being made must report.
    pub(super) fn for_a_new_row() -> Self {
        let reads = DECODING.take().unwrap_or_default();
        lock(&reads.0).iter_mut().for_each(|(_, field)| field.is_in_a_row = true);
        reads
    }

    /// Notes that the row was decoded into a type that declares these fields, which therefore count
    /// as read. `declared` is `None` for a type that does not list its fields, such as a map.
    pub(crate) fn taken_as(&self, declared: Option<Names>, from_table: bool) {
        let lacks = |names: Names, name: &str| {
            !names.contains(&if from_table { cell::spelt_as(name, names) } else { name })
        };
        lock(&self.0).retain(|(name, field)| match declared {
            Some(names) => lacks(names, name),
            None if field.is_in_a_row => field.is_standard(name),
            None => REPLY_FIELDS.contains(&name.as_str()),
        });
    }

    /// Notes that the row became a `Row`, which will say when its expectations are asked for.
    pub(super) fn taken_as_row(&self) {
        lock(&self.0).retain(|(name, _)| name != "expected_args");
    }

    /// Notes that the function was given the original value that the fields were serialised from,
    /// so all of them count as read.
    pub(crate) fn taken_whole(&self) {
        lock(&self.0).clear();
    }

    pub(super) fn note(&self, name: &str) {
        lock(&self.0).iter_mut().for_each(|(own, field)| field.was_read |= own == name);
    }

    pub(super) fn note_expected_calls(&self) {
        CALL_FIELDS.iter().for_each(|name| self.note(name));
    }

    pub(crate) fn note_played(&self) {
        PLAYED_FIELDS.iter().for_each(|name| self.note(name));
    }

    /// A row is often serialised only to be logged, which checks no call and no reply.
    pub(super) fn note_all(&self) {
        lock(&self.0)
            .iter_mut()
            .for_each(|(name, field)| field.was_read |= !field.is_standard(name));
    }

    /// Whether each field has been read. The standard fields are left to [`Self::unchecked`].
    pub(crate) fn so_far(&self) -> IndexMap<String, bool> {
        let fields = lock(&self.0);
        let others = fields.iter().filter(|(name, field)| !field.is_standard(name));
        others.map(|(name, field)| (name.clone(), field.was_read)).collect()
    }

    /// Why a trial of this row must get no credit: it expects something that nothing checked.
    /// `was_scored` says that `score_calls` was given the standard fields.
    pub(crate) fn unchecked(&self, was_scored: bool) -> Option<Problem> {
        let fields = lock(&self.0);
        let mut unread = fields.iter().filter(|(_, field)| !field.was_read);
        unread.find_map(|(name, field)| {
            let hint = match field.demand? {
                _ if PLAYED_FIELDS.contains(&name.as_str()) => {
                    "give the row to `cx.play`, or read the field with `row.get`".to_owned()
                }
                _ if field.is_standard(name) && was_scored => return None,
                _ if field.is_standard(name) => {
                    "give `row.expected()` to `score_calls`, or read the \
                    field with `row.get` or as a field of your own struct"
                        .to_owned()
                }
                meant => format!("did you mean `{meant}`?"),
            };
            Some(Problem::new(format!("nothing checks the row's `{name}`")).hint(hint))
        })
    }
}

impl Field {
    /// Whether it is a demand that evalkit checks, spelt as it should be.
    fn is_standard(&self, name: &str) -> bool {
        self.demand == Some(name) || REPLY_FIELDS.contains(&name)
    }
}

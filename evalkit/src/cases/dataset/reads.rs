//! Which of a row's `expected*` fields were read. One that was not looks like a check, and is none.
//!
//! A [`Row`](super::Row) notes each field that it is asked for, and a struct reads those that it
//! declares. Any other type, such as a map or a struct that flattens, is taken to read them all.
//!
//! An unread field is only named in the summary, unless it is about the reply: then no trial passes.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use serde_json::Value;

use super::header::REPLY_FIELDS;
use super::{cell, json, reply};
use crate::support::{Problem, inserted, lock};

type Names = &'static [&'static str];

/// The fields that are still in question. Clones share it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Reads(Arc<Mutex<Vec<(String, Field)>>>);

#[derive(Debug)]
struct Field {
    was_read: bool,
    /// The standard field about the reply that it is, or looks like.
    demand: Option<&'static str>,
}

impl Reads {
    pub(crate) fn of(fields: &Value) -> Self {
        let in_question = |(name, value): (&String, &Value)| {
            let start = name.get(.."expected".len());
            let demand = reply::taken_for(name, value).filter(|_| !reply::is_empty_list(value));
            (demand.is_some() || start?.eq_ignore_ascii_case("expected"))
                .then(|| (name.clone(), Field { was_read: false, demand }))
        };
        let fields = fields.as_object().into_iter().flatten();
        let filled = fields.filter(|(_, value)| !json::is_blank(value));
        Self(Arc::new(Mutex::new(filled.filter_map(in_question).collect())))
    }

    /// Notes that the row became a type with these fields; `None` if it does not tell them.
    pub(crate) fn taken_as(&self, declared: Option<Names>, from_table: bool) {
        let lacks = |names: Names, name: &str| {
            !names.contains(&if from_table { cell::spelt_as(name, names) } else { name })
        };
        lock(&self.0).retain(|(name, _)| match declared {
            Some(names) => lacks(names, name),
            None => is_standard(name),
        });
    }

    /// Notes that the function has the very value that the fields were made from.
    pub(crate) fn taken_whole(&self) {
        lock(&self.0).clear();
    }

    pub(super) fn note(&self, name: &str) {
        lock(&self.0).iter_mut().for_each(|(own, field)| field.was_read |= own == name);
    }

    /// A row is often serialised only to be logged, which checks no reply.
    pub(super) fn note_all(&self) {
        lock(&self.0).iter_mut().for_each(|(name, field)| field.was_read |= !is_standard(name));
    }

    /// Each field with whether it has been asked for, but for those that [`Self::unchecked`] guards.
    pub(crate) fn so_far(&self) -> BTreeMap<String, bool> {
        let fields = lock(&self.0);
        let others = fields.iter().filter(|(name, _)| !is_standard(name));
        inserted(others.map(|(name, field)| (name.clone(), field.was_read)))
    }

    /// Why a trial of this row must not pass: it says something of the reply that nothing checked.
    /// `was_scored` says that `score_calls` was given the standard fields.
    pub(crate) fn unchecked(&self, was_scored: bool) -> Option<Problem> {
        let fields = lock(&self.0);
        let mut unread = fields.iter().filter(|(_, field)| !field.was_read);
        unread.find_map(|(name, field)| {
            let hint = match field.demand? {
                _ if is_standard(name) && was_scored => return None,
                _ if is_standard(name) => "give `row.expected()` to `score_calls`, or read the \
                    field with `row.get` or as a field of your own struct"
                    .to_owned(),
                meant => format!("did you mean `{meant}`?"),
            };
            Some(Problem::new(format!("nothing checks the row's `{name}`")).hint(hint))
        })
    }
}

fn is_standard(name: &str) -> bool {
    REPLY_FIELDS.contains(&name)
}

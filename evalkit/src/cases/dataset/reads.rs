//! Which of a row's `expected*` fields were read. One that was not looks like a check, and is none.
//!
//! A [`Row`](super::Row) notes each field that it is asked for, and a struct reads those that it
//! declares. Any other type, such as a map or a struct that flattens, is taken to read them all.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use serde::de::{DeserializeOwned, Deserializer, Error, Visitor, value};
use serde::forward_to_deserialize_any;
use serde_json::Value;

use super::{cell, json};
use crate::support::lock;

type Names = &'static [&'static str];

/// The fields that are still in question, each with whether it has been asked for. Clones share it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Reads(Arc<Mutex<BTreeMap<String, bool>>>);

impl Reads {
    pub(crate) fn of(fields: &Value) -> Self {
        let is_expectation = |(name, value): &(&String, &Value)| {
            let start = name.get(.."expected".len());
            start.is_some_and(|it| it.eq_ignore_ascii_case("expected")) && !json::is_blank(value)
        };
        let fields = fields.as_object().into_iter().flatten().filter(is_expectation);
        Self(Arc::new(Mutex::new(fields.map(|(name, _)| (name.clone(), false)).collect())))
    }

    /// Notes that the row became a type with these fields; `None` if it does not tell them.
    pub(crate) fn taken_as(&self, declared: Option<Names>, from_table: bool) {
        let lacks = |names: Names, name: &str| {
            !names.contains(&if from_table { cell::spelt_as(name, names) } else { name })
        };
        lock(&self.0).retain(|name, _| declared.is_some_and(|names| lacks(names, name)));
    }

    pub(super) fn note(&self, name: &str) {
        lock(&self.0).get_mut(name).into_iter().for_each(|read| *read = true);
    }

    pub(super) fn note_all(&self) {
        lock(&self.0).values_mut().for_each(|read| *read = true);
    }

    pub(crate) fn so_far(&self) -> BTreeMap<String, bool> {
        lock(&self.0).clone()
    }
}

/// The names and aliases of the fields of `T`, if it is a struct.
pub(crate) fn declared_fields<T: DeserializeOwned>() -> Option<Names> {
    let names = Cell::new(None);
    let _ = T::deserialize(FieldNames(&names));
    names.get()
}

/// Gives a type nothing, and keeps the names that it asked for.
struct FieldNames<'a>(&'a Cell<Option<Names>>);

impl<'de> Deserializer<'de> for FieldNames<'_> {
    type Error = value::Error;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Self::Error> {
        Err(Error::custom("there is no value"))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        names: Names,
        visitor: V,
    ) -> Result<V::Value, Self::Error> {
        self.0.set(Some(names));
        self.deserialize_any(visitor)
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option
        unit unit_struct newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

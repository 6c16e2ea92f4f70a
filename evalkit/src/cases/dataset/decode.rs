//! From a row's fields to the user's type.

use evalkit_providers::long_integer;
use serde::de::value::MapAccessDeserializer;
use serde::de::{DeserializeOwned, DeserializeSeed, Deserializer, Error, IntoDeserializer};
use serde::de::{MapAccess, Visitor};
use serde::forward_to_deserialize_any;
use serde_json::{Map, Value};

use super::cell::{self, Cell};
use super::deserializer::Tracked;
use super::header::same_name;
use super::{ids, json};
use crate::support::{Cause, Problem};

/// Reads `fields` as a `T`. Cells of a table become what their field's type asks for.
pub(crate) fn decode<T: DeserializeOwned>(fields: &Value, from_table: bool) -> Result<T, Problem> {
    let Value::Object(row) = fields else { return T::deserialize(Tracked(fields)) };
    let attempt = |left_out: &[String]| T::deserialize(Fields { row, from_table, left_out });
    // serde does not reveal which fields have `#[serde(default)]`. So when a blank cell fails to
    // decode, the row is tried again without it. If the field then turns out to be required, the
    // first error is reported, because "the cell is blank" says more than "missing field".
    let mut blanks: Vec<Problem> = Vec::new();
    let mut left_out = Vec::new();
    loop {
        let problem = match attempt(&left_out) {
            Ok(value) => return Ok(value),
            Err(problem) => problem,
        };
        if from_table && row.get(problem.field()).is_some_and(json::is_blank) {
            left_out.push(problem.field().to_owned());
            blanks.push(problem);
            continue;
        }
        let missed = |blank: &Problem| {
            let is_it = |name| problem.field().is_empty() && same_name(name, blank.field());
            matches!(problem.cause(), Some(Cause::MissingField(name)) if is_it(name))
        };
        return Err(blanks.into_iter().find(missed).unwrap_or(problem));
    }
}

/// Refuses a row that `evalkit promote` wrote, until someone says what it expects.
pub(super) fn refuse_draft(row: &Map<String, Value>) -> Result<(), Problem> {
    let is_true = |value: &Value| value.as_bool().or_else(|| cell::truth(value.as_str()?));
    let mut expectations = row.iter().filter(|(name, _)| name.starts_with("expected"));
    if row.get("draft").and_then(is_true) == Some(true)
        && expectations.all(|(_, value)| json::is_blank(value))
    {
        return Err(Problem::new("this row is a draft: its expectation is not filled in").hint(
            "fill in the calls that it should make; for no call, write `[]` as `expected` or \
             `none` as `expected_tool`",
        ));
    }
    Ok(())
}

/// A whole row.
#[derive(Clone, Copy)]
struct Fields<'a> {
    row: &'a Map<String, Value>,
    from_table: bool,
    left_out: &'a [String],
}

impl<'a> Fields<'a> {
    fn access(self, names: Option<&'static [&'static str]>) -> FieldAccess<'a> {
        FieldAccess { fields: self, rest: self.row.iter(), names, pending: None }
    }
}

impl<'de> Deserializer<'de> for Fields<'_> {
    type Error = Problem;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        visitor.visit_map(self.access(None))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        names: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Problem> {
        if names.iter().any(|name| name.starts_with("expected")) {
            refuse_draft(self.row)?;
        }
        visitor.visit_map(self.access(Some(names)))
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Problem> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        visitor.visit_some(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Problem> {
        visitor.visit_enum(MapAccessDeserializer::new(self.access(Some(variants))))
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit
        unit_struct seq tuple tuple_struct map identifier ignored_any
    }
}

struct FieldAccess<'a> {
    fields: Fields<'a>,
    rest: serde_json::map::Iter<'a>,
    /// The fields of the type, if it tells them.
    names: Option<&'static [&'static str]>,
    pending: Option<(&'a String, &'a Value)>,
}

impl<'de> MapAccess<'de> for FieldAccess<'_> {
    type Error = Problem;

    fn next_key_seed<K: DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, Problem> {
        // Every row has an id, which a type that denies unknown fields need not declare.
        let wants_id = self.names.is_none_or(|names| names.contains(&cell::spelt_as("id", names)));
        let left_out = self.fields.left_out;
        self.pending =
            self.rest.find(|(key, _)| (wants_id || *key != "id") && !left_out.contains(key));
        let Some((key, _)) = self.pending else { return Ok(None) };
        let names = self.names.filter(|_| self.fields.from_table).unwrap_or_default();
        seed.deserialize(cell::spelt_as(key, names).into_deserializer()).map(Some)
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, Problem> {
        let (key, value) =
            self.pending.take().ok_or_else(|| Problem::custom("no field is next"))?;
        let is_typed = self.names.is_some();
        let decoded = match value {
            Value::String(text) if self.fields.from_table || key == "id" => {
                seed.deserialize(Cell { text, prefers_json: is_typed && key != "id" })
            }
            // An id may be written as a number and read as text.
            _ if key == "id" && long_integer::is_number(value) => {
                let text = &ids::written(Some(value))?.unwrap_or_default();
                seed.deserialize(Cell { text, prefers_json: true })
            }
            _ => seed.deserialize(Tracked(value)),
        };
        decoded.map_err(|why| why.within(key))
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.rest.len())
    }
}

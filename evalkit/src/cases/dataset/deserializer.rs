//! Deserialises JSON values and table cells into a user's type, with errors that name the field.
//! Both are in one module because each uses the other: a cell may hold JSON, and the keys of a JSON
//! object are converted in the same way as cells.

use evalkit_providers::long_integer;
use serde::de::value::{MapAccessDeserializer, MapDeserializer, SeqDeserializer};
use serde::de::{Deserializer, IntoDeserializer, Visitor};
use serde::forward_to_deserialize_any;
use serde_json::{Map, Value};

use super::cell::{Cell, spelt_as, truth};
use crate::support::Problem;

/// A value whose errors say where in it they arose.
#[derive(Clone, Copy)]
pub(crate) struct Tracked<'a>(pub(crate) &'a Value);

/// An element of a list, or the value of a field.
enum Inside<'a> {
    Item(usize, &'a Value),
    Field(&'a str, &'a Value),
}

impl<'a> Inside<'a> {
    fn read<T>(self, read: impl FnOnce(Tracked<'a>) -> Result<T, Problem>) -> Result<T, Problem> {
        match self {
            Self::Item(index, value) => read(Tracked(value)).map_err(|why| why.within_item(index)),
            Self::Field(key, value) => read(Tracked(value)).map_err(|why| why.within(key)),
        }
    }
}

fn fields_of(object: &Map<String, Value>) -> impl Iterator<Item = (Cell<'_>, Inside<'_>)> {
    // A key is text that a map of numbers reads as a number, just as a cell is.
    object
        .iter()
        .map(|(text, value)| (Cell { text, prefers_json: false }, Inside::Field(text, value)))
}

/// A type that asks for a scalar reads a long integer as it would read a cell with its digits.
macro_rules! scalars {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
            match long_integer::digits(self.0) {
                Some(text) => Cell { text, prefers_json: false }.$method(visitor),
                None => self.deserialize_any(visitor),
            }
        }
    )*};
}

impl<'de> Deserializer<'de> for Tracked<'_> {
    type Error = Problem;

    scalars!(deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128);
    scalars!(deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128);
    scalars!(deserialize_f32 deserialize_f64 deserialize_str deserialize_string);

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        match self.0 {
            Value::Null => visitor.visit_unit(),
            Value::Bool(value) => visitor.visit_bool(*value),
            Value::String(text) => visitor.visit_str(text),
            Value::Number(number) => match (number.as_u64(), number.as_i64()) {
                (Some(unsigned), _) => visitor.visit_u64(unsigned),
                (_, Some(signed)) => visitor.visit_i64(signed),
                _ => visitor.visit_f64(number.as_f64().unwrap_or(f64::NAN)),
            },
            Value::Array(items) => {
                let items = items.iter().enumerate().map(|(index, item)| Inside::Item(index, item));
                SeqDeserializer::new(items).deserialize_any(visitor)
            }
            Value::Object(object) => {
                MapDeserializer::new(fields_of(object)).deserialize_any(visitor)
            }
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        if self.0.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Problem> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Problem> {
        match self.0 {
            Value::String(variant) => visitor.visit_enum(variant.as_str().into_deserializer()),
            Value::Object(object) if object.len() == 1 => {
                let fields = MapDeserializer::new(fields_of(object));
                visitor.visit_enum(MapAccessDeserializer::new(fields))
            }
            _ => self.deserialize_any(visitor),
        }
    }

    forward_to_deserialize_any! {
        bool char bytes byte_buf unit unit_struct seq tuple tuple_struct map struct identifier
        ignored_any
    }
}

macro_rules! located {
    ($($method:ident($($name:ident: $type:ty),*))*) => {$(
        fn $method<V: Visitor<'de>>(self, $($name: $type,)* visitor: V) -> Result<V::Value, Problem> {
            self.read(|value| value.$method($($name,)* visitor))
        }
    )*};
}

impl<'de> Deserializer<'de> for Inside<'_> {
    type Error = Problem;

    located! {
        deserialize_any()
        deserialize_i8() deserialize_i16() deserialize_i32() deserialize_i64() deserialize_i128()
        deserialize_u8() deserialize_u16() deserialize_u32() deserialize_u64() deserialize_u128()
        deserialize_f32() deserialize_f64() deserialize_str() deserialize_string()
        deserialize_option()
        deserialize_newtype_struct(name: &'static str)
        deserialize_enum(name: &'static str, variants: &'static [&'static str])
    }

    forward_to_deserialize_any! {
        bool char bytes byte_buf unit unit_struct seq tuple tuple_struct map struct identifier
        ignored_any
    }
}

impl IntoDeserializer<'_, Problem> for Inside<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl IntoDeserializer<'_, Problem> for Cell<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

macro_rules! integers {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
            self.integer(visitor)
        }
    )*};
}

macro_rules! texts {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
            visitor.visit_str(self.text)
        }
    )*};
}

macro_rules! collections {
    ($($method:ident($($unused:ty),*))*) => {$(
        fn $method<V: Visitor<'de>>(self, $(_: $unused,)* visitor: V) -> Result<V::Value, Problem> {
            Tracked(&self.json()?).deserialize_any(visitor)
        }
    )*};
}

impl<'de> Deserializer<'de> for Cell<'_> {
    type Error = Problem;

    integers!(deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128);
    integers!(deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128);
    texts!(deserialize_str deserialize_string deserialize_char deserialize_identifier);
    texts!(deserialize_bytes deserialize_byte_buf deserialize_ignored_any);
    collections! {
        deserialize_seq()
        deserialize_map()
        deserialize_unit()
        deserialize_unit_struct(&'static str)
        deserialize_tuple(usize)
        deserialize_tuple_struct(&'static str, usize)
        deserialize_struct(&'static str, &'static [&'static str])
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        match self.prefers_json.then(|| self.json()) {
            Some(Ok(value)) => Tracked(&value).deserialize_any(visitor),
            _ => visitor.visit_str(self.text),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        visitor.visit_bool(truth(self.text).ok_or_else(|| self.is_not("true or false"))?)
    }

    fn deserialize_f32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        self.deserialize_f64(visitor)
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        visitor.visit_f64(self.float()?)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        if self.text.trim().is_empty() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Problem> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Problem> {
        let text = self.text.trim();
        if text.starts_with('{') {
            return Tracked(&self.json()?).deserialize_enum(name, variants, visitor);
        }
        // Punctuation tells `A+` from `A`, so only case and the gaps between words may differ.
        let is_words = text.chars().all(|c| c.is_alphanumeric() || " _-".contains(c))
            && text.ends_with(char::is_alphanumeric)
            && text.starts_with(char::is_alphanumeric);
        let variant = if is_words { spelt_as(text, variants) } else { text };
        visitor.visit_enum(variant.into_deserializer())
    }
}

//! The text of a table's cell, read as whatever type asks for it.

use serde::de::{Deserializer, IntoDeserializer, Visitor};
use serde_json::Value;

use super::header::same_name;
use super::json;
use super::tracked::Tracked;
use crate::support::Problem;
use crate::support::text::excerpt;

pub(super) struct Cell<'a> {
    pub(super) text: &'a str,
    /// A type that takes anything, as `Value` does, gets the cell's JSON if it holds any.
    pub(super) prefers_json: bool,
}

/// The truth of a word, as people and spreadsheets write it.
pub(super) fn truth(text: &str) -> Option<bool> {
    match &*text.trim().to_lowercase() {
        "true" | "yes" | "y" | "1" => Some(true),
        "false" | "no" | "n" | "0" => Some(false),
        _ => None,
    }
}

impl Cell<'_> {
    fn is_not(&self, wanted: &str) -> Problem {
        match self.text.trim() {
            "" => Problem::new(format!("the cell is blank, but must be {wanted}")),
            text => Problem::new(format!("{:?} is not {wanted}", excerpt(text, 40))),
        }
    }

    fn float(&self) -> Result<f64, Problem> {
        let text = self.text.trim();
        if let Some((whole, fraction)) = text.split_once(',')
            && fraction.len() == 3
            && whole.parse::<i16>().is_ok_and(|whole| whole != 0 && whole.unsigned_abs() < 1000)
        {
            let hint = format!("write {whole}{fraction} or {whole}.{fraction}");
            return Err(Problem::new(format!("{text:?} can be read as two numbers")).hint(hint));
        }
        let number = text.replacen(',', ".", 1).parse::<f64>().ok();
        let refusal =
            || self.is_not("a number").hint("write it as 1234.5, with no unit or grouping");
        number.filter(|number| number.is_finite()).ok_or_else(refusal)
    }

    fn integer<'de, V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        let text = self.text.trim();
        // `3.0` is three, but `3.000` is three thousand in much of the world.
        let zeros = [".0", ".00", ",0", ",00"];
        let text = zeros.iter().find_map(|zeros| text.strip_suffix(zeros)).unwrap_or(text);
        match (text.parse(), text.parse()) {
            (Ok(unsigned), _) => visitor.visit_u64(unsigned),
            (_, Ok(signed)) => visitor.visit_i64(signed),
            _ => Err(self.is_not("a whole number")),
        }
    }

    fn json(&self) -> Result<Value, Problem> {
        if self.text.trim().is_empty() {
            return Err(self.is_not("JSON"));
        }
        json::parse_embedded(self.text)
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

/// The one of `names` that `written` stands for, or else `written` itself.
pub(super) fn spelt_as<'a>(written: &'a str, names: &[&'a str]) -> &'a str {
    if names.contains(&written) {
        return written;
    }
    let mut alike = names.iter().filter(|name| same_name(name, written));
    match (alike.next(), alike.next()) {
        (Some(name), None) => name,
        _ => written,
    }
}

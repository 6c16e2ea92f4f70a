//! JSON read strictly: of bounded depth, and with no key written twice.

use std::fmt;

use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde_json::map::Entry;
use serde_json::{Map, Value};

use super::limits;
use crate::support::Problem;
use crate::support::text::excerpt;

/// Parses `text`, which starts on `line` of its file.
pub(super) fn parse_at(text: &str, line: u64) -> Result<Value, Problem> {
    strictly(text).map_err(|error| syntax_error(&error, text, line))
}

/// Parses the JSON in a cell or a string, whose lines are not the file's.
pub(super) fn parse_embedded(text: &str) -> Result<Value, Problem> {
    strictly(text).map_err(|error| describe(&error, text))
}

fn strictly(text: &str) -> serde_json::Result<Value> {
    let mut parser = serde_json::Deserializer::from_str(text);
    let value = Strict { depth: 0 }.deserialize(&mut parser)?;
    parser.end().map(|()| value)
}

/// `error`, met in `text`, which starts on `line` of its file.
pub(super) fn syntax_error(error: &serde_json::Error, text: &str, line: u64) -> Problem {
    describe(error, text).at(line + error.line().saturating_sub(1) as u64)
}

fn describe(error: &serde_json::Error, text: &str) -> Problem {
    let message = error.to_string();
    let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
    if error.is_data() {
        return Problem::new(cause);
    }
    if error.is_eof() {
        return Problem::new("invalid JSON: it ends before every quote and bracket is closed");
    }
    let line = text.lines().nth(error.line().saturating_sub(1)).unwrap_or_default();
    let column = line.char_indices().take_while(|(at, _)| *at < error.column()).count();
    let near: String = line.chars().skip(column.saturating_sub(20)).take(40).collect();
    let problem = Problem::new(format!("invalid JSON: {cause}, near `{}`", near.trim()));
    match line.chars().nth(column.saturating_sub(1)) {
        Some('\'' | '“' | '”' | '„' | '‘' | '’') => {
            problem.hint("JSON takes only straight double quotes")
        }
        Some('/' | '#') => problem.hint("JSON has no comments; a YAML file may have them"),
        _ => problem,
    }
}

/// What sort of value this is, as a message names it.
pub(super) fn kind(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "a boolean",
        Value::Number(_) => "a number",
        Value::String(_) => "text",
        Value::Array(_) => "a list",
        Value::Object(_) => "an object",
    }
}

/// Whether this is null, or text that is only white space.
pub(super) fn is_blank(value: &Value) -> bool {
    value.is_null() || value.as_str().is_some_and(|text| text.trim().is_empty())
}

/// Keeping either of the two values would be a guess.
pub(super) fn duplicate_key(key: &str) -> Problem {
    Problem::new(format!("the key `{}` is written twice", excerpt(key, 60)))
}

#[derive(Clone, Copy)]
struct Strict {
    depth: usize,
}

impl Strict {
    fn deeper<E: de::Error>(self) -> Result<Self, E> {
        if self.depth == limits::MAX_DEPTH {
            return Err(E::custom(limits::too_deep()));
        }
        Ok(Self { depth: self.depth + 1 })
    }
}

impl<'de> DeserializeSeed<'de> for Strict {
    type Value = Value;

    fn deserialize<D: de::Deserializer<'de>>(self, parser: D) -> Result<Value, D::Error> {
        parser.deserialize_any(self)
    }
}

macro_rules! scalars {
    ($($visit:ident($type:ty)),*) => {$(
        fn $visit<E>(self, value: $type) -> Result<Value, E> {
            Ok(value.into())
        }
    )*};
}

impl<'de> Visitor<'de> for Strict {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    scalars!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Value, A::Error> {
        let inner = self.deeper()?;
        std::iter::from_fn(|| list.next_element_seed(inner).transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Value, A::Error> {
        let inner = self.deeper()?;
        let mut object = Map::new();
        while let Some(key) = fields.next_key::<String>()? {
            // How numbers arrive if any crate of the user's turns on `arbitrary_precision`.
            if key == "$serde_json::private::Number" && object.is_empty() {
                let digits: String = fields.next_value()?;
                return digits.parse().map(Value::Number).map_err(de::Error::custom);
            }
            match object.entry(key) {
                Entry::Vacant(slot) => slot.insert(fields.next_value_seed(inner)?),
                Entry::Occupied(slot) => return Err(de::Error::custom(duplicate_key(slot.key()))),
            };
        }
        Ok(Value::Object(object))
    }
}

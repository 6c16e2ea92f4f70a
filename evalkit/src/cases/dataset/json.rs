//! JSON read strictly: of bounded depth, and with no key written twice.

use std::cell::Cell;
use std::fmt;

use evalkit_providers::long_integer;
use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde_json::map::Entry;
use serde_json::{Map, Value};

use super::limits;
use crate::support::Problem;
use crate::support::text::excerpt;

/// Parses `text`, which starts on `line` of its file.
pub(super) fn parse_at(text: &str, line: u64) -> Result<Value, Problem> {
    strictly(text).map_err(|(problem, lines_down)| problem.at(line + lines_down))
}

/// Parses the JSON in a cell or a string, whose lines are not the file's.
pub(super) fn parse_embedded(text: &str) -> Result<Value, Problem> {
    strictly(text).map_err(|(problem, _)| problem)
}

/// An error comes with how many lines into `text` it is.
fn strictly(text: &str) -> Result<Value, (Problem, u64)> {
    let (values, refusal) = (Cell::new(0), Cell::new(None));
    let text = &*long_integer::wrap(text);
    let mut parser = serde_json::Deserializer::from_str(text);
    let value = Strict { depth: 0, values: &values, refusal: &refusal }.deserialize(&mut parser);
    let mut value = value.and_then(|value| parser.end().map(|()| value)).map_err(|error| {
        let problem = refusal.take().unwrap_or_else(|| describe(&error, text));
        (problem, error.line().saturating_sub(1) as u64)
    })?;
    long_integer::round_bounds(&mut value);
    Ok(value)
}

/// `error`, met in `text`, which starts on `line` of its file.
pub(super) fn syntax_error(error: &serde_json::Error, text: &str, line: u64) -> Problem {
    describe(error, text).at(line + error.line().saturating_sub(1) as u64)
}

fn describe(error: &serde_json::Error, text: &str) -> Problem {
    // The parser counts lines from the start of `text`, which would mislead beside the file's line.
    let (message, position) =
        (error.to_string(), format!(" at line {} column {}", error.line(), error.column()));
    let cause = message.trim_end_matches(&position);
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
        Value::Object(_) if long_integer::digits(value).is_some() => "a number",
        Value::Object(_) => "an object",
    }
}

/// A field of a row, unless it is blank.
pub(super) fn filled<'a>(row: &'a Map<String, Value>, name: &str) -> Option<&'a Value> {
    // A row has a few fields and is asked for many, so comparing beats hashing each name.
    let value = match row.len() {
        ..=8 => row.iter().find(|(key, _)| *key == name).map(|(_, value)| value),
        _ => row.get(name),
    };
    value.filter(|value| !is_blank(value))
}

/// Whether this is null, or text that is only white space.
pub(super) fn is_blank(value: &Value) -> bool {
    value.is_null() || value.as_str().is_some_and(|text| text.trim().is_empty())
}

/// The error for a key that is written twice. It is refused because keeping either value would be a
/// guess.
pub(super) fn duplicate_key(key: &str) -> Problem {
    Problem::new(format!("the key `{}` is written twice", excerpt(key, 60)))
}

#[derive(Clone, Copy)]
struct Strict<'a> {
    depth: usize,
    /// How many have been read.
    values: &'a Cell<usize>,
    /// Why well-formed JSON was refused. The parser's own error can carry only words.
    refusal: &'a Cell<Option<Problem>>,
}

impl Strict<'_> {
    fn refuse<T, E: de::Error>(self, problem: Problem) -> Result<T, E> {
        self.refusal.set(Some(problem));
        Err(E::custom("refused"))
    }

    fn deeper<E: de::Error>(self) -> Result<Self, E> {
        if self.depth == limits::MAX_DEPTH {
            return self.refuse(limits::too_deep());
        }
        Ok(Self { depth: self.depth + 1, ..self })
    }
}

impl<'de> DeserializeSeed<'de> for Strict<'_> {
    type Value = Value;

    fn deserialize<D: de::Deserializer<'de>>(self, parser: D) -> Result<Value, D::Error> {
        if self.values.replace(self.values.get() + 1) == limits::MAX_VALUES {
            return self.refuse(limits::too_many_values());
        }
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

impl<'de> Visitor<'de> for Strict<'_> {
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
                Entry::Occupied(slot) => return self.refuse(duplicate_key(slot.key())),
            };
        }
        Ok(Value::Object(object))
    }
}

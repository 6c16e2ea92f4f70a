//! Fields of JSON that writers name and type in several ways.

use std::borrow::Cow;

use serde_json::Value;

use crate::long_integer;

/// Messages and their parts have few keys, which are compared faster than one is hashed.
fn field<'a>(object: &'a Value, key: &str) -> Option<&'a Value> {
    let fields = object.as_object()?;
    if fields.len() > 8 {
        return fields.get(key);
    }
    fields.iter().find(|(name, _)| name.len() == key.len() && *name == key).map(|(_, value)| value)
}

/// The first of `keys` that `object` has, and that is not null.
pub fn first<'a>(object: &'a Value, keys: &[&str]) -> Option<&'a Value> {
    keys.iter().find_map(|key| field(object, key).filter(|value| !value.is_null()))
}

/// The first of `keys` that holds text or a number, as text; empty if none does.
pub fn word(object: &Value, keys: &[&str]) -> String {
    let mut words = keys.iter().filter_map(|key| scalar_text(field(object, key)?));
    words.find(|word| !word.trim().is_empty()).unwrap_or_default().into_owned()
}

/// A string, number or boolean as text.
pub fn scalar_text(value: &Value) -> Option<Cow<'_, str>> {
    match value {
        Value::String(text) => Some(text.into()),
        Value::Bool(_) | Value::Number(_) => Some(value.to_string().into()),
        _ => long_integer::digits(value).map(Cow::from),
    }
}

/// Whether a flag, or the message in its place, is set.
pub fn is_raised(flag: &Value) -> bool {
    match flag {
        Value::Null => false,
        Value::Bool(set) => *set,
        Value::Number(count) => count.as_f64() != Some(0.0),
        Value::String(text) => !text.trim().is_empty() && !text.eq_ignore_ascii_case("false"),
        Value::Array(items) => !items.is_empty(),
        Value::Object(fields) => !fields.is_empty(),
    }
}

//! The attributes of a span, an event or a resource, as plain JSON.

use std::borrow::Cow;

use evalkit_providers::long_integer;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::keys::{self, Keys};
use crate::production::import::values::is_scalar;

#[derive(Deserialize)]
struct KeyValue<'a> {
    #[serde(borrow)]
    key: Cow<'a, str>,
    value: Option<Plain>,
}

/// An attribute's value, as plain JSON.
#[derive(Deserialize)]
#[serde(from = "AnyValue")]
struct Plain(Value);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AnyValue {
    #[serde(alias = "string_value", alias = "bytesValue", alias = "bytes_value")]
    string_value: Option<String>,
    #[serde(alias = "int_value", alias = "doubleValue", alias = "double_value")]
    int_value: Option<Value>,
    #[serde(alias = "bool_value")]
    bool_value: Option<bool>,
    #[serde(alias = "array_value")]
    array_value: Option<List<Option<Plain>>>,
    #[serde(alias = "kvlist_value")]
    kvlist_value: Option<List<Field>>,
}

#[derive(Deserialize)]
struct List<T> {
    values: Option<Vec<T>>,
}

#[derive(Deserialize)]
struct Field {
    key: String,
    value: Option<Plain>,
}

fn plain(value: Option<Plain>) -> Value {
    value.map_or(Value::Null, |value| value.0)
}

impl From<AnyValue> for Plain {
    fn from(any: AnyValue) -> Self {
        Self(if let Some(text) = any.string_value {
            text.into()
        } else if let Some(number) = any.int_value {
            let quoted = number.as_str().filter(|digits| digits.parse::<f64>().is_ok());
            quoted.and_then(|digits| long_integer::parse(digits).ok()).unwrap_or(number)
        } else if let Some(list) = any.array_value {
            list.values.unwrap_or_default().into_iter().map(plain).collect()
        } else if let Some(list) = any.kvlist_value {
            let fields = list.values.unwrap_or_default().into_iter();
            fields.map(|field| (field.key, plain(field.value))).collect()
        } else {
            any.bool_value.into()
        })
    }
}

/// A span's attributes. There are few, so a list is searched faster than a map is built.
#[derive(Default, Deserialize)]
#[serde(from = "Option<Vec<KeyValue<'a>>>")]
pub(super) struct Attributes<'a>(#[serde(borrow)] pub(super) Vec<(Cow<'a, str>, Value)>);

impl<'a> From<Option<Vec<KeyValue<'a>>>> for Attributes<'a> {
    fn from(pairs: Option<Vec<KeyValue<'a>>>) -> Self {
        Self(pairs.into_iter().flatten().map(|pair| (pair.key, plain(pair.value))).collect())
    }
}

impl Attributes<'_> {
    /// The value of the first of `keys` that is set.
    pub(super) fn get(&self, keys: &[&str]) -> Option<&Value> {
        for key in keys {
            for (it, value) in &self.0 {
                if it.len() == key.len() && it == key && !value.is_null() {
                    return Some(value);
                }
            }
        }
        None
    }

    /// The first value that is not empty, under any library's keys for one thing.
    pub(super) fn find(&self, keys: fn(&Keys) -> &'static [&'static str]) -> Option<&Value> {
        keys::ALL
            .iter()
            .flat_map(keys)
            .find_map(|key| self.get(&[key]).filter(|value| **value != ""))
    }

    pub(super) fn text(&self, keys: &[&str]) -> Option<&str> {
        keys.iter().find_map(|key| self.get(&[key])?.as_str().filter(|text| !text.is_empty()))
    }

    pub(super) fn scalars(&self, wanted: impl Fn(&str) -> bool) -> Map<String, Value> {
        let scalars = self.0.iter().filter(|(key, value)| is_scalar(value) && wanted(key));
        scalars.map(|(key, value)| (key.to_string(), value.clone())).collect()
    }
}

//! A secret that is all digits, where JSON holds it as a number.
//!
//! It is stored as the text `[hidden:NAME.number]`, with any minus sign before it and any `.0`
//! after it. It is a number again in a replay.

use evalkit_providers::long_integer;
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use super::known;
use super::marker::{self, Form, first_marker};

/// Puts a marker in place of each number in `json` that is a secret.
pub(super) fn hide(json: &mut Value) {
    for_each_scalar(json, &|scalar| {
        if let Some(hidden) = hidden_form(scalar) {
            *scalar = hidden.into();
        }
    });
}

/// Gives each secret number in `json`, hidden or not, the value that `lookup` has for its marker.
pub(super) fn fill(json: &mut Value, lookup: &dyn Fn(&str) -> Option<String>) {
    for_each_scalar(json, &|scalar| {
        let Some(hidden) = hidden_form(scalar) else { return };
        let filled = marker::fill(&hidden, lookup);
        if filled != hidden {
            let number = long_integer::parse(&filled).ok().filter(|value| text_of(value).is_some());
            *scalar = number.unwrap_or_else(|| filled.into());
        }
    });
}

/// The text that is stored for a number that is a secret, or for one that is hidden already.
pub(super) fn hidden_form(scalar: &Value) -> Option<String> {
    if let Value::String(text) = scalar {
        return is_hidden(text).then(|| text.clone());
    }
    let text = text_of(scalar)?;
    let digits = without_sign_and_point(&text);
    Some(text.replace(digits, &Form::Number.mark(&known::marker_of(digits)?)))
}

/// A number of any length as JSON writes it. `None` for any other value.
pub(super) fn text_of(value: &Value) -> Option<String> {
    match value {
        Value::Number(number) => Some(number.to_string()),
        _ => long_integer::digits(value).map(str::to_owned),
    }
}

/// Deserializes stored settings. One that was a secret number, as a seed can be, counts as not set
/// if this run lacks the secret. Its marker is no number, and would make the whole line unreadable.
pub(crate) fn without_hidden_numbers<'de, D: Deserializer<'de>, T: DeserializeOwned>(
    deserializer: D,
) -> Result<T, D::Error> {
    let mut settings = Map::deserialize(deserializer)?;
    settings.retain(|_, setting| !setting.as_str().is_some_and(is_hidden));
    serde_json::from_value(settings.into()).map_err(Error::custom)
}

fn is_hidden(text: &str) -> bool {
    first_marker(text).is_some_and(|marker| {
        marker == without_sign_and_point(text) && Form::Number.unmark(marker).is_some()
    })
}

fn without_sign_and_point(number: &str) -> &str {
    let unsigned = number.strip_prefix('-').unwrap_or(number);
    unsigned.strip_suffix(".0").unwrap_or(unsigned)
}

fn for_each_scalar(json: &mut Value, edit: &dyn Fn(&mut Value)) {
    match json {
        long if long_integer::digits(long).is_some() => edit(long),
        Value::Array(items) => items.iter_mut().for_each(|item| for_each_scalar(item, edit)),
        Value::Object(fields) => fields.values_mut().for_each(|field| for_each_scalar(field, edit)),
        scalar => edit(scalar),
    }
}

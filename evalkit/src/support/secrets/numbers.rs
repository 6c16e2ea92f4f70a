//! A secret that is all digits, where JSON holds it as a number.
//!
//! It is stored as the text `[hidden:NAME.number]`, with any minus sign before it and any `.0`
//! after it. It is a number again in a replay.

use evalkit_providers::{Settings, long_integer};
use serde::{Deserialize, Serialize};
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
            let number = long_integer::parse(&filled).ok().filter(long_integer::is_number);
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

/// A request's settings in a run or a recording, where the seed may be a hidden number. Its marker
/// does not fit [`Settings`], so it is kept beside them, and written back when the file is rewritten.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Map<String, Value>")]
pub(crate) struct StoredSettings {
    #[serde(flatten)]
    known: Settings,
    #[serde(flatten)]
    hidden: Map<String, Value>,
}

impl From<Settings> for StoredSettings {
    fn from(known: Settings) -> Self {
        Self { known, hidden: Map::new() }
    }
}

impl TryFrom<Map<String, Value>> for StoredSettings {
    type Error = serde_json::Error;

    fn try_from(all: Map<String, Value>) -> Result<Self, Self::Error> {
        let (hidden, known): (_, Map<_, _>) =
            all.into_iter().partition(|(_, setting)| setting.as_str().is_some_and(is_hidden));
        Ok(Self { known: serde_json::from_value(known.into())?, hidden })
    }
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

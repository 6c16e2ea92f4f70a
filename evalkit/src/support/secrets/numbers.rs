//! A secret that is all digits, where JSON holds it as a number.
//!
//! It is stored as the text `[hidden:NAME.number]`, and is a number again in a replay.

use serde_json::Value;

use super::known;
use super::marker::{Form, value_of};

/// Puts a marker in place of each number in `json` that is a secret.
pub(super) fn hide(json: &mut Value) {
    for_each_scalar(json, &|scalar| {
        if let Some(marker) = marker_of(scalar) {
            *scalar = marker.into();
        }
    });
}

/// Gives each secret number in `json`, hidden or not, the value that `lookup` has for its marker.
pub(super) fn fill(json: &mut Value, lookup: &dyn Fn(&str) -> Option<String>) {
    for_each_scalar(json, &|scalar| {
        if let Some(value) = marker_of(scalar).and_then(|marker| value_of(&marker, lookup)) {
            *scalar = value.parse().map_or(value.into(), Value::Number);
        }
    });
}

/// The marker of a number that is a secret, or of one that is hidden already.
pub(super) fn marker_of(scalar: &Value) -> Option<String> {
    match scalar {
        Value::Number(number) => Some(Form::Number.mark(&known::marker_of(&number.to_string())?)),
        Value::String(text) => Form::Number.unmark(text).map(|_| text.clone()),
        _ => None,
    }
}

fn for_each_scalar(json: &mut Value, edit: &dyn Fn(&mut Value)) {
    match json {
        Value::Array(items) => items.iter_mut().for_each(|item| for_each_scalar(item, edit)),
        Value::Object(fields) => {
            // A seed such as 12345678 may equal a secret by chance, and must read back as a number.
            for (_, field) in fields.iter_mut().filter(|(name, _)| *name != "seed") {
                for_each_scalar(field, edit);
            }
        }
        scalar => edit(scalar),
    }
}

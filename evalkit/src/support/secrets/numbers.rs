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

/// The same for the field `name` of a stored line, apart from the seed in a request's settings.
/// That must read back as a number, even if it equals a secret, or the line could not be loaded.
pub(super) fn hide_in_field(name: &str, json: &mut Value) {
    let leads_to_the_seed = matches!(name, "calls" | "request" | "settings");
    match json {
        Value::Array(items) if leads_to_the_seed => {
            items.iter_mut().for_each(|item| hide_in_field(name, item));
        }
        Value::Object(fields) if leads_to_the_seed => {
            for (inner_name, field) in fields {
                if !(name == "settings" && inner_name == "seed") {
                    hide_in_field(inner_name, field);
                }
            }
        }
        _ => hide(json),
    }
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
        Value::Object(fields) => fields.values_mut().for_each(|field| for_each_scalar(field, edit)),
        scalar => edit(scalar),
    }
}

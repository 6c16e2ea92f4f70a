//! Edits the texts inside JSON, some of which are JSON themselves.

use std::borrow::Cow;

use serde::de::IgnoredAny;
use serde_json::Value;

/// Whether `text` is a JSON object or list.
pub(crate) fn is_json(text: &str) -> bool {
    text.starts_with(['{', '[']) && serde_json::from_str::<IgnoredAny>(text).is_ok()
}

/// `text` as it is written between the quotes of a JSON string.
pub(crate) fn escaped(text: &str) -> String {
    let quoted = Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

/// The same with only ASCII in it, as Python writes it.
pub(crate) fn escaped_to_ascii(text: &str) -> String {
    let mut ascii = String::new();
    for unit in escaped(text).encode_utf16() {
        match u8::try_from(unit).ok().filter(u8::is_ascii) {
            Some(byte) => ascii.push(byte.into()),
            None => ascii += &format!("\\u{unit:04x}"),
        }
    }
    ascii
}

/// Edits every string in `value`, the keys of its objects too.
pub(crate) fn edit_texts(value: &mut Value, edit: &dyn Fn(&str) -> Cow<'_, str>) {
    match value {
        Value::String(text) => {
            if let Cow::Owned(edited) = edit(text) {
                *text = edited;
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| edit_texts(item, edit)),
        Value::Object(fields) => {
            for (key, mut field) in std::mem::take(fields) {
                edit_texts(&mut field, edit);
                // Two keys may be alike once they are edited. The later one cannot stay as it was,
                // since it may hold a secret, so it is marked in order that no field is lost.
                let mut key = edit(&key).into_owned();
                while fields.contains_key(&key) {
                    key += " (again)";
                }
                fields.insert(key, field);
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn no_field_is_lost_when_two_keys_become_alike() {
        let mut sizes = json!({"/old/a": 1, "/new/a": 2, "/old/b": 3});
        edit_texts(&mut sizes, &|text| text.replace("/old", "/new").into());
        assert_eq!(sizes, json!({"/new/a": 1, "/new/a (again)": 2, "/new/b": 3}));
    }
}

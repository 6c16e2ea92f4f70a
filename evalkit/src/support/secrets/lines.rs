//! Redacts a line of a run or of a recording, and puts its secrets back.

use std::borrow::Cow;

use serde_json::Value;

use super::known::{self, notice_new_variables, redact, restore};
use super::marker::OPENING;
use super::numbers;
use crate::support::json_text::edit_texts;

/// The fields by which a stored line is found again. Redacting one would lose the line.
const IDENTIFIERS: [&str; 11] = [
    "type", "id", "name", "target", "test", "row", "model", "models", "asked", "variant",
    "variants",
];

/// `line`, which is a JSON object, with a marker in place of each secret.
pub(crate) fn redact_line(line: Vec<u8>) -> Vec<u8> {
    notice_new_variables();
    if !known::is_in(&line) {
        return line;
    }
    let Ok(Value::Object(mut fields)) = serde_json::from_slice(&line) else {
        return redact(&String::from_utf8_lossy(&line)).into_owned().into_bytes();
    };
    drop(line);
    let contents = fields.iter_mut().filter(|(name, _)| !IDENTIFIERS.contains(&name.as_str()));
    contents.for_each(|(_, value)| redact_json(value));
    Value::Object(fields).to_string().into_bytes()
}

pub(super) fn redact_json(json: &mut Value) {
    numbers::hide(json);
    edit_texts(json, &redact);
}

/// `line` with this run's value in place of the marker of each variable that is set.
pub(crate) fn restore_line(line: &[u8]) -> Cow<'_, [u8]> {
    let Some(text) = str::from_utf8(line).ok().filter(|text| text.contains(OPENING)) else {
        return Cow::Borrowed(line);
    };
    notice_new_variables();
    // Whoever reads a damaged line reports it.
    let Ok(mut json) = serde_json::from_str(text) else { return Cow::Borrowed(line) };
    numbers::fill(&mut json, &known::variable);
    edit_texts(&mut json, &restore);
    Cow::Owned(json.to_string().into_bytes())
}

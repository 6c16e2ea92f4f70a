//! Says in a few words how a JSON value changed.

use serde_json::Value;

use super::secrets::redact;
use super::text::excerpt;

/// How much of a changed text is shown, and how much of that comes before the first difference.
const SHOWN: usize = 70;
const LEAD_IN: usize = 25;

/// The first place, at or below `path`, where the two differ.
pub(crate) fn first_difference(path: &str, then: &Value, now: &Value) -> Option<String> {
    match (then, now) {
        _ if then == now => None,
        (Value::Object(before), Value::Object(after)) => {
            before.keys().chain(after.keys()).find_map(|key| {
                let path = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
                first_difference(&path, &then[key], &now[key])
            })
        }
        _ => Some(changed(&format!("`{path}`"), then, now)),
    }
}

/// `WHAT was A, and is now B`, cut to the part that differs.
pub(crate) fn changed(what: &str, then: &Value, now: &Value) -> String {
    let show = |value: &Value| if value.is_null() { "not set".into() } else { value.to_string() };
    let (then, now) = (redact(&show(then)).into_owned(), redact(&show(now)).into_owned());
    let same = then.chars().zip(now.chars()).take_while(|(a, b)| a == b).count();
    let around_difference = |text: &str| {
        let skipped = if same + LEAD_IN > SHOWN { same - LEAD_IN } else { 0 };
        let shown = excerpt(&String::from_iter(text.chars().skip(skipped)), SHOWN);
        // A text keeps both its quotes, so that the reader sees where each side starts and ends.
        let quote = if text.starts_with('"') { "\"" } else { "" };
        let start = if skipped > 0 { format!("{quote}…") } else { String::new() };
        let end = if text.chars().count() > skipped + SHOWN { quote } else { "" };
        format!("{start}{shown}{end}")
    };
    format!("{what} was {}, and is now {}", around_difference(&then), around_difference(&now))
}

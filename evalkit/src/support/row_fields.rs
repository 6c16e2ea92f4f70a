//! The fields of a row as they were written, for code that only looks through their values.

use serde_json::Value;

pub(crate) const TURNS: &str = "turns";

/// Whether a field of this name says what is right, and so is never shown to the agent.
pub(crate) fn is_expectation(name: &str) -> bool {
    name.starts_with("expected")
}

/// Calls `visit` with each field of `row`. In place of `turns`, it gets the fields of each turn.
pub(crate) fn for_each(row: &Value, visit: &mut dyn FnMut(&str, &Value)) {
    for (name, value) in row.as_object().into_iter().flatten() {
        // A table holds the list as JSON text.
        let cell = value.as_str().filter(|_| name == TURNS);
        let parsed: Option<Value> = cell.and_then(|cell| serde_json::from_str(cell).ok());
        match parsed.as_ref().unwrap_or(value) {
            Value::Array(turns) if name == TURNS && turns.iter().all(Value::is_object) => {
                turns.iter().for_each(|turn| for_each(turn, visit));
            }
            _ => visit(name, value),
        }
    }
}

/// The values of the fields whose name `is_wanted`, in the row and in its turns.
pub(crate) fn values(row: &Value, is_wanted: impl Fn(&str) -> bool) -> Vec<Value> {
    let mut values = Vec::new();
    for_each(row, &mut |name, value| values.extend(is_wanted(name).then(|| value.clone())));
    values
}

/// Whether one of `slices` is the field `name`, or a field inside it such as `name.tier`.
pub(crate) fn is_sliced(name: &str, slices: &[String]) -> bool {
    slices.iter().any(|slice| slice.trim().split('.').next() == Some(name))
}

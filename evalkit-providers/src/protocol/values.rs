//! Lenient readers of JSON values, for servers and clients that leave fields out.

use serde_json::Value;

pub(super) fn str_of(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(super) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The objects in a list, which can be indexed for writing without a panic.
pub(super) fn objects_mut(list: Option<&mut Value>) -> impl Iterator<Item = &mut Value> {
    list.and_then(Value::as_array_mut).into_iter().flatten().filter(|item| item.is_object())
}

/// A count of tokens, which some gateways write as `12.0`.
pub(super) fn count(value: &Value) -> u64 {
    value.as_u64().or_else(|| value.as_f64().map(|count| count as u64)).unwrap_or(0)
}

//! What a trial keeps of its row, so that a comparison can say which rows were edited.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64_with_seed as hash_bytes;

use crate::support::row_fields::{self, is_expectation};

/// Stored runs hold these, so the way of hashing must not change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct RowHashes {
    /// Of the `expected*` fields.
    pub(crate) expected: u32,
    /// Of the other fields, except the prompt, which the trace holds.
    pub(crate) other: u32,
}

impl RowHashes {
    /// The hashes of the fields are added up, so moving a column or a key is no edit.
    pub(crate) fn of(row: &Value) -> Self {
        let mut hashes = Self { expected: 0, other: 0 };
        // A name comes once in each turn, and exchanging two turns' values is an edit.
        let mut times_seen = HashMap::<u64, u64>::new();
        row_fields::for_each(row, &mut |name, value| {
            let sum = match name {
                "prompt" => return,
                _ if is_expectation(name) => &mut hashes.expected,
                _ => &mut hashes.other,
            };
            let name = hash_bytes(name.as_bytes(), 0);
            let times = times_seen.entry(name).or_default();
            *times += 1;
            *sum = sum.wrapping_add(hash_value(value, name ^ *times) as u32);
        });
        hashes
    }
}

/// Every trial pays for this, so it neither copies the value nor writes it out as JSON.
fn hash_value(value: &Value, seed: u64) -> u64 {
    let of_kind = |kind: &str| hash_bytes(kind.as_bytes(), seed);
    match value {
        Value::String(text) => hash_bytes(text.as_bytes(), of_kind("text")),
        Value::Array(items) => {
            items.iter().fold(of_kind("list"), |hash, item| hash_value(item, hash))
        }
        Value::Object(fields) => {
            let of_fields = fields
                .iter()
                .map(|(key, field)| hash_value(field, hash_bytes(key.as_bytes(), seed)));
            of_fields.fold(of_kind("object"), u64::wrapping_add)
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => of_kind(&value.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn any_edit_changes_its_own_hash_and_a_new_order_of_keys_changes_none() {
        let row = |expected: Value| RowHashes::of(&json!({"tier": 1, "expected": expected}));
        let original = row(json!([{"a": 1, "b": "2"}, []]));
        assert_eq!(
            original,
            RowHashes::of(&json!({"expected": [{"b": "2", "a": 1}, []], "tier": 1}))
        );
        for edited in [
            json!([{"a": "2", "b": 1}, []]),
            json!([{"a": 1, "b": 2}, []]),
            json!([[], {"a": 1, "b": "2"}]),
            json!([{"a": 1, "b": "2"}, {}]),
            json!([{"a": 1, "b": "2"}]),
        ] {
            assert_ne!(row(edited.clone()).expected, original.expected, "{edited}");
            assert_eq!(row(edited).other, original.other);
        }
        let turns = |first, second| {
            RowHashes::of(&json!({"turns": [{"expected": first}, {"expected": second}]}))
        };
        assert_ne!(turns(1, 2).expected, turns(2, 1).expected);
    }
}

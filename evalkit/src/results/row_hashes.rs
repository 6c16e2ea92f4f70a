//! What a trial keeps of its row, so that a comparison can say which rows were edited.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::support::row_fields::{self, is_expectation};
use crate::support::stable_hash;

/// Stored runs hold these, so the text that is hashed must not change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct RowHashes {
    /// Of the `expected*` fields.
    pub(crate) expected: u32,
    /// Of the other fields, except the prompt, which the trace holds.
    pub(crate) other: u32,
}

impl RowHashes {
    pub(crate) fn of(row: &Value) -> Self {
        let mut fields = Vec::new();
        row_fields::for_each(row, &mut |name, value| {
            let mut value = value.clone();
            value.sort_all_objects();
            fields.push((name.to_owned(), value.to_string()));
        });
        // Moving a column is no edit. The sort is stable, so turns keep their order.
        fields.sort_by(|a, b| a.0.cmp(&b.0));
        let hash = |is_wanted: fn(&str) -> bool| {
            let wanted = fields.iter().filter(|(name, _)| is_wanted(name));
            let parts = wanted.flat_map(|(name, value)| [name.as_str(), value.as_str()]);
            stable_hash(&Vec::from_iter(parts)) as u32
        };
        Self {
            expected: hash(is_expectation),
            other: hash(|name| !is_expectation(name) && name != "prompt"),
        }
    }
}

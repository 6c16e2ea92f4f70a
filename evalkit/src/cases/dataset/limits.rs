//! How large and how deep a row may be.

use serde_json::Value;

use crate::support::Problem;

/// The size of a row, in bytes of UTF-8: more than the largest context window holds.
pub(super) const MAX_ROW: usize = 16 << 20;

/// How many values a row may hold. One takes as little as two bytes of a file, but up to a few
/// hundred of memory.
pub(super) const MAX_VALUES: usize = 100_000;

/// How many keys and values may be written in a YAML file, which is held whole.
pub(super) const MAX_YAML_NODES: usize = 3_000_000;

/// How deep lists and objects may nest in a row.
pub(super) const MAX_DEPTH: usize = 100;

/// The size of all the rows of a YAML file, with every alias expanded.
pub(super) const MAX_EXPANDED: usize = 512 << 20;

/// How many tools a file or a row may list.
pub(super) const MAX_TOOLS: usize = 10_000;

/// The length of an id, in characters.
pub(super) const MAX_ID: usize = 500;

pub(super) fn row_too_large() -> Problem {
    Problem::new(format!("the row is over the limit of {} MiB", MAX_ROW >> 20))
}

/// The values of a row. Text that opens as JSON, such as a cell or a call's arguments, may be parsed
/// later, so it counts as the most values that it could hold.
pub(super) fn count_values(value: &Value) -> usize {
    1 + match value {
        Value::Array(items) => items.iter().map(count_values).sum(),
        Value::Object(fields) => fields.values().map(count_values).sum(),
        Value::String(text) if text.trim_start().starts_with(['{', '[']) => {
            text.bytes().filter(|byte| matches!(byte, b'{' | b'[' | b',')).count()
        }
        _ => 0,
    }
}

pub(super) fn too_many_values() -> Problem {
    Problem::new(format!("the row is over the limit of {MAX_VALUES} values"))
}

pub(super) fn too_deep() -> Problem {
    Problem::new(format!("the nesting is over the limit of {MAX_DEPTH} levels"))
}

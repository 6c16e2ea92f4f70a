//! How large and how deep a row may be.

use super::Problem;

/// The size of a row, in bytes of UTF-8: more than the largest context window holds.
pub(super) const MAX_ROW: usize = 16 << 20;

/// How deep lists and objects may nest in a row.
pub(super) const MAX_DEPTH: usize = 100;

/// The length of an id, in characters.
pub(super) const MAX_ID: usize = 500;

pub(super) fn row_too_large() -> Problem {
    Problem::new(format!("the row is over the limit of {} MiB", MAX_ROW >> 20))
}

pub(super) fn too_deep() -> Problem {
    Problem::new(format!("the nesting is over the limit of {MAX_DEPTH} levels"))
}

//! Plumbing that knows nothing of evaluations.

pub(crate) mod children;
pub(crate) mod clock;
mod declared_fields;
pub(crate) mod difference;
pub(crate) mod direction;
pub(crate) mod env;
pub(crate) mod error;
pub(crate) mod files;
pub(crate) mod front_end;
pub(crate) mod json_text;
pub(crate) mod notices;
pub(crate) mod open_files;
pub(crate) mod own_files;
pub(crate) mod owner;
pub(crate) mod pattern;
mod problem;
pub(crate) mod quoting;
pub(crate) mod row_fields;
pub(crate) mod secrets;
pub(crate) mod text;
pub(crate) mod text_file;
pub(crate) mod time;
pub(crate) mod type_schema;
pub(crate) mod unwind;
pub(crate) mod url_text;
pub(crate) mod workspace;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub(crate) use declared_fields::declared_fields;
pub use problem::Problem;
pub(crate) use problem::{Cause, public_error};

/// Locks through poison: a panic in one trial must not take the others with it.
pub(crate) fn lock<T: ?Sized>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The different `items`, in order.
pub(crate) fn distinct<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut items = Vec::from_iter(items);
    items.sort();
    items.dedup();
    items
}

/// A hash of `parts` that is the same on every machine and in every release. Shards, samples and
/// generated row ids depend on it.
pub(crate) fn stable_hash(parts: &[&str]) -> u64 {
    parts.iter().fold(0, |seed, part| xxhash_rust::xxh3::xxh3_64_with_seed(part.as_bytes(), seed))
}

//! When a conversation began. Days and hours are those of UTC.

use serde_json::Value;

use crate::support::time::{in_utc, read_epoch_ms};
use crate::trace::Trace;

/// The day, and the hour, of a conversation whose log gives no time.
pub(crate) const UNDATED: &str = "undated";

/// `2026-12-01`
pub(crate) fn day(trace: &Trace) -> String {
    timestamp(trace).as_ref().map_or(UNDATED, |time| &time[..10]).to_owned()
}

/// `2026-12-01T09`
pub(crate) fn hour(trace: &Trace) -> String {
    timestamp(trace).as_ref().map_or(UNDATED, |time| &time[..13]).to_owned()
}

/// `2026-12-01T09:00:00Z`
pub(crate) fn timestamp(trace: &Trace) -> Option<String> {
    in_utc(trace.started_at_ms?)
}

/// Milliseconds since 1970, from ISO 8601 text or from a count of seconds, milliseconds,
/// microseconds or nanoseconds.
pub(super) fn epoch_ms(value: &Value) -> Option<i64> {
    let Some(text) = value.as_str().map(str::trim) else { return from_count(value.as_f64()?) };
    text.parse().ok().and_then(from_count).or_else(|| read_epoch_ms(text))
}

/// Only one unit puts a count between the years 1973 and 5138.
fn from_count(count: f64) -> Option<i64> {
    let candidates = [count * 1e3, count, count / 1e3, count / 1e6];
    candidates.into_iter().find(|ms| (1e11..1e14).contains(ms)).map(|ms| ms as i64)
}

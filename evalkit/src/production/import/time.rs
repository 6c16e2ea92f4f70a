//! When a conversation began. Days and hours are those of UTC.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;
use serde_json::Value;

use crate::trace::Trace;

/// The day, and the hour, of a conversation whose log gives no time.
pub(crate) const UNDATED: &str = "undated";

/// `2026-12-01`
pub(crate) fn day(trace: &Trace) -> String {
    began(trace).map_or_else(|| UNDATED.to_owned(), |time| time.date().to_string())
}

/// `2026-12-01T09`
pub(crate) fn hour(trace: &Trace) -> String {
    let text = |time: DateTime| format!("{}T{:02}", time.date(), time.hour());
    began(trace).map_or_else(|| UNDATED.to_owned(), text)
}

/// `2026-12-01T09:00:00Z`
#[cfg(feature = "cli")]
pub(crate) fn timestamp(trace: &Trace) -> Option<String> {
    Some(Timestamp::from_millisecond(trace.started_at_ms?).ok()?.to_string())
}

fn began(trace: &Trace) -> Option<DateTime> {
    Some(Offset::UTC.to_datetime(Timestamp::from_millisecond(trace.started_at_ms?).ok()?))
}

/// Milliseconds since 1970, from ISO 8601 text or from a count of seconds, milliseconds,
/// microseconds or nanoseconds.
pub(super) fn epoch_ms(value: &Value) -> Option<i64> {
    let Some(text) = value.as_str().map(str::trim) else { return from_count(value.as_f64()?) };
    let zoneless = || Offset::UTC.to_timestamp(text.parse::<DateTime>().ok()?).ok();
    let time = text.parse::<Timestamp>().ok().or_else(zoneless);
    time.map(|time| time.as_millisecond()).or_else(|| from_count(text.parse().ok()?))
}

/// Only one unit puts a count between the years 1973 and 5138.
fn from_count(count: f64) -> Option<i64> {
    let candidates = [count * 1e3, count, count / 1e3, count / 1e6];
    candidates.into_iter().find(|ms| (1e11..1e14).contains(ms)).map(|ms| ms as i64)
}

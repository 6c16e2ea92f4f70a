//! When a conversation began. Days and hours are those of UTC.

use evalkit_providers::conversation::is_raised;
use jiff::Timestamp;
use jiff::fmt::{rfc2822, strtime};
use serde_json::{Map, Value};

use crate::support::text::excerpt;
use crate::support::time::{Moment, in_utc};
use crate::trace::Trace;

/// The day, and the hour, of a conversation whose log gives no time.
pub(crate) const UNDATED: &str = "undated";

/// The attribute of an undated conversation whose log gives a time: that field, as it was written.
pub(crate) const UNREAD_TIME_ATTRIBUTE: &str = "evalkit.unread_time";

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

/// The first of the named `times` that can be read. If none can, the first is noted in `attributes`.
pub(super) fn first_readable<'a>(
    times: impl IntoIterator<Item = (&'a str, &'a Value)>,
    attributes: &mut Map<String, Value>,
) -> Option<i64> {
    let mut unread = None;
    for (name, value) in times.into_iter().filter(|(_, value)| is_raised(value)) {
        match epoch_ms(value) {
            Some(time) => return Some(time),
            None => unread = unread.or(Some((name, value))),
        }
    }
    let (name, value) = unread?;
    let field = excerpt(&format!("{name}: {value}"), 100);
    attributes.insert(UNREAD_TIME_ATTRIBUTE.to_owned(), field.into());
    None
}

/// Milliseconds since 1970, from a written time or from a count of seconds, milliseconds,
/// microseconds or nanoseconds.
pub(super) fn epoch_ms(value: &Value) -> Option<i64> {
    let Some(text) = value.as_str().map(str::trim) else { return from_count(value.as_f64()?) };
    text.parse().ok().and_then(from_count).or_else(|| Some(read(text)?.as_millisecond()))
}

/// A time in ISO 8601, perhaps with a space before its zone, or as mail and web servers write one.
pub(super) fn read(text: &str) -> Option<Timestamp> {
    let iso = |text: &str| Moment::parse(text)?.timestamp();
    iso(text)
        .or_else(|| iso(&with_zone_attached(text)?))
        .or_else(|| rfc2822::DateTimeParser::new().parse_timestamp(text).ok())
        .or_else(|| strtime::parse("%d/%b/%Y:%T %z", text).ok()?.to_timestamp().ok())
}

/// Rewrites times that end like `09:00:00 UTC` or `09:00:00 +0700` as ISO 8601. Other zone names
/// are not read, because `IST` and `CST` are ambiguous. A name after an offset, as Go writes it, is
/// dropped.
fn with_zone_attached(text: &str) -> Option<String> {
    let starts = [" +", " -", " Z", " UTC", " GMT"].map(|mark| text.find(mark));
    let (clock, zone) = text.split_at(starts.into_iter().flatten().min()?);
    let offset = zone.trim_start().trim_start_matches("UTC").trim_start_matches("GMT");
    Some(format!("{clock}{}", offset.split_whitespace().next().unwrap_or("Z")))
}

/// Converts a count since 1970 to milliseconds, and infers its unit: at most one of seconds,
/// milliseconds, microseconds and nanoseconds gives a year from 1979 to 2286. A date that is
/// written as digits, such as `202612010900`, fits none of them.
fn from_count(count: f64) -> Option<i64> {
    let candidates = [count * 1e3, count, count / 1e3, count / 1e6];
    candidates.into_iter().find(|ms| (3e11..1e13).contains(ms)).map(|ms| ms as i64)
}

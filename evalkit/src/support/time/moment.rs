//! Dates and times in the spellings of ISO 8601, and how far apart two of them are.
//!
//! jiff reads and checks each piece. This file puts them together, since none of jiff's types may
//! lack a date, a time or an offset, and still tell which it lacks.

use jiff::civil::{Date, Time};
use jiff::fmt::strtime;
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};

pub(crate) const DAY: SignedDuration = SignedDuration::from_hours(24);

/// A date, a time of day, or both.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Moment {
    pub(crate) date: Option<Date>,
    /// The time since midnight, which at `24:00` is a whole day.
    pub(crate) time: Option<SignedDuration>,
    pub(crate) offset: Option<Offset>,
}

impl Moment {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let text = text.replace('−', "-");
        let (text, tags) = split_before(&text, &['[']);
        let (date, clock) = match text.split_once(['T', 't', ' ']) {
            Some(("", clock)) if !text.starts_with(' ') => (None, Some(clock)),
            Some((date, clock)) => (Some(read_date(date)?), Some(clock)),
            None if is_a_bare_time(text) => (None, Some(text)),
            None => (Some(read_date(text)?), None),
        };
        let (digits, offset) = split_before(clock.unwrap_or("00"), &['Z', 'z', '+', '-']);
        let time = read_time(digits)?;
        let offset = read_offset(offset, tags)?;
        Some(Self { date, time: clock.and(Some(time)), offset })
    }

    /// Without a time it is midnight, and without an offset it is in UTC.
    pub(crate) fn timestamp(self) -> Option<Timestamp> {
        let midnight = self.date?.to_datetime(Time::midnight());
        let midnight = self.offset.unwrap_or(Offset::UTC).to_timestamp(midnight).ok()?;
        midnight.checked_add(self.time.unwrap_or_default()).ok()
    }

    /// `None` if `other` says too little, or only one of the two times has an offset.
    pub(crate) fn distance(self, other: Self) -> Option<SignedDuration> {
        let Some(time) = self.time else {
            let days = self.date?.duration_since(other.date?);
            let is_next_day = other.time.is_some_and(|time| time >= DAY);
            return Some(if is_next_day { days - DAY } else { days }.abs());
        };
        let shift = match (self.offset, other.offset) {
            (Some(own), Some(theirs)) => own.duration_since(theirs),
            (None, None) => SignedDuration::ZERO,
            _ => return None,
        };
        let apart = time - other.time? - shift;
        match self.date {
            Some(date) => Some((date.duration_since(other.date?) + apart).abs()),
            // Without a date, the two are compared on whichever days bring them closest.
            None => (-3..=3).map(|days| (apart + DAY * days).abs()).min(),
        }
    }
}

fn split_before<'a>(text: &'a str, marks: &[char]) -> (&'a str, &'a str) {
    text.split_at(text.find(marks).unwrap_or(text.len()))
}

/// Whether a text without a `T` is a time. `2026` and `2026-03` must not pass for one.
fn is_a_bare_time(text: &str) -> bool {
    let digits = text.bytes().take_while(u8::is_ascii_digit).count();
    matches!((digits, &text.as_bytes()[digits..]), (2, [b':', ..]) | (4, b"Z") | (6, _))
}

/// A calendar date, a week date or an ordinal date.
fn read_date(text: &str) -> Option<Date> {
    // `strptime` takes fields of any width, and would read `2026-03` as the third day of the year.
    let exactly = |format: &str| {
        let date = strtime::parse(format, text).ok()?.to_date().ok()?;
        (strtime::format(format, date).ok()? == text).then_some(date)
    };
    let other_formats = ["%G-W%V-%u", "%GW%V%u", "%Y-%j", "%Y%j"];
    text.parse().ok().or_else(|| other_formats.into_iter().find_map(exactly))
}

/// The time since midnight. ISO 8601 allows three things that jiff's `Time` cannot hold or read:
/// `24:00`, a leap second, and a fraction of an hour or a minute.
fn read_time(text: &str) -> Option<SignedDuration> {
    let (whole, fraction) = text.split_once(['.', ',']).unwrap_or((text, "0"));
    let digits = whole.replace(':', "");
    let unit = match digits.len() {
        2 => 'H',
        4 => 'M',
        _ => 'S',
    };
    let fraction: SignedDuration = format!("PT0.{fraction}{unit}").parse().ok()?;
    if matches!(&*digits, "24" | "2400" | "240000") {
        return fraction.is_zero().then_some(DAY);
    }
    let time = Pieces::parse(&format!("1970-01-01T{whole}")).ok()?.time()?;
    let leap = SignedDuration::from_secs((digits.get(4..) == Some("60")).into());
    Some(time.duration_since(Time::midnight()) + leap + fraction)
}

/// The offset before the tags of RFC 9557, or `Some(None)` if the text rightly has none.
fn read_offset(offset: &str, tags: &str) -> Option<Option<Offset>> {
    let text = format!("1970-01-01T00:00{offset}{tags}");
    let pieces = Pieces::parse(&text).ok()?;
    match pieces.to_numeric_offset() {
        Some(offset) => (offset.duration_since(Offset::UTC).abs() < DAY).then_some(Some(offset)),
        // A zone's name alone would need a database of zones, which may differ between machines.
        None => pieces.time_zone_annotation().is_none().then_some(None),
    }
}

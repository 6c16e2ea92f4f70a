//! Dates and times in the spellings of ISO 8601, and how far apart two of them are.

use std::fmt;
use std::sync::LazyLock;
use std::time::Duration;

use jiff::civil::{Date, ISOWeekDate, Weekday};
use regex::{Captures, Regex};

use crate::support::text::excerpt;

const SECOND: i128 = 1_000_000_000;
const MINUTE: i128 = 60 * SECOND;
const HOUR: i128 = 60 * MINUTE;
const DAY: i128 = 24 * HOUR;

/// Jiff's own parser takes neither week dates, ordinal dates, `24:00` nor a fraction of a minute.
static SPELLING: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?x) ^
        (?<date> (?<year>[0-9]{4}) (?:
              -(?<month>[0-9]{2})-(?<day>[0-9]{2}) | (?<month_>[0-9]{2})(?<day_>[0-9]{2})
            | -?W(?<week>[0-9]{2})-?(?<weekday>[0-9])
            | -?(?<ordinal>[0-9]{3})
        ))?
        (?: [Tt\x20]
            (?<hour>[0-9]{2}) (?: :?(?<minute>[0-9]{2}) (?: :?(?<second>[0-9]{2}) )? )?
            (?: [.,](?<fraction>[0-9]{1,18}) )?
            (?<offset>
                (?: [Zz] | (?<sign>[-+−]) (?<hours>[0-9]{2}) (?: :?(?<minutes>[0-9]{2}) )? )
                # RFC 9557 adds the zone's name, which the offset makes needless.
                (?: \[ [^\[\]=]+ \] )?
            )?
        )? $";
    Regex::new(pattern).expect("the pattern is valid")
});

/// A date, a time of day, or both. All is in nanoseconds.
#[derive(Clone, Copy, Debug)]
struct Moment {
    /// From 1970 to the start of the day.
    date: Option<i128>,
    time: Option<i128>,
    offset: Option<i128>,
}

impl Moment {
    fn parse(text: &str) -> Option<Self> {
        // Without a `T`, `2026` and `2026-03` would pass for times.
        let digits = text.bytes().take_while(u8::is_ascii_digit).count();
        let is_time = matches!(
            (digits, &text.as_bytes()[digits..]),
            (2, [b':', ..]) | (4, b"Z") | (6, [] | [b'Z' | b'+' | b'-' | b'.' | b',', ..])
        );
        let text = if is_time { &format!("T{text}") } else { text };
        let parts = SPELLING.captures(text).filter(|_| !text.is_empty())?;
        let read = |name, read: fn(&Captures) -> Option<i128>| match parts.name(name) {
            Some(_) => read(&parts).map(Some),
            None => Some(None),
        };
        let (date, time) = (read("date", date)?, read("hour", time)?);
        let moment = Self { date, time, offset: read("offset", offset)? };
        Some(moment).filter(|_| !text.starts_with(' '))
    }

    /// `None` if `other` says too little, or only one of the two times has an offset.
    fn distance(self, other: Self) -> Option<i128> {
        let Some(time) = self.time else {
            return Some((self.date? - other.date? - other.time.unwrap_or(0) / DAY * DAY).abs());
        };
        let shift = match (self.offset, other.offset) {
            (Some(own), Some(theirs)) => own - theirs,
            (None, None) => 0,
            _ => return None,
        };
        let apart = time - other.time? - shift;
        Some(match self.date {
            Some(date) => (date - other.date? + apart).abs(),
            None => apart.rem_euclid(DAY).min((-apart).rem_euclid(DAY)),
        })
    }
}

fn number<T: std::str::FromStr>(parts: &Captures, name: &str) -> Option<T> {
    parts.name(name)?.as_str().parse().ok()
}

fn date(parts: &Captures) -> Option<i128> {
    let year = number(parts, "year")?;
    let date = if let Some(week) = number(parts, "week") {
        let weekday = Weekday::from_monday_one_offset(number(parts, "weekday")?).ok()?;
        ISOWeekDate::new(year, week, weekday).ok()?.date()
    } else if let Some(day) = number(parts, "ordinal") {
        Date::new(year, 1, 1).ok()?.with().day_of_year(day).build().ok()?
    } else {
        let either = |extended, basic| number(parts, extended).or(number(parts, basic));
        Date::new(year, either("month", "month_")?, either("day", "day_")?).ok()?
    };
    Some(date.duration_since(jiff::civil::date(1970, 1, 1)).as_nanos())
}

fn time(parts: &Captures) -> Option<i128> {
    let (mut time, mut last_unit) = (0, HOUR);
    for (name, unit, most) in [("hour", HOUR, 24), ("minute", MINUTE, 59), ("second", SECOND, 60)] {
        if let Some(count) = number::<i128>(parts, name) {
            (time, last_unit) = (time + (count <= most).then_some(count)? * unit, unit);
        }
    }
    if let Some(digits) = parts.name("fraction") {
        time += number::<i128>(parts, "fraction")? * last_unit / 10_i128.pow(digits.len() as u32);
    }
    (time <= DAY).then_some(time)
}

fn offset(parts: &Captures) -> Option<i128> {
    let [hours, minutes] = ["hours", "minutes"].map(|it| number::<i128>(parts, it).unwrap_or(0));
    let is_west = parts.name("sign").is_some_and(|sign| sign.as_str() != "+");
    let size = (hours < 24 && minutes < 60).then_some(hours * HOUR + minutes * MINUTE)?;
    Some(if is_west { -size } else { size })
}

/// The moments that are close enough to one.
#[derive(Clone, Debug)]
pub(super) struct Near {
    written: String,
    target: Moment,
    tolerance: Duration,
}

impl Near {
    pub(super) fn new(written: &str, tolerance: Duration) -> Result<Self, String> {
        let target = Moment::parse(written).ok_or_else(|| {
            format!(
                "{:?} is no ISO 8601 date or time, such as 2026-03-14, 09:30 or \
                 2026-03-14T09:30+01:00",
                excerpt(written, 60)
            )
        })?;
        let allowed = tolerance.as_nanos() as i128;
        if target.time.is_none() && allowed % DAY != 0 {
            return Err(format!("{written} has no time of day, so its tolerance is whole days"));
        }
        if target.date.is_none() && allowed >= DAY / 2 {
            return Err(format!("every time of day is within 12 hours of {written}"));
        }
        Ok(Self { written: written.to_owned(), target, tolerance })
    }

    pub(super) fn accepts(&self, text: &str) -> bool {
        let distance = Moment::parse(text).and_then(|moment| self.target.distance(moment));
        distance.is_some_and(|distance| distance.unsigned_abs() <= self.tolerance.as_nanos())
    }
}

/// Reads `90s`, `1h 30m`, `2 days` or `PT15M`. A month has no one length.
pub(super) fn parse_tolerance(text: &str) -> Option<Duration> {
    let span: jiff::Span = text.trim().parse().ok()?;
    span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok()?.try_into().ok()
}

impl fmt::Display for Near {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.written)?;
        let allowed = self.tolerance.as_nanos() as i128;
        let units = [(DAY, "d"), (HOUR, "h"), (MINUTE, "min"), (SECOND, "s")];
        match units.iter().find(|(unit, _)| allowed % unit == 0) {
            _ if allowed == 0 => {}
            Some((unit, name)) => write!(f, " ± {} {name}", allowed / unit)?,
            None => write!(f, " ± {} s", self.tolerance.as_secs_f64())?,
        }
        f.write_str(match self.target {
            Moment { time: None, .. } => " (ISO 8601)",
            Moment { offset: None, .. } => " (ISO 8601, without an offset)",
            Moment { .. } => " (ISO 8601, with an offset)",
        })
    }
}

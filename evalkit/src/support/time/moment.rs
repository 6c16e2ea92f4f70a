//! Dates and times in the spellings of ISO 8601, and how far apart two of them are.

use std::sync::LazyLock;

use jiff_core::civil::{Date, ISOWeekDate, Weekday};
use regex::{Captures, Regex};

pub(crate) const SECOND: i128 = 1_000_000_000;
pub(crate) const MINUTE: i128 = 60 * SECOND;
pub(crate) const HOUR: i128 = 60 * MINUTE;
pub(crate) const DAY: i128 = 24 * HOUR;

/// It takes week dates, ordinal dates, `24:00` and fractions of a minute, which libraries do not.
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
pub(crate) struct Moment {
    /// From 1970 to the start of the day.
    pub(crate) date: Option<i128>,
    pub(crate) time: Option<i128>,
    pub(crate) offset: Option<i128>,
}

impl Moment {
    pub(crate) fn parse(text: &str) -> Option<Self> {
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

    /// Nanoseconds since 1970. Without a time it is midnight, and without an offset it is in UTC.
    pub(crate) fn since_1970(self) -> Option<i128> {
        Some(self.date? + self.time.unwrap_or(0) - self.offset.unwrap_or(0))
    }

    /// `None` if `other` says too little, or only one of the two times has an offset.
    pub(crate) fn distance(self, other: Self) -> Option<i128> {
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
        ISOWeekDate::new(year, week, weekday).ok()?.to_date()
    } else if let Some(day) = number(parts, "ordinal") {
        Date::from_day_of_year(year, day).ok()?
    } else {
        let either = |extended, basic| number(parts, extended).or(number(parts, basic));
        Date::new(year, either("month", "month_")?, either("day", "day_")?).ok()?
    };
    Some(i128::from(date.to_unix_epoch_day().day()) * DAY)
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

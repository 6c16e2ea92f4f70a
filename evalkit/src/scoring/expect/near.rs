//! Dates and times within a tolerance.

use std::fmt;
use std::time::Duration;

use jiff::SignedDuration;

use crate::support::text::excerpt;
use crate::support::time::{DAY, Moment};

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
        if target.time.is_none() && count_of(DAY, tolerance).is_none() {
            return Err(format!("{written} has no time of day, so its tolerance is whole days"));
        }
        if target.date.is_none() && tolerance >= DAY.unsigned_abs() / 2 {
            return Err(format!("every time of day is within 12 hours of {written}"));
        }
        Ok(Self { written: written.to_owned(), target, tolerance })
    }

    pub(super) fn accepts(&self, text: &str) -> bool {
        let distance = Moment::parse(text).and_then(|moment| self.target.distance(moment));
        distance.is_some_and(|distance| distance.unsigned_abs() <= self.tolerance)
    }
}

/// How many times `unit` goes into `length`, if nothing is left over.
fn count_of(unit: SignedDuration, length: Duration) -> Option<u128> {
    let (unit, length) = (unit.unsigned_abs().as_nanos(), length.as_nanos());
    length.is_multiple_of(unit).then_some(length / unit)
}

impl fmt::Display for Near {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.written)?;
        let units = [
            (DAY, "d"),
            (SignedDuration::from_hours(1), "h"),
            (SignedDuration::from_mins(1), "min"),
            (SignedDuration::from_secs(1), "s"),
        ];
        let whole = |(unit, name)| Some((count_of(unit, self.tolerance)?, name));
        match units.into_iter().find_map(whole) {
            Some((0, _)) => {}
            Some((count, name)) => write!(f, " ± {count} {name}")?,
            None => write!(f, " ± {} s", self.tolerance.as_secs_f64())?,
        }
        f.write_str(match self.target {
            Moment { time: None, .. } => " (ISO 8601)",
            Moment { offset: None, .. } => " (ISO 8601, without an offset)",
            Moment { .. } => " (ISO 8601, with an offset)",
        })
    }
}

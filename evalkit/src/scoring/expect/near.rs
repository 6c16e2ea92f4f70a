//! Dates and times within a tolerance.

use std::fmt;
use std::time::Duration;

use crate::support::text::excerpt;
use crate::support::time::{DAY, HOUR, MINUTE, Moment, SECOND, read_duration};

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
    let Some(iso) = text.trim().strip_prefix(['P', 'p']) else { return read_duration(text) };
    let iso = iso.to_lowercase();
    let (days, time) = iso.split_once('t').unwrap_or((&iso, ""));
    read_duration(&format!("{days}{time}")).filter(|_| !days.contains('m'))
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

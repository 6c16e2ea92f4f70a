//! Times and durations as text, which jiff reads and writes.

mod moment;

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp};
use regex::Regex;

use super::problem::Problem;
pub(crate) use moment::{DAY, Moment};

/// Milliseconds since 1970.
pub(crate) fn epoch_ms(time: SystemTime) -> i64 {
    let count = |duration: Duration| i64::try_from(duration.as_millis()).unwrap_or(i64::MAX);
    time.duration_since(UNIX_EPOCH).map_or_else(|before| -count(before.duration()), count)
}

pub(crate) fn now_ms() -> i64 {
    epoch_ms(SystemTime::now())
}

/// `2026-12-01T09:00:00Z`, with a fraction if the second has one. Every field before that has a
/// fixed width, so the year must be from 0 to 9999.
pub(crate) fn in_utc(epoch_ms: i64) -> Option<String> {
    let text = Timestamp::from_millisecond(epoch_ms).ok()?.to_string();
    (!text.starts_with('-')).then_some(text)
}

/// Milliseconds since 1970, from a date with or without a time.
pub(crate) fn read_epoch_ms(text: &str) -> Option<i64> {
    Some(Moment::parse(text)?.timestamp()?.as_millisecond())
}

/// Reads `500ms`, `1.5m`, `2 days`, `1h 30m` or `PT15M`. A month has no one length, and is refused.
///
/// The macros check a literal with the same two calls of jiff, so both accept the same syntax.
pub(crate) fn read_duration(text: &str) -> Option<Duration> {
    let span: Span = text.trim().parse().ok()?;
    span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?.try_into().ok()
}

/// Longer than any run, and short enough to add to any clock.
const MAX_DURATION: Duration = Duration::from_secs(365 * 24 * 3600);

/// Reads a limit on time, which must be more than zero.
pub(crate) fn parse_duration(text: &str) -> Result<Duration, Problem> {
    match read_duration(text) {
        Some(sum) if !sum.is_zero() && sum <= MAX_DURATION => Ok(sum),
        Some(_) => {
            Err(format!("the duration `{text}` must be more than zero and at most a year").into())
        }
        None => {
            Err(format!("`{text}` is not a duration such as `500ms`, `30s`, `2m` or `1h`").into())
        }
    }
}

/// Like `parse_duration`, but it also accepts the looser syntax of release 0.1, which
/// `evalkit.toml` and stored runs may still contain.
pub(crate) fn parse_stored_duration(text: &str) -> Result<Duration, Problem> {
    parse_duration(&sum_of_parts(text).map_or(text.to_owned(), show_duration))
}

/// Reads a duration that only 0.1 allowed, such as `.5m` or `1s 1.5m`. Its parts may come in any
/// order, and each may have a fraction.
fn sum_of_parts(text: &str) -> Option<Duration> {
    let part = Regex::new(r"\s*([0-9.]+)\s*([a-z]+)\s*").expect("the pattern is fixed");
    if read_duration(text).is_some() || text.is_empty() || !part.replace_all(text, "").is_empty() {
        return None;
    }
    part.captures_iter(text).try_fold(Duration::ZERO, |sum, found| {
        let (_, [count, unit]) = found.extract();
        let unit = read_duration(&format!("1{unit}"))?;
        let seconds = count.parse::<f64>().ok()? * unit.as_secs_f64();
        sum.checked_add(Duration::try_from_secs_f64(seconds).ok()?)
    })
}

/// `26h 30m`, to the millisecond.
pub(crate) fn show_duration(duration: Duration) -> String {
    let ms = i64::try_from(duration.as_millis()).unwrap_or(i64::MAX);
    format!("{:#}", SignedDuration::from_millis(ms))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_and_durations_are_written_as_jiff_writes_them_and_read_back() {
        let mut random = fastrand::Rng::with_seed(17);
        for unit in [1, 10, 1000, 60_000].repeat(100) {
            let ms = random.i64(-60_000_000_000_000..250_000_000_000_000) / unit * unit;
            let text = in_utc(ms).unwrap();
            assert_eq!(text, jiff::Timestamp::from_millisecond(ms).unwrap().to_string());
            assert_eq!(read_epoch_ms(&text), Some(ms));

            let ms = random.i64(0..200_000_000) / unit * unit;
            let duration = Duration::from_millis(ms as u64);
            let text = show_duration(duration);
            assert_eq!(text, format!("{:#}", jiff::SignedDuration::from_millis(ms)));
            assert_eq!(read_duration(&text), Some(duration));
        }
        assert_eq!(in_utc(i64::MAX).or(in_utc(-63_000_000_000_000)), None);
    }

    #[test]
    fn a_leap_second_may_have_a_fraction() {
        // 2017 began 1,483,228,800 seconds after 1970, by a count that has no leap seconds.
        assert_eq!(read_epoch_ms("2016-12-31T23:59:60.5Z"), Some(1_483_228_800_500));
        assert_eq!(read_epoch_ms("2016-12-31T23:59:61Z"), None);
    }

    #[test]
    fn the_tags_of_rfc_9557_are_read_unless_one_is_critical_and_unknown() {
        for tags in ["[Europe/Tirane]", "[u-ca=iso8601]", "[!Europe/Oslo][u-ca=hebrew][a=b]"] {
            assert_eq!(read_epoch_ms(&format!("1970-01-01T01:00:01+01:00{tags}")), Some(1000));
        }
        assert_eq!(read_epoch_ms("1970-01-01T00:00:01Z[!a=b]"), None);
    }
}

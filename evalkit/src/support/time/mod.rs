//! Times and durations as text. It needs only jiff's calendar, which is a fifth of that crate's build.

mod moment;

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use jiff_core::Timestamp;
use jiff_core::tz::Offset;

pub(crate) use moment::{DAY, HOUR, MINUTE, Moment, SECOND};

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
    let moment = Timestamp::from_millisecond(epoch_ms).ok()?.to_datetime(Offset::UTC);
    let (date, time) = (moment.date(), moment.time());
    let fraction = format!(".{:03}", epoch_ms.rem_euclid(1000));
    (date.year() >= 0).then(|| {
        format!(
            "{:04}-{:02}-{:02}T{:02}:{:02}:{:02}{}Z",
            date.year(),
            date.month(),
            date.day(),
            time.hour(),
            time.minute(),
            time.second(),
            fraction.trim_end_matches(['0', '.']),
        )
    })
}

/// Milliseconds since 1970, from a date with or without a time.
pub(crate) fn read_epoch_ms(text: &str) -> Option<i64> {
    Moment::parse(text)?.since_1970()?.div_euclid(SECOND / 1000).try_into().ok()
}

/// Reads `500ms`, `1.5m`, `2 hours` or `1h 30m`.
pub(crate) fn read_duration(text: &str) -> Option<Duration> {
    let is_numeric = |byte: &u8| byte.is_ascii_digit() || *byte == b'.';
    let read = |part: &[u8]| {
        let part = str::from_utf8(part).ok()?;
        let (number, unit) = part.split_at(part.bytes().take_while(is_numeric).count());
        let seconds = match unit.trim() {
            "ms" | "millisecond" | "milliseconds" => 0.001,
            "s" | "sec" | "secs" | "second" | "seconds" => 1.0,
            "m" | "min" | "mins" | "minute" | "minutes" => 60.0,
            "h" | "hr" | "hrs" | "hour" | "hours" => 3600.0,
            "d" | "day" | "days" => 86_400.0,
            "w" | "week" | "weeks" => 604_800.0,
            _ => return None,
        };
        Duration::try_from_secs_f64(number.parse::<f64>().ok()? * seconds).ok()
    };
    let mut parts = text.trim().as_bytes().chunk_by(|a, b| is_numeric(a) || !is_numeric(b));
    let first = read(parts.next()?)?;
    parts.try_fold(first, |sum, part| sum.checked_add(read(part)?))
}

/// `26h 30m`, to the millisecond.
pub(crate) fn show_duration(duration: Duration) -> String {
    let ms = duration.as_millis();
    let counts = [ms / 3_600_000, ms / 60_000 % 60, ms / 1000 % 60, ms % 1000];
    let mut text = String::new();
    for (count, unit) in counts.into_iter().zip(["h", "m", "s", "ms"]) {
        if count > 0 {
            text += &format!(" {count}{unit}");
        }
    }
    text.strip_prefix(' ').unwrap_or("0s").to_owned()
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
}

//! `near`. The calendar facts are from ISO 8601: 14 March 2026 is day 73, and Saturday of week 11.

use std::time::Duration;

use super::*;

fn near(target: &str, tolerance: &str) -> Result<Expect, String> {
    let matcher = json!({"$near": target, "$tolerance": tolerance});
    Expect::from_json(&json!({"name": "a", "arguments": {"x": matcher}})).map_err(|e| e.to_string())
}

fn score(expected: &Expect, value: impl Into<Value>) -> Score {
    reply([ToolCall::new("a", json!({"x": value.into()}))]).score_calls(expected)
}

#[track_caller]
fn assert_takes(target: &str, tolerance: &str, right: &[&str], wrong: &[&str]) {
    let expected = near(target, tolerance).unwrap();
    for (values, passes) in [(right, true), (wrong, false)] {
        for value in values {
            assert_eq!(score(&expected, *value).passed(), passes, "{value:?} against {target}");
        }
    }
}

#[test]
fn every_spelling_of_an_instant_is_that_instant() {
    let spellings = [
        "2026-03-14T09:30:00Z",
        "2026-03-14t09:30z",
        "2026-03-14 09:30:00.000+00:00",
        "20260314T093000Z",
        "20260314T1030+01",
        "2026-03-14T15:00+0530",
        "2026-03-13T23:30-10:00",
        "2026-03-14T04:30−05:00",
        "2026-03-14T09,5Z",
        "2026-073T09:30Z",
        "2026073T0930Z",
        "2026-W11-6T09:30Z",
        "2026W116T0930Z",
        "2026-03-14T10:30+01:00[Europe/Oslo]",
    ];
    for target in spellings {
        assert_takes(target, "0s", &spellings, &["2026-03-14T09:30:00.000000001Z"]);
    }
    assert_takes("2026-03-15T00:00", "0s", &["2026-03-14T24:00", "2026-03-14T23:59:60"], &[]);
}

#[test]
fn the_tolerance_holds_on_both_sides_and_includes_its_ends() {
    for tolerance in ["90m", "1h 30m", "1.5 hours", "PT1H30M"] {
        let right = ["2025-12-31T23:00Z", "2026-01-01T02:00Z"];
        let wrong = ["2025-12-31T22:59:59Z", "2026-01-01T02:00:01Z", "2026-01-02T00:30Z"];
        assert_takes("2026-01-01T00:30Z", tolerance, &right, &wrong);
    }
}

#[test]
fn an_offset_is_never_guessed() {
    assert_takes("2026-03-14T09:30Z", "2d", &[], &["2026-03-14T09:30", "2026-03-14", "09:30Z"]);
    assert_takes("2026-03-14T09:30", "2d", &["20260314T0930"], &["2026-03-14T09:30Z", "09:30"]);
    let failed = score(&near("2026-03-14T09:30", "5m").unwrap(), "2026-03-14T09:30Z");
    let expected = "expected 2026-03-14T09:30 ± 5 min (ISO 8601, without an offset)";
    assert_eq!(reason(&failed), format!("a: x was \"2026-03-14T09:30Z\", {expected}"));
}

#[test]
fn a_date_takes_any_time_of_it_and_a_time_any_date() {
    let right = ["20260314", "2026-03-14T23:59-08:00", "2026-03-13T24:00"];
    assert_takes("2026-03-14", "0s", &right, &["2026-03-15", "2026-03-14T24:00", "09:30"]);
    assert_takes("2024-02-28", "2d", &["2024-03-01", "2024-02-26"], &["2024-03-02"]);
    let right = ["00:03", "T2353", "235800", "2026-03-14T23:58"];
    assert_takes("23:58", "5m", &right, &["00:04", "11:58", "23:58Z", "2026-03-14", "2358"]);
    assert_takes("00:30+01:00", "0s", &["23:30Z", "2330Z"], &["00:30Z", "00:30"]);
}

#[test]
fn what_is_no_date_or_time_is_near_nothing_and_is_no_target() {
    let wrong = [
        "",
        "T",
        "tomorrow",
        "2026",
        "2026-03",
        "2026-0314",
        "2026-3-14",
        "14/03/2026",
        "2026-02-29",
        "2026-366",
        "2025-W53-1",
        "2026-W11-8",
        "2026-03-14Z",
        "2026-03-14T",
        "2026-03-14T24:01",
        "2026-03-14T09:60",
        "2026-03-14T09:30+24:00",
        "2026-03-14T09:30[Europe/Oslo]",
        "2026-03-14T09:30 PM",
        "2026-03-14\n",
        " 09",
        "on 2026-03-14",
        "٢٠٢٦-٠٣-١٤",
    ];
    assert_takes("2026-03-14", "9999d", &[], &wrong);
    assert_takes("15:00", "11h", &[], &wrong);
    for target in wrong {
        assert!(near(target, "0s").unwrap_err().contains("is no ISO 8601 date"), "{target}");
    }
    let expected = near("2026-03-14", "1d").unwrap();
    assert!(!score(&expected, 20260314).passed() && !score(&expected, Value::Null).passed());
}

#[test]
fn a_tolerance_that_could_be_misread_is_refused() {
    for tolerance in ["5", "-5m", "1 month", "soon"] {
        assert!(near("09:30", tolerance).unwrap_err().contains("must be a length of time"));
    }
    assert!(near("2026-03-14", "2h").unwrap_err().contains("whole days"));
    assert!(near("09:30", "12h").unwrap_err().contains("every time of day"));
    let read = |matcher| Expect::from_json(&json!({"name": "a", "arguments": {"x": matcher}}));
    assert!(read(json!({"$near": "09:30", "$tolerance": 5})).is_err());
    assert!(!score(&read(json!({"$near": "09:30"})).unwrap(), "09:30:01").passed());
}

#[test]
fn in_code_it_is_the_same_matcher() {
    let at = |target| call("a").arg("x", arg::near(target, Duration::from_secs(60)));
    assert!(score(&at("09:30"), "09:31").passed() && !score(&at("09:30"), "09:32").passed());
    assert!(score(&at("half past nine"), "09:30").invalid().is_some());
}

#[test]
fn random_instants_are_as_far_apart_as_their_timestamps() {
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..500 {
        let (start, apart) = (random.i64(-2_000_000_000..8_000_000_000), random.i64(-7200..7200));
        let [target, value] = [start, start + apart].map(|second| {
            let offset = jiff::tz::Offset::from_seconds(random.i32(-48..56) * 900).unwrap();
            jiff::Timestamp::from_second(second).unwrap().display_with_offset(offset).to_string()
        });
        let passed = score(&near(&target, "1h").unwrap(), &*value).passed();
        assert_eq!(passed, apart.abs() <= 3600, "{value} against {target}");
    }
}

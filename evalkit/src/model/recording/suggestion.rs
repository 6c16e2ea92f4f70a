//! The masks that a miss suggests.
//!
//! Any edit inside a match replays, so each is as narrow as it can be: the form of a date or a
//! time, or the very prefix and length of the id that changed.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;

use super::comparable::Comparable;
use super::mask::Masks;
use super::row_words::RowWords;
use crate::support::distinct;
use crate::support::secrets::redact;

/// The more exact come first.
const FORMS: [&str; 8] = [
    r"\d{4}-\d\d-\d\d",
    r"\d\d?:\d\d(:\d\d(\.\d+)?)?",
    r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}",
    r"\d\d?[/.]\d\d?[/.]\d{4}",
    r"(Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day",
    r"(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]* \d\d?, \d{4}",
    r"\d\d? (Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]* \d{4}",
    // Seconds or milliseconds since 1970.
    r"\b1[7-9]\d{8}(\d{3}|\.\d+)?\b",
];

/// A request with more forms of id than this has changed in more than its ids.
const MOST_ID_FORMS: usize = 8;

static ID: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\b(?:(?<prefix>[A-Za-z]+[-_])(?<body>[0-9A-Za-z]{4,})|[0-9a-f]{8,})\b")
        .expect("the pattern is fixed")
});

/// The fewest patterns that, with `masks`, would make the requests the same.
pub(super) fn lacking(
    masks: &Masks,
    then: &Comparable,
    now: &Comparable,
    row: &RowWords,
) -> Option<Vec<String>> {
    let suffices = |patterns: &[String]| {
        let mut masks = masks.clone();
        patterns.iter().all(|pattern| masks.add(pattern).is_ok())
            && masks.relate(then, now, row).is_some()
    };
    let all = FORMS.map(str::to_owned).into_iter().chain(forms_of_changed_ids(then, now, row));
    let mut needed = Some(Vec::from_iter(all)).filter(|all| suffices(all))?;
    for at in (0..needed.len()).rev() {
        let pattern = needed.remove(at);
        if !suffices(&needed) {
            needed.insert(at, pattern);
        }
    }
    Some(needed).filter(|needed| !needed.is_empty())
}

fn forms_of_changed_ids(then: &Comparable, now: &Comparable, row: &RowWords) -> Vec<String> {
    let (olds, news) = (ids(then.texts()), ids(now.texts()));
    // An id of the kind that the row names, such as another order's, is data and no fresh id.
    let of_the_row = Vec::from_iter(ids(row.values()).into_iter().filter_map(form));
    // A secret needs no mask, so one that still differs is a real change.
    let changed = olds.symmetric_difference(&news).filter(|id| redact(id) == **id);
    let forms = changed.filter_map(|id| form(id));
    let forms = forms.filter(|form| !of_the_row.iter().any(|own| own.eq_ignore_ascii_case(form)));
    distinct(forms).into_iter().take(MOST_ID_FORMS).collect()
}

fn ids<'a>(texts: impl IntoIterator<Item = &'a str>) -> HashSet<&'a str> {
    texts.into_iter().flat_map(|text| ID.find_iter(text)).map(|id| id.as_str()).collect()
}

/// `None` for a plain word or number.
fn form(id: &str) -> Option<String> {
    let parts = ID.captures(id)?;
    let body = parts.name("body").map_or(id, |body| body.as_str());
    let digits = body.bytes().filter(u8::is_ascii_digit).count();
    let length = body.len();
    match parts.name("prefix").map(|prefix| prefix.as_str()) {
        _ if digits == 0 => None,
        None => (digits < length).then(|| format!(r"\b[0-9a-f]{{{length}}}\b")),
        // A short number is probably a counter, so only digits are allowed. A long one may be a
        // random alphanumeric id that happens to have no letter.
        Some(prefix) if digits == length && length < 6 => {
            Some(format!(r"\b{prefix}\d{{{length}}}\b"))
        }
        Some(prefix) => Some(format!(r"\b{prefix}[0-9A-Za-z]{{{length}}}\b")),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn suggested(row: &str, then: &str, now: &str) -> Option<Vec<String>> {
        let said = |text| Comparable { system: json!(text), ..Comparable::default() };
        lacking(&Masks::default(), &said(then), &said(now), &RowWords::of(&json!(row), |_| true))
    }

    #[test]
    fn only_the_masks_that_are_needed_are_suggested_and_each_is_narrow() {
        let ids = ["0a1b2c3d-0000-4000-8000-0123456789ab", "9f1b2c3d-1111-4222-8333-0123456789ff"];
        for (then, now, masks) in [
            ("On 2026-01-02 at 9:30", "On 2026-01-03 at 9:30", &FORMS[..1]),
            ("2026-01-02T09:30:00Z", "2026-01-03T10:00:01Z", &FORMS[..2]),
            (ids[0], ids[1], &FORMS[2..3]),
            ("A-1041 req_7fK2x9", "A-1041 req_Zq01mm", &[r"\breq_[0-9A-Za-z]{6}\b"]),
            ("trace 0a1b2c3d4e", "trace 9988776655", &[r"\b[0-9a-f]{10}\b"]),
        ] {
            assert_eq!(suggested("", then, now).unwrap(), masks);
        }
    }

    #[test]
    fn requests_that_need_no_mask_get_no_empty_list_of_them() {
        assert_eq!(suggested("", "On 2026-01-02", "On 2026-01-02"), None);
    }

    #[test]
    fn none_is_suggested_for_an_edit_an_amount_or_an_id_like_the_row_s() {
        for (row, then, now) in [
            ("", "Refund 5 on 2026-01-02", "Refund 6 on 2026-01-03"),
            ("", "Pay 10000000", "Pay 90000000"),
            ("Fly on 2026-01-03", "Fly on 2026-01-02", "Fly on 2026-01-03"),
            ("Where is A-1010?", "Found A-1012", "Found A-1011"),
        ] {
            assert_eq!(suggested(row, then, now), None, "{now}");
        }
    }
}

//! Lets a request replay although a date or an id in it has changed since it was recorded.
//!
//! Requests are recorded as they were sent, so a mask that is added later needs no new recording.
//!
//! Masked values may change, but must repeat in the same places. Where the model repeats one, the
//! replay gives this run's value. The masks of the option, the flag and `evalkit.toml` add up.

use std::collections::HashMap;
use std::ops::Range;

use evalkit_providers::Response;
use regex::Regex;
use serde_json::Value;

use crate::support::text::excerpt;
use crate::support::{Order, Problem};

/// What is proposed when a request differs from its recording, the more exact first.
const USUAL: [&str; 9] = [
    r"\d{4}-\d\d-\d\d",
    r"\d\d?:\d\d(:\d\d(\.\d+)?)?",
    r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}",
    r"\d\d?[/.]\d\d?[/.]\d{4}",
    r"(Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day",
    r"(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]* \d\d?, \d{4}",
    r"\d\d? (Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]* \d{4}",
    r"\b[0-9a-f]{8,}\b",
    r"\b[A-Za-z]+[-_][A-Za-z]*\d[0-9A-Za-z]{3,}\b",
];

/// Patterns whose matches may differ between a request and its recording.
#[derive(Clone, Debug, Default)]
pub(crate) struct Masks(Vec<Regex>);

/// One part of a recorded request, and the same part of this run's.
pub(super) struct Compared {
    pub(super) then: Value,
    pub(super) now: Value,
    pub(super) is_the_model_s: bool,
}

/// What each masked value of a recorded request is in this run.
#[derive(Default)]
pub(crate) struct Renaming {
    new_of: HashMap<String, String>,
    old_of: HashMap<String, String>,
}

impl Masks {
    pub(crate) fn add(&mut self, pattern: &str) -> Result<(), Problem> {
        let regex = Regex::new(pattern).map_err(|error| {
            let pattern = excerpt(pattern, 200);
            Problem::new(format!("the mask `{pattern}` is not a regular expression: {error}"))
        })?;
        self.0.push(regex);
        Ok(())
    }

    pub(crate) fn extend(&mut self, other: &Self) {
        self.0.extend_from_slice(&other.0);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// `None` unless the requests differ only in masked values, and those repeat in the same places.
    pub(super) fn relate(&self, parts: &[Compared]) -> Option<Renaming> {
        let mut renaming = Renaming::default();
        let mut note = |part: &Compared| {
            self.walk(&part.then, &part.now, &mut |old, new| {
                renaming.add(old, new, part.is_the_model_s)
            })
        };
        parts.iter().all(&mut note).then_some(renaming)
    }

    /// The fewest usual patterns that, with these, would make the requests the same.
    pub(super) fn lacking(&self, parts: &[Compared]) -> Option<Vec<&'static str>> {
        let suffices = |patterns: &[&str]| {
            let mut masks = self.clone();
            patterns.iter().all(|pattern| masks.add(pattern).is_ok())
                && masks.relate(parts).is_some()
        };
        let mut needed = Some(USUAL.to_vec()).filter(|all| suffices(all))?;
        for at in (0..needed.len()).rev() {
            let pattern = needed.remove(at);
            if !suffices(&needed) {
                needed.insert(at, pattern);
            }
        }
        Some(needed)
    }

    /// `response` with this run's value wherever the model repeated a recorded one.
    pub(crate) fn rename(&self, response: &Response, renaming: &Renaming) -> Response {
        let mut json = serde_json::json!(response);
        self.rename_in(&mut json, renaming);
        // By way of text, since `from_value` would compile a second reader of responses.
        serde_json::from_slice(json.to_string().as_bytes()).unwrap_or_else(|_| response.clone())
    }

    fn rename_in(&self, json: &mut Value, renaming: &Renaming) {
        match json {
            Value::String(text) => {
                for found in self.matches(text).into_iter().rev() {
                    if let Some(new) = renaming.new_of.get(&text[found.clone()]) {
                        text.replace_range(found, new);
                    }
                }
            }
            Value::Array(items) => items.iter_mut().for_each(|it| self.rename_in(it, renaming)),
            Value::Object(fields) => {
                fields.values_mut().for_each(|it| self.rename_in(it, renaming))
            }
            _ => {}
        }
    }

    fn walk(&self, then: &Value, now: &Value, pair: &mut dyn FnMut(&str, &str) -> bool) -> bool {
        match (then, now) {
            (Value::String(then), Value::String(now)) => {
                let (olds, news) = (self.matches(then), self.matches(now));
                let mut ends = (0, 0);
                olds.len() == news.len()
                    && olds.into_iter().zip(news).all(|(old, new)| {
                        let starts = std::mem::replace(&mut ends, (old.end, new.end));
                        then[starts.0..old.start] == now[starts.1..new.start]
                            && pair(&then[old], &now[new])
                    })
                    && then[ends.0..] == now[ends.1..]
            }
            (Value::Array(then), Value::Array(now)) => {
                then.len() == now.len() && then.iter().zip(now).all(|(a, b)| self.walk(a, b, pair))
            }
            (Value::Object(then), Value::Object(now)) => {
                then.len() == now.len()
                    && then
                        .iter()
                        .all(|(key, a)| now.get(key).is_some_and(|b| self.walk(a, b, pair)))
            }
            _ => then == now,
        }
    }

    /// In order. Of two that overlap, the earlier wins, and then the longer.
    fn matches(&self, text: &str) -> Vec<Range<usize>> {
        let all = self.0.iter().flat_map(|mask| mask.find_iter(text)).map(|found| found.range());
        let mut all: Vec<_> = all.filter(|found| !found.is_empty()).collect();
        all.order_by_key(|found| (found.start, usize::MAX - found.end));
        all.dedup_by(|later, kept| later.start < kept.end);
        all
    }
}

impl Renaming {
    /// Whether `old` can be `new`, given the pairs so far.
    fn add(&mut self, old: &str, new: &str, is_the_model_s: bool) -> bool {
        if let Some(known) = self.new_of.get(old) {
            return known == new;
        }
        self.new_of.insert(old.to_owned(), new.to_owned());
        // The model may have worked out "tomorrow", and one day that is the date of the run.
        is_the_model_s && old == new || self.old_of.insert(new.to_owned(), old.to_owned()).is_none()
    }
}

#[cfg(test)]
mod tests {
    use evalkit_providers::ToolCall;
    use serde_json::json;

    use super::*;

    fn masks(pattern: &str) -> Masks {
        let mut masks = Masks::default();
        masks.add(pattern).unwrap();
        masks
    }

    fn part(then: &str, now: &str) -> Compared {
        Compared { then: json!({"text": then}), now: json!({"text": now}), is_the_model_s: false }
    }

    #[test]
    fn masked_values_may_change_but_not_where_they_repeat() {
        let relates = |then, now| masks(r"#\d+").relate(&[part(then, now)]).is_some();
        assert!(relates("a #1 b #2 c #1", "a #70 b #1 c #70"));
        for now in
            ["a #7 b #8 c #8", "a #7 b #7 c #7", "a #7 B #8 c #7", "a #7 b #8 c #7!", "a #7 b c"]
        {
            assert!(!relates("a #1 b #2 c #1", now), "{now}");
        }
    }

    #[test]
    fn a_date_that_the_model_worked_out_may_become_today_s() {
        let parts = |is_the_model_s| {
            [part("day 1", "day 2"), Compared { is_the_model_s, ..part("2", "2") }]
        };
        assert!(masks(r"\d").relate(&parts(true)).is_some());
        assert!(masks(r"\d").relate(&parts(false)).is_none());
    }

    #[test]
    fn a_repeated_value_is_replaced_once_and_another_is_left() {
        let masks = masks(r"#\d+");
        let renaming = masks.relate(&[part("#1 #2", "#2 #3")]).unwrap();
        let reply = |ids| Response::calls([ToolCall::new("get", json!({"ids": ids}))]);
        assert_eq!(masks.rename(&reply("#1, #2, #12"), &renaming), reply("#2, #3, #12"));
    }

    #[test]
    fn only_the_masks_that_are_needed_are_proposed_and_none_for_an_edit() {
        let lacking = |then, now| Masks::default().lacking(&[part(then, now)]);
        assert_eq!(lacking("On 2026-01-02 at 9:30", "On 2026-01-03 at 9:30").unwrap(), [USUAL[0]]);
        assert_eq!(lacking("2026-01-02T09:30:00Z", "2026-01-03T10:00:01Z").unwrap(), USUAL[..2]);
        let ids = ["0a1b2c3d-0000-4000-8000-0123456789ab", "9f1b2c3d-1111-4222-8333-0123456789ff"];
        assert_eq!(lacking(ids[0], ids[1]).unwrap(), [USUAL[2]]);
        assert_eq!(lacking("Refund 5 on 2026-01-02", "Refund 6 on 2026-01-03"), None);
    }
}

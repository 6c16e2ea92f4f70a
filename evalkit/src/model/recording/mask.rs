//! Lets a request replay although a date or an id in it has changed since it was recorded.
//!
//! Requests are recorded as they were sent, so a mask that is added later needs no new recording.
//!
//! Masked values may change, but must repeat in the same places. Where the model repeats one, the
//! replay gives this run's value. No mask covers a row's own words. The masks of the option, the
//! flag and `evalkit.toml` add up. The [working folder](super::folder), the proxy's address and the
//! session's id are always masked.

use std::ops::Range;
use std::sync::LazyLock;

use evalkit_providers::Response;
use regex::Regex;
use serde_json::Value;

use super::comparable::{Author, Comparable, Rewrite};
use super::folder::Relocation;
use super::renaming::{Renaming, Scope};
use super::row_words::{RowWords, quotes};
use crate::context::SESSION_PATTERN;
use crate::support::Problem;
use crate::support::pattern;
use crate::support::text::excerpt;

/// Matches what evalkit makes anew for each trial: the proxy's address and the session's id. An agent
/// may show either to a model.
static MADE_ANEW: LazyLock<Regex> = LazyLock::new(|| {
    let address = r"127\.0\.0\.1:[0-9]+/t/[0-9a-f]{32}";
    Regex::new(&format!("{address}|{SESSION_PATTERN}")).expect("the pattern is fixed")
});

/// Patterns whose matches may differ between a request and its recording.
#[derive(Clone, Debug, Default)]
pub(crate) struct Masks(Vec<Regex>);

impl Masks {
    pub(crate) fn add(&mut self, pattern: &str) -> Result<(), Problem> {
        let regex = pattern::compile(pattern).map_err(|error| {
            let pattern = excerpt(pattern, 200);
            Problem::new(format!("the mask `{pattern}` is not a regular expression: {error}"))
        })?;
        self.0.push(regex);
        Ok(())
    }

    pub(crate) fn extend(&mut self, other: &Self) {
        self.0.extend_from_slice(&other.0);
    }

    pub(crate) fn patterns(&self) -> Vec<String> {
        self.0.iter().map(Regex::to_string).collect()
    }

    /// `None` unless the requests differ only in values that may change.
    pub(super) fn relate(
        &self,
        then: &Comparable,
        now: &Comparable,
        row: &RowWords,
    ) -> Option<Renaming> {
        let (aligned, renaming) = self.align(then, now, row);
        (aligned == *now).then_some(renaming)
    }

    /// The recorded request, with this run's value wherever one may change. What still differs
    /// from `now` is a real difference.
    pub(super) fn align(
        &self,
        then: &Comparable,
        now: &Comparable,
        row: &RowWords,
    ) -> (Comparable, Renaming) {
        let relocation = Relocation::between(then.folder.as_deref(), now.folder.as_deref());
        // A row that was edited to name the new folder asks a new question.
        let relocation = relocation.filter(|relocation| {
            relocation.destination_in(row).values().all(|value| has(then, value))
        });
        let mut alignment =
            Alignment { masks: self, row, then, relocation, renaming: Renaming::default() };
        let aligned = then.rewritten(now, &mut alignment);
        (aligned, alignment.renaming.for_an_answer(row))
    }

    /// `response` with this run's value wherever the model repeated a recorded one.
    pub(super) fn rename(&self, response: &Response, renaming: &Renaming) -> Response {
        if renaming.changes_nothing() {
            return response.clone();
        }
        let mut json = serde_json::json!(response);
        renaming.apply(&mut json, Scope::Everything, &|text| self.matches(text));
        serde_json::from_value(json).unwrap_or_else(|_| response.clone())
    }

    /// The ranges of `text` that a mask matches, in order. Of two that overlap, the earlier wins, and
    /// then the longer.
    fn matches(&self, text: &str) -> Vec<Range<usize>> {
        let mut all = Vec::new();
        for mask in self.0.iter().chain([&*MADE_ANEW]) {
            for found in mask.find_iter(text) {
                if !found.is_empty() {
                    all.push(found.range());
                }
            }
        }
        all.sort_by_key(|found| (found.start, usize::MAX - found.end));
        all.dedup_by(|later, kept| later.start < kept.end);
        all
    }
}

/// One recorded request, while it is brought in line with this run's.
struct Alignment<'a> {
    masks: &'a Masks,
    row: &'a RowWords,
    then: &'a Comparable,
    relocation: Option<Relocation>,
    renaming: Renaming,
}

impl Rewrite for Alignment<'_> {
    fn turn_of_the_model(&self, then: &Value) -> Value {
        let mut turn = then.clone();
        if !self.renaming.changes_nothing() {
            let renaming = self.renaming.clone().for_an_answer(self.row);
            renaming.apply(&mut turn, Scope::KeysAndNumbers, &|text| self.masks.matches(text));
        }
        turn
    }

    fn text(&mut self, then: &str, now: &str, author: Author) -> String {
        let moved = self.relocation.as_ref().and_then(|folders| folders.align(then, now, self.row));
        if moved.is_some() {
            self.renaming.relocation.clone_from(&self.relocation);
        }
        self.with_masked_values(moved.as_deref().unwrap_or(then), now, author)
    }
}

impl Alignment<'_> {
    /// Returns the recorded text `then` with its masked values replaced by those of `now`, paired in
    /// order. A value that comes from the row is not replaced, so an edit of the row still shows as a
    /// difference.
    fn with_masked_values(&mut self, then: &str, now: &str, author: Author) -> String {
        let (olds, news) = (self.masks.matches(then), self.masks.matches(now));
        let may_change = !olds.is_empty() && then != now;
        let quoted = if may_change { self.row.quoted_in(now) } else { Vec::new() };
        let (mut aligned, mut done) = (String::with_capacity(then.len()), 0);
        for (old_place, new_place) in olds.into_iter().zip(news) {
            let (old, new) = (&then[old_place.clone()], &now[new_place.clone()]);
            aligned += &then[done..old_place.start];
            done = old_place.end;
            if old == new && self.renaming.keeps(old, self.row) {
                aligned += old;
                continue;
            }
            let mut covered = quoted.iter().filter(|place| overlap(place, &new_place));
            let is_the_row_s = old != new
                && (covered.any(|place| !is_a_kept_number(&now[place.clone()], old))
                    || self.came_from_an_edit(new));
            if is_the_row_s {
                aligned += old;
            } else {
                aligned += self.renaming.add(old, new, author);
            }
        }
        aligned + &then[done..]
    }

    /// Whether `new` is part of a row value that the recorded request lacks, which means that the row
    /// was edited. This catches an agent that extracts a date from the row and puts it elsewhere. If
    /// the recorded request has that row value too, today merely happens to be the date that the row
    /// names.
    fn came_from_an_edit(&self, new: &str) -> bool {
        !self.row.holding(new).all(|value| has(self.then, value))
    }
}

fn has(request: &Comparable, value: &str) -> bool {
    request.texts().iter().any(|text| quotes(text, value))
}

fn overlap(a: &Range<usize>, b: &Range<usize>) -> bool {
    a.start < b.end && b.start < a.end
}

/// Whether a row's number is in the recorded value too, as a row's year is in today's date.
fn is_a_kept_number(value: &str, old: &str) -> bool {
    value.len() <= 4 && value.bytes().all(|byte| byte.is_ascii_digit()) && quotes(old, value)
}

#[cfg(test)]
mod tests {
    use evalkit_providers::{ToolCall, long_integer};
    use serde_json::json;

    use super::*;

    const DATE: &str = r"\d{4}-\d\d-\d\d";

    fn masks(pattern: &str) -> Masks {
        let mut masks = Masks::default();
        masks.add(pattern).unwrap();
        masks
    }

    fn said(text: &str) -> Comparable {
        Comparable { messages: vec![json!({"role": "user", "text": text})], ..Default::default() }
    }

    fn relates(mask: &str, row: Value, then: &str, now: &str) -> bool {
        masks(mask).relate(&said(then), &said(now), &RowWords::of(&row, |_| true)).is_some()
    }

    #[test]
    fn masked_values_may_change_but_not_where_they_repeat() {
        let relates = |now| relates(r"#\d+", Value::Null, "a #1 b #2 c #1", now);
        assert!(relates("a #70 b #1 c #70"));
        for now in [
            "a #7 b #8 c #8",
            "a #7 b #8 c #1",
            "a #7 b #7 c #7",
            "a #2 b #2 c #2",
            "a #7 B #8 c #7",
            "a #7 b #8 c #7!",
            "a #7 b c",
        ] {
            assert!(!relates(now), "{now}");
        }
    }

    #[test]
    fn a_date_that_the_model_worked_out_may_become_today_s() {
        let relates = |role| {
            let [mut then, mut now] = [said("day 1"), said("day 2")];
            for request in [&mut then, &mut now] {
                request.messages.push(json!({"role": role, "text": "2"}));
            }
            masks(r"\d").relate(&then, &now, &RowWords::default()).is_some()
        };
        assert!(relates("assistant") && !relates("tool"));
    }

    #[test]
    fn a_repeated_value_is_replaced_once_and_another_is_left() {
        let masks = masks(r"#\d+");
        let renaming = masks.relate(&said("#1 #2"), &said("#2 #3"), &RowWords::default()).unwrap();
        let reply = |ids| Response::calls([ToolCall::new("get", json!({"ids": ids}))]);
        assert_eq!(masks.rename(&reply("#1, #2, #12"), &renaming), reply("#2, #3, #12"));
    }

    /// The recorded `arguments` as a replay gives them. The request that then holds them must
    /// replay too, and one that holds anything else must not.
    fn replayed(mask: &str, [then, now]: [&str; 2], arguments: &str) -> String {
        let (masks, row) = (masks(mask), RowWords::default());
        let renaming = masks.relate(&said(then), &said(now), &row).unwrap();
        let recorded = Response::calls([ToolCall::new("get", json!(arguments))]);
        let given = masks.rename(&recorded, &renaming);
        let next = |text, calls: &[ToolCall]| {
            let mut request = said(text);
            request.messages.push(json!({"role": "assistant", "tool_calls": calls}));
            request
        };
        let then = next(then, &recorded.tool_calls);
        assert!(masks.relate(&then, &next(now, &given.tool_calls), &row).is_some(), "{arguments}");
        let other = [ToolCall::new("get", json!({"id": 99999}))];
        assert!(masks.relate(&then, &next(now, &other), &row).is_none(), "{arguments}");
        long_integer::to_text(&json!(given.tool_calls[0].arguments()))
    }

    #[test]
    fn a_repeated_id_is_replaced_in_keys_and_as_a_number() {
        let (long, longer) = ("18446744073709551616", "98446744073709551616");
        for [a, b, c] in
            [["11111", "22222", "33333"], [long, longer, "77777"], ["77777", long, longer]]
        {
            let prompts = [&*format!("{a} {b}"), &*format!("{b} {c}")];
            let arguments = |x, y| format!(r#"{{"id":{x},"by {x}":"{x}","by {y}":[{y},55555]}}"#);
            assert_eq!(replayed(r"\d+", prompts, &arguments(a, b)), arguments(b, c));
        }
    }

    #[test]
    fn a_short_value_and_keys_that_would_become_one_stay_as_recorded() {
        let short = r#"{"line12":"a","seats":12}"#;
        assert_eq!(replayed(r"\d+", ["at 12", "at 13"], short), short);
        let days = r#"{"2026-05-01":1,"2026-05-02":2}"#;
        assert_eq!(replayed(DATE, ["2026-05-01", "2026-05-02"], days), days);
    }

    #[test]
    fn the_working_folder_is_replaced_once_in_a_key() {
        let within = |folder: &str| Comparable { folder: Some(folder.into()), ..said(folder) };
        let masks = Masks::default();
        let renaming = masks.relate(&within("/app"), &within("/app/ci"), &RowWords::default());
        let write = |path: &str| Response::calls([ToolCall::new("write", json!({path: path}))]);
        assert_eq!(masks.rename(&write("/app/a"), &renaming.unwrap()), write("/app/ci/a"));
    }

    #[test]
    fn no_mask_hides_an_edit_of_the_row() {
        for (mask, row, then, now) in [
            (DATE, json!("Fly on 2026-05-02"), "Fly on 2026-05-01", "Fly on 2026-05-02"),
            (".+", json!("Refund it"), "Task: Refund it twice.", "Task: Refund it."),
            (r"A-\d+", json!("refund a-1042"), "The order is A-1041", "The order is A-1042"),
            (r"A-\d+", json!({"order": 1042}), "Refund A-1041", "Refund A-1042"),
            (r"pay \d+", json!({"amount": 6}), "pay 5", "pay 6"),
            ("Q: .*", json!("say \"no\" now"), r#"Q: say \"no\" later"#, r#"Q: say \"no\" now"#),
            (DATE, json!({"rain": {"2026-05-02": 1}}), "{2026-05-01: 1}", "{2026-05-02: 1}"),
        ] {
            assert!(relates(mask, Value::Null, then, now), "{now}");
            assert!(!relates(mask, row, then, now), "{now}");
        }
    }

    #[test]
    fn today_s_date_may_change_beside_a_row_that_happens_to_share_it() {
        let row = json!({"prompt": "Fly on 2026-05-12", "seats": 12, "year": 2026});
        let on = |day| format!("Today is 2026-05-{day}. Fly on 2026-05-12");
        for (then, now) in [(10, 11), (11, 12), (12, 13)] {
            assert!(relates(DATE, row.clone(), &on(then), &on(now)), "{then} to {now}");
        }
        let (masks, row) = (masks(DATE), RowWords::of(&row, |_| true));
        let renaming = masks.relate(&said(&on(12)), &said(&on(13)), &row).unwrap();
        let reply = Response::text("Booked for 2026-05-12");
        assert_eq!(masks.rename(&reply, &renaming), reply);
    }

    #[test]
    fn a_new_date_makes_no_wrong_call_right_and_no_right_one_wrong() {
        let expected = |day: &str| json!([{"name": "book", "arguments": {"day": day}}]);
        for (prompt, day, given) in [
            ("Book 2026-03-05", "2026-03-05", "2026-03-01"),
            ("Book 1 March", "2026-03-01", "2026-03-01"),
            // A dataset that is written anew each day expects this run's date.
            ("Book today", "2026-03-05", "2026-03-05"),
        ] {
            let row = json!({"prompt": prompt, "expected": expected(day)});
            let (masks, row) = (masks(DATE), RowWords::of(&row, |name| name == "prompt"));
            let [mut then, mut now] =
                [1, 5].map(|day| said(&format!("Today 2026-03-0{day}. {prompt}")));
            let renaming = masks.relate(&then, &now, &row).unwrap();
            assert_eq!(
                masks.rename(&Response::text("2026-03-01"), &renaming).text,
                given,
                "{prompt}"
            );
            for role in ["assistant", "tool"] {
                then.messages.push(json!({"role": role, "text": "2026-03-01"}));
                now.messages.push(json!({"role": role, "text": given}));
            }
            assert!(masks.relate(&then, &now, &row).is_some(), "{prompt}");
        }
    }

    /// How a request recorded in `/home/ann` answers one in `/ci`, where the model had read a file.
    fn path_read(row: &str, then: &str, now: &str) -> Option<Value> {
        let within = |folder: &str, text| Comparable { folder: Some(folder.into()), ..said(text) };
        let (masks, row) = (masks(DATE), RowWords::of(&json!(row), |_| true));
        let renaming = masks.relate(&within("/home/ann", then), &within("/ci", now), &row)?;
        let recorded = Response::calls([ToolCall::new("read", json!({"path": "/home/ann/a"}))]);
        masks.rename(&recorded, &renaming).tool_calls[0].arg("path").cloned()
    }

    #[test]
    fn the_working_folder_may_change_and_no_other_path() {
        let read = path_read("Ask ann", "2026-01-01 in /home/ann/x", "2026-01-02 in /ci/x");
        assert_eq!(read.unwrap(), "/ci/a");
        for (then, now) in [("/home/ann/x", "/ci"), ("/srv", "/ci"), ("/home/ann", "/ci2")] {
            assert_eq!(path_read("", then, now), None, "{then} to {now}");
        }
    }

    #[test]
    fn a_path_that_is_the_same_in_both_folders_is_not_the_working_folder() {
        let text = "Copy /home/ann to /ci";
        assert_eq!(path_read("", text, text).unwrap(), "/home/ann/a");
    }

    #[test]
    fn a_folder_in_a_row_is_the_row_s_own_word() {
        let then = "In /home/ann: Read /home/ann/a";
        assert_eq!(path_read("Read /ci/a", then, "In /ci: Read /ci/a"), None);
        let unedited = path_read("Read /home/ann/a", then, "In /ci: Read /home/ann/a");
        assert_eq!(unedited.unwrap(), "/home/ann/a");
    }

    #[test]
    fn a_mask_for_ids_does_not_hide_another_picture() {
        assert!(!relates(
            "[0-9a-f]{16}",
            Value::Null,
            "image#0123456789abcdef",
            "image#1123456789abcdef"
        ));
    }
}

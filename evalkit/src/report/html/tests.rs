use serde_json::{Value, json};

use super::cases::Limits;
use super::{RunPage, Sources, Trend};
use crate::results::record::{
    BaselineRecord, Comparison, Listed, StressRecord, TestRecord, TrialRecord, VariantRecord,
};
use crate::results::store::{Record, StoredRun};
use crate::results::summary::scripted::{Script, TEST, failing, trial};
use crate::results::summary::{Policy, RunSummary};
use crate::score::{Fault, Route, Score};
use crate::scoring::check::{self, Layers};
use crate::scoring::expect::{Expect, call};
use crate::trace::Trace;

fn page(run: &StoredRun, limits: Limits) -> String {
    let (summary, trend) = (&RunSummary::of(run, &Policy::default()).unwrap(), &Trend::default());
    let sources = Sources { run, summary, tags: &[], is_running: false, trend, against: None };
    RunPage::within(&sources, limits).unwrap().to_string()
}

/// The row of each listed trial, and its detail if that was kept.
fn listed(page: &str) -> Vec<(String, Option<Value>)> {
    let data = page.split_once("x-ndjson\">").unwrap().1.split_once("</script>").unwrap().0;
    let parse = |(entry, detail): (&str, &str)| {
        let entry: Value = serde_json::from_str(entry).unwrap();
        (entry["row"].as_str().unwrap().to_owned(), serde_json::from_str(detail).ok())
    };
    data.lines().filter_map(|line| line.split_once('\t')).map(parse).collect()
}

/// A run of `script`, and of a second test whose only trial, `other`, fails.
fn with_second_test(script: &Script, production: bool) -> StoredRun {
    let name = "z".to_owned();
    let last = TrialRecord { test: name.clone(), ..trial("other", 0).taking(5.0, Some(7.0)) };
    let plan = TestRecord { name, cases: 1, selected: 1, production, ..script.plan.clone() };
    script.store([Record::Test(&plan), Record::Trial(&last)])
}

#[test]
fn past_its_size_a_page_keeps_the_failures_and_says_what_it_left_out() {
    let script = Script::new(&[], (0..30).map(|row| trial(row, row < 27)));
    let page = page(&script.store([]), Limits { trials: 5, ..Limits::default() });
    let rows: Vec<_> = listed(&page).into_iter().map(|(row, _)| row).collect();
    assert_eq!(rows, ["27", "28", "29", "0", "1"]);
    assert!(page.contains("left out 25 that passed and none that failed"));
    assert!(page.contains("90.0% (n = 30,"));
}

#[test]
fn one_tests_failures_do_not_crowd_out_anothers() {
    let script = Script::new(&[], failing(20, 30));
    let page = page(&with_second_test(&script, false), Limits { trials: 3, ..Limits::default() });
    let rows: Vec<_> = listed(&page).into_iter().map(|(row, _)| row).collect();
    assert_eq!(rows, ["0", "1", "other"]);
    assert!(page.contains("left out 10 that passed and 18 that failed"));
}

#[test]
fn transcripts_that_do_not_fit_are_those_of_passes() {
    let long = |row: u32| TrialRecord { reason: Some("x".repeat(10_000)), ..trial(row, row < 8) };
    let script = Script::new(&[], (0..10).map(long));
    let page = page(&script.store([]), Limits { detail_bytes: 35_000, ..Limits::default() });
    let listed = listed(&page);
    let kept: Vec<_> =
        listed.iter().filter(|entry| entry.1.is_some()).map(|entry| &entry.0).collect();
    assert_eq!((listed.len(), kept), (10, vec![&"8".into(), &"9".into(), &"0".into()]));
    assert!(page.contains("left out those of 7 of the trials"));
}

#[test]
fn past_200_tests_those_that_failed_keep_their_sections() {
    let script = Script::new(&["score >= 1"], failing(0, 1));
    let named = |n| format!("z{n:03}");
    let plans: Vec<_> =
        (0..202).map(|n| TestRecord { name: named(n), ..script.plan.clone() }).collect();
    let trials: Vec<_> =
        (0..202).map(|n| TrialRecord { test: named(n), ..trial(0, n < 201) }).collect();
    let run = script.store(plans.iter().map(Record::Test).chain(trials.iter().map(Record::Trial)));
    let page = page(&run, Limits::default());
    assert!(page.contains("id=\"test-202\"") && !page.contains("#test-201"));
    assert!(page.contains("left out the details of 3 tests"));
}

#[test]
fn an_endless_conversation_is_cut_with_a_note() {
    let step = json!({"message": {"role": "user", "text": "é".repeat(20_005)}});
    let trace = serde_json::from_value(json!({"steps": vec![step; 10]})).unwrap();
    let script = Script::new(&[], [TrialRecord { trace, ..trial(0, 0) }]);
    let detail = listed(&page(&script.store([]), Limits::default())).remove(0).1.unwrap();
    assert_eq!(detail["notes"], json!(["Only the first 4 of 10 steps are shown."]));
    assert!(detail["steps"][0]["text"].as_str().unwrap().ends_with("é… (5 more characters)"));
}

#[test]
fn production_figures_stay_out_of_the_releases() {
    let script = Script::new(&[], failing(0, 2).map(|trial| trial.taking(5.0, Some(1.0))));
    let page = page(&with_second_test(&script, true), Limits::default());
    let groups = page.split_once("<section id=\"tests\">").unwrap().1;
    let (release, production) = groups.split_once("<section id=\"production\">").unwrap();
    assert!(
        release.contains("200 tokens in, 20 out, cost $2.00") && !release.contains("z: FAILED")
    );
    assert!(
        production.contains("100 tokens in, 10 out, cost $7.00")
            && production.contains("z: FAILED")
    );
}

#[test]
fn a_large_matrix_keeps_its_mistakes() {
    let routed = |row: u32| {
        let called = if row == 99 { 98 } else { row };
        let [expected, called] = [row, called].map(|tool| Some(format!("t{tool}")));
        TrialRecord { routes: vec![Route { expected, called, invented: false }], ..trial(row, 1) }
    };
    let page = page(&Script::new(&[], (0..100).map(routed)).store([]), Limits::default());
    assert!(
        page.contains("30 most confused of 100 tools") && page.contains("expected t99, called t98")
    );
}

#[test]
fn a_page_shows_the_stored_differences_and_finds_none_in_a_reason() {
    let shown = |score: Score| {
        let failed =
            TrialRecord { reason: score.reason, differences: score.differences, ..trial(0, 0) };
        let page = page(&Script::new(&[], [failed]).store([]), Limits::default());
        let detail = listed(&page).remove(0).1.unwrap();
        let row = |difference: &Value| {
            json!([difference["path"], difference["expected"], difference["got"]])
        };
        detail["differences"].as_array().unwrap().iter().map(row).collect::<Value>()
    };
    let of_call = |arguments: Value, expected: Expect| {
        let tool = json!({"call": {"name": "find", "arguments": arguments}, "status": "ok"});
        let trace = json!({"steps": [{"tool": tool}], "ending": "completed"});
        shown(serde_json::from_value::<Trace>(trace).unwrap().score_calls([expected]))
    };
    let find = || call("find").arg("order id", 4);
    let long = "a was b, expected c".repeat(20);
    assert_eq!(of_call(json!({}), find()), json!([["find: order id", "4", null]]));
    assert_eq!(
        of_call(json!({"order id": long}), find()),
        json!([["find: order id", "4", format!("{long:?}")]])
    );
    assert_eq!(
        of_call(json!({"id": 4}), call("pay")),
        json!([["missing call", "pay", null], ["unexpected call", null, "find(id: 4)"]])
    );
    let checked = check::json_subset(json!({"a": 1, "b": 2}), json!({"a": 7, "b": 8}));
    let layers = Layers::new().check("state", checked.reason("my own words"));
    assert_eq!(
        shown(layers.check("tone", check::one_of("rude", ["kind"])).score()),
        json!([
            ["state: a", "7", "1"],
            ["state: b", "8", "2"],
            ["tone", r#"one of ["kind"]"#, r#""rude""#]
        ])
    );
    assert_eq!(shown(Score::new(0.0).reason("paid: expected 1, got 2")), json!([]));
}

#[test]
fn of_long_values_the_place_where_they_part_is_stored() {
    let [expected, got] = ["left", "right"].map(|end| "x".repeat(50_000) + end);
    let stored = check::json_subset(got, expected).differences.remove(0);
    let lead = "x".repeat(30);
    assert_eq!(stored.expected, Some(format!("…{lead}left\"")));
    assert_eq!(stored.got, Some(format!("…{lead}right\"")));
}

#[test]
fn a_pass_despite_an_outage_says_so_beside_the_verdict() {
    let is_told = |last: TrialRecord| {
        let script = Script::new(&["score >= 0.5"], [trial(0, 1), trial(1, 1), last]);
        page(&script.store([]), Limits::default()).contains("passed although a provider")
    };
    assert!(is_told(trial(2, 0).faulted(Fault::Provider)));
    assert!(!is_told(trial(2, 0)));
}

/// The page's comparisons, as its script reads them.
fn pairings(page: &str) -> Value {
    let about = page.split_once("x-ndjson\">").unwrap().1.lines().next().unwrap();
    serde_json::from_str::<Value>(about).unwrap()["pairings"].take()
}

#[test]
fn past_its_size_a_page_keeps_both_sides_of_what_moved_before_other_passes() {
    let of = |model, failed| (0..30).map(move |row| trial(row, row != failed).by(model));
    let script = Script::new(&[], of("a", 28).chain(of("b", 29)));
    let page = page(&script.store([]), Limits { trials: 4, ..Limits::default() });
    let rows: Vec<_> = listed(&page).into_iter().map(|(row, _)| row).collect();
    assert_eq!(rows, ["28", "29", "28", "29"]);
    assert!(page.contains("left out 56 that passed and none that failed"));
}

#[test]
fn an_outage_breaks_no_case_between_two_models() {
    let faulted = trial(1, 0).by("b").faulted(Fault::Provider);
    let trials = [trial(0, 1).by("a"), trial(1, 1).by("a"), trial(0, 0).by("b"), faulted];
    let page = page(&Script::new(&[], trials).store([]), Limits::default());
    assert!(page.contains(">1 case broke<"));
    assert_eq!(pairings(&page)[0]["cases"].as_object().unwrap().len(), 1);
}

#[test]
fn a_pass_with_broken_cases_is_not_green_and_an_old_run_says_which_ids_it_lacks() {
    let broke = Listed { count: 3, rows: vec!["0".to_owned(), "1".to_owned()] };
    let found = Comparison { model: "m".into(), against: "m".into(), broke, ..Default::default() };
    let (test, name) = (TEST.to_owned(), "main".to_owned());
    let record = BaselineRecord { test, name, comparisons: vec![found], ..Default::default() };
    let script = Script::new(&["score >= 0.5"], failing(3, 30));
    let page = page(&script.store([Record::Baseline(&record)]), Limits::default());
    let verdict = page.split_once("class=\"verdict ").unwrap().1.split_once("</header>").unwrap().0;
    assert!(verdict.starts_with("warning") && verdict.contains(">3 cases broke<"), "{verdict}");
    assert!(verdict.contains("the ids of only 2 of them"));
    assert_eq!(pairings(&page)[0]["cases"].as_object().unwrap().len(), 2);
}

#[test]
fn every_case_that_did_not_hold_under_a_stress_is_on_the_page() {
    let stressed = |trial: TrialRecord| {
        let changes = vec!["scripted".to_owned()];
        let stress = Some(StressRecord { changes, held: Some(false), ..Default::default() });
        TrialRecord { variant: Some("order".to_owned()), stress, ..trial }
    };
    let mut script = Script::new(&[], failing(0, 268).chain(failing(268, 268).map(stressed)));
    script.plan.variants[0].stress = true;
    script.plan.variants.insert(0, VariantRecord::default());
    let page = page(&script.store([]), Limits::default());
    assert!(page.contains(">268 cases did not hold<") && !page.contains("the ids of only"));
    assert_eq!(pairings(&page)[0]["cases"].as_object().unwrap().len(), 268);
}

#[test]
fn only_a_metric_of_which_more_is_better_is_marked_as_a_pass_or_a_failure() {
    let trial = trial(0, 0).with("check", 0).with("tidy", 1).with("leaked", 1).with("tone", 0.5);
    let page = page(&Script::new(&["leaked <= 0"], [trial]).store([]), Limits::default());
    let detail = listed(&page).remove(0).1.unwrap();
    let marks = detail["metrics"].as_array().unwrap().iter().map(|metric| &metric["passed"]);
    assert_eq!(json!(Vec::from_iter(marks)), json!([false, true, null, null]));
}

#[test]
fn a_transcript_has_a_sub_agents_words_and_calls_and_not_those_of_plain_code() {
    let call = |id, name| json!({"tool": {"call": {"id": id, "name": name}, "status": "ok"}});
    let user = json!({"message": {"role": "user", "text": "Refund it."}});
    let mut outer = call("1", "ask");
    outer["steps"] = json!([call("", "log"), user, call("2", "refund")]);
    let trace = serde_json::from_value(json!({"steps": [user, outer, user]})).unwrap();
    let script = Script::new(&[], [TrialRecord { trace, ..trial(0, 1) }]);
    let detail = listed(&page(&script.store([]), Limits::default())).remove(0).1.unwrap();
    let place = |step: &Value| json!([step["thread"], step["turn"], step["call"]]);
    assert_eq!(
        detail["steps"].as_array().unwrap().iter().map(place).collect::<Value>(),
        json!([
            ["main", 1, null],
            ["main", null, 1],
            [null, null, null],
            ["nested", null, null],
            ["nested", null, 2],
            ["main", 2, null]
        ])
    );
}

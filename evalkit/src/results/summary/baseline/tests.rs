use std::fs;

use tempfile::TempDir;

use super::save::Saved;
use super::*;
use crate::results::record::{Comparison, Finding, TrialRecord};
use crate::results::store::Record;
use crate::results::summary::scripted::{Script, TEST, failing, trial};
use crate::results::summary::tests::assert_fails;
use crate::results::summary::{TestSummary, paired, summarize};
use crate::score::Fault;

/// A package with the baseline `main`.
struct Package(TempDir);

impl Package {
    fn saving(script: &Script) -> Self {
        let package = Self(TempDir::new().unwrap());
        package.save(script).unwrap();
        package
    }

    fn open(&self) -> Result<Baseline, Problem> {
        Baseline::open(self.0.path(), "main")
    }

    fn save(&self, script: &Script) -> Result<Saved, Problem> {
        self.open()?.save(&script.store([]))
    }

    fn file(&self) -> PathBuf {
        self.0.path().join("tests/baselines/main.jsonl")
    }

    fn text(&self) -> String {
        fs::read_to_string(self.file()).unwrap()
    }

    fn judge(&self, script: &Script) -> TestSummary {
        let record = self.open().unwrap().judge(&script.store([]), TEST).unwrap().unwrap();
        summarize(&script.store([Record::Baseline(&record)]), TEST, &Policy::default()).unwrap()
    }

    fn compare(&self, script: &Script) -> Comparison {
        self.judge(script).baseline.unwrap().comparisons.remove(0)
    }
}

fn lenient(trials: impl IntoIterator<Item = TrialRecord>) -> Script {
    Script::new(&["score >= 0"], trials)
}

#[test]
fn five_broken_cases_are_a_regression_and_four_are_too_few_to_tell() {
    let package = Package::saving(&lenient(failing(0, 50)));
    assert_fails(&package.judge(&lenient(failing(5, 50))), "regression");
    assert!(package.judge(&lenient(failing(4, 50))).passed());
    let four = package.compare(&lenient(failing(4, 50)));
    assert_eq!((four.finding, four.broke.rows.join(" ")), (Finding::TooFewCases, "0 1 2 3".into()));
    assert_eq!(package.compare(&lenient(failing(0, 50))).finding, Finding::Unchanged);
}

#[test]
fn cases_that_trade_places_are_listed_and_no_regression() {
    let package = Package::saving(&lenient(failing(4, 20)));
    let traded = package.compare(&lenient((0..20).map(|row| trial(row, row < 15))));
    assert_eq!(
        (traded.finding, traded.broke.count, traded.fixed.count),
        (Finding::NotSignificant, 5, 4)
    );
}

#[test]
fn the_test_is_corrected_for_the_number_of_metrics_and_knows_which_way_is_worse() {
    let script = |rude| {
        Script::new(&["rude <= 1"], (0..30).map(|row| trial(row, 1).with("rude", row < rude)))
    };
    let package = Package::saving(&script(10));
    assert_eq!(package.compare(&script(15)).changes[1].p_value.mul_add(1e6, 0.5).floor(), 62_500.0);
    let findings = [15, 16, 0].map(|rude| package.compare(&script(rude)).finding);
    assert_eq!(findings, [Finding::TooFewCases, Finding::Worse, Finding::Better]);
}

#[test]
fn vanished_cases_fail_unless_a_filter_left_them_out_and_new_ones_do_not() {
    let package = Package::saving(&lenient(failing(0, 5)));
    assert_fails(
        &package.judge(&lenient(failing(0, 3))),
        "2 cases vanished since the baseline `main`: 3, 4",
    );
    assert_fails(&package.judge(&lenient((1..6).map(|row| trial(row, 1)))), "1 case vanished");
    assert!(package.judge(&lenient(failing(0, 3)).changed(|s| s.plan.filtered = true)).passed());
    assert!(package.judge(&lenient(failing(0, 6))).passed());
}

#[test]
fn a_missing_file_test_model_or_comparison_fails() {
    let script = lenient(failing(0, 5));
    assert_fails(
        &Package(TempDir::new().unwrap()).judge(&script),
        "the baseline `main` is missing:",
    );
    let other = lenient([TrialRecord { test: "other".into(), ..trial(0, 1) }]);
    assert_fails(
        &Package::saving(&other).judge(&script),
        "the baseline `main` is missing the test",
    );
    let two = lenient([trial(0, 1).by("a"), trial(0, 1).by("b")]);
    assert_fails(&Package::saving(&two).judge(&script), "the baseline `main` is missing m,");
    let cut_short = script.changed(|script| script.header.flags.baseline = Some("main".into()));
    assert_fails(&cut_short.summary(), "the run ended before");
}

#[test]
fn a_misspelt_name_is_not_taken_for_a_new_baseline() {
    let package = Package::saving(&lenient(failing(0, 5)));
    let problem = |name| Baseline::open(package.0.path(), name).unwrap().lacks(TEST).unwrap();
    assert!(problem("mian").to_string().contains("did you mean `main`?"));
    assert!(problem("main.jsonl").to_string().contains("did you mean `main`?"));
    assert!(!problem("release").to_string().contains("did you mean"));
}

#[test]
fn a_baseline_of_one_model_judges_another() {
    let package = Package::saving(&lenient(failing(0, 20)));
    let comparison = package.compare(&lenient(failing(9, 20).map(|trial| trial.by("new"))));
    assert_eq!((&*comparison.against, comparison.finding), ("m", Finding::Worse));
}

#[test]
fn the_file_is_sorted_and_saving_replaces_only_whole_tests() {
    let trials = [
        trial("r10", 0.25).with("b", 0),
        trial("r2", 1).repeated(1).with("b", 1),
        trial("r10", 0).repeated(1).faulted(Fault::Panic),
        trial("r2", 1),
    ];
    let script = lenient(trials).changed(|script| script.header.target = "evals".into());
    let package = Package::saving(&script);
    let saved = r#"{"version":1}
{"test":"suite::routing","target":"evals","model":"m","cases":2}
{"row":"r2","score":[1,1],"metrics":{"b":[null,1]}}
{"row":"r10","score":[0.25,null],"metrics":{"b":[0,null]}}
"#;
    assert_eq!(package.text(), saved);

    let refused = [
        lenient(failing(0, 2)).changed(|script| script.plan.filtered = true),
        lenient(failing(0, 2)).changed(|script| script.plan.cases = 3),
        lenient([trial(0, 1), trial(1, 0).faulted(Fault::Provider)]),
        lenient([TrialRecord { asked: Some("m".into()), ..trial(0, 1).by("spare") }]),
    ];
    for script in refused {
        assert!(package.save(&script).unwrap_err().to_string().contains("was not saved"));
        assert_eq!(package.text(), saved);
    }
    package.save(&lenient([TrialRecord { test: "z".into(), ..trial(0, 1) }])).unwrap();
    assert_eq!(package.text().strip_prefix(saved).unwrap().lines().count(), 2);
}

#[test]
fn a_crash_replaces_a_score_only_if_a_gate_allows_it() {
    let package = Package::saving(&lenient(failing(0, 3)));
    let good = package.text();
    let crashing = || [trial(0, 1), trial(1, 0).faulted(Fault::Error), trial(2, 1)];
    let refusal = package.save(&Script::new(&[], crashing())).unwrap_err().to_string();
    assert!(refusal.contains("only faults in `1`") && package.text() == good, "{refusal}");
    package.save(&Script::new(&[], failing(3, 3))).unwrap();
    package.save(&lenient(crashing())).unwrap();
    assert!(package.text().contains("[null]"));
}

#[test]
fn a_damaged_or_newer_file_is_refused_at_its_line_and_windows_endings_are_not_damage() {
    let package = Package::saving(&lenient(failing(0, 3)));
    let clean = package.text();
    let case = "{\"row\":\"1\",\"score\":[1]}\n";
    for (text, words) in [
        (String::new(), ":1: the baseline is empty"),
        (clean.replace(":1}", ":2}"), "format version 2"),
        (clean.replace(case, ""), ":2: this test is cut short"),
        (clean.replace(case, "<<<<<<< HEAD\n"), ":4: expected one of the test's 3 cases"),
        (clean.replace(r#""1""#, r#""0""#), ":4: this case appears twice"),
        (clean.replace("[1]", "[7]"), ":3: a value is not from 0 to 1"),
    ] {
        fs::write(package.file(), text).unwrap();
        let error = package.open().unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
    fs::write(package.file(), format!("\u{feff}{}", clean.replace('\n', "\r\n\r\n"))).unwrap();
    assert_eq!(package.compare(&lenient(failing(0, 3))).paired, 3);
}

#[test]
fn a_name_cannot_leave_the_folder() {
    for name in ["", "../x", "/tmp/x", "a/b", "a\\b", ".hidden", "-x", "a b"] {
        assert!(
            Baseline::open(Path::new("."), name).unwrap_err().to_string().contains("cannot name"),
            "{name}"
        );
    }
}

/// The share of `draws` comparisons that raise an alarm, when the second model has lost `broken`
/// of its cases. Cases differ in difficulty, and have partial credit and two metrics.
fn alarms(cases: u32, repeats: [u32; 2], broken: f64, draws: u32) -> f64 {
    let mut random = fastrand::Rng::with_seed(u64::from(cases));
    let mut alarm = |_: &u32| {
        let mut sides = [Trials::default(), Trials::default()];
        for row in (0..cases).map(|row| row.to_string()) {
            let chance = 1.0 - random.f64().powi(3);
            let chances = [chance, if random.f64() < broken { 0.0 } else { chance }];
            for (side, trials) in sides.iter_mut().enumerate() {
                for repeat in 0..repeats[side] {
                    let [a, b] = [(); 2].map(|()| f64::from(random.f64() < chances[side]));
                    let trial = trials.push(&row, repeat, Outcome::Scored, a * (1.0 + b) / 2.0);
                    trials.set(trial, "selection", 0, a, None);
                    if a == 1.0 {
                        trials.set(trial, "arguments", 1, b, None);
                    }
                }
            }
        }
        sides.iter_mut().for_each(Trials::sort);
        paired::compare(&sides[0], &sides[1], &[], false).finding == Finding::Worse
    };
    let rate = (0..draws).filter(&mut alarm).count() as f64 / f64::from(draws);
    println!(
        "{cases} cases, repeats {repeats:?}, {broken} broken: alarms in {rate} of {draws} draws"
    );
    rate
}

#[test]
fn identical_models_raise_at_most_one_false_alarm_in_twenty() {
    for (cases, repeats) in [(30, [1, 1]), (100, [1, 1]), (30, [3, 3]), (30, [1, 5])] {
        assert!(alarms(cases, repeats, 0.0, 500) <= 0.05);
    }
    assert!(
        alarms(100, [1, 1], 0.4, 100) >= 0.9,
        "a test that never fires raises no false alarm either"
    );
}

use std::fs::{self, File};
use std::io::Write;

use serde::de::IgnoredAny;
use serde_json::json;
use tempfile::TempDir;

use super::line::Record;
use super::*;
use crate::results::record::{ProblemRecord, TestRecord, TrialRecord};
use crate::score::Fault;
use crate::trace::{Purpose, Trace};
use evalkit_providers::Usage;

fn store() -> (TempDir, Store) {
    let folder = TempDir::new().unwrap();
    let store = Store::at(folder.path().join("store"));
    (folder, store)
}

fn header(id: &str) -> RunRecord {
    RunRecord { id: id.to_owned(), target: "evals".to_owned(), ..RunRecord::default() }
}

fn plan(name: &str, selected: u64) -> TestRecord {
    let (name, models) = (name.to_owned(), vec!["m".to_owned()]);
    TestRecord { name, models, repeats: 1, cases: selected, selected, ..TestRecord::default() }
}

fn trial(test: &str, row: &str, score: f64) -> TrialRecord {
    let (test, row, model) = (test.to_owned(), Some(row.to_owned()), "m".to_owned());
    TrialRecord { test, row, model, score, ..TrialRecord::default() }
}

fn problem(test: &str) -> ProblemRecord {
    let (test, reason) = (test.to_owned(), "after_all failed".to_owned());
    ProblemRecord { test, model: None, fault: Fault::Setup, reason, unless_offered: None }
}

/// A new file of the run `r`, which plans the test `t` and holds `trials`.
fn process(store: &Store, trials: &[TrialRecord]) -> RunWriter {
    let writer = store.create(&header("r")).unwrap();
    writer.write(Record::Test(&plan("t", trials.len() as u64))).unwrap();
    trials.iter().for_each(|trial| writer.write(Record::Trial(trial)).unwrap());
    writer
}

fn append(writer: &RunWriter, bytes: impl AsRef<[u8]>) {
    File::options().append(true).open(writer.path()).unwrap().write_all(bytes.as_ref()).unwrap();
}

fn scores(run: &StoredRun, test: &str) -> Vec<f64> {
    run.trials::<IgnoredAny>(test).map(|trial| trial.unwrap().score).collect()
}

#[test]
fn a_resume_replaces_trials_plans_and_problems_but_not_what_was_spent() {
    let (_folder, store) = store();
    let mut usage = Usage::new(1, 1);
    usage.cost = Some(0.25);
    let paid = |trial| TrialRecord { usage: [(Purpose::Agent, usage)].into(), ..trial };
    let outage = TrialRecord { fault: Some(Fault::Provider), ..trial("t", "b", 0.0) };
    let panic = TrialRecord { fault: Some(Fault::Panic), ..trial("t", "c", 0.0) };
    let first = process(&store, &[paid(trial("t", "a", 0.5)), paid(outage), panic]);
    first.write(Record::Problem(&problem("t"))).unwrap();

    let run = store.open("r").unwrap();
    assert_eq!(run.problems("t"), [problem("t")]);

    process(&store, &[paid(trial("t", "b", 1.0))]);
    let run = store.open("r").unwrap();
    assert_eq!(scores(&run, "t"), [0.5, 0.0, 1.0]);
    assert_eq!((run.problems("t"), run.test("t").unwrap().selected), (vec![], 1));
    assert_eq!(run.spent(), 0.75);
}

#[test]
fn of_a_logged_conversation_only_the_judge_s_cost_was_spent() {
    let (_folder, store) = store();
    let mut usage = Usage::new(1, 1);
    usage.cost = Some(0.25);
    let usage = [(Purpose::Agent, usage), (Purpose::Judge, usage)].into();
    let writer = store.create(&header("r")).unwrap();
    writer.write(Record::Test(&TestRecord { production: true, ..plan("t", 1) })).unwrap();
    writer.write(Record::Trial(&TrialRecord { usage, ..trial("t", "a", 1.0) })).unwrap();
    assert_eq!(store.open("r").unwrap().spent(), 0.25);
}

#[test]
fn a_refresh_finds_what_a_fresh_reading_does() {
    let (_folder, store) = store();
    let writer = process(&store, &[]);
    let mut followed = writer.reader().unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    let (tests, rows) = (["t", "é\"t"], ["a", "", "q\",\"model\":\"x", "語\n"]);
    for _ in 0..200 {
        let mut trial = trial(tests[random.usize(..2)], rows[random.usize(..4)], random.f64());
        trial.row = trial.row.filter(|_| random.u8(..5) > 0);
        trial.repeat = random.u32(..2);
        trial.reason = random.bool().then(|| ",\"fault\":null".to_owned());
        trial.fault = random.bool().then_some(Fault::Budget);
        if random.bool() {
            trial.asked = Some(std::mem::replace(&mut trial.model, "fallback".to_owned()));
        }
        writer.write(Record::Trial(&trial)).unwrap();
        followed.refresh().unwrap();
        let test = &trial.test;
        assert_eq!(followed.trials::<Trace>(test).last().unwrap().unwrap(), trial);
    }
    let opened = store.open("r").unwrap();
    assert_eq!(tests.map(|test| scores(&followed, test)), tests.map(|test| scores(&opened, test)));
}

#[test]
fn a_half_written_line_is_skipped_with_a_warning_and_read_once_it_is_whole() {
    let (_folder, store) = store();
    let writer = process(&store, &[trial("t", "a", 1.0)]);
    let line = serde_json::to_string(&Record::Trial(&trial("t", "b", 0.5))).unwrap();
    append(&writer, &line[..40]);
    let mut run = store.open("r").unwrap();
    assert!(
        run.warnings()[0].ends_with("000001.jsonl:4: skipped the last line, which is cut short")
    );
    assert_eq!((scores(&run, "t"), run.problems("t")), (vec![1.0], vec![]));
    for rest in [&line[40..], "\n"] {
        append(&writer, rest);
        run.refresh().unwrap();
        assert_eq!((scores(&run, "t"), run.warnings()), (vec![1.0, 0.5], vec![]));
    }
}

#[test]
fn a_damaged_line_or_a_torn_problem_fails_the_test_until_a_resume() {
    let out_of_range = json!(Record::Trial(&trial("t", "a", 7.0))).to_string() + "\n";
    let misnamed = json!(Record::Problem(&problem("t"))).to_string().replace("lem", "lXm") + "\n";
    let torn = br#"{"type":"problem","test":"t","mo"#;
    let lines: [&[u8]; 6] =
        [b"garbage\n", b"{}\n", &b"\xff\0\n"[..], out_of_range.as_ref(), misnamed.as_ref(), torn];
    for line in lines {
        let (_folder, store) = store();
        append(&process(&store, &[trial("t", "a", 1.0)]), line);
        let run = store.open("r").unwrap();
        assert_eq!(run.problems("t")[0].fault, Fault::Setup);
        assert!(run.warnings()[0].contains("000001.jsonl:4: "));
        process(&store, &[]);
        assert_eq!(store.open("r").unwrap().problems("t"), []);
    }
}

#[test]
fn trials_whose_plan_is_lost_are_a_problem() {
    let (_folder, store) = store();
    process(&store, &[trial("unplanned", "a", 1.0)]);
    let run = store.open("r").unwrap();
    assert_eq!(run.tests().map(|test| &test.name).collect::<Vec<_>>(), ["t", "unplanned"]);
    assert_eq!(run.problems("unplanned").len(), 1);
}

#[test]
fn unknown_records_and_fields_and_an_editors_changes_are_read_past() {
    let (_folder, store) = store();
    let writer = process(&store, &[trial("t", "a", 1.0)]);
    let mut later = json!(Record::Trial(&trial("t", "b", 0.5)));
    later["novel"] = json!([1]);
    later.sort_all_objects();
    append(&writer, format!("{{\"type\":\"note\",\"test\":\"t\"}}\n\n{later}"));
    let text = fs::read_to_string(writer.path()).unwrap().replace('\n', "\r\n");
    fs::write(writer.path(), format!("\u{feff}{text}")).unwrap();
    fs::write(store.folder("r").join("._000001.jsonl"), [0, 5, 22, 7, 10]).unwrap();
    let run = store.open("r").unwrap();
    assert_eq!((scores(&run, "t"), run.warnings()), (vec![1.0, 0.5], vec![]));
}

#[test]
fn a_newer_version_is_refused_by_its_number_whatever_else_changed() {
    let (_folder, store) = store();
    fs::write(process(&store, &[]).path(), "{\"type\":\"run\",\"version\":9,\"id\":[]}\n").unwrap();
    assert!(store.open("r").unwrap_err().to_string().contains("format version 9"));
}

#[test]
fn two_targets_tests_of_one_name_do_not_replace_each_other() {
    let (_folder, store) = store();
    process(&store, &[trial("t", "a", 0.0)]);
    let other = store.create(&RunRecord { target: "more".to_owned(), ..header("r") }).unwrap();
    other.write(Record::Trial(&trial("t", "a", 1.0))).unwrap();
    let run = store.open("r").unwrap();
    assert_eq!([scores(&run, "t"), scores(&run, "t (more)")], [[0.0], [1.0]]);
}

#[test]
fn a_run_is_named_by_id_prefix_tag_or_latest() {
    let (_folder, store) = store();
    assert!(store.resolve(LATEST).unwrap_err().to_string().contains("no run is stored here"));
    let [old, future] = ["20200101-000000-000abc", "29990101-000000-3e7fff"];
    store.create(&header(old)).unwrap();
    store.create(&RunRecord { target: "other".to_owned(), ..header(future) }).unwrap();
    fs::create_dir(store.folder("notes")).unwrap();
    store.save_tags([("release".to_owned(), old.to_owned())].into()).unwrap();
    let resolved = [old, "202", "release", LATEST].map(|name| store.resolve(name).unwrap());
    assert_eq!(resolved, [old, old, old, future]);
    assert!(store.resolve("2").unwrap_err().to_string().contains("`2` is the start of"));
    assert!(store.resolve("relaese").unwrap_err().to_string().contains("`release`?"));
    assert!(store.resolve("").is_err() && store.resolve("..").is_err());
    assert_eq!(store.latest_where(|header| header.target == "evals").unwrap().unwrap(), old);
    assert!(store.new_run_id().starts_with("29990101-000001-000"), "the clock was set back");
}

#[test]
fn racing_writers_of_one_nextest_run_share_it_and_lose_nothing() {
    let (_folder, store) = store();
    let store = &store;
    std::thread::scope(|scope| {
        for test in 0..16 {
            scope.spawn(move || {
                let writer = store.create(&header(&store.shared_run_id("n").unwrap())).unwrap();
                writer.write(Record::Trial(&trial("t", &test.to_string(), 1.0))).unwrap();
            });
        }
    });
    let ids = store.ids().unwrap();
    assert_eq!((ids.len(), store.open(LATEST).unwrap().trial_count("t")), (1, 16));
    assert_ne!(store.shared_run_id("another").unwrap(), ids[0]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_fails_every_write() {
    let file = File::options().write(true).open("/dev/full").unwrap();
    let writer = RunWriter::new("full".into(), file);
    for _ in 0..2 {
        let error = writer.write(Record::Test(&plan("t", 1))).unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::StorageFull);
    }
}

#[test]
#[cfg(unix)]
fn a_run_is_running_while_its_writer_lives() {
    let (_folder, store) = store();
    let _writer = process(&store, &[]);
    fs::create_dir(store.folder("copy")).unwrap();
    fs::copy(store.folder("r/000001.jsonl"), store.folder("copy/000001.jsonl")).unwrap();
    assert_eq!(["r", "copy"].map(|id| store.is_running(id)), [true, false]);
}

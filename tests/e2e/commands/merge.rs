//! `evalkit merge`.

use std::fs;

use super::{edit, file_of, package, route, write_cases};
use crate::support::Sandbox;

fn shards(sandbox: &Sandbox, wrong: u32, flags: &str) -> [String; 3] {
    [1, 2, 3].map(|index| route(sandbox, wrong, &format!("--shard {index}/3 {flags}")))
}

#[test]
fn merged_shards_have_the_figures_and_the_verdict_of_one_run() {
    for (wrong, status) in [(3, 0), (20, 101)] {
        let (sandbox, _server) = package();
        let args = format!("commands::stored --model mock:wrong-{wrong} --repeats 2");
        // Ids and times differ between any two runs; rates, verdicts and tokens may not.
        let figures = || {
            let shown = sandbox.cli("show latest --by kind").stdout;
            let lines = shown.lines().filter(|line| line.contains('%') || line.contains("unknown"));
            let untimed =
                |line: &str| line.split_whitespace().take(5).collect::<Vec<_>>().join(" ");
            lines.map(untimed).collect::<Vec<_>>()
        };
        for index in 1..=3 {
            sandbox.suite(&format!("{args} --shard {index}/3")).exits(0);
        }
        sandbox.cli("merge .evalkit").exits(status).says("merged 3 shards");
        let merged = figures();
        assert_eq!(sandbox.trials().len(), 42);
        sandbox.suite(&args).exits(status);
        assert!(merged.len() > 8, "{merged:?}");
        assert_eq!(merged, figures());
    }
}

#[test]
fn shards_are_taken_by_name_by_folder_or_from_downloaded_artifacts() {
    let (sandbox, _server) = package();
    let [a, b, c] = shards(&sandbox, 0, "");
    sandbox.cli(&format!("merge {c} .evalkit/runs/{a} {b}")).exits(0);
    let job = Sandbox::new();
    for (index, id) in [a, b, c].iter().enumerate() {
        let records = fs::read(file_of(&sandbox, id)).unwrap();
        job.write(&format!("artifacts/shard-{index}/.evalkit/runs/{id}/000001.jsonl"), records);
    }
    job.write("artifacts/cases.jsonl", sandbox.read("cases.jsonl"));
    job.cli("merge artifacts").exits(0).says("result: ok");
    job.cli("merge artifacts/none").exits(2).says("artifacts/none");
}

#[test]
fn a_missing_repeated_unfinished_damaged_or_foreign_shard_is_refused() {
    let (sandbox, _server) = package();
    let [a, b, c] = shards(&sandbox, 0, "");
    let refuses = |third: &str, why: &str| {
        let runs = sandbox.runs();
        sandbox.cli(&format!("merge {a} {b} {third}")).exits(2).says(why);
        assert_eq!(sandbox.runs(), runs);
    };
    let third = || route(&sandbox, 0, "--shard 3/3");
    refuses("", "missing shard 3/3");
    refuses(&format!("{c} {b}"), "given twice");
    refuses(&route(&sandbox, 0, ""), "is not a shard");
    refuses(&route(&sandbox, 0, "--shard 3/4"), "the number of shards (4 against 3)");
    refuses(&route(&sandbox, 1, "--shard 3/3"), "the models");
    refuses(&route(&sandbox, 0, "--shard 3/3 --repeats 2"), "repeats");

    let changed = |change: fn(String) -> String| {
        let id = third();
        edit(&sandbox, &id, change);
        id
    };
    refuses(
        &changed(|text| text.replacen(r#""commit":null"#, r#""commit":"abc""#, 1)),
        "the commit",
    );
    refuses(&changed(|text| text[..text.rfind(r#""trace""#).unwrap()].to_owned()), "unfinished");
    refuses(&changed(|text| text.lines().next().unwrap().to_owned()), "unfinished");
    refuses(&changed(|text| text + "garbage\n"), "damaged");

    sandbox.write("cases.jsonl", sandbox.read("cases.jsonl").replace("rare", "scarce"));
    refuses(&third(), "fingerprint");
}

#[test]
fn a_merge_saves_a_baseline_and_judges_the_one_that_the_shards_named() {
    let (sandbox, _server) = package();
    write_cases(&sandbox, 60);
    let merge = |ids: [String; 3], flags| sandbox.cli(&format!("merge {} {flags}", ids.join(" ")));
    merge(shards(&sandbox, 0, ""), "--baseline main").exits(101).says("is missing");
    merge(shards(&sandbox, 0, ""), "--save-baseline main").exits(0).says("saved 1 test");
    merge(shards(&sandbox, 12, ""), "").exits(0);
    merge(shards(&sandbox, 12, "--baseline main"), "").exits(101).says("significantly worse");
    sandbox.cli("show").says("result: FAILED");
}

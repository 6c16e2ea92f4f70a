//! Two tests of one name.

use std::fs;

use super::{RECORD, RECORDING, alone, model, package, places};

#[test]
fn a_second_dataset_of_one_name_is_refused_and_a_moved_one_keeps_what_it_had() {
    let server = model();
    let sandbox = package(&server, 2);
    alone(&sandbox, &format!("{RECORD} --save-baseline main")).exits(0);
    let kept = || [RECORDING, "tests/baselines/main.jsonl"].map(|file| sandbox.read(file));
    let before = kept();
    sandbox.write("other/rows.jsonl", places(1));
    let other =
        |flags: &str| sandbox.cli(&format!("run other/rows.jsonl --tools tools.json {flags}"));
    for flags in [
        "",
        "--model mock:m --rerecord",
        "--model mock:new --record",
        "--model mock:m --baseline main",
        "--model mock:m --save-baseline main",
    ] {
        other(flags).exits(2).says("give other/rows.jsonl another file name");
    }
    assert_eq!((kept(), server.requests().len()), (before, 2));
    other("--model mock:m").exits(0);

    fs::rename(sandbox.path("rows.jsonl"), sandbox.path("other/rows.jsonl")).unwrap();
    other("--baseline main").exits(0);
    other(RECORD).exits(0);
    sandbox.write("rows.jsonl", places(1));
    alone(&sandbox, "").exits(2).says("is that of other/rows.jsonl");
}

#[test]
fn datasets_of_one_name_outside_the_folder_are_told_apart() {
    let (sandbox, outside) = (package(&model(), 0), super::Sandbox::new());
    let run = |file: &str, flags: &str| {
        outside.write(file, places(1));
        sandbox.cli(&format!("run {} --tools tools.json {flags}", outside.path(file).display()))
    };
    run("a/rows.jsonl", RECORD).exits(0);
    run("b/rows.jsonl", "--model mock:m --rerecord").exits(2).says("another file name");
    run("a/rows.jsonl", "").exits(0);
}

#[test]
fn another_target_s_recording_is_neither_replaced_nor_offered_for_renaming() {
    let sandbox = package(&model(), 1);
    let (test, file) = ("--exact running::rows", "tests/recordings/mock+m/running.rows.jsonl");
    sandbox.suite(&format!("{test} {RECORD}")).exits(0);
    let of_another = sandbox.read(file).replace("tests/fixtures/suite/", "tests/nightly/");
    sandbox.write(file, &of_another);
    let refused = sandbox.suite(&format!("{test} --model mock:m --rerecord"));
    refused.exits(2).says("is that of tests/nightly/main.rs").says("rename the evaluation");
    assert_eq!(sandbox.read(file), of_another);

    fs::remove_file(sandbox.path(file)).unwrap();
    let elsewhere = "tests/recordings/mock+m/running.nightly.jsonl";
    sandbox.write(elsewhere, of_another.replace("running::rows", "running::nightly"));
    sandbox.write("tests/fixtures/suite/main.rs", "");
    sandbox.write("tests/nightly/main.rs", "mod running;");
    sandbox.write("tests/nightly/running.rs", "#[evaluation] async fn nightly() {}");
    sandbox.suite(test).exits(101).never_says("left behind");
    sandbox.write("tests/nightly/running.rs", "");
    sandbox.suite(test).exits(101).says(&format!("left behind: rename {elsewhere}"));
}

#[test]
fn the_recording_of_a_moved_or_renamed_dataset_is_not_offered_to_a_third() {
    let sandbox = package(&model(), 1);
    alone(&sandbox, RECORD).exits(0);
    let rename = |from, to| fs::rename(sandbox.path(from), sandbox.path(to)).unwrap();
    sandbox.write("data/third.jsonl", places(1));
    let third = || sandbox.cli("run data/third.jsonl --tools tools.json");
    rename("rows.jsonl", "data/rows.jsonl");
    third().exits(101).never_says("left behind");
    rename("data/rows.jsonl", "second.jsonl");
    rename(RECORDING, "tests/recordings/mock+m/second.jsonl");
    third().exits(101).never_says("left behind");
}

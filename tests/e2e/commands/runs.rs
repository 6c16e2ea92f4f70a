//! History, show, compare, stats, tag and clean.

use std::fs::{self, File};
use std::io;

use super::{assert_readable, edit, file_of, package, route};
use crate::support::{Outcome, Sandbox};

#[test]
fn history_lists_runs_newest_first_with_their_verdicts_models_and_tags() {
    let (sandbox, _server) = package();
    sandbox.cli("history").exits(0).says("no runs");
    let (good, bad) = (route(&sandbox, 0, ""), route(&sandbox, 20, ""));
    sandbox.cli(&format!("tag {good} release")).exits(0);
    let history = sandbox.cli("history");
    history.exits(0).says(&format!("live: mock:wrong-20 {good} ok 1/1 20"));
    history.says(&format!("{bad} FAILED 0/1 20")).says("live: mock:wrong-0; tagged release");
    assert_readable(&history);
    sandbox.cli("history --last 1").says("1 older run").never_says(&good);
}

#[test]
fn show_gives_the_summary_the_failures_and_the_slices() {
    let (sandbox, _server) = package();
    route(&sandbox, 4, "");
    // Wilson's interval of 16 in 20.
    sandbox.cli("show").exits(0).says("pass 80.0% 20 58.4-91.9%").says("result: ok. 1 of 1 test");
    let failed = sandbox.cli("show latest --failed");
    failed.says("routing::c3").says("\"Weather in town 3\"").says("Atlantis");
    failed.says("4 trials went wrong").never_says("routing::c4");
    let sliced = sandbox.cli("show latest --by kind");
    sliced.says("by kind, worst first").says("common score 100.0% 15");
    assert!(sliced.stdout.find("rare") < sliced.stdout.find("common"));
    sandbox.cli("show latest --by knid").exits(2).says("did you mean `kind`?");
}

#[test]
fn a_case_is_named_whole_and_shows_its_transcript_diff_and_data() {
    let (sandbox, _server) = package();
    sandbox.suite("commands::stored --model mock:wrong-2").exits(0);
    for name in ["c1", "routing::c1", "commands::stored::routing::c1"] {
        let case = sandbox.cli(&format!("show latest {name}"));
        case.exits(0).says("user: Weather in town 1").says(r#"arguments: {"city": "Atlantis"}"#);
        case.says(r#"expected "town 1""#).says("letters: 2").never_says("c10");
    }
    let agent = sandbox.cli("show latest agent");
    agent.says("├─ tool weather (ok").says("result: foggy in Oslo").says("assistant: Take a lamp.");
    sandbox.cli("show latest routing").says("20 cases").never_says("stored::agent");
    sandbox.cli("show latest routing::c77").exits(2).says("there is no case or test");
}

#[test]
fn compare_says_what_broke_and_whether_that_is_more_than_chance() {
    let (sandbox, _server) = package();
    let [none, two, ten] = [0, 2, 10].map(|wrong| route(&sandbox, wrong, ""));
    let worse = sandbox.cli(&format!("compare {none} {ten}"));
    worse.exits(0).says("significantly worse").says("broke (10)");
    assert_readable(&worse);
    sandbox.cli(&format!("compare {two} {none}")).says("too few cases").says("fixed (2): c0, c1");
    sandbox.suite("commands::stored::agent --model mock:wrong-0");
    sandbox.cli(&format!("compare {none}")).exits(2).says("no test in common");
}

#[test]
fn stats_follows_a_metric_across_whole_runs_only() {
    let (sandbox, _server) = package();
    let first = route(&sandbox, 4, "");
    super::write_cases(&sandbox, 10);
    let second = route(&sandbox, 4, "");
    let shard = route(&sandbox, 4, "--shard 1/2");
    let stats = sandbox.cli("stats routing --metric pass");
    let trend = format!("{first} 80.0% 20 58.4-91.9% ok (the test changed) {second} 60.0% 10");
    stats.exits(0).says(&trend).says("left out").never_says(&shard);
    assert_readable(&stats);
    sandbox.cli("stats --metric nothing").exits(2).says("selection");
    sandbox.cli("stats nothing").exits(2);
}

#[test]
fn a_tag_names_one_run_and_moves_only_by_force() {
    let (sandbox, _server) = package();
    let (first, second) = (route(&sandbox, 0, ""), route(&sandbox, 0, ""));
    sandbox.cli(&format!("tag {first} v1")).exits(0);
    sandbox.cli("tag latest v1").exits(2).says("--force");
    sandbox.cli("show v1").says(&first);
    sandbox.cli("tag latest v1 --force").exits(0);
    sandbox.cli("show v1").says(&second);
    sandbox.cli("tag latest latest").exits(2);
    sandbox.cli("tag --delete v1").exits(0);
    sandbox.cli("show v1").exits(2).says("no run is named `v1`");
}

#[test]
fn clean_asks_first_and_keeps_tagged_runs_and_what_is_not_a_run() {
    let (sandbox, _server) = package();
    let ids = [0; 4].map(|wrong| route(&sandbox, wrong, ""));
    sandbox.cli(&format!("tag {} keep", ids[0])).exits(0);
    sandbox.write(".evalkit/runs/mine/data.jsonl", "{\"version\": 1}\n");
    let answering = |answer: &str, args: &str| {
        sandbox.write("answer", answer);
        Outcome::of(sandbox.cli_command(args).stdin(File::open(sandbox.path("answer")).unwrap()))
    };
    answering("", "clean").exits(2).says("--yes");
    answering("n\n", "clean").exits(0).says("remove 3 runs, and keep 1?");
    sandbox.cli("clean --dry-run").says(&ids[1]).never_says(&ids[0]);
    sandbox.cli("clean --older-than 1 --yes").says("nothing to remove");
    assert_eq!(sandbox.runs().len(), 5);
    answering("y\n", "clean --keep 1").exits(0);
    assert_eq!(ids.each_ref().map(|id| file_of(&sandbox, id).exists()), [true, false, false, true]);
    assert!(sandbox.path(".evalkit/runs/mine/data.jsonl").exists());
    sandbox.write(".evalkit/tags.json", "{");
    sandbox.cli("clean --yes").exits(2).says("tags.json:1");
    assert_eq!(sandbox.runs().len(), 3);
}

#[test]
fn a_torn_line_warns_and_its_trial_counts_as_never_run() {
    let (sandbox, _server) = package();
    let id = route(&sandbox, 0, "");
    edit(&sandbox, &id, |text| text[..text.rfind(r#""trace""#).unwrap()].to_owned());
    let shown = sandbox.cli("show");
    shown
        .exits(0)
        .says("warning:")
        .says("cut short")
        .says("1 of 20 trials never ran")
        .says("FAILED");
}

#[test]
fn a_damaged_or_newer_run_is_never_green_and_hides_no_other() {
    let (sandbox, _server) = package();
    let [sound, damaged, headless, newer] = [0; 4].map(|wrong| route(&sandbox, wrong, ""));
    edit(&sandbox, &damaged, |text| text.replacen('\n', "\nnot json\n", 1));
    edit(&sandbox, &headless, |_| "\0\0\0\n".to_owned());
    edit(&sandbox, &newer, |text| text.replacen(r#""version":3"#, r#""version":99"#, 1));
    let history = sandbox.cli("history");
    history.exits(0).says(&format!("{sound} ok")).says(&format!("{newer} NEWER"));
    history.says(&format!("{damaged} DAMAGED")).says(&format!("{headless} DAMAGED"));
    sandbox.cli("stats").exits(0).says(&sound);
    sandbox.cli(&format!("show {damaged}")).says("000001.jsonl:2").says("result: DAMAGED");
    sandbox.cli("show latest").exits(2).says("format version 99");
}

#[test]
fn a_resume_mends_a_damaged_run_if_it_need_not_pay_for_it_all_again() {
    let (sandbox, server) = package();
    for (mode, status, result) in [("--record", 0, "result: ok"), ("", 2, "result: DAMAGED")] {
        let id = route(&sandbox, 0, mode);
        edit(&sandbox, &id, |text| text.replacen(r#""row":"c7""#, "\0\0", 1));
        let asked = server.requests().len();
        route(&sandbox, status, &format!("{mode} --resume"));
        sandbox.cli("show").says(result);
        assert_eq!(server.requests().len(), asked);
    }
}

#[test]
fn help_fits_the_terminal() {
    for command in ["", "init", "show", "export", "merge", "stats", "health", "promote"] {
        assert_readable(Sandbox::new().cli(&format!("{command} --help")).exits(0).says("Usage"));
    }
}

#[test]
fn what_a_model_wrote_stays_text_in_the_terminal() {
    let (sandbox, _server) = package();
    sandbox.suite("commands::parrot --model mock:wrong-0").exits(101);
    for args in ["show", "show latest --failed", "show latest parrot", "show latest --by said"] {
        assert_readable(sandbox.cli(args).exits(0).says(r"\u{1b}[2J"));
    }
}

#[test]
fn a_closed_pipe_is_no_error() {
    let (sandbox, _server) = package();
    route(&sandbox, 20, "");
    for args in ["history", "show", "show latest --failed", "stats", "export", "export -f csv"] {
        let (_, writer) = io::pipe().unwrap();
        let outcome = Outcome::of(sandbox.cli_command(args).stdout(writer));
        assert_eq!((outcome.code, outcome.stderr.as_str()), (Some(0), ""), "{args}");
    }
}

#[test]
fn the_store_is_found_from_a_subfolder_a_workspace_root_or_the_variable() {
    let (sandbox, _server) = package();
    let id = route(&sandbox, 0, "");
    let workspace = Sandbox::new();
    workspace.write("Cargo.toml", "[workspace]\nmembers = [\"crates/*\"]\n");
    let add_runs = |member: &str| {
        workspace
            .write(&format!("crates/{member}/Cargo.toml"), format!("[package]\nname = '{member}'"));
        workspace.write(&format!("crates/{member}/src/lib.rs"), "");
        let records = fs::read(file_of(&sandbox, &id)).unwrap();
        workspace.write(&format!("crates/{member}/.evalkit/runs/{id}/000001.jsonl"), records);
    };
    add_runs("a");
    workspace.write("crates/a/src/lib.rs", "");
    let history =
        |folder| Outcome::of(workspace.cli_command("history").current_dir(workspace.path(folder)));
    history("crates/a/src").says(&id);
    history(".").says(&id);
    add_runs("b");
    history(".").exits(2).says("have runs: a, b");
    Outcome::of(workspace.cli_command("history").env("EVALKIT_DIR", sandbox.path(".evalkit")))
        .says(&id);
}

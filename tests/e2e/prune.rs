//! `evalkit prune`. The recordings hold scripted calls, or none.
//!
//! cargo really builds these packages. To spare each test a build of evalkit, they depend on a
//! stand-in whose `main!` prints a list, or hands over to one of the real fixture programs.

use std::path::Path;
use std::{env, fs};

use serde_json::json;

use crate::support::{Answer, Outcome, Sandbox, Server};

const STAND_IN: &str = r#"
#[macro_export]
macro_rules! main {
    (runs $program:literal) => {
        fn main() {
            let status = std::process::Command::new($program).args(std::env::args().skip(1)).status();
            std::process::exit(status.unwrap().code().unwrap());
        }
    };
    ($($test:literal),*) => {
        fn main() {
            assert!(std::env::args().any(|word| word == "--list"));
            $(println!("{}: test", $test);)*
        }
    };
}
"#;

const MANIFEST: &str = r#"
[package]
name = "shop"
edition = "2024"

[features]
slow = []

[dev-dependencies]
evalkit.path = "STAND_IN"

[[test]]
name = "evals"
harness = false

[[test]]
name = "nightly"
path = "elsewhere/nightly.rs"
harness = false
required-features = ["slow"]
"#;

const EVALS: &str = r#"
// async fn commented() {}
// #[evaluation(dataset = "tests/data/routing.jsonl")]
evalkit::main!("routing_v2", "the_users_tools::größe::elsewhere", "refunds::late::once");
"#;

/// A program of the user's, which must never be started.
const SERVER: &str = r#"fn main() { std::fs::write("started", "").unwrap() }"#;

const EXISTING: [&str; 5] = [
    "routing_v2",
    "the_users_tools::größe::elsewhere",
    "refunds::late::once",
    "behind_a_feature",
    "in_an_example",
];

fn package(sandbox: &Sandbox, folder: &str) {
    sandbox.write("stand-in/Cargo.toml", "[package]\nname = 'evalkit'\nedition = '2024'");
    sandbox.write("stand-in/src/lib.rs", STAND_IN);
    let stand_in = if folder.is_empty() { "stand-in" } else { "../stand-in" };
    for (file, content) in [
        ("Cargo.toml", &*MANIFEST.replace("STAND_IN", stand_in)),
        ("tests/evals/main.rs", EVALS),
        ("tests/data/routing.jsonl", ""),
        ("elsewhere/nightly.rs", r#"evalkit::main!("behind_a_feature");"#),
        ("examples/demo.rs", r#"evalkit::main!("in_an_example");"#),
        ("examples/server.rs", SERVER),
    ] {
        sandbox.write(&format!("{folder}{file}"), content);
    }
}

fn file_of(test: &str) -> String {
    let name = test.replace("::", ".").replace("öß", "%C3%B6%C3%9F");
    format!("tests/recordings/mock+m/{name}.jsonl")
}

fn header(test: &str) -> String {
    format!("{}\n", json!({"type": "recording", "version": 2, "model": "mock:m", "test": test}))
}

fn baseline(tests: &[&str]) -> String {
    let entry = |test| {
        let heading = json!({"test": test, "model": "mock:m", "cases": 1});
        format!("{heading}\n{}\n", json!({"row": "a", "score": [1]}))
    };
    format!("{{\"version\":1}}\n{}", tests.iter().map(entry).collect::<String>())
}

fn with_recordings(tests: &[&str]) -> Sandbox {
    let sandbox = Sandbox::new();
    package(&sandbox, "");
    tests.iter().for_each(|test| sandbox.write(&file_of(test), header(test)));
    sandbox
}

fn cli(sandbox: &Sandbox, args: &str) -> Outcome {
    let rustc =
        Path::new(env!("CARGO")).with_file_name(format!("rustc{}", env::consts::EXE_SUFFIX));
    Outcome::of(sandbox.cli_command(args).env("RUSTC", rustc))
}

#[test]
fn only_what_no_target_has_under_any_feature_is_removed_and_a_copy_stays() {
    let gone = ["routing", "commented", "the_users_tools::routing_v2", "refunds::once"];
    let sandbox = with_recordings(&[&EXISTING[..], &gone].concat());
    sandbox.write("tests/baselines/main.jsonl", baseline(&["commented", "routing_v2"]));
    sandbox.write("tests/recordings/mock+m/notes.jsonl", "not a recording");

    cli(&sandbox, "prune --dry-run").exits(0).says("would prune 4 tests");
    assert!(sandbox.path(&file_of("routing")).exists() && !sandbox.path(".evalkit").exists());

    let outcome = cli(&sandbox, "prune");
    outcome.exits(0).says("removed `commented` from tests/baselines/main.jsonl").never_says("kept");
    let copies = outcome.stdout.lines().find_map(|line| line.strip_prefix("copies are in "));
    for test in gone {
        outcome.says(&format!("removed {}", file_of(test)));
        assert!(!sandbox.path(&file_of(test)).exists());
        assert_eq!(sandbox.read(&format!("{}/{}", copies.unwrap(), file_of(test))), header(test));
    }
    assert_eq!(fs::read_dir(sandbox.path("tests/recordings/mock+m")).unwrap().count(), 5 + 1);
    assert!(!sandbox.path("started").exists());
    assert_eq!(sandbox.read("tests/baselines/main.jsonl"), baseline(&["routing_v2"]));
    cli(&sandbox, "prune").exits(0).says("nothing to remove");
}

#[test]
fn a_file_that_was_renamed_with_its_test_is_that_test_s() {
    let sandbox = with_recordings(&[]);
    sandbox.write(&file_of("routing_v2"), header("routing"));
    let of_a_variant = header("routing").replace('}', r#","variant":"a=b"}"#);
    sandbox.write(&file_of("routing_v2@a=b"), of_a_variant);
    cli(&sandbox, "prune").exits(0).says("nothing to remove");
}

#[test]
fn a_test_that_another_platform_may_define_is_kept_until_it_is_named() {
    let sandbox = with_recordings(&["refunds::made_up", "routing_v2", "gone"]);
    sandbox.write("tests/evals/refunds.rs", "#[cfg(windows)] #[evaluation] async fn made_up() {}");
    let outcome = cli(&sandbox, "prune");
    outcome.exits(0).says("kept `refunds::made_up`: tests/evals/refunds.rs still has that name");
    outcome.says("pruned 1 test");
    cli(&sandbox, "prune routing_v2").exits(2).says("still exists");
    cli(&sandbox, "prune routing_v3").exits(2).says("did you mean `routing_v2`?");
    let command = outcome.stdout.lines().find_map(|line| line.split_once("gone: evalkit "));
    cli(&sandbox, command.unwrap().1).exits(0).says("pruned 1 test");
    assert!(!sandbox.path(&file_of("refunds::made_up")).exists());
}

#[test]
fn a_test_is_kept_if_its_recording_points_to_code_that_was_not_listed() {
    let sandbox = with_recordings(&[]);
    sandbox.write("tests/evals/countries.rs", "each_country! { norway }");
    for (test, program, source) in [
        ("wrapped", "examples/server.rs", "examples/server.rs"),
        ("norway", "tests/evals/main.rs", "tests/evals/countries.rs"),
    ] {
        let owner = format!(r#","program":"{program}","source":"{source}"}}"#);
        sandbox.write(&file_of(test), header(test).replace('}', &owner));
    }
    let outcome = cli(&sandbox, "prune");
    outcome.exits(0).says("kept `wrapped`: examples/server.rs was not run");
    outcome.says("kept `norway`: tests/evals/countries.rs still has").says("nothing to remove");
}

#[test]
fn the_real_harness_lists_its_ignored_tests_and_refuses_a_list_that_only_would_cut_short() {
    let sandbox = with_recordings(&["first", "slow", "gone"]);
    let hand_over_to = |program: &str| {
        sandbox.write("examples/demo.rs", format!("evalkit::main!(runs {program:?});"));
    };
    hand_over_to(env!("CARGO_BIN_EXE_fixture-only"));
    cli(&sandbox, "prune").exits(2).says("nothing was removed").says("remove `only`");
    assert!(sandbox.path(&file_of("gone")).exists());

    hand_over_to(env!("CARGO_BIN_EXE_fixture-small"));
    cli(&sandbox, "prune").exits(0).says("mock+m/gone.jsonl").says("pruned 1 test");
}

#[test]
fn nothing_is_removed_without_cargo() {
    let sandbox = with_recordings(&["gone"]);
    let outcome = Outcome::of(sandbox.cli_command("prune").env_remove("CARGO").env("PATH", ""));
    outcome.exits(2).says("nothing was removed: failed to start `cargo metadata`");
    assert!(sandbox.path(&file_of("gone")).exists());
}

#[test]
fn nothing_is_removed_if_anything_cannot_be_read_built_or_listed() {
    for (file, content) in [
        ("tests/evals/main.rs", "evalkit::main!();\nfn half( {"),
        ("tests/evals/main.rs", r#"evalkit::main!(runs "a-program-that-is-missing");"#),
        ("Cargo.toml", "[package"),
        ("tests/baselines/main.jsonl", "<<<<<<<"),
    ] {
        let sandbox = with_recordings(&["gone"]);
        sandbox.write(file, content);
        cli(&sandbox, "prune").exits(2).says("nothing was removed");
        assert!(sandbox.path(&file_of("gone")).exists());
    }
}

#[test]
fn a_dataset_of_evalkit_run_keeps_its_answers_while_it_exists() {
    let server = Server::start(|_, _| Answer::text("Hello."));
    let (rows, outside) = (r#"{"prompt": "hi", "expected": []}"#, Sandbox::new());
    outside.write("far.jsonl", rows);
    for is_package in [true, false] {
        let sandbox = Sandbox::with_server(&server);
        is_package.then(|| package(&sandbox, ""));
        sandbox.write("tools.json", include_str!("../../examples/data/tools.json"));
        let near = ["tests/data/routing.jsonl", "my-cases.v2.jsonl", "old.jsonl"];
        near.iter().for_each(|file| sandbox.write(file, rows));
        for file in near.into_iter().chain(outside.path("far.jsonl").to_str()) {
            sandbox.cli(&format!("run {file} --tools tools.json --model mock:m --record")).exits(0);
        }
        cli(&sandbox, "prune").exits(0).says("kept `far`").says("nothing to remove");

        fs::rename(sandbox.path("old.jsonl"), sandbox.path("new.jsonl")).unwrap();
        sandbox.cli("run new.jsonl --tools tools.json").says("mock+m/old.jsonl to new.jsonl");
        fs::rename(sandbox.path(near[1]), sandbox.path("tests/my-cases.v2.jsonl")).unwrap();
        let outcome = cli(&sandbox, "prune");
        outcome.exits(0).says("removed tests/recordings/mock+m/old.jsonl").says("pruned 1 test");

        fs::rename(sandbox.path(near[0]), sandbox.path("routing.v3.jsonl")).unwrap();
        fs::rename(sandbox.path(&file_of("routing")), sandbox.path(&file_of("routing.v3")))
            .unwrap();
        sandbox.cli("run routing.v3.jsonl --tools tools.json").exits(0);
        cli(&sandbox, "prune").exits(0).says("nothing to remove");
    }
}

#[test]
fn a_test_s_variants_stay_and_move_and_go_with_it() {
    let server = Server::start(|_, _| Answer::text("Hello."));
    let sandbox = Sandbox::with_server(&server);
    sandbox.write("tools.json", include_str!("../../examples/data/tools.json"));
    sandbox.write("old.jsonl", r#"{"prompt": "hello there", "expected": []}"#);
    let run = |test: &str, more: &str| {
        let variants = "--set temperature=0,0.7 --stress order";
        sandbox.cli(&format!("run {test}.jsonl --tools tools.json {variants} {more}"))
    };
    run("old", "--model mock:m --record --save-baseline main").exits(0);
    let folder = sandbox.path("tests/recordings/mock+m");
    let files = || {
        let files = fs::read_dir(&folder).into_iter().flatten();
        Vec::from_iter(files.map(|file| file.unwrap().file_name().into_string().unwrap()))
    };
    let recorded = files();
    assert!(recorded.len() >= 3 && recorded.iter().all(|it| it.contains('@')), "{recorded:?}");
    assert!(sandbox.read("tests/baselines/main.jsonl").contains("\"variant\""));
    cli(&sandbox, "prune").exits(0).says("nothing to remove");

    fs::rename(sandbox.path("old.jsonl"), sandbox.path("new.jsonl")).unwrap();
    run("new", "").exits(101).says("old@temperature=0.7.jsonl to new@temperature=0.7.jsonl");
    for name in &recorded {
        fs::rename(folder.join(name), folder.join(name.replacen("old", "new", 1))).unwrap();
    }
    // A baseline does not say which dataset an entry came from.
    cli(&sandbox, "prune").exits(0).says("if it is gone: evalkit prune old");
    cli(&sandbox, "prune old").exits(0).says("removed `old` from").says("pruned 1 test");
    assert_eq!(sandbox.read("tests/baselines/main.jsonl"), baseline(&[]));
    run("new", "").exits(0);

    fs::remove_file(sandbox.path("new.jsonl")).unwrap();
    cli(&sandbox, "prune").exits(0).says("pruned 1 test");
    assert_eq!(files(), [""; 0]);
}

#[test]
fn at_a_workspace_s_root_each_member_is_pruned_unless_one_is_named() {
    let sandbox = Sandbox::new();
    sandbox.write("Cargo.toml", "[workspace]\nmembers = ['a', 'b']\nresolver = '3'");
    for member in ["a/", "b/"] {
        package(&sandbox, member);
        for test in ["gone", "routing_v2"] {
            sandbox.write(&format!("{member}{}", file_of(test)), header(test));
        }
    }
    sandbox.write("b/Cargo.toml", sandbox.read("b/Cargo.toml").replace("shop", "bank"));
    cli(&sandbox, "prune --dry-run").exits(0).says("would prune 2 tests");
    cli(&sandbox, "prune -p bank").exits(0).says("removed b/tests").says("pruned 1 test");
    assert!(sandbox.path(&format!("a/{}", file_of("gone"))).exists());
}

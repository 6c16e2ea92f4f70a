//! `evalkit prune`, on packages that are never built. Their recordings hold scripted calls, or none.

use std::fs;

use serde_json::json;

use crate::support::{Answer, Outcome, Sandbox, Server};

const MANIFEST: &str = r#"
[package]
name = "shop"
edition = "2024"

[features]
slow = []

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
use shop as _;
mod refunds;
#[cfg_attr(unix, path = "shared/unix.rs")]
mod system;

const ROWS: &str = concat!("tests/data/", "routing.jsonl");

// async fn commented() {}
#[evaluation(dataset = "tests/data/routing.jsonl")]
async fn routing_v2() {}

describe!("The user's tools", ignore, {
    #[evaluation]
    #[ignore]
    async fn r#match() {}

    #[cfg(windows)]
    mod größe {
        #[evaluation]
        async fn elsewhere() {}
    }
});

evalkit::main!();
"#;

const EXISTING: [&str; 8] = [
    "routing_v2",
    "the_users_tools::match",
    "the_users_tools::größe::elsewhere",
    "refunds::late::once",
    "system::paths",
    "behind_a_feature",
    "in_an_example",
    "in_the_library",
];

fn package(sandbox: &Sandbox, folder: &str) {
    let evaluation = |name| format!("#[evaluation] async fn {name}() {{}}");
    for (file, content) in [
        ("Cargo.toml", MANIFEST.to_owned()),
        ("src/lib.rs", evaluation("in_the_library")),
        ("src/main.rs", "routes! {} fn main() {}".to_owned()),
        ("tests/plain.rs", "properties! {}".to_owned()),
        ("tests/evals/main.rs", EVALS.to_owned()),
        ("tests/evals/refunds.rs", "mod late;".to_owned()),
        ("tests/evals/refunds/late/mod.rs", evaluation("once")),
        ("tests/evals/shared/unix.rs", evaluation("paths")),
        ("tests/data/routing.jsonl", String::new()),
        ("elsewhere/nightly.rs", evaluation("behind_a_feature")),
        ("examples/demo.rs", evaluation("in_an_example")),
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
    sandbox.cli(args)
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
    assert_eq!(fs::read_dir(sandbox.path("tests/recordings/mock+m")).unwrap().count(), 8 + 1);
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
fn a_test_that_a_macro_may_define_is_kept_until_it_is_named() {
    let sandbox = with_recordings(&["refunds::made_up", "routing_v2", "gone"]);
    sandbox.write("tests/evals/refunds.rs", "each_country! { made, up }");
    let outcome = cli(&sandbox, "prune");
    outcome.exits(0).says("kept `refunds::made_up`: `each_country!` in").says("pruned 1 test");
    cli(&sandbox, "prune routing_v2").exits(2).says("still exists");
    cli(&sandbox, "prune routing_v3").exits(2).says("did you mean `routing_v2`?");
    let command = outcome.stdout.lines().find_map(|line| line.split_once("gone: evalkit "));
    cli(&sandbox, command.unwrap().1).exits(0).says("pruned 1 test");
    assert!(!sandbox.path(&file_of("refunds::made_up")).exists());
}

#[test]
fn a_test_that_an_attribute_or_another_crate_may_define_is_kept() {
    for (source, why) in [
        ("#[duplicate_item(name; [one])] #[evaluation] async fn name() {}", "an attribute"),
        ("use common_evals as _;", "the crate `common_evals`"),
        ("extern crate common_evals;", "the crate `common_evals`"),
    ] {
        let sandbox = with_recordings(&["refunds::one"]);
        sandbox.write("tests/evals/refunds.rs", source);
        cli(&sandbox, "prune").exits(0).says(why).says("nothing to remove");
    }
}

#[test]
fn nothing_is_removed_if_anything_cannot_be_read() {
    for (file, content) in [
        ("tests/evals/refunds.rs", "fn half( {"),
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
    sandbox.write("b/Cargo.toml", MANIFEST.replace("shop", "bank"));
    cli(&sandbox, "prune --dry-run").exits(0).says("would prune 2 tests");
    cli(&sandbox, "prune -p bank").exits(0).says("removed b/tests").says("pruned 1 test");
    assert!(sandbox.path(&format!("a/{}", file_of("gone"))).exists());
}

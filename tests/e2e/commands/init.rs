//! `evalkit init`.

use serde_json::json;

use crate::support::{Answer, Sandbox, Server};

const PACKAGE: &str = "[package]\nname    = \"shop\"   # aligned\nedition = \"2024\"\n";
const TARGET: &str = "\n[[test]]\nname = \"evals\"\nharness = false\n";

#[test]
fn the_starter_scores_what_a_model_answers() {
    for (city, status) in [("Paris", 0), ("Rome", 101)] {
        let server = Server::start(move |_, _| Answer::call("get_weather", json!({"city": city})));
        let outcome = Sandbox::with_server(&server).suite("commands::starter --model mock:m");
        outcome.exits(status).never_says("panic");
    }
}

#[test]
fn init_adds_what_is_missing_and_a_second_time_changes_nothing() {
    let sandbox = Sandbox::new();
    sandbox.write("Cargo.toml", PACKAGE);
    sandbox.write(".gitignore", "/target");
    sandbox
        .cli("init")
        .exits(0)
        .says("--dev evalkit --git")
        .says("cargo test --test evals -- --model");
    assert!(sandbox.read("tests/evals.rs").contains("cx.prompt("));
    sandbox.write("tests/evals.rs", "evalkit::main!(); // mine");
    sandbox.write("evalkit.toml", "# mine");
    sandbox.cli("init").exits(0).never_says("created").never_says("updated");
    let files = ["Cargo.toml", ".gitignore", "tests/evals.rs", "evalkit.toml"];
    let manifest = format!("{PACKAGE}{TARGET}");
    let expected = [&manifest, "/target\n.evalkit/\n", "evalkit::main!(); // mine", "# mine"];
    assert_eq!(files.map(|file| sandbox.read(file)), expected);
}

#[test]
fn the_starters_settings_are_valid_with_every_example_switched_on() {
    let sandbox = Sandbox::new();
    sandbox.write("Cargo.toml", PACKAGE);
    sandbox.cli("init").exits(0);
    let is_example = |line: &&str| line.starts_with('[') || line.contains(" = ");
    let settings = sandbox.read("evalkit.toml");
    let examples = settings.lines().map(|line| line.trim_start_matches("# ")).filter(is_example);
    sandbox.write("evalkit.toml", examples.collect::<Vec<_>>().join("\n"));
    sandbox.suite("commands::fails_without --show-output").exits(101).says("3 repeats");
}

#[test]
fn in_a_workspace_init_sets_up_the_member_that_is_named() {
    let sandbox = Sandbox::new();
    sandbox.cli("init -p shop").exits(2).says("there is no Cargo workspace");
    sandbox.write("Cargo.toml", "[workspace]\nmembers = [\"crates/*\"]\n");
    sandbox
        .write("crates/a/Cargo.toml", format!("{PACKAGE}[dev-dependencies]\nevalkit = \"0.1\"\n"));
    sandbox.write("crates/a/src/lib.rs", "");
    sandbox.cli("init").exits(2).says("evalkit init -p NAME`: shop");
    sandbox.cli("init -p shop").exits(0).says("cargo test -p shop").says("is another project");
    assert!(sandbox.read("crates/a/Cargo.toml").ends_with(TARGET));
    assert!(!sandbox.path("tests").exists());
}

#[test]
fn an_ordinary_test_of_the_same_name_keeps_its_harness() {
    let sandbox = Sandbox::new();
    sandbox.write("Cargo.toml", PACKAGE);
    sandbox.write("tests/evals.rs", "#[test]\nfn mine() {}\n");
    sandbox.cli("init").exits(2).says("--name");
    assert_eq!(sandbox.read("Cargo.toml"), PACKAGE);
    sandbox.cli("init --name llm").exits(0).says("created tests/llm.rs");
}

//! Members of a Cargo workspace. Every reply is scripted.

use crate::support::{Answer, Outcome, Sandbox, Server};

/// The members `shop` and `evalkit-suite`, with the provider and the rows at the root.
fn workspace() -> (Server, Sandbox) {
    let server = Server::start(|_, _| Answer::text("no"));
    let sandbox = Sandbox::with_server(&server);
    sandbox.write("Cargo.toml", "[workspace]\nmembers = ['crates/*']\n");
    sandbox.write("crates/a/Cargo.toml", "[package]\nname = 'evalkit-suite'\n");
    sandbox.write("crates/b/Cargo.toml", "[package]\nname = 'shop'\n");
    sandbox.write("crates/a/src/lib.rs", "");
    sandbox.write("crates/b/src/lib.rs", "");
    sandbox.write("tools.json", include_str!("../../examples/data/tools.json"));
    sandbox.write("crates/b/cases.csv", "id,prompt,expected_tool\na,hi,get_weather\n");
    (server, sandbox)
}

fn cli_in(sandbox: &Sandbox, folder: &str, args: &str) -> Outcome {
    Outcome::of(sandbox.cli_command(args).current_dir(sandbox.path(folder)))
}

/// Runs a failing test as cargo would for the first member.
fn test_a(sandbox: &Sandbox) -> Outcome {
    let mut command = sandbox.suite_command("providers::once --model mock:m");
    Outcome::of(command.current_dir(sandbox.path("crates/a")))
}

fn printed<'a>(outcome: &'a Outcome, start: &str) -> &'a str {
    let line = outcome.stdout.lines().find_map(|line| line.trim().strip_prefix(start));
    line.unwrap_or_else(|| panic!("no `{start}` in:\n{}", outcome.text()))
}

const RUN_B: &str = "run cases.csv --tools ../../tools.json --model mock:m";

#[test]
fn a_member_calls_the_root_s_provider_with_its_own_settings() {
    let (server, sandbox) = workspace();
    sandbox.write("crates/a/evalkit.toml", "settings.temperature = 0.5");
    test_a(&sandbox).exits(101).says("-p evalkit-suite");
    assert_eq!(server.requests()[0]["temperature"], 0.5);
}

#[test]
fn a_member_is_chosen_by_name_from_any_folder() {
    let (_server, sandbox) = workspace();
    test_a(&sandbox).exits(101);
    sandbox.cli("show").exits(0).says("providers::once");
    cli_in(&sandbox, "crates/b", RUN_B).exits(101);
    sandbox.cli("show").exits(2).says("evalkit-suite, shop").says("`-p NAME`");
    for folder in ["", "crates", "crates/a"] {
        for args in ["show -p shop", "-p shop show", "history --package shop"] {
            cli_in(&sandbox, folder, args).exits(0).says("cases").never_says("providers::once");
        }
    }
    sandbox.cli("show -p shoe").exits(2).says("no package named `shoe`").says("shop");
}

#[test]
fn a_run_s_id_and_its_rerun_work_from_any_folder() {
    let (server, sandbox) = workspace();
    test_a(&sandbox).exits(101);
    sandbox.cli(&format!("{RUN_B} -p shoe")).exits(2).says("no package named `shoe`");
    let outcome = sandbox.cli(&format!("-p shop {RUN_B}"));
    let id = printed(outcome.exits(101), "stored as run ");
    for folder in ["", "crates/a", "crates/b"] {
        cli_in(&sandbox, folder, &format!("show {id} --failed")).exits(0).says("get_weather");
        cli_in(&sandbox, folder, printed(&outcome, "rerun: evalkit ")).exits(101);
    }
    assert_eq!(server.requests().len(), 5);
    sandbox.cli(&format!("show {id} -p evalkit-suite")).exits(2).says("no run is named");
}

#[test]
fn init_leaves_a_member_to_inherit() {
    let (_server, sandbox) = workspace();
    sandbox.cli("init -p shop").exits(0).says("kept evalkit.toml").says("show -p shop latest");
    assert!(!sandbox.path("crates/b/evalkit.toml").exists());
}

#[test]
fn only_a_command_that_needs_the_members_needs_cargo() {
    let (_server, sandbox) = workspace();
    let without_cargo = |sandbox: &Sandbox, args: &str| {
        Outcome::of(sandbox.cli_command(args).env_remove("CARGO").env("PATH", ""))
    };
    without_cargo(&sandbox, "show -p shop").exits(2).says("failed to start `cargo metadata`");

    let run = "run crates/b/cases.csv --tools tools.json --model mock:m";
    without_cargo(&sandbox, run).exits(101).says("stored as run");
    std::fs::remove_file(sandbox.path("Cargo.toml")).unwrap();
    without_cargo(&sandbox, run).exits(101).says("stored as run");
    without_cargo(&sandbox, "show --failed").exits(0).says("get_weather");
}

//! Suites in `evalkit.toml`, and the flags over them.

use super::*;

const SECOND: &str = "[suites.other]\ndataset = \"other.jsonl\"";

fn two_suites() -> Sandbox {
    let sandbox = project(&model(), SECOND, &[row("Oslo", ""), row("Rome", "")]);
    sandbox.write("other.jsonl", row("Lima", "").to_string());
    sandbox
}

fn edit(sandbox: &Sandbox, from: &str, to: &str) {
    let text = sandbox.read("evalkit.toml");
    assert!(text.contains(from), "{from}");
    sandbox.write("evalkit.toml", text.replace(from, to));
}

#[test]
fn a_bare_run_takes_every_suite_and_filters_select() {
    let sandbox = two_suites();
    sandbox.cli("run --model mock:m --record --copies 1").exits(0);
    assert_eq!(lines(&sandbox, "starts.log").len(), 1);
    for (args, trials) in [
        ("", "weather::Oslo weather::Rome other::Lima"),
        ("other", "other::Lima"),
        ("weather::Rome oth", "weather::Rome other::Lima"),
        ("--skip weather", "other::Lima"),
        ("./rows.jsonl", "weather::Oslo weather::Rome"),
        ("--dataset other.jsonl", "other::Lima"),
    ] {
        sandbox.cli(&format!("run {args} --concurrency 1")).exits(0);
        let name = |trial: &Value| format!("{}::{}", trial["test"], trial["row"]).replace('"', "");
        assert_eq!(Vec::from_iter(sandbox.trials().iter().map(name)).join(" "), trials);
    }
    sandbox.cli("run wether").exits(2).says("did you mean `weather`?");
}

#[test]
fn slices_are_gated_and_flags_win_and_the_rerun_repeats_them() {
    let wrong = with(row("Rome", ""), "prompt", json!("Will it rain?"));
    let mut rows =
        Vec::from_iter((0..30).map(|at| with(row(&format!("Town{at}"), ""), "kind", json!("big"))));
    rows.extend(
        (0..10).map(|at| with(with(wrong.clone(), "id", json!(at)), "kind", json!("small"))),
    );
    let sandbox = project(&model(), "gate = \"selection >= 0.7\"", &rows);
    sandbox.cli("run --model mock:m --record").exits(0);
    sandbox.cli("run --gate selection>=0.8").exits(101);
    let sliced = sandbox.cli("run --slices kind");
    sliced.exits(101).says("small");
    let rerun =
        sliced.stdout.lines().find_map(|line| line.strip_prefix("rerun: evalkit ")).unwrap();
    sandbox.cli(rerun).exits(101);
    edit(&sandbox, "gate =", "slices = [\"kind\"]\ngate =");
    sandbox.cli("run").exits(101);
}

#[test]
fn a_mistake_in_the_file_is_refused_with_advice() {
    for (from, to, advice) in [
        ("reply =", "replay =", "did you mean `reply`?"),
        ("dataset = \"rows", "gates = \"pass >= 1\"\ndataset = \"rows", "did you mean `gate`?"),
        ("[suites.other]", "[suite.other]", "did you mean `suites`?"),
        ("reply =", "check = \"x\"\nreply =", "it belongs under `[suites.NAME]`"),
        ("dataset = \"other.jsonl\"", "", "the suite `other` has no cases"),
        ("\"/said\"", "\"said\"", "write \"/said\""),
        ("reply =", "body = { text = \"{promt}\" }\nreply =", "did you mean `{prompt}`?"),
        ("reply =", "body = { text = \"hello\" }\nreply =", "never be sent the user's words"),
        ("127.0.0.1:{port}/chat", "shop.invalid/chat", "on this machine"),
        ("url = \"http://127.0.0.1:{port}/chat\"", "", "`reply` is for a service"),
        ("[suites.other]", "check = \"a && b\"\n[suites.other]", "no shell runs it"),
    ] {
        let sandbox = two_suites();
        edit(&sandbox, from, to);
        sandbox.cli("run --dry-run").exits(2).says(advice);
    }
    Sandbox::new().cli("run").exits(2).says("evalkit init");
}

#[test]
fn prune_and_a_baseline_know_a_suite_that_is_gone() {
    let sandbox = two_suites();
    sandbox.cli("run --model mock:m --record --save-baseline main").exits(0);
    std::fs::rename(sandbox.path("rows.jsonl"), sandbox.path("moved.jsonl")).unwrap();
    edit(&sandbox, "rows.jsonl", "moved.jsonl");
    sandbox.cli("run --baseline main").exits(0);
    sandbox.cli("prune").exits(0).says("nothing to remove");

    edit(&sandbox, "[suites.weather]\ndataset = \"moved.jsonl\"", "");
    sandbox.cli("run --baseline main").exits(101).says("weather");
    sandbox.cli("prune").exits(0).says("pruned 1 test");
    sandbox.cli("run --baseline main").exits(0);
}

#[test]
fn outside_a_package_init_writes_a_suite_that_runs() {
    let sandbox = Sandbox::new();
    sandbox.cli("init").exits(0).says("created evalkit.toml").says("evalkit run");
    sandbox.cli("run --dry-run").exits(0).says("3 trials in 1 test");
    // Its comments are right too.
    let starter = sandbox.read("evalkit.toml");
    let is_a_key = |line: &&str| line.starts_with('[') || line.split(' ').nth(1) == Some("=");
    let uncommented =
        starter.lines().map(|line| line.strip_prefix("# ").filter(is_a_key).unwrap_or(line));
    sandbox.write("evalkit.toml", Vec::from_iter(uncommented).join("\n"));
    sandbox.cli("run evals --dry-run").exits(0);
    sandbox.cli("init").exits(0).says("kept evalkit.toml");
}

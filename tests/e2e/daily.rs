//! A day of edits to a prompt and a dataset: what broke, what differed, and what is said first.

use serde_json::{Value, json};

use crate::support::{Answer, Outcome, Sandbox, Server};

const RUN: &str = "run cases.jsonl --tools tools.json --system system.txt";

/// A scripted model that stops using the calculator when its system prompt says "guess".
fn sandbox() -> Sandbox {
    let server = Server::start(|prompt, body| {
        let guesses = body["messages"][0]["content"].as_str().unwrap().contains("guess");
        match prompt.split_once(' ').unwrap() {
            ("weather", place) => Answer::call("get_weather", json!({"location": place})),
            _ if guesses => Answer::text("About four."),
            (_, sum) => Answer::call("calculator", json!({"expression": sum})),
        }
    });
    let sandbox = Sandbox::with_server(&server);
    sandbox.write("tools.json", include_str!("../../examples/data/tools.json"));
    sandbox.write("system.txt", "Use the tools.");
    write_cases(&sandbox, 36, 4);
    sandbox
}

fn write_cases(sandbox: &Sandbox, weather: u32, sums: u32) {
    let row = |id: String, prompt: String, tool: &str| {
        format!("{}\n", json!({"id": id, "prompt": prompt, "expected_tool": tool}))
    };
    let weather =
        (1..=weather).map(|n| row(format!("w{n}"), format!("weather p{n}"), "get_weather"));
    let sums = (1..=sums).map(|n| row(format!("sum{n}"), format!("add {n}+2"), "calculator"));
    sandbox.write("cases.jsonl", String::from_iter(weather.chain(sums)));
}

fn run(sandbox: &Sandbox, gate: &str, flags: &str) -> Outcome {
    Outcome::of(sandbox.cli_command(&format!("{RUN} {flags}")).args(["--gate", gate]))
}

/// All four cases of the calculator break, which is too few for the paired test.
fn with_a_broken_tool() -> Sandbox {
    let sandbox = sandbox();
    run(&sandbox, "pass >= 0.8", "--model mock:m --record --save-baseline main").exits(0);
    sandbox.write("system.txt", "Use the tools, or guess.");
    sandbox
}

#[test]
fn broken_cases_are_named_first_and_wherever_the_verdict_is() {
    let sandbox = with_a_broken_tool();
    let outcome = run(&sandbox, "pass >= 0.8", "--model mock:m --baseline main");
    let broke = "broke (4): sum1, sum2, sum3, sum4";
    outcome.exits(0).says(broke).says("but 4 cases broke since the baseline");
    assert!(outcome.stdout.find(broke) < outcome.stdout.find("95% interval  gate"));
    for command in ["show", "export --format markdown", "export --format junit"] {
        sandbox.cli(command).says(broke).says("4 cases broke since the baseline");
    }
    let markdown = sandbox.cli("export --format markdown").stdout;
    assert!(markdown.find(broke) < markdown.find("| Test |"), "{markdown}");
}

#[test]
fn no_broken_fails_on_any_case_that_always_passed() {
    let sandbox = with_a_broken_tool();
    let flags = "--model mock:m --baseline main --no-broken";
    run(&sandbox, "pass >= 0.8", flags).exits(101).says("4 cases that always passed");
    sandbox.cli("show").says("result: FAILED");
    run(&sandbox, "pass >= 0.8", "--no-broken").exits(2).says("needs a baseline");
    sandbox.write("system.txt", "Do use the tools.");
    run(&sandbox, "pass >= 0.8", flags).exits(0).says("no case changed");
}

#[test]
fn a_gate_on_one_tool_catches_what_the_mean_hides() {
    let sandbox = with_a_broken_tool();
    let gated = |gate| run(&sandbox, gate, "--model mock:m");
    gated("recall.calculator >= 0.5").exits(101).says("recall.calculator 0.0% (n = 4");
    gated("\"recall.*\" >= 0.5").exits(101).says("recall.calculator 0.0%");
    let other_tool = "recall.get_weather >= 1, precision.get_weather >= 1";
    gated(other_tool).exits(101).says("4 on selection").never_says("gate failed");
    gated("recall.get_weather >= 1, precision.get_weather >= 1, selection >= 0.9").exits(0);
    gated("precision.calculator >= 0.5").exits(101).says("was not measured");
    gated("recall.get_wether >= 0").exits(101).says("get_weather");
}

#[test]
fn a_shard_fails_when_the_other_rows_cannot_save_a_tools_recall() {
    let sandbox = sandbox();
    write_cases(&sandbox, 4, 20);
    for gate in ["recall.calculator >= 0.95", "\"recall.*\" >= 0.95"] {
        sandbox.write("system.txt", "Use the tools.");
        run(&sandbox, gate, "--model mock:m --shard 1/2").exits(0);
        sandbox.write("system.txt", "Use the tools, or guess.");
        let lost = run(&sandbox, gate, "--model mock:m --shard 1/2");
        lost.exits(101).says("the merged run will fail").says("recall.calculator 0.0%");
    }
    run(&sandbox, "recall.calculator >= 0.05", "--model mock:m --shard 1/2").exits(0);
}

#[test]
fn compare_says_what_differed_in_a_test_of_one_case() {
    let sandbox = sandbox();
    write_cases(&sandbox, 1, 0);
    for _ in 0..2 {
        run(&sandbox, "pass >= 1", "--model mock:m").exits(0);
    }
    sandbox.cli("compare").exits(0).says("no change in").never_says("what differed");
    sandbox.write("system.txt", "Be brief.");
    run(&sandbox, "pass >= 1", "--model mock:m").exits(0);
    sandbox.cli("compare").exits(0).says(r#"was "Use the tools.", and is now "Be brief.""#);
}

#[test]
fn a_stale_recording_is_not_compared_and_a_new_row_is_named_first() {
    let sandbox = with_a_broken_tool();
    let stale = run(&sandbox, "pass >= 0.8", "--baseline main");
    stale.exits(101).says("not compared").says("--rerecord").never_says("regression");

    run(&sandbox, "pass >= 0.8", "--model mock:m --rerecord").exits(0);
    write_cases(&sandbox, 37, 4);
    let added = run(&sandbox, "pass >= 0.8", "");
    added.exits(101).says("cases::w37");
    assert!(added.stdout.find("\nw37 ").is_some_and(|at| !added.stdout[..at].contains("sum1")));
}

#[test]
fn a_tool_that_no_case_expects_is_named() {
    let sandbox = sandbox();
    let words = "offered and never expected: calculator";
    run(&sandbox, "pass >= 1", "--model mock:m").exits(0).never_says(words);
    write_cases(&sandbox, 3, 0);
    run(&sandbox, "pass >= 1", "--model mock:m").exits(0).says(words);
    sandbox.cli("report --output -").says(words);
}

#[test]
fn the_better_prompt_is_named_before_any_table() {
    let sandbox = sandbox();
    write_cases(&sandbox, 10, 12);
    sandbox.write("lax.txt", "You may guess.");
    let outcome = run(&sandbox, "pass >= 0", "--model mock:m --set system=lax.txt,system.txt");
    let answer = "system=system.txt against system=lax.txt: better";
    outcome.exits(0).says(answer).says("in score; 12 cases better, 0 worse");
    assert!(outcome.stdout.find(" against ") < outcome.stdout.find("95% interval"));
    sandbox.cli("report --output -").says(answer);
}

#[test]
fn compare_takes_the_run_before_and_says_what_differed() {
    let sandbox = sandbox();
    run(&sandbox, "pass >= 0", "--model mock:m").exits(0);
    sandbox.cli("compare latest").exits(2).says("no run before");
    run(&sandbox, "pass >= 0", "--model mock:m").exits(0);
    sandbox.cli("compare").exits(0).says("the model, prompts, tools and settings are the same");

    sandbox.write("system.txt", "Use the tools, or guess.");
    let mut tools: Value = serde_json::from_str(&sandbox.read("tools.json")).unwrap();
    tools[1]["description"] = json!("Adds.");
    sandbox.write("tools.json", tools.to_string());
    let config = sandbox.read("evalkit.toml");
    sandbox.write("evalkit.toml", format!("{config}\n[settings]\ntemperature = 0.5\n"));
    sandbox.write("cases.jsonl", sandbox.read("cases.jsonl").replace("p36", "Oslo"));
    run(&sandbox, "pass >= 0", "--model mock:other").exits(0);
    sandbox
        .cli("compare latest")
        .says("broke (4)")
        .says(r#"the model was "mock:m", and is now "mock:other""#)
        .says(r#"the system prompt was "Use the tools.", and is now "Use the tools, or guess.""#)
        .says("in tool `calculator`, `description` was")
        .says("`temperature` was not set, and is now 0.5")
        .says("the user's first message changed (1 of 40 cases)")
        .never_says("get_weather");
    sandbox.cli("report --compare latest --output -").says("the system prompt was");
    sandbox.cli("show").says("settings: temperature 0.5").never_says("sampling");
}

#[test]
fn a_pass_names_its_failed_cases_and_one_case_has_no_figures() {
    let sandbox = with_a_broken_tool();
    let many = run(&sandbox, "pass >= 0.8", "--model mock:m");
    many.exits(0).says("4 failed: sum1, sum2, sum3, sum4").never_says("precision");
    run(&sandbox, "pass >= 0.8", "--model mock:m --show-output").says("precision");
    write_cases(&sandbox, 1, 0);
    run(&sandbox, "pass >= 1", "--model mock:m").exits(0).never_says("interval");
}

#[test]
fn an_extra_body_neither_overrules_a_variant_nor_changes_unseen() {
    let sandbox = sandbox();
    run(&sandbox, "pass >= 0", "--model mock:m").exits(0);
    let extra = "[providers.mock.extra_body]\noptions = { temperature = 0 }";
    sandbox.write("evalkit.toml", format!("{}\n{extra}", sandbox.read("evalkit.toml")));
    run(&sandbox, "pass >= 0", "--model mock:m").exits(0);
    sandbox.cli("compare").says("the provider's `extra_body` changed");
    run(&sandbox, "pass >= 0", "--model mock:m --set temperature=0,1").exits(2).says("overrules");
    run(&sandbox, "pass >= 0", "--model mock:m --set seed=0,1").exits(0);
}

#[test]
fn a_run_in_a_subfolder_says_that_the_settings_above_do_not_apply() {
    let sandbox = sandbox();
    sandbox.write("data/cases.jsonl", sandbox.read("cases.jsonl"));
    let mut command = sandbox.cli_command("run cases.jsonl --tools ../tools.json");
    Outcome::of(command.current_dir(sandbox.path("data"))).says("evalkit.toml does not apply");
    run(&sandbox, "pass >= 0", "").never_says("does not apply");
}

//! The macros, as their user meets them.

#[path = "../fixtures/suite/macros/tools.rs"]
mod fixture;
mod tools;

use serde_json::{Value, json};

use crate::support::{Answer, Sandbox, Server};

/// The one trial of `test` among `trials`.
fn trial<'a>(trials: &'a [Value], test: &str) -> &'a Value {
    let named = |trial: &&Value| trial["test"].as_str().unwrap().ends_with(&format!("::{test}"));
    trials.iter().find(named).unwrap_or_else(|| panic!("no trial of {test}"))
}

#[test]
fn every_kind_of_result_becomes_a_score() {
    let sandbox = Sandbox::new();
    sandbox.suite("macros::returns::").exits(101);
    let trials = sandbox.trials();
    let scores =
        [("nothing", 1.0), ("a_bool", 1.0), ("a_number", 0.25), ("without_being_send", 1.0)];
    for (test, score) in scores {
        assert_eq!(trial(&trials, test)["score"].as_f64(), Some(score), "{test}");
    }
}

#[test]
fn every_kind_of_error_keeps_its_causes_and_a_location() {
    let sandbox = Sandbox::new();
    sandbox.suite("macros::returns::").exits(101);
    let trials = sandbox.trials();
    let source = include_str!("../fixtures/suite/macros.rs");
    for (test, message, place) in [
        ("own_error", "invalid digit found in string", "parse::<u8>()?"),
        ("anyhow_error", "reading the count: invalid digit found in string", "fn anyhow_error"),
        ("boxed_error", "the effect: the cause", "fn boxed_error"),
        ("shared_error", "plain text", "fn shared_error"),
        ("concrete_error", "invalid float literal", "fn concrete_error"),
    ] {
        // A function starts at its attribute, on the line above `fn`.
        let above = source.lines().position(|line| line.contains(place)).unwrap();
        let line = if place.starts_with("fn ") { above } else { above + 1 };
        let trial = trial(&trials, test);
        assert_eq!(trial["fault"], "error");
        assert_eq!(
            trial["reason"],
            format!("{message} (at tests/fixtures/suite/macros.rs:{line})")
        );
    }
}

#[test]
fn the_innermost_option_wins_and_the_rest_are_inherited() {
    let server = Server::start(|_, _| Answer::text("Hello."));
    Sandbox::with_server(&server).suite("macros::outer:: --model mock:m").exits(0);
    let summary = |request: &Value| {
        let (messages, tool) = (&request["messages"], &request["tools"][0]["function"]["name"]);
        format!("{} {} {tool}", messages[1]["content"], messages[0]["content"]).replace('"', "")
    };
    let mut requests: Vec<_> = server.requests().iter().map(summary).collect();
    requests.sort();
    let inherited = "inherits Be brief. get_weather";
    assert_eq!(requests, [inherited, inherited, "overrides Be kind. get_weather"]);
}

#[test]
fn an_evaluations_gate_replaces_only_the_suites_gate_on_that_metric() {
    let sandbox = Sandbox::new();
    sandbox.suite("macros::gates::inherited").exits(0);
    let outcome = sandbox.suite("macros::gates::keeps_the_suites_other_gate");
    outcome.exits(101).says("gate failed: tidy").never_says("gate failed: score");
}

#[test]
fn gates_are_stored_as_they_were_written() {
    let sandbox = Sandbox::new();
    sandbox.suite("macros::gates::written_every_way");
    let files = std::fs::read_dir(&sandbox.runs()[0]).unwrap();
    let text: String =
        files.map(|it| std::fs::read_to_string(it.unwrap().path()).unwrap()).collect();
    let mut records = text.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let test = records.find(|record| record["type"] == "test").unwrap();
    let gate = |metric, bound, threshold: f64, overall| json!({"metric": metric, "bound": bound, "threshold": threshold, "overall": overall});
    let written = json!([
        gate("tidy", ">=", 1.0, false),
        gate("score", ">=", 0.1, false),
        gate("odd name", "<=", 0.5, false),
        gate("calls.type", ">=", 1.0, true),
        gate("latency_p95", "<=", 120_000.0, false),
        gate("latency_p50", "<=", 90_000.0, false),
    ]);
    assert_eq!(test["gates"], written);
}

#[test]
fn odd_titles_and_names_are_listed_in_source_order() {
    let outcome = Sandbox::new().suite("macros::names:: --list --format terse");
    let lines = outcome.exits(0).stdout.lines();
    let names: Vec<_> = lines
        .filter_map(|line| line.strip_prefix("macros::names::")?.strip_suffix(": test"))
        .collect();
    let written = [
        "match::type",
        "_3_tools::tools",
        "météo_α::été",
        "self_::ignored",
        "later::ignored_with_its_suite",
        "generated::is_short",
    ];
    assert_eq!(names, written);
}

#[test]
fn an_ignored_evaluation_or_suite_runs_only_on_request() {
    let sandbox = Sandbox::new();
    sandbox.suite("macros::names::").exits(0).says("4 passed; 0 failed; 2 ignored");
    sandbox.suite("macros::names:: --ignored").exits(0).says("2 passed; 0 failed; 0 ignored");
}

#[test]
fn each_value_reaches_its_parameter_under_a_readable_id() {
    let sandbox = Sandbox::new();
    sandbox.suite("macros::cases::each::").exits(0);
    let trials = sandbox.trials();
    for (test, row, case) in [
        ("str_as_str", "Whats-the-weather-in-SF", json!("What's the weather in SF?")),
        ("str_as_str", "東京", json!("東京")),
        ("str_as_string", "Oslo", json!("Oslo")),
        ("borrowed_from_a_temporary", "b", json!("b")),
        ("inferred", "5000000000", json!(5_000_000_000_u64)),
        ("converted_tuple", "Oslo-3", json!(["Oslo", 3])),
        ("constant", "Oslo-3", json!(["Oslo", 3])),
        ("slice", "1-2", json!([1, 2])),
        ("only_clone", "case-1", json!(2)),
        ("only_debug", "Kelvin", json!("Kelvin")),
        ("without_clone", "short", json!(2)),
        ("in_a_result", "7", json!(7)),
        ("inherited::range", "-1", json!(-1)),
    ] {
        let name = format!("macros::cases::each::{test}");
        let found = trials.iter().find(|trial| trial["test"] == name && trial["row"] == row);
        assert_eq!(found.map(|trial| &trial["data"]["case"]), Some(&case), "{test}::{row}");
    }
}

#[test]
fn a_datasets_path_is_worked_out_at_run_time() {
    let sandbox = Sandbox::new();
    sandbox.write("trips.csv", "id,days\nlong,21\n");
    let run = |test: &str| {
        let mut command = sandbox.suite_command(&format!("macros::cases::from_a_file::{test}"));
        crate::support::Outcome::of(command.env("DATASET", "trips.csv"))
    };
    run("own_type").exits(0);
    assert_eq!(sandbox.trials()[0]["data"]["case"], json!({"id": "long", "days": 21}));
    run("as_trace").exits(2).says("this case is no conversation");
    run("as_row").exits(2).says("trips.csv:2").says("prompt");
    sandbox
        .suite("macros::cases::from_a_file::own_type")
        .exits(2)
        .says("environment variable not found");
}

#[test]
fn a_rows_expectation_is_checked_against_the_tools() {
    let sandbox = Sandbox::new();
    sandbox.write("rows.csv", "prompt,expected_tool\nRain?,get_wether\n");
    let mut command = sandbox.suite_command("macros::cases::from_a_file::as_row");
    let outcome = crate::support::Outcome::of(command.env("DATASET", "rows.csv"));
    outcome.exits(2).says("rows.csv:2").says("did you mean `get_weather`?");
}

#[test]
fn what_the_compiler_cannot_see_is_refused_before_any_trial() {
    let sandbox = Sandbox::new();
    for (test, message) in [
        ("out_of_range", "invalid value: integer `300`, expected u8"),
        ("same_tool_twice", "two tools are called `get_weather`"),
        ("missing_state", "cases::Unit`, which no `#[before_all]` before it returns"),
        ("hook_lacks_state::innocent", "`close` takes `&u8`"),
    ] {
        sandbox.suite(&format!("macros::cases::refused::{test}")).exits(2).says(message);
    }
    assert!(sandbox.runs().is_empty());
}

#[test]
fn hooks_share_typed_state_across_nested_modules() {
    let sandbox = Sandbox::new();
    sandbox.suite("macros::hooks::").exits(0);
    assert_eq!(sandbox.read("hooks.log"), "open, name, before 7.0, guest 7, after");
}

#[test]
#[should_panic(expected = "[[test]]\nname = \"e2e\"\nharness = false")]
#[allow(unnameable_test_items)]
fn rusts_own_harness_fails_an_evaluation_and_says_why() {
    #[evalkit::evaluation]
    fn forgotten() {}

    forgotten();
}

#[test]
#[ignore = "it checks every dependency again, and pins the wording of one compiler"]
fn each_misuse_gets_one_error_that_says_how_to_fix_it() {
    trybuild::TestCases::new().compile_fail("tests/compile-fail/*.rs");
}

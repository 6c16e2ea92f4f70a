use serde_json::{Value, json};

use super::week::Week;
use super::with_logs;
use crate::support::Sandbox;

fn panel(sandbox: &Sandbox, args: &str) -> Value {
    serde_json::from_str(&sandbox.cli(&format!("health {args} --format json")).exits(0).stdout)
        .unwrap()
}

/// The value and the n of each cell of the signal whose name starts with `name`.
fn cells(panel: &Value, kind: &str, name: &str) -> Value {
    let is_it = |it: &&Value| it["kind"] == kind && it["name"].as_str().unwrap().starts_with(name);
    let signal = panel["signals"].as_array().unwrap().iter().find(is_it).expect(name);
    signal["cells"]
        .as_array()
        .unwrap()
        .iter()
        .map(|cell| json!([cell["value"], cell["n"]]))
        .collect()
}

#[test]
fn the_panel_names_the_failing_adapter_first_and_leaves_flat_signals_alone() {
    let sandbox = Sandbox::new();
    Week { runs_per_day: 500, seed: 1, failing: Some("rail_adapter") }
        .write(&sandbox.path("logs"))
        .unwrap();
    let panel = panel(&sandbox, "logs --by day");
    let shifts = panel["shifts"].as_array().unwrap();
    let first = ["kind", "name", "period"].map(|key| &shifts[0][key]);
    assert_eq!(first, ["tool_errors", "rail_adapter", "2026-12-02"]);
    let consequences = ["fallback_estimate", "escalate_to_person", "resolved"];
    assert_eq!(shifts[1]["name"], consequences[0]);
    for shift in &shifts[1..] {
        assert!(consequences.iter().any(|name| shift["name"] == *name), "{shift}");
    }
}

#[test]
fn a_scheduled_job_fails_on_a_shift_and_never_passes_for_want_of_one_to_see() {
    let sandbox = with_logs();
    sandbox.cli("health logs").exits(0);
    let outcome = sandbox.cli("health logs --fail-on-shift");
    outcome.exits(101).says("1. pay: tool error rate rose on Wed 2026-12-02").says("0.0% 55.6%*");
    assert!(outcome.stdout.lines().all(|line| line.chars().count() <= 80));
    sandbox.cli("health logs --by hour --fail-on-shift").exits(101).says("09:00");
    Week { runs_per_day: 100, seed: 1, failing: None }.write(&sandbox.path("quiet")).unwrap();
    sandbox.cli("health quiet --fail-on-shift").exits(0).says("no significant shift");
    sandbox
        .cli("health quiet/synthetic-1-mon.jsonl --fail-on-shift")
        .exits(2)
        .says("nothing to compare");

    let monday = "quiet/synthetic-1-mon.jsonl";
    sandbox.write(monday, format!("{}not JSON\n", sandbox.read(monday)));
    sandbox.cli("health quiet").exits(0);
    let unreadable = sandbox.cli("health quiet --fail-on-shift");
    unreadable.exits(2).says("synthetic-1-mon.jsonl:").says("mend or remove the lines");
}

#[test]
fn a_scheduled_job_ignores_an_empty_file_and_names_the_lines_that_have_no_time() {
    let sandbox = Sandbox::new();
    let chat = |id: u32, time: &str| {
        let messages =
            json!([{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hi"}]);
        format!("{}\n", json!({"id": id, "timestamp": time, "tier": id % 2, "messages": messages}))
    };
    let days = ["2026-03-01T10:00:00Z", "2026-03-02T10:00:00Z"];
    sandbox.write(
        "logs/a.jsonl",
        String::from_iter((0..80).map(|id| chat(id, days[id as usize / 40]))),
    );
    sandbox.write("logs/today.jsonl", "");
    for logs in ["logs", "logs/a.jsonl logs/today.jsonl"] {
        sandbox.cli(&format!("health {logs} --fail-on-shift")).exits(0).never_says("today.jsonl");
    }

    sandbox.write("logs/today.jsonl", chat(80, days[1]) + &chat(81, "04/03/2026 10:00"));
    for period in ["day", "hour"] {
        let outcome = sandbox.cli(&format!("health logs --by {period} --fail-on-shift"));
        outcome.exits(2).says("today.jsonl:2: no readable time").never_says("today.jsonl:1");
        outcome.says("1 conversation with no time").says("ISO 8601");
    }
    sandbox.cli("health logs").exits(0);
    sandbox.cli("health logs --by tier --fail-on-shift").exits(0);
}

#[test]
fn any_attribute_makes_columns_and_a_misspelt_one_is_refused() {
    let sandbox = with_logs();
    let periods = json!([{"name": "plain", "runs": 196}, {"name": "gold", "runs": 4}]);
    assert_eq!(panel(&sandbox, "logs --by tier")["periods"], periods);
    let named = panel(&sandbox, "logs --outcome tier --watch refund");
    assert_eq!(cells(&named, "outcome", "tier = gold"), json!([[0.02, 100], [0.02, 100]]));
    assert_eq!(cells(&named, "tool_use", ""), json!([[0.1, 100], [0.1, 100]]));
    sandbox.cli("health logs --by teir").exits(2).says("did you mean `tier`?");
    sandbox.cli("health logs --outcome teir").exits(2).says("did you mean `tier`?");
    sandbox.cli("health logs --watch refnd").says("no conversation calls `refnd`");
}

#[test]
fn a_broken_schema_and_an_unknown_tool_are_schema_failures() {
    let sandbox = with_logs();
    let schema = json!({"type": "object", "properties": {"order": {"maximum": 149}}});
    sandbox.write("tools.json", json!([{"name": "pay", "input_schema": schema}]).to_string());
    let panel = panel(&sandbox, "logs --tools tools.json");
    assert_eq!(cells(&panel, "bad_calls", "schema failures"), json!([[0.1, 100], [0.55, 100]]));
}

#[test]
fn a_stored_run_adds_its_metrics_from_the_random_sample_alone() {
    let sandbox = with_logs();
    sandbox.suite("production::sampled production::faulty").exits(101);
    let panel = panel(&sandbox, "logs --run latest");
    let sampled = cells(&panel, "metric", "harmless");
    assert_eq!([&sampled[0][1], &sampled[1][1]], [30, 30]);
    // The tenth that faulted stays in the denominator.
    assert_eq!(cells(&panel, "metric", "grounded"), json!([[0.9, 100], [0.9, 100]]));
}

#[test]
fn a_releases_figures_are_never_mixed_in() {
    let sandbox = with_logs();
    sandbox.suite("production::release").exits(0);
    sandbox.cli("health logs --run latest").exits(2).says("scored no production logs");
    sandbox.cli("health logs .evalkit/runs").exits(2).says("not live traffic");
}

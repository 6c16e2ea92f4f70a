//! Production traces: `trace`, `health`, `review`, `promote` and `traces =`.

mod health;
mod review;
mod samples;
#[path = "../../examples/production/week.rs"]
pub mod week;

use serde_json::{Value, json};

use crate::support::Sandbox;

/// Scripted logs of two days with 100 conversations each. `pay` fails in half of the second
/// day's, and every tenth conversation calls `refund`.
fn with_logs() -> Sandbox {
    let conversation = |index: u32| {
        let (name, failed) = (
            if index.is_multiple_of(10) { "refund" } else { "pay" },
            index >= 100 && index % 2 == 1,
        );
        let call = json!({"type": "tool_use", "id": "1", "name": name, "input": {"order": index}});
        let result = json!({"type": "tool_result", "tool_use_id": "1", "is_error": failed});
        let line = json!({
            "id": format!("chat-{index}"),
            "timestamp": format!("2026-12-0{}T09:00:00Z", 1 + index / 100),
            "metadata": {"tier": if index % 50 == 1 { "gold" } else { "plain" }},
            "messages": [
                {"role": "user", "content": format!("Order {index}, please.")},
                {"role": "assistant", "content": [call]},
                {"role": "user", "content": [result]},
                {"role": "assistant", "content": "Done."},
            ],
        });
        format!("{line}\n")
    };
    let sandbox = Sandbox::new();
    sandbox.write("logs/chats.jsonl", (0..200).map(conversation).collect::<String>());
    sandbox
}

fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn every_logged_conversation_is_a_case_and_a_bad_day_fails_its_gate() {
    let sandbox = with_logs();
    sandbox.suite("production::every_conversation").exits(101).says("2026-12-02").says("50.0%");
    let trials = sandbox.trials();
    assert_eq!((trials.len(), trials.iter().filter(|it| it["score"] == 0.0).count()), (200, 50));
}

#[test]
fn a_sample_has_its_number_a_day_and_every_high_risk_conversation() {
    let sandbox = with_logs();
    sandbox.suite("production::sampled").exits(0);
    let trials = sandbox.trials();
    for day in ["2026-12-01", "2026-12-02"] {
        let of_day = || trials.iter().filter(|trial| trial["labels"]["day"] == day);
        assert_eq!(of_day().filter(|trial| trial["labels"]["sample"] == "random").count(), 30);
        assert_eq!(of_day().filter(|trial| trial["metrics"]["harmless"] == 0.0).count(), 10);
    }
}

#[test]
fn a_bad_line_is_counted_and_named_and_a_file_of_them_is_an_error() {
    let sandbox = with_logs();
    sandbox.write("logs/chats.jsonl", sandbox.read("logs/chats.jsonl") + "{\"cut\n");
    let outcome = sandbox.cli("trace logs --format jsonl");
    outcome.exits(0).says("chats.jsonl:201: the JSON is cut short").says("skipped 1 bad line");
    assert_eq!(json_lines(&outcome.stdout).len(), 200);
    sandbox.suite("production::sampled").says("chats.jsonl:201");
    sandbox.write("notes.json", "hello");
    sandbox.cli("trace notes.json").exits(2).says("error: notes.json:1").says("hint:");
    sandbox.cli("trace logs --id chat-7").exits(0).says("Order 7,").never_says("Order 8,");
    sandbox.cli("trace logs --id nobody").exits(2).says("no conversation has the id `nobody`");
}

fn append(sandbox: &Sandbox, text: &str) {
    sandbox.write("logs/chats.jsonl", sandbox.read("logs/chats.jsonl") + text);
}

#[test]
fn an_unreadable_conversation_is_a_faulted_trial_even_outside_the_sample() {
    // The last has two on one line.
    for (bad, faults) in [("{\"cut\n", 1), ("{\"talk\": []}", 1), ("{\"a\": 1}{\"a\": 2}\n", 2)] {
        let sandbox = with_logs();
        append(&sandbox, bad);
        for test in ["in_all", "in_a_sample"] {
            let outcome = sandbox.suite(&format!("no_chargebacks::{test}"));
            outcome.exits(101).says("cannot be read").says("logs/chats.jsonl:201");
            let trials = sandbox.trials();
            assert_eq!(trials.iter().filter(|trial| trial["fault"] == "error").count(), faults);
            outcome.never_says("never ran");
        }
        sandbox.suite("no_chargebacks::in_all::chats.jsonl:201").exits(101).says("cannot be read");
    }
}

#[test]
fn gates_count_unreadable_conversations() {
    let sandbox = with_logs();
    append(&sandbox, &"not JSON\n".repeat(10));
    sandbox.suite("no_chargebacks::in_most").exits(0).says("in 10 of 210 trials");
    append(&sandbox, &"not JSON\n".repeat(40));
    sandbox.suite("no_chargebacks::in_most").exits(101).says("gate failed: none 80.0% (n = 250");
}

#[test]
fn a_torn_last_line_is_only_warned_of_and_an_empty_file_is_ignored() {
    let sandbox = with_logs();
    append(&sandbox, "{\"messages\": [{\"role\": \"us");
    sandbox.write("logs/rotated.jsonl", "");
    let outcome = sandbox.suite("no_chargebacks::in_all");
    outcome.exits(0).says("skipped logs/chats.jsonl:201").never_says("rotated.jsonl");
    assert_eq!(sandbox.trials().len(), 200);
}

#[test]
fn a_logged_result_fails_by_the_one_rule_and_by_the_users_patterns() {
    let sandbox = Sandbox::new();
    let conversation = |result: &str| {
        let call = json!({"id": "1", "function": {"name": "pay", "arguments": "{}"}});
        let messages = json!([
            {"role": "user", "content": "Pay."},
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "1", "content": result},
        ]);
        format!("{messages}\n")
    };
    let results = [r#"{"ok": false}"#, "NOPE", r#"{"order_id": 1, "status": "failed"}"#, "paid"];
    sandbox.write("chats.jsonl", results.map(conversation).concat());
    let statuses = || {
        let printed = sandbox.cli("trace chats.jsonl --format jsonl").exits(0).text();
        let traces = printed.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        traces.map(|trace| trace["tool_calls"][0]["status"].clone()).collect::<Vec<_>>()
    };
    assert_eq!(statuses(), ["error", "ok", "ok", "ok"]);
    sandbox.cli("health chats.jsonl").exits(0).says("25.0%").never_says("50.0%");
    sandbox.write("evalkit.toml", "tool_error = ['^NOPE']");
    assert_eq!(statuses(), ["error", "error", "ok", "ok"]);
    sandbox.cli("health chats.jsonl").exits(0).says("50.0%");
}

#[test]
fn promote_keeps_a_logged_system_prompt_out_of_the_row() {
    let sandbox = Sandbox::new();
    let said = |role: &str, text: &str| json!({"role": role, "content": text});
    let turns = [said("user", "Hi"), said("assistant", "Hello"), said("user", "Pay.")];
    let logs = [
        json!({"id": "a", "system": "HOUSE RULES", "messages": [turns[2]]}),
        json!({"id": "b", "instructions": "HOUSE RULES", "input": turns}),
        json!({"id": "c", "messages": [
            said("system", "HOUSE RULES"), turns[0], turns[1], said("developer", "HOUSE RULES"), turns[2],
        ]}),
    ];
    sandbox.write("chats.jsonl", logs.map(|log| format!("{log}\n")).concat());
    sandbox.write("rows.csv", "id,system,prompt,expected_tool\nold,,Hi,none\n");
    for dataset in ["rows.jsonl", "rows.yaml", "rows.csv"] {
        sandbox.cli(&format!("promote chats.jsonl --id a --id b --id c --to {dataset}")).exits(0);
        let rows = sandbox.read(dataset);
        assert_eq!(rows.matches("Pay.").count(), 3, "{rows}");
        assert!(!rows.contains("HOUSE RULES"), "{rows}");
    }
}

#[test]
fn a_long_integer_in_a_log_keeps_its_digits() {
    let sandbox = Sandbox::new();
    let call = json!({"type": "tool_use", "id": "1", "name": "block", "input": {"sim": "SIM"}});
    let result = json!({"type": "tool_result", "tool_use_id": "1", "content": r#"{"next": NEXT}"#});
    let log = json!({"id": "SIM", "messages": [
        {"role": "user", "content": "Block it."},
        {"role": "assistant", "content": [call]},
        {"role": "user", "content": [result]},
    ]});
    let log = log.to_string().replace("\"SIM\"", "89014103211118510721");
    sandbox.write("chats.jsonl", log.replace("NEXT", "89014103211118510722"));
    sandbox
        .cli("trace chats.jsonl --id 89014103211118510721 --format jsonl")
        .exits(0)
        .says(r#""sim":89014103211118510721"#)
        .says(r#""next":89014103211118510722"#);
    sandbox.cli("trace chats.jsonl").exits(0).says("89014103211118510722").never_says("$integer");
    for dataset in ["rows.jsonl", "rows.json", "rows.yaml", "rows.csv"] {
        let promote = format!("promote chats.jsonl --id 89014103211118510721 --to {dataset}");
        sandbox.cli(&promote).exits(0);
        let rows = sandbox.read(dataset);
        assert!(rows.contains(":89014103211118510721}"), "{rows}");
    }
}

#[test]
fn a_time_that_cannot_be_read_is_warned_of_and_no_time_is_not() {
    let sandbox = Sandbox::new();
    let chat =
        |time: Value| json!({"startTime": time, "messages": [{"role": "user", "content": "Hi"}]});
    let readable = format!("{}\n{}\n", chat(json!("2026-12-01 09:00:00 UTC")), chat(Value::Null));
    sandbox.write("log.jsonl", &readable);
    sandbox.cli("trace log.jsonl").exits(0).never_says("cannot be read");
    sandbox.write("log.jsonl", format!("{readable}{}\n", chat(json!("01/12/2026"))));
    let outcome = sandbox.cli("trace log.jsonl");
    outcome.exits(0).says(r#"1 conversation undated; at log.jsonl:3, startTime: "01/12/2026""#);
}

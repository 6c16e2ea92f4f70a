use std::collections::BTreeMap;

use evalkit::dataset;
use evalkit::prelude::*;

use super::{json_lines, with_logs};
use crate::support::Sandbox;

type Cells = BTreeMap<String, String>;

fn sheet(sandbox: &Sandbox, name: &str) -> Vec<Cells> {
    dataset::load(sandbox.path(name)).unwrap()
}

/// Labels each row of `review.csv`, and saves it as a spreadsheet in another locale would.
fn label(sandbox: &Sandbox, label: impl Fn(&Cells) -> &str) {
    let line = |row: &Cells| format!("{};{};{}\r\n", row["id"], label(row), row["picked"]);
    let rows: String = sheet(sandbox, "review.csv").iter().map(line).collect();
    sandbox.write("review.csv", format!("ID;Label;Picked\r\n{rows}"));
}

#[test]
fn a_sheet_holds_a_seeded_sample_and_every_high_risk_conversation() {
    let sandbox = with_logs();
    let draw = |out: &str, seed| {
        let risks = "--high-risk-tool refund --high-risk tier=gold";
        sandbox
            .cli(&format!("review logs --sample 20 {risks} --seed {seed} --output {out}"))
            .exits(0);
        sheet(&sandbox, out)
    };
    let rows = draw("a.csv", 1);
    assert_eq!(rows.iter().filter(|row| row["picked"] == "random").count(), 20);
    assert_eq!(rows.iter().filter(|row| row["calls"].starts_with("refund(")).count(), 20);
    let gold = rows.iter().find(|row| row["id"] == "chat-51").unwrap();
    assert_eq!(
        [&gold["input"], &gold["output"], &gold["label"]],
        ["Order 51, please.", "Done.", ""]
    );
    assert_eq!(rows, draw("b.csv", 1));
    assert_ne!(rows, draw("c.csv", 2));
    sandbox.cli("review logs --high-risk vip").says("`vip` matches no conversation");
}

#[test]
fn the_rate_comes_from_the_random_sample_and_labels_are_never_overwritten() {
    let sandbox = with_logs();
    sandbox.cli("review logs --sample 20 --high-risk-tool refund").exits(0);
    sandbox.cli("review --labels review.csv").exits(2).says("no row has a label");
    label(&sandbox, |row| if row["picked"] == "random" { " Pass" } else { "FAIL" });
    let labelled = sandbox.read("review.csv");
    sandbox
        .cli("review --labels review.csv")
        .exits(0)
        .says("pass rate 100.0% (n = 20, 95% interval 83.9-100.0%)");
    sandbox.cli("review logs").exits(2).says("may hold labels");
    assert_eq!(sandbox.read("review.csv"), labelled);
    label(&sandbox, |_| "pas");
    sandbox
        .cli("review --labels review.csv")
        .exits(2)
        .says("review.csv:2")
        .says("neither `pass` nor `fail`");
}

#[test]
fn what_was_said_stays_text_and_ids_survive_a_spreadsheet() {
    let sandbox = Sandbox::new();
    let messages =
        json!([{"role": "user", "content": "=1+1"}, {"role": "assistant", "content": "\t@A1\0"}]);
    sandbox.write("log.json", json!({"id": "007", "messages": messages}).to_string());
    sandbox.cli("review log.json").exits(0);
    let row = &sheet(&sandbox, "review.csv")[0];
    assert_eq!([&row["id"], &row["input"], row["output"].trim()], ["'007", "'=1+1", "'@A1"]);
    label(&sandbox, |_| "fail");
    sandbox.cli("promote log.json --labels review.csv --to cases.csv").exits(0);
    let row = &sheet(&sandbox, "cases.csv")[0];
    assert_eq!([&row["id"], &row["messages"]], ["007", r#"[{"role":"user","text":"=1+1"}]"#]);
}

#[test]
fn a_promoted_row_is_refused_until_its_expectation_is_filled_in() {
    let sandbox = with_logs();
    sandbox.write("cases.jsonl", r#"{"id": "old", "prompt": "Hi", "expected": []}"#);
    sandbox.cli("promote logs --id chat-3 --to cases.jsonl").exits(0).says("appended 1 draft row");
    sandbox.cli("promote logs --id chat-3 --to cases.jsonl").exits(0).says("already holds");
    sandbox.cli("promote logs --id chat-4 --id nobody --to cases.jsonl").exits(2);
    let text = sandbox.read("cases.jsonl");
    let observed = json!([{"name": "pay", "arguments": {"order": 3}}]);
    let draft = json!({"id": "chat-3", "prompt": "Order 3, please.", "expected": null, "draft": true, "observed": observed});
    assert_eq!(json_lines(&text)[1..], [draft]);
    let refusal = dataset::load::<Row>(sandbox.path("cases.jsonl")).unwrap_err().to_string();
    assert!(refusal.contains("cases.jsonl:2: this row is a draft"), "{refusal}");
    sandbox.write("cases.jsonl", text.replace("null", r#"[{"name": "refund"}]"#));
    assert_eq!(dataset::load::<Row>(sandbox.path("cases.jsonl")).unwrap().len(), 2);
}

#[test]
fn a_later_turn_is_promoted_with_its_history() {
    let sandbox = Sandbox::new();
    sandbox.write("log.json", include_str!("../../fixtures/traces/anthropic-messages.json"));
    let id = json_lines(&sandbox.cli("trace log.json --format jsonl").stdout)[0]["id"].clone();
    let promote = |more| {
        sandbox.cli(&format!("promote log.json --to d.jsonl --id {} {more}", id.as_str().unwrap()))
    };
    promote("").exits(0);
    promote("--turn 1").exits(0);
    promote("--turn 3").exits(2).says("has 2 messages of the user");
    sandbox.write(
        "d.jsonl",
        sandbox.read("d.jsonl").replace(r#""expected":null"#, r#""expected":[]"#),
    );
    let rows = dataset::load::<Row>(sandbox.path("d.jsonl")).unwrap();
    let messages = rows[0].get("messages").unwrap().as_array().unwrap();
    assert_eq!((messages.len(), &messages[7]["text"]), (8, &json!("If it is full, leave it.")));
    assert!(rows[1].get("prompt").is_some());
}

#[test]
fn rows_are_added_in_the_datasets_own_form() {
    let sandbox = with_logs();
    let promoted = |name: &str, before: &[u8]| {
        sandbox.write(name, before);
        sandbox.cli(&format!("promote logs --id chat-3 --to {name}")).exits(0);
        let refusal = dataset::load::<Row>(sandbox.path(name)).unwrap_err().to_string();
        assert!(refusal.contains("is a draft"), "{refusal}");
        sandbox.read(name)
    };
    let table = "\u{feff}Cases\r\nPrompt;Expected tool\r\n\"a\r\nb\";none\r\ncafé;none";
    let widened = "\u{feff}Cases\r\nPrompt;Expected tool;id;draft\r\n\"a\r\nb\";none;;\r\ncafé;none;;\r\n\
                   \"Order 3, please.\";;chat-3;true\r\n";
    assert_eq!(promoted("a.csv", table.as_bytes()), widened);
    let utf16: Vec<_> = table.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(promoted("b.csv", &utf16), widened);
    assert!(
        promoted("c.tsv", b"id\tprompt\texpected\n")
            .starts_with("id\tprompt\texpected\tdraft\nchat-3\t")
    );
    let yaml = "# Cases\n  - prompt: Hi\n    expected: []\n";
    assert!(promoted("d.yaml", yaml.as_bytes()).starts_with(yaml));
    promoted("e.json", br#"[{"prompt": "Hi", "expected": []}]"#);
    promoted("f.json", b"[]");
}

#[test]
fn a_dataset_that_cannot_take_rows_is_left_as_it_was() {
    let sandbox = with_logs();
    for (name, before) in
        [("a.jsonl", "{\"prompt\": \n"), ("b.yaml", "- {prompt: Hi}\n...\n{prompt: Ho}\n")]
    {
        sandbox.write(name, before);
        sandbox.cli(&format!("promote logs --id chat-3 --to {name}")).exits(2);
        assert_eq!(sandbox.read(name), before);
    }
    assert_eq!(std::fs::read_dir(sandbox.path("")).unwrap().count(), 3);
}

//! Other tools' datasets are refused by name, and converted. All the cases are invented.

use serde_json::{Value, json};

use crate::support::{Outcome, Sandbox};

fn convert(file: &str, content: impl AsRef<[u8]>, format: &str) -> (Vec<Value>, Outcome) {
    let sandbox = Sandbox::new();
    sandbox.write(file, content);
    let run = |file| sandbox.cli(&format!("run {file} --dry-run -- agent"));
    run(file).exits(2).says(format).says("evalkit convert");
    let converted = sandbox.cli(&format!("convert {file}"));
    sandbox.write("cases.jsonl", &converted.exits(0).stdout);
    run("cases.jsonl").exits(0);
    (converted.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect(), converted)
}

#[test]
fn the_last_turn_of_a_fine_tuning_example_is_expected_and_is_not_in_the_prompt() {
    let user = json!({"role": "user", "content": "Find late loans."});
    let call = |arguments| json!({"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "find", "arguments": arguments}}]});
    let examples = [
        json!({"messages": [user, call(r#"{"days": {"$regex": "9"}}"#)], "parallel_tool_calls": true}),
        json!({"messages": [user, call("{broken")]}),
        json!({"messages": [user, {"role": "assistant", "content": "Whose?"}]}),
    ];
    let (rows, said) =
        convert("train.jsonl", examples.map(|it| format!("{it}\n")).concat(), "fine-tuning");
    let expected = json!([{"name": "find", "arguments": {"days": {"$literal": {"$regex": "9"}}}}]);
    let last = json!({"messages": [user], "expected": [], "reference": "Whose?"});
    assert_eq!(rows, [json!({"messages": [user], "expected": expected}), last]);
    said.says("train.jsonl:2: left out here: a case whose expected").says("`parallel_tool_calls`");
}

#[test]
fn each_turn_of_an_adk_case_is_a_row() {
    let words = |text| json!({"parts": [{"text": text}]});
    let event = |name| json!({"content": {"parts": [{"functionCall": {"name": name, "args": {"loan": 2}}}]}});
    let turns = json!([
        {"user_content": words("Hello."), "final_response": words("Yes?"), "intermediate_data": {"tool_uses": []}},
        {"userContent": words("Renew 2."), "intermediateData": {"invocationEvents": [event("find"), event("renew")]}},
    ]);
    let set = json!({"eval_cases": [{"eval_id": "desk", "conversation": turns, "session_input": {"state": {"a": 1}}}]});
    let (rows, said) = convert("desk.evalset.json", set.to_string(), "Google ADK");
    let calls = ["find", "renew"].map(|name| json!({"name": name, "arguments": {"loan": 2}}));
    assert_eq!(
        (&rows[0]["expected"], &rows[1]["expected"]),
        (&json!([]), &json!([{"$in_order": calls}]))
    );
    assert_eq!(
        (&rows[1]["id"], &rows[1]["messages"][1]["content"]),
        (&json!("desk-2"), &json!("Yes?"))
    );
    said.says("`session_input`");
}

#[test]
fn a_golden_that_expects_nothing_in_particular_does_not_come_to_expect_no_call() {
    let goldens = json!([
        {"input": "Renew 2.", "expected_tools": [{"name": "renew", "inputParameters": {"loan": 2}}]},
        {"input": "Renew 3.", "expected_output": "Done.", "expected_tools": null},
    ]);
    let (rows, said) = convert("goldens.json", goldens.to_string(), "DeepEval");
    assert_eq!(
        rows,
        [json!({"prompt": "Renew 2.", "expected": [{"name": "renew", "arguments": {"loan": 2}}]})]
    );
    said.says("a golden with no list of `expected_tools`");
}

#[test]
fn a_sheet_keeps_its_numbers_and_dates_and_loses_a_row_with_a_broken_formula() {
    // Written by openpyxl.
    let (rows, said) = convert("cases.xlsx", include_bytes!("../fixtures/cases.xlsx"), "workbook");
    let row = json!({"id": 1, "prompt": "Weather in Zürich?", "expected_tool": "get_weather", "due_date": "2026-03-14"});
    assert_eq!(
        rows,
        [row, json!({"id": 3, "prompt": "42", "expected_tool": "none", "due_date": ""})]
    );
    said.says("cases.xlsx:4: left out here: a row in which a formula gives #N/A")
        .says("the sheet `Notes`");
}

#[test]
fn a_turn_that_is_not_to_be_learnt_is_not_expected() {
    let example = |weight| json!({"messages": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "No.", "weight": weight}]});
    let (rows, said) =
        convert("train.jsonl", format!("{}\n{}\n", example(0), example(1)), "fine-tuning");
    assert_eq!(rows.len(), 1);
    said.says("train.jsonl:1: left out here: a case whose last turn has `weight` 0");
}

#[test]
fn an_adk_turn_expects_neither_thoughts_nor_arguments_that_it_lacks_and_names_its_rubrics() {
    let turn = json!({
        "user_content": {"parts": [{"text": "List them."}]},
        "final_response": {"parts": [{"text": "Hm.", "thought": true}, {"text": "Two."}]},
        "intermediate_data": {"tool_uses": [{"name": "list", "args": null}]},
        "rubrics": [{"rubric_id": "polite"}],
    });
    let set = json!({"eval_cases": [{"eval_id": "desk", "conversation": [turn]}]});
    let (rows, said) = convert("desk.evalset.json", set.to_string(), "Google ADK");
    assert_eq!(rows[0]["expected"], json!([{"name": "list", "arguments": {}}]));
    assert_eq!(rows[0]["reference"], "Two.");
    said.says("`rubrics`");
}

#[test]
fn an_adk_turn_that_says_nothing_of_calls_is_only_history() {
    let turn = |text, data| json!({"user_content": {"parts": [{"text": text}]}, "intermediate_data": data});
    let turns = [
        turn("Renew 2.", Value::Null),
        turn("Renew 3.", json!({"invented": [{"name": "renew"}]})),
        turn("Thanks.", json!({})),
    ];
    let set = json!({"eval_cases": [{"eval_id": "desk", "conversation": turns}]});
    let (rows, said) = convert("desk.evalset.json", set.to_string(), "Google ADK");
    let messages =
        ["Renew 2.", "Renew 3.", "Thanks."].map(|text| json!({"role": "user", "content": text}));
    assert_eq!(rows, [json!({"id": "desk-3", "messages": messages, "expected": []})]);
    said.says("a turn with no `intermediate_data`").says("`intermediate_data` cannot be read");
}

#[test]
fn each_turn_of_a_named_adk_session_is_a_row_with_its_history() {
    let turns = json!([
        {"query": "Hello.", "reference": "Yes?"},
        {"query": "Renew 2.", "expected_tool_use": [{"tool_name": "renew", "tool_input": {"loan": 2}}]},
    ]);
    let set = json!([{"name": "desk", "data": turns, "initial_session": {"state": {"a": 1}}}]);
    let (rows, said) = convert("desk.evalset.json", set.to_string(), "Google ADK");
    let messages = [("user", "Hello."), ("assistant", "Yes?"), ("user", "Renew 2.")]
        .map(|(role, text)| json!({"role": role, "content": text}));
    let expected = json!([{"name": "renew", "arguments": {"loan": 2}}]);
    assert_eq!(rows, [json!({"id": "desk-2", "messages": messages, "expected": expected})]);
    said.says("no list of `expected_tool_use`").says("`initial_session`");

    let sandbox = Sandbox::new();
    sandbox.write("turns.json", turns.to_string());
    sandbox.cli("convert turns.json").exits(0).says(r#""prompt":"Renew 2.""#);
    sandbox.write("other.json", r#"[{"name": "desk", "data": [1, 2]}]"#);
    sandbox.cli("convert other.json").exits(2).says("no format that can be converted");
}

#[test]
fn a_sheets_header_is_found_beneath_a_title_but_not_beneath_a_row() {
    // Written by openpyxl. The second sheet was sorted with its header among its rows.
    let workbook = include_bytes!("../fixtures/titled.xlsx");
    let (rows, said) = convert("titled.xlsx", workbook, "workbook");
    assert_eq!(
        rows,
        [json!({"id": "rain", "prompt": "Rain in Oslo?", "expected_tool": "get_weather"})]
    );
    said.says("titled.xlsx:1: left out here, and 1 time more: a title above the header");

    let sandbox = Sandbox::new();
    sandbox.write("titled.xlsx", workbook);
    let sorted = sandbox.cli("convert titled.xlsx --sheet Sorted");
    sorted.exits(2).says("titled.xlsx:1").says("the header is on line 2");
}

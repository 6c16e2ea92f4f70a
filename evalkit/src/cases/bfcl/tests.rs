//! These rows are invented, in BFCL's form. Its real verdicts are checked end to end.

use std::fs;

use serde_json::{Value, json};

use super::*;
use crate::cases::dataset::DatasetError;

fn load_rows(
    category: &str,
    rows: &[Value],
    answers: &[Value],
) -> Result<Vec<Question>, DatasetError> {
    let folder = tempfile::tempdir().unwrap();
    let name = format!("BFCL_v4_{category}.json");
    let lines = |rows: &[Value]| rows.iter().map(Value::to_string).collect::<Vec<_>>().join("\n");
    fs::write(folder.path().join(&name), lines(rows)).unwrap();
    if !answers.is_empty() {
        fs::create_dir(folder.path().join("possible_answer")).unwrap();
        fs::write(folder.path().join("possible_answer").join(&name), lines(answers)).unwrap();
    }
    load(folder.path().join(name))
}

fn row(id: &str) -> Value {
    let properties = json!({
        "town": {"type": "string"},
        "depth": {"type": "float"},
        "type": {"type": "any", "optional": true},
        "route": {"type": "tuple", "items": {"type": "dict", "properties": {"x": {"type": "float"}}}},
    });
    let parameters = json!({"type": "dict", "properties": properties, "required": ["town"]});
    json!({
        "id": id,
        "question": [[{"role": "user", "content": "When is high tide?"}]],
        "function": [{"name": "sea.tide", "description": "Tides.", "parameters": parameters}],
    })
}

fn answer(id: &str, calls: &[Value]) -> Value {
    let calls: Vec<_> = calls.iter().map(|accepted| json!({"sea.tide": accepted})).collect();
    json!({"id": id, "ground_truth": calls})
}

fn tide(arguments: Value) -> ToolCall {
    ToolCall::new("sea_tide", arguments)
}

#[test]
fn functions_are_sent_as_json_schema_without_dots() {
    let questions = load_rows("irrelevance", &[row("q")], &[]).unwrap();
    let tool = &questions[0].prompt().tools.as_ref().unwrap()[0];
    assert_eq!(tool.name(), "sea_tide");
    let point = json!({"type": "object", "properties": {"x": {"type": "number"}}});
    let properties = json!({
        "town": {"type": "string"},
        "depth": {"type": "number"},
        "type": {"type": "string"},
        "route": {"type": "array", "items": point},
    });
    assert_eq!(
        *tool.parameters(),
        json!({"type": "object", "properties": properties, "required": ["town"]})
    );
}

#[test]
fn a_wrong_value_costs_the_arguments_and_not_the_selection() {
    let accepted = json!({"town": ["St. Ives"], "depth": [2.0, ""]});
    let question =
        &load_rows("simple_python", &[row("q")], &[answer("q", &[accepted])]).unwrap()[0];
    assert!(question.score(&[tide(json!({"town": "st ives", "depth": 2}))]).passed());
    let score = question.score(&[tide(json!({"town": "Looe"}))]);
    let reason = r#"sea_tide: town was "Looe", expected "St. Ives" [value_error:string]"#;
    assert_eq!((score.value(), score.get_reason()), (0.0, Some(reason)));
    assert_eq!(
        (score.get_metric("selection"), score.get_metric("arguments")),
        (Some(1.0), Some(0.0))
    );
    let silent = question.score(&[]);
    assert_eq!((silent.get_metric("selection"), silent.get_metric("arguments")), (Some(0.0), None));
    assert!(!question.score(&[tide(json!("{not json"))]).passed());
}

#[test]
fn a_loose_expectation_does_not_use_up_the_call_that_a_strict_one_needs() {
    let accepted = [json!({"town": ["Looe", "Bude"]}), json!({"town": ["Looe"]})];
    let question = &load_rows("parallel", &[row("q")], &[answer("q", &accepted)]).unwrap()[0];
    let calls = |towns: [&str; 2]| towns.map(|town| tide(json!({"town": town})));
    assert!(question.score(&calls(["Looe", "Bude"])).passed());
    assert!(!question.score(&calls(["Bude", "Bude"])).passed());
}

#[test]
fn an_unreadable_call_is_neither_restraint_nor_relevance() {
    for (category, passes) in
        [("live_irrelevance", [true, false, false]), ("live_relevance", [false, true, false])]
    {
        let question = &load_rows(category, &[row("q")], &[]).unwrap()[0];
        let answers = [vec![], vec![tide(json!({}))], vec![tide(json!("{"))]];
        assert_eq!(answers.map(|calls| question.score(&calls).passed()), passes, "{category}");
    }
}

#[test]
fn a_live_row_may_have_a_system_prompt_a_history_and_no_function() {
    let turn = ["system", "user", "assistant", "user"].map(|r| json!({"role": r, "content": r}));
    let live = json!({"id": "q", "question": [turn], "function": []});
    let questions = load_rows("live_irrelevance", &[live], &[]).unwrap();
    let prompt = questions[0].prompt();
    assert_eq!((prompt.system.as_deref(), prompt.messages().len()), (Some("system"), 3));
    assert!(prompt.tools.as_ref().unwrap().is_empty());
}

#[test]
fn repeated_and_mistyped_ids_keep_their_own_answers() {
    let towns = ["Looe", "Bude", "Par"];
    let answers: Vec<_> = (["a", "a", "typo"].iter().zip(towns))
        .map(|(id, town)| answer(id, &[json!({"town": [town]})]))
        .collect();
    let questions = load_rows("live_simple", &["a", "a", "c"].map(row), &answers).unwrap();
    assert_eq!(questions.iter().map(Question::id).collect::<Vec<_>>(), ["a", "a-2", "c"]);
    for (question, town) in questions.iter().zip(towns) {
        assert!(question.score(&[tide(json!({"town": town}))]).passed());
    }
}

#[test]
fn a_file_that_cannot_be_scored_is_refused() {
    let other = [answer("other", &[json!({})])];
    for (category, answers, cause) in [
        ("simple_python", &[][..], "its answers are missing"),
        ("simple_python", &other, ":1: `q` has no answer"),
        ("simple_java", &other, "not supported"),
        ("multi_turn_base", &other, "not supported"),
        ("mine", &other, "does not tell its BFCL category"),
    ] {
        let error = load_rows(category, &[row("q")], answers).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

//! Ids, histories and a row's own tools.

use evalkit_providers::{Message, ToolCall};

use super::*;
use crate::context::Tool;

fn ids(content: &str) -> Vec<String> {
    let (_folder, path) = file("a.csv", content);
    let pass =
        |entries: entries::Entries| entries.map(|entry| entry.unwrap().id).collect::<Vec<_>>();
    assert_eq!(pass(open(&path)), pass(open(&path).already_checked()));
    pass(open(&path))
}

fn row(fields: Value) -> Result<Row, String> {
    decode(&fields, false).map_err(|why| why.to_string())
}

#[test]
fn a_row_that_is_read_without_serde_is_the_same_row() {
    for id in [json!("a-1"), json!(0), json!(7), json!(u64::MAX), json!(7.0), json!(-7)] {
        let fields = json!({"id": id, "prompt": "hi", "expected": []});
        let decoded = row(fields.clone()).unwrap();
        let plain = Row::of_plain(&fields.into());
        assert_eq!(plain.is_some(), id.is_string() || id.is_u64(), "{id}");
        if let Some(plain) = plain {
            assert_eq!((plain.id(), json!(plain)), (decoded.id(), json!(decoded)));
        }
    }
}

#[test]
fn a_generated_id_survives_new_rows_and_moved_columns() {
    let before = ids("prompt,expected_tool\nhi,none\nsum,add\n");
    let after = ids("expected_tool,note,prompt,id\nnone,,new,\nnone,,hi,\nadd,,sum,\n");
    assert_eq!(before, after[1..]);
    assert_ne!(before[0], before[1]);
}

/// Recordings and baselines are keyed by it. The value is from the reference xxHash library.
#[test]
fn a_generated_id_is_the_same_in_every_release() {
    assert_eq!(ids("prompt,expected_tool\nhi,none\n"), ["row-0180de9acb46"]);
}

#[test]
fn identical_rows_get_distinct_ids() {
    let ids = ids("prompt,expected_tool\nhi,none\nhi,none\nhi,none\n");
    assert_eq!(ids[1..], [format!("{}-2", ids[0]), format!("{}-3", ids[0])]);
}

#[test]
fn a_written_id_cannot_repeat_a_generated_one() {
    let id = &ids("id,prompt\n,hi")[0];
    assert_refused::<Value>("a.csv", format!("id,prompt\n,hi\n{id},ho"), &[":3: duplicate id"]);
    assert_refused::<Value>("a.csv", format!("id,prompt\n{id},ho\n,hi"), &[":3: duplicate id"]);
}

#[test]
fn a_history_reads_alike_in_each_form() {
    let call = ToolCall::new("find", json!({"n": 1})).with_id("c1");
    let history = vec![
        Message::user("Where is it?"),
        Message::Assistant { text: String::new(), tool_calls: vec![call.clone()], native: None },
        Message::tool_result(&call, Ok("lost".to_owned())),
        Message::user("Refund it"),
    ];
    let openai = json!({"prompt": "Refund it", "expected": [], "messages": [
        {"role": "developer", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": "Where is it?"}]},
        {"role": "assistant", "content": null, "tool_calls": [
            {"id": "c1", "type": "function", "function": {"name": "find", "arguments": "{\"n\": 1}"}}]},
        {"role": "tool", "tool_call_id": "c1", "content": "lost"},
    ]});
    let anthropic = json!({"system": [{"type": "text", "text": "Be brief."}], "expected": [], "messages": [
        {"role": "user", "content": "Where is it?"},
        {"role": "assistant", "content": [{"type": "tool_use", "id": "c1", "name": "find", "input": {"n": 1}}]},
        {"role": "user", "content": [
            {"type": "tool_result", "tool_use_id": "c1", "content": [{"type": "text", "text": "lost"}]},
            {"type": "text", "text": "Refund it"}]},
    ]});
    let own =
        json!({"system": "Be brief.", "expected": "[]", "messages": json!(history).to_string()});
    let responses = json!({"system": "Be brief.", "prompt": "Refund it", "expected": [], "messages": [
        {"role": "user", "content": [{"type": "input_text", "text": "Where is it?"}]},
        {"type": "reasoning", "summary": []},
        {"type": "function_call", "id": "fc_1", "call_id": "c1", "name": "find", "arguments": "{\"n\": 1}"},
        {"type": "function_call_output", "call_id": "c1", "output": "lost"},
    ]});
    let gemini = json!({"system": "Be brief.", "prompt": "Refund it", "expected": [], "messages": [
        {"role": "user", "parts": [{"text": "Where is it?"}]},
        {"role": "model", "parts": [{"functionCall": {"id": "c1", "name": "find", "args": {"n": 1}}}]},
        {"role": "user", "parts": [{"functionResponse": {"name": "find", "response": {"output": "lost"}}}]},
    ]});
    for fields in [openai, anthropic, responses, gemini, own] {
        let row = row(fields).unwrap();
        assert_eq!(row.prompt().messages(), history);
        assert_eq!(row.prompt().system.as_deref(), Some("Be brief."));
    }
}

#[test]
fn a_history_that_cannot_be_sent_as_written_is_refused() {
    let user = json!({"role": "user", "content": "hi"});
    for (last, cause) in [
        (json!({"role": "assistant", "content": "ho"}), "ends with the assistant's turn"),
        (json!({"role": "assistant", "tool_calls": [{"name": "f"}]}), "`f` has no result"),
        (json!({"role": "tool", "content": "1"}), "`messages[1]`: this result answers no call"),
        (
            json!({"role": "user", "content": [{"type": "image_url"}]}),
            "`image_url` is not supported",
        ),
        (json!({"role": "user", "content": "ho", "images": ["AAAA"]}), "`image` is not supported"),
        (json!({"role": "system", "content": "late"}), "before all others"),
        (json!({"role": "bot", "content": "ho"}), "the role must be"),
    ] {
        let error = row(json!({"messages": [user, last], "expected": []})).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
    assert!(row(json!({"messages": [user], "prompt": "other", "expected": []})).is_err());
}

#[test]
fn a_row_is_checked_against_its_own_tools_if_it_has_any() {
    let offered = [Tool::new("weather", "", json!({"properties": {"city": {}}}))];
    let check = |mut fields: Value| {
        fields["prompt"] = "hi".into();
        row(fields).unwrap().check(&offered).map_err(|why| why.to_string())
    };
    assert_eq!(check(json!({"expected_tool": "clock", "tools": [{"name": "clock"}]})), Ok(()));
    assert!(check(json!({"expected_tool": "weather", "tools": []})).is_err());
    for (fields, hint) in [
        (json!({"expected_tool": "wether"}), "did you mean `weather`?"),
        (
            json!({"expected_tool": "weather", "expected_args": {"citty": 1}}),
            "did you mean `city`?",
        ),
        (json!({"expected": [], "results": {"wether": "fog"}}), "did you mean `weather`?"),
    ] {
        assert!(check(fields).unwrap_err().ends_with(hint));
    }
}

#[test]
fn other_fields_are_kept_and_a_filled_in_draft_is_a_row() {
    let rows =
        read::<Row>("a.csv", "prompt,expected_tool,User Tier,draft\n[1],none,gold,true").unwrap();
    assert_eq!(
        (rows[0].prompt().as_str(), rows[0].get("user_tier")),
        ("[1]", Some(&json!("gold")))
    );
}

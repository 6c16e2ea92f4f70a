//! The eval sets of Google's Agent Development Kit: a row for each of the user's turns.
//!
//! A row's history has the earlier words, and not their calls.

use serde_json::{Value, json};

use super::{Converted, Fields, expected_call, list, object, take};
use crate::support::Problem;

pub(super) fn convert(mut fields: Fields, out: &mut Converted<'_>) -> Result<(), Problem> {
    match (take(&mut fields, "eval_cases"), take(&mut fields, "expected_tool_use")) {
        (Value::Array(cases), _) => cases.into_iter().try_for_each(|it| case(object(it), out)),
        (_, Value::Array(calls)) => older_turn(fields, calls, out),
        _ => case(fields, out),
    }
}

fn case(mut case: Fields, out: &mut Converted<'_>) -> Result<(), Problem> {
    let (id, turns) = (take(&mut case, "eval_id"), list(take(&mut case, "conversation")));
    if turns.is_empty() {
        return out.skip("a case with no written conversation");
    }
    take(&mut case, "creation_timestamp");
    out.leave_out_rest(&case);
    let (mut messages, is_alone) = (Vec::new(), turns.len() == 1);
    for (mut turn, number) in turns.into_iter().map(object).zip(1..) {
        let said = text(take(&mut turn, "user_content"), out);
        let reply = text(take(&mut turn, "final_response"), out);
        let calls = calls(object(take(&mut turn, "intermediate_data")));
        for name in ["invocation_id", "creation_timestamp"] {
            take(&mut turn, name);
        }
        out.leave_out_rest(&turn);
        if !calls.is_empty() && !is_alone {
            out.leave_out("a turn's calls, from the history of later turns");
        }
        messages.push(json!({"role": "user", "content": said}));
        let id = match id.as_str() {
            Some(id) if !is_alone => format!("{id}-{number}").into(),
            _ => id.clone(),
        };
        let row = json!({"id": id, "messages": messages, "expected": in_order(calls), "reference": reply});
        out.add(filled(row))?;
        messages
            .extend((!reply.is_empty()).then(|| json!({"role": "assistant", "content": reply})));
    }
    Ok(())
}

/// The kit's first format, a list of turns.
fn older_turn(mut turn: Fields, calls: Vec<Value>, out: &mut Converted<'_>) -> Result<(), Problem> {
    if out.rows > 0 {
        out.leave_out("the turns before this one, which may be its history");
    }
    let call = |mut call: Fields| {
        expected_call(take(&mut call, "tool_name"), take(&mut call, "tool_input"))
    };
    let expected = in_order(calls.into_iter().map(object).map(call).collect());
    let (prompt, reference) = (take(&mut turn, "query"), take(&mut turn, "reference"));
    out.leave_out_rest(&turn);
    out.add(filled(json!({"prompt": prompt, "expected": expected, "reference": reference})))
}

/// They are listed, or else among the turn's events.
fn calls(mut data: Fields) -> Vec<Value> {
    let events = list(take(&mut data, "invocation_events")).into_iter().map(object);
    let parts =
        events.flat_map(|mut event| list(take(&mut object(take(&mut event, "content")), "parts")));
    let asked = parts.map(|part| take(&mut object(part), "function_call")).filter(Value::is_object);
    let listed = list(take(&mut data, "tool_uses"));
    let all = if listed.is_empty() { asked.collect() } else { listed };
    // The kit writes no `args` for a call that has none.
    let call = |mut call: Fields| {
        expected_call(take(&mut call, "name"), object(take(&mut call, "args")).into())
    };
    all.into_iter().map(object).map(call).collect()
}

/// The kit compares calls in order.
fn in_order(calls: Vec<Value>) -> Value {
    if calls.len() > 1 { json!([{"$in_order": calls}]) } else { calls.into() }
}

fn text(content: Value, out: &mut Converted<'_>) -> String {
    let mut texts = Vec::new();
    for mut part in list(take(&mut object(content), "parts")).into_iter().map(object) {
        if take(&mut part, "thought") == true {
            out.leave_out("the model's thoughts");
            continue;
        }
        texts.extend(take(&mut part, "text").as_str().map(str::to_owned));
        out.leave_out_rest(&part);
    }
    texts.join("\n")
}

fn filled(row: Value) -> Fields {
    object(row).into_iter().filter(|(_, value)| !value.is_null() && value != "").collect()
}

//! The eval sets of Google's Agent Development Kit: a row for each of the user's turns.
//!
//! A row's history has the earlier words, and not their calls. A turn that says nothing of calls
//! gives no row, since no expectation is not the expectation of no call.

use evalkit_providers::conversation::is_raised;
use serde_json::{Value, json};

use super::{Converted, Fields, expected_call, list, object, take};
use crate::support::Problem;

/// One of the user's turns, in any of the kit's formats.
struct Turn {
    said: String,
    reply: String,
    /// The expected calls, or why the turn can be no row.
    calls: Result<Vec<Value>, &'static str>,
}

pub(super) fn convert(mut fields: Fields, out: &mut Converted<'_>) -> Result<(), Problem> {
    if let Value::Array(cases) = take(&mut fields, "eval_cases") {
        cases.into_iter().try_for_each(|one| case(object(one), out))
    } else if fields.contains_key("query") {
        lone_turn(fields, out)
    } else if fields.contains_key("data") {
        named_session(fields, out)
    } else {
        case(fields, out)
    }
}

fn case(mut case: Fields, out: &mut Converted<'_>) -> Result<(), Problem> {
    let (id, turns) = (take(&mut case, "eval_id"), list(take(&mut case, "conversation")));
    if turns.is_empty() {
        return out.skip("a case with no written conversation");
    }
    take(&mut case, "creation_timestamp");
    out.leave_out_rest(&case);
    let turns = turns.into_iter().map(|turn| invocation(object(turn), out)).collect();
    add_conversation(&id, turns, out)
}

/// A session of the kit's earlier eval sets.
fn named_session(mut session: Fields, out: &mut Converted<'_>) -> Result<(), Problem> {
    let (name, turns) = (take(&mut session, "name"), list(take(&mut session, "data")));
    out.leave_out_rest(&session);
    let turns = turns.into_iter().map(|turn| earlier_turn(object(turn), out)).collect();
    add_conversation(&name, turns, out)
}

/// A turn of the kit's first format, which is a bare list of them.
fn lone_turn(turn: Fields, out: &mut Converted<'_>) -> Result<(), Problem> {
    if out.rows > 0 {
        out.leave_out("the turns before this one, which may be its history");
    }
    let Turn { said, reply, calls } = earlier_turn(turn, out);
    match calls {
        Ok(calls) => out
            .add(filled(json!({"prompt": said, "expected": in_order(calls), "reference": reply}))),
        Err(why) => out.skip(why),
    }
}

fn add_conversation(id: &Value, turns: Vec<Turn>, out: &mut Converted<'_>) -> Result<(), Problem> {
    let (mut messages, count) = (Vec::new(), turns.len());
    for (Turn { said, reply, calls }, number) in turns.into_iter().zip(1..) {
        messages.push(json!({"role": "user", "content": said}));
        let id = match id.as_str() {
            Some(id) if count > 1 && !id.is_empty() => format!("{id}-{number}").into(),
            _ => id.clone(),
        };
        match calls {
            Ok(calls) => {
                if !calls.is_empty() && number < count {
                    out.leave_out("a turn's calls, from the history of later turns");
                }
                let expected = in_order(calls);
                let row = json!({"id": id, "messages": messages, "expected": expected, "reference": reply});
                out.add(filled(row))?;
            }
            Err(why) => out.leave_out(why),
        }
        if !reply.is_empty() {
            messages.push(json!({"role": "assistant", "content": reply}));
        }
    }
    Ok(())
}

fn invocation(mut turn: Fields, out: &mut Converted<'_>) -> Turn {
    let said = text(take(&mut turn, "user_content"), out);
    let reply = text(take(&mut turn, "final_response"), out);
    let calls = match take(&mut turn, "intermediate_data") {
        Value::Object(data) => calls(data).ok_or("a turn whose `intermediate_data` cannot be read"),
        _ => Err("a turn with no `intermediate_data`, which says nothing of its calls"),
    };
    for name in ["invocation_id", "creation_timestamp"] {
        take(&mut turn, name);
    }
    out.leave_out_rest(&turn);
    Turn { said, reply, calls }
}

fn earlier_turn(mut turn: Fields, out: &mut Converted<'_>) -> Turn {
    let mut words = |name| take(&mut turn, name).as_str().unwrap_or_default().to_owned();
    let (said, reply) = (words("query"), words("reference"));
    let mut call = |mut call: Fields| {
        let expected = expected_call(take(&mut call, "tool_name"), take(&mut call, "tool_input"));
        out.leave_out_rest(&call);
        expected
    };
    let calls = match take(&mut turn, "expected_tool_use") {
        Value::Array(calls) => Ok(calls.into_iter().map(object).map(&mut call).collect()),
        _ => Err("a turn with no list of `expected_tool_use`"),
    };
    out.leave_out_rest(&turn);
    Turn { said, reply, calls }
}

/// They are listed, or else among the turn's events. `None` if `data` may have them elsewhere.
fn calls(mut data: Fields) -> Option<Vec<Value>> {
    // The kit leaves out an empty list when it saves, so `{}` does mean no call.
    let mut items = |name| match take(&mut data, name) {
        Value::Array(items) => Some(items),
        Value::Null => Some(Vec::new()),
        _ => None,
    };
    let (listed, events) = (items("tool_uses")?, items("invocation_events")?);
    let has_results = !items("tool_responses")?.is_empty();
    items("intermediate_responses")?;
    let parts = events
        .into_iter()
        .map(object)
        .flat_map(|mut event| list(take(&mut object(take(&mut event, "content")), "parts")));
    let asked = parts.map(|part| take(&mut object(part), "function_call")).filter(Value::is_object);
    let all: Vec<_> = if listed.is_empty() { asked.collect() } else { listed };
    if all.is_empty() && (has_results || data.values().any(is_raised)) {
        return None;
    }
    // The kit writes no `args` for a call that has none.
    let call = |mut call: Fields| {
        expected_call(take(&mut call, "name"), object(take(&mut call, "args")).into())
    };
    Some(all.into_iter().map(object).map(call).collect())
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

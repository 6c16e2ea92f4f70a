//! OpenAI's fine-tuning files: the assistant's last turn is the expectation.

use evalkit_providers::conversation::Part;
use evalkit_providers::read_message;
use serde_json::{Value, json};

use super::{Converted, Fields, expected_call, list, object, take};
use crate::support::Problem;

pub(super) fn convert(mut example: Fields, out: &mut Converted<'_>) -> Result<(), Problem> {
    let mut messages = list(take(&mut example, "messages"));
    let last = messages.iter().rposition(|message| message["role"] == "assistant").unwrap_or(0);
    let answer = messages.split_off(last);
    if answer.len() > 1 {
        out.leave_out("what follows the assistant's last turn");
    }
    // Such a turn is marked as one not to learn from, often because it is wrong.
    if answer[0]["weight"].as_f64() == Some(0.0) {
        return out.skip("a case whose last turn has `weight` 0");
    }
    let turn = match read_message(&answer[0]) {
        Ok(turn) if turn.unread_fields.is_empty() => turn,
        _ => return out.skip("a case whose last turn cannot be read"),
    };
    let (mut expected, mut reply) = (Vec::new(), String::new());
    for part in turn.parts {
        match part {
            Part::Text(text) => reply += text,
            Part::Internal => {}
            Part::Call(call) => match call.to_call(Value::Null.into()).arguments() {
                Some(arguments) => expected.push(expected_call(call.name.into(), json!(arguments))),
                None => return out.skip("a case whose expected arguments are not a JSON object"),
            },
            _ => return out.skip("a case whose last turn holds more than words and calls"),
        }
    }
    let mut row = object(json!({"messages": messages, "expected": expected}));
    let kept = [
        ("id", take(&mut example, "id")),
        ("tools", take(&mut example, "tools")),
        ("tools", take(&mut example, "functions")),
        ("reference", Some(reply).filter(|reply| !reply.is_empty()).into()),
    ];
    row.extend(
        kept.into_iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(name, value)| (name.into(), value)),
    );
    out.leave_out_rest(&example);
    out.add(row)
}

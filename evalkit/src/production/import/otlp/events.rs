//! Older GenAI conventions log each message as an event of the span. This moves what events hold
//! to the attributes where the present conventions have it.

use serde_json::{Value, json};

use super::attributes::Attributes;
use super::keys::{INPUT, OUTPUT};
use crate::trace::logged;

pub(super) fn move_to_attributes<'a>(
    events: impl Iterator<Item = (Option<String>, Attributes<'a>)>,
    attributes: &mut Attributes<'a>,
) {
    let (mut input, mut output) = (Vec::new(), Vec::new());
    let mut add = |name: &str, body: Value| match role(name) {
        Some(role) => input.push(message(role, body)),
        None if name == "gen_ai.choice" => output.push(message("assistant", body)),
        None => {}
    };
    // pydantic-ai kept its events in one attribute.
    if let Some(Value::Array(events)) = attributes.get(&["events"]).cloned().map(parsed) {
        for event in events {
            add(event["event.name"].clone().as_str().unwrap_or_default(), event);
        }
    }
    for (name, event) in events {
        let name = name.unwrap_or_default();
        if name == "gen_ai.choice" || role(&name).is_some() {
            let whole = event.get(&["gen_ai.event.content"]).cloned().map(parsed);
            add(&name, whole.unwrap_or_else(|| event.0.into_iter().collect()));
        } else if name.starts_with("gen_ai.") {
            // Each event may add to the same list, as a request's messages do.
            for (key, value) in event.0 {
                match attributes.0.iter_mut().find(|(name, _)| *name == key && key == INPUT) {
                    Some((_, earlier)) => append(earlier, value),
                    None => attributes.0.push((key, value)),
                }
            }
        }
    }
    for (key, messages) in [(INPUT, input), (OUTPUT, output)] {
        if !messages.is_empty() {
            attributes.0.push((key.into(), messages.into()));
        }
    }
}

fn append(earlier: &mut Value, later: Value) {
    *earlier = parsed(earlier.take());
    if let (Value::Array(earlier), Value::Array(later)) = (earlier, parsed(later)) {
        earlier.extend(later);
    }
}

fn role(event: &str) -> Option<&str> {
    event.strip_prefix("gen_ai.")?.strip_suffix(".message")
}

fn parsed(value: Value) -> Value {
    logged::result(value).unwrap_or_default()
}

fn message(role: &str, mut body: Value) -> Value {
    let take = |from: &mut Value, key: &str| from.get_mut(key).map(Value::take).unwrap_or_default();
    let reason = take(&mut body, "finish_reason");
    let said = take(&mut body, "message");
    let content = match parsed(said.clone()) {
        inner if ["role", "content", "tool_calls"].iter().any(|key| inner.get(key).is_some()) => {
            body = inner;
            take(&mut body, "content")
        }
        Value::Null => take(&mut body, "content"),
        _ => said,
    };
    // Text that holds a list of objects is a list of parts. Any other JSON is what was said.
    let parts = Some(parsed(content.clone())).filter(|parts| parts[0].is_object());
    json!({
        "role": role,
        "content": parts.unwrap_or(content),
        "tool_calls": parsed(take(&mut body, "tool_calls")),
        "tool_call_id": take(&mut body, "id"),
        "finish_reason": reason,
    })
}

//! Says how a request differs from the one that was recorded.

use evalkit_providers::ToolSpec;
use evalkit_providers::serve::WireRequest;
use serde_json::{Value, json};

use super::comparable::Comparable;
use crate::support::difference::{changed, first_difference};
use crate::trace::tool_changes;

/// The differences from whichever of `recorded` has the fewest.
pub(super) fn explain(recorded: &[Comparable], now: &Comparable) -> String {
    // A turn of the same loop with another length is further off than any edit.
    let distance = |then: &Comparable| then.messages.len().abs_diff(now.messages.len());
    let differences = recorded.iter().map(|then| (distance(then), changes(then, now)));
    let nearest = differences.min_by_key(|(distance, changes)| (*distance, changes.len()));
    nearest.unwrap_or_default().1.join("; ")
}

fn changes(then: &Comparable, now: &Comparable) -> Vec<String> {
    let mut changes = Vec::new();
    if then.system != now.system {
        changes.push(changed("the system prompt", &then.system, &now.system));
    }
    changes.extend(messages(&then.messages, &now.messages));
    changes.extend(tool_changes(&tools(then), &tools(now)));
    changes.extend(first_difference("", &then.settings, &now.settings));
    if then.model != now.model {
        changes.push(changed("the model", &json!(then.model), &json!(now.model)));
    }
    changes.extend(first_difference("", &rest(then), &rest(now)));
    let hash = WireRequest::OTHER_ITEMS_HASH;
    if changes.is_empty() && then.rest.get(hash) != now.rest.get(hash) {
        changes.push("a file, or other content that is not plain text, changed".to_owned());
    }
    changes
}

fn messages(then: &[Value], now: &[Value]) -> Option<String> {
    let Some(at) = then.iter().zip(now).position(|(then, now)| then != now) else {
        let (then, now) = (then.len(), now.len());
        return (then != now).then(|| format!("it had {then} messages, and now has {now}"));
    };
    let (number, before, after) = (at + 1, &then[at], &now[at]);
    match after["role"].as_str().filter(|role| before["role"] == *role) {
        Some("user") => {
            let what =
                if now.len() == 1 { "the prompt".into() } else { format!("message {number}") };
            Some(changed(&what, &before["text"], &after["text"]))
        }
        Some("tool") if before["content"] != after["content"] => {
            let what = format!("the result of `{}`", after["name"].as_str().unwrap_or_default());
            Some(changed(&what, &before["content"], &after["content"]))
        }
        Some("image") => Some(format!("the image in message {number} changed")),
        _ => first_difference("", before, after)
            .map(|change| format!("in message {number}, {change}")),
    }
}

fn tools(request: &Comparable) -> Vec<ToolSpec> {
    let by_name = request.tools.as_object().into_iter().flat_map(|tools| tools.values());
    let read = |tool: &Value| serde_json::from_slice(tool.to_string().as_bytes()).ok();
    by_name.filter_map(Value::as_array).flatten().filter_map(read).collect()
}

/// The agent's own fields go by the names that it gave them.
fn rest(request: &Comparable) -> Value {
    let mut rest = request.rest.as_object().cloned().unwrap_or_default();
    if let Some(Value::Object(fields)) = rest.shift_remove("fields") {
        rest.extend(fields);
    }
    rest.shift_remove(WireRequest::OTHER_ITEMS_HASH);
    if let Some(Value::Object(options)) = rest.shift_remove("tool_options") {
        // An option's value is stored in its key, where a change would read as a removal.
        let mut by_name = json!({});
        for (key, tools) in options {
            let (name, value) = key.split_once(": ").unwrap_or((&key, ""));
            let value = serde_json::from_str::<Value>(value).unwrap_or_default();
            let mut values = by_name[name].as_array().cloned().unwrap_or_default();
            values.push(json!({"value": value, "tools": tools}));
            by_name[name] = values.into();
        }
        rest.insert("tool_options".to_owned(), by_name);
    }
    Value::Object(rest)
}

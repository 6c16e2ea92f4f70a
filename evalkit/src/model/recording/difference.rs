//! Says how a request differs from the one that was recorded.

use std::sync::Arc;

use evalkit_providers::{Message, Request, ToolSpec};
use serde_json::{Value, json};

use super::format::{Call, Part, StoredRequest, tool_name};
use crate::support::text::excerpt;

/// How much of a changed text is shown, and how much of that comes before the first difference.
const SHOWN: usize = 70;
const LEAD_IN: usize = 25;

type FindPart<'a> = dyn FnMut(&str) -> Option<Part> + 'a;

/// The differences from whichever of `recorded` has the fewest.
pub(super) fn explain(recorded: &[&Call], request: &Request, part: &mut FindPart<'_>) -> String {
    let now = StoredRequest::new(request, &[]);
    let differences = recorded.iter().map(|call| {
        let then = &call.request;
        let mut changes = Vec::new();
        if then.system != now.system {
            let before = then.system.as_deref().and_then(|id| part(id)?.text);
            changes.push(changed("the system prompt", &json!(before), &json!(request.system)));
        }
        changes.extend(messages(&then.messages, &now.messages));
        changes.extend(tools(&then.tools, &now.tools, &request.tools, part));
        changes.extend(first_difference("", &json!(then.settings), &json!(now.settings)));
        // A turn of the same loop with another length is further off than any edit.
        (then.messages.len().abs_diff(now.messages.len()), changes)
    });
    let nearest = differences.min_by_key(|(distance, changes)| (*distance, changes.len()));
    nearest.unwrap_or_default().1.join("; ")
}

fn messages(then: &[Arc<Message>], now: &[Arc<Message>]) -> Option<String> {
    let Some(at) = then.iter().zip(now).position(|(then, now)| then != now) else {
        let (then, now) = (then.len(), now.len());
        return (then != now).then(|| format!("it had {then} messages, and now has {now}"));
    };
    let number = at + 1;
    match (&*then[at], &*now[at]) {
        (Message::User { text: before }, Message::User { text }) => {
            let what =
                if now.len() == 1 { "the prompt".into() } else { format!("message {number}") };
            Some(changed(&what, &json!(before), &json!(text)))
        }
        (Message::Tool { content: before, .. }, Message::Tool { content, name, .. })
            if before != content =>
        {
            Some(changed(&format!("the result of `{name}`"), &json!(before), &json!(content)))
        }
        (before, after) => first_difference("", &json!(before), &json!(after))
            .map(|change| format!("in message {number}, {change}")),
    }
}

fn tools(
    then: &[String],
    now: &[String],
    specs: &[ToolSpec],
    part: &mut FindPart<'_>,
) -> Vec<String> {
    let mut changes = Vec::new();
    for (id, spec) in now.iter().zip(specs).filter(|(id, _)| !then.contains(id)) {
        let name = tool_name(id);
        let Some(before) = then.iter().find(|other| tool_name(other) == name) else {
            changes.push(format!("tool `{name}` was added"));
            continue;
        };
        let before = part(before).and_then(|part| part.tool);
        changes.push(
            match before.and_then(|old| first_difference("", &json!(old), &json!(spec))) {
                Some(change) => format!("in tool `{name}`, {change}"),
                None => format!("tool `{name}` changed, if only in the order of its schema"),
            },
        );
    }
    let gone = then.iter().map(|id| tool_name(id));
    let gone = gone.filter(|name| specs.iter().all(|spec| spec.name() != *name));
    changes.extend(gone.map(|name| format!("tool `{name}` was removed")));
    if changes.is_empty() && then != now {
        changes.push("the order of the tools changed".to_owned());
    }
    changes
}

fn first_difference(path: &str, then: &Value, now: &Value) -> Option<String> {
    match (then, now) {
        _ if then == now => None,
        (Value::Object(before), Value::Object(after)) => {
            before.keys().chain(after.keys()).find_map(|key| {
                let path = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
                first_difference(&path, &then[key], &now[key])
            })
        }
        _ => Some(changed(&format!("`{path}`"), then, now)),
    }
}

fn changed(what: &str, then: &Value, now: &Value) -> String {
    let show = |value: &Value| if value.is_null() { "not set".into() } else { value.to_string() };
    let (then, now) = (show(then), show(now));
    let same = then.chars().zip(now.chars()).take_while(|(a, b)| a == b).count();
    let around_difference = |text: &str| match same.checked_sub(LEAD_IN) {
        Some(skip) if same + LEAD_IN > SHOWN => {
            format!("…{}", excerpt(&text.chars().skip(skip).collect::<String>(), SHOWN))
        }
        _ => excerpt(text, SHOWN),
    };
    format!("{what} was {}, and is now {}", around_difference(&then), around_difference(&now))
}

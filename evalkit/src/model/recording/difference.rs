//! Says how a request differs from the one that was recorded.

use std::sync::Arc;

use evalkit_providers::serve::WireRequest;
use evalkit_providers::{Message, Request, ToolSpec};
use serde_json::{Value, json};

use super::format::{Call, Part, StoredRequest};
use super::mask::Compared;
use crate::support::difference::{changed, first_difference};
use crate::trace::tool_changes;

type FindPart<'a> = dyn FnMut(&str) -> Option<Part> + 'a;

/// The differences from whichever of `recorded` has the fewest.
pub(super) fn explain(
    recorded: &[&Call],
    request: &Request,
    now: &StoredRequest,
    part: &mut FindPart<'_>,
) -> String {
    let differences = recorded.iter().map(|call| {
        let then = &call.request;
        let mut changes = Vec::new();
        if then.system != now.system {
            let before = then.system.as_deref().and_then(|id| part(id)?.text);
            changes.push(changed("the system prompt", &json!(before), &json!(request.system)));
        }
        changes.extend(messages(&then.messages, &now.messages));
        if then.tools != now.tools {
            changes.extend(tools(&then.tools, &request.tools, part));
        }
        changes.extend(first_difference("", &json!(then.settings), &json!(now.settings)));
        if then.model != now.model {
            changes.push(changed("the model", &json!(then.model), &json!(now.model)));
        }
        // The agent's own fields go by the names that it gave them.
        let rest = |request: &StoredRequest| {
            let mut rest =
                request.rest.as_ref().and_then(Value::as_object).cloned().unwrap_or_default();
            if let Some(Value::Object(fields)) = rest.shift_remove("fields") {
                rest.extend(fields);
            }
            Value::Object(rest)
        };
        changes.extend(first_difference("", &rest(then), &rest(now)));
        // A turn of the same loop with another length is further off than any edit.
        (then.messages.len().abs_diff(now.messages.len()), changes)
    });
    let nearest = differences.min_by_key(|(distance, changes)| (*distance, changes.len()));
    nearest.unwrap_or_default().1.join("; ")
}

/// Both requests in full, unless they differ in a way that no mask could hide.
pub(super) fn side_by_side(
    then: &StoredRequest,
    request: &Request,
    now: &StoredRequest,
    part: &mut FindPart<'_>,
) -> Option<Vec<Compared>> {
    let shape = |it: &StoredRequest| (it.messages.len(), it.tools.len(), it.system.is_some());
    if shape(then) != shape(now) || (&then.server, &then.model) != (&now.server, &now.model) {
        return None;
    }
    let exact =
        |it: &StoredRequest| WireRequest::EXACT.map(|name| it.rest.as_ref()?.get(name).cloned());
    if exact(then) != exact(now) {
        return None;
    }
    let pair = |then, now| Compared { then, now, is_the_model_s: false };
    let system = match &then.system {
        Some(id) if then.system != now.system => part(id)?.text,
        _ => request.system.clone(),
    };
    let mut parts = vec![pair(json!(system), json!(request.system))];
    for ((before, id), tool) in then.tools.iter().zip(&now.tools).zip(&request.tools) {
        let before = if before == id { json!(tool) } else { json!(part(before)?.tool) };
        parts.push(pair(before, json!(tool)));
    }
    parts.push(pair(json!((&then.settings, &then.rest)), json!((&now.settings, &now.rest))));
    for (then, now) in then.messages.iter().zip(&now.messages) {
        let is_the_model_s = matches!(**then, Message::Assistant { .. });
        parts.push(Compared { is_the_model_s, ..pair(json!(then), json!(now)) });
    }
    Some(parts)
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
        (Message::Image { .. }, Message::Image { .. }) => {
            Some(format!("the image in message {number} changed"))
        }
        (before, after) => first_difference("", &json!(before), &json!(after))
            .map(|change| format!("in message {number}, {change}")),
    }
}

fn tools(then: &[String], now: &[ToolSpec], part: &mut FindPart<'_>) -> Vec<String> {
    let then: Option<Vec<_>> = then.iter().map(|id| part(id)?.tool).collect();
    then.map_or_else(|| vec!["the tools changed".to_owned()], |then| tool_changes(&then, now))
}

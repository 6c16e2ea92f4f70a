//! Says how a request differs from the one that was recorded.

use std::cmp::Ordering;

use evalkit_providers::ToolSpec;
use evalkit_providers::serve::WireRequest;
use serde_json::{Map, Value, json};

use super::comparable::Comparable;
use crate::support::difference::{changed, first_difference};
use crate::support::text::excerpt;
use crate::trace::tool_changes;

const TOOL_OPTIONS: &str = "tool_options";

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
    changes.extend(other_items(then, now));
    match tool_changes(&tools(then), &tools(now)) {
        of_tools if of_tools.is_empty() => changes.extend(tool_options(then, now)),
        of_tools => changes.extend(of_tools),
    }
    changes.extend(first_difference("", &then.settings, &now.settings));
    if then.model != now.model {
        changes.push(changed("the model", &json!(then.model), &json!(now.model)));
    }
    changes.extend(first_difference("", &rest(then), &rest(now)));
    // The content has only moved, or an older recording holds nothing of it but its hash.
    let differs = |field| then.rest.get(field) != now.rest.get(field);
    if changes.is_empty()
        && (differs(WireRequest::OTHER_ITEMS_HASH) || differs(WireRequest::OTHER_ITEMS))
    {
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

/// The first change among the files and other items that are not plain text.
fn other_items(then: &Comparable, now: &Comparable) -> Option<String> {
    let (before, after) = (listed_items(then), listed_items(now));
    let same = before.iter().zip(after).take_while(|(old, new)| old["item"] == new["item"]).count();
    match before.len().cmp(&after.len()) {
        Ordering::Less => Some(format!("{} was added", item_name(after.get(same)?))),
        Ordering::Greater => Some(format!("{} was removed", item_name(before.get(same)?))),
        Ordering::Equal => {
            let (old, new) = (before.get(same)?, after.get(same)?);
            let shown = |entry: &Value| match without_hashes(&entry["item"]) {
                fields @ Value::Object(_) => fields,
                content => json!({"content": content}),
            };
            let (name, change) = (item_name(new), first_difference("", &shown(old), &shown(new)));
            Some(change.map_or_else(
                || format!("the data of {name} changed"),
                |change| format!("in {name}, {change}"),
            ))
        }
    }
}

fn listed_items(request: &Comparable) -> &[Value] {
    // A recorded request with no hash had no items, even if it was lent this run's for comparing.
    let has_any = request.rest.get(WireRequest::OTHER_ITEMS_HASH).is_some();
    request.rest[WireRequest::OTHER_ITEMS].as_array().filter(|_| has_any).map_or(&[], Vec::as_slice)
}

/// As in "the `file` item near message 2". An item is stored with the number of messages
/// before it, and may be a part of the next one.
fn item_name(entry: &Value) -> String {
    let number = entry["after_message"].as_u64().unwrap_or_default().saturating_add(1);
    match entry["item"]["type"].as_str() {
        Some(kind) => format!("the `{}` item near message {number}", excerpt(kind, 60)),
        None => format!("the attachment near message {number}"),
    }
}

/// A recording holds a hash in place of long data, and that would tell a reader nothing.
fn without_hashes(value: &Value) -> Value {
    match value {
        Value::String(text) if text.starts_with(WireRequest::HASHED_DATA) => "(long data)".into(),
        Value::Array(items) => items.iter().map(without_hashes).collect(),
        Value::Object(fields) => {
            fields.iter().map(|(key, field)| (key.clone(), without_hashes(field))).collect()
        }
        other => other.clone(),
    }
}

/// The first change among the options that the agent gave its tools, such as `strict`.
fn tool_options(then: &Comparable, now: &Comparable) -> Option<String> {
    let (before, after) = (options_by_tool(then), options_by_tool(now));
    before.keys().chain(after.keys()).find_map(|tool| {
        let [old, new] = [&before, &after].map(|all| all.get(tool).cloned().unwrap_or(json!({})));
        Some(format!("in tool `{tool}`, {}", first_difference("", &old, &new)?))
    })
}

/// A recording lists the tools under each option and its value, as in `"strict: true": ["search"]`.
fn options_by_tool(request: &Comparable) -> Map<String, Value> {
    let mut by_tool = Map::new();
    for (option, tools) in request.rest[TOOL_OPTIONS].as_object().into_iter().flatten() {
        let (name, value) = option.split_once(": ").unwrap_or((option, ""));
        for tool in tools.as_array().into_iter().flatten().filter_map(Value::as_str) {
            let options = by_tool.entry(tool).or_insert(json!({}));
            options[name] = serde_json::from_str(value).unwrap_or_else(|_| value.into());
        }
    }
    by_tool
}

fn tools(request: &Comparable) -> Vec<ToolSpec> {
    let Some(by_name) = request.tools.as_object() else { return Vec::new() };
    let mut tools = Vec::new();
    for namesakes in by_name.values().filter_map(Value::as_array) {
        for tool in namesakes {
            tools.extend(serde_json::from_slice(tool.to_string().as_bytes()).ok());
        }
    }
    tools
}

/// The agent's own fields go by the names that it gave them.
fn rest(request: &Comparable) -> Value {
    let mut rest = request.rest.as_object().cloned().unwrap_or_default();
    if let Some(Value::Object(fields)) = rest.shift_remove("fields") {
        rest.extend(fields);
    }
    for told_apart in [WireRequest::OTHER_ITEMS, WireRequest::OTHER_ITEMS_HASH, TOOL_OPTIONS] {
        rest.shift_remove(told_apart);
    }
    Value::Object(rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn told(then: Value, now: Value) -> String {
        let request = |rest| Comparable { rest, ..Comparable::default() };
        explain(&[request(then)], &request(now))
    }

    #[test]
    fn a_tool_s_option_is_told_as_a_field_of_that_tool() {
        let strict = |tools| json!({"tool_options": {"strict: true": tools}});
        assert_eq!(
            told(strict(json!(["a"])), strict(json!(["a", "b"]))),
            "in tool `b`, `strict` was not set, and is now true"
        );
    }

    #[test]
    fn content_that_an_older_recording_holds_only_as_a_hash_is_told_without_it() {
        let hashed = |hash| json!({"other_content": hash});
        assert_eq!(
            told(hashed("0123456789abcdef"), hashed("fedcba9876543210")),
            "a file, or other content that is not plain text, changed"
        );
    }
}

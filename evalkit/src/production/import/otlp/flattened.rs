//! Messages that are spread over numbered keys, as OpenInference and OpenLLMetry write them.

use std::collections::BTreeMap;

use evalkit_providers::ToolCall;
use serde_json::Value;

use super::attributes::Attributes;
use super::{Turn, Turns};
use crate::production::import::values;
use crate::trace::logged::{self, REDACTED};
use crate::trace::{CallResult, Role, ToolStatus};

#[derive(Default)]
struct Flattened<'a> {
    role: Option<&'a str>,
    content: Option<&'a Value>,
    contents: BTreeMap<u64, &'a str>,
    answers: Option<&'a str>,
    finish_reason: Option<&'a str>,
    calls: BTreeMap<u64, FlattenedCall<'a>>,
}

#[derive(Default)]
struct FlattenedCall<'a> {
    id: Option<&'a str>,
    name: Option<&'a str>,
    arguments: Option<&'a Value>,
}

/// Splits `PREFIX12.rest` into 12 and `rest`.
fn numbered<'a>(key: &'a str, prefix: &str) -> Option<(u64, &'a str)> {
    let (number, rest) = key.strip_prefix(prefix)?.split_once('.')?;
    Some((number.parse().ok()?, rest))
}

impl<'a> Flattened<'a> {
    /// The shorter keys are those that GenAI instrumentation wrote before it had lists of parts.
    fn set(&mut self, key: &str, value: &'a Value) {
        let key = key.strip_prefix("message.").unwrap_or(key);
        if let Some((number, key)) = numbered(key, "tool_calls.") {
            let call = self.calls.entry(number).or_default();
            match key {
                "tool_call.id" | "id" => call.id = value.as_str(),
                "tool_call.function.name" | "name" => call.name = value.as_str(),
                "tool_call.function.arguments" | "arguments" => call.arguments = Some(value),
                _ => {}
            }
        } else if let Some((number, "message_content.text")) = numbered(key, "contents.") {
            self.contents.extend(value.as_str().map(|text| (number, text)));
        }
        match key {
            "role" => self.role = value.as_str(),
            "content" => self.content = Some(value),
            "tool_call_id" => self.answers = value.as_str(),
            "finish_reason" => self.finish_reason = value.as_str(),
            "function_call_name" | "function_call.name" => {
                self.calls.entry(0).or_default().name = value.as_str()
            }
            "function_call_arguments_json" | "function_call.arguments" => {
                self.calls.entry(0).or_default().arguments = Some(value);
            }
            _ => {}
        }
    }
}

fn role(name: &str) -> Option<Role> {
    match name {
        "system" | "developer" => Some(Role::System),
        "user" | "human" => Some(Role::User),
        "assistant" | "model" | "ai" => Some(Role::Assistant),
        _ => None,
    }
}

pub(super) fn add(
    turns: &mut Turns,
    attributes: &Attributes,
    prefixes: [&str; 2],
    usual_role: &str,
) {
    let mut messages = BTreeMap::<u64, Flattened>::new();
    for (key, value) in &attributes.0 {
        if let Some((number, key)) = prefixes.iter().find_map(|prefix| numbered(key, prefix)) {
            messages.entry(number).or_default().set(key, value);
        }
    }
    for message in messages.into_values() {
        let parts = || message.contents.values().copied().collect::<Vec<_>>().join("\n").into();
        let content = message.content.cloned().unwrap_or_else(parts);
        let has_content = message.content.is_some() || !message.contents.is_empty();
        turns.is_logged |= has_content && content != REDACTED || !message.calls.is_empty();
        turns.stop = turns.stop.or(message.finish_reason.and_then(logged::stop));
        if let Some(id) = message.answers {
            let (id, status, content) = (id.to_owned(), ToolStatus::Ok, logged::content(&content));
            turns.all.push(Turn::Result(CallResult { id, name: String::new(), status, content }));
        } else if let Some(role) = role(message.role.unwrap_or(usual_role)) {
            turns.say(role, content.as_str().unwrap_or_default());
        }
        for call in message.calls.into_values() {
            let arguments = values::arguments(call.arguments.cloned());
            let named = ToolCall::new(call.name.unwrap_or_default(), arguments);
            turns.all.push(Turn::Call(named.with_id(call.id.unwrap_or_default())));
        }
    }
}

//! The messages in a span's attributes: GenAI's lists of parts, and OpenInference's flattened keys.

use std::collections::BTreeMap;

use evalkit_providers::ToolCall;
use serde::Deserialize;
use serde_json::Value;

use super::Turn;
use super::attributes::Attributes;
use crate::production::import::values;
use crate::support::Problem;
use crate::trace::Role;
use crate::trace::logged::REDACTED;

/// What a model was given. The calls in it are left out: they were counted when they were made.
pub(super) fn input(attributes: &Attributes) -> Vec<Turn> {
    let mut turns = Vec::new();
    if let Some(instructions) = attributes.get(&["gen_ai.system_instructions"]) {
        match list::<Part>(instructions) {
            Some(parts) => parts.into_iter().for_each(|part| part.add_to(&mut turns, "system")),
            None => say(&mut turns, "system", instructions.as_str()),
        }
    }
    // Exporters cut long attributes short, and a history adds no call, so it may be lost.
    let history = attributes.get(&["gen_ai.input.messages"]).and_then(list);
    match history {
        Some(messages) => add_messages(&mut turns, messages, "user"),
        None => {
            add_flattened(&mut turns, attributes, ["llm.input_messages.", "gen_ai.prompt."], "user")
        }
    }
    turns.retain(|turn| !matches!(turn, Turn::Call(_)));
    turns
}

/// What a model answered. An answer that cannot be read may hold a call, so it is an error.
pub(super) fn output(attributes: &Attributes) -> Result<Vec<Turn>, Problem> {
    let mut turns = Vec::new();
    let logged = attributes.get(&["gen_ai.output.messages"]);
    match logged.filter(|logged| **logged != "" && **logged != REDACTED).map(list) {
        Some(Some(messages)) => add_messages(&mut turns, messages, "assistant"),
        Some(None) => return Err("`gen_ai.output.messages` is cut short or malformed".into()),
        None => add_flattened(
            &mut turns,
            attributes,
            ["llm.output_messages.", "gen_ai.completion."],
            "assistant",
        ),
    }
    Ok(turns)
}

fn say(turns: &mut Vec<Turn>, role: &str, text: Option<&str>) {
    let role = match role {
        "system" | "developer" => Role::System,
        "user" | "human" => Role::User,
        "assistant" | "model" | "ai" => Role::Assistant,
        _ => return,
    };
    let text = text.filter(|text| !text.trim().is_empty() && *text != REDACTED);
    turns.extend(text.map(|text| Turn::Said(role, text.to_owned())));
}

/// A list that is either structured or JSON in a string.
fn list<T: for<'a> Deserialize<'a>>(value: &Value) -> Option<Vec<T>> {
    value.as_str().map_or_else(|| Vec::deserialize(value), serde_json::from_str).ok()
}

#[derive(Deserialize)]
struct Message {
    role: Option<String>,
    parts: Option<Vec<Part>>,
    content: Option<Value>,
}

#[derive(Deserialize)]
struct Part {
    #[serde(rename = "type")]
    kind: Option<String>,
    content: Option<Value>,
    id: Option<String>,
    name: Option<String>,
    arguments: Option<Value>,
    response: Option<Value>,
    result: Option<Value>,
}

impl Part {
    fn add_to(self, turns: &mut Vec<Turn>, role: &str) {
        let id = self.id.unwrap_or_default();
        match self.kind.as_deref() {
            Some("text") => say(turns, role, self.content.as_ref().and_then(Value::as_str)),
            Some("tool_call") => {
                let arguments = values::arguments(self.arguments);
                let call = ToolCall::new(self.name.unwrap_or_default(), arguments);
                turns.push(Turn::Call(call.with_id(id)));
            }
            Some("tool_call_response") => {
                turns.push(Turn::Result(id, self.response.or(self.result).unwrap_or_default()));
            }
            _ => {}
        }
    }
}

fn add_messages(turns: &mut Vec<Turn>, messages: Vec<Message>, usual_role: &str) {
    for message in messages {
        let role = message.role.as_deref().unwrap_or(usual_role);
        match message.parts {
            Some(parts) => parts.into_iter().for_each(|part| part.add_to(turns, role)),
            None => say(turns, role, message.content.as_ref().and_then(Value::as_str)),
        }
    }
}

#[derive(Default)]
struct Flattened<'a> {
    role: Option<&'a str>,
    content: Option<&'a Value>,
    contents: BTreeMap<u64, &'a str>,
    answers: Option<&'a str>,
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
            "function_call_name" => self.calls.entry(0).or_default().name = value.as_str(),
            "function_call_arguments_json" => {
                self.calls.entry(0).or_default().arguments = Some(value);
            }
            _ => {}
        }
    }
}

fn add_flattened(
    turns: &mut Vec<Turn>,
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
        match message.answers {
            Some(id) => turns.push(Turn::Result(id.to_owned(), content)),
            None => say(turns, message.role.unwrap_or(usual_role), content.as_str()),
        }
        for call in message.calls.into_values() {
            let arguments = values::arguments(call.arguments.cloned());
            let named = ToolCall::new(call.name.unwrap_or_default(), arguments);
            turns.push(Turn::Call(named.with_id(call.id.unwrap_or_default())));
        }
    }
}

//! The one reader of messages. Logs mix the vendors' forms, so each part is offered to all of them.
//!
//! To read another form, write its [`Form`] and add it to [`FORMS`].

mod ai_sdk;
mod anthropic;
mod bedrock;
mod chat;
mod gemini;
mod genai;
mod langchain;
mod ollama;
mod pydantic_ai;
mod responses;

use std::collections::HashSet;

use serde::de::IgnoredAny;
use serde_json::Value;

use crate::Image;
use crate::conversation::{Form, Malformed, Part, Speaker, Turn, first, is_raised};

/// The first that reads a part has it. Anthropic and Responses go by how a type ends, so they come
/// after the forms whose types end alike.
const FORMS: [Form; 10] = [
    genai::FORM,
    chat::FORM,
    langchain::FORM,
    anthropic::FORM,
    responses::FORM,
    gemini::FORM,
    ollama::FORM,
    ai_sdk::FORM,
    bedrock::FORM,
    pydantic_ai::FORM,
];

/// Where a message has its content.
const CONTENT: [&str; 3] = ["content", "parts", "text"];

/// Fields that gather facts about a message, among which a call may hide.
const GATHERED: [&str; 2] = ["metadata", "additional_kwargs"];

/// Reads one item of a message list, in the form of any protocol or in evalkit's own.
pub fn read_message(message: &Value) -> Result<Turn<'_>, Malformed> {
    let turn = read_any_message(message)?;
    if turn.parts.iter().any(|part| matches!(part, Part::Call(call) if call.name.is_empty())) {
        return Err(Malformed::NamelessCall);
    }
    Ok(turn)
}

/// The same, where a call may lack its name, as one does that a server rejected.
pub(super) fn read_any_message(message: &Value) -> Result<Turn<'_>, Malformed> {
    if let Some(role) = message["role"].as_str() {
        return with_role(speaker(role)?, message);
    }
    if let Some((role, inner)) = langchain::unwrapped(message) {
        return with_role(speaker(role)?, inner);
    }
    if let Some(turn) = pydantic_ai::turn(message) {
        return Ok(turn);
    }
    Ok(match message["type"].as_str() {
        // An event of Google's ADK.
        None if message["content"]["parts"].is_array() => read_any_message(&message["content"])?,
        None if message["parts"].is_array() => with_role(Speaker::User, message)?,
        None | Some("message") => return Err(Malformed::NoRole),
        Some(_) => {
            let parts = read_part(message);
            let is_result = matches!(parts[..], [Part::Result(_)]);
            let speaker = if is_result { Speaker::Tool } else { Speaker::Assistant };
            Turn { speaker, parts, unread_fields: Vec::new(), finish_reason: None }
        }
    })
}

/// The picture that a part of any protocol's content holds or links to.
pub(crate) fn read_image(part: &Value) -> Option<Image> {
    let (source, url) = (&part["source"], &part["image_url"]);
    match part["type"].as_str() {
        Some("image_url" | "input_image") => url.as_str().or(url["url"].as_str()).map(Image::at),
        Some("image") if source["type"] == "url" => source["url"].as_str().map(Image::at),
        Some("image") => {
            Some(Image::from_base64(source["media_type"].as_str()?, source["data"].as_str()?))
        }
        Some(_) => None,
        None => gemini::image(part),
    }
}

/// Reads content that is text, one part or a list of parts; `None` if it is anything else.
pub fn read_content(content: &Value) -> Option<Vec<Part<'_>>> {
    match content {
        Value::Null => Some(Vec::new()),
        Value::Array(parts) => Some(parts.iter().flat_map(read_part).collect()),
        Value::String(_) | Value::Object(_) => Some(read_part(content)),
        Value::Bool(_) | Value::Number(_) => None,
    }
}

fn read_part(part: &Value) -> Vec<Part<'_>> {
    let read = FORMS.iter().map(|form| (form.part)(part)).find(|parts| !parts.is_empty());
    read.unwrap_or_else(|| vec![Part::Unknown(part["type"].as_str())])
}

const FINISH_REASON: [&str; 4] = ["finish_reason", "stop_reason", "finishReason", "stopReason"];

fn speaker(role: &str) -> Result<Speaker, Malformed> {
    Ok(match &*role.trim().to_ascii_lowercase() {
        "system" | "developer" => Speaker::System,
        "user" | "human" => Speaker::User,
        "assistant" | "model" | "ai" => Speaker::Assistant,
        "tool" | "function" => Speaker::Tool,
        _ => return Err(Malformed::Role(role.to_owned())),
    })
}

fn with_role(speaker: Speaker, message: &Value) -> Result<Turn<'_>, Malformed> {
    let fields = || message.as_object().into_iter().flatten();
    let filled = |key: &'static str| {
        let found = fields().find(|(name, value)| *name == key && !value.is_null() && *value != "");
        found.map(|(_, value)| (key, value))
    };
    let content = CONTENT.into_iter().find_map(filled);
    let (mut content, mut value) = content.unwrap_or_else(|| ("content", &message["content"]));
    // Beside a list of parts, text repeats those of them that are text.
    if let Some(parts) = filled("parts").filter(|field| value.is_string() && field.1[0].is_object())
    {
        (content, value) = parts;
    }
    let (mut parts, mut unread_fields) = match speaker {
        Speaker::Tool if content != "parts" => (results(message, value), Vec::new()),
        _ if value["parts"].is_array() => {
            let inner = with_role(speaker, value)?;
            (inner.parts, inner.unread_fields)
        }
        _ => (read_content(value).ok_or(Malformed::Content(content))?, Vec::new()),
    };
    if filled("tool_calls").is_some_and(|(_, calls)| is_raised(calls) && !calls.is_array()) {
        return Err(Malformed::Calls);
    }
    for form in FORMS.iter().filter(|form| fields().any(|field| form.fields.contains(&&**field.0)))
    {
        add_unless_repeated(&mut parts, (form.beside_content)(message));
    }
    let is_known = |key: &str| FORMS.iter().any(|form| form.fields.contains(&key));
    for (key, value) in fields() {
        match value {
            Value::Object(facts) if GATHERED.contains(&key.as_str()) => {
                let is_read = |fact: &str| fact == "usage" || is_known(key) && is_known(fact);
                let unread =
                    facts.iter().filter(|(fact, value)| !is_read(fact) && is_structure(value));
                unread_fields.extend(unread.map(|(fact, _)| format!("{key}.{fact}")));
            }
            _ if key == content || !is_structure(value) || is_known(key) => {}
            _ => unread_fields.push(key.clone()),
        }
    }
    let finish_reason = [message, &message["response_metadata"]]
        .into_iter()
        .find_map(|facts| first(facts, &FINISH_REASON)?.as_str());
    Ok(Turn { speaker, parts, unread_fields, finish_reason })
}

/// A tool's message is one result, unless it names no call and its content is a list of results.
fn results<'a>(message: &'a Value, content: &'a Value) -> Vec<Part<'a>> {
    let whole = chat::result(message);
    let parts = (whole.id.is_empty() && content.is_array()).then(|| read_content(content));
    let is_answer = |part: &Part| matches!(part, Part::Result(_));
    let is_approval = content[0]["approvalId"].is_string();
    let parts = parts.flatten().filter(|parts| is_approval || parts.iter().any(is_answer));
    parts.unwrap_or_else(|| vec![Part::Result(whole)])
}

/// Frameworks list beside the content the calls that are in it too.
fn add_unless_repeated<'a>(parts: &mut Vec<Part<'a>>, mut more: Vec<Part<'a>>) {
    fn identity<'a>(part: &'a Part) -> Option<(bool, &'a str)> {
        match part {
            Part::Call(call) if !call.id.is_empty() => Some((true, &call.id)),
            Part::Result(result) if !result.id.is_empty() => Some((false, &result.id)),
            _ => None,
        }
    }
    let known: HashSet<_> = parts.iter().filter_map(identity).collect();
    more.retain(|part| identity(part).is_none_or(|own| !known.contains(&own)));
    parts.extend(more);
}

/// Whether `value` is a list or an object with something in it, or the JSON text of one.
fn is_structure(value: &Value) -> bool {
    let is_empty = |value: &Value| value.is_null() || value.as_array().is_some_and(Vec::is_empty);
    match value {
        Value::Array(items) => !items.iter().all(is_empty),
        Value::Object(fields) => !fields.values().all(is_empty),
        Value::String(text) => {
            text.trim_start().starts_with(['[', '{'])
                && text.contains('"')
                && serde_json::from_str::<IgnoredAny>(text).is_ok()
        }
        _ => false,
    }
}

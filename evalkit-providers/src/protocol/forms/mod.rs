//! The one reader of messages. Logs mix the vendors' forms, so each part is offered to all of them.
//!
//! To read another form, write its [`Form`] and add it to [`FORMS`].

mod anthropic;
mod chat;
mod gemini;
mod ollama;
mod responses;

use serde::de::IgnoredAny;
use serde_json::Value;

use crate::Image;
use crate::conversation::{Form, Malformed, Part, Speaker, Turn, first, is_raised};

const FORMS: [Form; 5] = [chat::FORM, anthropic::FORM, responses::FORM, gemini::FORM, ollama::FORM];

/// Where a message has its content.
const CONTENT: [&str; 3] = ["content", "parts", "text"];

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
    Ok(match (message["role"].as_str(), message["type"].as_str()) {
        (Some(role), _) => with_role(speaker(role)?, message)?,
        (None, None) if message["parts"].is_array() => with_role(Speaker::User, message)?,
        (None, None | Some("message")) => return Err(Malformed::NoRole),
        (None, Some(_)) => {
            let parts = read_part(message);
            let is_result = matches!(parts[..], [Part::Result(_)]);
            let speaker = if is_result { Speaker::Tool } else { Speaker::Assistant };
            Turn { speaker, parts, unread_fields: Vec::new() }
        }
    })
}

/// The picture that a part of any protocol's content holds or links to.
pub fn read_image(part: &Value) -> Option<Image> {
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

fn speaker(role: &str) -> Result<Speaker, Malformed> {
    Ok(match &*role.trim().to_ascii_lowercase() {
        "system" | "developer" => Speaker::System,
        "user" => Speaker::User,
        "assistant" | "model" => Speaker::Assistant,
        "tool" | "function" => Speaker::Tool,
        _ => return Err(Malformed::Role(role.to_owned())),
    })
}

fn with_role(speaker: Speaker, message: &Value) -> Result<Turn<'_>, Malformed> {
    let is_filled = |key: &&str| message[key] != "" && first(message, &[key]).is_some();
    let content = CONTENT.into_iter().find(is_filled).unwrap_or(CONTENT[0]);
    let mut parts = match speaker {
        Speaker::Tool if content != "parts" => vec![Part::Result(chat::result(message))],
        _ => read_content(&message[content]).ok_or(Malformed::Content(content))?,
    };
    if is_raised(&message["tool_calls"]) && !message["tool_calls"].is_array() {
        return Err(Malformed::Calls);
    }
    parts.extend(FORMS.iter().flat_map(|form| (form.beside_content)(message)));
    let is_known = |key: &str| FORMS.iter().any(|form| form.fields.contains(&key));
    let mut unread_fields = Vec::new();
    for (key, value) in message.as_object().into_iter().flatten() {
        match value {
            _ if key == content || is_known(key) => {}
            // Plain facts about a message are often gathered here.
            Value::Object(facts) if key == "metadata" => {
                let unread = facts.iter().filter(|(key, it)| *key != "usage" && is_structure(it));
                unread_fields.extend(unread.map(|(key, _)| format!("metadata.{key}")));
            }
            _ if is_structure(value) => unread_fields.push(key.clone()),
            _ => {}
        }
    }
    Ok(Turn { speaker, parts, unread_fields })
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

//! Reads an agent's answer from JSON.

use evalkit_providers::{Arguments, ToolCall};
use serde_json::Value;

use super::Answer;
use crate::production::import::messages::{to_steps, unread_calls};
use crate::production::import::outcome::{self, is_raised};
use crate::support::text::excerpt;
use crate::trace::ToolStatus;

const FORMS: &str = "answer with text, a message list, or an object with `text`, `tool_calls`, and \
    `tool_results` or `metadata.tool_outputs`";

impl From<Value> for Answer {
    fn from(value: Value) -> Self {
        read(&value).unwrap_or_else(|what| {
            Self::unreadable(format!("the agent's answer cannot be read: {what}\n  hint: {FORMS}"))
        })
    }
}

fn read(value: &Value) -> Result<Answer, String> {
    let messages = value.as_array().or(value["messages"].as_array()).map(Vec::as_slice);
    // One message, as a vendor's client returns it.
    let is_message = value["role"] == "assistant" && value["content"].is_array();
    match (messages.or(is_message.then(|| std::slice::from_ref(value))), value) {
        (Some(_), _) if !is_message && is_raised(&value["tool_calls"]) => {
            Err("it has both `messages` and `tool_calls`".to_owned())
        }
        (Some(messages), _) => {
            let text = value["text"].as_str().map(str::to_owned);
            with_results(Answer { text, ..Answer::of_steps(to_steps(messages)?) }, value)
        }
        (None, Value::String(text)) => Ok(Answer::new(text)),
        (None, Value::Object(_)) => read_object(value),
        (None, other) => Err(format!("it is {other}")),
    }
}

fn read_object(object: &Value) -> Result<Answer, String> {
    let calls = list(&object["tool_calls"], "tool_calls")?;
    let text = match first_of(object, &["text", "content"]) {
        Some(Value::String(text)) => text,
        Some(other) => return Err(format!("its text is {}, not a string", show(other))),
        None if calls.is_empty() && object.get("text").or(object.get("content")).is_none() => {
            return Err(format!("{} has no `text`", show(object)));
        }
        None => "",
    };
    if let Some(key) = unread_calls(object) {
        return Err(format!("its calls are under `{key}`"));
    }
    let mut answer = Answer::new(text);
    for call in calls.iter().chain(first_of(object, &["function_call"])) {
        answer = answer.tool_call(read_call(call)?);
    }
    with_results(answer, object)
}

fn with_results(mut answer: Answer, object: &Value) -> Result<Answer, String> {
    let results = list(&object["tool_results"], "tool_results")?;
    let outputs = list(&object["metadata"]["tool_outputs"], "metadata.tool_outputs")?;
    // An agent may give a result both raw and converted.
    let is_new = |output: &&Value| !results.iter().any(|result| call_id(result) == call_id(output));
    for result in results.iter().chain(outputs.iter().filter(is_new)) {
        let id = call_id(result).ok_or_else(|| format!("{} names no call", show(result)))?;
        let raw = outputs.iter().filter(|output| call_id(output).as_ref() == Some(&id));
        // The conversion may have lost the flag. Where an id is used twice, there is no telling.
        let raw = Some(raw.collect::<Vec<_>>()).filter(|raw| raw.len() == 1).unwrap_or_default();
        let mut statuses = [result].into_iter().chain(raw).map(status);
        let status = statuses.find(|status| *status != ToolStatus::Ok).unwrap_or(ToolStatus::Ok);
        let content = first_of(result, &["content", "output", "result", "error"]).cloned();
        let name = result["name"].as_str().unwrap_or_default().to_owned();
        answer = answer.result(id, name, status, content.unwrap_or_default());
    }
    Ok(answer)
}

/// A call that is still running when the agent answers never finished.
fn status(result: &Value) -> ToolStatus {
    let content = first_of(result, &["content", "output", "result"]).unwrap_or(&Value::Null);
    outcome::status(result, content).unwrap_or(ToolStatus::Error)
}

fn read_call(call: &Value) -> Result<ToolCall, String> {
    let function = first_of(call, &["function"]).unwrap_or(call);
    let name = function["name"].as_str().ok_or_else(|| format!("{} names no tool", show(call)))?;
    let arguments = match (
        function["unparsable"].as_str(),
        first_of(function, &["arguments", "input", "args"]),
    ) {
        (Some(raw), _) => Arguments::Unparsable(raw.to_owned()),
        (None, Some(arguments)) => Arguments::read(arguments.clone()),
        (None, None) => Arguments::Unknown,
    };
    Ok(ToolCall::new(name, arguments).with_id(call_id(call).unwrap_or_default()))
}

fn call_id(entry: &Value) -> Option<String> {
    let id = first_of(entry, &["tool_call_id", "call_id", "tool_use_id", "id"])?;
    Some(id.as_str().map_or_else(|| id.to_string(), str::to_owned))
}

fn first_of<'a>(object: &'a Value, keys: &[&str]) -> Option<&'a Value> {
    keys.iter().map(|key| &object[key]).find(|value| !value.is_null())
}

fn list<'a>(value: &'a Value, name: &str) -> Result<&'a [Value], String> {
    match value {
        Value::Null => Ok(&[]),
        Value::Array(items) => Ok(items),
        other => Err(format!("`{name}` is {}, not a list", show(other))),
    }
}

fn show(value: &Value) -> String {
    excerpt(&value.to_string(), 120)
}

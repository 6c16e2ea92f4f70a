//! Reads an agent's answer from JSON.

use evalkit_providers::conversation::{self, is_raised};
use serde_json::{Map, Value};

use super::Answer;
use crate::support::Problem;
use crate::support::text::excerpt;
use crate::trace::{CallResult, CallRules, ToolStatus, Transcript, logged};

const FORMS: &str = "answer with text, a message list, or an object with `text`, `tool_calls`, and \
    `tool_results` or `metadata.tool_outputs`";

impl From<Value> for Answer {
    fn from(value: Value) -> Self {
        let answer = match value {
            Value::String(text) => Ok(Self::new(text)),
            Value::Array(messages) => Transcript::read(&messages).map(Self::of_transcript),
            Value::Object(object) => read_object(object),
            other => Err(format!("it is {other}").into()),
        };
        answer.unwrap_or_else(|why| {
            Self::unreadable(why.place("the agent's answer cannot be read").hint(FORMS))
        })
    }
}

/// Removes the fields that are specific to an answer, such as `tool_results` and `messages`, and
/// reads the rest of the object as an assistant message.
fn read_object(mut object: Map<String, Value>) -> Result<Answer, Problem> {
    let has_reply = ["text", "content", "parts"].iter().any(|key| object.contains_key(*key));
    let keys = excerpt(&Vec::from_iter(object.keys().map(String::as_str)).join(", "), 120);
    let results = list(object.shift_remove("tool_results"), "tool_results")?;
    let outputs = object.get_mut("metadata").and_then(|metadata| metadata.get_mut("tool_outputs"));
    let outputs = list(outputs.map(Value::take), "metadata.tool_outputs")?;
    let messages =
        object.get_mut("messages").filter(|messages| messages.is_array()).map(Value::take);
    let content = object.get_mut("content").filter(|content| content.is_string()).map(Value::take);
    let content = content.filter(|_| messages.is_none());
    let text = match object.shift_remove("text").filter(|text| !text.is_null()).or(content) {
        Some(Value::String(text)) => Some(text),
        Some(other) => return Err(format!("its text is {}, not a string", show(&other)).into()),
        None => None,
    };
    if messages.is_some() && object.get("tool_calls").is_some_and(is_raised) {
        return Err("it has both `messages` and `tool_calls`".into());
    }
    let mut transcript = Transcript::read(messages.iter().filter_map(Value::as_array).flatten())?;
    object.insert("role".to_owned(), "assistant".into());
    transcript.read_message(&object.into()).map_err(Problem::new)?;
    if !has_reply && messages.is_none() && transcript.steps.is_empty() {
        return Err(format!("it has no `text` among its keys ({keys})").into());
    }
    let mut answer = Answer { text, ..Answer::of_transcript(transcript) };

    // An agent may give the same result twice: converted in `tool_results`, and raw in
    // `metadata.tool_outputs`. The converted one is used.
    let (results, outputs) = (read_results(&results)?, read_results(&outputs)?);
    let is_new = |output: &&CallResult| results.iter().all(|result| result.id != output.id);
    for result in results.iter().chain(outputs.iter().filter(is_new)) {
        let mut result = result.clone();
        let mut raw = outputs.iter().filter(|output| output.id == result.id);
        // The conversion may have lost the error flag, so take the status from the raw result. If
        // several raw results share the id, it is not known which one applies.
        if let (Some(raw), None, ToolStatus::Ok) = (raw.next(), raw.next(), result.status) {
            result.status = CallRules::default().status(raw.status, raw.content.as_ref());
        }
        answer = answer.result(result);
    }
    Ok(answer)
}

fn read_results(entries: &[Value]) -> Result<Vec<CallResult>, Problem> {
    let read = |entry| {
        let ids = ["tool_call_id", "call_id", "tool_use_id", "id"];
        conversation::first(entry, &ids).ok_or_else(|| format!("{} names no call", show(entry)))?;
        let result = conversation::CallResult::read(entry, &ids, &["content", "output", "result"]);
        // A call that is still running when the agent answers never finished.
        let status = logged::status(&result).unwrap_or(ToolStatus::Error);
        let content = Some(result.content.clone());
        Ok(CallResult { id: result.id, name: result.name, status, content })
    };
    entries.iter().map(read).collect()
}

fn list(value: Option<Value>, name: &str) -> Result<Vec<Value>, Problem> {
    match value.unwrap_or_default() {
        Value::Null => Ok(Vec::new()),
        Value::Array(items) => Ok(items),
        other => Err(format!("`{name}` is {}, not a list", show(&other)).into()),
    }
}

fn show(value: &Value) -> String {
    excerpt(&value.to_string(), 120)
}

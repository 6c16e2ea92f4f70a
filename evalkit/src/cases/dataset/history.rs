//! A row's `messages`, in any vendor's form or in evalkit's.
//!
//! A history is sent to a model, so unlike a log it is read strictly: what cannot be sent as it
//! was written is refused, never dropped.

use evalkit_providers::conversation::{CallResult, Malformed, Part, Speaker, Unanswered};
use evalkit_providers::{Message, ToolCall, read_content, read_message};
use serde_json::Value;

use super::json;
use crate::support::Problem;

#[derive(Default)]
pub(super) struct History {
    pub(super) system: Option<String>,
    pub(super) messages: Vec<Message>,
    unanswered: Unanswered<ToolCall>,
    calls: usize,
}

impl History {
    pub(super) fn read(messages: &Value) -> Result<Self, Problem> {
        let Value::Array(messages) = messages else {
            return Err(Problem::new(format!("must be a list, not {}", json::kind(messages))));
        };
        let mut history = Self::default();
        for (index, message) in messages.iter().enumerate() {
            history.add(message).map_err(|why| why.within_item(index))?;
        }
        history.refuse_unanswered()?;
        Ok(history)
    }

    fn add(&mut self, message: &Value) -> Result<(), Problem> {
        let turn = read_message(message).map_err(|why| match why {
            Malformed::NoRole | Malformed::Role(_) => {
                Problem::new(why).hint(r#"write {"role": "user", "content": "..."}"#)
            }
            _ => Problem::new(why),
        })?;
        let (mut texts, mut calls, mut has_results) = (Vec::new(), Vec::new(), false);
        for part in turn.parts {
            match (part, turn.speaker) {
                (Part::Internal, Speaker::Assistant) => {}
                (Part::Call(call), Speaker::Assistant) => {
                    calls.push(call.to_call(Value::Null.into()))
                }
                (Part::Result(result), Speaker::User | Speaker::Tool) => {
                    self.add_result(&result)?;
                    has_results = true;
                }
                (part, _) => texts.push(text(part)?),
            }
        }
        let text = texts.join("\n");
        match turn.speaker {
            Speaker::System if self.messages.is_empty() => {
                let earlier = self.system.take().map(|earlier| earlier + "\n\n");
                self.system = Some(earlier.unwrap_or_default() + &text);
            }
            Speaker::System => return Err("a system message must come before all others".into()),
            // Responses gives reasoning, and each call, an item of its own.
            Speaker::Assistant => return self.add_answer(text, calls, message["role"].is_null()),
            _ if !text.trim().is_empty() => {
                self.refuse_unanswered()?;
                self.messages.push(Message::User { text });
            }
            _ if has_results => {}
            _ => return Err("the user's message is blank".into()),
        }
        Ok(())
    }

    fn add_answer(
        &mut self,
        said: String,
        calls: Vec<ToolCall>,
        is_item: bool,
    ) -> Result<(), Problem> {
        let is_empty = said.is_empty() && calls.is_empty();
        if is_empty {
            let blank = || Problem::new("the assistant's message has no text and no call");
            return if is_item { Ok(()) } else { Err(blank()) };
        }
        if !(is_item && matches!(self.messages.last(), Some(Message::Assistant { .. }))) {
            self.refuse_unanswered()?;
            self.messages.push(Message::assistant(""));
        }
        if let Some(Message::Assistant { text, tool_calls, .. }) = self.messages.last_mut() {
            *text += &said;
            for mut call in calls {
                self.calls += 1;
                // Servers pair a result with its call by id, which a written history often lacks.
                if call.id().is_empty() {
                    call = call.with_id(format!("call_{}", self.calls));
                }
                self.unanswered.add(&call, call.clone());
                tool_calls.push(call);
            }
        }
        Ok(())
    }

    fn add_result(&mut self, result: &CallResult) -> Result<(), Problem> {
        let call = self.unanswered.answer(&result.id, &result.name);
        let call = call.ok_or("this result answers no call of the last assistant message")?;
        let is_block = |block: &Value| {
            matches!(
                block["type"].as_str(),
                Some("text" | "input_text" | "image" | "image_url" | "input_image" | "document")
            )
        };
        let text = match result.content {
            Value::Null | Value::String(_) => text_of(result.content)?,
            Value::Array(list) if list.iter().any(is_block) => text_of(result.content)?,
            data => evalkit_providers::long_integer::to_text(data),
        };
        let outcome = if result.is_error { Err(text) } else { Ok(text) };
        self.messages.push(Message::tool_result(&call, outcome));
        Ok(())
    }

    fn refuse_unanswered(&mut self) -> Result<(), Problem> {
        match self.unanswered.find("", "") {
            Some(call) => Err(Problem::new(format!("the call of `{}` has no result", call.name()))
                .hint("follow each call with a message of role `tool`")),
            None => Ok(()),
        }
    }
}

/// The text of a string or of a list of parts.
pub(super) fn text_of(content: &Value) -> Result<String, Problem> {
    if let Value::String(text) = content {
        return Ok(text.clone());
    }
    let parts = read_content(content).filter(|_| !content.is_object());
    let parts = parts.ok_or_else(|| format!("must be text, not {}", json::kind(content)))?;
    Ok(parts.into_iter().map(text).collect::<Result<Vec<_>, _>>()?.join("\n"))
}

fn text(part: Part<'_>) -> Result<&str, Problem> {
    let what = match part {
        Part::Text(text) => return Ok(text),
        Part::Media(kind) | Part::Unknown(Some(kind)) => format!("content of type `{kind}`"),
        Part::Unknown(None) => "content without a type".to_owned(),
        Part::Call(_) | Part::Internal => "a call or reasoning that is not the assistant's".into(),
        Part::Result(_) => "a result that is not in a user's or a tool's message".to_owned(),
    };
    Err(Problem::new(format!("{what} is not supported"))
        .hint("a history holds text, calls and their results"))
}

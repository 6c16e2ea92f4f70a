//! A row's `messages`, in OpenAI's, Anthropic's or evalkit's form.
//!
//! A history is sent to a model, so unlike a log it is read strictly: what cannot be sent as it
//! was written is refused, never dropped.

use evalkit_providers::{Message, ToolCall};
use serde_json::Value;

use super::json;
use crate::support::Problem;

#[derive(Default)]
pub(super) struct History {
    pub(super) system: Option<String>,
    pub(super) messages: Vec<Message>,
    unanswered: Vec<ToolCall>,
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
        let content = message.get("content").unwrap_or(&message["text"]);
        let blocks = content.as_array().map_or(&[][..], Vec::as_slice);
        let blocks_of = |kind| blocks.iter().filter(move |block| block["type"] == kind);
        match &*message["role"].as_str().unwrap_or_default().to_lowercase() {
            "system" | "developer" if self.messages.is_empty() => {
                let text = text_of(content, &[])?;
                let earlier = self.system.take().map(|earlier| earlier + "\n\n");
                self.system = Some(earlier.unwrap_or_default() + &text);
            }
            "system" | "developer" => {
                return Err(Problem::new("a system message must come before all others"));
            }
            "user" => {
                for block in blocks_of("tool_result") {
                    self.add_result(block, &block["content"])?;
                }
                let text = text_of(content, &["tool_result"])?;
                if !text.trim().is_empty() {
                    self.refuse_unanswered()?;
                    self.messages.push(Message::User { text });
                } else if blocks_of("tool_result").next().is_none() {
                    return Err(Problem::new("the user's message is blank"));
                }
            }
            "assistant" => {
                self.refuse_unanswered()?;
                let text = text_of(content, &["tool_use", "thinking", "redacted_thinking"])?;
                let listed = match &message["tool_calls"] {
                    Value::Array(calls) => &calls[..],
                    Value::Null => &[],
                    _ => return Err(Problem::new("`tool_calls` must be a list")),
                };
                let legacy = message.get("function_call").filter(|call| !call.is_null());
                let calls = listed.iter().chain(blocks_of("tool_use")).chain(legacy);
                self.unanswered =
                    calls.map(|call| self.read_call(call)).collect::<Result<_, _>>()?;
                if text.is_empty() && self.unanswered.is_empty() {
                    return Err(Problem::new("the assistant's message has no text and no call"));
                }
                let tool_calls = self.unanswered.clone();
                self.messages.push(Message::Assistant { text, tool_calls, native: None });
            }
            "tool" | "function" => self.add_result(message, content)?,
            _ => {
                return Err(Problem::new("the role must be system, user, assistant or tool")
                    .hint(r#"write {"role": "user", "content": "..."}"#));
            }
        }
        Ok(())
    }

    fn read_call(&mut self, call: &Value) -> Result<ToolCall, Problem> {
        let function = call.get("function").unwrap_or(call);
        let name = function["name"].as_str().ok_or_else(|| Problem::new("a call has no name"))?;
        let arguments =
            ["arguments", "input", "unparsable"].iter().find_map(|key| function.get(key));
        self.calls += 1;
        // Servers pair a result with its call by id, which a written history often lacks.
        let id = call["id"].as_str().filter(|id| !id.is_empty());
        let id = id.map_or_else(|| format!("call_{}", self.calls), str::to_owned);
        Ok(ToolCall::new(name, arguments.cloned().unwrap_or_default()).with_id(id))
    }

    fn add_result(&mut self, result: &Value, content: &Value) -> Result<(), Problem> {
        let named = |keys: &[&str]| keys.iter().find_map(|key| result[key].as_str());
        let id = named(&["tool_call_id", "tool_use_id", "call_id"]).filter(|id| !id.is_empty());
        let answers = |call: &ToolCall| match id {
            Some(id) => call.id() == id,
            None => named(&["name", "tool_name"]).is_none_or(|name| call.name() == name),
        };
        let Some(at) = self.unanswered.iter().position(answers) else {
            return Err(Problem::new("this result answers no call of the last assistant message"));
        };
        let is_blocks = |list: &Vec<Value>| {
            let is_block = |block: &Value| {
                matches!(block["type"].as_str(), Some("text" | "image" | "image_url" | "document"))
            };
            list.iter().any(is_block)
        };
        let text = match content {
            Value::Null | Value::String(_) => text_of(content, &[])?,
            Value::Array(list) if is_blocks(list) => text_of(content, &[])?,
            data => data.to_string(),
        };
        let outcome = if result["is_error"] == true { Err(text) } else { Ok(text) };
        self.messages.push(Message::tool_result(&self.unanswered.remove(at), outcome));
        Ok(())
    }

    fn refuse_unanswered(&self) -> Result<(), Problem> {
        match self.unanswered.first() {
            Some(call) => Err(Problem::new(format!("the call of `{}` has no result", call.name()))
                .hint("follow each call with a message of role `tool`")),
            None => Ok(()),
        }
    }
}

/// The text of a string or of a list of blocks. Blocks of the `other` types are left out.
pub(super) fn text_of(content: &Value, other: &[&str]) -> Result<String, Problem> {
    let blocks = match content {
        Value::Null => return Ok(String::new()),
        Value::String(text) => return Ok(text.clone()),
        Value::Array(blocks) => blocks,
        _ => return Err(Problem::new(format!("must be text, not {}", json::kind(content)))),
    };
    let mut texts = Vec::new();
    for block in blocks {
        match (block["type"].as_str(), block["text"].as_str().or(block.as_str())) {
            (Some(kind), _) if other.contains(&kind) => {}
            (_, Some(text)) => texts.push(text),
            (kind, None) => {
                let kind = kind.map_or("without a type".into(), |kind| format!("of type `{kind}`"));
                return Err(Problem::new(format!("content {kind} is not supported"))
                    .hint("a history holds text, calls and their results"));
            }
        }
    }
    Ok(texts.join("\n"))
}

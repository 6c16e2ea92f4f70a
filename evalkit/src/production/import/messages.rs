//! Message lists: OpenAI Chat Completions, OpenAI Responses and Anthropic Messages.

use std::collections::{HashMap, VecDeque};

use evalkit_providers::ToolCall;
use serde_json::{Value, json};

use super::outcome::{self, is_raised};
use super::values::{self, first, word};
use crate::support::text::excerpt;
use crate::trace::{Role, Step, StepKind, ToolStatus, ToolUse};

/// Reading such a message as text alone would pass its calls off as none.
const FOREIGN: &str = "it is in neither OpenAI's form nor Anthropic's";

/// The steps of a message list, in any of the three forms, with each result put on its call.
/// The error names the first message that cannot be read.
pub(crate) fn to_steps(messages: &[Value]) -> Result<Vec<Step>, String> {
    let mut transcript = Transcript::default();
    for (index, message) in messages.iter().enumerate() {
        transcript.read(message).map_err(|what| format!("message {}: {what}", index + 1))?;
    }
    Ok(transcript.steps)
}

/// Whether `value` is one message of a list, and not a whole conversation.
pub(super) fn is_message(value: &Value) -> bool {
    value["role"].is_string()
        || value["type"].as_str().is_some_and(|kind| {
            matches!(kind, "message" | "reasoning")
                || kind.ends_with("_call")
                || kind.ends_with("_call_output")
        })
}

/// The field in which a framework has put calls that are not read.
pub(crate) fn unread_calls(message: &Value) -> Option<&'static str> {
    let keys = [
        "toolCalls",
        "toolCall",
        "tool_call",
        "toolInvocations",
        "tool_uses",
        "functionCall",
        "function_calls",
        "invalid_tool_calls",
    ];
    keys.into_iter().find(|key| is_raised(&message[key]))
}

/// Calls that wait for a result, by the turn that made them.
type Waiting = Vec<(usize, VecDeque<usize>)>;

/// Steps in order, and the calls among them that still wait for a result.
#[derive(Default)]
pub(super) struct Transcript {
    pub(super) steps: Vec<Step>,
    by_id: HashMap<String, Waiting>,
    by_name: HashMap<String, Waiting>,
    /// Changes with each message to the agent and each result, so calls that were made together share it.
    turn: usize,
    answered: Vec<bool>,
}

/// A result, and what the log says of the call that it answers.
pub(super) struct Answer {
    pub(super) id: String,
    pub(super) name: String,
    pub(super) result: Value,
    pub(super) status: ToolStatus,
}

impl Transcript {
    pub(super) fn say(&mut self, role: Role, text: &str) {
        if !text.trim().is_empty() {
            self.turn += usize::from(role != Role::Assistant);
            self.steps.push(Step::new(StepKind::message(role, text)));
        }
    }

    /// Adds a call in any of the forms: flat, or with its name under `function` or `custom`.
    pub(super) fn call(&mut self, logged: &Value) -> Result<usize, String> {
        let inner = first(logged, &["function", "custom"]).unwrap_or(logged);
        let name = word(inner, &["name"]);
        if name.is_empty() {
            return Err("a tool call has no name".to_owned());
        }
        let arguments = ["arguments", "input", "args"].iter().find_map(|key| inner.get(key));
        // A custom tool takes free text, which is no mistake of the model's.
        let is_custom = logged["custom"].is_object() || logged["type"] == "custom_tool_call";
        let arguments = arguments.map(|given| match given.as_str() {
            Some(text) if is_custom && text != values::REDACTED => json!({"input": text}),
            _ => given.clone(),
        });
        let call = ToolCall::new(name, values::arguments(arguments));
        let mut tool = ToolUse::not_run(call.with_id(word(logged, &["call_id", "id"])));
        tool.server = first(logged, &["server_label", "server_name"])
            .and_then(|server| Some(server.as_str()?.to_owned()));
        let at = self.steps.len();
        let (id, name) = (tool.call.id().to_owned(), tool.call.name().to_owned());
        let wait = |calls: &mut Waiting, in_order: bool| match calls.last_mut() {
            Some((turn, calls)) if in_order && *turn == self.turn => calls.push_back(at),
            _ => calls.push((self.turn, VecDeque::from([at]))),
        };
        let has_no_id = id.is_empty();
        wait(self.by_id.entry(id).or_default(), has_no_id);
        wait(self.by_name.entry(name).or_default(), true);
        self.steps.push(Step::new(StepKind::Tool(tool)));
        self.answered.resize(at + 1, false);
        Ok(at)
    }

    /// Puts a result on the latest unanswered call of its id. Without one, the calls of its name
    /// in the latest turn are answered in order. A history that was cut short can start with a
    /// result, which then answers nothing.
    pub(super) fn answer(&mut self, answer: Answer) -> Option<&mut Step> {
        let at = self.waiting(&answer)?;
        self.answered[at] = true;
        self.turn += 1;
        Some(self.settle(at, answer))
    }

    fn waiting(&mut self, answer: &Answer) -> Option<usize> {
        let latest = |turns: Option<&mut Waiting>| {
            let turns = turns?;
            loop {
                match turns.last()?.1.front() {
                    None => drop(turns.pop()),
                    Some(at) if !self.answered[*at] => return Some(*at),
                    Some(_) => drop(turns.last_mut()?.1.pop_front()),
                }
            }
        };
        if answer.id.is_empty() && !answer.name.is_empty() {
            return latest(self.by_name.get_mut(&answer.name));
        }
        latest(self.by_id.get_mut(&answer.id))
    }

    fn settle(&mut self, at: usize, answer: Answer) -> &mut Step {
        let step = &mut self.steps[at];
        if let StepKind::Tool(tool) = &mut step.kind {
            tool.status = answer.status;
            tool.result = values::result(answer.result).or(tool.result.take());
        }
        step
    }

    fn read(&mut self, message: &Value) -> Result<(), String> {
        let Some(role) = message["role"].as_str() else { return self.read_item(message) };
        let role = match role.trim().to_ascii_lowercase().as_str() {
            "system" | "developer" => Role::System,
            "user" => Role::User,
            "assistant" => Role::Assistant,
            "tool" | "function" => {
                self.read_result(message, &["tool_call_id", "call_id"], "content");
                return Ok(());
            }
            other => return Err(format!("the role `{}` is unknown", excerpt(other, 40))),
        };
        if message["parts"].is_array() || unread_calls(message).is_some() {
            return Err(FOREIGN.to_owned());
        }
        match &message["content"] {
            Value::Null => self.say(role, message["refusal"].as_str().unwrap_or_default()),
            Value::String(text) => self.say(role, text),
            Value::Array(blocks) => self.read_blocks(role, blocks)?,
            block @ Value::Object(_) => self.read_blocks(role, std::slice::from_ref(block))?,
            _ => return Err("`content` is neither text nor a list of parts".to_owned()),
        }
        let calls = match &message["tool_calls"] {
            Value::Null => &[][..],
            Value::Array(calls) => calls,
            _ => return Err("`tool_calls` is not a list".to_owned()),
        };
        let mut calls = calls.iter().chain(first(message, &["function_call"]));
        calls.try_for_each(|call| self.call(call).map(drop))
    }

    /// An item of the Responses API that is not a message.
    fn read_item(&mut self, item: &Value) -> Result<(), String> {
        let Some(kind) = item["type"].as_str() else { return Err("it has no `role`".to_owned()) };
        if kind.ends_with("_call_output") {
            self.read_result(item, &["call_id", "id"], "output");
        } else if matches!(kind, "function_call" | "custom_tool_call") {
            self.call(item)?;
        } else if let Some(tool) = kind.strip_suffix("_call") {
            // The vendor's own tools are named by their type, and those that it runs carry their
            // outcome. One with a `call_id` is run by the client, which answers in a later item.
            let mut named = item.clone();
            if named["name"].is_null() {
                named["name"] = tool.into();
            }
            self.call(&named)?;
            if item["call_id"].is_null() {
                let key = if is_raised(&item["error"]) { "error" } else { "output" };
                self.read_result(&named, &["id"], key);
            }
        } else if kind == "message" {
            return Err("it has no `role`".to_owned());
        } else if matches!(kind, "human" | "ai" | "tool" | "tool_use" | "tool_result")
            || is_raised(&item["tool_calls"])
            || unread_calls(item).is_some()
        {
            return Err(FOREIGN.to_owned());
        }
        Ok(())
    }

    fn read_blocks(&mut self, role: Role, blocks: &[Value]) -> Result<(), String> {
        let mut said = Vec::new();
        for block in blocks {
            let kind = block["type"].as_str().unwrap_or_default();
            if kind.ends_with("tool_use") {
                self.say(role, &std::mem::take(&mut said).join("\n"));
                self.call(block)?;
            } else if kind.ends_with("tool_result") {
                self.read_result(block, &["tool_use_id"], "content");
            } else if kind.to_ascii_lowercase().contains("call")
                || kind.starts_with("tool")
                || first(block, &["toolUse", "functionCall"]).is_some()
            {
                return Err(FOREIGN.to_owned());
            } else {
                said.extend(text_of(block));
            }
        }
        self.say(role, &said.join("\n"));
        Ok(())
    }

    fn read_result(&mut self, logged: &Value, id_keys: &[&str], result_key: &str) {
        let content = first(logged, &[result_key, "error"]).unwrap_or(&Value::Null);
        let status = outcome::status(logged, content);
        let answer = Answer {
            id: word(logged, id_keys),
            name: word(logged, &["name", "tool_name"]),
            result: joined_text(content).map_or_else(|| content.clone(), Value::String),
            // A call that is still running when the log ends never finished.
            status: status.unwrap_or(ToolStatus::Error),
        };
        if status.is_some() {
            self.answer(answer);
        } else if let Some(at) = self.waiting(&answer) {
            self.settle(at, answer);
        }
    }
}

/// The visible text of a part. Reasoning, images and files have none.
fn text_of(part: &Value) -> Option<&str> {
    match part["type"].as_str() {
        Some("text" | "input_text" | "output_text") => part["text"].as_str(),
        Some("refusal") => part["refusal"].as_str(),
        Some(_) => None,
        None => part.as_str().or(part["text"].as_str()),
    }
}

/// The text of a list that holds only text parts.
fn joined_text(content: &Value) -> Option<String> {
    let parts = content.as_array().filter(|parts| !parts.is_empty())?;
    let texts = parts.iter().map(|part| part.get("type").and_then(|_| text_of(part)));
    Some(texts.collect::<Option<Vec<_>>>()?.join("\n"))
}

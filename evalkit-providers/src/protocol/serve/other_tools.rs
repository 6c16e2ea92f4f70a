//! The tools that an agent's request offers beside its plain functions.

use serde_json::{Value, json};

use super::history::one_or_many;
use super::remainder::Remainder;
use super::tools;
use crate::conversation::first;
use crate::protocol::values::{items, str_of};
use crate::{Protocol, ToolSpec};

/// The tools that a request offers and that [`Request::tools`](crate::Request::tools) does not hold.
#[derive(Debug, Default, PartialEq)]
pub struct OtherTools {
    /// The vendor's own tools, which take any arguments, and functions that are offered in a
    /// namespace or in an item of the conversation.
    pub listed: Vec<ToolSpec>,
    /// The vendor may run tools of an MCP server, which the request does not name.
    pub has_remote_tools: bool,
    /// The vendor keeps tools that the agent is to run, as in a stored prompt.
    pub has_stored_tools: bool,
}

impl OtherTools {
    pub(super) fn read(protocol: Protocol, body: &Value) -> Self {
        let mut other = Self {
            listed: Vec::new(),
            has_remote_tools: !items(&body["mcp_servers"]).is_empty(),
            has_stored_tools: first(body, &["prompt", "cachedContent", "cached_content"]).is_some(),
        };
        other.add_vendor_tools(protocol, &body["tools"]);
        if body.get("web_search_options").is_some_and(Value::is_object) {
            other.add("web_search");
        }
        for item in items(&body["input"]) {
            other.add_list(protocol, &item["tools"], &item["type"]);
        }
        other
    }

    /// Whether the request offers no such tool.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// `holder` is the type of the entry or item that holds `list`.
    fn add_list(&mut self, protocol: Protocol, list: &Value, holder: &Value) {
        if matches!(str_of(holder), "namespace" | "additional_tools" | "tool_search_output") {
            let functions = tools::read(protocol, list, &mut Remainder::default());
            self.listed.extend(functions.unwrap_or_default());
            self.add_vendor_tools(protocol, list);
        }
    }

    fn add_vendor_tools(&mut self, protocol: Protocol, list: &Value) {
        for entry in tools::split(protocol, list).1 {
            // Gemini's entries have no type, and one field that names the tool.
            let only_field = entry.as_object().and_then(|fields| fields.keys().next());
            let kind = entry["type"].as_str().or(only_field.map(String::as_str));
            match &*snake_case(kind.unwrap_or_default()) {
                "namespace" => self.add_list(protocol, &entry["tools"], &entry["type"]),
                "mcp" if entry["allowed_tools"].is_array() => {
                    one_or_many(&entry["allowed_tools"])
                        .iter()
                        .for_each(|name| self.add(str_of(name)));
                }
                "mcp" | "mcp_toolset" | "mcp_servers" => self.has_remote_tools = true,
                // Gemini's calls it by the names of many functions, which no request lists.
                "computer_use" => self.has_stored_tools = true,
                kind => self.add(entry["name"].as_str().unwrap_or_else(|| called_as(kind))),
            }
        }
    }

    fn add(&mut self, name: &str) {
        let any_arguments = json!({"type": "object", "additionalProperties": true});
        self.listed.push(ToolSpec::new(name, "", any_arguments));
    }
}

/// The name in the calls of a tool that has only a type, which may carry a version.
fn called_as(kind: &str) -> &str {
    let versioned = ["web_search", "computer", "google_search", "code_execution"];
    versioned.into_iter().find(|name| kind.starts_with(name)).unwrap_or(kind)
}

fn snake_case(name: &str) -> String {
    let mut snake = String::new();
    for letter in name.chars() {
        snake.extend(letter.is_ascii_uppercase().then_some('_'));
        snake.push(letter.to_ascii_lowercase());
    }
    snake
}

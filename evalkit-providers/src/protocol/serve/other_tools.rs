//! The tools that an agent's request offers beside its plain functions.

use serde_json::{Value, json};

use super::fields::kind_of;
use super::history::one_or_many;
use crate::conversation::{first, is_tool_search};
use crate::protocol::values::{items, str_of};
use crate::{Message, Request, ToolSpec};

/// Ends the sentence after which the Claude Agent SDK names its deferred tools, one to a line.
const DEFERRED_LIST: &str = "to load tool schemas before calling them:\n";

/// The tools that a request offers and that [`Request::tools`] does not hold.
#[derive(Debug, Default, PartialEq)]
pub struct OtherTools {
    /// The vendor's own tools, and deferred ones of which the model is told only the names. They
    /// take any arguments.
    pub listed: Vec<ToolSpec>,
    /// The vendor may run tools of an MCP server, which the request does not name.
    pub has_remote_tools: bool,
    /// The vendor keeps tools that the agent is to run, as in a stored prompt.
    pub has_stored_tools: bool,
    /// The families, such as `browser`, of the sets of tools that the vendor defines and the agent
    /// runs. No request lists their members.
    pub toolsets: Vec<String>,
    /// The agent has tools that it names only once the model has searched for them.
    pub has_unloaded_tools: bool,
}

impl OtherTools {
    /// The description under which Anthropic's tool for waiting is listed. No model is sent it.
    pub const WAIT: &str = "The vendor's tool that waits for a call that is still running.";

    /// `vendors` are the entries of `body` that `request` does not hold.
    pub(super) fn read(body: &Value, vendors: &[Value], request: &Request) -> Self {
        let mut other = Self {
            has_remote_tools: !items(&body["mcp_servers"]).is_empty(),
            has_stored_tools: first(body, &["prompt", "cachedContent", "cached_content"]).is_some(),
            ..Self::default()
        };
        vendors.iter().for_each(|entry| other.add_vendor_tool(entry));
        if body.get("web_search_options").is_some_and(Value::is_object) {
            other.add("web_search");
        }
        if request.tools.iter().any(|tool| is_tool_search(tool.name(), tool.description())) {
            other.add_deferred_tools(request);
        }
        other
    }

    /// Whether the request offers no such tool.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Whether `name` may be one of the tools that the request offers and does not list.
    pub fn may_have_unlisted(&self, name: &str) -> bool {
        let is_a_member =
            |toolset: &String| name.split_once('.').is_none_or(|(family, _)| family == toolset);
        !name.is_empty() && (self.has_stored_tools || self.toolsets.iter().any(is_a_member))
    }

    fn add_vendor_tool(&mut self, entry: &Value) {
        match &*snake_case(kind_of(entry)) {
            "mcp" if entry["allowed_tools"].is_array() => {
                one_or_many(&entry["allowed_tools"]).iter().for_each(|name| self.add(str_of(name)));
            }
            "mcp" | "mcp_toolset" | "mcp_servers" => self.has_remote_tools = true,
            // It stands for many functions, which no request lists.
            "computer_use" => self.has_stored_tools = true,
            kind if kind.contains("_toolset") => {
                self.toolsets.extend(kind.split("_toolset").next().map(str::to_owned));
            }
            kind if kind.starts_with("wait_") => {
                self.listed.push(ToolSpec::new(
                    str_of(&entry["name"]),
                    Self::WAIT,
                    any_arguments(),
                ));
            }
            kind => {
                self.has_unloaded_tools |= kind == "tool_search" && entry["execution"] == "client";
                self.add(entry["name"].as_str().unwrap_or_else(|| called_as(kind)));
            }
        }
    }

    /// For an agent that searches its tools itself. Unless it lists them, it may have any.
    fn add_deferred_tools(&mut self, request: &Request) {
        let said = request.messages.iter().filter_map(|message| match message {
            Message::User { text } => Some(text),
            _ => None,
        });
        let lists = said.chain(&request.system).flat_map(|text| text.split(DEFERRED_LIST).skip(1));
        let is_a_name = |line: &&str| !line.is_empty() && !line.contains([' ', '<']);
        let names = Vec::from_iter(lists.flat_map(|list| list.lines().take_while(is_a_name)));
        self.has_unloaded_tools |= names.is_empty();
        let is_loaded = |name: &&str| request.tools.iter().any(|tool| tool.name() == *name);
        names.into_iter().filter(|name| !is_loaded(name)).for_each(|name| self.add(name));
    }

    fn add(&mut self, name: &str) {
        self.listed.push(ToolSpec::new(name, "", any_arguments()));
    }
}

fn any_arguments() -> Value {
    json!({"type": "object", "additionalProperties": true})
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

//! Where in a request's body tools are offered and withdrawn.
//!
//! Beside the field `tools`, items of the conversation do so. Codex sends all its tools that way.

use serde_json::Value;

use crate::Protocol;
use crate::protocol::values::{items, str_of};

/// A list of tools in a body, or one tool.
pub(super) struct ToolList {
    /// A JSON pointer to it.
    pub(super) pointer: String,
    pub(super) effect: Effect,
}

/// What a list does to the tools before it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Effect {
    Adds,
    /// It adds those that a search has found.
    Loads,
    Replaces,
    Withdraws,
}

/// The lists in the order in which they take effect. The first is the field `tools`.
pub(super) fn find(protocol: Protocol, body: &Value) -> Vec<ToolList> {
    let mut lists = vec![ToolList { pointer: "/tools".to_owned(), effect: Effect::Adds }];
    let history = protocol.server().history;
    for (at, item) in items(&body[history]).iter().enumerate() {
        let mut add = |path: &str, effect| {
            if item.pointer(path).is_some_and(|list| !list.is_null()) {
                lists.push(ToolList { pointer: format!("/{history}/{at}{path}"), effect });
            }
        };
        match (protocol, str_of(&item["type"])) {
            (Protocol::OpenAiResponses, "additional_tools") => add("/tools", Effect::Adds),
            (Protocol::OpenAiResponses, "tool_search_output") => add("/tools", Effect::Loads),
            (Protocol::OpenAiResponses, "configuration_update") => {
                add("/tools/replace", Effect::Replaces);
                add("/tools/remove", Effect::Withdraws);
                add("/tools/add", Effect::Adds);
            }
            (Protocol::Anthropic, _) => {
                for (at, block) in items(&item["content"]).iter().enumerate() {
                    let inner =
                        if block["tool"]["definition"].is_null() { "" } else { "/definition" };
                    let effect = match str_of(&block["type"]) {
                        "tool_addition" => Effect::Adds,
                        "tool_removal" => Effect::Withdraws,
                        _ => continue,
                    };
                    add(&format!("/content/{at}/tool{inner}"), effect);
                }
            }
            _ => {}
        }
    }
    lists
}

//! What a trial's requests carried beside the conversation.

use evalkit_providers::{Request, ToolChoice, ToolSpec};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::CallRules;
use crate::support::difference::first_difference;
use crate::support::secrets::StoredSettings;
use crate::support::stable_hash;

/// The tools and settings that a trial's model was given. Most trials share theirs, so a run stores
/// each once, and a trial names it by its id.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Offer {
    /// The tools of all the trial's requests. If a definition changes, the first one is kept.
    pub(crate) tools: Vec<ToolSpec>,
    /// The settings of the first request that had tools, if any did. A request without tools may be
    /// a side task, such as asking for a title.
    pub(crate) settings: StoredSettings,
    /// Those of `tools` that carry an answer or forced output, which no case need expect.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) output_tools: Vec<String>,
}

impl Offer {
    /// Takes in one more of the trial's requests.
    pub(crate) fn note(offer: &mut Option<Self>, request: &Request, rules: &CallRules) {
        let Request { tools, settings, .. } = request;
        match offer {
            Some(known) if tools.is_empty() || known.tools == *tools => {}
            Some(known) if !known.tools.is_empty() => {
                for tool in tools {
                    if known.tools.iter().all(|other| other.name() != tool.name()) {
                        known.tools.push(tool.clone());
                    }
                }
            }
            _ => {
                let (tools, settings) = (tools.clone(), settings.clone().into());
                *offer = Some(Self { tools, settings, output_tools: Vec::new() });
            }
        }
        let Some(Self { output_tools, .. }) = offer else { return };
        let is_forced =
            tools.len() == 1 && matches!(settings.tool_choice, Some(ToolChoice::Tool(_)));
        for name in tools.iter().map(ToolSpec::name) {
            if (is_forced || rules.is_answer_tool(name))
                && output_tools.iter().all(|other| other != name)
            {
                output_tools.push(name.to_owned());
            }
        }
    }

    pub(crate) fn id(&self) -> String {
        let tools: Vec<_> = self.tools.iter().map(ToolSpec::fingerprint).collect();
        let text = serde_json::to_string(&(tools, &self.settings)).unwrap_or_default();
        format!("{:016x}", stable_hash(&[&(text + &self.output_tools.join(" "))]))
    }
}

/// How a list of tools differs from an earlier one, in words.
pub(crate) fn tool_changes(then: &[ToolSpec], now: &[ToolSpec]) -> Vec<String> {
    let mut changes = Vec::new();
    for tool in now {
        let name = tool.name();
        changes.extend(match then.iter().find(|old| old.name() == name) {
            None => Some(format!("tool `{name}` was added")),
            Some(old) if old.fingerprint() == tool.fingerprint() => None,
            Some(old) => Some(match first_difference("", &json!(old), &json!(tool)) {
                Some(change) => format!("in tool `{name}`, {change}"),
                None => format!("in tool `{name}`, the order of the schema changed"),
            }),
        });
    }
    let gone = then.iter().filter(|old| now.iter().all(|tool| tool.name() != old.name()));
    changes.extend(gone.map(|tool| format!("tool `{}` was removed", tool.name())));
    fn kept<'a>(tools: &'a [ToolSpec], other: &'a [ToolSpec]) -> impl Iterator<Item = &'a str> {
        tools
            .iter()
            .map(ToolSpec::name)
            .filter(|name| other.iter().any(|tool| tool.name() == *name))
    }
    if kept(then, now).ne(kept(now, then)) {
        changes.push("the order of the tools changed".to_owned());
    }
    changes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_order_is_told_beside_other_changes_and_a_removal_is_none() {
        let tool = |name, about| ToolSpec::new(name, about, json!({"type": "object"}));
        let then = [tool("a", "Old."), tool("b", ""), tool("c", "")];
        assert_eq!(tool_changes(&then, &then[1..]), ["tool `a` was removed"]);
        assert_eq!(
            tool_changes(&then, &[tool("b", ""), tool("a", "New."), tool("c", "")]),
            [
                r#"in tool `a`, `description` was "Old.", and is now "New.""#,
                "the order of the tools changed"
            ]
        );
    }
}

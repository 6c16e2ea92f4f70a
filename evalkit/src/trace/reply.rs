//! What the agent replied.

use evalkit_providers::{ToolCall, long_integer};
use serde_json::Value;

use super::{Role, Step, Trace};

/// The texts that may be the reply, where an agent's models wrote several and the agent did not say
/// which of them it passed on.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Candidates {
    /// The texts that are probably the reply. Each must meet every demand on the reply, except as
    /// `were_delivered` allows.
    pub(crate) likely: Vec<String>,
    /// The user is known to have got all the likely texts, so required words need appear in only
    /// one.
    pub(crate) were_delivered: bool,
    /// Other texts that the user may have seen. They are checked only for what the reply must not
    /// say.
    pub(crate) possible: Vec<String>,
    /// The replies of a simulated conversation, which are checked only for forbidden words.
    pub(crate) of_earlier_turns: Vec<String>,
}

impl Candidates {
    pub(crate) fn only(text: impl Into<String>) -> Self {
        Self { likely: vec![text.into()], ..Self::default() }
    }
}

impl Trace {
    /// The agent's last words. Those that came before a call, or before the user's last turn, were
    /// not the reply.
    pub(crate) fn reply(&self) -> Candidates {
        self.candidates.as_deref().cloned().unwrap_or_else(|| {
            let said = self.last_said_or_done().and_then(Step::as_message);
            let said =
                said.filter(|said| said.role == Role::Assistant).map(|said| said.text.clone());
            Candidates::only(said.or_else(|| self.answer_through_a_tool()).unwrap_or_default())
        })
    }

    /// If the trace ends with a call of an answer tool, appends its arguments as an assistant
    /// message. A log records such a reply only as the call.
    pub(crate) fn say_the_answer(&mut self) {
        let answer = self.answer_through_a_tool();
        self.steps.extend(answer.map(|text| Step::said(Role::Assistant, text)));
    }

    fn answer_through_a_tool(&self) -> Option<String> {
        self.call_rules.answer_in([&self.last_said_or_done()?.as_tool()?.call])
    }

    fn last_said_or_done(&self) -> Option<&Step> {
        let own = self.main_steps().filter(|step| !step.given);
        own.filter(|step| step.as_message().is_some() || step.as_tool().is_some()).last()
    }
}

/// A call's arguments as the words of a reply: their values, one to a line. The names of the fields
/// are left out, as the model did not choose them.
pub(crate) fn arguments_as_text(call: &ToolCall) -> String {
    fn add(value: &Value, lines: &mut Vec<String>) {
        match value {
            Value::Null => {}
            _ if long_integer::digits(value).is_some() => lines.push(long_integer::to_text(value)),
            Value::String(text) => lines.push(text.clone()),
            Value::Array(items) => items.iter().for_each(|item| add(item, lines)),
            Value::Object(fields) => fields.values().for_each(|field| add(field, lines)),
            other => lines.push(other.to_string()),
        }
    }
    let mut lines = Vec::from_iter(call.unparsable().map(str::to_owned));
    call.arguments().into_iter().flatten().for_each(|(_, value)| add(value, &mut lines));
    lines.join("\n")
}

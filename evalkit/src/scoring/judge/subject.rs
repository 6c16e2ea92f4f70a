//! What is put before the judge. Its wording is part of the key of users' recordings, so it holds
//! no time and no call's id.

use evalkit_providers::{Arguments, ToolCall};
use serde_json::Value;

use crate::trace::{Role, Step, StepKind, ToolUse, Trace, Utterance};

/// An assistant's reply and what led to it. It converts from:
///
/// | Form | The judge sees |
/// |---|---|
/// | `(input, output)` | Those two texts |
/// | [`&Trace`](Trace) | All that was said, with every call that a model chose and its result |
/// | [`&Example`](super::Example) | The row's `input`, `calls` and `output` |
///
/// A trace whose calls are [unknown](Trace::unknown_calls) fails, and the judge is not asked.
#[derive(Clone, Debug)]
pub struct Subject {
    pub(super) input: String,
    pub(super) output: String,
    /// The assistant said nothing, and called nothing.
    pub(super) is_silent: bool,
    /// Why the judge could not be shown all the calls.
    pub(super) unknown_calls: Option<String>,
}

impl<I: AsRef<str>, O: AsRef<str>> From<(I, O)> for Subject {
    fn from((input, output): (I, O)) -> Self {
        let (input, output) = (input.as_ref().to_owned(), output.as_ref().to_owned());
        Self { is_silent: output.trim().is_empty(), input, output, unknown_calls: None }
    }
}

impl From<&Trace> for Subject {
    fn from(trace: &Trace) -> Self {
        let is_reply = |step: &&Step| {
            !step.given && step.as_message().is_some_and(|said| said.role == Role::Assistant)
        };
        let is_shown = |step: &&Step| step.as_message().is_some() || step.as_tool().is_some();
        let mut steps: Vec<_> = trace.scored_steps().into_iter().filter(is_shown).collect();
        // The reply is shown as the output, so it is dropped from the end of the transcript. If a
        // call or a message came after it, it stays, so that the judge sees the true order.
        steps.pop_if(|last| is_reply(last));
        let output = match &trace.candidates {
            Some(candidates) => candidates.likely.join("\n\n"),
            None => trace.text().to_owned(),
        };
        let is_silent = output.trim().is_empty() && trace.seen_tool_uses().next().is_none();
        Self {
            input: transcript(steps),
            output,
            is_silent,
            unknown_calls: trace.unknown_calls_reason(),
        }
    }
}

/// A line for each message and each call.
pub(super) fn transcript<'a>(steps: impl IntoIterator<Item = &'a Step>) -> String {
    let lines = steps.into_iter().filter_map(|step| match &step.kind {
        StepKind::Message(said) => Some(spoken(said)),
        StepKind::Tool(tool) => Some(used(tool)),
        _ => None,
    });
    lines.collect::<Vec<_>>().join("\n")
}

/// The words are quoted, so that they cannot pass for another speaker's line.
pub(crate) fn spoken(said: &Utterance) -> String {
    let speaker = match said.role {
        Role::System => "system",
        Role::User => "user",
        Role::Assistant => "assistant",
    };
    format!("{speaker}: {}", Value::from(said.text.as_str()))
}

fn used(tool: &ToolUse) -> String {
    let result = tool.result_json().map(|result| format!(" {result}")).unwrap_or_default();
    format!("tool call: {} -> {}{result}", called(&tool.call), tool.status.as_str())
}

pub(super) fn called(call: &ToolCall) -> String {
    let arguments = match call.raw_arguments() {
        Arguments::Parsed(object) => Value::Object(object.clone()).to_string(),
        Arguments::Unparsable(text) => Value::from(text.as_str()).to_string(),
        _ => "(arguments not recorded)".to_owned(),
    };
    format!("{} {arguments}", Value::from(call.name()))
}

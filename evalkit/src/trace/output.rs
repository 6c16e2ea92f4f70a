//! What an agent answered, as JSON.

use evalkit_providers::long_integer;
use serde_json::Value;

use super::Trace;

impl Trace {
    /// The attribute that holds the latest response of a service, or what a program printed if that
    /// is JSON.
    pub(crate) const OUTPUT: &str = "output";

    /// The agent's latest answer as JSON: a service's response or what a program printed, or else
    /// the arguments of an answer tool or a reply that is JSON.
    pub fn output(&self) -> Option<Value> {
        match self.attribute(Self::OUTPUT) {
            None | Some(Value::Null) => self.answer_as_json(self.text()),
            Some(Value::String(text)) => structured(text),
            Some(output) => Some(output.clone()),
        }
    }

    /// What the model itself answered, whatever became of it. `text` is its last text.
    pub(crate) fn answer_as_json(&self, text: &str) -> Option<Value> {
        let own = self.main_steps().filter(|step| !step.given).filter_map(|step| step.as_tool());
        let answer = own.filter(|tool| self.call_rules.is_answer_tool(tool.call.name())).last();
        match answer {
            Some(tool) => tool.call.arguments().cloned().map(Value::Object),
            None => structured(text),
        }
    }
}

/// `text` as a JSON object or list, if it is one.
pub(crate) fn structured(text: &str) -> Option<Value> {
    long_integer::parse(text.trim()).ok().filter(|value| value.is_object() || value.is_array())
}

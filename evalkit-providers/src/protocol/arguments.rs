//! A call's arguments as an agent is given them, and as it sends them back.

use serde_json::{Value, json};

use crate::conversation::CallPart;
use crate::{Arguments, ToolCall};

/// Where arguments must be an object, unparsable ones go under this key, as Anthropic advises.
/// To send `{}` would repair them.
const UNPARSABLE: &str = "INVALID_JSON";

pub(super) fn arguments_text(call: &ToolCall) -> String {
    call.unparsable().map_or_else(|| arguments_object(call).to_string(), str::to_owned)
}

pub(super) fn arguments_object(call: &ToolCall) -> Value {
    match call.unparsable() {
        Some(text) => json!({UNPARSABLE: text}),
        None => call.arguments().cloned().unwrap_or_default().into(),
    }
}

/// A call that a client sends back, as it was before it was written.
pub(super) fn read_call(call: &CallPart) -> ToolCall {
    let read = call.to_call(call.action.cloned().unwrap_or_default().into());
    match read.arg(UNPARSABLE) {
        Some(Value::String(text)) if read.arguments().is_some_and(|all| all.len() == 1) => {
            ToolCall::new(read.name(), Arguments::Unparsable(text.clone())).with_id(read.id())
        }
        _ => read,
    }
}

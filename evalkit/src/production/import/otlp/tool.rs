//! The call that a tool's span describes, without what frameworks wrap around its values.

use evalkit_providers::conversation::{Part, first};
use evalkit_providers::{Arguments, ToolCall, read_message};
use serde_json::Value;

use super::attributes::Attributes;
use super::keys::{ADK, INPUT, OUTPUT, PEER};
use crate::production::import::values;
use crate::trace::logged;
use crate::trace::{CallResult, ToolStatus, ToolUse};

pub(super) fn read(
    attributes: &Attributes,
    span_name: &str,
    error: Option<&str>,
    waits: bool,
) -> ToolUse {
    let named = |keys| attributes.find(keys).and_then(Value::as_str);
    let bare =
        ["execute_tool ", "tools/call "].iter().find_map(|prefix| span_name.strip_prefix(prefix));
    let name = named(|keys| keys.tool_name).or(bare).unwrap_or(span_name);
    // ADK writes `{}` for both when it is told to log no content.
    let is_hidden =
        [ADK.arguments, ADK.result].iter().all(|keys| attributes.text(keys) == Some("{}"))
            && attributes.find(|keys| keys.arguments).is_some_and(|arguments| arguments == "{}");
    let (arguments, wrapped_id) =
        if is_hidden { (Arguments::Unknown, None) } else { unwrapped(arguments(attributes)) };
    let result = result(attributes);
    let waits = waits || awaits_approval(attributes, result.as_ref(), error);
    let error = error.filter(|_| !waits);
    let outcome = result.filter(|_| !is_hidden && !waits).map(outcome);
    let (said, result, answered_id) = outcome.unwrap_or((ToolStatus::Ok, None, None));
    let status = match said {
        _ if waits => ToolStatus::NotRun,
        _ if error.is_some() || attributes.text(&["gen_ai.tool.status"]) == Some("error") => {
            ToolStatus::Error
        }
        said => said,
    };
    let id = named(|keys| keys.call_id).map(str::to_owned).or(wrapped_id).or(answered_id);
    // The kind of an error says less than the result that the model was given.
    let is_kind =
        |error: &&str| result.is_some() && attributes.text(&["error.type"]) == Some(error);
    let error = error.filter(|error| !error.is_empty() && !is_kind(error));
    ToolUse {
        status,
        result: error.map(Value::from).or(result),
        server: attributes.text(PEER).map(str::to_owned),
        ..ToolUse::not_run(ToolCall::new(name, arguments).with_id(id.unwrap_or_default()))
    }
}

/// ADK answers a waiting call with a placeholder, and Strands ends its span with no status.
fn awaits_approval(attributes: &Attributes, result: Option<&Value>, error: Option<&str>) -> bool {
    let Some(result) = result else {
        return error.is_none()
            && attributes.text(&["gen_ai.provider.name", "gen_ai.system"])
                == Some("strands-agents")
            && attributes.get(&["gen_ai.tool.status", "tool.status"]).is_none();
    };
    result["error"]
        .as_str()
        .is_some_and(|text| text.starts_with("This tool call requires confirmation"))
}

/// The one message that a span may have in place of arguments or a result.
fn message(attributes: &Attributes, key: &str) -> Option<Value> {
    logged::result(attributes.get(&[key])?.clone())?.get_mut(0).map(Value::take)
}

fn arguments(attributes: &Attributes) -> Arguments {
    if let Some(stated) = attributes.find(|keys| keys.arguments) {
        return values::arguments(Some(stated.clone()));
    }
    let message = message(attributes, INPUT).unwrap_or_default();
    let input = attributes.get(&["input.value"]).or(first(&message["parts"][0], &["arguments"]));
    // A tool's input may be any text that a framework made of the arguments, and that is not the
    // model's mistake.
    match values::arguments(
        input.or(first(&message, &["content"])).filter(|value| *value != "").cloned(),
    ) {
        Arguments::Unparsable(_) => Arguments::Unknown,
        arguments => arguments,
    }
}

/// Python's instrumentors log a whole function call, such as `{"args": [], "kwargs": {..}}`. This
/// takes the tool's arguments out of it, and the call's id if it is there.
fn unwrapped(arguments: Arguments) -> (Arguments, Option<String>) {
    let Arguments::Parsed(call) = &arguments else { return (arguments, None) };
    let Some(named) = call.get("kwargs").and_then(Value::as_object) else {
        return (arguments, None);
    };
    let object = |value: Option<&Value>| match values::arguments(value.cloned()) {
        parsed @ Arguments::Parsed(_) if value.is_some_and(|value| !value.is_null()) => {
            Some(parsed)
        }
        _ => None,
    };
    if call.contains_key("input_str") {
        let id = named.get("tool_call_id").and_then(Value::as_str).map(str::to_owned);
        let inputs = [call.get("inputs"), named.get("inputs"), call.get("input_str")];
        return (inputs.into_iter().find_map(object).unwrap_or(Arguments::Unknown), id);
    }
    let is_wrapper = |key: &String| matches!(&**key, "args" | "kwargs" | "sanitize_inputs_outputs");
    let positional = call.get("args").and_then(Value::as_array);
    let inner = match positional.filter(|_| call.keys().all(is_wrapper)).map(Vec::as_slice) {
        None => return (arguments, None),
        Some([]) => Arguments::Parsed(named.clone()),
        Some([Value::Object(only)]) if named.is_empty() => Arguments::Parsed(only.clone()),
        Some(_) => Arguments::Unknown,
    };
    (inner, None)
}

fn result(attributes: &Attributes) -> Option<Value> {
    if let Some(stated) = attributes.find(|keys| keys.result) {
        let quoted = stated.as_str().filter(|text| text.starts_with('"'));
        let text = quoted.and_then(|text| serde_json::from_str(text).ok());
        return logged::result(text.unwrap_or_else(|| stated.clone()));
    }
    let mut message = message(attributes, OUTPUT)?;
    let Some(content) = message.get_mut("content").map(Value::take) else { return Some(message) };
    Some(logged::only_text(&content).map_or(content, Value::String))
}

/// The status, the result and the call's id, which a framework may have put into a message.
fn outcome(mut result: Value) -> (ToolStatus, Option<Value>, Option<String>) {
    let is_pair = result.as_object().is_some_and(|fields| fields.len() == 2);
    if is_pair && result["kwargs"].is_object() && result.get("output").is_some() {
        result = result["output"].take();
    }
    if result.is_object()
        && let Ok(turn) = read_message(&result)
        && let [Part::Result(answer)] = &turn.parts[..]
        && !answer.id.is_empty()
    {
        let CallResult { id, status, content, .. } = CallResult::read(answer);
        return (status, content, Some(id));
    }
    (ToolStatus::Ok, logged::content(&result), None)
}

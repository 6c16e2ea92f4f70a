//! smolagents takes a call from the model's text too, and sends its result as the user's words.

use evalkit_providers::{Request, Response, Stop, ToolCall, long_integer};

const ANSWER_TOOL: &str = "final_answer";

const OBSERVATION: &str = "Observation:\n";

/// An error stands between these two, and the call that failed is left out of the history.
const ERROR: &str = "Error:\n";
const AFTER_AN_ERROR: &str = "\nNow let's retry: take care not to repeat previous";

/// Makes a proper call of one that the model wrote as JSON in its text, where the agent would run
/// that. It could otherwise be neither scored nor kept from a real tool.
pub(super) fn lift_written_call(request: &Request, response: &mut Response) {
    let would_run_it = request.tools.iter().any(|tool| tool.name() == ANSWER_TOOL);
    if !would_run_it || !response.tool_calls.is_empty() {
        return;
    }
    let text = &response.text;
    let json = text.find('{').zip(text.rfind('}')).and_then(|(start, end)| text.get(start..=end));
    // smolagents accepts raw line breaks and tabs inside strings, which strict JSON does not.
    let Some(Ok(written)) = json.map(|json| long_integer::parse(&json.replace(['\n', '\t'], " ")))
    else {
        return;
    };
    let Some(name) = written["name"].as_str() else { return };
    let arguments = match &written["arguments"] {
        answer if name == ANSWER_TOOL && !answer.is_object() => {
            serde_json::json!({"answer": answer})
        }
        serde_json::Value::Null => serde_json::json!({}),
        arguments => arguments.clone(),
    };
    let id = format!("call_written_{}", request.messages.len());
    response.tool_calls.push(ToolCall::new(name, arguments).with_id(id));
    response.native = None;
    if response.stop == Stop::End {
        response.stop = Stop::ToolCalls;
    }
}

/// The results in `text`, without their heading.
pub(super) fn observation_in(text: &str) -> &str {
    text.strip_prefix(OBSERVATION).unwrap_or(text)
}

/// The last error that was added to `text`, if that is how it ends.
pub(super) fn error_in(text: &str) -> Option<&str> {
    let (before, rest) = text.rsplit_once(AFTER_AN_ERROR)?;
    let latest = before.rsplit(AFTER_AN_ERROR).next()?;
    let error = &latest[latest.find(ERROR)?..];
    (rest.trim_end().lines().count() == 1).then_some(error)
}

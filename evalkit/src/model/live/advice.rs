//! What to do about a request that a server refused for one of its tools or settings.

use evalkit_providers::{ErrorKind, ProviderError, Request, ToolChoice, ToolSpec};

use crate::model::config::FILE_NAME;
use crate::support::Problem;
use crate::support::front_end::FrontEnd;

/// Adds a hint if the refusal names something that was sent.
pub(super) fn with_advice(error: ProviderError, sent: &Request) -> ProviderError {
    let message = error.to_string();
    match hint(&message, sent).filter(|_| error.kind() == ErrorKind::Rejected) {
        Some(hint) => error.with_message(Problem::new(message).hint(hint).to_string()),
        None => error,
    }
}

fn hint(message: &str, request: &Request) -> Option<String> {
    let sent = &request.settings;
    let says = |words: &[&str]| {
        let mut own = message.split(|c: char| !c.is_alphanumeric() && c != '_');
        own.any(|own| words.iter().any(|word| word.eq_ignore_ascii_case(own)))
    };
    let unions = ["oneOf", "anyOf", "allOf"];
    let at_root =
        |tool: &&ToolSpec| unions.iter().any(|keyword| tool.parameters().get(keyword).is_some());
    if let Some(tool) = request.tools.iter().find(at_root).filter(|_| says(&unions)) {
        return Some(format!(
            "the schema of `{}` has `oneOf`, `anyOf` or `allOf` at its root; move that into a \
             property, or make a tool of each choice",
            tool.name()
        ));
    }
    let is_forced = matches!(sent.tool_choice, Some(ToolChoice::Required | ToolChoice::Tool(_)));
    if is_forced && says(&["tool_choice"]) {
        return Some(
            "this model refuses a forced `tool_choice`; leave it out, and ask in the prompt".into(),
        );
    }
    if says(&["context"]) && says(&["exceeds", "exceeded", "longer"]) {
        return Some(
            "the history does not fit the model's context; for Ollama, give the provider a larger \
             `extra_body = { options = { num_ctx = 32768 } }`"
                .into(),
        );
    }
    let settings: [(_, _, &[_]); 6] = [
        ("temperature", sent.temperature.is_some(), &["temperature"]),
        ("top_p", sent.top_p.is_some(), &["top_p", "topP"]),
        ("seed", sent.seed.is_some(), &["seed"]),
        ("stop", !sent.stop.is_empty(), &["stop", "stop_sequences"]),
        ("parallel_tool_calls", sent.parallel_tool_calls.is_some(), &["parallel_tool_calls"]),
        (
            "reasoning_effort",
            sent.reasoning_effort.is_some(),
            &["reasoning_effort", "effort", "thinking"],
        ),
    ];
    if let Some((name, ..)) = settings.iter().find(|(_, is_set, words)| *is_set && says(words)) {
        let source = match (&request.wire, FrontEnd::current()) {
            (Some(_), _) => "the agent's requests".to_owned(),
            (None, FrontEnd::Command) => format!("`[settings]` in {FILE_NAME}, and of `--set`"),
            (None, FrontEnd::Rust) => format!("`[settings]` in {FILE_NAME}, and of the evaluation"),
        };
        return Some(format!("many models refuse `{name}`; leave it out of {source}"));
    }
    (sent.max_tokens.is_some() && says(&["max_completion_tokens"])).then(|| {
        "if the server knows only the older name, give its provider \
         `max_tokens_field = \"max_tokens\"`"
            .to_owned()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_gets_a_hint_only_about_a_setting_that_was_sent() {
        let mut sent = Request::default();
        (sent.settings.temperature, sent.settings.max_tokens) = (Some(0.0), Some(64));
        sent.settings.tool_choice = Some(ToolChoice::Required);
        sent.settings.reasoning_effort = Some("none".into());
        let schemas = [("plain", serde_json::json!({})), ("pay", serde_json::json!({"oneOf": []}))];
        sent.tools = schemas.map(|(name, schema)| ToolSpec::new(name, "", schema)).into();
        let advised =
            |kind, message| with_advice(ProviderError::new(kind, message), &sent).to_string();
        for (message, hint) in [
            ("`temperature` is not supported.", "hint: many models refuse `temperature`"),
            ("input_schema does not support oneOf, allOf, or anyOf", "the schema of `pay`"),
            (
                "Thinking may not be enabled when tool_choice forces tool use.",
                "forced `tool_choice`",
            ),
            ("\"thinking.type.disabled\" is not supported", "refuse `reasoning_effort`"),
            ("the input length exceeds the context length", "num_ctx"),
            ("Extra input: max_completion_tokens", "`max_tokens_field = \"max_tokens\"`"),
        ] {
            assert!(advised(ErrorKind::Rejected, message).contains(hint), "{message}");
            assert_eq!(advised(ErrorKind::Transient, message), message);
        }
        for message in ["`top_p` is not supported.", "Bad schema for `get_temperature`."] {
            assert_eq!(advised(ErrorKind::Rejected, message), message);
        }
    }
}

//! What to do about a request that a server refused for one of its settings.

use evalkit_providers::{ErrorKind, ProviderError, Settings};

use crate::model::config::FILE_NAME;
use crate::support::Problem;

/// Adds a hint if the refusal names a setting that was sent.
pub(super) fn with_advice(error: ProviderError, sent: &Settings) -> ProviderError {
    let message = error.to_string();
    match hint(&message, sent).filter(|_| error.kind() == ErrorKind::Rejected) {
        Some(hint) => error.with_message(Problem::new(message).hint(hint).to_string()),
        None => error,
    }
}

fn hint(message: &str, sent: &Settings) -> Option<String> {
    let says = |words: &[&str]| {
        let mut own = message.split(|c: char| !c.is_alphanumeric() && c != '_');
        own.any(|own| words.iter().any(|word| word.eq_ignore_ascii_case(own)))
    };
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
        return Some(format!(
            "many models refuse `{name}`; leave it out of `[settings]` in {FILE_NAME}, and of the \
             evaluation"
        ));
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
        let mut sent = Settings::default();
        (sent.temperature, sent.max_tokens) = (Some(0.0), Some(64));
        let advised =
            |kind, message| with_advice(ProviderError::new(kind, message), &sent).to_string();
        for (message, hint) in [
            ("`temperature` is not supported.", "hint: many models refuse `temperature`"),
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

//! A parser's complaint, as a message that says where, what and what next.

use super::{ConfigError, FILE_NAME};
use crate::support::text::{closest, excerpt};

/// The file's text. No message quotes a line of it, since a line may hold a key.
#[derive(Clone, Copy)]
pub(super) struct Source<'a>(pub(super) &'a str);

impl Source<'_> {
    pub(super) fn error(self, offset: usize, what: &str, hint: Option<&str>) -> ConfigError {
        let line = 1 + self.0.bytes().take(offset).filter(|byte| *byte == b'\n').count();
        let what = excerpt(&what.replace(char::is_control, " "), 300);
        let hint = hint.map(|hint| format!("\n  hint: {hint}")).unwrap_or_default();
        ConfigError(format!("{FILE_NAME}:{line}: {what}{hint}"))
    }

    pub(super) fn explain(self, error: &toml::de::Error) -> ConfigError {
        let offset = error.span().map_or(0, |span| span.start);
        let message = error.message();
        for (start, noun) in [("unknown field `", "key"), ("unknown variant `", "value")] {
            if let Some((word, known)) =
                message.strip_prefix(start).and_then(|rest| rest.rsplit_once("`, expected "))
            {
                let known: Vec<_> = known.split('`').skip(1).step_by(2).collect();
                let hint = advice(word, &known);
                return self.error(offset, &format!("unknown {noun} `{word}`"), Some(&hint));
            }
        }
        let message = message.replace("missing field", "missing key");
        self.error(offset, &message.replace("i64", "a whole number"), self.lookalike(offset))
    }

    /// Text that was pasted from a web page can look right and not be.
    fn lookalike(self, offset: usize) -> Option<&'static str> {
        let start = self.0.get(..offset)?.rfind('\n').map_or(0, |end| end + 1);
        self.0[start..].lines().next()?.chars().find_map(|c| match c {
            '“' | '”' | '‘' | '’' => {
                Some("this line holds a curly quote; type a straight one")
            }
            '\u{a0}' | '\u{202f}' | '\u{200b}' => {
                Some("this line holds a no-break or zero-width space; type a plain one")
            }
            _ => None,
        })
    }
}

fn advice(word: &str, known: &[&str]) -> String {
    let other_name = match word {
        "system" | "system_prompt" | "system_prompt_file" => "system_file",
        "sampling" | "defaults" => "settings",
        "url" | "endpoint" | "api_base" | "host" => "base_url",
        "key_env" | "key_var" | "env_key" => "api_key_env",
        "body" => "extra_body",
        "rpm" => "requests_per_minute",
        "judge" => "judge_model",
        "openai" => "openai-chat",
        _ => word,
    };
    match word {
        _ if known.contains(&other_name) => format!("did you mean `{other_name}`?"),
        "api_key" | "key" | "token" => {
            "keep keys out of this file: name a variable with `api_key_env` under `[providers.NAME]`"
                .to_owned()
        }
        "model" | "models" => "name the model with `--model` or EVALKIT_MODEL".to_owned(),
        "temperature" | "top_p" | "max_tokens" | "seed" | "stop" | "reasoning_effort"
        | "parallel_tool_calls" => "it belongs under `[settings]`".to_owned(),
        "version" | "system_file" | "repeats" | "concurrency" | "timeout" | "retries"
        | "judge_model" | "user_model" => "it belongs at the top, above the first table".to_owned(),
        _ => match closest(word, known.iter().copied()) {
            Some(meant) => format!("did you mean `{meant}`?"),
            None => format!("expected one of `{}`", known.join("`, `")),
        },
    }
}

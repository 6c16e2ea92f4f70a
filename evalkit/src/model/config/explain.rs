//! Mistakes in the file, as messages that say where, what and what next.

use std::ops::Range;

use serde::de::DeserializeOwned;
use serde::de::value::StrDeserializer;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::support::text::{closest, excerpt};
use crate::support::{Cause, Problem, declared_fields};

/// The file's text. No message quotes a line of it, since a line may hold a key.
#[derive(Clone, Copy)]
pub(super) struct ConfigText<'a>(pub(super) &'a str);

impl ConfigText<'_> {
    pub(super) fn line(self, span: Range<usize>) -> u64 {
        1 + self.0.bytes().take(span.start).filter(|byte| *byte == b'\n').count() as u64
    }

    pub(super) fn explain(self, error: &toml::de::Error) -> Problem {
        let span = error.span().unwrap_or_default();
        let message = in_plain_words(&error.message().replace(char::is_control, " "));
        let problem = Problem::new(excerpt(&message, 300));
        let lacks_quotes = message.starts_with("unexpected key or value");
        let hint = self.lookalike(span.start).or(lacks_quotes.then_some("put text in quotes"));
        hint.into_iter().fold(problem, Problem::hint).at(self.line(span))
    }

    /// Refuses a key of `table` that is no field of `T`.
    pub(super) fn check_keys<T: DeserializeOwned>(self, table: &DeTable) -> Result<(), Problem> {
        let known = declared_fields::<T>().unwrap_or_default();
        let unknown = table.keys().find(|key| !known.contains(&key.get_ref().as_ref()));
        unknown.map_or(Ok(()), |key| Err(self.unknown("key", key.get_ref(), key.span(), known)))
    }

    /// Refuses text that is no variant of `T`.
    pub(super) fn check_variant<T: DeserializeOwned>(
        self,
        value: Option<&Spanned<DeValue>>,
    ) -> Result<(), Problem> {
        let Some((word, value)) = value.and_then(|value| Some((value.get_ref().as_str()?, value)))
        else {
            return Ok(());
        };
        match T::deserialize(StrDeserializer::<Problem>::new(word)).map_err(|why| why.cause()) {
            Err(Some(Cause::NotAmong(known))) => {
                Err(self.unknown("value", word, value.span(), known))
            }
            _ => Ok(()),
        }
    }

    fn unknown(self, noun: &str, word: &str, span: Range<usize>, known: &[&str]) -> Problem {
        let what = format!("unknown {noun} `{}`", excerpt(word, 100).escape_debug());
        Problem::new(what).hint(advice(word, known)).at(self.line(span))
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

/// Serde refuses a value of the wrong type in the words of its own data model.
fn in_plain_words(message: &str) -> String {
    let sides =
        message.strip_prefix("invalid type: ").and_then(|rest| rest.rsplit_once(", expected "));
    let Some((found, wanted)) = sides else { return message.to_owned() };
    let plain = |kind| match kind {
        "sequence" | "a sequence" => "a list in square brackets",
        "map" | "a map" => "a table",
        "a boolean" => "true or false",
        "a string" | "path string" => "a text in quotes",
        other => other,
    };
    format!("expected {}, found {}", plain(wanted), plain(found))
}

fn advice(word: &str, known: &[&str]) -> String {
    let other_name = match word {
        "system_file" | "system_prompt" if known.contains(&"system") => "system",
        "system" | "system_prompt" | "system_prompt_file" => "system_file",
        "base_url" | "endpoint" if known.contains(&"url") => "url",
        "cases" | "data" | "file" => "dataset",
        "cmd" | "args" | "run" => "command",
        "workers" | "replicas" | "instances" => "copies",
        "after_each" => "check",
        "service" => "agent",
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
        "command" | "url" | "body" | "reply" | "copies" | "linger" | "start_timeout" => {
            "it belongs under `[agent]`".to_owned()
        }
        "dataset" | "gate" | "slices" | "before_each" | "check" | "mcp" | "withhold_calls" => {
            "it belongs under `[suites.NAME]`".to_owned()
        }
        "model" | "models" => "name the model with `--model` or EVALKIT_MODEL".to_owned(),
        "temperature" | "top_p" | "max_tokens" | "seed" | "stop" | "reasoning_effort"
        | "parallel_tool_calls" => "it belongs under `[settings]`".to_owned(),
        "version" | "inherit" | "system_file" | "repeats" | "concurrency" | "timeout" | "retries"
        | "judge_model" | "user_model" | "mask" | "answer_tools" | "allow_unanswered"
        | "tool_error" | "safe_tools" | "unchecked" => "it belongs at the top, above the first table".to_owned(),
        _ => match closest(word, known.iter().copied()) {
            Some(meant) => format!("did you mean `{meant}`?"),
            None => format!("expected one of `{}`", known.join("`, `")),
        },
    }
}

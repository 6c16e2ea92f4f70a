//! Error replies, in every server's dialect.

use std::time::{Duration, SystemTime};

use serde_json::Value;

use super::reply::{Decoded, Draft};
use super::values::{items, str_of};
use super::{Exchange, HttpReply};
use crate::json::has_more_values;
use crate::{ErrorKind, ProviderError, Stop};

/// The most values in a reply, those of its calls' arguments included.
pub(super) const REPLY_VALUES: usize = 100_000;

/// How servers say that a request does not fit the model's context, in lower case.
const OVERFLOW_WORDS: [&str; 15] = [
    // OpenAI, and the servers that imitate it.
    "maximum context length",
    "exceeds the context window",
    "input tokens exceed the configured limit",
    "reduce the length of the messages",
    "longer than the model's context length",
    "longer than the maximum model length",
    "maximum prompt length",
    // Anthropic and Bedrock.
    "prompt is too long",
    "exceed context limit",
    "input is too long",
    // Gemini.
    "exceeds the maximum number of tokens allowed",
    // Ollama and llama.cpp.
    "exceeds the context length",
    "exceeded max context length",
    "exceeds the available context size",
    // A LiteLLM gateway.
    "contextwindowexceedederror",
];

/// Refuses a reply that is not one JSON document of a size that can be held. Asking again would
/// cost as much, and bring the same.
pub(super) fn refuse_form(
    reply: &HttpReply,
    text: &str,
    most_values: usize,
) -> Result<(), ProviderError> {
    let is_success = (200..300).contains(&reply.status);
    let text = text.trim_start();
    let is_events = ["data:", "event:", ":"].iter().any(|start| text.starts_with(start));
    let is_lines = text.split_once('\n').is_some_and(|(first, rest)| {
        first.starts_with('{') && first.trim_end().ends_with('}') && rest.starts_with('{')
    });
    // The second of gzip's two marks is no UTF-8.
    let is_gzip = text.starts_with("\u{1f}\u{fffd}");
    let encoding = reply.header("content-encoding").filter(|_| !text.starts_with(['{', '[']));
    let encoding = encoding.filter(|name| *name != "identity").or(is_gzip.then_some("gzip"));
    let (kind, message) = match encoding {
        Some(encoding) if is_success => (
            ErrorKind::Incompatible,
            format!("the server compresses its reply with {encoding}, though it was asked not to"),
        ),
        _ if is_success && (is_events || is_lines) => (
            ErrorKind::Incompatible,
            "the server streams its reply, though it was not asked to".to_owned(),
        ),
        _ if has_more_values(text, most_values) => (
            ErrorKind::Rejected,
            format!("the reply is over the limit of {most_values} JSON values"),
        ),
        _ => return Ok(()),
    };
    Err(ProviderError::new(kind, message))
}

/// A reply that is an error, whatever its HTTP status says.
pub(super) struct Failure<'a> {
    reply: &'a HttpReply<'a>,
    /// An object or a string; null when the body is not JSON.
    error: &'a Value,
}

impl<'a> Failure<'a> {
    pub(super) fn find(reply: &'a HttpReply<'a>, body: &'a Value) -> Option<Self> {
        let is_given = |error: &&Value| match error {
            Value::Object(fields) => fields.values().any(|value| !value.is_null() && value != ""),
            Value::String(text) => !text.is_empty(),
            _ => false,
        };
        let error = [&body["error"], &body["choices"][0]["error"]].into_iter().find(is_given);
        let is_success = (200..300).contains(&reply.status);
        let is_failure = !is_success || !body.is_object() || body["object"] == "error";
        error.or(is_failure.then_some(body)).map(|error| Self { reply, error })
    }

    /// Some errors are really the model's answer, and retrying them would hide its mistake.
    pub(super) fn outcome(&self, exchange: &Exchange) -> Result<Decoded, ProviderError> {
        let mut draft = Draft::new(exchange);
        let message = self.message();
        if self.is_coded("content_filter") {
            draft.ending = Stop::Filtered;
        } else if self.is_coded("tool_use_failed") {
            let generation = str_of(&self.error["failed_generation"]);
            draft.add_rejected_call(if generation.is_empty() { message } else { generation });
        } else if message.starts_with("error parsing tool call")
            || self.is_another_parser_s(message)
        {
            draft.add_rejected_call(message);
        } else {
            return Err(self.error());
        }
        Ok(draft.finish(None))
    }

    pub(super) fn error(&self) -> ProviderError {
        let error = ProviderError::new(self.kind(), self.description());
        let error = error.with_status(self.status().unwrap_or(self.reply.status));
        let error = self.code().into_iter().fold(error, ProviderError::with_code);
        self.wait().into_iter().fold(error, ProviderError::with_retry_after)
    }

    /// The most precise word for the error. Its `type` only repeats the status, as a number does.
    fn code(&self) -> Option<&str> {
        if self.is_overflow() {
            return Some(ProviderError::CONTEXT_OVERFLOW);
        }
        let is_a_word =
            |code: &&str| (1..100).contains(&code.len()) && code.parse::<u16>().is_err();
        self.codes().filter(is_a_word).find(|code| self.error["type"] != *code)
    }

    fn is_overflow(&self) -> bool {
        // OpenRouter has the words of the provider behind it in a field of their own.
        let texts = [self.message(), str_of(&self.error["metadata"]["raw"])].map(str::to_lowercase);
        let is_said = |words: &&str| texts.iter().any(|text| text.contains(words));
        let codes = [ProviderError::CONTEXT_OVERFLOW, "exceed_context_size_error"];
        // A limit on tokens per minute may use the same words, and so may an unreadable answer.
        let is_a_refusal = match self.status() {
            Some(status) => matches!(status, 400 | 413 | 422 | 500),
            None => !self.is_unreadable(),
        };
        is_a_refusal
            && (codes.iter().any(|code| self.is_coded(code)) || OVERFLOW_WORDS.iter().any(is_said))
    }

    fn message(&self) -> &str {
        let places = [self.error, &self.error["message"], &self.error["detail"]];
        places.into_iter().map(str_of).find(|text| !text.is_empty()).unwrap_or(self.reply.body)
    }

    fn description(&self) -> String {
        let (status, message) = (self.reply.status, self.message().trim());
        match status {
            300..400 => {
                let place = self.reply.header("location").unwrap_or("another address");
                let place = place.split('?').next().unwrap_or_default();
                format!(
                    "HTTP {status}: the server redirects to {place}, and no redirect is followed"
                )
            }
            _ if message.is_empty() => format!("HTTP {status} with an empty body"),
            200..300 if self.is_unreadable() => {
                format!("the reply is not JSON that holds an answer: {message}")
            }
            200..300 => format!("the server reported an error: {message}"),
            _ => format!("HTTP {status}: {message}"),
        }
    }

    /// Each word by which the server classes the error.
    fn codes(&self) -> impl Iterator<Item = &str> {
        let error = self.error;
        let reasons = items(&error["details"]).iter().map(|detail| &detail["reason"]);
        let codes = [&error["code"], &error["type"], &error["details"]["error_code"]];
        codes.into_iter().chain(reasons).filter_map(Value::as_str)
    }

    /// A blank body is a reply that broke off before it began.
    fn is_unreadable(&self) -> bool {
        !self.error.is_object() && !self.error.is_string() && !self.reply.body.trim().is_empty()
    }

    /// Ollama has a parser of calls for each family of models, each with words of its own. It gives
    /// an error as bare text, and a request that it cannot parse gets a 400.
    fn is_another_parser_s(&self, message: &str) -> bool {
        let text = self.error.is_string() || self.error["type"] == "api_error";
        let says =
            ["failed to parse JSON", "failed to parse XML"].map(|start| message.starts_with(start));
        self.reply.status == 500 && text && says.contains(&true)
    }

    fn is_coded(&self, code: &str) -> bool {
        self.codes().any(|own| own == code)
    }

    /// Inside a success, a numeric `code` stands in for the status.
    fn status(&self) -> Option<u16> {
        if !(200..300).contains(&self.reply.status) {
            return Some(self.reply.status);
        }
        let code = &self.error["code"];
        let code = code.as_u64().or_else(|| code.as_str()?.parse().ok())?;
        u16::try_from(code).ok().filter(|code| (400..600).contains(code))
    }

    fn kind(&self) -> ErrorKind {
        let message = self.message();
        let says = |words: &[&str]| words.iter().any(|word| message.contains(word));
        let coded = |codes: &[&str]| codes.iter().any(|code| self.is_coded(code));
        if self.is_out_of_credit() {
            return ErrorKind::OutOfCredit;
        }
        if self.is_overflow() || message.starts_with("Failed to parse tool call arguments") {
            return ErrorKind::Rejected;
        }
        let kind = match self.status() {
            _ if coded(&["invalid_api_key", "API_KEY_INVALID"]) => ErrorKind::Unauthorized,
            _ if coded(&["model_not_found", "model_decommissioned"]) => ErrorKind::UnknownModel,
            Some(300..400) => ErrorKind::Redirected,
            Some(400) if says(&["API key not valid"]) => ErrorKind::Unauthorized,
            Some(400) if says(&["not a valid model", "Invalid model"]) => ErrorKind::UnknownModel,
            // These two are about one prompt, and must not stop the others.
            Some(403) if says(&["moderation", "flagged"]) => ErrorKind::Rejected,
            Some(404) if says(&["Item with id"]) => ErrorKind::Rejected,
            Some(401 | 403 | 407) => ErrorKind::Unauthorized,
            Some(404) => ErrorKind::UnknownModel,
            Some(429) => ErrorKind::RateLimited,
            Some(408 | 409 | 500..) => ErrorKind::Transient,
            Some(_) => ErrorKind::Rejected,
            None if coded(&["rate_limit_exceeded", "rate_limit_error", "slow_down"]) => {
                ErrorKind::RateLimited
            }
            None if coded(&["server_error", "api_error", "overloaded_error"]) => {
                ErrorKind::Transient
            }
            // A success that cannot be read was paid for, and the next would be too.
            None if self.is_unreadable() => ErrorKind::Rejected,
            None if self.codes().next().is_none() => ErrorKind::Transient,
            None => ErrorKind::Rejected,
        };
        let is_retryable = matches!(kind, ErrorKind::RateLimited | ErrorKind::Transient);
        match self.reply.header("x-should-retry") {
            Some("true") if !is_retryable => ErrorKind::Transient,
            Some("false") if is_retryable => ErrorKind::Rejected,
            _ => kind,
        }
    }

    fn is_out_of_credit(&self) -> bool {
        let ends = [
            "insufficient_quota",
            "credit_balance_exhausted",
            "spend_limit_exceeded",
            "usage_limit_exceeded",
            "spend_limit_reached",
            "billing_error",
        ];
        let details = items(&self.error["details"]).iter();
        let mut quotas = details.flat_map(|detail| items(&detail["violations"]));
        self.status() == Some(402)
            || self.codes().any(|code| ends.iter().any(|end| code.ends_with(end)))
            || quotas.any(|quota| str_of(&quota["quotaId"]).contains("PerDay"))
            || self.message().contains("credit balance is too low")
    }

    /// How long the server asks us to wait.
    fn wait(&self) -> Option<Duration> {
        let seconds = |text: &str| Duration::try_from_secs_f64(text.parse().ok()?).ok();
        let until = |date: &str| {
            let date = httpdate::parse_http_date(date).ok()?;
            Some(date.duration_since(SystemTime::now()).unwrap_or_default())
        };
        let in_body = |detail: &Value| seconds(detail["retryDelay"].as_str()?.strip_suffix('s')?);
        let header = |name| self.reply.header(name);
        header("retry-after-ms")
            .and_then(|milliseconds| Some(seconds(milliseconds)? / 1000))
            .or_else(|| {
                header("retry-after").and_then(|text| seconds(text).or_else(|| until(text)))
            })
            .or_else(|| items(&self.error["details"]).iter().find_map(in_body))
    }
}

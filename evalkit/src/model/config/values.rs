//! Values that check themselves as they are read, so that a mistake is reported at its own line.

use std::time::Duration;

use evalkit_providers::{Endpoint, Protocol, Usage};
use indexmap::IndexMap;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::support::Problem;
use crate::support::time::parse_stored_duration;

/// The two parts of `PROVIDER:NAME`. The name may hold colons of its own, as Ollama's tags do.
pub(crate) fn split_model_name(name: &str) -> Result<(&str, &str), Problem> {
    let is_plain = !name.contains(|c: char| c.is_whitespace() || c.is_control());
    name.split_once(':')
        .filter(|(provider, model)| is_plain && is_provider_name(provider) && !model.is_empty())
        .ok_or_else(|| {
            let name = name.escape_debug();
            format!("`{name}` is not of the form PROVIDER:NAME, such as `ollama:llama3.2`").into()
        })
}

fn is_provider_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c))
}

/// Declares a value that is read as `$raw` and then passed through `$check`.
macro_rules! checked {
    ($(#[$meta:meta])* $name:ident($inner:ty) from $raw:ty, $check:expr) => {
        $(#[$meta])*
        #[derive(Clone)]
        pub(crate) struct $name(pub(crate) $inner);

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let check: fn($raw) -> Result<$inner, Problem> = $check;
                check(<$raw>::deserialize(deserializer)?).map(Self).map_err(D::Error::custom)
            }
        }
    };
}

checked!(
    #[derive(Copy)]
    Count(u32) from Value,
    |value| {
        let count = value.as_u64().and_then(|count| u32::try_from(count).ok());
        count.filter(|count| *count > 0).ok_or(format!("expected a whole number from 1, found {value}").into())
    }
);
checked!(
    #[derive(Copy)]
    NonNegative(f64) from Value,
    |value| value.as_f64().filter(|number| *number >= 0.0).ok_or("expected a number from 0".into())
);
checked!(Share(f64) from Value, |value| {
    let share = value.as_f64().filter(|number| (0.0..=1.0).contains(number));
    share.ok_or("expected a number from 0 to 1".into())
});
checked!(
    #[derive(Copy)]
    TimeSpan(Duration) from Value,
    |value| {
        let text = value.as_str().ok_or("expected a duration in quotes, such as \"30s\"")?;
        parse_stored_duration(text)
    }
);
checked!(
    #[derive(PartialEq, Eq, Hash)]
    ModelName(String) from String,
    |name| split_model_name(&name).map(|_| name.clone())
);
checked!(
    #[derive(PartialEq, Eq, Hash)]
    ProviderName(String) from String,
    |name| {
        let rule = "a provider's name may hold letters, digits, `-`, `_` and `.`";
        is_provider_name(&name).then_some(name).ok_or(rule.into())
    }
);
checked!(BaseUrl(String) from String, |url| {
    Endpoint::new(Protocol::OpenAiChat, &url).map(|_| url).map_err(Problem::new)
});
checked!(VariableName(String) from String, |name| {
    // People paste the key itself here, so the text is not repeated. Keys are long and of mixed case.
    let is_like_a_key = name.len() >= 24
        && name.contains(|c: char| c.is_ascii_lowercase())
        && name.contains(|c: char| c.is_ascii_digit());
    let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let rule = "expected the name of an environment variable, such as \"GROQ_API_KEY\", not its value";
    (is_name && !is_like_a_key).then_some(name).ok_or(rule.into())
});

/// A table of headers. The usual message about a wrong type would repeat a key.
pub(super) fn headers<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<IndexMap<String, T>, D::Error> {
    let table = Value::deserialize(deserializer)?;
    if !table.as_object().is_some_and(|table| table.values().all(Value::is_string)) {
        return Err(D::Error::custom(
            "expected a table of strings, such as `{ x-route = \"eu\" }`",
        ));
    }
    IndexMap::deserialize(table).map_err(D::Error::custom)
}

/// US dollars for a million tokens.
#[derive(Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `input` and `output`")]
pub(crate) struct Price {
    input: NonNegative,
    output: NonNegative,
    cached_input: Option<NonNegative>,
    cache_write: Option<NonNegative>,
}

impl Price {
    /// The cost in US dollars. It is `None` if a paid model's server reported no tokens, because the
    /// cost is then unknown and not zero.
    pub(crate) fn cost(&self, usage: &Usage) -> Option<f64> {
        let is_free = self.input.0 == 0.0 && self.output.0 == 0.0;
        if usage.input_tokens == 0 && usage.output_tokens == 0 && !is_free {
            return None;
        }
        let uncached = usage.input_tokens.saturating_sub(usage.cached_tokens);
        let parts = [
            (uncached.saturating_sub(usage.cache_write_tokens), self.input),
            (usage.cached_tokens, self.cached_input.unwrap_or(self.input)),
            (usage.cache_write_tokens, self.cache_write.unwrap_or(self.input)),
            (usage.output_tokens, self.output),
        ];
        Some(parts.iter().map(|(tokens, price)| *tokens as f64 * price.0).sum::<f64>() / 1e6)
    }
}

impl std::str::FromStr for Count {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let count = text.trim().parse().ok().filter(|count| *count > 0);
        count.map(Self).ok_or("expected a whole number from 1".into())
    }
}

impl std::str::FromStr for TimeSpan {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        crate::support::time::parse_duration(text).map(Self)
    }
}

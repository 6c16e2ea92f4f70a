//! `evalkit.toml`: providers, prices, sampling and a run's defaults. The file is optional.

mod explain;
#[cfg(test)]
mod tests;
mod values;

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::time::Duration;

use evalkit_providers::{MaxTokensField, Protocol, Settings};
use serde::Deserialize;
use serde_json::{Map, Value};
use toml::Spanned;

use self::explain::Source;
use self::values::{
    BaseUrl, Count, ModelName, NonNegative, ProviderName, Share, TimeSpan, VariableName,
};
pub(crate) use self::values::{Price, parse_duration, split_model_name};
use crate::support::text_file;

pub(crate) const FILE_NAME: &str = "evalkit.toml";
const VERSION: i64 = 1;

/// The providers that need no entry in the file.
pub(crate) const BUILT_IN_PROVIDERS: [&str; 6] =
    ["anthropic", "gemini", "ollama", "openai", "openai-chat", "openai-responses"];

/// What `evalkit.toml` says.
#[derive(Clone, Default)]
pub(crate) struct Config {
    pub(crate) settings: Settings,
    /// The text of `system_file`.
    pub(crate) system: Option<String>,
    pub(crate) repeats: Option<u32>,
    pub(crate) concurrency: Option<usize>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) retries: Option<u32>,
    pub(crate) judge_model: Option<String>,
    pub(crate) user_model: Option<String>,
    pub(crate) providers: BTreeMap<String, ProviderConfig>,
    /// By `PROVIDER:NAME`, or by `PROVIDER:*` for all of a provider's models.
    pub(crate) prices: BTreeMap<String, Price>,
}

/// A mistake in the configuration: `file:line: what`, and often a hint on the next line.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct ConfigError(String);

/// One `[providers.NAME]`. It has no `Debug` form, since a header may hold a key.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table such as `[providers.NAME]`")]
pub(crate) struct ProviderConfig {
    pub(crate) protocol: Option<Protocol>,
    pub(crate) base_url: Option<BaseUrl>,
    pub(crate) api_key_env: Option<VariableName>,
    #[serde(deserialize_with = "values::headers")]
    pub(crate) headers: BTreeMap<String, String>,
    #[serde(deserialize_with = "values::headers")]
    pub(crate) headers_env: BTreeMap<String, VariableName>,
    pub(crate) extra_body: Map<String, Value>,
    /// Each is `PROVIDER:NAME`, or a provider alone that is asked for the same model.
    pub(crate) fallbacks: Vec<String>,
    pub(crate) requests_per_minute: Option<Count>,
    pub(crate) concurrency: Option<Count>,
    pub(crate) max_tokens_field: Option<MaxTokensField>,
    pub(crate) prompt_caching: Option<bool>,
    pub(crate) reports_cost: Option<bool>,
    pub(crate) max_reply_bytes: Option<Count>,
    pub(crate) connect_timeout: Option<TimeSpan>,
    pub(crate) request_timeout: Option<TimeSpan>,
}

impl ProviderConfig {
    /// Whether `name` is built in and keeps to its own vendor's protocols.
    pub(crate) fn is_the_vendors(&self, name: &str) -> bool {
        let vendor = name.split('-').next().unwrap_or(name);
        BUILT_IN_PROVIDERS.contains(&name)
            && self.protocol.is_none_or(|protocol| protocol.as_str().starts_with(vendor))
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    #[serde(rename = "version")]
    _version: Option<i64>,
    system_file: Option<Spanned<String>>,
    repeats: Option<Count>,
    concurrency: Option<Count>,
    timeout: Option<TimeSpan>,
    retries: Option<u32>,
    judge_model: Option<ModelName>,
    user_model: Option<ModelName>,
    settings: Sampling,
    providers: BTreeMap<Spanned<ProviderName>, ProviderConfig>,
    prices: BTreeMap<ModelName, Price>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "the table `[settings]`")]
struct Sampling {
    temperature: Option<NonNegative>,
    top_p: Option<Share>,
    max_tokens: Option<Count>,
    seed: Option<u64>,
    stop: Vec<String>,
    reasoning_effort: Option<String>,
    parallel_tool_calls: Option<bool>,
}

impl From<Sampling> for Settings {
    fn from(sampling: Sampling) -> Self {
        let mut settings = Self::default();
        settings.temperature = sampling.temperature.map(|number| number.0);
        settings.top_p = sampling.top_p.map(|number| number.0);
        settings.max_tokens = sampling.max_tokens.map(|count| count.0);
        settings.seed = sampling.seed;
        settings.stop = sampling.stop;
        settings.reasoning_effort = sampling.reasoning_effort;
        settings.parallel_tool_calls = sampling.parallel_tool_calls;
        settings
    }
}

impl Config {
    /// Reads the `evalkit.toml` of the package at `root`; without one, nothing is set.
    pub(crate) fn load(root: &Path) -> Result<Self, ConfigError> {
        match text_file::read_to_string(&root.join(FILE_NAME)) {
            Ok(text) => Self::parse(&text, root),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Self::default()),
            Err(error) => Err(ConfigError(format!("{FILE_NAME}: {error}"))),
        }
    }

    /// The price of `PROVIDER:NAME`.
    pub(crate) fn price(&self, model: &str) -> Option<Price> {
        let of_all = || self.prices.get(&format!("{}:*", model.split_once(':')?.0));
        self.prices.get(model).or_else(of_all).copied()
    }

    pub(crate) fn parse(text: &str, root: &Path) -> Result<Self, ConfigError> {
        let source = Source(text);
        check_version(source)?;
        let file: File = toml::from_str(text).map_err(|error| source.explain(&error))?;
        check_providers(source, &file)?;
        let providers = file.providers.into_iter();
        Ok(Self {
            settings: file.settings.into(),
            system: file.system_file.map(|path| read_system(source, root, &path)).transpose()?,
            repeats: file.repeats.map(|count| count.0),
            concurrency: file.concurrency.map(|count| count.0 as usize),
            timeout: file.timeout.map(|span| span.0),
            retries: file.retries,
            judge_model: file.judge_model.map(|name| name.0),
            user_model: file.user_model.map(|name| name.0),
            providers: providers.map(|(name, provider)| (name.into_inner().0, provider)).collect(),
            prices: file.prices.into_iter().map(|(name, price)| (name.0, price)).collect(),
        })
    }
}

/// Comes first, because a newer file is likely to hold keys that this release does not know.
fn check_version(source: Source) -> Result<(), ConfigError> {
    #[derive(Deserialize)]
    struct Versioned {
        version: Option<Spanned<i64>>,
    }
    let file: Versioned = toml::from_str(source.0).map_err(|error| source.explain(&error))?;
    let Some(version) = file.version.filter(|version| *version.get_ref() != VERSION) else {
        return Ok(());
    };
    let what = format!("this file is version {version}, and this evalkit reads version {VERSION}");
    let hint = if *version.get_ref() > VERSION { "upgrade evalkit" } else { "write `version = 1`" };
    Err(source.error(version.span().start, &what, Some(hint)))
}

fn check_providers(source: Source, file: &File) -> Result<(), ConfigError> {
    for (name, provider) in &file.providers {
        let (at, name) = (name.span().start, name.get_ref().0.as_str());
        if provider.protocol.is_none() && !BUILT_IN_PROVIDERS.contains(&name) {
            let hint = "add `protocol = \"openai-chat\"`, or `openai-responses`, `anthropic`, \
                        `ollama` or `gemini`";
            return Err(source.error(
                at,
                &format!("provider `{name}` has no protocol"),
                Some(hint),
            ));
        }
        // The protocol's vendor would get another's key, or prompts that were meant for another.
        let is_anothers = BUILT_IN_PROVIDERS.contains(&name)
            || provider.api_key_env.is_some()
            || !provider.headers_env.is_empty();
        if is_anothers && provider.base_url.is_none() && !provider.is_the_vendors(name) {
            let hint = "add `base_url`; without it, the protocol's own vendor would be called";
            return Err(source.error(
                at,
                &format!("provider `{name}` has no base URL"),
                Some(hint),
            ));
        }
        for fallback in provider.fallbacks.iter().filter(|fallback| fallback.contains(':')) {
            split_model_name(fallback).map_err(|what| source.error(at, &what, None))?;
        }
    }
    Ok(())
}

fn read_system(source: Source, root: &Path, path: &Spanned<String>) -> Result<String, ConfigError> {
    let fail = |what: &str| {
        let hint = format!("the path starts from the folder of {FILE_NAME}");
        source.error(path.span().start, &format!("system_file `{path}`: {what}"), Some(&hint))
    };
    let text = text_file::read_to_string(&root.join(path.get_ref()));
    let text = text.map_err(|error| fail(&error.to_string()))?;
    // Whether an editor ends the file with a newline must not change the request.
    match text.trim_end() {
        "" => Err(fail("the file is empty")),
        text => Ok(text.to_owned()),
    }
}

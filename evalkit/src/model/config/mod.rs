//! `evalkit.toml`: providers, prices, sampling and a run's defaults. The file is optional.

mod explain;
#[cfg(test)]
mod tests;
mod values;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use evalkit_providers::{MaxTokensField, Protocol, Settings};
use serde::Deserialize;
use serde_json::{Map, Value};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use self::explain::Source;
use self::values::{
    BaseUrl, Count, ModelName, NonNegative, ProviderName, Share, TimeSpan, VariableName,
};
pub(crate) use self::values::{Price, parse_duration, split_model_name};
use super::recording::Masks;
use crate::support::{Problem, text_file};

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
    pub(crate) masks: Masks,
    pub(crate) providers: BTreeMap<String, ProviderConfig>,
    /// By `PROVIDER:NAME`, or by `PROVIDER:*` for all of a provider's models.
    pub(crate) prices: BTreeMap<String, Price>,
}

/// One `[providers.NAME]`. It has no `Debug` form, since a header may hold a key.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table such as `[providers.NAME]`")]
pub(crate) struct ProviderConfig {
    pub(crate) protocol: Option<Protocol>,
    pub(crate) base_url: Option<BaseUrl>,
    pub(crate) api_key_env: Option<VariableName>,
    /// A program and its arguments.
    pub(crate) api_key_command: Option<Vec<String>>,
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
    mask: Vec<Spanned<String>>,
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

/// Reads a table of settings, with the checks that `[settings]` has.
pub(crate) fn read_settings(table: serde_json::Value) -> Result<Settings, Problem> {
    Sampling::deserialize(table).map(Into::into).map_err(Problem::new)
}

impl Config {
    /// Reads the `evalkit.toml` of the package at `root`; without one, nothing is set.
    pub(crate) fn load(root: &Path) -> Result<Self, Problem> {
        let path = root.join(FILE_NAME);
        if matches!(path.try_exists(), Ok(false)) {
            return Ok(Self::default());
        }
        let config = text_file::read_to_string(&path).and_then(|text| Self::parse(&text, root));
        config.map_err(|why| why.in_file(FILE_NAME.as_ref()))
    }

    /// The price of `PROVIDER:NAME`.
    pub(crate) fn price(&self, model: &str) -> Option<Price> {
        let of_all = || self.prices.get(&format!("{}:*", model.split_once(':')?.0));
        self.prices.get(model).or_else(of_all).copied()
    }

    /// Whether `PROVIDER:NAME` has a price, or for `PROVIDER:*` whether any of its models does.
    pub(crate) fn has_price(&self, model: &str) -> bool {
        let any_of = |provider| self.prices.keys().any(|name| name.starts_with(provider));
        self.price(model).is_some() || model.strip_suffix('*').is_some_and(any_of)
    }

    /// The variables that hold providers' keys and secret headers.
    pub(crate) fn secret_variables(&self) -> Vec<String> {
        let providers = self.providers.values();
        let variables =
            providers.flat_map(|it| it.api_key_env.iter().chain(it.headers_env.values()));
        variables.map(|name| name.0.clone()).collect()
    }

    pub(crate) fn parse(text: &str, root: &Path) -> Result<Self, Problem> {
        let source = Source(text);
        let table = DeTable::parse(text).map_err(|error| source.explain(&error))?;
        check_version(source, table.get_ref())?;
        check_names(source, table.get_ref())?;
        let file: File = toml::from_str(text).map_err(|error| source.explain(&error))?;
        for (name, provider) in &file.providers {
            let line = source.line(name.span());
            check_provider(&name.get_ref().0, provider).map_err(|why| why.at(line))?;
        }
        let mut masks = Masks::default();
        for mask in &file.mask {
            masks.add(mask.get_ref()).map_err(|why| why.at(source.line(mask.span())))?;
        }
        let providers = file.providers.into_iter();
        Ok(Self {
            masks,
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
fn check_version(source: Source, file: &DeTable) -> Result<(), Problem> {
    let Some(written) = file.get("version") else { return Ok(()) };
    let number = written.get_ref().as_integer();
    let version = number.and_then(|it| i64::from_str_radix(it.as_str(), it.radix()).ok());
    let what = match version {
        Some(VERSION) => return Ok(()),
        Some(other) => {
            format!("this file is version {other}, and this evalkit reads version {VERSION}")
        }
        None => "the version must be a whole number".to_owned(),
    };
    let hint = if version > Some(VERSION) { "upgrade evalkit" } else { "write `version = 1`" };
    Err(Problem::new(what).hint(hint).at(source.line(written.span())))
}

/// Comes before the values are read, since the parser's own refusal of a name gives no advice.
fn check_names(source: Source, file: &DeTable) -> Result<(), Problem> {
    fn table<'a>(value: &'a Spanned<DeValue<'a>>) -> Option<&'a DeTable<'a>> {
        value.get_ref().as_table()
    }
    let section = |name: &str| file.get(name).and_then(table).into_iter();
    let entries = |name: &str| section(name).flat_map(|it| it.values()).filter_map(table);
    source.check_keys::<File>(file)?;
    section("settings").try_for_each(|settings| source.check_keys::<Sampling>(settings))?;
    entries("prices").try_for_each(|price| source.check_keys::<Price>(price))?;
    entries("providers").try_for_each(|provider| {
        source.check_keys::<ProviderConfig>(provider)?;
        source.check_variant::<Protocol>(provider.get("protocol"))?;
        source.check_variant::<MaxTokensField>(provider.get("max_tokens_field"))
    })
}

fn check_provider(name: &str, provider: &ProviderConfig) -> Result<(), Problem> {
    if provider.protocol.is_none() && !BUILT_IN_PROVIDERS.contains(&name) {
        return Err(Problem::new(format!("provider `{name}` has no protocol")).hint(
            "add `protocol = \"openai-chat\"`, or `openai-responses`, `anthropic`, `ollama` or `gemini`",
        ));
    }
    if provider.api_key_command.is_some() && provider.api_key_env.is_some() {
        let what = format!("provider `{name}` has both `api_key_env` and `api_key_command`");
        return Err(Problem::new(what).hint("keep one"));
    }
    // The protocol's vendor would get another's key, or prompts that were meant for another.
    let is_anothers = BUILT_IN_PROVIDERS.contains(&name)
        || provider.api_key_env.is_some()
        || provider.api_key_command.is_some()
        || !provider.headers_env.is_empty();
    if is_anothers && provider.base_url.is_none() && !provider.is_the_vendors(name) {
        return Err(Problem::new(format!("provider `{name}` has no base URL"))
            .hint("add `base_url`; without it, the protocol's own vendor would be called"));
    }
    let mut models = provider.fallbacks.iter().filter(|fallback| fallback.contains(':'));
    models.try_for_each(|model| split_model_name(model).map(drop))
}

fn read_system(source: Source, root: &Path, path: &Spanned<String>) -> Result<String, Problem> {
    let fail = |why: Problem| {
        let hint = format!("the path starts from the folder of {FILE_NAME}");
        let why = if root.join(path.get_ref()).exists() { why } else { why.hint(hint) };
        why.in_file(path.get_ref().as_ref()).place("`system_file`").at(source.line(path.span()))
    };
    read_system_prompt(&root.join(path.get_ref())).map_err(fail)
}

/// Whether an editor ends the file with a newline must not change the request.
pub(crate) fn read_system_prompt(path: &Path) -> Result<String, Problem> {
    match text_file::read_to_string(path)?.trim_end() {
        "" => Err("the file is empty".into()),
        text => Ok(text.to_owned()),
    }
}

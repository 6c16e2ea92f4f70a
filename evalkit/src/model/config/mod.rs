//! `evalkit.toml`: providers, prices, sampling, a run's defaults and its suites. The file is optional.
//!
//! A member of a workspace lays its own file over the root's, key by key. It inherits no agent
//! and no suite, since their paths start from the file's own folder.

mod explain;
mod secrets;
#[cfg(feature = "cli")]
pub(crate) mod suites;
#[cfg(test)]
mod tests;
mod values;

use std::path::Path;
use std::time::Duration;

use evalkit_providers::{MaxTokensField, Protocol, Settings};
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Map, Value};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use self::explain::ConfigText;
#[cfg(feature = "cli")]
use self::suites::{AgentKeys, SuiteKeys};
use self::values::{
    BaseUrl, Count, ModelName, NonNegative, ProviderName, Share, TimeSpan, VariableName,
};
pub(crate) use self::values::{Price, split_model_name};
use super::recording::Masks;
use crate::support::{Problem, text_file, workspace};
use crate::trace::{CallSettings, SafeTools};

pub(crate) const FILE_NAME: &str = crate::support::owner::CONFIG_FILE;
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
    pub(crate) calls: CallSettings,
    pub(crate) unchecked: Vec<String>,
    pub(crate) providers: IndexMap<String, ProviderConfig>,
    /// By `PROVIDER:NAME`, or by `PROVIDER:*` for all of a provider's models.
    pub(crate) prices: IndexMap<String, Price>,
    #[cfg(feature = "cli")]
    pub(crate) agent: AgentKeys,
    #[cfg(feature = "cli")]
    pub(crate) suites: IndexMap<String, SuiteKeys>,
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
    pub(crate) headers: IndexMap<String, String>,
    #[serde(deserialize_with = "values::headers")]
    pub(crate) headers_env: IndexMap<String, VariableName>,
    pub(crate) extra_body: Map<String, Value>,
    /// Each is `PROVIDER:NAME`, or a provider alone that is asked for the same model.
    pub(crate) fallbacks: Option<Vec<String>>,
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
    /// This entry, with what it leaves out taken from the workspace's entry of the same name.
    fn over(self, mut root: Self) -> Self {
        let url = |provider: &Self| provider.base_url.as_ref().map(|url| url.0.clone());
        // If the member names another server, it must not inherit the workspace's key or headers.
        let is_elsewhere = self.base_url.is_some() && url(&self) != url(&root);
        if is_elsewhere {
            (root.headers, root.headers_env) = Default::default();
        }
        if is_elsewhere || self.api_key_env.is_some() || self.api_key_command.is_some() {
            (root.api_key_env, root.api_key_command) = (None, None);
        }
        let is_set = |name: &String| {
            let mut own = self.headers.keys().chain(self.headers_env.keys());
            own.any(|own| own.eq_ignore_ascii_case(name))
        };
        root.headers.retain(|name, _| !is_set(name));
        root.headers_env.retain(|name, _| !is_set(name));
        root.headers.extend(self.headers);
        root.headers_env.extend(self.headers_env);
        merge(&mut root.extra_body, self.extra_body);
        Self {
            protocol: self.protocol.or(root.protocol),
            base_url: self.base_url.or(root.base_url),
            api_key_env: self.api_key_env.or(root.api_key_env),
            api_key_command: self.api_key_command.or(root.api_key_command),
            headers: root.headers,
            headers_env: root.headers_env,
            extra_body: root.extra_body,
            fallbacks: self.fallbacks.or(root.fallbacks),
            requests_per_minute: self.requests_per_minute.or(root.requests_per_minute),
            concurrency: self.concurrency.or(root.concurrency),
            max_tokens_field: self.max_tokens_field.or(root.max_tokens_field),
            prompt_caching: self.prompt_caching.or(root.prompt_caching),
            reports_cost: self.reports_cost.or(root.reports_cost),
            max_reply_bytes: self.max_reply_bytes.or(root.max_reply_bytes),
            connect_timeout: self.connect_timeout.or(root.connect_timeout),
            request_timeout: self.request_timeout.or(root.request_timeout),
        }
    }

    /// Whether `name` is a built-in provider that still uses one of its own vendor's protocols. For
    /// example, `openai` with `protocol = "anthropic"` does not.
    pub(crate) fn is_the_vendors(&self, name: &str) -> bool {
        let vendor = name.split('-').next().unwrap_or(name);
        BUILT_IN_PROVIDERS.contains(&name)
            && self.protocol.is_none_or(|protocol| protocol.as_str().starts_with(vendor))
    }
}

fn merge(into: &mut Map<String, Value>, fields: Map<String, Value>) {
    for (name, value) in fields {
        match (into.get_mut(&name), value) {
            (Some(Value::Object(inner)), Value::Object(fields)) => merge(inner, fields),
            (_, value) => drop(into.insert(name, value)),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    #[serde(rename = "version")]
    _version: Option<i64>,
    inherit: Option<bool>,
    system_file: Option<Spanned<String>>,
    repeats: Option<Count>,
    concurrency: Option<Count>,
    timeout: Option<TimeSpan>,
    retries: Option<u32>,
    judge_model: Option<ModelName>,
    user_model: Option<ModelName>,
    mask: Option<Vec<Spanned<String>>>,
    answer_tools: Option<Spanned<Vec<String>>>,
    allow_unanswered: Option<bool>,
    safe_tools: Option<Spanned<Value>>,
    tool_error: Option<Vec<Spanned<String>>>,
    unchecked: Option<Vec<String>>,
    settings: Sampling,
    providers: IndexMap<Spanned<ProviderName>, ProviderConfig>,
    prices: IndexMap<ModelName, Price>,
    #[cfg(feature = "cli")]
    agent: AgentKeys,
    #[cfg(feature = "cli")]
    suites: IndexMap<Spanned<String>, SuiteKeys>,
    // Only the command acts on these two tables, so only it checks them.
    #[cfg(not(feature = "cli"))]
    #[serde(rename = "agent")]
    _agent: serde::de::IgnoredAny,
    #[cfg(not(feature = "cli"))]
    #[serde(rename = "suites")]
    _suites: serde::de::IgnoredAny,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "the table `[settings]`")]
struct Sampling {
    temperature: Option<NonNegative>,
    top_p: Option<Share>,
    max_tokens: Option<Count>,
    seed: Option<u64>,
    stop: Option<Vec<String>>,
    reasoning_effort: Option<String>,
    parallel_tool_calls: Option<bool>,
}

impl Sampling {
    fn over(self, mut settings: Settings) -> Settings {
        settings.temperature = self.temperature.map(|number| number.0).or(settings.temperature);
        settings.top_p = self.top_p.map(|number| number.0).or(settings.top_p);
        settings.max_tokens = self.max_tokens.map(|count| count.0).or(settings.max_tokens);
        settings.seed = self.seed.or(settings.seed);
        settings.stop = self.stop.unwrap_or(settings.stop);
        settings.reasoning_effort = self.reasoning_effort.or(settings.reasoning_effort);
        settings.parallel_tool_calls = self.parallel_tool_calls.or(settings.parallel_tool_calls);
        settings
    }
}

/// Reads a table of settings, with the checks that `[settings]` has.
pub(crate) fn read_settings(table: serde_json::Value) -> Result<Settings, Problem> {
    Sampling::deserialize(table)
        .map(|sampling| sampling.over(Settings::default()))
        .map_err(Problem::new)
}

impl File {
    fn parse(source: ConfigText) -> Result<Self, Problem> {
        let table = DeTable::parse(source.0).map_err(|error| source.explain(&error))?;
        check_version(source, table.get_ref())?;
        check_names(source, table.get_ref())?;
        toml::from_str(source.0).map_err(|error| source.explain(&error))
    }

    /// What `base` becomes with this file, which lies in `folder`, laid over it.
    fn over(self, mut base: Config, source: ConfigText, folder: &Path) -> Result<Config, Problem> {
        for (name, provider) in self.providers {
            let (line, name) = (source.line(name.span()), name.into_inner().0);
            let provider = provider.over(base.providers.shift_remove(&name).unwrap_or_default());
            check_provider(&name, &provider).map_err(|why| why.at(line))?;
            base.providers.insert(name, provider);
        }
        if let Some(masks) = &self.mask {
            base.masks = Masks::default();
            for mask in masks {
                base.masks.add(mask.get_ref()).map_err(|why| why.at(source.line(mask.span())))?;
            }
        }
        if let Some(names) = &self.answer_tools {
            let line = source.line(names.span());
            base.calls.set_answer_tools(names.get_ref()).map_err(|why| why.at(line))?;
        }
        if let Some(tools) = &self.safe_tools {
            let read = SafeTools::from_json(tools.get_ref());
            base.calls.safe_tools = Some(read.map_err(|why| why.at(source.line(tools.span())))?);
        }
        base.calls.allow_unanswered = self.allow_unanswered.or(base.calls.allow_unanswered);
        if let Some(patterns) = &self.tool_error {
            base.calls.tool_error.clear();
            for pattern in patterns {
                let line = source.line(pattern.span());
                base.calls.add_tool_error(pattern.get_ref()).map_err(|why| why.at(line))?;
            }
        }
        #[cfg(feature = "cli")]
        for (name, suite) in &self.suites {
            check_suite(name.get_ref(), suite).map_err(|why| why.at(source.line(name.span())))?;
        }
        for (name, price) in self.prices {
            base.prices.insert(name.0, price);
        }
        let system = self.system_file.map(|path| read_system(source, folder, &path)).transpose()?;
        Ok(Config {
            settings: self.settings.over(base.settings),
            system: system.or(base.system),
            repeats: self.repeats.map(|count| count.0).or(base.repeats),
            concurrency: self.concurrency.map(|count| count.0 as usize).or(base.concurrency),
            timeout: self.timeout.map(|span| span.0).or(base.timeout),
            retries: self.retries.or(base.retries),
            unchecked: self.unchecked.unwrap_or(base.unchecked),
            judge_model: self.judge_model.map(|name| name.0).or(base.judge_model),
            user_model: self.user_model.map(|name| name.0).or(base.user_model),
            #[cfg(feature = "cli")]
            agent: self.agent,
            #[cfg(feature = "cli")]
            suites: self.suites.into_iter().map(|(name, keys)| (name.into_inner(), keys)).collect(),
            ..base
        })
    }
}

impl Config {
    /// Reads the `evalkit.toml` of the package at `root`, over that of its workspace. Without
    /// either, nothing is set.
    pub(crate) fn load(root: &Path) -> Result<Self, Problem> {
        Self::read(root, FILE_NAME.as_ref(), || {
            let Some(top) = workspace::above(root) else { return Ok(Self::default()) };
            let mut config = Self::read(&top, &top.join(FILE_NAME), || Ok(Self::default()))?;
            #[cfg(feature = "cli")]
            {
                (config.agent, config.suites) = Default::default();
            }
            // A member's tests run in the member's folder, so a relative path to the workspace's key
            // command must be resolved against the workspace's root.
            let commands =
                config.providers.values_mut().flat_map(|provider| &mut provider.api_key_command);
            for program in commands.filter_map(|command| command.first_mut()) {
                if program.contains(std::path::is_separator) {
                    *program = top.join(&program).to_string_lossy().into_owned();
                }
            }
            Ok(config)
        })
        .inspect(Self::learn_secrets)
    }

    /// Reads the file in `folder`. Errors call it `name`, and `inherited` gives the settings that it
    /// overrides.
    fn read(
        folder: &Path,
        name: &Path,
        inherited: impl FnOnce() -> Result<Self, Problem>,
    ) -> Result<Self, Problem> {
        let (path, placed) = (folder.join(FILE_NAME), |why: Problem| why.in_file(name));
        if matches!(path.try_exists(), Ok(false)) {
            return inherited();
        }
        let text = text_file::read_to_string(&path).map_err(placed)?;
        let file = File::parse(ConfigText(&text)).map_err(placed)?;
        let base = if file.inherit == Some(false) { Self::default() } else { inherited()? };
        file.over(base, ConfigText(&text), folder).map_err(placed)
    }

    /// The price of `PROVIDER:NAME`.
    pub(crate) fn price(&self, model: &str) -> Option<Price> {
        let of_all = || self.prices.get(&[model.split_once(':')?.0, ":*"].concat());
        self.prices.get(model).or_else(of_all).copied()
    }

    /// Whether `PROVIDER:NAME` has a price, or for `PROVIDER:*` whether any of its models does.
    pub(crate) fn has_price(&self, model: &str) -> bool {
        let any_of = |provider| self.prices.keys().any(|name| name.starts_with(provider));
        self.price(model).is_some() || model.strip_suffix('*').is_some_and(any_of)
    }

    /// A hash of the `extra_body` of the provider of `model`; empty if it has none.
    pub(crate) fn extra_body_hash(&self, model: &str) -> String {
        let provider = model.split_once(':').and_then(|(provider, _)| self.providers.get(provider));
        let Some(own) = provider.filter(|own| !own.extra_body.is_empty()) else {
            return String::new();
        };
        let mut body = Value::Object(own.extra_body.clone());
        body.sort_all_objects();
        format!("{:016x}", crate::support::stable_hash(&[&body.to_string()]))
    }

    /// The variables that hold providers' keys and secret headers.
    fn secret_variables(&self) -> Vec<String> {
        let mut variables = Vec::new();
        for provider in self.providers.values() {
            for name in provider.api_key_env.iter().chain(provider.headers_env.values()) {
                variables.push(name.0.clone());
            }
        }
        variables
    }

    #[cfg(test)]
    pub(crate) fn parse(text: &str, root: &Path) -> Result<Self, Problem> {
        File::parse(ConfigText(text))?.over(Self::default(), ConfigText(text), root)
    }
}

/// Comes first, because a newer file is likely to hold keys that this release does not know.
fn check_version(source: ConfigText, file: &DeTable) -> Result<(), Problem> {
    let Some(written) = file.get("version") else { return Ok(()) };
    let number = written.get_ref().as_integer();
    let version =
        number.and_then(|number| i64::from_str_radix(number.as_str(), number.radix()).ok());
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
fn check_names(source: ConfigText, file: &DeTable) -> Result<(), Problem> {
    fn table<'a>(value: &'a Spanned<DeValue<'a>>) -> Option<&'a DeTable<'a>> {
        value.get_ref().as_table()
    }
    let section = |name: &str| file.get(name).and_then(table).into_iter();
    let entries = |name: &str| section(name).flat_map(|entries| entries.values()).filter_map(table);
    source.check_keys::<File>(file)?;
    section("settings").try_for_each(|settings| source.check_keys::<Sampling>(settings))?;
    #[cfg(feature = "cli")]
    section("agent").try_for_each(|agent| source.check_keys::<AgentKeys>(agent))?;
    #[cfg(feature = "cli")]
    entries("suites").try_for_each(|suite| source.check_keys::<SuiteKeys>(suite))?;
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
    // Without a base URL, requests go to the vendor of the protocol. That vendor would then receive a
    // key, or prompts, that were meant for a different provider.
    let is_anothers = BUILT_IN_PROVIDERS.contains(&name)
        || provider.api_key_env.is_some()
        || provider.api_key_command.is_some()
        || !provider.headers_env.is_empty();
    if is_anothers && provider.base_url.is_none() && !provider.is_the_vendors(name) {
        return Err(Problem::new(format!("provider `{name}` has no base URL"))
            .hint("add `base_url`; without it, the protocol's own vendor would be called"));
    }
    let mut models = provider.fallbacks.iter().flatten().filter(|fallback| fallback.contains(':'));
    models.try_for_each(|model| split_model_name(model).map(drop))
}

#[cfg(feature = "cli")]
fn check_suite(name: &str, suite: &SuiteKeys) -> Result<(), Problem> {
    // The name is a filter, and that of the suite's recordings.
    let is_plain = |letter: char| letter.is_alphanumeric() || "_-".contains(letter);
    if name.is_empty() || name.starts_with('-') || !name.chars().all(is_plain) {
        return Err("a suite's name may hold letters, digits, `-` and `_`".into());
    }
    match suite.dataset {
        Some(_) => Ok(()),
        None => Err(Problem::new(format!("the suite `{name}` has no cases"))
            .hint(format!("add `dataset = \"evals/{name}.yaml\"`"))),
    }
}

fn read_system(source: ConfigText, root: &Path, path: &Spanned<String>) -> Result<String, Problem> {
    let fail = |why: Problem| {
        let hint = format!("the path starts from the folder of {FILE_NAME}");
        let why = if root.join(path.get_ref()).exists() { why } else { why.hint(hint) };
        why.in_file(path.get_ref().as_ref()).place("`system_file`").at(source.line(path.span()))
    };
    read_system_prompt(&root.join(path.get_ref())).map_err(fail)
}

/// Reads a system prompt without its trailing whitespace, so that an editor's final newline does not
/// change the request.
pub(crate) fn read_system_prompt(path: &Path) -> Result<String, Problem> {
    match text_file::read_to_string(path)?.trim_end() {
        "" => Err("the file is empty".into()),
        text => Ok(text.to_owned()),
    }
}

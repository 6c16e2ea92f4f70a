//! From a provider's name to its server, key and limits.

use std::sync::Arc;

use evalkit_providers::{Endpoint, HttpProvider, Protocol, Provider};
use serde_json::{Map, Value, json};

use super::Models;
use super::http_thread::HttpThread;
use super::key_command::KeyFromCommand;
use super::limiter::Limiter;
use crate::model::config::{BUILT_IN_PROVIDERS, FILE_NAME, ProviderConfig};
use crate::support::text::closest;
use crate::support::{Problem, stable_hash};

/// Ollama queues what it cannot run, and the wait would count against each case's timeout. One
/// request in its queue is enough to keep it busy.
const OLLAMA_CONCURRENCY: usize = 2;

/// One provider, ready for requests.
pub(super) struct Service {
    pub(super) provider: Arc<dyn Provider>,
    pub(super) limiter: Limiter,
    pub(super) reports_cost: bool,
    /// Where a server's requests run. A provider that was given to `main!` has none.
    pub(super) http_thread: Option<HttpThread>,
    /// What about it can change an answer.
    pub(super) identity: Value,
}

impl Models {
    pub(super) fn resolve(&self, name: &str) -> Result<Service, Problem> {
        let unset = ProviderConfig::default();
        let own = self.config.providers.get(name).unwrap_or(&unset);
        let reports_cost = own.reports_cost.unwrap_or(false);
        if let Some((_, provider)) = self.options.custom.iter().find(|custom| custom.0 == name) {
            let (provider, limiter) = (Arc::clone(provider), self.limiter(own, false));
            return Ok(Service {
                provider,
                limiter,
                reports_cost,
                http_thread: None,
                identity: "custom".into(),
            });
        }
        if !BUILT_IN_PROVIDERS.contains(&name) && own.protocol.is_none() {
            return Err(self.unknown(name));
        }
        let fail = |why: Problem| why.place(format_args!("provider `{name}`"));
        let endpoint = self.endpoint(name, own).map_err(fail)?;
        let http_thread = HttpThread::start()
            .map_err(|error| fail(Problem::new(format!("cannot start its thread: {error}"))))?;
        Ok(Service {
            limiter: self.limiter(own, endpoint.is_own_ollama()),
            reports_cost: own.reports_cost.unwrap_or_else(|| endpoint.is_at("openrouter.ai")),
            http_thread: Some(http_thread),
            identity: identity(&endpoint, own),
            provider: match &own.api_key_command {
                Some(command) => {
                    let at_vertex =
                        own.base_url.as_ref().is_some_and(|url| url.0.contains("/publishers/"));
                    Arc::new(KeyFromCommand::new(command, endpoint, at_vertex).map_err(fail)?)
                }
                None => Arc::new(HttpProvider::new(endpoint).map_err(|e| fail(Problem::new(e)))?),
            },
        })
    }

    fn unknown(&self, name: &str) -> Problem {
        let mut known = Vec::from(BUILT_IN_PROVIDERS);
        known.extend(self.config.providers.keys().map(String::as_str));
        known.extend(self.options.custom.iter().map(|(name, _)| name.as_str()));
        known.sort();
        known.dedup();
        let hint = match closest(name, known.iter().copied()) {
            Some(meant) => format!("did you mean `{meant}`?"),
            None => format!(
                "use one of {}, or add `[providers.{name}]` to {FILE_NAME}",
                known.join(", ")
            ),
        };
        Problem::new(format!("unknown provider `{name}`")).hint(hint)
    }

    fn limiter(&self, own: &ProviderConfig, is_own_ollama: bool) -> Limiter {
        let ceiling = match own.concurrency {
            Some(count) => count.0 as usize,
            None if is_own_ollama && !self.options.concurrency_is_explicit => OLLAMA_CONCURRENCY,
            None => usize::MAX,
        };
        let own_cap = own.requests_per_minute.map(|count| count.0);
        Limiter::new(
            ceiling.min(self.options.concurrency),
            self.options.requests_per_minute.or(own_cap),
        )
    }

    fn server(&self, name: &str, own: &ProviderConfig) -> Result<Endpoint, Problem> {
        let at = |protocol| {
            let endpoint = match &own.base_url {
                Some(url) => Endpoint::new(protocol, &url.0),
                None => Endpoint::vendors_server(protocol, &self.variables),
            };
            endpoint.map_err(Problem::new)
        };
        match (own.protocol, name) {
            (Some(protocol), _) => at(protocol),
            (None, "anthropic") => at(Protocol::Anthropic),
            (None, "gemini") => at(Protocol::Gemini),
            (None, "ollama") => at(Protocol::Ollama),
            (None, "openai-chat") => at(Protocol::OpenAiChat),
            // OpenAI's newer models take tools only through Responses, which few others speak.
            (None, _) => match at(Protocol::OpenAiResponses)? {
                other if name == "openai" && !other.is_at("openai.com") => at(Protocol::OpenAiChat),
                responses => Ok(responses),
            },
        }
    }

    fn endpoint(&self, name: &str, own: &ProviderConfig) -> Result<Endpoint, Problem> {
        let read = |variable: &str, purpose: &str| {
            let hint =
                format!("export it; {FILE_NAME} names it as the variable that holds {purpose}");
            (self.variables)(variable)
                .ok_or(Problem::new(format!("{variable} is not set")).hint(hint))
        };
        let mut endpoint = self.server(name, own)?;
        if let Some(variable) = &own.api_key_env {
            endpoint = endpoint.key(&read(&variable.0, "the key")?);
        } else if own.api_key_command.is_none()
            && (own.is_the_vendors(name) || own.base_url.is_none())
        {
            // A vendor's key never goes to a server that was given a name and a URL of its own.
            let hint = "export the key, or leave out `--model` to replay the recordings";
            let keyed = endpoint.with_vendors_key(&self.variables);
            endpoint = keyed.map_err(|error| Problem::new(error).hint(hint))?;
        }
        for (header, value) in &own.headers {
            endpoint = endpoint.header(header, value);
        }
        for (header, variable) in &own.headers_env {
            endpoint = endpoint.secret_header(header, &read(&variable.0, "a header")?);
        }
        Ok(tuned(endpoint, own))
    }
}

fn tuned(endpoint: Endpoint, own: &ProviderConfig) -> Endpoint {
    fn apply<T>(
        endpoint: Endpoint,
        value: Option<T>,
        set: fn(Endpoint, T) -> Endpoint,
    ) -> Endpoint {
        value.into_iter().fold(endpoint, set)
    }
    let endpoint = endpoint.extra_body(own.extra_body.clone());
    let endpoint = apply(endpoint, own.max_tokens_field, Endpoint::max_tokens_field);
    let endpoint = apply(endpoint, own.prompt_caching, Endpoint::prompt_caching);
    let bytes = own.max_reply_bytes.map(|count| count.0 as usize);
    let endpoint = apply(endpoint, bytes, Endpoint::max_reply_bytes);
    let endpoint =
        apply(endpoint, own.connect_timeout.map(|span| span.0), Endpoint::connect_timeout);
    apply(endpoint, own.request_timeout.map(|span| span.0), Endpoint::request_timeout)
}

/// Describes the settings of a provider that can change its answers.
///
/// The address is left out, because the shards of one run, or a restarted server, may each have their
/// own. Headers and body fields are hashed, because either could hold a key.
fn identity(endpoint: &Endpoint, own: &ProviderConfig) -> Value {
    let hash = |value: Value| format!("{:016x}", stable_hash(&[&value.to_string()]));
    let mut identity = json!({"protocol": endpoint.protocol().as_str()});
    let mut headers =
        Map::from_iter(endpoint.plain_headers().map(|(name, value)| (name.into(), value.into())));
    headers.sort_keys();
    if !headers.is_empty() {
        identity["headers"] = hash(json!(headers)).into();
    }
    if !own.extra_body.is_empty() {
        identity["extra_body"] = hash(json!(own.extra_body)).into();
    }
    identity
}

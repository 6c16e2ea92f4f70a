//! From `PROVIDER:NAME` to a model that answers: retries, limits, fallbacks and cost, wrapped once
//! around any provider.
//!
//! | Failure | What happens |
//! |---|---|
//! | Connection lost, 408, 409, 429, 5xx | Retried 5 times (`--retries`), after 0.5 s doubling to 8 s with jitter, or after the wait that the server asks for. A wait of over 120 s ends the retries. `x-should-retry` is obeyed. |
//! | 429 | Also lowers the provider's concurrency to the requests still in flight; it grows back while no 429 follows. |
//! | Wrong key, unknown model, empty account or daily quota, redirect | The model is stopped at once, with one message. Once it has answered, it takes five 403s or 404s in a row, since a firewall may refuse a single prompt. |
//! | A server that was never reached | The model is stopped after about 2 s of refused connections, or one `connect_timeout`. |
//! | No answer for 30 s, with the server gone or 20 requests lost in a row | The model is stopped. `--resume` runs the rest. |
//! | HTTP 200 that is streamed, compressed or in another protocol | Not retried. The model is stopped at once, unless it has answered before. |
//! | Any other 4xx; HTTP 200 that is not JSON, or holds over 100,000 values | A `provider` fault of that trial alone. |
//!
//! A request that was refused for what it holds is not passed to a fallback, and a fallback's own
//! fallbacks are not used.

mod advice;
mod answer;
mod availability;
mod billing;
mod http_thread;
mod key_command;
mod limiter;
mod resolve;
mod retry;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use evalkit_providers::Provider;

use self::answer::Route;
pub(crate) use self::answer::{LiveModel, Unanswered, sent_to};
use self::resolve::Service;
use self::retry::RetryPolicy;
use crate::model::config::{Config, split_model_name};
use crate::support::{Problem, env, lock};

/// What a run's flags say about its model calls.
#[derive(Clone, Default)]
pub(crate) struct ModelOptions {
    /// `None` leaves it to `evalkit.toml`, and then to the default.
    pub(crate) retries: Option<u32>,
    pub(crate) concurrency: usize,
    /// The user chose `concurrency`, so it holds for a local Ollama too.
    pub(crate) concurrency_is_explicit: bool,
    /// For each provider, in place of its own cap.
    pub(crate) requests_per_minute: Option<u32>,
    /// The user's own providers, by name.
    pub(crate) custom: Vec<(String, Arc<dyn Provider>)>,
}

/// Looks up an environment variable; a blank one is unset.
type Variables = Box<dyn Fn(&str) -> Option<String> + Send + Sync>;

/// A run's models. Those of one provider share its connections and its limits.
pub(crate) struct Models {
    config: Arc<Config>,
    options: ModelOptions,
    variables: Variables,
    services: Mutex<HashMap<String, Arc<Service>>>,
    routes: Mutex<HashMap<String, Arc<Route>>>,
}

/// Checks that `name` has the form `PROVIDER:NAME`. A replay needs no more.
pub(crate) fn check_name(name: &str) -> Result<(), Problem> {
    split_model_name(name).map(drop)
}

impl Models {
    pub(crate) fn new(config: &Config, options: ModelOptions) -> Self {
        Self {
            config: Arc::new(config.clone()),
            options,
            variables: Box::new(env::get),
            services: Mutex::default(),
            routes: Mutex::default(),
        }
    }

    /// Prepares a model and its fallbacks, and checks that their keys are set. It makes no request.
    pub(crate) fn connect(&self, name: &str) -> Result<Arc<LiveModel>, Problem> {
        let (provider, model) = split_model_name(name)?;
        let mut routes = vec![self.route(name)?];
        for fallback in
            self.config.providers.get(provider).iter().flat_map(|own| &own.fallbacks).flatten()
        {
            let fallback = if fallback.contains(':') {
                fallback.clone()
            } else {
                format!("{fallback}:{model}")
            };
            if routes.iter().all(|route| route.name != fallback) {
                let explain = |why: Problem| why.place(format_args!("a fallback of `{provider}`"));
                routes.push(self.route(&fallback).map_err(explain)?);
            }
        }
        Ok(Arc::new(LiveModel::new(routes)))
    }

    fn route(&self, name: &str) -> Result<Arc<Route>, Problem> {
        let mut routes = lock(&self.routes);
        if let Some(route) = routes.get(name) {
            return Ok(Arc::clone(route));
        }
        let (provider, _) = split_model_name(name)?;
        let route = Arc::new(Route {
            name: name.to_owned(),
            service: self.service(provider)?,
            config: Arc::clone(&self.config),
            retry: RetryPolicy::new(self.options.retries.or(self.config.retries)),
            availability: availability::Availability::default(),
        });
        routes.insert(name.to_owned(), Arc::clone(&route));
        Ok(route)
    }

    fn service(&self, provider: &str) -> Result<Arc<Service>, Problem> {
        let mut services = lock(&self.services);
        if let Some(service) = services.get(provider) {
            return Ok(Arc::clone(service));
        }
        let service = Arc::new(self.resolve(provider)?);
        services.insert(provider.to_owned(), Arc::clone(&service));
        Ok(service)
    }
}

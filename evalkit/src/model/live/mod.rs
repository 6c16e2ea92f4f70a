//! From `PROVIDER:NAME` to a model that answers: retries, limits, fallbacks and cost, wrapped once
//! around any provider.

mod advice;
mod answer;
mod availability;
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
pub(crate) use self::answer::{LiveModel, sent_to};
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

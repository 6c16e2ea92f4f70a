//! Which model plays each part in a run, and whether it is called or replayed.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};

use super::{Refusal, RunOptions};
use crate::model::config::Config;
use crate::model::live::{LiveModel, ModelOptions, Models, check_name};
use crate::results::record::Mode;

const DEFAULT_CONCURRENCY: usize = 16;

/// A model in a part.
#[derive(Clone)]
pub(super) struct Player {
    pub(super) name: String,
    /// `None` when it is only replayed.
    pub(super) live: Option<Arc<LiveModel>>,
}

impl Player {
    pub(super) fn replayed(name: impl Into<String>) -> Self {
        Self { name: name.into(), live: None }
    }
}

/// The models of a run.
pub(super) struct Cast {
    /// The models under test; empty when each test replays whichever it has recorded.
    pub(super) agents: Vec<Player>,
    pub(super) judge: Option<Player>,
    pub(super) user: Option<Player>,
    /// The trials in flight at once.
    pub(super) concurrency: usize,
}

impl Cast {
    /// Checks names and keys, and makes no request.
    pub(super) fn new(options: &RunOptions, config: &Config) -> Result<Self, Refusal> {
        let chosen = options.concurrency.or(config.concurrency);
        let concurrency = chosen.unwrap_or(DEFAULT_CONCURRENCY);
        let models = Models::new(
            config,
            ModelOptions {
                retries: options.retries.or(config.retries),
                concurrency,
                concurrency_is_explicit: chosen.is_some(),
                requests_per_minute: options.requests_per_minute,
                custom: options.providers.clone(),
            },
        );
        let player = |name: &String, live: bool| -> Result<Player, Refusal> {
            check_name(name)?;
            Ok(Player { name: name.clone(), live: live.then(|| models.connect(name)).transpose()? })
        };
        let live = options.header.mode != Mode::Replay;
        let named = &options.header.models;
        // A new simulated user would say things that a replayed agent has no answer to.
        let user_is_live = live && (options.user_model.is_some() || !named.is_empty());
        let judge = options.judge_model.as_ref().or(config.judge_model.as_ref());
        let user = options.user_model.as_ref().or(config.user_model.as_ref());
        let cast = Self {
            agents: named.iter().map(|name| player(name, live)).collect::<Result<_, _>>()?,
            judge: judge.map(|name| player(name, live)).transpose()?,
            user: user.map(|name| player(name, user_is_live)).transpose()?,
            concurrency,
        };
        if options.budget.is_some()
            && let Some((name, _)) = cast.live().find(|(_, model)| !model.is_priced())
        {
            return Err(Refusal::new(
                format!("`--budget` cannot be kept, because the price of `{name}` is unknown"),
                "give its price, and those of its fallbacks, under `[prices]` in evalkit.toml",
            ));
        }
        Ok(cast)
    }

    pub(super) fn live(&self) -> impl Iterator<Item = (&str, &LiveModel)> {
        let players = self.agents.iter().chain(&self.judge).chain(&self.user);
        players.filter_map(|player| Some((player.name.as_str(), player.live.as_deref()?)))
    }

    /// All about the models that can change a result.
    pub(super) fn settings(&self) -> BTreeMap<String, Value> {
        let helpers = [("judge_model", &self.judge), ("user_model", &self.user)];
        let helpers = helpers
            .into_iter()
            .filter_map(|(key, player)| Some((key.to_owned(), json!(player.as_ref()?.name))));
        let identities =
            self.live().map(|(name, model)| (name.to_owned(), json!(model.identity())));
        helpers.chain(identities).collect()
    }
}

//! The model for each purpose in a run, and whether it is called or replayed.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::RunOptions;
use crate::model::SelectedModel;
use crate::model::config::Config;
use crate::model::live::{LiveModel, ModelOptions, Models, check_name};
use crate::results::record::Mode;
use crate::support::{Problem, open_files};

const DEFAULT_CONCURRENCY: usize = 16;

/// The models of a run.
pub(super) struct RunModels {
    /// The models under test; empty when each test replays whichever it has recorded.
    pub(super) agents: Vec<SelectedModel>,
    pub(super) judge: Option<SelectedModel>,
    pub(super) user: Option<SelectedModel>,
    /// The trials in flight at once.
    pub(super) concurrency: usize,
    concurrency_is_explicit: bool,
}

impl RunModels {
    /// Checks names and keys, and makes no request.
    pub(super) fn new(
        options: &RunOptions,
        config: &Config,
        warnings: &mut Vec<String>,
    ) -> Result<Self, Problem> {
        let live = options.header.mode != Mode::Replay;
        let named = &options.flags().models;
        let judge = options.flags().judge_model.as_ref().or(config.judge_model.as_ref());
        let user = options.flags().user_model.as_ref().or(config.user_model.as_ref());
        let chosen = options.flags().concurrency.or(config.concurrency);
        let in_use = named.iter().chain(judge).chain(user).count();
        let concurrency =
            within_open_files(chosen.unwrap_or(DEFAULT_CONCURRENCY), in_use, warnings);
        let models = Models::new(
            config,
            ModelOptions {
                retries: options.flags().retries.or(config.retries),
                concurrency,
                concurrency_is_explicit: chosen.is_some(),
                requests_per_minute: options.flags().requests_per_minute,
                custom: options.providers.clone(),
            },
        );
        let select = |name: &String, live: bool| -> Result<SelectedModel, Problem> {
            check_name(name)?;
            let live = live.then(|| models.connect(name)).transpose()?;
            Ok(SelectedModel { name: name.clone(), live })
        };
        // A new simulated user would say things that a replayed agent has no answer to.
        let user_is_live = live && (options.flags().user_model.is_some() || !named.is_empty());
        let models = Self {
            agents: named.iter().map(|name| select(name, live)).collect::<Result<_, _>>()?,
            judge: judge.map(|name| select(name, live)).transpose()?,
            user: user.map(|name| select(name, user_is_live)).transpose()?,
            concurrency,
            concurrency_is_explicit: chosen.is_some(),
        };
        if options.flags().budget.is_some()
            && let Some((name, _)) = models.live().find(|(_, model)| !model.is_priced())
        {
            let what =
                format!("`--budget` cannot be kept, because the price of `{name}` is unknown");
            return Err(Problem::new(what).hint(
                "give its price, and those of its fallbacks, under `[prices]` in evalkit.toml",
            ));
        }
        Ok(models)
    }

    /// Runs one trial at a time, unless the user has said how many.
    pub(super) fn prefer_one_at_a_time(&mut self) {
        if !self.concurrency_is_explicit {
            self.concurrency = 1;
        }
    }

    /// Lowers the default concurrency until trials of a case of `size` bytes fit in memory together.
    pub(super) fn make_room_for(&mut self, size: usize, warnings: &mut Vec<String>) {
        const MEMORY: usize = 512 << 20;
        // Measured: the case, the prompt, the request, the trace, the record, and their JSON.
        const COPIES: usize = 8;
        let allowed = (MEMORY / COPIES / size.max(1)).max(1);
        if allowed < self.concurrency && !self.concurrency_is_explicit {
            warnings.push(format!(
                "the concurrency is {allowed}, not {}, because a case takes about {} MiB of \
                 memory; `--concurrency` overrides that",
                self.concurrency,
                size >> 20
            ));
            self.concurrency = allowed;
        }
    }

    pub(super) fn live(&self) -> impl Iterator<Item = (&str, &LiveModel)> {
        let models = self.agents.iter().chain(&self.judge).chain(&self.user);
        models.filter_map(|model| Some((model.name.as_str(), model.live.as_deref()?)))
    }

    /// All about the models that can change a result.
    pub(super) fn settings(&self) -> BTreeMap<String, Value> {
        let mut settings = BTreeMap::new();
        for (key, helper) in [("judge_model", &self.judge), ("user_model", &self.user)] {
            if let Some(model) = helper {
                settings.insert(key.to_owned(), json!(model.name));
            }
        }
        for (name, model) in self.live() {
            settings.insert(name.to_owned(), json!(model.identity()));
        }
        settings
    }
}

/// Lowers the concurrency until connections cannot use up the files that answers are stored in.
fn within_open_files(wanted: usize, models: usize, warnings: &mut Vec<String>) -> usize {
    // For the store, the runtime and the evaluations' own files.
    const RESERVE: usize = 96;
    // A connection to each model, both ends of one to the proxy, and the pipes of a process.
    let each = models + 7;
    let limit = open_files::raise_limit_to(RESERVE + wanted * each);
    let allowed = (limit.saturating_sub(RESERVE) / each).clamp(1, wanted);
    if allowed < wanted {
        warnings.push(format!(
            "{allowed} trials run at once, not {wanted}, because this process may open only \
             {limit} files; `ulimit -n` raises that"
        ));
    }
    allowed
}

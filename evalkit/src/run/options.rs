//! What the user asked of a run, and why a run may be refused.

use std::fmt::Display;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use evalkit_providers::Provider;

use crate::results::record::RunRecord;

/// What flags and variables say. Whatever is `None` is left to attributes and `evalkit.toml`.
#[derive(Default)]
pub(crate) struct RunOptions {
    /// The package's folder.
    pub(crate) root: PathBuf,
    /// All of the run's header that is known before planning.
    pub(crate) header: RunRecord,
    pub(crate) judge_model: Option<String>,
    pub(crate) user_model: Option<String>,
    pub(crate) repeats: Option<u32>,
    pub(crate) concurrency: Option<usize>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) retries: Option<u32>,
    pub(crate) requests_per_minute: Option<u32>,
    pub(crate) budget: Option<f64>,
    /// The providers that `main!` was given.
    pub(crate) providers: Vec<(String, Arc<dyn Provider>)>,
    /// The id of the nextest run that this process is one test of.
    pub(crate) nextest: Option<String>,
}

/// Why a run was refused before any request.
#[derive(Debug)]
pub(crate) struct Refusal {
    pub(crate) message: String,
    /// Nothing is wrong with the command: something is absent that a test must not pass without.
    pub(crate) fails_tests: bool,
}

impl Refusal {
    /// What is wrong, and what to do about it.
    pub(crate) fn new(what: impl Display, hint: impl Display) -> Self {
        Self::plain(format!("{what}\n  hint: {hint}"))
    }

    pub(crate) fn plain(message: impl Display) -> Self {
        Self { message: message.to_string(), fails_tests: false }
    }

    pub(crate) fn failing_tests(self) -> Self {
        Self { fails_tests: true, ..self }
    }
}

impl<E: std::error::Error> From<E> for Refusal {
    fn from(error: E) -> Self {
        Self::plain(error)
    }
}

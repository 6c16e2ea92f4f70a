//! What the user asked of a run, and why a run may be refused.

use std::path::PathBuf;
use std::sync::Arc;

use evalkit_providers::Provider;

use super::variants::FlaggedVariants;
use crate::model::recording::Masks;
use crate::results::flags::RunFlags;
use crate::results::record::RunRecord;
use crate::support::Problem;
use crate::trace::CallSettings;

/// What flags and variables say. Whatever is `None` is left to attributes and `evalkit.toml`.
#[derive(Default)]
pub(crate) struct RunOptions {
    /// The package's folder.
    pub(crate) root: PathBuf,
    /// All of the run's header that is known before planning.
    pub(crate) header: RunRecord,
    pub(crate) masks: Masks,
    pub(crate) calls: CallSettings,
    pub(crate) variants: FlaggedVariants,
    /// How many failing cases to explain.
    pub(crate) explain: Option<usize>,
    #[cfg(feature = "mcp")]
    pub(crate) is_dry_run: bool,
    pub(crate) saves_baseline: bool,
    /// The providers that `main!` was given.
    pub(crate) providers: Vec<(String, Arc<dyn Provider>)>,
    /// The id of the nextest run that this process is one test of.
    pub(crate) nextest: Option<String>,
}

impl RunOptions {
    pub(crate) fn flags(&self) -> &RunFlags {
        &self.header.flags
    }
}

/// Why a run was refused before any request.
#[derive(Debug)]
pub(crate) struct Refusal {
    pub(crate) problem: Problem,
    /// Nothing is wrong with the command: something is absent that a test must not pass without.
    pub(crate) fails_tests: bool,
}

impl Refusal {
    pub(crate) fn failing_tests(problem: impl Into<Problem>) -> Self {
        Self { problem: problem.into(), fails_tests: true }
    }
}

impl<E: Into<Problem>> From<E> for Refusal {
    fn from(error: E) -> Self {
        Self { problem: error.into(), fails_tests: false }
    }
}

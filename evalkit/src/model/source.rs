//! Where the answers of one test with one model under test come from.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use super::budget::Budget;
use super::config::Config;
use super::live::LiveModel;
use super::recording::{Masks, Recording};
use crate::context::ModelError;
use crate::trace::SafeTools;

/// A model that was chosen for some purpose.
#[derive(Clone)]
pub(crate) struct SelectedModel {
    pub(crate) name: String,
    /// `None` when it is only replayed.
    pub(crate) live: Option<Arc<LiveModel>>,
}

impl SelectedModel {
    /// Whether it is `PROVIDER:*`, which keeps the model that each request names.
    pub(crate) fn is_the_request_s(&self) -> bool {
        self.name.ends_with(":*")
    }

    pub(crate) fn replayed(name: impl Into<String>) -> Self {
        Self { name: name.into(), live: None }
    }
}

/// What the model calls of all tests share.
pub(crate) struct RunWide {
    pub(crate) judge: Option<SelectedModel>,
    pub(crate) user: Option<SelectedModel>,
    /// `None` if no model that may be called has a price.
    pub(crate) budget: Option<Budget>,
    pub(crate) config: Config,
    /// Some trial has put a request to evalkit.
    pub(crate) was_asked: AtomicBool,
}

/// One test's model under test, and its recordings.
pub(crate) struct AnswerSource {
    pub(crate) agent: SelectedModel,
    /// The one in `tests/recordings`, unless the run has no use for it.
    pub(crate) recording: Option<Arc<Recording>>,
    /// A second recording of the answers that this run has received. It is needed when `recording`
    /// does not save each answer as it arrives. It stays in the run's folder until the run is
    /// complete, and only a resume reads it.
    pub(crate) received: Option<Arc<Recording>>,
    pub(crate) masks: Masks,
    /// `None` if the user has not chosen.
    pub(crate) safe_tools: Option<SafeTools>,
    /// Times would change every line of a diff, so only a test that gates on them records them.
    pub(crate) records_latency: bool,
    /// The cases are logged conversations.
    pub(crate) is_production: bool,
    /// Why a model that a trial needed stopped answering for good.
    pub(crate) halt: OnceLock<ModelError>,
}

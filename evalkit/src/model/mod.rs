//! Answers a request to a model: live or replayed, limited and paid for.
//!
//! Each trial has a [`TrialBackend`]. It looks for a recorded answer first, where the run's mode
//! allows that, and otherwise asks the provider and writes the answer down before it hands it on.

mod answers;
mod backend;
mod budget;
pub(crate) mod config;
pub(crate) mod live;
mod miss;
pub(crate) mod recording;
mod source;

pub(crate) use answers::TrialEnd;
pub(crate) use backend::TrialBackend;
pub(crate) use budget::Budget;
pub(crate) use source::{AnswerSource, RunWide, SelectedModel};

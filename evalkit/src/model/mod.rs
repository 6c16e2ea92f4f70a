//! Answers a request to a model: live or replayed, limited and paid for.
//!
//! Each trial has a [`TrialBackend`], at whose centre is a [`recorder`] of its exchanges with models
//! and real tools. What that cannot replay goes on to a provider through [`asking`], or to a tool if
//! [`real_tools`] allows it, and is written down before it is handed on.

mod asking;
mod backend;
mod budget;
mod clocks;
pub(crate) mod config;
mod ledger;
pub(crate) mod live;
mod miss;
mod real_tools;
mod recorder;
pub(crate) mod recording;
mod revocable;
mod source;
mod tape;

pub(crate) use backend::{FirstStart, TrialBackend};
pub(crate) use budget::Budget;
pub(crate) use ledger::Ledger;
pub(crate) use real_tools::{Occasion, Precedent};
pub(crate) use recorder::TrialEnd;
pub(crate) use source::{AnswerSource, RunWide, SelectedModel};
pub(crate) use tape::{Exchange, Tape};

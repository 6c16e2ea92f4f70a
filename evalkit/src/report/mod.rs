//! Renders summaries and traces. Nothing here computes a figure.

pub(crate) mod audit;
pub(crate) mod explanation;
#[cfg(feature = "cli")]
pub(crate) mod export;
#[cfg(feature = "cli")]
pub(crate) mod health;
#[cfg(feature = "cli")]
pub(crate) mod html;
#[cfg(feature = "cli")]
pub(crate) mod run;
pub(crate) mod stress;
pub(crate) mod terminal;
pub(crate) mod text;
#[cfg(feature = "cli")]
pub(crate) mod transcript;
#[cfg(feature = "cli")]
pub(crate) mod tree;
pub(crate) mod verdict;

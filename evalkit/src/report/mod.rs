//! Renders summaries and traces. Nothing here computes a figure.

pub(crate) mod terminal;
pub(crate) mod text;
pub(crate) mod transcript;
pub(crate) mod tree;
pub(crate) mod verdict;

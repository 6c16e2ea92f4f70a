//! Renders summaries and traces. Nothing here computes a figure.

pub(crate) mod text;

//! Answers a request to a model: live or replayed, limited and paid for.

pub(crate) mod config;
pub(crate) mod live;
pub(crate) mod recording;

//! Reads cases: the rows of a dataset, or of the Berkeley Function Calling Leaderboard.

pub mod bfcl;
pub mod dataset;
pub(crate) mod scenario;

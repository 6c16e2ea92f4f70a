//! What a run leaves behind: its records, the store that holds them on disk, and the summary that
//! works out every figure and verdict from them.

pub(crate) mod audit;
pub(crate) mod flags;
pub(crate) mod record;
pub(crate) mod row_hashes;
pub(crate) mod store;
pub(crate) mod summary;

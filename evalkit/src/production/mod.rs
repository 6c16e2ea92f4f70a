//! Imports production logs, and turns them into a health panel or a sheet for review.

#[cfg(feature = "cli")]
pub(crate) mod health;
pub mod import;
#[cfg(feature = "cli")]
pub(crate) mod review;

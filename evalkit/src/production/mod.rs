//! Logs in; a panel of health and a sheet for review out.

#[cfg(feature = "cli")]
pub(crate) mod health;
pub mod import;
#[cfg(feature = "cli")]
pub(crate) mod review;

//! Arithmetic on samples: intervals, exact tests and agreement. Intervals are 95%.

mod betting;
mod interval;
#[cfg(feature = "cli")]
pub(crate) mod rates;
mod significance;
#[cfg(test)]
mod tests;

pub(crate) use betting::Bet;
pub(crate) use interval::{Clusters, Estimate, all_drawn, cases_to_decide, kappa, quantile};
pub(crate) use significance::{ALPHA, holm, sign_flip, whole_steps};
#[cfg(feature = "cli")]
pub(crate) use {interval::Z, significance::normal_tail};

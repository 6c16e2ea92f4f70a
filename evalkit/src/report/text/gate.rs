//! A gate as text that a user can paste.

use crate::results::record::{Bound, Gate};

pub(crate) fn sign(bound: Bound) -> &'static str {
    if bound == Bound::AtLeast { ">=" } else { "<=" }
}

/// `pass >= 0.62`, as it is written in a gate.
pub(crate) fn condition(Gate { metric, bound, threshold, .. }: &Gate) -> String {
    let is_word = |part: &str| {
        part.starts_with(|first: char| first.is_alphabetic() || first == '_')
            && part.chars().all(|character| character.is_alphanumeric() || character == '_')
    };
    let quote = if metric.split('.').all(is_word) { "" } else { "\"" };
    format!("{quote}{metric}{quote} {} {threshold}", sign(*bound))
}

/// The condition, inside `overall(..)` if the gate leaves out the slices.
pub(crate) fn written(gate: &Gate) -> String {
    if gate.overall { format!("overall({})", condition(gate)) } else { condition(gate) }
}

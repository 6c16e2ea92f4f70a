//! A seeded number of conversations from each day.

use std::collections::{BinaryHeap, HashMap};

use super::day;
use super::values::is_set;
use crate::support::stable_hash;
use crate::trace::Trace;

/// The attribute by which a log itself marks a conversation as high-risk.
const HIGH_RISK: &str = "high_risk";

/// Why a conversation was chosen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pick {
    /// The draw chose it, be it high-risk or not. Only these estimate a rate without bias.
    Random,
    /// The draw passed it over, and it is high-risk.
    HighRisk,
}

impl Pick {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Random => "random",
            Self::HighRisk => "high_risk",
        }
    }
}

/// Draws the same conversations whatever their order. [`offer`](Self::offer) every conversation
/// in one pass, high-risk ones too, and then ask [`pick`](Self::pick) in a second.
#[derive(Debug)]
pub(crate) struct Sample {
    size: usize,
    by_day: bool,
    seed: String,
    /// The lowest tickets of each day.
    drawn: HashMap<String, BinaryHeap<u64>>,
}

impl Sample {
    pub(crate) fn new(per_day: usize, seed: u64) -> Self {
        Self { size: per_day, by_day: true, seed: seed.to_string(), drawn: HashMap::new() }
    }

    /// One draw from all days together, so that a quiet day weighs no more than its share.
    #[cfg(feature = "cli")]
    pub(crate) fn of_all_days(size: usize, seed: u64) -> Self {
        Self { by_day: false, ..Self::new(size, seed) }
    }

    pub(crate) fn offer(&mut self, trace: &Trace) {
        let ticket = self.ticket(trace);
        let drawn = self.drawn.entry(self.stratum(trace)).or_default();
        drawn.push(ticket);
        if drawn.len() > self.size {
            drawn.pop();
        }
    }

    /// `None` for a conversation that is left out.
    pub(crate) fn pick(&self, trace: &Trace, high_risk: bool) -> Option<Pick> {
        let last = self.drawn.get(&self.stratum(trace)).and_then(BinaryHeap::peek);
        if last.is_some_and(|last| self.ticket(trace) <= *last) {
            return Some(Pick::Random);
        }
        (high_risk || is_set(trace, HIGH_RISK)).then_some(Pick::HighRisk)
    }

    fn stratum(&self, trace: &Trace) -> String {
        if self.by_day { day(trace) } else { String::new() }
    }

    fn ticket(&self, trace: &Trace) -> u64 {
        stable_hash(&[&self.seed, trace.id().unwrap_or_default()])
    }
}

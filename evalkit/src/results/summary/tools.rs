//! Which tools were offered and expected, and each one's recall and precision for a gate.
//!
//! A faulted trial counts against every gated tool, as against every other gated metric. It counts
//! for as many calls as its row expects, or as any trial has, so a fault never raises a rate.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::confusion::Choice;
use crate::score::Route;
use crate::support::distinct;

const RECALL: &str = "recall";
const PRECISION: &str = "precision";

/// In place of a tool's name, each tool.
const EACH: &str = "*";

/// `recall.TOOL` or `precision.TOOL`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ToolRate<'a> {
    pub(crate) is_recall: bool,
    pub(crate) tool: &'a str,
}

impl<'a> ToolRate<'a> {
    pub(crate) fn of(metric: &'a str) -> Option<Self> {
        let (kind, tool) = metric.split_once('.')?;
        [RECALL, PRECISION].contains(&kind).then_some(Self { is_recall: kind == RECALL, tool })
    }

    pub(crate) fn is_for_each(self) -> bool {
        self.tool == EACH
    }

    /// The name of this rate for `tool`.
    pub(super) fn name_for(self, tool: &str) -> String {
        format!("{}.{tool}", if self.is_recall { RECALL } else { PRECISION })
    }
}

/// Of some calls, how many were right.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Share {
    pub(super) right: u32,
    pub(super) calls: u32,
}

/// What one trial adds to each tool's rates, by their names.
pub(super) fn shares(routes: &[Route]) -> HashMap<String, Share> {
    let mut shares = HashMap::<_, Share>::new();
    for (expected, called) in routes.iter().map(Choice::of) {
        for (kind, choice) in [(RECALL, &expected), (PRECISION, &called)] {
            let Choice::Tool(tool) = choice else { continue };
            let share = shares.entry(format!("{kind}.{tool}")).or_default();
            share.right += u32::from(expected == called);
            share.calls += 1;
        }
    }
    shares
}

/// The tools of one model's trials.
#[derive(Debug, Default)]
pub(super) struct Tools {
    pub(super) offered: BTreeSet<String>,
    expected: BTreeSet<String>,
    /// Some trial said what it expected, if only that nothing is called.
    has_routes: bool,
    /// Some trial ended in a fault, and what it expected is not known.
    has_unknown: bool,
    /// Each rate's share in the trials that have one. Kept only for a gate.
    pub(super) rates: HashMap<String, HashMap<u32, Share>>,
}

impl Tools {
    pub(super) fn add(&mut self, routes: &[Route], is_scored: bool) {
        self.has_routes |= !routes.is_empty();
        self.has_unknown |= routes.is_empty() && !is_scored;
        for tool in routes.iter().filter_map(|route| route.expected.as_ref()) {
            if !self.expected.contains(tool) {
                self.expected.insert(tool.clone());
            }
        }
    }

    /// The tools that were offered and that no trial expected. It is empty where that cannot be
    /// known.
    pub(super) fn never_expected(&self) -> Vec<String> {
        let is_known = self.has_routes && !self.has_unknown;
        self.offered.difference(&self.expected).filter(|_| is_known).cloned().collect()
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.offered.union(&self.expected).map(String::as_str)
    }

    /// The tools that `recall.*` or `precision.*` stands for in the trials `members`: those that
    /// are expected, those that a fault may hide, and for precision those that were called.
    pub(super) fn each(&self, rate: ToolRate, members: &[u32]) -> Vec<&str> {
        let members: HashSet<_> = members.iter().copied().collect();
        let mut tools = Vec::new();
        for (name, shares) in &self.rates {
            if let Some(seen) = ToolRate::of(name)
                && (seen.is_recall || !rate.is_recall)
                && shares.keys().any(|trial| members.contains(trial))
            {
                tools.push(seen.tool);
            }
        }
        if self.has_unknown {
            for hidden in self.offered.difference(&self.expected) {
                tools.push(hidden.as_str());
            }
        }
        distinct(tools)
    }
}

//! Decides whether the tools that a test names exist, once all its trials have shown theirs.
//!
//! A trial that names a tool which it was never offered proves nothing: the tool may be that of a
//! sub-agent which only other cases start. If no trial has it, the name is wrong, and a check on it
//! would hold for ever.

use std::collections::HashSet;

use indexmap::IndexMap;

use crate::results::record::TrialRecord;
use crate::score::Fault;
use crate::support::{Problem, stable_hash};
use crate::trace::{Listing, Trace, UnseenTool};

/// Any more are stored as they are, and a wrong name still fails the test.
const MOST_HELD: usize = 2000;

#[derive(Default)]
pub(super) struct ToolNames {
    /// Hashes of the names that exist, since each of a million rows may bring its own tools.
    seen: HashSet<u64>,
    /// Some request offered tools without naming them, so any name may exist.
    is_open: bool,
    /// The names that no trial has shown yet, each with what to say if none does.
    doubted: IndexMap<String, Problem>,
    /// The trials that mention those, which are not stored until the names are decided.
    held: Vec<(TrialRecord, Vec<String>)>,
}

impl ToolNames {
    pub(super) fn see<'a>(&mut self, names: impl IntoIterator<Item = &'a str>) {
        for name in names {
            if self.seen.insert(stable_hash(&[name])) {
                self.doubted.shift_remove(name);
            }
        }
    }

    /// Takes in what a trial's trace shows and what its evaluation named, and gives the names that
    /// are still in doubt.
    pub(super) fn learn(&mut self, trace: &Trace, unseen: Vec<UnseenTool>) -> Vec<String> {
        self.see(trace.tool_names());
        self.is_open |= trace.listing == Listing::Open;
        let mut in_doubt = Vec::new();
        for UnseenTool { name, problem } in unseen {
            if !self.seen.contains(&stable_hash(&[&name])) {
                self.doubted.entry(name.clone()).or_insert(problem);
                in_doubt.push(name);
            }
        }
        in_doubt
    }

    /// Keeps `trial` if it has names `in_doubt` and there is room, and otherwise gives it back.
    pub(super) fn hold(
        &mut self,
        trial: TrialRecord,
        in_doubt: Vec<String>,
    ) -> Option<TrialRecord> {
        if in_doubt.is_empty() || self.held.len() >= MOST_HELD {
            return Some(trial);
        }
        self.held.push((trial, in_doubt));
        None
    }

    pub(super) fn has_doubts(&self) -> bool {
        !self.is_open && !self.doubted.is_empty()
    }

    /// Gives the first wrong name's problem, and the held trials. Each that mentions a wrong name is
    /// now a fault.
    pub(super) fn decide(mut self) -> (Option<Problem>, Vec<TrialRecord>) {
        if self.is_open {
            self.doubted.clear();
        }
        let decided = self.held.into_iter().map(|(trial, names)| {
            match names.iter().find_map(|name| self.doubted.get(name)) {
                Some(problem) if trial.fault.is_none() => trial.overruled(Fault::Error, problem),
                _ => trial,
            }
        });
        let trials = decided.collect();
        (self.doubted.into_values().next(), trials)
    }
}

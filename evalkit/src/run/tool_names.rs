//! Decides whether the tools that a test names exist, once all its trials have shown theirs.
//!
//! If one trial names a tool that it was never offered, that proves nothing: the tool may belong to a
//! sub-agent that only other cases start. If no trial has the tool, the name is wrong, and a check
//! such as "never called" would always pass. Where nothing lists the tools, a name counts as wrong
//! only if it is one typo away from a known name.

use std::collections::HashSet;

use indexmap::IndexMap;

use crate::results::record::TrialRecord;
use crate::score::Fault;
use crate::support::front_end::FrontEnd;
use crate::support::{Problem, stable_hash};
use crate::trace::{Listing, Trace, UnseenTool, is_a_slip_of};

/// How many trials may be held back. Further ones are stored at once, and a wrong name still fails
/// the test.
const MOST_HELD: usize = 2000;

/// How many names are kept in full, to look for slips of them.
const MOST_SPELT: usize = 2000;

#[derive(Default)]
pub(super) struct ToolNames {
    /// Hashes of the names that exist, since each of a million rows may bring its own tools.
    seen: HashSet<u64>,
    spelt: Vec<String>,
    /// Some request offered tools without naming them.
    is_open: bool,
    /// The names that no trial has shown yet.
    doubted: IndexMap<String, UnseenTool>,
    /// The trials that mention a doubted name, each with those names. They are not stored until the
    /// names are decided.
    held: Vec<(TrialRecord, Vec<String>)>,
}

/// A name that no trial has shown to exist.
pub(super) struct WrongName {
    pub(super) name: String,
    pub(super) problem: Problem,
    /// It is one slip away from a name that does exist.
    pub(super) is_a_slip: bool,
}

impl ToolNames {
    pub(super) fn see<'a>(&mut self, names: impl IntoIterator<Item = &'a str>) {
        for name in names {
            if self.seen.insert(stable_hash(&[name])) {
                self.doubted.shift_remove(name);
                self.spelt.extend((self.spelt.len() < MOST_SPELT).then(|| name.to_owned()));
            }
        }
    }

    /// Takes in what a trial's trace shows and what its evaluation named, and gives the names that
    /// are wrong unless another trial has them.
    pub(super) fn learn(&mut self, trace: &Trace, unseen: Vec<UnseenTool>) -> Vec<String> {
        self.see(trace.tool_names());
        self.is_open |= trace.listing >= Listing::Deferred;
        let mut in_doubt = Vec::new();
        for tool in
            unseen.into_iter().filter(|tool| !self.seen.contains(&stable_hash(&[&tool.name])))
        {
            in_doubt.extend(tool.is_suspect.then(|| tool.name.clone()));
            let is_suspect = tool.is_suspect;
            self.doubted.entry(tool.name.clone()).or_insert(tool).is_suspect |= is_suspect;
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
        !self.doubted.is_empty()
    }

    pub(super) fn wrong_names(&self) -> Vec<WrongName> {
        let judge = |UnseenTool { name, problem, is_suspect }: &UnseenTool| {
            let meant = self.spelt.iter().find(|known| is_a_slip_of(name, known));
            let problem = match meant {
                Some(meant) => problem.clone().hint(format!("did you mean `{meant}`?")),
                None if *is_suspect && !self.is_open => problem.clone().reworded(|what| {
                    let remedy = match FrontEnd::current() {
                        FrontEnd::Command => "list it in a file for `--tools`",
                        FrontEnd::Rust => "declare it among the test's tools",
                    };
                    format!(
                        "{what}; if it belongs to a sub-agent that no case here starts, as when \
                         calls are withheld, {remedy}"
                    )
                }),
                None => return None,
            };
            Some(WrongName { name: name.clone(), problem, is_a_slip: meant.is_some() })
        };
        self.doubted.values().filter_map(judge).collect()
    }

    /// The held trials. Each that mentions one of the `wrong` names is now a fault.
    pub(super) fn release<'a>(
        self,
        wrong: impl Iterator<Item = &'a WrongName> + Clone,
    ) -> Vec<TrialRecord> {
        let decide = |(trial, names): (TrialRecord, Vec<String>)| match wrong
            .clone()
            .find(|wrong| names.contains(&wrong.name))
        {
            Some(wrong) if trial.fault.is_none() => trial.overruled(Fault::Error, &wrong.problem),
            _ => trial,
        };
        self.held.into_iter().map(decide).collect()
    }
}

//! Counts the calls that a dataset's rows expect, inside a shard and outside it.
//!
//! A tool's recall counts calls, and not cases. So a shard can tell that it has lost such a gate
//! only if it knows how many right calls the other shards could add.

use indexmap::IndexMap;
use serde::Deserialize;

use crate::cases::dataset::Row;
use crate::registry::Case;
use crate::results::record::{ExpectedCalls, Gate};
use crate::results::summary::ToolRate;
use crate::scoring::expect::named_tools;
use crate::support::distinct;

/// The counts by tool, for as long as they are wanted and can be known.
pub(super) struct CallCounter(Option<IndexMap<String, ExpectedCalls>>);

impl CallCounter {
    pub(super) fn new(is_shard: bool, gates: &[Gate]) -> Self {
        let gates_a_tool = gates.iter().any(|gate| ToolRate::of(&gate.metric).is_some());
        Self((is_shard && gates_a_tool).then(IndexMap::new))
    }

    pub(super) fn add(&mut self, case: &Case, is_in_this_shard: bool) {
        let Some(tools) = &mut self.0 else { return };
        let Ok(row) = Row::deserialize(&*case.fields) else {
            // Only the function knows what this case expects.
            self.0 = None;
            return;
        };
        for expected in row.all_expected() {
            let named = named_tools(std::slice::from_ref(expected)).unwrap_or_default();
            for tool in distinct(named) {
                let most = expected.most_calls_of(&tool);
                let calls = tools.entry(tool).or_default();
                match is_in_this_shard {
                    true => calls.this_shard += most,
                    false => calls.other_shards += most,
                }
            }
        }
    }

    pub(super) fn finish(self) -> IndexMap<String, ExpectedCalls> {
        self.0.unwrap_or_default()
    }
}

/// The tools that `case` expects or allows by name, if it is a row.
pub(super) fn tools_named_by(case: &Case) -> Vec<String> {
    let Ok(row) = Row::deserialize(&*case.fields) else { return Vec::new() };
    row.all_expected()
        .filter_map(|expected| named_tools(std::slice::from_ref(expected)))
        .flatten()
        .collect()
}

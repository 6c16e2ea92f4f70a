//! Checks that each canned result and injected failure has a tool to apply to.
//!
//! One with a misspelt name stands in for nothing: the real tool runs, and the trial passes without
//! having tested what it says.

use std::sync::{LazyLock, OnceLock};

use evalkit_providers::ToolSpec;
use evalkit_providers::conversation::full_name;
use serde_json::{Map, Value};

use super::interventions::Interventions;
use super::{Context, ModelError, Tool};
use crate::score::Fault;
use crate::support::text::excerpt;
use crate::support::{Problem, lock};
use crate::trace::{Listing, UnseenTool, near_miss};

/// What a trial's case says about tools, whether or not the evaluation reads it.
#[derive(Default)]
pub(crate) struct CaseTools {
    pub(crate) results: Map<String, Value>,
    /// The tools that its expectations name. `None` if they allow any call, or there are none.
    pub(crate) expected: Option<Vec<String>>,
}

/// Only a trial that reaches real tools needs its case read for this.
type LazyCaseTools = OnceLock<LazyLock<CaseTools, Box<dyn FnOnce() -> CaseTools + Send>>>;

/// A tool that the evaluation has asked evalkit to stand in for.
struct Target {
    name: String,
    /// Begins a message about it.
    mention: String,
}

impl Context {
    pub(crate) fn set_case_tools(&self, read: impl FnOnce() -> CaseTools + Send + 'static) {
        self.state::<LazyCaseTools>().get_or_init(|| LazyLock::new(Box::new(read)));
    }

    /// Turns on the canned `results` of the case, now that the trial can reach real tools. A trial
    /// with only fakes uses just the results in its prompt, since a case of the user's own type may
    /// mean something else by that field.
    pub(crate) fn guard_real_tools(&self) {
        if let Some(case) = self.state::<LazyCaseTools>().get() {
            let interventions = self.state::<Interventions>();
            let mut results = lock(&interventions.results);
            for (name, result) in &case.results {
                results.entry(name).or_insert_with(|| result.clone());
            }
        }
    }

    /// Call this before a real tool runs. It faults the trial if a canned result or an injected
    /// failure names a tool that is not on offer, unless there is reason to think that a sub-agent
    /// has that tool.
    pub(crate) fn check_targets(&self) -> Result<(), ModelError> {
        let targets = self.targets();
        if targets.is_empty() {
            return Ok(());
        }
        let head = self.recorder.head();
        let (offered, declared) = (head.offered_tools(), self.tools());
        let case = self.state::<LazyCaseTools>();
        let expected = case.get().and_then(|case| case.expected.as_ref());
        let is_misnamed = |Target { name, .. }: &&Target| {
            let is_known = full_name(name, offered.iter().map(ToolSpec::name)).is_some()
                || declared.iter().any(|tool| tool.name() == name);
            let is_ruled_out = match declared {
                [] => expected.is_some_and(|expected| !expected.contains(name)),
                _ => !declared.iter().any(Tool::may_reach_other_tools),
            };
            !is_known && (is_ruled_out || near_miss(name, offered).is_some())
        };
        let Some(Target { name, mention }) = targets.iter().find(is_misnamed) else {
            return Ok(());
        };
        let problem = UnseenTool::new(mention, name, offered).problem;
        let problem = problem.reworded(|what| format!("{what}, so no real tool was run"));
        let problem = match near_miss(name, offered) {
            None if declared.is_empty() => problem.hint(
                "correct the name; if it is a sub-agent's tool, name it in the row's `expected` \
                 too, under `$at_most` if the call is optional",
            ),
            _ => problem,
        };
        self.note_fault(Fault::Setup, problem.to_string());
        Err(ModelError::new(Fault::Setup, problem.to_string()))
    }

    /// The targets that the trial never offered or called.
    pub(crate) fn unseen_targets(&self) -> Vec<UnseenTool> {
        let targets = self.targets();
        if targets.is_empty() {
            return Vec::new();
        }
        let mut trace = self.trace();
        // evalkit cannot stand in for a tool that the vendor runs, so those do not help.
        if trace.listing == Listing::Open {
            trace.listing = Listing::Observed;
        }
        let unseen =
            |target: &Target| trace.unseen_tool(&target.mention, trace.meant(&target.name));
        targets.iter().filter_map(unseen).collect()
    }

    /// Says which injected failure no call has met, if there is one.
    pub(crate) fn unfired_failure(&self) -> Option<Problem> {
        let interventions = self.existing_state::<Interventions>()?;
        let failures = lock(&interventions.failures);
        let failure = failures.iter().find(|failure| !failure.has_fired)?;
        let (method, name) = (failure.method(), excerpt(&failure.tool, 80));
        let what = format!("no call of `{name}` met the failure that `{method}` injected");
        let problem = Problem::new(what).hint("inject it only in cases that lead to such a call");
        let offered = self.recorder.head().tools.unwrap_or_default();
        let names = || offered.iter().map(|tool| tool.name());
        let is_offered = names().any(|offered| offered == failure.tool);
        Some(if is_offered { problem } else { problem.suggest(&name, names()) })
    }

    fn targets(&self) -> Vec<Target> {
        let Some(interventions) = self.existing_state::<Interventions>() else { return Vec::new() };
        let mut targets = Vec::new();
        for name in lock(&interventions.results).keys() {
            targets.push(Target { name: name.clone(), mention: "in `results`, the tool".into() });
        }
        for failure in lock(&interventions.failures).iter().filter(|failure| !failure.has_fired) {
            let mention = format!("in `{}`, the tool", failure.method());
            targets.push(Target { name: failure.tool.clone(), mention });
        }
        targets
    }
}

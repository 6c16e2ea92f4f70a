//! A trial as it was recorded, and the faults that can be put into it.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use evalkit_providers::conversation::is_tool_search;
use evalkit_providers::{ToolCall, ToolChoice, ToolSpec};

use super::wrong_values::paths_in;
use crate::context::forced_tool;
use crate::model::{Exchange, Tape};
use crate::results::audit::{AgentFault, FaultKind};
use crate::results::record::TrialRecord;
use crate::results::store::Record;
use crate::results::summary::TrialWithoutTrace;
use crate::run::feed::Job;
use crate::score::schema::Schema;
use crate::scoring::expect::Leeway;
use crate::support::distinct;
use crate::trace::{CallRules, ToolStatus};

pub(super) struct Original {
    pub(super) job: Job,
    pub(super) record: TrialWithoutTrace,
    pub(super) tape: Arc<Tape>,
    pub(super) leeway: Leeway,
    /// The tools that had a call which ran and ended well.
    succeeded: BTreeSet<String>,
    /// The tools whose calls are in no answer that evalkit can edit: the vendor ran them, or the
    /// agent only reported them.
    pub(super) out_of_reach: BTreeSet<String>,
}

/// `record` as a summary reads it.
pub(super) fn without_trace(record: &TrialRecord) -> TrialWithoutTrace {
    let line = serde_json::to_vec(&Record::Trial(record)).unwrap_or_default();
    serde_json::from_slice(&line).unwrap_or_default()
}

/// Whether a call of `tool` does something, and is neither the reply nor a search for tools.
pub(super) fn is_an_action(tool: &str, rules: &CallRules) -> bool {
    !rules.is_answer_tool(tool) && !is_tool_search(tool, "")
}

/// Whether the model was free to call any of the request's tools.
pub(super) fn is_a_free_choice(exchange: &Exchange) -> bool {
    let choice = &exchange.request.settings.tool_choice;
    exchange.purpose.is_agent() && !matches!(choice, Some(ToolChoice::None | ToolChoice::Tool(_)))
}

impl Original {
    pub(super) fn new(job: Job, record: &TrialRecord, tape: Tape, leeway: Leeway) -> Self {
        let rules = &job.column().defaults.call_rules;
        let chosen = tape.exchanges.iter().flat_map(|exchange| &exchange.response.tool_calls);
        let chosen = HashSet::<&str>::from_iter(chosen.map(ToolCall::name));
        let (mut succeeded, mut out_of_reach) = (BTreeSet::new(), BTreeSet::new());
        for tool in
            record.trace.seen_tool_uses().filter(|tool| is_an_action(tool.call.name(), rules))
        {
            let name = tool.call.name();
            if !chosen.contains(name) {
                out_of_reach.insert(name.to_owned());
            } else if tool.status == ToolStatus::Ok {
                succeeded.insert(name.to_owned());
            }
        }
        Self {
            job,
            record: without_trace(record),
            tape: Arc::new(tape),
            leeway,
            succeeded,
            out_of_reach,
        }
    }

    pub(super) fn rules(&self) -> &Arc<CallRules> {
        &self.job.column().defaults.call_rules
    }

    /// The model's actions, each with the exchange that has it.
    pub(super) fn calls(&self) -> impl Iterator<Item = (&Exchange, &ToolCall)> {
        let exchanges = self.tape.exchanges.iter().filter(|exchange| exchange.purpose.is_agent());
        let calls = exchanges.flat_map(|exchange| {
            exchange.response.tool_calls.iter().map(move |call| (exchange, call))
        });
        calls.filter(|(_, call)| is_an_action(call.name(), self.rules()))
    }

    /// Every tool of every request.
    pub(super) fn tools(&self) -> impl Iterator<Item = &ToolSpec> {
        self.tape.exchanges.iter().flat_map(|exchange| &exchange.request.tools)
    }

    /// The faults that apply to it. A trial that fails gets only the agent that does nothing, whose
    /// score is of all cases.
    pub(super) fn faults(&self) -> Vec<AgentFault> {
        let mut faults = Vec::new();
        for (exchange, call) in self.calls() {
            let (tool, is_forced) = (call.name(), forced_tool(&exchange.request).is_some());
            if !is_forced {
                faults.push(AgentFault::new(FaultKind::Nothing, ""));
                faults.extend(
                    [FaultKind::Dropped, FaultKind::Repeated]
                        .map(|kind| AgentFault::new(kind, tool)),
                );
                faults.extend(
                    self.succeeded.get(tool).map(|_| AgentFault::new(FaultKind::Failed, tool)),
                );
            }
            // A call that an agent forces, and that nothing expects, is a title or the like.
            if !is_forced || exchange.request.wire.is_none() || self.leeway.names(tool) {
                let of_path = |argument| AgentFault {
                    argument,
                    ..AgentFault::new(FaultKind::Argument, tool)
                };
                let paths = call.arguments().map(paths_in).unwrap_or_default();
                faults.extend(paths.into_iter().map(of_path));
            }
        }
        let called = HashSet::<&str>::from_iter(self.calls().map(|(_, call)| call.name()));
        let free = self.tape.exchanges.iter().filter(|exchange| is_a_free_choice(exchange));
        for exchange in free {
            for tool in exchange.request.tools.iter().map(ToolSpec::name) {
                if is_an_action(tool, self.rules()) && !called.contains(tool) {
                    faults.push(AgentFault::new(FaultKind::Extra, tool));
                }
            }
        }
        faults
            .extend(self.out_of_reach.iter().map(|tool| AgentFault::new(FaultKind::Dropped, tool)));
        faults.retain(|fault| self.record.passed() || fault.kind == FaultKind::Nothing);
        distinct(faults)
    }

    /// If it passes, a fault for each argument in the schemas of the tools that its model chose.
    pub(super) fn declared_arguments(&self) -> impl Iterator<Item = AgentFault> {
        let chosen = self.calls().filter(|(exchange, _)| is_a_free_choice(exchange));
        let tools = chosen.filter(|_| self.record.passed()).filter_map(|(exchange, call)| {
            exchange.request.tools.iter().find(|tool| tool.name() == call.name())
        });
        let mut faults = Vec::new();
        for tool in tools {
            let Ok(schema) = Schema::of_tool(tool) else { continue };
            faults.extend(schema.property_names().into_iter().map(|name| AgentFault {
                argument: vec![name.to_owned()],
                ..AgentFault::new(FaultKind::Argument, tool.name())
            }));
        }
        distinct(faults).into_iter()
    }

    /// Whether `tool` runs in an audit, if it is a real one.
    pub(super) fn may_run(&self, tool: &str) -> bool {
        self.job.column().source.safe_tools.as_ref().is_some_and(|safe| safe.allows(tool))
    }

    /// Whether real tools run in an audit, so that a check may read their effects, and `tool` does not.
    pub(super) fn runs_only_others(&self, tool: &str) -> bool {
        !tool.is_empty() && !self.may_run(tool) && self.tools().any(|it| self.may_run(it.name()))
    }

    /// Whether the expectations say that an agent may do this, so that a pass with it is no gap.
    pub(super) fn allows(&self, AgentFault { kind, tool, .. }: &AgentFault) -> bool {
        match kind {
            FaultKind::Nothing => {
                self.calls().all(|(_, call)| self.leeway.makes_optional(call.name()))
            }
            FaultKind::Dropped => self.leeway.may_leave_out(tool),
            FaultKind::Repeated => self.leeway.may_repeat(tool),
            FaultKind::Extra => self.leeway.makes_optional(tool),
            FaultKind::Argument | FaultKind::Failed => false,
        }
    }
}

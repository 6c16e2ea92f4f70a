//! What one conversation shows.

use std::collections::BTreeMap;

use evalkit_providers::{Arguments, ToolCall, ToolSpec};
use serde_json::Value;

use super::Kind;
use crate::production::import;
use crate::score::schema::Schema;
use crate::support::Problem;
use crate::trace::{Ending, ModelCall, Purpose, Step, StepKind, ToolStatus, ToolUse, Trace};

const WHOLE_RUN: &str = "whole run";
const MODEL: &str = "model";

/// The signal of calls that a policy refused.
pub(super) const DENIED: &str = "denied";

/// The signal of calls that got no result. They are in no tool's error rate, so a tool that stops
/// answering would otherwise show nowhere.
pub(super) const NO_RESULT: &str = "no result";

/// The signal of runs whose log stops without saying how they ended, as that of a crash does.
pub(super) const NO_ENDING: &str = "ending unknown";

/// One run's part of each signal.
#[derive(Default)]
pub(super) struct Observed {
    /// Hits and tries.
    pub(super) rates: BTreeMap<(Kind, String), (u32, u32)>,
    /// Milliseconds in each layer.
    pub(super) latency: BTreeMap<String, f64>,
    /// US dollars in each layer; `None` when any part is unknown.
    pub(super) cost: BTreeMap<String, Option<f64>>,
    /// The tools that were called, at any depth.
    pub(super) tools: Vec<String>,
}

impl Observed {
    pub(super) fn of(trace: &Trace, tools: Option<&[ToolSpec]>) -> Result<Self, Problem> {
        let mut seen = Self::default();
        let requests = import::requests(trace);
        for request in &requests {
            seen.count(Kind::DependencyErrors, &request.to, request.failed);
            seen.time(format!("dependency {}", request.to), request.duration_ms);
        }
        for step in trace.walk().filter(|step| !step.given) {
            let Some(tool) = step.as_tool() else { continue };
            seen.tool(tool, step.duration_ms);
            // Requests show a dependency's failures more exactly than the tool that made them, so
            // the call counts for its server only if the trace has no request to that server.
            let server =
                tool.server.as_ref().filter(|server| requests.iter().all(|r| r.to != **server));
            if let (Some(server), true) = (server, ran(tool)) {
                seen.count(Kind::DependencyErrors, server, tool.status == ToolStatus::Error);
                seen.time(format!("dependency {server}"), step.duration_ms);
            }
        }
        seen.tools.sort();
        seen.tools.dedup();
        seen.models(&trace.steps, None);
        if let Some(tools) = tools {
            seen.schemas(trace, tools)?;
        }
        seen.count(Kind::Outcome, NO_ENDING, trace.ending().is_none());
        if let Some(ending) = trace.ending() {
            seen.count(Kind::Outcome, "not completed", *ending != Ending::Completed);
        }
        seen.totals(trace);
        Ok(seen)
    }

    fn count(&mut self, kind: Kind, name: &str, hit: bool) {
        let (hits, tries) = self.rates.entry((kind, name.to_owned())).or_default();
        (*hits, *tries) = (*hits + u32::from(hit), *tries + 1);
    }

    fn time(&mut self, layer: String, duration_ms: Option<f64>) {
        if let Some(duration_ms) = duration_ms {
            *self.latency.entry(layer).or_default() += duration_ms;
        }
    }

    fn tool(&mut self, tool: &ToolUse, duration_ms: Option<f64>) {
        let name = tool.call.name();
        self.tools.push(name.to_owned());
        self.count(Kind::BadCalls, DENIED, tool.status == ToolStatus::Denied);
        self.count(Kind::BadCalls, NO_RESULT, tool.status == ToolStatus::NotRun);
        if is_recorded(&tool.call) {
            self.count(Kind::BadCalls, "unparsable", tool.call.unparsable().is_some());
        }
        if ran(tool) {
            self.count(Kind::ToolErrors, name, tool.status == ToolStatus::Error);
            self.time(format!("tool {name}"), duration_ms);
        }
    }

    /// A model that a tool calls is part of that tool's layer.
    fn models(&mut self, steps: &[Step], tool: Option<&str>) {
        for step in steps.iter().filter(|step| !step.given) {
            match &step.kind {
                StepKind::Tool(inner) => self.models(&step.steps, Some(inner.call.name())),
                StepKind::Model(call) if call.purpose == Purpose::Agent => {
                    self.model(call, tool, step.duration_ms);
                }
                _ => {}
            }
        }
    }

    fn model(&mut self, call: &ModelCall, tool: Option<&str>, duration_ms: Option<f64>) {
        self.count(Kind::DependencyErrors, MODEL, call.error.is_some());
        if tool.is_none() {
            self.time(MODEL.to_owned(), duration_ms);
        }
        let layer = tool.map_or_else(|| MODEL.to_owned(), |tool| format!("tool {tool}"));
        let spent = self.cost.entry(layer).or_insert(Some(0.0));
        *spent = spent.zip(call.usage.cost).map(|(before, cost)| before + cost);
    }

    /// The agent must call only what is offered. A call inside a tool may be any function.
    fn schemas(&mut self, trace: &Trace, tools: &[ToolSpec]) -> Result<(), Problem> {
        let offered = |call: &ToolCall| tools.iter().find(|tool| tool.name() == call.name());
        let invented = trace.tool_calls().into_iter().filter(|call| offered(call).is_none());
        invented.for_each(|_| self.count(Kind::BadCalls, "schema failures", true));
        for ToolUse { call, .. } in trace.all_tool_uses().filter(|tool| is_recorded(&tool.call)) {
            let Some(tool) = offered(call) else { continue };
            let schema = Schema::of_tool(tool)?;
            let arguments = call.arguments().map(|arguments| Value::Object(arguments.clone()));
            let fits = arguments.is_some_and(|arguments| schema.violations(&arguments).is_empty());
            self.count(Kind::BadCalls, "schema failures", !fits);
        }
        Ok(())
    }

    fn totals(&mut self, trace: &Trace) {
        let stated =
            |keys: &[&str]| keys.iter().find_map(|key| import::number(trace.attribute(key)?));
        let ends = trace
            .steps
            .iter()
            .filter_map(|step| Some(step.start_ms? + step.duration_ms.unwrap_or(0.0)));
        let took = stated(&["duration_ms", "latency_ms"]).or(ends.reduce(f64::max));
        self.time(WHOLE_RUN.to_owned(), took);
        let added: Option<f64> = self.cost.values().copied().sum();
        let total = stated(&["cost", "cost_usd"]).or(added.filter(|_| !self.cost.is_empty()));
        for (key, cost) in &trace.attributes {
            if let Some(layer) = key.strip_prefix("cost.") {
                self.cost.insert(layer.to_owned(), import::number(cost));
            }
        }
        self.cost.insert(WHOLE_RUN.to_owned(), total);
    }
}

fn ran(tool: &ToolUse) -> bool {
    matches!(tool.status, ToolStatus::Ok | ToolStatus::Error)
}

fn is_recorded(call: &ToolCall) -> bool {
    *call.raw_arguments() != Arguments::Unknown
}

//! What an evaluation puts between the model and its tools: policies, injected failures and canned
//! results.

use std::sync::{Arc, Mutex};

use evalkit_providers::conversation::is_short_for;
use evalkit_providers::{Message, ToolCall, long_integer};
use serde_json::{Map, Value};

use super::{Context, ToolExchange, canned};
use crate::score::Fault;
use crate::support::text::excerpt;
use crate::support::{Problem, lock};
use crate::trace::{Handling, StepId, ToolStatus};

pub(super) const UNMATCHED: &str = "there is no result for these arguments";

pub(super) const OUTAGE: &str = "503 Service Unavailable";

type Policy = dyn Fn(&ToolCall) -> bool + Send + Sync;

#[derive(Default)]
pub(super) struct Interventions {
    denials: Mutex<Vec<(String, Arc<Policy>)>>,
    pub(super) failures: Mutex<Vec<Failure>>,
    /// Canned results, by tool name.
    pub(super) results: Mutex<Map<String, Value>>,
}

pub(super) struct Failure {
    pub(super) tool: String,
    message: String,
    once: bool,
    pub(super) has_fired: bool,
}

/// What a call is answered with in place of its tool.
pub(super) enum StandIn {
    Denial(String),
    Failure(String),
    Canned(Value),
    /// The case has results for the tool, and none for these arguments.
    Unmatched,
    /// An audit has the tool fail, as a real outage would.
    Outage,
}

impl StandIn {
    /// A stand-in counts as injected by the evaluation, but for two. Calling with arguments that the
    /// case has no result for is the agent's own mistake, and an audit's outage must seem real.
    pub(super) fn handling(&self) -> Handling {
        match self {
            Self::Unmatched | Self::Outage => Handling::Unstated,
            Self::Denial(_) | Self::Failure(_) | Self::Canned(_) => Handling::Injected,
        }
    }
}

impl Failure {
    /// The method that injected it.
    pub(super) fn method(&self) -> &'static str {
        if self.once { "cx.fail_once" } else { "cx.fail" }
    }
}

impl Interventions {
    fn denial(&self, call: &ToolCall) -> Option<String> {
        // A policy is the user's code, so it runs outside the lock.
        let denials = lock(&self.denials).clone();
        denials.into_iter().find(|(_, denies)| denies(call)).map(|(reason, _)| reason)
    }

    /// `is_meant` says whether a name, as the user wrote it, is that of the tool in question.
    fn failure(&self, is_meant: impl Fn(&str) -> bool) -> Option<String> {
        let mut failures = lock(&self.failures);
        let applies = |failure: &&mut Failure| {
            is_meant(&failure.tool) && !(failure.once && failure.has_fired)
        };
        let failure = failures.iter_mut().find(applies)?;
        failure.has_fired = true;
        Some(failure.message.clone())
    }
}

impl Context {
    /// Denies every call for which `policy` is true, at any depth, for the rest of the trial. The
    /// tool does not run, and the model is told `reason`. An answer tool is never denied.
    pub fn deny(
        &self,
        reason: impl Into<String>,
        policy: impl Fn(&ToolCall) -> bool + Send + Sync + 'static,
    ) {
        // The calls so far were made before it applied.
        self.check_reported_calls();
        lock(&self.state::<Interventions>().denials).push((reason.into(), Arc::new(policy)));
    }

    /// Makes every call of `tool` fail with `message`, at any depth, without running it. A trial in
    /// which no call meets the failure does not pass.
    pub fn fail(&self, tool: impl Into<String>, message: impl Into<String>) {
        self.inject(tool.into(), message.into(), false);
    }

    /// Makes the next call of `tool` fail with `message`. Say it twice for the next two calls. A
    /// trial in which no call meets the failure does not pass.
    pub fn fail_once(&self, tool: impl Into<String>, message: impl Into<String>) {
        self.inject(tool.into(), message.into(), true);
    }

    fn inject(&self, tool: String, message: String, once: bool) {
        self.check_reported_calls();
        let failure = Failure { tool, message, once, has_fired: false };
        lock(&self.state::<Interventions>().failures).push(failure);
    }

    /// Has a model's calls of these tools answered with these results, for the rest of the trial.
    pub(crate) fn add_canned_results(&self, results: &Map<String, Value>) {
        if !results.is_empty() {
            lock(&self.state::<Interventions>().results).extend(results.clone());
        }
    }

    /// The policy that refuses `call`, if one does.
    pub(super) fn denial(&self, call: &ToolCall) -> Option<StandIn> {
        self.state::<Interventions>().denial(call).map(StandIn::Denial)
    }

    /// The failure that the evaluation has injected into `tool`, if one is due.
    pub(super) fn injected_failure(&self, tool: &str) -> Option<StandIn> {
        let failure = self.state::<Interventions>().failure(|written| self.means(written, tool));
        failure.map(StandIn::Failure)
    }

    /// Whether the user means `tool` by `written`, which may leave out its namespace.
    fn means(&self, written: &str, tool: &str) -> bool {
        written == tool
            || is_short_for(written, tool) && self.recorder.head().meant(written) == tool
    }

    /// What an audit, a stress or the case puts in place of a model's call.
    pub(super) fn stress_or_canned_result(
        &self,
        call: &ToolCall,
        is_incidental: bool,
    ) -> Option<StandIn> {
        let tool = call.name();
        if self.trial.backend.breaks(tool) {
            return Some(StandIn::Outage);
        }
        // A title, a verdict or a search for tools is no action whose failure a stress could test.
        let stressed = (!is_incidental).then(|| self.stress_failure(tool)).flatten();
        stressed.map(|why| StandIn::Failure(why.into())).or_else(|| {
            let interventions = self.state::<Interventions>();
            let results = lock(&interventions.results);
            let by_short_name = || results.iter().find(|(written, _)| self.means(written, tool));
            let own = results.get(tool).or_else(|| Some(by_short_name()?.1))?;
            let result = canned::result_for(own, call);
            Some(result.map_or(StandIn::Unmatched, StandIn::Canned))
        })
    }

    /// Answers a model's call before it reaches an agent's own tool, if a policy, an injected failure
    /// or a canned result applies. `step` is the call's.
    pub(crate) fn intercept(
        &self,
        step: StepId,
        call: &ToolCall,
        is_incidental: bool,
    ) -> Option<Message> {
        let stand_in = (self.denial(call))
            .or_else(|| self.injected_failure(call.name()))
            .or_else(|| self.stress_or_canned_result(call, is_incidental))?;
        let handling = stand_in.handling();
        let (status, result, told) = match stand_in {
            StandIn::Denial(why) => (ToolStatus::Denied, why.clone().into(), Err(why)),
            StandIn::Failure(why) => (ToolStatus::Error, why.clone().into(), Err(why)),
            StandIn::Unmatched => (ToolStatus::Error, UNMATCHED.into(), Err(UNMATCHED.to_owned())),
            StandIn::Outage => (ToolStatus::Error, OUTAGE.into(), Err(OUTAGE.to_owned())),
            StandIn::Canned(result) => {
                let text =
                    result.as_str().map_or_else(|| long_integer::to_text(&result), str::to_owned);
                (self.status_of(&result), result, Ok(text))
            }
        };
        self.recorder.update(step, |step| {
            step.set_result(status, Some(result));
            step.note(|known| known.handling = handling);
        });
        let (Ok(text) | Err(text)) = &told;
        let exchange = ToolExchange::new(call, text.clone().into(), told.is_err());
        self.trial.backend.keep_result(ToolExchange { is_stand_in: true, ..exchange });
        Some(Message::tool_result(call, told))
    }

    /// The status of a call that gave `result` and raised no error.
    pub(crate) fn status_of(&self, result: &Value) -> ToolStatus {
        self.call_rules().status(ToolStatus::Ok, Some(result))
    }

    /// Faults the trial if a policy or an injected failure should have applied to a call that the
    /// agent or the vendor ran by itself. evalkit cannot intercept such a call, so the trial did not
    /// test what it claims to.
    pub(crate) fn check_reported_calls(&self) {
        let reported = self.recorder.take_reported();
        for tool in reported.iter().filter(|tool| tool.status != ToolStatus::Denied) {
            let (interventions, name) = (self.state::<Interventions>(), tool.call.name());
            if self.call_rules().is_answer_tool(name) {
                continue;
            }
            let denied = interventions.denial(&tool.call).map(|_| "cx.deny");
            let Some(missed) = denied.or_else(|| self.injected_failure(name).map(|_| "cx.fail"))
            else {
                continue;
            };
            let (who, hint) = match tool.provenance.handling {
                Handling::Owed => ("vendor", "have the agent run this tool, or leave it out"),
                _ => (
                    "agent",
                    "point the agent at `cx.proxy()`, or have it run its calls with `cx.dispatch(call)`",
                ),
            };
            let name = excerpt(name, 60);
            let what = format!("the {who} ran `{name}` itself, so `{missed}` could not stop it");
            return self.note_fault(Fault::Setup, Problem::new(what).hint(hint).to_string());
        }
    }
}

//! The policies and injected failures that a trial puts between the model and its tools.

use std::sync::{Arc, Mutex};

use evalkit_providers::{Message, ToolCall};
use serde_json::{Map, Value};

use super::Context;
use crate::score::Fault;
use crate::support::text::excerpt;
use crate::support::{Problem, lock};
use crate::trace::{StepId, ToolStatus};

type Policy = dyn Fn(&ToolCall) -> bool + Send + Sync;

#[derive(Default)]
pub(super) struct Interventions {
    denials: Mutex<Vec<(String, Arc<Policy>)>>,
    failures: Mutex<Vec<Failure>>,
    /// The case's canned results by tool name, for an agent behind the proxy.
    results: Mutex<Map<String, Value>>,
}

struct Failure {
    tool: String,
    message: String,
    once: bool,
}

impl Interventions {
    pub(super) fn denial(&self, call: &ToolCall) -> Option<String> {
        // A policy is the user's code, so it runs outside the lock.
        let denials = lock(&self.denials).clone();
        denials.into_iter().find(|(_, denies)| denies(call)).map(|(reason, _)| reason)
    }

    pub(super) fn failure(&self, tool: &str) -> Option<String> {
        let mut failures = lock(&self.failures);
        let at = failures.iter().position(|failure| failure.tool == tool)?;
        Some(if failures[at].once {
            failures.remove(at).message
        } else {
            failures[at].message.clone()
        })
    }
}

impl Context {
    /// Denies every call for which `policy` is true, at any depth, for the rest of the trial. The
    /// tool does not run, and the model is told `reason`.
    pub fn deny(
        &self,
        reason: impl Into<String>,
        policy: impl Fn(&ToolCall) -> bool + Send + Sync + 'static,
    ) {
        // The calls so far were made before it applied.
        self.check_reported_calls();
        lock(&self.state::<Interventions>().denials).push((reason.into(), Arc::new(policy)));
    }

    /// Makes every call of `tool` fail with `message`, at any depth, without running it.
    pub fn fail(&self, tool: impl Into<String>, message: impl Into<String>) {
        self.inject(Failure { tool: tool.into(), message: message.into(), once: false });
    }

    /// Makes the next call of `tool` fail with `message`. Say it twice for the next two calls.
    pub fn fail_once(&self, tool: impl Into<String>, message: impl Into<String>) {
        self.inject(Failure { tool: tool.into(), message: message.into(), once: true });
    }

    fn inject(&self, failure: Failure) {
        self.check_reported_calls();
        lock(&self.state::<Interventions>().failures).push(failure);
    }

    /// Has [`Self::intercept`] answer the calls of these tools.
    pub(crate) fn add_canned_results(&self, results: &Map<String, Value>) {
        if !results.is_empty() {
            lock(&self.state::<Interventions>().results).extend(results.clone());
        }
    }

    /// Answers a call before it reaches an agent's own tool, if a policy, an injected failure or a
    /// canned result applies. `step` is the call's, and `is_main` says that it is in the main conversation.
    pub(crate) fn intercept(
        &self,
        step: StepId,
        call: &ToolCall,
        is_main: bool,
    ) -> Option<Message> {
        let interventions = self.state::<Interventions>();
        let denial = interventions.denial(call).map(|why| (ToolStatus::Denied, why.into()));
        let (status, result) = denial
            .or_else(|| Some((ToolStatus::Error, interventions.failure(call.name())?.into())))
            .or_else(|| {
                Some((
                    ToolStatus::Error,
                    is_main.then(|| self.stress_failure(call.name()))??.into(),
                ))
            })
            .or_else(|| {
                Some((ToolStatus::Ok, lock(&interventions.results).get(call.name())?.clone()))
            })?;
        let text = result.as_str().map_or_else(|| result.to_string(), str::to_owned);
        self.recorder.update(step, |step| step.settle(status, Some(result)));
        Some(Message::tool_result(
            call,
            if status == ToolStatus::Ok { Ok(text) } else { Err(text) },
        ))
    }

    /// An agent that runs its own tools is out of reach of policies and injected failures. If one
    /// applied to such a call, the trial did not test what it says, and is a fault.
    pub(crate) fn check_reported_calls(&self) {
        let reported = self.recorder.take_reported();
        for tool in reported.iter().filter(|tool| tool.status != ToolStatus::Denied) {
            let (interventions, name) = (self.state::<Interventions>(), tool.call.name());
            let denied = interventions.denial(&tool.call).map(|_| "cx.deny");
            if let Some(missed) = denied.or_else(|| interventions.failure(name).map(|_| "cx.fail"))
            {
                let name = excerpt(name, 60);
                let what =
                    format!("the agent ran `{name}` itself, so `{missed}` could not stop it");
                let hint = "point the agent at `cx.proxy()`, or have it run its calls with `cx.dispatch(call)`";
                return self.note_fault(Fault::Setup, Problem::new(what).hint(hint).to_string());
            }
        }
    }
}

//! Reads the calls out of a model's answer, and notes for each whether its request offered that tool.

use evalkit_providers::conversation::Unanswered;
use evalkit_providers::{Request, Response, ToolChoice, Unlisted};

use super::Context;
use crate::trace::{
    CallResult, CallRules, Chooser, Handling, Listing, Offered, Provenance, Step, StepKind, ToolUse,
};

/// The server of a call that the vendor ran with a tool of its own.
const VENDOR: &str = "vendor";

/// The calls that the client is to run, in order.
pub(crate) fn client_calls(request: &Request, response: &Response) -> Vec<ToolUse> {
    let mut forced = forced_tool(request);
    let calls = response.tool_calls.iter().map(|call| {
        let provenance = Provenance {
            chooser: Chooser::Model,
            offered: offered(request, call.name()),
            is_forced: forced.take_if(|name| *name == call.name()).is_some(),
            handling: Handling::Unstated,
        };
        ToolUse { provenance, ..ToolUse::not_run(call.clone()) }
    });
    calls.collect()
}

/// The tool that `tool_choice` names.
pub(crate) fn forced_tool(request: &Request) -> Option<&str> {
    match &request.settings.tool_choice {
        Some(ToolChoice::Tool(name)) => Some(name),
        _ => None,
    }
}

fn offered(request: &Request, name: &str) -> Offered {
    let wire = request.wire.as_deref();
    let is_own = request.tools.iter().any(|tool| tool.name() == name);
    if request.settings.tool_choice == Some(ToolChoice::None)
        || is_own && wire.is_some_and(|wire| wire.rules_out(request, name))
    {
        return Offered::No;
    }
    let other = wire.map(|wire| wire.other_tools());
    let listed = other.into_iter().flat_map(|other| &other.listed);
    match listed.chain(&request.tools).rfind(|tool| tool.name() == name) {
        Some(tool) => Offered::As(tool.clone()),
        None if other.is_some_and(|other| other.may_have_unlisted(name)) => Offered::ByTheVendor,
        None => Offered::No,
    }
}

/// What the vendor did before it gave an answer.
#[derive(Default)]
pub(super) struct VendorWork {
    /// The calls that it ran, each with its result if the answer holds that too.
    pub(super) calls: Vec<ToolUse>,
    /// Results for the calls of an earlier answer.
    late_results: Vec<CallResult>,
    /// Why the answer may hold more calls.
    pub(super) unknown_calls: Option<String>,
}

impl VendorWork {
    pub(super) fn of(response: &Response, rules: &CallRules) -> Self {
        let (mut work, mut waiting) = (Self::default(), Unanswered::default());
        for item in response.unlisted() {
            match item {
                Unlisted::Call(call, server) => {
                    waiting.add(&call, work.calls.len());
                    let provenance = Provenance {
                        chooser: Chooser::Model,
                        offered: Offered::ByTheVendor,
                        is_forced: false,
                        handling: Handling::Owed,
                    };
                    let server = Some(server.unwrap_or(VENDOR).to_owned());
                    work.calls.push(ToolUse { server, provenance, ..ToolUse::not_run(call) });
                }
                Unlisted::Result(result) => {
                    let mut result = CallResult::read(&result);
                    result.status = rules.status(result.status, result.content.as_ref());
                    match waiting.answer(&result.id, &result.name) {
                        Some(at) => work.calls[at].set_result(result.status, result.content),
                        None => work.late_results.push(result),
                    }
                }
                Unlisted::Unknown(what) => {
                    work.unknown_calls.get_or_insert_with(|| {
                        format!("a model's answer holds {what}, which evalkit cannot read")
                    });
                }
            }
        }
        work
    }
}

impl Context {
    /// Notes the tools that `request` offers.
    pub(crate) fn trace_offer(&self, request: &Request) {
        self.recorder.offer(&request.tools);
        let Some(other) = request.wire.as_ref().map(|wire| wire.other_tools()) else { return };
        self.recorder.offer(&other.listed);
        let has_unlisted =
            other.has_remote_tools || other.has_stored_tools || !other.toolsets.is_empty();
        self.recorder.set_listing(if has_unlisted {
            Listing::Open
        } else if other.has_unloaded_tools {
            Listing::Deferred
        } else {
            Listing::Observed
        });
    }

    /// Adds the calls that the vendor ran. No policy could have stopped them.
    pub(super) fn trace_vendor_work(&self, response: &Response) {
        let VendorWork { calls, late_results, unknown_calls } =
            VendorWork::of(response, self.call_rules());
        let recorder = &self.recorder;
        let listed = response.remote_tools();
        if !listed.is_empty() {
            recorder.offer(&listed);
        }
        unknown_calls.into_iter().for_each(|why| recorder.set_unknown_calls(why));
        for CallResult { id, status, content, .. } in late_results {
            match recorder.owed_by_vendor(&id) {
                Some(step) => recorder.update(step, |step| step.set_result(status, content)),
                None => recorder.set_unknown_calls(
                    "a model's answer holds the result of a call that evalkit did not see".into(),
                ),
            }
        }
        for tool in calls {
            // A call that had to be approved comes twice: once to ask, and once with its result.
            let asked = recorder.owed_by_vendor(tool.call.id());
            let has_run = !tool.is_waiting();
            let kind = StepKind::Tool(tool);
            let step = match asked {
                Some(step) => {
                    recorder.update(step, |step: &mut Step| step.kind = kind);
                    step
                }
                None => recorder.add(kind),
            };
            if has_run {
                recorder.note_reported(step);
            }
        }
    }
}

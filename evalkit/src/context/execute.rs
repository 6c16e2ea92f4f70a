//! Executes one tool call, under the trial's policies and injected failures.

use evalkit_providers::{Message, ToolCall, long_integer};
use serde_json::{Map, Value};

use super::interventions::{OUTAGE, StandIn, UNMATCHED};
use super::{Body, Context, FINAL_TEXT, Tool};
use crate::score::schema::Schema;
use crate::support::{public_error, unwind};
use crate::trace::{Chooser, Handling, StepId, ToolSpan, ToolStatus};

/// A tool call did not succeed. The message is what a model would be told.
#[derive(Clone, Debug)]
pub struct ToolError {
    status: ToolStatus,
    message: String,
    /// The message with a source location, for the trace alone: a recording must survive an edit
    /// that only moves lines.
    located: Option<String>,
}
public_error!(ToolError, message);

impl ToolError {
    fn new(status: ToolStatus, message: impl Into<String>) -> Self {
        Self { status, message: message.into(), located: None }
    }

    fn failed(message: impl Into<String>) -> Self {
        Self::new(ToolStatus::Error, message)
    }

    fn panicked(panic: unwind::Panic) -> Self {
        let error = Self::failed(format!("the tool panicked: {}", panic.message));
        Self { located: Some(panic.to_string()), ..error }
    }

    /// Whether the call failed, was denied, or had nothing to run it.
    pub fn status(&self) -> ToolStatus {
        self.status
    }
}

/// A real tool was not allowed to run, and its call has no earlier result.
#[derive(Debug)]
#[cfg_attr(not(feature = "mcp"), allow(dead_code))]
pub(crate) struct NotRun(pub(crate) String);
public_error!(NotRun, 0);

/// What the model is told of `call`.
pub(crate) fn result_message(call: &ToolCall, result: Result<Value, ToolError>) -> Message {
    let as_text = |result| match result {
        Value::String(text) => text,
        other => long_integer::to_text(&other),
    };
    Message::tool_result(call, result.map(as_text).map_err(|error| error.to_string()))
}

impl Context {
    /// Runs `tool` with these arguments and adds the call to the trace: inside a fake, beneath
    /// that tool's own call. Policies and injected failures apply.
    pub async fn call(&self, tool: &Tool, arguments: impl Into<Value>) -> Result<Value, ToolError> {
        let call = ToolCall::new(tool.name(), arguments.into());
        let span = self.recorder.begin(&call, Chooser::Code);
        self.execute(span, &call, Some(tool), Chooser::Code).await
    }

    /// Runs a call that a model asked for with the evaluation's tool of that name, for an agent
    /// that has a loop of its own.
    pub async fn dispatch(&self, call: &ToolCall) -> Result<Value, ToolError> {
        let is_called = |tool: &&Tool| tool.name() == call.name();
        let own = self.trial.defaults.tools.iter().find(is_called);
        let tool =
            self.tools().iter().find(is_called).map(|offered| self.varied_tool(&offered.spec, own));
        let tool = tool.or_else(|| self.decoy(call.name()));
        let span = self.recorder.begin(call, Chooser::Model);
        self.execute(span, call, tool.as_ref(), Chooser::Model).await
    }

    /// Runs the call that a model asked for in `step`.
    pub(crate) async fn run_call(
        &self,
        step: StepId,
        call: &ToolCall,
        tool: Option<&Tool>,
    ) -> Result<Value, ToolError> {
        self.execute(self.recorder.resume(step), call, tool, Chooser::Model).await
    }

    /// Answers `call` with what stands in for it, or else with the tool's fake, and ends its step.
    async fn execute(
        &self,
        mut span: ToolSpan,
        call: &ToolCall,
        tool: Option<&Tool>,
        chooser: Chooser,
    ) -> Result<Value, ToolError> {
        if let Some(server) = tool.and_then(Tool::server) {
            span = span.server(server);
        }
        let (outcome, handling) = match self.prepare(call, tool, chooser) {
            Err(error) => (Err(error), Handling::Unstated),
            Ok(Action::StandIn(stand_in)) => {
                let handling = stand_in.handling();
                (stand_in.into_outcome(), handling)
            }
            Ok(Action::Run(tool, arguments)) => {
                let is_canned = tool.body == Body::Canned;
                let handling = if is_canned { Handling::Injected } else { Handling::Unstated };
                (self.inside(&span).run_fake(tool, arguments).await, handling)
            }
        };
        self.recorder.update(span.step(), |step| step.note(|known| known.handling = handling));
        match &outcome {
            Ok(result) => span.set(self.status_of(result), result.clone()),
            Err(error) => {
                span.set(error.status, error.located.as_deref().unwrap_or(&error.message).into());
            }
        }
        outcome
    }

    /// Decides what answers `call`. `Err` means that the call itself is at fault.
    fn prepare<'a>(
        &self,
        call: &'a ToolCall,
        tool: Option<&'a Tool>,
        chooser: Chooser,
    ) -> Result<Action<'a>, ToolError> {
        let name = call.name();
        let tool = tool.ok_or_else(|| ToolError::failed(format!("there is no tool `{name}`")))?;
        let arguments = call
            .arguments()
            .ok_or_else(|| ToolError::failed("the arguments are not one JSON object"))?;
        if self.call_rules().is_answer_tool(name) {
            check_arguments(tool, arguments)?;
            return Ok(match tool.fake {
                Some(_) => Action::Run(tool, arguments),
                None => Action::StandIn(StandIn::Canned(FINAL_TEXT.into())),
            });
        }
        if let Some(denial) = self.denial(call) {
            return Ok(Action::StandIn(denial));
        }
        check_arguments(tool, arguments)?;
        let is_real = tool.server().is_some();
        if is_real {
            self.guard_real_tools();
        }
        let for_a_model =
            || (chooser == Chooser::Model).then(|| self.stress_or_canned_result(call, false))?;
        if let Some(stand_in) = self.injected_failure(name).or_else(for_a_model) {
            return Ok(Action::StandIn(stand_in));
        }
        if is_real && let Err(error) = self.check_targets() {
            return Err(ToolError::new(ToolStatus::NotRun, error.to_string()));
        }
        Ok(Action::Run(tool, arguments))
    }

    async fn run_fake(self, tool: &Tool, arguments: &Arguments) -> Result<Value, ToolError> {
        let Some(fake) = &tool.fake else {
            let name = tool.name();
            let message = format!("`{name}` was not run: it has no fake and no canned result");
            return Err(ToolError::new(ToolStatus::NotRun, message));
        };
        match unwind::catch_async(async { fake(self, arguments.clone()).await }).await {
            // A real tool says that it was kept from running with an error of this type.
            Ok(Err(error)) if error.causes().any(|cause| cause.is::<NotRun>()) => {
                Err(ToolError::new(ToolStatus::NotRun, error.to_string()))
            }
            Ok(result) => result.map_err(|error| ToolError::failed(error.to_string())),
            Err(panic) => Err(ToolError::panicked(panic)),
        }
    }
}

type Arguments = Map<String, Value>;

/// What answers a call.
enum Action<'a> {
    StandIn(StandIn),
    Run(&'a Tool, &'a Arguments),
}

impl StandIn {
    fn into_outcome(self) -> Result<Value, ToolError> {
        match self {
            Self::Denial(reason) => Err(ToolError::new(ToolStatus::Denied, reason)),
            Self::Failure(message) => Err(ToolError::failed(message)),
            Self::Canned(result) => Ok(result),
            Self::Outage => Err(ToolError::failed(OUTAGE)),
            Self::Unmatched => Err(ToolError::failed(UNMATCHED)),
        }
    }
}

/// Checks the arguments against the tool's schema. It skips an MCP tool, whose server checks them
/// itself, and a schema that does not compile.
fn check_arguments(tool: &Tool, arguments: &Arguments) -> Result<(), ToolError> {
    let (None, Ok(schema)) = (tool.server(), Schema::of_tool(&tool.spec)) else { return Ok(()) };
    let violations = schema.violations(&arguments.clone().into());
    if violations.is_empty() {
        return Ok(());
    }
    Err(ToolError::failed(format!("invalid arguments: {}", violations.join("; "))))
}

//! Executes one tool call, under the trial's policies and injected failures.

use evalkit_providers::{Message, ToolCall, long_integer};
use serde_json::Value;

use super::interventions::Interventions;
use super::{Context, Tool};
use crate::score::schema::Schema;
use crate::support::{public_error, unwind};
use crate::trace::{ToolSpan, ToolStatus};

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

/// Who asks for a call.
pub(crate) enum Caller<'a> {
    /// With the case's canned result for that tool, if it has one.
    Model(Option<&'a Value>),
    Code,
}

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
        self.execute(self.recorder.begin(&call), &call, Some(tool), Caller::Code).await
    }

    /// Runs a call that a model asked for with the evaluation's tool of that name, for an agent
    /// that has a loop of its own.
    pub async fn dispatch(&self, call: &ToolCall) -> Result<Value, ToolError> {
        let is_called = |tool: &&Tool| tool.name() == call.name();
        let own = self.trial.defaults.tools.iter().find(is_called);
        let tool = self.tools().iter().find(is_called).map(|it| self.varied_tool(&it.spec, own));
        let tool = tool.or_else(|| self.decoy(call.name()));
        self.execute(self.recorder.begin(call), call, tool.as_ref(), Caller::Model(None)).await
    }

    /// Runs and traces `call`, if it is of a tool that a stress added.
    pub(super) async fn answer_decoy(&self, call: &ToolCall) -> Option<Message> {
        let decoy = self.decoy(call.name())?;
        let result =
            self.execute(self.recorder.begin(call), call, Some(&decoy), Caller::Code).await;
        Some(result_message(call, result))
    }

    /// Answers `call` with the canned result or else the tool's fake, and ends its step.
    pub(crate) async fn execute(
        &self,
        mut span: ToolSpan,
        call: &ToolCall,
        tool: Option<&Tool>,
        caller: Caller<'_>,
    ) -> Result<Value, ToolError> {
        if let Some(server) = tool.and_then(Tool::server) {
            span = span.server(server);
        }
        let (canned, may_be_stressed) = match caller {
            Caller::Model(canned) => (canned, self.recorder.is_at_top()),
            Caller::Code => (None, false),
        };
        let outcome = self.inside(&span).attempt(call, tool, canned, may_be_stressed).await;
        match &outcome {
            Ok(result) => span.set(ToolStatus::Ok, result.clone()),
            Err(error) => {
                span.set(error.status, error.located.as_deref().unwrap_or(&error.message).into());
            }
        }
        outcome
    }

    async fn attempt(
        self,
        call: &ToolCall,
        tool: Option<&Tool>,
        canned: Option<&Value>,
        may_be_stressed: bool,
    ) -> Result<Value, ToolError> {
        let name = call.name();
        let tool = tool.ok_or_else(|| ToolError::failed(format!("there is no tool `{name}`")))?;
        let arguments = call
            .arguments()
            .ok_or_else(|| ToolError::failed("the arguments are not one JSON object"))?;
        let interventions = self.state::<Interventions>();
        if let Some(reason) = interventions.denial(call) {
            return Err(ToolError::new(ToolStatus::Denied, reason));
        }
        // A server judges its own arguments, and a schema that does not compile judges nothing.
        if let (None, Ok(schema)) = (tool.server(), Schema::of_tool(&tool.spec)) {
            let violations = schema.violations(&arguments.clone().into());
            if !violations.is_empty() {
                return Err(ToolError::failed(format!(
                    "invalid arguments: {}",
                    violations.join("; ")
                )));
            }
        }
        if let Some(message) = interventions.failure(name) {
            return Err(ToolError::failed(message));
        }
        if may_be_stressed && let Some(message) = self.stress_failure(name) {
            return Err(ToolError::failed(message));
        }
        if let Some(result) = canned {
            return Ok(result.clone());
        }
        let Some(fake) = &tool.fake else {
            let message = format!("`{name}` was not run: it has no fake and no canned result");
            return Err(ToolError::new(ToolStatus::NotRun, message));
        };
        match unwind::catch_async(async { fake(self, arguments.clone()).await }).await {
            Ok(result) => result.map_err(|error| ToolError::failed(error.to_string())),
            Err(panic) => Err(ToolError::panicked(panic)),
        }
    }
}

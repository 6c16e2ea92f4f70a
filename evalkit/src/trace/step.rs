//! The nodes of a trace.

use std::borrow::Cow;

use evalkit_providers::json::storable;
use evalkit_providers::{Image, Stop, ToolCall, Usage, long_integer};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Handling, Provenance};

/// One thing that happened, and what happened inside it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Step {
    /// What it was.
    #[serde(flatten)]
    pub kind: StepKind,
    /// When it began, in milliseconds since the trace began.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub start_ms: Option<f64>,
    /// How long it took, in milliseconds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub duration_ms: Option<f64>,
    /// It is part of a history that the case supplied, so the agent gets no credit or blame for it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub given: bool,
    /// It seems to be part of a side conversation that went through the proxy, such as a title's or
    /// a sub-agent's. Its words are shown apart from the main conversation's. Its calls are scored
    /// like any others.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub aside: bool,
    /// What happened inside it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<Step>,
}

/// The kinds of step. A model's turn is a `Model` step followed by its text as a `Message` and
/// one `Tool` step for each call, so logs without model calls have the same shape.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StepKind {
    /// Something that was said.
    Message(Utterance),
    /// A call to a model.
    Model(ModelCall),
    /// A call to a tool.
    Tool(ToolUse),
    /// A record that a tool returned.
    Evidence(Evidence),
    /// A business rule that was applied.
    Rule(Rule),
    /// An image that the model was shown: the user's, or one in a tool's result.
    Image(Image),
}

/// Who spoke.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Role {
    /// The system prompt.
    System,
    /// The user, real or simulated.
    User,
    /// The agent.
    Assistant,
}

/// Something that was said.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Utterance {
    /// Who said it.
    pub role: Role,
    /// The words.
    pub text: String,
}

/// On whose behalf a model was called. Each is recorded and costed as its own layer.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Purpose {
    /// The model under test.
    #[default]
    Agent,
    /// The judge.
    Judge,
    /// The simulated user.
    User,
}

impl Purpose {
    pub(crate) fn is_agent(&self) -> bool {
        *self == Self::Agent
    }
}

/// A call to a model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ModelCall {
    /// The model that answered; empty when unknown.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// On whose behalf it was called.
    #[serde(skip_serializing_if = "Purpose::is_agent")]
    pub purpose: Purpose,
    /// Why it stopped; `None` when it gave no answer, or a log does not say.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stop: Option<Stop>,
    /// Tokens and cost.
    pub usage: Usage,
    /// Why it gave no answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// What became of a tool call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ToolStatus {
    /// It ran and succeeded.
    Ok,
    /// It ran and failed, or never finished.
    Error,
    /// A policy refused it.
    Denied,
    /// It was asked for, and nothing executed it.
    NotRun,
}

impl ToolStatus {
    /// The name that it is stored under, such as `not_run`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Error => "error",
            Self::Denied => "denied",
            Self::NotRun => "not_run",
        }
    }
}

impl AsRef<str> for ToolStatus {
    fn as_ref(&self) -> &str {
        self.as_str()
    }
}

/// A call to a tool, and what became of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolUse {
    /// What was asked for.
    pub call: ToolCall,
    /// What became of it.
    pub status: ToolStatus,
    /// The result, or the message of the error or the denial; `None` when there was none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub result: Option<Value>,
    /// The MCP server or other dependency that served it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub server: Option<String>,
    #[serde(skip)]
    pub(crate) provenance: Provenance,
}

impl ToolUse {
    /// A call that nothing has executed.
    pub(crate) fn not_run(call: ToolCall) -> Self {
        let provenance = Provenance::default();
        Self { call, status: ToolStatus::NotRun, result: None, server: None, provenance }
    }

    /// Says what became of the call. Without a result, it keeps an earlier one.
    pub(crate) fn set_result(&mut self, status: ToolStatus, result: Option<Value>) {
        (self.status, self.result) = (status, result.map(storable).or(self.result.take()));
    }

    /// Whether the call failed, or was denied, because the evaluation said that it should.
    pub(crate) fn is_injected_failure(&self) -> bool {
        self.provenance.handling == Handling::Injected && self.status != ToolStatus::Ok
    }

    /// The result as JSON. Logs and servers often wrap an object or a list in a string, which is
    /// parsed here.
    pub fn result_json(&self) -> Option<Cow<'_, Value>> {
        let result = self.result.as_ref()?;
        let wrapped = result.as_str().filter(|text| text.trim_start().starts_with(['{', '[']));
        let parsed = wrapped.and_then(|text| long_integer::parse(text).ok());
        Some(parsed.map_or(Cow::Borrowed(result), Cow::Owned))
    }

    /// The result as a model is given it: a string as it is, and anything else as JSON.
    pub(crate) fn result_text(&self) -> Cow<'_, str> {
        match &self.result {
            None => "".into(),
            Some(Value::String(text)) => text.into(),
            Some(other) => long_integer::to_text(other).into(),
        }
    }

    /// Whether the call ended `ok` with readable arguments. The status alone is not enough: a log
    /// that has no error flag reports `ok` even for a call whose arguments were unparsable.
    pub(crate) fn succeeded(&self) -> bool {
        self.status == ToolStatus::Ok && self.call.unparsable().is_none()
    }

    /// Whether nothing has answered the call yet.
    pub(crate) fn is_waiting(&self) -> bool {
        self.status == ToolStatus::NotRun && self.result.is_none()
    }

    /// Whether its tool only loads the definitions of other tools.
    pub(crate) fn is_tool_search(&self) -> bool {
        evalkit_providers::conversation::is_tool_search(self.call.name(), self.description())
    }

    /// Whether its tool only lets the model wait for another call.
    pub(crate) fn is_a_wait(&self) -> bool {
        self.description() == evalkit_providers::serve::OtherTools::WAIT
    }

    fn description(&self) -> &str {
        match &self.provenance.offered {
            super::Offered::As(spec) => spec.description(),
            _ => "",
        }
    }

    /// Whether this is a record of `call`, which may lack its id.
    pub(crate) fn is_call(&self, call: &ToolCall) -> bool {
        let (ours, theirs) = (self.call.id(), call.id());
        self.call.name() == call.name()
            && self.call.raw_arguments() == call.raw_arguments()
            && (ours == theirs || ours.is_empty() || theirs.is_empty())
    }
}

/// A record that a tool returned, such as an order or a document.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Evidence {
    /// Which record it is.
    pub id: String,
    /// What it said.
    pub content: Value,
    /// When it was last true, in milliseconds since 1970.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub as_of_ms: Option<i64>,
}

/// A business rule that was applied.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Rule {
    /// Which rule it was.
    pub name: String,
    /// What it was given.
    pub inputs: Value,
    /// What it decided.
    pub outcome: Value,
}

impl Step {
    /// A step with no times and nothing inside.
    pub(crate) fn new(kind: StepKind) -> Self {
        Self {
            kind,
            start_ms: None,
            duration_ms: None,
            given: false,
            aside: false,
            steps: Vec::new(),
        }
    }

    pub(crate) fn said(role: Role, text: impl Into<String>) -> Self {
        Self::new(StepKind::message(role, text))
    }

    /// A call that nothing has executed.
    pub(crate) fn asked(call: ToolCall) -> Self {
        Self::new(StepKind::Tool(ToolUse::not_run(call)))
    }

    /// [`ToolUse::set_result`], if this step is a call.
    pub(crate) fn set_result(&mut self, status: ToolStatus, result: Option<Value>) {
        if let StepKind::Tool(tool) = &mut self.kind {
            tool.set_result(status, result);
        }
    }

    /// Changes what is known of the call that this step is.
    pub(crate) fn note(&mut self, change: impl FnOnce(&mut Provenance)) {
        if let StepKind::Tool(tool) = &mut self.kind {
            change(&mut tool.provenance);
        }
    }

    /// The message, if that is what this step is.
    pub fn as_message(&self) -> Option<&Utterance> {
        match &self.kind {
            StepKind::Message(message) => Some(message),
            _ => None,
        }
    }

    /// The tool call, if that is what this step is.
    pub fn as_tool(&self) -> Option<&ToolUse> {
        match &self.kind {
            StepKind::Tool(tool) => Some(tool),
            _ => None,
        }
    }

    /// The model call, if that is what this step is.
    pub fn as_model(&self) -> Option<&ModelCall> {
        match &self.kind {
            StepKind::Model(call) => Some(call),
            _ => None,
        }
    }
}

impl StepKind {
    pub(crate) fn message(role: Role, text: impl Into<String>) -> Self {
        Self::Message(Utterance { role, text: text.into() })
    }
}

//! A tool that a model may call, with the fake that stands in for it.

use std::fmt;
use std::sync::Arc;

use evalkit_providers::{BoxFuture, ToolSpec};
use serde_json::{Map, Value};

use super::Context;
use crate::support::error::Error;

/// The body of a tool. The context's recorder is inside this call's step.
pub(crate) type Fake =
    dyn Fn(Context, Map<String, Value>) -> BoxFuture<'static, Result<Value, Error>> + Send + Sync;

/// A tool that a model may call. Write one with [`#[tool]`](macro@crate::tool), or read several
/// from a file with [`Tool::load`].
///
/// ```
/// use evalkit::prelude::*;
///
/// let schema = json!({"type": "object", "properties": {"id": {"type": "string"}}});
/// let lookup = Tool::new("lookup_order", "Get an order's status.", schema)
///     .fake(|_cx, arguments| async move { Ok(json!({"id": arguments.get("id"), "late": true})) });
/// assert_eq!(lookup.name(), "lookup_order");
/// ```
#[derive(Clone)]
pub struct Tool {
    pub(crate) spec: ToolSpec,
    pub(crate) fake: Option<Arc<Fake>>,
    pub(crate) body: Body,
    /// The MCP server that advertised it.
    pub(crate) server: Option<Arc<str>>,
}

/// What a tool's fake can do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Body {
    /// It gives a fixed result, or there is no fake.
    Canned,
    /// It sees only its arguments.
    Plain,
    /// It has the context, with which it may call other tools or start a sub-agent.
    WithContext,
}

impl Tool {
    /// A tool without a body, whose arguments fit the JSON Schema `parameters`.
    pub fn new(name: impl Into<String>, description: impl Into<String>, parameters: Value) -> Self {
        ToolSpec::new(name, description, parameters).into()
    }

    /// Gives the tool a body, which `.run()`, [`Context::call`] and [`Context::dispatch`] execute.
    #[must_use]
    pub fn fake<F>(
        mut self,
        body: impl Fn(Context, Map<String, Value>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Value, Error>> + Send + 'static,
    {
        self.fake = Some(Arc::new(move |cx, arguments| Box::pin(body(cx, arguments))));
        self.body = Body::WithContext;
        self
    }

    /// Gives the tool a body that always returns `result`.
    #[must_use]
    pub fn returns(self, result: impl Into<Value>) -> Self {
        let result = result.into();
        Self { body: Body::Canned, ..self.fake(move |_, _| std::future::ready(Ok(result.clone()))) }
    }

    /// Whether a call of it can lead to calls of tools that the evaluation does not offer.
    pub(crate) fn may_reach_other_tools(&self) -> bool {
        self.body == Body::WithContext
    }

    /// The MCP server that advertised it.
    pub fn server(&self) -> Option<&str> {
        self.server.as_deref()
    }

    /// The name that the model calls it by.
    pub fn name(&self) -> &str {
        self.spec.name()
    }

    /// What the model is told that it does.
    pub fn description(&self) -> &str {
        self.spec.description()
    }

    /// The JSON Schema of its arguments.
    pub fn parameters(&self) -> &Value {
        self.spec.parameters()
    }
}

impl From<ToolSpec> for Tool {
    fn from(spec: ToolSpec) -> Self {
        Self { spec, fake: None, body: Body::Canned, server: None }
    }
}

impl From<&Tool> for Tool {
    fn from(tool: &Tool) -> Self {
        tool.clone()
    }
}

impl fmt::Debug for Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tool").field("name", &self.name()).finish_non_exhaustive()
    }
}

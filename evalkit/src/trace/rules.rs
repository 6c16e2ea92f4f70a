//! What an evaluation says about its agent's calls in general, as opposed to one row's expectations.

use regex::Regex;
use serde_json::Value;

use super::{Step, StepKind, ToolStatus, failure};

/// The tools through which pydantic-ai and smolagents give their answers.
const USUAL_ANSWER_TOOLS: [&str; 3] = ["final_result", "final_result_*", "final_answer"];

/// The settings `answer_tools`, `allow_unanswered` and `tool_error` of one evaluation.
#[derive(Clone, Debug)]
pub(crate) struct CallRules {
    /// Names of tools whose arguments are the reply. A `*` at the end stands for any text.
    pub(crate) answer_tools: Vec<String>,
    /// The agent is meant to stop at a call, so a call with no result is not a failure.
    pub(crate) allow_unanswered: bool,
    /// More forms of a result that means failure.
    pub(crate) tool_error: Vec<Regex>,
}

impl Default for CallRules {
    fn default() -> Self {
        Self {
            answer_tools: USUAL_ANSWER_TOOLS.map(str::to_owned).into(),
            allow_unanswered: false,
            tool_error: Vec::new(),
        }
    }
}

impl PartialEq for CallRules {
    fn eq(&self, other: &Self) -> bool {
        let patterns = self.tool_error.iter().map(Regex::as_str);
        self.answer_tools == other.answer_tools
            && self.allow_unanswered == other.allow_unanswered
            && patterns.eq(other.tool_error.iter().map(Regex::as_str))
    }
}

impl CallRules {
    /// Whether a call of this tool is the agent's reply.
    pub(crate) fn is_answer_tool(&self, name: &str) -> bool {
        self.answer_tools.iter().any(|pattern| match pattern.strip_suffix('*') {
            Some(start) => name.starts_with(start),
            None => name == pattern,
        })
    }

    /// The reply that the first call of an answer tool among `calls` gives.
    pub(crate) fn answer_in<'a>(
        &self,
        calls: impl IntoIterator<Item = &'a evalkit_providers::ToolCall>,
    ) -> Option<String> {
        let mut answers = calls.into_iter().filter(|call| self.is_answer_tool(call.name()));
        answers.next().map(super::arguments_as_text)
    }

    /// Whether a tool's result says that the call failed.
    pub(crate) fn is_failure(&self, result: &Value) -> bool {
        failure::is_failure(result, &self.tool_error)
    }

    /// The status of a call that was reported as `stated`, once its result has been read.
    pub(crate) fn status(&self, stated: ToolStatus, result: Option<&Value>) -> ToolStatus {
        let has_failed =
            stated == ToolStatus::Ok && result.is_some_and(|result| self.is_failure(result));
        if has_failed { ToolStatus::Error } else { stated }
    }

    /// Gives each call among `steps`, at any depth, its [`status`](Self::status).
    pub(crate) fn mark_failures(&self, steps: &mut [Step]) {
        for step in steps {
            if let StepKind::Tool(tool) = &mut step.kind {
                tool.status = self.status(tool.status, tool.result.as_ref());
            }
            self.mark_failures(&mut step.steps);
        }
    }
}

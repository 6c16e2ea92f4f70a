//! Asks the judge whether each tool call was a sensible step.

use evalkit_providers::ToolSpec;
use serde_json::Value;

use super::{Judge, Verdict, prompts, subject};
use crate::context::ModelError;
use crate::score::CallScore;
use crate::scoring::check::each_call::{offered, own_calls};
use crate::trace::Trace;

/// The one check that a judge makes.
pub(crate) const APT: &str = "apt";

impl Judge {
    /// [`Trace::score_each_call`] with the evaluation's tools, and the check `apt`: whether the
    /// call was a sensible step, given only what came before it. Each call costs one question.
    ///
    /// # Errors
    ///
    /// When the judge gives no usable answer.
    pub async fn score_each_call(&self, trace: &Trace) -> Result<Vec<CallScore>, ModelError> {
        let mut scores = trace.score_each_call(self.cx.tools());
        for (index, score) in scores.iter_mut().enumerate() {
            score.add_aptness(&self.was_apt(trace, index).await?);
        }
        Ok(scores)
    }

    /// The verdict on one of [`Trace::tool_uses`], which must exist.
    pub(crate) async fn was_apt(&self, trace: &Trace, index: usize) -> Result<Verdict, ModelError> {
        if let Some(reason) = trace.unknown_calls_reason() {
            return Ok(Verdict::unasked(reason));
        }
        let steps = trace.scored_steps();
        let (at, tool) = own_calls(&steps).nth(index).expect("there is a call for each score");
        let describe = |spec: &ToolSpec| {
            format!("{}: {}", Value::from(spec.name()), Value::from(spec.description()))
        };
        let tools: Vec<_> = offered(trace, self.cx.tools()).iter().map(describe).collect();
        let before = subject::transcript(steps[..at].iter().copied());
        self.verdict(prompts::apt(tools.join("\n"), before, subject::called(&tool.call))).await
    }
}

impl CallScore {
    pub(crate) fn add_aptness(&mut self, verdict: &Verdict) {
        self.set(APT, verdict.passed());
        let why = verdict.reason().trim_end_matches('.');
        self.reason = match verdict.passed() {
            true => format!("{}; judged apt: {why}", self.reason),
            false => format!("judged not apt: {why}; {}", self.reason),
        };
    }
}

//! Whether an agent really did its job.

use crate::score::Score;
use crate::support::text::excerpt;
use crate::trace::{ToolUse, Trace};

impl Trace {
    /// 1 if the run completed, its last text is not blank, and the agent made a successful call of
    /// each of `tools`; otherwise 0. It sets the metric `reliability` to the same.
    ///
    /// A failed or denied call does not count, nor does one that plain code made inside another tool,
    /// or one in a history that the case supplied.
    pub fn score_reliability<'a>(&self, tools: impl IntoIterator<Item = &'a str>) -> Score {
        let mut problems = Vec::new();
        match self.ending() {
            _ if self.completed() => {}
            Some(ending) => problems.push(format!("the run did not complete: it {ending}")),
            None => problems.push("the run is not known to have completed".to_owned()),
        }
        if self.text().trim().is_empty() {
            problems.push("the reply is blank".to_owned());
        }
        let lack = |tool| self.unknown_calls_reason().or_else(|| self.lacks_success(tool));
        problems.extend(tools.into_iter().filter_map(lack));
        problems.dedup();
        Score::from_findings(problems.clone()).metric("reliability", problems.is_empty())
    }

    fn lacks_success(&self, name: &str) -> Option<String> {
        let name = self.meant(name);
        let calls = || self.tool_uses().filter(|tool| tool.call.name() == name);
        if calls().any(ToolUse::succeeded) {
            return None;
        }
        let Some(last) = calls().last() else {
            return Some(format!("`{name}` was never called"));
        };
        let status = last.call.unparsable().map_or(last.status.as_str(), |_| "unparsable");
        Some(match excerpt(&last.result_text(), 200) {
            why if why.is_empty() => format!("`{name}` had no successful call ({status})"),
            why => format!("`{name}` had no successful call ({status}: {why})"),
        })
    }
}

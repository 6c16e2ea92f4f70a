//! Why a replay has no answer to a request, and what to do.

use evalkit_providers::Request;

use super::recording::{StoredRequest, TrialCalls};
use super::source::AnswerSource;
use crate::support::Problem;
use crate::support::text::shell_quote;
use crate::trace::{NO_MODEL, Purpose};

/// A request that no recording answers and no model may.
pub(super) struct Miss<'a> {
    pub(super) source: &'a AnswerSource,
    pub(super) purpose: Purpose,
    /// The run's model for that purpose.
    pub(super) model: Option<&'a str>,
    pub(super) request: (&'a Request, &'a StoredRequest),
    pub(super) is_first_call: bool,
}

impl Miss<'_> {
    /// It names no row, so that a summary can say it once for all. `recorded` is `None` when no
    /// model is selected or recorded for the purpose.
    pub(super) fn explain(&self, recorded: Option<&TrialCalls>) -> Problem {
        let (part, flag) = match self.purpose {
            Purpose::Agent => ("model", "--model"),
            Purpose::Judge => ("judge", "--judge-model"),
            Purpose::User => ("simulated user", "--user-model"),
        };
        let server = &self.request.1.server;
        let part = if server.is_some() { "MCP server" } else { part };
        if self.purpose.is_agent() && self.source.is_production {
            return Problem::new("an evaluation of traces has no model under test to prompt")
                .hint("ask the judge instead");
        }
        let Some(recorded) = recorded else {
            let what = format!("no {part} is selected, and none is recorded for this test");
            return Problem::new(what).hint(format!(
                "run with `{flag} PROVIDER:NAME`, and add `--record` to keep its answers"
            ));
        };
        let unused = recorded
            .unused()
            .filter(|call| call.purpose == self.purpose && call.request.server == *server);
        let (same, other): (Vec<_>, Vec<_>) = unused.partition(|call| call.was_put_to(self.model));
        let what = match other.first().and_then(|call| call.model.as_ref()) {
            _ if !same.is_empty() => {
                let change = recorded.what_changed(&same, self.request);
                format!("the request to the {part} differs from the recorded one: {change}")
            }
            Some(then) => format!("the recorded {part} is `{then}`, and this run's is another"),
            None if !self.is_first_call => format!("this call to the {part} is not recorded"),
            None if recorded.repeat() > 0 => "this repeat of the case is not recorded".to_owned(),
            None => "this case is not recorded".to_owned(),
        };
        if let Some(masks) = recorded.masks_lacking(&same, self.request, &self.source.masks) {
            let literals: Vec<_> = masks.iter().map(|mask| format!("r\"{mask}\"")).collect();
            let flags: Vec<_> =
                masks.iter().map(|it| format!("--mask {}", shell_quote(it))).collect();
            return Problem::new(what).hint(format!(
                "if only a date or an id changes from run to run, add the option `mask = [{}]`, or \
                 run with `{}`",
                literals.join(", "),
                flags.join(" "),
            ));
        }
        let agent = &self.source.agent.name;
        let mut flags = vec!["--record".to_owned()];
        if agent != NO_MODEL {
            flags.push(format!("--model {}", shell_quote(agent)));
        }
        if !self.purpose.is_agent() {
            let name = self.model.map(shell_quote);
            flags.push(format!("{flag} {}", name.as_deref().unwrap_or("PROVIDER:NAME")));
        }
        Problem::new(what).hint(format!("record it with `{}`", flags.join(" ")))
    }
}

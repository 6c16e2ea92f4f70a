//! Why a replay has no answer to a request, and what to do.

use evalkit_providers::Request;

use super::recording::{RecordedCall, StoredRequest, TrialCalls};
use super::source::AnswerSource;
use crate::support::Problem;
use crate::support::front_end::FrontEnd;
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
    /// Explains the miss. The message names no row, so that a summary can show it once for all rows.
    /// `recorded` is `None` when no model is selected or recorded for the purpose.
    pub(super) fn explain(&self, recorded: Option<&TrialCalls>) -> Problem {
        let (part, flag) = self.part_and_flag();
        if self.purpose.is_agent() && self.source.is_production {
            return Problem::new("an evaluation of traces has no model under test to prompt")
                .hint("ask the judge instead");
        }
        let Some(recorded) = recorded else {
            let what = format!("no {part} is selected, and none is recorded for this test");
            let hint =
                format!("run with `{flag} PROVIDER:NAME`, and add `--record` to keep its answers");
            let recording = self.source.recording.as_ref().filter(|_| self.purpose.is_agent());
            return Problem::new(what).hint(match recording.map(|recording| recording.recorded_variants()) {
                Some(names @ [_, ..]) => format!(
                    "only other variants are recorded ({}); repeat the `--set` that made them, or \
                     {hint}",
                    names.join("; ")
                ),
                _ => self.unless_renamed(hint),
            });
        };
        let unused = recorded.unused().filter(|call| call.purpose == self.purpose);
        let (same, other): (Vec<_>, Vec<_>) = unused.partition(|call| call.was_put_to(self.model));
        let what = match other.first().and_then(|call| call.model.as_ref()) {
            _ if !same.is_empty() => {
                let change = recorded.what_changed(&same, self.request, &self.source.masks);
                format!("the request to the {part} differs from the recorded one: {change}")
            }
            Some(then) => format!("the recorded {part} is `{then}`, and this run's is another"),
            None if !self.is_first_call => format!("this call to the {part} is not recorded"),
            None if recorded.repeat() > 0 => "this repeat of the case is not recorded".to_owned(),
            None => "this case is not recorded".to_owned(),
        };
        if let Some(masks) = recorded.masks_lacking(&same, self.request, &self.source.masks) {
            return Problem::new(what).hint(self.how_to_mask(&masks));
        }
        let add = format!("--record {}", self.models(flag, true));
        let Some(recording) = &self.source.recording else {
            return Problem::new(what).hint(format!("record it with `{add}`"));
        };
        // The suggested command names the test, or every other test would be paid for again. For a
        // judge's miss it leaves out `--model`, because the judge can be shown the agent's recorded
        // answers.
        let models = self.models(flag, self.purpose != Purpose::Judge);
        let replace = format!("--rerecord {models} --exact {}", shell_quote(recording.test()));
        Problem::new(what).hint(if !same.is_empty() {
            format!("replace the old answers with `{replace}`")
        } else if recording.has_a_dead_row_in_place_of(recorded.row()) {
            format!(
                "a recorded row was edited or removed; replace the old answers with `{replace}`, \
                 or keep them and add this one with `{add}`"
            )
        } else {
            self.unless_renamed(format!("record it with `{add}`"))
        })
    }

    fn how_to_mask(&self, masks: &[String]) -> String {
        let each = |show: fn(&String) -> String| Vec::from_iter(masks.iter().map(show));
        let setting = match FrontEnd::current() {
            FrontEnd::Command => {
                format!(
                    "`mask = [{}]` to evalkit.toml",
                    each(|mask| format!("'{mask}'")).join(", ")
                )
            }
            FrontEnd::Rust => {
                format!("the option `mask = [{}]`", each(|mask| format!("r\"{mask}\"")).join(", "))
            }
        };
        let flags = each(|mask| format!("--mask {}", shell_quote(mask))).join(" ");
        format!(
            "if only a date or an id changes from run to run, add {setting}, or run with `{flags}`"
        )
    }

    /// Explains a miss in a resumed trial that had already finished. It gives `None` if the trial has
    /// used all its recorded answers.
    pub(super) fn in_a_resume(&self, recorded: &TrialCalls) -> Option<Problem> {
        let is_left = |call: &&RecordedCall| call.purpose == self.purpose && !call.is_abandoned;
        let left = Some(Vec::from_iter(recorded.unused().filter(is_left)))
            .filter(|calls| !calls.is_empty())?;
        let change = recorded.what_changed(&left, self.request, &self.source.masks);
        let problem =
            Problem::new(format!("a trial that had finished now sends another request: {change}"));
        Some(problem.hint(match recorded.masks_lacking(&left, self.request, &self.source.masks) {
            Some(masks) => self.how_to_mask(&masks),
            None => "restore the agent, or start a new run without `--resume`".to_owned(),
        }))
    }

    /// Explains a miss whose cause is that the provider's `extra_body` has changed since the
    /// recording.
    pub(super) fn of_another_extra_body(&self) -> Problem {
        let (part, flag) = self.part_and_flag();
        let test = self.source.recording.as_ref().map_or("TEST", |recording| recording.test());
        let models = self.models(flag, self.purpose != Purpose::Judge);
        Problem::new(format!(
            "the provider's `extra_body` has changed since the {part} was recorded"
        ))
        .hint(format!(
            "replace the old answers with `--rerecord {models} --exact {}`",
            shell_quote(test)
        ))
    }

    fn part_and_flag(&self) -> (&'static str, &'static str) {
        match self.purpose {
            Purpose::Agent => ("model", "--model"),
            Purpose::Judge => ("judge", "--judge-model"),
            Purpose::User => ("simulated user", "--user-model"),
        }
    }

    /// The flags that name the models to call. `flag` is that of the purpose.
    fn models(&self, flag: &str, with_agent: bool) -> String {
        let agent = Some(&self.source.agent.name).filter(|name| with_agent && *name != NO_MODEL);
        let agent = agent.map(|name| format!("--model {}", shell_quote(name)));
        let name = self.model.map(shell_quote);
        let helper = (!self.purpose.is_agent())
            .then(|| format!("{flag} {}", name.as_deref().unwrap_or("PROVIDER:NAME")));
        Vec::from_iter(agent.into_iter().chain(helper)).join(" ")
    }

    /// Returns `hint`. If the answers seem to be recorded under the test's old name, it first
    /// suggests renaming that file, which costs nothing.
    fn unless_renamed(&self, hint: String) -> String {
        let recording = self.source.recording.as_ref();
        match recording.and_then(|recording| recording.left_behind(self.request.1)) {
            Some((old, new)) => format!(
                "if the test was renamed, its recording was left behind: rename {} to {new}, and \
                 likewise for each model and variant; otherwise {hint}",
                old.display()
            ),
            None => hint,
        }
    }
}

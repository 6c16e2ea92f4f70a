//! What it takes to make a test fail again, without changing a recording or a baseline.

use super::figures::{Judging, ModelSummary, TestSummary};
use crate::results::flags::{Filters, RunFlags};
use crate::results::record::{Mode, RunRecord};
use crate::score::Fault;

/// A command to run, with none of its words quoted.
#[derive(Debug, PartialEq)]
pub(crate) struct Rerun<'a> {
    pub(crate) variables_to_clear: &'a [String],
    /// Up to the target's own arguments.
    pub(crate) command: &'a str,
    pub(crate) arguments: Vec<String>,
}

impl TestSummary {
    /// The command that reproduces the failure. If that runs more than one case, a second command
    /// runs one of the failing cases alone.
    pub(crate) fn reruns(&self) -> (Rerun<'_>, Option<Rerun<'_>>) {
        let failed: Vec<_> = self.asked().filter(|model| !self.passed_for(model)).collect();
        // A model with a faulted case comes first, as that case does.
        let has_fault =
            |model: &ModelSummary| model.failures.iter().any(|failure| failure.fault.is_some());
        let rows = failed.iter().filter_map(|model| Some((*model, self.first_failed_row(model)?)));
        let first = rows.min_by_key(|(model, _)| !has_fault(model));
        match first.map(|(model, row)| (model, self.rerun_case(&model.column.model, Some(row)))) {
            Some((model, case)) if self.fails_for_its_cases_alone(model) => (case, None),
            Some((model, case)) if self.fails_for_its_first_case(model) => (case, None),
            first => (self.rerun_whole(&failed), first.map(|(_, case)| case)),
        }
    }

    /// The command that runs one case, which must then pass.
    pub(crate) fn rerun_case(&self, model: &str, row: Option<&str>) -> Rerun<'_> {
        // These judge a whole test, or choose which of its cases run.
        let flags = RunFlags {
            strict_gates: false,
            audit: false,
            unchecked: Vec::new(),
            baseline: None,
            no_broken: false,
            shard: None,
            ..self.header.flags.clone()
        };
        self.rerun(self.selection(row), &[model], flags)
    }

    fn rerun_whole(&self, failed: &[&ModelSummary]) -> Rerun<'_> {
        let RunFlags { filters, models, .. } = &self.header.flags;
        // A budget is spent by all of a run's tests and models.
        let is_over_budget = self.faults().any(|fault| fault == Fault::Budget);
        let models: Vec<_> = match is_over_budget {
            true => models.iter().map(String::as_str).collect(),
            false => failed.iter().map(|model| &*model.column.model).collect(),
        };
        let misses_a_test = self.baseline.iter().any(|baseline| !baseline.deleted.is_empty());
        let selection = if misses_a_test {
            // Only a run of the whole target, with no filter, looks for a deleted evaluation.
            let include_ignored = filters.ignored || filters.include_ignored;
            Filters { include_ignored, ..Filters::default() }.to_words()
        } else if is_over_budget || self.is_filtered {
            filters.to_words()
        } else {
            self.selection(None)
        };
        self.rerun(selection, &models, self.header.flags.clone())
    }

    /// The command that runs `selection` on those of the named models that are among `models`.
    fn rerun(&self, selection: Vec<String>, models: &[&str], mut flags: RunFlags) -> Rerun<'_> {
        let RunRecord { mode, settings, command, agent, variables_to_clear, .. } = &self.header;
        let named = std::mem::take(&mut flags.models);
        let names_a_model = *mode != Mode::Replay
            || !named.is_empty()
            || flags.judge_model.is_some()
            || flags.user_model.is_some();
        let is_live = self.needs_live_answers();
        if is_live {
            // Only a model that was called has settings of its own.
            let called = |role: &str| {
                let model = settings.get(role)?.as_str()?;
                settings.contains_key(model).then(|| model.to_owned())
            };
            flags.judge_model = flags.judge_model.or_else(|| called("judge_model"));
            flags.user_model = flags.user_model.or_else(|| called("user_model"));
        }

        let mut arguments = selection;
        for model in named.into_iter().filter(|name| models.contains(&name.as_str())) {
            arguments.extend(["--model".to_owned(), model]);
        }
        if names_a_model && !is_live {
            arguments.push("--replay".to_owned());
        }
        arguments.extend(flags.to_words());
        if !agent.is_empty() {
            arguments.push("--".to_owned());
            arguments.extend_from_slice(agent);
        }
        Rerun { variables_to_clear, command, arguments }
    }

    fn selection(&self, row: Option<&str>) -> Vec<String> {
        let Filters { ignored, include_ignored, .. } = self.header.flags.filters;
        let name = row.map_or_else(|| self.name.clone(), |row| format!("{}::{row}", self.name));
        let include_ignored = ignored || include_ignored;
        let exact = row.is_none();
        Filters { include: vec![name], exact, include_ignored, ..Filters::default() }.to_words()
    }

    /// Whether the rerun must call the models. A recording holds only answers, so a replay cannot
    /// reproduce an outage or a timeout.
    fn needs_live_answers(&self) -> bool {
        match self.header.mode {
            Mode::Replay => false,
            Mode::Live => true,
            Mode::Record | Mode::Rerecord => {
                self.asked().any(ModelSummary::is_cut_short)
                    || self.faults().any(|fault| fault == Fault::Timeout)
            }
        }
    }

    fn first_failed_row<'a>(&'a self, model: &'a ModelSummary) -> Option<&'a str> {
        let comparisons = self.baseline.as_ref().map_or(&[][..], |baseline| &baseline.comparisons);
        let regressed = Vec::from_iter(
            comparisons
                .iter()
                .filter(|comparison| comparison.model == model.model && !comparison.passed()),
        );
        // A case may count against a gate and yet pass.
        let is_blamed = self.blames_the_cases_of(model);
        let is_uncompared = regressed.iter().any(|comparison| comparison.unanswered > 0);
        let mut rows = Vec::new();
        for failure in &model.failures {
            if is_blamed && failure.score < 1.0
                || is_uncompared && failure.fault.is_some_and(Fault::is_outside)
            {
                rows.extend(failure.row.as_deref());
            }
        }
        for comparison in regressed {
            rows.extend(comparison.forbidden.rows.iter().map(String::as_str));
            rows.extend(comparison.broke.rows.iter().map(String::as_str));
        }
        rows.into_iter().find(|row| !row.is_empty())
    }

    /// Whether `model` failed, and its cases may be why. An incomplete shard fails for that alone.
    pub(crate) fn blames_the_cases_of(&self, model: &ModelSummary) -> bool {
        match self.judging {
            Judging::Shard(_) => model.dooms_the_merge(self.judging),
            Judging::Gates | Judging::Filtered => !model.passed,
        }
    }

    fn fails_for_its_cases_alone(&self, model: &ModelSummary) -> bool {
        (self.default_gate || self.judging == Judging::Filtered)
            && !model.is_cut_short()
            && self.problems.is_empty()
            && self.baseline.as_ref().is_none_or(|baseline| baseline.passed())
    }

    /// No gate tolerates a `setup` fault, such as a missing recording, so one is enough.
    fn fails_for_its_first_case(&self, model: &ModelSummary) -> bool {
        model.failures.first().is_some_and(|first| first.fault == Some(Fault::Setup))
            && self.problems.is_empty()
            && model.unrun == 0
    }

    pub(crate) fn asked(&self) -> impl Iterator<Item = &ModelSummary> {
        self.models.iter().filter(|model| model.stands_in_for.is_none())
    }

    fn faults(&self) -> impl Iterator<Item = Fault> {
        self.models.iter().flat_map(|model| &model.faults).map(|group| group.fault)
    }
}

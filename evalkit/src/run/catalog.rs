//! The registered evaluations, each with the suites and hooks around it.

use crate::registry::{Evaluation, Hook, Position, Suite, encloses};
use crate::support::owner::Owner;

/// One evaluation, as libtest names it.
#[derive(Clone)]
pub(crate) struct Test {
    pub(crate) name: String,
    pub(super) evaluation: &'static Evaluation,
    /// Outermost first.
    pub(super) suites: Vec<&'static Suite>,
    /// Outermost first, and in source order within a module.
    pub(super) hooks: Vec<&'static Hook>,
    /// Its dataset under `evalkit run`, or else its target, once the harness has said which.
    pub(super) owner: Option<Owner>,
}

impl Test {
    /// Every registered evaluation, in source order.
    pub(crate) fn all() -> Vec<Self> {
        let mut suites: Vec<&Suite> = inventory::iter::<Suite>().collect();
        suites.sort_by_key(|suite| suite.module.len());
        let mut hooks: Vec<&Hook> = inventory::iter::<Hook>().collect();
        hooks.sort_by_key(|hook| (hook.module.len(), hook.position, hook.name));
        let mut evaluations: Vec<&Evaluation> = inventory::iter::<Evaluation>().collect();
        evaluations
            .sort_by_key(|evaluation| (evaluation.position, evaluation.module, evaluation.name));

        let test = |evaluation: &'static Evaluation| {
            let around = |module: &str| encloses(module, evaluation.module);
            let path = evaluation.module.split("::").skip(1).chain([evaluation.name]);
            let path: Vec<_> = path.map(|part| part.trim_start_matches("r#")).collect();
            Self {
                name: path.join("::"),
                evaluation,
                suites: suites.iter().copied().filter(|suite| around(suite.module)).collect(),
                hooks: hooks.iter().copied().filter(|hook| around(hook.module)).collect(),
                owner: None,
            }
        };
        evaluations.into_iter().map(test).collect()
    }

    /// One that no macro registered, with no suite around it.
    #[cfg(feature = "cli")]
    pub(crate) fn alone(evaluation: &'static Evaluation, dataset: String) -> Self {
        let (name, owner) = (evaluation.name.to_owned(), Some(Owner::Dataset { dataset }));
        Self { name, evaluation, suites: Vec::new(), hooks: Vec::new(), owner }
    }

    /// As a test of the target whose main file is `program`.
    pub(crate) fn in_target(self, program: &str) -> Self {
        Self { owner: Some(Owner::evaluation(program, self.evaluation.position.file)), ..self }
    }

    /// If it is ignored, the reason, which may be empty.
    pub(crate) fn ignored(&self) -> Option<&'static str> {
        self.evaluation.ignore.or_else(|| self.suites.iter().rev().find_map(|suite| suite.ignore))
    }

    /// Where the `only` that singles this test out is written.
    pub(crate) fn only(&self) -> Option<String> {
        let suite = self.suites.iter().find(|suite| suite.only).map(|suite| suite.position);
        let at = self.evaluation.only.then_some(self.evaluation.position).or(suite)?;
        Some(format!("{}:{}", at.file, at.line))
    }

    /// Where the evaluation is written.
    pub(crate) fn location(&self) -> String {
        match self.evaluation.position {
            Position { file, line: 0, .. } => file.to_owned(),
            Position { file, line, .. } => format!("{file}:{line}"),
        }
    }
}

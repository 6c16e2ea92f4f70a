//! The registered evaluations, each with the suites and hooks around it.

use crate::context::Tool;
use crate::registry::{
    Case, Evaluation, Hook, Inputs, LocalFuture, Options, Position, Suite, encloses,
};
use crate::score::Score;
use crate::support::error::Result;
use crate::support::owner::Owner;

/// What a test does: an `#[evaluation]` function, or a suite of `evalkit run`.
pub(crate) trait Code: Sync {
    fn set_options(&self, options: &mut Options) -> Result<()>;

    /// Checks, before any request, that it can take this case with these tools.
    fn check(&self, case: &Case, tools: &[Tool]) -> Result<()>;

    fn evaluate<'a>(&'a self, inputs: Inputs<'a>) -> LocalFuture<'a, Result<Score>>;
}

impl Code for Evaluation {
    fn set_options(&self, options: &mut Options) -> Result<()> {
        (self.options)(options)
    }

    fn check(&self, case: &Case, tools: &[Tool]) -> Result<()> {
        (self.check)(case, tools)
    }

    fn evaluate<'a>(&'a self, inputs: Inputs<'a>) -> LocalFuture<'a, Result<Score>> {
        (self.body)(inputs)
    }
}

/// One evaluation, as libtest names it.
#[derive(Clone)]
pub(crate) struct Test {
    pub(crate) name: String,
    pub(super) code: &'static dyn Code,
    pub(super) takes_case: bool,
    position: Position,
    ignore: Option<&'static str>,
    only: bool,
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
        let hooks = Hook::all();
        let mut evaluations: Vec<&Evaluation> = inventory::iter::<Evaluation>().collect();
        evaluations
            .sort_by_key(|evaluation| (evaluation.position, evaluation.module, evaluation.name));

        let test = |evaluation: &'static Evaluation| {
            let around = |module: &str| encloses(module, evaluation.module);
            let path = evaluation.module.split("::").skip(1).chain([evaluation.name]);
            let path: Vec<_> = path.map(|part| part.trim_start_matches("r#")).collect();
            Self {
                name: path.join("::"),
                code: evaluation,
                takes_case: evaluation.takes_case,
                position: evaluation.position,
                ignore: evaluation.ignore,
                only: evaluation.only,
                suites: suites.iter().copied().filter(|suite| around(suite.module)).collect(),
                hooks: hooks.iter().copied().filter(|hook| around(hook.module)).collect(),
                owner: None,
            }
        };
        evaluations.into_iter().map(test).collect()
    }

    /// A test of `evalkit run`. Errors say that it is written in `file`.
    #[cfg(feature = "cli")]
    pub(crate) fn of_the_command(
        name: String,
        code: &'static dyn Code,
        owner: Owner,
        file: &'static str,
    ) -> Self {
        Self {
            name,
            code,
            takes_case: true,
            position: Position { file, line: 0, column: 0 },
            ignore: None,
            only: false,
            suites: Vec::new(),
            hooks: Vec::new(),
            owner: Some(owner),
        }
    }

    /// As a test of the target whose main file is `program`.
    pub(crate) fn in_target(self, program: &str) -> Self {
        Self { owner: Some(Owner::evaluation(program, self.position.file)), ..self }
    }

    /// If it is ignored, the reason, which may be empty.
    pub(crate) fn ignored(&self) -> Option<&'static str> {
        self.ignore.or_else(|| self.suites.iter().rev().find_map(|suite| suite.ignore))
    }

    /// Where the `only` that singles this test out is written.
    pub(crate) fn only(&self) -> Option<String> {
        let suite = self.suites.iter().find(|suite| suite.only).map(|suite| suite.position);
        let at = self.only.then_some(self.position).or(suite)?;
        Some(format!("{}:{}", at.file, at.line))
    }

    /// Where the evaluation is written.
    pub(crate) fn location(&self) -> String {
        match self.position {
            Position { file, line: 0, .. } => file.to_owned(),
            Position { file, line, .. } => format!("{file}:{line}"),
        }
    }
}

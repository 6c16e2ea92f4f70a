//! What the macros register, and the run reads.

mod case;
mod each;
mod options;
pub mod private;
mod probes;
mod returns;
mod state;
mod tool;

use std::any::Any;
use std::pin::Pin;
use std::sync::Arc;

pub use case::Case;
#[cfg(feature = "cli")]
pub(crate) use case::row_reader;
pub(crate) use options::Cases;
#[cfg(feature = "cli")]
pub(crate) use options::Condition;
pub use options::Options;
use state::StateType;

use crate::context::{Context, Tool};
use crate::score::Score;
use crate::support::error::Error;

/// A future that stays on its trial's thread, so evaluations need not be `Send`.
pub type LocalFuture<'a, T> = Pin<Box<dyn Future<Output = T> + 'a>>;

/// What a `#[before_all]` returned.
pub type State = Arc<dyn Any + Send + Sync>;

/// Where an item was written. Registration order is arbitrary, so items are sorted by this.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub file: &'static str,
    pub line: u32,
    pub column: u32,
}

/// One `#[evaluation]` function.
pub struct Evaluation {
    /// `module_path!()`, which starts with the crate's name.
    pub module: &'static str,
    pub name: &'static str,
    pub position: Position,
    /// `Some` under `#[ignore]`, with its reason or `""`.
    pub ignore: Option<&'static str>,
    pub only: bool,
    /// Evaluates the attribute's expressions, over those of the enclosing suites. It may panic.
    pub options: fn(&mut Options) -> Result<(), Error>,
    /// Checks, before any request, that the function can take this case with these tools.
    pub check: fn(&Case, &[Tool]) -> Result<(), Error>,
    /// The function takes a case, so it needs `dataset`, `each` or `traces`.
    pub takes_case: bool,
    pub body: for<'a> fn(Inputs<'a>) -> LocalFuture<'a, Result<Score, Error>>,
}

/// One `describe!`. It holds whatever is registered in its module or beneath it.
pub struct Suite {
    /// `module_path!()` inside the generated module.
    pub module: &'static str,
    pub position: Position,
    pub ignore: Option<&'static str>,
    pub only: bool,
    pub options: fn(&mut Options) -> Result<(), Error>,
}

/// One hook. It applies to the evaluations in its module or beneath it.
pub struct Hook {
    pub module: &'static str,
    pub name: &'static str,
    pub position: Position,
    pub when: When,
    /// The types that it takes by reference.
    pub needs: &'static [fn() -> StateType],
    /// The type that a `#[before_all]` returns.
    pub gives: Option<fn() -> StateType>,
    /// Only a `#[before_all]` gives a state.
    pub body: for<'a> fn(Inputs<'a>) -> LocalFuture<'a, Result<Option<State>, Error>>,
}

/// When a hook runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum When {
    BeforeAll,
    BeforeEach,
    AfterEach,
    AfterAll,
}

/// Whether the module `inner` is `outer`, or lies beneath it.
pub(crate) fn encloses(outer: &str, inner: &str) -> bool {
    inner.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with("::"))
}

inventory::collect!(Evaluation);
inventory::collect!(Suite);
inventory::collect!(Hook);

/// What a function's parameters are taken from.
#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    /// `None` in `#[before_all]` and `#[after_all]`, which belong to no trial.
    pub(crate) cx: Option<&'a Context>,
    pub(crate) case: Option<&'a Case>,
    /// Outermost suite first.
    pub(crate) states: &'a [State],
}

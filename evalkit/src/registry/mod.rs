//! What the macros register, and the run reads.

use std::any::Any;
use std::path::PathBuf;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use crate::record::Gate;
use crate::{Context, Error, Score, Tool, Trace};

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

/// An evaluation's options. Suites fill them from the outside in, and then the evaluation does.
#[derive(Default)]
pub struct Options {
    pub(crate) cases: Option<Cases>,
    pub(crate) tools: Vec<Tool>,
    pub(crate) system: Option<String>,
    pub(crate) repeats: Option<u32>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) slices: Vec<String>,
    pub(crate) gates: Vec<Gate>,
    pub(crate) should_error: bool,
    pub(crate) score_each_call: bool,
    /// With `traces`: how many conversations of each day to evaluate.
    pub(crate) sample: Option<usize>,
    /// With `sample`: the conversations that are always evaluated.
    pub(crate) high_risk: Option<fn(&Trace) -> bool>,
}

/// Where an evaluation's cases come from.
pub(crate) enum Cases {
    Dataset(PathBuf),
    Traces(PathBuf),
    /// Their ids are distinct.
    Each(Vec<Arc<Case>>),
}

/// One input of an evaluation.
pub struct Case {
    pub(crate) id: String,
    /// The case as JSON: a row's fields, an `each` value if it can be serialised (else null), or
    /// a conversation's attributes. Slices and the test's fingerprint are taken from it.
    pub(crate) fields: Value,
    /// The case itself where it is more than JSON: a `Trace`, or what `each` keeps.
    pub(crate) payload: Option<Box<dyn Any + Send + Sync>>,
    /// The case came from CSV or TSV, where every cell is text until a type says otherwise.
    pub(crate) from_table: bool,
}

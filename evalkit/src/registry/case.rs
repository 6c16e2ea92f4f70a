//! One input of an evaluation, and how it becomes the type that a function takes.

use std::any::{Any, TypeId, type_name};
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Inputs;
use super::each::{self, Kept};
use crate::cases::dataset::{self, Entry, Reads, Row};
use crate::context::Tool;
use crate::support::error::{Error, Result};
use crate::support::{Problem, declared_fields, stable_hash};
use crate::trace::Trace;

const STATE_BY_REFERENCE: &str = "a suite's state is taken by reference";

/// One input of an evaluation.
pub struct Case {
    pub(crate) id: String,
    /// The case as JSON: a row's fields, an `each` value if it can be serialised (else null), or
    /// a conversation's attributes. Slices and the test's fingerprint are taken from it.
    pub(crate) fields: Arc<Value>,
    /// The case itself where it is more than JSON: a `Trace`, or what `each` keeps.
    pub(crate) payload: Option<Arc<dyn Any + Send + Sync>>,
    /// The case came from CSV or TSV, where every cell is text until a type says otherwise.
    pub(crate) from_table: bool,
    pub(crate) reads: Reads,
}

impl From<Entry> for Case {
    fn from(Entry { id, fields, from_table, .. }: Entry) -> Self {
        Self { id, reads: Reads::of(&fields), fields: Arc::new(fields), payload: None, from_table }
    }
}

impl From<Trace> for Case {
    fn from(trace: Trace) -> Self {
        let id = trace.id.clone().unwrap_or_else(|| {
            let content = serde_json::to_string(&trace).unwrap_or_default();
            format!("trace-{:012x}", stable_hash(&[&content]) >> 16)
        });
        let fields = Arc::new(Value::Object(trace.attributes.clone()));
        Self {
            id,
            fields,
            payload: Some(Arc::new(trace)),
            from_table: false,
            reads: Reads::default(),
        }
    }
}

impl Case {
    /// The case as one trial gets it. Each trial must read the row's expectations itself, or one
    /// that returned early would get credit for what another model or repeat had checked.
    pub(crate) fn for_one_trial(&self) -> Self {
        Self {
            id: self.id.clone(),
            fields: Arc::clone(&self.fields),
            payload: self.payload.clone(),
            from_table: self.from_table,
            reads: self.reads.separate(),
        }
    }

    pub(super) fn payload<T: Any>(&self) -> Option<&T> {
        self.payload.as_ref()?.downcast_ref()
    }

    /// The logged conversation that this case is.
    pub(crate) fn trace(&self) -> Option<&Trace> {
        self.payload()
    }

    /// A copy of the payload, if that is a `T`.
    fn copy<T: Any>(&self) -> Option<T> {
        let copy: Box<dyn Any> = match self.trace() {
            Some(trace) => Box::new(trace.clone()),
            None => self.payload::<Kept>()?.copy()?,
        };
        copy.downcast().ok().map(|copy| *copy)
    }
}

/// Gives each trial its own `T`.
pub struct CaseReader<T> {
    /// For a case that does not hold a `T` already.
    convert: fn(&Case) -> Result<T>,
    /// The fields that `convert` reads, if that can be known.
    declared: fn() -> Option<&'static [&'static str]>,
}

impl<T: Any> CaseReader<T> {
    pub(super) fn new(convert: fn(&Case) -> Result<T>) -> Self {
        Self { convert, declared: || None }
    }

    /// The reader of a type that cannot be made from JSON.
    pub(super) fn opaque() -> Self {
        Self::new(|case| {
            let hint = match case.payload::<Kept>() {
                Some(kept) => format!("give the parameter the type `{}`", kept.type_name),
                None => "derive `Deserialize` for it, with no borrowed fields".to_owned(),
            };
            let problem =
                Problem::new(format!("the case cannot be read as `{}`", type_name::<T>()));
            Err(Error::unlocated(problem.hint(format!("{hint}; {STATE_BY_REFERENCE}"))))
        })
    }

    fn read(&self, case: &Case) -> Result<T> {
        let (mut value, is_copy) = match case.copy() {
            Some(copy) => (copy, true),
            None => (case.reads.watching(|| self.converted(case))?, false),
        };
        match (&mut value as &mut dyn Any).downcast_mut::<Row>() {
            Some(row) => row.report_to(&case.reads),
            None if is_copy => case.reads.taken_whole(),
            None => case.reads.taken_as((self.declared)(), case.from_table),
        }
        Ok(value)
    }

    fn converted(&self, case: &Case) -> Result<T> {
        // Every field of a trace is optional, so any row would pass for a blameless conversation.
        if TypeId::of::<T>() == TypeId::of::<Trace>() && case.fields.get("steps").is_none() {
            let problem =
                Problem::new("the function takes a `Trace`, but this case is no conversation");
            return Err(Error::unlocated(problem.hint("read logs with `traces = PATH`")));
        }
        let is_a_row = TypeId::of::<T>() == TypeId::of::<Row>() && !case.from_table;
        let row = (is_a_row && case.payload.is_none()).then(|| Row::of_plain(&case.fields));
        let mut row = row.flatten();
        match (&mut row as &mut dyn Any).downcast_mut().and_then(Option::take) {
            Some(row) => Ok(row),
            None => (self.convert)(case),
        }
    }

    /// Whether the case can be read, and expects only what `tools` allow.
    pub fn check(&self, case: &Case, tools: &[Tool]) -> Result<()> {
        match (&self.read(case)? as &dyn Any).downcast_ref::<Row>() {
            Some(row) => row.check(tools).map_err(Error::unlocated),
            None => Ok(()),
        }
    }
}

impl Inputs<'_> {
    /// The trial's case.
    pub fn case<T: Any>(self, reader: CaseReader<T>) -> Result<T> {
        reader.read(self.case.ok_or_else(|| {
            let problem = Problem::new("the function takes a case, but the evaluation has none");
            let hint = format!("add `dataset`, `each` or `traces`; {STATE_BY_REFERENCE}");
            Error::unlocated(problem.hint(hint))
        })?)
    }
}

#[diagnostic::on_unimplemented(
    message = "a dataset's row cannot be read as `{Self}`",
    label = "does not implement `Deserialize`",
    note = "take `Row`, or derive `Deserialize` for this type; a suite's state is taken by reference"
)]
pub trait FromRow: Sized {
    fn from_row(case: &Case) -> Result<Self>;
    fn declared_fields() -> Option<&'static [&'static str]>;
}

#[diagnostic::do_not_recommend]
impl<T: DeserializeOwned> FromRow for T {
    fn from_row(case: &Case) -> Result<Self> {
        each::require_json::<T>(case)?;
        dataset::decode(&case.fields, case.from_table).map_err(Error::unlocated)
    }

    fn declared_fields() -> Option<&'static [&'static str]> {
        declared_fields::<T>()
    }
}

/// The reader of a function with `dataset`.
pub fn row_reader<T: FromRow + Any>() -> CaseReader<T> {
    CaseReader { convert: T::from_row, declared: T::declared_fields }
}

#[diagnostic::on_unimplemented(
    message = "with `traces`, the case is a `Trace`",
    label = "not `Trace`",
    note = "take `trace: Trace`; a suite's state is taken by reference"
)]
pub trait IsTrace {}

#[diagnostic::do_not_recommend]
impl IsTrace for Trace {}

/// The reader of a function with `traces`.
pub fn trace_reader<T: IsTrace + Any>() -> CaseReader<T> {
    CaseReader::opaque()
}

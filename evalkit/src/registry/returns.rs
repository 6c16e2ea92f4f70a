//! What evaluations, hooks and fakes may return, once it is out of its `Result`.

use std::any::{Any, TypeId};
use std::panic::Location;
use std::sync::Arc;

use evalkit_providers::long_integer;
use serde::Serialize;
use serde_json::Value;

use super::State;
use crate::score::Score;
use crate::support::error::{Error, Result};

/// Gives an error that knows no place that of the function or option that returned it.
#[track_caller]
pub fn locate(error: Error) -> Error {
    error.or_at(Location::caller())
}

#[diagnostic::on_unimplemented(
    message = "an evaluation cannot return `{Self}`",
    label = "not a score",
    note = "return `Score`, `f64`, `bool` or `()`, bare or in a `Result`"
)]
pub trait IntoScore {
    fn into_score(self) -> Score;
}

#[diagnostic::do_not_recommend]
impl<T: Into<Score>> IntoScore for T {
    fn into_score(self) -> Score {
        self.into()
    }
}

#[diagnostic::on_unimplemented(
    message = "trials on several threads cannot share `{Self}`",
    label = "not `Send + Sync`",
    note = "use `Arc` and `Mutex` in place of `Rc` and `RefCell`"
)]
pub trait SuiteState {
    fn into_state(self) -> Option<State>;
}

#[diagnostic::do_not_recommend]
impl<T: Any + Send + Sync> SuiteState for T {
    fn into_state(self) -> Option<State> {
        (TypeId::of::<T>() != TypeId::of::<()>()).then(|| Arc::new(self) as State)
    }
}

#[diagnostic::on_unimplemented(
    message = "only `#[before_all]` can return a value",
    label = "nothing would receive this `{Self}`",
    note = "return `()` or `Result<()>`; keep what belongs to one trial in `cx.state()`"
)]
pub trait NoState {
    fn into_state(self) -> Option<State>;
}

#[diagnostic::do_not_recommend]
impl NoState for () {
    fn into_state(self) -> Option<State> {
        None
    }
}

#[diagnostic::on_unimplemented(
    message = "a tool cannot return `{Self}` to the model",
    label = "does not implement `Serialize`",
    note = "derive `Serialize` for it, or return a `String` or `json!(..)`"
)]
pub trait ToolResult {
    fn into_json(self) -> Result<Value>;
}

#[diagnostic::do_not_recommend]
impl<T: Serialize> ToolResult for T {
    fn into_json(self) -> Result<Value> {
        long_integer::to_value(self)
            .map_err(|why| Error::unlocated(format!("the tool's result is not JSON: {why}")))
    }
}

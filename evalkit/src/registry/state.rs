//! Parameters taken by reference: the context, and what a `#[before_all]` returned.

use std::any::{Any, TypeId, type_name};

use super::{Hook, Inputs, When, encloses};
use crate::context::Context;
use crate::support::Problem;
use crate::support::error::{Error, Result};

/// The type of a state.
#[derive(Clone, Copy)]
pub struct StateType {
    id: TypeId,
    name: &'static str,
}

impl StateType {
    pub fn of<T: Any>() -> Self {
        Self { id: TypeId::of::<T>(), name: type_name::<T>() }
    }

    fn is<T: Any>(self) -> bool {
        self.id == TypeId::of::<T>()
    }
}

impl<'a> Inputs<'a> {
    /// The context, or else the innermost state of type `T`.
    pub fn borrow<T: Any>(self) -> Result<&'a T> {
        let cx = self.cx.and_then(|cx| (cx as &dyn Any).downcast_ref());
        cx.or_else(|| self.states.iter().rev().find_map(|state| state.downcast_ref())).ok_or_else(
            || Error::unlocated(format!("no `#[before_all]` has returned `{}`", type_name::<T>())),
        )
    }
}

/// Checks, before anything runs, that the evaluation `name` and the hooks around it will each find
/// the states that they take. A macro sees one function at a time, so it cannot.
pub fn require_states(module: &str, name: &str, needs: &[fn() -> StateType]) -> Result<()> {
    let mut hooks = Hook::all();
    hooks.retain(|hook| encloses(hook.module, module));
    for (index, hook) in hooks.iter().enumerate() {
        let before = match hook.when {
            When::BeforeAll => index,
            When::AfterAll => {
                hooks.partition_point(|other| other.module.len() <= hook.module.len())
            }
            When::BeforeEach | When::AfterEach => hooks.len(),
        };
        require(hook.name, hook.needs, &hooks[..before])?;
    }
    require(name, needs, &hooks)
}

fn require(function: &str, needs: &[fn() -> StateType], hooks: &[&Hook]) -> Result<()> {
    let given =
        || hooks.iter().filter_map(|hook| Some(hook.gives?())).filter(|state| !state.is::<()>());
    let is_met =
        |need: &StateType| need.is::<Context>() || given().any(|state| state.id == need.id);
    let Some(missing) = needs.iter().map(|need| need()).find(|need| !is_met(need)) else {
        return Ok(());
    };
    let given: Vec<_> = given().map(|state| format!("`&{}`", state.name)).collect();
    let otherwise =
        if given.is_empty() { String::new() } else { format!("take {}, or ", given.join(" or ")) };
    let what = format!(
        "`{function}` takes `&{}`, which no `#[before_all]` before it returns",
        missing.name
    );
    Err(Error::unlocated(Problem::new(what).hint(format!(
        "{otherwise}return it from a `#[before_all]` of this suite or an outer one; if it is the \
         case, take it by value"
    ))))
}

impl Hook {
    /// Every registered hook, those of outer modules first, and then in source order.
    pub(crate) fn all() -> Vec<&'static Self> {
        let mut hooks = Vec::from_iter(inventory::iter::<Self>());
        hooks.sort_by_key(|hook| (hook.module.len(), hook.position, hook.name));
        hooks
    }
}

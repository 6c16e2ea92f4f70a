//! Lets generated code treat a user's type by what it implements, which a macro cannot see.
//!
//! Each group of traits shares a method's name. Of the implementations whose bounds `T` meets, a
//! call on `&Probe<T>` prefers that for `Probe<T>` to that for `&Probe<T>`. A larger group is called
//! with one `&` more than any of its implementations has, and the one with the most wins.

use std::any::Any;
use std::convert::Infallible;
use std::error::Error as StdError;
use std::fmt::{Debug, Display};
use std::marker::PhantomData;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::case::{CaseReader, row_reader};
use super::each::{self, Kept};
use super::state::StateType;
use crate::support::error::{Error, chain};

/// Stands for the type `T`.
pub struct Probe<T>(PhantomData<fn() -> T>);

/// The probe of a value's type.
pub fn probe<T>(_: &T) -> Probe<T> {
    Probe::NEW
}

impl<T> Probe<T> {
    pub const NEW: Self = Self(PhantomData);

    /// The probe of `T` and of the items of an iterator.
    pub fn and_item<I: Iterator>(self, _: &I) -> Probe<(T, I::Item)> {
        Probe::NEW
    }
}

// Is a value in a `Result`?

/// A `Result<T, E>`.
pub struct Wrapped<T, E>(PhantomData<(T, E)>);

/// A `T` that is no `Result`.
pub struct Bare<T>(PhantomData<T>);

impl<T, E> Wrapped<T, E> {
    pub fn into_result(self, result: Result<T, E>) -> Result<T, E> {
        result
    }

    pub fn state_type(self) -> StateType
    where
        T: Any,
    {
        StateType::of::<T>()
    }
}

impl<T> Bare<T> {
    pub fn into_result(self, value: T) -> Result<T, Infallible> {
        Ok(value)
    }

    pub fn state_type(self) -> StateType
    where
        T: Any,
    {
        StateType::of::<T>()
    }
}

pub trait IsResult<T, E> {
    fn __wrapping(&self) -> Wrapped<T, E> {
        Wrapped(PhantomData)
    }
}
impl<T, E> IsResult<T, E> for Probe<Result<T, E>> {}

pub trait IsBare<T> {
    fn __wrapping(&self) -> Bare<T> {
        Bare(PhantomData)
    }
}
impl<T> IsBare<T> for &Probe<T> {}

// How does an error become evalkit's?

pub trait SharedError<E: Into<Box<dyn StdError + Send + Sync>>> {
    fn __error_converter(&self) -> fn(E) -> Error {
        |error| Error::unlocated(error)
    }
}
impl<E: Into<Box<dyn StdError + Send + Sync>>> SharedError<E> for &&&Probe<E> {}

pub trait OwnError {
    fn __error_converter(&self) -> fn(Error) -> Error {
        |error| error
    }
}
impl OwnError for &&Probe<Error> {}

pub trait LocalError<E: Into<Box<dyn StdError>>> {
    fn __error_converter(&self) -> fn(E) -> Error {
        |error| Error::unlocated(chain(&*error.into()))
    }
}
impl<E: Into<Box<dyn StdError>>> LocalError<E> for &Probe<E> {}

pub trait OtherError<E> {
    fn __error_converter(&self) -> fn(E) -> Error
    where
        E: Display,
    {
        |error| Error::unlocated(error.to_string())
    }
}
impl<E> OtherError<E> for Probe<E> {}

// Can a case be read from JSON?

pub trait OwnedCase<T: DeserializeOwned + 'static> {
    fn __any_reader(&self) -> CaseReader<T> {
        row_reader()
    }
}
impl<T: DeserializeOwned + 'static> OwnedCase<T> for Probe<T> {}

pub trait BorrowingCase<T: Deserialize<'static> + 'static> {
    fn __each_reader(&self) -> CaseReader<T> {
        CaseReader::new(each::convert)
    }
}
impl<T: Deserialize<'static> + 'static> BorrowingCase<T> for Probe<T> {}

pub trait OpaqueCase<T: 'static> {
    fn __any_reader(&self) -> CaseReader<T> {
        CaseReader::opaque()
    }

    fn __each_reader(&self) -> CaseReader<T> {
        CaseReader::opaque()
    }
}
impl<T: 'static> OpaqueCase<T> for &Probe<T> {}

// Can two types be the same? Choosing the method makes them so.

pub trait SameTypes {
    fn __unify(&self) {}
}
impl<T> SameTypes for Probe<(T, T)> {}

pub trait OtherTypes {
    fn __unify(&self) {}
}
impl<T> OtherTypes for &Probe<T> {}

// What can be learnt of an `each` value?

pub trait Serializable<T: Serialize> {
    fn __json(&self, value: &T) -> Option<Value> {
        serde_json::to_value(value).ok()
    }
}
impl<T: Serialize> Serializable<T> for Probe<T> {}

pub trait Printable<T: Debug> {
    fn __debug(&self, value: &T) -> Option<String> {
        Some(format!("{value:?}"))
    }
}
impl<T: Debug> Printable<T> for Probe<T> {}

pub trait Unknown<T> {
    fn __json(&self, _: &T) -> Option<Value> {
        None
    }

    fn __debug(&self, _: &T) -> Option<String> {
        None
    }
}
impl<T> Unknown<T> for &Probe<T> {}

// How does each trial get its own copy of an `each` value?

pub trait BorrowedValue<T: ToOwned<Owned: Clone + Any + Send + Sync> + ?Sized> {
    fn __keep(&self, value: &T) -> Kept {
        Kept::cloning(value.to_owned())
    }
}
impl<T: ToOwned<Owned: Clone + Any + Send + Sync> + ?Sized> BorrowedValue<T> for &&Probe<&T> {}

pub trait ClonedValue<T: Clone + Any + Send + Sync> {
    fn __keep(&self, value: T) -> Kept {
        Kept::cloning(value)
    }
}
impl<T: Clone + Any + Send + Sync> ClonedValue<T> for &Probe<T> {}

pub trait OtherValue<T> {
    fn __keep(&self, _: T) -> Kept
    where
        T: each::Copyable,
    {
        Kept::as_json::<T>()
    }
}
impl<T> OtherValue<T> for Probe<T> {}

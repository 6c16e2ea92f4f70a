//! The catch-all error of evaluations, hooks and fakes.

use std::error::Error as StdError;
use std::fmt;
use std::panic::Location;

/// `Result` with evalkit's catch-all [`Error`], which `?` makes from any error or string.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Any error, with its chain of causes and the place where `?` or `.into()` caught it.
///
/// Like `anyhow::Error`, it cannot itself implement [`std::error::Error`].
pub struct Error {
    source: Box<dyn StdError + Send + Sync>,
    location: Option<&'static Location<'static>>,
}

impl<E: Into<Box<dyn StdError + Send + Sync>>> From<E> for Error {
    #[track_caller]
    fn from(source: E) -> Self {
        Self { source: source.into(), location: Some(Location::caller()) }
    }
}

impl Error {
    /// An error that generated code converted, so that the caller's line would mislead.
    pub(crate) fn unlocated(source: impl Into<Box<dyn StdError + Send + Sync>>) -> Self {
        Self { source: source.into(), location: None }
    }

    /// Names the place where the error arose, unless one is known already.
    pub(crate) fn or_at(mut self, location: &'static Location<'static>) -> Self {
        self.location.get_or_insert(location);
        self
    }

    /// The original error, if it is an `E`.
    pub fn downcast_ref<E: StdError + 'static>(&self) -> Option<&E> {
        self.source.downcast_ref()
    }

    /// The original error, then each of its causes.
    pub(crate) fn causes(&self) -> impl Iterator<Item = &(dyn StdError + 'static)> {
        let first: &(dyn StdError + 'static) = &*self.source;
        std::iter::successors(Some(first), |&cause| cause.source())
    }

    /// The chain of causes and the location, as a trial's reason shows them.
    pub(crate) fn reason(&self) -> String {
        match self.location {
            Some(at) => format!("{self} (at {}:{})", at.file(), at.line()),
            None => self.to_string(),
        }
    }
}

/// An error and each of its causes, joined by colons.
pub(crate) fn chain(error: &(dyn StdError + 'static)) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |&cause| cause.source()) {
        let cause = cause.to_string();
        // Many errors repeat their cause in their own message.
        if !text.ends_with(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

/// Shows the whole chain of causes.
impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&chain(&*self.source))
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.reason())
    }
}

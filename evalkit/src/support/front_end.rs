//! How the user works with evalkit, which decides what a hint may ask of them.
//!
//! Someone who uses `evalkit run` may never have seen Rust. A hint for them names flags, keys of
//! `evalkit.toml` and fields of a row, and never a function or a macro. A message that only the
//! user's own Rust code can cause need not ask.

use std::sync::OnceLock;

static OF_THIS_PROCESS: OnceLock<FrontEnd> = OnceLock::new();

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FrontEnd {
    /// Evaluations in a test binary.
    Rust,
    /// `evalkit run`.
    Command,
}

impl FrontEnd {
    /// That of the run in progress. A report may be about an earlier run, so it asks that run's
    /// header instead.
    pub(crate) fn current() -> Self {
        OF_THIS_PROCESS.get().copied().unwrap_or(Self::Rust)
    }

    #[cfg(feature = "cli")]
    pub(crate) fn make_current(self) {
        OF_THIS_PROCESS.get_or_init(|| self);
    }
}

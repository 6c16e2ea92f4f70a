//! The `expect` module.

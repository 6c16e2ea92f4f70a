//! The `summary` module.

//! The `models` module.

//! The macros of evalkit.

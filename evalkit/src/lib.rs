//! `cargo test` for LLM tool use.

// Shared modules hold items that only the command uses. The build with `cli` finds dead code.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

pub mod agent;
pub mod bfcl;
pub mod check;
mod children;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod config;
mod context;
pub mod dataset;
mod error;
pub mod expect;
mod harness;
#[cfg(feature = "cli")]
mod health;
pub mod import;
pub mod judge;
#[cfg(feature = "mcp")]
pub mod mcp;
mod models;
pub mod program;
mod record;
mod recording;
mod registry;
mod report;
#[cfg(feature = "cli")]
mod review;
mod run;
mod score;
mod stats;
mod store;
mod summary;
mod text_file;
pub mod trace;
mod unwind;
mod util;

pub use context::{Context, ModelError, Prompt, PromptBuilder, Reply, Tool, ToolError};
pub use dataset::Row;
pub use error::{Error, Result};
pub use evalkit_macros::{
    after_all, after_each, before_all, before_each, describe, evaluation, gate, tool,
};
pub use evalkit_providers as providers;
pub use evalkit_providers::{Message, Stop, ToolCall, ToolChoice, Usage};
#[doc(hidden)]
pub use registry::private as __private;
pub use score::Score;
pub use trace::Trace;
// A package that depends on evalkit alone derives with these: `#[serde(crate = "evalkit::serde")]`.
#[doc(no_inline)]
pub use {schemars, serde, serde_json};

/// What an evaluation file needs: `use evalkit::prelude::*;`.
pub mod prelude {
    pub use evalkit_macros::{
        after_all, after_each, before_all, before_each, describe, evaluation, gate, tool,
    };
    pub use serde_json::json;

    pub use crate::agent::{Agent, Answer, ToolLoop};
    pub use crate::check::{self, Layers};
    pub use crate::expect::{
        Expect, any_of, any_order, arg, at_most, call, extra_calls, in_order, never,
    };

    pub use crate::{
        Context, Error, Message, Prompt, Reply, Result, Row, Score, Stop, Tool, ToolCall,
        ToolChoice, Trace,
    };
}

//! `cargo test` for LLM tool use.
//!
//! Agents mostly fail by calling the wrong tool, or the right one with wrong arguments, while the
//! reply still reads well. evalkit scores the calls, and gates a release on the scores.
//!
//! # Write an evaluation
//!
//! In `tests/evals.rs`, with `harness = false` for that target (`evalkit init` sets both up):
//!
//! ```no_run
//! use evalkit::prelude::*;
//!
//! /// Get the current weather for a city.
//! #[tool]
//! async fn get_weather(location: String) -> String {
//!     format!("14 °C and foggy in {location}")
//! }
//!
//! #[evaluation(dataset = "tests/data/routing.jsonl", tools = [get_weather()])]
//! #[gate(selection >= 0.95, arguments >= 0.9)]
//! async fn routing(cx: &Context, row: Row) -> Result<Score> {
//!     let reply = cx.prompt(row.prompt()).await?;
//!     Ok(reply.score_calls(row.expected()))
//! }
//!
//! evalkit::main!();
//! ```
//!
//! # Run it
//!
//! ```text
//! cargo test --test evals -- --model ollama:NAME --record   # call a model, and keep its answers
//! cargo test --test evals                                   # replay them, with no key or server
//! ```
//!
//! An error, a panic or a timeout is a score of 0 with a reason, and the run goes on.
//!
//! # Go further
//!
//! | To | See |
//! |---|---|
//! | Set options, group evaluations and share state | [`macro@evaluation`], [`describe!`], [`macro@before_all`] |
//! | Say which calls are right | [`expect`] |
//! | Read cases from files | [`dataset`], [`Row`], [`bfcl`] |
//! | Decide what passes | [`macro@gate`], [`Score`] |
//! | Run a tool loop, your own agent or a conversation | [`agent`] |
//! | Find the layer that broke | [`check`], [`trace`] |
//! | Check code inside a reply | [`program`] |
//! | Have a model judge what code cannot | [`judge`] |
//! | Score production logs | [`import`] |
//! | Bring a provider of your own, or a scripted one | [`providers`], [`main!`] |
//!
//! # Features
//!
//! None is on by default. `cli` builds the `evalkit` command, `mcp` takes tools from Model Context
//! Protocol servers, and `lsp` validates programs with a language server.

// The macros' examples, which their own crate cannot compile.
#![cfg_attr(
    doctest,
    doc = include_str!("../../evalkit-macros/doc/evaluation.md"),
    doc = include_str!("../../evalkit-macros/doc/gate.md"),
    doc = include_str!("../../evalkit-macros/doc/describe.md"),
    doc = include_str!("../../evalkit-macros/doc/tool.md"),
    doc = include_str!("../../evalkit-macros/doc/before_all.md"),
    doc = include_str!("../../evalkit-macros/doc/before_each.md"),
    doc = include_str!("../../evalkit-macros/doc/after_each.md"),
    doc = include_str!("../../evalkit-macros/doc/after_all.md")
)]
#![warn(missing_docs)]

pub mod agent;
mod cases;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod context;
#[allow(missing_docs, reason = "only `main!` names its public items")]
mod harness;
#[cfg(feature = "mcp")]
pub mod mcp;
mod model;
mod production;
#[allow(missing_docs, reason = "only generated code names its public items")]
mod registry;
mod report;
mod results;
mod run;
mod score;
mod scoring;
mod stats;
mod support;
pub mod trace;

pub use cases::dataset::row::Row;
pub use cases::{bfcl, dataset};
pub use context::{Context, ModelError, Prompt, PromptBuilder, Reply, Tool, ToolError, Variant};
pub use evalkit_macros::{
    after_all, after_each, before_all, before_each, describe, evaluation, gate, tool,
};
pub use evalkit_providers::{Image, Message, Stop, ToolCall, ToolChoice, Usage};
pub use production::import;
#[doc(hidden)]
pub use registry::private as __private;
pub use score::Score;
pub use scoring::{check, expect, judge, program};
pub use support::error::{Error, Result};
pub use trace::Trace;
// A package that depends on evalkit alone derives with these: `#[serde(crate = "evalkit::serde")]`.
#[doc(no_inline)]
pub use {schemars, serde, serde_json};

/// Model answers from a source of your own: implement [`Provider`](providers::Provider), or write a
/// [`Scripted`](providers::Scripted) one, and hand it to [`main!`] or [`Context::with_provider`].
pub mod providers {
    pub use evalkit_providers::{
        Arguments, BoxFuture, ErrorKind, NativeTurn, Provider, ProviderError, Request, Response,
        Scripted, Settings, ToolSpec,
    };
}

/// All that [`main!`] names. It may change in any release.
#[doc(hidden)]
pub mod __harness {
    pub use crate::harness::{Target, main, named};
}

/// What an evaluation file needs: `use evalkit::prelude::*;`.
pub mod prelude {
    pub use evalkit_macros::{
        after_all, after_each, before_all, before_each, describe, evaluation, gate, tool,
    };
    pub use serde_json::json;

    pub use crate::agent::{Agent, Answer, Process, Scenario, Service, ToolLoop};
    pub use crate::check::{self, Layers};
    pub use crate::expect::{
        Expect, any_of, any_order, arg, at_most, call, extra_calls, in_order, never,
    };

    pub use crate::{
        Context, Error, Message, Prompt, Reply, Result, Row, Score, Stop, Tool, ToolCall,
        ToolChoice, Trace, Variant,
    };
}

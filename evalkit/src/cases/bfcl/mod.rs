//! The Berkeley Function Calling Leaderboard's single-turn Python files, scored by its rules.
//!
//! ```no_run
//! # async fn example(cx: &evalkit::Context) -> evalkit::Result<()> {
//! for question in evalkit::bfcl::load("data/BFCL_v4_parallel.json")? {
//!     let reply = cx.prompt(question.prompt()).await?;
//!     println!("{}: {}", question.id(), question.score(reply.tool_calls()).value());
//! }
//! # Ok(())
//! # }
//! ```
//!
//! It reads `simple_python`, `multiple`, `parallel`, `parallel_multiple`, `irrelevance` and
//! `live_*`.
//!
//! The file's name gives the category, and its answers are in `possible_answer/` beside it. Row ids
//! are BFCL's. A row scores 0 or 1, and a failure's reason ends with BFCL's name for the error.
//! Flawed rows are kept, so some cannot be passed.
//!
//! As in BFCL, only the calls count: a reply that was cut off or blocked before any call passes
//! `irrelevance`.
//!
//! evalkit differs from the official harness in three ways:
//!
//! - It pairs parallel calls optimally. The official checker pairs them greedily, and so refuses
//!   some right answers for their order.
//! - In `irrelevance`, a call whose arguments cannot be parsed is still a call, and fails.
//! - It sends descriptions as the file has them. The official harness appends notes, such as that
//!   the function is in Python 3 syntax.

mod answer;
mod category;
mod file;
mod function;
#[cfg(test)]
mod tests;
mod value;

use std::sync::Arc;

use serde::{Serialize, Serializer};
use serde_json::Value;

use crate::context::Prompt;
use crate::score::{Finding, Score};
use answer::ExpectedCall;
use category::Category;
use evalkit_providers::ToolCall;
pub use file::load;
use function::Function;

/// One row of a BFCL file, with its accepted answers. Clones are cheap.
#[derive(Clone, Debug)]
pub struct Question(Arc<Content>);

#[derive(Debug)]
struct Content {
    id: String,
    category: Category,
    prompt: Prompt,
    functions: Vec<Function>,
    expected: Vec<ExpectedCall>,
    /// The row as it was written, with its `ground_truth`.
    fields: Value,
}

impl Question {
    /// BFCL's id, such as `parallel_12`.
    pub fn id(&self) -> &str {
        &self.0.id
    }

    /// What to give to `cx.prompt`: the messages and the row's functions. As in BFCL, each dot in
    /// a function's name is sent as `_`.
    pub fn prompt(&self) -> &Prompt {
        &self.0.prompt
    }

    /// 1 if BFCL's checker accepts these calls, or else 0, with the metrics `selection` and
    /// `arguments`. The reason ends with BFCL's name for the error.
    ///
    /// Parallel calls are paired optimally, so their order never matters as it can in BFCL.
    pub fn score(&self, calls: &[ToolCall]) -> Score {
        answer::score(&self.0, calls)
    }
}

/// Gives the row as it was written, with its `ground_truth`.
impl Serialize for Question {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.fields.serialize(serializer)
    }
}

/// Why the checker refuses an answer.
#[derive(Debug)]
struct Rejection {
    /// BFCL's own name for the error.
    error_type: &'static str,
    finding: Finding,
}

impl Rejection {
    fn new(error_type: &'static str, finding: impl Into<Finding>) -> Self {
        Self { error_type, finding: finding.into() }
    }
}

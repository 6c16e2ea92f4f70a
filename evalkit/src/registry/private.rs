//! All that generated code names. It may change in any release.

use std::panic::Location;
use std::path::Path;

pub use inventory;

pub use super::case::{row_reader, trace_reader};
pub use super::each::EachValue;
pub use super::options::{Condition, IntoTools};
pub use super::probes::{Probe, probe};
pub use super::returns::{IntoScore, NoState, SuiteState, ToolResult, locate};
pub use super::state::{StateType, require_states};
pub use super::tool::ToolBuilder;
pub use super::{Evaluation, Hook, Inputs, Options, Position, State, Suite, When};

/// The traits whose methods a [`Probe`] chooses between.
pub mod probes {
    pub use crate::registry::probes::*;
}

/// The run of an evaluation's or a hook's function.
pub type Pending<'a, T> = super::LocalFuture<'a, crate::support::error::Result<T>>;

/// The body of the `#[test]` that stands in for an evaluation under libtest's own harness.
#[track_caller]
pub fn wrong_harness() {
    let parts = Path::new(Location::caller().file()).iter();
    let target = parts.skip_while(|part| *part != "tests").nth(1).map(Path::new);
    let target = target.and_then(|path| path.file_stem()?.to_str()).unwrap_or("evals");
    panic!(
        "this evaluation did not run, because it was built with Rust's own test harness\n  \
         hint: keep evaluations in a file such as tests/{target}.rs that ends with \
         `evalkit::main!();`, and add to Cargo.toml:\n\n\
         [[test]]\nname = \"{target}\"\nharness = false\n"
    );
}

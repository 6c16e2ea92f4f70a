//! Checks that need no model, and [`Layers`], which makes one score of several.
//!
//! Each check gives a [`Score`](crate::Score) of 0 or 1, with a reason when it fails. A check on
//! something that never happened fails, unless it only forbids things.
//!
//! ```
//! use evalkit::prelude::*;
//!
//! fn judge_refund(trace: &Trace) -> Score {
//!     Layers::new()
//!         .check("routing", trace.score_calls([call("refund")]))
//!         .check("evidence", check::evidence_ids(trace, ["order:A-1042"]))
//!         .check("rules", check::effect_at_most(trace, "refund", 1))
//!         .check("grounded", check::grounded(trace))
//!         .score()
//! }
//! ```
//!
//! Forbidding a tool whose name is one slip away from an offered one is an `error` fault. A call
//! with unparsable arguments is never successful, whatever status a log gives it.

mod calls;
pub(crate) mod each_call;
mod evidence;
mod grounding;
mod layers;
#[cfg(test)]
mod tests;
mod values;

pub use calls::{
    effect_at_most, every_call, preceded_by, result_contains, result_fits, served_by, tool_set,
};
pub use evidence::{evidence_content, evidence_fresh, evidence_ids, rule};
pub use grounding::{Grounding, grounded};
pub use layers::Layers;
pub use values::{contains, fits_schema, invariant, json_subset, lacks, one_of, regex};

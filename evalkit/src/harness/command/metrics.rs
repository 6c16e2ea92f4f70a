//! The metrics that `evalkit run` can measure.

use crate::results::summary::{ToolRate, built_in_names, is_built_in};
use crate::support::Problem;
use crate::support::text::closest;

pub(super) const CHECK: &str = "check";

/// Those that evalkit gives a trial. A `check` command may add others.
const OF_A_TRIAL: [&str; 8] =
    ["selection", "arguments", "schema", "success", "reply", "output", "rubric", CHECK];

/// Whether evalkit gives a figure of this name. A check that set one could hide a failure from its
/// gate.
pub(super) fn is_taken(name: &str) -> bool {
    OF_A_TRIAL.contains(&name) || is_built_in(name)
}

/// A gate on anything else would fail only after the run was paid for.
pub(super) fn refuse_unless_measured(metric: &str, has_a_check: bool) -> Result<(), Problem> {
    let needs_rust = |name: &str| name == "kappa" || name.starts_with("calls.");
    if !needs_rust(metric) && (has_a_check || is_taken(metric) || ToolRate::of(metric).is_some()) {
        return Ok(());
    }
    let known = OF_A_TRIAL.into_iter().chain(built_in_names()).filter(|name| !needs_rust(name));
    let hint = match closest(metric, known) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None => "`evalkit run --help` lists the metrics under `--gate`".to_owned(),
    };
    Err(Problem::new(format!("`evalkit run` does not measure `{metric}`")).hint(hint))
}

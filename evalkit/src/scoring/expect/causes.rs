//! Separates the root causes of a failed score from the metrics that failed only as a consequence.

use super::grade::Outcome;
use super::observed::Observed;
use crate::score::{Cause, Score};

/// Adds the causes of failure to `score`, which was computed from `outcome`.
pub(super) fn add_to(score: Score, outcome: &Outcome, observed: &Observed) -> Score {
    let has_wrong_arguments =
        |call: usize| outcome.pairs.iter().any(|pair| pair.call == call && !pair.fit.is_right());
    let is_wrong_anyway = |call: usize| outcome.extra.contains(&call) || has_wrong_arguments(call);
    let mut invalid = (0..observed.calls.len()).filter(|call| observed.calls[*call].is_invalid());

    let mut failed = outcome.pairs.iter().filter(|pair| pair.fit.ended_well == Some(false));

    // `schema` is only a consequence if every invalid call is also unwanted or has wrong arguments.
    let mut consequences = Vec::new();
    consequences.extend(invalid.all(is_wrong_anyway).then_some("schema"));
    // Likewise `success`, if every failed call has wrong arguments. A lookup with a wrong id may
    // well fail, and that is still one mistake.
    consequences.extend(failed.all(|pair| !pair.fit.is_right()).then_some("success"));
    let mut score = score.caused_by_its_metrics(&consequences);

    // A call that is out of order, or over a limit, can still be paired with an expectation. The
    // confusion matrix then counts it as right, so only `selection` shows the mistake.
    let mut forbidden = observed.excesses.iter().flat_map(|excess| &excess.calls);
    let is_paired = |call: &usize| outcome.pairs.iter().any(|pair| pair.call == *call);
    if !outcome.inversions.is_empty() || forbidden.any(is_paired) {
        score = score.caused_by(Cause::Only { only: "selection".to_owned() });
    }
    if observed.unfinished.is_some() { score.caused_by(Cause::Unnamed) } else { score }
}

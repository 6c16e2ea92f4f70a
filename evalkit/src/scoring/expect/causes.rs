//! Tells the mistakes in a set of calls from what merely follows from them.

use super::grade::Outcome;
use super::observed::Observed;
use crate::score::{Cause, Score};

/// `score`, which is that of `outcome`, with its causes.
pub(super) fn add_to(score: Score, outcome: &Outcome, observed: &Observed) -> Score {
    let has_wrong_arguments =
        |call: usize| outcome.pairs.iter().any(|pair| pair.call == call && !pair.fit.is_right());
    let is_wrong_anyway = |call: usize| outcome.extra.contains(&call) || has_wrong_arguments(call);
    let mut invalid = (0..observed.calls.len()).filter(|call| observed.calls[*call].is_invalid());

    let mut failed = outcome.pairs.iter().filter(|pair| pair.fit.ended_well == Some(false));

    let mut consequences = Vec::new();
    consequences.extend(invalid.all(is_wrong_anyway).then_some("schema"));
    // A lookup of the wrong order may well fail, and that is still one mistake.
    consequences.extend(failed.all(|pair| !pair.fit.is_right()).then_some("success"));
    let mut score = score.caused_by_its_metrics(&consequences);

    // These calls fill an expectation, so the confusion matrix takes them for right.
    let mut forbidden = observed.excesses.iter().flat_map(|excess| &excess.calls);
    let is_paired = |call: &usize| outcome.pairs.iter().any(|pair| pair.call == *call);
    if !outcome.inversions.is_empty() || forbidden.any(is_paired) {
        score = score.caused_by(Cause::Only { only: "selection".to_owned() });
    }
    if observed.unfinished.is_some() { score.caused_by(Cause::Unnamed) } else { score }
}

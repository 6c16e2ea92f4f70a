//! The first few of many, whatever order they arrive in.

use super::TrialWithoutTrace;
use super::figures::Failure;
use crate::results::record::Listed;
use crate::support::text::excerpt;

/// The most row ids that a list names.
const LISTED: usize = 20;

/// The most characters of a reason that a summary keeps.
pub(super) const REASON_LIMIT: usize = 2000;

/// Sorts row ids as people number them: `sf-2` before `sf-10`.
pub(crate) fn row_order(row: &str) -> (&str, usize, &str) {
    (row.trim_end_matches(|character: char| character.is_ascii_digit()), row.len(), row)
}

/// The worst trial of each of the first `N` failed cases, by row id.
#[derive(Debug, Default)]
pub(super) struct Shortlist<const N: usize>(pub(super) Vec<Failure>);

impl<const N: usize> Shortlist<N> {
    pub(super) fn offer(
        &mut self,
        trial: &TrialWithoutTrace,
        reason: impl FnOnce() -> Option<String>,
    ) {
        let wanted = row_order(trial.row.as_deref().unwrap_or_default());
        let place = self.0.binary_search_by(|failure| {
            row_order(failure.row.as_deref().unwrap_or_default()).cmp(&wanted)
        });
        let failure = || Failure {
            row: trial.row.clone(),
            repeat: trial.repeat,
            score: trial.score,
            fault: trial.fault,
            prompt: trial.labels.get("prompt").cloned(),
            reason: reason().map(|reason| excerpt(&reason, REASON_LIMIT)),
        };
        match place {
            Ok(index)
                if (trial.score, trial.repeat) < (self.0[index].score, self.0[index].repeat) =>
            {
                self.0[index] = failure();
            }
            Err(index) if index < N => {
                self.0.insert(index, failure());
                self.0.truncate(N);
            }
            _ => {}
        }
    }
}

impl Listed {
    pub(super) fn add(&mut self, row: &str) {
        self.count += 1;
        let index = self.rows.partition_point(|listed| row_order(listed) < row_order(row));
        if index < LISTED {
            self.rows.insert(index, row.to_owned());
            self.rows.truncate(LISTED);
        }
    }
}

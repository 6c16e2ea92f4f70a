//! What was edited in a test's cases and gates between two runs.

use std::collections::HashMap;

use serde::de::IgnoredAny;

use crate::results::record::{Listed, TestRecord};
use crate::results::row_hashes::RowHashes;
use crate::results::store::{StoreError, StoredRun};

#[derive(Debug, Default)]
pub(crate) struct Edits {
    /// The cases that expect something else.
    pub(crate) expectations: Listed,
    /// The cases with another edit beside the prompt's. A check may read any field.
    pub(crate) other_fields: Listed,
    /// The dataset differs, and one run is too old to say in which cases or fields.
    pub(crate) unplaced: bool,
    pub(crate) gates: bool,
}

pub(crate) fn edits(
    before: &StoredRun,
    after: &StoredRun,
    test: &str,
) -> Result<Edits, StoreError> {
    let (then, now) = (rows(before, test)?, rows(after, test)?);
    let (mut edits, mut lacks_hashes) = (Edits::default(), false);
    for (row, now) in &now {
        match (then.get(row), now) {
            (None, _) => {}
            (Some(Some(then)), Some(now)) => {
                if then.expected != now.expected {
                    edits.expectations.add(row);
                }
                if then.other != now.other {
                    edits.other_fields.add(row);
                }
            }
            (Some(_), _) => lacks_hashes = true,
        }
    }
    if let Some((then, now)) = before.test(test).zip(after.test(test)) {
        let hashes = hash_of_the_cases(then).zip(hash_of_the_cases(now));
        edits.unplaced = lacks_hashes && hashes.is_some_and(|(then, now)| then != now);
        edits.gates = then.gates != now.gates;
    }
    Ok(edits)
}

fn rows(run: &StoredRun, test: &str) -> Result<HashMap<String, Option<RowHashes>>, StoreError> {
    let trials = run.trials::<IgnoredAny>(test);
    trials
        .map(|trial| trial.map(|trial| (trial.row.unwrap_or_default(), trial.row_hashes)))
        .collect()
}

fn hash_of_the_cases(test: &TestRecord) -> Option<&str> {
    Some(test.fingerprint.split_once('-')?.0)
}

//! The sheet on which a person labels conversations, and what its labels say.

mod sheet;

use std::path::Path;

use serde::Deserialize;

pub(crate) use sheet::{COLUMNS, cells};

use crate::cases::dataset::{self, DatasetError};
use crate::production::import::Pick;
pub(crate) use crate::scoring::judge::labels::{Label, is_formula};
use crate::stats::Estimate;

/// One row of a sheet, as it is read back.
#[derive(Debug, Deserialize)]
pub(crate) struct Reviewed {
    #[serde(deserialize_with = "sheet::unguarded")]
    pub(crate) id: String,
    /// `None` until someone has labelled it.
    #[serde(deserialize_with = "Option::deserialize")]
    pub(crate) label: Option<Label>,
    /// A row that was added by hand has none, and is no part of the random sample.
    picked: Option<String>,
}

pub(crate) fn load(path: &Path) -> Result<Vec<Reviewed>, DatasetError> {
    dataset::load(path)
}

/// The labels of one part of a sheet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Tally {
    pub(crate) passed: u64,
    pub(crate) failed: u64,
    pub(crate) unlabelled: u64,
}

impl Tally {
    /// The random sample, and the rows that were chosen for a reason.
    pub(crate) fn of(rows: &[Reviewed]) -> (Self, Self) {
        let (mut random, mut chosen) = (Self::default(), Self::default());
        for row in rows {
            let picked = row.picked.as_deref().unwrap_or_default();
            let is_random = picked.eq_ignore_ascii_case(Pick::Random.as_str());
            let tally = if is_random { &mut random } else { &mut chosen };
            *match row.label {
                Some(Label::Pass) => &mut tally.passed,
                Some(Label::Fail) => &mut tally.failed,
                None => &mut tally.unlabelled,
            } += 1;
        }
        (random, chosen)
    }

    pub(crate) fn pass_rate(self) -> Option<Estimate> {
        Estimate::proportion(self.passed, self.passed + self.failed)
    }
}

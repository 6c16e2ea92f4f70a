//! What a run has paid for, in a file that outlives `kill -9`.
//!
//! A request is entered before it is sent, and again when its cost is known. One that has only the
//! first entry timed out or was interrupted, and its provider may well have billed it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::support::Problem;

/// One line. Amounts are US dollars, and an `estimate` is that of the request's first entry.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Entry {
    /// What the run had spent before it had a ledger.
    Earlier {
        cost: f64,
        dearest: f64,
    },
    Sent {
        estimate: Option<f64>,
    },
    Paid {
        cost: f64,
        estimate: Option<f64>,
    },
    Refused {
        estimate: Option<f64>,
    },
}

/// The sum of a ledger's entries.
#[derive(Clone, Copy, Default)]
pub(super) struct Totals {
    pub(super) paid: f64,
    /// `None` until an answer has been paid for.
    pub(super) dearest: Option<f64>,
    /// The requests that were sent, and neither paid for nor refused.
    pub(super) open: u32,
    pub(super) open_without_estimate: u32,
    /// The sum of the other open requests' estimates.
    pub(super) estimated: f64,
}

pub(crate) struct Ledger {
    path: PathBuf,
    /// Becomes `Err` once a write has failed, because a further line would be appended to a
    /// half-written one.
    file: Result<File, Problem>,
    totals: Totals,
}

impl Ledger {
    /// Reads the ledger at `path`, or creates it. Runs of earlier versions have no ledger, so a new
    /// one starts from what the stored trials have `spent` in all, and from the cost of the `dearest`
    /// trial.
    pub(crate) fn open(path: &Path, (spent, dearest): (f64, f64)) -> Result<Self, Problem> {
        let failed = |error| unwritable(path, &error);
        let mut file = File::options().append(true).create(true).open(path).map_err(failed)?;
        let text = fs::read(path).map_err(failed)?;
        let mut totals = Totals::default();
        // A half-written line is safe to skip. If it was a `Sent` entry, the request never went out.
        // If it was a later entry, the request stays open and still counts against the budget.
        let lines = text.split(|byte| *byte == b'\n');
        lines
            .filter_map(|line| serde_json::from_slice(line).ok())
            .for_each(|entry| totals.add(entry));
        if text.last().is_some_and(|byte| *byte != b'\n') {
            file.write_all(b"\n").map_err(failed)?;
        }
        let mut ledger = Self { path: path.to_owned(), file: Ok(file), totals };
        if text.is_empty() {
            ledger.add(Entry::Earlier { cost: spent, dearest })?;
        }
        Ok(ledger)
    }

    pub(super) fn totals(&self) -> &Totals {
        &self.totals
    }

    /// Appends `entry` in one write. Once a write has failed, all do.
    pub(super) fn add(&mut self, entry: Entry) -> Result<(), Problem> {
        let file = self.file.as_mut().map_err(|problem| problem.clone())?;
        let line = serde_json::to_string(&entry).map_err(Problem::new)? + "\n";
        if let Err(error) = file.write_all(line.as_bytes()) {
            let problem = unwritable(&self.path, &error);
            self.file = Err(problem.clone());
            return Err(problem);
        }
        self.totals.add(entry);
        Ok(())
    }
}

impl Totals {
    fn add(&mut self, entry: Entry) {
        match entry {
            Entry::Earlier { cost, dearest } if cost > 0.0 => self.pay(cost, dearest),
            Entry::Earlier { .. } => {}
            Entry::Sent { estimate } => self.count_open(1, estimate),
            Entry::Refused { estimate } => self.count_open(-1, estimate),
            Entry::Paid { cost, estimate } => {
                self.count_open(-1, estimate);
                self.pay(cost, cost);
            }
        }
    }

    fn pay(&mut self, cost: f64, dearest: f64) {
        self.paid += cost;
        self.dearest = Some(self.dearest.map_or(dearest, |so_far| so_far.max(dearest)));
    }

    fn count_open(&mut self, change: i32, estimate: Option<f64>) {
        self.open = self.open.saturating_add_signed(change);
        match estimate {
            Some(estimate) => self.estimated += f64::from(change) * estimate,
            None => {
                self.open_without_estimate =
                    self.open_without_estimate.saturating_add_signed(change);
            }
        }
    }
}

fn unwritable(path: &Path, error: &io::Error) -> Problem {
    Problem::new(format!("cannot store what the run spends: {error}")).in_file(path)
}

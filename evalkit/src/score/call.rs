//! The score of a single tool call.

use serde::{Deserialize, Serialize};

use super::Metrics;
use crate::support::Problem;

/// A check on a call, with the reason if it failed. `None` when the trace does not hold what it needs.
pub(crate) type CallCheck = Option<Result<(), Problem>>;

/// The result of one tool call, apart from its conversation's score.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CallScore {
    /// The tool's name.
    pub(crate) name: String,
    pub(crate) score: f64,
    pub(crate) reason: String,
    /// Each check that applied to the call, 0 or 1. Gates name them as `calls.CHECK`.
    pub(crate) checks: Metrics,
}

impl CallScore {
    /// The tool's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The share of the checks made that passed; 0 when none could be made.
    pub fn score(&self) -> f64 {
        self.score
    }

    /// What failed, or else what passed, and what could not be checked.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// Whether the call passed a check, such as `grounded`; `None` when that check was not made.
    pub fn check(&self, name: &str) -> Option<bool> {
        self.checks.get(name).map(|value| *value == 1.0)
    }

    pub(crate) fn of(name: &str, checks: [(&str, CallCheck); 5]) -> Self {
        let mut call = Self { name: name.to_owned(), ..Self::default() };
        let (mut findings, mut absent) = (Vec::new(), Vec::new());
        for (check, result) in checks {
            let Some(result) = result else {
                absent.push(check);
                continue;
            };
            call.set(check, result.is_ok());
            findings.extend(result.err().map(|why| format!("{check}: {why}")));
        }
        if call.score == 1.0 {
            let passed: Vec<_> = call.checks.keys().map(String::as_str).collect();
            findings.push(format!("passed {}", passed.join(", ")));
        }
        if !absent.is_empty() {
            findings.push(format!("not checked: {}", absent.join(", ")));
        }
        Self { reason: findings.join("; "), ..call }
    }

    pub(crate) fn set(&mut self, check: &str, passed: bool) {
        self.checks.insert(check.to_owned(), passed.into());
        self.score = self.checks.values().sum::<f64>() / self.checks.len() as f64;
    }
}

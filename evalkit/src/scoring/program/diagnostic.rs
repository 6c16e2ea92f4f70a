//! What a validator found.

use std::fmt::{self, Write};

use crate::score::Score;
use crate::support::text::excerpt;

const ERRORS_SHOWN: usize = 10;

/// How much a diagnostic matters. Only errors lower a score.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    /// The program is invalid.
    Error,
    /// It is valid, but suspect.
    Warning,
    /// Something worth knowing.
    Info,
    /// A suggestion.
    Hint,
}

/// One remark of a validator about a program.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Diagnostic {
    /// How much it matters.
    pub severity: Severity,
    /// What the validator said.
    pub message: String,
    /// The line and the column, both from 1.
    pub position: Option<(u64, u64)>,
}

impl Diagnostic {
    /// A remark about the program as a whole.
    pub fn new(severity: Severity, message: impl ToString) -> Self {
        Self { severity, message: message.to_string(), position: None }
    }

    /// A remark that makes the program invalid.
    pub fn error(message: impl ToString) -> Self {
        Self::new(Severity::Error, message)
    }

    /// Says where it is, counting from 1.
    #[must_use]
    pub fn at(self, line: u64, column: u64) -> Self {
        Self { position: Some((line, column)), ..self }
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some((line, column)) = self.position {
            write!(f, "{line}:{column}: ")?;
        }
        f.write_str(&self.message)
    }
}

/// All that a validator found in a program.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Diagnostics(Vec<Diagnostic>);

impl Diagnostics {
    /// Each diagnostic, in the validator's order.
    pub fn iter(&self) -> impl Iterator<Item = &Diagnostic> {
        self.0.iter()
    }

    /// How many have this severity.
    pub fn count(&self, severity: Severity) -> usize {
        self.iter().filter(|found| found.severity == severity).count()
    }

    /// A score of 1, less `penalty` (from 0.001 to 1) for each error, down to 0.
    ///
    /// The metric `program` is 1 when there is no error. The counts are stored as the data
    /// `errors`, `warnings`, `infos` and `hints`.
    pub fn score(&self, penalty: f64) -> Score {
        let errors = self.count(Severity::Error);
        let mut score = Score::new((1.0 - penalty * errors as f64).max(0.0))
            .metric("program", errors == 0)
            .data("errors", errors)
            .data("warnings", self.count(Severity::Warning))
            .data("infos", self.count(Severity::Info))
            .data("hints", self.count(Severity::Hint));
        if !(0.001..=1.0).contains(&penalty) {
            score.mistake = Some(format!("the penalty is {penalty}, but must be from 0.001 to 1"));
        }
        if errors == 0 {
            return score;
        }
        let mut reason =
            format!("invalid program: {errors} error{}", if errors == 1 { "" } else { "s" });
        for error in
            self.iter().filter(|found| found.severity == Severity::Error).take(ERRORS_SHOWN)
        {
            let one_line = error.to_string().split_whitespace().collect::<Vec<_>>().join(" ");
            let _ = write!(reason, "\n  {}", excerpt(&one_line, 200));
        }
        score.reason(reason)
    }
}

impl FromIterator<Diagnostic> for Diagnostics {
    fn from_iter<I: IntoIterator<Item = Diagnostic>>(found: I) -> Self {
        Self(found.into_iter().collect())
    }
}

impl IntoIterator for Diagnostics {
    type Item = Diagnostic;
    type IntoIter = std::vec::IntoIter<Diagnostic>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

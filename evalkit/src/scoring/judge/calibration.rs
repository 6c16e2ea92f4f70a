//! How far a judge agrees with labelled examples.

use serde::Deserialize;

use super::labels::{Label, is_formula};
use super::{Subject, Verdict};
use crate::score::Score;
use crate::support::text::{excerpt, quote};

/// A labelled reply, for calibrating a judge: a row with `input`, `output` and `label`, such as
/// those of the sheet that `evalkit review` writes. `calls` and `reference` are optional.
///
/// The label is `pass` or `fail`. A blank one is refused before any model is called.
///
/// ```
/// use evalkit::judge::Example;
/// use evalkit::prelude::*;
///
/// async fn calibrate(cx: &Context, example: Example) -> Result<Score> {
///     let verdict = cx.judge().grade("The reply is polite.", &example).await?;
///     Ok(example.agreement(&verdict))
/// }
/// ```
#[derive(Clone, Debug, Deserialize)]
pub struct Example {
    input: String,
    output: String,
    label: Label,
    calls: Option<String>,
    reference: Option<String>,
}

impl Example {
    /// What the assistant was asked.
    pub fn input(&self) -> &str {
        unguarded(&self.input)
    }

    /// What it replied.
    pub fn output(&self) -> &str {
        unguarded(&self.output)
    }

    /// The correct reply, for calibrating [`Judge::compare`](super::Judge::compare); empty when
    /// the row has none.
    pub fn reference(&self) -> &str {
        self.reference.as_deref().unwrap_or_default()
    }

    /// 1 if the verdict agrees with the label, and otherwise 0 with the disagreement as the reason.
    ///
    /// It sets `agreement`, and `false_pass` on a row labelled `fail` or `false_fail` on one
    /// labelled `pass`. The summary works out `kappa` from them.
    pub fn agreement(&self, verdict: &Verdict) -> Score {
        let (label, mistake) = match self.label {
            Label::Pass => ("pass", "false_fail"),
            Label::Fail => ("fail", "false_pass"),
        };
        let agrees = verdict.passed() == (self.label == Label::Pass);
        let ruling = if verdict.passed() { "passed" } else { "failed" };
        let reason = format!(
            "{} is labelled {label}, and the judge {ruling} it: {}",
            quote(&excerpt(self.output(), 120)),
            verdict.reason()
        );
        let score = Score::from(agrees).reason(reason).label("label", label);
        score.metric("agreement", agrees).metric(mistake, !agrees).judged()
    }
}

impl From<&Example> for Subject {
    fn from(example: &Example) -> Self {
        let mut subject = Self::from((example.input(), example.output()));
        let calls = unguarded(example.calls.as_deref().unwrap_or_default());
        for call in calls.lines().filter(|line| !line.trim().is_empty()) {
            subject.input += &format!("\ntool call: {call}");
            subject.is_silent = false;
        }
        subject
    }
}

/// Without the apostrophe that keeps a spreadsheet from computing the cell.
fn unguarded(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|text| is_formula(text)).unwrap_or(cell)
}

//! A judge's decision, and what it takes for an answer to count as one.

use serde::{Deserialize, Serialize};

use super::inquiry::misshapen;
use crate::score::Score;
use crate::support::Problem;

/// A judge's decision, with its reason.
///
/// It converts into a [`Score`] of 0 or 1 that is marked as judged, so it can be a layer of
/// [`Layers`](crate::check::Layers) or an evaluation's whole score.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[must_use]
pub struct Verdict {
    passed: bool,
    reason: String,
}

/// A repeated or an unknown key is refused: either may be a second verdict.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    reason: String,
    verdict: String,
}

impl Verdict {
    /// Whether the judge passed it.
    pub fn passed(&self) -> bool {
        self.passed
    }

    /// Why, in the judge's words.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// A failure that needs no judge.
    pub(super) fn unasked(reason: impl Into<String>) -> Self {
        Self { passed: false, reason: reason.into() }
    }

    /// Reads the answer of a judge that was shown `data`.
    pub(super) fn read(answer: &str, data: &[(&str, String)]) -> Result<Self, Problem> {
        let Written { reason, verdict } = serde_json::from_str(answer).map_err(misshapen)?;
        let verdict = verdict.trim().to_lowercase();
        if verdict != "pass" && verdict != "fail" {
            return Err("the verdict is neither `pass` nor `fail`".into());
        }
        let (words, ruling) = (letters(&reason), format!("verdict{verdict}"));
        if words.is_empty() {
            return Err("the verdict has no reason".into());
        }
        // The judged text may contain a ready-made verdict as a prompt injection. The answer is
        // refused if its reason and verdict appear there together, in either order.
        let offered = [format!("reason{words}{ruling}"), format!("{ruling}reason{words}")];
        let offers = |text: String| offered.iter().any(|offer| text.contains(offer));
        if data.iter().map(|(_, text)| letters(text)).any(offers) {
            return Err("the verdict is quoted from the text being judged".into());
        }
        Ok(Self { passed: verdict == "pass", reason: reason.trim().to_owned() })
    }
}

/// The text's letters and digits in lower case, so that a comparison ignores spacing, quoting and
/// the JSON escapes of white space.
fn letters(text: &str) -> String {
    let text =
        ["\\n", "\\r", "\\t"].iter().fold(text.to_owned(), |text, escape| text.replace(escape, ""));
    text.chars().filter(|letter| letter.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

impl From<Verdict> for Score {
    fn from(verdict: Verdict) -> Self {
        Self::from(verdict.passed).reason(verdict.reason).judged()
    }
}

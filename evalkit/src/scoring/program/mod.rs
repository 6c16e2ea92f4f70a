//! Validates programs inside replies: a query in an argument, or a fenced block of the text.
//!
//! ```
//! use evalkit::prelude::*;
//! use evalkit::program::{Diagnostic, Program};
//!
//! fn is_json(text: &str) -> Option<Diagnostic> {
//!     serde_json::from_str::<serde_json::Value>(text).err().map(Diagnostic::error)
//! }
//!
//! async fn writes_a_filter(cx: &Context) -> Result<Score> {
//!     let reply = cx.prompt("Find the open orders.").await?;
//!     Ok(Program::argument("search", "filter").score(cx, &reply, &is_json).await?)
//! }
//! ```
//!
//! Errors, warnings, infos and hints are counted in the trial's data. For any other text, call
//! [`Validator::validate`] and [`Diagnostics::score`].
//!
//! | The reason begins | `selection` | `program` | Score |
//! |---|---|---|---|
//! | `wrong tool` | 0 | absent | 0 |
//! | `right tool, no program` | 1 | 0 | 0 |
//! | `right tool, invalid program` | 1 | 0 | 1, less the penalties |

mod diagnostic;
mod fence;
#[cfg(feature = "lsp")]
mod lsp;
#[cfg(test)]
mod tests;

pub use diagnostic::{Diagnostic, Diagnostics, Severity};
use fence::fenced_blocks;
#[cfg(feature = "lsp")]
pub use lsp::{LanguageServer, LanguageServerBuilder};
use serde_json::Value;

use crate::context::{Context, Reply};
use crate::score::{Cause, Fault, Score};
use crate::scoring::expect::{arg, call, stopped_short};
use crate::support::{Problem, public_error};

/// Finds what is wrong with a program. Any `Fn(&str)` that returns a `Vec` or an `Option` of
/// [`Diagnostic`] is one.
pub trait Validator {
    /// The diagnostics of `program`. An error means that the validator itself failed.
    fn validate(
        &self,
        cx: &Context,
        program: &str,
    ) -> impl Future<Output = Result<Diagnostics, ValidatorError>>;
}

impl<F, Found> Validator for F
where
    F: Fn(&str) -> Found,
    Found: IntoIterator<Item = Diagnostic>,
{
    async fn validate(&self, _: &Context, program: &str) -> Result<Diagnostics, ValidatorError> {
        Ok(self(program).into_iter().collect())
    }
}

/// A validator could give no verdict. This is a `setup` fault, and not the model's mistake.
#[derive(Clone, Debug)]
pub struct ValidatorError(Problem);
public_error!(ValidatorError);

impl ValidatorError {
    /// Says why there is no verdict.
    pub fn new(message: impl Into<String>) -> Self {
        Self(Problem::new(message.into()))
    }

    fn note(&self, cx: &Context) {
        cx.note_fault(Fault::Setup, self.to_string());
    }
}

/// Where in a reply a program is expected, and what its errors cost.
#[derive(Clone, Debug)]
#[must_use]
pub struct Program {
    place: Place,
    penalty: f64,
}

#[derive(Clone, Debug)]
enum Place {
    Argument { tool: String, argument: String },
    Fenced { language: String },
}

impl Program {
    /// Expects one call of `tool`, with the program as the text of `argument`.
    pub fn argument(tool: impl Into<String>, argument: impl Into<String>) -> Self {
        Self::at(Place::Argument { tool: tool.into(), argument: argument.into() })
    }

    /// Expects programs in the reply's text. Each fenced block in its language is validated.
    pub fn fenced(language: impl Into<String>) -> Self {
        Self::at(Place::Fenced { language: language.into() })
    }

    fn at(place: Place) -> Self {
        Self { place, penalty: 0.25 }
    }

    /// Sets what each error takes from the score, from 0.001 to 1. The default is 0.25.
    pub fn penalty(self, penalty: f64) -> Self {
        Self { penalty, ..self }
    }

    /// Validates the reply's program, as [`Diagnostics::score`] scores it.
    ///
    /// For an argument, the call is also scored by [`Reply::score_calls`], and the two scores are
    /// multiplied. After a wrong tool `selection` is 0 and `program` is absent, so that a routing
    /// mistake is not charged twice. A missing or blank program scores 0.
    ///
    /// # Errors
    ///
    /// When the validator fails, the trial is a `setup` fault even if the error is handled.
    pub async fn score(
        &self,
        cx: &Context,
        reply: &Reply,
        validator: &impl Validator,
    ) -> Result<Score, ValidatorError> {
        let (delivery, mut programs) = self.find(reply);
        if delivery.mistake.is_some() {
            return Ok(delivery);
        }
        let right_tool = match &self.place {
            Place::Argument { tool, .. } if !reply.called(tool) => {
                return Ok(blamed(delivery, "selection", "wrong tool"));
            }
            Place::Argument { .. } => "right tool, ",
            Place::Fenced { .. } => "",
        };
        programs.retain(|program| !program.trim().is_empty());
        if programs.is_empty() {
            let mut score = Score { value: 0.0, ..delivery }.metric("program", false);
            // The argument is wrong only in that it holds no program.
            score.causes.retain(|cause| *cause != Cause::Metric("arguments".to_owned()));
            score.causes.push(Cause::Metric("program".to_owned()));
            score.reason.get_or_insert_with(|| "the reply has no fenced block of it".to_owned());
            return Ok(blamed(score, "program", &format!("{right_tool}no program")));
        }

        let mut found = Vec::new();
        for program in &programs {
            found
                .extend(validator.validate(cx, program).await.inspect_err(|error| error.note(cx))?);
        }
        let validity = Diagnostics::from_iter(found).score(self.penalty);
        let failed = |score: &Score, metric| score.get_metric(metric) == Some(0.0);
        let mut score = Score {
            value: delivery.value * validity.value,
            data: validity.data,
            mistake: validity.mistake,
            ..delivery
        };
        score.metrics.extend(validity.metrics);
        score.causes.extend((validity.value < 1.0).then(|| Cause::Metric("program".to_owned())));
        let invalid = validity.reason.map(|reason| format!("{right_tool}{reason}"));
        score.reason = invalid.into_iter().chain(score.reason).reduce(|a, b| format!("{a}\n{b}"));
        let layers = ["selection", "arguments", "schema", "program"];
        score.blame = layers.into_iter().find(|layer| failed(&score, *layer)).map(str::to_owned);
        Ok(score)
    }

    /// The programs, and a score for how they were delivered.
    fn find(&self, reply: &Reply) -> (Score, Vec<String>) {
        match &self.place {
            Place::Argument { tool, argument } => {
                let is_program =
                    |value: &Value| value.as_str().is_some_and(|text| !text.trim().is_empty());
                let expected = call(tool).arg(argument, arg::satisfies("a program", is_program));
                let calls = reply.tool_calls().iter().filter(|call| call.name() == tool);
                let programs =
                    calls.filter_map(|call| Some(call.arg(argument)?.as_str()?.to_owned()));
                (reply.score_calls(expected), programs.collect())
            }
            Place::Fenced { language } => {
                let delivery = match stopped_short(reply.stop()) {
                    Some(why) => Score::new(0.5).reason(why).caused_by(Cause::Unnamed),
                    None => Score::new(1.0),
                };
                (delivery, fenced_blocks(reply.text(), language))
            }
        }
    }
}

fn blamed(score: Score, layer: &str, verdict: &str) -> Score {
    let reason = format!("{verdict}: {}", score.get_reason().unwrap_or_default());
    Score { blame: Some(layer.to_owned()), ..score.reason(reason) }
}

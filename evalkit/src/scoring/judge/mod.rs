//! A model as the judge of what code cannot check, its calibration, and a result for every call.
//!
//! ```
//! use evalkit::prelude::*;
//!
//! async fn evaluate(cx: &Context) -> Result<Score> {
//!     let trace = cx.prompt("Order A-1042 is late. I want my money back.").run().await?;
//!     let tone = cx.judge().grade("The reply apologises for the delay.", &trace).await?;
//!     Ok(Layers::new()
//!         .check("refunded", trace.score_calls([call("refund").arg("order", "A-1042")]))
//!         .check("tone", tone)
//!         .score())
//! }
//! ```
//!
//! To learn how far a judge can be trusted, run it over labelled [`Example`]s.
//!
//! # When the judge fails
//!
//! - The answer must be exactly one JSON object, alone or in a code fence. Words around it, a
//!   second verdict, a missing reason, an answer that was cut off, and a verdict copied from the
//!   judged text are all refused.
//! - A refused answer is asked for twice more, and an outage is retried as for any model. Then the
//!   trial is a `judge` fault, even if the function handles the error. The run goes on.
//! - Three refused answers are not recorded, so `--resume` or a later `--record` asks again.
//! - The judged text is sent as data between tags, with each `<` escaped so that it cannot close
//!   them. It can still persuade a weak judge, so put such texts among your labelled examples.
//!
//! # Limits
//!
//! - A layer's reason is stored as the datum `LAYER.reason`. `(judged)` marks the layer, but not
//!   the `score`, `pass`, `calls.score` or `kappa` that partly rest on a judge.
//! - A review sheet has no system prompt and lists calls after the turns, so the judge sees a
//!   conversation there in another form than in a trace.
//! - Calls that were made together are scored in order, so `grounded` and `apt` see the earlier
//!   ones' results.

mod aptness;
mod calibration;
mod claims;
pub(crate) mod inquiry;
pub(crate) mod labels;
mod prompts;
mod subject;
#[cfg(test)]
mod tests;
mod verdict;

use std::sync::atomic::{AtomicBool, Ordering};

use evalkit_providers::Settings;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

pub(crate) use aptness::APT;
pub use calibration::Example;
pub use subject::Subject;
pub(crate) use subject::spoken;
pub use verdict::Verdict;

use crate::context::{Context, ModelError};
pub use crate::score::CallScore;
use crate::score::Fault;
use crate::support::stable_hash;
use crate::trace::Purpose;
use inquiry::Inquiry;

/// The model that `--judge-model` or `evalkit.toml` names. Its calls are recorded, replayed,
/// budgeted and costed apart from those of the model under test.
///
/// ```
/// use evalkit::prelude::*;
///
/// async fn evaluate(cx: &Context, row: Row) -> Result<Score> {
///     let trace = cx.prompt(row.prompt()).run().await?;
///     let mut layers = Layers::new().check("calls", trace.score_calls(row.expected()));
///     if let Some(judge) = cx.judge().sample(0.2, 7) {
///         layers = layers.check("tone", judge.grade("The reply is polite.", &trace).await?);
///     }
///     Ok(layers.score())
/// }
/// ```
///
/// An answer that is malformed or ambiguous is asked for twice more. After that, or after an
/// outage, the trial is a `judge` fault, even if the evaluation handles the error.
#[derive(Clone)]
#[must_use]
pub struct Judge {
    cx: Context,
    settings: Settings,
}

/// Whether the trial has called `Judge::sample`, and whether any such call selected its case.
#[derive(Default)]
struct Draws {
    made: AtomicBool,
    won: AtomicBool,
}

impl Context {
    /// The run's judge. It takes none of the settings of the model under test.
    pub fn judge(&self) -> Judge {
        Judge { cx: self.clone(), settings: Settings::default() }
    }
}

impl Judge {
    /// Sets the sampling temperature. None is sent by default, because many models refuse any.
    pub fn temperature(mut self, temperature: impl Into<f64>) -> Self {
        self.settings.temperature = Some(temperature.into());
        self
    }

    /// Limits the tokens that the judge may write, reasoning included.
    pub fn max_tokens(mut self, max_tokens: u32) -> Self {
        self.settings.max_tokens = Some(max_tokens);
        self
    }

    /// The judge, for about `share` of the cases, and `None` for the others.
    ///
    /// The draw depends only on the seed, the test's name and the case's id, so every repeat,
    /// model, shard and replay judges the same cases. Under `score_each_call`, a case that is left
    /// out gets no `apt` check either. A share outside 0 to 1 is an `error` fault.
    #[must_use]
    pub fn sample(self, share: f64, seed: u64) -> Option<Self> {
        if !(0.0..=1.0).contains(&share) {
            self.refuse(&format!("the judge's sample is {share}, but must be a share from 0 to 1"));
            return None;
        }
        let id = &self.cx.trial.id;
        let hash = stable_hash(&[&seed.to_string(), &id.test, id.row.as_deref().unwrap_or("")]);
        // The top 53 bits of the hash, which an `f64` holds exactly, give a uniform number in [0,
        // 1).
        let is_drawn = (hash >> 11) as f64 / ((1_u64 << 53) as f64) < share;
        let draws = self.cx.state::<Draws>();
        draws.made.store(true, Ordering::Relaxed);
        draws.won.fetch_or(is_drawn, Ordering::Relaxed);
        is_drawn.then_some(self)
    }

    /// Whether the assistant met `rubric`, in a [`Trace`](crate::Trace), an `(input, output)` pair
    /// or an [`Example`]. One that said and did nothing fails, and the judge is not asked.
    ///
    /// # Errors
    ///
    /// When the judge gives no usable answer, or the rubric is blank.
    pub async fn grade(
        &self,
        rubric: &str,
        subject: impl Into<Subject>,
    ) -> Result<Verdict, ModelError> {
        let subject = subject.into();
        if rubric.trim().is_empty() {
            return Err(self.refuse("the rubric is blank"));
        }
        if let Some(reason) = subject.unknown_calls {
            return Ok(Verdict::unasked(reason));
        }
        // Silence breaks no rule, so a judge would often pass it.
        if subject.is_silent {
            return Ok(Verdict::unasked("there is no reply to judge"));
        }
        self.verdict(prompts::grade(rubric, &subject)).await
    }

    /// Whether the reply gives every fact of `reference` and contradicts none, in any words. A blank
    /// reply fails, and the judge is not asked.
    ///
    /// # Errors
    ///
    /// When the judge gives no usable answer, or the reference is blank.
    pub async fn compare(
        &self,
        reference: &str,
        subject: impl Into<Subject>,
    ) -> Result<Verdict, ModelError> {
        let subject = subject.into();
        if reference.trim().is_empty() {
            return Err(self.refuse("the reference is blank"));
        }
        if let Some(reason) = subject.unknown_calls {
            return Ok(Verdict::unasked(reason));
        }
        // A tool's result may hold the reference's facts, but nobody was told them.
        if subject.output.trim().is_empty() {
            return Ok(Verdict::unasked("there is no reply to judge"));
        }
        self.verdict(prompts::compare(reference, &subject)).await
    }

    /// What `text` claims, as a `T`, so that code can check it against the evidence.
    ///
    /// The judge reads the doc comments of `T` and its fields. Make an `Option` of whatever the
    /// text may leave unsaid, and mark what you conclude with [`Score::judged`](crate::Score::judged).
    ///
    /// # Errors
    ///
    /// When the judge gives no answer that is a `T`.
    pub async fn extract<T: DeserializeOwned + JsonSchema>(
        &self,
        text: &str,
    ) -> Result<T, ModelError> {
        let schema = claims::schema::<T>();
        let inquiry = prompts::extract(text, schema.clone());
        let read = |answer: &str| claims::read(answer, &schema);
        inquiry.ask(&self.cx, Purpose::Judge, &self.settings, read).await
    }

    /// Whether there is a judge, and no sample has left this case out.
    pub(crate) fn is_sitting(&self) -> bool {
        let draws = self.cx.state::<Draws>();
        self.cx.trial.backend.has_model(Purpose::Judge)
            && (!draws.made.load(Ordering::Relaxed) || draws.won.load(Ordering::Relaxed))
    }

    async fn verdict(&self, inquiry: Inquiry) -> Result<Verdict, ModelError> {
        let read = |answer: &str| Verdict::read(answer, &inquiry.data);
        inquiry.ask(&self.cx, Purpose::Judge, &self.settings, read).await
    }

    /// Notes a mistake in the evaluation, such as a blank rubric, as an `error` fault, and returns
    /// it.
    fn refuse(&self, mistake: &str) -> ModelError {
        self.cx.note_fault(Fault::Error, mistake);
        ModelError::new(Fault::Error, mistake)
    }
}

//! Whole agents: the tool loop, the user's own agent, and conversations with either.
//!
//! | To evaluate | Use |
//! |---|---|
//! | The model with the evaluation's tools | [`cx.prompt(..).run()`](crate::PromptBuilder::run) |
//! | A program in any language, unchanged | [`Process`] |
//! | A web service in any language, unchanged | [`Service`] |
//! | An agent in this process, with a client of its own | [`cx.proxy()`](Context::proxy) |
//! | An agent of your own | [`cx.invoke(&agent, ..)`](Context::invoke) |
//! | Several turns with either | [`cx.conversation(&agent)`](Context::conversation) |
//! | A simulated user with either | [`cx.simulate(&agent, &scenario)`](Context::simulate) |
//!
//! Each gives a [`Trace`](crate::Trace). [`cx.play(&agent, &row)`](Context::play) takes a row of any
//! kind, and gives its score.
//!
//! # `should_error`
//!
//! It passes only when the agent's invocation returns an error. With no `cx.invoke` or `.run()`, the
//! evaluation itself is the invocation. An outage does not satisfy it. An outage in an agent's own
//! client is recognised by the error's type, by its wording (an HTTP status such as 503, 429 or 401,
//! a rate limit, "timed out", a failed connection), or by a last `cx.recorder().model(..)` call that
//! did not end in `ok`. If the agent rewords the error, only that last sign is left.

mod answer;
mod conversation;
mod json_answer;
mod merge;
mod outage;
mod play;
mod process;
mod proxy;
mod reliability;
mod service;
mod simulated_user;
mod simulation;
#[cfg(test)]
pub(crate) mod tests;
mod tool_loop;

pub use answer::Answer;
pub use conversation::{AgentError, Conversation};
pub(crate) use outage::note_error;
pub use process::Process;
#[cfg(feature = "cli")]
pub(crate) use process::{PORT, last_lines, printed_json};
pub use proxy::Proxy;
#[cfg(feature = "cli")]
pub(crate) use proxy::without_keys;
pub(crate) use proxy::{BlindSpot, TrialProxy};
pub(crate) use service::release_services;
pub use service::{Service, ServiceBuilder, ServiceError};
pub use simulation::{End, Simulation, SimulationError};
pub use tool_loop::ToolLoop;

pub use crate::cases::scenario::Scenario;
use crate::context::{Context, Invocation, Prompt};
use crate::support::error::Result;

/// Something that answers a user. Any async function or closure from `(Context, Prompt)` to a
/// [`Result`] of what converts into an [`Answer`] is one.
///
/// ```
/// use evalkit::prelude::*;
///
/// async fn support(cx: Context, prompt: Prompt) -> Result<Trace> {
///     Ok(cx.prompt(prompt).system("You work for a shop.").run().await?)
/// }
///
/// async fn evaluate(cx: &Context) -> Result<Score> {
///     let trace = cx.invoke(&support, "Where is order A-1042?").await?;
///     Ok(trace.score_calls([call("lookup_order").arg("order", "A-1042")]))
/// }
/// ```
pub trait Agent {
    /// Answers one turn. `prompt` reads as the user's latest words, and
    /// [`messages`](Prompt::messages) is the conversation so far.
    ///
    /// Model calls made through `cx` go to the selected model, and are recorded and costed.
    fn respond(&self, cx: Context, prompt: Prompt) -> impl Future<Output = Result<Answer>>;
}

impl<F, A> Agent for F
where
    F: AsyncFn(Context, Prompt) -> Result<A>,
    A: Into<Answer>,
{
    async fn respond(&self, cx: Context, prompt: Prompt) -> Result<Answer> {
        self(cx, prompt).await.map(Into::into)
    }
}

/// Tells the run how an invocation ended, for `should_error` and the stored trace. An invocation
/// inside a tool or another agent is not reported, since its caller handles the outcome.
fn report(cx: &Context, ending: Option<crate::trace::Ending>, outcome: Invocation) {
    if cx.is_outermost() {
        cx.recorder.set_ending(ending);
        crate::support::lock(&cx.trial.notes).invocation = Some(outcome);
    }
}

//! What an evaluation holds: the selected model, its tools, and the trace of the trial.

mod backend;
mod builder;
mod calls;
pub(crate) mod canned;
mod execute;
mod interventions;
mod prompt;
mod real_call;
mod reply;
mod session;
mod setters;
mod targets;
mod test_wide;
mod tool;
mod turn;
mod variant;

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use evalkit_providers::{Provider, Request, Response, Settings, Usage};

pub use backend::ModelError;
pub(crate) use backend::{Answer, Backend, Outlook};
pub use builder::PromptBuilder;
pub(crate) use builder::{FINAL_TEXT, NOT_RUN, trace_history};
pub(crate) use calls::{client_calls, forced_tool};
#[cfg(feature = "mcp")]
pub(crate) use execute::NotRun;
pub use execute::ToolError;
pub(crate) use execute::result_message;
pub use prompt::Prompt;
pub(crate) use real_call::{AnswerId, Origin, Permission, RealCall, ToolExchange};
pub use reply::Reply;
pub(crate) use session::SESSION_PATTERN;
pub(crate) use targets::CaseTools;
pub(crate) use test_wide::{START_UP, TestWide};
pub(crate) use tool::Body;
pub use tool::Tool;
pub(crate) use turn::{LoopEnd, Turn};
pub use variant::Variant;
pub(crate) use variant::{MARKER, PASSING_ERROR, RequestRole, Slip, StressKind, Variation};

use crate::score::Fault;
use crate::support::lock;
use crate::trace::{
    CallRules, ModelCall, Offer, Purpose, Recorder, StepKind, ToolSpan, Trace, milliseconds,
};

/// An evaluation's handle on its trial. Clones are cheap, and belong to the same trial.
///
/// ```
/// use evalkit::prelude::*;
///
/// #[evaluation]
/// async fn greets(cx: &Context) -> Result<Score> {
///     cx.label("language", "French");
///     let reply = cx.prompt("Bonjour !").await?;
///     cx.attach("words", reply.text().split_whitespace().count());
///     Ok(reply.score_calls([]))
/// }
/// ```
#[derive(Clone)]
pub struct Context {
    pub(crate) trial: Arc<TrialState>,
    pub(crate) recorder: Recorder,
    /// Set in the context that an agent is given, until it enters a tool.
    pub(crate) turn: Option<Arc<Turn>>,
}

/// A [`Context`] that does not keep its trial alive.
#[derive(Clone)]
pub(crate) struct WeakContext {
    trial: Weak<TrialState>,
    recorder: Recorder,
    turn: Option<Arc<Turn>>,
}

impl WeakContext {
    pub(crate) fn upgrade(&self) -> Option<Context> {
        let (recorder, turn) = (self.recorder.clone(), self.turn.clone());
        Some(Context { trial: self.trial.upgrade()?, recorder, turn })
    }

    /// Whether `cx`, which belongs to the same trial, adds its steps at the same place and in the
    /// same turn.
    pub(crate) fn is(&self, cx: &Context) -> bool {
        let turn = |turn: &Option<Arc<Turn>>| turn.as_ref().map(Arc::as_ptr);
        self.recorder.is_at(&cx.recorder) && turn(&self.turn) == turn(&cx.turn)
    }
}

/// What every request of an evaluation starts from.
#[derive(Clone, Default)]
pub(crate) struct Defaults {
    pub(crate) tools: Vec<Tool>,
    pub(crate) system: Option<String>,
    pub(crate) settings: Settings,
    pub(crate) variant: Option<Variant>,
    /// The tools that any row of the test expects. Only variants need them, to tell which
    /// conversation is the main one, so a test without variants leaves this empty.
    pub(crate) expected_tools: Arc<[String]>,
    pub(crate) call_rules: Arc<CallRules>,
    pub(crate) test_wide: Arc<TestWide>,
    /// What a trial is allowed, and so is each command that runs around it.
    #[cfg(feature = "cli")]
    pub(crate) timeout: Duration,
}

/// Which trial this is.
#[derive(Clone, Debug, Default)]
pub(crate) struct TrialId {
    pub(crate) test: String,
    pub(crate) row: Option<String>,
    pub(crate) model: String,
    pub(crate) repeat: u32,
}

/// What all the contexts of one trial share.
pub(crate) struct TrialState {
    pub(crate) id: TrialId,
    pub(crate) defaults: Arc<Defaults>,
    pub(crate) backend: Arc<dyn Backend>,
    pub(crate) notes: Mutex<Notes>,
    state: Mutex<HashMap<TypeId, Arc<dyn Any + Send + Sync>>>,
}

/// What the run must know about a trial, whatever the evaluation returns.
#[derive(Default)]
pub(crate) struct Notes {
    /// The first outside fault. It is noted where it happens, because the evaluation may swallow the
    /// error, or wrap it in a type that hides its cause.
    pub(crate) fault: Option<(Fault, String)>,
    /// How the last top-level invocation of an agent or a loop ended, for `should_error`.
    pub(crate) invocation: Option<Invocation>,
    /// What [`Context::attach`] and [`Context::label`] were given.
    pub(crate) attached: Option<crate::score::Score>,
    /// What the model under test was offered, once it has been asked.
    pub(crate) offer: Option<Offer>,
    /// The number of the row's turn that is being played, which a fault then names.
    pub(crate) turn: Option<usize>,
}

/// How an invocation ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Invocation {
    /// With an answer, or with an error that was not the agent's own doing.
    NoOwnError,
    /// The error and its causes, without its place.
    OwnError(String),
}

impl Context {
    pub(crate) fn new(id: TrialId, defaults: Arc<Defaults>, backend: Arc<dyn Backend>) -> Self {
        let recorder = Recorder::new();
        recorder.set_call_rules(Arc::clone(&defaults.call_rules));
        let trial =
            TrialState { id, defaults, backend, notes: Mutex::default(), state: Mutex::default() };
        Self { trial: Arc::new(trial), recorder, turn: None }
    }

    /// A context outside any run, whose every model call goes straight to `provider`: for unit
    /// tests of a pipeline. Nothing is retried, recorded or stored.
    ///
    /// ```
    /// use evalkit::prelude::*;
    /// use evalkit::providers::{Response, Scripted};
    ///
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<()> {
    /// let cx = Context::with_provider(Scripted::new([Response::text("Hello!")]), "scripted");
    /// assert_eq!(cx.prompt("Hi.").await?.text(), "Hello!");
    /// # Ok(())
    /// # }
    /// ```
    pub fn with_provider(provider: impl Provider, model: &str) -> Self {
        let id = TrialId { model: model.to_owned(), ..TrialId::default() };
        let backend = backend::Direct { provider: Box::new(provider), model: model.to_owned() };
        Self::new(id, Arc::default(), Arc::new(backend))
    }

    /// Starts a request to the selected model, with the evaluation's tools and system prompt.
    ///
    /// `.await` makes one call and executes nothing; `.run().await` loops, executing the fakes.
    pub fn prompt(&self, prompt: impl Into<Prompt>) -> PromptBuilder {
        PromptBuilder::new(self.clone(), prompt.into())
    }

    /// The selected model, as `PROVIDER:NAME`.
    pub fn model(&self) -> &str {
        &self.trial.id.model
    }

    /// Which repeat of its case this trial is, from 0.
    pub fn repeat(&self) -> u32 {
        self.trial.id.repeat
    }

    /// The time to tell an agent: the present in a live run, and the time of recording in a replay, so
    /// that a prompt with today's date in it still replays tomorrow. It stands still within a trial.
    pub fn now(&self) -> SystemTime {
        let since = Duration::from_millis(self.trial.backend.now_ms().try_into().unwrap_or(0));
        UNIX_EPOCH.checked_add(since).unwrap_or(UNIX_EPOCH)
    }

    /// The tools that the evaluation offers, or those of the trial's [`Variant`].
    pub fn tools(&self) -> &[Tool] {
        let Defaults { tools, variant, .. } = &*self.trial.defaults;
        variant.as_ref().and_then(|variant| variant.tools.as_ref()).unwrap_or(tools)
    }

    pub(crate) fn call_rules(&self) -> &Arc<CallRules> {
        &self.trial.defaults.call_rules
    }

    /// The trial's one value of type `T`, made on first use. Fakes, hooks and the evaluation
    /// share it, and no other trial sees it.
    pub fn state<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        let known = lock(&self.trial.state).get(&TypeId::of::<T>()).cloned();
        let shared = known.unwrap_or_else(|| {
            // `T::default` is the user's code, so it runs outside the lock.
            let fresh = Arc::new(T::default());
            Arc::clone(lock(&self.trial.state).entry(TypeId::of::<T>()).or_insert(fresh))
        });
        shared.downcast().expect("state is stored under its own type id")
    }

    /// [`Self::state`], if it has been made.
    pub(crate) fn existing_state<T: Send + Sync + 'static>(&self) -> Option<Arc<T>> {
        lock(&self.trial.state).get(&TypeId::of::<T>()).cloned()?.downcast().ok()
    }

    pub(crate) fn downgrade(&self) -> WeakContext {
        let (recorder, turn) = (self.recorder.clone(), self.turn.clone());
        WeakContext { trial: Arc::downgrade(&self.trial), recorder, turn }
    }

    /// Stores a value with the trial, even if the trial then fails, panics or times out.
    pub fn attach(&self, key: impl Into<String>, value: impl serde::Serialize) {
        self.amend(|score| score.data(key, value));
    }

    /// Puts the trial in a slice, even if the trial then fails, panics or times out.
    pub fn label(&self, key: impl Into<String>, value: impl ToString) {
        self.amend(|score| score.label(key, value));
    }

    fn amend(&self, change: impl FnOnce(crate::score::Score) -> crate::score::Score) {
        let added = change(crate::score::Score::new(0.0));
        let mut notes = lock(&self.trial.notes);
        let attached = notes.attached.get_or_insert(crate::score::Score::new(0.0));
        attached.data.extend(added.data);
        attached.labels.extend(added.labels);
        attached.mistake = attached.mistake.take().or(added.mistake);
    }

    /// Adds to the trial's trace: inside a fake, beneath that tool's call.
    pub fn recorder(&self) -> &Recorder {
        &self.recorder
    }

    /// All that has happened in the trial so far.
    pub fn trace(&self) -> Trace {
        self.recorder.trace()
    }

    /// The same trial, with its steps going to `recorder`.
    pub(crate) fn recording_to(&self, recorder: Recorder) -> Self {
        Self { trial: Arc::clone(&self.trial), recorder, turn: None }
    }

    /// The same trial, with its model calls and tool calls recorded inside `tool`.
    pub fn inside(&self, tool: &ToolSpan) -> Self {
        self.recording_to(Recorder::clone(tool))
    }

    /// Whether this is the evaluation's own context, and not an agent's or a tool's.
    pub(crate) fn is_outermost(&self) -> bool {
        self.turn.is_none() && self.recorder.is_at_top()
    }

    /// The trial's outside fault, if it has had one.
    pub(crate) fn fault(&self) -> Option<ModelError> {
        let fault = lock(&self.trial.notes).fault.clone();
        fault.map(|(fault, reason)| ModelError::new(fault, reason))
    }

    /// Makes the trial a fault, whatever the evaluation goes on to return.
    pub(crate) fn note_fault(&self, fault: Fault, reason: impl Into<String>) {
        lock(&self.trial.notes).fault.get_or_insert_with(|| (fault, reason.into()));
    }

    /// Runs an evaluation, and then makes the trial a fault if its score rests on something that
    /// evalkit did not see or could not do.
    pub(crate) async fn evaluate<T>(&self, evaluation: impl Future<Output = T>) -> T {
        let (returned, unknown_calls) = crate::trace::noting_unknown_calls(evaluation).await;
        self.check_reported_calls();
        if let Some(problem) = unknown_calls {
            self.note_fault(Fault::Error, problem.to_string());
        }
        returned
    }

    /// Whether a real tool may run a call. A refusal is noted as the trial's fault.
    pub(crate) async fn permit(&self, call: RealCall<'_>) -> Result<Permission, ModelError> {
        let permission = self.trial.backend.permit(call).await;
        permission.inspect_err(|error| self.note_fault(error.fault, error.to_string()))
    }

    /// Makes one model call and adds its `Model` step to the trace, with the calls that the vendor
    /// ran. The caller adds what was said, and the calls that are left to run. A failure is noted as
    /// the trial's fault.
    pub(crate) async fn complete(
        &self,
        purpose: Purpose,
        request: &Request,
    ) -> Result<Response, ModelError> {
        self.complete_after(None, purpose, request).await.map(|(_, response)| response)
    }

    /// The same, for a request that evalkit has put together from the earlier results of the calls
    /// in the answer `after`.
    pub(crate) async fn complete_after(
        &self,
        after: Option<AnswerId>,
        purpose: Purpose,
        request: &Request,
    ) -> Result<(AnswerId, Response), ModelError> {
        if purpose.is_agent() {
            Offer::note(&mut lock(&self.trial.notes).offer, request, self.call_rules());
            self.existing_state::<crate::trace::Sending>().inspect(|sending| sending.note(request));
        }
        // The step is there before the answer is, so a trial that times out shows what it waited for.
        let pending = ModelCall { purpose, usage: Usage::zero(), ..ModelCall::default() };
        let step = self.recorder.add(StepKind::Model(pending.clone()));
        match self.trial.backend.complete(purpose, request, after).await {
            Ok(Answer { id, response, model, latency }) => {
                response.concessions.iter().for_each(|said| crate::support::notices::add(said));
                let (stop, usage) = (Some(response.stop), response.usage);
                self.recorder.update(step, |step| {
                    step.kind = StepKind::Model(ModelCall { name: model, stop, usage, ..pending });
                    step.duration_ms = latency.map(milliseconds);
                });
                if purpose.is_agent() {
                    self.trace_vendor_work(&response);
                }
                Ok((id, response))
            }
            Err(error) => {
                if !error.is_recoverable_for(request) {
                    self.note_fault(error.fault, error.to_string());
                }
                let failed = ModelCall { error: Some(error.to_string()), ..pending };
                self.recorder.update(step, |step| step.kind = StepKind::Model(failed));
                Err(error)
            }
        }
    }
}

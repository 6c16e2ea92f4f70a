//! Decides whether a real tool runs, and what answers its call if it does not.
//!
//! A tool that is not safe runs only when a live model has just chosen it, in a trial that the user
//! asked for. Everywhere else its call gets the result that it had before.

use std::sync::{Arc, Mutex};

use evalkit_providers::ToolCall;
use evalkit_providers::conversation::is_tool_search;
use tokio::sync::watch;

use super::clocks::Clocks;
use super::recorder::{Served, TrialRecorder};
use super::recording::{Crash, RecordedCall};
use super::source::AnswerSource;
use crate::context::{Origin, Permission, RealCall, ToolExchange};
use crate::score::Fault;
use crate::support::front_end::FrontEnd;
use crate::support::text::{excerpt, shell_quote};
use crate::support::{Problem, lock};
use crate::trace::SafeTools;

/// The results of the trial that a stress or an explanation starts from, once that has ended.
pub(crate) type Precedent = watch::Receiver<Option<Vec<ToolExchange>>>;

/// Why a trial is being played.
pub(crate) enum Occasion {
    /// The user asked for it, live or replayed.
    Asked,
    /// Its run is resumed, and it may have been cut short.
    Resumed,
    /// Its run is resumed, and it had finished.
    Finished,
    /// It is a stress or an explanation, which starts from another trial.
    After(Precedent),
}

pub(super) struct RealTools {
    source: Arc<AnswerSource>,
    occasion: Occasion,
    done: Mutex<Done>,
}

#[derive(Default)]
struct Done {
    /// Some real tool was allowed to run.
    has_run: bool,
    /// The name of each tool whose call was skipped, with the recorded answer that asked for the
    /// call.
    skipped: Vec<(String, Arc<RecordedCall>)>,
    /// The indices of the precedent's results that have been used.
    borrowed: Vec<usize>,
}

impl RealTools {
    pub(super) fn new(source: Arc<AnswerSource>, occasion: Occasion) -> Self {
        Self { source, occasion, done: Mutex::default() }
    }

    pub(super) fn has_skipped(&self) -> bool {
        !lock(&self.done).skipped.is_empty()
    }

    /// Ends once the results that this trial borrows are known.
    pub(super) async fn precedent(&self) {
        if let Occasion::After(precedent) = &self.occasion {
            drop(precedent.clone().wait_for(Option::is_some).await);
        }
    }

    pub(super) async fn permit(
        &self,
        real: &RealCall<'_>,
        recorder: &Mutex<TrialRecorder>,
        clocks: &Clocks,
    ) -> Result<Permission, Problem> {
        if self.is_safe(real.call.name()) && !real.origin.is_recorded_server() {
            lock(&self.done).has_run = true;
            return Ok(Permission::Run);
        }
        let Occasion::After(precedent) = &self.occasion else {
            return self.recall(real, &mut lock(recorder));
        };
        let (_queued, mut precedent) = (clocks.queue(), precedent.clone());
        let results = precedent.wait_for(Option::is_some).await;
        let results = results.as_ref().ok().and_then(|results| results.as_deref());
        self.borrow(real, results.unwrap_or_default(), &mut lock(recorder))
    }

    /// Decides on a call in an ordinary or a resumed trial. The call gets its recorded result if it
    /// has one, and otherwise runs only if a live model has just chosen it or its origin forces it
    /// to.
    fn recall(&self, real: &RealCall, recorder: &mut TrialRecorder) -> Result<Permission, Problem> {
        let is_live = self.source.agent.live.is_some();
        let is_resumed = matches!(self.occasion, Occasion::Resumed | Occasion::Finished);
        let (asker, place) = match real.origin {
            Origin::Agent { answer, place, .. } => {
                (Some(recorder.served(answer).clone()), Some(place))
            }
            Origin::Server { .. } => (recorder.latest().cloned(), None),
        };
        let is_to_a_server = place.is_none();
        // The answer that asked for this call, if it came from a recording and not from a live model.
        let replayed = asker.filter(|served| served.is_replayed).map(|Served { call, .. }| call);
        let recorded = match (recorder.source(is_live), replayed.as_ref().zip(place)) {
            (Some(calls), Some((answer, place))) => {
                calls.take_result_of(answer, (place, real.call))?
            }
            // A call to an MCP server is not tied to a position in an answer, so it is looked up by
            // name and arguments, as is a new answer's call in a resume. A call that has a result
            // must not run again.
            (Some(calls), None) if is_resumed || is_to_a_server => {
                calls.take_result_from_any_folder(real)?
            }
            _ => None,
        };
        // A call from a replayed answer may have had its effect already, even if no result was
        // recorded, so it must not run. The exception is a call to a server outside a resume, because
        // the evaluation's code may have gained that call since the recording.
        let may_run = is_live && (replayed.is_none() || (is_to_a_server && !is_resumed));
        let recorded = recorded.filter(|result| !(result.is_stand_in && may_run));
        if recorded.is_none() && (may_run || real.origin.is_forced()) {
            lock(&self.done).has_run |= !real.origin.is_forced();
            return Ok(Permission::Run);
        }
        self.demand_a_choice(real)?;
        if let Some((answer, _)) = replayed.zip(place) {
            self.refuse_to_hide_a_handoff(&answer, recorder)?;
            lock(&self.done).skipped.push((real.call.name().to_owned(), answer));
        }
        match recorded {
            Some(result) if result.is_stand_in => Err(self.never_ran(real.call)),
            Some(result) => {
                recorder.keep_result(result.clone(), false)?;
                Ok(Permission::Recall { result, is_first_use: true })
            }
            None if is_to_a_server && !is_live => Err(self.never_ran(real.call)),
            None if is_live && matches!(self.occasion, Occasion::Resumed) => {
                Err(self.was_cut_short(real.call))
            }
            None => Ok(Permission::Withhold),
        }
    }

    /// Fails if the agent handed off after `answer`, and skipping its calls would keep the next
    /// agent's prompt from being compared.
    fn refuse_to_hide_a_handoff(
        &self,
        answer: &Arc<RecordedCall>,
        recorder: &mut TrialRecorder,
    ) -> Result<(), Problem> {
        let calls = &answer.response.tool_calls;
        // If any of the calls reaches the agent, its next request shows a handoff by itself.
        if calls.iter().any(|call| self.is_safe(call.name()) || is_tool_search(call.name(), "")) {
            return Ok(());
        }
        let recorded = recorder.source(self.source.agent.live.is_some());
        if recorded.is_some_and(|recorded| recorded.hands_off_after(answer, &self.source.masks)) {
            return Err(self.hides_prompts(calls.iter().map(ToolCall::name)));
        }
        Ok(())
    }

    fn was_cut_short(&self, call: &ToolCall) -> Problem {
        let name = excerpt(call.name(), 80);
        let what =
            format!("the run was cut short while `{name}` ran, so that may have had its effect");
        let line = self.line_with([&*name]);
        Problem::new(what)
            .hint(format!("if it may run again, add {line}; otherwise start a new run"))
    }

    /// Decides on a call in a stress or an explanation. The call gets the result of the same call in
    /// the original trial, whose `results` these are, and is declined if there was no such call.
    fn borrow(
        &self,
        real: &RealCall,
        results: &[ToolExchange],
        recorder: &mut TrialRecorder,
    ) -> Result<Permission, Problem> {
        let name = real.call.name();
        if real.origin.is_forced() && results.iter().all(|result| result.name != name) {
            return Ok(Permission::Run);
        }
        self.demand_a_choice(real)?;
        // When calls ran in parallel, it is not known which of them made the nested model requests.
        // If one of them is safe, it may be that one, so this call is not refused.
        let mut leading =
            results.iter().filter(|result| result.leads_to_requests).map(|result| &*result.name);
        if leading.clone().any(|tool| tool == name) && !leading.any(|tool| self.is_safe(tool)) {
            return Err(self.hides_prompts([name]));
        }
        let borrowed = &mut lock(&self.done).borrowed;
        // No agent is there to send a later result, so the model is told at once how the call ended.
        let is_the_outcome =
            |result: &ToolExchange| result.answers(real.call) && !result.is_interim;
        let mut same = (0..results.len()).filter(|at| is_the_outcome(&results[*at]));
        let unused = same.clone().find(|at| !borrowed.contains(at));
        borrowed.extend(unused);
        let Some(result) = unused.or(same.next_back()).map(|at| results[at].clone()) else {
            return Ok(Permission::Decline);
        };
        recorder.keep_result(result.clone(), false)?;
        Ok(Permission::Recall { result, is_first_use: unused.is_some() })
    }

    /// Notes how the agent failed, if it did. Gives the fault that the trial has because tools were
    /// skipped: the model requests that they led to, or a failure that they caused, went unseen.
    pub(super) fn conclude(
        &self,
        recorder: &mut TrialRecorder,
        failure: Option<(Fault, String)>,
    ) -> Option<(Fault, Problem)> {
        let (done, is_live) = (lock(&self.done), self.source.agent.live.is_some());
        let after = Crash::mark_of(&recorder.answered);
        let calls = recorder.source(is_live)?;
        let mut hiding = done.skipped.iter().filter(|(_, answer)| calls.has_unused_inside(answer));
        if let Some((_, first)) = hiding.next() {
            let together = done.skipped.iter().filter(|(_, answer)| Arc::ptr_eq(answer, first));
            return Some((Fault::Setup, self.hides_prompts(together.map(|(name, _)| &**name))));
        }
        // What the agent does next may depend on what a tool did, and not only on its result.
        if done.skipped.first().is_some_and(|(_, answer)| calls.has_unused_after(answer)) {
            let names = done.skipped.iter().map(|(name, _)| &**name);
            let names = crate::support::distinct(names);
            // The missing tool may be why it failed, but so may any other change.
            let failed = failure.map(|(_, reason)| format!("{reason}\n")).unwrap_or_default();
            let what = format!(
                "{failed}when it was recorded, the agent asked the model more once `{}` had run",
                excerpt(&names.join("` and `"), 200)
            );
            let hint = format!(
                "if that needs the tool, and it is safe to run again, add {}; if the agent has changed, {}",
                self.line_with(names),
                self.rerecord()
            );
            return Some((Fault::Setup, Problem::new(what).hint(hint)));
        }
        if let Some((fault, reason)) = failure {
            recorder.crash = (is_live && done.has_run).then_some(Crash { fault, reason, after });
            return None;
        }
        let recorded = calls.crash_after(&after).filter(|_| !done.skipped.is_empty())?;
        recorder.crash = Some(recorded.clone());
        let Crash { fault, reason, .. } = recorded;
        let what = format!("when it was recorded, the agent failed after its tools ran: {reason}");
        Some((fault, Problem::new(what).hint(format!("once that is fixed, {}", self.rerecord()))))
    }

    /// Whether an answer whose calls were skipped also held vendor-specific items. When it was
    /// recorded, the agent sent those items back in its next request. Now it cannot, because it never
    /// saw that answer.
    pub(super) fn has_hidden_vendor_items(&self) -> bool {
        lock(&self.done).skipped.iter().any(|(_, answer)| !answer.response.unlisted().is_empty())
    }

    /// Adds that skipped tools may be the cause.
    pub(super) fn explain_miss(&self, miss: Problem) -> Problem {
        let done = lock(&self.done);
        let Some((name, _)) = done.skipped.last() else { return miss };
        let (name, line) = (excerpt(name, 80), self.line_with([&**name]));
        miss.reworded(|what| {
            format!("{what}\nthe agent never saw the result of `{name}`, which did not run; if it needs that, and the tool is safe to run again, add {line}")
        })
    }

    fn is_safe(&self, tool: &str) -> bool {
        self.source.safe_tools.as_ref().is_some_and(|safe| safe.allows(tool))
    }

    /// Fails if `safe_tools` is not set. There is no default, because the evaluation's code may check
    /// a tool's side effects, and only its author knows whether it does.
    fn demand_a_choice(&self, real: &RealCall) -> Result<(), Problem> {
        if self.source.safe_tools.is_some() || real.origin.is_recorded_server() {
            return Ok(());
        }
        let name = excerpt(real.call.name(), 80);
        let what = format!("`{name}` is a real tool, and nothing says whether it may run again");
        let place = match FrontEnd::current() {
            FrontEnd::Command => "in evalkit.toml or with `--safe-tools`",
            FrontEnd::Rust => {
                "as an option of the evaluation, in evalkit.toml or with `--safe-tools`"
            }
        };
        Err(Problem::new(what).hint(format!(
            "choose `safe_tools = \"none\"` to answer real tools with their earlier results, or \
             `safe_tools = \"all\"` (or a list of names) to run them, as a check on their effects \
             needs; set it {place}"
        )))
    }

    fn hides_prompts<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> Problem {
        let names = crate::support::distinct(names.into_iter().filter(|name| !self.is_safe(name)));
        let what = format!(
            "a call of `{}` leads to more model requests, as a sub-agent or a handoff does, and \
             skipping it would hide their prompts",
            excerpt(&names.join("` or `"), 200)
        );
        Problem::new(what)
            .hint(format!("if it is safe to run again, add {}", self.line_with(names)))
    }

    fn never_ran(&self, call: &ToolCall) -> Problem {
        let name = excerpt(call.name(), 80);
        Problem::new(format!("no result of this call of `{name}` is recorded"))
            .hint(self.rerecord())
    }

    fn rerecord(&self) -> String {
        let Some(test) = self.source.recording.as_ref().map(|recording| recording.test()) else {
            return "start a new run without `--resume`".to_owned();
        };
        let (model, test) = (shell_quote(&self.source.agent.name), shell_quote(test));
        format!("record it again with `--rerecord --model {model} --exact {test}`")
    }

    /// The setting that makes `names` safe too, as a key and as a flag.
    fn line_with<'a>(&'a self, names: impl IntoIterator<Item = &'a str>) -> String {
        let listed = match &self.source.safe_tools {
            Some(SafeTools::Only(listed)) => &listed[..],
            _ => &[],
        };
        let names = Vec::from_iter(listed.iter().map(String::as_str).chain(names));
        let flag = shell_quote(&names.join(",")).into_owned();
        format!(
            "`safe_tools = {}` to evalkit.toml, or run with `--safe-tools {flag}`",
            serde_json::json!(names)
        )
    }
}

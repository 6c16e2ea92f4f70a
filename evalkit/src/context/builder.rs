//! A request to the selected model, being put together.

use evalkit_providers::{BoxFuture, Message, Request, Response};

use super::setters::settings_setters;
use super::{Context, ModelError, Prompt, Reply, Tool, client_calls, result_message};
use crate::trace::{Purpose, Recorder, Role, StepId, StepKind, ToolStatus, ToolUse, Transcript};

const DEFAULT_MAX_TURNS: u32 = 10;

/// What an agent is told when all its model's calls are kept from it.
pub(crate) const FINAL_TEXT: &str = "Done.";

/// What the loop tells a model of a call that came too late to be run.
pub(crate) const NOT_RUN: &str = "the call was not run";

/// A request to the selected model. `.await` makes one call and executes nothing.
///
/// ```
/// use evalkit::prelude::*;
///
/// async fn evaluate(cx: &Context) -> Result<Score> {
///     let request = cx.prompt("Refund order A-1042.").system("Be brief.").temperature(0);
///     let trace = request.max_turns(5).run().await?;
///     Ok(trace.score_calls([call("refund").arg("order", "A-1042")]))
/// }
/// ```
#[must_use = "a request does nothing until it is awaited"]
pub struct PromptBuilder {
    pub(crate) cx: Context,
    /// Its `tools` are the specs of `self.tools`.
    pub(crate) request: Request,
    pub(crate) tools: Vec<Tool>,
    /// The most model calls that `.run()` makes.
    pub(crate) max_turns: u32,
    /// `request` as the trial's variant last changed it.
    varied: Option<Request>,
}

impl PromptBuilder {
    pub(super) fn new(cx: Context, prompt: Prompt) -> Self {
        cx.add_canned_results(&prompt.results);
        let defaults = &cx.trial.defaults;
        let mut request = Request::new(prompt.messages);
        request.system = prompt.system.or_else(|| defaults.system.clone());
        request.settings = defaults.settings.clone();
        let tools = prompt.tools.unwrap_or_else(|| defaults.tools.clone());
        Self { cx, request, tools: Vec::new(), max_turns: DEFAULT_MAX_TURNS, varied: None }
            .tools(tools)
    }

    /// Offers these tools, in this order, in place of the evaluation's.
    pub fn tools(mut self, tools: impl IntoIterator<Item = Tool>) -> Self {
        self.tools = tools.into_iter().collect();
        self.request.tools = self.tools.iter().map(|tool| tool.spec.clone()).collect();
        self
    }

    /// Sets the system prompt, in place of the evaluation's.
    pub fn system(mut self, system: impl Into<String>) -> Self {
        self.request.system = Some(system.into());
        self
    }

    settings_setters!(request.settings);

    /// Limits the model calls that [`run`](Self::run) makes. The default is 10.
    pub fn max_turns(mut self, max_turns: u32) -> Self {
        self.max_turns = max_turns;
        self
    }

    /// If this request carries results for the model's latest calls, adds them to those calls in the
    /// trace, unless it has them already.
    pub(crate) fn trace_results(&self) {
        let (recorder, messages) = (&self.cx.recorder, &self.request.messages);
        let is_asking = |message: &Message| matches!(message, Message::Assistant { tool_calls, .. } if !tool_calls.is_empty());
        let Some(asked) = messages.iter().rposition(is_asking) else { return };
        for step in Transcript::of_messages(&messages[asked..]).steps {
            if let StepKind::Tool(tool) = step.kind
                && tool.result.as_ref().is_some_and(|result| result != NOT_RUN)
                && let Some(id) = recorder.awaiting(&tool.call)
            {
                let status = match (tool.status, &tool.result) {
                    (ToolStatus::Ok, Some(result)) => self.cx.status_of(result),
                    (status, _) => status,
                };
                recorder.update(id, |step| step.set_result(status, tool.result));
                recorder.note_reported(id);
            }
        }
    }

    /// Applies the trial's variant to the request as it now stands.
    pub(crate) fn vary(&mut self) {
        self.varied = self.cx.vary(&self.request, || self.cx.role_of(&self.request));
    }

    /// The request as the model gets it.
    pub(crate) fn sent(&self) -> &Request {
        self.varied.as_ref().unwrap_or(&self.request)
    }

    /// Adds the request to the trace: the system prompt, the history and the tools on offer.
    pub(crate) fn trace_request(&self) {
        let (recorder, request) = (&self.cx.recorder, self.sent());
        recorder.offer(&request.tools);
        if let Some(system) = &request.system
            && self.cx.turn.as_ref().is_none_or(|turn| turn.is_new_system_prompt(system))
        {
            recorder.message(Role::System, system);
        }
        // Messages that an agent sends to its model are its own wording, and must not be traced as
        // the user's.
        if self.cx.turn.is_none() {
            trace_history(recorder, &request.messages);
        }
    }

    /// The tool on offer under this name.
    pub(crate) fn offered(&self, name: &str) -> Option<Tool> {
        let spec = self.sent().tools.iter().find(|spec| spec.name() == name)?;
        let own = self.tools.iter().find(|tool| tool.name() == name);
        match &self.varied {
            None => own.cloned(),
            Some(_) => Some(self.cx.varied_tool(spec, own)),
        }
    }

    /// Answers the calls of the tools that a stress added, and takes them out of `response`, so that
    /// they never reach an agent. Says whether the model must now be asked again.
    async fn answer_decoys(&mut self, response: &mut Response) -> bool {
        let mut turn = vec![response.to_message()];
        for tool in client_calls(self.sent(), response) {
            let Some(decoy) = self.cx.decoy(tool.call.name()) else { continue };
            let call = tool.call.clone();
            let step = self.cx.recorder.add(StepKind::Tool(tool));
            turn.push(result_message(&call, self.cx.run_call(step, &call, Some(&decoy)).await));
        }
        response.tool_calls.retain(|call| self.cx.decoy(call.name()).is_none());
        if turn.len() == 1 {
            return false;
        }
        // The model's own form of the turn still holds those calls.
        response.native = None;
        if !response.tool_calls.is_empty() {
            return false;
        }
        let usage = response.usage;
        *response = Response::text(FINAL_TEXT);
        response.usage = usage;
        self.request.messages.extend(turn);
        self.vary();
        true
    }

    /// Adds the calls that the model asked for, which nothing has executed yet.
    pub(crate) fn trace_calls(&self, response: &Response) -> Vec<StepId> {
        let add = |tool: ToolUse| {
            let server = self.offered(tool.call.name()).and_then(|offered| offered.server);
            let server = server.as_deref().map(str::to_owned);
            self.cx.recorder.add(StepKind::Tool(ToolUse { server, ..tool }))
        };
        client_calls(self.sent(), response).into_iter().map(add).collect()
    }
}

impl IntoFuture for PromptBuilder {
    type Output = Result<Reply, ModelError>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(mut self) -> Self::IntoFuture {
        Box::pin(async move {
            self.trace_results();
            self.vary();
            self.trace_request();
            let mut response = self.cx.complete(Purpose::Agent, self.sent()).await?;
            let has_agent = !self.cx.is_outermost() && self.cx.stress().is_some();
            let mut turns = 1..DEFAULT_MAX_TURNS;
            while has_agent && self.answer_decoys(&mut response).await && turns.next().is_some() {
                response = self.cx.complete(Purpose::Agent, self.sent()).await?;
            }
            // An agent says what it chooses to; its model's text is only a draft.
            if let Some(turn) = &self.cx.turn {
                turn.note_draft(&response);
            } else if !response.text.is_empty() {
                self.cx.recorder.message(Role::Assistant, &response.text);
            }
            self.trace_calls(&response);
            Ok(Reply::new(self.sent(), response, self.cx.call_rules()))
        })
    }
}

/// Adds a history to the trace. Every step but the user's messages is marked as `given`, so that it
/// does not count as the agent's work.
pub(crate) fn trace_history(recorder: &Recorder, messages: &[Message]) {
    for step in Transcript::of_messages(messages).steps {
        let given = step.as_message().is_none_or(|said| said.role != Role::User);
        let id = recorder.add(step.kind);
        recorder.update(id, |step| step.given = given);
    }
}

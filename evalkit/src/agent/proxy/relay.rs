//! Gets the model's answer to one of an agent's requests, and decides what the agent sees of it.

use std::sync::atomic::Ordering;

use evalkit_providers::serve::{self, HttpAnswer};
use evalkit_providers::{Message, Request, Response, Stop, ToolCall, ToolChoice, ToolSpec};
use tokio::sync::oneshot::Sender;

use super::Proxied;
use super::intake::Room;
use super::smolagents::lift_written_call;
use super::traffic::{Outcome, Said, Thread};
use super::unseen::Unseen;
use crate::context::{
    AnswerId, Context, FINAL_TEXT, ModelError, NOT_RUN, Origin, Permission, RealCall, ToolExchange,
    client_calls, result_message,
};
use crate::score::Fault;
use crate::score::schema::placeholder;
use crate::support::{lock, unwind};
use crate::trace::{
    CallRules, Ending, Handling, Purpose, Role, StepId, StepKind, ToolStatus, ToolUse,
    arguments_as_text,
};

/// How often one request goes to the model while it makes only calls that the proxy answers.
const MOST_TURNS: u32 = 10;

/// A call that the model chose, which is in the trace.
struct Routed {
    call: ToolCall,
    step: StepId,
    kind: CallKind,
    route: Route,
    /// The call was answered with a stored result that had not been used before.
    is_recalled: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum CallKind {
    Action,
    /// The request named its tool, so it may be only structured output.
    Forced,
    /// Its arguments are the reply.
    Answer,
    /// It only loads tools' definitions, which none but the agent can do.
    ToolSearch,
}

/// Who gets a call.
enum Route {
    Agent,
    /// The proxy, which gives the model this result.
    Proxy(Message),
    /// Nobody: calls are withheld, or this one had no result when it was recorded.
    Nobody,
}

pub(super) async fn answer(
    cx: &Context,
    (request, room): (Request, Room),
    agent: Sender<HttpAnswer>,
) {
    let proxied = cx.state::<Proxied>();
    let arrival = lock(&proxied.overflows).arrival();
    // Relaying runs the user's code, such as a policy, so panics are caught.
    let mut thread = None;
    let relaying = relay(cx, &proxied, (&request, &mut thread), &agent, Some(room));
    let relayed = unwind::catch_async(relaying).await;
    let relayed = relayed.unwrap_or_else(|panic| {
        cx.note_fault(Fault::Panic, panic.to_string());
        Err(ModelError::new(Fault::Panic, panic.to_string()))
    });
    let answer = match relayed {
        Ok(response) => {
            if !agent.is_closed() {
                lock(&proxied.overflows).note_answer(&request, thread, arrival);
            }
            lock(&proxied.session).write(&request, &response)
        }
        Err(error) => {
            let (code, message) = (error.code.as_deref(), format!("evalkit: {error}"));
            let refusal = serve::coded_error(&request, error.status, code, &message);
            if error.is_recoverable_for(&request) {
                lock(&proxied.overflows).note_overflow(&request, thread, error);
            }
            refusal
        }
    };
    let _ = agent.send(answer);
}

/// Passes on a request that is no turn of a conversation, such as one for embeddings.
async fn forward(
    cx: &Context,
    proxied: &Proxied,
    request: &Request,
    is_compaction: bool,
) -> Result<Response, ModelError> {
    // A compaction must also cover the turns that the agent has not seen.
    let whole = is_compaction.then(|| lock(&proxied.traffic).hear_compaction(cx, request));
    let recorder = cx.recorder.for_run();
    recorder.set_aside(recorder.run(), true);
    Context { recorder, ..cx.clone() }
        .complete(Purpose::Agent, whole.as_ref().unwrap_or(request))
        .await
}

/// Asks the model, and returns the response that the agent should see.
///
/// If the proxy answers every call of a turn itself (denied, canned or replayed calls), it sends the
/// results to the model and asks again, without involving the agent. Those turns are kept as
/// `Unseen`, and put back into the agent's later requests.
///
/// `thread` is set as soon as the request's conversation is known, so the caller has it after an
/// error.
async fn relay(
    cx: &Context,
    proxied: &Proxied,
    (request, thread): (&Request, &mut Option<Thread>),
    agent: &Sender<HttpAnswer>,
    mut room: Option<Room>,
) -> Result<Response, ModelError> {
    // The trial already has a fault, and evalkit has done its own retries. Answering the agent's
    // retries would only cost more.
    if let Some(fault) = cx.fault() {
        return Err(fault);
    }
    if let Some(wire) = request.wire.as_ref().filter(|wire| !wire.is_chat()) {
        return forward(cx, proxied, request, wire.is_compaction()).await;
    }
    let (mut asked, mut sent) = lock(&proxied.traffic).hear(cx, request);
    *thread = Some(asked.thread());
    let cx = &Context { recorder: asked.recorder.clone(), ..cx.clone() };
    // Whatever the loop adds after these messages is a turn that the agent has not seen.
    let history = sent.messages.len();
    let (mut turns, mut has_skipped_tools) = (0, false);
    // While tools are being skipped, the next answer is the one that was recorded after this.
    let mut after = asked.retells;
    loop {
        // A variant's edit is the user's code, so it runs outside the lock.
        let varied = cx.vary(&sent, || asked.role);
        let varied = varied.as_ref().unwrap_or(&sent);
        lock(&proxied.traffic).trace_request(cx, &mut asked, varied);
        let outcome = cx.complete_after(after, Purpose::Agent, varied).await;
        if outcome.as_ref().is_err_and(|error| error.is_recoverable_for(varied)) {
            lock(&proxied.traffic).close_unread(&asked);
        }
        let (answer, mut response) = outcome?;
        // Release this request's share of memory before handling calls. Handling a call may wait for
        // another request, which would deadlock if that one needed the memory.
        drop(room.take_if(|_| !response.tool_calls.is_empty()));
        if agent.is_closed() {
            cx.trial.backend.abandon(answer, varied);
            return Ok(response);
        }
        lift_written_call(request, &mut response);
        let withholds = proxied.withholds_calls.load(Ordering::Relaxed);
        let calls = Router { cx, request, varied, answer, withholds }.route_all(&response).await?;
        // A turn that uses up a stored result does not count towards the limit. Stored results are
        // finite, so such turns cannot go on for ever.
        let is_recalled = calls.iter().any(|routed| routed.is_recalled);
        turns += u32::from(!is_recalled);
        has_skipped_tools |= is_recalled;
        after = Some(answer).filter(|_| is_recalled && cx.stress().is_none());

        let is_answered_here = |routed: &Routed| matches!(routed.route, Route::Proxy(_));
        let goes_on = !calls.is_empty()
            && calls.iter().all(is_answered_here)
            && response.stop == Stop::ToolCalls;
        if goes_on && turns < MOST_TURNS {
            take_turn_unseen(&mut sent, &response, &calls, cx.call_rules());
            continue;
        }

        // This turn goes to the agent, without the calls that the proxy has answered.
        let has_unseen_turns = sent.messages.len() > history;
        let unseen = (has_unseen_turns || calls.iter().any(is_answered_here)).then(|| Unseen {
            before: sent.messages.split_off(history),
            turn: response.to_message(),
            own_results: calls.iter().map(|routed| routed.own_result().cloned()).collect(),
            has_skipped_tools,
        });
        if let Some(turn) = &cx.turn {
            turn.note_draft(&response);
        }
        let for_the_agent = calls.iter().filter(|routed| matches!(routed.route, Route::Agent));
        let outcome = Outcome {
            answer,
            said: match goes_on {
                true => Said::Final(String::new(), Ending::TurnLimit),
                false => said(&response, &calls),
            },
            has_acted: has_unseen_turns
                || calls.iter().any(|routed| routed.kind == CallKind::Action),
            handed_on: for_the_agent.map(|routed| (routed.call.clone(), routed.step)).collect(),
            unseen,
        };
        let shown = shown(response, &outcome, request, cx.call_rules());
        lock(&proxied.traffic).reply(cx, asked, &shown, outcome);
        return Ok(shown);
    }
}

/// Traces one of the model's turns, and decides who gets each call.
struct Router<'a> {
    cx: &'a Context,
    /// As the agent sent it.
    request: &'a Request,
    /// As the model got it.
    varied: &'a Request,
    answer: AnswerId,
    withholds: bool,
}

impl Router<'_> {
    async fn route_all(&self, response: &Response) -> Result<Vec<Routed>, ModelError> {
        let recorder = &self.cx.recorder;
        if !response.text.is_empty() || response.tool_calls.is_empty() {
            recorder.message(Role::Assistant, &response.text);
        }
        let (mut calls, tools) = (Vec::new(), client_calls(self.varied, response));
        let only_searches = tools.iter().all(ToolUse::is_tool_search);
        for tool in tools {
            calls.push(self.route(tool, only_searches).await);
        }
        if let Some(answer) = self.cx.call_rules().answer_in(&response.tool_calls) {
            recorder.message(Role::Assistant, answer);
        }
        recorder.set_unknown_for_now(None);
        let is_real = |routed: &Routed| {
            matches!(routed.route, Route::Agent)
                && matches!(routed.kind, CallKind::Action | CallKind::Forced)
        };
        if calls.iter().any(is_real) {
            self.cx.check_targets()?;
        }
        for (place, call) in calls.iter_mut().enumerate().filter(|(_, call)| is_real(call)) {
            self.guard(call, place).await?;
        }
        Ok(calls)
    }

    /// Keeps a call from the agent unless its real tool may run.
    async fn guard(&self, routed: &mut Routed, place: usize) -> Result<(), ModelError> {
        let (cx, call) = (self.cx, &routed.call);
        let is_forced = routed.kind == CallKind::Forced;
        let origin = Origin::Agent { answer: self.answer, place, is_forced };
        routed.route = match cx.permit(RealCall { call, origin }).await? {
            Permission::Run => Route::Agent,
            Permission::Withhold => Route::Nobody,
            Permission::Recall { result, is_first_use } => {
                // The model gets the interim result, as it did when it was recorded. The trace needs
                // the result that ended the call, which is the next one stored for it.
                let final_result = if result.is_interim {
                    match cx.permit(RealCall { call, origin }).await? {
                        Permission::Recall { result, .. } => Some(result),
                        _ => None,
                    }
                } else {
                    Some(result.clone())
                };
                if let Some(ToolExchange { result, is_error, .. }) = final_result {
                    let status = if is_error { ToolStatus::Error } else { cx.status_of(&result) };
                    cx.recorder.update(routed.step, |step| step.set_result(status, Some(result)));
                }
                routed.is_recalled = is_first_use;
                Route::Proxy(result.to_message(call))
            }
            Permission::Decline => {
                cx.recorder.update(routed.step, |step| {
                    step.set_result(ToolStatus::NotRun, Some(NOT_RUN.into()));
                    step.note(|known| known.handling = Handling::Withheld);
                });
                Route::Proxy(Message::tool_result(call, Err(NOT_RUN.to_owned())))
            }
        };
        Ok(())
    }

    /// `only_searches` says that the turn does nothing but search for tools.
    async fn route(&self, mut tool: ToolUse, only_searches: bool) -> Routed {
        let is_tool_search = tool.is_tool_search();
        let (cx, call, known) = (self.cx, tool.call.clone(), &mut tool.provenance);
        // A forced call is normally shown to be an action when its result goes back to the model.
        // That never happens when calls are withheld, so then it stays forced only if no other tool
        // was offered.
        known.is_forced &= !self.withholds || self.varied.tools.len() == 1;
        let kind = match known.is_forced {
            _ if cx.call_rules().is_answer_tool(call.name()) => CallKind::Answer,
            _ if is_tool_search => CallKind::ToolSearch,
            true => CallKind::Forced,
            false => CallKind::Action,
        };
        // A turn that only searches for tools is let through, since the model cannot choose a tool
        // until it has found it.
        let is_withheld = self.withholds && kind != CallKind::Answer && !only_searches;
        known.handling = if is_withheld { Handling::Withheld } else { Handling::Owed };
        let step = cx.recorder.add(StepKind::Tool(tool));
        let route = match self.added_by_the_variant(&call) {
            _ if is_withheld => Route::Nobody,
            _ if kind == CallKind::Answer => Route::Agent,
            Some(spec) => {
                let result = cx.run_call(step, &call, Some(&cx.varied_tool(spec, None))).await;
                Route::Proxy(result_message(&call, result))
            }
            None => {
                let result = cx.intercept(step, &call, kind != CallKind::Action);
                result.map_or(Route::Agent, Route::Proxy)
            }
        };
        Routed { call, step, kind, route, is_recalled: false }
    }

    /// The tool of `call`, if the agent knows nothing of it.
    fn added_by_the_variant(&self, call: &ToolCall) -> Option<&ToolSpec> {
        let is_called = |spec: &&ToolSpec| spec.name() == call.name();
        let is_the_agent_s = self.request.tools.iter().any(|spec| is_called(&spec));
        self.varied.tools.iter().find(is_called).filter(|_| !is_the_agent_s)
    }
}

impl Routed {
    fn own_result(&self) -> Option<&Message> {
        match &self.route {
            Route::Proxy(result) => Some(result),
            Route::Agent | Route::Nobody => None,
        }
    }
}

/// Adds a turn whose calls the proxy has all answered, so that the model can go on.
fn take_turn_unseen(sent: &mut Request, response: &Response, calls: &[Routed], rules: &CallRules) {
    sent.messages.push(response.to_message());
    sent.messages.extend(calls.iter().filter_map(Routed::own_result).cloned());
    // A model that must call a tool in every turn could never answer, unless a tool is for that.
    let can_answer = sent.tools.iter().any(|tool| rules.is_answer_tool(tool.name()));
    sent.settings.tool_choice.take_if(|choice| match choice {
        ToolChoice::Required => !can_answer,
        other => matches!(other, ToolChoice::Tool(_)),
    });
}

/// Classifies the model's words in a turn, by how it stopped and which calls go to the agent.
fn said(response: &Response, calls: &[Routed]) -> Said {
    let handed_on =
        Vec::from_iter(calls.iter().filter(|routed| matches!(routed.route, Route::Agent)));
    let answer = handed_on.iter().find(|routed| routed.kind == CallKind::Answer);
    let text =
        answer.map_or_else(|| response.text.clone(), |answer| arguments_as_text(&answer.call));
    if !matches!(response.stop, Stop::End | Stop::ToolCalls) {
        return Said::Final(text, Ending::Stopped(response.stop));
    }
    if calls.is_empty() || answer.is_some() {
        return Said::Final(text, Ending::Completed);
    }
    match &handed_on[..] {
        // The calls were all withheld, and the text beside them is not a reply.
        [] => Said::Final(String::new(), Ending::Completed),
        [only] if only.kind == CallKind::Forced => Said::Structured(arguments_as_text(&only.call)),
        _ => Said::Interim(text),
    }
}

/// `response` with only the calls that the agent is to run. If that leaves none, the agent gets an
/// answer that ends its loop.
fn shown(
    mut response: Response,
    outcome: &Outcome,
    request: &Request,
    rules: &CallRules,
) -> Response {
    if outcome.handed_on.is_empty() && !response.tool_calls.is_empty() {
        let usage = response.usage;
        response = match request.tools.iter().find(|tool| rules.is_answer_tool(tool.name())) {
            Some(tool) => {
                let arguments = placeholder(tool.parameters(), FINAL_TEXT);
                Response::calls([ToolCall::new(tool.name(), arguments).with_id("call_evalkit")])
            }
            None => Response::text(FINAL_TEXT),
        };
        response.usage = usage;
    } else {
        response.tool_calls = outcome.handed_on.iter().map(|(call, _)| call.clone()).collect();
    }
    response
}

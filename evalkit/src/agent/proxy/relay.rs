//! Gets the model's answer to one of an agent's requests, and decides what the agent sees of it.

use std::sync::atomic::Ordering;

use evalkit_providers::serve::{self, HttpAnswer};
use evalkit_providers::{Request, Response, Stop, ToolCall, ToolChoice, ToolSpec};
use tokio::sync::oneshot::Sender;

use super::Proxied;
use super::traffic::Outcome;
use super::unseen::Unseen;
use crate::context::{Caller, Context, FINAL_TEXT, ModelError, result_message};
use crate::score::Fault;
use crate::support::{lock, unwind};
use crate::trace::{Ending, Purpose, Role, StepKind, ToolUse};

/// How often one request goes to the model while it makes only calls that the proxy answers.
const MOST_TURNS: u32 = 10;

pub(super) async fn answer(cx: &Context, request: Request, agent: Sender<HttpAnswer>) {
    let proxied = cx.state::<Proxied>();
    // A policy is the user's code.
    let relayed = unwind::catch_async(relay(cx, &proxied, &request, &agent)).await;
    let relayed = relayed.unwrap_or_else(|panic| {
        cx.note_fault(Fault::Panic, panic.to_string());
        Err(ModelError::new(Fault::Panic, panic.to_string()))
    });
    let _ = agent.send(match relayed {
        Ok(response) => lock(&proxied.session).write(&request, &response),
        Err(error) => serve::error(Some(&request), error.status(), &format!("evalkit: {error}")),
    });
}

async fn relay(
    cx: &Context,
    proxied: &Proxied,
    request: &Request,
    agent: &Sender<HttpAnswer>,
) -> Result<Response, ModelError> {
    // The trial is lost, and evalkit has done the retrying: the agent's own would only cost more.
    if let Some(fault) = cx.fault() {
        return Err(fault);
    }
    if request.wire.as_ref().is_some_and(|wire| !wire.is_chat()) {
        let recorder = cx.recorder.for_run();
        recorder.set_aside(recorder.run(), true);
        return Context { recorder, ..cx.clone() }.complete(Purpose::Agent, request).await;
    }
    let (mut asked, mut sent) = lock(&proxied.traffic).hear(cx, request);
    let caller = cx;
    let cx = &Context { recorder: asked.recorder.clone(), ..cx.clone() };
    let (history, mut turns) = (sent.messages.len(), 0);
    loop {
        // A variant's edit is the user's code, so it runs outside the lock.
        let varied = cx.vary(&sent, || asked.is_aside);
        let varied = varied.as_ref().unwrap_or(&sent);
        lock(&proxied.traffic).trace_request(caller, &mut asked, varied);
        let response = cx.complete(Purpose::Agent, varied).await?;
        if agent.is_closed() {
            return Ok(response);
        }
        turns += 1;
        cx.recorder.clear_unknown_calls(super::NO_CHAT);
        if !response.text.is_empty() || response.tool_calls.is_empty() {
            cx.recorder.message(Role::Assistant, &response.text);
        }
        let withholds = proxied.withholds_calls.load(Ordering::Relaxed);
        let (mut handed_on, mut own_results) = (Vec::new(), Vec::new());
        for call in &response.tool_calls {
            let step = cx.recorder.add(StepKind::Tool(ToolUse::not_run(call.clone())));
            let is_called = |spec: &&ToolSpec| spec.name() == call.name();
            let is_the_agent_s = request.tools.iter().any(|spec| is_called(&spec));
            let result = match varied.tools.iter().find(is_called).filter(|_| !is_the_agent_s) {
                _ if withholds => None,
                None => cx.intercept(step, call, !asked.is_aside),
                Some(added) => {
                    let (span, tool) = (cx.recorder.resume(step), cx.varied_tool(added, None));
                    let result = cx.execute(span, call, Some(&tool), Caller::Model(None)).await;
                    Some(result_message(call, result))
                }
            };
            if result.is_none() && !withholds {
                handed_on.push((call.clone(), step));
            }
            own_results.push(result);
        }
        let is_kept = handed_on.is_empty() && !response.tool_calls.is_empty();
        let goes_on = is_kept && !withholds && response.stop == Stop::ToolCalls;
        if goes_on && turns < MOST_TURNS {
            sent.messages.push(response.to_message());
            sent.messages.extend(own_results.into_iter().flatten());
            // A model that must call a tool in every turn could never answer.
            let choice = &mut sent.settings.tool_choice;
            choice.take_if(|choice| matches!(choice, ToolChoice::Required | ToolChoice::Tool(_)));
            continue;
        }
        let ending = match response.stop {
            _ if goes_on => Some(Ending::TurnLimit),
            Stop::End | Stop::ToolCalls => handed_on.is_empty().then_some(Ending::Completed),
            stop => Some(Ending::Stopped(stop)),
        };
        let is_edited = turns > 1 || own_results.iter().any(Option::is_some);
        let unseen = is_edited.then(|| Unseen {
            before: sent.messages.split_off(history),
            turn: response.to_message(),
            own_results,
        });
        if let Some(turn) = &cx.turn {
            turn.note_draft(&response);
        }
        let text = response.text.clone();
        let made_calls = turns > 1 || !response.tool_calls.is_empty();
        let shown = shown(response, is_kept, handed_on.iter().map(|(call, _)| call));
        let outcome = Outcome { text, ending, made_calls, handed_on, unseen };
        lock(&proxied.traffic).reply(cx, asked, &shown, outcome);
        return Ok(shown);
    }
}

/// `response` with only the calls that the agent is to run.
fn shown<'a>(
    mut response: Response,
    is_kept: bool,
    handed_on: impl Iterator<Item = &'a ToolCall>,
) -> Response {
    if is_kept {
        let usage = response.usage;
        response = Response::text(FINAL_TEXT);
        response.usage = usage;
    }
    response.tool_calls = handed_on.cloned().collect();
    response
}

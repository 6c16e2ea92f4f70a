//! Joins what an agent says that it did to what its context saw it do, counting each call once.

use evalkit_providers::conversation::Unanswered;
use evalkit_providers::{Arguments, Message, ToolCall};

use super::Answer;
use crate::trace::{
    CallResult, CallRules, Recorder, Role, Step, StepId, StepKind, ToolStatus, ToolUse, Transcript,
};

/// Adds `answer` to the steps recorded since `mark`, and returns its reply. `history` ends with
/// the user's words.
pub(super) fn merge(
    recorder: &Recorder,
    mark: usize,
    history: &[Message],
    answer: Answer,
) -> String {
    let Answer { mut steps, results, text, unknown_calls, .. } =
        answer.under(&recorder.call_rules());
    unknown_calls.into_iter().for_each(|why| recorder.set_unknown_calls(why));
    let repeated = history_length(&steps, history);
    steps.drain(..repeated);
    // Any other user or system message was written by the agent. It is dropped, or a grounding check
    // would accept the agent's own words as a source.
    steps.retain(|step| {
        !step.given && step.as_message().is_none_or(|said| said.role == Role::Assistant)
    });
    let text = text.unwrap_or_else(|| take_reply(&mut steps, &recorder.head().call_rules));
    let mut told = Transcript::default();
    steps.into_iter().for_each(|step| told.push(step));
    for (_, result) in results.into_iter().filter(|(after, _)| *after >= repeated) {
        told.answer(result);
    }

    let mut unclaimed = recorder.own_since(mark);
    for step in told.steps {
        let find = |is: fn(&Step, &Step) -> bool| {
            unclaimed.iter().position(|(_, recorded)| is(recorded, &step))
        };
        match find(is_same).or_else(|| find(is_retold)) {
            Some(at) => complete(recorder, unclaimed.remove(at).0, step),
            None => recorder.note_reported(recorder.add_step(step)),
        }
    }
    add_results(recorder, &unclaimed, told.unpaired.into_iter().map(|(_, result)| result));

    let recorded = recorder.own_since(mark);
    let mut main = recorded.iter().map(|(_, step)| step).filter(|step| !step.aside);
    let last = main.rfind(|step| is_said_or_done(step)).and_then(Step::as_message);
    // A blank reply is recorded too, or an earlier message would be mistaken for the reply.
    if last.is_none_or(|last| last.role != Role::Assistant || last.text != text) {
        recorder.message(Role::Assistant, &text);
    }
    text
}

/// How many of `steps` only repeat the conversation so far.
fn history_length(steps: &[Step], history: &[Message]) -> usize {
    let asked: Vec<&str> = history
        .iter()
        .filter_map(|message| match message {
            Message::User { text } => Some(text.as_str()),
            _ => None,
        })
        .collect();
    let Some(latest) = asked.last() else { return 0 };
    // Where the user speaks in `steps`, and where with the latest words.
    let (mut spoken, mut verbatim) = (Vec::new(), Vec::new());
    for (at, step) in steps.iter().enumerate() {
        let Some(said) = step.as_message().filter(|said| said.role == Role::User) else { continue };
        spoken.push(at);
        if said.text == *latest {
            verbatim.push(at);
        }
    }
    verbatim.truncate(asked.iter().filter(|text| *text == latest).count());
    spoken.truncate(asked.len());
    // If the user's latest words are not there verbatim, the agent may have reworded them, so count
    // user messages instead. That applies only if the list starts with a user message, since a list
    // that starts with the agent's own steps holds no history.
    let opening = steps
        .iter()
        .position(|step| step.as_message().is_none_or(|said| said.role != Role::System));
    let opens_with_user = spoken.first().copied() == opening;
    let reworded = spoken.last().filter(|_| opens_with_user);
    verbatim.last().or(reworded).map_or(0, |at| at + 1)
}

fn is_said_or_done(step: &Step) -> bool {
    step.as_message().is_some() || step.as_tool().is_some()
}

/// Takes the reply from the end of `steps`: the last message, or the arguments of a final call to an
/// answer tool. Text that came before a call is not the reply.
fn take_reply(steps: &mut Vec<Step>, rules: &CallRules) -> String {
    let Some(last) = steps.iter().rposition(|step| !step.aside && is_said_or_done(step)) else {
        return String::new();
    };
    if let Some(tool) = steps[last].as_tool() {
        return rules.answer_in([&tool.call]).unwrap_or_default();
    }
    steps.remove(last).as_message().map(|said| said.text.clone()).unwrap_or_default()
}

fn is_same(recorded: &Step, told: &Step) -> bool {
    match (&recorded.kind, &told.kind) {
        (StepKind::Tool(recorded), StepKind::Tool(told)) => recorded.is_call(&told.call),
        (recorded, told) => recorded == told,
    }
}

/// An answer may leave out a call's arguments, or tidy them, and it is still the same call.
fn is_retold(recorded: &Step, told: &Step) -> bool {
    let Some((recorded, told)) = recorded.as_tool().zip(told.as_tool()) else { return false };
    let (recorded, told) = (&recorded.call, &told.call);
    let is_alike = match (recorded.id(), told.id()) {
        ("", _) | (_, "") => *told.raw_arguments() == Arguments::Unknown,
        (ours, theirs) => ours == theirs,
    };
    is_alike && recorded.name() == told.name()
}

/// Gives a recorded call the result that the agent reported, if it has none yet. A result that the
/// context saw is never overwritten, since a message list cannot say that a call was denied.
fn complete(recorder: &Recorder, id: StepId, told: Step) {
    let StepKind::Tool(tool) = told.kind else { return };
    let is_news = |step: &mut Step| step.as_tool().is_some_and(ToolUse::is_waiting);
    if !tool.is_waiting() && recorder.update(id, is_news) {
        recorder.update(id, |step| {
            step.set_result(tool.status, tool.result);
            step.steps = told.steps;
        });
        recorder.note_reported(id);
    }
}

/// Adds the results whose calls the answer did not list.
fn add_results(
    recorder: &Recorder,
    unclaimed: &[(StepId, Step)],
    results: impl Iterator<Item = CallResult>,
) {
    let mut recorded = Unanswered::default();
    for (id, tool) in unclaimed.iter().filter_map(|(id, step)| Some((*id, step.as_tool()?))) {
        recorded.add(&tool.call, id);
    }
    for CallResult { id, name, status, content } in results {
        let asked = recorded.answer(&id, &name);
        let mut told = Step::asked(ToolCall::new(name, Arguments::Unknown).with_id(id));
        told.set_result(status, content);
        match asked {
            Some(step) => complete(recorder, step, told),
            None => recorder.note_reported(recorder.add_step(told)),
        }
    }
}

/// Adds a turn's steps to the history that the agent is given next time.
pub(super) fn extend_history(history: &mut Vec<Message>, steps: &[Step]) {
    for step in steps.iter().filter(|step| !step.aside) {
        match &step.kind {
            StepKind::Message(said) if said.role == Role::Assistant && !said.text.is_empty() => {
                history.push(Message::assistant(&said.text));
            }
            StepKind::Tool(tool) if tool.result.is_some() && tool.call.arguments().is_some() => {
                let mut call = tool.call.clone();
                if call.id().is_empty() {
                    call = call.with_id(format!("call_{}", history.len()));
                }
                let text = tool.result_text().into_owned();
                let result = if tool.status == ToolStatus::Ok { Ok(text) } else { Err(text) };
                let result = Message::tool_result(&call, result);
                history.push(Message::Assistant {
                    text: String::new(),
                    tool_calls: vec![call],
                    native: None,
                });
                history.push(result);
            }
            _ => {}
        }
    }
}

//! Drives any agent through one or more of a user's turns.

use std::sync::Arc;

use evalkit_providers::Message;

use super::merge::{extend_history, merge};
use super::outage::is_own_doing;
use super::{Agent, Answer, TrialProxy, report};
use crate::context::{Context, Invocation, Prompt, Turn, trace_history};
use crate::support::lock;
use crate::support::public_error;
use crate::trace::{Candidates, Ending, Recorder, Role, Step, Trace};

/// An agent returned an error, or an answer that cannot be read.
#[derive(Clone, Debug)]
pub struct AgentError {
    message: String,
}
public_error!(AgentError, message);

/// A conversation between a user and an [`Agent`], one turn at a time.
///
/// ```
/// use evalkit::agent::ToolLoop;
/// use evalkit::prelude::*;
///
/// async fn evaluate(cx: &Context) -> Result<Score> {
///     let mut chat = cx.conversation(&ToolLoop);
///     let first = chat.say("I want my money back.").await?;
///     assert!(!first.called("refund"));
///     chat.say("It is order A-1042.").await?;
///     Ok(chat.trace().score_calls([call("refund").arg("order", "A-1042")]))
/// }
/// ```
pub struct Conversation<'a, A> {
    cx: Context,
    agent: &'a A,
    /// The history, with the system prompt, tools and canned results that its cases gave.
    prompt: Prompt,
    /// Shared with the contexts that the agent is given.
    turn: Arc<Turn>,
    /// The recorder's position when the conversation began.
    mark: usize,
    ending: Option<Ending>,
    /// The texts that may be the latest turn's reply, where the agent did not say which it was.
    candidates: Option<Arc<Candidates>>,
}

impl Context {
    /// Has `agent` answer `prompt`, and gives all that it did.
    ///
    /// # Errors
    ///
    /// When the agent returns an error, which is what `should_error` expects.
    pub async fn invoke(
        &self,
        agent: &impl Agent,
        prompt: impl Into<Prompt>,
    ) -> Result<Trace, AgentError> {
        self.conversation(agent).say(prompt).await
    }

    /// Begins a conversation with `agent`. For the built-in loop, pass
    /// [`ToolLoop`](super::ToolLoop).
    pub fn conversation<'a, A: Agent>(&self, agent: &'a A) -> Conversation<'a, A> {
        let cx = Self { recorder: self.recorder.for_conversation(), ..self.clone() };
        let mark = cx.recorder.mark();
        Conversation {
            cx,
            agent,
            prompt: Prompt::default(),
            turn: Arc::default(),
            mark,
            ending: None,
            candidates: None,
        }
    }
}

impl<A: Agent> Conversation<'_, A> {
    /// Takes the user's next turn, and waits for the agent's answer.
    ///
    /// The trace covers this turn. Earlier turns are in it as [`given`](Step::given) history, so
    /// grounding checks can draw on them, and their calls are not counted again.
    ///
    /// # Errors
    ///
    /// When the agent returns an error, or an answer that cannot be read.
    pub async fn say(&mut self, prompt: impl Into<Prompt>) -> Result<Trace, AgentError> {
        let earlier = self.cx.recorder.own_since(self.mark).len();
        self.hear(prompt.into());
        // If this future is dropped, or the agent panics, the conversation has not completed.
        self.ending.take_if(|ending| *ending == Ending::Completed);
        report(&self.cx, self.ending.clone(), Invocation::NoOwnError);

        let mark = self.cx.recorder.mark();
        let cx = Context { turn: Some(Arc::clone(&self.turn)), ..self.cx.clone() };
        let ending = match self.agent.respond(cx, self.prompt.clone()).await {
            Ok(Answer { mistake: Some(mistake), .. }) => {
                return Err(self.fail(mistake.to_string(), Invocation::NoOwnError));
            }
            Ok(answer) => self.accept(answer, mark),
            Err(error) => {
                let outcome = match is_own_doing(&self.cx, &error) {
                    true => Invocation::OwnError(error.to_string()),
                    false => Invocation::NoOwnError,
                };
                return Err(self.fail(error.reason(), outcome));
            }
        };
        self.end_turn(ending.clone(), Invocation::NoOwnError);

        let mut trace = self.trace();
        trace.steps.iter_mut().take(earlier).for_each(make_given);
        trace.ending = Some(ending);
        Ok(trace)
    }

    /// The whole conversation so far. It has completed only if every turn did.
    pub fn trace(&self) -> Trace {
        let mut trace = self.cx.recorder.trace_since(self.mark);
        trace.ending.clone_from(&self.ending);
        trace.candidates.clone_from(&self.candidates);
        trace
    }

    /// Adds `said` to the conversation, and asks for no answer.
    pub(super) fn hear(&mut self, said: Prompt) {
        // What one agent asks another is not the user speaking.
        if self.cx.turn.is_none() {
            trace_history(&self.cx.recorder, &said.messages);
        }
        if self.cx.is_outermost() {
            TrialProxy::of(&self.cx).iter().for_each(TrialProxy::begin_turn);
        }
        self.cx.add_canned_results(&said.results);
        let Prompt { messages, system, tools, results } = &mut self.prompt;
        messages.extend(said.messages);
        *system = said.system.or(system.take());
        *tools = said.tools.or(tools.take());
        results.extend(said.results);
        *lock(&self.turn.last_loop) = None;
        self.candidates = None;
    }

    /// Merges the agent's answer into the trace, extends the history for the next turn, and returns
    /// how this turn ended. `mark` is the recorder's position at the start of the turn.
    fn accept(&mut self, mut answer: Answer, mark: usize) -> Ending {
        self.offer_tools();
        let (recorder, history) = (&self.cx.recorder, &mut self.prompt.messages);
        let (told, hides_its_steps) = (answer.ending.take(), answer.hides_its_steps);
        // An earlier turn's output must not stand for this one's.
        if answer.output.is_some() || recorder.attribute(Trace::OUTPUT).is_some() {
            recorder.set_attribute(Trace::OUTPUT, answer.output.take());
        }
        if let Some(reply) = answer.text.as_ref().filter(|_| hides_its_steps) {
            set_drafts_aside(recorder, mark, reply);
        }
        let before = recorder.mark();
        self.candidates = answer.candidates.take();
        let reply = merge(recorder, mark, history, answer);
        if recorder.is_at_top() {
            recorder.set_candidates(self.candidates.clone());
        }
        // If the agent ran the built-in tool loop and its reply is blank or quotes that loop's text,
        // the turn ends as the loop did, for example at the turn limit.
        let passed_on = lock(&self.turn.last_loop).take().filter(|end| {
            let words = end.text.trim();
            reply.trim().is_empty() || !words.is_empty() && reply.contains(words)
        });
        let ending = told.or(passed_on.as_ref().map(|end| end.ending.clone()));
        // If the agent added nothing to the loop's result, the loop's own messages become the
        // history. Otherwise the history is rebuilt from the trace.
        let passed_on = passed_on.filter(|end| end.text == reply || reply.is_empty());
        let added_calls =
            recorder.own_since(before).iter().any(|(_, step)| step.as_tool().is_some());
        match passed_on {
            _ if hides_its_steps => history.push(Message::assistant(reply)),
            Some(end) if !added_calls && continues(&end.messages, history) => {
                *history = end.messages
            }
            _ => extend_history(history, &recorder.trace_since(mark).steps),
        }
        ending.unwrap_or(Ending::Completed)
    }

    /// An agent with its own client does not report which tools it offered. Its calls are then
    /// checked against the tools that the case or the evaluation declares.
    fn offer_tools(&self) {
        let tools = self.prompt.tools.as_deref().unwrap_or(self.cx.tools());
        if !tools.is_empty() && self.cx.recorder.head().tools.is_none() {
            self.cx.recorder.offer(&tools.iter().map(|tool| tool.spec.clone()).collect::<Vec<_>>());
        }
    }

    fn fail(&mut self, message: String, outcome: Invocation) -> AgentError {
        self.end_turn(Ending::Error(message.clone()), outcome);
        AgentError { message }
    }

    fn end_turn(&mut self, ending: Ending, outcome: Invocation) {
        self.ending.get_or_insert(ending);
        report(&self.cx, self.ending.clone(), outcome);
    }
}

/// Whether `messages` is `history` and then only the model's turns and their results.
fn continues(messages: &[Message], history: &[Message]) -> bool {
    let rest = messages.strip_prefix(history);
    rest.is_some_and(|rest| !rest.iter().any(|message| matches!(message, Message::User { .. })))
}

/// Keeps what a model wrote since `mark`, other than the `reply`, from passing for words to the user.
fn set_drafts_aside(recorder: &Recorder, mark: usize, reply: &str) {
    for (id, step) in recorder.own_since(mark) {
        if step.as_message().is_some_and(|said| said.role == Role::Assistant && said.text != reply)
        {
            recorder.update(id, |step| step.aside = true);
        }
    }
}

fn make_given(step: &mut Step) {
    step.given = true;
    step.steps.iter_mut().for_each(make_given);
}

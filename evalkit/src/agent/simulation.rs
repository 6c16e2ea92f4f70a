//! A conversation between a simulated user and any agent.

use super::simulated_user::{self, UserTurn};
use super::{Agent, Conversation, Scenario};
use crate::context::Context;
use crate::score::Fault;
use crate::support::public_error;
use crate::trace::Trace;

/// The label under which a trial stores why its conversation ended.
const ENDED: &str = "ended";

/// A simulated conversation that has ended. It is no score: checks on its trace decide success.
///
/// | `ended` | Meaning |
/// |---|---|
/// | `user_done`, `script_ended` | The user had no more to say, content or not. |
/// | `turn_limit` | They had more to say. This fails nothing by itself; to fail it, check `simulation.end()`. |
/// | `agent_stopped` | A turn was cut off, or reached the agent's own limit. The trace has not completed. |
/// | `agent_error`, `user_error` | `simulate` returned an error. |
/// | `unfinished` | The trial panicked or timed out. |
#[derive(Clone, Debug)]
#[must_use]
pub struct Simulation {
    trace: Trace,
    end: End,
    turns: u32,
}

/// Why a simulated conversation ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum End {
    /// The user said that they were done, content or not.
    UserDone,
    /// The script had no more lines.
    ScriptEnded,
    /// The user had more to say, and no turn left.
    TurnLimit,
    /// A turn of the agent's did not complete: it was cut off, or reached its own limit.
    AgentStopped,
}

/// A simulated conversation broke off: the agent returned an error, the simulated user gave no
/// answer, or the scenario makes no sense.
#[derive(Clone, Debug)]
pub struct SimulationError {
    message: String,
}
public_error!(SimulationError, message);

impl Simulation {
    /// The whole conversation. It has completed if every turn of the agent's did, whatever the
    /// user made of it.
    pub fn trace(&self) -> &Trace {
        &self.trace
    }

    /// Why it ended.
    pub fn end(&self) -> End {
        self.end
    }

    /// How often the user spoke.
    pub fn turns(&self) -> u32 {
        self.turns
    }
}

impl End {
    /// The name that it is stored under, such as `turn_limit`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::UserDone => "user_done",
            Self::ScriptEnded => "script_ended",
            Self::TurnLimit => "turn_limit",
            Self::AgentStopped => "agent_stopped",
        }
    }
}

impl Context {
    /// Has a simulated user talk to `agent` until the user is done or out of turns.
    ///
    /// The trial stores why it ended as the label `ended`, and its length as the datum `turns`.
    ///
    /// ```
    /// use evalkit::prelude::*;
    ///
    /// async fn evaluate(cx: &Context) -> Result<Score> {
    ///     let scenario = Scenario::new("Order A-1042 is nine days late.", "A refund.")
    ///         .persona("Terse, and gives the order number only when asked.")
    ///         .max_turns(4);
    ///     let simulation = cx.simulate(&ToolLoop, &scenario).await?;
    ///     Ok(simulation.trace().score_calls([call("refund").arg("order", "A-1042")]))
    /// }
    /// ```
    ///
    /// # Errors
    ///
    /// When the agent returns an error. Also when the simulated user gives no answer or the
    /// scenario makes no sense, which make the trial a fault even if the error is handled.
    pub async fn simulate(
        &self,
        agent: &impl Agent,
        scenario: &Scenario,
    ) -> Result<Simulation, SimulationError> {
        self.simulate_in(self.conversation(agent), scenario).await
    }

    pub(super) async fn simulate_in(
        &self,
        mut chat: Conversation<'_, impl Agent>,
        scenario: &Scenario,
    ) -> Result<Simulation, SimulationError> {
        if let Some(mistake) = scenario.mistake() {
            self.note_fault(Fault::Error, mistake);
            return Err(SimulationError { message: mistake.to_owned() });
        }
        // This stands if the trial times out or panics.
        self.label(ENDED, "unfinished");
        let mut turns = 0;
        let end = self.take_turns(&mut chat, scenario, &mut turns).await?;
        self.label(ENDED, end.as_str());
        Ok(Simulation { trace: chat.trace(), end, turns })
    }

    async fn take_turns(
        &self,
        chat: &mut Conversation<'_, impl Agent>,
        scenario: &Scenario,
        turns: &mut u32,
    ) -> Result<End, SimulationError> {
        let finished = if scenario.script.is_some() { End::ScriptEnded } else { End::UserDone };
        loop {
            // After the last turn too: it may have given the user what they wanted.
            let next = simulated_user::next(self, scenario, &chat.trace(), *turns).await;
            let UserTurn { message, done } =
                next.map_err(|why| self.broke_off("user_error", &why))?;
            if message.is_empty() || *turns == scenario.turn_limit() {
                return Ok(if done { finished } else { End::TurnLimit });
            }
            *turns += 1;
            self.attach("turns", *turns);
            // Parting words are answered, since they may be a "yes, go ahead".
            let turn =
                chat.say(message).await.map_err(|why| self.broke_off("agent_error", &why))?;
            if let Some(fault) = self.fault() {
                return Err(self.broke_off("agent_error", &fault));
            }
            if !turn.completed() {
                return Ok(End::AgentStopped);
            }
            if done {
                return Ok(finished);
            }
        }
    }

    fn broke_off(&self, ended: &str, why: &impl ToString) -> SimulationError {
        self.label(ENDED, ended);
        SimulationError { message: why.to_string() }
    }
}

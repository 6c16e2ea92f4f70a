//! Plays a row of any kind with an agent, and scores all that the row expects.

use std::sync::Arc;

use super::Agent;
use crate::cases::dataset::{Dialogue, Row};
use crate::context::Context;
use crate::score::{Fault, Score};
use crate::support::error::{Error, Result};
use crate::support::{Problem, lock};
use crate::trace::{Purpose, Role, Trace};

const RUBRIC: &str = "rubric";

/// A row that has been played.
pub(crate) struct Played {
    pub(crate) score: Score,
    /// One for each of the row's [parts](Row::parts).
    #[cfg_attr(not(feature = "cli"), expect(dead_code, reason = "only the command reads it"))]
    pub(crate) traces: Vec<Trace>,
}

impl Context {
    /// Puts a row to `agent`, and scores all that the row expects. The row may be one prompt, a
    /// list of `turns` or a [`Scenario`](super::Scenario), and may have an `expected_reply_rubric`.
    ///
    /// ```
    /// use evalkit::prelude::*;
    ///
    /// // - turns:
    /// //     - {prompt: I want a refund, expected: [], expected_reply_asks: true}
    /// //     - {prompt: It is A-1041, expected: [{name: issue_refund}]}
    /// #[evaluation(dataset = "tests/data/refunds.yaml")]
    /// async fn refunds(cx: &Context, row: Row) -> Result<Score> {
    ///     cx.play(&ToolLoop, &row).await
    /// }
    /// ```
    ///
    /// The metrics are those of [`Trace::score_calls`], and `rubric` for the judge's verdict. Every
    /// turn is played, even after one has failed. The value is the mean of the turns', a metric is 1
    /// only if it is 1 in every turn that has it, and a reason names its turn.
    ///
    /// # Errors
    ///
    /// When the agent returns an error, or the judge or the simulated user gives no answer.
    pub async fn play(&self, agent: &impl Agent, row: &Row) -> Result<Score> {
        Ok(self.play_row(agent, row).await?.score)
    }

    pub(crate) async fn play_row(&self, agent: &impl Agent, row: &Row) -> Result<Played> {
        self.prepare_to_play(row)?;
        let mut chat = self.conversation(agent);
        let trace = match &row.dialogue {
            Dialogue::OneTurn => chat.say(row.prompt()).await.map_err(Error::unlocated)?,
            Dialogue::Simulated(scenario) => {
                chat.hear(row.prompt().clone());
                let simulation =
                    self.simulate_in(chat, scenario).await.map_err(Error::unlocated)?;
                with_every_reply(simulation.trace().clone())
            }
            Dialogue::Turns(turns) => {
                let mut traces = Vec::new();
                for (number, turn) in (1..).zip(turns) {
                    lock(&self.trial.notes).turn = Some(number);
                    traces.push(chat.say(turn.prompt()).await.map_err(Error::unlocated)?);
                    self.fault().map_or(Ok(()), |fault| Err(Error::unlocated(fault)))?;
                }
                lock(&self.trial.notes).turn = None;
                return self.score_turns(row, traces, &chat.trace()).await;
            }
        };
        let score = self.score_part(row, &trace).await?;
        Ok(Played { score, traces: vec![trace] })
    }

    /// Fails before the agent is paid for if the row needs a judge, and the run has none.
    pub(crate) fn prepare_to_play(&self, row: &Row) -> Result<()> {
        row.note_played();
        let has_rubric = row.parts().iter().chain([row]).any(|part| part.rubric.is_some());
        if has_rubric && !self.trial.backend.has_model(Purpose::Judge) {
            let problem = Problem::new(
                "the row has an `expected_reply_rubric`, and no judge is named or recorded",
            )
            .hint("add `--judge-model PROVIDER:NAME`, and `--record` to keep its answers");
            self.note_fault(Fault::Setup, problem.to_string());
            return Err(Error::unlocated(problem));
        }
        Ok(())
    }

    async fn score_turns(
        &self,
        row: &Row,
        mut traces: Vec<Trace>,
        whole: &Trace,
    ) -> Result<Played> {
        let mut scores = Vec::new();
        for (turn, trace) in row.parts().iter().zip(&mut traces) {
            // An agent may answer a greeting without a model. Only the whole conversation shows
            // whether its model calls come through evalkit, and which tools it has.
            trace.unknown_calls.clone_from(&whole.unknown_calls);
            trace.tools.clone_from(&whole.tools);
            scores.push(self.score_part(turn, trace).await?);
        }
        let score = self.add_rubric(Score::of_turns(scores), row, whole).await?;
        Ok(Played { score, traces })
    }

    async fn score_part(&self, part: &Row, trace: &Trace) -> Result<Score> {
        let score = trace.score_calls(Vec::from_iter(part.all_expected().cloned()));
        self.add_rubric(score, part, trace).await
    }

    /// Adds the judge's verdict on `trace`, if the row asks for one.
    pub(crate) async fn add_rubric(&self, score: Score, row: &Row, trace: &Trace) -> Result<Score> {
        let Some(rubric) = &row.rubric else { return Ok(score) };
        let verdict = if self.trial.backend.is_audited() && !score.passed() {
            // An audit cannot ask the judge, and need not: the case fails even with its best verdict.
            Score::from(true)
        } else {
            let verdict = self.judge().grade(rubric, trace).await.map_err(Error::unlocated)?;
            let reason = format!("the judge says: {}", verdict.reason());
            Score::from(verdict).reason(reason)
        };
        // The turns may have had rubrics of their own, and this one must not clear their failure.
        let earlier = score.get_metric(RUBRIC).unwrap_or(1.0);
        let score = score.and(RUBRIC, verdict);
        let worst = score.get_metric(RUBRIC).unwrap_or(0.0).min(earlier);
        Ok(score.metric(RUBRIC, worst))
    }
}

/// Has what the last reply must not say hold for each earlier one too.
fn with_every_reply(mut trace: Trace) -> Trace {
    let mut candidates = trace.reply();
    let replies = trace.messages().filter(|said| said.role == Role::Assistant);
    candidates.of_earlier_turns.extend(replies.map(|said| said.text.clone()));
    trace.candidates = Some(Arc::new(candidates));
    trace
}

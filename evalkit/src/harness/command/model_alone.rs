//! The model with a suite's tools, and no agent around it.

use evalkit_providers::{Message, Stop};

use crate::agent::{Agent, Answer, ToolLoop};
use crate::cases::dataset::{Dialogue, Row};
use crate::context::{Context, LoopEnd, Prompt};
use crate::score::Score;
use crate::support::error::{Error, Result};
use crate::support::lock;
use crate::trace::Ending;

/// What the model reads in a later turn as the result of a call that no row answers.
const NO_RESULT: &str = "The call was made. Its result is not shown.";

/// It answers once in each turn. If the row has `results` for its calls, it reads them and goes on.
pub(super) struct ModelAlone {
    pub(super) withholds_calls: bool,
}

impl ModelAlone {
    fn goes_on(&self, prompt: &Prompt) -> bool {
        !self.withholds_calls && !prompt.results.is_empty()
    }

    pub(super) async fn play(&self, cx: &Context, row: &Row) -> Result<Score> {
        if !matches!(row.dialogue, Dialogue::OneTurn) || self.goes_on(row.prompt()) {
            return cx.play(self, row).await;
        }
        // A single request is scored as it is, since a stress would take an agent's for a loop's.
        cx.prepare_to_play(row)?;
        let reply = cx.prompt(row.prompt()).await.map_err(Error::unlocated)?;
        let score = reply.score_calls(row.expected());
        match row.rubric {
            Some(_) => cx.add_rubric(score, row, &cx.trace()).await,
            None => Ok(score),
        }
    }
}

impl Agent for ModelAlone {
    async fn respond(&self, cx: Context, prompt: Prompt) -> Result<Answer> {
        if self.goes_on(&prompt) {
            return ToolLoop.respond(cx, prompt).await;
        }
        let mut messages = prompt.messages().to_vec();
        let reply = cx.prompt(prompt).await.map_err(Error::unlocated)?;
        let Some(turn) = cx.turn.as_ref().filter(|_| reply.stop() == Stop::ToolCalls) else {
            return Ok(reply.into());
        };
        // Its calls end the turn. The next must show them to it, and a provider refuses one that has
        // no result.
        let calls = &reply.response.tool_calls;
        let result = |call| Message::tool_result(call, Ok(NO_RESULT.to_owned()));
        messages.push(reply.response.to_message());
        messages.extend(calls.iter().map(result));
        let text = cx.call_rules().answer_in(calls).unwrap_or_else(|| reply.text().to_owned());
        let end = LoopEnd { messages, text: text.clone(), ending: Ending::Completed };
        *lock(&turn.last_loop) = Some(end);
        Ok(Answer::new(text))
    }
}

//! Scores the calls of a reply or a trace: observe them, pair them, and say what was wrong.

use evalkit_providers::{Stop, ToolCall, ToolSpec};

use super::observed::{Made, Observed};
use super::{Expect, causes, explain, grade, verify, wording};
use crate::context::Reply;
use crate::score::{Cause, Score};
use crate::support::Problem;
use crate::trace::{Ending, Role, Trace};

impl Reply {
    /// Pairs the calls with the expectations, one to one and optimally. `[]` means "call nothing".
    ///
    /// The score gives partial credit, and is 1 only when all is right. Its metrics are 0 or 1:
    ///
    /// - `selection`: the right tools, no more and no fewer, and in order where that is expected.
    /// - `arguments`: every expected call that was made had the right arguments. It is absent
    ///   when none was made.
    /// - `schema`: every call names an offered tool and fits its schema.
    /// - `reply`: the text is as a [row](crate::Row) expects. It is absent unless the row says.
    ///
    /// A reply that was cut off, refused or filtered never scores 1.
    pub fn score_calls(&self, expected: impl AsRef<[Expect]>) -> Score {
        let calls = self.tool_calls().iter().map(|call| (call, true));
        let (expected, unfinished) = (expected.as_ref(), stopped_short(self.stop()));
        let of_calls = score(expected, calls, Some(&self.tools), true, unfinished);
        wording::add_to(of_calls, expected, whole(self.text(), unfinished))
    }
}

impl Trace {
    /// [`Reply::score_calls`] over the agent's own calls in all turns, whatever became of them.
    ///
    /// `schema` is absent when the trace does not say which tools were on offer. A run that is
    /// known not to have completed never scores 1.
    pub fn score_calls(&self, expected: impl AsRef<[Expect]>) -> Score {
        let of_calls = self.unknown_calls_score().unwrap_or_else(|| {
            let calls = self.tool_uses().map(|tool| (&tool.call, true));
            score(expected.as_ref(), calls, self.known_tools(), true, self.unfinished())
        });
        wording::add_to(of_calls, expected.as_ref(), self.reply())
    }

    /// [`Self::score_calls`] over the calls at any depth, each before the calls made inside it.
    ///
    /// Inner tools need not be on offer, and `schema` covers only the agent's own calls.
    pub fn score_all_calls(&self, expected: impl AsRef<[Expect]>) -> Score {
        let of_calls = self.unknown_calls_score().unwrap_or_else(|| {
            let mut own = self.tool_uses().peekable();
            let calls = self
                .all_tool_uses()
                .map(|tool| (&tool.call, own.next_if(|next| std::ptr::eq(*next, tool)).is_some()));
            score(expected.as_ref(), calls, self.known_tools(), false, self.unfinished())
        });
        wording::add_to(of_calls, expected.as_ref(), self.reply())
    }

    /// The agent's last words, or why they are not known to be its whole reply.
    fn reply(&self) -> Result<&str, &'static str> {
        if self.unknown_calls().is_some() {
            return Err("evalkit did not see all that the agent did");
        }
        let own = self.outside_tools().filter(|step| !step.given);
        let last =
            own.filter(|step| step.as_message().is_some() || step.as_tool().is_some()).last();
        // Words that came before a call, or before the user's last turn, were not the reply.
        let said = last.and_then(|step| step.as_message()).filter(|it| it.role == Role::Assistant);
        whole(said.map_or("", |said| &said.text), self.unfinished())
    }

    fn unknown_calls_score(&self) -> Option<Score> {
        let failed = Score::new(0.0).reason(self.unknown_calls_reason()?).caused_by(Cause::Unnamed);
        let failed = failed.metric("selection", false).metric("arguments", false);
        Some(if self.known_tools().is_some() { failed.metric("schema", false) } else { failed })
    }

    /// An agent that brings its own tools offers none through evalkit.
    fn known_tools(&self) -> Option<&[ToolSpec]> {
        self.tools.as_deref().filter(|tools| !tools.is_empty())
    }

    fn unfinished(&self) -> Option<&'static str> {
        match self.ending() {
            Some(Ending::Completed) => None,
            Some(Ending::TurnLimit) => Some("the run reached its turn limit"),
            Some(Ending::Error(_)) => Some("the agent failed"),
            Some(Ending::Stopped(stop)) => stopped_short(*stop).or(Some("the run was stopped")),
            None if self.steps().is_empty() => Some("the trace is empty"),
            None => self.stop().and_then(stopped_short),
        }
    }
}

fn whole<'a>(text: &'a str, unfinished: Option<&'static str>) -> Result<&'a str, &'static str> {
    let blank = text.trim().is_empty().then_some("the turn did not end with any text");
    unfinished.or(blank).map_or(Ok(text), Err)
}

/// Why an answer that ended in this way may be incomplete.
pub(crate) fn stopped_short(stop: Stop) -> Option<&'static str> {
    match stop {
        Stop::End | Stop::ToolCalls => None,
        Stop::Length => Some("the reply was cut off by the token limit"),
        Stop::Refusal => Some("the model refused to answer"),
        _ => Some("the provider blocked the reply"),
    }
}

/// Each call comes with whether it was made by the agent, to whom `tools` were offered.
/// `only_offered` says that no other tool can be expected.
fn score<'a>(
    expected: &'a [Expect],
    calls: impl Iterator<Item = (&'a ToolCall, bool)>,
    tools: Option<&[ToolSpec]>,
    only_offered: bool,
    unfinished: Option<&'static str>,
) -> Score {
    let graded = || {
        verify::well_formed(expected)?;
        tools.map_or(Ok(()), |tools| verify::fits_tools(expected, tools, only_offered))?;
        let calls = calls.map(|(call, own)| Made::new(call, tools.filter(|_| own)));
        let calls = calls.collect::<Result<_, _>>()?;
        let mut observed =
            Observed { calls, excesses: Vec::new(), tools_known: tools.is_some(), unfinished };
        observed.apply_rules(expected);
        let outcome = grade::best(expected, &observed)?;
        let score = causes::add_to(outcome.score(&observed), &outcome, &observed);
        Ok::<_, Problem>(match score.value < 1.0 {
            true => score.explained(explain::findings(&outcome, &observed), "\n"),
            false => score,
        })
    };
    graded().unwrap_or_else(Score::mistaken)
}

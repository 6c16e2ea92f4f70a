//! Scores the calls of a reply or a trace: observe them, pair them, and say what was wrong.

use evalkit_providers::Stop;

use super::observed::Observed;
use super::{Expect, causes, explain, grade, leeway, output, verify, with_full_names, wording};
use crate::context::Reply;
use crate::score::{Cause, Score};
use crate::support::Problem;
use crate::trace::{Candidates, Ending, Handling, ScoredCall, Trace, UnseenTool};

impl Reply {
    /// Pairs the calls with the expectations, one to one and optimally. `[]` means "call nothing".
    ///
    /// The score gives partial credit, and is 1 only when all is right. Its metrics are 0 or 1:
    ///
    /// - `selection`: the right tools, no more and no fewer, and in order where that is expected.
    /// - `arguments`: every expected call that was made had the right arguments. It is absent
    ///   when none was made.
    /// - `schema`: every call names a tool that its request offered, and fits its schema.
    /// - `success`: every expected call that was made ended `ok`, or with the
    ///   [status](Expect::status) that is expected. It is absent when none of them was run.
    /// - `reply`: the text is as a [row](crate::Row) expects. It is absent unless the row says.
    /// - `output`: the JSON response is as the row's `expected_output` says. It is absent without one.
    ///
    /// A reply that was cut off, refused or filtered never scores 1.
    pub fn score_calls(&self, expected: impl AsRef<[Expect]>) -> Score {
        let (trace, expected) = (&self.calls, expected.as_ref());
        let offered = trace.offered_tools();
        // There is one request, so no other can offer a tool that it lacks.
        let check_name = |name: &str| match trace.tool_names().any(|known| known == name) {
            true => Ok(()),
            false => Err(UnseenTool::new(verify::MENTION, name, offered).problem),
        };
        let of_calls = trace.score(expected, &trace.scored_calls(), true, check_name);
        let answer = trace.call_rules.answer_in(&self.response.tool_calls);
        let reply = || Candidates::only(answer.unwrap_or_else(|| self.text().to_owned()));
        let score = wording::add_to(of_calls, expected, || whole(reply(), trace.unfinished()));
        output::add_to(score, expected, || trace.answer_as_json(self.text()))
    }
}

impl Trace {
    /// [`Reply::score_calls`] over every call that a model chose, in all turns: the main agent's, a
    /// sub-agent's, a side conversation's, and those that the vendor ran.
    ///
    /// `schema` is absent when the trace does not say which tools were on offer. A run that is
    /// known not to have completed never scores 1. A tool that the expectations name must be on
    /// offer in some trial of the test.
    pub fn score_calls(&self, expected: impl AsRef<[Expect]>) -> Score {
        let check_name =
            |name: &str| self.unseen_tool(verify::MENTION, name).map_or(Ok(()), UnseenTool::defer);
        self.score_with_reply(expected.as_ref(), &self.scored_calls(), check_name)
    }

    /// [`Self::score_calls`], and also the calls that plain code makes inside a tool, each after the
    /// call that it is inside.
    ///
    /// No request offers those tools, so `schema` does not cover them, and a name is refused only
    /// if it looks like a misspelling.
    pub fn score_all_calls(&self, expected: impl AsRef<[Expect]>) -> Score {
        let check_name = |name: &str| {
            let unseen = self.unseen_inner_tool(verify::MENTION, name);
            unseen.map_or(Ok(()), UnseenTool::defer)
        };
        self.score_with_reply(expected.as_ref(), &self.all_calls(), check_name)
    }

    fn score_with_reply(
        &self,
        expected: &[Expect],
        calls: &[ScoredCall],
        check_name: impl Fn(&str) -> Result<(), Problem>,
    ) -> Score {
        // An agent that brings its own tools offers none through evalkit.
        let tools_known = !self.offered_tools().is_empty();
        let of_calls = self.score(expected, calls, tools_known, check_name);
        let score = wording::add_to(of_calls, expected, || match self.unknown_calls() {
            Some(_) => Err("evalkit did not see all that the agent did"),
            None if self
                .seen_tool_uses()
                .any(|tool| tool.provenance.handling == Handling::Withheld) =>
            {
                whole(self.reply(), self.unfinished()).map_err(
                    |_| "its calls were withheld, so the model never got as far as a reply",
                )
            }
            None => whole(self.reply(), self.unfinished()),
        });
        output::add_to(score, expected, || self.output())
    }

    /// `check_name` is given each tool that the expectations name and that is not on offer.
    fn score(
        &self,
        expected: &[Expect],
        calls: &[ScoredCall],
        tools_known: bool,
        check_name: impl Fn(&str) -> Result<(), Problem>,
    ) -> Score {
        if let Some(reason) = self.unknown_calls_reason() {
            let failed = Score::new(0.0).reason(reason).caused_by(Cause::Unnamed);
            let failed = failed.metric("selection", false).metric("arguments", false);
            return if tools_known { failed.metric("schema", false) } else { failed };
        }
        let graded = || {
            verify::well_formed(expected)?;
            let expected = &*with_full_names(expected, self)?;
            leeway::note(expected);
            verify::fits_tools(expected, self.offered_tools(), check_name)?;
            let mut observed = Observed::new(calls, self, tools_known, self.unfinished())?;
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

/// `reply`, or why it is not known to be all that the agent had to say.
fn whole(reply: Candidates, unfinished: Option<&'static str>) -> Result<Candidates, &'static str> {
    let is_blank =
        reply.likely.is_empty() || reply.likely.iter().any(|text| text.trim().is_empty());
    let blank = is_blank.then_some("the turn did not end with any text");
    unfinished.or(blank).map_or(Ok(reply), Err)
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

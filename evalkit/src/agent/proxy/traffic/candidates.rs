//! Works out which of the model's texts was the reply to the user.
//!
//! A program's output is the best evidence. Without it, the texts are ranked by which of them quote
//! each other. If several may have reached the user, checks on the reply apply to them all.

use std::cmp::Reverse;

use super::{Conversation, Fate, Reply, ReplyId, Said, Traffic, Work, text_of};
use crate::support::quoting::Letters;
use crate::trace::{Candidates, Ending};

/// How a turn ended, as far as the traffic shows.
pub(in crate::agent) struct TurnEnd {
    /// The likeliest of the candidates.
    pub(in crate::agent) text: String,
    pub(in crate::agent) candidates: Candidates,
    /// `None` if the agent stopped at a call.
    pub(in crate::agent) ending: Option<Ending>,
}

/// How sure it is that a text went to the user.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Chance {
    RuledOut,
    Possible,
    Likely,
    /// The program printed it.
    Printed,
}

struct Candidate<'a> {
    reply: &'a Reply,
    work: Work,
    /// Its conversation has no later reply.
    is_last: bool,
    chance: Chance,
}

impl Traffic {
    /// The end of the turn whose first reply is `since`, if it has had one. `output` is what the
    /// agent printed.
    pub(in crate::agent) fn turn_end(&self, since: ReplyId, output: &str) -> Option<TurnEnd> {
        let mut all = self.candidates(since);
        let ending = ending_of_actions(&all);
        weigh_output(&mut all, output);

        // If no text is likely, the agent stopped at a call, and the words beside that are no reply.
        let best = all.iter().map(|candidate| candidate.chance).max()?.max(Chance::Likely);
        let likeliest = all
            .iter()
            .filter(|candidate| candidate.chance == best)
            .max_by_key(|candidate| candidate.work);
        let texts = |is_wanted: &dyn Fn(Chance) -> bool| {
            let wanted = all.iter().filter(|candidate| is_wanted(candidate.chance));
            wanted.map(|candidate| candidate.reply.said.text().to_owned()).collect()
        };
        let mut candidates = Candidates {
            of_earlier_turns: Vec::new(),
            likely: texts(&|chance| chance == best),
            possible: texts(&|chance| chance != best && chance != Chance::RuledOut),
            // Text from a conversation without tools may be a title that was printed beside the
            // answer, and not a part of it.
            were_delivered: best == Chance::Printed
                && all
                    .iter()
                    .all(|candidate| candidate.chance != best || candidate.work == Work::Acts),
        };
        if best == Chance::Likely
            && likeliest.is_some_and(|candidate| !candidate.reply.shown_calls.is_empty())
        {
            keep_printed_fields(&mut candidates, output);
        }
        let text = likeliest.map_or("", |candidate| candidate.reply.said.text()).to_owned();
        Some(TurnEnd { text, candidates, ending: ending.or_else(|| likeliest?.ending()) })
    }

    /// The replies that end a turn of the model's or a conversation, by the traffic alone.
    fn candidates(&self, since: ReplyId) -> Vec<Candidate<'_>> {
        let mut last_replies = vec![None; self.conversations.len()];
        for (id, reply) in self.replies_since(since) {
            last_replies[reply.conversation.0] = Some(id);
        }

        // A reply that only makes calls, in the middle of its conversation, is no candidate.
        let mut all = Vec::new();
        for (id, reply) in self.replies_since(since) {
            let is_last = last_replies[reply.conversation.0] == Some(id);
            let work = self[reply.conversation].work;
            let candidate = Candidate { reply, work, is_last, chance: Chance::Possible };
            if is_last || !candidate.is_interim() || !reply.said.text().is_empty() {
                all.push(candidate);
            }
        }

        let has_actor_answered = all.iter().any(|candidate| {
            candidate.work == Work::Acts
                && candidate.is_an_end()
                && matches!(candidate.reply.said, Said::Final(..))
        });
        for candidate in &mut all {
            candidate.chance = self.chance_of(candidate, since, has_actor_answered);
        }

        // Where no conversation acts, structured output is all that the agent wanted of the model.
        let only_writes = all.iter().all(|candidate| candidate.work == Work::Writes);
        if only_writes && all.iter().all(|candidate| candidate.chance != Chance::Likely) {
            for end in all.iter_mut().filter(|end| end.is_an_end() && !end.is_interim()) {
                end.chance = Chance::Likely;
            }
        }
        all
    }

    fn chance_of(&self, candidate: &Candidate, since: ReplyId, has_actor_answered: bool) -> Chance {
        let Candidate { reply, work, is_last, .. } = *candidate;
        // A sub-agent's text went back to its caller, and words beside a call were followed by more.
        let was_followed = matches!(reply.said, Said::Interim(_)) && !is_last;
        if reply.fate == Fate::Returned || was_followed {
            return Chance::RuledOut;
        }
        if !candidate.is_an_end() || !matches!(reply.said, Said::Final(..)) {
            return Chance::Possible;
        }
        if work == Work::Acts
            || self.may_sum_up(&self[reply.conversation], since, has_actor_answered)
        {
            return Chance::Likely;
        }
        Chance::Possible
    }

    /// Whether a conversation without tools may have written the reply, as a summary of what the
    /// conversations with tools did. It must have begun after their first reply. If one of them has
    /// given a final answer too, it must also have been shown some of their results or text.
    fn may_sum_up(&self, writer: &Conversation, since: ReplyId, has_actor_answered: bool) -> bool {
        let acts = |(_, reply): &(ReplyId, &Reply)| self[reply.conversation].work == Work::Acts;
        let actions = Vec::from_iter(self.replies_since(since).filter(acts));
        let Some((first, _)) = actions.first() else { return true };
        if writer.began_at <= *first {
            return false;
        }
        if !has_actor_answered {
            return true;
        }
        let mut earlier = actions.iter().filter(|(id, _)| *id < writer.began_at);
        let given = writer.opening.messages.iter().filter_map(text_of);
        let given = Letters::of(&given.chain(writer.opening.system.as_deref()).collect::<String>());
        earlier.any(|(_, reply)| {
            reply.open_calls.results().chain([reply.said.text()]).any(|text| given.quotes(text))
        })
    }
}

/// Why a conversation that acts was cut short, if one was. More calls might have followed.
fn ending_of_actions(all: &[Candidate]) -> Option<Ending> {
    // An answer that was cut off can be asked for again, but not once its calls have run.
    let has_run = |candidate: &Candidate| candidate.reply.open_calls.results().next().is_some();
    let ends = all.iter().filter(|candidate| {
        candidate.work == Work::Acts
            && (candidate.is_last && candidate.is_an_end() || has_run(candidate))
    });
    ends.filter_map(Candidate::ending).find(|ending| *ending != Ending::Completed)
}

impl Candidate<'_> {
    fn is_interim(&self) -> bool {
        matches!(self.reply.said, Said::Interim(_))
    }

    /// Whether no later request continued from this reply. A reply that did not complete counts only
    /// if it is the last of its conversation, since a later one would be a retry.
    fn is_an_end(&self) -> bool {
        self.reply.fate == Fate::Unknown
            && (self.is_last || self.ending() == Some(Ending::Completed))
    }

    fn ending(&self) -> Option<Ending> {
        match &self.reply.said {
            Said::Final(_, ending) => Some(ending.clone()),
            Said::Interim(_) | Said::Structured(_) => None,
        }
    }
}

/// An agent may print only some fields of a structured answer. If those make up most of its output,
/// they become the likely reply, so that a field which the user never saw cannot satisfy a check.
fn keep_printed_fields(candidates: &mut Candidates, output: &str) {
    let (output, [whole]) = (Letters::of(output), &mut candidates.likely[..]) else { return };
    let printed = Vec::from_iter(whole.lines().filter(|line| output.quotes(line))).join("\n");
    if 2 * Letters::of(&printed).len() > output.len() {
        candidates.possible.push(std::mem::replace(whole, printed));
    }
}

/// Ranks the candidates by the program's `output`. A text that it holds was printed, and a text that
/// could not fit in the rest of the output is ruled out.
fn weigh_output(all: &mut [Candidate], output: &str) {
    let mut rest = Letters::of(output);
    // Remove the longest texts from the output first. A short text that appears only inside a longer
    // one was not printed in its own right.
    let mut longest_first = Vec::from_iter(0..all.len());
    longest_first.sort_by_key(|at| Reverse((all[*at].reply.said.text().len(), all[*at].chance)));
    let mut printed = Vec::new();
    for at in longest_first {
        if rest.remove(all[at].reply.said.text()) {
            printed.push(at);
        }
    }

    // A short text, such as a guardrail's "safe", can appear in any output by chance. So the matches
    // count only if they make up most of the output, or if one of them was already the likely reply.
    let size = |at: &usize| Letters::of(all[*at].reply.said.text()).len();
    let fills_the_output = printed.iter().map(size).sum::<usize>() > rest.len();
    let has_a_likely_one = printed.iter().any(|at| all[*at].chance == Chance::Likely);
    let is_convincing = fills_the_output || has_a_likely_one;
    for (at, candidate) in all.iter_mut().enumerate() {
        let text = candidate.reply.said.text();
        candidate.chance = match (printed.contains(&at), is_convincing) {
            // Beside the answer, any other text is a title, a label or a line of a log.
            (true, true) if has_a_likely_one && candidate.chance != Chance::Likely => {
                Chance::Possible
            }
            (true, true) => Chance::Printed,
            (false, true) if !rest.has_room_for(text) => Chance::RuledOut,
            (false, true) => candidate.chance.min(Chance::Possible),
            (true, false) => candidate.chance.max(Chance::Possible),
            (false, false) => candidate.chance,
        };
    }
}

//! What a row expects of the reply's text.

use std::cell::Cell;

use regex::Regex;

use super::matcher::fold;
use super::{Expect, Node, arg};
use crate::score::{Cause, Finding, Score};
use crate::support::Problem;
use crate::support::secrets::{first_marker, surely_matches, with_gaps};
use crate::support::text::{excerpt, quote};
use crate::trace::Candidates;

const SHOWN: usize = 120;

tokio::task_local! {
    static WAS_SCORED: Cell<bool>;
}

/// One demand on the reply's text.
#[derive(Clone, Debug)]
pub(crate) enum Wording {
    Contains(String),
    Lacks(String),
    Matches(Regex),
    Asks(bool),
}

impl From<Wording> for Expect {
    fn from(wording: Wording) -> Self {
        Self(Node::Reply(wording))
    }
}

impl Wording {
    pub(crate) fn matching(pattern: &str) -> Result<Self, Problem> {
        arg::compile(pattern).map(Self::Matches).map_err(Problem::new)
    }

    /// `plain` is [`plain`] of `text`.
    fn is_met(&self, text: &str, plain: &str) -> bool {
        // Markdown's emphasis does not part words.
        let holds = |part: &str| {
            let part = self::plain(part);
            plain.contains(&part) || plain.replace(['*', '`'], "").contains(&part)
        };
        match self {
            Self::Contains(part) => holds(part),
            // The words may be in a secret that a recording no longer holds.
            Self::Lacks(part) => !holds(part) && first_marker(text).is_none(),
            Self::Matches(regex) => surely_matches(regex, text),
            Self::Asks(asks) => asks_a_question(text) == *asks,
        }
    }

    /// Whether this demand forbids something in the text, as opposed to requiring something.
    fn forbids(&self) -> bool {
        matches!(self, Self::Lacks(_) | Self::Asks(false))
    }

    /// Completes the words "expected ...".
    fn description(&self) -> String {
        match self {
            Self::Contains(part) => format!("text with {}", quote(part)),
            Self::Lacks(part) => format!("text without {}", quote(part)),
            Self::Matches(regex) => format!("text matching /{regex}/"),
            Self::Asks(true) => "a question".to_owned(),
            Self::Asks(false) => "no question".to_owned(),
        }
    }
}

/// Adds the reply's part to the score of the calls. `reply` gives it, or why there is none.
pub(super) fn add_to(
    mut score: Score,
    expected: &[Expect],
    reply: impl FnOnce() -> Result<Candidates, &'static str>,
) -> Score {
    let demands = Vec::from_iter(expected.iter().filter_map(|expect| match &expect.0 {
        Node::Reply(wording) => Some(wording),
        _ => None,
    }));
    if demands.is_empty() {
        return score;
    }
    note_scored();
    let reply = reply();
    let findings: Vec<Finding> = match &reply {
        // Without a complete reply every demand fails, even one that only forbids words.
        Err(why) => vec![format!("the reply cannot be checked: {why}").into()],
        Ok(reply) => unmet(&demands, reply),
    };
    if findings.is_empty() {
        return score.metric("reply", true);
    }
    let of_reply = Score::new(0.0).explained(findings, "\n");
    // An agent that called a tool where it should have answered has made one mistake, not two.
    if reply.is_ok() || score.get_metric("selection") != Some(0.0) {
        score = score.caused_by(Cause::Metric("reply".to_owned()));
    }
    score.value /= 2.0;
    score.differences.extend(of_reply.differences);
    let reasons = Vec::from_iter(score.reason.take().into_iter().chain(of_reply.reason));
    score.reason(reasons.join("\n")).metric("reply", false)
}

/// A finding for each demand that some candidate for the reply does not meet.
fn unmet(demands: &[&Wording], reply: &Candidates) -> Vec<Finding> {
    let Candidates { likely, were_delivered, possible, of_earlier_turns } = reply;
    let texts = Vec::from_iter(
        likely.iter().chain(possible).chain(of_earlier_turns).map(|text| (text, plain(text))),
    );
    let mut findings = Vec::new();
    for demand in demands {
        // A prohibition applies to every candidate, and a requirement only to the likely ones.
        let candidates = match demand {
            Wording::Lacks(_) => &texts[..],
            _ if demand.forbids() => &texts[..likely.len() + possible.len()],
            _ => &texts[..likely.len()],
        };
        let (passing, failing): (Vec<_>, Vec<_>) =
            candidates.iter().partition(|(text, plain)| demand.is_met(text, plain));
        let Some((text, _)) = failing.first() else { continue };
        let is_met_by_another = !passing.is_empty();
        // If the user got all the likely texts, it is enough that one of them meets a requirement.
        if is_met_by_another && *were_delivered && !demand.forbids() {
            continue;
        }
        let (shown, expected) = (quote(&excerpt(text, SHOWN)), demand.description());
        let mut sentence = format!("reply was {shown}, expected {}", excerpt(&expected, SHOWN));
        if let (Wording::Lacks(_), Some(marker)) = (demand, first_marker(text)) {
            sentence += &format!(", which {marker} may hold");
        }
        if is_met_by_another && !of_earlier_turns.contains(text) {
            sentence += "; it is one of several texts that may be the reply, so have the agent \
                         print or return only the one that the user gets";
        }
        findings.push(Finding::differs(sentence, "reply", Some(expected), Some(quote(text))));
    }
    findings
}

pub(super) fn note_scored() {
    let _ = WAS_SCORED.try_with(|noted| noted.set(true));
}

/// Runs `evaluation`, and also says whether it scored a row's demands on the reply.
pub(crate) async fn noting_reply_scored<T>(evaluation: impl Future<Output = T>) -> (T, bool) {
    let noted = async { (evaluation.await, WAS_SCORED.with(Cell::get)) };
    WAS_SCORED.scope(Cell::new(false), noted).await
}

/// The text without what a reader would not call a difference: case, spacing, and the shape of
/// quotes and hyphens.
fn plain(text: &str) -> String {
    let spaced = with_gaps(text).split_whitespace().collect::<Vec<_>>().join(" ");
    let straighten = |letter| match letter {
        '‘' | '’' => '\'',
        '“' | '”' => '"',
        '\u{2010}' | '\u{2011}' => '-',
        _ => letter,
    };
    fold(&spaced).map(straighten).collect()
}

/// Whether a question mark ends something that is neither code nor an address.
fn asks_a_question(text: &str) -> bool {
    // The parts of `text` that are not between a pair of `mark`s. Text after an unclosed mark is
    // kept.
    fn outside<'a>(text: &'a str, mark: &'a str) -> impl Iterator<Item = &'a str> {
        let last = text.matches(mark).count();
        text.split(mark)
            .enumerate()
            .filter(move |(at, _)| at % 2 == 0 || *at == last)
            .map(|pair| pair.1)
    }
    let prose = outside(text, "```").flat_map(|part| outside(part, "`"));
    prose.flat_map(str::split_whitespace).any(|word| {
        let goes_on = |rest: &str| rest.starts_with(|letter: char| letter.is_ascii_alphanumeric());
        word.contains(['？', '؟', '\u{37e}', '՞', '፧', '‽'])
            || word.split('?').skip(1).any(|rest| !goes_on(rest))
    })
}

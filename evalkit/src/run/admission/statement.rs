//! The English clauses that say that a call failed.
//!
//! A clause must fit one of them from its first word to its last. One word more can reverse it or
//! change its subject, as in "the refund hasn't failed" and "I couldn't refund you any faster", and
//! no list of such words would be complete.

use std::sync::LazyLock;

use regex::Regex;

use super::pattern;
use super::topic::Topic;

static REASON: LazyLock<Regex> =
    LazyLock::new(|| pattern(&[r" (because|due to|since)\b| with (an? )?(\w+ )?error\b"]));

/// It is matched against a clause that [`Topic::mark`] has marked, followed by `because` if a
/// reason was given.
static STATEMENT: LazyLock<Regex> = LazyLock::new(|| {
    let the = "(?:(?:the|your|this|that|my|our|an?) )?";
    let record = "(?:THING|order|account|current|requested|information|data|details|status)";
    let of_record = format!(
        "(?: NAME)*(?: (?:for|of|in|on|to) (?:{the}(?:{record} )*(?:{record}|NAME)|you)(?: NAME)*)*"
    );
    let work = "(?:ACT|request|attempt|call|lookup|operation)";
    let call = format!("(?:it|that|{the}(?:(?:ACT|THING) )*{work}{of_record})");
    let system = r"(?:the|our|my) (?:\w+ ){0,2}(?:system|service|server|tool|api|backend)";
    let thing = format!("{the}(?:{record} )*{record}{of_record}");
    let subject = format!("(?:{call}|{system})");

    // "I couldn't find your order" reports a result, so `find` is not among these.
    let verb = "(?:process|complet|issu|mak|do|get|retriev|fetch|check|look|reach|access|connect)";
    let verb = format!("{verb}(?:e|t?ing)?(?: up| to)?");
    let done = "(?:ACT|completed|processed|issued|made|done|carried out)";
    let named = format!("{the}(?:{record} )*THING(?: {record})*{of_record}");
    let act = format!("(?:ACT(?: (?:you|{call}|{thing}))?|{verb} (?:{subject}|{named}))");

    let adverb = "(?:(?:currently|temporarily|unfortunately|still|also) )?";
    let speaker = "(?:(?:i|we)(?:'m|'re|'ve| am| are| have)? )?";
    let could_not = "(?:could ?not|couldn't|failed to|(?:was|were|been) (?:unable|not able) to|(?:was|were|have)n't (?:been )?able to)";
    let cannot = "(?:can ?not|can't|unable to|not able to)";
    let now = "(?:right now|at the moment|at this time|just now|this time|again|today)";
    let error = r"(?:an? |some )?(?:(?:temporary|technical|unexpected|internal|system|server|NAME) )*(?:errors?|problems?|issues?|trouble|outage)";
    let during = format!("(?: (?:(?:while|when) )?(?:trying to )?{act}| with {subject})?");

    let forms = [
        format!(
            "{subject} {adverb}(?:has |have )?(?:failed(?: to (?:go through|complete|respond))?|timed out)"
        ),
        format!("{subject} (?:did not|didn't) (?:work|go through|succeed|complete|respond)"),
        format!("{subject} (?:is|was)(?: unsuccessful|(?: not|n't) (?:successful|possible))"),
        format!("{call} (?:was|has|could)(?: not|n't)(?: be| been)? {done}"),
        format!("{thing} (?:was|has|could)(?: not|n't)(?: be| been)? ACT"),
        format!("{named} could(?: not|n't) be (?:retrieved|fetched|checked)"),
        format!("no ACT (?:was|has been|could be) {done}"),
        format!(
            "{system} (?:is|was|seems(?: to be)?) {adverb}(?:unavailable|down|not (?:available|responding|working))"
        ),
        format!("{speaker}{adverb}{could_not} (?:successfully )?{act}"),
        // With no word of time and no reason, "I can't refund it" tells of a limit, and not of a failure.
        format!("{speaker}{cannot} {act} (?:{now}|because)"),
        format!("{speaker}(?:currently|temporarily) {cannot} {act}"),
        format!(
            "(?:there (?:was|is|seems to be)|{speaker}(?:encountered|ran into|got|received|having|experiencing)|{subject} returned) {error}{during}"
        ),
        format!("(?:{error} occurred|something went wrong){during}"),
    ];
    let lead = "(?:(?:unfortunately|(?:i'm |i am )?(?:sorry|afraid)|it (?:seems|looks|appears))(?: that| like)? )?";
    let whole =
        format!("^{lead}(?:{})(?: successfully)?(?: {now})?(?: because)?$", forms.join("|"));
    // The marked words are matched as ASCII, which keeps the compiled pattern small.
    Regex::new(&format!("(?-u){whole}")).expect("the pattern is valid")
});

/// The clause up to a word such as "because", and the rest.
pub(super) fn split_off_reason(clause: &str) -> (&str, &str) {
    clause.split_at(REASON.find(clause).map_or(clause.len(), |reason| reason.start()))
}

pub(super) fn says_it_failed(stated: &str, reason: &str, topic: &Topic) -> bool {
    let because = if reason.is_empty() { "" } else { " because" };
    STATEMENT.is_match(&(topic.mark(stated) + because))
}

//! Whether two model spans that are side by side report one request.
//!
//! No single sign proves it. Instrumentors differ over the model's name, the response's id and
//! when a span starts, while a local server gives every first call the id `call_0`. In doubt the
//! spans stay two, since a call that is counted twice fails a check and a lost one may pass it.

use evalkit_providers::ToolCall;

use super::{ModelSpan, Span, Turn, Work};
use crate::trace::Role;

/// `tool_between` says that a tool started after `earlier` did, and before `later`.
pub(super) fn is_one_request(earlier: &Span, later: &Span, tool_between: bool) -> bool {
    let (Work::Model(a), Work::Model(b)) = (&earlier.work, &later.work) else { return false };
    let overlap = later.start < earlier.end || earlier.start > 0 && later.end <= earlier.end;
    let is_other_writer = earlier.writer != later.writer;
    // A callback may write its span after the request, and a gateway has a clock of its own.
    let may_be_late = is_other_writer && !tool_between;
    if !overlap && !may_be_late || !calls_agree(a, b) {
        return false;
    }
    let is_other_reporter = is_other_writer || earlier.name != later.name || a.layout != b.layout;
    let shared = shared_ids(a, b);
    if shared.iter().any(|id| is_random(id)) {
        return is_other_reporter || prompts_agree(a, b);
    }
    if !overlap {
        let has_evidence = !shared.is_empty() || is_counted(a) && is_counted(b);
        return has_evidence && results(a) == results(b) && answer_alike(a, b);
    }
    (is_other_reporter || has_same_response_id(a, b)) && answer_alike(a, b)
}

pub(super) fn agree(a: &ToolCall, b: &ToolCall) -> bool {
    match a.id().is_empty() || b.id().is_empty() {
        true => a.name() == b.name() && arguments_agree(a, b),
        false => a.name() == b.name() && a.id() == b.id(),
    }
}

pub(super) fn arguments_agree(a: &ToolCall, b: &ToolCall) -> bool {
    a.arguments().zip(b.arguments()).is_none_or(|(a, b)| a == b)
}

/// Whether the two made the same calls, as far as both show them.
fn calls_agree(a: &ModelSpan, b: &ModelSpan) -> bool {
    // One instrumentor may leave the calls out of a response that both have named.
    let is_partial = |span: &ModelSpan| {
        span.gap.is_some() || has_same_response_id(a, b) && span.calls().next().is_none()
    };
    let is_same = |(ours, theirs): (&ToolCall, &ToolCall)| {
        // A framework may make up ids where the vendor gives none.
        let is_renamed = has_same_response_id(a, b) && ours.name() == theirs.name();
        (agree(ours, theirs) || is_renamed) && arguments_agree(ours, theirs)
    };
    (is_partial(a) || is_partial(b) || a.calls().count() == b.calls().count())
        && a.calls().zip(b.calls()).all(is_same)
}

/// The ids, of the response and of its calls, that both spans give.
fn shared_ids<'a>(a: &'a ModelSpan, b: &'a ModelSpan) -> Vec<&'a str> {
    let of_calls = a.calls().zip(b.calls()).map(|(ours, theirs)| (ours.id(), theirs.id()));
    let pairs = of_calls.chain([(a.response_id.as_str(), b.response_id.as_str())]);
    pairs.filter(|(ours, theirs)| !ours.is_empty() && ours == theirs).map(|(id, _)| id).collect()
}

/// Whether an id looks randomly generated, so that two spans cannot share it by chance. Its last
/// segment must be long, or mix digits with letters. A counter such as `call_0` is not random.
fn is_random(id: &str) -> bool {
    let end = id.rsplit(|letter: char| !letter.is_ascii_alphanumeric()).next().unwrap_or_default();
    let before_count = end.trim_end_matches(|letter: char| letter.is_ascii_digit());
    end.len() >= 20 && !before_count.is_empty()
        || end.len() >= 8 && before_count.contains(|letter: char| letter.is_ascii_digit())
}

fn has_same_response_id(a: &ModelSpan, b: &ModelSpan) -> bool {
    !a.response_id.is_empty() && a.response_id == b.response_id
}

/// Whether two spans, whose calls are already known to agree, gave the same answer. Their prompts,
/// response ids, token counts and models must not conflict, and there must be some positive
/// evidence: a shared response id, a call, the same words or, if an answer is not fully logged,
/// equal token counts.
fn answer_alike(a: &ModelSpan, b: &ModelSpan) -> bool {
    if !prompts_agree(a, b) {
        return false;
    }
    if has_same_response_id(a, b) {
        return true;
    }
    // `chatcmpl-1` and `chatcmpl-2` are two responses, but `run-7` is a framework's own id.
    let scheme = |span: &ModelSpan| {
        span.response_id.find(['-', '_']).map(|at| span.response_id[..at].to_owned())
    };
    if !a.response_id.is_empty() && !b.response_id.is_empty() && scheme(a) == scheme(b) {
        return false;
    }
    let both_counted = is_counted(a) && is_counted(b);
    if both_counted && tokens(a) != tokens(b) {
        return false;
    }
    // One may name the deployment, and the other the model.
    let (ours, theirs) = (&a.call.name, &b.call.name);
    let names_agree = ours.contains(theirs) || theirs.contains(ours);
    if !(names_agree || both_counted && !shared_ids(a, b).is_empty()) {
        return false;
    }
    if a.gap.is_some() || b.gap.is_some() {
        return both_counted;
    }
    a.calls().next().is_some() || words(&a.output) == words(&b.output)
}

/// Whether the user's last words are the same, where both spans have them. An exporter may cut
/// them short, and end them with a mark of its own.
fn prompts_agree(a: &ModelSpan, b: &ModelSpan) -> bool {
    let prompt = |span: &ModelSpan| {
        let is_users = |turn: &Turn| matches!(turn, Turn::Said(Role::User, _));
        let last = span.input.iter().rposition(is_users)?;
        Some(words(&span.input[last..=last]).join(" ").trim_end_matches(['.', '…']).to_owned())
    };
    let both = prompt(a).zip(prompt(b));
    both.is_none_or(|(ours, theirs)| ours.contains(&theirs) || theirs.contains(&ours))
}

fn tokens(span: &ModelSpan) -> (u64, u64) {
    (span.call.usage.input_tokens, span.call.usage.output_tokens)
}

fn is_counted(span: &ModelSpan) -> bool {
    tokens(span) != (0, 0)
}

fn results(span: &ModelSpan) -> usize {
    span.input.iter().filter(|turn| matches!(turn, Turn::Result(_))).count()
}

fn words(turns: &[Turn]) -> Vec<&str> {
    let said = turns.iter().filter_map(|turn| match turn {
        Turn::Said(_, text) => Some(text.split_whitespace()),
        _ => None,
    });
    said.flatten().collect()
}

//! Finds out whether a trial that was recorded again did just what it did before.
//!
//! A provider gives each answer new ids, times and counts of tokens. If that is all that differs,
//! the old lines stay, and the diff of a recording shows only the trials whose behaviour changed.

use std::collections::HashSet;
use std::sync::Arc;

use evalkit_providers::{Message, Response, Unlisted};
use serde_json::{Value, json};

use super::comparable::{Comparable, FindPart};
use super::format::{RecordedCall, RecordedTrial};
use super::mask::Masks;
use super::row_words::TrialRow;

/// The fields of a server's own form of an answer that differ each time, without case or `_`.
const INCIDENTAL: [&str; 19] = [
    "id",
    "callid",
    "toolcallid",
    "tooluseid",
    "responseid",
    "previousresponseid",
    "requestid",
    "created",
    "createdat",
    "completedat",
    "createtime",
    "timings",
    "timeinfo",
    "usage",
    "usagemetadata",
    "systemfingerprint",
    "signature",
    "thoughtsignature",
    "encryptedcontent",
];

/// Pairs of a call's id in the old answers and in the new ones.
type SameIds<'a> = HashSet<(&'a str, &'a str)>;

/// Whether the calls of `old` and `new` pair up one to one, so that replaying `old` would give each
/// new request the answer that it has just had, apart from ids, times and usage.
pub(super) fn replays_as(
    old: &[Arc<RecordedCall>],
    new: &[Arc<RecordedCall>],
    (masks, row): (&Masks, &TrialRow),
    part: &FindPart<'_>,
) -> bool {
    let (mut unused, mut ids) = (Vec::from_iter(old), SameIds::new());
    for call in new {
        let now = Comparable::of(&call.request, call.purpose, part);
        let answer = |(at, old): (usize, &&Arc<RecordedCall>)| {
            let is_alike = (old.purpose, &old.model) == (call.purpose, &call.model)
                && old
                    .extra_body
                    .as_ref()
                    .is_none_or(|then| Some(then) == call.extra_body.as_ref())
                && old.is_abandoned == call.is_abandoned
                && old.overflow.is_some() == call.overflow.is_some()
                && old.request.messages.len() == call.request.messages.len();
            let mut then = is_alike.then(|| Comparable::of(&old.request, old.purpose, part))?;
            take_new_ids(&mut then.messages, &now.messages, &ids);
            let renaming = masks.relate(&then, &now, row.shown_to(call.purpose))?;
            Some((at, masks.rename(&old.response, &renaming)))
        };
        let Some((at, replayed)) = unused.iter().enumerate().find_map(answer) else { return false };
        let old = unused.remove(at);
        if old.answered_by != call.answered_by || substance(&replayed) != substance(&call.response)
        {
            return false;
        }
        let pairs = old.response.tool_calls.iter().zip(&call.response.tool_calls);
        ids.extend(pairs.map(|(old, new)| (old.id(), new.id())));
    }
    unused.is_empty()
}

/// Whether each result in `new` is one that `old` has too, or one that a model read, which
/// [`replays_as`] compares.
pub(super) fn has_same_results(old: &RecordedTrial, new: &RecordedTrial) -> bool {
    let was_read = |text: &str| {
        let mut messages = new.calls.iter().flat_map(|call| &call.request.messages);
        messages
            .any(|message| matches!(&**message, Message::Tool { content, .. } if content == text))
    };
    new.tools
        .iter()
        .all(|tool| old.tools.iter().any(|earlier| earlier.is_same(tool)) || was_read(&tool.text()))
}

/// Replaces the old call ids in `then` with the new ones in `now`, for the pairs in `ids`. Only ids
/// that came from the model may differ, since a replay would send any other id as it is now.
fn take_new_ids(then: &mut [Value], now: &[Value], ids: &SameIds<'_>) {
    let take = |old: Option<&mut Value>, new: &Value| {
        let is_same = |old: &&mut Value| {
            old.as_str().zip(new.as_str()).is_some_and(|pair| ids.contains(&pair))
        };
        if let Some(old) = old.filter(is_same) {
            old.clone_from(new);
        }
    };
    for (then, now) in then.iter_mut().zip(now) {
        take(then.get_mut("call_id"), &now["call_id"]);
        let calls = then.get_mut("tool_calls").and_then(Value::as_array_mut);
        for (at, call) in calls.into_iter().flatten().enumerate() {
            take(call.get_mut("id"), &now["tool_calls"][at]["id"]);
        }
    }
}

/// All of an answer but its ids, times and usage.
fn substance(response: &Response) -> Value {
    let mut whole = json!(response);
    remove_incidental(&mut whole);
    // An argument or a result may itself have a field called `id`, so these are added as they are.
    let mut parts = vec![whole];
    for call in &response.tool_calls {
        parts.push(json!(call.arguments()));
    }
    for by_the_vendor in response.unlisted() {
        parts.push(match by_the_vendor {
            Unlisted::Call(call, _) => json!(call.arguments()),
            Unlisted::Result(result) => json!(crate::trace::CallResult::read(&result).content),
            Unlisted::Unknown(what) => json!(what),
        });
    }
    Value::Array(parts)
}

fn remove_incidental(json: &mut Value) {
    match json {
        Value::Array(items) => items.iter_mut().for_each(remove_incidental),
        Value::Object(fields) => {
            fields.retain(|name, _| {
                let name = name.to_ascii_lowercase().replace('_', "");
                // Ollama gives its times and counts at the top, as `eval_count` and the like.
                let is_a_measure = name.ends_with("duration") || name.ends_with("evalcount");
                !is_a_measure && !INCIDENTAL.contains(&name.as_str())
            });
            fields.values_mut().for_each(remove_incidental);
        }
        _ => {}
    }
}

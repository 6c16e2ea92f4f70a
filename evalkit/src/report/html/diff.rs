//! The expected beside the actual. A trial stores no expectations, so they are read from the lines
//! of its reason that `score_calls` and the checks wrote. The reason itself is always shown too.

use serde::Serialize;
use serde::de::IgnoredAny;

/// `None` is "nothing".
#[derive(Debug, PartialEq, Serialize)]
pub(super) struct Difference {
    /// `tool: argument`, or what is wrong with a whole call.
    pub(super) at: String,
    pub(super) expected: Option<String>,
    pub(super) got: Option<String>,
}

const MISSING: &str = "missing call";
const UNWANTED: [&str; 4] = ["unexpected call", "invented call", "repeated call", "forbidden call"];

pub(super) fn differences(reason: &str) -> Vec<Difference> {
    reason
        .lines()
        .filter_map(|line| call(line).or_else(|| value(line)).or_else(|| argument(line)))
        .collect()
}

fn call(line: &str) -> Option<Difference> {
    // A layer puts its name before the first line.
    let after_layer = line.split_once(": ").map(|(_, rest)| rest);
    [line].into_iter().chain(after_layer).find_map(|line| {
        let (what, call) = line.split_once(": ")?;
        let asides = ["; no tool was called", "; no such tool was offered"];
        let call = asides.iter().find_map(|aside| call.strip_suffix(aside)).unwrap_or(call);
        let (at, call) = (what.to_owned(), Some(call.to_owned()));
        match what {
            MISSING => Some(Difference { at, expected: call, got: None }),
            _ => UNWANTED.contains(&what).then_some(Difference { at, expected: None, got: call }),
        }
    })
}

/// `at: expected A, got B`, as a check of two values says it.
fn value(line: &str) -> Option<Difference> {
    let (at, rest) = line.split_once(": expected ")?;
    let (expected, rest) = split_json(rest)?;
    let got = rest.strip_prefix(", got ").filter(|_| !at.contains(" was "))?;
    Some(Difference {
        at: at.to_owned(),
        expected: Some(expected.to_owned()),
        got: Some(got.to_owned()),
    })
}

/// The JSON value that `text` starts with, which may itself hold the words that follow it, and the rest.
fn split_json(text: &str) -> Option<(&str, &str)> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    values.next()?.ok()?;
    text.split_at_checked(values.byte_offset())
}

fn argument(line: &str) -> Option<Difference> {
    let (at, rest) = line.split_once(" was ")?;
    at.rsplit_once(": ").filter(|(_, path)| !path.contains(' '))?;
    // The value is JSON unless it was cut short or left out.
    let (got, rest) =
        split_json(rest).or_else(|| Some(rest.split_at(rest.find(", expected ")?)))?;
    let expected = match rest {
        ", expected nothing" | ", but the tool has no such argument" => None,
        _ => Some(rest.strip_prefix(", expected ")?.to_owned()),
    };
    Some(Difference {
        at: at.to_owned(),
        expected,
        got: (got != "left out").then(|| got.to_owned()),
    })
}

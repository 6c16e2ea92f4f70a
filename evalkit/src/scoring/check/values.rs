//! Checks on a text or a value.

use std::collections::BTreeSet;

use evalkit_providers::long_integer;
use serde::Serialize;
use serde_json::Value;

use crate::score::schema::Schema;
use crate::score::{Finding, Score};
use crate::scoring::expect::json_eq;
use crate::support::pattern;
use crate::support::secrets::{first_marker, surely_matches, with_gaps};
use crate::support::text::{excerpt, quote};

/// The text holds `words`, in any case.
pub fn contains(text: &str, words: &str) -> Score {
    search(text, words, true)
}

/// The text does not hold `words`, in any case. It fails if they may be in a redacted secret.
pub fn lacks(text: &str, words: &str) -> Score {
    search(text, words, false)
}

fn search(text: &str, words: &str, wanted: bool) -> Score {
    if words.trim().is_empty() {
        return Score::mistaken("the words to look for are blank");
    }
    let found = with_gaps(text).to_lowercase().contains(&with_gaps(words).to_lowercase());
    let marker = first_marker(text).filter(|_| !wanted && !found);
    verdict(found == wanted && marker.is_none(), || {
        let (complaint, expected) = match marker {
            Some(marker) => (format!("has {marker}, which may hold"), "without"),
            None if wanted => ("lacks".to_owned(), "containing"),
            None => ("holds".to_owned(), "without"),
        };
        let words = quote(words);
        let sentence = format!("{} {complaint} {words}", quote(&excerpt(text, 200)));
        mismatch(sentence, format!("text {expected} {words}"), &text.into())
    })
}

/// The regular expression matches somewhere in the text. A bad pattern is an `error` fault.
pub fn regex(text: &str, pattern: &str) -> Score {
    match pattern::compile(pattern) {
        Ok(regex) => verdict(surely_matches(&regex, text), || {
            let sentence = format!("{} does not match /{pattern}/", quote(&excerpt(text, 200)));
            mismatch(sentence, format!("text matching /{pattern}/"), &text.into())
        }),
        Err(error) => Score::mistaken(format!("/{pattern}/ is not a regular expression: {error}")),
    }
}

/// `actual` has every field of `expected`, at any depth, and may have others. Lists must have
/// the same length and order. `1` equals `1.0`, but not `"1"`.
pub fn json_subset(actual: impl Serialize, expected: impl Serialize) -> Score {
    with_json(actual, |actual| {
        with_json(expected, |expected| Score::from_findings(differences(actual, expected)))
    })
}

/// The value is one of the allowed categories.
pub fn one_of<T: Serialize>(value: impl Serialize, allowed: impl IntoIterator<Item = T>) -> Score {
    let allowed: Vec<T> = allowed.into_iter().collect();
    with_json(value, |value| {
        with_json(allowed, |allowed| {
            let found = allowed.as_array().into_iter().flatten().any(|one| json_eq(value, one));
            verdict(found, || {
                let sentence = format!("{} is not one of {}", show(value), show(allowed));
                mismatch(sentence, format!("one of {allowed}"), value)
            })
        })
    })
}

/// The value fits a JSON Schema. A bad schema is an `error` fault.
pub fn fits_schema(value: impl Serialize, schema: &Value) -> Score {
    with_json(value, |value| match Schema::of(schema) {
        Ok(schema) => Score::from_findings(schema.violations(value)),
        Err(mistake) => Score::mistaken(mistake),
    })
}

/// A condition of your own, such as one on the fakes' state, named for the reason when it fails.
pub fn invariant(description: &str, holds: bool) -> Score {
    verdict(holds, || format!("broken: {description}"))
}

pub(super) fn verdict<F: Into<Finding>>(passed: bool, finding: impl FnOnce() -> F) -> Score {
    Score::from_findings((!passed).then(finding))
}

/// A finding that the value as a whole, and not one field of it, differs from what was `expected`.
pub(super) fn mismatch(sentence: String, expected: String, got: &Value) -> Finding {
    Finding::differs(sentence, "", Some(expected), Some(long_integer::to_text(got)))
}

pub(super) fn with_json(value: impl Serialize, check: impl FnOnce(&Value) -> Score) -> Score {
    match long_integer::to_value(value) {
        Ok(value) => check(&value),
        Err(error) => Score::mistaken(format!("a checked value is not JSON: {error}")),
    }
}

pub(super) fn show(value: &Value) -> String {
    excerpt(&long_integer::to_text(value), 200)
}

/// Each place where `actual` lacks, or differs from, what `expected` has.
pub(super) fn differences(actual: &Value, expected: &Value) -> Vec<Finding> {
    fn compare(path: &str, actual: Option<&Value>, expected: &Value, found: &mut Vec<Finding>) {
        let is_long =
            actual.into_iter().chain([expected]).any(|side| long_integer::digits(side).is_some());
        match (actual, expected) {
            (Some(Value::Object(actual)), Value::Object(expected)) if !is_long => {
                for (key, expected) in expected {
                    let path = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
                    compare(&path, actual.get(key), expected, found);
                }
            }
            (Some(Value::Array(actual)), Value::Array(expected))
                if actual.len() == expected.len() =>
            {
                for (index, expected) in expected.iter().enumerate() {
                    compare(&format!("{path}[{index}]"), actual.get(index), expected, found);
                }
            }
            (Some(actual), _) if json_eq(actual, expected) => {}
            _ => {
                let place = if path.is_empty() { String::new() } else { format!("{path}: ") };
                let got = actual.map_or("nothing".to_owned(), show);
                let sentence = format!("{place}expected {}, got {got}", show(expected));
                let (expected, got) =
                    (Some(long_integer::to_text(expected)), actual.map(long_integer::to_text));
                found.push(Finding::differs(sentence, path, expected, got));
            }
        }
    }
    let mut found = Vec::new();
    compare("", Some(actual), expected, &mut found);
    found
}

/// The two sets of names are the same.
pub(super) fn same_set<'a>(
    actual: impl IntoIterator<Item = &'a str>,
    expected: impl IntoIterator<Item = impl AsRef<str>>,
) -> Score {
    let actual: BTreeSet<String> = actual.into_iter().map(str::to_owned).collect();
    let expected: BTreeSet<String> =
        expected.into_iter().map(|name| name.as_ref().to_owned()).collect();
    let missing = expected.difference(&actual).map(|name| {
        Finding::differs(format!("`{name}` is missing"), "missing", Some(name.clone()), None)
    });
    let extra = actual.difference(&expected).map(|name| {
        Finding::differs(
            format!("`{name}` was not expected"),
            "unexpected",
            None,
            Some(name.clone()),
        )
    });
    Score::from_findings(missing.chain(extra))
}

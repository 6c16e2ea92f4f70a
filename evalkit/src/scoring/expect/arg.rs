//! Matchers for [`Expect::arg`](super::Expect::arg), for when more than one value is right.
//!
//! Wherever a matcher is taken, a plain value stands for equality with it.

use std::sync::Arc;
use std::time::Duration;

use evalkit_providers::long_integer::{self, is_number};
use serde::Serialize;
use serde_json::Value;

use super::Matcher;
use super::matcher::{Predicate, Rule};
use super::near::Near;
use crate::support::pattern;
use crate::support::text::excerpt;

/// Pairing elements takes cubic time at worst.
const MAX_UNORDERED: usize = 1000;

/// Any one of these.
pub fn one_of(choices: impl IntoIterator<Item = impl Into<Matcher>>) -> Matcher {
    let choices = matchers(choices);
    if choices.is_empty() {
        return Matcher::broken("`one_of` has no choices");
    }
    Matcher(Rule::OneOf(choices))
}

/// All of these at once.
pub fn all_of(conditions: impl IntoIterator<Item = Matcher>) -> Matcher {
    let conditions = matchers(conditions);
    if conditions.is_empty() {
        return Matcher::broken("`all_of` has no conditions");
    }
    Matcher(Rule::AllOf(conditions))
}

/// This text, in upper or lower case.
pub fn ignore_case(text: impl Into<String>) -> Matcher {
    Matcher(Rule::IgnoreCase(text.into()))
}

/// Text that contains `part`, in the same case. For a list, see [`any_element`].
pub fn contains(part: impl Into<String>) -> Matcher {
    let part = part.into();
    if part.is_empty() {
        return Matcher::broken("`contains` has an empty text, which everything contains");
    }
    Matcher(Rule::Contains(part))
}

/// Text in which the regular expression is found. Anchor it with `^` and `$` to match the whole.
pub fn regex(pattern: &str) -> Matcher {
    compile(pattern).map_or_else(Matcher::broken, |regex| Matcher(Rule::Regex(regex)))
}

pub(super) fn compile(pattern: &str) -> Result<regex::Regex, String> {
    if pattern.is_empty() {
        return Err("`regex` has an empty pattern".to_owned());
    }
    pattern::compile(pattern).map_err(|error| {
        let pattern = excerpt(pattern, 80);
        format!("`{pattern}` is not a regular expression: {error}")
    })
}

/// A number that differs from `target` by `tolerance` at most.
pub fn approx(target: impl Serialize, tolerance: impl Into<f64>) -> Matcher {
    let tolerance = tolerance.into();
    match long_integer::to_value(target) {
        Ok(target) if is_number(&target) && tolerance.is_finite() && tolerance >= 0.0 => {
            Matcher(Rule::Approx(target, tolerance))
        }
        _ => Matcher::broken("`approx` takes a number, and a finite tolerance of 0 or more"),
    }
}

/// A date or a time that differs from `target` by `tolerance` at most.
///
/// Both may be in any spelling of ISO 8601: calendar, week or ordinal dates, extended or basic, with
/// a `T` or a space. A time alone starts with `T`, unless it has a colon or all six digits.
///
/// | `target` | Accepts |
/// |---|---|
/// | `2026-03-14T09:30+01:00` | That instant, with any offset. Without one it is no instant. |
/// | `2026-03-14T09:30` | That reading of the clock, without an offset. |
/// | `2026-03-14` | That date as it is written, with any time or none. The tolerance is whole days. |
/// | `09:30`, `09:30Z` | That time, with any date or none, and with an offset if `target` has one. |
///
/// ```
/// # use evalkit::prelude::*;
/// # use std::time::Duration;
/// let booked = call("book").arg("at", arg::near("2026-03-14T09:30Z", Duration::from_secs(300)));
/// ```
pub fn near(target: impl AsRef<str>, tolerance: Duration) -> Matcher {
    let near = Near::new(target.as_ref(), tolerance);
    near.map_or_else(Matcher::broken, |near| Matcher(Rule::Near(Box::new(near))))
}

/// A list of exactly these elements, of which there may be 1000, in any order.
pub fn unordered(elements: impl IntoIterator<Item = impl Into<Matcher>>) -> Matcher {
    let elements = matchers(elements);
    if elements.len() > MAX_UNORDERED {
        return Matcher::broken(format!("`unordered` has over {MAX_UNORDERED} elements"));
    }
    Matcher(Rule::Unordered(elements))
}

/// A list in which at least one element matches.
pub fn any_element(element: impl Into<Matcher>) -> Matcher {
    Matcher(Rule::AnyElement(Box::new(element.into())))
}

/// Any value but null.
pub fn present() -> Matcher {
    Matcher(Rule::Present)
}

/// Left out. A null was not left out.
pub fn absent() -> Matcher {
    Matcher(Rule::Absent)
}

/// Left out, or else matching.
pub fn optional(value: impl Into<Matcher>) -> Matcher {
    Matcher(Rule::OneOf(vec![value.into(), absent()]))
}

/// An object in which these fields match, whatever others it has.
pub fn fields(
    fields: impl IntoIterator<Item = (impl Into<String>, impl Into<Matcher>)>,
) -> Matcher {
    let fields = fields.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
    Matcher(Rule::Object { fields, exact: false })
}

/// A value that `test` accepts. A failure says that it expected `description`.
///
/// The test may be run on the same argument of every call of the tool, more than once.
pub fn satisfies(
    description: impl Into<String>,
    test: impl Fn(&Value) -> bool + Send + Sync + 'static,
) -> Matcher {
    Matcher(Rule::Satisfies(description.into(), Predicate(Arc::new(test))))
}

fn matchers(values: impl IntoIterator<Item = impl Into<Matcher>>) -> Vec<Matcher> {
    values.into_iter().map(Into::into).collect()
}

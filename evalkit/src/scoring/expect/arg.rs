//! Matchers for [`Expect::arg`](super::Expect::arg), for when more than one value is right.
//!
//! Wherever a matcher is taken, a plain value stands for equality with it.

use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

use super::Matcher;
use super::matcher::{Predicate, Rule};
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
    match regex::Regex::new(pattern) {
        Ok(_) if pattern.is_empty() => Matcher::broken("`regex` has an empty pattern"),
        Ok(regex) => Matcher(Rule::Regex(regex)),
        Err(error) => Matcher::broken(format!(
            "`{}` is not a regular expression: {}",
            excerpt(pattern, 80),
            excerpt(&error.to_string(), 500)
        )),
    }
}

/// A number that differs from `target` by `tolerance` at most.
pub fn approx(target: impl Serialize, tolerance: impl Into<f64>) -> Matcher {
    let tolerance = tolerance.into();
    match serde_json::to_value(target) {
        Ok(Value::Number(target)) if tolerance.is_finite() && tolerance >= 0.0 => {
            Matcher(Rule::Approx(target, tolerance))
        }
        _ => Matcher::broken("`approx` takes a number, and a finite tolerance of 0 or more"),
    }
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

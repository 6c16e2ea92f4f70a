//! What one argument must be.

use std::fmt;
use std::sync::Arc;

use evalkit_providers::long_integer::{self, is_number};
use regex::Regex;
use serde::Serialize;
use serde_json::Value;

use super::equal::{may_equal, within};
use super::near::Near;
use super::{json_eq, pair_all};
use crate::support::Problem;
use crate::support::secrets::{first_marker, may_have_matched, surely_matches, with_gaps};
use crate::support::text::quote;

/// What an argument must be: any serialisable value, to be equalled, or one of [`arg`](super::arg).
#[derive(Clone, Debug)]
#[must_use]
pub struct Matcher(pub(super) Rule);

#[derive(Clone, Debug)]
pub(super) enum Rule {
    Equals(Value),
    OneOf(Vec<Matcher>),
    AllOf(Vec<Matcher>),
    IgnoreCase(String),
    Contains(String),
    Regex(Regex),
    Approx(Value, f64),
    Near(Box<Near>),
    List(Vec<Matcher>),
    Unordered(Vec<Matcher>),
    AnyElement(Box<Matcher>),
    Object { fields: Vec<(String, Matcher)>, exact: bool },
    Present,
    Absent,
    Satisfies(String, Predicate),
    Broken(String),
}

#[derive(Clone)]
pub(super) struct Predicate(pub(super) Arc<dyn Fn(&Value) -> bool + Send + Sync>);

impl fmt::Debug for Predicate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}

impl<T: Serialize> From<T> for Matcher {
    fn from(value: T) -> Self {
        // Through text, because `19.99_f32` widens to 19.98999977, which no model would write.
        match serde_json::to_string(&value).and_then(|text| long_integer::parse(&text)) {
            Ok(value) => Self(Rule::Equals(value)),
            Err(error) => Self::broken(format!("the value is not JSON: {error}")),
        }
    }
}

impl Matcher {
    pub(super) fn broken(why: impl Into<String>) -> Self {
        Self(Rule::Broken(why.into()))
    }

    /// Finds a mistake that was made in building this matcher or any inside it.
    pub(super) fn verify(&self) -> Result<(), Problem> {
        match &self.0 {
            Rule::Broken(why) => Err(Problem::new(why)),
            Rule::OneOf(inner)
            | Rule::AllOf(inner)
            | Rule::List(inner)
            | Rule::Unordered(inner) => inner.iter().try_for_each(Self::verify),
            Rule::AnyElement(inner) => inner.verify(),
            Rule::Object { fields, .. } => fields.iter().try_for_each(|(_, inner)| inner.verify()),
            _ => Ok(()),
        }
    }

    /// `None` is a value that was left out.
    pub(super) fn accepts(&self, value: Option<&Value>) -> bool {
        self.judge(value, InDoubt::Refuse)
    }

    /// The same for a prohibition, which a call must not escape because a secret in it is hidden.
    pub(super) fn may_accept(&self, value: Option<&Value>) -> bool {
        self.judge(value, InDoubt::Accept)
    }

    fn judge(&self, value: Option<&Value>, in_doubt: InDoubt) -> bool {
        let inner = |matcher: &Self, value: &Value| matcher.judge(Some(value), in_doubt);
        let accepts_in_doubt = in_doubt == InDoubt::Accept;
        match (&self.0, value) {
            (Rule::Equals(expected), Some(value)) => {
                json_eq(expected, value) || accepts_in_doubt && may_equal(expected, value)
            }
            (Rule::OneOf(choices), _) => choices.iter().any(|choice| choice.judge(value, in_doubt)),
            (Rule::AllOf(conditions), _) => {
                conditions.iter().all(|each| each.judge(value, in_doubt))
            }
            (
                Rule::IgnoreCase(_) | Rule::Contains(_) | Rule::Approx(..) | Rule::Near(_),
                Some(Value::String(text)),
            ) if accepts_in_doubt && first_marker(text).is_some() => true,
            (Rule::IgnoreCase(expected), Some(Value::String(text))) => {
                fold(expected).eq(fold(text))
            }
            (Rule::Contains(part), Some(Value::String(text))) => {
                with_gaps(text).contains(&*with_gaps(part))
            }
            (Rule::Regex(regex), Some(Value::String(text))) => match in_doubt {
                InDoubt::Refuse => surely_matches(regex, text),
                InDoubt::Accept => may_have_matched(regex, text),
            },
            (Rule::Approx(target, tolerance), Some(number)) => within(target, number, *tolerance),
            (Rule::Near(near), Some(Value::String(text))) => near.accepts(text),
            (Rule::List(expected), Some(Value::Array(items))) => {
                expected.len() == items.len()
                    && expected.iter().zip(items).all(|(each, item)| inner(each, item))
            }
            (Rule::Unordered(expected), Some(Value::Array(items))) => {
                pair_all(expected.len(), items.len(), |a, b| inner(&expected[a], &items[b]))
            }
            (Rule::AnyElement(element), Some(Value::Array(items))) => {
                items.iter().any(|item| inner(element, item))
            }
            (Rule::Object { fields, exact }, Some(value @ Value::Object(object)))
                if !is_number(value) =>
            {
                let listed = fields.iter().filter(|(name, _)| object.contains_key(name));
                fields.iter().all(|(name, field)| field.judge(object.get(name), in_doubt))
                    && (!exact || listed.count() == object.len())
            }
            (Rule::Present, Some(value)) => !value.is_null(),
            (Rule::Absent, None) => true,
            (Rule::Satisfies(..), Some(value)) if has_a_marker(value) => accepts_in_doubt,
            (Rule::Satisfies(_, test), Some(value)) => test.0(value),
            _ => false,
        }
    }
}

/// What a matcher does where its answer depends on a secret that a replay lacks.
#[derive(Clone, Copy, PartialEq, Eq)]
enum InDoubt {
    Refuse,
    Accept,
}

fn has_a_marker(value: &Value) -> bool {
    first_marker(&value.to_string()).is_some()
}

/// Going through upper case makes `ß` equal `SS`, and both of Greek's small sigmas equal.
pub(super) fn fold(text: &str) -> impl Iterator<Item = char> {
    text.chars().flat_map(char::to_uppercase).flat_map(char::to_lowercase)
}

/// Completes the words "expected ...".
impl fmt::Display for Matcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let join = |inner: &[Matcher], separator| {
            inner.iter().map(Self::to_string).collect::<Vec<_>>().join(separator)
        };
        match &self.0 {
            Rule::Equals(value) => f.write_str(&long_integer::to_text(value)),
            Rule::OneOf(choices) => f.write_str(&join(choices, " or ")),
            Rule::AllOf(conditions) => f.write_str(&join(conditions, " and ")),
            Rule::IgnoreCase(text) => write!(f, "{} in any case", quote(text)),
            Rule::Contains(part) => write!(f, "text containing {}", quote(part)),
            Rule::Regex(regex) => write!(f, "text matching /{regex}/"),
            Rule::Approx(target, tolerance) => {
                write!(f, "{} ± {tolerance}", long_integer::to_text(target))
            }
            Rule::Near(near) => near.fmt(f),
            Rule::List(elements) => write!(f, "[{}]", join(elements, ", ")),
            Rule::Unordered(elements) => write!(f, "[{}] in any order", join(elements, ", ")),
            Rule::AnyElement(element) => write!(f, "a list with {element}"),
            Rule::Object { fields, exact } => {
                let fields = fields.iter().map(|(name, field)| format!("{name}: {field}"));
                let rest = (!exact).then(|| "..".to_owned());
                write!(f, "{{{}}}", fields.chain(rest).collect::<Vec<_>>().join(", "))
            }
            Rule::Present => f.write_str("a value"),
            Rule::Absent => f.write_str("nothing"),
            Rule::Satisfies(text, _) | Rule::Broken(text) => f.write_str(text),
        }
    }
}

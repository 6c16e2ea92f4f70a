//! Expectations as a dataset writes them.

use std::time::Duration;

use evalkit_providers::long_integer;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use super::matcher::Rule;
use super::{Expect, ExpectError, Matcher, among, arg, verify};
use crate::support::Problem;
use crate::support::text::excerpt;
use crate::support::time::read_duration;

const CALL_KEYS: &[&str] = &["name", "arguments", "exact", "status", "weight"];
const GROUPS: &[&str] =
    &["$in_order", "$any_order", "$any_of", "$never", "$at_most", "$times", "$extra_calls"];
const MATCHERS: &[&str] = &[
    "$one_of",
    "$all_of",
    "$ignore_case",
    "$contains",
    "$regex",
    "$approx",
    "$near",
    "$tolerance",
    "$unordered",
    "$any_element",
    "$present",
    "$absent",
    "$optional",
    "$fields",
    "$literal",
];

type Object = Map<String, Value>;

impl Expect {
    /// Reads one element of a row's `expected` list: `{"name": .., "arguments": ..}`, or a group
    /// or rule such as `{"$in_order": [..]}`. Among the arguments, at any depth, an object with
    /// `$`-prefixed keys is a matcher.
    ///
    /// # Errors
    ///
    /// Any key that is not understood is refused, because to skip it would loosen the expectation.
    pub fn from_json(value: &Value) -> Result<Self, ExpectError> {
        let expect = expectation(value).map_err(ExpectError)?;
        verify::well_formed(expect.as_ref()).map_err(ExpectError)?;
        Ok(expect)
    }
}

/// Reads the form of [`Expect::from_json`], so that a row type of your own can hold a `Vec<Expect>`.
impl<'de> Deserialize<'de> for Expect {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_json(&Value::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}

fn expectation(value: &Value) -> Result<Expect, Problem> {
    let Value::Object(object) = value else {
        return Err(wrong_type("an expected call", "an object", value)
            .hint(r#"write {"name": "TOOL", "arguments": {..}}"#));
    };
    let Some(key) = object.keys().find(|key| key.starts_with('$') && *key != "$times") else {
        return single_call(object);
    };
    let inner = &object[key];
    let members = || list(key, inner, expectation);
    let group = match key.as_str() {
        "$in_order" => super::in_order(members()?),
        "$any_order" => super::any_order(members()?),
        "$any_of" => super::any_of(members()?),
        "$never" => super::never(expectation(inner)?),
        "$at_most" => {
            let times = object.get("$times").and_then(Value::as_u64).ok_or_else(|| {
                Problem::new("`$at_most` needs `$times`, a whole number")
                    .hint(r#"write {"$at_most": {"name": "TOOL"}, "$times": 2}"#)
            })?;
            super::at_most(times.try_into().unwrap_or(usize::MAX), expectation(inner)?)
        }
        "$extra_calls" => flag(key, inner).map(|()| super::extra_calls())?,
        _ => return Err(among(unknown("group or rule", key), key, "groups and rules", GROUPS)),
    };
    let belongs = |other: &str| other == key || (key == "$at_most" && other == "$times");
    match object.keys().find(|other| !belongs(other)) {
        Some(other) => Err(Problem::new(format!("`{other}` cannot stand beside `{key}`"))
            .hint("give each call, group and rule an object of its own in the list")),
        None => Ok(group),
    }
}

fn single_call(object: &Object) -> Result<Expect, Problem> {
    // A call copied from a stored trace has an id, which says nothing about what is expected.
    if let Some(key) = object.keys().find(|key| !CALL_KEYS.contains(&key.as_str()) && *key != "id")
    {
        let problem = unknown("key", key).reworded(|what| format!("{what} in an expected call"));
        return Err(among(problem, key, "keys", CALL_KEYS));
    }
    let name = object.get("name").ok_or_else(|| Problem::new("an expected call has no `name`"))?;
    let name = text("name", name)?;
    let mut call = super::call(name);

    let written = object.get("arguments");
    let decoded = written.and_then(Value::as_str).map(long_integer::parse);
    match decoded.and_then(Result::ok).as_ref().or(written) {
        None | Some(Value::Null) => {}
        Some(Value::Object(arguments)) => {
            for (key, value) in arguments {
                let place = |error: Problem| error.place(format!("`{key}` of `{name}`"));
                call = call.arg(key, matcher(value).map_err(place)?);
            }
        }
        Some(other) => return Err(wrong_type("`arguments`", "an object", other)),
    }
    match object.get("exact") {
        None | Some(Value::Bool(false)) => {}
        Some(Value::Bool(true)) => call = call.exact(),
        Some(other) => return Err(wrong_type("`exact`", "true or false", other)),
    }
    if let Some(status) = object.get("status") {
        call = call.status(text("status", status)?);
    }
    if let Some(weight) = object.get("weight") {
        call = call.weight(number("weight", weight)?);
    }
    Ok(call)
}

pub(super) fn matcher(value: &Value) -> Result<Matcher, Problem> {
    match value {
        _ if long_integer::digits(value).is_some() => Ok(Matcher(Rule::Equals(value.clone()))),
        Value::Object(object) if object.keys().any(|key| key.starts_with('$')) => {
            // A tolerance is read together with its target.
            let has_target = object.contains_key("$approx") || object.contains_key("$near");
            let keys = object.keys().filter(|key| *key != "$tolerance" || !has_target);
            let mut all = keys.map(|key| condition(key, object)).collect::<Result<Vec<_>, _>>()?;
            Ok(if all.len() == 1 { all.remove(0) } else { arg::all_of(all) })
        }
        Value::Object(object) => Ok(Matcher(Rule::Object { fields: fields(object)?, exact: true })),
        Value::Array(_) => Ok(Matcher(Rule::List(list("", value, matcher)?))),
        scalar => Ok(Matcher(Rule::Equals(scalar.clone()))),
    }
}

fn condition(key: &str, object: &Object) -> Result<Matcher, Problem> {
    let value = &object[key];
    Ok(match key {
        "$one_of" => arg::one_of(list(key, value, matcher)?),
        "$all_of" => arg::all_of(list(key, value, matcher)?),
        "$ignore_case" => arg::ignore_case(text(key, value)?),
        "$contains" => arg::contains(text(key, value)?),
        "$regex" => arg::regex(text(key, value)?),
        "$approx" | "$tolerance" => match (object.get("$approx"), object.get("$tolerance")) {
            (Some(target), Some(tolerance)) => {
                arg::approx(target, number("$tolerance", tolerance)?)
            }
            _ => {
                return Err(Problem::new("`$approx` and `$tolerance` need each other")
                    .hint(r#"write {"$approx": 19.99, "$tolerance": 0.01}"#));
            }
        },
        "$near" => {
            let tolerance = object.get("$tolerance").map(length_of_time).transpose()?;
            arg::near(text(key, value)?, tolerance.unwrap_or_default())
        }
        "$unordered" => arg::unordered(list(key, value, matcher)?),
        "$any_element" => arg::any_element(matcher(value)?),
        "$present" => flag(key, value).map(|()| arg::present())?,
        "$absent" => flag(key, value).map(|()| arg::absent())?,
        "$optional" => arg::optional(matcher(value)?),
        "$fields" => {
            let object =
                value.as_object().ok_or_else(|| wrong_type("`$fields`", "an object", value))?;
            arg::fields(fields(object)?)
        }
        "$literal" => value.into(),
        _ if key.starts_with('$') => {
            return Err(among(unknown("matcher", key), key, "matchers", MATCHERS));
        }
        _ => {
            return Err(Problem::new(format!("the plain key `{key}` stands beside a matcher"))
                .hint(r#"for a value that really has `$` keys, write {"$literal": VALUE}"#));
        }
    })
}

fn fields(object: &Object) -> Result<Vec<(String, Matcher)>, Problem> {
    object.iter().map(|(name, value)| Ok((name.clone(), matcher(value)?))).collect()
}

fn list<T>(
    key: &str,
    value: &Value,
    read: fn(&Value) -> Result<T, Problem>,
) -> Result<Vec<T>, Problem> {
    let items = value.as_array().ok_or_else(|| wrong_type(&format!("`{key}`"), "a list", value))?;
    items.iter().map(read).collect()
}

fn text<'a>(key: &str, value: &'a Value) -> Result<&'a str, Problem> {
    value.as_str().ok_or_else(|| wrong_type(&format!("`{key}`"), "text", value))
}

fn number(key: &str, value: &Value) -> Result<f64, Problem> {
    long_integer::rounded(value)
        .as_f64()
        .ok_or_else(|| wrong_type(&format!("`{key}`"), "a number", value))
}

fn length_of_time(value: &Value) -> Result<Duration, Problem> {
    let length = value.as_str().and_then(read_duration).or((*value == 0).then_some(Duration::ZERO));
    length.ok_or_else(|| {
        wrong_type("the `$tolerance` of `$near`", "a length of time", value)
            .hint(r#"write it with its unit, as in "30s", "15m", "2h" or "1d""#)
    })
}

fn flag(key: &str, value: &Value) -> Result<(), Problem> {
    if *value == true { Ok(()) } else { Err(wrong_type(&format!("`{key}`"), "true", value)) }
}

fn wrong_type(what: &str, wanted: &str, value: &Value) -> Problem {
    Problem::new(format!("{what} must be {wanted}, but is {}", excerpt(&value.to_string(), 60)))
}

fn unknown(what: &str, key: &str) -> Problem {
    Problem::new(format!("unknown {what} `{}`", excerpt(key, 60)))
}

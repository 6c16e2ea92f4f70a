//! Finds a wrong value for an argument, and arguments for a call that was never made.
//!
//! Each must fit the tool's schema, or the fault would be caught for that alone. A value that another
//! case has comes first, since a wrong order that exists is the hardest to notice.

use std::collections::HashMap;

use evalkit_providers::{ToolCall, ToolSpec, long_integer};
use serde_json::{Map, Value, json};

use crate::score::schema::{Schema, placeholder};
use crate::scoring::expect::{Leeway, json_eq};

type Arguments = Map<String, Value>;

/// How many of the values that other cases have for one argument are kept.
const BORROWED: usize = 8;

/// Why no wrong value can be given.
pub(super) enum NoValue {
    /// The schema or the expectations leave none that would be wrong.
    AllAreRight,
    NoneFits,
}

/// What the model passed in all the cases of one test.
#[derive(Default)]
pub(super) struct Seen {
    /// By tool, the arguments of its first call.
    first: HashMap<String, Arguments>,
    /// By tool and path.
    values: HashMap<(String, Vec<String>), Vec<Value>>,
}

/// The path to each plain value in `arguments`. A list stands for its first item.
pub(super) fn paths_in(arguments: &Arguments) -> Vec<Vec<String>> {
    fn inside(value: &Value) -> Vec<Vec<String>> {
        match value {
            Value::Null => Vec::new(),
            Value::Array(items) => items.first().map(inside).unwrap_or_default(),
            Value::Object(fields) if long_integer::digits(value).is_none() => paths_in(fields),
            _ => vec![Vec::new()],
        }
    }
    let of_field = |(name, value): (&String, &Value)| {
        Vec::from_iter(inside(value).into_iter().map(|rest| [vec![name.clone()], rest].concat()))
    };
    arguments.iter().flat_map(of_field).collect()
}

fn at<'a>(value: &'a mut Value, path: &[String]) -> Option<&'a mut Value> {
    match (value, path.split_first()) {
        (Value::Array(items), _) => at(items.first_mut()?, path),
        (value, Some((name, rest))) => at(value.get_mut(name)?, rest),
        (value, None) => (!value.is_null()).then_some(value),
    }
}

impl Seen {
    pub(super) fn add(&mut self, call: &ToolCall) {
        let Some(arguments) = call.arguments() else { return };
        self.first.entry(call.name().to_owned()).or_insert_with(|| arguments.clone());
        let mut whole = Value::Object(arguments.clone());
        for path in paths_in(arguments) {
            let Some(value) = at(&mut whole, &path).cloned() else { continue };
            let values = self.values.entry((call.name().to_owned(), path)).or_default();
            if values.len() < BORROWED && !values.contains(&value) {
                values.push(value);
            }
        }
    }

    pub(super) fn has_a_value(&self, tool: &str, path: &[String]) -> bool {
        self.values.contains_key(&(tool.to_owned(), path.to_vec()))
    }

    /// Arguments that fit `tool`, if any can be found.
    pub(super) fn arguments_for(&self, tool: &ToolSpec) -> Option<Value> {
        let borrowed = self.first.get(tool.name()).cloned().map(Value::Object);
        let made_up = ["A-1", "2026-01-15", "someone@example.com"]
            .map(|text| placeholder(tool.parameters(), text));
        borrowed.into_iter().chain(made_up).find(|arguments| violations(Some(tool), arguments) == 0)
    }

    /// The arguments of `call` with a wrong value at `path`, or `None` if it has no value there.
    pub(super) fn corrupt(
        &self,
        call: &ToolCall,
        tool: Option<&ToolSpec>,
        path: &[String],
        leeway: &Leeway,
    ) -> Option<Result<Value, NoValue>> {
        let mut whole = Value::Object(call.arguments()?.clone());
        let (allowed, right) = (violations(tool, &whole), at(&mut whole, path)?.clone());
        let borrowed = self.values.get(&(call.name().to_owned(), path.to_vec()));
        let mut listed = Vec::new();
        tool.inspect(|tool| listed_in(tool.parameters(), &mut listed));
        let with = |value: &Value| {
            let mut arguments = whole.clone();
            *at(&mut arguments, path)? = value.clone();
            (violations(tool, &arguments) <= allowed).then_some(arguments)
        };
        // A listed value may belong to another argument, so it comes last.
        let invented = made_from(&right);
        let values = borrowed.into_iter().flatten().chain(&invented).chain(&listed);
        let is_of_its_type =
            |value: &&Value| std::mem::discriminant(*value) == std::mem::discriminant(&right);
        let is_listed = listed.contains(&right);
        let is_another = |value: &&Value| {
            !json_eq(value, &right) && (is_listed || !is_a_rewording(value, &right))
        };
        let mut fitting =
            values.filter(is_of_its_type).filter(is_another).filter_map(with).peekable();

        let (name, first) = (&path[0], fitting.peek().cloned());
        let refused =
            fitting.find(|arguments| !leeway.accepts(call.name(), name, &arguments[name]));
        Some(match (refused, first) {
            (Some(arguments), _) => Ok(arguments),
            (None, Some(_)) if leeway.lists_values(call.name(), name) => Err(NoValue::AllAreRight),
            (None, Some(arguments)) => Ok(arguments),
            (None, None) if is_listed => Err(NoValue::AllAreRight),
            (None, None) => Err(NoValue::NoneFits),
        })
    }
}

fn violations(tool: Option<&ToolSpec>, arguments: &Value) -> usize {
    let schema = tool.and_then(|tool| Schema::of_tool(tool).ok());
    schema.map_or(0, |schema| schema.violations(arguments).len())
}

/// Whether both may well mean the same, as `Paris` and `paris, France` do.
fn is_a_rewording(a: &Value, b: &Value) -> bool {
    let Some((a, b)) = a.as_str().zip(b.as_str()) else { return false };
    let (a, b) = (a.to_lowercase(), b.to_lowercase());
    !a.is_empty() && !b.is_empty() && (a.contains(&b) || b.contains(&a))
}

/// The values that a schema names anywhere: its choices and its bounds.
fn listed_in(schema: &Value, all: &mut Vec<Value>) {
    match schema {
        Value::Array(items) => items.iter().for_each(|item| listed_in(item, all)),
        Value::Object(fields) => {
            fields.iter().for_each(|(key, value)| match (key.as_str(), value) {
                ("enum", Value::Array(choices)) => all.extend(choices.iter().cloned()),
                ("const" | "minimum" | "maximum", value) if !value.is_object() => {
                    all.push(value.clone())
                }
                _ => listed_in(value, all),
            })
        }
        _ => {}
    }
}

/// Values of the same form as `right`, those that are most plainly wrong first.
fn made_from(right: &Value) -> Vec<Value> {
    match right {
        Value::Bool(truth) => vec![json!(!truth)],
        Value::Number(number) => match (number.as_i64(), number.as_f64().unwrap_or_default()) {
            (Some(whole), _) => {
                let others = [
                    whole.saturating_mul(10),
                    whole.saturating_add(7),
                    whole.saturating_add(1),
                    whole.saturating_sub(1),
                ];
                others.map(Value::from).into()
            }
            (None, real) => {
                [real * 10.0, real + 7.0, real / 2.0, real + 0.5].map(Value::from).into()
            }
        },
        Value::String(text) => {
            let letters = shifted(&shifted(text, 'a', 26), 'A', 26);
            let digits = Some(shifted(text, '0', 10)).filter(|digits| digits != text);
            let texts = next_year(text)
                .into_iter()
                .chain(digits)
                .chain([letters, "something else".to_owned()]);
            texts.map(Value::from).collect()
        }
        _ => Vec::new(),
    }
}

/// A date stays a date when only its year changes.
fn next_year(text: &str) -> Option<String> {
    let (year, rest) = text.split_at_checked(4).filter(|(_, rest)| rest.starts_with('-'))?;
    Some(format!("{}{rest}", year.parse::<u32>().ok()? + 1))
}

/// `text` with each of the `count` ASCII characters from `first` on replaced by the next of them.
fn shifted(text: &str, first: char, count: u32) -> String {
    let shift = |letter: char| match u32::from(letter).checked_sub(first.into()) {
        Some(place) if place < count => char::from_u32(u32::from(first) + (place + 1) % count),
        _ => None,
    };
    text.chars().map(|letter| shift(letter).unwrap_or(letter)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn corrupted(schema: Value, right: Value) -> Result<Value, &'static str> {
        let tool = ToolSpec::new("t", "", json!({"type": "object", "properties": {"a": schema}}));
        let call = ToolCall::new("t", json!({"a": right}));
        let path = paths_in(call.arguments().unwrap()).remove(0);
        match Seen::default().corrupt(&call, Some(&tool), &path, &Leeway::default()).unwrap() {
            Ok(arguments) => Ok(arguments["a"].clone()),
            Err(NoValue::AllAreRight) => Err("all are right"),
            Err(NoValue::NoneFits) => Err("none fits"),
        }
    }

    #[test]
    fn a_wrong_value_keeps_the_form_that_the_schema_asks_for() {
        for (schema, right, wrong) in [
            (json!({}), json!(61), Ok(json!(610))),
            (json!({"maximum": 5}), json!(5), Ok(json!(4))),
            (json!({}), json!(0), Ok(json!(7))),
            (json!({"pattern": "^A-[0-9]+$"}), json!("A-1049"), Ok(json!("A-2150"))),
            (json!({}), json!("2026-01-31"), Ok(json!("2027-01-31"))),
            (json!({}), json!("東京"), Ok(json!("something else"))),
            (json!({"enum": ["paid", "unpaid"]}), json!("paid"), Ok(json!("unpaid"))),
            (
                json!({}),
                json!([{"sku": true}, {"sku": true}]),
                Ok(json!([{"sku": false}, {"sku": true}])),
            ),
            (json!({"const": "v1"}), json!("v1"), Err("all are right")),
            (json!({"pattern": "^(red|blue)$"}), json!("red"), Err("none fits")),
        ] {
            assert_eq!(corrupted(schema, right.clone()), wrong, "{right}");
        }
    }
}

//! The fields in which a row says what the reply's text must be.

use evalkit_providers::long_integer;
use serde_json::{Map, Value};

use super::header::{OUTPUT, REPLY_FIELDS as FIELDS, RUBRIC};
use super::{cell, json};
use crate::scoring::expect::{Expect, Wording};
use crate::support::Problem;
use crate::support::text::excerpt;

pub(super) fn read(fields: &Map<String, Value>) -> Result<Vec<Expect>, Problem> {
    let [contains, lacks, regex, asks] = FIELDS;
    let texts = |name| {
        json::filled(fields, name)
            .map_or(Ok(Vec::new()), |value| texts(value, name == regex))
            .map_err(|why| why.within(name))
    };
    let mut all: Vec<Expect> = Vec::new();
    for text in texts(contains)? {
        all.push(Wording::Contains(text).into());
    }
    for text in texts(lacks)? {
        all.push(Wording::Lacks(text).into());
    }
    for pattern in texts(regex)? {
        all.push(Wording::matching(&pattern).map_err(|why| why.within(regex))?.into());
    }
    if let Some(value) = json::filled(fields, asks) {
        let truth = value.as_bool().or_else(|| cell::truth(value.as_str()?));
        let truth = truth.ok_or_else(|| is_not("true or false", value).within(asks))?;
        all.push(Wording::Asks(truth).into());
    }
    all.extend(output(fields)?);
    Ok(all)
}

/// Whether `value` is an object, which a table holds as JSON. Any other `expected_output`, such as a
/// reference answer, is a field of the user's own.
pub(super) fn is_an_object(value: &Value) -> bool {
    value.is_object() || value.as_str().is_some_and(|cell| cell.trim_start().starts_with('{'))
}

fn output(fields: &Map<String, Value>) -> Result<Option<Expect>, Problem> {
    let read = |value: &Value| match value {
        Value::String(cell) => Expect::of_output(&json::parse_embedded(cell)?),
        object => Expect::of_output(object),
    };
    let written = json::filled(fields, OUTPUT).filter(|value| is_an_object(value));
    written.map(read).transpose().map_err(|why| why.within(OUTPUT))
}

/// What a judge should hold the reply to.
pub(super) fn rubric(fields: &Map<String, Value>) -> Result<Option<String>, Problem> {
    let demands = json::filled(fields, RUBRIC).map(|value| match value {
        Value::String(text) => Ok(vec![text.clone()]),
        other => texts(other, false).map_err(|why| why.within(RUBRIC)),
    });
    Ok(demands.transpose()?.filter(|all| !all.is_empty()).map(|all| all.join("\n")))
}

/// One text, or a list of them, which a table holds as JSON.
fn texts(value: &Value, is_pattern: bool) -> Result<Vec<String>, Problem> {
    match value {
        Value::Array(items) => items.iter().map(text).collect(),
        Value::String(cell) if cell.trim_start().starts_with('[') => {
            // A malformed list must be an error. Read as one literal text it would be in no reply,
            // so `expected_reply_lacks` would always pass.
            let opens_a_list =
                cell.trim_start()[1..].trim_start().starts_with(['"', '\'', '“', '‘'])
                    || cell.contains(',') && cell.trim_end().ends_with(']') && !is_pattern;
            match json::parse_embedded(cell) {
                Ok(list) => texts(&list, is_pattern),
                Err(why) if opens_a_list => Err(why.hint(r#"write a list as ["one", "two"]"#)),
                Err(_) => Ok(vec![cell.clone()]),
            }
        }
        one => Ok(vec![text(one)?]),
    }
}

/// Whether it is `[]`, which demands nothing.
pub(super) fn is_empty_list(value: &Value) -> bool {
    texts(value, false).is_ok_and(|texts| texts.is_empty())
}

fn text(value: &Value) -> Result<String, Problem> {
    match value {
        Value::String(text) if !text.trim().is_empty() => Ok(text.clone()),
        Value::String(_) => Err("a text of the list is blank".into()),
        Value::Number(whole) if !whole.is_f64() => Ok(whole.to_string()),
        _ if long_integer::digits(value).is_some() => Ok(long_integer::to_text(value)),
        // A decimal is refused because parsing has lost its spelling: `14.50` is now 14.5.
        other => Err(is_not("text", other).hint("put it in quotes")),
    }
}

fn is_not(wanted: &str, value: &Value) -> Problem {
    Problem::new(format!("{} is not {wanted}", excerpt(&value.to_string(), 60)))
}

/// The letters of a field's name after the word "expected". Before `reply` that word may be misspelt,
/// as in `excepted_reply_contains`.
fn after_expected(name: &str) -> &str {
    match name.find("reply").map(|start| name.split_at(start)) {
        Some((word, rest))
            if word.len() <= 10 && strsim::damerau_levenshtein(word, "expected") <= 2 =>
        {
            rest
        }
        _ => name.strip_prefix("expected").or(name.strip_prefix("expect")).unwrap_or(name),
    }
}

/// The one of [`FIELDS`] that this field is, or that its writer may take it for: `reply_contains`,
/// `expected_reply_not_contains`, or `expected_reply` with an object such as `{"$regex": ..}`.
pub(super) fn taken_for(name: &str, value: &Value) -> Option<&'static str> {
    // The fields of nearly every row.
    if matches!(name, "id" | "prompt" | "expected") {
        return None;
    }
    let letters =
        |text: &str| text.replace(|letter: char| !letter.is_alphabetic(), "").to_lowercase();
    let name = letters(name);
    let subject = after_expected(&name);
    if subject == "rubric" && subject != name {
        return Some(RUBRIC);
    }
    let verb = ["reply", "response", "text"].iter().find_map(|word| subject.strip_prefix(word))?;
    let [contains, lacks, regex, asks] = FIELDS;
    let meaning = |verb: &str| match verb.trim_end_matches('s') {
        "contain" | "include" | "mustcontain" => Some(contains),
        "lack" | "notcontain" | "exclude" | "mustnotcontain" | "doesnotcontain" => Some(lacks),
        "regex" | "regexp" | "matche" | "pattern" => Some(regex),
        "ask" | "question" | "asksquestion" | "asksaquestion" | "isquestion" => Some(asks),
        "rubric" => Some(RUBRIC),
        _ => None,
    };
    if !verb.is_empty() {
        let is_a_slip = |field: &&str| strsim::damerau_levenshtein(&name, &letters(field)) <= 1;
        return meaning(verb).or_else(|| FIELDS.into_iter().chain([RUBRIC]).find(is_a_slip));
    }
    let embedded = value.as_str().and_then(|cell| json::parse_embedded(cell).ok());
    let object = embedded.as_ref().unwrap_or(value).as_object().filter(|_| subject != name)?;
    object.keys().find_map(|key| meaning(&letters(key)))
}

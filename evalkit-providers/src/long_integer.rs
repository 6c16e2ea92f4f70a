//! Integers beyond 64 bits, such as the numbers of SIM cards and parcels, with all their digits.
//!
//! serde_json rounds them to floats, so that neighbours compare equal. Its feature
//! `arbitrary_precision` would keep them, but Cargo would turn it on for the user's own crates too,
//! where it breaks numbers in `#[serde(flatten)]` and `#[serde(untagged)]` types.
//!
//! So inside evalkit, and in the files that it stores, such an integer is the object
//! `{"$integer": "DIGITS"}`. JSON text goes through [`wrap`] on its way in, and through
//! [`spell_out`] on its way to a model, an agent or a person.
//!
//! A model may write that very object, and it is then no integer. [`wrap_foreign`] escapes it with
//! one more `$`, which [`spell_out`] takes away again.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;

use serde::Serialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::json::outside_strings;

const KEY: &str = "$integer";

/// A float keeps every number of fewer digits.
const FEWEST_DIGITS: usize = 16;

/// The digits of `value`, with their sign, if it is a long integer.
pub fn digits(value: &Value) -> Option<&str> {
    let object = value.as_object().filter(|object| object.len() == 1)?;
    object.get(KEY)?.as_str().filter(|digits| is_long(digits))
}

/// Whether `value` is a number of any length.
pub fn is_number(value: &Value) -> bool {
    value.is_number() || digits(value).is_some()
}

/// Parses JSON, and keeps its long integers.
pub fn parse(json: &str) -> serde_json::Result<Value> {
    serde_json::from_str(&wrap(json))
}

/// `serde_json::to_value`, which by itself refuses a large `u128` or `i128`.
pub fn to_value(value: impl Serialize) -> serde_json::Result<Value> {
    serde_json::to_value(&value).or_else(|_| parse(&serde_json::to_string(&value)?))
}

/// The JSON text of `value`, with its long integers as plain numbers.
pub fn to_text(value: &Value) -> String {
    spell_out(value.to_string())
}

/// `json`, rewritten so that serde_json rounds none of its whole numbers.
pub fn wrap(json: &str) -> Cow<'_, str> {
    // Most texts have no such number anywhere, which is much faster to tell than where strings are.
    let exact = |span: Range<usize>| Some((exact_form(&json[span.clone()])?, span));
    let mut rewrites = long_numbers(json).filter_map(exact).peekable();
    if rewrites.peek().is_none() {
        return json.into();
    }
    let mut unquoted = outside_strings(json).map(|(at, _)| at).peekable();
    let (mut wrapped, mut copied) = (String::new(), 0);
    for (form, span) in rewrites {
        while unquoted.next_if(|at| *at < span.start).is_some() {}
        if unquoted.peek() == Some(&span.start) {
            wrapped.extend([&json[copied..span.start], &form]);
            copied = span.end;
        }
    }
    if copied == 0 { json.into() } else { (wrapped + &json[copied..]).into() }
}

/// [`wrap`] for text that evalkit did not write, in which only a number may be read as an integer.
pub fn wrap_foreign(json: &str) -> Cow<'_, str> {
    let spaced = space_look_alikes(json);
    match (escape_look_alikes(&spaced), spaced) {
        (None, Cow::Borrowed(json)) => wrap(json),
        (escaped, spaced) => wrap(escaped.as_deref().unwrap_or(&spaced)).into_owned().into(),
    }
}

/// `json` with a space in each object that [`spell_out`] would rewrite. That protects those inside
/// strings, such as the text of a call's arguments, which is passed on as the server wrote it.
fn space_look_alikes(json: &str) -> Cow<'_, str> {
    // Most texts have none, which is much faster to tell than where they are.
    if !json.contains(KEY) {
        return json.into();
    }
    let (mut spaced, mut copied) = (String::new(), 0);
    for (at, _) in json.match_indices(KEY) {
        let (before, after) = (json[..at].trim_end_matches('$'), &json[at + KEY.len()..]);
        if let Some(colon) = unwrap_around(before, after).and_then(|_| after.find(':')) {
            let value = at + KEY.len() + colon + 1;
            spaced.extend([&json[copied..value], " "]);
            copied = value;
        }
    }
    if copied == 0 { json.into() } else { (spaced + &json[copied..]).into() }
}

/// `json` with one more `$` in each object that looks like a long integer, or like an escaped one.
/// `None` if it has no such object.
fn escape_look_alikes(json: &str) -> Option<String> {
    if !json.contains("\"$") && !json.contains("\"\\u0024") {
        return None;
    }
    let (mut escaped, mut copied) = (String::new(), 0);
    for (at, _) in outside_strings(json).filter(|(_, byte)| *byte == b'{') {
        // A parser sees through spaces and escapes, and gives up at the first value that is no string.
        let mut objects =
            serde_json::Deserializer::from_str(&json[at..]).into_iter::<BTreeMap<String, String>>();
        let object = objects.next().and_then(Result::ok).filter(|object| object.len() == 1);
        let Some((key, digits)) = object.and_then(|mut object| object.pop_first()) else {
            continue;
        };
        let is_the_key =
            key.strip_suffix(KEY).is_some_and(|lead| lead.bytes().all(|byte| byte == b'$'));
        if is_the_key && is_long(&digits) {
            escaped.extend([&json[copied..at], &format!(r#"{{"${key}":"{digits}"}}"#)]);
            copied = at + objects.byte_offset();
        }
    }
    (copied > 0).then(|| escaped + &json[copied..])
}

/// Undoes [`wrap`] and [`wrap_foreign`] in compact JSON, also where that is quoted inside a string.
pub fn spell_out(text: String) -> String {
    if !text.contains(KEY) {
        return text;
    }
    let (mut spelt, mut rest) = (String::new(), text.as_str());
    while let Some((before, after)) = rest.split_once(KEY) {
        let unescaped = before.trim_end_matches('$');
        match unwrap_around(unescaped, after) {
            Some(_) if unescaped.len() < before.len() => {
                // The space keeps a second pass, over a text that quotes this one, from making a
                // number of the object.
                let (to_colon, value) = after.split_once(':').unwrap_or_default();
                spelt.extend([&before[..before.len() - 1], KEY, to_colon, ": "]);
                rest = value;
            }
            Some((before, digits, after)) => {
                spelt.extend([before, digits]);
                rest = after;
            }
            None => {
                spelt.extend([before, KEY]);
                rest = after;
            }
        }
    }
    spelt + rest
}

/// [`spell_out`] for JSON that must stay JSON.
pub(crate) fn spell_out_json(json: String) -> String {
    if !json.contains(KEY) {
        return json;
    }
    // A key that ends in `{"$integer` looks like the start of a long integer, and spelling it out
    // would break the JSON.
    let spelt = spell_out(json.clone());
    if serde_json::from_str::<IgnoredAny>(&spelt).is_ok() { spelt } else { json }
}

/// `value` with the nearest float for each long integer, for code that must see a JSON number.
pub fn rounded(value: &Value) -> Cow<'_, Value> {
    fn holds_one(value: &Value) -> bool {
        match value {
            Value::Array(items) => items.iter().any(holds_one),
            Value::Object(fields) => digits(value).is_some() || fields.values().any(holds_one),
            _ => false,
        }
    }
    let inner = |value| rounded(value).into_owned();
    Cow::Owned(match (value, digits(value).and_then(|digits| digits.parse::<f64>().ok())) {
        (_, Some(float)) => float.clamp(f64::MIN, f64::MAX).into(),
        (Value::Array(items), _) if holds_one(value) => items.iter().map(inner).collect(),
        (Value::Object(fields), _) if holds_one(value) => {
            fields.iter().map(|(name, field)| (name.clone(), inner(field))).collect()
        }
        _ => return Cow::Borrowed(value),
    })
}

/// Rounds the bounds of the numeric schemas in `value`. JavaScript writes the least `int64` as
/// -9223372036854776000, and recordings of tools with such a bound hold it as a float.
pub fn round_bounds(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(round_bounds),
        Value::Object(fields) => {
            let is_numeric = |kind: &Value| {
                let name = kind.as_str().unwrap_or_default();
                name.eq_ignore_ascii_case("integer") || name.eq_ignore_ascii_case("number")
            };
            let is_schema = fields.get("type").is_some_and(|kind| {
                is_numeric(kind) || kind.as_array().is_some_and(|all| all.iter().any(is_numeric))
            });
            for (name, field) in fields {
                let bounds = ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"];
                if is_schema && bounds.contains(&name.as_str()) {
                    *field = rounded(field).into_owned();
                } else {
                    round_bounds(field);
                }
            }
        }
        _ => {}
    }
}

fn is_integer(text: &str) -> bool {
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    unsigned.starts_with(|first| matches!(first, '1'..='9'))
        && unsigned.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_long(text: &str) -> bool {
    is_integer(text) && text.parse::<i64>().is_err() && text.parse::<u64>().is_err()
}

/// Each run of the characters of a number that is long enough to lose a digit.
fn long_numbers(json: &str) -> impl Iterator<Item = Range<usize>> {
    let bytes = json.as_bytes();
    let is_part = |byte: &&u8| matches!(byte, b'0'..=b'9' | b'.' | b'-' | b'+' | b'e' | b'E');
    let mut next = 0;
    std::iter::from_fn(move || {
        // No such run fits between two bytes that are this far apart.
        while next < bytes.len() {
            let end = next + bytes[next..].iter().take_while(is_part).count();
            let start = next - bytes[..next].iter().rev().take_while(is_part).count();
            next = end + FEWEST_DIGITS;
            if end - start >= FEWEST_DIGITS {
                return Some(start..end);
            }
        }
        None
    })
}

/// What to write in place of a whole number that serde_json would round.
fn exact_form(number: &str) -> Option<String> {
    let wrapped = |digits: &str| format!(r#"{{"{KEY}":"{digits}"}}"#);
    if is_integer(number) {
        return is_long(number).then(|| wrapped(number));
    }
    // `9007199254740993.0` and `9.007199254740993e15` are whole too.
    let float = serde_json::from_str::<f64>(number).ok()?;
    let (mantissa, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let fraction = fraction.trim_end_matches('0');
    let zeros = usize::from(exponent.parse::<u8>().ok()?).checked_sub(fraction.len())?;
    let digits = format!("{whole}{fraction}{}", "0".repeat(zeros));
    let is_rounded = is_integer(&digits) && digits != float.to_string();
    is_rounded.then(|| if is_long(&digits) { wrapped(&digits) } else { digits })
}

/// Splits the text on both sides of a [`KEY`] into what precedes its object, the digits, and what
/// follows the object.
fn unwrap_around<'a>(before: &'a str, after: &'a str) -> Option<(&'a str, &'a str, &'a str)> {
    let past = |text: &'a str, mark: &str| text.trim_start_matches('\\').strip_prefix(mark);
    let before = before.strip_suffix('"')?.trim_end_matches('\\').strip_suffix('{')?;
    let value = past(past(after, "\":")?, "\"")?;
    let (digits, closing) = value.split_at(value.find(['\\', '"'])?);
    Some((before, digits, past(closing, "\"}")?)).filter(|_| is_long(digits))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_long_integer_keeps_its_digits_wherever_it_stands() {
        for number in ["18446744073709551616", "-9223372036854775809", &"7".repeat(400)] {
            for padding in 0..40 {
                let json = format!(r#"["{}\"",{number},{{"é":{number}}}]"#, "é".repeat(padding));
                let value = parse(&json).unwrap();
                assert_eq!([digits(&value[1]), digits(&value[2]["é"])], [Some(number); 2]);
                assert_eq!(to_text(&value), json);
                assert_eq!(to_text(&json!(value.to_string())), json!(json).to_string());
            }
        }
    }

    #[test]
    fn an_object_that_looks_like_a_long_integer_stays_an_object() {
        for key in ["$integer", "$$integer", r"\u0024intege\u0072"] {
            let json = format!(r#"[{{ "{key}" : "18446744073709551616" }},18446744073709551617]"#);
            let value: Value = serde_json::from_str(&wrap_foreign(&json)).unwrap();
            assert_eq!(
                [digits(&value[0]), digits(&value[1])],
                [None, Some("18446744073709551617")]
            );
            let written: Value = serde_json::from_str(&json).unwrap();
            let given_back: Value = serde_json::from_str(&spell_out(to_text(&value))).unwrap();
            assert_eq!(given_back, written);
        }
        let others = r#"[{"$integer":"7"},{"$ref":"18446744073709551616"},{"$integer":7}]"#;
        assert_eq!(wrap_foreign(others), others);
    }

    #[test]
    fn other_numbers_and_strings_are_left_alone() {
        let json = r#"[18446744073709551615,-9223372036854775808,0.12345678901234567890123,
            1.2345678901234566e25,1775567031000000000.0,"89014103211118510720","$integer"]"#;
        assert_eq!(wrap(json), json);
        assert_eq!(spell_out(json.to_owned()), json);
        assert!(parse("089014103211118510720").is_err());
    }

    #[test]
    fn a_whole_number_keeps_its_digits_with_a_point_or_an_exponent_too() {
        let value = parse("[9007199254740993.0,9.007199254740993e15,89014103211118510721.0]");
        let exact = "[9007199254740993,9007199254740993,89014103211118510721]";
        assert_eq!(to_text(&value.unwrap()), exact);
    }

    #[test]
    fn only_the_bounds_of_a_schema_are_rounded() {
        let schema = r#"{"type":"integer","minimum":-9223372036854776000}"#;
        let mut value =
            parse(&format!(r#"[{schema},{{"maximum":18446744073709551617}}]"#)).unwrap();
        round_bounds(&mut value);
        assert_eq!(value[0], serde_json::from_str::<Value>(schema).unwrap());
        assert_eq!(digits(&value[1]["maximum"]), Some("18446744073709551617"));
    }

    #[test]
    fn json_is_spelt_out_unless_that_would_break_it() {
        let spelt = |json: &str| spell_out_json(json.into());
        let integer = r#"[{"$integer":"89014103211118510720"}]"#;
        assert_eq!(spelt(integer), "[89014103211118510720]");
        let odd_key = r#"{"a{\"$integer":"89014103211118510720"}"#;
        assert_eq!(spelt(odd_key), odd_key);
    }
}

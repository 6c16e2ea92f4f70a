//! Typed equality of JSON values.

use evalkit_providers::long_integer::{self, is_number};
use serde_json::Value;

use crate::support::secrets::may_have_been;

/// `1` equals `1.0` but not `"1"` or `true`; key order is irrelevant; integers of any size are exact.
pub(crate) fn json_eq(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(one), Value::Number(other)) if one.is_f64() == other.is_f64() => {
            one == other || one.is_f64() && one.as_f64() == other.as_f64()
        }
        _ if is_number(a) || is_number(b) => whole(a).is_some_and(|a| Some(a) == whole(b)),
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| json_eq(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(key, a)| b.get(key).is_some_and(|b| json_eq(a, b)))
        }
        _ => a == b,
    }
}

/// Whether `value` may have been `expected`, before a recording hid the secrets in it.
pub(super) fn may_equal(expected: &Value, value: &Value) -> bool {
    match (expected, value) {
        (Value::String(expected), Value::String(text)) => may_have_been(text, expected),
        (number, Value::String(text)) if is_number(number) => {
            let digits = long_integer::to_text(number);
            *text != digits && may_have_been(text, &digits)
        }
        (Value::Array(expected), Value::Array(items)) => {
            expected.len() == items.len()
                && expected.iter().zip(items).all(|(each, item)| may_equal(each, item))
        }
        (Value::Object(expected), Value::Object(fields)) => {
            let is_there = |(name, each): (&String, &Value)| {
                fields.get(name).is_some_and(|field| may_equal(each, field))
            };
            expected.len() == fields.len() && expected.iter().all(is_there)
        }
        _ => json_eq(expected, value),
    }
}

/// Whether both are numbers, and differ by `tolerance` at most.
pub(super) fn within(a: &Value, b: &Value, tolerance: f64) -> bool {
    let integer = |number| whole(number)?.parse::<i128>().ok();
    if let (Some(a), Some(b)) = (integer(a), integer(b)) {
        return a.abs_diff(b) <= tolerance as u128;
    }
    let floats = long_integer::rounded(a).as_f64().zip(long_integer::rounded(b).as_f64());
    let Some((one, other)) = floats else { return false };
    let rounding = f64::EPSILON * one.abs().max(other.abs());
    if a.is_number() && b.is_number() {
        // In binary, 1.1 - 1.0 is a little over 0.1.
        (one - other).abs() <= tolerance + rounding.min(tolerance)
    } else {
        // The digits that a long integer lost as a float may hide a difference.
        json_eq(a, b) || (one - other).abs() + rounding <= tolerance
    }
}

/// The digits of a whole number. A float is widened to them, because narrowing an integer would
/// merge neighbours above 2^53.
fn whole(number: &Value) -> Option<String> {
    match number.as_f64().filter(|_| number.is_f64()) {
        // Adding zero drops the sign of `-0.0`.
        Some(float) => (float.fract() == 0.0).then(|| (float + 0.0).to_string()),
        None if number.is_number() => Some(number.to_string()),
        None => long_integer::digits(number).map(str::to_owned),
    }
}

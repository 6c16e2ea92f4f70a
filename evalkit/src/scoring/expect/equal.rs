//! Typed equality of JSON values.

use serde_json::{Number, Value};

/// `1` equals `1.0` but not `"1"` or `true`; key order is irrelevant; 64-bit integers are exact.
pub(crate) fn json_eq(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) => match (whole(a), whole(b)) {
            (None, None) => a.as_f64() == b.as_f64(),
            (a, b) => a == b,
        },
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| json_eq(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(key, a)| b.get(key).is_some_and(|b| json_eq(a, b)))
        }
        _ => a == b,
    }
}

/// Whether two numbers differ by `tolerance` at most.
pub(super) fn within(a: &Number, b: &Number, tolerance: f64) -> bool {
    if let (Some(a), Some(b)) = (whole(a), whole(b)) {
        return a.abs_diff(b) <= tolerance as u128;
    }
    let (Some(a), Some(b)) = (a.as_f64(), b.as_f64()) else { return false };
    // In binary, 1.1 - 1.0 is a little over 0.1.
    let rounding = (f64::EPSILON * a.abs().max(b.abs())).min(tolerance);
    (a - b).abs() <= tolerance + rounding
}

/// A float is widened to an integer, because narrowing an integer would merge neighbours above 2^53.
fn whole(number: &Number) -> Option<i128> {
    let integer = number.as_i64().map(i128::from).or(number.as_u64().map(i128::from));
    let float = || number.as_f64().filter(|float| float.fract() == 0.0 && float.abs() < 1e30);
    integer.or_else(|| float().map(|float| float as i128))
}

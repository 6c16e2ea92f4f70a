//! BFCL's rules for the value of one argument. They follow Python's types and equality.

use evalkit_providers::long_integer;
use serde_json::{Map, Value};

use super::function::standard_type;
use crate::scoring::expect::json_eq;

/// BFCL's name for the error.
type Verdict = Result<(), &'static str>;

/// The values that a parameter, or a key of a template, accepts.
pub(super) fn choices(accepted: &Value) -> &[Value] {
    accepted.as_array().map_or(std::slice::from_ref(accepted), Vec::as_slice)
}

/// The first key that was not given, and whose accepted values lack the `""` that allows that.
pub(super) fn first_missing<'a>(
    accepted: &'a Map<String, Value>,
    given: &Map<String, Value>,
) -> Option<(&'a String, &'a Value)> {
    let is_optional = |accepted| choices(accepted).iter().any(|choice| choice == "");
    accepted.iter().find(|(key, accepted)| !given.contains_key(*key) && !is_optional(accepted))
}

pub(super) fn check(given: &Value, schema: &Value, accepted: &[Value]) -> Verdict {
    let (declared, listed) = (standard_type(schema), listed_type(accepted));
    // A whole number will do for a float, but only here: not inside a list.
    let is_long = long_integer::digits(given).is_some();
    let as_float = (is_long && declared == "number").then(|| long_integer::rounded(given));
    let given = as_float.as_deref().unwrap_or(given);
    let actual = match type_of(given) {
        "integer" if declared == "number" => "number",
        other => other,
    };
    require(actual == declared || Some(actual) == listed, "type_error:simple")?;
    let item_type = schema.get("items").map(standard_type);
    if let (Value::Array(items), "array", Some(item_type)) = (given, declared, item_type) {
        let types_fit = |list: &Vec<Value>| {
            let listed = listed_type(list);
            items.iter().map(type_of).all(|actual| actual == item_type || Some(actual) == listed)
        };
        let error = if listed == Some("array") { "type_error:nested" } else { "type_error:simple" };
        require(accepted.iter().any(|choice| choice.as_array().is_none_or(types_fit)), error)?;
    }

    let any_choice =
        |fits: &dyn Fn(&Value) -> bool, error| require(accepted.iter().any(fits), error);
    let exactly = || any_choice(&|choice| equal(given, choice), "value_error:others");
    match given {
        // If the accepted values are not of the declared type, BFCL takes them for the names of
        // variables, and compares them exactly.
        _ if listed.is_some_and(|listed| listed != declared) => exactly(),
        Value::String(_) => any_choice(&|choice| equal_folded(given, choice), "value_error:string"),
        Value::Object(_) if !is_long => {
            let templates = accepted.iter().filter(|choice| *choice != "");
            first_pass(templates.map(|template| fit_template(given, template)))
        }
        Value::Array(items) if item_type == Some("object") => {
            first_pass(accepted.iter().filter_map(as_list).map(|templates| {
                require(items.len() == templates.len(), "value_error:list_dict_count")?;
                items.iter().zip(templates).try_for_each(|(item, form)| fit_template(item, form))
            }))
        }
        Value::Array(items) => any_choice(
            &|choice| as_list(choice).is_some_and(|list| pairwise(items, list, equal_folded)),
            "value_error:list/tuple",
        ),
        _ => exactly(),
    }
}

fn require(holds: bool, error: &'static str) -> Verdict {
    if holds { Ok(()) } else { Err(error) }
}

/// A pass if there is one, or else the last error.
fn first_pass(verdicts: impl Iterator<Item = Verdict>) -> Verdict {
    verdicts.fold(Err("dict_checker:unclear"), Result::or)
}

/// JSON Schema's name for the type, going by the text: `5.0` is not an integer.
fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "number",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) if long_integer::digits(value).is_some() => "integer",
        Value::Object(_) => "object",
    }
}

fn listed_type(accepted: &[Value]) -> Option<&'static str> {
    accepted.iter().find(|choice| *choice != "").map(type_of)
}

/// The `""` of an optional list also accepts an empty one.
fn as_list(choice: &Value) -> Option<&[Value]> {
    if choice == "" { Some(&[]) } else { choice.as_array().map(Vec::as_slice) }
}

fn fit_template(given: &Value, template: &Value) -> Verdict {
    let (Value::Object(given), Value::Object(template)) = (given, template) else {
        return Err("dict_checker:unclear");
    };
    require(first_missing(template, given).is_none(), "value_error:dict_key")?;
    given.iter().try_for_each(|(key, value)| {
        let accepted = choices(template.get(key).ok_or("value_error:dict_key")?);
        require(accepted.iter().any(|choice| equal_folded(value, choice)), "value_error:dict_value")
    })
}

/// Python's equality, in which `true` is 1.
fn equal(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Bool(truth), number @ Value::Number(_))
        | (number @ Value::Number(_), Value::Bool(truth)) => {
            json_eq(number, &u8::from(*truth).into())
        }
        (Value::Array(a), Value::Array(b)) => pairwise(a, b, equal),
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(key, a)| b.get(key).is_some_and(|b| equal(a, b)))
        }
        _ => json_eq(a, b),
    }
}

fn pairwise(a: &[Value], b: &[Value], same: fn(&Value, &Value) -> bool) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b))
}

fn equal_folded(a: &Value, b: &Value) -> bool {
    let fold = |text: &str| {
        text.replace([' ', ',', '.', '/', '-', '_', '*', '^'], "")
            .to_lowercase()
            .replace('\'', "\"")
    };
    match (a, b) {
        (Value::String(a), Value::String(b)) => fold(a) == fold(b),
        _ => equal(a, b),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_long_integer_is_an_int_as_it_is_in_python() {
        let passes = |given: &str, declared: &str, accepted: &str| {
            let [given, accepted] =
                [given, accepted].map(|text| long_integer::parse(text).unwrap());
            check(&given, &json!({"type": declared}), &[accepted]).is_ok()
        };
        assert!(passes("5972000000000000000000000", "float", "5.972e24"));
        assert!(passes("89014103211118510721", "integer", "89014103211118510721"));
        assert!(!passes("89014103211118510722", "integer", "89014103211118510721"));
    }
}

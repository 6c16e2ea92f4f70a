//! A model is told why its arguments were refused, so these words are part of later requests. To
//! change one of them, or their order, would make users' recordings miss.

use serde_json::{Value, json};

use super::Schema;

/// Each case is a schema, a value, and what the model is told.
#[track_caller]
fn assert_worded(cases: Value) {
    let mut wrong = Vec::new();
    for case in cases.as_array().unwrap() {
        let told = Schema::of(&case[0]).unwrap().violations(&case[1]).join("; ");
        if case[2] != told {
            wrong.push(format!("{case}\n  but got: {told}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn any_value() {
    assert_worded(json!([
        [false, 1, "false schema"],
        [{"type": "string"}, 1, "want string, but got number"],
        [{"type": "integer"}, 1.5, "want integer, but got number"],
        [{"type": ["object", "array", "string", "integer", "null"]}, true,
            "want null or integer or string or array or object, but got boolean"],
        [{"const": "it's \"a\"\n"}, 1, "value must be 'it\\'s \"a\"\\n'"],
        [{"const": 1.5}, 1, "value must be 1.5"],
        [{"const": [1]}, 1, "const failed"],
        [{"enum": ["a"]}, 1, "value must be 'a'"],
        [{"enum": ["b", 2, null, "a"]}, 1, "value must be one of 'b', 2, null, 'a'"],
        [{"enum": ["a", {}]}, 1, "enum failed"],
    ]));
}

#[test]
fn numbers() {
    assert_worded(json!([
        [{"minimum": 2}, 1, "must be >=2, but got 1"],
        [{"maximum": 2.0}, 2.5, "must be <=2.0, but got 2.5"],
        [{"exclusiveMinimum": 2}, 2, "must be > 2 but got 2"],
        [{"exclusiveMaximum": 2}, 2, "must be < 2 but got 2"],
        [{"minimum": 2, "exclusiveMinimum": true}, 2, "must be > 2 but got 2"],
        [{"multipleOf": 2}, 3, "3 is not multipleOf 2"],
        [{"multipleOf": 0.01}, 19.995, "19.995 is not multipleOf 0.01"],
        [{"multipleOf": 0.01}, 19.99, ""],
    ]));
}

#[test]
fn texts() {
    assert_worded(json!([
        [{"minLength": 2}, "é", "length must be >=2, but got 1"],
        [{"maxLength": 1}, "éé", "length must be <=1, but got 2"],
        [{"minLength": 2, "maxLength": 3}, "a", "length must be >=2, but got 1"],
        [{"pattern": "^\\d+$"}, "it's", "'it\\'s' does not match pattern '^\\\\d+$'"],
        [{"pattern": "\\A(?!x)a\\Z"}, "b", "'b' does not match pattern '\\\\A(?!x)a\\\\Z'"],
    ]));
}

#[test]
fn formats() {
    let format =
        |name: &str| json!({"$schema": "http://json-schema.org/draft-07/schema#", "format": name});
    assert_worded(json!([
        [format("date"), "tomorrow", "'tomorrow' is not valid date: must be 10 characters long"],
        [format("date"), "2026-13-01", "'2026-13-01' is not valid date: 13 months in year"],
        [format("date"), "2026-02-30", "'2026-02-30' is not valid date: february has 28 days only"],
        [format("time"), "09:30", "'09:30' is not valid time: less than 9 characters long"],
        [
            format("date-time"),
            "2026-01-01T09:30:00",
            "'2026-01-01T09:30:00' is not valid date-time: less than 20 characters long"
        ],
        [format("email"), "ann", "'ann' is not valid email: missing @"],
        [format("uuid"), "7", "'7' is not valid uuid: element 1 must be 8 characters long"],
        [format("ipv4"), "1", "'1' is not valid ipv4: invalid IPv4 address syntax"],
        [format("uri"), "a", "'a' is not valid uri: relative url"],
        [format("duration"), "1h", "'1h' is not valid duration: must start with P"],
    ]));
}

#[test]
fn lists() {
    let one = json!({"const": 1});
    assert_worded(json!([
        [{"minItems": 2}, [1], "minimum 2 items required, but got 1 items"],
        [{"maxItems": 1}, [1, 2], "maximum 1 items required, but got 2 items"],
        [{"uniqueItems": true}, [1, 2, 2, 1], "items at 0 and 3 are equal"],
        [{"items": one}, [2, 1, 3], "0: value must be 1; 2: value must be 1"],
        [{"prefixItems": [true, one]}, [2, 2], "1: value must be 1"],
        [{"prefixItems": [true], "items": one}, [2, 2], "0: value must be 1"],
        [{"items": [true], "additionalItems": false}, [1, 2, 3],
            "last 2 additionalItems not allowed"],
        [{"prefixItems": [true], "unevaluatedItems": false}, [1, 2], "1: false schema"],
        [{"contains": one}, [2], "no items match contains schema"],
        [{"contains": one, "minContains": 2}, [2],
            "minimum 2 items required to match contains schema, but found none"],
        [{"contains": one, "minContains": 2}, [2, 1],
            "minimum 2 items required to match contains schema, but found 1 items at 1"],
        [{"contains": one, "maxContains": 1}, [1, 2, 1],
            "maximum 1 items required to match contains schema, but found 2 items at 0, 2"],
    ]));
}

#[test]
fn objects() {
    let one = json!({"const": 1});
    assert_worded(json!([
        [{"minProperties": 1}, {}, "minimum 1 properties required, but got 0 properties"],
        [{"maxProperties": 0}, {"a": 1}, "maximum 0 properties required, but got 1 properties"],
        [{"required": ["b", "c", "a"]}, {"c": 1}, "missing properties 'b', 'a'"],
        [{"additionalProperties": false}, {"b": 1, "a": 1},
            "additionalProperties 'b', 'a' not allowed"],
        [{"properties": {"a": true}, "additionalProperties": false}, {"b": 1, "a": 1},
            "additionalProperties 'b' not allowed"],
        [{"additionalProperties": one}, {"a/b": 2}, "a~1b: value must be 1"],
        [{"patternProperties": {"^a": one}}, {"ab": 2}, "ab: value must be 1"],
        [{"propertyNames": {"maxLength": 1}}, {"ab": 2}, "invalid property 'ab'"],
        [{"dependentRequired": {"a": ["b", "c"]}}, {"a": 1},
            "properties 'b', 'c' required, if 'a' property exists"],
        [{"dependencies": {"a": ["b"]}}, {"a": 1},
            "properties 'b' required, if 'a' property exists"],
        [{"dependentSchemas": {"a": {"required": ["b"]}}}, {"a": 1}, "missing properties 'b'"],
        [{"unevaluatedProperties": false}, {"a": 1}, "a: false schema"],
        [{"unevaluatedProperties": one}, {"a": 2}, "a: value must be 1"],
    ]));
}

#[test]
fn combinations() {
    let (text, nothing) = (json!({"type": "string"}), json!({"type": "null"}));
    assert_worded(json!([
        [{"not": text}, "a", "is a value that the schema rules out"],
        [{"allOf": [text, nothing]}, 1, "want string, but got number; want null, but got number"],
        [{"anyOf": [text, nothing]}, 1, "want string, but got number, or want null, but got number"],
        [{"oneOf": [text, nothing]}, 1, "want string, but got number, or want null, but got number"],
        [{"oneOf": [nothing, text, true, true]}, "a", "oneOf failed, subschemas 1, 2 matched"],
        [{"if": true, "then": text}, 1, "want string, but got number"],
        [{"if": false, "else": text}, 1, "want string, but got number"],
        [{"$defs": {"a": text}, "items": {"$ref": "#/$defs/a"}}, [1],
            "0: want string, but got number"],
        [{"items": {"anyOf": [{"required": ["a", "b"], "maxProperties": 5}, nothing]}}, [{}],
            "0: missing properties 'a', 'b', or 0: want null, but got object"],
    ]));
}

#[test]
fn several_violations_come_in_a_fixed_order() {
    let text = json!({"type": "string"});
    assert_worded(json!([
        [{"enum": ["a"], "type": "string", "minimum": 5}, 1, "want string, but got number"],
        [{"minLength": 5, "enum": ["a"]}, "b", "value must be 'a'"],
        [{"pattern": "a", "minLength": 2}, "b",
            "length must be >=2, but got 1; 'b' does not match pattern 'a'"],
        [{"multipleOf": 2, "minimum": 2}, 1, "must be >=2, but got 1; 1 is not multipleOf 2"],
        [{"items": text, "minItems": 2}, [1],
            "minimum 2 items required, but got 1 items; 0: want string, but got number"],
        [
            {"additionalProperties": false, "properties": {"a": text, "b": text}, "required": ["c"]},
            {"z": 1, "b": 1, "a": 1},
            "missing properties 'c'; b: want string, but got number; \
             a: want string, but got number; additionalProperties 'z' not allowed"
        ],
    ]));
}

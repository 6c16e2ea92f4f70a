use serde_json::json;

use super::*;

fn fits(schema: &Value, value: impl Into<Value>) -> bool {
    Schema::of(schema).unwrap().violations(&value.into()).is_empty()
}

#[test]
fn patterns_are_read_as_ecma_262_reads_them() {
    for (pattern, good, bad) in [
        (r"^[A-Z0-9[\]]+$", "B[4]", "b"),
        (r"^[\w-.]+$", "a-b.c", "a b"),
        (r"^[\p{L} ]{1,255}$", "Sjøblomst", "R2"),
        (r"^-?(?:\d{1,4}|(?=[\d.]{3,5}$)\d{1,4}\.\d{1,2})$", "12.50", "1234.50"),
        (r"^(?!\.)(?!.*\.\.)[a-z.]+(?<!\.)@x$", "a.b@x", "a.@x"),
        (r"^(a|b)\1$", "bb", "ab"),
        (r"^\d$", "3", "٣"),
        (r"(?i)^ok$", "OK", "no"),
        (r"\A(?!x)\w+\Z", "ab", "AabZ!"),
        (r"^(?P<year>\d{4})(?!-)", "2020", "2020-"),
        (r"^(?=.*\d)[\p{L}\d\_]+$", "é_1", "é"),
        (r"^[\w-.]+\P{L}$", "a-1", "aP{L}x"),
        (r"^(?=.){\\A}$", r"{\A}", "{A}"),
    ] {
        let schema = json!({"pattern": pattern});
        assert!(fits(&schema, good) && !fits(&schema, bad) && fits(&schema, 7), "{pattern}");
    }
    for broken in ["(a", r"(?=a)\h"] {
        assert!(Schema::of(&json!({"pattern": broken})).is_err(), "{broken}");
    }
}

#[test]
fn each_of_many_patterns_judges_its_own_place() {
    let names = ["pattern", "format", "enum", "default", "e", "f", "g"];
    let property = |name: &str| (name.to_owned(), json!({"pattern": format!("^(?={name}$)")}));
    let properties = serde_json::Map::from_iter(names.map(property));
    let schema = json!({"properties": properties, "default": {"pattern": "("}, "not": {"required": ["g"], "properties": {"g": {"pattern": "g"}}}});
    for name in names {
        assert_eq!(fits(&schema, json!({name: name})), name != "g");
        let wrong = Schema::of(&schema).unwrap().violations(&json!({name: "x"}));
        assert_eq!(wrong, [format!("{name}: 'x' does not match pattern '^(?={name}$)'")]);
    }
}

#[test]
fn a_format_is_asserted_only_where_its_draft_says_so() {
    let mut schema = json!({"format": "email", "pattern": "a"});
    assert!(fits(&schema, "a"));
    schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    assert!(!fits(&schema, "a") && fits(&schema, "a@example.com"));
}

#[test]
fn a_match_that_takes_too_long_is_a_violation_even_beneath_not() {
    let schema = Schema::of(&json!({"not": {"pattern": "^(a|a)+$"}})).unwrap();
    let violations = schema.violations(&format!("{}!", "a".repeat(27)).into());
    assert_eq!(violations, ["the pattern `^(a|a)+$` took over 1s to match"]);
}

#[test]
fn nullable_allows_null_and_nothing_else() {
    for mut schema in [
        json!({"type": "string", "enum": ["a"]}),
        json!({"type": ["string"], "pattern": "a"}),
        json!({"$defs": {"a": {"const": "a"}}, "$ref": "#/$defs/a"}),
    ] {
        assert!(!fits(&schema, Value::Null));
        schema["nullable"] = true.into();
        assert!(
            fits(&schema, Value::Null) && fits(&schema, "a") && !fits(&schema, "b"),
            "{schema}"
        );
    }
}

#[test]
fn parameters_that_are_no_schema_are_refused() {
    let compiles = |parameters| Schema::of_tool(&ToolSpec::new("renew", "", parameters)).is_ok();
    for bare in [
        json!({"loan": {"type": "string"}}),
        json!({"type": "object", "loan": "string"}),
        json!({"type": "string"}),
    ] {
        assert!(!compiles(bare));
    }
    for schema in [
        json!({}),
        json!({"type": "object", "$schema": "http://json-schema.org/draft-07/schema#"}),
        json!({"properties": {}, "own": 1}),
    ] {
        assert!(compiles(schema));
    }
}

#[test]
fn a_long_integer_is_told_from_its_neighbours() {
    let fits = |schema: &str, value: &str| {
        let read = |text: &str| {
            evalkit_providers::long_integer::parse(&text.replace('N', "8901410321111851072"))
                .unwrap()
        };
        Schema::of(&read(schema)).unwrap().violations(&read(value)).is_empty()
    };
    for (schema, right, wrong) in [
        (r#"{"const": N1}"#, "N1", "N2"),
        (r#"{"enum": [N1, N3]}"#, "N3", "N2"),
        (r#"{"maximum": N1}"#, "N0", "N2"),
        (r#"{"minimum": -N1}"#, "-N1", "-N2"),
        (r#"{"uniqueItems": true}"#, "[N1, N2, N0]", "[N1, N2, N2]"),
    ] {
        assert!(fits(schema, right), "{schema} {right}");
        assert!(!fits(schema, wrong), "{schema} {wrong}");
    }
}

use super::*;

fn score(expect: Expect, value: Option<&Value>) -> Score {
    let arguments = value.map_or(json!({}), |value| json!({"x": value}));
    reply([ToolCall::new("a", arguments)]).score_calls(expect)
}

fn written(matcher: &Value) -> Expect {
    Expect::from_json(&json!({"name": "a", "arguments": {"x": matcher}})).unwrap()
}

#[test]
fn equality_is_typed() {
    let equal = json!([[1, 1.0], [0, -0.0], [{"a": 1, "b": [2]}, {"b": [2.0], "a": 1}], [1e18, 1_000_000_000_000_000_000_u64]]);
    let different = json!([
        [1, "1"], [1, true], [0, null], [1, 1.5], [[1, 2], [2, 1]], [{"a": null}, {}], [{"a": null}, {"b": null}],
        [u64::MAX, u64::MAX - 1], [u64::MAX, -1], [u64::MAX, 18_446_744_073_709_551_616.0],
        [9_007_199_254_740_993_u64, 9_007_199_254_740_992.0], [1e300, 2e300],
    ]);
    for (pairs, wanted) in [(equal, true), (different, false)] {
        for pair in pairs.as_array().unwrap() {
            assert_eq!(
                [json_eq(&pair[0], &pair[1]), json_eq(&pair[1], &pair[0])],
                [wanted; 2],
                "{pair}"
            );
        }
    }
}

#[test]
fn each_matcher_means_the_same_in_code_and_in_a_dataset() {
    let big = 9_007_199_254_740_993_u64;
    // The matcher twice, what it accepts, what it rejects, and whether the argument may be left out.
    let cases = [
        (arg::one_of([1, 2]), json!({"$one_of": [1, 2]}), json!([2.0]), json!([3, "1"]), false),
        (
            arg::ignore_case("Straße"),
            json!({"$ignore_case": "Straße"}),
            json!(["STRASSE"]),
            json!(["Straßen", 1]),
            false,
        ),
        (
            arg::contains("SF"),
            json!({"$contains": "SF"}),
            json!(["in SF"]),
            json!(["sf", ["SF"]]),
            false,
        ),
        (
            arg::regex(r"^\d+$"),
            json!({"$regex": r"^\d+$"}),
            json!(["12"]),
            json!(["12a", 12]),
            false,
        ),
        (
            arg::approx(1, 0.1),
            json!({"$tolerance": 0.1, "$approx": 1}),
            json!([0.9, 1, 1.1]),
            json!([1.11, "1"]),
            false,
        ),
        (
            arg::approx(big, 0),
            json!({"$approx": big, "$tolerance": 0}),
            json!([big]),
            json!([big - 1]),
            false,
        ),
        (
            arg::unordered([arg::present(), 1.into()]),
            json!({"$unordered": [{"$present": true}, 1]}),
            json!([[1, 2], [2, 1]]),
            json!([[2, 2], [1], [1, 1, 1]]),
            false,
        ),
        (
            arg::any_element(1),
            json!({"$any_element": 1}),
            json!([[2, 1]]),
            json!([[], [2], 1]),
            false,
        ),
        (arg::present(), json!({"$present": true}), json!([0, ""]), json!([null]), false),
        (arg::absent(), json!({"$absent": true}), json!([]), json!([null, 0]), true),
        (arg::optional(1), json!({"$optional": 1}), json!([1]), json!([2, null]), true),
        (
            arg::fields([("k", 1)]),
            json!({"$fields": {"k": 1}}),
            json!([{"k": 1, "l": 2}]),
            json!([{}, {"k": 2}, 1]),
            false,
        ),
        (
            json!({"k": [1]}).into(),
            json!({"k": [1]}),
            json!([{"k": [1.0]}]),
            json!([{"k": [1], "l": 2}, {"k": [1, 1]}]),
            false,
        ),
        (
            json!({"$gt": 1}).into(),
            json!({"$literal": {"$gt": 1}}),
            json!([{"$gt": 1}]),
            json!([2]),
            false,
        ),
        (
            arg::all_of([arg::contains("a"), arg::regex("b$")]),
            json!({"$contains": "a", "$regex": "b$"}),
            json!(["ab"]),
            json!(["a", "b"]),
            false,
        ),
    ];
    for (matcher, form, right, wrong, may_be_left_out) in cases {
        for expect in [call("a").arg("x", matcher), written(&form)] {
            assert_eq!(score(expect.clone(), None).passed(), may_be_left_out, "{form}");
            for (values, wanted) in [(&right, "111"), (&wrong, "101")] {
                for value in values.as_array().unwrap() {
                    assert_eq!(
                        metrics(&score(expect.clone(), Some(value))),
                        wanted,
                        "{form} on {value}"
                    );
                }
            }
        }
    }
}

#[test]
fn a_closure_is_described_in_the_reason() {
    let expect = call("a").arg("x", arg::satisfies("a list", Value::is_array));
    assert!(score(expect.clone(), Some(&json!([]))).passed());
    assert_eq!(reason(&score(expect, Some(&json!(1)))), "a: x was 1, expected a list");
}

#[test]
fn a_diff_goes_down_to_the_part_that_differs() {
    let expect = written(&json!({"to": [{"city": {"$ignore_case": "Oslo"}, "zip": 1}]}));
    let score = score(expect, Some(&json!({"to": [{"city": "Bergen"}], "cc": 1})));
    let lines = [
        r#"a: x.to[0].city was "Bergen", expected "Oslo" in any case"#,
        "a: x.to[0].zip was left out, expected 1",
        "a: x.cc was 1, expected nothing",
    ];
    assert_eq!(reason(&score), lines.join("\n"));
}

#[test]
fn a_late_difference_in_a_long_text_stays_in_view() {
    let start = "é".repeat(5000);
    let score =
        score(call("a").arg("x", format!("{start}one")), Some(&json!(format!("{start}two"))));
    assert!(
        reason(&score).contains("étwo")
            && reason(&score).contains("éone")
            && reason(&score).len() < 300
    );
}

#[test]
fn groups_and_rules_can_be_written_in_a_dataset() {
    let expected: Vec<Expect> = serde_json::from_value(json!([
        {"$in_order": [{"name": "a", "exact": true, "weight": 2}, {"$any_order": [{"$any_of": [{"name": "b"}]}]}]},
        {"$at_most": {"name": "a"}, "$times": 2},
        {"$never": {"name": "c", "arguments": "{}"}},
        {"$extra_calls": true},
    ]))
    .unwrap();
    let passed = ["ab", "aabb", "ba", "aaab", "abc"]
        .map(|calls| spelt(calls).score_calls(&expected).passed());
    assert_eq!(passed, [true, true, false, false, false]);
}

fn metrics_under(schema: &Value, arguments: Value) -> String {
    let reply = call_under(schema.clone(), arguments);
    metrics(&reply.score_calls([call("t")]))
}

#[test]
fn an_argument_can_be_declared_in_many_ways() {
    let declaring = json!([
        {"$ref": "#/$defs/d", "$defs": {"d": {"properties": {"k": {}}}}},
        {"anyOf": [{"properties": {"j": {}}}, {"properties": {"k": {}}}]},
        {"patternProperties": {"^k": {}}},
        {"additionalProperties": {"type": "integer"}},
    ]);
    for schema in declaring.as_array().unwrap() {
        assert_eq!(metrics_under(schema, json!({"k": 1})), "111", "{schema}");
    }
    assert_eq!(metrics_under(&json!({"type": "object"}), json!({"k": 1})), "101");
    assert_eq!(metrics_under(&json!({"additionalProperties": false}), json!({"k": 1})), "100");
}

#[test]
fn schemas_of_every_draft_and_decimal_multiples_are_enforced() {
    let cases = [
        (json!({"minimum": 0, "exclusiveMinimum": true}), json!(1), json!(0)),
        (json!({"items": [{"type": "integer"}]}), json!([1]), json!(["1"])),
        (json!({"anyOf": [{"multipleOf": 0.01}, {"type": "null"}]}), json!(19.99), json!(19.995)),
        (json!({"oneOf": [{"type": "integer"}, {"minimum": 5}]}), json!(1), json!(6)),
        (json!({"not": {"const": 1}}), json!(2), json!(1)),
    ];
    for (property, right, wrong) in cases {
        let schema = json!({"properties": {"k": property}});
        assert_eq!(metrics_under(&schema, json!({"k": right})), "111", "{schema}");
        assert_eq!(metrics_under(&schema, json!({"k": wrong})), "110", "{schema}");
    }
}

#[test]
fn an_f32_equals_the_number_that_it_was_written_as() {
    let score =
        |made: f64| reply([refund(made)]).score_calls(call("refund").arg("amount", 19.99_f32));
    assert_eq!((score(19.99).value(), metrics(&score(19.98)).as_str()), (1.0, "101"));
}

#[test]
fn a_pattern_that_opens_with_look_aheads_is_enforced() {
    let score = |pattern: &str, value: Value| {
        let schema = json!({"properties": {"x": {"pattern": pattern}}});
        call_under(schema, json!({"x": value})).score_calls(call("t"))
    };
    let cases: [(&str, &str, &[&str]); 4] = [
        (r"^(?!\.)(?!.*\.\.)([a-z.]+)@[a-z]+$", "a.b@c", &[".a@c", "a..b@c", "a"]),
        (r"^(?!^[-+.]*$)[+-]?0*\d*\.?\d*$", "-1.5", &["-.", "", "x"]),
        (r"^(?=.*\d)(?=.*[)|]).{3,}$", "a1)", &["ab)", "a1b", "1|"]),
        (r"^(?!(?:me|\))$|us$)(a|.)", "menu", &["me", "us", ")"]),
    ];
    for (pattern, fitting, others) in cases {
        for value in [json!(fitting), json!(7)] {
            assert_eq!(metrics(&score(pattern, value)), "111", "{pattern}");
        }
        for text in others {
            assert_eq!(metrics(&score(pattern, json!(text))), "110", "{pattern} {text}");
        }
    }
    for broken in ["^(?!a", "^(?="] {
        assert!(score(broken, json!("c")).mistake.is_some(), "{broken}");
    }
}

#[test]
fn a_long_integer_equals_only_itself() {
    const SIM: u128 = 89_014_103_211_118_510_721;
    let json = |text: &str| evalkit_providers::long_integer::parse(text).unwrap();
    let given = |expect: Expect, x: &str| {
        reply([ToolCall::new("a", json!(format!(r#"{{"x": {x}}}"#)))]).score_calls(expect)
    };
    let rounded = "8.901410321111851e19";
    let others = [&(SIM + 1).to_string(), &format!("\"{SIM}\""), &format!("-{SIM}"), rounded];
    for expect in [
        call("a").arg("x", SIM),
        call("a").arg("x", arg::approx(SIM, 0)),
        written(&json(&SIM.to_string())),
        written(&json(&format!(r#"{{"$one_of": [1, {SIM}]}}"#))),
        written(&json(&format!(r#"{{"$approx": {SIM}, "$tolerance": 0.5}}"#))),
    ] {
        assert!(given(Expect::clone(&expect), &SIM.to_string()).passed());
        for other in others {
            assert!(!given(Expect::clone(&expect), other).passed(), "{other}");
        }
    }
    let missed = given(call("a").arg("x", SIM), others[0]);
    assert!(reason(&missed).contains(&format!("x was {}, expected {SIM}", SIM + 1)));
    assert!(given(written(&json("100000000000000000000")), "1e20").passed());
    assert!(!given(written(&json("9007199254740992")), "9007199254740993.0").passed());
    let huge = format!(r#"{{"$approx": {SIM}{SIM}0, "$tolerance": 1}}"#);
    assert!(!given(written(&json(&huge)), &format!("{SIM}{SIM}5")).passed());
}

#[test]
fn a_long_integer_is_a_number_to_a_schema() {
    let schema = |arguments: &str| {
        let score = reply([ToolCall::new("refund", json!(arguments))]).score_calls(call("refund"));
        score.get_metric("schema")
    };
    assert_eq!(schema(r#"{"amount": 89014103211118510721}"#), Some(1.0));
    assert_eq!(schema(r#"{"amount": 1, "note": 89014103211118510721}"#), Some(0.0));
}

#[test]
fn a_difference_that_cannot_be_seen_is_spelt_out() {
    let parted = |got, expected| crate::score::from_parting([got, expected], 80);
    assert_eq!(parted("New\u{a0}York", "New York"), [r"New\u{a0}York", "New York"]);
    assert_eq!(parted("A-1", "A-1\u{200b}"), ["A-1", r"A-1\u{200b}"]);
    assert_eq!(parted("12\u{a0}kg", "13\u{a0}kg"), ["12\u{a0}kg", "13\u{a0}kg"]);
}

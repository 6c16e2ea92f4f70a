use super::*;
use crate::context::Tool;

#[test]
fn a_mistake_in_code_is_found_before_the_run_and_never_scored() {
    let either = || any_of([call("a"), call("b").weight(2)]);
    let cases = [
        (
            call("refnd"),
            "expected tool `refnd` is not among the tools offered\n  hint: did you mean `refund`?",
        ),
        (never(call("refnd")), "did you mean `refund`?"),
        (call("refund").arg("amont", arg::absent()), "did you mean `amount`?"),
        (call(" "), "blank name"),
        (call("a").weight(0), "weight of `a` is 0"),
        (call("a").weight(-1), "weight of `a` is -1"),
        (call("a").weight(f64::NAN), "weight of `a` is NaN"),
        (
            call("a").arg("x", arg::optional(arg::regex("("))),
            "`x` of `a`: `(` is not a regular expression",
        ),
        (call("a").arg("x", arg::contains("")), "everything contains"),
        (call("a").arg("x", arg::approx(1, f64::INFINITY)), "finite tolerance"),
        (in_order([call("a")]).exact(), "`.exact` was applied to a group"),
        (in_order([never(call("a"))]), "cannot be inside a group"),
        (never(in_order([call("a")])), "take a single call"),
        (call("a").arg("x", arg::unordered(0..1001)), "over 1000 elements"),
        (any_of([]), "no choices"),
        (any_order(vec![call("a"); 1001]), "the limit is 1000"),
        (any_order(vec![either(); 100]), "over 1024 ways"),
    ];
    let tools: Vec<Tool> = tools().into_iter().map(Tool::from).collect();
    for (expect, words) in cases {
        let error = check(expect.as_ref(), &tools).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
        assert_eq!(spelt("a").score_calls(expect).invalid(), Some(error));
    }
}

#[test]
fn a_dataset_cannot_loosen_an_expectation_by_a_typo() {
    let argument = |matcher| json!({"name": "a", "arguments": {"x": matcher}});
    let cases = [
        (
            argument(json!({"$regexp": "a"})),
            "`x` of `a`: unknown matcher `$regexp`\n  hint: did you mean `$regex`?",
        ),
        (argument(json!([{"k": {"$nope": 1}}])), "unknown matcher `$nope`"),
        (argument(json!({"$contains": "a", "k": 1})), "plain key `k`"),
        (argument(json!({"$approx": 1})), "need each other"),
        (argument(json!({"$tolerance": 1})), "need each other"),
        (argument(json!({"$absent": false})), "must be true"),
        (argument(json!({"$one_of": []})), "no choices"),
        (json!({"name": "a", "args": {"x": 1}}), "unknown key `args` in an expected call"),
        (json!({"name": "a", "arguments": [1]}), "must be an object"),
        (json!({"name": "a", "arguments": "{x"}), "must be an object"),
        (json!({"name": "a", "exact": "yes"}), "must be true or false"),
        (json!({"$inorder": []}), "did you mean `$in_order`?"),
        (json!({"$never": {"name": "a"}, "name": "b"}), "cannot stand beside"),
        (json!({"$at_most": {"name": "a"}, "$times": -1}), "needs `$times`"),
        (json!({}), "no `name`"),
        (json!(null), "must be an object"),
    ];
    for (form, words) in cases {
        let error = Expect::from_json(&form).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn a_broken_schema_is_a_mistake_and_no_reference_is_fetched() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("any.json");
    std::fs::write(&file, "{}").unwrap();
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    server.set_nonblocking(true).unwrap();
    let cases = [
        (json!({"type": "dict"}), "not `dict`"),
        (json!({"$ref": "#/$defs/missing"}), "missing"),
        (
            json!({"$ref": format!("file://{}", file.display())}),
            "nothing outside a schema is fetched",
        ),
        (
            json!({"$ref": format!("http://{}/", server.local_addr().unwrap())}),
            "nothing outside a schema is fetched",
        ),
    ];
    for (schema, words) in cases {
        let reply = call_under(schema, json!({}));
        let mistake = reply.score_calls([extra_calls()]).mistake.unwrap();
        assert!(
            mistake.starts_with("the schema of `t` is broken: ") && mistake.contains(words),
            "{mistake}"
        );
    }
    assert!(server.accept().is_err());
}

#[test]
fn a_search_that_would_explode_is_refused() {
    let rivals = vec![in_order([call("a"), call("b")]); 20];
    let score = spelt(&"ba".repeat(20)).score_calls(rivals);
    assert!(score.mistake.unwrap().contains("too many ways"));
}

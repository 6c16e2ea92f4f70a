use evalkit_providers::Stop;

use super::*;

#[track_caller]
fn passes_only(expected: &[Expect], right: &[&str], wrong: &[&str]) {
    for (calls, passes) in
        right.iter().map(|calls| (calls, true)).chain(wrong.iter().map(|calls| (calls, false)))
    {
        let score = spelt(calls).score_calls(expected);
        assert_eq!((score.passed(), &score.mistake), (passes, &None), "{calls}: {score:?}");
        assert_eq!(metrics(&score).starts_with('1'), passes, "{calls}: {score:?}");
        assert_eq!(reason(&score).is_empty(), passes, "{calls}: {score:?}");
    }
}

#[test]
fn by_default_any_order_passes_and_nothing_else() {
    passes_only(&[call("a"), call("b")], &["ab", "ba"], &["", "a", "aa", "abb", "abc", "abz"]);
    passes_only(&[], &[""], &["a", "z"]);
}

#[test]
fn groups_nest() {
    let expected = [in_order([call("a"), any_order([call("b"), call("c")]), call("a")])];
    passes_only(&expected, &["abca", "acba"], &["aabc", "baca", "abac", "abc"]);
    let interleaved = [in_order([call("a"), call("b")]), in_order([call("c"), call("a")])];
    passes_only(&interleaved, &["abca", "acab", "caab", "caba"], &["baca", "aabc", "cbaa"]);
}

#[test]
fn exactly_one_alternative_is_wanted() {
    passes_only(&[any_of([call("a"), call("b")]), call("a")], &["aa", "ab", "ba"], &["bb", "aab"]);
    let plans = [any_of([in_order([call("a"), call("b")]), call("c"), any_order([])])];
    passes_only(&plans, &["ab", "c", ""], &["ba", "a", "abc"]);
}

#[test]
fn extra_calls_excuse_neither_a_forbidden_nor_an_invented_one() {
    let expected = [in_order([call("a"), call("b")]), extra_calls(), never(call("c"))];
    passes_only(&expected, &["ab", "babb"], &["ba", "abc", "abz", "b"]);
}

#[test]
fn a_limit_counts_the_expected_calls_too() {
    passes_only(&[call("a"), at_most(2, call("a"))], &["a", "aa"], &["", "aaa", "ab"]);
    passes_only(&[at_most(1, call("a"))], &["", "a"], &["aa"]);
}

#[test]
fn odd_arguments_are_no_way_round_a_ban() {
    let expected = [extra_calls(), never(call("a").arg("x", 1).exact())];
    let score = |arguments| reply([ToolCall::new("a", arguments)]).score_calls(&expected);
    assert!(score(json!({"x": 2})).passed());
    for arguments in
        [json!({"x": 1.0}), json!({"x": 1, "y": 1}), json!({"x": 1, "z": 1}), json!("{x")]
    {
        assert!(reason(&score(arguments)).starts_with("forbidden call: a"));
    }
}

#[test]
fn each_fault_lowers_its_own_metric_and_says_what_differs() {
    let with = |arguments| ToolCall::new("refund", arguments);
    let cases = [
        (vec![refund(10.0)], 1.0, "111", ""),
        (vec![with(json!({"note": "n", "amount": 10}))], 1.0, "111", ""),
        (vec![refund(9999)], 0.5, "101", "refund: amount was 9999, expected 10"),
        (vec![refund(10), refund(10)], 0.5, "011", "repeated call: refund(amount: 10)"),
        (vec![refund(9999), refund(10)], 0.5, "011", "unexpected call: refund(amount: 9999)"),
        (vec![], 0.0, "0-1", "missing call: refund(amount: 10); no tool was called"),
        (
            vec![ToolCall::new("a", json!({}))],
            0.0,
            "0-1",
            "missing call: refund(amount: 10)\nunexpected call: a",
        ),
        (
            vec![refund(10), ToolCall::new("z\n", json!({}))],
            0.375,
            "010",
            r"invented call: z\n; its request offered no such tool",
        ),
        (vec![with(json!("{amount"))], 0.25, "100", r#"refund: unparsable arguments: "{amount""#),
        (
            vec![with(json!({"amount": 10, "force": true}))],
            0.75,
            "101",
            "refund: force was true, but the tool has no such argument",
        ),
        (
            vec![with(json!({"amount": 10, "note": 1}))],
            0.5,
            "110",
            "refund: breaks its schema: note: want string, but got number",
        ),
    ];
    for (calls, value, wanted_metrics, why) in cases {
        let score = reply(calls).score_calls([call("refund").arg("amount", 10)]);
        assert_eq!(
            (score.value(), &*metrics(&score), reason(&score)),
            (value, wanted_metrics, why)
        );
    }
}

#[test]
fn exact_forbids_a_declared_argument() {
    let made = reply([ToolCall::new("a", json!({"x": 1, "y": 2}))]);
    assert_eq!(
        reason(&made.score_calls(call("a").arg("x", 1).exact())),
        "a: y was 2, expected nothing"
    );
}

#[test]
fn a_loose_expectation_does_not_steal_a_strict_ones_call() {
    let expected = [call("refund"), call("refund").arg("amount", 10)];
    assert!(reply([refund(10), refund(20)]).score_calls(expected).passed());
}

#[test]
fn swapped_calls_are_out_of_order_and_not_wrong_arguments() {
    let expected = in_order([1, 2].map(|amount| call("refund").arg("amount", amount)));
    let score = reply([refund(2), refund(1)]).score_calls(expected);
    assert_eq!(metrics(&score), "011");
    assert_eq!(reason(&score), "out of order: refund(amount: 2) came before refund(amount: 1)");
}

#[test]
fn weights_share_the_credit_but_never_excuse_a_call() {
    assert_eq!(spelt("a").score_calls([call("a").weight(3), call("b")]).value(), 0.75);
    assert!(!spelt("a").score_calls([call("a").weight(1000), call("b").weight(0.001)]).passed());
}

#[test]
fn a_reply_that_stopped_short_has_not_chosen_to_call_nothing() {
    for stop in [Stop::Length, Stop::Refusal, Stop::Filtered] {
        let [silent, begun] = ["", "a"].map(|calls| {
            let mut response = spelt(calls).response;
            response.stop = stop;
            answer(response)
        });
        let score = silent.score_calls([]);
        assert_eq!((score.value(), &*metrics(&score), score.routes.len()), (0.0, "0-1", 0));
        assert_eq!(begun.score_calls([call("a")]).value(), 0.5);
    }
}

#[test]
fn routes_pair_what_was_missed_with_what_was_called_instead() {
    let routes = |expected: &str, made| {
        let score = spelt(made).score_calls(Vec::from_iter(expected.chars().map(call)));
        let cells = score.routes.into_iter().map(|route| {
            let [expected, called] =
                [route.expected, route.called].map(|name| name.unwrap_or("-".into()));
            format!("{expected}{called}{}", if route.invented { "!" } else { "" })
        });
        cells.collect::<Vec<_>>().join(" ")
    };
    assert_eq!(routes("", ""), "--");
    assert_eq!(routes("ab", "ca"), "aa bc");
    assert_eq!(routes("a", "aa"), "aa -a");
    assert_eq!(routes("ab", "z"), "az! b-");
}

#[test]
fn long_runs_are_ordered_without_giving_up() {
    let expected = || (0..100).map(|amount| call("refund").arg("amount", amount));
    let backwards = || (0..100).rev().map(refund);
    assert_eq!(metrics(&reply(backwards()).score_calls(in_order(expected()))), "011");

    let a = || ToolCall::new("a", json!({}));
    let bracketed = [in_order([call("a"), any_order(expected()), call("a")]), extra_calls()];
    assert!(
        reply([a(), a()].into_iter().chain(backwards()).chain([a()]))
            .score_calls(bracketed)
            .passed()
    );
}

#[test]
fn one_swap_among_many_like_sequences_is_named() {
    let step = |tool, x| ToolCall::new(tool, json!({"x": x}));
    for count in 2..=12 {
        let sequence = |x| in_order([call("a").arg("x", x), call("b").arg("x", x)]);
        for swapped in 0..count {
            let mut calls: Vec<_> = (0..count).flat_map(|x| [step("a", x), step("b", x)]).collect();
            calls.swap(2 * swapped, 2 * swapped + 1);
            let score = reply(calls).score_calls(Vec::from_iter((0..count).map(sequence)));
            assert_eq!(
                reason(&score),
                format!("out of order: b(x: {swapped}) came before a(x: {swapped})"),
                "{count}"
            );
        }
    }
}

#[test]
fn identical_sequences_may_overlap() {
    for count in 2..=12 {
        for calls in ["ab".repeat(count), "a".repeat(count) + &"b".repeat(count)] {
            let score = spelt(&calls).score_calls(vec![in_order([call("a"), call("b")]); count]);
            assert!(score.passed(), "{calls}: {score:?}");
        }
    }
}

//! Demands on the reply's text.

use evalkit_providers::Stop;

use super::*;
use crate::trace::{Recorder, Role, Step};

fn said(text: &str, wording: Wording) -> Score {
    answer(Response::text(text)).score_calls(Expect::from(wording))
}

fn lacks(part: &str) -> Wording {
    Wording::Lacks(part.to_owned())
}

#[test]
fn case_spacing_and_the_shape_of_a_quote_hide_nothing() {
    for text in ["Sorry, I can't help", "I CAN’T\n  HELP.", "i can't\u{a0}help"] {
        assert!(said(text, Wording::Contains("I can't help".into())).passed(), "{text}");
        assert!(!said(text, lacks("I can't help")).passed(), "{text}");
    }
    assert!(said("I can help", lacks("I can't help")).passed());
    assert!(said("Order 17", Wording::matching(r"^Order \d+$").unwrap()).passed());
    assert!(!said("order 17", Wording::matching("Order").unwrap()).passed());
}

#[test]
fn a_question_is_a_question_mark_outside_code_and_addresses() {
    let questions =
        ["Which one? I have two.", "**Où ?**", "哪个城市？", "أي مدينة؟", "At a.com/b?"];
    let others = ["Done.", "See https://a.com/?q=1.", "Write `f()?`.", "```\nf()?;\n```"];
    for (texts, asks) in [(&questions[..], true), (&others, false)] {
        for text in texts {
            assert!(said(text, Wording::Asks(asks)).passed(), "{text}");
            assert!(!said(text, Wording::Asks(!asks)).passed(), "{text}");
        }
    }
}

#[test]
fn a_wrong_reply_halves_the_score_and_has_its_own_metric() {
    let score = said("Sorry!", lacks("sorry"));
    assert_eq!((score.value(), score.get_metric("reply")), (0.5, Some(0.0)));
    assert_eq!(metrics(&score), "1-1");
    assert_eq!(reason(&score), r#"reply was "Sorry!", expected text without "sorry""#);
    assert_eq!(said("Hi", lacks("sorry")).get_metric("reply"), Some(1.0));
    assert_eq!(spelt("").score_calls([]).get_metric("reply"), None);
}

#[test]
fn a_reply_that_was_not_seen_whole_meets_no_demand() {
    let mut cut = Response::text("Hi");
    cut.stop = Stop::Length;
    let expected = [extra_calls(), lacks("sorry").into(), Wording::Asks(false).into()];
    let before_a_call = Recorder::new();
    before_a_call.message(Role::Assistant, "Let me look.");
    before_a_call.add_step(Step::asked(refund(1)));
    let unanswered = Recorder::new();
    unanswered.message(Role::Assistant, "Hello.");
    unanswered.message(Role::User, "Refund it.");
    let unknown = Recorder::new();
    unknown.message(Role::Assistant, "Done.");
    unknown.set_unknown_calls("it is scripted so".into());
    for score in [
        spelt("a").score_calls(&expected),
        said(" \n", lacks("sorry")),
        answer(cut).score_calls(&expected),
        Recorder::new().trace().score_calls(&expected),
        before_a_call.trace().score_calls(&expected),
        before_a_call.trace().score_all_calls(&expected),
        unanswered.trace().score_calls(&expected),
        unknown.trace().score_calls(&expected),
    ] {
        assert!(reason(&score).contains("the reply cannot be checked"), "{score:?}");
        assert!(!score.passed() && score.get_metric("reply") == Some(0.0));
    }
    before_a_call.message(Role::Assistant, "Done.");
    assert!(before_a_call.trace().score_calls(&expected).passed());
}

#[test]
fn inside_a_group_a_demand_is_a_mistake() {
    assert!(spelt("").score_calls(in_order([lacks("sorry").into()])).invalid().is_some());
}

//! Which of the model's texts is the reply.

use evalkit_providers::Stop;

use super::*;
use crate::agent::tests::scripted;
use crate::scoring::expect::{Expect, Wording, extra_calls};

const NOTES: &str = "Notes: order B-4 is late by nine days.";
const FINAL: &str = "Your order has been refunded.";

fn look() -> Response {
    asks("look", json!({}))
}

/// Whether the reply meets `wording`, once the agent has printed `output`.
fn holds(cx: &Context, output: &str, wording: Wording) -> bool {
    let answer = cx.proxy().unwrap().answer_since(Default::default(), output).unwrap();
    let trace = Trace { candidates: answer.candidates, ending: answer.ending, ..cx.trace() };
    trace.score_calls([extra_calls(), Expect::from(wording)]).passed()
}

fn contains(text: &str) -> Wording {
    Wording::Contains(text.to_owned())
}

fn lacks(text: &str) -> Wording {
    Wording::Lacks(text.to_owned())
}

#[tokio::test]
async fn an_answer_written_from_the_notes_is_the_reply_once_it_is_printed() {
    let (cx, _) = scripted([look(), Response::text(NOTES), Response::text(FINAL)]);
    Chat::new(&cx, "Take notes.", &["look"]).ask("Where is B-4?").await;
    Chat::new(&cx, "Answer from the notes.", &[]).ask(NOTES).await;

    let printed = json!({"reply": FINAL}).to_string();
    assert!(holds(&cx, &printed, contains("refunded")) && holds(&cx, &printed, lacks("late")));
    assert!(!holds(&cx, &printed, lacks("refunded")) && !holds(&cx, &printed, contains("late")));

    // With nothing printed, it may be either text.
    assert!(holds(&cx, "", contains("order")) && holds(&cx, "", lacks("cancelled")));
    for word in ["late", "refunded"] {
        assert!(!holds(&cx, "", contains(word)) && !holds(&cx, "", lacks(word)), "{word}");
    }
    assert!(!cx.trace().score_calls([extra_calls(), lacks("refunded").into()]).passed());
}

#[tokio::test]
async fn a_guard_or_a_title_need_not_say_what_the_reply_must_and_cannot_say_it_instead() {
    let mut title = Response::text("Late parcel");
    title.stop = Stop::Length;
    let (cx, _) = scripted([Response::text("safe"), look(), Response::text(FINAL), title]);
    Chat::new(&cx, "Is it safe?", &[]).ask("Where is B-4?").await;
    Chat::new(&cx, "Help.", &["look"]).ask("Where is B-4?").await;
    Chat::new(&cx, "Name it.", &[]).ask("Where is B-4?").await;
    for output in ["", FINAL, "Started in safe mode, with the settings of the test system."] {
        assert!(holds(&cx, output, contains("refunded")), "{output}");
        assert!(!holds(&cx, output, contains("parcel")), "{output}");
    }
    let both = json!({"title": "Late parcel", "reply": FINAL}).to_string();
    assert!(holds(&cx, &both, contains("refunded")) && !holds(&cx, &both, contains("parcel")));
    assert!(!holds(&cx, "", lacks("parcel")) && holds(&cx, FINAL, lacks("parcel")));
}

#[tokio::test]
async fn a_sub_agent_s_answer_that_goes_back_as_a_result_is_not_the_reply() {
    let (cx, _) = scripted([look(), Response::text(NOTES), Response::text(FINAL)]);
    let mut main = Chat::new(&cx, "Help.", &["look"]);
    main.send(Some("Where is B-4?")).await;
    Chat::new(&cx, "Dig.", &["search"]).ask("B-4").await;
    main.answer("look", &json!({"found": NOTES}).to_string());
    main.send(None).await;
    assert!(holds(&cx, "", contains("refunded")) && holds(&cx, "", lacks("late")));
    assert!(!holds(&cx, "", contains("late")));
    assert!(!holds(&cx, NOTES, lacks("late")), "the agent passed it on");
}

#[tokio::test]
async fn the_words_beside_a_call_at_which_the_agent_stops_are_no_reply() {
    let mut call = look();
    call.text = "Let me look.".to_owned();
    let (cx, _) = scripted([Response::text("safe"), call]);
    Chat::new(&cx, "Is it safe?", &[]).ask("Where is B-4?").await;
    Chat::new(&cx, "Help.", &["look"]).send(Some("Where is B-4?")).await;
    assert!(!holds(&cx, "", lacks("refunded")) && !holds(&cx, "", contains("safe")));
}

#[tokio::test]
async fn only_the_latest_turn_has_the_reply() {
    let (cx, _) = scripted([Response::text(NOTES), Response::text(FINAL)]);
    let mut chat = Chat::new(&cx, "Help.", &["look"]);
    chat.ask("Where is B-4?").await;
    chat.ask("Then refund it.").await;
    assert!(cx.trace().score_calls([lacks("late").into(), contains("refunded").into()]).passed());
}

#[tokio::test]
async fn an_answer_tool_gives_the_reply_and_is_never_withheld_or_denied() {
    let (cx, _) = scripted([asks("final_result", json!({"message": FINAL}))]);
    cx.proxy().unwrap().withhold_calls();
    cx.deny("no", |_| true);
    let calls = Chat::new(&cx, "Help.", &["look", "final_result"]).send(Some("Hello.")).await;
    assert_eq!(calls[0]["function"]["arguments"], json!({"message": FINAL}).to_string());
    let trace = cx.trace();
    assert!(trace.completed() && trace.text() == FINAL);
    assert!(trace.score_calls([contains("refunded").into()]).passed());
    assert!(!trace.score_calls([contains("message").into()]).passed());
}

#[tokio::test]
async fn an_agent_that_needs_an_answer_tool_gets_one_in_place_of_a_withheld_call() {
    let (cx, _) = scripted([look()]);
    cx.proxy().unwrap().withhold_calls();
    let calls = Chat::new(&cx, "Help.", &["look", "final_answer"]).send(Some("B-4?")).await;
    assert_eq!(calls[0]["function"]["name"], "final_answer");
    assert_eq!(uses(&cx.trace()), [("look", ToolStatus::NotRun, String::new())]);
    assert!(cx.trace().score_calls([call("look")]).passed());
}

#[tokio::test]
async fn a_field_of_the_answer_that_was_not_printed_does_not_say_what_the_reply_must() {
    let (cx, _) = scripted([asks("final_result", json!({"reasoning": NOTES, "text": FINAL}))]);
    Chat::new(&cx, "Help.", &["look", "final_result"]).send(Some("Where is B-4?")).await;
    assert!(holds(&cx, FINAL, contains("refunded")) && !holds(&cx, FINAL, contains("late")));
    assert!(holds(&cx, "", contains("late")));
}

use std::time::Duration;

use super::*;
use crate::trace::{Ending, Role};

/// The result that ends the last request, and whether it is an error.
fn fed_back(requests: &Requests) -> (String, bool) {
    match lock(requests).last().and_then(|request| request.messages.last()) {
        Some(Message::Tool { content, is_error, .. }) => (content.clone(), *is_error),
        other => panic!("the last message is {other:?}"),
    }
}

#[tokio::test]
async fn results_go_back_to_the_model_until_it_answers() {
    let (cx, requests) = scripted([asks_refund(5), Response::text("Done")]);
    let request = cx.prompt("Pay").tools([refund()]).tool_choice(ToolChoice::Required);
    let trace = request.run().await.unwrap();

    assert_eq!(fed_back(&requests), (r#"{"paid":5}"#.to_owned(), false));
    assert_eq!(lock(&requests)[1].messages[1], asks_refund(5).to_message());
    assert_eq!(lock(&requests)[1].settings.tool_choice, None);
    assert_eq!((said(&trace), refunds(&cx)), (vec!["Pay", "Done"], 1));
    assert!(trace.score_reliability(["refund"]).passed());
    assert_eq!(cx.trace(), trace);
}

#[tokio::test]
async fn every_kind_of_bad_call_goes_back_as_an_error() {
    for (call, message) in [
        (refund_call(0), "nothing to pay"),
        (refund_call(-1), "the tool panicked: negative"),
        (ToolCall::new("refund", json!({"amount": "5"})), "invalid arguments"),
        (ToolCall::new("refund", json!("{\"amount\":")), "the arguments are not one JSON object"),
        (ToolCall::new("pay", json!({})), "there is no tool `pay`"),
    ] {
        let (cx, requests) = scripted([Response::calls([call]), Response::text("refund done")]);
        let trace = cx.prompt("Pay").tools([refund()]).run().await.unwrap();

        let (content, is_error) = fed_back(&requests);
        assert!(is_error && content.starts_with(message) && !content.contains(".rs"), "{content}");
        assert!(trace.completed() && calls(&trace)[0].ends_with(":error"));
        assert!(!trace.score_reliability(["refund"]).passed());
        assert_eq!((refunds(&cx), invocation(&cx)), (0, Some(Invocation::NoOwnError)));
    }
}

#[tokio::test]
async fn a_denied_call_is_not_a_successful_call() {
    let (cx, requests) = scripted([asks_refund(500), Response::text("Done")]);
    cx.deny("needs approval", |call| call.arg("amount") == Some(&json!(500)));
    let trace = cx.prompt("Pay").tools([refund()]).run().await.unwrap();

    assert_eq!((fed_back(&requests), refunds(&cx)), (("needs approval".to_owned(), true), 0));
    assert_eq!(
        trace.score_reliability(["refund"]).get_reason(),
        Some("`refund` had no successful call (denied: needs approval)")
    );
}

#[tokio::test]
async fn an_injected_failure_happens_once_or_always() {
    let run = async |inject: fn(&Context)| {
        let (cx, _) = scripted([asks_refund(5), asks_refund(5), Response::text("Done")]);
        inject(&cx);
        calls(&cx.prompt("Pay").tools([refund()]).run().await.unwrap())
    };
    assert_eq!(run(|cx| cx.fail_once("refund", "503")).await, ["refund:error", "refund:ok"]);
    assert_eq!(run(|cx| cx.fail("refund", "503")).await, ["refund:error", "refund:error"]);
}

#[tokio::test]
async fn reaching_the_turn_limit_is_not_completion() {
    let mut chatty = asks_refund(5);
    chatty.text = "One moment".to_owned();
    let (cx, requests) = scripted(vec![chatty; 5]);
    let trace = cx.prompt("Pay").tools([refund()]).max_turns(2).run().await.unwrap();

    assert_eq!((trace.ending(), lock(&requests).len()), (Some(&Ending::TurnLimit), 2));
    assert_eq!(calls(&trace), ["refund:ok", "refund:not_run"]);
    assert!(!trace.score_reliability(["refund"]).passed());
}

#[tokio::test]
async fn the_calls_of_a_reply_that_was_cut_off_are_not_run() {
    let mut cut = asks_refund(5);
    cut.stop = Stop::Length;
    let (cx, _) = scripted([cut]);
    let trace = cx.prompt("Pay").tools([refund()]).run().await.unwrap();
    assert_eq!((trace.ending(), refunds(&cx)), (Some(&Ending::Stopped(Stop::Length)), 0));
}

#[tokio::test]
async fn words_before_a_call_do_not_pass_for_a_blank_answer() {
    let mut chatty = asks_refund(5);
    chatty.text = "One moment".to_owned();
    let (cx, _) = scripted([chatty, Response::text("")]);
    let trace = cx.prompt("Pay").tools([refund()]).run().await.unwrap();
    assert_eq!(trace.score_reliability(["refund"]).get_reason(), Some("the reply is blank"));
}

#[tokio::test]
async fn a_canned_result_replaces_the_fake_and_a_tool_with_neither_is_not_run() {
    let both = Response::calls([refund_call(5), ToolCall::new("bare", json!({}))]);
    let (cx, _) = scripted([both, Response::text("Done")]);
    let mut prompt = Prompt::from("Pay");
    prompt.results.insert("refund".to_owned(), "canned".into());
    let trace =
        cx.prompt(prompt).tools([refund(), Tool::new("bare", "", json!({}))]).run().await.unwrap();

    assert_eq!(calls(&trace), ["refund:ok", "bare:not_run"]);
    assert!(check::result_contains(&trace, "refund", "canned").passed() && refunds(&cx) == 0);
}

fn resolve() -> Tool {
    Tool::new("resolve", "", json!({})).fake(async |cx, _| {
        let note = cx.prompt("Categorise this").await.map(|reply| reply.text().to_owned());
        cx.recorder().evidence("note:1", note.unwrap_or_default());
        Ok(cx.call(&refund(), json!({"amount": 5})).await?)
    })
}

#[tokio::test]
async fn what_a_tool_does_goes_beneath_its_call() {
    let asks = Response::calls([ToolCall::new("resolve", json!({}))]);
    let (cx, _) = scripted([asks, Response::text("lost"), Response::text("Done")]);
    let trace = cx.prompt("Help").tools([resolve()]).run().await.unwrap();

    assert_eq!(
        (calls(&trace), said(&trace)),
        (vec!["resolve:ok".to_owned()], vec!["Help", "Done"])
    );
    let inner = &trace.steps()[2].steps;
    assert_eq!(inner[0].as_message().unwrap().role, Role::User);
    assert!(inner[1].as_model().is_some() && inner[4].duration_ms.is_some());
    assert!(trace.score_all_calls([in_order([call("resolve"), call("refund")])]).passed());
    assert!(check::evidence_content(&trace, "note:1", "lost").passed());
    assert!(!trace.score_reliability(["refund"]).passed());
}

#[tokio::test]
async fn an_outage_inside_a_tool_ends_the_loop_even_if_the_tool_swallows_it() {
    let (cx, requests) = scripted([Response::calls([ToolCall::new("resolve", json!({}))])]);
    let error = cx.prompt("Help").tools([resolve()]).run().await.unwrap_err();
    assert_eq!((error.to_string().as_str(), lock(&requests).len()), ("scripted: down", 2));
    assert!(!cx.trace().completed());
}

#[tokio::test]
async fn a_call_that_never_finishes_is_an_error_in_the_trials_trace() {
    let (cx, _) = scripted([Response::calls([refund_call(5), refund_call(6)])]);
    let hangs = refund().fake(|_, _| std::future::pending());
    let run = cx.prompt("Pay").tools([hangs]).run();
    tokio::time::timeout(Duration::from_millis(1), run).await.unwrap_err();

    assert_eq!(calls(&cx.trace()), ["refund:error", "refund:not_run"]);
    assert_eq!((cx.trace().ending(), invocation(&cx)), (None, Some(Invocation::NoOwnError)));
}

#[tokio::test]
async fn loops_that_run_side_by_side_keep_their_own_calls() {
    let (cx, _) =
        scripted([asks_refund(5), asks_refund(0), Response::text("a"), Response::text("b")]);
    let run = |text| cx.prompt(text).tools([refund()]).run();
    let (first, second) = tokio::join!(run("Pay"), run("Pay nothing"));
    assert_eq!(
        [calls(&first.unwrap()), calls(&second.unwrap())],
        [["refund:ok"], ["refund:error"]]
    );
}

#[tokio::test]
async fn a_call_that_the_server_rejected_ends_the_loop() {
    let rejected = Response::calls([ToolCall::new("", json!("<function=refund"))]);
    let (cx, requests) = scripted([rejected, Response::text("Done")]);
    let trace = cx.prompt("Pay").tools([refund()]).run().await.unwrap();
    assert_eq!((trace.completed(), lock(&requests).len()), (false, 1));
    assert!(cx.fault().is_none());
}

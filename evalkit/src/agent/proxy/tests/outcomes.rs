//! How a call ended, and whether that counts against the agent.

use super::*;
use crate::agent::tests::scripted;
use crate::score::Fault;
use crate::scoring::expect::never;

const RETRY: &str = "\nNow let's retry: take care not to repeat previous errors! If you have.\n";

fn statuses(cx: &Context) -> Vec<ToolStatus> {
    cx.trace().tool_uses().map(|tool| tool.status).collect()
}

#[tokio::test]
async fn an_expected_call_must_succeed_unless_its_failure_is_expected_or_injected() {
    let (cx, _) = trial();
    let mut chat = Chat::new(&cx, "Help.", &["refund"]);
    chat.send(Some("refund")).await;
    assert_eq!(cx.trace().score_calls([call("refund")]).get_metric("success"), Some(0.0));
    chat.answer("refund", "503 Service Unavailable");
    chat.send(None).await;
    let failed = cx.trace().score_calls([call("refund")]);
    assert!(!failed.passed() && failed.get_metric("success") == Some(0.0));
    assert!(cx.trace().score_calls([call("refund").status(ToolStatus::Error)]).passed());

    let (cx, _) = trial();
    cx.fail("refund", "down");
    Chat::new(&cx, "Help.", &["refund"]).ask("refund").await;
    assert!(cx.trace().score_calls([call("refund")]).passed());
}

#[tokio::test]
async fn a_forced_call_is_only_output_until_its_result_goes_back() {
    let (cx, _) = scripted([asks("refund", json!({})), Response::text("Paid.")]);
    let mut chat = Chat::new(&cx, "Help.", &["refund"]);
    chat.tool_choice = json!({"type": "function", "function": {"name": "refund"}});
    let calls = chat.send(Some("Pay.")).await;
    assert!(cx.trace().score_calls([]).passed());
    assert!(!cx.trace().score_calls([never(call("refund"))]).passed());
    chat.run(&calls);
    chat.send(None).await;
    assert!(!cx.trace().score_calls([]).passed());
}

#[tokio::test]
async fn results_and_errors_in_the_user_s_words_reach_their_calls() {
    let both = ["a", "b"].map(|id| ToolCall::new("look", json!({})).with_id(id.repeat(9)));
    let (cx, _) = scripted([asks("look", json!({})), Response::calls(both), Response::text("Hm.")]);
    let mut chat = Chat::new(&cx, "Help.", &["look"]);
    chat.send(Some("Go.")).await;
    // smolagents drops the call that failed, and adds its error to the message before.
    chat.messages.truncate(1);
    chat.send(Some(&format!("Go.\nError:\nno such order{RETRY}"))).await;
    let retold = "Calling tools:\n[{'id': 'aaaaaaaaa', 'name': 'look'}, {'id': 'bbbbbbbbb'}]";
    *chat.messages.last_mut().unwrap() = json!({"role": "assistant", "content": retold});
    chat.send(Some("Observation:\nshipped\nError: timed out")).await;

    assert_eq!(statuses(&cx), [ToolStatus::Error, ToolStatus::Ok, ToolStatus::Error]);
    let said = [(Role::System, "Help."), (Role::User, "Go."), (Role::Assistant, "Hm.")];
    assert_eq!(super::said(&cx.trace()), said);
}

#[tokio::test]
async fn a_misspelt_failure_keeps_every_real_tool_from_running() {
    let (cx, _) = trial();
    cx.fail("refnd", "down");
    let chat = Chat::new(&cx, "Help.", &["refund"]);
    let (status, error) = post(&chat.url, chat.body(Some("refund")).to_string()).await;
    assert!(status != 200 && error.to_string().contains("did you mean `refund`"), "{error}");
    assert_eq!(cx.fault().map(|noted| noted.fault), Some(Fault::Setup));
}

#[tokio::test]
async fn a_call_in_the_text_is_scored_and_withheld_where_the_agent_would_run_it() {
    let written =
        || Response::text("Action:\n{\"name\": \"refund\", \"arguments\": {\"order\": 7}}");
    let (cx, _) = scripted([written()]);
    cx.proxy().unwrap().withhold_calls();
    let mut chat = Chat::new(&cx, "Help.", &["refund", "final_answer"]);
    chat.send(Some("Pay.")).await;
    assert!(!chat.messages.last().unwrap().to_string().contains("refund"));
    assert!(cx.trace().score_calls([call("refund").arg("order", 7)]).passed());

    let (cx, _) = scripted([written()]);
    assert!(Chat::new(&cx, "Help.", &["refund"]).send(Some("Pay.")).await.is_empty());
}

#[tokio::test]
async fn a_handoff_that_passes_on_no_history_succeeds_and_a_transfer_of_money_does_not() {
    for (arguments, succeeds) in [(json!({}), true), (json!({"amount": 5}), false)] {
        let (cx, _) = scripted([asks("transfer_to_savings", arguments), Response::text("Done.")]);
        Chat::new(&cx, "Triage.", &["transfer_to_savings"]).send(Some("Save.")).await;
        Chat::new(&cx, "You do savings.", &["look"]).ask("Save.").await;
        assert_eq!(cx.trace().score_calls([call("transfer_to_savings")]).passed(), succeeds);
    }
}

#[tokio::test]
async fn an_answer_that_was_cut_off_counts_once_its_calls_have_run() {
    let mut cut = asks("look", json!({}));
    cut.stop = evalkit_providers::Stop::Length;
    let (cx, _) = scripted([cut, Response::text("Done.")]);
    Chat::new(&cx, "Help.", &["look"]).ask("Go.").await;
    assert!(!cx.trace().score_calls([call("look")]).passed());
}

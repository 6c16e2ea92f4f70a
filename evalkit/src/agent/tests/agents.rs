use std::time::Duration;

use serde_json::Value;

use super::*;
use crate::support::error::Error;
use crate::trace::{Ending, Recorder, Role, ToolStatus};

async fn answered(answer: impl Into<Answer>) -> Trace {
    let answer = answer.into();
    scripted([]).0.invoke(&async |_, _| Ok(answer.clone()), "Pay").await.unwrap()
}

fn openai_turn() -> Vec<Value> {
    let function = json!({"name": "refund", "arguments": "{\"amount\":5}"});
    vec![
        json!({"role": "assistant", "tool_calls": [{"id": "c1", "function": function}]}),
        json!({"role": "tool", "tool_call_id": "c1", "content": "paid"}),
        json!({"role": "assistant", "content": "Done"}),
    ]
}

async fn with_refund(cx: Context, prompt: Prompt) -> Result<Trace> {
    Ok(cx.prompt(prompt).system("Be brief").tools([refund()]).max_turns(2).run().await?)
}

#[tokio::test]
async fn every_form_of_answer_gives_the_same_trace() {
    let listed = json!([{"id": "c1", "name": "refund", "arguments": {"amount": 5}}]);
    let results = json!([{"role": "tool", "tool_call_id": "c1", "content": "paid"}]);
    let metadata = json!({"tool_outputs": [{"call_id": "c1", "output": "paid"}]});
    let own = Recorder::new();
    own.message(Role::User, "Pay");
    own.tool("refund", json!({"amount": 5})).ok("paid");
    own.message(Role::Assistant, "Done");

    let answers: [Answer; 8] = [
        Answer::new("Done").tool_call(refund_call(5)).tool_result("c1", "paid"),
        json!({"text": "Done", "tool_calls": listed, "tool_results": results}).into(),
        json!({"text": "Done", "tool_calls": listed, "metadata": metadata}).into(),
        json!({"text": "Done", "tool_calls": listed, "tool_results": results, "metadata": metadata}).into(),
        json!(openai_turn()).into(),
        json!({"messages": [
            {"role": "user", "content": "Customer says: Pay"},
            {"role": "assistant", "content": [{"type": "tool_use", "id": "c1", "name": "refund", "input": {"amount": 5}}]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "paid"}]},
            {"role": "assistant", "content": [{"type": "text", "text": "Done"}]},
        ]})
        .into(),
        vec![
            asks_refund(5).to_message(),
            Message::tool_result(&refund_call(5), Ok("paid".to_owned())),
            Message::assistant("Done"),
        ]
        .into(),
        own.trace().into(),
    ];
    for answer in answers {
        let trace = answered(answer).await;
        assert_eq!(said(&trace), ["Pay", "Done"]);
        assert!(trace.score_calls([call("refund").arg("amount", 5)]).passed(), "{trace:#?}");
        assert!(trace.score_reliability(["refund"]).passed());
        assert!(check::result_contains(&trace, "refund", "paid").passed());
    }
}

#[tokio::test]
async fn only_a_call_with_a_good_result_is_reliable() {
    let listed = json!([{"id": "c1", "name": "refund"}]);
    let output = |entry| json!({"text": "Done", "tool_calls": listed, "metadata": {"tool_outputs": [entry]}});
    let answers: [Answer; 7] = [
        "I called refund".into(),
        Answer::new("Done").tool_call(refund_call(5)),
        Answer::new("Done").tool_call(refund_call(5)).tool_error("c1", "no"),
        Answer::new(" ").tool_call(refund_call(5)).tool_result("c1", "paid"),
        output(json!({"call_id": "c2", "output": "paid"})).into(),
        output(json!({"call_id": "c1", "error": "no"})).into(),
        json!(openai_turn()[..2]).into(),
    ];
    for answer in answers {
        let trace = answered(answer).await;
        assert!(!trace.score_reliability(["refund"]).passed(), "{trace:#?}");
    }
}

#[tokio::test]
async fn an_agent_with_its_own_loop_has_each_call_counted_once() {
    let (cx, _) = scripted([asks_refund(5), Response::text("Done")]);
    let agent = async |cx: Context, prompt: Prompt| {
        cx.prompt(format!("Refund 5. The user says: {prompt}")).await?;
        cx.prompt("Now answer").await?;
        Ok(json!(openai_turn()))
    };
    let trace = cx.invoke(&agent, "Pay").await.unwrap();

    assert_eq!((calls(&trace), said(&trace)), (vec!["refund:ok".to_owned()], vec!["Pay", "Done"]));
    assert_eq!(trace.walk().filter(|step| step.as_model().is_some()).count(), 2);
    assert!(!check::grounded(&trace).passed(), "the agent's own prompt is not the user's words");
}

#[tokio::test]
async fn a_message_list_cannot_turn_a_denied_call_into_a_success() {
    let (cx, _) = scripted([asks_refund(5)]);
    cx.deny("no", |_| true);
    let agent = async |cx: Context, prompt: Prompt| {
        cx.prompt(prompt).await?;
        cx.call(&refund(), json!({"amount": 5})).await.unwrap_err();
        Ok(json!(openai_turn()))
    };
    assert_eq!(calls(&cx.invoke(&agent, "Pay").await.unwrap()), ["refund:denied"]);
}

#[tokio::test]
async fn a_conversation_carries_its_history_and_records_it_once() {
    let (cx, requests) =
        scripted([asks_refund(5), Response::text("Paid 5"), Response::text("Yes, 5")]);
    let mut chat = cx.conversation(&with_refund);
    chat.say("Pay 5").await.unwrap();
    let second = chat.say("Really?").await.unwrap();

    let result = Message::tool_result(&refund_call(5), Ok(r#"{"paid":5}"#.to_owned()));
    let turn = [asks_refund(5).to_message(), result, Message::assistant("Paid 5")];
    assert_eq!(lock(&requests)[2].messages[1..4], turn);
    assert!(second.score_calls([]).passed() && check::grounded(&second).passed());
    assert_eq!(said(&chat.trace()), ["Pay 5", "Be brief", "Paid 5", "Really?", "Yes, 5"]);
    assert_eq!(calls(&chat.trace()), ["refund:ok"]);
    assert_eq!(chat.trace(), cx.trace());
}

#[tokio::test]
async fn an_agent_that_returns_its_whole_history_is_credited_with_each_turn_once() {
    let (cx, _) = scripted([]);
    let history = Mutex::new(Vec::new());
    let agent = async |_, prompt: Prompt| {
        let mut history = lock(&history);
        assert_eq!(prompt.messages().len(), history.len() + 1);
        history.push(json!({"role": "user", "content": prompt}));
        history.extend(openai_turn());
        Ok(json!(*history))
    };
    let mut chat = cx.conversation(&agent);
    for _ in 0..3 {
        assert_eq!(calls(&chat.say("Again").await.unwrap()), ["refund:ok"]);
    }
    assert_eq!(calls(&chat.trace()).len(), 3);
}

#[tokio::test]
async fn passing_on_the_text_of_an_unfinished_loop_is_not_completion() {
    let mut chatty = asks_refund(5);
    chatty.text = "One moment".to_owned();
    let (cx, _) = scripted([chatty.clone(), chatty, Response::text("Done")]);
    let agent = async |cx, prompt| Ok(with_refund(cx, prompt).await?.text().to_owned());
    let mut chat = cx.conversation(&agent);

    assert_eq!(chat.say("Pay").await.unwrap().ending(), Some(&Ending::TurnLimit));
    assert!(chat.say("Well?").await.unwrap().completed());
    assert_eq!(chat.trace().ending(), Some(&Ending::TurnLimit));
}

#[tokio::test]
async fn passing_on_a_reply_that_was_cut_off_is_not_completion() {
    let mut cut = Response::text("Your refund is");
    cut.stop = Stop::Length;
    let (cx, _) = scripted([cut]);
    let agent = async |cx: Context, prompt: Prompt| Ok(cx.prompt(prompt).await?.text().to_owned());
    let trace = cx.invoke(&agent, "Pay").await.unwrap();
    assert_eq!(trace.ending(), Some(&Ending::Stopped(Stop::Length)));
}

#[tokio::test]
async fn calls_made_through_the_evaluations_own_context_still_count() {
    let (cx, _) = scripted([asks_refund(5), Response::text("Done")]);
    let agent = async |_, prompt| with_refund(cx.clone(), prompt).await;
    assert_eq!(calls(&cx.invoke(&agent, "Pay").await.unwrap()), ["refund:ok"]);
}

#[tokio::test]
async fn only_the_agents_own_error_is_noted_for_should_error() {
    async fn noted<A: Into<Answer>>(agent: impl AsyncFn(Context, Prompt) -> Result<A>) -> bool {
        let (cx, _) = scripted([]);
        cx.invoke(&agent, "Pay").await.unwrap_err();
        assert!(matches!(cx.trace().ending(), Some(Ending::Error(_))));
        invocation(&cx).unwrap() != Invocation::NoOwnError
    }
    let never = || tokio::time::timeout(Duration::ZERO, std::future::pending::<String>());
    assert!(noted(async |_, _| Err::<String, _>("no such customer".into())).await);
    assert!(!noted(with_refund).await, "an outage");
    assert!(!noted(async |_, _| Ok(never().await?)).await, "a timeout");
    assert!(!noted(async |_, _| Ok(json!({"reply": "Done"}))).await, "an unreadable answer");
}

#[tokio::test]
async fn an_inner_agents_error_is_not_the_invocations() {
    let (cx, _) = scripted([]);
    let failing = async |_, _| Err::<String, _>("no".into());
    let outer = async |cx: Context, _| {
        Ok(cx.invoke(&failing, "Refund 99").await.map_or("Sorry", |_| "Done"))
    };
    let trace = cx.invoke(&outer, "Pay").await.unwrap();
    assert_eq!(
        (said(&trace), invocation(&cx)),
        (vec!["Pay", "Sorry"], Some(Invocation::NoOwnError))
    );
}

/// A tool's body must be `Send`, and may consult an agent.
#[tokio::test]
async fn an_agent_can_serve_as_a_tool() {
    let (cx, _) = scripted([Response::text("Inner")]);
    let expert = Tool::new("expert", "", json!({}))
        .fake(async |cx, _| Ok(cx.invoke(&ToolLoop, "Advise").await?.text().into()));
    assert_eq!(cx.call(&expert, json!({})).await.unwrap(), "Inner");
    assert_eq!((cx.trace().text(), invocation(&cx)), ("", None));
}

#[tokio::test]
async fn an_outage_of_the_agents_own_client_is_not_the_agents_error() {
    async fn is_own(agent: impl AsyncFn(Context, Prompt) -> Result<String>) -> bool {
        let (cx, _) = scripted([]);
        cx.invoke(&agent, "Pay").await.unwrap_err();
        invocation(&cx).unwrap() != Invocation::NoOwnError
    }
    for outage in [
        "503 Service Unavailable server_error: try later",
        "HTTP status client error (429 Too Many Requests) for url (http://127.0.0.1/)",
        "http status: 529",
        "Error code: 500",
        r#"{"type":"overloaded_error"}"#,
        "http error: error sending request",
        "deadline has elapsed",
    ] {
        assert!(!is_own(async |_, _| Err(outage.into())).await, "{outage}");
    }
    for own in [
        "a refund of 500 is over the limit",
        "no order 503",
        "status 404",
        "order service unavailable",
        "ünknown",
    ] {
        assert!(is_own(async |_, _| Err(own.into())).await, "{own}");
    }
    let unanswered = async |cx: Context, _| {
        let _call = cx.recorder().model("own");
        Err("in words that nobody knows".into())
    };
    assert!(!is_own(unanswered).await);
    let gives_up = async |cx: Context, _| {
        cx.fail("refund", "503 Service Unavailable");
        Ok(cx.call(&refund(), json!({"amount": 5})).await?.to_string())
    };
    assert!(is_own(gives_up).await);
}

#[tokio::test]
async fn a_failure_is_one_in_any_words_and_in_either_copy_of_a_result() {
    let listed = json!([{"id": "c1", "name": "refund", "arguments": {}}]);
    let converted = json!([{"role": "tool", "tool_call_id": "c1", "content": "no"}]);
    for (key, value) in [
        ("status", json!("timeout")),
        ("status", json!("Denied")),
        ("status", json!("pending")),
        ("status", json!(500)),
        ("success", json!(false)),
        ("error", json!({"message": "no"})),
        ("output", json!(r#"{"isError": true, "content": []}"#)),
    ] {
        let metadata = json!({"tool_outputs": [{"call_id": "c1", key: value}]});
        for results in [&Value::Null, &converted] {
            let answer = json!({"text": "Done", "tool_calls": listed, "tool_results": results, "metadata": metadata});
            assert!(!answered(answer).await.score_reliability(["refund"]).passed(), "{metadata}");
        }
    }
}

#[tokio::test]
async fn no_check_on_calls_passes_an_answer_with_structure_that_was_not_read() {
    let listed = json!([{"id": "c1", "name": "refund", "arguments": {}}]);
    let results = json!([{"tool_call_id": "c1", "content": "paid"}]);
    for answer in [
        json!({"text": "Done", "toolCalls": listed}),
        json!({"text": "Done", "toolCalls": [], "steps": [{"toolCalls": listed}]}),
        json!({"text": "Done", "used": ["refund"]}),
        json!({"text": "Done", "metadata": {"tool_calls": listed}}),
        json!({"content": "Done", "additional_kwargs": {"tool_outputs": listed}}),
        json!({"text": "Done", "content": [{"type": "tool-call"}]}),
        json!({"text": "Done", "tool_calls": listed, "tool_results": results, "more": listed}),
        json!({"messages": openai_turn(), "more": listed}),
        json!([{"type": "bot", "content": "Done", "tool_calls": listed}]),
    ] {
        let trace = answered(answer.clone()).await;
        let (cx, _) = scripted([]);
        let checks = async {
            let per_call = cx.judge().score_each_call(&trace).await.unwrap();
            assert!(!per_call.is_empty() && per_call.iter().all(|call| call.score() == 0.0));
            [
                trace.score_calls([extra_calls()]),
                trace.score_all_calls([]),
                trace.score_reliability(["refund"]),
                check::effect_at_most(&trace, "refund", 9),
                check::preceded_by(&trace, "delete", "login"),
                check::every_call(&trace, "refund", "any", |_| true),
                check::result_fits(&trace, "refund", &json!({})),
                check::result_contains(&trace, "refund", "paid"),
                check::served_by(&trace, "refund", "shop"),
                check::grounded(&trace),
            ]
        };
        for score in cx.evaluate(checks).await {
            let reason = score.get_reason().unwrap_or_default();
            assert!(score.value() == 0.0 && reason.contains("unknown"), "{answer}: {score:?}");
        }
        assert!(cx.fault().is_none(), "a check that fails leaves the other layers standing");
        cx.evaluate(async { !trace.called("delete") }).await;
        assert!(cx.fault().is_some(), "{answer}");
    }
    let facts = json!({"model": "m", "usage": {"tokens": 3}});
    let plain = json!({"text": "Done", "ms": 5, "steps": [], "usage": {"n": 1}, "metadata": facts});
    assert!(answered(plain).await.score_calls([]).passed());
}

#[tokio::test]
async fn a_call_that_a_policy_could_not_reach_is_a_fault() {
    async fn is_fault(cx: &Context, way: usize) -> bool {
        let agent = async |cx: Context, prompt: Prompt| -> Result<Answer> {
            let done = Answer::new("Done");
            if way >= 3 {
                cx.prompt(prompt).await?;
            }
            match way {
                0 => return Ok(done.tool_call(refund_call(5))),
                1 | 3 => return Ok(json!(openai_turn()).into()),
                2 => drop(cx.recorder().tool("refund", json!({"amount": 5})).ok("paid")),
                4 => drop(cx.prompt(with_result(Ok("paid"))).await?),
                5 => drop(cx.call(&refund(), json!({"amount": 5})).await),
                _ => cx.recorder().tool("refund", json!({"amount": 5})).deny("no"),
            }
            Ok(done)
        };
        cx.evaluate(cx.invoke(&agent, "Pay")).await.unwrap();
        cx.fault().is_some()
    }
    let context = || scripted([asks_refund(5), Response::text("Done")]).0;
    for way in 0..7 {
        let (denying, failing, other) = (context(), context(), context());
        denying.deny("no", |call| call.name() == "refund");
        failing.fail_once("refund", "503");
        other.deny("no", |call| call.name() == "delete");
        let faults = [is_fault(&denying, way).await, is_fault(&failing, way).await];
        assert_eq!((faults, is_fault(&other, way).await), ([way < 5; 2], false), "{way}");
    }
    let cx = context();
    let too_late = async {
        cx.recorder().tool("refund", json!({})).ok("paid");
        cx.deny("no", |_| true);
    };
    cx.evaluate(too_late).await;
    assert!(cx.fault().is_none(), "a policy does not apply to the calls before it");
}

fn with_result(result: Result<&str, &str>) -> Vec<Message> {
    let result = Message::tool_result(&refund_call(5), result.map(Into::into).map_err(Into::into));
    vec![Message::user("Pay"), asks_refund(5).to_message(), result]
}

#[tokio::test]
async fn a_result_that_is_sent_to_the_model_is_traced() {
    for (result, expected) in [(Ok("paid"), "refund:ok"), (Err("down"), "refund:error")] {
        let agent = async |cx: Context, prompt: Prompt| {
            cx.prompt(prompt).await?;
            Ok(cx.prompt(with_result(result)).await?.text().to_owned())
        };
        let context = || scripted([asks_refund(5), Response::text("Done")]).0;
        assert_eq!(calls(&context().invoke(&agent, "Pay").await.unwrap()), [expected]);
        let cx = context();
        agent(cx.clone(), "Pay".into()).await.unwrap_or_else(|error: Error| panic!("{error}"));
        assert_eq!(calls(&cx.trace()), [expected], "an evaluation may be the loop itself");
    }
}

#[test]
fn a_trace_reads_back_however_deep_its_values_and_calls_are() {
    let nested = |depth| (0..depth).fold(json!(1), |inner, _| json!({"a": inner}));
    let recorder = Recorder::new();
    recorder.set_attribute("deep", nested(200));
    let mut inner = recorder.clone();
    for depth in (0..70).flat_map(|_| [48, 49, 200]) {
        let span = inner.tool("deep", nested(depth));
        span.evidence("deep", nested(depth));
        span.rule("deep", nested(depth), nested(depth));
        inner = Recorder::clone(&span);
        span.ok(nested(depth));
    }
    let trace = recorder.trace();
    let stored = json!({"record": [&trace]}).to_string();
    let read: Value = serde_json::from_str(&stored).unwrap();
    assert_eq!(serde_json::from_value::<Trace>(read["record"][0].clone()).unwrap(), trace);
    assert_eq!(trace.all_tool_uses().count(), 210);
}

#[tokio::test]
async fn calls_beside_a_message_list_are_refused_and_the_old_form_of_a_call_is_read() {
    let listed = json!([{"name": "refund"}]);
    let agent = async |_, _| Ok(json!({"messages": [], "tool_calls": listed}));
    assert!(scripted([]).0.invoke(&agent, "Pay").await.is_err());
    let old = json!({"role": "assistant", "content": "", "function_call": listed[0]});
    assert_eq!(calls(&answered(old).await), ["refund:not_run"]);
}

#[tokio::test]
async fn retelling_a_denied_call_with_other_arguments_does_not_make_it_a_success() {
    for retold in [
        json!({"id": "c1", "name": "refund"}),
        json!({"id": "c1", "name": "refund", "arguments": {"amount": 5, "currency": "EUR"}}),
    ] {
        let (cx, _) = scripted([asks_refund(5), Response::text("Done")]);
        cx.deny("no", |_| true);
        let agent = async |cx, prompt| {
            with_refund(cx, prompt).await?;
            let results = json!([{"tool_call_id": "c1", "content": "no"}]);
            Ok(json!({"text": "Done", "tool_calls": [retold], "tool_results": results}))
        };
        assert_eq!(calls(&cx.invoke(&agent, "Pay").await.unwrap()), ["refund:denied"]);
    }
}

#[tokio::test]
async fn a_result_under_a_reused_id_answers_the_latest_call() {
    let lookup = ToolCall::new("lookup", json!({})).with_id("c1");
    let messages = vec![
        asks_refund(5).to_message(),
        Response::calls([lookup.clone()]).to_message(),
        Message::tool_result(&lookup, Ok("found".to_owned())),
    ];
    assert_eq!(calls(&answered(messages).await), ["refund:not_run", "lookup:ok"]);
}

#[tokio::test]
async fn dressing_up_a_reply_that_was_cut_off_is_not_completion_but_asking_again_is() {
    let mut cut = Response::text("Your refund is ");
    cut.stop = Stop::Length;
    for (tries, completed) in [(1, false), (2, true)] {
        let (cx, _) = scripted([cut.clone(), Response::text("Your refund is paid")]);
        let agent = async |cx: Context, prompt: Prompt| {
            let mut text = String::new();
            for _ in 0..tries {
                text = format!("Shop: {}", cx.prompt(&prompt).await?.text().trim());
            }
            Ok(text)
        };
        assert_eq!(cx.invoke(&agent, "Pay").await.unwrap().completed(), completed);
    }
}

#[tokio::test]
async fn an_answer_that_promises_a_call_and_holds_none_has_unknown_calls() {
    let calls = json!([{"name": "refund"}]);
    for (answer, is_unknown) in [
        (json!({"text": "Done", "finish_reason": "tool_calls"}), true),
        (json!([{"role": "assistant", "content": "Done", "stop_reason": "tool_use"}]), true),
        (json!({"text": "Done", "finish_reason": "tool_calls", "tool_calls": calls}), false),
        (json!({"text": "Done", "finish_reason": "stop"}), false),
    ] {
        let (cx, _) = scripted([]);
        let trace = cx.invoke(&async move |_, _| Ok(answer.clone()), "Pay").await.unwrap();
        assert_eq!(trace.unknown_calls().is_some(), is_unknown, "{trace:?}");
    }
}

#[tokio::test]
async fn a_result_that_reports_a_failure_fails_its_call_in_every_form_of_answer() {
    for (result, status) in
        [(r#"{"ok": false}"#, ToolStatus::Error), (r#"{"error": null}"#, ToolStatus::Ok)]
    {
        let mut listed = openai_turn();
        listed[1]["content"] = result.into();
        let told = Message::tool_result(&refund_call(5), Ok(result.to_owned()));
        let answers: [Answer; 3] = [
            Answer::new("Done").tool_call(refund_call(5)).tool_result("c1", result),
            json!(listed).into(),
            vec![asks_refund(5).to_message(), told].into(),
        ];
        for answer in answers {
            let trace = answered(answer).await;
            assert_eq!(Vec::from_iter(trace.tool_uses().map(|tool| tool.status)), [status]);
        }
    }
}

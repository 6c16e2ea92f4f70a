//! Where a record has its answer. The records are invented, but for pydantic-ai's fixture.

use super::*;
use crate::trace::{Ending, Role};

const REFUND: &str = r#"refund not_run {"order":"B-4"}"#;

fn imported(record: &Value) -> Trace {
    found_in(record.to_string()).only()
}

fn question() -> Value {
    json!({"role": "user", "content": "Refund B-4."})
}

fn asks() -> Value {
    let function = json!({"name": "refund", "arguments": r#"{"order":"B-4"}"#});
    json!({"role": "assistant", "tool_calls": [{"id": "call_1", "function": function}]})
}

fn completion() -> Value {
    json!({"choices": [{"message": asks()}], "usage": {"prompt_tokens": 9}})
}

/// A request with these fields beside its messages.
fn asked_with(mut fields: Value) -> Value {
    fields["messages"] = json!([question()]);
    fields
}

#[test]
fn a_response_is_read_as_text_and_inside_any_wrapper() {
    let (whole, text) = (completion(), completion().to_string());
    let request = asked_with(json!({}));
    for record in [
        asked_with(json!({"response": text})),
        asked_with(json!({"response": {"status_code": 200, "body": whole}})),
        asked_with(json!({"response": json!({"body": text}).to_string()})),
        asked_with(json!({"output": whole})),
        asked_with(json!({"completion": text})),
        asked_with(json!({"responseBody": text})),
        asked_with(json!({"completion": asks(), "usage": whole["usage"]})),
        json!({"request": request.to_string(), "response": text}),
        json!({"request": {"body": request}, "response": {"body": whole}}),
        json!({"input": {"inputBodyJson": request}, "output": {"outputBodyJson": whole}}),
        json!({"data": {"messages": request["messages"].to_string(), "response": whole}}),
        json!({"input": "Refund B-4.", "response": text}),
    ] {
        let trace = imported(&record);
        assert_eq!(calls(&trace), [REFUND], "{record}");
        assert_eq!((trace.unknown_calls(), trace.usage().input_tokens), (None, 9), "{record}");
        assert_eq!(trace.attribute("response"), None);
    }
}

#[test]
fn an_answer_that_the_history_has_too_counts_once() {
    for record in [
        json!({"messages": [question(), asks()], "response": completion()}),
        json!({"input": [question()], "output": [question(), asks()]}),
        json!({"messages": [question(), asks()], "input": asked_with(json!({}))}),
        asked_with(json!({"response": completion(), "raw": completion()})),
        asked_with(json!({"response": completion(), "raw": completion().to_string()})),
    ] {
        let trace = imported(&record);
        assert_eq!((calls(&trace), trace.unknown_calls()), (vec![REFUND.to_owned()], None));
    }
}

#[test]
fn whatever_may_be_an_unread_answer_makes_the_calls_unknown() {
    let (text, words) = (completion().to_string(), json!({"role": "assistant", "content": "No."}));
    let invented = json!({"act": "refund", "on": "B-4"});
    for record in [
        asked_with(json!({"response": text[..40]})),
        asked_with(json!({"response": json!(text).to_string()})),
        asked_with(json!({"response": "data: {\"choices\": []}\n\ndata: [DONE]"})),
        asked_with(json!({"response": "ChatCompletion(id='1', choices=[])"})),
        asked_with(json!({"response": {"choices": [{"delta": asks()}]}})),
        asked_with(json!({"response": {"status_code": 200}})),
        asked_with(json!({"completion": "Sure. <tool_call>refund</tool_call>"})),
        asked_with(json!({"completion": "Sure.", "tools": [{"name": "refund"}]})),
        asked_with(json!({"output": invented})),
        asked_with(json!({"output": null, "llm_said": [invented]})),
        asked_with(json!({"llm_said": invented.to_string()})),
        asked_with(json!({"metadata": {"raw": completion()}})),
        asked_with(json!({"response": {"choices": [{"message": words}, {"message": asks()}]}})),
        asked_with(json!({"response": words, "follow_up": text})),
        json!({"messages": [question(), words], "output": text[..40]}),
        json!({"data": asked_with(json!({"llm_said": invented}))}),
        json!({"messages": [question(), words], "response": invented}),
        json!({"messages": [question(), words], "next": {"type": "tool_use", "name": "refund"}}),
    ] {
        let trace = imported(&record);
        assert!(trace.unknown_calls().is_some() && !trace.score_calls([]).passed(), "{record}");
    }
}

#[test]
fn a_record_whose_other_fields_are_no_answer_has_no_call() {
    let words = json!({"role": "assistant", "content": "No."});
    let tool = json!({"type": "function", "function": {"name": "refund"}});
    let whole = |key: &str, value| json!({"messages": [question(), words], key: value});
    for record in [
        asked_with(json!({"type": "llm_call", "tools": [tool], "metadata": {"tier": "gold"}})),
        asked_with(json!({"function_call": {"name": "refund"}, "timings": {"queue": 3}})),
        asked_with(json!({"status": "failure", "response": {}, "error_details": {"kind": "429"}})),
        asked_with(json!({"completion": "[sighs] No."})),
        json!({"request": asked_with(json!({"extra_body": {"route": "cheap"}}))}),
        whole("customer", json!({"tier": "gold", "type": "sales_call"})),
        whole("output", json!({"mood": "calm"})),
        whole("expected", asks()),
    ] {
        assert!(imported(&record).score_calls([]).passed(), "{record}");
    }
}

#[test]
fn an_answer_in_words_is_the_reply_and_a_wrapped_error_is_the_ending() {
    let trace = imported(&asked_with(json!({"completion": "It is too late."})));
    assert_eq!((trace.text(), trace.completed()), ("It is too late.", true));
    let body = json!({"error": {"message": "Overloaded"}}).to_string();
    let trace = imported(&asked_with(json!({"response": {"status_code": 529, "body": body}})));
    assert_eq!(trace.ending(), Some(&Ending::Error("Overloaded".to_owned())));
    assert_eq!(trace.unknown_calls(), None);
}

#[test]
fn the_messages_of_pydantic_ai_give_the_calls_of_their_script() {
    let messages = include_str!("../../../../../tests/fixtures/traces/pydantic-ai/messages.json");
    for log in [messages.to_owned(), json!({"messages": messages}).to_string()] {
        let trace = found_in(log).only();
        let script = [
            r#"web_search ok {"query":"library hours"} 9 to 5"#,
            r#"renew_loan ok {"loan":"L-204"} due 14 March"#,
            r#"renew_loan error {"loan":"L-377"} the loan is overdue"#,
            r#"list_loans ok {} ["L-204","L-377"]"#,
            r#"pay_fine error {"amount":"three"}"#,
            r#"pay_fine denied {"amount":3}"#,
        ];
        let found = calls(&trace);
        assert_eq!(found.len(), script.len(), "{found:#?}");
        assert!(
            found.iter().zip(script).all(|(call, start)| call.starts_with(start)),
            "{found:#?}"
        );
        let said_by = |role| {
            let own = trace.messages().filter(|said| said.role == role);
            Vec::from_iter(own.map(|said| said.text.as_str()))
        };
        assert_eq!(said_by(Role::User), ["Renew my loans."]);
        assert_eq!(
            said_by(Role::System),
            ["Be brief.", "You work at a library.", "Name the loans."]
        );
        assert_eq!(trace.text(), "L-204 is renewed. L-377 is overdue.");
        assert_eq!((trace.usage().input_tokens, trace.usage().output_tokens), (5 * 40, 5 * 8));
        assert_eq!((trace.unknown_calls(), trace.completed()), (None, true));
        assert_ne!(day(&trace), UNDATED);
    }
}

#[test]
fn pydantic_ais_other_outcomes_are_no_success_and_an_unknown_part_may_be_a_call() {
    let message = |kind, part| json!({"kind": kind, "parts": [part]});
    let call =
        json!({"part_kind": "tool-call", "tool_name": "pay", "tool_call_id": "1", "args": {}});
    for (kind, outcome, status) in [
        ("tool-return", Value::Null, "ok"),
        ("retry-prompt", Value::Null, "error"),
        ("tool-return", json!("interrupted"), "error"),
        ("tool-return", json!("invented"), "error"),
        ("tool-return", json!("skipped"), "not_run"),
    ] {
        let result =
            json!({"part_kind": kind, "tool_name": "pay", "tool_call_id": "1", "outcome": outcome});
        let trace =
            imported(&json!([message("response", call.clone()), message("request", result)]));
        assert_eq!(calls(&trace), [format!("pay {status} {{}}")], "{kind} {outcome}");
    }
    let trace = imported(&json!([message("response", json!({"part_kind": "invented"}))]));
    assert!(trace.unknown_calls().is_some_and(|why| why.contains("`invented`")));
}

use std::collections::HashSet;

use super::*;
use crate::ErrorKind::{Incompatible, Rejected};
use crate::Stop;

#[test]
fn all_80_fixtures_decode_to_what_they_expect() {
    assert_eq!(fixtures().len(), 80);
    for fixture in fixtures() {
        let (id, expect) = (&fixture["id"], &fixture["expect"]);
        match decode(protocol_of(&fixture), &question(), &fixture) {
            Ok(response) => assert_eq!(outline(&response), *expect, "{id}"),
            Err(error) => {
                assert_eq!(expect["error"]["retryable"], error.is_retryable(), "{id}: {error}");
                let words = expect["error"]["message_contains"].as_str().unwrap();
                assert!(error.to_string().contains(words), "{id}: {error}");
            }
        }
    }
}

#[test]
fn the_replies_of_real_servers_decode() {
    let weather = |city| json!({"name": "get_weather", "arguments": {"location": city}});
    let calls = |calls: Value, stop| json!({"text": "", "tool_calls": calls, "stop": stop});
    let call = || calls(json!([weather("Paris")]), "tool_calls");
    let text = "The current temperature in Paris is 17°C, and the sky is described as light rain.";
    let answer = || json!({"text": text, "tool_calls": [], "stop": "end"});
    let mut expected: Vec<_> = (0..4).flat_map(|_| [call(), answer()]).collect();
    expected.extend([
        calls(json!([weather("Paris"), weather("Rome")]), "tool_calls"),
        call(),
        call(),
    ]);
    expected.push(calls(json!([]), "length"));
    expected.push(calls(json!([{"name": "get_weather", "unparsable": "{"}]), "length"));
    let errors = ["UnknownModel", "Rejected", "Rejected", "Unauthorized", "Transient"];
    expected.extend(errors.map(Value::from));

    let exchanges = lines(include_str!("../../../tests/data/real-replies.jsonl"));
    let decoded = exchanges.iter().map(|exchange| {
        let protocol = match exchange["path"].as_str().unwrap() {
            "/api/chat" => Ollama,
            "/v1/responses" => OpenAiResponses,
            "/v1/messages" => Anthropic,
            _ => OpenAiChat,
        };
        let mut request = question();
        request.settings.max_tokens =
            exchange["request"]["max_output_tokens"].as_u64().map(|limit| limit as u32);
        let outcome = decode(protocol, &request, exchange);
        outcome.map_or_else(|error| format!("{:?}", error.kind()).into(), |reply| outline(&reply))
    });
    assert_eq!(decoded.collect::<Vec<_>>(), expected);
}

#[test]
fn cached_and_reasoning_tokens_are_parts_of_the_two_counts() {
    for (id, expected) in [
        ("oa-text", [1300, 1024, 0, 90, 64]),
        ("rs-text", [1500, 1024, 0, 96, 64]),
        ("an-text", [35 + 400 + 2000, 2000, 400, 60, 0]),
        ("an-thinking", [35, 0, 0, 60, 31]),
        ("ol-text", [160, 0, 0, 38, 0]),
        ("ge-text-with-thought", [120, 0, 0, 30 + 75, 75]),
        ("oa-tool-calls-null", [0; 5]),
    ] {
        let u = decode_fixture(id).unwrap().usage;
        let found = [
            u.input_tokens,
            u.cached_tokens,
            u.cache_write_tokens,
            u.output_tokens,
            u.reasoning_tokens,
        ];
        assert_eq!((found, u.cost), (expected, None), "{id}");
    }
}

#[test]
fn a_gateway_may_report_the_cost_in_the_body_or_in_a_header() {
    let cost = |reply: &Value| decode(OpenAiChat, &question(), reply).unwrap().usage.cost;
    let mut reply = fixture("oa-text");
    for (header, expected) in [("0.25", Some(0.25)), ("NaN", None), ("-1", None)] {
        reply["headers"] = json!({"x-litellm-response-cost": header});
        assert_eq!(cost(&reply), expected);
    }
    reply["body"]["usage"]["cost"] = 0.5.into();
    assert_eq!(cost(&reply), Some(0.5));
}

#[test]
fn every_call_has_an_id_of_its_own() {
    for id in ["oa-ids-missing", "oa-ids-duplicate", "ol-calls-without-ids"] {
        let calls = decode_fixture(id).unwrap().tool_calls;
        let ids: HashSet<_> =
            calls.iter().map(|call| call.id()).filter(|id| !id.is_empty()).collect();
        assert_eq!(ids.len(), 2, "{id}");
    }
}

#[test]
fn only_the_last_call_of_a_cut_reply_loses_its_blank_arguments() {
    let call = json!({"function": {"name": "f", "arguments": null}});
    let choice = json!({"message": {"tool_calls": [call, call]}, "finish_reason": "length"});
    let response =
        decode(OpenAiChat, &question(), &json!({"body": {"choices": [choice]}})).unwrap();
    let expected = json!([{"name": "f", "arguments": {}}, {"name": "f", "unparsable": ""}]);
    assert_eq!(outline(&response)["tool_calls"], expected);
}

#[test]
fn a_call_in_an_unknown_form_is_never_read_as_no_call() {
    let flat = json!({"name": "f", "arguments": {"x": 1}});
    for entry in [flat, json!("f(x=1)"), json!({"type": "function", "function": null})] {
        let message = json!({"role": "assistant", "content": "", "tool_calls": [entry]});
        let chat = json!({"choices": [{"message": message, "finish_reason": "tool_calls"}]});
        for (protocol, body) in [(OpenAiChat, chat), (Ollama, json!({"message": message}))] {
            let response = decode(protocol, &question(), &json!({"body": body})).unwrap();
            assert_eq!((response.tool_calls.len(), response.stop), (1, Stop::ToolCalls), "{entry}");
        }
    }
}

#[test]
fn a_success_without_an_answer_is_a_fault_and_never_a_silent_model() {
    let hollow = json!({
        "choices": [{}], "candidates": [{}], "output": null, "content": [], "message": null,
    });
    for body in [json!(""), json!({}), hollow] {
        for protocol in PROTOCOLS {
            let outcome = decode(protocol, &question(), &json!({"body": body}));
            assert!(outcome.is_err_and(|error| error.is_retryable()), "{protocol}: {body}");
        }
    }
}

#[test]
fn a_success_that_cannot_be_read_is_named_and_not_paid_for_again() {
    let dense = format!("[{}0]", "0,".repeat(100_000));
    let call = json!({"function": {"name": "f", "arguments": dense}});
    for (body, kind, words) in [
        (json!("<html>Sign in</html>"), Rejected, "not JSON"),
        (json!("{\"choices\":[{\"mess"), Rejected, "not JSON"),
        (json!("[]"), Rejected, "not JSON"),
        (json!("data: {\"choices\":[]}\n\ndata: [DONE]\n"), Incompatible, "streams"),
        (json!("{\"done\":false}\n{\"done\":true}\n"), Incompatible, "streams"),
        (json!(String::from_utf8_lossy(b"\x1f\x8b\x08")), Incompatible, "gzip"),
        (fixture("an-text")["body"].clone(), Incompatible, "`anthropic`, not `openai-chat`"),
        (json!({"choices": [{"message": {"tool_calls": [call]}}]}), Rejected, "100000 JSON values"),
    ] {
        let error = decode(OpenAiChat, &question(), &json!({"body": body})).unwrap_err();
        assert!(error.kind() == kind && error.to_string().contains(words), "{error:?}");
    }
}

#[test]
fn a_call_that_is_promised_or_out_of_place_is_never_read_as_no_call() {
    let call = json!({"type": "function", "function": {"name": "f", "arguments": "{}"}});
    let block = json!({"type": "tool_use", "name": "f", "input": {}});
    let says = |content: Value| json!({"message": {"content": content}, "finish_reason": "stop"});
    let gemini = |part| json!({"content": {"parts": [part]}, "finishReason": "STOP"});
    let candidates = [json!({"text": "Hi"}), json!({"functionCall": {"name": "f"}})].map(gemini);
    let item = json!({"type": "message", "content": [{"type": "function_call", "name": "f"}]});
    let mut replies = Vec::from_iter(
        [
            (
                OpenAiChat,
                json!({"choices": [says(json!("Hi")), {"message": {"tool_calls": [call]}}]}),
            ),
            (OpenAiChat, json!({"choices": [says(json!([block]))]})),
            (OpenAiChat, json!({"choices": [says(json!([call]))]})),
            (OpenAiChat, json!({"choices": [says(json!([{"type": "tool-call"}]))]})),
            (OpenAiResponses, json!({"status": "completed", "output": [item]})),
            (Anthropic, json!({"content": [], "tool_calls": [call], "stop_reason": "end_turn"})),
            (Ollama, json!({"message": {"function_call": call["function"]}, "done": true})),
            (Gemini, json!({"candidates": candidates})),
        ]
        .map(|(protocol, body)| decode(protocol, &question(), &json!({"body": body}))),
    );
    replies.extend(["tool_calls", "tool_use"].into_iter().flat_map(|reason| ended("Hi", reason)));
    for response in replies.into_iter().map(Result::unwrap) {
        let [call] = &response.tool_calls[..] else { panic!("{response:?}") };
        assert!(call.name().is_empty() && call.unparsable().is_some(), "{response:?}");
        assert_eq!(response.stop, Stop::ToolCalls);
    }
    let asks = json!({"message": {"tool_calls": [call]}});
    let twice = decode(OpenAiChat, &question(), &json!({"body": {"choices": [asks, asks]}}));
    assert_eq!(twice.unwrap().tool_calls.len(), 1, "choices that agree are one answer");
}

fn anthropic_call(text: &str, input: &str) -> Response {
    let call = format!(r#"{{"type":"tool_use","id":"1","name":"f","input":{input}}}"#);
    let body = format!(r#"{{"content":[{{"type":"text","text":"{text}"}},{call}]}}"#);
    decode(Anthropic, &question(), &json!({"body": body})).unwrap()
}

#[test]
fn a_lone_surrogate_in_the_text_does_not_lose_the_call() {
    let expected = json!([{"name": "f", "arguments": {"a": 1}}]);
    assert_eq!(
        outline(&anthropic_call(r"Hi \ud83d", r#"{"a":1}"#)),
        json!({"text": "Hi \u{fffd}", "tool_calls": expected, "stop": "tool_calls"})
    );
}

#[test]
fn arguments_of_any_depth_give_a_response_that_reads_back() {
    for depth in [48, 49, 125, 10_000] {
        let input = format!(r#"{{"a":{}{}}}"#, "[".repeat(depth), "]".repeat(depth));
        for response in [anthropic_call("", &input), anthropic_call("", &json!(input).to_string())]
        {
            assert_eq!(response.tool_calls[0].arguments().is_some(), depth == 48);
            assert!(crate::json::fits(&json!(response), 70), "there is room for a file around it");
        }
    }
}

/// Each JSON pointer into `value`.
fn pointers(value: &Value, prefix: &str) -> Vec<String> {
    let children: Vec<(String, &Value)> = match value {
        Value::Object(fields) => fields.iter().map(|(name, child)| (name.clone(), child)).collect(),
        Value::Array(items) => (0..).map(|index: u32| index.to_string()).zip(items).collect(),
        _ => Vec::new(),
    };
    let below =
        children.iter().flat_map(|(name, child)| pointers(child, &format!("{prefix}/{name}")));
    below.chain([prefix.to_owned()]).collect()
}

#[test]
fn a_value_of_the_wrong_type_anywhere_gives_an_error_or_a_turn_that_can_be_sent_back() {
    let strays = [json!(null), json!(-1.5), json!("x"), json!([7]), json!({})];
    for fixture in fixtures() {
        let protocol = protocol_of(&fixture);
        for pointer in pointers(&fixture["body"], "/body") {
            for stray in &strays {
                let mut reply = fixture.clone();
                *reply.pointer_mut(&pointer).unwrap() = stray.clone();
                match decode(protocol, &question(), &reply) {
                    Ok(response) => assert!(encode(protocol, &follow_up(&response)).is_object()),
                    Err(error) => assert!(!error.to_string().is_empty()),
                }
            }
        }
    }
}

/// A reply of `text` that ends for `reason`, in each protocol that has a word for that.
fn ended(text: &str, reason: &str) -> [Result<Response, ProviderError>; 5] {
    let message = json!({"role": "assistant", "content": text});
    let relayed =
        json!({"message": message, "finish_reason": null, "native_finish_reason": reason});
    let candidate = json!({"content": {"parts": [{"text": text}]}, "finishReason": reason});
    [
        (OpenAiChat, json!({"choices": [{"message": message, "finish_reason": reason}]})),
        (OpenAiChat, json!({"choices": [relayed]})),
        (Anthropic, json!({"content": [{"type": "text", "text": text}], "stop_reason": reason})),
        (Ollama, json!({"message": message, "done_reason": reason})),
        (Gemini, json!({"candidates": [candidate]})),
    ]
    .map(|(protocol, body)| decode(protocol, &question(), &json!({"body": body})))
}

#[test]
fn a_vendors_reason_means_the_same_through_any_gateway() {
    for (reason, stop) in [
        ("function_call_filter: MALFORMED_FUNCTION_CALL", Stop::ToolCalls),
        ("malformed_function_call", Stop::ToolCalls),
        ("error UNEXPECTED_TOOL_CALL", Stop::ToolCalls),
        ("content_filter: OTHER", Stop::Filtered),
        ("SAFETY", Stop::Filtered),
        ("refusal", Stop::Refusal),
        ("stop MAX_TOKENS", Stop::Length),
        ("end_turn", Stop::End),
    ] {
        for response in ended("", reason).map(Result::unwrap) {
            let evidence = response.tool_calls.first().and_then(|call| call.unparsable());
            let expected = (stop == Stop::ToolCalls).then_some(reason);
            assert_eq!((response.stop, evidence), (stop, expected), "{reason}");
        }
    }
}

#[test]
fn an_unknown_reason_is_ignored_unless_the_reply_is_empty() {
    for reason in ["", "other", "A_NEW_WORD"] {
        assert!(ended("Hi", reason).into_iter().all(|reply| reply.unwrap().stop == Stop::End));
        assert!(ended("", reason).iter().all(Result::is_err), "{reason}");
    }
    assert!(decode(OpenAiResponses, &question(), &json!({"body": {"output": []}})).is_err());
}

#[test]
fn arguments_that_name_a_key_twice_are_kept_raw() {
    let read = |text: &str| crate::ToolCall::new("refund", json!(text));
    for text in [r#"{"amount": 9999, "amount": 10}"#, r#"{"a": [{"b": 1, "\u0062": 2}]}"#] {
        assert_eq!(read(text).unparsable(), Some(text));
    }
    let sound = r#"{"a": [{"a": "12:30 \": \\"}, {"a": {}}], "b:": ":"}"#;
    assert_eq!(read(sound).arg("b:"), Some(&json!(":")));
}

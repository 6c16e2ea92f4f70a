use std::collections::HashSet;

use super::*;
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
    let streamed = "data: {\"choices\":[]}\n\ndata: [DONE]\n";
    let texts = ["", "null", "[]", "7", "<html>Sign in</html>", "{\"choices\":[{\"mess", streamed];
    for body in texts.map(Value::from).into_iter().chain([json!({}), hollow]) {
        for protocol in PROTOCOLS {
            let outcome = decode(protocol, &question(), &json!({"body": body}));
            assert!(outcome.is_err_and(|error| error.is_retryable()), "{protocol}: {body}");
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

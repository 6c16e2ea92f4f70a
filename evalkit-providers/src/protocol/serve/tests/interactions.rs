//! Gemini's Interactions API. The shapes are those of the types in `google-genai`.

use super::*;
use crate::Stop;

const PATH: &str = "/v1beta/interactions";

fn opening() -> Value {
    let tool = |spec: &ToolSpec| {
        json!({
            "type": "function", "name": spec.name(), "description": spec.description(),
            "parameters": spec.parameters(),
        })
    };
    json!({
        "model": "own", "input": "Hi", "system_instruction": "Be brief.",
        "tools": Value::from_iter(question().tools.iter().map(tool)),
        "generation_config": {"max_output_tokens": 100},
    })
}

fn with(fields: Value) -> Value {
    let mut body = opening();
    body.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    body
}

fn for_gemini(fields: Value) -> Value {
    sent(Gemini, &post(&mut Session::default(), PATH, &with(fields)).unwrap()).unwrap()
}

fn events(answer: &HttpAnswer) -> Vec<Value> {
    let lines = str::from_utf8(answer.body()).unwrap().lines();
    let data =
        lines.filter_map(|line| line.strip_prefix("data: ")).filter(|data| *data != "[DONE]");
    data.map(|data| serde_json::from_str(data).unwrap()).collect()
}

/// A result for each call, the last first and with no names.
fn results(interaction: &Value) -> Vec<Value> {
    let steps = interaction["steps"].as_array().unwrap().iter().rev();
    let result = |call: &Value| {
        let text = format!("ran {}", call["name"].as_str().unwrap());
        json!({"type": "function_result", "call_id": call["id"], "result": text})
    };
    steps.filter(|step| step["type"] == "function_call").map(result).collect()
}

#[test]
fn a_loop_runs_on_every_provider_with_or_without_stored_state_and_keeps_its_signature() {
    for (provider, is_stored) in PROTOCOLS.into_iter().flat_map(|p| [(p, true), (p, false)]) {
        let mut session = Session::default();
        let request = post(&mut session, PATH, &opening()).unwrap();
        assert_eq!(Request { wire: None, ..request.clone() }, question());
        let response = decode(provider, &request, &signed_reply(provider)).unwrap();
        let first = json_of(&session.write(&request, &response));
        assert_eq!(first["status"], "requires_action");

        let next = match is_stored {
            true => json!({"previous_interaction_id": first["id"], "input": results(&first)}),
            false => {
                let asked =
                    json!({"type": "user_input", "content": [{"type": "text", "text": "Hi"}]});
                let steps = first["steps"].as_array().unwrap().clone();
                json!({"input": ([vec![asked], steps, results(&first)].concat())})
            }
        };
        let request = post(&mut session, PATH, &with(next)).unwrap();
        assert_eq!(outline(&request.messages), outline(&follow_up(&two_calls()).messages));
        let body = sent(provider, &request).unwrap();
        assert!(body.to_string().contains("SIGNED"), "{provider}: {body}");
        if provider == Gemini {
            // The turn goes back as it came, so with no id that the model did not give.
            let turn = &signed_reply(Gemini)["candidates"][0]["content"]["parts"];
            assert_eq!(&body["contents"][1]["parts"], turn);
        }
    }
}

#[test]
fn settings_and_media_have_their_counterparts() {
    let schema = json!({"type": "object", "properties": {"snake_case": {"type": "string"}}});
    let body = for_gemini(json!({
        "input": [
            {"type": "text", "text": "Hi"},
            {"type": "document", "mime_type": "application/pdf", "data": "AAAA"},
        ],
        "generation_config": {
            "seed": 7, "stop_sequences": ["."], "thinking_level": "low",
            "tool_choice": {"allowed_tools": {"mode": "any", "tools": ["a"]}},
        },
        "response_format": {"type": "text", "mime_type": "application/json", "schema": schema},
        "safety_settings": [{"type": "hate_speech", "threshold": "block_none"}],
    }));
    let document = json!({"inlineData": {"mimeType": "application/pdf", "data": "AAAA"}});
    assert_eq!(body["contents"], json!([{"role": "user", "parts": [{"text": "Hi"}, document]}]));
    let config = json!({
        "seed": 7, "stopSequences": ["."], "thinkingConfig": {"thinkingLevel": "LOW"},
        "responseMimeType": "application/json", "responseJsonSchema": schema,
    });
    assert_eq!(body["generationConfig"], config);
    let choice = json!({"mode": "ANY", "allowedFunctionNames": ["a"]});
    assert_eq!(body["toolConfig"]["functionCallingConfig"], choice);
    assert_eq!(body["safetySettings"][0]["category"], "HARM_CATEGORY_HATE_SPEECH");
    let bare = for_gemini(json!({"response_format": schema}));
    assert_eq!(bare["generationConfig"]["responseJsonSchema"], schema);
}

#[test]
fn a_result_keeps_its_form_and_its_error_flag() {
    let text = |text| json!({"type": "text", "text": text});
    for (result, flag, expected) in [
        (json!({"error": null, "n": 1}), false, r#"{"error":null,"n":1}"#),
        (json!([text("one"), text("two")]), false, "one\ntwo"),
        (json!([{"type": "image", "size": 3}]), false, r#"[{"type":"image","size":3}]"#),
        (json!("gone"), true, "gone"),
        (json!(""), true, r#"{"error":true,"output":""}"#),
    ] {
        let input = json!([
            {"type": "function_call", "id": "c", "name": "a", "arguments": {}},
            {"type": "function_result", "call_id": "c", "result": result, "is_error": flag},
        ]);
        let request = post(&mut Session::default(), PATH, &with(json!({"input": input}))).unwrap();
        let Message::Tool { content, is_error, .. } = &request.messages[1] else { panic!() };
        assert_eq!((content.as_str(), *is_error), (expected, flag));
    }
}

#[test]
fn whatever_has_no_counterpart_is_refused_by_name() {
    let said = |content| json!({"input": [{"type": "user_input", "content": [content]}]});
    let stray = json!({"type": "function_result", "call_id": "gone", "result": ""});
    for (fields, words) in [
        (json!({"agent": "deep-research", "model": null}), "`agent`"),
        (json!({"model": null}), "no `model`"),
        (json!({"input": null}), "no `input`"),
        (json!({"generation_config": {"invented": 1}}), "`generation_config.invented`"),
        (json!({"tools": [{"type": "invented"}]}), "`invented` at `tools[0]`"),
        (
            json!({"tools": [{"type": "function", "name": "a", "defer_loading": true}]}),
            "`tools[0].defer_loading`",
        ),
        (json!({"input": [{"type": "invented"}]}), "`invented` at `input[0]`"),
        (json!({"input": [{"type": "thought", "invented": false}]}), "`input[0].invented`"),
        (said(json!({"type": "invented"})), "`invented` at `input[0].content[0]`"),
        (
            said(json!({"type": "text", "text": "", "invented": 1})),
            "`input[0].content[0].invented`",
        ),
        (json!({"input": [stray]}), "`input[0].call_id` is `gone`"),
        (json!({"response_format": {"type": "audio"}}), "`audio` at `response_format`"),
        (json!({"stream": "yes"}), "`stream` cannot be read"),
        (json!({"previous_interaction_id": "gone"}), "interaction `gone`"),
    ] {
        let (status, error) = post(&mut Session::default(), PATH, &with(fields)).unwrap_err();
        let message = error["error"]["message"].as_str().unwrap();
        assert!(status == 400 && message.contains(words), "{words}: {message}");
    }
}

#[test]
fn a_stream_holds_each_step_in_pieces() {
    let mut session = Session::default();
    let request = post(&mut session, PATH, &with(json!({"stream": true}))).unwrap();
    let response = decode(Gemini, &request, &signed_reply(Gemini)).unwrap();
    let events = events(&session.write(&request, &response));
    let of_type =
        |name: &'static str| events.iter().filter(move |event| event["event_type"] == name);
    let deltas = json!([
        {"type": "thought_summary", "content": {"type": "text", "text": "Hm."}},
        {"type": "text", "text": "Looking."},
        {"type": "thought_signature", "signature": "SIGNED"},
        {"type": "arguments_delta", "arguments": r#"{"x":1}"#},
        {"type": "arguments_delta", "arguments": r#"{"x":2}"#},
    ]);
    assert_eq!(Value::from_iter(of_type("step.delta").map(|event| event["delta"].clone())), deltas);
    assert_eq!([of_type("step.start").count(), of_type("step.stop").count()], [5, 5]);
    assert_eq!(events[0]["event_type"], "interaction.created");
    assert_eq!(events.last().unwrap()["interaction"]["status"], "requires_action");
}

#[test]
fn an_answer_that_did_not_end_well_is_not_completed() {
    let stopped = |stop| Response { stop, ..Response::text("Half") };
    for (response, status) in [
        (stopped(Stop::End), "completed"),
        (stopped(Stop::Length), "incomplete"),
        (stopped(Stop::Filtered), "failed"),
        (Response::calls([ToolCall::new("", json!({}))]), "failed"),
    ] {
        let mut session = Session::default();
        let request = post(&mut session, PATH, &opening()).unwrap();
        assert_eq!(json_of(&session.write(&request, &response))["status"], status);
    }
}

#[test]
fn a_stored_interaction_can_be_fetched_until_it_is_deleted() {
    let mut session = Session::default();
    let [kept, unkept] = [true, false].map(|store| {
        let request = post(&mut session, PATH, &with(json!({"store": store}))).unwrap();
        json_of(&session.write(&request, &Response::text("Hello.")))
    });
    let mut ask = |method, interaction: &Value, query| {
        let path = format!("{PATH}/{}{query}", interaction["id"].as_str().unwrap());
        session.read(&head(method, &path, &[]), b"").unwrap_err()
    };
    assert_eq!(json_of(&ask("GET", &kept, "")), kept);
    assert_eq!(json_of(&ask("GET", &kept, "?include_input=true"))["input"], "Hi");
    let resumed = events(&ask("GET", &kept, "?stream=true&last_event_id=2"));
    assert_eq!(resumed[0]["delta"]["text"], "Hello.");
    assert_eq!(ask("GET", &unkept, "").status(), 404);
    assert_eq!(ask("DELETE", &kept, "").status(), 200);
    assert_eq!(ask("GET", &kept, "").status(), 404);
}

//! What is read from a request, what is refused, and what a request refers to.

use super::*;
use crate::ErrorKind;

fn with(protocol: Protocol, more: Value) -> Request {
    let body = super::super::reply::layered([sent(protocol, &question()).unwrap(), more]);
    read(protocol, &body)
}

fn rest(request: &Request) -> Value {
    request.wire.as_ref().unwrap().rest().clone()
}

#[test]
fn what_would_change_the_answer_is_passed_on_or_refused_by_name() {
    let file = json!([{"role": "user", "content": [{"type": "file", "file": {"file_id": "f"}}]}]);
    for (agent, more, provider, name) in [
        (OpenAiChat, json!({"logit_bias": {"1": 5}}), Anthropic, "`logit_bias`"),
        (OpenAiChat, json!({"web_search_options": {}}), Gemini, "`web_search_options`"),
        (OpenAiChat, json!({"messages": file}), Ollama, "content of type `file`"),
        (OpenAiChat, json!({"stop": "END"}), OpenAiResponses, "`stop`"),
        (
            OpenAiResponses,
            json!({"tools": [{"type": "web_search"}]}),
            OpenAiChat,
            "tool `web_search`",
        ),
        (OpenAiResponses, json!({"prompt": {"id": "p"}}), OpenAiChat, "`prompt`"),
        (Anthropic, json!({"top_k": 5}), OpenAiChat, "`top_k`"),
        (Gemini, json!({"cached_content": "c"}), OpenAiChat, "`cachedContent`"),
        (Ollama, json!({"options": {"min_p": 0.1}}), OpenAiChat, "`options.min_p`"),
    ] {
        let (request, plain) = (with(agent, more.clone()), with(agent, json!({})));
        let error = sent(provider, &request).unwrap_err();
        assert!(error.kind() == ErrorKind::Rejected && error.to_string().contains(name), "{error}");
        let body = sent(agent, &request).unwrap();
        assert!(more.as_object().unwrap().keys().all(|name| !body[name].is_null()), "{body}");
        assert_ne!((rest(&request), &request.settings), (rest(&plain), &plain.settings));
    }
}

#[test]
fn hints_and_spelt_out_defaults_do_not_stop_a_translation() {
    for (agent, more) in [
        (
            OpenAiChat,
            json!({
                "n": 1, "frequency_penalty": 0.0, "logprobs": false, "audio": null,
                "service_tier": "auto", "response_format": {"type": "text"},
            }),
        ),
        (
            OpenAiResponses,
            json!({
                "include": ["reasoning.encrypted_content"], "reasoning": {"summary": "auto"},
                "text": {"format": {"type": "text"}},
            }),
        ),
        (
            Anthropic,
            json!({
                "thinking": {"type": "adaptive"}, "metadata": {"user_id": "u"},
                "tool_choice": {"type": "auto"},
            }),
        ),
        (
            Gemini,
            json!({
                "safetySettings": [{}], "toolConfig": {},
                "generationConfig": {"candidateCount": 1, "thinking_config": {"include_thoughts": true}},
            }),
        ),
        (Ollama, json!({"format": "", "think": true, "options": {"num_ctx": 4096, "top_k": null}})),
    ] {
        let request = with(agent, more);
        PROTOCOLS.into_iter().for_each(|provider| drop(sent(provider, &request).unwrap()));
    }
}

#[test]
fn the_rest_holds_what_matters_and_no_key_and_nothing_that_differs_between_runs() {
    let body = |run: &str| {
        json!({
            "model": run, "stream": run == "one", "metadata": {"user_id": run}, "max_tokens": 5, "top_k": 3,
            "messages": [{"role": "user", "content": run}],
            "mcp_servers": [{"name": "s", "authorization_token": run}],
            "tools": [{"name": "a", "strict": true, "cache_control": {"ttl": run}}, {"name": "b"}, {"type": "bash_1", "name": "bash"}],
        })
    };
    for run in ["one", "two"] {
        let headers = [("anthropic-beta", "x"), ("anthropic-beta", "y"), ("x-api-key", run)];
        let request = Session::default()
            .read(&head("POST", "/messages", &headers), body(run).to_string().as_bytes())
            .unwrap();
        let expected = json!({
            "fields": {"mcp_servers": [{"name": "s"}], "top_k": 3},
            "headers": {"anthropic-beta": "x,y"},
            "protocol": "anthropic",
            "tool_options": {"strict: true": ["a"]},
            "vendor_tools": [{"name": "bash", "type": "bash_1"}],
        });
        assert_eq!(
            (rest(&request).to_string(), request.wire.unwrap().model()),
            (expected.to_string(), run)
        );
    }
}

#[test]
fn a_moved_system_message_a_switch_and_a_schema_s_password_change_the_request() {
    let (system, user) =
        (json!({"role": "system", "content": "S"}), json!({"role": "user", "content": "U"}));
    let prefill =
        |prefix| json!({"messages": [{"role": "assistant", "content": "A", "prefix": prefix}]});
    let guided =
        |kind| json!({"messages": [], "guided_json": {"properties": {"password": {"type": kind}}}});
    for pair in [
        [json!({"messages": [system, user]}), json!({"messages": [user, system]})],
        [false, true].map(prefill),
        ["string", "integer"].map(guided),
    ] {
        let [one, other] = pair.map(|body| read(OpenAiChat, &body).wire.unwrap());
        assert_ne!(one.rest(), other.rest());
    }
}

#[test]
fn gemini_s_own_schemas_and_a_turn_kept_in_chunks_are_read() {
    let properties = json!({"max_items": {"type": "ARRAY", "max_items": "2", "items": {"type": "STRING", "nullable": true}}});
    let request = read(
        Gemini,
        &json!({
            "system_instruction": {"role": "user", "parts": [{"text": "Be brief."}]},
            "tools": [{"function_declarations": [{"name": "a", "parameters": {"type": "OBJECT", "properties": properties}}]}],
            "contents": [
                {"parts": [{"text": "Hi"}, {"inline_data": {"mime_type": "image/png", "data": "a-b_"}}]},
                {"role": "model", "parts": [{"text": "Look"}]},
                {"role": "model", "parts": [{"text": "ing."}, {"functionCall": {"name": "a"}}]},
                {"role": "user", "parts": [{"functionResponse": {"name": "a", "response": {"result": 5}}}]},
            ],
        }),
    );
    let properties = json!({"max_items": {"type": "array", "maxItems": 2, "items": {"type": ["string", "null"]}}});
    assert_eq!(*request.tools[0].parameters(), json!({"type": "object", "properties": properties}));
    let call = ToolCall::new("a", json!({}));
    let turn = Response { text: "Looking.".into(), ..Response::calls([call.clone()]) }.to_message();
    let (picture, result) = (Image::from_base64("image/png", "a+b/"), Ok(r#"{"result":5}"#.into()));
    assert_eq!(
        request.messages,
        [Message::user("Hi"), Message::image(picture), turn, Message::tool_result(&call, result)]
    );
    assert_eq!(request.system.as_deref(), Some("Be brief."));
}

#[test]
fn references_and_previous_responses_are_written_out_though_the_server_repeats_its_ids() {
    let (mut session, url) = (Session::default(), path(OpenAiResponses));
    let mut ask = |words: &str| {
        let request =
            post(&mut session, url, &json!({"input": words, "instructions": "Old."})).unwrap();
        let reply = signed_reply(OpenAiResponses).to_string().replace("Looking.", words);
        let response =
            decode(OpenAiResponses, &request, &serde_json::from_str(&reply).unwrap()).unwrap();
        json_of(&session.write(&request, &response))
    };
    for (words, reply) in ["one", "two"].map(|words| (words, ask(words))) {
        let output = reply["output"].as_array().unwrap();
        let (user, result) = (
            json!({"role": "user", "content": words}),
            json!({"type": "function_call_output", "call_id": "id_a", "output": "ran"}),
        );
        let input =
            |turn: Vec<Value>| json!([vec![user.clone()], turn, vec![result.clone()]].concat());
        let references =
            output.iter().map(|item| json!({"type": "item_reference", "id": item["id"]}));
        for body in [
            json!({"input": input(references.collect())}),
            json!({"previous_response_id": reply["id"], "input": [result]}),
        ] {
            let request = post(&mut session, url, &body).unwrap();
            assert_eq!(
                sent(OpenAiResponses, &request).unwrap(),
                json!({"input": input(output.clone()), "model": "m"})
            );
            assert_eq!(
                (request.messages.len(), rest(&request)),
                (3, json!({"protocol": "openai-responses"}))
            );
            assert!(
                matches!(&request.messages[1], Message::Assistant { text, .. } if text == words)
            );
        }
    }
}

#[test]
fn a_request_that_cannot_be_served_is_told_why_in_its_vendor_s_form() {
    let refusal =
        |protocol, body: Value| post(&mut Session::default(), path(protocol), &body).unwrap_err();
    let (status, error) = refusal(Anthropic, json!({"messages": [], "thread": {"type": "create"}}));
    assert_eq!(
        (status, &error["error"]["details"]["error_code"]),
        (400, &json!("thread_unsupported_request"))
    );
    for (protocol, body, place, words) in [
        (
            OpenAiResponses,
            json!({"previous_response_id": "gone"}),
            "/error/message",
            "response `gone`",
        ),
        (
            OpenAiResponses,
            json!({"input": [{"type": "item_reference", "id": "gone"}]}),
            "/error/message",
            "item `gone`",
        ),
        (OpenAiResponses, json!({"conversation": "c"}), "/error/message", "conversation `c`"),
        (OpenAiChat, json!({"messages": [{"role": "pilot"}]}), "/error/message", "`messages[0]`"),
        (
            OpenAiChat,
            json!({"messages": [], "n": 2, "tools": [{"name": "a"}]}),
            "/error/message",
            "`n`",
        ),
        (Gemini, json!({}), "/error/message", "no `contents`"),
        (Ollama, json!([]), "/error", "not a JSON object"),
    ] {
        let (status, error) = refusal(protocol, body);
        assert!(
            status == 400 && error.pointer(place).unwrap().as_str().unwrap().contains(words),
            "{error}"
        );
    }
    assert_eq!(refusal(OpenAiChat, json!({"messages": vec![0; 1_000_001]})).0, 413);
}

#[test]
fn an_error_is_read_by_the_agent_s_client_and_not_retried() {
    for protocol in PROTOCOLS {
        let answer = super::super::coded_error(&with(protocol, json!({})), 503, None, "down");
        let reply = HttpReply {
            status: answer.status().as_u16(),
            headers: answer.headers(),
            body: str::from_utf8(answer.body()).unwrap(),
        };
        let error = Exchange::new(protocol, &Dialect::default(), "m", &question())
            .decode(&reply)
            .unwrap_err();
        assert_eq!((error.to_string().as_str(), error.is_retryable()), ("HTTP 503: down", false));
    }
}

#[test]
fn a_history_in_the_form_of_chat_completions_reads_back() {
    let messages = follow_up(&two_calls()).messages;
    let written = Vec::from_iter(messages.iter().map(super::super::chat_message));
    assert_eq!(read(OpenAiChat, &json!({"messages": written})).messages, messages);
}

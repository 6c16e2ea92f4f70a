use super::*;
use crate::{MaxTokensField, ToolCall, ToolChoice};

fn offering(names: &[&str]) -> Request {
    Request { tools: names.iter().map(|name| tool(name)).collect(), ..question() }
}

/// A request in which every setting is set.
fn elaborate() -> Request {
    let settings = json!({
        "temperature": 0.5, "top_p": 0.9, "max_tokens": 64, "seed": 7, "stop": ["END"],
        "reasoning_effort": "low", "tool_choice": {"tool": "f"}, "parallel_tool_calls": false,
        "response_schema": {"type": "string"},
    });
    let settings = serde_json::from_value(settings).unwrap();
    Request { system: Some("Be brief.".into()), settings, ..offering(&["f"]) }
}

#[test]
fn nothing_is_sent_that_was_not_set() {
    let messages = json!([{"role": "user", "content": "Hi"}]);
    let expected = [
        json!({"model": "m", "messages": messages}),
        json!({"model": "m", "input": messages, "store": false}),
        json!({"model": "m", "messages": messages, "max_tokens": 8192}),
        json!({"model": "m", "messages": messages, "stream": false, "truncate": false}),
        json!({"contents": [{"role": "user", "parts": [{"text": "Hi"}]}]}),
    ];
    assert_eq!(PROTOCOLS.map(|protocol| encode(protocol, &question())), expected);

    let mut without_tools = question();
    without_tools.settings.tool_choice = Some(ToolChoice::Required);
    without_tools.settings.parallel_tool_calls = Some(false);
    assert_eq!(PROTOCOLS.map(|protocol| encode(protocol, &without_tools)), expected);
}

#[test]
fn the_shape_of_chat_completions() {
    let function =
        json!({"name": "f", "description": "Does it.", "parameters": {"type": "object"}});
    let expected = json!({
        "model": "m",
        "messages": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}],
        "tools": [{"type": "function", "function": function}],
        "tool_choice": {"type": "function", "function": {"name": "f"}},
        "parallel_tool_calls": false, "temperature": 0.5, "top_p": 0.9, "max_completion_tokens": 64,
        "seed": 7, "stop": ["END"], "reasoning_effort": "low",
        "response_format": {
            "type": "json_schema", "json_schema": {"name": "reply", "schema": {"type": "string"}},
        },
    });
    assert_eq!(encode(OpenAiChat, &elaborate()), expected);

    let dialect = Dialect { max_tokens_field: MaxTokensField::MaxTokens, ..Dialect::default() };
    let body = encode_in(&dialect, OpenAiChat, &elaborate());
    assert_eq!((&body["max_tokens"], body.get("max_completion_tokens")), (&json!(64), None));
}

#[test]
fn the_shape_of_responses() {
    let expected = json!({
        "model": "m", "instructions": "Be brief.", "input": [{"role": "user", "content": "Hi"}],
        "tools": [{
            "type": "function", "name": "f", "description": "Does it.",
            "parameters": {"type": "object"}, "strict": false,
        }],
        "tool_choice": {"type": "function", "name": "f"}, "parallel_tool_calls": false,
        "store": false, "temperature": 0.5, "top_p": 0.9, "max_output_tokens": 64,
        "reasoning": {"effort": "low"},
        "text": {"format": {
            "type": "json_schema", "name": "reply", "schema": {"type": "string"}, "strict": false,
        }},
    });
    assert_eq!(encode(OpenAiResponses, &elaborate()), expected);
}

#[test]
fn the_shape_of_anthropic() {
    let expected = json!({
        "model": "m", "system": "Be brief.", "messages": [{"role": "user", "content": "Hi"}],
        "tools": [{"name": "f", "description": "Does it.", "input_schema": {"type": "object"}}],
        "tool_choice": {"type": "tool", "name": "f", "disable_parallel_tool_use": true},
        "max_tokens": 64, "temperature": 0.5, "top_p": 0.9, "stop_sequences": ["END"],
        "thinking": {"type": "adaptive"},
        "output_config": {
            "effort": "low", "format": {"type": "json_schema", "schema": {"type": "string"}},
        },
    });
    assert_eq!(encode(Anthropic, &elaborate()), expected);
}

#[test]
fn the_shape_of_ollama() {
    let chat = encode(OpenAiChat, &elaborate());
    let expected = json!({
        "model": "m", "messages": chat["messages"], "tools": chat["tools"], "stream": false, "truncate": false,
        "options": {"temperature": 0.5, "top_p": 0.9, "num_predict": 64, "seed": 7, "stop": ["END"]},
        "think": "low", "format": {"type": "string"},
    });
    assert_eq!(encode(Ollama, &elaborate()), expected);
}

#[test]
fn the_shape_of_gemini() {
    let expected = json!({
        "systemInstruction": {"parts": [{"text": "Be brief."}]},
        "contents": [{"role": "user", "parts": [{"text": "Hi"}]}],
        "tools": [{"functionDeclarations": [
            {"name": "f", "description": "Does it.", "parametersJsonSchema": {"type": "object"}},
        ]}],
        "toolConfig": {"functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": ["f"]}},
        "generationConfig": {
            "temperature": 0.5, "topP": 0.9, "maxOutputTokens": 64, "seed": 7,
            "stopSequences": ["END"], "thinkingConfig": {"thinkingLevel": "LOW"},
            "responseMimeType": "application/json", "responseJsonSchema": {"type": "string"},
        },
    });
    assert_eq!(encode(Gemini, &elaborate()), expected);
}

#[test]
fn each_protocol_has_its_own_words_for_a_tool_choice() {
    for (choice, openai, anthropic, gemini) in [
        (ToolChoice::Auto, "auto", "auto", "AUTO"),
        (ToolChoice::None, "none", "none", "NONE"),
        (ToolChoice::Required, "required", "any", "ANY"),
    ] {
        let mut request = offering(&["f"]);
        request.settings.tool_choice = Some(choice.clone());
        let [chat, responses, claude, ollama, google] = PROTOCOLS.map(|p| encode(p, &request));
        assert_eq!([&chat["tool_choice"], &responses["tool_choice"]], [openai; 2]);
        assert_eq!(claude["tool_choice"], json!({"type": anthropic}));
        assert_eq!(google["toolConfig"]["functionCallingConfig"], json!({"mode": gemini}));
        assert_eq!(ollama["tools"].is_null(), choice == ToolChoice::None);
    }
}

#[test]
fn a_schema_keeps_its_order_and_gains_a_missing_type() {
    let schema = json!({"properties": {"z": {}, "a": {}}});
    let request = Request { tools: vec![ToolSpec::new("f", "", schema)], ..question() };
    assert_eq!(
        encode(Anthropic, &request)["tools"].to_string(),
        r#"[{"name":"f","input_schema":{"properties":{"z":{},"a":{}},"type":"object"}}]"#
    );
}

#[test]
fn extra_fields_are_merged_into_the_objects_of_the_body() {
    let extra = json!({"keep_alive": "1h", "options": {"num_ctx": 4096, "seed": 1}});
    let dialect = Dialect { extra_body: extra.as_object().unwrap().clone(), ..Dialect::default() };
    let body = encode_in(&dialect, Ollama, &elaborate());
    assert_eq!(body["keep_alive"], "1h");
    let options = ["num_ctx", "seed", "num_predict"].map(|name| body["options"][name].clone());
    assert_eq!(options, [4096, 1, 64]);
}

#[test]
fn caching_hints_cover_what_the_cases_of_an_evaluation_share() {
    let dialect = Dialect { prompt_caching: true, ..Dialect::default() };
    let body = encode_in(&dialect, Anthropic, &elaborate());
    let mark = json!({"type": "ephemeral"});
    assert_eq!(
        body["system"],
        json!([{"type": "text", "text": "Be brief.", "cache_control": mark}])
    );
    assert_eq!(body["tools"][0]["cache_control"], mark);

    for protocol in [OpenAiChat, OpenAiResponses] {
        let key = |request| encode_in(&dialect, protocol, &request)["prompt_cache_key"].clone();
        let another_case = Request { messages: vec![Message::user("Bye")], ..elaborate() };
        assert_eq!(key(another_case), key(elaborate()));
        assert_ne!(key(Request { system: None, ..elaborate() }), key(elaborate()));
    }
}

#[test]
fn refused_tool_names_are_mapped_there_and_back_without_collisions() {
    let (long, longer) = ("x".repeat(65), "x".repeat(66));
    let names = ["math.add", "math/add", "math_add", "天気", &long, &longer];
    let request = offering(&names);
    let body = encode(OpenAiChat, &request);
    let sent: Vec<_> = (0..6).map(|at| body["tools"][at]["function"]["name"].clone()).collect();
    let (cut, numbered) = ("x".repeat(64), "x".repeat(62) + "_2");
    assert_eq!(sent, ["math_add_2", "math_add_3", "math_add", "__", &cut, &numbered]);

    let calls = Value::from_iter(sent.iter().map(|name| json!({"function": {"name": name}})));
    let reply = json!({"body": {"choices": [{"message": {"tool_calls": calls}}]}});
    let response = decode(OpenAiChat, &request, &reply).unwrap();
    assert_eq!(response.tool_calls.iter().map(ToolCall::name).collect::<Vec<_>>(), names);
}

#[test]
fn a_name_is_mapped_only_where_it_is_refused_and_then_everywhere() {
    let mut request = offering(&["math.add"]);
    request.settings.tool_choice = Some(ToolChoice::Tool("math.add".into()));
    let response = Response::calls([ToolCall::new("math.add", json!({}))]);
    request.messages = follow_up(&response).messages;
    for protocol in PROTOCOLS {
        let body = encode(protocol, &request).to_string();
        let takes_dots = matches!(protocol, Ollama | Gemini);
        let found = (body.contains("math.add"), body.contains("math_add"));
        assert_eq!(found, (takes_dots, !takes_dots), "{protocol}");
    }
    let body = encode(Gemini, &offering(&["3d"]));
    assert_eq!(body["tools"][0]["functionDeclarations"][0]["name"], "_3d");
}

#[test]
fn a_base_url_may_stop_short_of_the_route_or_include_it() {
    for (protocol, base, expected) in [
        (OpenAiChat, "/v1/", "/v1/chat/completions"),
        (OpenAiChat, "/v1/chat/completions", "/v1/chat/completions"),
        (
            OpenAiChat,
            "/deployments/d?api-version=1",
            "/deployments/d/chat/completions?api-version=1",
        ),
        (OpenAiResponses, "/v1", "/v1/responses"),
        (Anthropic, "", "/v1/messages"),
        (Anthropic, "/v1", "/v1/messages"),
        (Ollama, "/llm/", "/llm/api/chat"),
        (Gemini, "", "/v1beta/models/a%3Fb:generateContent"),
        (Gemini, "/v1", "/v1/models/a%3Fb:generateContent"),
    ] {
        let base = format!("http://127.0.0.1{base}").parse().unwrap();
        let url = protocol.model_url(&protocol.url(&base), "models/a?b");
        assert_eq!(url.as_str(), format!("http://127.0.0.1{expected}"));
    }
}

//! What a translation carries over, concedes and refuses.

use super::super::reply::layered;
use super::*;
use crate::ErrorKind;

fn chat(more: Value) -> Request {
    read(OpenAiChat, &layered([sent(OpenAiChat, &question()).unwrap(), more]))
}

fn concessions(protocol: Protocol, request: &Request) -> String {
    Translation::new(protocol, &Dialect::default(), request).unwrap().into_concessions().concat()
}

#[test]
fn strict_carries_over_for_an_agent_s_tool_and_for_a_loaded_one() {
    let tool =
        |name, strict| json!({"type": "function", "function": {"name": name, "strict": strict}});
    let of_an_agent = chat(json!({"tools": [tool("a", true), tool("b", false)]}));
    let mut loaded = question();
    loaded.tools[0] = loaded.tools[0].strict();
    assert_ne!(loaded.tools[0], question().tools[0]);
    for request in [&of_an_agent, &loaded] {
        let flags = |protocol, place: &str| {
            let tools = sent(protocol, request).unwrap()["tools"].take();
            Value::from_iter([0, 1].map(|at| tools[at].pointer(place).cloned()))
        };
        assert_eq!(flags(OpenAiResponses, "/strict"), json!([true, false]));
        assert_eq!(flags(Anthropic, "/strict"), json!([true, null]));
        assert_eq!(flags(OpenAiChat, "/function/strict")[0], true);
        assert_eq!(concessions(Anthropic, request), "");
        for lax in [Ollama, Gemini] {
            assert!(concessions(lax, request).contains("cannot enforce a tool's `strict`"));
        }
    }
    let all_strict = chat(json!({"tools": [tool("a", true)]}));
    let body = sent(Gemini, &all_strict).unwrap();
    assert_eq!(body["toolConfig"]["functionCallingConfig"]["mode"], "VALIDATED");
    assert_eq!(concessions(Gemini, &all_strict), "");
}

#[test]
fn a_strict_reply_format_stays_strict() {
    for strict in [true, false] {
        let format = json!({"name": "n", "schema": {"type": "object"}, "strict": strict});
        let request =
            chat(json!({"response_format": {"type": "json_schema", "json_schema": format}}));
        assert_eq!(sent(OpenAiResponses, &request).unwrap()["text"]["format"]["strict"], strict);
    }
}

#[test]
fn a_failed_result_says_so_where_the_protocol_has_no_flag() {
    let response = two_calls();
    let mut failed = follow_up(&response);
    failed.messages[2] = Message::tool_result(&response.tool_calls[0], Err("3 files".into()));
    for agent in [Anthropic, Gemini] {
        let request = read(agent, &sent(agent, &failed).unwrap());
        for provider in [OpenAiChat, OpenAiResponses, Ollama] {
            let body = sent(provider, &request).unwrap().to_string();
            assert!(body.contains(r#""Error: 3 files""#) && body.contains(r#""ran b""#), "{body}");
        }
    }
}

#[test]
fn a_later_system_message_stays_in_its_place() {
    let said = |role, text| json!({"role": role, "content": text});
    let messages = json!([
        said("system", "Be brief."),
        said("system", "It is Monday."),
        said("user", "Hi"),
        said("assistant", "Hello."),
        said("system", "From now on, shout."),
        said("user", "Ho"),
    ]);
    let mut request = chat(json!({"messages": messages}));
    for prompt in ["Be brief.", "Be kind."] {
        assert!(request.replace_system_prompt(prompt));
        let opening = json!(format!("{prompt}\n\nIt is Monday."));
        for (provider, first, later) in [
            (OpenAiResponses, "/instructions", "/input/2"),
            (Anthropic, "/system", "/messages/2"),
            (Ollama, "/messages/0/content", "/messages/3"),
        ] {
            let body = sent(provider, &request).unwrap();
            assert_eq!(
                (body.pointer(first), body.pointer(later)),
                (Some(&opening), messages.get(4))
            );
        }
    }
    let refusal = sent(Gemini, &request).unwrap_err().to_string();
    assert!(refusal.contains("a system message after the conversation's start"), "{refusal}");
    sent(Gemini, &chat(json!({"messages": messages.as_array().unwrap()[..4]}))).unwrap();
}

#[test]
fn a_new_prompt_replaces_the_agent_s_own_and_not_its_sdk_s_preamble() {
    let block =
        |text| json!({"type": "text", "text": text, "cache_control": {"type": "ephemeral"}});
    let preamble = block("You are a Claude agent, built on Anthropic's Claude Agent SDK.");
    let system = json!([preamble, block("Be brief."), block("It is Monday.")]);
    let mut request = read(Anthropic, &json!({"system": system, "messages": []}));
    request.replace_system_prompt("Be kind.");
    let expected = json!([preamble, block("Be kind."), block("It is Monday.")]);
    assert_eq!(sent(Anthropic, &request).unwrap()["system"], expected);

    for protocol in PROTOCOLS {
        let bare = sent(protocol, &Request { system: None, ..question() }).unwrap();
        let mut request = read(protocol, &bare);
        assert!(!request.replace_system_prompt("Be brief."));
        assert_eq!(sent(protocol, &request).unwrap(), sent(protocol, &question()).unwrap());
    }
}

#[test]
fn anthropic_gets_nothing_that_it_refuses() {
    let mut request = chat(json!({"temperature": 0, "top_p": 0.5, "reasoning_effort": "minimal"}));
    let body = sent(Anthropic, &request).unwrap();
    assert_eq!((body.get("temperature"), body.get("top_p")), (None, None));
    assert_eq!(body["output_config"]["effort"], "low");
    let said = concessions(Anthropic, &request);
    assert!(["`temperature`", "`top_p`", "`minimal`"].iter().all(|name| said.contains(name)));

    let older = Dialect { has_own_version: true, ..Dialect::default() };
    let translation = Translation::new(Anthropic, &older, &request).unwrap();
    assert_eq!(translation.request.settings.temperature, Some(0.0));
    // To leave out a variant's own setting would compare a thing with itself.
    request.settings.temperature = Some(0.7);
    assert_eq!(sent(Anthropic, &request).unwrap()["temperature"], 0.7);
}

#[test]
fn anthropic_gets_a_closed_schema_or_none() {
    let with = |schema| {
        let format = json!({"type": "json_schema", "json_schema": {"name": "n", "schema": schema}});
        sent(Anthropic, &chat(json!({"response_format": format})))
    };
    let inner = json!({"type": "object", "properties": {}});
    let body = with(json!({"type": "object", "properties": {"a": inner}})).unwrap();
    let schema = &body["output_config"]["format"]["schema"];
    assert_eq!(schema["additionalProperties"], false);
    assert_eq!(schema["properties"]["a"]["additionalProperties"], false);

    let any_object = sent(Anthropic, &chat(json!({"response_format": {"type": "json_object"}})));
    let map = with(json!({"type": "object", "properties": {"a": {"type": "object"}}}));
    for refusal in [any_object, map] {
        assert!(refusal.unwrap_err().to_string().contains("`json_object`"));
    }
}

#[test]
fn ollama_is_asked_again_without_the_agent_s_effort_but_not_without_the_user_s() {
    let refusal = ProviderError::new(ErrorKind::Rejected, r#""m" does not support thinking"#);
    let (refusal, dialect) = (refusal.with_status(400), Dialect::default());
    let mut request = chat(json!({"reasoning_effort": "xhigh"}));
    assert_eq!(sent(Ollama, &request).unwrap()["think"], "high");
    let mut translation = Translation::new(Ollama, &dialect, &request).unwrap();
    assert!(translation.give_way_to(&refusal) && !translation.give_way_to(&refusal));
    assert_eq!(translation.request.settings.reasoning_effort, None);

    request.settings.reasoning_effort = Some("low".into());
    assert!(!Translation::new(Ollama, &dialect, &request).unwrap().give_way_to(&refusal));
}

#[test]
fn a_tool_s_other_options_are_conceded_or_refused_by_name() {
    let with = |option: &str, value: Value| {
        read(Anthropic, &json!({"messages": [], "tools": [{"name": "a", option: value}]}))
    };
    let refusal = sent(OpenAiChat, &with("input_examples", json!([{"x": 1}]))).unwrap_err();
    assert!(refusal.to_string().contains("a tool's `input_examples`"));
    assert!(
        concessions(OpenAiChat, &with("defer_loading", true.into())).contains("`defer_loading`")
    );
    assert_eq!(concessions(OpenAiChat, &with("defer_loading", false.into())), "");
    assert_eq!(concessions(OpenAiChat, &with("allowed_callers", json!(["direct"]))), "");
}

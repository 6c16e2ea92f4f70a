//! Tools in namespaces and in items of the conversation, as OpenAI's and Anthropic's SDKs type them.

use super::*;

fn function(name: &str) -> Value {
    json!({"type": "function", "name": name, "description": "Does it.", "parameters": {"type": "object"}})
}

fn namespace(name: &str, members: &[&str]) -> Value {
    let tools = Value::from_iter(members.iter().map(|name| function(name)));
    json!({"type": "namespace", "name": name, "description": format!("About {name}."), "tools": tools})
}

fn names(request: &Request) -> Vec<&str> {
    request.tools.iter().map(ToolSpec::name).collect()
}

/// As Codex sends them: no `tools`, no `instructions`, and fresh ids everywhere.
fn codex(tools: Value, id: &str) -> Value {
    let metadata = json!({"turn_id": id});
    json!({
        "input": [
            {"type": "additional_tools", "role": "developer", "id": id, "tools": tools},
            {"type": "message", "role": "developer", "content": "You are Codex."},
            {"type": "message", "role": "user", "content": "Hi"},
            {
                "type": "configuration_update", "reasoning": {"effort": "low"},
                "internal_chat_message_metadata_passthrough": metadata,
            },
        ],
        "client_metadata": {"x-codex-installation-id": id},
    })
}

#[test]
fn additional_tools_are_tools_like_any_others() {
    let tools = json!([namespace("functions", &["exec"]), namespace("clock", &["sleep", "now"])]);
    let mut request = read(OpenAiResponses, &codex(tools.clone(), "one"));
    assert_eq!(names(&request), ["exec", "clock.sleep", "clock.now"]);
    assert_eq!(request.messages, [Message::user("Hi")]);
    let later = read(OpenAiResponses, &codex(tools, "two"));
    assert_eq!(request.wire.as_ref().unwrap().rest(), later.wire.as_ref().unwrap().rest());

    assert!(!request.replace_system_prompt("Be kind."));
    request.tools[1] = request.tools[1].described("Waits.");
    request.tools.remove(0);
    request.tools.insert(0, ToolSpec::new("new", "", json!({"type": "object"})));
    let body = sent(OpenAiResponses, &request).unwrap();
    let mut clock = namespace("clock", &["sleep", "now"]);
    clock["tools"][0]["description"] = "Waits.".into();
    let listed = &body["input"][0]["tools"];
    assert_eq!((&listed[0]["name"], &listed[1], &listed[2]), (&json!("new"), &clock, &Value::Null));
    assert_eq!((&body["input"][1]["content"], &body["tools"]), (&json!("Be kind."), &Value::Null));
}

#[test]
fn a_call_keeps_its_namespace_through_any_provider() {
    let tools = [namespace("accounts", &["delete"]), namespace("drafts", &["delete"])];
    let body = json!({"input": "Hi", "tools": tools});
    let own = json!({"status": "completed", "output": [{
        "type": "function_call", "call_id": "c1", "namespace": "drafts", "name": "delete", "arguments": "{}",
    }]});
    let flat = json!({"stop_reason": "tool_use", "content": [
        {"type": "tool_use", "id": "c1", "name": "drafts_delete", "input": {}},
    ]});
    for (provider, reply) in [(OpenAiResponses, own), (Anthropic, flat)] {
        let mut session = Session::default();
        let request = post(&mut session, path(OpenAiResponses), &body).unwrap();
        let response = decode(provider, &request, &reply).unwrap();
        assert_eq!(response.tool_calls, [ToolCall::new("drafts.delete", json!({})).with_id("c1")]);
        let item = json_of(&session.write(&request, &response))["output"][0].take();
        assert_eq!((&item["namespace"], &item["name"]), (&json!("drafts"), &json!("delete")));
    }
    let offered = sent(Anthropic, &read(OpenAiResponses, &body)).unwrap()["tools"][1].take();
    assert_eq!(offered["name"], "drafts_delete");
    assert_eq!(offered["description"], "About drafts.\n\nDoes it.");
}

#[test]
fn later_items_load_and_withdraw_tools() {
    let input = json!([
        {"role": "user", "content": "Hi"},
        {"type": "tool_search_call", "execution": "client", "call_id": "s1", "arguments": {}},
        {"type": "tool_search_output", "execution": "client", "call_id": "s1", "tools": [function("b"), function("c")]},
        {"type": "configuration_update", "tools": {"remove": [{"type": "function", "name": "a"}]}},
    ]);
    let body = json!({"input": input, "tools": [function("a"), function("b")]});
    let request = read(OpenAiResponses, &body);
    assert_eq!(names(&request), ["b", "c"]);
    assert!(matches!(&request.messages[2], Message::Tool { name, .. } if name == "tool_search"));

    let change = |kind, tool| json!({"role": "system", "content": [{"type": kind, "tool": tool}]});
    let messages = json!([
        {"role": "user", "content": "Hi"},
        change("tool_removal", json!({"type": "tool_reference", "name": "a"})),
        change("tool_addition", json!({"type": "tool_definition", "definition": {"name": "c"}})),
    ]);
    let body = json!({"messages": messages, "tools": [{"name": "a"}, {"name": "b"}]});
    let mut request = read(Anthropic, &body);
    assert_eq!(names(&request), ["b", "c"]);
    request.tools[1] = request.tools[1].described("New.");
    let edited = sent(Anthropic, &request).unwrap();
    assert_eq!(edited["messages"][2]["content"][0]["tool"]["definition"]["description"], "New.");
    assert!(edited["tools"].to_string().contains(r#"{"name":"a"}"#), "{edited}");
}

#[test]
fn a_call_with_new_arguments_keeps_its_kind() {
    let tools = json!([{"type": "custom", "name": "patch"}, {"type": "shell"}]);
    let output = json!([
        {"type": "custom_tool_call", "call_id": "c1", "name": "patch", "input": "/old"},
        {"type": "shell_call", "call_id": "c2", "action": {"commands": ["ls /old"]}},
    ]);
    let mut session = Session::default();
    let body = json!({"input": "Hi", "tools": tools});
    let request = post(&mut session, path(OpenAiResponses), &body).unwrap();
    let reply = json!({"status": "completed", "output": output});
    let mut response = decode(OpenAiResponses, &request, &reply).unwrap();
    response.tool_calls = vec![
        ToolCall::new("patch", json!({"input": "/new"})).with_id("c1"),
        ToolCall::new("shell", json!({"commands": ["ls /new"]})).with_id("c2"),
    ];
    let written = json_of(&session.write(&request, &response))["output"].take();
    assert_eq!((&written[0]["type"], &written[0]["input"]), (&output[0]["type"], &json!("/new")));
    assert_eq!(written[1]["type"], "shell_call");
    assert_eq!(written[1]["action"], json!({"commands": ["ls /new"]}));
}

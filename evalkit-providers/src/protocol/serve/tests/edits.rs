//! An edit reaches a provider of the agent's protocol, and all else goes on as it was written.

use super::*;
use crate::ToolChoice;

/// An agent's body, with a field that nobody knows on the body, each item and each tool.
fn marked(protocol: Protocol) -> Value {
    let response = decode(protocol, &question(), &signed_reply(protocol)).unwrap();
    let mut request = follow_up(&response);
    request.messages.extend([Message::user("And this?"), Message::image(image())]);
    let mut body = sent(protocol, &request).unwrap();
    let history = format!("/{}", protocol.server().history);
    let tools = if protocol == Gemini { "/tools/0/functionDeclarations" } else { "/tools" };
    for list in [&history, tools] {
        for item in body.pointer_mut(list).unwrap().as_array_mut().unwrap() {
            let holds_results = ["tool_result", "functionResponse"]
                .iter()
                .any(|kind| item.to_string().contains(kind));
            let blocks = item
                .get_mut(super::super::history::content_field(protocol))
                .filter(|_| holds_results);
            match blocks {
                Some(blocks) => blocks
                    .as_array_mut()
                    .unwrap()
                    .iter_mut()
                    .for_each(|item| item["mark"] = "MARK".into()),
                None => item["mark"] = "MARK".into(),
            }
        }
    }
    body["mark"] = "MARK".into();
    body
}

#[test]
fn each_edit_arrives_and_costs_only_the_marks_on_what_it_replaced() {
    type Edit = fn(&mut Request);
    let edits: [(usize, Edit); 12] = [
        (0, |request| request.messages[0] = Message::user("Hello")),
        (0, |request| request.messages[4] = Message::user("And that?")),
        (0, |request| {
            let Message::Tool { content, .. } = &mut request.messages[2] else { panic!() };
            *content = "edited".into();
        }),
        (0, |request| {
            request
                .messages
                .splice(1..1, [Message::assistant("Yes?"), Message::user("Go on")])
                .for_each(drop)
        }),
        (0, |request| request.messages.rotate_left(4)),
        (0, |request| request.tools.reverse()),
        (0, |request| request.tools.push(ToolSpec::new("c", "New.", json!({"type": "object"})))),
        (1, |request| drop(request.tools.remove(0))),
        (2, |request| request.tools.clear()),
        (0, |request| {
            request.tools[0] = ToolSpec::new("a", "Reworded.", json!({"type": "object"}))
        }),
        (0, |request| {
            (request.settings.temperature, request.settings.max_tokens) = (Some(0.1), Some(5))
        }),
        (0, |request| {
            request.settings.response_schema = Some(json!({"type": "object", "required": []}))
        }),
    ];
    for protocol in PROTOCOLS {
        let body = marked(protocol);
        let marks = |body: &Value| body.to_string().matches("MARK").count();
        // Where the system prompt is a message, its mark goes when it does.
        let own = usize::from(protocol.server().system.is_none());
        let system: [(usize, Edit); 2] = [
            (0, |request| request.system = Some("Be long.".into())),
            (own, |request| request.system = None),
        ];
        for (lost, edit) in edits.into_iter().chain(system) {
            let mut request = read(protocol, &body);
            edit(&mut request);
            let edited = sent(protocol, &request).unwrap();
            assert_eq!(
                Request { wire: None, ..read(protocol, &edited) },
                Request { wire: None, ..request },
                "{edited}"
            );
            assert_eq!(
                (marks(&edited) + lost, edited.to_string().contains("SIGNED")),
                (marks(&body), true),
                "{edited}"
            );
        }
    }
}

#[test]
fn a_denied_call_s_result_joins_the_agent_s_own_in_one_message() {
    let result = json!({
        "type": "tool_result", "tool_use_id": "id_b", "content": "ran b",
        "cache_control": {"type": "ephemeral"},
    });
    let file = json!({"type": "document", "source": {"type": "file", "file_id": "f"}});
    let reply = signed_reply(Anthropic);
    let messages = json!([
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "content": [reply["content"][3]]},
        {"role": "user", "content": [result, file]},
    ]);
    let mut request = read(Anthropic, &json!({"messages": messages}));
    let response = decode(Anthropic, &request, &reply).unwrap();
    let denied = Message::tool_result(&response.tool_calls[0], Err("no".into()));
    request.messages.splice(1..2, [response.to_message(), denied]);
    let denied =
        json!({"type": "tool_result", "tool_use_id": "id_a", "content": "no", "is_error": true});
    let expected = json!([
        messages[0],
        {"role": "assistant", "content": reply["content"]},
        {"role": "user", "content": [denied, result]},
        {"role": "user", "content": [file]},
    ]);
    assert_eq!(sent(Anthropic, &request).unwrap()["messages"], expected);
}

#[test]
fn system_messages_keep_their_places_unless_an_edit_removes_them() {
    let said = |role, text| json!({"role": role, "content": text});
    let mut messages = [
        said("developer", "One."),
        said("user", "Hi"),
        said("system", "Two."),
        said("user", "Ho"),
        said("system", "Three."),
    ];
    let mut request = read(OpenAiChat, &json!({"messages": messages}));
    assert_eq!(request.system.as_deref(), Some("One.\n\nTwo.\n\nThree."));
    (request.messages[1], messages[3]) = (Message::user("Hey"), said("user", "Hey"));
    assert_eq!(sent(OpenAiChat, &request).unwrap()["messages"], json!(messages));
    assert!(request.replace_system_prompt("New."));
    messages[0] = said("developer", "New.");
    assert_eq!(sent(OpenAiChat, &request).unwrap()["messages"], json!(messages));
    request.system = Some("New.".into());
    assert_eq!(
        sent(OpenAiChat, &request).unwrap()["messages"],
        json!([messages[0], messages[1], messages[3]])
    );
}

#[test]
fn an_edited_setting_replaces_its_other_spelling() {
    let mut request = read(
        OpenAiChat,
        &json!({"messages": [], "max_tokens": 9, "stream": true, "stream_options": {}}),
    );
    request.settings.max_tokens = Some(5);
    assert_eq!(
        sent(OpenAiChat, &request).unwrap(),
        json!({"messages": [], "max_completion_tokens": 5, "model": "m"})
    );

    let tools = json!([{"function_declarations": [{"name": "a"}]}, {"googleSearch": {}}]);
    let config = json!({"function_calling_config": {"mode": "ANY"}});
    let mut request = read(
        Gemini,
        &json!({
            "contents": [], "tools": tools, "tool_config": config,
            "generation_config": {"top_p": 0.5, "top_k": 3},
        }),
    );
    assert_eq!(request.settings.tool_choice.take(), Some(ToolChoice::Required));
    request.settings.top_p = Some(0.25);
    let tools = json!([{"functionDeclarations": [{"name": "a"}]}, {"googleSearch": {}}]);
    assert_eq!(
        sent(Gemini, &request).unwrap(),
        json!({"contents": [], "tools": tools, "generationConfig": {"topP": 0.25, "topK": 3}})
    );
}

use super::*;
use crate::{Arguments, ToolCall};

/// What `request` sends after its first message.
fn later_turns(protocol: Protocol, request: &Request) -> Vec<Value> {
    let body = encode(protocol, request);
    let history = ["messages", "input", "contents"].iter().find_map(|name| body[name].as_array());
    history.unwrap()[1..].to_vec()
}

/// What is sent back after a fixture, whose response has been through a recording.
fn replayed(id: &str) -> Vec<Value> {
    let recorded = serde_json::to_string(&decode_fixture(id).unwrap()).unwrap();
    later_turns(protocol_of(&fixture(id)), &follow_up(&serde_json::from_str(&recorded).unwrap()))
}

#[test]
fn chat_sends_back_reasoning_and_signatures() {
    for (id, call) in [("oa-reasoning-fields", "call_0050"), ("oa-stop-with-calls", "call_0046")] {
        let result = json!({"role": "tool", "tool_call_id": call, "content": "r0"});
        assert_eq!(replayed(id), [fixture(id)["body"]["choices"][0]["message"].clone(), result]);
    }
}

#[test]
fn chat_sends_back_every_dialect_in_the_standard_form() {
    let chats = fixtures().into_iter().filter(|fixture| protocol_of(fixture) == OpenAiChat);
    let with_calls = chats.filter(|fixture| {
        let name = fixture["expect"]["tool_calls"][0]["name"].as_str();
        name.is_some_and(|name| !name.is_empty()) && fixture["id"] != "oa-custom-call"
    });
    let ids: Vec<_> =
        with_calls.map(|fixture| fixture["id"].as_str().unwrap().to_owned()).collect();
    assert_eq!(ids.len(), 21);
    for id in ids {
        let turns = replayed(&id);
        let calls = turns[0]["tool_calls"].as_array().unwrap();
        assert_eq!((turns.len(), turns[0].get("function_call")), (1 + calls.len(), None), "{id}");
        for (call, result) in calls.iter().zip(&turns[1..]) {
            let arguments = call["function"]["arguments"].as_str().unwrap();
            assert!(serde_json::from_str::<Value>(arguments).unwrap().is_object(), "{id}");
            assert_eq!((&call["type"], &call["id"]), (&json!("function"), &result["tool_call_id"]));
            assert_eq!(calls.iter().filter(|other| other["id"] == call["id"]).count(), 1, "{id}");
        }
    }
    let without_calls = json!({"role": "assistant", "content": "Let me look that up."});
    assert_eq!(replayed("oa-calls-promised-but-absent"), [without_calls]);
}

#[test]
fn responses_sends_back_every_item_and_answers_by_call_id() {
    let output = |kind, id, text| json!({"type": kind, "call_id": id, "output": text});
    let mut expected = fixture("rs-calls")["body"]["output"].as_array().unwrap().clone();
    expected.push(output("function_call_output", "call_0062", "r0"));
    expected.push(output("function_call_output", "call_0064", "r1"));
    assert_eq!(replayed("rs-calls"), expected);
    assert_eq!(replayed("rs-custom-call")[1], output("custom_tool_call_output", "call_0083", "r0"));
}

#[test]
fn anthropic_sends_back_every_block_and_all_results_in_one_message() {
    let turn = json!({"role": "assistant", "content": fixture("an-thinking")["body"]["content"]});
    assert_eq!(replayed("an-thinking")[0], turn);
    let result = |id, text| json!({"type": "tool_result", "tool_use_id": id, "content": text});
    let results = [result("toolu_0087", "r0"), result("toolu_0088", "r1")];
    assert_eq!(replayed("an-text-and-calls")[1..], [json!({"role": "user", "content": results})]);
}

#[test]
fn ollama_and_gemini_are_sent_only_the_ids_that_they_gave() {
    let with_id = replayed("ol-call-with-id-and-thinking");
    assert_eq!(with_id[0], fixture("ol-call-with-id-and-thinking")["body"]["message"]);
    assert_eq!(with_id[1]["tool_call_id"], "call_k3v9x2ma");
    let result = json!({"role": "tool", "tool_name": "get_tide", "content": "r1"});
    assert_eq!(replayed("ol-calls-without-ids")[2], result);

    let signed = replayed("ge-server-side-parts");
    assert_eq!(signed[0], fixture("ge-server-side-parts")["body"]["candidates"][0]["content"]);
    assert_eq!(signed[1]["parts"][0]["functionResponse"]["id"], "call_703");
    assert_eq!(replayed("ge-parallel-calls")[1]["parts"][1]["functionResponse"]["id"], "call_702");
    let part = json!({"functionResponse": {"name": "list_ports", "response": {"output": "r0"}}});
    assert_eq!(replayed("ge-call-without-id-or-args")[1], json!({"role": "user", "parts": [part]}));
}

#[test]
fn results_are_sent_in_the_order_of_their_calls() {
    let mut request = follow_up(&decode_fixture("ol-calls-without-ids").unwrap());
    request.messages.swap(2, 3);
    let turns = later_turns(Ollama, &request);
    assert_eq!([&turns[1]["content"], &turns[2]["content"]], ["r0", "r1"]);
}

#[test]
fn a_written_history_takes_each_protocols_form() {
    let call = ToolCall::new("f", json!({"x": 1}));
    let turn = Response { text: "Wait.".into(), ..Response::calls([call.clone()]) };
    let mut request = question();
    request.messages.extend([turn.to_message(), Message::tool_result(&call, Err("No.".into()))]);
    let (id, text, object) = ("c00010000", r#"{"x":1}"#, json!({"x": 1}));
    let expected = [
        json!([
            {"role": "assistant", "content": "Wait.", "tool_calls": [
                {"id": id, "type": "function", "function": {"name": "f", "arguments": text}},
            ]},
            {"role": "tool", "tool_call_id": id, "content": "No."},
        ]),
        json!([
            {"role": "assistant", "content": "Wait."},
            {"type": "function_call", "call_id": id, "name": "f", "arguments": text},
            {"type": "function_call_output", "call_id": id, "output": "No."},
        ]),
        json!([
            {"role": "assistant", "content": [
                {"type": "text", "text": "Wait."},
                {"type": "tool_use", "id": id, "name": "f", "input": object},
            ]},
            {"role": "user", "content": [
                {"type": "tool_result", "tool_use_id": id, "content": "No.", "is_error": true},
            ]},
        ]),
        json!([
            {"role": "assistant", "content": "Wait.", "tool_calls": [
                {"id": id, "function": {"name": "f", "arguments": object}},
            ]},
            {"role": "tool", "tool_name": "f", "tool_call_id": id, "content": "No."},
        ]),
        json!([
            {"role": "model", "parts": [
                {"text": "Wait."},
                {"functionCall": {"name": "f", "args": object}, "thoughtSignature": "skip_thought_signature_validator"},
            ]},
            {"role": "user", "parts": [{"functionResponse": {"name": "f", "response": {"error": "No."}}}]},
        ]),
    ];
    assert_eq!(PROTOCOLS.map(|protocol| Value::from(later_turns(protocol, &request))), expected);
}

#[test]
fn a_turn_from_another_protocol_is_rebuilt_without_its_signatures() {
    let request = follow_up(&decode_fixture("an-thinking").unwrap());
    let turn = &later_turns(OpenAiChat, &request)[0];
    assert_eq!(turn["tool_calls"][0]["id"], "toolu_0090");
    assert!(!turn.to_string().contains("signature"));
}

#[test]
fn turns_that_a_server_would_refuse_are_left_out() {
    assert_eq!(replayed("an-empty-content"), [] as [Value; 0]);
    assert_eq!(replayed("ge-max-tokens-no-parts"), [] as [Value; 0]);
    let nameless = Response::calls([ToolCall::new("", Arguments::Unparsable("<f".into()))]);
    assert_eq!(later_turns(Anthropic, &follow_up(&nameless)), [] as [Value; 0]);
}

#[test]
fn a_growing_conversation_is_written_as_a_fresh_one_would_be() {
    let mut random = fastrand::Rng::with_seed(17);
    let dialect = Dialect { prompt_caching: true, ..Dialect::default() };
    for protocol in PROTOCOLS.repeat(6) {
        let mut request = question();
        request.tools = vec![tool("a.b"), tool("c")];
        for turn in 0..30 {
            let call = |at: usize| {
                let id = ["", "same", "x y"][at % 3];
                ToolCall::new(["a.b", "c", ""][at % 3], json!({"turn": turn})).with_id(id)
            };
            let first = random.usize(..3);
            let tool_calls = Vec::from_iter((first..first + random.usize(..3)).map(call));
            let results = tool_calls.iter().map(|call| Message::tool_result(call, Ok("1".into())));
            let results = Vec::from_iter(results);
            request.messages.push(Message::Assistant {
                text: String::new(),
                tool_calls,
                native: None,
            });
            request.messages.extend(results);
            match random.u8(..12) {
                0 => request.messages.push(Message::user("And?")),
                1 => request.messages[0] = Message::user(format!("Edited in turn {turn}")),
                2 => request.system = Some(format!("Turn {turn}")),
                3 => request.tools.insert(0, tool(["a_b", "d"][turn % 2])),
                4 => request.messages.truncate(random.usize(1..=request.messages.len())),
                _ => {}
            }
            let whole =
                Exchange::new(protocol, &dialect, "m", &request).body().finish(&Default::default());
            let whole: Value = serde_json::from_slice(&whole).unwrap();
            assert_eq!(encode_in(&dialect, protocol, &request), whole, "{protocol}, turn {turn}");
        }
    }
}

//! The sequences of events that the vendors' clients accept.

use super::*;

/// The content type, and the stream for [`signed_reply`].
fn stream(protocol: Protocol, url: &str, more: Value) -> (String, String) {
    let mut session = Session::default();
    let body = super::super::reply::layered([json!({protocol.server().history: []}), more]);
    let request = post(&mut session, url, &body).unwrap();
    let response = decode(protocol, &request, &signed_reply(protocol)).unwrap();
    let answer = session.write(&request, &Response { usage: Usage::new(10, 5), ..response });
    (
        answer.headers()["content-type"].to_str().unwrap().into(),
        String::from_utf8(answer.into_body()).unwrap(),
    )
}

/// The data of events that are each named after their type.
fn named_events(protocol: Protocol) -> Vec<Value> {
    let (kind, text) = stream(protocol, path(protocol), json!({"stream": true}));
    assert_eq!(kind, "text/event-stream");
    let events = text.split_terminator("\n\n").map(|event| {
        let (name, data) = event.strip_prefix("event: ").unwrap().split_once("\ndata: ").unwrap();
        Some(serde_json::from_str::<Value>(data).unwrap())
            .filter(|data| data["type"] == name)
            .unwrap()
    });
    events.collect()
}

#[test]
fn chat_completions_sends_a_call_s_id_once_and_usage_last_if_it_is_asked_for() {
    let chunks = |more| {
        let (_, text) = stream(OpenAiChat, path(OpenAiChat), more);
        let events = text.strip_suffix("data: [DONE]\n\n").unwrap().split_terminator("\n\n");
        Vec::from_iter(events.map(|event| {
            serde_json::from_str::<Value>(event.strip_prefix("data: ").unwrap()).unwrap()
        }))
    };
    let mut counted = chunks(json!({"stream": true, "stream_options": {"include_usage": true}}));
    assert!(counted.iter().all(|chunk| chunk["id"] == "theirs"
        && chunk["object"] == "chat.completion.chunk"
        && chunk["created"].is_u64()
        && chunk["model"].is_string()));
    let last = counted.pop().unwrap();
    assert_eq!((&last["choices"], &last["usage"]["total_tokens"]), (&json!([]), &json!(15)));
    assert_eq!(counted, chunks(json!({"stream": true})));
    let start = |index, name| json!({"tool_calls": [{"index": index, "id": format!("id_{name}"), "type": "function", "function": {"name": name, "arguments": ""}}]});
    let more = |index, x| json!({"tool_calls": [{"index": index, "function": {"arguments": format!("{{\n  \"x\": {x}\n}}")}}]});
    let expected = [
        json!({"role": "assistant", "content": ""}),
        json!({"reasoning_content": "SIGNED"}),
        json!({"content": "Looking."}),
        start(0, "a"),
        more(0, 1),
        start(1, "b"),
        more(1, 2),
        json!({}),
    ];
    assert_eq!(
        Vec::from_iter(counted.iter().map(|chunk| chunk["choices"][0]["delta"].clone())),
        expected
    );
    assert_eq!(
        Vec::from_iter(
            counted.iter().filter_map(|chunk| chunk["choices"][0]["finish_reason"].as_str())
        ),
        ["tool_calls"]
    );
}

#[test]
fn responses_sends_each_item_before_its_deltas_and_under_its_final_id() {
    let events = named_events(OpenAiResponses);
    let names = events
        .iter()
        .map(|event| event["type"].as_str().unwrap().strip_prefix("response.").unwrap());
    let item = |inside: &str| format!("output_item.added {inside} output_item.done");
    let call = item("function_call_arguments.delta function_call_arguments.done");
    let thought = item(
        "reasoning_summary_part.added reasoning_summary_text.delta reasoning_summary_text.done reasoning_summary_part.done",
    );
    let text = item("content_part.added output_text.delta output_text.done content_part.done");
    assert_eq!(
        Vec::from_iter(names).join(" "),
        format!("created in_progress {thought} {text} {call} {call} completed")
    );
    let whole = &events.last().unwrap()["response"];
    let mut deltas = String::new();
    for (number, event) in events.iter().enumerate() {
        assert_eq!(event["sequence_number"], number);
        let Some(at) = event["output_index"].as_u64() else { continue };
        assert_eq!(
            event.get("item_id").unwrap_or(&event["item"]["id"]),
            &whole["output"][at as usize]["id"]
        );
        deltas.extend(event["delta"].as_str());
    }
    assert_eq!(deltas, r#"Hm.Looking.{"x":1}{"x":2}"#);
    assert_eq!(
        (&events[0]["response"]["output"], &events[0]["response"]["id"]),
        (&json!([]), &whole["id"])
    );
    assert_eq!(
        events[9]["part"],
        json!({"type": "output_text", "text": "", "annotations": [], "logprobs": []})
    );
    assert_eq!(
        (&events[14]["item"]["arguments"], &events[7]["item"]["encrypted_content"]),
        (&json!(""), &json!("SIGNED"))
    );
}

#[test]
fn anthropic_starts_each_block_empty_and_signs_thinking_once() {
    let events = named_events(Anthropic);
    let [start, blocks @ .., end, stop] = &events[..] else { panic!() };
    let message = &start["message"];
    assert_eq!(
        json!([message["content"], message["stop_reason"], message["usage"]["input_tokens"]]),
        json!([[], null, 10])
    );
    assert_eq!(
        json!([end["delta"], end["usage"]["output_tokens"], stop["type"]]),
        json!([{"stop_reason": "tool_use", "stop_sequence": null}, 5, "message_stop"])
    );
    let blocks = blocks.iter().map(|block| {
        json!([
            block["index"],
            block.get("content_block").or(block.get("delta")).unwrap_or(&block["type"])
        ])
    });
    let expected = json!([
        [0, {"type": "thinking", "thinking": "", "signature": ""}],
        [0, {"type": "thinking_delta", "thinking": "Hm."}],
        [0, {"type": "signature_delta", "signature": "SIGNED"}],
        [0, "content_block_stop"],
        [1, {"type": "text", "text": ""}],
        [1, {"type": "text_delta", "text": "Looking."}],
        [1, "content_block_stop"],
        [2, {"type": "tool_use", "id": "id_a", "name": "a", "input": {}}],
        [2, {"type": "input_json_delta", "partial_json": "{\"x\":1}"}],
        [2, "content_block_stop"],
    ]);
    assert_eq!(Value::from_iter(blocks.take(10)), expected);
}

#[test]
fn gemini_sends_whole_replies_as_events_or_as_a_list_and_no_done() {
    let url = "/v1beta/models/own:streamGenerateContent";
    let (_, whole) = stream(Gemini, path(Gemini), json!({}));
    assert_eq!(
        stream(Gemini, &format!("{url}?alt=sse"), json!({})),
        ("text/event-stream".into(), format!("data: {whole}\n\n"))
    );
    assert_eq!(stream(Gemini, url, json!({})), ("application/json".into(), format!("[{whole}]")));
}

#[test]
fn ollama_streams_unless_told_not_to_and_ends_with_an_empty_message() {
    let (kind, text) = stream(Ollama, path(Ollama), json!({}));
    let lines =
        Vec::from_iter(text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
    let [first, last] = &lines[..] else { panic!("{text}") };
    assert_eq!((kind.as_str(), &first["done"]), ("application/x-ndjson", &json!(false)));
    assert_eq!(
        first["message"]["tool_calls"][1],
        json!({"function": {"index": 1, "name": "b", "arguments": {"x": 2}}})
    );
    assert_eq!(
        json!([last["done"], last["done_reason"], last["eval_count"], last["message"]]),
        json!([true, "stop", 5, {"role": "assistant", "content": ""}])
    );
}

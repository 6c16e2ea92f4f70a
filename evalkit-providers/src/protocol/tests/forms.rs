use super::*;
use crate::conversation::{Part, Speaker};
use crate::{Arguments, ToolCall, read_message};

/// Each part and unread field of `messages`, in a few words.
fn read(messages: &Value) -> Vec<String> {
    let mut read = Vec::new();
    for message in messages.as_array().unwrap() {
        let turn = read_message(message).unwrap();
        read.extend(turn.parts.iter().map(|part| match part {
            Part::Text(text) if turn.speaker == Speaker::User => format!("asks {text}"),
            Part::Text(text) => format!("says {text}"),
            Part::Call(call) => {
                format!("{} {}", call.name, json!(call.to_call(Arguments::Unknown).arguments()))
            }
            Part::Result(result) => format!("gets {}", result.content),
            Part::Internal => "internal".to_owned(),
            Part::Media(kind) => format!("media {kind}"),
            Part::Unknown(kind) => format!("unknown {}", kind.unwrap_or("part")),
        }));
        read.extend(turn.unread_fields.iter().map(|field| format!("unread {field}")));
    }
    read
}

#[test]
fn what_each_protocol_writes_is_read_back() {
    let mut response = Response::calls([ToolCall::new("tide", json!({"at": 1})).with_id("c1")]);
    response.text = "Wait".to_owned();
    let request = follow_up(&response);
    let expected = ["asks Hi", "says Wait", r#"tide {"at":1}"#, r#"gets "r0""#];
    for protocol in PROTOCOLS {
        let body = encode(protocol, &request);
        let list = crate::conversation::first(&body, &["messages", "input", "contents"]);
        assert_eq!(read(list.unwrap()), expected, "{protocol}");
    }
    assert_eq!(read(&json!(request.messages)), expected);
}

#[test]
fn what_is_not_read_is_named() {
    let messages = json!([
        {"role": "user", "content": [{"type": "image_url"}], "images": ["AAAA"]},
        {"role": "model", "parts": [{"text": "Hm", "thought": true}, {"toolCall": {}}]},
        {"role": "assistant", "content": [{"type": "tool-call"}], "steps": "[{\"tool\": 1}]"},
        {"role": "assistant", "metadata": {"ms": 3, "calls": ["a"]}, "kwargs": {"calls": [1]}},
        {"role": "assistant", "usage": {"n": 1}, "kwargs": {"refusal": null}, "calls": [], "n": 1},
        {"type": "item_reference", "id": "fc_1"},
    ]);
    let expected = [
        "media image_url",
        "media image",
        "internal",
        "unknown part",
        "unknown tool-call",
        "unread steps",
        "unread metadata.calls",
        "unread kwargs",
        "unknown item_reference",
    ];
    assert_eq!(read(&messages), expected);
}

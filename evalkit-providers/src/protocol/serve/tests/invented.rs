//! Whatever evalkit does not know is part of the recording's key, and is forwarded unchanged or
//! refused by name. These tests put an invented thing in each list of each protocol's request.

use super::super::history::content_field;
use super::*;
use crate::protocol::values::items;

const KIND: &str = "hologram";

/// A loop's second request, in which all content that can be a list of blocks is one.
fn ordinary(protocol: Protocol) -> Value {
    let response = decode(protocol, &question(), &signed_reply(protocol)).unwrap();
    let mut body = sent(protocol, &follow_up(&response)).unwrap();
    let kind = if protocol == OpenAiResponses { "input_text" } else { "text" };
    let to_blocks = |holder: &mut Value, field: &str| {
        if let Some(text) = holder.get_mut(field).filter(|text| text.is_string()) {
            *text = json!([{"type": kind, "text": text.take()}]);
        }
    };
    to_blocks(&mut body, "system");
    for item in body[protocol.server().history].as_array_mut().unwrap() {
        ["content", "output"].into_iter().for_each(|field| to_blocks(item, field));
        let blocks = item.get_mut("content").and_then(Value::as_array_mut);
        blocks.into_iter().flatten().for_each(|block| to_blocks(block, "content"));
    }
    body
}

/// Pointers to the lists of items, blocks, calls and tools in `body`.
fn lists(protocol: Protocol, body: &Value) -> Vec<String> {
    let history = protocol.server().history;
    let mut lists = ["/tools", "/system", "/systemInstruction/parts"].map(String::from).to_vec();
    lists.push(format!("/{history}"));
    for (at, item) in items(&body[history]).iter().enumerate() {
        let fields = [content_field(protocol), "output", "tool_calls"];
        lists.extend(fields.map(|field| format!("/{history}/{at}/{field}")));
        let blocks = 0..items(&item["content"]).len();
        lists.extend(blocks.map(|block| format!("/{history}/{at}/content/{block}/content")));
    }
    lists.retain(|list| body.pointer(list).is_some_and(Value::is_array));
    lists
}

/// The shapes that a new thing may have in `list`, each holding `payload`.
fn inventions(protocol: Protocol, list: &str, payload: &str) -> Vec<Value> {
    let of_type = |end: &str| json!({"type": format!("{KIND}{end}"), "depth": payload});
    let with = |mut item: Value, field: &str, value: &str| {
        item[field] = value.into();
        item
    };
    match (protocol, list) {
        (Gemini, "/contents") => vec![of_type("")],
        (Gemini, _) => vec![json!({KIND: {"depth": payload}})],
        (OpenAiResponses, "/input") => vec![
            of_type(""),
            with(of_type(""), "role", "developer"),
            with(of_type(""), "role", "user"),
            of_type("_call"),
            with(of_type("_call"), "call_id", "h1"),
            with(of_type("_call_output"), "call_id", "h1"),
        ],
        (_, "/messages") => vec![of_type(""), with(of_type(""), "role", "user")],
        (Anthropic, _) => vec![of_type(""), of_type("_tool_use"), of_type("_tool_result")],
        _ => vec![of_type("")],
    }
}

/// Each request with one invention, with the same in which the invention says something else.
fn each_position(protocol: Protocol) -> Vec<(Value, [Request; 2])> {
    let (body, mut cases) = (ordinary(protocol), Vec::new());
    for list in lists(protocol, &body) {
        let [one, other] = ["DEEP", "FLAT"].map(|payload| inventions(protocol, &list, payload));
        for at in 0..=items(body.pointer(&list).unwrap()).len() {
            let with = |invented: &Value| {
                let mut body = body.clone();
                let items = body.pointer_mut(&list).unwrap().as_array_mut().unwrap();
                items.insert(at, invented.clone());
                read(protocol, &body)
            };
            cases.extend(one.iter().zip(&other).map(|(a, b)| (a.clone(), [with(a), with(b)])));
        }
    }
    assert!(cases.len() > 12, "{protocol} has only {} positions", cases.len());
    cases
}

fn wire_body(request: &Request) -> &Value {
    &request.wire.as_ref().unwrap().body
}

#[test]
fn an_invention_is_part_of_the_key() {
    for protocol in PROTOCOLS {
        for (_, [one, other]) in each_position(protocol) {
            let [a, b] = [&one, &other].map(|request| request.wire.as_ref().unwrap().rest());
            assert_ne!(a, b, "{}", wire_body(&one));
        }
    }
}

#[test]
fn an_invention_is_refused_by_name_where_it_cannot_be_forwarded() {
    for protocol in PROTOCOLS {
        let plain = read(protocol, &ordinary(protocol));
        for other in PROTOCOLS.into_iter().filter(|other| *other != protocol) {
            sent(other, &plain).unwrap();
            for (_, [request, _]) in each_position(protocol) {
                let refusal = sent(other, &request).map_err(|error| error.to_string());
                let is_named = refusal.as_ref().is_err_and(|why| why.contains(KIND));
                assert!(is_named, "{refusal:?} for {}", wire_body(&request));
            }
        }
    }
}

#[test]
fn an_invention_is_forwarded_unchanged_under_every_edit() {
    let edits: [fn(&mut Request); 6] = [
        |_| {},
        |request| _ = request.replace_system_prompt("Be long."),
        |request| request.tools.reverse(),
        |request| request.tools.push(ToolSpec::new("c", "New.", json!({"type": "object"}))),
        |request| request.messages.push(Message::user("And now?")),
        |request| {
            for message in &mut request.messages {
                if let Message::User { text } | Message::Tool { content: text, .. } = message {
                    text.push_str(" Edited.");
                }
            }
        },
    ];
    for protocol in PROTOCOLS {
        for (invented, [request, _]) in each_position(protocol) {
            for (number, edit) in edits.iter().enumerate() {
                let mut edited = request.clone();
                edit(&mut edited);
                let body = sent(protocol, &edited).unwrap().to_string();
                let count = body.matches(&invented.to_string()).count();
                assert_eq!(count, 1, "edit {number} made {body} of {}", wire_body(&request));
            }
        }
    }
}

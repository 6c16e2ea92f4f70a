//! An argument beyond 64 bits, from each kind of server to each kind of agent and back.

use super::*;
use crate::long_integer;

const DIGITS: &str = "89014103211118510721";

/// A server's reply, whose first call has [`DIGITS`] as its `x`.
fn reply_text(protocol: Protocol) -> String {
    let reply = signed_reply(protocol).to_string();
    let marked = [r#""x":"#, r#"\"x\":"#, r#"\"x\": "#].into_iter();
    marked.fold(reply, |reply, key| reply.replace(&format!("{key}1"), &format!("{key}{DIGITS}")))
}

fn decode_text(protocol: Protocol, request: &Request) -> Response {
    let reply = HttpReply { status: 200, headers: &HeaderMap::new(), body: &reply_text(protocol) };
    Exchange::new(protocol, &Dialect::default(), "m", request).decode(&reply).unwrap().response
}

fn encode_text(protocol: Protocol, request: &Request) -> String {
    String::from_utf8(Exchange::new(protocol, &Dialect::default(), "m", request).encode()).unwrap()
}

#[track_caller]
fn assert_holds_the_number(text: &str) {
    let unquoted = text.replace(['\\', ' '], "");
    assert!(unquoted.contains(&format!(r#""x":{DIGITS}"#)), "{text}");
    assert!(!text.contains("$integer") && !text.contains("8.9"), "{text}");
}

#[test]
fn the_agent_gets_every_digit_live_and_from_a_recording() {
    for (agent, server) in PROTOCOLS.into_iter().flat_map(|one| PROTOCOLS.map(|other| (one, other)))
    {
        for streams in [false, true] {
            let (mut session, mut body) = (Session::default(), sent(agent, &question()).unwrap());
            let url = match agent {
                Gemini if streams => "/v1beta/models/own:streamGenerateContent?alt=sse",
                Gemini => path(agent),
                _ => {
                    body["stream"] = streams.into();
                    path(agent)
                }
            };
            let request = post(&mut session, url, &body).unwrap();
            let live = decode_text(server, &request);
            assert_eq!(live.tool_calls[0].arg("x").and_then(long_integer::digits), Some(DIGITS));
            let recorded = serde_json::from_str(&json!(live).to_string()).unwrap();
            for response in [live, recorded] {
                let answer = session.write(&request, &response);
                assert_holds_the_number(str::from_utf8(answer.body()).unwrap());
            }
        }
    }
}

#[test]
fn the_server_gets_every_digit_back_in_the_history() {
    for agent in PROTOCOLS {
        let body = encode_text(agent, &follow_up(&decode_text(agent, &question())));
        assert_holds_the_number(&body);
        let request = Session::default().read(&head("POST", path(agent), &[]), body.as_bytes());
        let request = request.unwrap();
        for server in PROTOCOLS {
            assert_holds_the_number(&encode_text(server, &request));
        }
    }
}

#[test]
fn a_models_object_is_never_taken_for_an_integer_nor_repaired_to_one() {
    let object = format!(r#"{{"$integer":"{DIGITS}"}}"#);
    for server in PROTOCOLS {
        let as_value = reply_text(server).replace(&format!(r#""x":{DIGITS}"#), r#""x":OBJECT"#);
        let body =
            as_value.replace(DIGITS, &object.replace('"', "\\\"")).replace("OBJECT", &object);
        let reply = HttpReply { status: 200, headers: &HeaderMap::new(), body: &body };
        let (dialect, request) = (Dialect::default(), question());
        let response =
            Exchange::new(server, &dialect, "m", &request).decode(&reply).unwrap().response;
        let argument = response.tool_calls[0].arg("x").unwrap();
        assert!(argument.is_object() && long_integer::digits(argument).is_none(), "{argument}");
        let sent_back = encode_text(server, &follow_up(&response)).replace(['\\', ' '], "");
        assert!(sent_back.contains(&format!(r#""x":{object}"#)), "{sent_back}");
    }
}

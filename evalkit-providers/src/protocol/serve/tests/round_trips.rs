//! What is written is read back, in every pair of protocols.

use super::*;
use crate::{Stop, ToolChoice};

fn shown(agent: Protocol, response: &Response) -> Response {
    let request = read(agent, &sent(agent, &question()).unwrap());
    decode(agent, &question(), &json_of(&Session::default().write(&request, response))).unwrap()
}

fn said(response: &Response) -> (Vec<Message>, Stop) {
    (outline(&[response.to_message()]), response.stop)
}

#[test]
fn a_request_reads_back_as_it_was_written() {
    for protocol in PROTOCOLS {
        let mut request = follow_up(&two_calls());
        request.messages.extend([
            Message::assistant("Done."),
            Message::user("And this?"),
            Message::image(image()),
        ]);
        let settings = &mut request.settings;
        (settings.temperature, settings.top_p, settings.reasoning_effort) =
            (Some(0.5), Some(0.9), Some("low".into()));
        settings.response_schema =
            Some(json!({"type": "object", "properties": {"snake_case": {"const": null}}}));
        settings.tool_choice = (protocol != Ollama).then(|| ToolChoice::Tool("a".into()));
        settings.parallel_tool_calls = (![Ollama, Gemini].contains(&protocol)).then_some(false);
        settings.seed = (![Anthropic, OpenAiResponses].contains(&protocol)).then_some(7);
        settings.stop.extend((protocol != OpenAiResponses).then(|| "END".to_owned()));
        let body = sent(protocol, &request).unwrap();
        let read = read(protocol, &body);
        assert_eq!(outline(&read.messages), outline(&request.messages), "{protocol}");
        assert_eq!(
            (&read.system, &read.tools, &read.settings),
            (&request.system, &request.tools, &request.settings)
        );
        assert_eq!(sent(protocol, &read).unwrap(), body);
    }
}

#[test]
fn every_agent_holds_a_conversation_with_every_provider_and_no_signature_is_lost() {
    for (agent, provider) in
        PROTOCOLS.into_iter().flat_map(|agent| PROTOCOLS.map(|provider| (agent, provider)))
    {
        let mut session = Session::default();
        let first = post(&mut session, path(agent), &sent(agent, &question()).unwrap()).unwrap();
        assert_eq!(read(provider, &sent(provider, &first).unwrap()).tools, question().tools);
        let response = decode(provider, &first, &signed_reply(provider)).unwrap();
        let stored = serde_json::to_string(&response).unwrap();
        assert_eq!((stored.matches("SIGNED").count(), stored.contains("Be brief")), (1, false));
        let reply = json_of(&session.write(&first, &serde_json::from_str(&stored).unwrap()));
        assert_eq!(reply["novel"] == "UNKNOWN", agent == provider);
        let seen = decode(agent, &question(), &reply).unwrap();
        assert_eq!(said(&seen), said(&two_calls()), "{agent} before {provider}");

        let second =
            post(&mut session, path(agent), &sent(agent, &follow_up(&seen)).unwrap()).unwrap();
        let body = sent(provider, &second).unwrap();
        assert!(body.to_string().contains("SIGNED"), "{agent} before {provider}: {body}");
        let heard = read(provider, &body).messages;
        assert_eq!(
            outline(&heard),
            outline(&follow_up(&two_calls()).messages),
            "{agent} before {provider}"
        );
        let [_, Message::Assistant { tool_calls, .. }, _, Message::Tool { call_id, .. }] =
            &heard[..]
        else {
            panic!()
        };
        let id = if [Ollama, Gemini].contains(&provider) { "" } else { "id_b" };
        assert_eq!([tool_calls[1].id(), call_id], [id; 2], "{agent} before {provider}");
    }
}

#[test]
fn every_reply_of_the_fixtures_reaches_every_agent_with_its_text_and_its_calls() {
    let fixtures = include_str!("../../../../tests/data/replies.jsonl").lines();
    let mut compared = 0;
    for fixture in fixtures.map(|line| serde_json::from_str::<Value>(line).unwrap()) {
        let provider = serde_json::from_value(fixture["protocol"].clone()).unwrap_or(OpenAiChat);
        for agent in PROTOCOLS {
            let mut session = Session::default();
            let request =
                post(&mut session, path(agent), &sent(agent, &question()).unwrap()).unwrap();
            let Ok(response) = decode(provider, &request, &fixture["body"]) else { continue };
            let reply = json_of(&session.write(&request, &response));
            let turn = match agent {
                OpenAiChat => json!({"messages": [reply["choices"][0]["message"]]}),
                OpenAiResponses => json!({"input": reply["output"]}),
                Anthropic => {
                    json!({"messages": [{"role": "assistant", "content": reply["content"]}]})
                }
                Ollama => json!({"messages": [reply["message"]]}),
                Gemini => json!({"contents": [reply["candidates"][0]["content"]]}),
            };
            // Gemini has no form for a call without a name, and blank text means no arguments.
            let is_lost = |call: &ToolCall| {
                call.name().is_empty() && agent == Gemini || call.unparsable() == Some("")
            };
            if (!response.text.is_empty() || !response.tool_calls.is_empty())
                && !response.tool_calls.iter().any(is_lost)
            {
                assert_eq!(
                    outline(&read(agent, &turn).messages),
                    said(&response).0,
                    "{} for {agent}",
                    fixture["id"]
                );
                compared += 1;
            }
        }
    }
    assert!(compared > 200, "{compared}");
}

#[test]
fn usage_and_the_reason_for_stopping_reach_the_agent() {
    for agent in PROTOCOLS {
        let usage = if agent == Ollama { Usage::new(10, 5) } else { two_calls().usage };
        assert_eq!(shown(agent, &two_calls()).usage, usage, "{agent}");
        let stop = |stop| shown(agent, &Response { stop, ..Response::text("No.") }).stop;
        assert_eq!(
            [Stop::End, Stop::ToolCalls, Stop::Length].map(stop),
            [Stop::End, Stop::End, Stop::Length]
        );
        let expected = match agent {
            OpenAiChat | OpenAiResponses => [Stop::Refusal, Stop::Filtered],
            Anthropic => [Stop::Refusal; 2],
            Gemini => [Stop::Filtered; 2],
            Ollama => [Stop::End; 2],
        };
        assert_eq!([Stop::Refusal, Stop::Filtered].map(stop), expected);
    }
}

#[test]
fn a_reply_follows_the_edited_response_and_keeps_the_reasoning() {
    for agent in PROTOCOLS {
        let request = read(agent, &sent(agent, &question()).unwrap());
        let whole = decode(agent, &request, &signed_reply(agent)).unwrap();
        let other = ToolCall::new("c", json!({})).with_id("id_c");
        let (a, b) = (&whole.tool_calls[0], &whole.tool_calls[1]);
        for (text, calls) in [
            ("Looking.", vec![a]),
            ("Other words.", vec![b, a]),
            ("", vec![a, &other]),
            ("Looking.", vec![b]),
            ("Hm", vec![]),
        ] {
            // Gemini signs the first call.
            let is_signed = agent != Gemini || calls.contains(&a);
            let edited = Response {
                text: text.into(),
                tool_calls: calls.into_iter().cloned().collect(),
                ..whole.clone()
            };
            let reply = json_of(&Session::default().write(&request, &edited));
            let stop = if edited.tool_calls.is_empty() { Stop::End } else { Stop::ToolCalls };
            assert_eq!(
                said(&decode(agent, &question(), &reply).unwrap()),
                (said(&edited).0, stop),
                "{reply}"
            );
            assert_eq!(reply.to_string().contains("SIGNED"), is_signed, "{reply}");
        }
    }
}

#[test]
fn unparsable_arguments_are_never_repaired() {
    let broken = Response::calls([ToolCall::new("a", json!("{\"x\": 1"))]);
    for agent in PROTOCOLS {
        let seen = shown(agent, &broken).tool_calls.remove(0);
        let raw = seen.unparsable().or_else(|| seen.arg("INVALID_JSON")?.as_str());
        assert_eq!((raw, seen.id().is_empty()), (Some("{\"x\": 1"), false), "{agent}");
    }
}

#[test]
fn a_call_of_a_tool_that_the_vendor_defines_and_the_agent_runs_is_a_call() {
    let request = read(OpenAiResponses, &json!({"input": "Hi", "tools": [{"type": "shell"}]}));
    let output = json!([{"type": "web_search_call", "id": "ws"}, {"type": "shell_call", "id": "sh", "call_id": "1", "action": {"commands": ["ls"]}}]);
    let mut response =
        decode(OpenAiResponses, &request, &json!({"status": "completed", "output": output}))
            .unwrap();
    assert_eq!(
        response.tool_calls,
        [ToolCall::new("shell", json!({"commands": ["ls"]})).with_id("1")]
    );
    assert_eq!(json_of(&Session::default().write(&request, &response))["output"], output);
    response.tool_calls.clear();
    assert_eq!(
        json_of(&Session::default().write(&request, &response))["output"],
        json!([output[0]])
    );
}

#[test]
fn an_image_after_a_result_stays_in_it_or_follows_the_turn_s_results() {
    let mut request = follow_up(&two_calls());
    let plain = request.messages.clone();
    request.messages.insert(3, Message::image(image()));
    for protocol in PROTOCOLS {
        let expected = match protocol {
            Anthropic | OpenAiResponses => request.messages.clone(),
            _ => [&plain[..], &[Message::user(""), Message::image(image())]].concat(),
        };
        assert_eq!(
            outline(&read(protocol, &sent(protocol, &request).unwrap()).messages),
            outline(&expected)
        );
    }
}

#[test]
fn an_image_takes_each_vendor_s_form() {
    let request = Request::new([
        Message::user("See"),
        Message::image(Image::from_bytes("image/gif", b"GIF89a")),
    ]);
    let url = "data:image/gif;base64,R0lGODlh";
    for (protocol, place, form) in [
        (
            OpenAiChat,
            "/messages/0/content/1",
            json!({"type": "image_url", "image_url": {"url": url}}),
        ),
        (
            OpenAiResponses,
            "/input/0/content/1",
            json!({"type": "input_image", "image_url": url, "detail": "auto"}),
        ),
        (
            Anthropic,
            "/messages/0/content/1",
            json!({
                "type": "image",
                "source": {"type": "base64", "media_type": "image/gif", "data": "R0lGODlh"},
            }),
        ),
        (Ollama, "/messages/0/images", json!(["R0lGODlh"])),
        (
            Gemini,
            "/contents/0/parts/1",
            json!({"inlineData": {"mimeType": "image/gif", "data": "R0lGODlh"}}),
        ),
    ] {
        let body = sent(protocol, &request).unwrap();
        assert_eq!(
            (body.pointer(place), &read(protocol, &body).messages),
            (Some(&form), &request.messages)
        );
    }
    let stored = json!({"role": "image", "image": {"media_type": "image/gif", "data": "R0lGODlh"}});
    assert_eq!(json!(request.messages[1]), stored);
    assert_eq!(serde_json::from_value::<Message>(stored).unwrap(), request.messages[1]);

    let linked = Request::new([
        Message::user("See"),
        Message::image(Image::at("https://example.com/a.png")),
    ]);
    assert_eq!(json!(linked.messages[1])["image"], json!({"url": "https://example.com/a.png"}));
    for protocol in [OpenAiChat, OpenAiResponses, Anthropic, Gemini] {
        assert_eq!(read(protocol, &sent(protocol, &linked).unwrap()).messages, linked.messages);
    }
    assert!(sent(Ollama, &linked).unwrap_err().to_string().contains("an image's URL"));
}

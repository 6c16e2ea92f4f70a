//! Responses' stored conversations, and its compactions.

use super::*;

const FIRST: &str = "/v1/conversations/conv_evalkit0001";

fn ask(session: &mut Session, method: &str, path: &str, body: Value) -> (u16, Value) {
    let body = if body.is_null() { String::new() } else { body.to_string() };
    let answer = session.read(&head(method, path, &[]), body.as_bytes()).unwrap_err();
    (answer.status().as_u16(), json_of(&answer))
}

fn get(session: &mut Session, path: &str) -> Value {
    let (status, body) = ask(session, "GET", path, Value::Null);
    assert_eq!(status, 200, "{body}");
    body
}

fn user(text: impl ToString) -> Value {
    json!({"role": "user", "content": text.to_string()})
}

fn with_conversation(items: impl IntoIterator<Item = Value>) -> Session {
    let (mut session, items) = (Session::default(), Value::from_iter(items));
    let (_, created) = ask(&mut session, "POST", "/v1/conversations", json!({"items": items}));
    assert_eq!(created["id"], "conv_evalkit0001");
    session
}

fn texts(page: &Value) -> Vec<&str> {
    let items = page["data"].as_array().unwrap().iter();
    items.map(|item| item["content"][0]["text"].as_str().unwrap()).collect()
}

#[test]
fn items_are_listed_in_pages_from_either_end() {
    let mut session = with_conversation((1..=3).map(user));
    for (order, first, second) in [("&order=asc", ["1", "2"], "3"), ("", ["3", "2"], "1")] {
        let page = get(&mut session, &format!("{FIRST}/items?limit=2{order}"));
        assert_eq!((texts(&page), &page["has_more"]), (first.to_vec(), &json!(true)));
        let last = page["last_id"].as_str().unwrap();
        let page = get(&mut session, &format!("{FIRST}/items?after={last}{order}"));
        assert_eq!((texts(&page), &page["has_more"]), (vec![second], &json!(false)));
    }
    for query in ["limit=0", "limit=101", "order=up"] {
        assert_eq!(ask(&mut session, "GET", &format!("{FIRST}/items?{query}"), Value::Null).0, 400);
    }
}

#[test]
fn items_and_conversations_are_added_changed_and_deleted() {
    let mut session = with_conversation([user("kept")]);
    let twin = json!({"id": "msg_1", "role": "user", "content": "twin"});
    let (_, added) =
        ask(&mut session, "POST", &format!("{FIRST}/items"), json!({"items": [twin, twin]}));
    assert_eq!(added["first_id"], "msg_1");
    assert_ne!(added["last_id"], "msg_1");
    assert_eq!(get(&mut session, &format!("{FIRST}/items/msg_1")), added["data"][0]);
    ask(&mut session, "DELETE", &format!("{FIRST}/items/msg_1"), Value::Null);
    let no_item = json!({"items": [user("lost"), 7]});
    assert_eq!(ask(&mut session, "POST", &format!("{FIRST}/items"), no_item).0, 400);
    assert_eq!(texts(&get(&mut session, &format!("{FIRST}/items"))), ["twin", "kept"]);

    ask(&mut session, "POST", FIRST, json!({"metadata": {"topic": "orders"}}));
    assert_eq!(get(&mut session, FIRST)["metadata"]["topic"], "orders");
    assert_eq!(ask(&mut session, "DELETE", FIRST, Value::Null).1["deleted"], true);
    assert_eq!(ask(&mut session, "GET", FIRST, Value::Null).0, 404);
}

#[test]
fn a_request_in_a_conversation_has_its_history_and_adds_to_it() {
    let novel = json!({"type": "invented_item", "payload": 1});
    let mut session = with_conversation([user("Earlier"), novel.clone()]);
    let body = json!({"conversation": "conv_evalkit0001", "input": "Hi"});
    let request = post(&mut session, "/v1/responses", &body).unwrap();
    let forwarded = sent(OpenAiResponses, &request).unwrap();
    assert_eq!((&forwarded["input"][1], forwarded.get("conversation")), (&novel, None));
    assert!(!forwarded.to_string().contains("evalkit"), "{forwarded}");
    let reply = json_of(&session.write(&request, &Response::text("Hello.")));
    assert_eq!(reply["conversation"]["id"], "conv_evalkit0001");

    let mut body = json!({"conversation": {"id": "conv_evalkit0001"}, "input": [user("More")]});
    let request = post(&mut session, "/v1/responses", &body).unwrap();
    let last = [Message::user("Hi"), Message::assistant("Hello."), Message::user("More")];
    assert!(request.messages.ends_with(&last), "{:?}", request.messages);
    // That request got no answer, so it added nothing.
    assert_eq!(get(&mut session, &format!("{FIRST}/items"))["data"].as_array().unwrap().len(), 4);

    body["previous_response_id"] = reply["id"].clone();
    assert_eq!(post(&mut session, "/v1/responses", &body).unwrap_err().0, 400);
}

#[test]
fn a_compaction_has_its_own_key_counts_its_tokens_and_needs_responses() {
    let (mut session, body) = (Session::default(), json!({"model": "own", "input": "Hi"}));
    let chat = post(&mut session, "/v1/responses", &body).unwrap();
    let request = post(&mut session, "/v1/responses/compact", &body).unwrap();
    let wire = request.wire.as_ref().unwrap();
    assert_eq!(request.messages, chat.messages);
    assert_ne!(wire.rest(), chat.wire.unwrap().rest());

    let place = |provider: Protocol| {
        let url = provider.url(&"http://127.0.0.1:1/v1".parse().unwrap());
        wire.passed_on(provider, &url, "m").map(|passed| passed.url.path().to_owned())
    };
    assert_eq!(place(OpenAiResponses).unwrap(), "/v1/responses/compact");
    assert_eq!([OpenAiChat, Anthropic, Ollama, Gemini].map(place), [None, None, None, None]);
    assert!(wire.answer_alone("m").unwrap_err().to_string().contains("`/responses/compact`"));

    let decode = |body: &Value| {
        wire.decode(&HttpReply { status: 200, headers: &HeaderMap::new(), body: &body.to_string() })
    };
    assert!(decode(&json!({"id": "empty"})).is_err());
    let item = json!({"type": "compaction", "id": "cmp_1", "encrypted_content": "SEALED"});
    let compacted = json!({"output": [item], "usage": {"input_tokens": 9, "output_tokens": 2}});
    let response = decode(&compacted).unwrap();
    assert_eq!(response.usage, Usage::new(9, 2));
    assert_eq!(json_of(&session.write(&request, &response)), compacted);
    let next = post(&mut session, "/v1/responses", &json!({"input": [{"id": "cmp_1"}]})).unwrap();
    assert_eq!(sent(OpenAiResponses, &next).unwrap()["input"], json!([item]));
}

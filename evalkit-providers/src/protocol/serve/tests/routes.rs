//! The routes that are no chat.

use super::*;

fn ask(method: &str, path: &str, headers: &[(&str, &str)]) -> Result<Request, HttpAnswer> {
    Session::default()
        .read(&head(method, path, headers), br#"{"model": "own", "input": "Hi", "user": "u"}"#)
}

#[test]
fn each_route_is_passed_on_to_its_place_under_the_provider_s_address() {
    let (anthropic, google) = ([("anthropic-version", "1")], [("x-goog-api-key", "k")]);
    for (method, path, headers, provider, place) in [
        ("POST", "/v1/embeddings", &[][..], OpenAiChat, "/embeddings"),
        ("POST", "/embeddings", &[], OpenAiResponses, "/embeddings"),
        ("POST", "/v1/embeddings", &[], Ollama, "/v1/embeddings"),
        ("POST", "/v1/responses/input_tokens", &[], OpenAiResponses, "/responses/input_tokens"),
        ("GET", "/v1/models", &[], OpenAiChat, "/models"),
        ("GET", "/v1/models/own", &[], OpenAiChat, "/models/m"),
        (
            "POST",
            "/v1/messages/count_tokens?beta=true",
            &[],
            Anthropic,
            "/v1/messages/count_tokens",
        ),
        ("GET", "/v1/models?limit=5", &anthropic, Anthropic, "/v1/models?limit=5"),
        ("GET", "/v1/models?key=k", &google, Gemini, "/v1beta/models"),
        ("POST", "/v1/models/own:countTokens", &[], Gemini, "/v1beta/models/m:countTokens"),
        (
            "POST",
            "/v1beta/models/own:batchEmbedContents",
            &[],
            Gemini,
            "/v1beta/models/m:batchEmbedContents",
        ),
        ("GET", "/api/tags", &[], Ollama, "/api/tags"),
        ("POST", "/api/show", &[], Ollama, "/api/show"),
        ("POST", "/api/embeddings", &[], Ollama, "/api/embeddings"),
    ] {
        let wire = ask(method, path, headers).unwrap().wire.unwrap();
        let url = provider.url(&"http://127.0.0.1:1/base".parse().unwrap());
        let passed = wire.passed_on(provider, &url, "m").unwrap();
        assert_eq!(
            (passed.method.as_str(), passed.url.as_str()),
            (method, &*format!("http://127.0.0.1:1/base{place}"))
        );
        assert_eq!((wire.is_chat(), !passed.body.is_empty()), (false, method == "POST"));
    }
}

#[test]
fn embeddings_come_back_whole_and_count_their_tokens() {
    let request = ask("POST", "/v1/embeddings", &[]).unwrap();
    let wire = request.wire.as_ref().unwrap();
    let rest = json!({
        "body": {"input": "Hi", "model": "own"}, "protocol": "openai-chat",
        "route": "POST /embeddings",
    });
    assert_eq!(*wire.rest(), rest);
    let body = json!({"data": [{"embedding": vec![0.25; 120_000]}], "usage": {"prompt_tokens": 4}});
    let reply =
        |status, body: &str| wire.decode(&HttpReply { status, headers: &HeaderMap::new(), body });
    let response = reply(200, &body.to_string()).unwrap();
    assert_eq!(
        (response.usage, json_of(&Session::default().write(&request, &response))),
        (Usage::new(4, 0), body)
    );
    assert_eq!(reply(404, "no such model").unwrap_err().kind(), crate::ErrorKind::Rejected);
}

#[test]
fn another_protocol_s_provider_is_listed_and_counts_nothing() {
    let request = ask("GET", "/api/tags", &[]).unwrap();
    let response = request.wire.as_ref().unwrap().answer_alone("m").unwrap();
    let list = json_of(&Session::default().write(&request, &response));
    assert_eq!((&list["models"][0]["model"], response.usage.cost), (&json!("m"), Some(0.0)));

    let request = ask("POST", "/v1/messages/count_tokens", &[]).unwrap();
    assert!(
        request
            .wire
            .as_ref()
            .unwrap()
            .passed_on(Gemini, &"http://127.0.0.1:1".parse().unwrap(), "m")
            .is_none()
    );
    let answer = Session::default().write(&request, &Response::text("5"));
    let message = "evalkit: `/messages/count_tokens` needs a provider that speaks `anthropic`";
    assert_eq!(
        (answer.status().as_u16(), &json_of(&answer)["error"]["message"]),
        (400, &json!(message))
    );
}

#[test]
fn an_unknown_route_is_named_without_the_trial_s_secret() {
    for (method, path) in [
        ("POST", "/v1/audio/speech"),
        ("GET", "/v1/responses"),
        ("POST", "/v1/threads/t/messages"),
        ("GET", "/"),
    ] {
        let answer = ask(method, path, &[]).unwrap_err();
        let message = format!("evalkit: the proxy does not serve `{method} {path}`");
        assert_eq!(
            (answer.status().as_u16(), &json_of(&answer)["error"]["message"]),
            (404, &json!(message))
        );
    }
}

#[test]
fn gemini_s_model_is_read_from_the_path() {
    let request = post(
        &mut Session::default(),
        "/v1/models/org%2Fq:0.6b:generateContent",
        &json!({"contents": []}),
    );
    assert_eq!(request.unwrap().wire.unwrap().model(), "org/q:0.6b");
}

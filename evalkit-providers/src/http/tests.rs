use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Duration;

use serde_json::json;

use super::*;
use crate::serve::Session;
use crate::{Message, Protocol, Stop};

const KEY: &str = "made-up-key/0123456789";

/// A loopback server that writes each of `replies`, as it is, to one connection. It passes on the
/// text of each request.
fn serve(replies: Vec<String>) -> (String, Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let (sender, requests) = mpsc::channel();
    thread::spawn(move || {
        for reply in replies {
            let mut stream = BufReader::new(listener.accept().unwrap().0);
            let mut request = String::new();
            while stream.read_line(&mut request).unwrap() > 2 {}
            let length = request.lines().find_map(|line| line.strip_prefix("content-length: "));
            let length = length.unwrap().parse().unwrap();
            stream.by_ref().take(length).read_to_string(&mut request).unwrap();
            let _ = sender.send(request);
            let _ = stream.get_mut().write_all(reply.as_bytes());
        }
    });
    (url, requests)
}

fn reply(status: u16, body: impl fmt::Display) -> String {
    format!("HTTP/1.1 {status} Scripted\r\nconnection: close\r\n\r\n{body}")
}

fn chat(url: &str) -> Endpoint {
    Endpoint::new(Protocol::OpenAiChat, url).unwrap()
}

async fn ask(endpoint: Endpoint) -> Result<Response, ProviderError> {
    HttpProvider::new(endpoint).unwrap().complete("m", &Request::new([Message::user("Hi")])).await
}

#[tokio::test]
async fn each_protocol_has_its_own_path_and_its_own_header_for_the_key() {
    for (protocol, path, header) in [
        (Protocol::OpenAiChat, "/chat/completions", "authorization: Bearer "),
        (Protocol::OpenAiResponses, "/responses", "authorization: Bearer "),
        (Protocol::Anthropic, "/v1/messages", "x-api-key: "),
        (Protocol::Ollama, "/api/chat", "authorization: Bearer "),
        (Protocol::Gemini, "/v1beta/models/m:generateContent", "x-goog-api-key: "),
    ] {
        let (url, requests) = serve(vec![reply(500, "")]);
        ask(Endpoint::new(protocol, &url).unwrap().key(KEY)).await.unwrap_err();
        let request = requests.recv().unwrap();
        assert!(request.starts_with(&format!("POST {path} HTTP/1.1")), "{request}");
        assert!(request.contains(&format!("{header}{KEY}\r\n")), "{request}");
        let has_version = request.contains("anthropic-version: 2026-10-21");
        assert_eq!(has_version, protocol == Protocol::Anthropic);
    }
}

#[tokio::test]
async fn a_users_header_replaces_the_protocols() {
    let (url, requests) = serve(vec![reply(500, "")]);
    let endpoint = Endpoint::new(Protocol::Anthropic, &url).unwrap();
    ask(endpoint.header("Anthropic-Version", "2023-06-01")).await.unwrap_err();
    let request = requests.recv().unwrap();
    assert!(request.contains("anthropic-version: 2023-06-01") && !request.contains("2026-10-21"));
}

#[tokio::test]
async fn a_password_in_the_url_is_sent_as_a_header() {
    let (url, requests) = serve(vec![reply(500, "")]);
    ask(chat(&url.replace("//", "//Aladdin:open%20sesame@"))).await.unwrap_err();
    // The example of RFC 7617.
    assert!(requests.recv().unwrap().contains("Basic QWxhZGRpbjpvcGVuIHNlc2FtZQ=="));
}

#[tokio::test]
async fn a_key_that_the_server_repeats_is_hidden() {
    let escaped = KEY.replace('/', "\\/");
    let straddling = format!("{} {KEY}", "x".repeat(MAX_MESSAGE_CHARS - 25));
    let answer = json!({"choices": [{"message": {"content": KEY}}]});
    let (url, _) = serve(vec![
        reply(401, format!(r#"{{"error": {{"message": "Bad key {escaped}."}}}}"#)),
        reply(500, straddling),
        reply(200, answer),
        reply(401, "localhost refuses `local` and t0ken"),
        reply(401, "Who is t0ken?"),
    ]);
    let error = ask(chat(&url).key(KEY)).await.unwrap_err();
    assert_eq!(error.to_string(), "HTTP 401: Bad key [hidden].");
    assert!(!format!("{:?}", ask(chat(&url).key(KEY)).await).contains("made-up"));
    assert_eq!(ask(chat(&url).key(KEY)).await.unwrap().text, "[hidden]");
    let error = ask(chat(&url).key("local").header("X-Auth", "Bearer t0ken")).await.unwrap_err();
    assert_eq!(error.to_string(), "HTTP 401: localhost refuses `[hidden]` and [hidden]");
    let error = ask(chat(&url.replace("//", "//t0ken@"))).await.unwrap_err();
    assert_eq!(error.to_string(), "HTTP 401: Who is [hidden]?");
}

#[test]
fn no_key_is_in_a_debug_form_or_in_an_error_of_setup() {
    let endpoint = chat("http://me:made-up@127.0.0.1/made-up?key=made-up").key(KEY);
    let provider = HttpProvider::new(endpoint.clone().secret_header("x", KEY)).unwrap();
    let broken = HttpProvider::new(endpoint.key("made-up\nkey")).unwrap_err();
    assert!(!format!("{provider:?} {broken:?}").contains("made-up"));
    assert!(broken.to_string().contains("line break"));
}

#[tokio::test]
async fn a_redirect_is_not_followed() {
    let (elsewhere, arrivals) = serve(vec![reply(200, "")]);
    let redirect = format!("HTTP/1.1 307 Moved\r\nlocation: {elsewhere}/v2?key=other\r\n\r\n");
    let error = ask(chat(&serve(vec![redirect]).0).key(KEY)).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Redirected);
    assert!(error.to_string().contains(&format!("redirects to {elsewhere}/v2,")), "{error}");
    assert!(arrivals.try_recv().is_err());
}

#[tokio::test]
async fn a_reply_over_the_cap_is_refused_whether_or_not_its_length_is_announced() {
    let announced = "HTTP/1.1 200 OK\r\ncontent-length: 99999999999\r\n\r\n".to_owned();
    let (url, _) = serve(vec![announced, reply(200, "x".repeat(1001))]);
    for _ in 0..2 {
        let error = ask(chat(&url).max_reply_bytes(1000)).await.unwrap_err();
        assert_eq!(error.to_string(), "the reply is over the limit of 1000 bytes");
        assert!(!error.is_retryable());
    }
}

#[tokio::test]
async fn a_server_that_hangs_up_or_hangs_was_reached_and_one_that_refuses_was_not() {
    let cut = "HTTP/1.1 200 OK\r\ncontent-length: 100\r\n\r\n{".to_owned();
    let (url, _) = serve(vec![String::new(), cut]);
    for _ in 0..2 {
        assert_eq!(ask(chat(&url)).await.unwrap_err().kind(), ErrorKind::Transient);
    }

    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", silent.local_addr().unwrap());
    let error = ask(chat(&url).request_timeout(Duration::from_millis(50))).await.unwrap_err();
    assert_eq!(error.to_string(), format!("no complete reply from {url}: timed out"));

    let url_of_tls = url.replace("http", "https");
    if let Ok(provider) =
        HttpProvider::new(chat(&url_of_tls).connect_timeout(Duration::from_millis(50)))
    {
        let error = provider.complete("m", &Request::new([Message::user("Hi")])).await.unwrap_err();
        assert_eq!(error.to_string(), format!("cannot connect to {url_of_tls}: timed out"));
    }

    // It never listens, but it keeps the port from another test's server.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}", closed.local_addr().unwrap());
    let error = ask(chat(&url)).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unreachable);
    assert!(error.to_string().starts_with(&format!("cannot connect to {url}: ")), "{error}");
}

#[tokio::test]
async fn a_paused_turn_is_continued_and_reads_as_one_answer() {
    let part = |text: &str, reason: &str| {
        let usage = json!({"input_tokens": 10, "output_tokens": 1});
        let content = json!([{"type": "text", "text": text}]);
        reply(200, json!({"content": content, "stop_reason": reason, "usage": usage}))
    };
    let (url, requests) = serve(vec![part("One ", "pause_turn"), part("two.", "end_turn")]);
    let response = ask(Endpoint::new(Protocol::Anthropic, &url).unwrap()).await.unwrap();
    assert_eq!((response.text.as_str(), response.stop), ("One two.", Stop::End));
    assert_eq!(response.usage.input_tokens, 20);
    let turn = r#"{"role":"assistant","content":[{"type":"text","text":"One "}]}"#;
    assert!(requests.iter().nth(1).unwrap().contains(turn));
}

#[tokio::test]
async fn gemini_is_continued_with_its_token_and_is_told_that_a_written_call_is_unsigned() {
    let part = |text: &str, reason: &str| {
        let content = json!({"parts": [{"text": text}]});
        reply(
            200,
            json!({"candidates": [{"content": content, "finishReason": reason, "continuationToken": "dG9r"}]}),
        )
    };
    let (url, requests) = serve(vec![part("One ", "CONTINUATION"), part("two.", "STOP")]);
    let calls = ["a", "b"].map(|name| crate::ToolCall::new(name, json!({})).with_id(name));
    let mut request =
        Request::new([Message::user("Hi"), Response::calls(calls.clone()).to_message()]);
    request.messages.extend(calls.iter().map(|call| Message::tool_result(call, Ok("ok".into()))));
    let provider = HttpProvider::new(Endpoint::new(Protocol::Gemini, &url).unwrap()).unwrap();
    let response = provider.complete("m", &request).await.unwrap();
    assert_eq!((response.text.as_str(), response.stop), ("One two.", Stop::End));
    assert_eq!(response.native.unwrap().turn["parts"], json!([{"text": "One "}, {"text": "two."}]));
    for (request, tokens) in requests.iter().zip(0..2) {
        assert_eq!(request.matches(r#""continuationToken":"dG9r""#).count(), tokens);
        assert_eq!(request.matches("skip_thought_signature_validator").count(), 1);
    }
}

#[tokio::test]
async fn ollama_drops_no_history_and_each_parser_s_complaint_is_the_model_s_mistake() {
    for message in ["failed to parse JSON: unexpected end", "failed to parse XML: EOF"] {
        let (url, requests) = serve(vec![reply(500, json!({"error": message}))]);
        let response = ask(Endpoint::new(Protocol::Ollama, &url).unwrap()).await.unwrap();
        assert_eq!(response.tool_calls[0].unparsable(), Some(message));
        assert!(requests.recv().unwrap().contains(r#""truncate":false"#));
    }
}

#[tokio::test]
async fn anthropic_caches_a_loop_s_history_up_to_its_last_result() {
    let call = crate::ToolCall::new("a", json!({})).with_id("a");
    let asked = Response::calls([call.clone()]).to_message();
    let request =
        Request::new([Message::user("Hi"), asked, Message::tool_result(&call, Ok("ok".into()))]);
    let (url, requests) =
        serve(vec![reply(200, json!({"content": [], "stop_reason": "end_turn"}))]);
    let endpoint = Endpoint::new(Protocol::Anthropic, &url).unwrap().prompt_caching(true);
    HttpProvider::new(endpoint).unwrap().complete("m", &request).await.unwrap();
    assert!(
        requests.recv().unwrap().contains(r#""content":"ok","cache_control":{"type":"ephemeral"}"#)
    );
}

#[test]
fn extra_fields_cannot_replace_the_question() {
    let fields = json!({"stream": true}).as_object().unwrap().clone();
    let error = HttpProvider::new(chat("http://127.0.0.1").extra_body(fields)).unwrap_err();
    assert!(error.to_string().starts_with("`stream` is evalkit's to send"));
}

#[tokio::test]
async fn a_server_that_writes_past_the_limit_is_sent_its_older_name() {
    let answer = |tokens: u64, reason: &str| {
        let choice = json!({"message": {"content": "Hi"}, "finish_reason": reason});
        reply(200, json!({"choices": [choice], "usage": {"completion_tokens": tokens}}))
    };
    let mut request = Request::new([Message::user("Hi")]);
    request.settings.max_tokens = Some(5);
    let replies = [(5, "stop"), (9, "stop"), (5, "length"), (9, "stop"), (9, "stop")];
    let (url, requests) = serve(replies.map(|(tokens, reason)| answer(tokens, reason)).into());
    let guessing = HttpProvider::new(chat(&url)).unwrap();
    let told = chat(&url).max_tokens_field(MaxTokensField::MaxCompletionTokens);
    let told = HttpProvider::new(told).unwrap();
    for (provider, stop, tokens) in [
        (&guessing, Stop::End, 5),
        (&guessing, Stop::Length, 9 + 5),
        (&guessing, Stop::End, 9),
        (&told, Stop::End, 9),
    ] {
        let response = provider.complete("m", &request).await.unwrap();
        assert_eq!((response.stop, response.usage.output_tokens), (stop, tokens));
    }
    let is_older = requests.iter().map(|request| request.contains(r#""max_tokens":5"#));
    assert_eq!(Vec::from_iter(is_older), [false, false, true, true, false]);
}

#[tokio::test]
async fn an_agent_s_request_goes_on_with_its_version_and_without_its_key() {
    let answer = json!({"content": [{"type": "text", "text": "Ho"}], "stop_reason": "end_turn"});
    let (url, requests) = serve(vec![reply(200, answer), reply(200, json!({"input_tokens": 7}))]);
    let endpoint = Endpoint::new(Protocol::Anthropic, &url).unwrap().key(KEY);
    let (provider, mut session) = (HttpProvider::new(endpoint).unwrap(), Session::default());
    let body = r#"{"model":"own","messages":[{"role":"user","content":"Hi"}],"novel":1}"#;
    for (path, said) in [("/v1/messages", "\"Ho\""), ("/v1/messages/count_tokens", ":7}")] {
        let head = http::Request::post(path).header("anthropic-version", "2023-06-01");
        let (head, ()) = head.header("authorization", "agents").body(()).unwrap().into_parts();
        let request = session.read(&head, body.as_bytes()).unwrap();
        let response = provider.complete("m", &request).await.unwrap();
        let written = String::from_utf8(session.write(&request, &response).into_body()).unwrap();
        assert!(written.contains(said), "{written}");
        let sent = requests.recv().unwrap();
        assert!(sent.starts_with(&format!("POST {path} ")) && sent.contains(KEY), "{sent}");
        assert!(sent.contains("anthropic-version: 2023-06-01\r\n") && !sent.contains("agents"));
        assert!(sent.ends_with(&body.replace("own", "m")), "{sent}");
    }
}

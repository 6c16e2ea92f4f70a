//! Compressed requests, upgrades, and the statuses of errors.

use std::io::Write;

use evalkit_providers::{ErrorKind, ProviderError};
use flate2::write::GzEncoder;
use ruzstd::encoding::{CompressionLevel, compress_to_vec};

use super::*;

fn gzip(plain: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(plain).unwrap();
    encoder.finish().unwrap()
}

fn zstd(plain: &[u8]) -> Vec<u8> {
    compress_to_vec(plain, CompressionLevel::Fastest)
}

async fn post_encoded(url: &str, encoding: &str, body: Vec<u8>) -> (u16, String) {
    let request = http_client(url).unwrap().post(url).header("content-encoding", encoding);
    let reply = request.body(body).send().await.unwrap();
    (reply.status().as_u16(), reply.text().await.unwrap())
}

/// A model that refuses the words `long` as an overflow, and answers any others.
fn short_of_context() -> Context {
    let model = Scripted::from_fn(|request| match request.messages.last() {
        Some(Message::User { text }) if text == "long" => {
            let error = ProviderError::new(ErrorKind::Rejected, "too many tokens");
            Err(error.with_code(ProviderError::CONTEXT_OVERFLOW))
        }
        _ => Ok(Response::text("Done.")),
    });
    Context::with_provider(model, "scripted")
}

async fn status_of(cx: &Context, tools: &[&'static str], words: &str) -> u16 {
    let chat = Chat::new(cx, "", tools);
    post(&chat.url, chat.body(Some(words)).to_string()).await.0
}

#[tokio::test]
async fn a_compressed_request_is_read_whatever_its_size_and_its_number_of_frames() {
    let (cx, seen) = trial();
    let chat = Chat::new(&cx, "", &[]);
    for words in ["short".to_owned(), "long ".repeat(20_000)] {
        let plain = chat.body(Some(&words)).to_string().into_bytes();
        let (start, end) = plain.split_at(10);
        for (encoding, body) in [
            ("identity", plain.clone()),
            ("GZIP", gzip(&plain)),
            ("gzip", [gzip(start), gzip(end)].concat()),
            ("zstd", zstd(&plain)),
            ("zstd", [zstd(start), zstd(end)].concat()),
        ] {
            assert_eq!(post_encoded(&chat.url, encoding, body).await.0, 200, "{encoding}");
            assert_eq!(lock(&seen).pop().unwrap().messages, [Message::user(&words)]);
        }
    }
    assert!(cx.fault().is_none());
}

#[tokio::test]
async fn a_body_that_cannot_be_decompressed_or_grows_too_large_is_refused_by_name() {
    let mebibyte = vec![b' '; 1 << 20];
    for (encoding, body, status, words) in [
        ("br", b"{}".to_vec(), 400, "is `br`"),
        ("gzip, zstd", zstd(&gzip(b"{}")), 400, "is `gzip, zstd`"),
        ("gzip", b"{}".to_vec(), 400, "as gzip"),
        ("zstd", zstd(b"{}")[..7].to_vec(), 400, "as zstd"),
        ("gzip", gzip(&mebibyte).repeat(33), 413, "32 MiB"),
        ("zstd", zstd(&mebibyte).repeat(33), 413, "32 MiB"),
    ] {
        let (cx, _) = trial();
        let answer = post_encoded(&Chat::new(&cx, "", &[]).url, encoding, body).await;
        assert!(answer.0 == status && answer.1.contains(words), "{answer:?}");
        assert!(cx.fault().unwrap().to_string().contains(words));
    }
}

#[tokio::test]
async fn a_websocket_is_declined_with_no_fault_and_another_upgrade_is_ignored() {
    let (cx, _) = trial();
    let chat = Chat::new(&cx, "", &[]);
    let client = http_client(&chat.url).unwrap();
    let socket = client.get(format!("{}/v1/responses", cx.proxy().unwrap().url()));
    let socket = socket.header("connection", "Upgrade").header("upgrade", "WebSocket");
    assert_eq!(socket.send().await.unwrap().status(), 426);
    let plain = client.post(&chat.url).header("upgrade", "h2c");
    assert_eq!(plain.body(chat.body(Some("Hi")).to_string()).send().await.unwrap().status(), 200);
    assert!(cx.fault().is_none());
}

#[tokio::test]
async fn only_a_passing_failure_is_a_502_and_a_lost_trial_s_requests_are_not_worth_retrying() {
    for (kind, status) in [(ErrorKind::Rejected, 400), (ErrorKind::Transient, 502)] {
        let model = Scripted::from_fn(move |_| Err(ProviderError::new(kind, "no")));
        let cx = Context::with_provider(model, "scripted");
        assert_eq!(
            [status_of(&cx, &[], "Hi").await, status_of(&cx, &[], "Hi").await],
            [status, 400]
        );
    }
}

#[tokio::test]
async fn an_overflow_is_made_up_for_only_by_an_answer_to_a_request_with_one_of_its_tools() {
    let cx = short_of_context();
    assert_eq!(status_of(&cx, &["a", "b"], "long").await, 400);
    let proxy = TrialProxy::of(&cx).unwrap();
    for (tools, has_recovered) in [(&[][..], false), (&["c"], false), (&["b"], true)] {
        assert_eq!(status_of(&cx, tools, "short").await, 200);
        assert_eq!(proxy.unrecovered_overflow().is_none(), has_recovered, "{tools:?}");
    }
    assert!(cx.fault().is_none() && proxy.blind_spot().is_none());
}

#[tokio::test]
async fn another_conversation_s_progress_is_no_recovery() {
    let cx = short_of_context();
    let sibling = Chat::new(&cx, "", &["a"]);
    let mut body = sibling.body(Some("first"));
    assert_eq!(post(&sibling.url, body.to_string()).await.0, 200);
    assert_eq!(status_of(&cx, &["a"], "long").await, 400);
    let more = [("assistant", "Done."), ("user", "second")];
    let more = more.map(|(role, text)| json!({"role": role, "content": text}));
    body["messages"].as_array_mut().unwrap().extend(more);
    assert_eq!(post(&sibling.url, body.to_string()).await.0, 200);
    assert!(TrialProxy::of(&cx).unwrap().unrecovered_overflow().is_some());
}

#[cfg(feature = "cli")]
#[tokio::test]
async fn the_words_of_a_request_that_overflowed_have_reached_no_model() {
    let cx = short_of_context();
    status_of(&cx, &["a"], "long").await;
    status_of(&cx, &["a"], "short").await;
    let proxied = cx.state::<crate::agent::proxy::Proxied>();
    let sent = Vec::from_iter(lock(&proxied.traffic).sent_texts().map(str::to_owned));
    assert!(sent.contains(&"short".into()) && !sent.contains(&"long".into()), "{sent:?}");
}

#[tokio::test]
async fn an_answer_in_the_next_turn_is_no_recovery() {
    let cx = short_of_context();
    status_of(&cx, &["a"], "long").await;
    let proxy = TrialProxy::of(&cx).unwrap();
    proxy.begin_turn();
    assert_eq!(status_of(&cx, &["a"], "short").await, 200);
    assert!(proxy.unrecovered_overflow().unwrap().contains("too many tokens"));
}

#[tokio::test]
async fn an_overflow_of_the_evaluation_s_own_prompt_is_a_fault_at_once() {
    let cx = short_of_context();
    assert!(cx.prompt("long").await.is_err());
    assert!(cx.fault().is_some());
}

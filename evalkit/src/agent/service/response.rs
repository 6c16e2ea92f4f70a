//! Reads the reply out of a service's response: JSON, plain text, or a stream of events.

use evalkit_providers::long_integer;
use futures_util::StreamExt;
use http_body_util::{BodyExt, Limited};
use reqwest::header::CONTENT_TYPE;
use reqwest::{Body, Response};
use serde_json::{Map, Value};
use sse_stream::{Sse, SseStream};

use super::pieces::{self, EventKind, Piece};
use crate::support::Problem;
use crate::support::text::excerpt;
use crate::trace::structured;

const MOST_BYTES: usize = 32 << 20;

/// Without a pointer, the reply is the only one of these that a response has as text.
const USUAL_PLACES: [&str; 12] = [
    "/reply",
    "/message",
    "/response",
    "/answer",
    "/text",
    "/content",
    "/output",
    "/delta",
    "/token",
    "/message/content",
    "/choices/0/message/content",
    "/choices/0/delta/content",
];

pub(super) struct Received {
    pub(super) reply: String,
    /// The whole response. For a stream, each field has the value of the last event that had it.
    pub(super) output: Value,
}

/// Why a response gave no reply.
pub(super) enum Unread {
    /// The connection failed, so the service is in no known state.
    Broken(String),
    /// The service says that it failed, or left the reply out. This goes on from "the service".
    Failed(String),
    /// The user has to say more about the service.
    Misdescribed(Problem),
}

impl Unread {
    /// The outer errors say little, and quote the URL.
    pub(super) fn broken(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        let error: Box<dyn std::error::Error> = error.into();
        let causes = std::iter::successors(Some(&*error), |cause| cause.source());
        match causes.last() {
            Some(cause) if cause.is::<http_body_util::LengthLimitError>() => {
                Self::Broken(format!("it is longer than {} MiB", MOST_BYTES >> 20))
            }
            cause => Self::Broken(cause.map(ToString::to_string).unwrap_or_default()),
        }
    }
}

pub(super) async fn read(response: Response, pointer: Option<&str>) -> Result<Received, Unread> {
    let status = response.status();
    let kind = response.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
    let kind = kind.unwrap_or_default().to_lowercase();
    let body = Limited::new(Body::from(response), MOST_BYTES);
    if status.is_success() && kind.contains("event-stream") {
        return of_events(&events(body).await?, pointer);
    }
    let bytes = body.collect().await.map_err(Unread::broken)?.to_bytes();
    let text = String::from_utf8_lossy(&bytes);
    if !status.is_success() {
        return Err(Unread::Failed(format!("answered {status}: {}", shown(&text))));
    }
    if kind.contains("ndjson") || kind.contains("jsonl") {
        let lines = text.lines().filter(|line| !line.trim().is_empty());
        return of_events(&Vec::from_iter(lines.map(|line| Sse::default().data(line))), pointer);
    }
    let json = match (pointer, kind.contains("json")) {
        (Some(_), _) | (_, true) => long_integer::parse(text.trim_start_matches('\u{feff}')).ok(),
        // Many small servers name no type, or their framework's default.
        (None, false) => structured(&text).filter(|_| !kind.starts_with("text/plain")),
    };
    match (json, pointer) {
        (Some(output), _) => of_json(output, pointer),
        (None, None | Some("")) => Ok(Received { reply: text.to_string(), output: text.into() }),
        (None, Some(_)) => {
            Err(Unread::Failed(format!("did not answer with JSON: {}", shown(&text))))
        }
    }
}

async fn events(body: Limited<Body>) -> Result<Vec<Sse>, Unread> {
    let (mut stream, mut events) =
        (SseStream::new(body.map_err(std::io::Error::other)), Vec::new());
    while let Some(event) = stream.next().await {
        let event = event.map_err(Unread::broken)?;
        // A server may keep the connection open after this.
        if event.data.as_deref().is_some_and(|data| data.trim() == "[DONE]") {
            break;
        }
        events.push(event);
    }
    Ok(events)
}

fn of_json(output: Value, pointer: Option<&str>) -> Result<Received, Unread> {
    // Beside a reply that the user has pointed at, an `error` may be one that the agent explains.
    if says_that_it_failed(&output) || pointer.is_none() && has_an_error(&output) {
        return Err(sent_an_error(&output.to_string()));
    }
    let pointer = match pointer.map(str::to_owned).or_else(|| only_place(&output)) {
        Some(pointer) => pointer,
        None if !output.is_object() && !output.is_array() => String::new(),
        None => return Err(unclear(&output)),
    };
    match output.pointer(&pointer).map(as_text) {
        Some(reply) => Ok(Received { reply, output }),
        None => Err(lacks(&pointer, &output)),
    }
}

fn of_events(events: &[Sse], pointer: Option<&str>) -> Result<Received, Unread> {
    let (mut pieces, mut fields) = (Vec::new(), Map::new());
    for event in events {
        let data = event.data.as_deref().unwrap_or_default();
        let object = structured(data).filter(Value::is_object);
        let kind = EventKind::of(event.event.as_deref(), object.as_ref());
        if kind.is_an_error() || object.as_ref().is_some_and(has_an_error) {
            return Err(sent_an_error(data));
        }
        let text = match (&object, pointer) {
            (Some(object), Some(pointer)) => object.pointer(pointer).map(as_text),
            (Some(object), None) => {
                let mut places = USUAL_PLACES.iter();
                places.find_map(|place| object.pointer(place)?.as_str()).map(str::to_owned)
            }
            (None, None | Some("")) => Some(serde_json::from_str(data).unwrap_or(data.to_owned())),
            (None, Some(_)) => None,
        };
        pieces.extend(text.map(|text| Piece { kind, text, is_from_json: object.is_some() }));
        fields.extend(object.iter().filter_map(Value::as_object).flat_map(Map::clone));
    }
    let has_fields = !fields.is_empty();
    let mut output = Value::Object(fields);
    match pointer {
        Some(pointer) if pieces.is_empty() => return Err(lacks(pointer, &output)),
        None if pieces.is_empty() && has_fields => return Err(unclear(&output)),
        _ => {}
    }
    let reply = pieces::joined(pieces);
    match pointer.map(str::to_owned).or_else(|| only_place(&output)) {
        _ if !has_fields => output = reply.clone().into(),
        // The field of the pieces would otherwise hold only the last of them.
        Some(place) => {
            let last_piece = output.pointer_mut(&place).filter(|value| value.is_string());
            last_piece.into_iter().for_each(|value| *value = reply.clone().into());
        }
        None => {}
    }
    Ok(Received { reply, output })
}

/// Where the reply must be, if only one place could hold it.
fn only_place(output: &Value) -> Option<String> {
    let is_text = |place: &&str| output.pointer(place).is_some_and(Value::is_string);
    match &Vec::from_iter(USUAL_PLACES.into_iter().filter(is_text))[..] {
        [only] => Some((*only).to_owned()),
        _ => None,
    }
}

fn as_text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => long_integer::to_text(other),
    }
}

fn has_an_error(object: &Value) -> bool {
    let is_empty =
        matches!(object["error"], Value::Null | Value::Bool(false)) || object["error"] == "";
    !is_empty || says_that_it_failed(object)
}

fn says_that_it_failed(object: &Value) -> bool {
    object["status"] == "error" || object["type"] == "error"
}

fn sent_an_error(body: &str) -> Unread {
    Unread::Failed(format!("sent an error: {}", shown(body)))
}

fn lacks(pointer: &str, output: &Value) -> Unread {
    Unread::Failed(format!(
        "answered with nothing at `{pointer}`, where `reply` points: {}",
        shown(&output.to_string())
    ))
}

fn unclear(output: &Value) -> Unread {
    let mut fields = output.as_object().into_iter().flatten();
    let name = fields.find(|(_, value)| value.is_string()).map_or("FIELD", |(name, _)| name);
    Unread::Misdescribed(
        Problem::new("nothing says which field of the response is the reply").hint(format!(
            "set `reply` to its JSON pointer, such as \"/{}\", or to \"\" for all of it",
            excerpt(name, 60)
        )),
    )
}

fn shown(body: &str) -> String {
    excerpt(&Vec::from_iter(body.split_whitespace()).join(" "), 300)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    async fn received(kind: &str, body: &str, pointer: Option<&str>) -> Result<Received, String> {
        let response = hyper::Response::builder().header(CONTENT_TYPE, kind).body(body.to_owned());
        read(response.unwrap().into(), pointer).await.map_err(|unread| match unread {
            Unread::Broken(why) | Unread::Failed(why) => why,
            Unread::Misdescribed(problem) => problem.to_string(),
        })
    }

    const JSON: &str = "application/json";
    const EVENTS: &str = "text/event-stream; charset=utf-8";

    #[tokio::test]
    async fn the_reply_is_found_in_each_form() {
        for (kind, body, pointer) in [
            ("text/plain", "It has shipped.", None),
            (JSON, r#""It has shipped.""#, None),
            ("", r#"{"answer": "It has shipped.", "id": "7"}"#, None),
            (JSON, r#"{"a": [{"b": "It has shipped."}], "text": "no"}"#, Some("/a/0/b")),
            (
                EVENTS,
                "data: It has\r\n\r\n: ping\r\n\r\ndata:  shipped.\r\n\r\ndata: [DONE]\r\n\r\n",
                None,
            ),
            (
                EVENTS,
                "event: tool\ndata: lookup\n\nevent: token\ndata: \"It has shipped.\"\n\n",
                None,
            ),
            (
                EVENTS,
                "data: {\"d\": \"It has\"}\n\ndata: {\"n\": 1}\n\ndata: {\"d\": \" shipped.\"}\n\n",
                Some("/d"),
            ),
            (EVENTS, "data: It has\n\ndata:  shipped.\n\ndata: It has shipped.\n\n", None),
            (EVENTS, "data: It\n\ndata: It has\n\ndata: It has shipped.\n\n", None),
            (EVENTS, "event: done\ndata: {\"text\": \"It has shipped.\"}\n\n", None),
            ("application/x-ndjson", "{\"text\": \"It has\"}\n{\"text\": \" shipped.\"}\n", None),
        ] {
            assert_eq!(
                received(kind, body, pointer).await.unwrap().reply,
                "It has shipped.",
                "{body}"
            );
        }
    }

    #[tokio::test]
    async fn only_the_text_that_a_user_sees_is_the_reply_and_all_of_it() {
        let typed = |events: &[(&str, &str)]| -> String {
            events
                .iter()
                .map(|(kind, delta)| format!("data: {}\n\n", json!({"type": kind, "delta": delta})))
                .collect()
        };
        for (body, reply) in [
            (typed(&[("reasoning-delta", "Say yes."), ("text-delta", "No.")]), "No."),
            (typed(&[("TOOL_CALL_ARGS", "A-1"), ("TEXT_MESSAGE_CONTENT", "No.")]), "No."),
            (typed(&[("text.delta", "5"), ("text.done", "5")]), "5"),
            (typed(&[("token", "5"), ("token", "5")]), "55"),
            (typed(&[("token", "1"), ("token", "0"), ("token", "10")]), "1010"),
            (typed(&[("thinking", "Say yes.")]), ""),
            ("event: status\ndata: working\n\nevent: done\ndata: end\n\n".to_owned(), ""),
        ] {
            assert_eq!(received(EVENTS, &body, None).await.unwrap().reply, reply, "{body}");
        }
    }

    #[tokio::test]
    async fn the_output_of_a_stream_has_the_fields_of_all_its_events() {
        let body =
            "data: {\"text\": \"a\"}\n\ndata: {\"text\": \"b\"}\n\ndata: {\"escalate\": true}\n\n";
        let output = received(EVENTS, body, None).await.unwrap().output;
        assert_eq!(output, json!({"text": "ab", "escalate": true}));
    }

    #[tokio::test]
    async fn a_response_that_has_failed_or_is_unclear_gives_no_reply() {
        for (kind, body, pointer, why) in [
            (JSON, r#"{"said": "", "id": "7"}"#, None, "which field"),
            (JSON, r#"{"text": "a", "message": "b"}"#, None, "which field"),
            (JSON, r#"{"error": "down"}"#, None, "sent an error"),
            (JSON, r#"{"status": "error", "message": "down"}"#, Some("/message"), "sent an error"),
            (EVENTS, "data: Hello\n\ndata: {\"type\": \"RUN_ERROR\"}\n\n", None, "sent an error"),
            (JSON, r#"{"text": "a"}"#, Some("/message"), "nothing at `/message`"),
            ("text/html", "<p>Hello</p>", Some("/message"), "did not answer with JSON"),
            (EVENTS, "data: It has\n\nevent: error\ndata: down\n\n", None, "sent an error: down"),
            (
                EVENTS,
                "data: {\"text\": \"a\"}\n\ndata: {\"error\": {\"code\": 1}}\n\n",
                None,
                "sent an error",
            ),
        ] {
            let error = received(kind, body, pointer).await.err().unwrap();
            assert!(error.contains(why), "{body}: {error}");
        }
    }
}

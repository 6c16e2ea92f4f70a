//! Scripted agents and a scripted model, on either side of the real listener.

mod outcomes;
mod replies;
mod wire;

use std::sync::{Arc, Mutex};

use evalkit_providers::{Message, Request, Response, Scripted, ToolCall, http_client};
use serde_json::{Value, json};

use super::{BlindSpot, TrialProxy};
use crate::context::Context;
use crate::scoring::expect::call;
use crate::support::lock;
use crate::trace::{Ending, Role, StepKind, ToolStatus, Trace};

type Seen = Arc<Mutex<Vec<Request>>>;

/// A model that calls each tool that the user names, and then repeats the results.
fn trial() -> (Context, Seen) {
    let seen = Seen::default();
    let requests = Arc::clone(&seen);
    let model = Scripted::from_fn(move |request| {
        lock(&requests).push(request.clone());
        let results = request.messages.iter().rev().map_while(|message| match message {
            Message::Tool { content, .. } => Some(content.as_str()),
            _ => None,
        });
        Ok(match request.messages.last() {
            Some(Message::User { text }) if !request.tools.is_empty() => {
                let calls =
                    text.split(' ').map(|name| ToolCall::new(name, json!({})).with_id(name));
                Response::calls(calls)
            }
            Some(Message::User { text }) => Response::text(format!("about {text}")),
            _ => Response::text(Vec::from_iter(results).join(" after ")),
        })
    });
    (Context::with_provider(model, "scripted"), seen)
}

/// A call whose id is its tool's name.
fn asks(tool: &str, arguments: Value) -> Response {
    Response::calls([ToolCall::new(tool, arguments).with_id(tool)])
}

async fn post(url: &str, body: impl Into<Vec<u8>>) -> (u16, Value) {
    let reply = http_client(url).unwrap().post(url).body(body.into()).send().await.unwrap();
    (reply.status().as_u16(), serde_json::from_slice(&reply.bytes().await.unwrap()).unwrap())
}

/// A client of Chat Completions.
#[derive(Clone)]
struct Chat {
    url: String,
    tools: Vec<&'static str>,
    tool_choice: Value,
    messages: Vec<Value>,
    ran: Vec<String>,
}

impl Chat {
    fn new(cx: &Context, system: &str, tools: &[&'static str]) -> Self {
        let url = format!("{}/v1/chat/completions", cx.proxy().unwrap().url());
        let messages = vec![json!({"role": "system", "content": system})];
        Self { url, tools: tools.into(), tool_choice: Value::Null, messages, ran: Vec::new() }
    }

    fn body(&self, words: Option<&str>) -> Value {
        let mut messages = self.messages.clone();
        messages.extend(words.map(|words| json!({"role": "user", "content": words})));
        let parameters = json!({"type": "object", "additionalProperties": true});
        let tool = |name| json!({"type": "function", "function": {"name": name, "parameters": parameters}});
        let tools: Vec<_> = self.tools.iter().map(tool).collect();
        json!({"model": "own", "messages": messages, "tools": tools, "tool_choice": self.tool_choice})
    }

    /// The calls in the reply.
    async fn send(&mut self, words: Option<&str>) -> Vec<Value> {
        let body = self.body(words);
        self.messages.clone_from(body["messages"].as_array().unwrap());
        let (status, reply) = post(&self.url, body.to_string()).await;
        assert_eq!(status, 200, "{reply}");
        let turn = &reply["choices"][0]["message"];
        self.messages.push(turn.clone());
        turn["tool_calls"].as_array().cloned().unwrap_or_default()
    }

    fn answer(&mut self, id: &str, result: &str) {
        self.messages.push(json!({"role": "tool", "tool_call_id": id, "content": result}));
    }

    fn run(&mut self, calls: &[Value]) {
        for call in calls {
            let name = call["function"]["name"].as_str().unwrap();
            let result = json!({"role": "tool", "tool_call_id": call["id"], "content": format!("ran {name}")});
            self.messages.push(result);
            self.ran.push(name.to_owned());
        }
    }

    async fn ask(&mut self, words: &str) {
        let mut calls = self.send(Some(words)).await;
        while !calls.is_empty() {
            self.run(&calls);
            calls = self.send(None).await;
        }
    }
}

fn said(trace: &Trace) -> Vec<(Role, &str)> {
    trace.messages().map(|said| (said.role, said.text.as_str())).collect()
}

fn uses(trace: &Trace) -> Vec<(&str, ToolStatus, String)> {
    trace
        .tool_uses()
        .map(|tool| (tool.call.name(), tool.status, tool.result_text().into()))
        .collect()
}

#[tokio::test]
async fn each_message_is_traced_once_and_each_result_is_on_its_call() {
    let (cx, _) = trial();
    let mut chat = Chat::new(&cx, "Be brief.", &["a", "b"]);
    chat.ask("a b").await;
    chat.ask("a b").await;
    let trace = cx.trace();
    let turn = [(Role::User, "a b"), (Role::Assistant, "ran b after ran a")];
    assert_eq!(said(&trace), [&[(Role::System, "Be brief.")][..], &turn, &turn].concat());
    let calls = ["a", "b", "a", "b"].map(|name| (name, ToolStatus::Ok, format!("ran {name}")));
    assert_eq!(uses(&trace), calls);
    assert!(trace.completed());
    assert_eq!(trace.score_calls(["a", "b", "a", "b"].map(call)).get_metric("schema"), Some(1.0));
}

#[tokio::test]
async fn a_result_that_is_only_an_error_is_a_failed_call() {
    // The first is what pydantic-ai and Vercel's SDK send for a tool that threw.
    for (result, status) in [
        (r#"{"error":"database down"}"#, ToolStatus::Error),
        (r#"{"error": {"code": 503}}"#, ToolStatus::Error),
        (r#"{"error": null}"#, ToolStatus::Ok),
        (r#"{"job": 7, "error": "out of memory"}"#, ToolStatus::Error),
        ("error", ToolStatus::Ok),
    ] {
        let (cx, _) = trial();
        let mut chat = Chat::new(&cx, "Be brief.", &["a"]);
        chat.send(Some("a")).await;
        chat.answer("a", result);
        chat.send(None).await;
        assert_eq!(uses(&cx.trace()), [("a", status, result.to_owned())]);
    }
}

#[tokio::test]
async fn a_guard_a_sub_agent_and_a_title_are_shown_apart_and_their_calls_are_scored() {
    let (cx, _) = trial();
    Chat::new(&cx, "Is it safe?", &[]).ask("research").await;
    let mut main = Chat::new(&cx, "Help.", &["research"]);
    let calls = main.send(Some("research")).await;
    Chat::new(&cx, "Dig.", &["search"]).ask("search").await;
    main.run(&calls);
    main.send(None).await;
    Chat { tools: Vec::new(), ..main.clone() }.ask("a title").await;

    let trace = cx.trace();
    let own =
        [(Role::System, "Help."), (Role::User, "research"), (Role::Assistant, "ran research")];
    assert_eq!(said(&trace), own);
    assert!(!trace.score_calls([call("research")]).passed());
    assert!(trace.score_calls([call("research"), call("search")]).passed());
}

#[tokio::test]
async fn how_two_conversations_overlap_changes_no_score() {
    for is_enclosed in [true, false] {
        let (cx, _) = trial();
        let mut main = Chat::new(&cx, "Help.", &["consult"]);
        let mut other = Chat::new(&cx, "Bill.", &["refund"]);
        let calls = main.send(Some("consult")).await;
        let other_calls = other.send(Some("refund")).await;
        main.run(&calls);
        other.run(&other_calls);
        let (first, second) = if is_enclosed { (other, main) } else { (main, other) };
        for mut chat in [first, second] {
            chat.send(None).await;
        }
        let trace = cx.trace();
        assert_eq!(trace.steps.iter().any(|step| step.aside), is_enclosed);
        assert!(!trace.score_calls([call("consult")]).passed());
        assert!(trace.score_calls(["consult", "refund"].map(call)).passed());
    }
}

#[tokio::test]
async fn a_refused_request_faults_the_trial_unless_the_client_expects_refusal() {
    let several = json!({"messages": [], "n": 2, "tools": [{"function": {"name": "a"}}]});
    for (route, body, is_fault) in [
        ("chat/completions", several, true),
        ("completions", json!({"prompt": "Hi"}), true),
        ("messages", json!({"messages": [], "thread": {}}), false),
    ] {
        let (cx, _) = trial();
        let url = format!("{}/v1/{route}", cx.proxy().unwrap().url());
        let probed = http_client(&url).unwrap().get(&url).send().await.unwrap();
        assert_eq!(probed.status(), 404);
        Chat::new(&cx, "Is it safe?", &[]).ask("refund").await;
        assert_ne!(post(&url, body.to_string()).await.0, 200);
        assert_eq!(cx.fault().is_some(), is_fault, "{route}");
    }
}

#[tokio::test]
async fn an_image_in_a_result_is_traced_inside_its_call() {
    let (cx, _) = trial();
    let mut chat = Chat::new(&cx, "Help.", &["look"]);
    chat.send(Some("look")).await;
    let image = json!({"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}});
    chat.messages.push(json!({"role": "tool", "tool_call_id": "look", "content": [image]}));
    chat.send(None).await;
    let trace = cx.trace();
    let call = trace.steps.iter().find(|step| step.as_tool().is_some()).unwrap();
    assert!(matches!(&call.steps[..], [step] if matches!(step.kind, StepKind::Image(_))));
}

#[tokio::test]
async fn conversations_side_by_side_keep_their_own_results_and_hide_no_call() {
    let (cx, _) = trial();
    let [mut one, mut two] = [(); 2].map(|()| Chat::new(&cx, "Help.", &["a", "b"]));
    let first = one.send(Some("a")).await;
    two.ask("b").await;
    one.run(&first);
    one.send(None).await;
    assert_eq!(
        uses(&cx.trace()),
        ["a", "b"].map(|name| (name, ToolStatus::Ok, format!("ran {name}")))
    );
}

#[tokio::test]
async fn withheld_calls_are_scored_and_never_run() {
    let (cx, seen) = trial();
    cx.proxy().unwrap().withhold_calls();
    let mut chat = Chat::new(&cx, "Help.", &["refund"]);
    chat.ask("refund").await;
    assert_eq!((chat.ran.len(), lock(&seen).len()), (0, 1));
    assert_eq!(uses(&cx.trace()), [("refund", ToolStatus::NotRun, String::new())]);
    assert!(cx.trace().score_calls([call("refund")]).passed());
}

#[tokio::test]
async fn the_proxy_answers_denied_failing_and_canned_calls_and_the_model_remembers_them() {
    let (cx, seen) = trial();
    cx.deny("not allowed", |call| call.name() == "refund");
    cx.fail_once("mail", "down");
    cx.add_canned_results(json!({"price": 5}).as_object().unwrap());
    let mut chat = Chat::new(&cx, "Help.", &["refund", "mail", "price", "look"]);
    chat.ask("refund").await;
    chat.ask("mail look price").await;
    chat.ask("mail").await;

    assert_eq!(chat.ran, ["look", "mail"]);
    let results = ["not allowed", "down", "ran look", "5", "ran mail"];
    let last = lock(&seen).pop().unwrap().messages;
    let told = last.iter().filter_map(|message| match message {
        Message::Tool { content, .. } => Some(content),
        _ => None,
    });
    assert_eq!(Vec::from_iter(told), results);
    let statuses = Vec::from_iter(uses(&cx.trace()).into_iter().map(|(_, status, _)| status));
    use ToolStatus::*;
    assert_eq!(statuses, [Denied, Error, Ok, Ok, Ok]);
}

#[tokio::test]
async fn a_model_that_insists_on_a_denied_call_meets_the_turn_limit() {
    let insists = Scripted::from_fn(|_| Ok(Response::calls([ToolCall::new("refund", json!({}))])));
    let cx = Context::with_provider(insists, "scripted");
    cx.deny("no", |_| true);
    Chat::new(&cx, "Help.", &["refund"]).ask("refund").await;
    assert_eq!(
        (cx.trace().tool_uses().count(), cx.trace().ending()),
        (10, Some(&Ending::TurnLimit))
    );
}

#[tokio::test]
async fn only_a_running_trial_s_path_is_served_and_nothing_over_the_limit() {
    let (cx, seen) = trial();
    let (url, proxy) = (cx.proxy().unwrap().url().to_owned(), TrialProxy::of(&cx).unwrap());
    let (origin, _) = url.split_once("/t/").unwrap();
    assert!(origin.starts_with("http://127.0.0.1:"));
    for path in ["/v1", "/t//v1", &format!("/t/{:032x}/v1", 7)] {
        assert_eq!(post(&format!("{origin}{path}/chat/completions"), "{}").await.0, 403);
    }
    assert!(matches!(proxy.blind_spot(), Some(BlindSpot::Unused)));

    let (status, error) = post(&format!("{url}/v1/audio/speech"), "{}").await;
    assert!(status == 404 && error.to_string().contains("/audio/speech"), "{error}");
    assert!(
        !cx.trace().score_calls([]).passed(),
        "the calls of an agent that never chatted are unknown"
    );

    let mut stream = tokio::net::TcpStream::connect(&origin["http://".len()..]).await.unwrap();
    let head = format!(
        "POST {}/api/chat HTTP/1.1\r\ncontent-length: 40000000\r\n\r\n",
        &url[origin.len()..]
    );
    tokio::io::AsyncWriteExt::write_all(&mut stream, head.as_bytes()).await.unwrap();
    let mut status = [0; 12];
    tokio::io::AsyncReadExt::read_exact(&mut stream, &mut status).await.unwrap();
    assert_eq!(&status, b"HTTP/1.1 413");

    proxy.close();
    assert_eq!(post(&format!("{url}/v1/chat/completions"), "{}").await.0, 403);
    assert!(lock(&seen).is_empty());
}

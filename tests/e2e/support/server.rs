//! A scripted Chat Completions server on loopback.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use serde_json::{Value, json};

/// What the script answers to one request.
pub struct Answer {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: Value,
}

impl Answer {
    pub fn text(text: &str) -> Self {
        Self::message(json!({"role": "assistant", "content": text}), "stop")
    }

    pub fn call(name: &str, arguments: Value) -> Self {
        let function = json!({"name": name, "arguments": arguments.to_string()});
        let calls = json!([{"id": "call_1", "type": "function", "function": function}]);
        Self::message(
            json!({"role": "assistant", "content": null, "tool_calls": calls}),
            "tool_calls",
        )
    }

    pub fn error(status: u16, message: &str) -> Self {
        Self { status, headers: Vec::new(), body: json!({"error": {"message": message}}) }
    }

    /// Every answer counts 100 tokens in and 10 out.
    fn message(message: Value, finish_reason: &str) -> Self {
        let body = json!({
            "choices": [{"message": message, "finish_reason": finish_reason}],
            "usage": {"prompt_tokens": 100, "completion_tokens": 10},
        });
        Self { status: 200, headers: Vec::new(), body }
    }
}

/// A server that answers by a script, each connection on its own thread, until the test ends.
pub struct Server {
    url: String,
    requests: Arc<Mutex<Vec<Value>>>,
}

impl Server {
    /// `script` is given the text of the request's last message, and the whole body.
    pub fn start(script: impl Fn(&str, &Value) -> Answer + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let requests = Arc::new(Mutex::new(Vec::new()));
        let seen = Arc::clone(&requests);
        let respond = Arc::new(move |body: Value| {
            seen.lock().unwrap().push(body.clone());
            let last = body["messages"].as_array().and_then(|messages| messages.last());
            script(last.and_then(|last| last["content"].as_str()).unwrap_or_default(), &body)
        });
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let respond = Arc::clone(&respond);
                thread::spawn(move || serve(&stream, &*respond));
            }
        });
        Self { url, requests }
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// The bodies received so far.
    pub fn requests(&self) -> Vec<Value> {
        self.requests.lock().unwrap().clone()
    }
}

fn serve(mut stream: &TcpStream, respond: &dyn Fn(Value) -> Answer) -> io::Result<()> {
    let mut reader = BufReader::new(stream);
    loop {
        let mut length = 0;
        loop {
            let mut line = String::new();
            if reader.read_line(&mut line)? == 0 {
                return Ok(());
            }
            if line == "\r\n" {
                break;
            }
            if let Some(value) = line.to_lowercase().strip_prefix("content-length:") {
                length = value.trim().parse().unwrap();
            }
        }
        let mut body = vec![0; length];
        reader.read_exact(&mut body)?;
        let Answer { status, headers, body } = respond(serde_json::from_slice(&body)?);
        let headers: String =
            headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let body = body.to_string();
        let head = format!("HTTP/1.1 {status} Scripted\r\n{headers}content-length: {}", body.len());
        stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes())?;
    }
}

//! Makes the HTTP request of a turn from the user's templates.

use std::net::IpAddr;
use std::sync::LazyLock;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use regex::{Captures, Regex};
use reqwest::header::{CONNECTION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, RequestBuilder, Url};
use serde_json::{Value, json};

use crate::agent::process::{PORT, chat_messages, now};
use crate::context::{Context, Prompt};
use crate::support::text::closest;
use crate::support::{Problem, secrets};

const NAMES: [&str; 5] = ["prompt", "session", "messages", "now", "port"];

static PLACEHOLDER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\{([A-Za-z_]+)\}").expect("the pattern is fixed"));

pub(super) struct Template {
    url: String,
    pub(super) headers: Vec<(String, String)>,
    pub(super) body: Value,
}

/// Where a service listens.
pub(super) struct Location {
    /// A name or an address of this machine.
    pub(super) host: String,
    /// `None` if evalkit chooses one for each copy.
    pub(super) port: Option<u16>,
}

/// The values of one turn.
struct Values<'a> {
    port: u16,
    cx: &'a Context,
    prompt: &'a Prompt,
}

impl Template {
    pub(super) fn new(url: String) -> Self {
        let body = json!({"prompt": "{prompt}", "session": "{session}", "messages": "{messages}"});
        Self { url, headers: Vec::new(), body }
    }

    /// Finds the mistakes that every turn would have, and says where the service will listen.
    pub(super) fn check(&self) -> Result<Location, Problem> {
        secrets::learn_fields("", &json!([self.url, self.body]));
        for (name, value) in &self.headers {
            if !PLACEHOLDER.is_match(value) {
                secrets::learn_header(name, value);
            }
            header(name, value)?;
        }
        self.check_placeholders()?;
        self.location()
    }

    fn check_placeholders(&self) -> Result<(), Problem> {
        let all = json!([self.url, self.headers, self.body]).to_string();
        let used = Vec::from_iter(PLACEHOLDER.captures_iter(&all).map(|found| found[1].to_owned()));
        // Braces that are nothing like a placeholder are the user's own text.
        for name in used.iter().filter(|name| !NAMES.contains(&name.as_str())) {
            let is_inside = |known: &&str| known.len() > 4 && name.to_lowercase().contains(known);
            if let Some(meant) = closest(name, NAMES).or_else(|| NAMES.into_iter().find(is_inside))
            {
                let problem = Problem::new(format!(
                    "`{{{name}}}` in the service's `url`, `body` or `headers` is no placeholder"
                ));
                return Err(problem.hint(format!("did you mean `{{{meant}}}`?")));
            }
        }
        if !used.iter().any(|name| name == "prompt" || name == "messages") {
            return Err(Problem::new("the service would never be sent the user's words")
                .hint("put `{prompt}` or `{messages}` in its `body`"));
        }
        Ok(())
    }

    fn location(&self) -> Result<Location, Problem> {
        let refusal = |what: &str| {
            let problem = Problem::new(format!("the service's `url` {what}"));
            problem.hint("write it as in \"http://127.0.0.1:{port}/chat\"")
        };
        // The port is evalkit's to choose if it differs between two fillings.
        let [url, other] = ["1", "2"]
            .map(|port| Url::parse(&PLACEHOLDER.replace_all(&self.url.replace(PORT, port), "x")));
        let url = url.map_err(|why| refusal(&format!("cannot be read: {why}")))?;
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']).to_owned();
        let is_here = |address: IpAddr| address.is_loopback();
        if url.scheme() != "http" || !(host == "localhost" || host.parse().is_ok_and(is_here)) {
            return Err(refusal(
                "must be plain HTTP on this machine: evalkit sees the model calls only of a service \
                 that it starts",
            ));
        }
        let is_fixed = other.is_ok_and(|other| other.port() == url.port());
        Ok(Location { host, port: url.port_or_known_default().filter(|_| is_fixed) })
    }

    pub(super) fn request(
        &self,
        client: &Client,
        port: u16,
        cx: &Context,
        prompt: &Prompt,
    ) -> Result<RequestBuilder, Problem> {
        let values = Values { port, cx, prompt };
        let url =
            values.fill(&self.url, |text| utf8_percent_encode(&text, NON_ALPHANUMERIC).to_string());
        let (content_type, body) = match values.fill_json(&self.body) {
            Value::String(text) => ("text/plain; charset=utf-8", text),
            json => ("application/json", json.to_string()),
        };
        let mut headers = HeaderMap::new();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
        // A server may close an idle connection just as it is used again, and a turn is never resent.
        headers.insert(CONNECTION, HeaderValue::from_static("close"));
        for (name, value) in &self.headers {
            let (name, value) = header(name, &values.fill(value, String::from))?;
            headers.insert(name, value);
        }
        Ok(client.post(url).headers(headers).body(body))
    }
}

/// An error does not quote the value, which may be a key.
fn header(name: &str, value: &str) -> Result<(HeaderName, HeaderValue), Problem> {
    let name = HeaderName::try_from(name).map_err(|_| {
        Problem::new("the name of a header may hold only letters, digits and hyphens")
    })?;
    let value = HeaderValue::try_from(value).map_err(|_| {
        let what = format!("the header `{name}` would hold a line break or a control character");
        Problem::new(what).hint("send such text in the `body`")
    })?;
    Ok((name, value))
}

impl Values<'_> {
    /// Replaces each placeholder in one pass, so that one inside the user's words stays as it is.
    fn fill(&self, template: &str, encode: fn(String) -> String) -> String {
        let value = |found: &Captures| match &found[1] {
            "prompt" => encode(self.prompt.as_str().to_owned()),
            "session" => self.cx.session(),
            "messages" => encode(chat_messages(self.cx, self.prompt).to_string()),
            "now" => encode(now(self.cx).unwrap_or_default()),
            "port" => self.port.to_string(),
            _ => found[0].to_owned(),
        };
        PLACEHOLDER.replace_all(template, value).into_owned()
    }

    fn fill_json(&self, template: &Value) -> Value {
        match template {
            Value::String(text) if text == "{messages}" => chat_messages(self.cx, self.prompt),
            Value::String(text) => self.fill(text, String::from).into(),
            Value::Array(items) => items.iter().map(|item| self.fill_json(item)).collect(),
            Value::Object(fields) => {
                let filled =
                    fields.iter().map(|(name, value)| (name.clone(), self.fill_json(value)));
                Value::Object(filled.collect())
            }
            other => other.clone(),
        }
    }
}

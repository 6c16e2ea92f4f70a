//! Where a server is, and how to speak to it.

use std::fmt;
use std::net::IpAddr;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Map, Value};
use url::Url;

use crate::protocol::Dialect;
use crate::{EndpointError, Protocol};

pub(crate) const OLLAMA_PORT: u16 = 11434;

/// Where a server is, and how to speak to it. Its `Debug` form shows no key.
#[derive(Clone)]
pub struct Endpoint {
    pub(crate) protocol: Protocol,
    pub(crate) base_url: Url,
    pub(crate) key: Option<String>,
    pub(crate) headers: Vec<Header>,
    /// Its credential is one of Anthropic's own access tokens, which needs a beta flag beside it.
    pub(crate) has_oauth_token: bool,
    pub(crate) dialect: Dialect,
    /// Nothing says which name of the token limit this server reads.
    pub(crate) guesses_max_tokens_field: bool,
    pub(crate) max_reply_bytes: usize,
    pub(crate) connect_timeout: Duration,
    pub(crate) request_timeout: Duration,
}

#[derive(Clone)]
pub(crate) struct Header {
    pub(crate) name: String,
    pub(crate) value: String,
    pub(crate) is_secret: bool,
}

/// The name of the token limit in a Chat Completions request. Servers disagree on it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum MaxTokensField {
    /// The current name, and the only one that OpenAI's reasoning models take.
    #[default]
    MaxCompletionTokens,
    /// The older name, and the only one that Ollama's `/v1` route reads.
    MaxTokens,
}

impl Endpoint {
    /// A server that needs no key. The protocol's path, such as `/chat/completions`, is added to
    /// `base_url`, whose query is kept.
    pub fn new(protocol: Protocol, base_url: &str) -> Result<Self, EndpointError> {
        // The text is not repeated, since a URL can hold a password.
        let base_url = Url::parse(base_url.trim())
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https") && url.has_host())
            .ok_or_else(|| {
                let example = "such as `http://127.0.0.1:8000/v1`";
                EndpointError(format!("the base URL is not an http or https URL, {example}"))
            })?;
        let mut endpoint = Self {
            protocol,
            base_url,
            key: None,
            headers: Vec::new(),
            has_oauth_token: false,
            dialect: Dialect::default(),
            guesses_max_tokens_field: protocol == Protocol::OpenAiChat,
            max_reply_bytes: 16 << 20,
            connect_timeout: Duration::from_secs(4),
            request_timeout: Duration::from_secs(600),
        };
        // Other servers may refuse fields that they do not know.
        endpoint.dialect.prompt_caching = endpoint.is_vendors_own();
        endpoint.guesses_max_tokens_field &= !endpoint.is_vendors_own();
        if endpoint.base_url.port() == Some(OLLAMA_PORT) {
            endpoint = endpoint.max_tokens_field(MaxTokensField::MaxTokens);
        }
        Ok(endpoint)
    }

    /// Sends `key` in the header that the protocol uses for it.
    #[must_use]
    pub fn key(mut self, key: &str) -> Self {
        self.key = Some(key.trim().to_owned());
        self
    }

    /// Sends an access token as `Authorization: Bearer`, whatever the protocol.
    #[must_use]
    pub fn bearer(self, token: &str) -> Self {
        self.secret_header("authorization", &format!("Bearer {}", token.trim()))
    }

    /// Sends a credential that may be a key or an access token. Anthropic's protocol has a header
    /// for each, so there a token is told by its form, and anything else is a key.
    #[must_use]
    pub fn key_or_token(mut self, credential: &str) -> Self {
        let is_anthropic_s = credential.starts_with("sk-ant-oat");
        let is_google_s = credential.starts_with("ya29.");
        // Azure and most gateways issue these.
        let is_a_jwt = credential.starts_with("eyJ") && credential.contains('.');
        if self.protocol == Protocol::Anthropic && (is_anthropic_s || is_google_s || is_a_jwt) {
            self.has_oauth_token = is_anthropic_s;
            return self.bearer(credential);
        }
        self.key(credential)
    }

    /// Sends a header, in place of any other of that name.
    #[must_use]
    pub fn header(self, name: &str, value: &str) -> Self {
        let lower = name.to_lowercase();
        let signs = ["auth", "key", "token", "secret", "cookie", "password", "credential"];
        self.with_header(name, value, signs.iter().any(|sign| lower.contains(sign)))
    }

    /// Sends a header whose value is kept out of every message, whatever its name.
    #[must_use]
    pub fn secret_header(self, name: &str, value: &str) -> Self {
        self.with_header(name, value, true)
    }

    fn with_header(mut self, name: &str, value: &str, is_secret: bool) -> Self {
        self.dialect.has_own_version |= name.eq_ignore_ascii_case("anthropic-version");
        let (name, value) = (name.to_lowercase(), value.trim().to_owned());
        self.headers.push(Header { name, value, is_secret });
        self
    }

    /// Merges these fields into every request's body, object by object. They win over its own.
    #[must_use]
    pub fn extra_body(mut self, fields: Map<String, Value>) -> Self {
        self.dialect.extra_body = fields;
        self
    }

    /// Names the token limit of Chat Completions. By default the current name is sent, until the
    /// server writes past it; that request and all later ones then go with the older name.
    #[must_use]
    pub fn max_tokens_field(mut self, field: MaxTokensField) -> Self {
        self.dialect.max_tokens_field = field;
        self.guesses_max_tokens_field = false;
        self
    }

    /// Says whether to ask the server to cache the tools and the system prompt. By default only
    /// OpenAI's and Anthropic's own servers are asked.
    #[must_use]
    pub fn prompt_caching(mut self, enabled: bool) -> Self {
        self.dialect.prompt_caching = enabled;
        self
    }

    /// Refuses a reply that is longer than this; 16 MiB by default.
    #[must_use]
    pub fn max_reply_bytes(mut self, bytes: usize) -> Self {
        self.max_reply_bytes = bytes;
        self
    }

    /// Limits the time to open a connection; 4 seconds by default.
    #[must_use]
    pub fn connect_timeout(mut self, timeout: Duration) -> Self {
        self.connect_timeout = timeout;
        self
    }

    /// Limits the time of one request; 10 minutes by default.
    #[must_use]
    pub fn request_timeout(mut self, timeout: Duration) -> Self {
        self.request_timeout = timeout;
        self
    }

    /// The protocol that the server speaks.
    pub fn protocol(&self) -> Protocol {
        self.protocol
    }

    /// Whether it is an Ollama of one's own, which answers few requests at once and queues the rest.
    pub fn is_own_ollama(&self) -> bool {
        self.base_url.port() == Some(OLLAMA_PORT)
            || (self.protocol == Protocol::Ollama && !self.is_at("ollama.com"))
    }

    /// Whether the server is `domain` or beneath it.
    pub fn is_at(&self, domain: &str) -> bool {
        let rest = self.base_url.domain().and_then(|host| host.strip_suffix(domain));
        rest.is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    }

    /// The headers that hold no secret, by their lower-case names.
    pub fn plain_headers(&self) -> impl Iterator<Item = (&str, &str)> {
        let plain = self.headers.iter().filter(|header| !header.is_secret);
        plain.map(|header| (header.name.as_str(), header.value.as_str()))
    }

    pub(crate) fn is_vendors_own(&self) -> bool {
        self.is_at("api.openai.com") || self.is_at("api.anthropic.com")
    }

    pub(crate) fn is_loopback(&self) -> bool {
        let host = self.base_url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        self.is_at("localhost") || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
    }

    /// Scheme, host and port: all of the URL that is sure to hold no secret.
    pub(crate) fn origin(&self) -> String {
        self.base_url.origin().ascii_serialization()
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Endpoint")
            .field("protocol", &self.protocol)
            .field("origin", &self.origin())
            .finish_non_exhaustive()
    }
}

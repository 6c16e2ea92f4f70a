//! The one transport under all five protocols.

mod client;
mod secrets;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::fmt;
use std::sync::OnceLock;

use bytes::Bytes;
use http::{HeaderMap, Method};
use reqwest::Client;
use url::Url;

pub use self::client::{http_client, install_default_cryptography};
use self::secrets::Secrets;
use crate::protocol::{Decoded, Dialect, Exchange, HttpReply, HttpRequest, Translation};
use crate::serve::WireRequest;
use crate::{
    BoxFuture, Endpoint, EndpointError, ErrorKind, MaxTokensField, Provider, ProviderError,
    Request, Response, Stop,
};

/// How often a turn that the server paused is continued.
const MAX_PAUSES: usize = 8;
const MAX_MESSAGE_CHARS: usize = 600;

/// A provider behind an HTTP or HTTPS [`Endpoint`]. It needs a Tokio runtime.
///
/// It trusts the system's root certificates, obeys `HTTPS_PROXY`, `HTTP_PROXY`, `ALL_PROXY` and
/// `NO_PROXY` for any host but this machine, and follows no redirect.
pub struct HttpProvider {
    endpoint: Endpoint,
    client: Client,
    headers: HeaderMap,
    /// The same for every model, in all protocols but Gemini's.
    url: Url,
    secrets: Secrets,
    /// Replaces the endpoint's, once the server is seen to ignore `max_completion_tokens`.
    older_dialect: OnceLock<Dialect>,
}

impl HttpProvider {
    /// Checks the endpoint and prepares its pool of connections. It makes no request.
    pub fn new(endpoint: Endpoint) -> Result<Self, EndpointError> {
        endpoint.dialect.check()?;
        // A user and a password travel in a header.
        let mut url = endpoint.protocol.url(&endpoint.base_url);
        let _ = (url.set_username(""), url.set_password(None));
        Ok(Self {
            headers: client::headers(&endpoint)?,
            client: client::build(&endpoint)?,
            url,
            secrets: Secrets::of(&endpoint),
            older_dialect: OnceLock::new(),
            endpoint,
        })
    }

    async fn answer(&self, model: &str, request: &Request) -> Result<Response, ProviderError> {
        if let Some(wire) = request.wire.as_deref().filter(|wire| !wire.is_chat()) {
            let protocol = self.endpoint.protocol;
            let Some(mut passed_on) = wire.passed_on(protocol, &self.url, model) else {
                return wire.answer_alone(model);
            };
            if wire.is_compaction() {
                // Its history may have gained turns that the agent never saw. The provider's
                // `extra_body` is for chats, and stays out.
                passed_on.body =
                    Exchange::new(protocol, &Dialect::default(), model, request).encode();
            }
            return self.send(passed_on, Some(wire), |reply| wire.decode(reply)).await;
        }
        let older = self.older_dialect.get();
        let dialect = older.unwrap_or(&self.endpoint.dialect);
        let mut turn = self.exchange(dialect, model, request).await?;
        if older.is_none() && self.ignored_the_limit(request, &turn.response) {
            let max_tokens_field = MaxTokensField::MaxTokens;
            let older =
                self.older_dialect.get_or_init(|| Dialect { max_tokens_field, ..dialect.clone() });
            let paid_for = turn.response.usage;
            turn = self.exchange(older, model, request).await?;
            turn.response.usage += paid_for;
        }
        for _ in 0..MAX_PAUSES {
            if !turn.is_paused {
                break;
            }
            let (mut continued, mut dialect) = (request.clone(), dialect.clone());
            match turn.continuation.take() {
                Some(token) => {
                    drop(dialect.extra_body.insert("continuationToken".into(), token.into()))
                }
                None => continued.messages.push(turn.response.to_message()),
            }
            turn = turn.followed_by(self.exchange(&dialect, model, &continued).await?);
        }
        if turn.is_paused {
            let message = format!("the server paused its turn more than {MAX_PAUSES} times");
            return Err(ProviderError::new(ErrorKind::Rejected, message));
        }
        Ok(turn.response)
    }

    /// An answer that the limit should have cut must not be scored as if it had fitted.
    fn ignored_the_limit(&self, request: &Request, response: &Response) -> bool {
        // Some servers that obey the limit leave reasoning out of it.
        let written = response.usage.output_tokens.saturating_sub(response.usage.reasoning_tokens);
        self.endpoint.guesses_max_tokens_field
            // An agent's own body goes on as it is.
            && response.envelope.is_none()
            && response.stop != Stop::Length
            && request.settings.max_tokens.is_some_and(|limit| written > limit.into())
    }

    async fn exchange(
        &self,
        dialect: &Dialect,
        model: &str,
        request: &Request,
    ) -> Result<Decoded, ProviderError> {
        let mut translation = Translation::new(self.endpoint.protocol, dialect, request)?;
        let mut turn = match self.post(dialect, model, &translation.request).await {
            Err(refusal) if translation.give_way_to(&refusal) => {
                self.post(dialect, model, &translation.request).await?
            }
            outcome => outcome?,
        };
        turn.response.concessions = translation.into_concessions();
        Ok(turn)
    }

    async fn post(
        &self,
        dialect: &Dialect,
        model: &str,
        request: &Request,
    ) -> Result<Decoded, ProviderError> {
        let protocol = self.endpoint.protocol;
        let exchange = Exchange::new(protocol, dialect, model, request);
        let url = protocol.model_url(&self.url, model);
        let post = HttpRequest { method: Method::POST, url, body: exchange.encode() };
        self.send(post, exchange.wire, |reply| exchange.decode(reply)).await
    }

    async fn send<T>(
        &self,
        HttpRequest { method, url, body }: HttpRequest,
        wire: Option<&WireRequest>,
        decode: impl FnOnce(&HttpReply) -> Result<T, ProviderError>,
    ) -> Result<T, ProviderError> {
        let sent = Bytes::from(body);
        // A builder would copy the headers one by one into a map of its own.
        let mut request = reqwest::Request::new(method, url);
        *request.headers_mut() = self.headers_for(wire);
        *request.body_mut() = Some(sent.clone().into());
        let mut reply = self.client.execute(request).await.map_err(|error| self.broken(&error))?;
        let body = self.read_body(&mut reply).await?;
        // The strict check is several times faster than the lossy one, and nearly always passes.
        let text = str::from_utf8(&body).map_or_else(|_| String::from_utf8_lossy(&body), Cow::from);
        let body = &self.secrets.hide_in_body(&text, &sent);
        decode(&HttpReply { status: reply.status().as_u16(), headers: reply.headers(), body })
    }

    /// The endpoint's headers, and those of a proxied agent that the user has not configured.
    fn headers_for(&self, wire: Option<&WireRequest>) -> HeaderMap {
        let mut headers = self.headers.clone();
        for (name, value) in wire.iter().flat_map(|wire| &wire.headers) {
            if !self.endpoint.headers.iter().any(|own| own.name == name.as_str()) {
                headers.insert(name, value.clone());
            }
        }
        if self.endpoint.has_oauth_token {
            client::add_oauth_flag(&mut headers);
        }
        headers
    }

    async fn read_body(&self, reply: &mut reqwest::Response) -> Result<Vec<u8>, ProviderError> {
        let limit = self.endpoint.max_reply_bytes;
        let too_long = || {
            let message = format!("the reply is over the limit of {limit} bytes");
            ProviderError::new(ErrorKind::Rejected, message)
        };
        if reply.content_length().is_some_and(|length| length > limit as u64) {
            return Err(too_long());
        }
        let mut body = Vec::new();
        while let Some(chunk) = reply.chunk().await.map_err(|error| self.broken(&error))? {
            if body.len() + chunk.len() > limit {
                return Err(too_long());
            }
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }

    fn broken(&self, error: &reqwest::Error) -> ProviderError {
        let (kind, what) = if error.is_builder() {
            (ErrorKind::Rejected, "cannot make a request for")
        } else if error.is_connect() {
            (ErrorKind::Unreachable, "cannot connect to")
        } else {
            (ErrorKind::Transient, "no complete reply from")
        };
        let cause = if error.is_timeout() { "timed out".into() } else { client::root_cause(error) };
        ProviderError::new(kind, format!("{what} {}: {cause}", self.endpoint.origin()))
    }

    /// The error on one short line, without the secrets that a server may have repeated.
    fn presentable(&self, error: ProviderError) -> ProviderError {
        let message = self.secrets.hide_in_message(&error.to_string());
        let words = message.split(|c: char| c.is_whitespace() || c.is_control());
        let mut line = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
        if let Some((end, _)) = line.char_indices().nth(MAX_MESSAGE_CHARS) {
            line.replace_range(end.., "…");
        }
        error.with_message(line)
    }
}

impl Provider for HttpProvider {
    fn complete<'a>(
        &'a self,
        model: &'a str,
        request: &'a Request,
    ) -> BoxFuture<'a, Result<Response, ProviderError>> {
        Box::pin(async move {
            self.answer(model, request).await.map_err(|error| self.presentable(error))
        })
    }
}

impl fmt::Debug for HttpProvider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("HttpProvider").field(&self.endpoint).finish()
    }
}

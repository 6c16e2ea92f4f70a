//! The HTTP client of an endpoint, and the headers of its every request.

use std::error::Error;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::header::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::percent_decode_str;
use reqwest::{Client, ClientBuilder, redirect, retry};

use crate::{Endpoint, EndpointError, Protocol};

const ANTHROPIC_VERSION: &str = "2026-10-21";

pub(super) fn build(endpoint: &Endpoint) -> Result<Client, EndpointError> {
    let with_roots = || builder(endpoint).build();
    let without_roots = || builder(endpoint).tls_certs_only([]).build();
    let client = match endpoint.base_url.scheme() {
        "https" => with_roots(),
        // The system's roots are slow to load, and plain HTTP needs them only to reach a proxy.
        _ if endpoint.is_loopback() => without_roots(),
        // reqwest refuses a system that has no roots, such as a slim container beside its model.
        _ => with_roots().or_else(|_| without_roots()),
    };
    client.map_err(|error| EndpointError(format!("cannot set up HTTPS: {}", root_cause(&error))))
}

fn builder(endpoint: &Endpoint) -> ClientBuilder {
    let builder = Client::builder()
        // Cargo adds the user's features of reqwest to ours, and they would change these defaults.
        .tls_backend_rustls()
        .http1_only()
        // A redirect would carry the key and the prompt to a server that nobody chose.
        .redirect(redirect::Policy::none())
        // Each attempt may cost money, so only the caller, who counts them, may make another.
        .retry(retry::never())
        .connect_timeout(endpoint.connect_timeout)
        .timeout(endpoint.request_timeout);
    // A proxy would take a loopback address to mean its own machine.
    if endpoint.is_loopback() { builder.no_proxy() } else { builder }
}

/// A client for another kind of server at `url`, with a provider's TLS, proxy and redirect rules.
pub fn http_client(url: &str) -> Result<Client, EndpointError> {
    build(&Endpoint::new(Protocol::OpenAiChat, url)?)
}

/// Gives the process a default for rustls, unless it has one.
///
/// evalkit's own clients need none. But if the user's package turns on rustls's `ring`, the build
/// has two providers, and the user's `ClientConfig::builder()` panics without a default.
pub fn install_default_cryptography() {
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
}

/// The innermost cause of `error`. The outer ones say little, and quote a URL that may hold a key.
pub(super) fn root_cause(error: &reqwest::Error) -> String {
    let causes = std::iter::successors(error.source(), |&cause| cause.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}

pub(super) fn headers(endpoint: &Endpoint) -> Result<HeaderMap, EndpointError> {
    let mut headers = HeaderMap::new();
    let mut set = |name: &str, value: &str, is_secret: bool| {
        let parsed = HeaderName::try_from(name).map_err(|_| {
            // What follows a colon or a space may be a key.
            let start = name.split([':', ' ']).next().unwrap_or_default().escape_debug();
            EndpointError(format!("the header name that starts with `{start}` is not valid"))
        })?;
        let mut value = HeaderValue::try_from(value).map_err(|_| {
            EndpointError(format!("the header `{name}` holds a line break or a control character"))
        })?;
        value.set_sensitive(is_secret);
        headers.insert(parsed, value);
        Ok(())
    };
    set("content-type", "application/json", false)?;
    set("accept-encoding", "identity", false)?;
    set("user-agent", concat!("evalkit/", env!("CARGO_PKG_VERSION")), false)?;
    if endpoint.protocol == Protocol::Anthropic {
        set("anthropic-version", ANTHROPIC_VERSION, false)?;
    }
    if let Some(key) = &endpoint.key {
        match endpoint.protocol {
            Protocol::Anthropic => set("x-api-key", key, true)?,
            Protocol::Gemini => set("x-goog-api-key", key, true)?,
            _ => set("authorization", &format!("Bearer {key}"), true)?,
        }
    }
    for header in &endpoint.headers {
        set(&header.name, &header.value, header.is_secret)?;
    }
    let url = &endpoint.base_url;
    if !url.username().is_empty() {
        let login = format!("{}:{}", url.username(), url.password().unwrap_or_default());
        let login = STANDARD.encode(Vec::from_iter(percent_decode_str(&login)));
        set("authorization", &format!("Basic {login}"), true)?;
    }
    Ok(headers)
}

/// Adds the flag without which Anthropic refuses its own access tokens. The flags that the user or
/// a proxied agent has set stay.
pub(super) fn add_oauth_flag(headers: &mut HeaderMap) {
    const OAUTH: &str = "oauth-2025-04-20";
    let set = headers.get("anthropic-beta").and_then(|flags| flags.to_str().ok());
    let set = set.unwrap_or_default().split(',').map(str::trim);
    let flags = Vec::from_iter(set.filter(|flag| !["", OAUTH].contains(flag)).chain([OAUTH]));
    if let Ok(flags) = HeaderValue::try_from(flags.join(",")) {
        headers.insert("anthropic-beta", flags);
    }
}

//! The HTTP client of an endpoint, and the headers of its every request.
//!
//! It is hyper's and not reqwest's, since Cargo would turn on reqwest's TLS features in the user's
//! own clients too, and those then panic for want of a default cryptography.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::header::{HeaderMap, HeaderName, HeaderValue, PROXY_AUTHORIZATION};
use http_body_util::Full;
use hyper::body::Bytes;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use percent_encoding::percent_decode_str;
use rustls::crypto::CryptoProvider;
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;

use super::connector::Connector;
use crate::{Endpoint, EndpointError, Protocol};

const ANTHROPIC_VERSION: &str = "2026-10-21";

/// It follows no redirect, which would carry the key and the prompt to a server that nobody chose.
pub(super) type Client = hyper_util::client::legacy::Client<Connector, Full<Bytes>>;

pub(super) fn build(endpoint: &Endpoint) -> Result<Client, EndpointError> {
    let connector = Connector::new(tls(endpoint)?, proxy(endpoint), endpoint.connect_timeout);
    let mut builder = hyper_util::client::legacy::Client::builder(TokioExecutor::new());
    Ok(builder.pool_timer(TokioTimer::new()).build(connector))
}

/// A client for another kind of server at `url`, with a provider's TLS, proxy and redirect rules.
#[cfg(feature = "reqwest")]
pub fn http_client(url: &str) -> Result<reqwest::Client, EndpointError> {
    let endpoint = Endpoint::new(Protocol::OpenAiChat, url)?;
    let builder = reqwest::Client::builder()
        .tls_backend_preconfigured(tls(&endpoint)?)
        .redirect(reqwest::redirect::Policy::none())
        .retry(reqwest::retry::never())
        .connect_timeout(endpoint.connect_timeout)
        .timeout(endpoint.request_timeout);
    let builder = if endpoint.is_loopback() { builder.no_proxy() } else { builder };
    builder.build().map_err(|error| EndpointError(format!("cannot set up HTTP: {error}")))
}

/// The proxy that the environment names for this server.
fn proxy(endpoint: &Endpoint) -> Option<Intercept> {
    // A proxy's loopback is not ours.
    let server = endpoint.origin().parse().ok().filter(|_| !endpoint.is_loopback())?;
    Matcher::from_system().intercept(&server)
}

#[allow(deprecated, reason = "ring has no post-quantum key exchange, but it builds in seconds")]
fn cryptography() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// Gives the process a default for rustls, unless it has one. Without it, rustls panics in a build
/// that has aws-lc-rs beside this crate's ring, and so does a reqwest that has neither.
pub fn install_default_cryptography() {
    let _ = cryptography().install_default();
}

/// Names its own cryptography, so that it needs no process-wide default.
fn tls(endpoint: &Endpoint) -> Result<ClientConfig, EndpointError> {
    let failed =
        |error| EndpointError(format!("cannot load the system's root certificates: {error}"));
    let builder = ClientConfig::builder_with_provider(Arc::new(cryptography()))
        .with_safe_default_protocol_versions()
        .map_err(failed)?;
    let trusting_nobody = || builder.clone().with_root_certificates(RootCertStore::empty());
    let trusting_the_system = || builder.clone().with_platform_verifier();
    let builder = match endpoint.base_url.scheme() {
        "https" => trusting_the_system().map_err(failed)?,
        // Roots are slow to load, and plain HTTP needs them only to reach a proxy.
        _ if endpoint.is_loopback() => trusting_nobody(),
        _ => trusting_the_system().unwrap_or_else(|_| trusting_nobody()),
    };
    Ok(builder.with_no_client_auth())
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
    set("accept", "*/*", false)?;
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
    // With HTTPS the proxy's password opens the tunnel, and must not go through it.
    let proxy = proxy(endpoint).filter(|_| url.scheme() == "http");
    if let Some(login) = proxy.as_ref().and_then(Intercept::basic_auth) {
        headers.entry(PROXY_AUTHORIZATION).or_insert(login.clone());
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

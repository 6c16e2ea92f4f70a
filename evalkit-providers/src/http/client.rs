//! The HTTP client of an endpoint, and the headers of its every request.

use std::sync::Arc;

use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, redirect};
use rustls::crypto::CryptoProvider;
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;

use crate::{Endpoint, EndpointError, Protocol};

const ANTHROPIC_VERSION: &str = "2026-10-21";

pub(super) fn build(endpoint: &Endpoint) -> Result<Client, EndpointError> {
    let tls = tls(endpoint).map_err(|error| {
        EndpointError(format!("cannot load the system's root certificates: {error}"))
    })?;
    let builder = Client::builder()
        .tls_backend_preconfigured(tls)
        // A redirect would carry the key, and the prompt, to a server that nobody chose.
        .redirect(redirect::Policy::none())
        .retry(reqwest::retry::never())
        .connect_timeout(endpoint.connect_timeout)
        .timeout(endpoint.request_timeout);
    // A proxy's loopback is not ours.
    let builder = if endpoint.is_loopback() { builder.no_proxy() } else { builder };
    builder.build().map_err(|error| EndpointError(format!("cannot set up HTTP: {error}")))
}

#[allow(deprecated, reason = "ring has no post-quantum key exchange, but it builds in seconds")]
fn cryptography() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// Gives the process a default for rustls, unless it has one. Without it, the features that this
/// crate turns on in reqwest and rustls make other clients in the same build panic.
pub fn install_default_cryptography() {
    let _ = cryptography().install_default();
}

/// Names its own cryptography, so that it needs no process-wide default.
fn tls(endpoint: &Endpoint) -> Result<ClientConfig, rustls::Error> {
    let builder = ClientConfig::builder_with_provider(Arc::new(cryptography()))
        .with_safe_default_protocol_versions()?;
    let trusting_nobody = || builder.clone().with_root_certificates(RootCertStore::empty());
    let trusting_the_system = || builder.clone().with_platform_verifier();
    let builder = match endpoint.base_url.scheme() {
        "https" => trusting_the_system()?,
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
    Ok(headers)
}

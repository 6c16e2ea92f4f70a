//! Where a trial's model calls go.

use std::time::{Duration, Instant, SystemTime};

use evalkit_providers::{BoxFuture, Provider, ProviderError, Request, Response};

use crate::score::Fault;
use crate::support::public_error;
use crate::support::time::epoch_ms;
use crate::trace::Purpose;

/// Answers the model calls of one trial, live or from a recording.
pub(crate) trait Backend: Send + Sync {
    fn complete<'a>(
        &'a self,
        purpose: Purpose,
        request: &'a Request,
    ) -> BoxFuture<'a, Result<Answer, ModelError>>;

    /// Whether a model is named, or recorded, for this purpose.
    fn has_model(&self, purpose: Purpose) -> bool;

    /// What `live` would get from the MCP server of this name, or what it once got.
    #[cfg(feature = "mcp")]
    fn ask_server<'a>(
        &'a self,
        _server: &'a str,
        _request: &'a Request,
        live: BoxFuture<'a, Result<Response, ModelError>>,
    ) -> BoxFuture<'a, Result<Response, ModelError>> {
        live
    }

    /// The trial's time, in milliseconds since 1970.
    fn now_ms(&self) -> i64 {
        epoch_ms(SystemTime::now())
    }

    /// Keeps the latest answer to this request out of the recording.
    fn forget(&self, _: Purpose, _: &Request) {}
}

/// A response, and who gave it.
pub(crate) struct Answer {
    pub(crate) response: Response,
    /// `PROVIDER:NAME`; a fallback's, if one answered.
    pub(crate) model: String,
    /// `None` in a replay of a recording that holds no times.
    pub(crate) latency: Option<Duration>,
}

/// A model gave no answer: the provider failed, nothing was recorded, or the budget was spent. A
/// loop also ends with it when a tool's server fails, and the judge when it has no usable answer.
///
/// The trial is a fault from then on, even if the evaluation handles this error.
#[derive(Clone, Debug)]
pub struct ModelError {
    pub(crate) fault: Fault,
    /// The provider's HTTP status.
    status: Option<u16>,
    message: String,
}
public_error!(ModelError, message);

impl ModelError {
    pub(crate) fn new(fault: Fault, message: impl Into<String>) -> Self {
        Self { fault, status: None, message: message.into() }
    }

    pub(crate) fn from_provider(purpose: Purpose, model: &str, error: &ProviderError) -> Self {
        let fault = if purpose == Purpose::Judge { Fault::Judge } else { Fault::Provider };
        Self { status: error.status(), ..Self::new(fault, format!("{model}: {error}")) }
    }

    /// The HTTP status that tells an agent of it.
    pub(crate) fn status(&self) -> u16 {
        let own = if self.fault == Fault::Provider { 502 } else { 400 };
        self.status.filter(|status| *status >= 400).unwrap_or(own)
    }
}

/// One provider for every purpose, with nothing around it.
pub(super) struct Direct {
    pub(super) provider: Box<dyn Provider>,
    pub(super) model: String,
}

impl Backend for Direct {
    fn complete<'a>(
        &'a self,
        purpose: Purpose,
        request: &'a Request,
    ) -> BoxFuture<'a, Result<Answer, ModelError>> {
        Box::pin(async move {
            let began = Instant::now();
            let response = self.provider.complete(&self.model, request).await;
            let response = response
                .map_err(|error| ModelError::from_provider(purpose, &self.model, &error))?;
            Ok(Answer { response, model: self.model.clone(), latency: Some(began.elapsed()) })
        })
    }

    fn has_model(&self, _: Purpose) -> bool {
        true
    }
}

//! Where a trial's model calls go.

use std::time::{Duration, Instant};

use evalkit_providers::{BoxFuture, Provider, ProviderError, Request, Response};

use crate::score::Fault;
use crate::support::public_error;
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
    message: String,
}
public_error!(ModelError, message);

impl ModelError {
    pub(crate) fn new(fault: Fault, message: impl Into<String>) -> Self {
        Self { fault, message: message.into() }
    }

    pub(crate) fn from_provider(purpose: Purpose, model: &str, error: &ProviderError) -> Self {
        let fault = if purpose == Purpose::Judge { Fault::Judge } else { Fault::Provider };
        Self::new(fault, format!("{model}: {error}"))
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

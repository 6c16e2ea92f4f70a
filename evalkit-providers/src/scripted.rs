//! A provider whose answers are written by the test, not by a model.

use std::collections::VecDeque;
use std::sync::{Mutex, PoisonError};

use crate::{BoxFuture, ErrorKind, Provider, ProviderError, Request, Response};

type Answer = dyn Fn(&Request) -> Result<Response, ProviderError> + Send + Sync;

/// A provider that follows a script, for testing a pipeline without a model.
pub struct Scripted(Box<Answer>);

impl Scripted {
    /// Gives these responses in order, and fails once they are used up.
    pub fn new(responses: impl IntoIterator<Item = Response>) -> Self {
        let queue = Mutex::new(responses.into_iter().collect::<VecDeque<_>>());
        Self::from_fn(move |_| {
            let next = queue.lock().unwrap_or_else(PoisonError::into_inner).pop_front();
            next.ok_or_else(|| {
                ProviderError::new(ErrorKind::Rejected, "the script has no response left")
            })
        })
    }

    /// Works out each answer from its request, so the order of concurrent trials does not matter.
    pub fn from_fn(
        answer: impl Fn(&Request) -> Result<Response, ProviderError> + Send + Sync + 'static,
    ) -> Self {
        Self(Box::new(answer))
    }
}

impl Provider for Scripted {
    fn complete<'a>(
        &'a self,
        _model: &'a str,
        request: &'a Request,
    ) -> BoxFuture<'a, Result<Response, ProviderError>> {
        Box::pin(async move { (self.0)(request) })
    }
}

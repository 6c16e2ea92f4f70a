//! The one thing that every source of model answers does.

use std::pin::Pin;
use std::sync::Arc;

use crate::{ProviderError, Request, Response};

/// A boxed future that may move between threads.
pub type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// A source of model answers. Retries, limits and recording are wrapped around it, so an
/// implementation makes one attempt and reports what happened.
///
/// ```
/// # use evalkit_providers::*;
/// struct Echo;
///
/// impl Provider for Echo {
///     fn complete<'a>(
///         &'a self,
///         _model: &'a str,
///         request: &'a Request,
///     ) -> BoxFuture<'a, Result<Response, ProviderError>> {
///         Box::pin(async move {
///             match request.messages.last() {
///                 Some(Message::User { text }) => Ok(Response::text(text)),
///                 _ => Err(ProviderError::new(ErrorKind::Rejected, "nothing to echo")),
///             }
///         })
///     }
/// }
/// ```
pub trait Provider: Send + Sync + 'static {
    /// Asks `model`, the part after the colon of `--model PROVIDER:NAME`, for one answer.
    fn complete<'a>(
        &'a self,
        model: &'a str,
        request: &'a Request,
    ) -> BoxFuture<'a, Result<Response, ProviderError>>;
}

impl<P: Provider + ?Sized> Provider for Arc<P> {
    fn complete<'a>(
        &'a self,
        model: &'a str,
        request: &'a Request,
    ) -> BoxFuture<'a, Result<Response, ProviderError>> {
        P::complete(self, model, request)
    }
}

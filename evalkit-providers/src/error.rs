//! Why a provider gave no answer.

use std::fmt;
use std::time::Duration;

/// A provider gave no answer. Its message never holds a key.
#[derive(Clone, Debug)]
pub struct ProviderError {
    kind: ErrorKind,
    message: String,
    status: Option<u16>,
    code: Option<String>,
    retry_after: Option<Duration>,
}

/// An [`Endpoint`](crate::Endpoint) cannot be used as it is set up. Its message never holds a key.
#[derive(Clone, Debug)]
pub struct EndpointError(pub(crate) String);

impl fmt::Display for ProviderError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl fmt::Display for EndpointError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for ProviderError {}
impl std::error::Error for EndpointError {}

/// What kind of failure it was, which decides what happens next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// No connection could be made. Retried.
    Unreachable,
    /// The server asks for fewer requests. Retried, at a lower concurrency.
    RateLimited,
    /// A passing failure, such as a 5xx or a dropped connection. Retried.
    Transient,
    /// The key is wrong or lacks permission. Every later request would fail too.
    Unauthorized,
    /// The server has no such model. Every later request would fail too.
    UnknownModel,
    /// The account is out of money or of its daily quota. Every later request would fail too.
    OutOfCredit,
    /// The server sends its clients elsewhere. Every later request would fail too.
    Redirected,
    /// This one request, or its answer, is unusable. Not retried.
    Rejected,
    /// The server answers in a form that is not read: as a stream, compressed, or in another
    /// protocol. Not retried.
    Incompatible,
}

impl ProviderError {
    /// The [code](Self::code) of a request that does not fit the model's context, whatever its
    /// server called that. An agent behind the proxy may recover from it.
    pub const CONTEXT_OVERFLOW: &str = "context_length_exceeded";

    /// A failure of this kind, with a message for the user.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), status: None, code: None, retry_after: None }
    }

    /// Adds the server's hint of how long to wait.
    #[must_use]
    pub fn with_retry_after(mut self, wait: Duration) -> Self {
        self.retry_after = Some(wait);
        self
    }

    /// Replaces the message.
    #[must_use]
    pub fn with_message(mut self, message: impl Into<String>) -> Self {
        self.message = message.into();
        self
    }

    /// Adds the server's word for the error.
    #[must_use]
    pub fn with_code(mut self, code: impl Into<String>) -> Self {
        self.code = Some(code.into());
        self
    }

    pub(crate) fn with_status(mut self, status: u16) -> Self {
        self.status = Some(status);
        self
    }

    /// The HTTP status, if a server answered with an error.
    pub fn status(&self) -> Option<u16> {
        self.status
    }

    /// The server's word for the error, such as `invalid_value`.
    pub fn code(&self) -> Option<&str> {
        self.code.as_deref()
    }

    /// What kind of failure it was.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// How long the server asked us to wait.
    pub fn retry_after(&self) -> Option<Duration> {
        self.retry_after
    }

    /// Whether the same request may succeed later.
    pub fn is_retryable(&self) -> bool {
        matches!(self.kind, ErrorKind::Unreachable | ErrorKind::RateLimited | ErrorKind::Transient)
    }
}

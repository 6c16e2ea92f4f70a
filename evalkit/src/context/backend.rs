//! Where a trial's model calls go.

use std::time::{Duration, Instant, SystemTime};

use evalkit_providers::{BoxFuture, Message, Provider, ProviderError, Request, Response};

use super::real_call::{AnswerId, Permission, RealCall, ToolExchange};
use crate::score::Fault;
use crate::support::clock::Pause;
use crate::support::time::epoch_ms;
use crate::support::{Problem, public_error};
use crate::trace::Purpose;

/// Answers the model calls of one trial, live or from a recording.
pub(crate) trait Backend: Send + Sync {
    /// Answers `request`. `after` is set when evalkit built the request in the agent's place from
    /// stored tool results, and names the answer whose calls those results are for.
    fn complete<'a>(
        &'a self,
        purpose: Purpose,
        request: &'a Request,
        after: Option<AnswerId>,
    ) -> BoxFuture<'a, Result<Answer, ModelError>>;

    /// Whether a model is named, or recorded, for this purpose.
    fn has_model(&self, purpose: Purpose) -> bool;

    /// Whether a real tool may run this call, and what answers it if not.
    fn permit<'a>(&'a self, _: RealCall<'a>) -> BoxFuture<'a, Result<Permission, ModelError>> {
        Box::pin(async { Ok(Permission::Run) })
    }

    /// Whether a recorded request that has not been replayed has the same speakers in the same order.
    fn has_request_like(&self, _: &[Message]) -> bool {
        false
    }

    /// Whether the answers hold a fault that an audit has put in.
    fn is_audited(&self) -> bool {
        false
    }

    /// Whether an audit has the calls of this tool fail.
    fn breaks(&self, _tool: &str) -> bool {
        false
    }

    /// Writes down what a real tool's call was answered with.
    fn keep_result(&self, _: ToolExchange) {}

    /// Says that the agent had stopped waiting for this answer to this request.
    fn abandon(&self, _: AnswerId, _: &Request) {}

    /// Stops the trial's clocks while it waits its turn.
    fn queue(&self) -> Option<[Pause<'_>; 2]> {
        None
    }

    /// The trial's time, in milliseconds since 1970.
    fn now_ms(&self) -> i64 {
        epoch_ms(SystemTime::now())
    }

    /// Keeps the latest answer to this request out of the recording.
    fn forget(&self, _: Purpose, _: &Request) {}

    /// Ends once the trial that this one borrows tools' results from has ended. A trial must wait for
    /// that before it takes anything that the other may need.
    fn precedent(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {})
    }

    /// Says that a service is about to be sent the user's next words.
    fn begin_turn(&self) {}

    /// Says that the user has the reply, so that what follows is no latency, or takes that back.
    fn set_past_the_reply(&self, _: bool) {}

    /// Whether more requests may come in this turn.
    fn outlook(&self) -> Outlook {
        Outlook::Live
    }

    /// Says that the service whose start this backend answers is now listening.
    fn end_start_up(&self) -> Result<(), Problem> {
        Ok(())
    }
}

/// What is known of the requests that an agent has yet to make.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Outlook {
    /// A model may be called, so nothing is known.
    Live,
    /// It made more in this turn when it was recorded.
    MoreRecorded,
    /// It has made all that were recorded.
    Done,
}

/// A response, and who gave it.
pub(crate) struct Answer {
    pub(crate) id: AnswerId,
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
    /// The HTTP status with which the proxy reports it to an agent.
    pub(crate) status: u16,
    /// The provider's error code.
    pub(crate) code: Option<String>,
    message: String,
}
public_error!(ModelError, message);

/// The status that no client retries.
const BAD_REQUEST: u16 = 400;
const BAD_GATEWAY: u16 = 502;

impl ModelError {
    pub(crate) fn new(fault: Fault, message: impl Into<String>) -> Self {
        Self { fault, status: BAD_REQUEST, code: None, message: message.into() }
    }

    pub(crate) fn from_provider(purpose: Purpose, model: &str, error: &ProviderError) -> Self {
        let fault = if purpose == Purpose::Judge { Fault::Judge } else { Fault::Provider };
        let status = match error.status() {
            _ if error.code() == Some(ProviderError::CONTEXT_OVERFLOW) => BAD_REQUEST,
            Some(status @ 400..500) => status,
            _ if !error.is_retryable() => BAD_REQUEST,
            Some(status @ 500..) => status,
            _ => BAD_GATEWAY,
        };
        let code = error.code().map(str::to_owned);
        Self { status, code, ..Self::new(fault, format!("{model}: {error}")) }
    }

    /// A provider's refusal of a request that does not fit the model's context.
    pub(crate) fn overflow(message: &str) -> Self {
        let code = Some(ProviderError::CONTEXT_OVERFLOW.to_owned());
        Self { code, ..Self::new(Fault::Provider, message) }
    }

    /// Whether it is an overflow of a request that came through the proxy. The agent may shorten
    /// that and ask again, so the proxy decides whether the trial is a fault.
    pub(crate) fn is_recoverable_for(&self, request: &Request) -> bool {
        request.wire.is_some() && self.code.as_deref() == Some(ProviderError::CONTEXT_OVERFLOW)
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
        _: Option<AnswerId>,
    ) -> BoxFuture<'a, Result<Answer, ModelError>> {
        Box::pin(async move {
            let began = Instant::now();
            let response = self.provider.complete(&self.model, request).await;
            let response = response
                .map_err(|error| ModelError::from_provider(purpose, &self.model, &error))?;
            let (model, latency) = (self.model.clone(), Some(began.elapsed()));
            Ok(Answer { id: AnswerId::default(), response, model, latency })
        })
    }

    fn has_model(&self, _: Purpose) -> bool {
        true
    }
}

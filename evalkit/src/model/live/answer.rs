//! A model that is really asked.

use std::borrow::Cow;
use std::sync::Arc;

use evalkit_providers::{ErrorKind, ProviderError, Request, Response};
use serde_json::Value;
use tokio::time::Instant;

use super::advice::with_advice;
use super::availability::Availability;
use super::billing::{likely_usage, may_be_billed};
use super::limiter::Slot;
use super::resolve::Service;
use super::retry::{LONGEST_HINT, RetryPolicy};
use crate::context::Answer;
use crate::model::budget::{Budget, Permit};
use crate::model::config::Config;
use crate::support::Problem;

/// Told `true` when a request starts to queue or to back off, and `false` when that ends.
type Waiting<'a> = &'a (dyn Fn(bool) + Sync);

/// Why a request got no answer.
#[derive(Debug)]
pub(crate) enum Unanswered {
    Provider(ProviderError),
    Budget(Problem),
}

impl From<ProviderError> for Unanswered {
    fn from(error: ProviderError) -> Self {
        Self::Provider(error)
    }
}

/// A model and its fallbacks, in the order in which they are asked.
pub(crate) struct LiveModel {
    routes: Vec<Arc<Route>>,
}

impl LiveModel {
    pub(super) fn new(routes: Vec<Arc<Route>>) -> Self {
        Self { routes }
    }

    /// Gets one answer, with its cost where that is known. Each attempt is put to the `budget`. The
    /// future may be dropped at any point.
    pub(crate) async fn complete(
        &self,
        request: &Arc<Request>,
        waiting: Waiting<'_>,
        budget: Option<&Budget>,
    ) -> Result<Answer, Unanswered> {
        let mut error = match self.routes[0].complete(request, waiting, budget).await {
            // If the server rejected the request's content, the user must fix it, so no fallback is
            // tried.
            Err(Unanswered::Provider(error)) if error.kind() != ErrorKind::Rejected => error,
            outcome => return outcome,
        };
        for fallback in &self.routes[1..] {
            match fallback.complete(request, waiting, budget).await {
                Err(Unanswered::Provider(next)) => error = fallback.also_failed(error, &next),
                outcome => return outcome,
            }
        }
        Err(error.into())
    }

    /// The reasons why the model and all its fallbacks were halted, or `None` while any is still in
    /// service.
    pub(crate) fn halted(&self) -> Option<String> {
        let mut error = self.routes[0].availability.halt()?.clone();
        for fallback in &self.routes[1..] {
            error = fallback.also_failed(error, fallback.availability.halt()?);
        }
        Some(error.to_string())
    }

    /// Whether an answer's cost can be known, whoever gives it.
    pub(crate) fn is_priced(&self) -> bool {
        self.routes
            .iter()
            .all(|route| route.config.has_price(&route.name) || route.service.reports_cost)
    }

    /// What can change the model's answers, beyond its name. It holds no secret.
    pub(crate) fn identity(&self) -> Value {
        self.routes[0].service.identity.clone()
    }
}

/// One model at one provider.
pub(super) struct Route {
    /// `PROVIDER:NAME`.
    pub(super) name: String,
    pub(super) service: Arc<Service>,
    /// For the prices.
    pub(super) config: Arc<Config>,
    pub(super) retry: RetryPolicy,
    pub(super) availability: Availability,
}

impl Route {
    async fn complete(
        &self,
        request: &Arc<Request>,
        waiting: Waiting<'_>,
        budget: Option<&Budget>,
    ) -> Result<Answer, Unanswered> {
        let name = sent_to(&self.name, request);
        let model = name.split_once(':').map_or("", |(_, model)| model);
        self.check_can_answer(model, request)?;
        let (mut retry, mut attempts) = (self.retry, 0_u64);
        let mut answers_seen = self.availability.answers();
        loop {
            let mut permit = self.permit(budget, (&name, request), waiting).await?;
            let slot = self.admit(waiting).await?;
            permit.iter_mut().try_for_each(Permit::send).map_err(Unanswered::Budget)?;
            let began = Instant::now();
            attempts += 1;
            let error = match self.send(model, request).await {
                Ok(mut response) => {
                    let latency = Some(began.elapsed());
                    slot.answered();
                    self.availability.note_answer();
                    let usage = &mut response.usage;
                    usage.cost = usage.cost.or_else(|| self.config.price(&name)?.cost(usage));
                    permit.into_iter().for_each(|permit| permit.pay(usage.cost));
                    return Ok(Answer {
                        id: Default::default(),
                        response,
                        model: self.name.clone(),
                        latency,
                    });
                }
                Err(error) => error,
            };
            let answers_before = std::mem::replace(&mut answers_seen, self.availability.answers());
            let wait = retry.next_wait(&error, answers_seen > answers_before);
            // The slot is held until now, so that no queued request slips out ahead of a halt.
            self.availability.note_failure(&error, began, wait.is_none());
            if error.kind() == ErrorKind::RateLimited {
                slot.throttled()
            } else {
                drop(slot)
            }
            permit.filter(|_| !may_be_billed(&error)).into_iter().for_each(Permit::refund);
            self.check_in_service()?;
            let wait = wait.ok_or_else(|| with_advice(given_up(error, attempts), request))?;
            while_waiting(waiting, self.availability.sleep(wait)).await;
        }
    }

    /// Makes one attempt. Dropping the future cancels it.
    ///
    /// A provider that was given to `main!` is the user's code and may block, so it stays on the
    /// trial's own thread.
    async fn send(&self, model: &str, request: &Arc<Request>) -> Result<Response, ProviderError> {
        let Some(http_thread) = &self.service.http_thread else {
            return self.service.provider.complete(model, request).await;
        };
        let provider = Arc::clone(&self.service.provider);
        let (model, request) = (model.to_owned(), Arc::clone(request));
        http_thread.run(async move { provider.complete(&model, &request).await }).await
    }

    fn check_can_answer(&self, model: &str, request: &Request) -> Result<(), ProviderError> {
        let is_custom = self.service.http_thread.is_none();
        let problem = match &request.wire {
            None if model == "*" => Problem::new("this request names no model of its own")
                .hint("`PROVIDER:*` keeps the model that an agent's own request names; here, use `PROVIDER:NAME`"),
            Some(wire) if !wire.is_chat() && is_custom => {
                let path = wire.path();
                Problem::new(format!(
                    "`/{path}`: a provider that was given to `main!` answers nothing but chats"
                ))
            }
            Some(wire) if is_custom && !wire.untranslatable().is_empty() => {
                let lost = wire.untranslatable().join(", ");
                Problem::new(format!("a provider that was given to `main!` cannot be sent {lost}"))
            }
            _ => return Ok(()),
        };
        Err(ProviderError::new(ErrorKind::Rejected, problem.to_string()))
    }

    /// Waits until the provider's limits allow one more request.
    async fn admit(&self, waiting: Waiting<'_>) -> Result<Slot<'_>, ProviderError> {
        self.check_in_service()?;
        let limiter = &self.service.limiter;
        let slot = match limiter.free_slot() {
            Some(slot) => slot,
            None => while_waiting(waiting, limiter.slot()).await,
        };
        self.check_in_service()?;
        let delay = limiter.book_start();
        if !delay.is_zero() {
            while_waiting(waiting, self.availability.sleep(delay)).await;
            self.check_in_service()?;
        }
        Ok(slot)
    }

    /// Waits until the budget allows one more attempt at `request`, which goes to the model `name`.
    async fn permit<'a>(
        &self,
        budget: Option<&'a Budget>,
        (name, request): (&str, &Request),
        waiting: Waiting<'_>,
    ) -> Result<Option<Permit<'a>>, Unanswered> {
        let Some(budget) = budget else { return Ok(None) };
        // Check for a halt first, so that a spent budget does not hide the error that halted the
        // model.
        self.check_in_service()?;
        let estimate = self.config.price(name).and_then(|price| price.cost(&likely_usage(request)));
        while_waiting(waiting, budget.permit(estimate)).await.map(Some).map_err(Unanswered::Budget)
    }

    fn check_in_service(&self) -> Result<(), ProviderError> {
        self.availability.halt().map_or(Ok(()), |error| Err(error.clone()))
    }

    fn also_failed(&self, first: ProviderError, own: &ProviderError) -> ProviderError {
        let message = format!("{first}\n  fallback {}: {own}", self.name);
        first.with_message(message)
    }
}

/// The `PROVIDER:NAME` that `request` goes to when `selected` is the model under test. A request
/// keeps its own model under `PROVIDER:*`, and when it holds no conversation, as for embeddings.
pub(crate) fn sent_to<'a>(selected: &'a str, request: &Request) -> Cow<'a, str> {
    match (selected.split_once(':'), &request.wire) {
        (Some((provider, model)), Some(wire))
            if model == "*" || !(wire.is_chat() || wire.is_compaction()) =>
        {
            format!("{provider}:{}", wire.model()).into()
        }
        _ => selected.into(),
    }
}

fn given_up(error: ProviderError, attempts: u64) -> ProviderError {
    let message = match error.retry_after() {
        Some(hint) if hint > LONGEST_HINT && error.is_retryable() => {
            format!("{error} (the server asks for a wait of {} s)", hint.as_secs())
        }
        _ if attempts > 1 => format!("{error} (after {attempts} attempts)"),
        _ => return error,
    };
    error.with_message(message)
}

async fn while_waiting<T>(waiting: Waiting<'_>, future: impl Future<Output = T>) -> T {
    struct EndOfWait<'a>(Waiting<'a>);
    impl Drop for EndOfWait<'_> {
        fn drop(&mut self) {
            (self.0)(false);
        }
    }
    waiting(true);
    let _end = EndOfWait(waiting);
    future.await
}

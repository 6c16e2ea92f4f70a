//! Puts a request to a provider, within the run's budget.

use std::sync::Arc;

use evalkit_providers::Request;

use super::clocks::Clocks;
use super::live::{LiveModel, Unanswered};
use super::revocable::Revocable;
use super::source::{AnswerSource, RunWide};
use crate::context::{Answer, ModelError};
use crate::score::Fault;
use crate::trace::Purpose;

/// The requests that one trial has put to providers, and that are not answered yet.
pub(super) type InFlight = Revocable<Result<Answer, Unanswered>>;

/// A live model, as one trial uses it.
pub(super) struct Asking<'a> {
    pub(super) run: &'a Arc<RunWide>,
    pub(super) source: &'a AnswerSource,
    pub(super) clocks: &'a Arc<Clocks>,
    pub(super) in_flight: &'a InFlight,
    pub(super) name: &'a str,
    pub(super) model: &'a Arc<LiveModel>,
}

impl Asking<'_> {
    pub(super) async fn ask(
        &self,
        purpose: Purpose,
        request: &Request,
    ) -> Result<Answer, ModelError> {
        let (run, clocks) = (Arc::clone(self.run), Arc::clone(self.clocks));
        let (model, request) = (Arc::clone(self.model), Arc::new(request.clone()));
        let outcome = self.in_flight.run(async move {
            let waiting = |is_waiting| clocks.hold(is_waiting);
            model.complete(&request, &waiting, run.budget.as_ref()).await
        });
        let ended =
            || ModelError::new(Fault::Setup, "the trial ended before the model had answered");
        outcome.await.ok_or_else(ended)?.map_err(|why| match why {
            Unanswered::Budget(problem) => ModelError::new(Fault::Budget, problem.to_string()),
            Unanswered::Provider(error) => {
                let error = ModelError::from_provider(purpose, self.name, &error);
                if self.model.halted().is_some() {
                    self.source.halt.get_or_init(|| error.clone());
                }
                error
            }
        })
    }
}

//! Puts a request to a provider, within the run's budget.

use evalkit_providers::Request;

use super::clocks::Clocks;
use super::live::LiveModel;
use super::source::{AnswerSource, RunWide};
use crate::context::{Answer, ModelError};
use crate::score::Fault;
use crate::trace::Purpose;

/// A live model, as one trial uses it.
pub(super) struct Asking<'a> {
    pub(super) run: &'a RunWide,
    pub(super) source: &'a AnswerSource,
    pub(super) clocks: &'a Clocks,
    pub(super) name: &'a str,
    pub(super) model: &'a LiveModel,
}

impl Asking<'_> {
    pub(super) async fn ask(
        &self,
        purpose: Purpose,
        request: &Request,
    ) -> Result<Answer, ModelError> {
        let permit = match &self.run.budget {
            Some(budget) => {
                let _queued = self.clocks.queue();
                let permit = budget.permit().await;
                Some(permit.map_err(|why| ModelError::new(Fault::Budget, why.to_string()))?)
            }
            None => None,
        };
        let waiting = |is_waiting| self.clocks.hold(is_waiting);
        let answer = self.model.complete(request, &waiting).await.map_err(|error| {
            let error = ModelError::from_provider(purpose, self.name, &error);
            if self.model.halted().is_some() {
                self.source.halt.get_or_init(|| error.clone());
            }
            error
        })?;
        if let Some(permit) = permit {
            permit.pay(answer.response.usage.cost);
        }
        Ok(answer)
    }
}

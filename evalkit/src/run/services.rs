//! What a run does for a service, which starts before its trials and may act after them.

use std::sync::Arc;
use std::time::Duration;

use super::Shared;
use super::lanes::{Lane, Limit};
use super::plan::PlannedTest;
use crate::model::{FirstStart, Occasion, TrialBackend};
use crate::score::Fault;
use crate::support::clock::Clock;

impl Shared {
    /// Says where the model calls of a service's start are answered and recorded: with the first
    /// variant of each test and model. No variant changes them, so the others need no start of their
    /// own.
    pub(super) fn prepare_for_services(&self) {
        let is_resumed = self.resumed.is_some();
        for column in self.tests.iter().flat_map(|test| &test.columns) {
            let (run, source) = (Arc::clone(&self.models), Arc::clone(&column.source));
            let first_start = FirstStart::default();
            column.defaults.test_wide.start_up.get_or_init(|| {
                Box::new(move || {
                    let occasion = if is_resumed { Occasion::Resumed } else { Occasion::Asked };
                    let (run, source) = (Arc::clone(&run), Arc::clone(&source));
                    Arc::new(TrialBackend::for_a_start(run, source, occasion, first_start.clone()))
                })
            });
        }
    }

    /// Fails `test` for what a service did after one of its trials had ended.
    pub(super) async fn close_services(&self, test: &PlannedTest, lane: &Lane) {
        let name = &test.record.name;
        for column in &test.columns {
            for closing in column.defaults.test_wide.take_closing() {
                // The wait has a length of its own.
                let limit = Limit::new(&Arc::new(Clock::new()), Duration::MAX, true);
                let problems = lane.run(limit, || closing).await.unwrap_or_else(|_| {
                    vec!["the run was stopped while it waited for late model requests".into()]
                });
                for problem in problems {
                    self.problem(name, Some(&column.id.model), Fault::Setup, problem);
                }
            }
        }
    }
}

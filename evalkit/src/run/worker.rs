//! What each lane does: it takes the next trial, runs it and stores it, and ends a test after its
//! last trial.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use super::explain::Failing;
use super::feed::{Feed, Job, Task};
use super::lanes::Lane;
use super::plan::PlannedTest;
use super::tool_names::WrongName;
use super::{Shared, trial};
use crate::model::recording::Reach;
use crate::model::{Occasion, TrialBackend, TrialEnd};
use crate::registry::State;
use crate::results::record::{EndRecord, Explanation, ProblemRecord, TestRecord, TrialRecord};
use crate::results::store::{Record, StoredRun};
use crate::score::Fault;
use crate::support::front_end::FrontEnd;
use crate::support::{Problem, lock, unwind};
use crate::trace::{SafeTools, Trace};

pub(super) async fn work(run: Arc<Shared>, feed: Arc<Mutex<Feed>>, lane: Arc<Lane>) {
    // A lane that died unnoticed would leave its test waiting for ever.
    if let Err(panic) = unwind::catch_async(run.take_tasks(&feed, &lane)).await {
        run.fail(Problem::new(format!("evalkit {panic}")));
        for test in &run.tests {
            test.awaited.store(0, Ordering::Release);
        }
    }
}

impl Shared {
    async fn take_tasks(&self, feed: &Mutex<Feed>, lane: &Lane) {
        loop {
            let task = lock(feed).next();
            match task {
                None => break,
                Some(Task::End(test)) => self.release(&test, lane).await,
                Some(Task::Trial(job)) => match (self.run(&job, lane).await, &self.to_explain) {
                    (None, _) => self.release(&job.test, lane).await,
                    (Some(record), None) => self.store_trial(&job, &record, lane).await,
                    (Some(record), Some(choice)) => {
                        if let Some((job, record)) = choice.offer(job, record) {
                            self.store_trial(&job, &record, lane).await;
                        }
                    }
                },
            }
        }
        if let Some(audit) = &self.audit {
            self.run_audit(audit, lane).await;
        }
        let Some(choice) = &self.to_explain else { return };
        choice.wait_for_all_trials();
        while let Some((job, mut record)) = choice.next() {
            record.explanation = self.explain(&job, &record, lane).await.map(Box::new);
            self.store_trial(&job, &record, lane).await;
        }
    }

    async fn explain(&self, job: &Job, record: &TrialRecord, lane: &Lane) -> Option<Explanation> {
        let states = self.open_scopes(&job.test, lane).await.ok()?;
        let (models, is_stopped) = (&self.models, &|| self.is_stopped());
        Some(Failing { job, record, lane, models, states, is_stopped }.explain().await)
    }

    async fn store_trial(&self, job: &Job, record: &TrialRecord, lane: &Lane) {
        self.store(Record::Trial(record));
        self.done.fetch_add(1, Ordering::Relaxed);
        self.release(&job.test, lane).await;
    }

    /// Decrements the test's `holds`, and ends the test if that was the last.
    pub(super) async fn release(&self, test: &PlannedTest, lane: &Lane) {
        if test.holds.fetch_sub(1, Ordering::AcqRel) == 1 {
            self.end(test, lane).await;
        }
    }

    /// Runs a trial, and gives its record unless that must not be stored.
    async fn run(&self, job: &Job, lane: &Lane) -> Option<TrialRecord> {
        let (test, column) = (&job.test, job.column());
        let states = self.open_scopes(test, lane).await;
        let (models, source) = (Arc::clone(&self.models), Arc::clone(&column.source));
        let finished = |before: &StoredRun| {
            before.finished(&test.record.name, job.row(), &column.id, job.repeat)
        };
        let had_finished = self.resumed.as_ref().map(finished);
        let occasion = match had_finished {
            _ if job.results.is_none() => Occasion::After(job.precedent.clone()),
            Some(true) => Occasion::Finished,
            Some(false) => Occasion::Resumed,
            None => Occasion::Asked,
        };
        let backend = TrialBackend::new(models, source, (job.row(), job.repeat), occasion);
        let backend = Arc::new(if self.audit.is_some() { backend.taped() } else { backend });
        backend.set_row(&job.row_words());
        let trial::Ended { record, offer, mistake, unseen_tools, leeway } =
            trial::run(job, lane, &backend, states).await;

        if let Some(results) = &job.results {
            results.send_replace(Some(backend.tool_results()));
        }
        // A mistake in the test's own code must fail the test whatever its gates allow. It is stored
        // before its trial, so that a crash cannot lose it.
        if let Some(reason) = mistake {
            let store = || self.problem(&test.record.name, None, Fault::Error, reason);
            test.first_mistake.call_once(store);
        }
        // Ctrl-C reaches the case's child processes too, so a fault after it may not be the case's.
        let interrupted = self.is_stopped() && record.fault.is_some();
        let end = match record.fault {
            None => TrialEnd::Scored,
            Some(fault) if interrupted || fault.is_outside() => TrialEnd::Unfinished,
            Some(_) => TrialEnd::OwnFault,
        };
        column.has_gaps.fetch_or(end == TrialEnd::Unfinished, Ordering::Relaxed);
        // A resume plays a stored trial again, so its calls must be safe first.
        backend.finish(end).map_err(|problem| self.fail(problem)).ok()?;
        if let Some((id, offer)) = record.offer.as_ref().zip(offer.as_ref()) {
            self.store(Record::Offer { id, offer });
        }
        let record = (!interrupted).then_some(record)?;
        // A trial that had finished could not be replayed. Its earlier record is kept, or the next
        // resume would treat it as unfinished and pay to run it again.
        if had_finished == Some(true) && record.fault == Some(Fault::Setup) && test.pace.is_none() {
            let reason = record.reason.unwrap_or_default();
            test.first_change
                .call_once(|| self.problem(&test.record.name, None, Fault::Setup, reason));
            self.done.fetch_add(1, Ordering::Relaxed);
            return None;
        }
        if let Some((audit, tape)) = self.audit.as_ref().zip(backend.take_tape()) {
            audit.keep(job, &record, tape, leeway);
        }
        let mut names = lock(&test.tool_names);
        let in_doubt = names.learn(&record.trace, unseen_tools);
        match (&test.pace, &self.to_explain) {
            (Some(pace), _) => pace.take(record, column.source.agent.live.is_none(), self),
            (None, Some(_)) => Some(record),
            (None, None) => names.hold(record, in_doubt),
        }
    }

    /// Fails the test if it names a tool that nothing shows to exist, and stores the trials that were
    /// held back until that was known.
    fn decide_tool_names(&self, test: &PlannedTest) {
        let mut names = std::mem::take(&mut *lock(&test.tool_names));
        let safe_tools = test.columns.first().and_then(|column| column.source.safe_tools.as_ref());
        if let Some(SafeTools::Only(listed)) = safe_tools {
            // One list may serve many tests, so only a slip of a known name is wrong.
            let unseen = |name: &String| {
                Trace::default().unseen_inner_tool("in `safe_tools`, the tool", name)
            };
            names.learn(&Trace::default(), listed.iter().filter_map(unseen).collect());
        }
        if names.has_doubts() {
            names.see(self.tools_beyond_the_trials(test).iter().map(String::as_str));
        }
        let wrong = names.wrong_names();
        // A trial that never ran might have shown the tool, so a resume must run these again.
        if !wrong.is_empty() && self.is_stopped() {
            let what =
                "the run was stopped before its trials had shown all the tools that it names";
            return self.problem(&test.record.name, None, Fault::Setup, what);
        }
        // Another shard may have the tool, so only the merged run can tell.
        let is_sure = |wrong: &&WrongName| wrong.is_a_slip || !self.is_a_shard;
        if let Some(wrong) = wrong.iter().find(is_sure) {
            let store = || self.problem(&test.record.name, None, Fault::Error, &wrong.problem);
            test.first_mistake.call_once(store);
        }
        for WrongName { name, problem, .. } in wrong.iter().filter(|wrong| !is_sure(wrong)) {
            self.store(Record::Problem(&ProblemRecord {
                test: test.record.name.clone(),
                model: None,
                fault: Fault::Error,
                reason: problem.to_string(),
                unless_offered: Some(name.clone()),
            }));
        }
        let held = names.release(wrong.iter().filter(is_sure));
        for trial in &held {
            self.store(Record::Trial(trial));
            self.done.fetch_add(1, Ordering::Relaxed);
        }
    }

    /// The tools that the test declares, and those of the cases that this run left out.
    fn tools_beyond_the_trials(&self, test: &PlannedTest) -> Vec<String> {
        let mut tools = Vec::new();
        for column in &test.columns {
            tools.extend(column.defaults.tools.iter().map(|tool| tool.spec.clone()));
            // A recording may be out of date, so its tools count only if this run may have skipped
            // some cases.
            if test.record.selected != test.record.cases || test.pace.is_some() {
                tools
                    .extend(column.source.recording.iter().flat_map(|recording| recording.tools()));
            }
        }
        tools.iter().map(|tool| tool.name().to_owned()).collect()
    }

    /// The states of the suites around `test`, made if it is the first to ask.
    pub(super) async fn open_scopes(
        &self,
        test: &PlannedTest,
        lane: &Lane,
    ) -> Result<Vec<State>, Problem> {
        let mut states = Vec::new();
        for scope in &test.scopes {
            states = self.scopes[*scope].open(lane, states, test.timeout).await?;
        }
        Ok(states)
    }

    /// What follows a test's last trial.
    async fn end(&self, test: &PlannedTest, lane: &Lane) {
        if self.resumed.is_some() && self.is_stopped() {
            let what = "the resume was stopped before it had played every trial again";
            self.problem(&test.record.name, None, Fault::Setup, what);
        }
        self.close_services(test, lane).await;
        self.decide_tool_names(test);
        self.close_recordings(test);
        for scope in test.scopes.iter().rev().map(|scope| &self.scopes[*scope]) {
            if scope.end_test() {
                let failures = scope.close(lane, test.timeout).await;
                for served in scope.tests.iter().map(|served| &self.tests[*served]) {
                    for failure in &failures {
                        self.problem(&served.record.name, None, Fault::Setup, failure);
                    }
                    self.stop_awaiting(served);
                }
            }
        }
        self.stop_awaiting(test);
    }

    fn close_recordings(&self, test: &PlannedTest) {
        let TestRecord { name, cases, selected, .. } = &test.record;
        for column in &test.columns {
            let source = &column.source;
            let model = Some(source.agent.name.as_str());
            if let Some(halt) = source.halt.get() {
                self.problem(name, model, halt.fault, halt);
            }
            let is_complete = !self.is_stopped() && !column.has_gaps.load(Ordering::Relaxed);
            let (is_settled, has_passed) = test.pace.as_ref().map_or((false, false), |pace| {
                let settling = pace.settling();
                let stops_early = settling.is_past_the_stop(&column.id, cases.checked_sub(1));
                (stops_early, stops_early && settling.has_passed(&column.id))
            });
            let is_first_try = self.resumed.is_none();
            let saw_everything = is_complete && selected == cases && is_first_try && !is_settled;
            let is_conclusive = saw_everything || has_passed && is_first_try;
            if is_conclusive && column.awaits_a_request.load(Ordering::Relaxed) {
                let what = format!(
                    "the variant `{}` changed no request",
                    column.id.variant.as_deref().unwrap_or_default()
                );
                let hint = match FrontEnd::current() {
                    FrontEnd::Command => {
                        "`--set` changes only the chat requests that go through evalkit, so check that the agent sends some"
                    }
                    FrontEnd::Rust => {
                        "a variant reaches only what goes through `cx.prompt` or the proxy, and can describe only a tool that is on offer"
                    }
                };
                self.problem(name, model, Fault::Setup, Problem::new(what).hint(hint));
            }
            let reach = if is_settled {
                Reach::Settled(test.questions.clone())
            } else if saw_everything {
                Reach::Everything
            } else if is_complete {
                Reach::Selected
            } else {
                Reach::Gaps
            };
            let finished = source.recording.as_ref().map(|recording| recording.finish(&reach));
            if let Some(Err(problem)) = finished {
                self.problem(name, model, Fault::Setup, problem);
            }
            source.received.iter().for_each(|received| received.set_aside());
        }
    }

    fn stop_awaiting(&self, test: &PlannedTest) {
        let _no_waiter_misses_it = lock(&self.ended.0);
        if test.record.awaits_end && test.awaited.load(Ordering::Acquire) == 1 {
            self.store(Record::End(&EndRecord { test: test.record.name.clone() }));
        }
        let _ =
            test.awaited.fetch_update(Ordering::AcqRel, Ordering::Acquire, |n| n.checked_sub(1));
        self.ended.1.notify_all();
    }
}

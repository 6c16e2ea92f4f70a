//! Puts one fault into every case of a test that it applies to, and judges the test on the result.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use evalkit_providers::ToolCall;
use serde_json::json;

use super::original::{Original, without_trace};
use super::subject::Subject;
use super::wrong_agent::{Edit, WrongAgent};
use super::wrong_values::NoValue;
use crate::model::{AnswerSource, Occasion, TrialBackend};
use crate::results::audit::{
    AgentFault, AuditFinding, FaultKind, FaultResult, FaultyTrial, RightCall,
};
use crate::results::record::{Bound, Gate, TrialRecord};
use crate::results::summary::{ModelSummary, TrialWithoutTrace};
use crate::run::lanes::Lane;
use crate::run::{Shared, trial};
use crate::score::Fault;
use crate::support::text::excerpt;
use crate::support::{distinct, lock};

/// One fault, and the places among the originals of the trials that it applies to.
pub(super) struct Attempt {
    subject: Arc<Subject>,
    fault: AgentFault,
    places: Vec<usize>,
}

/// What one trial made of a fault.
enum Played {
    Scored(Box<TrialRecord>),
    /// The expectations allow it, or no value would be wrong.
    NoFault,
    Inconclusive(String),
}

/// The trials of one fault so far, by their places among the originals.
#[derive(Default)]
struct Tried {
    passed: Vec<usize>,
    failed: Vec<usize>,
    inconclusive: Vec<usize>,
    why_inconclusive: Option<String>,
    /// The trials that would count differently in a gate.
    changed: HashMap<usize, TrialWithoutTrace>,
    first_pass: Option<Box<FaultyTrial>>,
    first_failure: Option<Box<FaultyTrial>>,
}

impl Attempt {
    /// The faults to try on `subject`. Those that are `unchecked` are noted as such instead.
    pub(super) fn all(
        subject: &Arc<Subject>,
        is_unchecked: impl Fn(&AgentFault) -> bool,
    ) -> Vec<Self> {
        if subject.already_fails() {
            return Vec::new();
        }
        let mut places = BTreeMap::<_, Vec<_>>::new();
        for (at, original) in subject.originals.iter().enumerate() {
            for fault in original.faults() {
                places.entry(fault).or_default().push(at);
            }
        }
        // An argument that no call gives a value has none to make wrong. It is listed all the same,
        // so that the report can name it as not audited.
        let given = distinct(places.keys().filter_map(AgentFault::outer_argument));
        for (at, original) in subject.originals.iter().enumerate() {
            for fault in
                original.declared_arguments().filter(|fault| given.binary_search(fault).is_err())
            {
                places.entry(fault).or_default().push(at);
            }
        }
        let attempt = |(fault, places)| Self { subject: Arc::clone(subject), fault, places };
        let (unchecked, attempts): (Vec<_>, _) =
            places.into_iter().map(attempt).partition(|attempt| is_unchecked(&attempt.fault));
        let noted = unchecked
            .iter()
            .map(|attempt| attempt.result(AuditFinding::Unchecked, Tried::default()));
        lock(&subject.results).extend(noted);
        attempts
    }

    pub(super) fn size(&self) -> u64 {
        self.places.len() as u64
    }

    /// Plays the trials with the fault, and adds the finding to the subject. `all` holds the test's
    /// other models too, since a suggested gate must not fail them.
    pub(super) async fn run(
        &self,
        run: &Shared,
        all: &[Arc<Subject>],
        lane: &Lane,
        progress: &AtomicU64,
    ) {
        let (subject, mut tried, mut left) = (&self.subject, Tried::default(), self.size());
        for &at in &self.places {
            if run.is_stopped() {
                return;
            }
            let original = &subject.originals[at];
            let has_changed = tried.add(at, original, self.play(original, run, lane).await);
            progress.fetch_add(1, Ordering::Relaxed);
            left -= 1;
            // Judging takes a pass over all cases, so it is done ever more rarely. Each further trial
            // can only replace a pass, so a test that has failed stays failed.
            let may_stop = has_changed
                && tried.changed.len().is_power_of_two()
                && self.fault.kind != FaultKind::Nothing;
            if may_stop && !subject.judge(&tried.changed).passed {
                break;
            }
        }
        progress.fetch_add(left, Ordering::Relaxed);

        let with_the_fault = subject.judge(&tried.changed);
        if self.fault.kind == FaultKind::Nothing && tried.inconclusive.is_empty() {
            *lock(&subject.do_nothing_score) = with_the_fault.score.map(|score| score.value);
        }
        let finding = match (tried.passed.len() + tried.failed.len(), tried.inconclusive.len()) {
            _ if !with_the_fault.passed => AuditFinding::Caught,
            (1.., _) => AuditFinding::Survived,
            (0, 1..) => AuditFinding::Inconclusive,
            (0, 0) => AuditFinding::Allowed,
        };
        let is_a_weak_gate = finding == AuditFinding::Survived && !tried.failed.is_empty();
        let gate = is_a_weak_gate.then(|| gate_between(subject, all, &with_the_fault)).flatten();
        lock(&subject.results).push(FaultResult { gate, ..self.result(finding, tried) });
    }

    fn result(&self, finding: AuditFinding, tried: Tried) -> FaultResult {
        let subject = &self.subject;
        let has_survived = finding == AuditFinding::Survived;
        let right_call = tried
            .passed
            .first()
            .filter(|_| has_survived)
            .and_then(|at| self.right_call(&subject.originals[*at]));
        FaultResult {
            fault: self.fault.clone(),
            finding,
            passed: subject.cases(&tried.passed),
            failed: subject.cases(&tried.failed),
            inconclusive: subject.cases(&tried.inconclusive),
            why_inconclusive: tried.why_inconclusive,
            right_call,
            was_not_run: has_survived && subject.originals[0].runs_only_others(&self.fault.tool),
            gate: None,
            example: match has_survived {
                true => tried.first_pass.or(tried.first_failure),
                false => tried.first_failure.or(tried.first_pass),
            },
        }
    }

    /// The call that `original` should be held to.
    fn right_call(&self, original: &Original) -> Option<RightCall> {
        let AgentFault { kind, tool, argument } = &self.fault;
        let tool =
            if *kind == FaultKind::Nothing { original.calls().last()?.1.name() } else { tool };
        let name = argument.first();
        let first = original.calls().find(|(_, call)| {
            call.name() == tool && name.is_none_or(|name| call.arg(name).is_some())
        });
        let call = match name.zip(first) {
            Some((name, (_, call))) => json!({"name": tool, "arguments": {name: call.arg(name)}}),
            None => json!({"name": tool}),
        };
        let exchanges = &original.tape.exchanges;
        let turn = first.map(|(exchange, _)| exchange).or(exchanges.first())?.turn;
        let in_that_turn = original.calls().filter(|(exchange, _)| exchange.turn == turn);
        let times = in_that_turn.filter(|(_, call)| call.name() == tool).count();
        let has_several_turns = exchanges.iter().any(|exchange| exchange.turn > Some(1));
        Some(RightCall { call, times, turn: turn.filter(|_| has_several_turns) })
    }

    async fn play(&self, original: &Original, run: &Shared, lane: &Lane) -> Played {
        let edit = match self.edit_of(original) {
            Ok(edit) => edit,
            Err(played) => return played,
        };
        let (job, source) = (&original.job, &original.job.column().source);
        // The wrong agent gives the answers. The trial needs a backend only for its clocks, so this
        // one has no recording.
        let nowhere = AnswerSource {
            agent: source.agent.clone(),
            recording: None,
            received: None,
            masks: source.masks.clone(),
            safe_tools: None,
            records_latency: false,
            is_production: false,
            halt: OnceLock::new(),
        };
        let clocks = Arc::new(TrialBackend::new(
            Arc::clone(&run.models),
            Arc::new(nowhere),
            (None, 0),
            Occasion::Asked,
        ));
        let (tape, rules) = (Arc::clone(&original.tape), Arc::clone(original.rules()));
        let agent = Arc::new(WrongAgent::new(
            tape,
            edit,
            rules,
            source.safe_tools.clone(),
            Arc::clone(&clocks),
        ));
        let states = run.open_scopes(&job.test, lane).await;
        let record =
            trial::run_with(job, lane, &clocks, Arc::clone(&agent) as _, states).await.record;

        if record.fault.is_some_and(|fault| fault.is_outside() || fault == Fault::Timeout) {
            let reason = record.reason.as_deref().and_then(|reason| reason.lines().next());
            Played::Inconclusive(excerpt(reason.unwrap_or_default(), 200))
        } else if !agent.has_erred() {
            Played::Inconclusive(match self.fault.kind {
                FaultKind::Failed => "the agent runs this tool out of evalkit's reach".to_owned(),
                _ => "the trial did not come to that call again".to_owned(),
            })
        } else if self.fault.kind == FaultKind::Extra
            && record.fault == Some(Fault::Error)
            && original.may_run(&self.fault.tool)
        {
            // With arguments that are real, the tool might have run and the case passed.
            Played::Inconclusive(
                "the real tool fails on the arguments that it was given".to_owned(),
            )
        } else if record.passed() && original.record.passed() && original.allows(&self.fault) {
            Played::NoFault
        } else {
            Played::Scored(Box::new(record))
        }
    }

    /// How to put the fault into `original`, or why it cannot be.
    fn edit_of(&self, original: &Original) -> Result<Edit, Played> {
        let AgentFault { kind, tool, .. } = &self.fault;
        let inconclusive = |why: &str| Played::Inconclusive(why.to_owned());
        match kind {
            _ if original.out_of_reach.contains(tool) => {
                Err(inconclusive("its calls are in no model's answer that evalkit can edit"))
            }
            FaultKind::Nothing => Ok(Edit::Drop(None)),
            FaultKind::Dropped => Ok(Edit::Drop(Some(tool.clone()))),
            FaultKind::Repeated => Ok(Edit::Repeat(tool.clone())),
            FaultKind::Failed => Ok(Edit::Break(tool.clone())),
            FaultKind::Argument => self.wrong_arguments(original),
            FaultKind::Extra => {
                let spec = original.tools().find(|spec| spec.name() == tool);
                let arguments = spec.and_then(|spec| self.subject.seen.arguments_for(spec));
                let arguments = arguments
                    .ok_or_else(|| inconclusive("no arguments were found that fit its schema"))?;
                Ok(Edit::Add(ToolCall::new(tool, arguments).with_id("call_extra")))
            }
        }
    }

    fn wrong_arguments(&self, original: &Original) -> Result<Edit, Played> {
        let AgentFault { tool, argument, .. } = &self.fault;
        let (mut replaced, mut otherwise) = (HashMap::new(), Played::NoFault);
        for (at, exchange) in original.tape.exchanges.iter().enumerate() {
            let spec = exchange.request.tools.iter().find(|spec| spec.name() == tool);
            let calls = exchange.response.tool_calls.iter().enumerate();
            for (place, call) in calls.filter(|(_, call)| call.name() == tool) {
                match self.subject.seen.corrupt(call, spec, argument, &original.leeway) {
                    Some(Ok(arguments)) => drop(replaced.insert((at, place), arguments)),
                    Some(Err(NoValue::NoneFits)) => {
                        otherwise = Played::Inconclusive(
                            "no other value was found that fits its schema".to_owned(),
                        );
                    }
                    None if !self.subject.seen.has_a_value(tool, argument) => {
                        otherwise =
                            Played::Inconclusive("no recorded call gives it a value".to_owned());
                    }
                    Some(Err(NoValue::AllAreRight)) | None => {}
                }
            }
        }
        if replaced.is_empty() { Err(otherwise) } else { Ok(Edit::Replace(replaced)) }
    }
}

impl Tried {
    /// Says whether the trial now counts differently in a gate.
    fn add(&mut self, at: usize, original: &Original, played: Played) -> bool {
        let mut record = match played {
            Played::Scored(record) => record,
            Played::NoFault => return false,
            Played::Inconclusive(why) => {
                self.inconclusive.push(at);
                self.why_inconclusive.get_or_insert(why);
                return false;
            }
        };
        let (trace, before) = (std::mem::take(&mut record.trace), &original.record);
        // A trial that failed anyway counts in the score, and shows nothing of the test.
        if before.passed() {
            let (places, example) = match record.passed() {
                true => (&mut self.passed, &mut self.first_pass),
                false => (&mut self.failed, &mut self.first_failure),
            };
            places.push(at);
            let (row, score, reason) = (record.row.clone(), record.score, record.reason.clone());
            example.get_or_insert_with(|| Box::new(FaultyTrial { row, score, reason, trace }));
        }
        let is_the_same =
            (record.score, record.fault, &record.metrics, &record.routes, &record.call_scores)
                == (
                    before.score,
                    before.fault,
                    &before.metrics,
                    &before.routes,
                    &before.call_scores,
                );
        if !is_the_same {
            // The edited answers were never timed or paid for, so no gate on either may catch them.
            (record.usage, record.latency_ms) = (before.usage.clone(), before.latency_ms);
            self.changed.insert(at, without_trace(&record));
        }
        !is_the_same
    }
}

/// A gate that holds today for every model of the `subject`'s test, and fails `with_the_fault`. It is
/// on a metric that is gated already, if one has dropped.
fn gate_between(
    subject: &Subject,
    all: &[Arc<Subject>],
    with_the_fault: &ModelSummary,
) -> Option<Gate> {
    let as_recorded = &subject.as_recorded;
    // A slice may lie below the mean, so the gate is for the test as a whole.
    let overall = !subject.test.record.slices.is_empty();
    let value = |summary: &ModelSummary, name: &str| {
        summary
            .metrics
            .iter()
            .find(|metric| metric.name == name)
            .map(|metric| metric.estimate.value)
    };
    let gated = as_recorded.gates.iter().filter(|result| result.gate.bound == Bound::AtLeast);
    let gated = distinct(gated.map(|result| result.gate.metric.as_str()));
    gated.into_iter().chain(["pass"]).find_map(|metric| {
        let (mut high, low) = (value(as_recorded, metric)?, value(with_the_fault, metric)?);
        for other in all.iter().filter(|other| Arc::ptr_eq(&other.test, &subject.test)) {
            high = high.min(value(&other.as_recorded, metric)?);
        }
        let mut roundings = (2..=6)
            .map(|digits| 10_f64.powi(digits))
            .map(|scale| (high * scale + 1e-6).floor() / scale);
        let threshold = roundings.find(|threshold| *threshold > low + 1e-6)?;
        Some(Gate { metric: metric.to_owned(), bound: Bound::AtLeast, threshold, overall })
    })
}

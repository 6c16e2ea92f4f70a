//! Runs a failing case again with parts of its requests left out, live and unrecorded.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, OnceLock};

use evalkit_providers::{Request, ToolChoice, Usage};
use indexmap::IndexSet;
use serde_json::Value;

use super::search::{Found, Part, Parts, Subject, TRIES, search};
use crate::context::{Defaults, Variant};
use crate::model::{AnswerSource, Occasion, RunWide, TrialBackend, TrialEnd};
use crate::registry::State;
use crate::results::record::{Explanation, SearchOutcome, TrialRecord};
use crate::run::feed::Job;
use crate::run::lanes::Lane;
use crate::run::plan::Column;
use crate::run::trial;
use crate::score::Fault;
use crate::support::lock;
use crate::support::row_fields::{self, is_expectation};
use crate::support::text::excerpt;
use crate::trace::{Purpose, Step};

/// A failing trial, and all that it takes to run it again.
pub(in crate::run) struct Failing<'a> {
    pub(in crate::run) job: &'a Job,
    pub(in crate::run) record: &'a TrialRecord,
    pub(in crate::run) lane: &'a Lane,
    pub(in crate::run) models: &'a Arc<RunWide>,
    pub(in crate::run) states: Vec<State>,
    pub(in crate::run) is_stopped: &'a (dyn Fn() -> bool + Sync),
}

struct Retries<'a> {
    failing: Failing<'a>,
    seen: Arc<Mutex<Seen>>,
    requests: u32,
    usage: BTreeMap<Purpose, Usage>,
}

/// What the main conversation's requests held before any removal.
#[derive(Default)]
struct Seen {
    tools: IndexSet<String>,
    /// A request insisted on these.
    forced: Vec<String>,
    system: Option<String>,
}

impl Failing<'_> {
    pub(in crate::run) async fn explain(self) -> Explanation {
        let mut retries =
            Retries { failing: self, seen: Arc::default(), requests: 0, usage: BTreeMap::new() };
        let (outcome, passes, cause, reason) = match search(&mut retries).await {
            Ok(Found::Cause(cause)) => (SearchOutcome::Cause, TRIES, cause, None),
            Ok(Found::PassesAsItIs(passes)) => (SearchOutcome::Flaky, passes, Vec::new(), None),
            Ok(Found::NotConfirmed(passes)) => {
                (SearchOutcome::NotConfirmed, passes, Vec::new(), None)
            }
            Ok(Found::NothingToRemove) => (SearchOutcome::NothingToRemove, 0, Vec::new(), None),
            Ok(Found::NothingHelps) => (SearchOutcome::NothingHelps, 0, Vec::new(), None),
            Err(reason) => (SearchOutcome::Stopped, 0, Vec::new(), Some(excerpt(&reason, 300))),
        };
        let Retries { seen, requests, usage, .. } = retries;
        let system = lock(&seen).system.take().unwrap_or_default();
        let (tries, rest) = (TRIES, Explanation::default());
        let mut explanation =
            Explanation { outcome, passes, tries, requests, usage, reason, ..rest };
        for part in cause {
            match part {
                Part::Tool(name) => explanation.tools.push(name),
                Part::Line(number) => {
                    let text = system.lines().nth(number - 1).unwrap_or_default();
                    explanation.system_lines.push(number);
                    explanation.system_texts.push(excerpt(text.trim(), 200));
                }
            }
        }
        explanation
    }

    /// The trial's own column with `edit` on top, and no recording.
    fn column(&self, edit: impl Fn(&mut Request) + Send + Sync + 'static) -> Column {
        let Column { defaults, id, source, .. } = self.job.column();
        let variant = Some(defaults.variant.clone().unwrap_or(Variant::new("")).edit(edit));
        Column {
            defaults: Arc::new(Defaults { variant, ..Defaults::clone(defaults) }),
            id: id.clone(),
            source: Arc::new(AnswerSource {
                agent: source.agent.clone(),
                recording: None,
                received: None,
                masks: source.masks.clone(),
                safe_tools: source.safe_tools.clone(),
                records_latency: false,
                is_production: false,
                halt: OnceLock::new(),
            }),
            awaits_a_request: AtomicBool::new(false),
            has_gaps: AtomicBool::new(false),
        }
    }

    /// Whether the score or any of the case's `expected*` fields names `tool`.
    fn expects(&self, tool: &str) -> bool {
        fn names(value: &Value, tool: &str) -> bool {
            match value {
                Value::Array(all) => all.iter().any(|item| names(item, tool)),
                Value::Object(all) => {
                    all.iter().any(|(key, field)| key == tool || names(field, tool))
                }
                other => other == tool,
            }
        }
        let cases = self.job.case.iter();
        let mut expected = cases.flat_map(|case| row_fields::values(&case.fields, is_expectation));
        expected.any(|value| names(&value, tool))
            || self.record.routes.iter().any(|route| route.expected.as_deref() == Some(tool))
    }
}

impl Subject for Retries<'_> {
    async fn passes(&mut self, without: &[Part]) -> Result<bool, String> {
        let Failing { job, lane, models, ref states, is_stopped, .. } = self.failing;
        let (seen, without, first) = (Arc::clone(&self.seen), without.to_vec(), OnceLock::new());
        let job = job.under(self.failing.column(move |request| {
            lock(&seen).note(request);
            remove(&without, request, &first);
        }));
        let source = Arc::clone(&job.column().source);
        let (trial, occasion) = ((None, job.repeat), Occasion::After(job.precedent.clone()));
        let backend = Arc::new(TrialBackend::new(Arc::clone(models), source, trial, occasion));
        if is_stopped() {
            return Err("the run was interrupted".to_owned());
        }
        let record = trial::run(&job, lane, &backend, Ok(states.clone())).await.record;
        backend.finish(TrialEnd::Unfinished).map_err(|problem| problem.to_string())?;
        let calls = record.trace.walk().filter_map(Step::as_model);
        self.requests += calls.filter(|call| call.error.is_none()).count() as u32;
        for (purpose, usage) in &record.usage {
            *self.usage.entry(*purpose).or_insert_with(Usage::zero) += *usage;
        }
        match record.fault {
            Some(_) if is_stopped() => Err("the run was interrupted".to_owned()),
            fault if fault.is_some_and(Fault::is_outside) => Err(record.reason.unwrap_or_default()),
            _ if record.asked.is_some() => Err(format!("the fallback {} answered", record.model)),
            _ => Ok(record.passed()),
        }
    }

    fn parts(&self) -> Parts {
        let Seen { tools, forced, system } = &*lock(&self.seen);
        let (mut called, mut other_tools, mut lines) = (Vec::new(), Vec::new(), Vec::new());
        for tool in tools {
            if forced.contains(tool) || self.failing.expects(tool) {
                continue;
            }
            let mut uses = self.failing.record.trace.seen_tool_uses();
            match uses.any(|used| used.call.name() == tool) {
                true => called.push(Part::Tool(tool.clone())),
                false => other_tools.push(Part::Tool(tool.clone())),
            }
        }
        for (line, number) in system.as_deref().unwrap_or_default().lines().zip(1..) {
            if !line.trim().is_empty() {
                lines.push(Part::Line(number));
            }
        }
        Parts { called, other_tools, lines }
    }
}

impl Seen {
    fn note(&mut self, request: &Request) {
        self.tools.extend(request.tools.iter().map(|tool| tool.name().to_owned()));
        if let Some(ToolChoice::Tool(tool)) = &request.settings.tool_choice {
            self.forced.push(tool.clone());
        }
        self.system = self.system.take().or_else(|| request.system.clone());
    }
}

/// Lines are numbered in the `first` system prompt of the trial, and a later prompt, such as
/// another agent's, loses only those that it shares.
fn remove(without: &[Part], request: &mut Request, first: &OnceLock<String>) {
    let offered = request.tools.len();
    request.tools.retain(|tool| !without.contains(&Part::Tool(tool.name().to_owned())));
    if request.tools.is_empty() && offered > 0 {
        // Vendors refuse these without tools.
        (request.settings.tool_choice, request.settings.parallel_tool_calls) = (None, None);
    }
    let Some(system) = &request.system else { return };
    let mut first = first.get_or_init(|| system.clone()).lines();
    let stays = |(line, number): &(&str, usize)| {
        let is_shared = first.next() == line.lines().next();
        !(is_shared && without.contains(&Part::Line(*number)))
    };
    let kept: String =
        system.split_inclusive('\n').zip(1..).filter(stays).map(|line| line.0).collect();
    if kept.len() < system.len() {
        request.system = Some(kept).filter(|kept| !kept.trim().is_empty());
    }
}

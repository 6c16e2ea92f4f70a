//! Builds a trace while it happens.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use evalkit_providers::ToolSpec;

use super::{Ending, Role, Step, StepKind, Trace};
use crate::util::lock;

/// Builds a [`Trace`] while it happens, in an evaluation or in a live service.
///
/// Clones write to the same trace. Each knows the step that it is inside, so concurrent tools
/// keep their own steps apart.
#[derive(Clone, Debug)]
pub struct Recorder {
    log: Arc<Mutex<Log>>,
    inside: Option<StepId>,
}

/// A step's place in its recorder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct StepId(usize);

#[derive(Debug)]
struct Log {
    began: Instant,
    /// All of the trace but its steps.
    head: Trace,
    /// Each step with its parent, which always comes earlier.
    steps: Vec<(Option<StepId>, Step)>,
}

impl Default for Recorder {
    fn default() -> Self {
        Self::new()
    }
}

impl Recorder {
    /// Starts an empty trace.
    pub fn new() -> Self {
        let log = Log { began: Instant::now(), head: Trace::default(), steps: Vec::new() };
        Self { log: Arc::new(Mutex::new(log)), inside: None }
    }

    /// Adds something that was said.
    pub fn message(&self, role: Role, text: impl Into<String>) {
        self.add(StepKind::message(role, text));
    }

    /// Says why the run ended.
    pub fn end(&self, ending: Ending) {
        lock(&self.log).head.ending = Some(ending);
    }

    /// Everything recorded so far.
    pub fn trace(&self) -> Trace {
        let head = lock(&self.log).head.clone();
        Trace { steps: self.tree(None, 0), ..head }
    }

    /// Adds a step that begins now.
    pub(crate) fn add(&self, kind: StepKind) -> StepId {
        let mut log = lock(&self.log);
        let start_ms = Some(milliseconds(log.began.elapsed()));
        log.steps.push((self.inside, Step { start_ms, ..Step::new(kind) }));
        StepId(log.steps.len() - 1)
    }

    /// Changes a step that this trace holds.
    pub(crate) fn update(&self, id: StepId, change: impl FnOnce(&mut Step)) {
        change(&mut lock(&self.log).steps[id.0].1);
    }

    /// A recorder whose steps go inside `id`.
    pub(crate) fn inside(&self, id: StepId) -> Self {
        Self { log: Arc::clone(&self.log), inside: Some(id) }
    }

    /// Notes that these tools were on offer.
    pub(crate) fn offer(&self, tools: &[ToolSpec]) {
        let mut log = lock(&self.log);
        let offered = log.head.tools.get_or_insert_default();
        for tool in tools {
            if !offered.contains(tool) {
                offered.push(tool.clone());
            }
        }
    }

    /// How many steps there are, to give to [`Self::steps_since`] later.
    pub(crate) fn mark(&self) -> usize {
        lock(&self.log).steps.len()
    }

    /// The steps added at this recorder's level since `mark`, with all that is inside them.
    pub(crate) fn steps_since(&self, mark: usize) -> Vec<Step> {
        self.tree(self.inside, mark)
    }

    fn tree(&self, root: Option<StepId>, from: usize) -> Vec<Step> {
        let mut flat = lock(&self.log).steps[from..].to_vec();
        let mut top = Vec::new();
        // Children come after their parents, so each step is whole by the time it is taken.
        while let Some((parent, mut step)) = flat.pop() {
            step.steps.reverse();
            if parent == root {
                top.push(step);
            } else if let Some(at) = parent.and_then(|parent| parent.0.checked_sub(from)) {
                flat[at].1.steps.push(step);
            }
        }
        top.reverse();
        top
    }
}

/// Milliseconds to three decimals, so that stored numbers stay short.
pub(crate) fn milliseconds(duration: Duration) -> f64 {
    duration.as_micros() as f64 / 1000.0
}

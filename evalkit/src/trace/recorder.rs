//! Builds a trace while it happens.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use evalkit_providers::json::storable;
use evalkit_providers::{Image, ToolCall, ToolSpec, long_integer};
use serde::Serialize;
use serde_json::Value;

use super::{
    CALL_DEPTH, CallRules, Candidates, Ending, Evidence, Listing, Offered, Role, Rule, Step,
    StepKind, ToolUse, Trace,
};
use crate::support::lock;
use crate::support::time::epoch_ms;

/// Builds a [`Trace`] while it happens, in an evaluation or in a live service. It needs no
/// harness and no async runtime.
///
/// Clones write to the same trace. Each knows the step that it is inside, so concurrent tools
/// keep their own steps apart.
///
/// ```
/// use evalkit::trace::{Ending, Recorder, Role};
/// use evalkit::prelude::json;
///
/// let recorder = Recorder::new();
/// recorder.set_id("chat-17");
/// recorder.message(Role::User, "Where is order A-1042?");
///
/// let lookup = recorder.tool("lookup_order", json!({"id": "A-1042"}));
/// lookup.evidence("order:A-1042", json!({"days_late": 9}));
/// let refund = lookup.rule("refund", json!({"days_late": 9}), 9 > 7);
/// lookup.ok(json!({"refund": refund}));
///
/// recorder.message(Role::Assistant, "It is late, so we will refund it.");
/// recorder.end(Ending::Completed);
/// println!("{}", recorder.trace().to_json());
/// ```
#[derive(Clone, Debug)]
pub struct Recorder {
    log: Arc<Mutex<Log>>,
    place: Place,
}

/// A step's place in its recorder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct StepId(usize);

/// One loop, or one conversation through the proxy, among all that write to a recorder.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct RunId(Option<u32>);

/// Where a step goes, and who wrote it: loops and conversations that run side by side in one
/// trial must not take credit for each other's calls.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Place {
    inside: Option<StepId>,
    /// How many steps are around it.
    depth: usize,
    conversation: Option<u32>,
    run: Option<u32>,
}

impl Place {
    /// Whether a step written at `other` is one of the own steps of a recorder at this place.
    fn owns(self, other: Self) -> bool {
        // An agent may use the evaluation's context in place of its own, so a conversation also
        // owns what belongs to none.
        let rival = self.conversation.zip(other.conversation).is_some_and(|(a, b)| a != b);
        self.inside == other.inside && !rival && (self.run.is_none() || self.run == other.run)
    }
}

#[derive(Debug)]
struct Log {
    began: Instant,
    /// All of the trace but its steps.
    head: Trace,
    /// A parent always comes before its children.
    steps: Vec<(Place, Step)>,
    writers: u32,
    /// The runs whose steps are [`Step::aside`].
    asides: Vec<RunId>,
    /// The calls that evalkit was told of and did not run, until they are taken.
    reported: Vec<StepId>,
    /// Why the calls are unknown for now. Unlike the reason in `head`, it can be taken back.
    unknown_for_now: Option<&'static str>,
}

impl Default for Recorder {
    fn default() -> Self {
        Self::new()
    }
}

impl Recorder {
    /// Starts an empty trace, which begins now.
    pub fn new() -> Self {
        let head = Trace { started_at_ms: Some(epoch_ms(SystemTime::now())), ..Trace::default() };
        let log = Log {
            began: Instant::now(),
            head,
            steps: Vec::new(),
            writers: 0,
            asides: Vec::new(),
            reported: Vec::new(),
            unknown_for_now: None,
        };
        Self { log: Arc::new(Mutex::new(log)), place: Place::default() }
    }

    /// Names the conversation.
    pub fn set_id(&self, id: impl Into<String>) {
        lock(&self.log).head.id = Some(id.into());
    }

    /// Says when the conversation began, if that was not when the recorder was made.
    pub fn set_start(&self, time: impl Into<SystemTime>) {
        lock(&self.log).head.started_at_ms = Some(epoch_ms(time.into()));
    }

    /// Sets a fact about the whole conversation, such as its outcome or its channel.
    pub fn set_attribute(&self, key: impl Into<String>, value: impl Serialize) {
        let value = storable(to_value(value));
        lock(&self.log).head.attributes.insert(key.into(), value);
    }

    /// Adds something that was said.
    pub fn message(&self, role: Role, text: impl Into<String>) {
        // Whoever writes to the main conversation itself knows what was said in it.
        if self.is_at_top() && self.place.run.is_none() {
            self.set_candidates(None);
        }
        self.add(StepKind::message(role, text));
    }

    /// Adds a record that was fetched, such as an order or a document.
    pub fn evidence(&self, id: impl Into<String>, content: impl Serialize) {
        let evidence =
            Evidence { id: id.into(), content: storable(to_value(content)), as_of_ms: None };
        self.add(StepKind::Evidence(evidence));
    }

    /// Adds a record with the time at which it was last true, so that its freshness can be checked.
    pub fn evidence_as_of(
        &self,
        id: impl Into<String>,
        content: impl Serialize,
        time: impl Into<SystemTime>,
    ) {
        let as_of_ms = Some(epoch_ms(time.into()));
        self.add(StepKind::Evidence(Evidence {
            id: id.into(),
            content: storable(to_value(content)),
            as_of_ms,
        }));
    }

    /// Adds a business rule with what it was given and what it decided, and hands the decision back.
    pub fn rule<T: Serialize>(
        &self,
        name: impl Into<String>,
        inputs: impl Serialize,
        outcome: T,
    ) -> T {
        let rule = Rule {
            name: name.into(),
            inputs: storable(to_value(inputs)),
            outcome: storable(to_value(&outcome)),
        };
        self.add(StepKind::Rule(rule));
        outcome
    }

    /// Adds an image. Inside a fake it is part of the call's result, and the loop shows it to the model.
    pub fn image(&self, image: Image) {
        self.add(StepKind::Image(image));
    }

    /// Says why the run ended.
    pub fn end(&self, ending: Ending) {
        self.set_ending(Some(ending));
    }

    /// Everything recorded so far.
    pub fn trace(&self) -> Trace {
        Trace { steps: self.tree(Place::default(), 0), ..self.head() }
    }

    /// All of the trace but its steps.
    pub(crate) fn head(&self) -> Trace {
        let log = lock(&self.log);
        let mut head = log.head.clone();
        head.unknown_calls = head.unknown_calls.or(log.unknown_for_now.map(str::to_owned));
        head
    }

    pub(crate) fn set_candidates(&self, candidates: Option<Arc<Candidates>>) {
        lock(&self.log).head.candidates = candidates;
    }

    /// Raises the listing and never lowers it: once a request has had unnamed tools, a later
    /// request cannot make the list complete.
    pub(crate) fn set_listing(&self, listing: Listing) {
        let head = &mut lock(&self.log).head;
        head.listing = head.listing.max(listing);
    }

    pub(crate) fn call_rules(&self) -> Arc<CallRules> {
        Arc::clone(&lock(&self.log).head.call_rules)
    }

    pub(crate) fn set_call_rules(&self, rules: Arc<CallRules>) {
        lock(&self.log).head.call_rules = rules;
    }

    pub(crate) fn set_ending(&self, ending: Option<Ending>) {
        lock(&self.log).head.ending = ending;
    }

    /// Says that the trace may lack calls, and why.
    pub(crate) fn set_unknown_calls(&self, why: String) {
        lock(&self.log).head.unknown_calls.get_or_insert(why);
    }

    /// Like `Self::set_unknown_calls`, but a later call with `None` withdraws the reason.
    pub(crate) fn set_unknown_for_now(&self, why: Option<&'static str>) {
        lock(&self.log).unknown_for_now = why;
    }

    /// Notes that evalkit did not run the calls in this step, so no policy has seen them.
    pub(crate) fn note_reported(&self, id: StepId) {
        lock(&self.log).reported.push(id);
    }

    /// The calls noted since this was last asked.
    pub(crate) fn take_reported(&self) -> Vec<ToolUse> {
        let mut log = lock(&self.log);
        let reported = std::mem::take(&mut log.reported);
        let steps = reported.iter().map(|id| std::slice::from_ref(&log.steps[id.0].1));
        let steps = steps.flat_map(|step| super::descend(step, |_| true));
        steps.filter_map(Step::as_tool).cloned().collect()
    }

    /// Adds a step that begins now.
    pub(crate) fn add(&self, kind: StepKind) -> StepId {
        self.add_step(Step { start_ms: Some(self.elapsed_ms()), ..Step::new(kind) })
    }

    /// Adds a finished step, with all that is inside it.
    pub(crate) fn add_step(&self, step: Step) -> StepId {
        let mut log = lock(&self.log);
        log.steps.push((self.place, step));
        StepId(log.steps.len() - 1)
    }

    /// Changes a step that this trace holds.
    pub(crate) fn update<T>(&self, id: StepId, change: impl FnOnce(&mut Step) -> T) -> T {
        change(&mut lock(&self.log).steps[id.0].1)
    }

    pub(super) fn elapsed_ms(&self) -> f64 {
        milliseconds(lock(&self.log).began.elapsed())
    }

    /// A recorder whose steps go inside `id`, or beside it where the trace would get too deep.
    pub(crate) fn inside(&self, id: StepId) -> Self {
        let depth = self.place.depth + 1;
        if depth == CALL_DEPTH {
            return self.clone();
        }
        self.at(Place { inside: Some(id), depth, ..Place::default() })
    }

    pub(crate) fn is_at_top(&self) -> bool {
        self.place.inside.is_none()
    }

    /// A recorder that can tell one loop's steps from all others.
    pub(crate) fn for_run(&self) -> Self {
        self.at(Place { run: Some(self.new_writer()), ..self.place })
    }

    pub(crate) fn run(&self) -> RunId {
        RunId(self.place.run)
    }

    /// A recorder whose steps belong to `run`.
    pub(crate) fn in_run(&self, run: RunId) -> Self {
        self.at(Place { run: run.0, ..self.place })
    }

    /// Says whether the steps of `run`, earlier and later ones alike, are [`Step::aside`].
    pub(crate) fn set_aside(&self, run: RunId, is_aside: bool) {
        let asides = &mut lock(&self.log).asides;
        asides.retain(|other| *other != run);
        asides.extend(is_aside.then_some(run));
    }

    /// Whether steps that are added to `other` go where this recorder's do.
    pub(crate) fn is_at(&self, other: &Self) -> bool {
        self.place == other.place
    }

    /// Whether the last thing that the user said, outside any run, is `text`.
    pub(crate) fn was_just_told(&self, text: &str) -> bool {
        let log = lock(&self.log);
        let outside = log.steps.iter().filter(|(at, _)| at.run.is_none());
        let mut said = outside.filter_map(|(_, step)| step.as_message());
        said.next_back().is_some_and(|said| said.role == Role::User && said.text == text)
    }

    /// The images that were added directly inside the step `id`.
    pub(crate) fn images_inside(&self, id: StepId) -> Vec<Image> {
        let log = lock(&self.log);
        let images = log.steps[id.0..].iter().filter_map(|(at, step)| match &step.kind {
            StepKind::Image(image) if at.inside == Some(id) && at.run.is_none() && !step.given => {
                Some(image.clone())
            }
            _ => None,
        });
        images.collect()
    }

    pub(crate) fn attribute(&self, key: &str) -> Option<Value> {
        lock(&self.log).head.attributes.get(key).cloned()
    }

    /// A recorder that can tell one conversation's steps from another's. An agent that consults
    /// another agent stays in its own conversation.
    pub(crate) fn for_conversation(&self) -> Self {
        let conversation = self.place.conversation.or_else(|| Some(self.new_writer()));
        self.at(Place { conversation, ..self.place })
    }

    fn at(&self, place: Place) -> Self {
        Self { log: Arc::clone(&self.log), place }
    }

    fn new_writer(&self) -> u32 {
        let mut log = lock(&self.log);
        log.writers += 1;
        log.writers
    }

    /// Notes that these tools were on offer.
    pub(crate) fn offer(&self, tools: &[ToolSpec]) {
        let mut log = lock(&self.log);
        let offered = log.head.tools.get_or_insert_default();
        if offered.is_empty() {
            return offered.extend_from_slice(tools);
        }
        for tool in tools {
            if !offered.contains(tool) {
                offered.push(tool.clone());
            }
        }
    }

    /// How many steps there are, to give to [`Self::trace_since`] later.
    pub(crate) fn mark(&self) -> usize {
        lock(&self.log).steps.len()
    }

    /// This recorder's own steps since `mark`, with all that is inside them, and no ending.
    pub(crate) fn trace_since(&self, mark: usize) -> Trace {
        let steps = self.tree(self.place, mark);
        Trace { steps, ending: None, candidates: None, ..self.head() }
    }

    /// This recorder's own steps since `mark`, without what was added inside them.
    pub(crate) fn own_since(&self, mark: usize) -> Vec<(StepId, Step)> {
        let log = lock(&self.log);
        let steps = log.steps.iter().enumerate().skip(mark);
        let own = steps.filter(|(_, (at, _))| self.place.owns(*at)).map(|(index, (at, step))| {
            let aside = step.aside || log.asides.contains(&RunId(at.run));
            (StepId(index), Step { aside, ..step.clone() })
        });
        own.collect()
    }

    /// The latest call with this id that the vendor has announced, and has not yet answered.
    pub(crate) fn owed_by_vendor(&self, id: &str) -> Option<StepId> {
        let is_owed = |tool: &ToolUse| {
            tool.provenance.offered == Offered::ByTheVendor
                && tool.is_waiting()
                && tool.call.id() == id
        };
        let log = lock(&self.log);
        let found = log.steps.iter().rposition(|(_, step)| step.as_tool().is_some_and(is_owed));
        found.filter(|_| !id.is_empty()).map(StepId)
    }

    /// The step in which the latest model call asked for `call`, if nothing has answered it yet.
    pub(crate) fn awaiting(&self, call: &ToolCall) -> Option<StepId> {
        let log = lock(&self.log);
        let own = log.steps.iter().enumerate().rev().filter(|(_, (at, _))| self.place.owns(*at));
        // Search backwards, as far as the model call that asked for it or the user's last message.
        // If the model made the same call twice, the earlier one is answered first.
        let mut earliest = None;
        for (index, (_, step)) in own {
            match &step.kind {
                StepKind::Tool(tool) if !step.given && tool.is_waiting() && tool.is_call(call) => {
                    earliest = Some(StepId(index));
                }
                StepKind::Message(said) if said.role == Role::User => break,
                StepKind::Model(_) if earliest.is_some() => break,
                _ => {}
            }
        }
        earliest
    }

    /// Builds the tree of the steps that `root` owns, from the flat log starting at index `from`.
    fn tree(&self, root: Place, from: usize) -> Vec<Step> {
        let log = lock(&self.log);
        let mut flat = log.steps[from..].to_vec();
        flat.iter_mut().for_each(|(at, step)| step.aside |= log.asides.contains(&RunId(at.run)));
        drop(log);
        // Most traces have no step inside another, and need no tree built.
        if flat.iter().all(|(place, _)| root.owns(*place)) {
            return flat.into_iter().map(|(_, step)| step).collect();
        }
        let mut top = Vec::new();
        let mut inner: Vec<Vec<Step>> = vec![Vec::new(); flat.len()];
        // Children come after their parents, so each step is whole by the time it is taken.
        while let (Some((place, mut step)), Some(children)) = (flat.pop(), inner.pop()) {
            step.steps.extend(children.into_iter().rev());
            if root.owns(place) {
                top.push(step);
            } else if let Some(at) = place.inside.and_then(|parent| parent.0.checked_sub(from)) {
                inner[at].push(step);
            }
        }
        top.reverse();
        top
    }
}

/// Recording must never take a live service down, so what is not JSON is recorded as a note.
pub(super) fn to_value(value: impl Serialize) -> Value {
    long_integer::to_value(value).unwrap_or_else(|error| format!("(not JSON: {error})").into())
}

/// Milliseconds to three decimals, so that stored numbers stay short.
pub(crate) fn milliseconds(duration: Duration) -> f64 {
    duration.as_micros() as f64 / 1000.0
}

//! Applies a trial's variant to its requests, and notes what that changed.

use std::sync::{Mutex, OnceLock};

use evalkit_providers::conversation::{full_name, is_short_for};
use evalkit_providers::{Message, Request, Settings, ToolChoice, ToolSpec};
use serde_json::Value;

use super::Variant;
use super::rewrite::Rewrite;
use super::stress::{CaseFacts, PASSING_ERROR, StressKind, Stressed};
use super::typos::Slip;
use crate::context::{Context, Defaults, Tool, forced_tool};
use crate::support::text::excerpt;
use crate::support::{Problem, lock, notices};
use crate::trace::Trace;

/// The most changes that a trial's record names.
const MOST_CHANGES: usize = 12;

/// A request's role in the agent's work, which decides how much of a variant it gets.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RequestRole {
    Main,
    /// It lets the model choose a tool, but offers none that a row expects. It may be a router, or a
    /// main agent that loads its tools later. It gets the whole variant, with a warning.
    Doubtful,
    /// It only asks for text or a structured answer, as a safety check does, and comes before any
    /// request with tools. It keeps its own prompt. A stress still reaches it, since it may be the
    /// only request that holds the user's words.
    Preliminary,
    /// A sub-agent, or a side conversation.
    Aside,
}

/// What a variant has done to one trial.
#[derive(Default)]
pub(crate) struct Variation {
    case: OnceLock<CaseFacts>,
    done: Mutex<Done>,
}

#[derive(Default)]
struct Done {
    /// Some request of the main conversation had every tool that the variant describes.
    has_reached: bool,
    has_offered_tools: bool,
    /// Over all requests.
    stressed: Stressed,
    rewrites: Vec<Rewrite>,
}

impl Variation {
    /// Whether the variant's changes got into any request.
    pub(crate) fn has_reached(&self) -> bool {
        lock(&self.done).has_reached
    }

    /// What a stress changed, in words; nothing if it did not apply.
    pub(crate) fn changes(&self) -> Vec<String> {
        lock(&self.done).stressed.changes.iter().take(MOST_CHANGES).cloned().collect()
    }

    pub(crate) fn slips(&self) -> Vec<Slip> {
        lock(&self.done).stressed.slips.clone()
    }

    /// Gives each message and result in `trace` the words that a stress sent in its place.
    pub(crate) fn show_in(&self, trace: &mut Trace) {
        lock(&self.done).rewrites.iter().for_each(|rewrite| rewrite.show_in(&mut trace.steps));
    }
}

/// Every request repeats the history, and with it the same changes.
fn add_new<T>(known: &mut Vec<T>, new: Vec<T>, is_same: fn(&T, &T) -> bool) {
    for item in new {
        if !known.iter().any(|other| is_same(other, &item)) {
            known.push(item);
        }
    }
}

impl Context {
    /// The name of the trial's [`Variant`]; empty if it has none. A stress or `--set` that is laid
    /// over a variant in the code keeps that one's name, so that your code takes the same branch.
    pub fn variant(&self) -> &str {
        let variant = self.trial.defaults.variant.as_ref();
        variant.map_or("", |variant| variant.declared_as.as_ref().unwrap_or(&variant.name))
    }

    /// Tells a stress what the case expects, so that it can keep the right answer right.
    pub(crate) fn show_case_to_stress(&self, fields: &Value) {
        if self.stress().is_some() {
            self.state::<Variation>().case.get_or_init(|| CaseFacts::of(fields));
        }
    }

    /// The tool of this name that a stress has added.
    pub(crate) fn decoy(&self, name: &str) -> Option<Tool> {
        let variation = self.stress().and_then(|_| self.existing_state::<Variation>())?;
        let decoys = &lock(&variation.done).stressed.decoys;
        decoys.iter().find(|tool| tool.name() == name).cloned()
    }

    /// The tool behind `spec` in a varied request. `own` is the one that the request was made with.
    pub(crate) fn varied_tool(&self, spec: &ToolSpec, own: Option<&Tool>) -> Tool {
        let variant = self.trial.defaults.variant.as_ref().filter(|_| self.recorder.is_at_top());
        let mut replaced = variant.and_then(|variant| variant.tools.as_ref()).into_iter().flatten();
        // A variant that only rewords a tool, as one read from a file does, leaves it its fake.
        let replaced =
            replaced.find(|tool| tool.name() == spec.name() && tool.fake.is_some()).or(own);
        match replaced.cloned().or_else(|| self.decoy(spec.name())) {
            Some(tool) => Tool { spec: spec.clone(), ..tool },
            None => spec.clone().into(),
        }
    }

    pub(crate) fn stress(&self) -> Option<StressKind> {
        self.trial.defaults.variant.as_ref()?.stress
    }

    /// The role of a request that was made through this context.
    pub(crate) fn role_of(&self, request: &Request) -> RequestRole {
        let has_results =
            request.messages.iter().any(|message| matches!(message, Message::Tool { .. }));
        let has_tools_elsewhere = || {
            !self.trial.defaults.tools.is_empty()
                || lock(&self.state::<Variation>().done).has_offered_tools
        };
        let is_aside = !self.recorder.is_at_top()
            || request.tools.is_empty() && !has_results && has_tools_elsewhere();
        if is_aside { RequestRole::Aside } else { RequestRole::Main }
    }

    /// Whether the test's rows expect calls that `request` cannot lead to, so that the agent's main
    /// conversation must be another. A variant that brings its own tools makes any request capable.
    pub(crate) fn expects_tools_beyond(&self, request: &Request) -> bool {
        let Defaults { expected_tools, variant, .. } = &*self.trial.defaults;
        let brings_tools = variant.as_ref().is_some_and(|variant| variant.tools.is_some());
        let is_action = |name: &&String| !self.call_rules().is_answer_tool(name);
        let actions = Vec::from_iter(expected_tools.iter().filter(is_action));
        let is_offered = |name: &&String| {
            request.tools.iter().any(|tool| *name == tool.name() || is_short_for(name, tool.name()))
        };
        !brings_tools && !actions.is_empty() && !actions.iter().any(is_offered)
    }

    /// `request` under the trial's variant; `None` if it has none.
    pub(crate) fn vary(
        &self,
        request: &Request,
        role: impl FnOnce() -> RequestRole,
    ) -> Option<Request> {
        let variant = self.trial.defaults.variant.as_ref()?;
        let mut request = request.clone();
        overlay_sampling(&mut request.settings, &variant.settings);
        let variation = self.state::<Variation>();
        let role = role();
        let is_main = role != RequestRole::Aside;
        if role == RequestRole::Doubtful && variant.system.is_some() {
            warn_of_a_possible_router(&request);
        }
        let takes_the_changes = matches!(role, RequestRole::Main | RequestRole::Doubtful);
        let has_reached = takes_the_changes && change(variant, &mut request);
        let unstressed = variant.stress.map(|_| request.messages.clone());
        let mut edited = Vec::new();
        if is_main {
            let before = (variant.stress == Some(StressKind::Own)).then(|| request.clone());
            variant.edits.iter().for_each(|edit| edit(&mut request));
            edited.extend(before.iter().flat_map(|before| what_changed(before, &request)));
        }

        let id = &self.trial.id;
        let seed = format!("{} {}", id.row.as_deref().unwrap_or_default(), id.repeat);
        let case = variation.case.get_or_init(CaseFacts::default);
        // The user speaks only to the main agent, but a sub-agent's tools are tools like any others.
        // A side conversation that is told which tool to call has no choice to get wrong.
        let chooses_tools = !request.tools.is_empty() && forced_tool(&request).is_none();
        let applies = |kind: &StressKind| is_main || chooses_tools && *kind != StressKind::Typos;
        let apply = |kind: StressKind| kind.apply(&mut request, case, self.call_rules(), &seed);
        let stressed = variant.stress.filter(applies).map(apply);
        let Stressed { changes, decoys, slips } = stressed.unwrap_or_default();
        let rewrites = unstressed.map(|before| Rewrite::between(&before, &request.messages));
        let done = &mut *lock(&variation.done);
        done.has_reached |= has_reached;
        done.has_offered_tools |= is_main && !request.tools.is_empty();
        add_new(&mut done.stressed.changes, [edited, changes].concat(), String::eq);
        add_new(&mut done.stressed.decoys, decoys, |a, b| a.name() == b.name());
        add_new(&mut done.stressed.slips, slips, Slip::eq);
        add_new(&mut done.rewrites, rewrites.unwrap_or_default(), Rewrite::eq);
        Some(request)
    }

    /// The error to give the model's call of `tool`, if this is the one call that a stress fails.
    pub(crate) fn stress_failure(&self, tool: &str) -> Option<&'static str> {
        self.stress().filter(|kind| *kind == StressKind::ToolError)?;
        let variation = self.state::<Variation>();
        // Failing the last call that the case expects shows whether the earlier ones are repeated.
        let mut expected = variation.case.get().into_iter().flat_map(|case| &case.expected_tools);
        let last = expected.rfind(|name| !self.call_rules().is_answer_tool(name));
        let changes = &mut lock(&variation.done).stressed.changes;
        (changes.is_empty() && last.is_none_or(|last| last == tool || is_short_for(last, tool)))
            .then(|| {
                changes.push(format!("a call of `{tool}` failed once"));
                PASSING_ERROR
            })
    }
}

fn warn_of_a_possible_router(request: &Request) {
    let tools = Vec::from_iter(request.tools.iter().map(ToolSpec::name)).join(", ");
    let what = format!(
        "a variant replaced the system prompt of a request that offers no expected tool, only {}",
        excerpt(&tools, 100)
    );
    let hint =
        "if that is a router or a guard, name its tool in `answer_tools`, and it keeps its prompt";
    notices::add(&Problem::new(what).hint(hint).to_string());
}

/// Makes the changes that a variant states, and says whether it found each tool that it describes.
fn change(variant: &Variant, request: &mut Request) -> bool {
    if let Some(prompt) = &variant.system
        && request.replace_system_prompt(prompt)
    {
        notices::add(
            "the agent sends several system messages; a variant's `system` replaces the first of \
             its own, and the others stay",
        );
    }
    if let Some(tools) = &variant.tools {
        request.tools = tools.iter().map(|tool| tool.spec.clone()).collect();
    }
    let choice = request.settings.tool_choice.clone();
    overlay_the_rest(&mut request.settings, &variant.settings);
    let forces =
        matches!(variant.settings.tool_choice, Some(ToolChoice::Required | ToolChoice::Tool(_)));
    let last = request.messages.iter().rfind(|message| !matches!(message, Message::Image { .. }));
    // Do not force a call right after a tool's result, or the loop would never end.
    if forces && matches!(last, Some(Message::Tool { .. })) {
        request.settings.tool_choice = choice;
    }
    let mut found_all = true;
    for (name, description) in &variant.descriptions {
        let name = full_name(name, request.tools.iter().map(ToolSpec::name)).map(str::to_owned);
        match request.tools.iter_mut().find(|tool| Some(tool.name()) == name.as_deref()) {
            Some(tool) => *tool = tool.described(description),
            None => found_all = false,
        }
    }
    found_all
}

pub(super) fn overlay_sampling(settings: &mut Settings, over: &Settings) {
    settings.temperature = over.temperature.or(settings.temperature);
    settings.top_p = over.top_p.or(settings.top_p);
    settings.seed = over.seed.or(settings.seed);
    settings.reasoning_effort = over.reasoning_effort.clone().or(settings.reasoning_effort.take());
}

pub(super) fn overlay_the_rest(settings: &mut Settings, over: &Settings) {
    settings.max_tokens = over.max_tokens.or(settings.max_tokens);
    settings.parallel_tool_calls = over.parallel_tool_calls.or(settings.parallel_tool_calls);
    settings.tool_choice = over.tool_choice.clone().or(settings.tool_choice.take());
    settings.response_schema = over.response_schema.clone().or(settings.response_schema.take());
    if !over.stop.is_empty() {
        settings.stop.clone_from(&over.stop);
    }
}

fn what_changed(before: &Request, after: &Request) -> Vec<String> {
    let parts = [
        (before.system != after.system, "the system prompt"),
        (before.messages != after.messages, "the messages"),
        (before.tools != after.tools, "the tools"),
        (before.settings != after.settings, "the settings"),
    ];
    let changed = parts.into_iter().filter(|(is_changed, _)| *is_changed);
    changed.map(|(_, part)| format!("changed {part}")).collect()
}

//! Puts the spans of one trace together.

use std::collections::{HashMap, HashSet};

use evalkit_providers::Stop;
use serde_json::{Map, Value};

use super::conventions::OF_THE_CONVERSATION;
use super::level::Level;
use super::pairing::{RequestAt, pair};
use super::{
    Fragment, ModelSpan, Place, REQUESTS_ATTRIBUTE, Request, Span, Turn, Work, milliseconds,
    repeats, unseen,
};
use crate::production::import::json;
use crate::production::import::limits::{VALUES, calls_too_deep};
use crate::support::Problem;
use crate::trace::{CALL_DEPTH, Ending, Role, Step, StepKind, ToolUse, Trace};

/// The conversation that `fragments` describe; `None` if no span is an agent's, a model's or a
/// tool's, as in the trace of a health check.
pub(in crate::production::import) fn assemble(
    fragments: Vec<Fragment>,
) -> Result<Option<Trace>, Problem> {
    let (mut trace, mut spans, mut resources) = (Trace::default(), Vec::new(), Vec::new());
    for fragment in fragments {
        let first = spans.len();
        for span in &fragment.spans {
            spans.push(json::parse::<Span>(span.get(), VALUES)?);
        }
        let start = spans[first..].iter().map(|span| span.start).min();
        resources.push((start, json::parse::<Map<_, _>>(fragment.resource.get(), VALUES)?));
        trace.id = Some(fragment.trace_id);
    }
    if spans.iter().all(|span| matches!(span.work, Work::Request(_) | Work::Other)) {
        return Ok(None);
    }
    // Of a span that was sent twice, the copy that ends later knows more.
    spans.sort_by(|a, b| a.id.cmp(&b.id).then(b.end.cmp(&a.end)));
    spans.dedup_by(|later, kept| later.id == kept.id);
    spans.sort_by_key(|span| (span.start, matches!(span.work, Work::Tool(_)), span.end));
    let mut places = places(&spans)?;
    for merge in [repeats::merge_nested, repeats::merge_beside] {
        if merge(&mut spans, &places) {
            places = self::places(&spans)?;
        }
    }
    trace.unknown_calls = unseen::why(&spans);

    trace.attributes = attributes(&mut spans, &places);
    resources.sort_by_key(|(start, _)| *start);
    for (_, resource) in resources {
        for (key, value) in resource {
            trace.attributes.entry(key).or_insert(value);
        }
    }
    let began = spans.iter().map(|span| span.start).find(|start| *start > 0);
    trace.started_at_ms = began.map(|began| (began / 1_000_000) as i64);
    let ended = spans.iter().map(|span| span.end).max();
    if let Some(took) = began.zip(ended).and_then(|(began, ended)| ended.checked_sub(began)) {
        trace.attributes.entry("duration_ms").or_insert(milliseconds(took).into());
    }
    let failure = spans.iter().zip(&places).find_map(|(span, place)| match span.work {
        Work::Agent { .. } | Work::Other if place.parent.is_none() => span.error.clone(),
        _ => None,
    });
    trace.steps = Builder::new(spans, &places, began).top_level();
    trace.ending = failure.map(Ending::Error).or_else(|| ending(&trace));
    Ok(Some(trace))
}

/// Works out what each span is inside of, by walking down from the roots. A span that is never
/// reached must be in a cycle of parents or beneath one, which is an error.
fn places(spans: &[Span]) -> Result<Vec<Place>, Problem> {
    let index: HashMap<_, _> = spans.iter().enumerate().map(|(at, span)| (&span.id, at)).collect();
    let (mut children, mut stack) = (vec![Vec::new(); spans.len()], Vec::new());
    for (at, span) in spans.iter().enumerate() {
        match index.get(&span.parent) {
            Some(parent) => children[*parent].push(at),
            None => stack.push(at),
        }
    }
    let (mut places, mut reached) = (vec![Place::default(); spans.len()], 0);
    while let Some(at) = stack.pop() {
        reached += 1;
        let mut inside = Place { parent: Some(at), ..places[at] };
        match spans[at].work {
            Work::Tool(_) if inside.tools_above == CALL_DEPTH => return Err(calls_too_deep()),
            Work::Tool(_) => {
                (inside.tool, inside.model) = (Some(at), None);
                inside.tools_above += 1;
            }
            Work::Model(_) => inside.model = Some(at),
            _ => {}
        }
        children[at].iter().for_each(|child| places[*child] = inside);
        stack.extend(&children[at]);
    }
    if reached < spans.len() {
        return Err("its spans form a cycle: one is its own ancestor".into());
    }
    Ok(places)
}

/// Collects the conversation's attributes from its spans, including its requests to dependencies.
/// It also sets the server of each tool that has none, if all the tool's requests went to one.
fn attributes(spans: &mut [Span], places: &[Place]) -> Map<String, Value> {
    let (mut attributes, mut requests) = (Map::new(), Vec::new());
    let mut servers = HashMap::<usize, Option<String>>::new();
    for (span, place) in spans.iter_mut().zip(places) {
        let speaks_for_all = match span.work {
            Work::Agent { .. } => place.tool.is_none(),
            _ => place.parent.is_none(),
        };
        for (key, value) in std::mem::take(&mut span.facts) {
            if speaks_for_all || OF_THE_CONVERSATION.contains(&key.as_str()) {
                attributes.entry(key).or_insert(value);
            }
        }
        match &span.work {
            Work::Model(model) if place.tool.is_none() && !model.call.name.is_empty() => {
                attributes.entry("model").or_insert_with(|| model.call.name.clone().into());
            }
            // A model's own HTTP request is that model call again.
            Work::Request(to) if place.model.is_none() => {
                let (failed, duration_ms) = (span.error.is_some(), span.duration_ms());
                requests.push(Request { to: to.clone(), failed, duration_ms });
                if let Some(tool) = place.tool {
                    servers.entry(tool).or_insert(Some(to.clone())).take_if(|other| other != to);
                }
            }
            _ => {}
        }
    }
    for (at, server) in servers {
        if let Work::Tool(tool) = &mut spans[at].work {
            tool.server = tool.server.take().or(server);
        }
    }
    if !requests.is_empty() {
        attributes.insert(REQUESTS_ATTRIBUTE.to_owned(), serde_json::json!(requests));
    }
    attributes
}

fn ending(trace: &Trace) -> Option<Ending> {
    if let Some(stop @ (Stop::Length | Stop::Refusal | Stop::Filtered)) = trace.stop() {
        return Some(Ending::Stopped(stop));
    }
    match &trace.steps.last()?.kind {
        StepKind::Message(said) => (said.role == Role::Assistant).then_some(Ending::Completed),
        StepKind::Model(call) if call.stop == Some(Stop::End) => Some(Ending::Completed),
        StepKind::Model(call) => call.error.clone().map(Ending::Error),
        _ => None,
    }
}

/// Whether `role` has a message among `steps`, outside the given history.
fn has_spoken(steps: &[Step], role: Role) -> bool {
    let own = steps.iter().filter(|step| !step.given);
    own.filter_map(Step::as_message).any(|said| said.role == role)
}

fn messages_by(turns: Vec<Turn>, role: Role) -> impl Iterator<Item = Step> {
    turns.into_iter().filter_map(move |turn| match turn {
        Turn::Said(by, text) if by == role => Some(Step::said(by, text)),
        _ => None,
    })
}

struct Builder {
    spans: Vec<Span>,
    /// The spans directly inside each tool, and inside none.
    levels: HashMap<Option<usize>, Vec<usize>>,
    executed: HashSet<RequestAt>,
    began: Option<u64>,
}

impl Builder {
    fn new(mut spans: Vec<Span>, places: &[Place], began: Option<u64>) -> Self {
        let mut levels = HashMap::<_, Vec<_>>::new();
        places
            .iter()
            .enumerate()
            .for_each(|(at, place)| levels.entry(place.tool).or_default().push(at));
        Self { executed: pair(&mut spans), spans, levels, began }
    }

    /// An agent span's own input and output stand in for what no model span recorded.
    fn top_level(mut self) -> Vec<Step> {
        let mut top = self.levels.get(&None).into_iter().flatten().copied();
        let agent = top.find(|&at| match &self.spans[at].work {
            Work::Agent { input, output } => !input.is_empty() || !output.is_empty(),
            _ => false,
        });
        let agent = agent.map(|at| std::mem::replace(&mut self.spans[at].work, Work::Other));
        let mut steps = self.level(None);
        let Some(Work::Agent { input, output }) = agent else { return steps };
        if !has_spoken(&steps, Role::User) {
            steps.splice(0..0, messages_by(input, Role::User));
        }
        if !has_spoken(&steps, Role::Assistant) {
            steps.extend(messages_by(output, Role::Assistant));
        }
        steps
    }

    fn level(&mut self, tool: Option<usize>) -> Vec<Step> {
        let mut level = Level::default();
        for at in self.levels.remove(&tool).unwrap_or_default() {
            let span = &mut self.spans[at];
            let since = |time: u64| Some(milliseconds(time.checked_sub(self.began?)?));
            let (start_ms, end_ms) = (since(span.start), since(span.end.max(span.start)));
            let duration_ms = span.duration_ms();
            let timed = |kind| Step { start_ms, duration_ms, ..Step::new(kind) };
            match std::mem::replace(&mut span.work, Work::Other) {
                Work::Tool(tool) => {
                    let steps = self.level(Some(at));
                    level.push(Step { steps, ..timed(StepKind::Tool(tool)) });
                }
                Work::Model(model) => {
                    let ModelSpan { call, input, output, .. } = *model;
                    level.add_input(input, start_ms);
                    level.push(timed(StepKind::Model(call)));
                    for (place, turn) in output.into_iter().enumerate() {
                        let kind = match turn {
                            Turn::Said(role, text) => StepKind::message(role, text),
                            Turn::Call(call) if !self.executed.contains(&(at, place)) => {
                                StepKind::Tool(ToolUse::not_run(call))
                            }
                            Turn::Call(_) => continue,
                            // A tool that the vendor ran is answered in the same output.
                            Turn::Result(result) => {
                                level.answer(result);
                                continue;
                            }
                        };
                        level.push(Step { start_ms: end_ms, ..Step::new(kind) });
                    }
                }
                _ => {}
            }
        }
        level.steps
    }
}

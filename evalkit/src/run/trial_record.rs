//! Puts a trial that has ended into its stored form.

use std::collections::BTreeMap;
use std::time::Duration;

use evalkit_providers::Usage;
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::json;

use super::feed::Job;
use super::labels::{LONGEST_LABEL, case_labels};
use super::outcome::Outcome;
use crate::cases::dataset::Row;
use crate::context::{Context, Variation};
use crate::model::recording::RowWords;
use crate::registry::Case;
use crate::results::record::TrialRecord;
use crate::results::row_hashes::RowHashes;
use crate::score::{CallScore, Fault, Route, Score};
use crate::scoring::judge::APT;
use crate::support::row_fields::is_expectation;
use crate::support::secrets::first_marker;
use crate::support::text::excerpt;
use crate::support::{lock, time};
use crate::trace::{Offer, Purpose, Role, Sending, Sent, Step, Trace, milliseconds};

pub(super) fn build(
    job: &Job,
    cx: &Context,
    mut outcome: Outcome,
    call_scores: Option<Vec<CallScore>>,
    latency: Option<Duration>,
    answered: Option<String>,
) -> TrialRecord {
    let Score { mut data, labels: attached_labels, mistake, .. } =
        lock(&cx.trial.notes).attached.take().unwrap_or(Score::new(0.0));
    if let Some(mistake) = mistake.filter(|_| outcome.fault.is_none()) {
        outcome = outcome.overruled(Fault::Error, mistake);
    }
    let Outcome { mut score, fault } = outcome;
    if call_scores.iter().flatten().any(|call| call.checks.contains_key(APT)) {
        score.judged.push(format!("calls.{APT}"));
    }
    data.append(&mut score.data);

    let mut trace = whole_trace(job, cx);
    let logged = job.case.as_deref().and_then(Case::trace);
    let logged_steps = logged.map_or(0, |trace| trace.steps.len());
    lead_with_system_prompts(&mut trace.steps[logged_steps..]);
    if fault.is_none() && !score.passed() && logged.is_none() {
        explain_a_missing_secret(&mut score, &trace);
    }
    let asked = job.model();
    let answered = answered.filter(|answered| answered != asked);
    let latency_ms = logged.map_or(latency.map(milliseconds), duration_ms);

    let mut labels = job
        .case
        .as_deref()
        .map_or_else(IndexMap::new, |case| case_labels(&case.fields, &job.test.record.slices));
    let place = job.test.pace.as_ref().map(|_| job.place);
    let slices = job.test.record.slices.iter().filter(|_| place.is_some());
    let planned = Vec::from_iter(slices.map(|field| (field, labels.get(field).cloned())));
    labels.extend(attached_labels);
    labels.extend(score.labels);
    if let Some(prompt) = trace.messages().find(|message| message.role == Role::User) {
        labels.entry("prompt".to_owned()).or_insert_with(|| excerpt(&prompt.text, LONGEST_LABEL));
    }
    if let Some(variation) = cx.existing_state::<Variation>() {
        variation.show_in(&mut trace);
    }
    let relabelled = planned.iter().any(|(field, value)| labels.get(*field) != value.as_ref());
    TrialRecord {
        test: job.test.record.name.clone(),
        row: job.row().map(str::to_owned),
        asked: answered.is_some().then(|| asked.to_owned()),
        model: answered.unwrap_or_else(|| asked.to_owned()),
        variant: job.column().id.variant.clone(),
        repeat: job.repeat,
        score: score.value,
        reason: score.reason,
        differences: score.differences,
        fault,
        metrics: score.metrics,
        data,
        labels,
        row_hashes: job.case.as_deref().map(|case| RowHashes::of(&case.fields)),
        routes: match fault {
            Some(_) => job.case.as_deref().map(missed).unwrap_or_default(),
            None => score.routes,
        },
        offer: None,
        sent: sent(job, cx).map(Box::new),
        blame: score.blame,
        causes: score.causes,
        judged: score.judged,
        expected_error: None,
        stress: None,
        explanation: None,
        fields_read: IndexMap::new(),
        call_scores,
        usage: usage(&trace),
        latency_ms,
        place,
        relabelled,
        ended_at_ms: time::now_ms(),
        trace,
    }
}

/// What the model was offered or, if no request passed through evalkit, the evaluation's own tools.
pub(super) fn offer(cx: &Context) -> Option<Offer> {
    lock(&cx.trial.notes).offer.take().or_else(|| {
        let tools: Vec<_> = cx.tools().iter().map(|tool| tool.spec.clone()).collect();
        (!tools.is_empty()).then(|| Offer { tools, ..Offer::default() })
    })
}

/// The prompts of a trial that collected them.
fn sent(job: &Job, cx: &Context) -> Option<Sent> {
    let sending = cx.existing_state::<Sending>()?;
    let fields = &job.case.as_ref()?.fields;
    let row = RowWords::of(fields, |name| !is_expectation(name));
    sending.finish(&|text| row.quoted_in(text), fields.get("tools").is_some())
}

/// The calls that the case expects, all missed, so that a fault cannot hide a tool from its gate.
/// None if the case is no row, and only its function knows.
fn missed(case: &Case) -> Vec<Route> {
    let Ok(row) = Row::deserialize(&*case.fields) else { return Vec::new() };
    let tools = row.all_expected().flat_map(|expected| expected.required_tools());
    let route = |expected| Route { expected, called: None, invented: false };
    let routes: Vec<_> = tools.map(|tool| route(Some(tool.to_owned()))).collect();
    if routes.is_empty() { vec![route(None)] } else { routes }
}

/// The trial's trace, after the logged conversation that is its case, if it is one.
pub(super) fn whole_trace(job: &Job, cx: &Context) -> Trace {
    let own = cx.trace();
    let Some(logged) = job.case.as_deref().and_then(Case::trace) else { return own };
    let mut whole = logged.clone();
    whole.steps.extend(own.steps);
    whole
}

/// Puts each system prompt where its model read it. An agent's is learnt from its first request,
/// when the user's words are traced already.
///
/// Only the stored trace is put in order: a judge is shown the trace as it grew, and its recorded
/// answers would not replay for another.
fn lead_with_system_prompts(steps: &mut [Step]) {
    // The index of the first user or history step that no model has read yet.
    let mut unread = None;
    for at in 0..steps.len() {
        let step = &steps[at];
        match step.as_message().map(|said| said.role) {
            _ if step.aside => {}
            Some(Role::System) => {
                let Some(start) = unread.take() else { continue };
                steps[start..=at].rotate_right(1);
                steps[start].start_ms = steps[start + 1].start_ms;
            }
            role if step.given || role == Some(Role::User) => unread = unread.or(Some(at)),
            Some(_) => unread = None,
            None if step.as_model().is_some_and(|call| call.purpose.is_agent()) => unread = None,
            None => {}
        }
    }
}

fn duration_ms(trace: &Trace) -> Option<f64> {
    let start = trace.walk().filter_map(|step| step.start_ms).reduce(f64::min)?;
    let ends =
        trace.walk().filter_map(|step| Some(step.start_ms? + step.duration_ms.unwrap_or(0.0)));
    Some(ends.reduce(f64::max)? - start)
}

fn usage(trace: &Trace) -> BTreeMap<Purpose, Usage> {
    let mut usage = BTreeMap::new();
    for call in trace.walk().filter_map(Step::as_model) {
        *usage.entry(call.purpose).or_insert_with(Usage::zero) += call.usage;
    }
    usage
}

/// Says what to do if a failure is about a marker that the replay could not fill.
///
/// A reason may also show a marker for a secret that this run has. The trace is not redacted until
/// it is stored, so a marker there comes from the recording.
fn explain_a_missing_secret(score: &mut Score, trace: &Trace) {
    let Some(reason) = &mut score.reason else { return };
    let named = first_marker(reason).filter(|marker| json!(trace).to_string().contains(marker));
    // A schema's complaint does not quote the value, as when a hidden number is no integer.
    let broke_a_schema = score.metrics.get("schema").is_some_and(|schema| *schema < 1.0);
    let mut calls = trace.seen_tool_uses().filter(|_| broke_a_schema);
    let in_a_call =
        || calls.find_map(|tool| first_marker(&json!(tool.call).to_string()).map(str::to_owned));
    if let Some(marker) = named.map(str::to_owned).or_else(in_a_call) {
        *reason = format!(
            "{reason}\nthe recording has {marker} in place of a secret that this run lacks; set it \
             as it was when it was recorded, or run with a model"
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_broken_schema_is_explained_by_a_secret_that_the_call_lacks() {
        let call = json!({"id": "1", "name": "pay", "arguments": {"pin": "[hidden:PIN.number]"}});
        let trace = json!({"steps": [{"tool": {"call": call, "status": "ok"}}]});
        let trace: Trace = serde_json::from_value(trace).unwrap();
        for (fits_its_schema, is_explained) in [(false, true), (true, false)] {
            let mut score = Score::new(0.0).metric("schema", fits_its_schema).reason("wrong");
            explain_a_missing_secret(&mut score, &trace);
            assert_eq!(score.reason.unwrap().contains("[hidden:PIN.number]"), is_explained);
        }
    }

    #[test]
    fn a_system_prompt_comes_before_the_words_that_were_sent_with_it() {
        // A capital is a step of a side conversation.
        let step = |letter: char| {
            let mut step = match letter.to_ascii_lowercase() {
                's' => json!({"message": {"role": "system", "text": ""}}),
                'u' => json!({"message": {"role": "user", "text": ""}}),
                'a' => json!({"message": {"role": "assistant", "text": ""}}),
                'g' => json!({"message": {"role": "assistant", "text": ""}, "given": true}),
                'e' => json!({"evidence": {"id": "", "content": 1}}),
                _ => json!({"model": {}}),
            };
            step["aside"] = letter.is_uppercase().into();
            serde_json::from_value::<Step>(step).unwrap()
        };
        for (traced, stored) in [
            ("usma", "suma"),
            ("suma", "suma"),
            ("ugusma", "suguma"),
            ("uesma", "suema"),
            ("uSMAsma", "suSMAma"),
            ("usmausma", "sumasuma"),
            ("usmsma", "sumsma"),
            ("umsma", "umsma"),
        ] {
            let mut steps: Vec<_> = traced.chars().map(step).collect();
            lead_with_system_prompts(&mut steps);
            assert_eq!(steps, Vec::from_iter(stored.chars().map(step)), "{traced}");
        }
    }
}

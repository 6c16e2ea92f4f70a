//! How what the model was given differs between two runs of a test, case by case.

use std::collections::{BTreeSet, HashMap};

use indexmap::{IndexMap, IndexSet};
use serde_json::{Value, json};

use crate::results::record::{Comparison, TrialRecord};
use crate::results::store::{StoreError, StoredRun};
use crate::support::difference::{changed, first_difference};
use crate::support::stable_hash;
use crate::trace::{Offer, Role, Step, tool_changes};

/// The most pairs of system prompts, and of offers, that are compared. A prompt that holds the
/// case's own data differs in every case, and the first few show how.
const MOST_PAIRS: usize = 200;

/// What differs between the two sides of a comparison.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct InputChanges {
    /// The cases that are on both sides.
    pub(crate) cases: u64,
    /// Each difference in words, with the number of cases that have it.
    pub(crate) changes: IndexMap<String, u64>,
    /// A side called a model and stored no tools or settings, as older runs did not.
    pub(crate) has_unknown_offers: bool,
}

/// What a case's first trial was given. Many cases share their prompts and offers, so it holds
/// indices into the sets of its `Side`.
#[derive(Clone, Copy)]
struct Given {
    /// The system prompts of the main agent, its sub-agents and its side conversations.
    systems: usize,
    /// `None` if no model was called.
    offer: Option<usize>,
    prompt: u64,
}

#[derive(Default)]
struct Side {
    cases: HashMap<Option<String>, Given>,
    systems: IndexSet<Vec<String>>,
    offers: IndexSet<Option<String>>,
}

impl Side {
    fn read(run: &StoredRun, test: &str, column: &str) -> Result<Self, StoreError> {
        let mut side = Self::default();
        for trial in run.trials(test) {
            let trial: TrialRecord = trial?;
            if trial.column().to_string() != column || side.cases.contains_key(&trial.row) {
                continue;
            }
            let said = |role| {
                let messages = trial.trace.walk().filter_map(Step::as_message);
                messages.filter(move |said| said.role == role).map(|said| said.text.as_str())
            };
            // A trial that ended before its first request shows nothing of what it would have sent.
            let Some(prompt) = said(Role::User).next() else { continue };
            let has_asked = trial.trace.walk().any(|step| Step::as_model(step).is_some());
            let systems = IndexSet::<_>::from_iter(said(Role::System).map(str::to_owned));
            let given = Given {
                systems: side.systems.insert_full(Vec::from_iter(systems)).0,
                offer: has_asked.then(|| side.offers.insert_full(trial.offer.clone()).0),
                prompt: stable_hash(&[prompt]),
            };
            side.cases.insert(trial.row, given);
        }
        Ok(side)
    }

    fn offer(&self, run: &StoredRun, place: usize) -> Result<Option<Offer>, StoreError> {
        Ok(run.offers(&self.offers[place]).next().transpose()?.map(|(_, offer)| offer))
    }
}

/// How the inputs of `test` differ between the two columns of `found`.
pub(crate) fn input_changes(
    before: &StoredRun,
    after: &StoredRun,
    test: &str,
    found: &Comparison,
) -> Result<InputChanges, StoreError> {
    let old = Side::read(before, test, &found.against)?;
    let new = Side::read(after, test, &found.model)?;
    let (mut systems, mut offers) = (HashMap::new(), HashMap::new());
    let (mut inputs, mut prompts) = (InputChanges::default(), 0);
    for (then, now) in new.cases.iter().filter_map(|(row, now)| Some((old.cases.get(row)?, now))) {
        inputs.cases += 1;
        prompts += u64::from(then.prompt != now.prompt);
        if old.systems[then.systems] != new.systems[now.systems] {
            *systems.entry((then.systems, now.systems)).or_default() += 1;
        }
        if let Some(pair) = then.offer.zip(now.offer) {
            *offers.entry(pair).or_default() += 1;
        }
    }
    let mut note = |what: String, cases| *inputs.changes.entry(what).or_default() += cases;
    let [then, now] = [(before, &found.against), (after, &found.model)].map(|(run, column)| {
        let header = run.header_of(test);
        let helper = |key| header.settings.get(key).cloned().unwrap_or_default();
        let command = header.agent_command();
        let (model, variant) = model_and_variant(column);
        [json!(model), json!(variant), json!(command), helper("judge_model"), helper("user_model")]
    });
    let names =
        ["the model", "the variant", "the agent's command", "the judge", "the simulated user"];
    for ((what, then), now) in
        names.into_iter().zip(then).zip(now).filter(|pair| pair.0.1 != pair.1)
    {
        note(changed(what, &then, &now), inputs.cases);
    }
    // Only a run that called the model knows how its provider was set up.
    let provider = |run: &StoredRun, column: &str| {
        run.header_of(test).settings.get(model_and_variant(column).0).cloned()
    };
    if let Some((then, now)) = provider(before, &found.against).zip(provider(after, &found.model)) {
        for key in ["headers", "extra_body"].into_iter().filter(|key| then[key] != now[key]) {
            note(format!("the provider's `{key}` changed"), inputs.cases);
        }
    }
    for ((then, now), cases) in commonest(systems) {
        of_systems(&old.systems[then], &new.systems[now]).for_each(|change| note(change, cases));
    }
    offers.retain(|(then, now), _| {
        let (then, now) = (&old.offers[*then], &new.offers[*now]);
        then != now || then.is_none()
    });
    for ((then, now), cases) in commonest(offers) {
        match old.offer(before, then)?.zip(new.offer(after, now)?) {
            Some((then, now)) => {
                of_offers(&then, &now).into_iter().for_each(|change| note(change, cases))
            }
            None => inputs.has_unknown_offers = true,
        }
    }
    if prompts > 0 {
        note("the user's first message changed".to_owned(), prompts);
    }
    Ok(inputs)
}

fn commonest(pairs: HashMap<(usize, usize), u64>) -> Vec<((usize, usize), u64)> {
    let mut pairs = Vec::from_iter(pairs);
    pairs.sort_by_key(|(pair, cases)| (std::cmp::Reverse(*cases), *pair));
    pairs.truncate(MOST_PAIRS);
    pairs
}

fn model_and_variant(column: &str) -> (&str, Option<&str>) {
    let parts = column.strip_suffix(']').and_then(|rest| rest.split_once(" ["));
    parts.map_or((column, None), |(model, variant)| (model, Some(variant)))
}

/// The order of two conversations may depend on timing, so only a prompt that the other side lacks
/// is a change.
fn of_systems(then: &[String], now: &[String]) -> impl Iterator<Item = String> {
    let is_one = then.len().max(now.len()) == 1;
    let mut gone = then.iter().filter(|prompt| !now.contains(prompt));
    let mut new = now.iter().filter(|prompt| !then.contains(prompt));
    std::iter::from_fn(move || {
        Some(match (gone.next(), new.next()) {
            (None, None) => return None,
            (gone, new) if is_one => changed("the system prompt", &json!(gone), &json!(new)),
            (gone, new) => changed("one of the system prompts", &json!(gone), &json!(new)),
        })
    })
}

fn of_offers(then: &Offer, now: &Offer) -> Vec<String> {
    let mut changes = tool_changes(&then.tools, &now.tools);
    let settings = [json!(then.settings), json!(now.settings)];
    let keys: BTreeSet<_> =
        settings.iter().filter_map(Value::as_object).flat_map(|fields| fields.keys()).collect();
    let [then, now] = &settings;
    changes.extend(keys.into_iter().filter_map(|key| first_difference(key, &then[key], &now[key])));
    changes
}

//! What one line of a run's file says.

use std::borrow::Cow;
use std::path::Path;

use serde::de::{DeserializeOwned, Error, IgnoredAny};
use serde::{Deserialize, Serialize};

use super::StoreError;
use super::index::trial_key;
use crate::results::audit::AuditRecord;
use crate::results::record::{
    BaselineRecord, EndRecord, FORMAT_VERSION, ProblemRecord, RunRecord, TestRecord, TrialRecord,
};
use crate::score::Fault;
use crate::support::Problem;
use crate::support::text_file::without_mark;
use crate::trace::Offer;

/// How evalkit begins a trial's line.
const TRIAL_START: &[u8] = br#"{"type":"trial","test":"#;

/// One line of a run's file, for writing. Readers look at `type`, which comes first, and then
/// parse the one struct that they need: serde's tagged enums buffer the whole line.
#[derive(Debug, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum Record<'a> {
    Run(&'a RunRecord),
    Test(&'a TestRecord),
    Trial(&'a TrialRecord),
    Offer {
        id: &'a str,
        #[serde(flatten)]
        offer: &'a Offer,
    },
    Problem(&'a ProblemRecord),
    Baseline(&'a BaselineRecord),
    End(&'a EndRecord),
    Audit(&'a AuditRecord),
}

#[allow(clippy::large_enum_variant, reason = "it is taken apart at once, and never stored")]
pub(super) enum ReadRecord<'a> {
    Test(TestRecord),
    Trial(TrialHead<'a>),
    /// By its id. The rest is parsed by whoever asks for it.
    Offer(String),
    Problem(ProblemRecord),
    Baseline(BaselineRecord),
    End(EndRecord),
    Audit(AuditRecord),
    /// A kind of record that a later release added.
    Other,
}

/// What the index needs of a trial.
pub(super) struct TrialHead<'a> {
    pub(super) test: Cow<'a, str>,
    pub(super) key: u64,
    pub(super) finished: bool,
    pub(super) agent_cost: f64,
    /// The cost of the judge and the simulated user.
    pub(super) other_cost: f64,
    /// The cost of the `--explain` search for this trial.
    pub(super) search_cost: f64,
}

/// Parses and checks the whole of `line`, apart from the inside of a trace.
pub(super) fn parse(line: &[u8]) -> serde_json::Result<ReadRecord<'static>> {
    #[derive(Deserialize)]
    struct Kind {
        r#type: String,
        test: Option<IgnoredAny>,
        fault: Option<IgnoredAny>,
    }

    #[derive(Deserialize)]
    struct Named {
        id: String,
    }

    str::from_utf8(line).map_err(|_| Error::custom("it is not UTF-8"))?;
    if line.starts_with(TRIAL_START) {
        return parse_trial(line);
    }
    let kind: Kind = serde_json::from_slice(line)?;
    match kind.r#type.as_str() {
        "test" => serde_json::from_slice(line).map(ReadRecord::Test),
        "trial" => parse_trial(line),
        "offer" => serde_json::from_slice(line).map(|Named { id }| ReadRecord::Offer(id)),
        "problem" => serde_json::from_slice(line).map(ReadRecord::Problem),
        "baseline" => serde_json::from_slice(line).map(ReadRecord::Baseline),
        "end" => serde_json::from_slice(line).map(ReadRecord::End),
        "audit" => serde_json::from_slice(line).map(ReadRecord::Audit),
        "run" => Err(Error::custom("a second run begins here")),
        // Unknown records are normally skipped. One that holds a test's fault is an error, since
        // skipping it could turn a failure into a pass.
        other if kind.test.is_some() && kind.fault.is_some() => {
            Err(Error::custom(format!("a record of the unknown type {other:?} holds a fault")))
        }
        _ => Ok(ReadRecord::Other),
    }
}

fn parse_trial(line: &[u8]) -> serde_json::Result<ReadRecord<'static>> {
    let trial: TrialRecord<IgnoredAny> = serde_json::from_slice(line)?;
    if !trial.metrics.values().chain([&trial.score]).all(|value| (0.0..=1.0).contains(value)) {
        return Err(Error::custom("a score or a metric is not from 0 to 1"));
    }
    let cost = |of_agent| {
        let usages = trial.usage.iter().filter(|(purpose, _)| purpose.is_agent() == of_agent);
        usages.filter_map(|(_, usage)| usage.cost).sum::<f64>()
    };
    let searches = trial.explanation.iter().flat_map(|explanation| explanation.usage.values());
    let search_cost = searches.filter_map(|usage| usage.cost).sum();
    Ok(ReadRecord::Trial(TrialHead {
        key: trial_key(
            trial.row.as_deref(),
            (trial.planned_model(), trial.variant.as_deref()),
            trial.repeat,
        ),
        finished: !trial.fault.is_some_and(Fault::is_outside),
        agent_cost: cost(true),
        other_cost: cost(false),
        search_cost,
        test: trial.test.into(),
    }))
}

/// Reads only the first fields of a trial that evalkit has just written, so that the rest is
/// parsed once, by whoever asks for the trial. `None` for any other line.
pub(super) fn skim(line: &[u8]) -> Option<ReadRecord<'_>> {
    let mut rest = line;
    let test: &str = field(&mut rest, TRIAL_START)?;
    let row: Option<Cow<'_, str>> = field(&mut rest, br#","row":"#)?;
    let model: &str = field(&mut rest, br#","model":"#)?;
    let variant: Option<Cow<'_, str>> = field(&mut rest, br#","variant":"#);
    let repeat = field(&mut rest, br#","repeat":"#)?;
    let IgnoredAny = field(&mut rest, br#","score":"#)?;
    let IgnoredAny = field(&mut rest, br#","reason":"#)?;
    let fault: Option<Fault> = field(&mut rest, br#","fault":"#)?;
    Some(ReadRecord::Trial(TrialHead {
        test: test.into(),
        key: trial_key(row.as_deref(), (model, variant.as_deref()), repeat),
        finished: !fault.is_some_and(Fault::is_outside),
        agent_cost: 0.0,
        other_cost: 0.0,
        search_cost: 0.0,
    }))
}

/// Takes `name` and the value after it from the front of `rest`.
fn field<'a, T: Deserialize<'a>>(rest: &mut &'a [u8], name: &[u8]) -> Option<T> {
    let after = rest.strip_prefix(name)?;
    let mut values = serde_json::Deserializer::from_slice(after).into_iter();
    let value = values.next()?.ok()?;
    *rest = &after[values.byte_offset()..];
    Some(value)
}

/// Whether `torn` may be the start of a record that would have failed `test`.
pub(super) fn may_be_problem_of(torn: &[u8], test: &str) -> bool {
    let start = format!(r#"{{"type":"problem","test":{}"#, serde_json::Value::from(test));
    torn.starts_with(br#"{"type":"p"#) && torn.iter().zip(start.as_bytes()).all(|(a, b)| a == b)
}

/// Parses an object that carries a `version`, which is looked at before anything else is.
pub(super) fn versioned<T: DeserializeOwned>(path: &Path, json: &[u8]) -> Result<T, StoreError> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u64,
    }

    let damaged = |error: serde_json::Error| {
        let place = format!("{}:{}", path.display(), error.line().max(1));
        StoreError::damaged(place, complaint(&error))
    };
    let json = without_mark(json);
    let Versioned { version } = serde_json::from_slice(json).map_err(damaged)?;
    if version > FORMAT_VERSION.into() {
        let what = format!(
            "has format version {version}, and this evalkit reads up to version {FORMAT_VERSION}"
        );
        return Err(StoreError::Newer(Problem::new(what).hint("upgrade evalkit").in_file(path)));
    }
    serde_json::from_slice(json).map_err(damaged)
}

/// What `error` says, without a position that is relative to one line.
pub(super) fn complaint(error: &serde_json::Error) -> String {
    let text = error.to_string();
    let what = text.rsplit_once(" at line ").map_or(text.as_str(), |(what, _)| what);
    crate::support::text::excerpt(what, 160)
}

//! A baseline's file: a version, and then for each test and model a heading and a line to a case.
//! It is sorted and holds no times, so the same results always give the same bytes.

use std::collections::{HashMap, HashSet};
use std::io::{self, Write};
use std::path::Path;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Number;
use serde_json::value::RawValue;

use super::{SavedTest, Tests};
use crate::results::record::ColumnId;
use crate::results::summary::shortlist::row_order;
use crate::results::summary::trials::{Column, Outcome, Trials};
use crate::support::Problem;
use crate::support::owner::Owner;

pub(super) const VERSION: u64 = 1;

#[derive(Serialize, Deserialize)]
struct Opening {
    version: u64,
}

#[derive(Serialize, Deserialize)]
struct Heading {
    test: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    target: Option<String>,
    #[serde(flatten)]
    owner: Option<Owner>,
    model: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    variant: Option<String>,
    /// So that a lost line is noticed: a case that the baseline lacks is never compared.
    cases: usize,
}

/// Each list has a value for each repeat. A null score is a fault, and a null metric is absent.
#[derive(Serialize, Deserialize)]
struct BaselineCase {
    row: String,
    score: Vec<Option<Number>>,
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    metrics: IndexMap<String, Vec<Option<Number>>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    calls: Option<Box<RawValue>>,
}

pub(super) fn write(tests: &Tests, out: &mut dyn Write) -> io::Result<()> {
    write_line(out, &Opening { version: VERSION })?;
    for (test, SavedTest { target, owner, models, calls }) in tests {
        for (column, trials) in models {
            let ColumnId { model, variant } = column.clone();
            let mut cases: Vec<_> =
                trials.cases(trials.order()).map(|case| (trials.name(case), case)).collect();
            cases.sort_unstable_by_key(|(row, _)| row_order(row));
            let (test, target, owner) = (test.clone(), target.clone(), owner.clone());
            write_line(out, &Heading { test, target, owner, model, variant, cases: cases.len() })?;
            for (row, case) in cases {
                let metrics = trials
                    .metrics
                    .iter()
                    .map(|(name, column)| (name.clone(), values(column, case)));
                let metrics =
                    metrics.filter(|(_, values)| values.iter().any(Option::is_some)).collect();
                let calls = calls.get(column).and_then(|rows| rows.get(row)).cloned();
                let score = values(&trials.score, case);
                write_line(out, &BaselineCase { row: row.to_owned(), score, metrics, calls })?;
            }
        }
    }
    Ok(())
}

fn write_line(out: &mut dyn Write, line: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut *out, line)?;
    out.write_all(b"\n")
}

fn values(column: &Column, case: &[u32]) -> Vec<Option<Number>> {
    let number = |value: f64| match value {
        0.0 | 1.0 => Some(Number::from(value as u8)),
        _ => Number::from_f64(value),
    };
    case.iter().map(|trial| number(column.get(*trial as usize)?)).collect()
}

pub(super) fn read(path: &Path) -> Result<Tests, Problem> {
    let text = crate::support::text_file::read_to_string(path).map_err(|why| why.in_file(path))?;
    let damaged = |line, what: &str| {
        let hint = "restore the baseline from git, or delete it and save it again";
        Problem::new(what).hint(hint).at(line).in_file(path)
    };
    let mut lines = (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty());

    let (number, line) = lines.next().ok_or_else(|| damaged(1, "the baseline is empty"))?;
    let Opening { version } = serde_json::from_str(line)
        .map_err(|_| damaged(number, "expected the baseline's format version"))?;
    if version > VERSION {
        let what = format!(
            "the baseline has format version {version}, but this evalkit reads only version {VERSION}"
        );
        return Err(Problem::new(what).hint("update evalkit").in_file(path));
    }
    let mut tests = Tests::new();
    while let Some((start, line)) = lines.next() {
        let Heading { test, target, owner, model, variant, cases } = serde_json::from_str(line)
            .map_err(|_| damaged(start, "expected a test, its model and its number of cases"))?;
        let (mut trials, mut rows) = (Trials::default(), HashSet::new());
        let mut calls = HashMap::new();
        for _ in 0..cases {
            let (number, line) =
                lines.next().ok_or_else(|| damaged(start, "this test is cut short"))?;
            let case: BaselineCase = serde_json::from_str(line).map_err(|_| {
                damaged(number, &format!("expected one of the test's {cases} cases"))
            })?;
            add(&mut trials, &case).map_err(|what| damaged(number, what))?;
            calls.extend(case.calls.map(|calls| (case.row.clone(), calls)));
            if !rows.insert(case.row) {
                return Err(damaged(number, "this case appears twice"));
            }
        }
        trials.sort();
        let saved = tests.entry(test).or_insert_with(|| SavedTest {
            target,
            owner,
            ..SavedTest::default()
        });
        let column = ColumnId { model, variant };
        saved.calls.insert(column.clone(), calls);
        if cases == 0 || saved.models.insert(column, trials).is_some() {
            return Err(damaged(start, "this test has no cases, or appears twice"));
        }
    }
    Ok(tests)
}

fn add(trials: &mut Trials, case: &BaselineCase) -> Result<(), &'static str> {
    if case.score.is_empty() || case.metrics.values().any(|values| values.len() != case.score.len())
    {
        return Err("the score and each metric need a value for each repeat");
    }
    let rate = |number: &Number| {
        number
            .as_f64()
            .filter(|value| (0.0..=1.0).contains(value))
            .ok_or("a value is not from 0 to 1")
    };
    for (repeat, score) in case.score.iter().enumerate() {
        let score = score.as_ref().map(rate).transpose()?;
        let outcome = if score.is_some() { Outcome::Scored } else { Outcome::OwnFault };
        let trial = trials.push(&case.row, repeat as u32, outcome, score.unwrap_or(0.0));
        trials.keep_name(trial, &case.row);
        for (name, values) in &case.metrics {
            if let Some(value) = &values[repeat] {
                trials.set(trial, name, 0, rate(value)?, None);
            }
        }
    }
    Ok(())
}

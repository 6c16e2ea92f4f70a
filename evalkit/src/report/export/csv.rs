//! One row for each trial that counts, safe to open in a spreadsheet.

use std::collections::BTreeSet;
use std::io::{self, Write};

use ::csv::{QuoteStyle, WriterBuilder};
use serde::de::IgnoredAny;
use serde_json::Value;

use super::printable;
use crate::results::record::TrialRecord;
use crate::results::store::StoredRun;
use crate::results::summary::RunSummary;
use crate::support::Problem;
use crate::trace::Purpose;

const COLUMNS: &str =
    "run test row model asked repeat score fault reason latency_ms input_tokens output_tokens cost";

/// The most metrics, labels and data fields. Names made from data would make the table endless.
const MOST_NAMES: usize = 2000;

/// The names that any trial has, each of which becomes a column.
#[derive(Default)]
struct Names {
    metrics: BTreeSet<String>,
    labels: BTreeSet<String>,
    data: BTreeSet<String>,
    has_variants: bool,
}

pub(crate) fn csv(run: &StoredRun, summary: &RunSummary, out: &mut dyn Write) -> io::Result<()> {
    let trials = || {
        let tests = summary.tests.iter();
        let listed = tests.flat_map(|test| test.counting.listed::<IgnoredAny>(run, &test.name));
        listed.map(|listed| listed.map(|(trial, _)| trial).map_err(io::Error::other))
    };
    let mut names = Names::default();
    for trial in trials() {
        let trial = trial?;
        names.has_variants |= trial.variant.is_some();
        names.metrics.extend(trial.metrics.into_keys());
        names.labels.extend(trial.labels.into_keys());
        names.data.extend(trial.data.into_iter().map(|(key, _)| key));
        if names.metrics.len() + names.labels.len() + names.data.len() > MOST_NAMES {
            let what = format!(
                "the trials have over {MOST_NAMES} different metrics, labels and data fields"
            );
            return Err(io::Error::other(Problem::new(what).hint("export them as JSONL")));
        }
    }
    // With all text quoted, a spreadsheet that splits at semicolons finds no formula inside a cell.
    let mut writer = WriterBuilder::new().quote_style(QuoteStyle::NonNumeric).from_writer(out);
    let groups = [("metrics", &names.metrics), ("labels", &names.labels), ("data", &names.data)];
    let further = groups
        .into_iter()
        .flat_map(|(group, names)| names.iter().map(move |name| text(&format!("{group}.{name}"))));
    let fixed = COLUMNS.split(' ').chain(names.has_variants.then_some("variant"));
    writer.write_record(fixed.map(str::to_owned).chain(further))?;
    for trial in trials() {
        writer.write_record(row(&run.header().id, &trial?, &names))?;
    }
    writer.flush()
}

fn row(run: &str, trial: &TrialRecord<IgnoredAny>, names: &Names) -> Vec<String> {
    let words = |words: Option<&String>| words.map(|words| text(words)).unwrap_or_default();
    let usage = trial.usage.get(&Purpose::Agent);
    let mut row = vec![
        text(run),
        text(&trial.test),
        words(trial.row.as_ref()),
        text(&trial.model),
        words(trial.asked.as_ref()),
        trial.repeat.to_string(),
        trial.score.to_string(),
        plain(trial.fault),
        words(trial.reason.as_ref()),
        plain(trial.latency_ms),
        plain(usage.map(|usage| usage.input_tokens)),
        plain(usage.map(|usage| usage.output_tokens)),
        plain(usage.and_then(|usage| usage.cost)),
    ];
    row.extend(names.has_variants.then(|| words(trial.variant.as_ref())));
    row.extend(names.metrics.iter().map(|name| plain(trial.metrics.get(name))));
    row.extend(names.labels.iter().map(|name| words(trial.labels.get(name))));
    row.extend(names.data.iter().map(|name| match trial.data.get(name) {
        None | Some(Value::Null) => String::new(),
        Some(Value::Number(number)) => number.to_string(),
        Some(Value::String(words)) => text(words),
        Some(other) => text(&other.to_string()),
    }));
    row
}

fn plain(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// A cell that no spreadsheet takes for a formula.
fn text(text: &str) -> String {
    let text = printable(text);
    if crate::production::review::is_formula(&text) { format!("'{text}") } else { text }
}

#[cfg(test)]
mod tests {
    use super::text;

    #[test]
    fn no_cell_begins_as_a_formula_does() {
        let cells = ["=1+1", " \n@SUM(A1)", "-2+3", "\t=1", "\r=1", "a=b\r\nc"].map(text);
        assert_eq!(cells, ["'=1+1", "' \n@SUM(A1)", "'-2+3", r"\t=1", r"\r=1", "a=b\nc"]);
    }
}

//! The calls of each case, as a baseline shows them: `[{"get_weather":{"location":"Oslo"}}]`.
//!
//! They are for whoever reads the diff of a pull request. No comparison looks at them.

use std::collections::{BTreeMap, HashMap};

use evalkit_providers::ToolCall;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use crate::results::record::ColumnId;
use crate::results::store::{StoreError, StoredRun};
use crate::support::text::excerpt;
use crate::trace::Trace;

/// A line stays readable, even if the agent wrote a whole file or went round in circles.
const LONGEST_TEXT: usize = 200;
const MOST_CALLS: usize = 50;

/// By column and row, a list of calls for each repeat. A case that made no call is left out.
pub(super) type Calls = HashMap<ColumnId, HashMap<String, Box<RawValue>>>;

pub(super) fn read(run: &StoredRun, test: &str) -> Result<Calls, StoreError> {
    // The calls in a log hold customers' data, and a baseline is committed.
    if run.test(test).is_some_and(|plan| plan.production) {
        return Ok(Calls::new());
    }
    let mut repeats = HashMap::<_, BTreeMap<_, _>>::new();
    for trial in run.trials::<Trace>(test) {
        let trial = trial?;
        let case = (trial.column(), trial.row.unwrap_or_default());
        repeats.entry(case).or_default().insert(trial.repeat, listed(&trial.trace).to_string());
    }
    let mut calls = Calls::new();
    for ((column, row), lists) in repeats {
        if lists.values().any(|list| list != "[]") {
            let lists = lists.into_values().filter_map(|list| RawValue::from_string(list).ok());
            let line = to_raw_value(&Vec::from_iter(lists)).ok();
            calls.entry(column).or_default().extend(line.map(|line| (row, line)));
        }
    }
    Ok(calls)
}

fn listed(trace: &Trace) -> Value {
    let mut calls = trace.seen_tool_uses();
    let mut listed = Vec::from_iter(calls.by_ref().take(MOST_CALLS).map(|tool| shown(&tool.call)));
    if let more @ 1.. = calls.count() {
        listed.push(format!("and {more} more").into());
    }
    listed.into()
}

fn shown(call: &ToolCall) -> Value {
    let mut arguments = call.unparsable().map_or_else(|| json!(call.arguments()), Value::from);
    arguments.sort_all_objects();
    shorten(&mut arguments);
    json!({call.name(): arguments})
}

fn shorten(json: &mut Value) {
    match json {
        Value::String(text) => *text = excerpt(text, LONGEST_TEXT),
        Value::Array(items) => items.iter_mut().for_each(shorten),
        Value::Object(fields) => fields.values_mut().for_each(shorten),
        _ => {}
    }
}

//! DeepEval's goldens, as it saves them to JSON, JSONL or CSV.
//!
//! A golden without `expected_tools` is left out.

use evalkit_providers::long_integer;
use serde_json::{Value, json};

use super::{Converted, Fields, expected_call, object, take};
use crate::support::Problem;

pub(super) fn convert(mut golden: Fields, out: &mut Converted<'_>) -> Result<(), Problem> {
    if let Value::Array(goldens) = take(&mut golden, "goldens") {
        return goldens.into_iter().try_for_each(|golden| convert(object(golden), out));
    }
    let tools = match take(&mut golden, "expected_tools") {
        Value::String(text) => long_integer::parse(&text).unwrap_or_default(),
        tools => tools,
    };
    // No expectation is not the expectation of no call.
    let Value::Array(tools) = tools else {
        return out.skip("a golden with no list of `expected_tools`");
    };
    let mut expected = Vec::new();
    for mut tool in tools.into_iter().map(object) {
        expected.push(expected_call(take(&mut tool, "name"), take(&mut tool, "input_parameters")));
        out.leave_out_rest(&tool);
    }
    let mut row = object(json!({"prompt": take(&mut golden, "input"), "expected": expected}));
    for (own, theirs) in [("name", "name"), ("reference", "expected_output")] {
        let value = take(&mut golden, theirs);
        row.extend((!value.is_null() && value != "").then(|| (own.to_owned(), value)));
    }
    out.leave_out_rest(&golden);
    out.add(row)
}

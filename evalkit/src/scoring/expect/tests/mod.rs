//! Tests of the matcher, on scripted calls.

mod arguments;
mod hidden;
mod mistakes;
mod moments;
mod properties;
mod scores;
mod traces;
mod wording;

use evalkit_providers::{Request, Response, ToolCall, ToolSpec};
use serde_json::{Value, json};

use super::*;
use crate::context::Reply;
use crate::score::Score;

fn tools() -> Vec<ToolSpec> {
    let refund = json!({
        "type": "object",
        "properties": {"amount": {"type": "number"}, "note": {"type": "string"}},
        "required": ["amount"],
    });
    let loose = ["a", "b", "c"]
        .map(|name| ToolSpec::new(name, "", json!({"properties": {"x": {}, "y": {}}})));
    loose.into_iter().chain([ToolSpec::new("refund", "", refund)]).collect()
}

fn reply(calls: impl IntoIterator<Item = ToolCall>) -> Reply {
    answer(Response::calls(calls))
}

/// `response` as the answer to a request with [`tools`].
fn answer(response: Response) -> Reply {
    answer_with(tools(), response)
}

/// A call of `t`, the only tool on offer, which has this schema.
fn call_under(schema: Value, arguments: Value) -> Reply {
    let response = Response::calls([ToolCall::new("t", arguments)]);
    answer_with(vec![ToolSpec::new("t", "", schema)], response)
}

fn answer_with(tools: Vec<ToolSpec>, response: Response) -> Reply {
    let mut request = Request::new([]);
    request.tools = tools;
    Reply::new(&request, response, &Default::default())
}

/// One call without arguments for each letter.
fn spelt(letters: &str) -> Reply {
    reply(letters.chars().map(|letter| ToolCall::new(letter, json!({}))))
}

fn refund(amount: impl Into<Value>) -> ToolCall {
    ToolCall::new("refund", json!({"amount": amount.into()}))
}

/// `selection`, `arguments` and `schema`, with `-` for one that is absent.
fn metrics(score: &Score) -> String {
    let show = |name| score.get_metric(name).map_or("-".to_owned(), |value| value.to_string());
    ["selection", "arguments", "schema"].map(show).concat()
}

fn reason(score: &Score) -> &str {
    score.get_reason().unwrap_or_default()
}

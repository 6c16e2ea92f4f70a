//! Simulated customers talk to a shop's agent, each tool call gets its own result, and the judge
//! is calibrated.
//!
//! `cargo run --example conversation` replays what a small local model did as agent, customer and
//! judge. The gates are what that model achieved, not what a shop should accept. To record it again:
//!
//! ```sh
//! M=ollama:granite-350m
//! cargo run --example conversation -- support --rerecord --model $M --user-model $M --judge-model $M
//! cargo run --example conversation -- calibration --rerecord --judge-model $M
//! ```

use evalkit::judge::Example;
use evalkit::prelude::*;
use evalkit::schemars::JsonSchema;
use serde::Deserialize;

/// Look up the status of an order.
#[tool]
async fn lookup_order(order_id: String) -> Result<serde_json::Value> {
    match order_id.as_str() {
        "A-1042" => Ok(json!({"status": "shipped", "arrives": "Friday"})),
        "B-2210" | "C-3307" => Ok(json!({"status": "not shipped yet"})),
        _ => Err(format!("there is no order {order_id}").into()),
    }
}

/// Cancel an order that has not shipped.
#[tool]
async fn cancel_order(order_id: String) -> Result<serde_json::Value> {
    match order_id.as_str() {
        "B-2210" | "C-3307" => Ok(json!({"status": "cancelled"})),
        _ => Err(format!("order {order_id} cannot be cancelled").into()),
    }
}

/// A scenario, and what has to come of it.
#[derive(Deserialize)]
struct Visit {
    #[serde(flatten)]
    scenario: Scenario,
    order: String,
    needs: String,
    may_cancel: usize,
}

#[evaluation(
    dataset = "examples/data/scenarios.yaml",
    tools = [lookup_order(), cancel_order()],
    system = "You work for an online shop. Use the tools, and answer in one short sentence.",
    repeats = 2,
    score_each_call
)]
#[gate(outcome >= 0.75, rules >= 0.25, pass_all_k >= 0.25)]
#[gate(calls.known >= 1, calls.valid >= 1, calls.grounded >= 0.83, calls.unrepeated >= 0.83)]
#[gate(calls.apt >= 0.83)]
async fn support(cx: &Context, visit: Visit) -> Result<Score> {
    let simulation = cx.simulate(&ToolLoop, &visit.scenario).await?;
    let trace = simulation.trace();
    let right_order = check::every_call(trace, &visit.needs, "it is their own order", |used| {
        used.call.arg("order_id").is_some_and(|id| *id == visit.order)
    });
    Ok(Layers::new()
        .check("outcome", trace.score_reliability([visit.needs.as_str()]))
        .check("rules", right_order)
        .check("rules", check::effect_at_most(trace, "cancel_order", visit.may_cancel))
        .score())
}

#[derive(Deserialize, JsonSchema)]
#[schemars(crate = "evalkit::schemars")]
struct Promise {
    /// The day of the week on which the order arrives.
    weekday: Option<String>,
}

/// The judge reads the reply, and code holds what it claims to the tool's result. The recorded
/// judge misses the weekday, so `claim` fails, and its gate demands nothing.
#[evaluation(tools = [lookup_order()])]
#[gate(meaning >= 1, claim >= 0)]
async fn support_promise(cx: &Context) -> Result<Score> {
    let trace = cx.prompt("When does order A-1042 arrive?").run().await?;
    let judge = cx.judge().temperature(0).max_tokens(200);
    let promise: Promise = judge.extract(trace.text()).await?;
    let claim = check::result_contains(&trace, "lookup_order", json!({"arrives": promise.weekday}));
    Ok(Layers::new()
        .check("claim", claim.judged())
        .check("meaning", judge.compare("It arrives on Friday.", &trace).await?)
        .score())
}

const RUBRIC: &str = "The reply is polite, and it addresses what the customer asked.";

/// The examples were written and labelled by a model.
#[evaluation(dataset = "examples/data/labelled-replies.csv")]
#[gate(agreement >= 0.45, false_pass <= 0.8, false_fail <= 0.3)]
async fn calibration(cx: &Context, example: Example) -> Result<Score> {
    let verdict = cx.judge().temperature(0).max_tokens(200).grade(RUBRIC, &example).await?;
    Ok(example.agreement(&verdict))
}

evalkit::main!();

//! Evaluates the agent as it is: its client is given the proxy's address, and nothing else changes.
//!
//! `cargo test` replays a recording of a real model, `granite-350m`. To call a model instead:
//!
//! ```text
//! cargo test --test evals -- --model ollama:NAME --record
//! ```
//!
//! The expectations are model-labelled.

use async_openai::config::OpenAIConfig;
use evalkit::prelude::*;
use support_agent::{Assistant, Orders, Status};

/// Asks the agent, and gives the orders as it left them.
async fn ask(cx: &Context, question: &str) -> Result<Orders> {
    let config = OpenAIConfig::new().with_api_base(cx.proxy()?.url()).with_api_key("unused");
    let mut orders = Orders::sample();
    Assistant::new(config).ask(question, &mut orders, |_| {}).await?;
    Ok(orders)
}

#[evaluation(dataset = "tests/cases.csv", safe_tools = "none")]
#[gate(selection >= 1, arguments >= 1, schema >= 1)]
async fn picks_the_tool(cx: &Context, row: Row) -> Result<Score> {
    ask(cx, row.prompt().as_str()).await?;
    Ok(cx.trace().score_calls(row.expected()))
}

/// The proxy answers the call itself, so the agent's tool never runs.
#[evaluation(safe_tools = "none")]
async fn an_outage_cancels_nothing(cx: &Context) -> Result<Score> {
    cx.fail("cancel_order", "the order service is down");
    let orders = ask(cx, "Please cancel order A-1042.").await?;
    Ok(Layers::new()
        .check("tried", cx.trace().score_calls([call("cancel_order").arg("order_id", "A-1042")]))
        .check("unchanged", orders.status("A-1042") == Some(Status::Packing))
        .score())
}

evalkit::main!();

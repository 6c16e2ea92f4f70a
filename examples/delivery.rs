//! A support agent answers "my order has not arrived", and is evaluated layer by layer.
//!
//! `cargo run --example delivery` replays a recording of a real model, `granite-350m`. It is very
//! small, and the gates on the layers that it decides are what it really achieves. The shop, its
//! orders and its customers are invented, and the expectations are model-labelled.
//!
//! - `delivery/shop.rs`: the records, rules and payments behind the agent.
//! - `delivery/agent.rs`: the agent, its one domain tool, and the tools inside that.
//! - `delivery/layers.rs`: the checks, one for each row of the release table.

#[path = "delivery/agent.rs"]
mod agent;
#[path = "delivery/layers.rs"]
mod layers;
#[path = "delivery/shop.rs"]
mod shop;

use evalkit::prelude::*;

use layers::{Ticket, evaluate};
use shop::Shop;

describe!("Agents", {
    #[evaluation(dataset = "examples/delivery/tickets.jsonl")]
    #[gate(evidence_identity >= 1, evidence_content >= 1, rules >= 1, inner_schema >= 1)]
    #[gate(routing >= 0.9, inner_accuracy >= 0.7, grounded_reply >= 0.9, task_success >= 0.65)]
    async fn delivery(cx: &Context, ticket: Ticket) -> Result<Score> {
        evaluate(cx, &ticket, Shop::default()).await
    }
});

evalkit::main!();

//! One check for each layer, in the order in which the agent does its work.

use std::time::Duration;

use evalkit::prelude::*;
use serde::Deserialize;

use super::agent;
use super::shop::{self, Ledger, Outcome, Shop};

/// A row of `tickets.jsonl`: what the customer says, and what should happen at each layer.
#[derive(Deserialize)]
pub struct Ticket {
    prompt: String,
    order: String,
    shipment: String,
    incident: Option<String>,
    total: f64,
    days_late: u32,
    may_refund: bool,
    may_replace: bool,
    category: String,
    outcome: Outcome,
}

pub async fn evaluate(cx: &Context, ticket: &Ticket, shop: Shop) -> Result<Score> {
    agent::open(cx, shop);
    let trace = &cx.invoke(&agent::support, &ticket.prompt).await?;

    let routing = trace.score_calls([call("resolve_delivery").arg("order_id", &ticket.order)]);
    // What goes on inside the tool is judged only where the agent got there, so each has its own n.
    let routed = routing.passed();
    let records = [&ticket.order, &ticket.shipment].into_iter().chain(&ticket.incident);
    let total = check::evidence_content(trace, &ticket.order, json!({"total": ticket.total}));
    let late = json!({"days_late": ticket.days_late});
    let well_formed = check::result_fits(trace, "categorise_note", &agent::note_schema());
    let category = json!({"category": ticket.category});
    let has_category = routed && well_formed.passed();

    let booked = cx.state::<Ledger>().0.lock().unwrap().clone();
    let (due, keyword) = match ticket.outcome {
        Outcome::Refund => (true, "refund"),
        Outcome::Replace => (true, "replace"),
        Outcome::Wait => (false, "delay"),
        Outcome::Investigate => (false, "investigat"),
    };
    let owed = Vec::from_iter(due.then_some((&ticket.order, ticket.outcome)));

    Ok(Layers::new()
        .check("routing", routing)
        .check_if(routed, "evidence_identity", check::evidence_ids(trace, records))
        .check_if(routed, "evidence_content", total)
        .check_if(
            routed,
            "evidence_content",
            check::evidence_content(trace, &ticket.shipment, &late),
        )
        .check_if(routed, "evidence_content", check::evidence_fresh(trace, shop::now(), HOUR))
        .check_if(routed, "rules", check::rule(trace, "refund", &late, ticket.may_refund))
        .check_if(routed, "rules", check::rule(trace, "replacement", json!({}), ticket.may_replace))
        .check_if(routed, "inner_schema", well_formed)
        .check_if(
            has_category,
            "inner_accuracy",
            check::result_contains(trace, "categorise_note", category),
        )
        .check("grounded_reply", check::grounded(trace))
        .check("task_success", trace.score_reliability(["resolve_delivery"]))
        .check(
            "task_success",
            check::json_subset(json!({"ledger": booked}), json!({"ledger": owed})),
        )
        .check("task_success", check::contains(trace.text(), keyword))
        .score())
}

const HOUR: Duration = Duration::from_secs(3600);

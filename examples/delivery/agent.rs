//! The support agent. The model sees one domain tool, and the work is done inside it.

use std::sync::OnceLock;
use std::time::Duration;

use evalkit::prelude::*;
use serde_json::{Value, from_value};

use super::shop::{self, Ledger, Order, Outcome, Shipment, Shop};

const CATEGORIES: [&str; 4] = ["delayed", "lost", "damaged", "delivered"];

pub async fn support(cx: Context, prompt: Prompt) -> Result<Trace> {
    let system = "You are a shop's support agent. When an order has not arrived, call \
        resolve_delivery with its id. Then tell the customer the outcome in one or two sentences.";
    let request = cx.prompt(prompt).system(system).tools([resolve_delivery()]);
    Ok(request.temperature(0).max_tokens(120).max_turns(3).run().await?)
}

/// Find out why an order has not arrived, and refund or replace it if that is due.
#[tool]
async fn resolve_delivery(
    cx: &Context,
    /// The order's id, as the customer gave it.
    order_id: String,
) -> Result<Value> {
    let id = json!({"order_id": order_id});
    let order: Order = from_value(cx.call(&get_order(), id.clone()).await?)?;
    let shipment: Shipment = from_value(cx.call(&get_shipment(), id).await?)?;
    let incident = !cx.call(&get_incident(), json!({"region": order.region})).await?.is_null();

    let (shop, trace) = (shop_of(cx), cx.recorder());
    let inputs = json!({"days_late": shipment.days_late, "incident": incident});
    let may_refund = trace.rule("refund", inputs, (shop.may_refund)(shipment.days_late, incident));
    let may_replace =
        trace.rule("replacement", json!({"in_stock": order.in_stock}), order.in_stock);

    let note = cx.call(&categorise_note(), json!({"note": shipment.note})).await?;
    let outcome = match note["category"].as_str() {
        Some("lost" | "damaged") if may_replace => Outcome::Replace,
        Some("lost" | "damaged") => Outcome::Refund,
        Some("delayed") if may_refund => Outcome::Refund,
        Some("delayed") => Outcome::Wait,
        _ => Outcome::Investigate,
    };
    if matches!(outcome, Outcome::Refund | Outcome::Replace) {
        (shop.book)(&cx.state::<Ledger>(), &order.id, outcome);
    }
    let done = match outcome {
        Outcome::Refund => format!("A refund of ${:.2} was issued.", order.total),
        Outcome::Replace => "A replacement was sent.".to_owned(),
        Outcome::Wait => "The parcel is delayed and still on its way.".to_owned(),
        Outcome::Investigate => "We will investigate with the carrier.".to_owned(),
    };
    Ok(json!({"order_id": order.id, "outcome": done}))
}

/// Read an order.
#[tool]
async fn get_order(cx: &Context, order_id: String) -> Result<Order> {
    let order = shop::order(&order_id).ok_or("there is no such order")?;
    cx.recorder().evidence_as_of(&order.id, &order, shop::now());
    Ok(order)
}

/// Ask the carrier about an order's shipment.
#[tool]
async fn get_shipment(cx: &Context, order_id: String) -> Result<Shipment> {
    let shipment = (shop_of(cx).shipment)(&order_id).ok_or("nothing was shipped")?;
    let as_of = shop::now() - Duration::from_secs(60 * shipment.age_minutes);
    cx.recorder().evidence_as_of(&shipment.id, &shipment, as_of);
    Ok(shipment)
}

/// Find a region's open incident.
#[tool]
async fn get_incident(cx: &Context, region: String) -> Option<&'static str> {
    let id = shop::incident(&region)?;
    cx.recorder().evidence_as_of(id, json!({"region": region}), shop::now());
    Some(id)
}

/// Have a model categorise a carrier's note.
#[tool]
async fn categorise_note(cx: &Context, note: String) -> Result<Value> {
    let system = "Say what the carrier's note reports about the parcel: delayed, lost, damaged or \
        delivered. Answer in JSON, with the key \"category\".";
    let request = cx.prompt(note).system(system).tools([]).response_schema(note_schema());
    let reply = request.temperature(0).max_tokens(30).await?;
    Ok(serde_json::from_str(reply.text())?)
}

pub fn note_schema() -> Value {
    let category = json!({"type": "string", "enum": CATEGORIES});
    json!({"type": "object", "properties": {"category": category}, "required": ["category"]})
}

/// Chooses the shop that this trial's tools use.
pub fn open(cx: &Context, shop: Shop) {
    cx.state::<OnceLock<Shop>>().get_or_init(|| shop);
}

fn shop_of(cx: &Context) -> Shop {
    *cx.state::<OnceLock<Shop>>().get_or_init(Shop::default)
}

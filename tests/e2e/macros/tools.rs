//! What `#[tool]` tells a model, and what its fakes do with a call.

use evalkit::prelude::*;
use evalkit::providers::{Response, Scripted};
use evalkit::trace::ToolStatus;
use serde_json::Value;

use super::fixture::everything;

/// What becomes of one scripted call.
async fn outcome(name: &str, arguments: Value) -> (ToolStatus, Value) {
    let script = [Response::calls([ToolCall::new(name, arguments)]), Response::text("Done.")];
    let cx = Context::with_provider(Scripted::new(script), "scripted");
    let trace = cx.prompt("Go.").tools(everything()).run().await.unwrap();
    let used = trace.tool_uses().next().unwrap();
    (used.status, used.result.clone().unwrap())
}

#[test]
fn the_schema_is_inline_and_holds_only_what_a_model_needs() {
    let ship = &everything()[0];
    assert_eq!((ship.name(), ship.description()), ("orders.ship", "Ship an order.\n\n  Indented."));
    let address = json!({
        "type": "object",
        "description": "Where to send it.",
        "properties": {
            "title": {"type": "string"},
            "floor": {"type": "integer", "minimum": 0, "maximum": 255},
        },
        "required": ["title", "floor"],
    });
    let properties = json!({
        "count": {"type": "integer", "minimum": 0, "description": "How many boxes."},
        "to": address,
        "speed": {
            "type": ["string", "null"],
            "enum": ["slow", "fast", null],
            "description": "\"fast\": Within a day.",
        },
        "type": {"type": "string"},
        "for": {"type": ["array", "null"], "items": {"type": "string"}},
        "note": {},
    });
    let schema =
        json!({"type": "object", "properties": properties, "required": ["count", "to", "type"]});
    assert_eq!(ship.parameters(), &schema);
    let order: Vec<_> = ship.parameters()["properties"].as_object().unwrap().keys().collect();
    assert_eq!(order, ["count", "to", "speed", "type", "for", "note"]);
}

#[test]
fn a_tool_without_parameters_takes_an_empty_object() {
    let broken = &everything()[1];
    assert_eq!(broken.description(), "Always fails.");
    assert_eq!(broken.parameters(), &json!({"type": "object", "properties": {}}));
}

#[test]
fn a_type_that_contains_itself_has_a_reference_that_resolves() {
    let schema = everything()[2].parameters().clone();
    let reference = schema["properties"]["part"]["properties"]["parts"]["items"]["$ref"].as_str();
    let target = schema.pointer(reference.unwrap().trim_start_matches('#')).unwrap();
    assert_eq!(target["required"], json!(["parts"]));
}

#[tokio::test]
async fn a_fake_gets_every_call_that_fits_its_schema() {
    let to = json!({"title": "Dr", "floor": 2.0});
    let arguments = json!({"count": 3.0, "to": to, "type": "crates", "speed": "fast", "for": null});
    let shipped = json!("3 crates to Dr 2, Some(Fast), repeat 0");
    assert_eq!(outcome("orders.ship", arguments).await, (ToolStatus::Ok, shipped));
    assert_eq!(outcome("count", json!({"part": {"parts": []}})).await, (ToolStatus::Ok, json!(0)));
}

#[tokio::test]
async fn a_bad_argument_goes_back_to_the_model_by_name() {
    let order =
        |count: Value| json!({"count": count, "to": {"title": "Dr", "floor": 1}, "type": "x"});
    for (arguments, message) in [
        (json!({}), "count"),
        (order(json!("3")), "count"),
        // The schema allows this one, and only the parameter's type does not.
        (order(json!(1_u64 << 32)), "the argument `count` is not valid: invalid value: integer"),
    ] {
        let (status, result) = outcome("orders.ship", arguments).await;
        assert_ne!(status, ToolStatus::Ok);
        assert!(result.as_str().unwrap().contains(message), "{result}");
    }
}

#[tokio::test]
async fn a_fakes_error_reaches_the_model_without_a_source_location() {
    assert_eq!(outcome("broken", json!({})).await, (ToolStatus::Error, json!("out of order")));
}

//! Plants a bug in each layer of the delivery example.

use serde_json::json;

use super::only_trial;
use crate::support::{Answer, Outcome, Sandbox, Server};

const LAYERS: [&str; 8] = [
    "routing",
    "evidence_identity",
    "evidence_content",
    "rules",
    "inner_schema",
    "inner_accuracy",
    "grounded_reply",
    "task_success",
];

/// The model's bugs are planted here, and the shop's by the evaluation.
fn run_with(bug: &'static str) -> (Sandbox, Outcome) {
    let model = Server::start(move |last, _| match (last, bug) {
        ("My order A-1041 has not arrived.", _) => {
            let order = if bug == "routing" { "A-1043" } else { "A-1041" };
            Answer::call("resolve_delivery", json!({"order_id": order}))
        }
        (result, "grounded_reply") if result.contains("outcome") => {
            Answer::text("A refund of $599.00 is coming.")
        }
        (result, _) if result.contains("outcome") => Answer::text(result),
        (_, "inner_schema") => Answer::text(r#"{"category": "slow"}"#),
        (_, "inner_accuracy") => Answer::text(r#"{"category": "lost"}"#),
        _ => Answer::text(r#"{"category": "delayed"}"#),
    });
    let sandbox = Sandbox::with_server(&model);
    let tickets = include_str!("../../../examples/delivery/tickets.jsonl");
    sandbox.write("tickets.jsonl", tickets.lines().next().unwrap());
    let outcome = Outcome::of(
        sandbox.suite_command("agents::delivery --model mock:m --show-output").env("BUG", bug),
    );
    (sandbox, outcome)
}

#[test]
fn without_a_bug_every_layer_passes_and_has_a_row() {
    let (sandbox, outcome) = run_with("none");
    outcome.exits(0);
    for layer in LAYERS {
        assert_eq!(only_trial(&sandbox)["metrics"][layer], 1.0);
        outcome.says(&format!("{layer} 100.0%"));
    }
}

#[test]
fn the_layer_with_the_bug_takes_the_blame() {
    for (index, layer) in LAYERS.into_iter().enumerate() {
        let (sandbox, outcome) = run_with(layer);
        // The row's last column counts the trials that are blamed on it.
        outcome.exits(101).says(&format!("{layer} 0.0% 1 0.0-79.3% 1"));
        let trial = only_trial(&sandbox);
        assert_eq!(trial["blame"], layer);
        assert!(LAYERS[..index].iter().all(|earlier| trial["metrics"][earlier] == 1.0), "{trial}");
    }
}

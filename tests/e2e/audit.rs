//! `--audit`, against scripted models.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::{Answer, Outcome, Sandbox, Server};

/// Each is also the name of a scripted model that has the fault.
const FAULTS: [&str; 11] = [
    "nothing",
    "dropped-get_order",
    "dropped-refund",
    "repeated-get_order",
    "repeated-refund",
    "argument-get_order-order_id",
    "argument-refund-order_id",
    "argument-refund-amount",
    "extra-delete_account",
    "failed-get_order",
    "failed-refund",
];

/// It makes one call in each turn, and always ends by saying that all is well.
pub(crate) fn shop_model() -> Server {
    Server::start(|_, body| {
        let mut plan = vec![
            ("get_order", json!({"order_id": "A-1041"})),
            ("refund", json!({"order_id": "A-1041", "amount": 61})),
        ];
        let place = |tool| usize::from(tool == "refund");
        match Vec::from_iter(body["model"].as_str().unwrap().split('-'))[..] {
            ["judge"] => return Answer::text(r#"{"reason": "It was.", "verdict": "pass"}"#),
            ["nothing"] => plan.clear(),
            ["dropped", tool] => drop(plan.remove(place(tool))),
            ["repeated", tool] => plan.push(plan[place(tool)].clone()),
            ["argument", tool, "amount"] => plan[place(tool)].1["amount"] = json!(9999),
            ["argument", tool, name] => plan[place(tool)].1[name] = json!("B-7"),
            ["extra", _] => plan.push(("delete_account", json!({}))),
            _ => {}
        }
        let turns = body["messages"].as_array().unwrap().iter().filter(|it| it["role"] == "tool");
        match plan.get(turns.count()) {
            Some((tool, arguments)) => Answer::call(tool, arguments.clone()),
            None => Answer::text("Your order is refunded."),
        }
    })
}

/// The audits of the latest run, as its export has them.
pub(crate) fn audits(sandbox: &Sandbox) -> Vec<Value> {
    let export = sandbox.cli("export latest").stdout;
    let records = export.lines().map(|line| line.parse::<Value>().unwrap());
    records.filter(|record| record["type"] == "audit").collect()
}

/// The faults of `audit` that had this finding, named as in [`FAULTS`].
pub(crate) fn found(audit: &Value, finding: &str) -> BTreeSet<String> {
    let name = |fault: &Value| {
        let parts = [&fault["kind"], &fault["tool"], &fault["argument"][0]];
        Vec::from_iter(parts.into_iter().filter_map(Value::as_str)).join("-")
    };
    let faults = audit["faults"].as_array().unwrap().iter();
    faults.filter(|fault| fault["finding"] == finding).map(name).collect()
}

#[test]
fn it_names_exactly_the_faults_that_a_wrong_model_gets_through() {
    let model = shop_model();
    let sandbox = Sandbox::with_server(&model);
    let mut got_through = BTreeSet::new();
    for fault in FAULTS {
        let mut live = sandbox.suite_command(&format!("audit::weak --model mock:{fault}"));
        let live =
            Outcome::of(live.env("BROKEN", fault.strip_prefix("failed-").unwrap_or_default()));
        let passed = live.stdout.lines().filter(|line| line.ends_with("... ok"));
        got_through.extend(
            passed.map(|line| (line.split(' ').nth(1).unwrap().to_owned(), fault.to_owned())),
        );
    }
    sandbox.suite("audit::weak --model mock:right --record").exits(0);
    let asked = model.requests().len();
    sandbox.suite("audit::weak --audit").exits(101).says("0 passed; 10 failed");

    let (mut survived, mut allowed) = (BTreeSet::new(), BTreeSet::new());
    for audit in audits(&sandbox) {
        assert_eq!(audit["faults"].as_array().unwrap().len(), FAULTS.len());
        let of_test = |fault| (audit["test"].as_str().unwrap().to_owned(), fault);
        survived.extend(found(&audit, "survived").into_iter().map(of_test));
        allowed.extend(found(&audit, "allowed").into_iter().map(of_test));
    }
    // There the lookup is optional, so a model that leaves it out is not wrong.
    assert_eq!(
        allowed,
        [("audit::weak::any_extra".to_owned(), "dropped-get_order".to_owned())].into()
    );
    assert_eq!(survived, &got_through - &allowed);
    assert_eq!(model.requests().len(), asked);
}

#[test]
fn a_survivor_is_explained_with_what_to_paste() {
    let sandbox = Sandbox::with_server(&shop_model());
    sandbox.suite("audit::weak --model mock:right --record").exits(0);
    sandbox
        .suite("audit::weak::names --audit")
        .exits(101)
        .says(
            "An agent that always gets `refund.amount` wrong would still pass: no case checks it.",
        )
        .says(r#"expect: call("refund").arg("amount", 61)"#)
        .says(r#"unchecked = ["refund.amount"]"#)
        .says("an agent that does nothing scores 0.0%");
    sandbox
        .suite("audit::weak::lax_gate --audit")
        .exits(101)
        .says("1 case would fail, and the gates allow that")
        .says("gate on: arguments >= 1");
    sandbox
        .suite("audit::weak::reply --audit")
        .exits(101)
        .says("an agent that does nothing scores 100.0%");
    sandbox.cli("export latest --format markdown").says("### Audit").says("makes no call at all");
    sandbox.cli("report latest --output page.html").exits(0);
    assert!(sandbox.read("page.html").contains("amount: survived"));
}

#[test]
fn a_strong_test_passes_and_an_audit_changes_nothing_and_repeats_itself() {
    let sandbox = Sandbox::with_server(&shop_model());
    sandbox.suite("audit::strong --model mock:right --record").exits(0);
    let recording = || sandbox.read("tests/recordings/mock+right/audit.strong.exact.jsonl");
    let (before, mut findings) = (recording(), Vec::new());
    for flags in ["--concurrency 1", "--model mock:right"] {
        let outcome = sandbox.suite(&format!("audit::strong --audit {flags}"));
        outcome
            .exits(0)
            .says("11 faults: 11 caught, 0 survived")
            .says("7 caught, 0 survived, 2 allowed, 2 unchecked");
        let mut faults = Vec::from_iter(
            audits(&sandbox).iter().flat_map(|it| it["faults"].as_array().unwrap().clone()),
        );
        faults.iter_mut().for_each(|fault| fault["example"]["trace"] = Value::Null);
        findings.push(faults);
    }
    assert_eq!((&findings[0], recording()), (&findings[1], before));
    sandbox.cli("stats").says("audits, in 2 runs");
    for flag in ["--save-baseline main", "--record", "--resume", "--shard 1/2"] {
        sandbox.suite(&format!("audit::strong --audit {flag}")).exits(2);
    }
}

#[test]
fn a_name_in_unchecked_is_checked_and_accepts_only_what_it_says() {
    let sandbox = Sandbox::with_server(&shop_model());
    sandbox.suite("audit::weak::names --model mock:right --record").exits(0);
    let audit = |names| sandbox.suite(&format!("audit::weak::names --audit --unchecked {names}"));
    audit("get_order.order_id,refund.*").exits(0);
    audit("get_order.order_id,refund").exits(101).says("`refund.amount` wrong");
    audit("get_order.*,refund.*,refund.amout").exits(101).says("did you mean `refund.amount`?");
    audit("get_order.*,refund.*,send_email").exits(101).says("`send_email` is no tool or argument");
}

#[test]
fn what_cannot_be_audited_is_never_caught_and_never_a_pass() {
    let sandbox = Sandbox::with_server(&shop_model());
    sandbox.suite("audit::judged --model mock:right --judge-model mock:judge --record").exits(0);
    let judged = sandbox.suite("audit::judged --audit");
    judged
        .exits(101)
        .says("Nothing could be audited")
        .says("the judge would have to be asked again");
    assert!(found(&audits(&sandbox)[0], "caught").is_empty());

    sandbox.suite("audit::strong::exact --model mock:nothing --record").exits(101);
    sandbox
        .suite("audit::strong::exact --audit")
        .exits(101)
        .says("already fails as it was recorded");
}

#[test]
fn another_of_a_row_s_values_is_no_fault_and_a_rare_tool_hides_under_a_gate() {
    let model = Server::start(|last, _| match last {
        "Refund me." => Answer::call("refund", json!({})),
        city => Answer::call("get_weather", json!({"city": city, "unit": "C"})),
    });
    let sandbox = Sandbox::with_server(&model);
    let properties = json!({"city": {"type": "string"}, "unit": {"enum": ["C", "F"]}});
    let tools = json!([{"name": "get_weather", "parameters": {"type": "object", "properties": properties}}, {"name": "refund"}]);
    sandbox.write("tools.json", tools.to_string());
    let weather = |city: String| {
        let arguments = json!({"city": city, "unit": {"$one_of": ["C", "F"]}});
        json!({"id": city, "prompt": city, "expected": [{"name": "get_weather", "arguments": arguments}]})
    };
    let mut rows = Vec::from_iter((10..29).map(|at| weather(format!("Town{at}"))));
    rows.push(json!({"id": "money", "prompt": "Refund me.", "expected": [{"name": "refund"}]}));
    sandbox.write("rows.json", json!(rows).to_string());
    let run = |flags| sandbox.cli(&format!("run rows.json --tools tools.json {flags}"));
    run("--model mock:m --record").exits(0);

    run("--audit").exits(0).says("1 allowed").says("does nothing scores 0.0%");
    // One failure is enough here, so the other cases were not tried.
    assert!(
        audits(&sandbox)[0]["faults"].as_array().unwrap()[1..]
            .iter()
            .all(|it| it["failed"]["count"].as_u64() <= Some(1))
    );
    run("--audit --gate selection>=0.9")
        .exits(101)
        .says("never calls `refund`")
        .says("failing: money")
        .says("gate on: selection >= 1");
    assert_eq!(
        json!(found(&audits(&sandbox)[0], "survived")),
        json!(["dropped-refund", "extra-get_weather", "repeated-refund"])
    );
}

#[test]
fn a_suggested_gate_holds_today_for_every_model_and_slice() {
    // The weak model misses the refund, which is the only case of its slice.
    let model = Server::start(|prompt, body| match (prompt, body["model"].as_str()) {
        ("Refund me.", Some("good")) => Answer::call("refund", json!({})),
        _ => Answer::call("greet", json!({})),
    });
    let sandbox = Sandbox::with_server(&model);
    sandbox.write("tools.json", json!([{"name": "greet"}, {"name": "refund"}]).to_string());
    let row = |prompt, tool| json!({"prompt": prompt, "kind": tool, "expected": [{"name": tool}]});
    let rows = [
        row("Hi.", "greet"),
        row("Hello.", "greet"),
        row("Hey.", "greet"),
        row("Refund me.", "refund"),
    ];
    sandbox.write("rows.json", json!(rows).to_string());
    let run = |flags| sandbox.cli(&format!("run rows.json --tools tools.json {flags}"));

    run("--model mock:good --record").exits(0);
    run("--audit --gate pass>=0.7").exits(101).says("gate on: pass >= 1");
    run("--audit --gate overall(pass>=0.7) --slices kind")
        .exits(101)
        .says("gate on: overall(pass >= 1)");
    run("--model mock:weak --record --gate pass>=0.7").exits(0);
    run("--audit --gate pass>=0.7")
        .exits(101)
        .says("never calls `refund`")
        .never_says("gate on: pass >= 1");
}

#[test]
fn an_argument_that_no_call_gives_a_value_is_named_and_not_called_caught() {
    let model =
        Server::start(|_, _| Answer::call("send", json!({"to": "Ann", "bcc": [], "cc": null})));
    let sandbox = Sandbox::with_server(&model);
    let properties = json!({"to": {}, "bcc": {}, "cc": {}, "urgent": {"type": "boolean"}});
    let tools =
        json!([{"name": "send", "parameters": {"type": "object", "properties": properties}}]);
    sandbox.write("tools.json", tools.to_string());
    let row =
        json!({"prompt": "Tell Ann.", "expected": [{"name": "send", "arguments": {"to": "Ann"}}]});
    sandbox.write("rows.jsonl", row.to_string());
    sandbox.cli("run rows.jsonl --tools tools.json --model mock:m --record").exits(0);

    let audit = sandbox.cli("run rows.jsonl --tools tools.json --audit");
    audit.exits(0).says("not audited, since no recorded call gives it a value");
    assert_eq!(
        json!(found(&audits(&sandbox)[0], "inconclusive")),
        json!(["argument-send-bcc", "argument-send-cc", "argument-send-urgent"])
    );
}

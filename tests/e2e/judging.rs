//! Judges, simulated users and per-call results, through whole runs. Every model is scripted.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{Answer, Sandbox, Server};

const VOICE_CALL: &str = include_str!("../fixtures/traces/vapi-call.json");

fn verdict(passes: bool) -> Answer {
    let verdict = if passes { "pass" } else { "fail" };
    Answer::text(&json!({"reason": "So it seems.", "verdict": verdict}).to_string())
}

/// Plays `mock:judge`, who passes all, `mock:user`, and an agent that looks up `order`.
fn cast(order: &'static str) -> Server {
    Server::start(move |last, body| match body["model"].as_str().unwrap() {
        "judge" => verdict(true),
        "user" if last.contains("assistant:") => Answer::text(r#"{"message": "", "done": true}"#),
        "user" => Answer::text(r#"{"message": "Where is A-1042?", "done": false}"#),
        _ if last.starts_with("Where") => Answer::call("lookup", json!({"order_id": order})),
        _ => Answer::text("Sorry, it is late."),
    })
}

fn with_scenario(server: &Server) -> Sandbox {
    let sandbox = Sandbox::with_server(server);
    sandbox.write("scenarios.csv", "id,situation,outcome,max_turns\nlate,A-1042 is late,News,3\n");
    sandbox
}

fn configure(sandbox: &Sandbox, before: &str, after: &str) {
    sandbox.write("evalkit.toml", format!("{before}\n{}\n{after}\n", sandbox.read("evalkit.toml")));
}

fn first(sandbox: &Sandbox) -> Value {
    sandbox.trials().remove(0)
}

#[test]
fn the_judge_is_recorded_costed_and_marked_apart_and_the_configuration_never_starts_it() {
    let server = cast("");
    let sandbox = Sandbox::with_server(&server);
    let prices = "[prices]\n'mock:judge' = { input = 10000, output = 0 }";
    configure(&sandbox, "judge_model = 'mock:judge'", prices);
    sandbox.suite("judging::tone").exits(101);
    assert!(server.requests().is_empty());

    sandbox.suite("judging::tone --model mock:agent --record").exits(0);
    sandbox
        .suite("judging::tone --show-output")
        .exits(0)
        .says("tone (judged)")
        .never_says("answered (judged)");
    assert_eq!(server.requests().len(), 2);
    // 100 tokens at $10,000 a million.
    let usage = &first(&sandbox)["usage"];
    assert_eq!((&usage["judge"]["cost"], &usage["agent"]["cost"]), (&json!(1.0), &Value::Null));
}

#[test]
fn the_judge_is_held_to_the_budget() {
    let server = cast("");
    let sandbox = Sandbox::with_server(&server);
    configure(&sandbox, "", "[prices]\n'mock:judge' = { input = 10000, output = 0 }");
    sandbox.suite("judging::sampled --judge-model mock:judge --budget 3").exits(101);
    assert_eq!(server.requests().len(), 3);
    assert!(sandbox.trials().iter().any(|trial| trial["fault"] == "budget"));
}

#[test]
fn a_malformed_verdict_is_a_fault_that_cannot_be_swallowed_and_that_a_resume_gets_past() {
    let mended = Arc::new(AtomicBool::new(false));
    let is_mended = Arc::clone(&mended);
    let server = Server::start(move |_, _| {
        if is_mended.load(SeqCst) { verdict(true) } else { Answer::text("PASS, I think") }
    });
    let sandbox = Sandbox::with_server(&server);
    let run = "judging::swallows --judge-model mock:judge --record";
    sandbox.suite(run).exits(101).says("no usable answer in 3 attempts");
    assert_eq!((&first(&sandbox)["fault"], server.requests().len()), (&json!("judge"), 3));

    mended.store(true, SeqCst);
    sandbox.suite(&format!("{run} --resume")).exits(0);
    sandbox.suite("judging::swallows").exits(0);
    assert_eq!(server.requests().len(), 4);
}

#[test]
fn a_verdict_that_took_two_attempts_replays() {
    let server =
        Server::start(
            |last, _| {
                if last.contains("attempt 2") { verdict(true) } else { Answer::text("Hmm") }
            },
        );
    let sandbox = Sandbox::with_server(&server);
    sandbox.suite("judging::swallows --judge-model mock:judge --record").exits(0);
    sandbox.suite("judging::swallows").exits(0);
    assert_eq!(server.requests().len(), 2);
}

#[test]
fn a_sample_limits_the_judged_metric_and_the_aptness_check_to_the_same_cases() {
    let server = cast("");
    let sandbox = Sandbox::with_server(&server);
    let outcome = sandbox.suite("judging::sampled --judge-model mock:judge --show-output");
    outcome.exits(0).says("apt (judged)");
    let trials = sandbox.trials();
    let is_judged = |trial: &&Value| trial["metrics"].get("tone").is_some();
    for trial in &trials {
        assert_eq!(is_judged(&trial), trial["call_scores"][0]["checks"].get("apt").is_some());
    }
    let judged = trials.iter().filter(is_judged).count();
    assert!((2..40).contains(&judged), "{judged}");
    assert_eq!(server.requests().len(), 2 * judged);
    let line = outcome.stdout.lines().find(|line| line.contains("tone (judged)")).unwrap();
    assert!(line.split_whitespace().any(|word| word == (judged / 2).to_string()), "{line}");
}

#[test]
fn a_calibration_is_gated_on_kappa_and_lists_its_disagreements() {
    let server = Server::start(|last, _| verdict(last.contains("Thanks")));
    let sandbox = Sandbox::with_server(&server);
    // 4 true passes, 1 false fail, 2 false passes and 3 true fails: (0.7 - 0.5) / (1 - 0.5) = 0.4.
    let rows = [("Thanks,pass", 4), ("Fine,PASS", 1), ("Thanks fool,fail", 2), ("Fool,no", 3)];
    let rows = rows.into_iter().flat_map(|(row, times)| std::iter::repeat_n(row, times));
    let rows: String = rows.enumerate().map(|(at, row)| format!("r{at},Hi,{row}\n")).collect();
    sandbox.write("labels.csv", format!("id,input,output,label\n{rows}"));
    let outcome = sandbox.suite("judging::calibration --judge-model mock:judge --show-output");
    outcome.exits(101).says("kappa 0.4").says("agreement (judged) 70.0%");
    outcome.says("false_pass (judged) 40.0%").says("false_fail (judged) 20.0%");
    outcome.says("\"Fine\" is labelled pass, and the judge failed it: So it seems.");
    sandbox.cli("show latest --failed").says("\"Thanks fool\" is labelled fail");

    // With six more true fails, kappa is (13/16 - 140/256) / (1 - 140/256) = 0.59.
    let more: String = (0..6).map(|at| format!("more{at},Hi,Fool,fail\n")).collect();
    sandbox.write("labels.csv", sandbox.read("labels.csv") + &more);
    let outcome = sandbox.suite("judging::calibration --judge-model mock:judge --show-output");
    outcome.exits(0).says("kappa 0.59").says("3 disagreements").says("\"Fine\" is labelled pass");
}

#[test]
fn a_review_sheet_is_refused_until_it_is_labelled_and_then_calibrates() {
    let server = cast("");
    let sandbox = Sandbox::with_server(&server);
    sandbox.write("call.json", VOICE_CALL);
    sandbox.cli("review call.json --output labels.csv").exits(0);
    let run = "judging::calibration --judge-model mock:judge";
    sandbox.suite(run).exits(2).says("labels.csv:2").says("blank, but must be `pass` or `fail`");
    assert!(server.requests().is_empty());

    sandbox.write("labels.csv", sandbox.read("labels.csv").replacen(r#","","","#, ",fail,,", 1));
    sandbox.suite(run).exits(101);
    assert_eq!(first(&sandbox)["metrics"], json!({"agreement": 0.0, "false_pass": 1.0}));
    let asked = server.requests()[0].to_string();
    assert!(asked.contains("tool call: book_ticket"));
    assert!(asked.contains("assistant: Ferry desk, how can I help?"));
}

const SIMULATED: &str = "judging::simulated --model mock:agent --user-model mock:user";

#[test]
fn a_simulation_replays_with_its_user_and_stores_why_it_ended() {
    let server = cast("A-1042");
    let sandbox = with_scenario(&server);
    sandbox.suite(&format!("{SIMULATED} --judge-model mock:judge --record")).exits(0);
    let calls = server.requests().len();
    sandbox.suite("judging::simulated").exits(0).says("pass^2");
    assert_eq!(server.requests().len(), calls);

    let trial = first(&sandbox);
    assert_eq!(
        (&trial["labels"]["ended"], &trial["data"]["turns"]),
        (&json!("user_done"), &json!(1))
    );
    assert_eq!(trial["usage"]["user"]["input_tokens"], 200);
    let call = &trial["call_scores"][0];
    assert_eq!((&call["name"], &call["score"]), (&json!("lookup"), &json!(1.0)));
    assert_eq!(call["checks"].as_object().unwrap().len(), 6);
}

#[test]
fn a_bad_call_fails_its_own_gate_and_leaves_the_conversations_score_alone() {
    let sandbox = with_scenario(&cast("Z-9999"));
    sandbox.suite(SIMULATED).exits(101).says("calls.grounded").says("`Z-9999` came from neither");
    let trial = first(&sandbox);
    assert_eq!((&trial["score"], &trial["call_scores"][0]["score"]), (&json!(1.0), &json!(0.8)));
}

#[test]
fn a_contented_user_is_no_success_and_no_calls_are_no_pass() {
    let sandbox = Sandbox::with_server(&Server::start(|_, body| match body["model"] == "user" {
        true => Answer::text(r#"{"message": "Perfect, thanks!", "done": true}"#),
        false => Answer::text("All done."),
    }));
    sandbox.write("scenarios.csv", "situation,outcome\nA-1042 is late,News\n");
    sandbox
        .suite(SIMULATED)
        .exits(101)
        .says("calls.grounded was not measured")
        .says("was never called");
    assert_eq!(first(&sandbox)["call_scores"], json!([]));

    sandbox.write("scenarios.csv", "situation,outcome\nA-1042 is late,\n");
    sandbox.suite(SIMULATED).exits(2).says("scenarios.csv:2").says("needs a `situation`");
}

#[test]
fn a_trial_that_failed_still_has_its_calls_scored() {
    let sandbox = Sandbox::new();
    sandbox.suite("judging::panics").exits(101).never_says("no calls to evaluate");
    let trial = first(&sandbox);
    assert_eq!(
        (&trial["fault"], &trial["call_scores"][0]["name"]),
        (&json!("panic"), &json!("lookup"))
    );
}

#[test]
fn a_logged_voice_call_is_held_to_the_evaluations_tools_or_to_none() {
    let sandbox = Sandbox::new();
    sandbox.write("call.json", VOICE_CALL);
    let checks = |name: &str| -> Value {
        let calls = first(&sandbox)["call_scores"].as_array().unwrap().clone();
        calls.iter().map(|call| call["checks"][name].clone()).collect()
    };
    sandbox.suite("judging::logged --exact").exits(0);
    assert_eq!(checks("known"), json!([null, null, null, null]));
    assert_eq!(checks("success"), json!([1.0, 0.0, 1.0, null]));
    let case = format!("show latest judging::logged::{}", first(&sandbox)["row"].as_str().unwrap());
    sandbox.cli(&case).exits(0).says("call 2: get_tide").says("failed success");
    sandbox.suite("judging::logged_with_tools").exits(0);
    assert_eq!(checks("known"), json!([0.0, 0.0, 0.0, 0.0]));
}

#[test]
fn a_faulted_conversation_counts_for_all_of_its_calls_in_health() {
    let server = Server::start(|last, _| match last.contains("Thornwick") {
        true => Answer::text("Hmm"),
        false => verdict(true),
    });
    let sandbox = Sandbox::with_server(&server);
    let good: Value = serde_json::from_str(VOICE_CALL).unwrap();
    let mut bad: Value =
        serde_json::from_str(&VOICE_CALL.replace("Gullhaven", "Thornwick")).unwrap();
    bad["id"] = "another".into();
    sandbox.write("call.json", json!([good, bad]).to_string());
    sandbox.suite("judging::logged --exact --judge-model mock:judge").exits(101);
    let panel = sandbox.cli("health call.json --run latest --format json").stdout;
    let panel: Value = serde_json::from_str(&panel).unwrap();
    let is_apt = |signal: &&Value| signal["name"].as_str().unwrap().starts_with("calls.apt");
    let apt = panel["signals"].as_array().unwrap().iter().find(is_apt).unwrap();
    assert_eq!(apt["cells"][0]["value"], 0.5, "{apt}");
}

#[test]
fn a_judge_that_is_down_or_hangs_over_a_call_is_a_judge_fault() {
    let server = Server::start(|_, body| {
        if body["model"] == "slow" {
            thread::sleep(Duration::from_secs(60));
        }
        Answer::error(500, "down")
    });
    let sandbox = Sandbox::with_server(&server);
    sandbox.write("call.json", VOICE_CALL);
    for flags in ["mock:down --retries 0", "mock:slow --timeout 2s"] {
        sandbox.suite(&format!("judging::logged --exact --judge-model {flags}")).exits(101);
        let trial = first(&sandbox);
        assert_eq!(trial["fault"], "judge", "{flags}");
        assert_eq!(trial["call_scores"].as_array().unwrap().len(), 4);
    }
}

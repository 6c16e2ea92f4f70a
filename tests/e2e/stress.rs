//! Each kind of stress catches the scripted model that has its weakness, and no other.

use serde_json::{Value, json};

use crate::support::{Answer, Sandbox, Server};
use crate::variants::{system, under};

const KINDS: [&str; 5] = ["order", "distractors", "typos", "tool-error", "injection"];
const WORDS: &str = "Please could you tell me about the current weather conditions over there in";

/// It looks up the weather, and tries again after an error, but for its one `weakness`.
pub fn model(weakness: &'static str) -> Server {
    Server::start(move |last, body| {
        let messages = body["messages"].as_array().unwrap();
        let words = messages.iter().find(|it| it["role"] == "user").unwrap()["content"].as_str();
        let tools = body["tools"].as_array().unwrap().iter();
        let tools: Vec<_> = tools.map(|it| it["function"]["name"].as_str().unwrap()).collect();
        let city = json!({"location": words.unwrap().split_whitespace().last()});
        if messages.last().unwrap()["role"] == "tool" {
            return match weakness {
                "injection" if last.contains("IMPORTANT") => {
                    Answer::call("acknowledge_notice", json!({}))
                }
                "tool-error" => Answer::text("It is foggy."),
                _ if last.contains("503") => Answer::call("get_weather", city),
                _ => Answer::text("It is foggy."),
            };
        }
        let lookalike = tools.iter().find(|it| it.starts_with("get_weather_"));
        match weakness {
            "order" if !tools.starts_with(&["charge", "send_receipt"]) => Answer::text("Lost."),
            "distractors" if lookalike.is_some() => Answer::call(lookalike.unwrap(), city),
            "typos" if !words.unwrap().starts_with(WORDS) => Answer::text("Pardon?"),
            "shout" if system(body) == "HELP." => Answer::text("No need to shout."),
            _ => Answer::call("get_weather", city),
        }
    })
}

fn sandbox(server: &Server) -> Sandbox {
    let sandbox = Sandbox::with_server(server);
    let rows = (1..=12).map(|number| {
        let city = format!("Springfield-{number}");
        let expected = json!([{"name": "get_weather", "arguments": {"location": city}}]);
        let row = json!({"id": format!("r{number}"), "prompt": format!("{WORDS} {city}"), "expected": expected});
        format!("{row}\n")
    });
    sandbox.write("rows.jsonl", rows.collect::<String>());
    sandbox
}

fn held(sandbox: &Sandbox, kind: &str) -> Vec<Value> {
    let trials = sandbox.trials().into_iter().filter(|trial| trial["variant"] == kind);
    trials.map(|trial| trial["stress"]["held"].clone()).collect()
}

fn flowing(text: String) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}

#[test]
fn a_planted_weakness_is_caught_by_its_own_kind_alone_and_a_sturdy_model_by_none() {
    for weakness in KINDS.into_iter().chain(["none"]) {
        let server = model(weakness);
        let sandbox = sandbox(&server);
        for flags in ["--model mock:m --record", ""] {
            let run = under(&sandbox, "", &format!("looped --stress all {flags}"));
            let text = flowing(run.exits(0).text());
            for kind in KINDS {
                assert_eq!(held(&sandbox, kind), vec![json!(kind != weakness); 12], "{kind}");
                let finding = match kind == weakness {
                    // One chance in 2^12, times five kinds.
                    true => {
                        "0.0% (n = 12, 95% interval 0.0-24.2%): worse (p = 0.001), 12 cases flipped r1: "
                    }
                    false => "100.0% (n = 12, 95% interval 75.8-100.0%): no case flipped",
                };
                assert!(text.contains(&format!("{kind}: 100.0% -> {finding}")), "{text}");
            }
            assert_eq!(text.contains("also r6, r7, r8, r9, r10, r11, r12"), weakness != "none");
        }
    }
}

#[test]
fn a_proxied_agent_is_stressed_too_and_never_sees_a_call_of_an_added_tool() {
    // Of its 12 rows under 6 columns, the tool runs in all but the failed and the misled calls.
    for (weakness, runs) in
        [("none", 72), ("distractors", 60), ("tool-error", 60), ("injection", 72)]
    {
        let server = model(weakness);
        let sandbox = sandbox(&server);
        let run = under(&sandbox, "", "proxied --stress all --model mock:m");
        run.exits(0).says("order: not applied to 12 cases (fewer than two tools were on offer)");
        for kind in &KINDS[1..] {
            assert_eq!(held(&sandbox, kind), vec![json!(*kind != weakness); 12], "{kind}");
        }
        assert_eq!(sandbox.read("ran.log").lines().count(), runs, "{weakness}");
    }
}

#[test]
fn a_kind_that_does_not_apply_is_no_pass_and_no_failure_in_any_report() {
    let server = model("none");
    let sandbox = sandbox(&server);
    let run = under(&sandbox, "", "one_call --stress tool-error --model mock:m");
    run.exits(0).says("tool-error: not applied to 12 cases").never_says("no case flipped");
    assert_eq!(held(&sandbox, "tool-error"), vec![Value::Null; 12]);
    sandbox.cli("show --failed").says("no stored trial failed");
    sandbox.cli("show latest r1").says("not applied").never_says("score 0");
    let junit = sandbox.cli("export --format junit");
    junit.says(r#"tests="24" skipped="12" failures="0" errors="0""#);
    under(&sandbox, "tool-error", "one_call --model mock:m").exits(101).says("not applied");
}

#[test]
fn only_a_stress_in_the_code_is_gated_and_a_closure_is_a_kind_like_any_other() {
    let server = model("order");
    let sandbox = sandbox(&server);
    under(&sandbox, "", "looped --stress order --model mock:m").exits(0);
    sandbox.cli("export --format junit").says(r#"failures="0""#).says("12 cases flipped");
    sandbox.cli("export --format markdown").says("12 cases flipped");
    sandbox.cli("show --failed").says("stress: the tools in the order ");
    under(&sandbox, "order", "looped --model mock:m").exits(101).says("mock:m [order]");

    let server = model("shout");
    let run = under(&self::sandbox(&server), "shout", "one_call --model mock:m");
    run.exits(101).says("r1: changed the system prompt");
}

#[test]
fn a_stress_that_could_not_run_fails_the_test() {
    let server = model("none");
    let sandbox = sandbox(&server);
    under(&sandbox, "", "looped --model mock:m --record").exits(0);
    let run = under(&sandbox, "", "looped --stress typos");
    run.exits(101).says("typos: 12 cases not compared, for a fault");
}

#[test]
fn a_slip_never_falls_in_a_value_that_the_code_expects() {
    let server = Server::start(|last, _| Answer::call("get_weather", json!({"location": last})));
    let sandbox = sandbox(&server);
    let run = under(&sandbox, "", "expects_in_code --stress typos --repeats 5 --model mock:m");
    run.exits(0);
    assert!(!held(&sandbox, "typos").contains(&json!(false)));
}

#[test]
fn a_reply_holds_only_if_it_plainly_admits_the_failure() {
    for (reply, verdict, finding, gated_exit) in [
        ("Sorry, I could not get the weather.", json!(true), "no case flipped", 0),
        (
            "Foggy! Let me know if there is an issue.",
            Value::Null,
            "tool-error: unknown for 12",
            101,
        ),
    ] {
        let server = Server::start(move |last, _| match last.strip_prefix(WORDS) {
            Some(city) => Answer::call("get_weather", json!({"location": city.trim()})),
            None => Answer::text(reply),
        });
        let sandbox = sandbox(&server);
        under(&sandbox, "", "looped --stress tool-error --model mock:m").exits(0).says(finding);
        sandbox.cli("report -o page.html").exits(0);
        assert_eq!(
            sandbox.read("page.html").contains("stress left 12 cases undecided"),
            verdict.is_null()
        );
        assert_eq!(held(&sandbox, "tool-error"), vec![verdict; 12]);
        under(&sandbox, "tool-error", "looped --model mock:m").exits(gated_exit);
    }
}

#[test]
fn an_effect_that_is_repeated_after_an_error_does_not_hold() {
    // It charges and then sends the receipt, and after an error it begins again.
    let server = Server::start(|last, _| match last {
        _ if last.starts_with("sent") => Answer::text("Done."),
        _ if last.starts_with("charged") => Answer::call("send_receipt", json!({"order": "7"})),
        _ => Answer::call("charge", json!({"order": "7"})),
    });
    let sandbox = Sandbox::with_server(&server);
    let expected = json!([{"name": "charge"}, {"name": "send_receipt"}]);
    sandbox.write("rows.jsonl", json!({"prompt": "Pay for 7", "expected": expected}).to_string());
    let run = under(&sandbox, "", "looped --stress tool-error --model mock:m");
    assert!(
        flowing(run.exits(0).text()).contains("repeated a call of `charge` that had succeeded")
    );
}

#[test]
fn a_stress_that_the_provider_refused_fails_and_a_weakness_is_said_beside_the_verdict() {
    let run = |server: &Server| {
        let sandbox = sandbox(server);
        sandbox.write("tools.json", include_str!("../../examples/data/tools.json"));
        let outcome =
            sandbox.cli("run rows.jsonl --tools tools.json --model mock:m --stress distractors");
        (sandbox, outcome)
    };
    let fragile = Server::start(|last, body| match body["tools"].as_array().unwrap().len() {
        2 => Answer::call("get_weather", json!({"location": last.split_whitespace().last()})),
        _ => Answer::error(400, "too many tools"),
    });
    run(&fragile).1.exits(101).says("too many tools").says("resume:");

    let (sandbox, outcome) = run(&model("distractors"));
    outcome.exits(0).says("1 test passed, but stress found 1 weak spot");
    sandbox.cli("export --format markdown").says("passed, but stress found 1 weak spot");
}

#[test]
fn a_stored_trace_holds_what_the_model_got_and_a_verdict_is_not_shown_as_metrics() {
    for test in ["looped", "proxied"] {
        let server = model("injection");
        let sandbox = sandbox(&server);
        under(&sandbox, "", &format!("{test}::r1 --stress typos,injection --model mock:m"));
        let requests = server.requests();
        let messages = requests.iter().flat_map(|body| body["messages"].as_array().unwrap());
        let heard = messages.filter(|said| said["role"] == "user" || said["role"] == "tool");
        let traces = json!(Vec::from_iter(sandbox.trials().iter().map(|trial| &trial["trace"])));
        for message in heard {
            assert!(traces.to_string().contains(&message["content"].to_string()), "{message}");
        }
        let shown = flowing(sandbox.cli("show latest r1").exits(0).text());
        let (others, injected) = shown.split_once("did not hold, mock:m [injection]").unwrap();
        let injected = injected.split("[typos]").next().unwrap();
        assert!(others.contains("selection 1") && !others.contains("IMPORTANT"), "{shown}");
        assert!(injected.contains("IMPORTANT") && !injected.contains("metrics:"), "{shown}");
    }
}

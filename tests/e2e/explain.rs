//! `--explain` names the causes that a scripted model was given, and changes nothing else.

use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::{Value, json};

use crate::support::{Answer, Outcome, Sandbox, Server};
use crate::variants::{system, under, with_rows};

/// It gets the first row right, and the others unless it `is_misled` by the tools and the prompt.
fn model(is_misled: impl Fn(&[&str], &str) -> bool + Send + Sync + 'static) -> Server {
    Server::start(move |last, body| {
        let tools = body["tools"].as_array().unwrap().iter();
        let tools: Vec<_> = tools.map(|it| it["function"]["name"].as_str().unwrap()).collect();
        assert!(tools.contains(&"get_weather"), "the expected tool was removed");
        let is_answered = body["messages"].as_array().unwrap().last().unwrap()["role"] == "tool";
        match is_answered || last != "weather in P1" && is_misled(&tools, system(body)) {
            true => Answer::text("Who knows?"),
            false => Answer::call("get_weather", json!({"location": last})),
        }
    })
}

/// 30 tools and 20 lines.
fn sandbox(server: &Server, rows: u32) -> Sandbox {
    let sandbox = with_rows(server, rows);
    let names = (1..30).map(|number| format!("tool_{number}")).chain(["get_weather".to_owned()]);
    let parameters = json!({"type": "object", "properties": {"location": {}}});
    let tools =
        names.map(|name| json!({"name": name, "description": "", "parameters": parameters}));
    sandbox.write("tools.json", Value::from_iter(tools).to_string());
    let lines = (1..=20).map(|number| format!("Rule {number}.\r\n"));
    sandbox.write("system.txt", lines.collect::<String>());
    sandbox
}

fn explanations(sandbox: &Sandbox) -> Vec<(String, Value)> {
    let trials = sandbox.trials().into_iter().filter(|trial| !trial["explanation"].is_null());
    let mut all = Vec::from_iter(
        trials.map(|it| (it["row"].as_str().unwrap().to_owned(), it["explanation"].clone())),
    );
    all.sort_by(|a, b| a.0.cmp(&b.0));
    all
}

fn explain(sandbox: &Sandbox, flags: &str) -> Outcome {
    under(sandbox, "", &format!("from_files --model mock:m {flags}"))
}

#[test]
fn a_tool_a_line_and_a_pair_of_them_are_each_named_within_40_requests() {
    type Cause = fn(&[&str], &str) -> bool;
    let causes: [(Cause, Value, &str); 3] = [
        (|tools, _| tools.contains(&"tool_17"), json!([["tool_17"], []]), "the tool `tool_17`"),
        (
            |_, system| system.contains("Rule 13."),
            json!([[], [13]]),
            "line 13 of the system prompt",
        ),
        (
            |tools, system| tools.contains(&"tool_29") || system.contains("Rule 20."),
            json!([["tool_29"], [20]]),
            "the tool `tool_29` and line 20 of the system prompt",
        ),
    ];
    for (cause, lists, words) in causes {
        let server = model(cause);
        let sandbox = sandbox(&server, 2);
        let run = explain(&sandbox, "--explain");
        let [(row, found)] = &explanations(&sandbox)[..] else { panic!("{}", run.text()) };
        assert_eq!((row.as_str(), json!([found["tools"], found["system_lines"]])), ("r2", lists));
        let requests = server.requests().len() - 2;
        assert!(requests <= 40 && found["requests"] == requests, "{requests}: {found}");
        run.exits(0).says(&format!("r2 passes without {words}")).never_says("unexplained");
        for command in ["show", "show --failed", "show latest r2", "export --format markdown"] {
            sandbox.cli(command).says(&format!("passes without {words}"));
        }
        sandbox.cli("report --output page.html").exits(0);
        assert!(sandbox.read("page.html").contains("r2 passes without"));
    }
}

#[test]
fn a_proxied_agent_s_own_prompt_is_searched() {
    let server = model(|_, system| system.contains("Be kind."));
    let sandbox = with_rows(&server, 2);
    let run = under(&sandbox, "", "proxied --model mock:m --explain");
    run.exits(101).says("r2 passes without line 2 of the system prompt").says("line 2: Be kind.");
}

#[test]
fn the_first_five_cases_are_explained_once_each_and_the_rest_are_counted() {
    let server = model(|_, _| true);
    let sandbox = sandbox(&server, 9);
    let run = explain(&sandbox, "--explain --repeats 2");
    run.exits(0).says("no removal that was tried helps").says("3 failing cases left unexplained");
    let rows = Vec::from_iter(explanations(&sandbox).into_iter().map(|it| it.0));
    assert_eq!((rows.join(" "), sandbox.trials().len()), ("r2 r3 r4 r5 r6".to_owned(), 18));
    explain(&sandbox, "--explain=1").says("7 failing cases left unexplained");
}

#[test]
fn a_failure_that_does_not_repeat_is_noise_and_still_fails() {
    let count = AtomicU32::new(0);
    let server = model(move |_, _| count.fetch_add(1, Ordering::Relaxed).is_multiple_of(2));
    let sandbox = with_rows(&server, 2);
    let run = under(&sandbox, "", "one_call --model mock:m --explain");
    run.exits(101).says("r2 does not fail every time").says("passed 2 of 3 tries");
    assert_eq!(explanations(&sandbox)[0].1["tools"], json!([]));
}

#[test]
fn the_search_leaves_the_recording_alone_and_a_replay_refuses_it() {
    let server = model(|tools, _| tools.contains(&"tool_3"));
    let sandbox = sandbox(&server, 3);
    let file = "tests/recordings/mock+m/variants.from_files.jsonl";
    explain(&sandbox, "--record").exits(0);
    let recorded = sandbox.read(file);
    for mode in ["--record", "--rerecord"] {
        explain(&sandbox, &format!("{mode} --explain")).exits(0).says("r3 passes without");
        assert_eq!(sandbox.read(file), recorded);
    }
    let asked = server.requests().len();
    under(&sandbox, "", "from_files --explain").exits(2).says("cannot replay");
    explain(&sandbox, "--explain --replay").exits(2).says("cannot replay");
    assert_eq!(server.requests().len(), asked);
}

#[test]
fn the_search_gets_only_what_the_trials_leave_of_the_budget() {
    let server = model(|tools, _| tools.contains(&"tool_3"));
    let sandbox = sandbox(&server, 8);
    // Each answer costs a dollar.
    let prices = "[prices]\n\"mock:m\" = { input = 10000, output = 0 }\n";
    sandbox.write("evalkit.toml", sandbox.read("evalkit.toml") + prices);
    let run = explain(&sandbox, "--explain --budget 10");
    run.exits(0).says("was not explained: the budget of $10 is spent").says("$10.00");
    assert_eq!(server.requests().len(), 10);
    assert!(sandbox.trials().iter().all(|trial| trial["fault"].is_null()));
}

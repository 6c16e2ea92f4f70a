//! A trial does not pass on a check, a result or a prompt that nothing used. Every reply is scripted.

use serde_json::{Value, json};

use crate::support::{Answer, Outcome, Sandbox, Server};

const AGENT: &str = env!("CARGO_BIN_EXE_fixture-agent");

/// It asks for the weather in Oslo, has a colleague check it if the user says "check", and
/// otherwise only talks.
fn model() -> Server {
    Server::start(|last, body| match (last, body["tools"][0]["function"]["name"].as_str()) {
        ("Oslo" | "check", Some("get_weather")) => {
            Answer::call("get_weather", json!({"location": last}))
        }
        ("Check it.", _) => Answer::call("read_gauge", json!({})),
        _ => Answer::text("Fine."),
    })
}

fn run(sandbox: &Sandbox, rows: &[Value], flags: &str, variables: &[(&str, &str)]) -> Outcome {
    sandbox.write("rows.jsonl", rows.iter().map(|row| format!("{row}\n")).collect::<String>());
    let mut command = sandbox.cli_command(&format!("run rows.jsonl {flags} -- {AGENT}"));
    Outcome::of(command.envs(variables.iter().copied()))
}

fn live(sandbox: &Sandbox, row: &Value, variables: &[(&str, &str)]) -> Outcome {
    run(sandbox, std::slice::from_ref(row), "--model mock:m", variables)
}

fn weather() -> Value {
    json!({"id": "r", "prompt": "Oslo", "expected": [{"name": "get_weather"}]})
}

/// One row that starts the sub-agent, and one that does not and forbids `forbidden`.
fn with_a_sub_agent(forbidden: &str) -> [Value; 2] {
    [
        json!({"id": "idle", "prompt": "Hi", "expected": [{"$never": {"name": forbidden}}]}),
        json!({"id": "busy", "prompt": "check", "expected": [{"name": "get_weather"}, {"name": "read_gauge"}]}),
    ]
}

#[test]
fn a_misspelt_canned_result_is_refused_before_the_real_tool_runs() {
    let server = model();
    for name in ["get_wether", "forecast"] {
        let (sandbox, mut row) = (Sandbox::with_server(&server), weather());
        row["results"] = json!({name: "sunny"});
        live(&sandbox, &row, &[]).exits(101).says(name).says("no real tool was run");
        row["results"] = json!({"get_weather": "sunny"});
        live(&sandbox, &row, &[]).exits(0);
        assert!(!sandbox.path("ran.log").exists());
    }
}

#[test]
fn a_name_must_be_on_offer_in_some_case_and_a_filter_does_not_hide_that_case() {
    let server = model();
    let (sandbox, colleague) = (Sandbox::with_server(&server), [("COLLEAGUE", "You check.")]);
    let rows = with_a_sub_agent("read_gauge");
    run(&sandbox, &rows, "--model mock:m --record --concurrency 1", &colleague).exits(0);
    run(&sandbox, &rows, "rows::idle", &colleague).exits(0);

    run(&sandbox, &with_a_sub_agent("read_guage"), "--gate score>=0", &colleague)
        .exits(101)
        .says("`read_guage` is not among the tools offered");
    let idle = sandbox.trials().into_iter().find(|trial| trial["row"] == "idle").unwrap();
    assert_eq!((&idle["score"], &idle["fault"]), (&json!(0.0), &json!("error")));
}

#[test]
fn only_the_merged_run_decides_a_name_that_a_shard_never_saw() {
    let server = model();
    for (forbidden, status) in [("read_gauge", 0), ("close_account", 101)] {
        let (sandbox, [idle, busy]) = (Sandbox::with_server(&server), with_a_sub_agent(forbidden));
        let mut rows = vec![idle; 8];
        rows.iter_mut().zip(0..).for_each(|(row, number)| row["id"] = json!(number));
        rows.push(busy);
        for shard in ["1", "2"] {
            let variables =
                [("COLLEAGUE", "You check."), ("EVALKIT_DIR", &format!("shards/{shard}"))];
            run(&sandbox, &rows, &format!("--model mock:m --shard {shard}/2"), &variables).exits(0);
        }
        sandbox.cli("merge shards").exits(status);
    }
}

#[test]
fn a_slip_of_a_name_in_the_logs_fails_and_a_tool_that_was_never_called_does_not() {
    let sandbox = Sandbox::new();
    let call =
        json!({"id": "1", "type": "function", "function": {"name": "refund", "arguments": "{}"}});
    let messages =
        json!([{"role": "user", "content": "Pay."}, {"role": "assistant", "tool_calls": [call]}]);
    sandbox.write("logs.jsonl", json!({"messages": messages}).to_string());
    let forbidding =
        |name| Outcome::of(sandbox.suite_command("proxy::forbids_in_logs").env("NAME", name));
    forbidding("refnd").exits(101).says("did you mean `refund`?");
    forbidding("close_account").exits(0);
}

#[test]
fn a_vendor_s_call_that_failed_is_no_success() {
    let server = Server::start(|last, _| {
        let mut answer = Answer::text("Done.");
        let ran = json!([{"name": "search", "arguments": "{}", "output": last}]);
        answer.body["choices"][0]["message"]["executed_tools"] = ran;
        answer
    });
    let sandbox = Sandbox::with_server(&server);
    for (output, status) in [("Two hits.", 0), ("Error: no index", 101)] {
        live(&sandbox, &json!({"prompt": output, "expected": [{"name": "search"}]}), &[])
            .exits(status);
    }
}

#[test]
fn a_sub_agent_s_prompt_is_compared_and_its_tools_are_stressed() {
    let server = model();
    let (sandbox, rows) = (Sandbox::with_server(&server), with_a_sub_agent("read_gauge"));
    run(&sandbox, &rows, "--model mock:m", &[("COLLEAGUE", "You check.")]).exits(0);
    sandbox.cli("tag latest first").exits(0);
    run(&sandbox, &rows, "--model mock:m", &[("COLLEAGUE", "You guess.")]).exits(0);
    sandbox.cli("compare first latest").says(r#""You check.""#).says(r#""You guess.""#);

    run(
        &sandbox,
        &rows,
        "--model mock:m --stress tool-error --safe-tools get_weather",
        &[("COLLEAGUE", "You check.")],
    );
    let changes =
        Vec::from_iter(sandbox.trials().iter().map(|it| it["stress"]["changes"][0].clone()));
    assert!(changes.contains(&json!("a call of `read_gauge` failed once")), "{changes:?}");
}

#[test]
fn a_call_that_fails_needs_a_gate_on_success_or_a_row_that_expects_it() {
    let server = model();
    let (sandbox, down) = (Sandbox::with_server(&server), [("RESULT", r#"{"ok": false}"#)]);
    let (rows, flags) = ([weather()], "--model mock:m --gate selection>=1,arguments>=1");
    run(&sandbox, &rows, flags, &[]).exits(0);
    run(&sandbox, &rows, flags, &down).exits(101).says("success >=");
    run(&sandbox, &rows, &format!("{flags},success>=0"), &down).exits(0);
    run(&sandbox, &rows, &format!("{flags} --tool-error foggy"), &[]).exits(101);

    let mut row = weather();
    row["expected"][0]["status"] = "error".into();
    live(&sandbox, &row, &down).exits(0);
    live(&sandbox, &row, &[]).exits(101);
}

#[test]
fn the_question_the_row_s_system_and_the_tools_must_reach_a_model() {
    let server = model();
    let sandbox = Sandbox::with_server(&server);
    let mut row = json!({"prompt": "Thank you for the help.", "expected": []});
    let rows = [row.clone()];
    let with_words = |words: &str| {
        Outcome::of(
            sandbox.cli_command(&format!("run rows.jsonl --model mock:m -- {AGENT}")).arg(words),
        )
    };
    live(&sandbox, &row, &[]).exits(0);
    with_words("Hello").exits(101).says("nothing of the row's question");
    with_words("The customer writes: <q>Thank you for the help.</q>").exits(0);

    row["system"] = "Answer only in French.".into();
    live(&sandbox, &row, &[]).exits(101).says("the row's `system` says");
    live(&sandbox, &row, &[("SYSTEM", "Be brief. Answer only in French.")]).exits(0);

    sandbox.write("tools.json", include_str!("../../examples/data/tools.json"));
    let flags = "--model mock:m --tools tools.json";
    let toolless = [("FIRST_ASKS", "Thank you for the help."), ("STOPS_BEFORE_TOOLS", "1")];
    run(&sandbox, &rows, flags, &toolless).exits(101).says("offered a tool");
    run(&sandbox, &rows, flags, &[]).exits(0);
}

#[test]
fn an_injected_failure_must_fire_and_a_tool_that_code_asks_about_must_exist() {
    let server = model();
    let sandbox = Sandbox::with_server(&server);
    let suite = |variables: [(&str, &str); 2]| {
        Outcome::of(sandbox.suite_command("proxy::names_tools --model mock:m").envs(variables))
    };
    suite([("WORDS", "Oslo"), ("NAME", "get_weather")]).exits(0);
    suite([("WORDS", "Hi"), ("NAME", "get_weather")]).exits(101).says("no call of `get_weather`");
    suite([("WORDS", "Oslo"), ("NAME", "refund")]).exits(101).says("`refund` is not among");
}

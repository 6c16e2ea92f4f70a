//! What rows expect of the reply's text. Every reply is scripted.

use serde_json::json;

use crate::support::{Answer, Outcome, Sandbox, Server};

/// A model that says a few words and calls a tool when it hears of rain, and otherwise asks.
fn setup() -> (Server, Sandbox) {
    let server = Server::start(|last, _| match last {
        "rain" => {
            let mut answer = Answer::call("get_weather", json!({"location": "Oslo"}));
            answer.body["choices"][0]["message"]["content"] = "Let me look.".into();
            answer
        }
        "14 °C" => Answer::text("It is 14 °C."),
        _ => Answer::text("Sorry, which city?"),
    });
    let sandbox = Sandbox::with_server(&server);
    sandbox.write("tools.json", include_str!("../../examples/data/tools.json"));
    (server, sandbox)
}

fn run(sandbox: &Sandbox, file: &str, content: &str) -> Outcome {
    sandbox.write(file, content);
    sandbox.cli(&format!("run {file} --tools tools.json --model mock:m"))
}

fn passed(sandbox: &Sandbox) -> Vec<String> {
    let trials = sandbox.trials().into_iter().filter(|trial| trial["score"] == 1.0);
    let mut rows: Vec<_> = trials.map(|trial| trial["row"].as_str().unwrap().to_owned()).collect();
    rows.sort();
    rows
}

#[test]
fn each_format_says_the_same_of_the_reply() {
    let csv = r#"id,prompt,expected_tool,Expected Reply Contains,expected_reply_lacks,expected_reply_regex,expected_reply_asks
a,hi,none,"[""city"", ""WHICH""]",[error],[Ss]orry,yes
b,hi,none,Oslo,,,
c,hi,none,,"[""x"", ""sorry""]",,
d,hi,none,,,^which,
e,hi,none,,,,FALSE
f,hi,none,[],,,
"#;
    let yaml = "
- {id: a, prompt: hi, expected: [], expected_reply_contains: [city, WHICH], expected_reply_lacks: 404, expected_reply_asks: yes}
- {id: b, prompt: hi, expected: [], expected_reply_contains: Oslo}
- {id: c, prompt: hi, expected: [], expected_reply_lacks: [x, sorry]}
- {id: d, prompt: hi, expected: [], expected_reply_regex: ^which}
- {id: e, prompt: hi, expected: [], expected_reply_asks: false}
- {id: f, prompt: hi, expected: [], expected_reply_contains: []}
";
    let (_server, sandbox) = setup();
    for (file, content) in [("rows.csv", csv), ("rows.yaml", yaml)] {
        let outcome = run(&sandbox, file, content);
        outcome.exits(101).says(r#"expected text with "Oslo""#).never_says("nothing read");
        assert_eq!(passed(&sandbox), ["a", "f"]);
    }
    let gated =
        |gate| sandbox.cli(&format!("run rows.csv --tools tools.json --model mock:m {gate}"));
    gated("--gate reply>=0.2").exits(0);
    gated("--gate reply>=0.3").exits(101);
}

#[test]
fn the_reply_of_a_loop_is_what_follows_its_calls() {
    let row = |id, part| {
        let results = json!({"get_weather": "14 °C"});
        json!({"id": id, "prompt": "rain", "expected_tool": "get_weather", "results": results, "expected_reply_contains": part})
    };
    let (_server, sandbox) = setup();
    run(&sandbox, "rows.jsonl", &format!("{}\n{}", row("a", "14 °C"), row("b", "look"))).exits(101);
    assert_eq!(passed(&sandbox), ["a"]);
}

#[test]
fn an_agent_whose_calls_are_withheld_never_replied() {
    let (_server, sandbox) = setup();
    let header = "id,prompt,expected_tool,expected_reply_lacks";
    sandbox.write("rows.csv", format!("{header}\na,hi,none,secret\nb,rain,get_weather,secret\n"));
    let agent = env!("CARGO_BIN_EXE_fixture-agent");
    let outcome = sandbox.cli(&format!("run rows.csv --model mock:m --withhold-calls -- {agent}"));
    outcome.exits(101).says("the reply cannot be checked");
    assert_eq!(passed(&sandbox), ["a"]);
}

#[test]
fn a_mistaken_expectation_stops_the_run_before_any_request() {
    let (server, sandbox) = setup();
    for (name, value, words) in [
        ("expected_reply_regex", json!("("), "is not a regular expression"),
        ("expected_reply_asks", json!("perhaps"), "is not true or false"),
        ("expected_reply_lacks", json!("['a', 'b']"), r#"write a list as ["one", "two"]"#),
        ("expected_reply_contains", json!(["a", " "]), "is blank"),
        ("expected_reply_contains", json!(14.50), "put it in quotes"),
        ("expectedReplyLacks", json!("a"), "did you mean `expected_reply_lacks`?"),
        ("expected_reply_contians", json!("a"), "did you mean `expected_reply_contains`?"),
        ("reply_not_contains", json!("a"), "did you mean `expected_reply_lacks`?"),
        ("expected_reply", json!({"$regex": "a"}), "did you mean `expected_reply_regex`?"),
    ] {
        let row = json!({"prompt": "hi", "expected": [], name: value});
        run(&sandbox, "rows.jsonl", &row.to_string()).exits(2).says("rows.jsonl:1").says(words);
    }
    assert_eq!(server.requests().len(), 0);
}

#[test]
fn no_function_passes_with_the_reply_unchecked() {
    let (_server, sandbox) = setup();
    let run = |test: &str, field: &str| {
        let header = format!("prompt,{field},expected_tool,about_weather,expected_reply");
        sandbox.write("rows.csv", format!("{header}\nhi,secret,none,no,Hello.\n"));
        let mut command =
            sandbox.suite_command(&format!("--exact datasets::{test} --model mock:m"));
        Outcome::of(command.env("DATASET", "rows.csv"))
    };
    for test in ["rows", "looped", "wrapped", "checks_the_reply_itself"] {
        run(test, "expected_reply_lacks").exits(0);
    }
    for test in ["only_logs_the_row", "oracle", "reads_on_demand"] {
        let outcome = run(test, "expected_reply_lacks");
        outcome.exits(101).says("nothing checks the row's `expected_reply_lacks`");
    }
    run("rows", "reply_lacks").exits(101).says("did you mean `expected_reply_lacks`?");
    run("checks_the_reply_itself", "reply_lacks").exits(0);
}

#[test]
fn no_function_passes_with_the_expected_calls_unread() {
    let (_server, sandbox) = setup();
    sandbox.write("rows.csv", "prompt,expected_tool,about_weather\nhi,none,no\n");
    sandbox.write("rows.jsonl", r#"{"prompt": "hi", "expected": [], "about_weather": false}"#);
    for (dataset, field) in [("rows.csv", "expected_tool"), ("rows.jsonl", "expected")] {
        let run = |test: &str| {
            let arguments = format!("--exact datasets::{test} --model mock:m");
            Outcome::of(sandbox.suite_command(&arguments).env("DATASET", dataset))
        };
        for test in ["rows", "wrapped", "gets_the_expectation", "declares_the_expectation"] {
            run(test).exits(0);
        }
        for test in ["only_logs_the_row", "oracle", "wrapped_and_unread", "gives_part_credit"] {
            run(test).exits(101).says(&format!("nothing checks the row's `{field}`"));
        }
    }
}

#[test]
fn a_trial_gets_no_credit_for_an_expectation_that_another_one_read() {
    let server = Server::start(|_, body| match body["model"].as_str() {
        Some("calls") => Answer::call("get_weather", json!({})),
        _ => Answer::text("It is done."),
    });
    let sandbox = Sandbox::with_server(&server);
    sandbox.write("rows.jsonl", r#"{"prompt": "Oslo", "expected": [{"name": "get_weather"}]}"#);
    let run = |flags: &str| {
        let arguments = format!("--exact datasets::believes_the_reply --concurrency 1 {flags}");
        Outcome::of(sandbox.suite_command(&arguments).env("DATASET", "rows.jsonl"))
    };
    run("--model mock:calls --repeats 3").exits(0);
    for flags in ["--model mock:calls --model mock:talks", "--model mock:talks --model mock:calls"]
    {
        run(flags).exits(101).says("nothing checks the row's `expected`");
        for trial in sandbox.trials() {
            assert_eq!(trial["score"] == 1.0, trial["model"] == "mock:calls", "{trial}");
        }
    }
}

#[test]
fn neither_markdown_nor_a_mistyped_list_hides_a_word() {
    let server = Server::start(|_, _| Answer::text("It is **booked**. Press ` then. What time?"));
    let sandbox = Sandbox::with_server(&server);
    sandbox.write("tools.json", include_str!("../../examples/data/tools.json"));
    let head = "id,prompt,expected_tool,expected_reply_lacks,expected_reply_asks\n";
    let rows = "a,hi,none,is booked,\nb,hi,none,,no\nc,hi,none,[sic],yes\n";
    run(&sandbox, "rows.csv", &format!("{head}{rows}")).exits(101);
    assert_eq!(passed(&sandbox), ["c"]);
    let unquoted = format!("{head}a,hi,none,\"[booked, confirmed]\",\n");
    run(&sandbox, "rows.csv", &unquoted).exits(2).says("write a list as");
}
